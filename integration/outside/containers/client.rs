//! Mosquitto's own clients.

use crate::harness::*;
use crate::outside::installed;

#[derive(Clone)]
pub struct Client<'a> {
    aws: &'a Aws,
    flags: String,
}

impl<'a> Client<'a> {
    pub fn new(aws: &'a Aws, host: &str) -> Self {
        Self { aws, flags: format!("-h {host}") }
    }

    pub fn with(&self, flags: &str) -> Self {
        Self { flags: format!("{} {flags}", self.flags), ..*self }
    }

    pub fn as_user(&self, user: &str, password: &str) -> Self {
        self.with(&format!("-u {user} -P {password}"))
    }

    fn start(&self, program: &str) -> Running {
        let mut command = self.aws.program("stdbuf");
        Running::start(command.arg("-oL").arg(installed("bin").join(program)).args(self.flags.split_whitespace()), "")
    }

    /// A retained message. Gives what the client prints, which is nothing when the broker took it.
    pub fn publish(&self, topic: &str, message: &str) -> String {
        self.with(&format!("-t {topic} -m {message} -q 1 -r")).start("mosquitto_pub").finish().all()
    }

    pub fn retained(&self, topic: &str) -> String {
        self.with(&format!("-t {topic} -C 1 -W 2")).start("mosquitto_sub").finish().stdout.trim().to_owned()
    }

    /// It prints each packet.
    pub fn subscribe(&self, topic: &str) -> Running {
        let subscriber = self.with(&format!("-t {topic} -d -v")).start("mosquitto_sub");
        wait_or_tell(|| subscriber.stdout().contains("SUBACK").then_some(()).ok_or_else(|| subscriber.stderr()));
        subscriber
    }
}
