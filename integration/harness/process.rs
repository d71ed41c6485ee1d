//! Child processes.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use serde_json::Value;

use super::wait_or_tell;

/// `TESTED_BINARY` names another build, to record a release or to see a new test fail on it.
pub fn binary() -> String {
    std::env::var("TESTED_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_brokerkeeper").to_owned())
}

/// With dummy credentials, and an endpoint on loopback where nothing listens.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().current_dir(home).env("HOME", home).env("PATH", std::env::var_os("PATH").unwrap_or_default());
    // `integration/mutants` switches its mutants on through these.
    command.envs(std::env::vars().filter(|(name, _)| name.starts_with("MUTANTS_")));
    command.envs([
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

pub fn run(command: &mut Command) -> Finished {
    Running::start(command, "").finish()
}

/// Killed when dropped.
pub struct Running {
    child: Child,
    streams: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Running {
    pub fn start(command: &mut Command, input: &str) -> Self {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let streams: [Arc<Mutex<Vec<u8>>>; 2] = Default::default();
        let readers = vec![
            collect(child.stdout.take().unwrap(), streams[0].clone()),
            collect(child.stderr.take().unwrap(), streams[1].clone()),
        ];
        // It may exit without reading.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        Self { child, streams, readers }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.streams[0].lock().unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.streams[1].lock().unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        wait_or_tell(|| {
            let (has_ended, said) = (self.child.try_wait().unwrap().is_some(), self.stderr());
            if has_ended || said.contains(text) { Ok(()) } else { Err(format!("{text:?} in:\n{said}")) }
        });
        assert!(self.stderr().contains(text), "it ended without saying {text:?}:\n{}{}", self.stderr(), self.stdout());
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.child.id())]).status().unwrap().success()
        );
    }

    pub fn finish(mut self) -> Finished {
        wait_or_tell(|| {
            self.child.try_wait().unwrap().map(drop).ok_or_else(|| format!("the process to end:\n{}", self.stderr()))
        });
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Finished { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(mut stream: impl Read + Send + 'static, into: Arc<Mutex<Vec<u8>>>) -> JoinHandle<()> {
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = stream.read(&mut buffer) {
            into.lock().unwrap().extend(&buffer[..length]);
        }
    })
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "{text:?} is not in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.all().contains(text), "{text:?} is in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON:\n{}", self.all()))
    }

    #[track_caller]
    pub fn reports(&self) -> Vec<Value> {
        self.json()["resources"].as_array().unwrap_or_else(|| panic!("no resources:\n{}", self.all())).clone()
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }
}
