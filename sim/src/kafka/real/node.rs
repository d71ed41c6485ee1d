//! One Kafka process, and its configuration.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{INTERNAL_PORT, PORT_OFFSET, SUPERUSER, Wanted, host};
use crate::kafka::{Certificates, Listener, certificates};

pub const CONTROLLER: i32 = 0;

/// A line on stdin asks Kafka to stop. The end of stdin kills it, which also comes if the simulator is killed.
const SCRIPT: &str = r#"
exec 3<&0 >>log 2>&1
(
  set -- java -Xms48m -Xmx256m -Xss512k -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData -cp "$1"
  [ -e data/meta.properties ] || "$@" kafka.tools.StorageTool format -t c2ltdWxhdGVkLWNsdXN0ZQ -c properties || exit
  exec "$@" kafka.Kafka properties
) &
kafka=$!
(while read -r _ <&3; do kill "$kafka"; done; kill -s KILL "$kafka") &
watcher=$!
wait "$kafka"
kill "$watcher"
"#;

pub struct Node {
    child: Child,
    directory: PathBuf,
    pub properties: String,
    pub is_stopping: bool,
    /// It has not been in sync since it was started.
    pub is_new: bool,
}

impl Node {
    pub fn start(jars: &Path, directory: PathBuf, host: &str, properties: String) -> io::Result<Self> {
        let (certificate, key) = certificates::issue(host)?;
        fs::create_dir_all(&directory)?;
        fs::write(directory.join("properties"), &properties)?;
        fs::write(directory.join("keystore.pem"), key + &certificate)?;
        fs::write(directory.join("authority.pem"), Certificates::new()?.authority)?;
        let mut command = Command::new("sh");
        command.args(["-c", SCRIPT, "sh"]).arg(jars.join("*")).current_dir(&directory).process_group(0);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { child, directory, properties, is_stopping: false, is_new: true })
    }

    pub fn stop(&mut self) {
        if !std::mem::replace(&mut self.is_stopping, true) {
            let _ = self.child.stdin.as_mut().map(|input| input.write_all(b"\n"));
        }
    }

    pub fn has_ended(&mut self) -> bool {
        // `wait` would close stdin, and `try_wait` does not.
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn last_words(&self) -> String {
        let log = fs::read_to_string(self.directory.join("log")).unwrap_or_default();
        log.lines().rfind(|line| !line.starts_with(char::is_whitespace)).unwrap_or_default().to_owned()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

/// MSK's defaults, on a small scale.
pub fn properties(network: u32, id: i32, wanted: &Wanted) -> String {
    let (host, controller) = (host(network, id), host(network, CONTROLLER));
    let plain = format!(
        "plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
         username=\"{SUPERUSER}\" password=\"{SUPERUSER}\" user_{SUPERUSER}=\"{SUPERUSER}\";"
    );
    // The controller needs both: it authorizes what brokers pass on, and from Kafka 4.1 its minimum is the cluster's.
    let (allows_everyone, least) = (!wanted.requires_acls, wanted.zones - 1);
    let common = format!(
        "node.id={id}
log.dirs=data
controller.quorum.voters={CONTROLLER}@{controller}:{INTERNAL_PORT}
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:SASL_PLAINTEXT,INTERNAL:SASL_PLAINTEXT,CLIENT:PLAINTEXT,CLIENT_SECURE:SSL,\
CLIENT_SASL_SCRAM:SASL_SSL,CLIENT_IAM:SASL_PLAINTEXT
sasl.enabled.mechanisms=PLAIN
sasl.mechanism.controller.protocol=PLAIN
sasl.mechanism.inter.broker.protocol=PLAIN
listener.name.controller.{plain}
listener.name.internal.{plain}
listener.name.client_iam.{plain}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:{SUPERUSER}
allow.everyone.if.no.acl.found={allows_everyone}
min.insync.replicas={least}
num.network.threads=1
num.io.threads=2
background.threads=2
broker.session.timeout.ms=18000
"
    );
    let Some((zone, iam_door)) = wanted.brokers.get(&id) else {
        return format!("{common}process.roles=controller\nlisteners=CONTROLLER://{host}:{INTERNAL_PORT}\n");
    };
    let listener = |listener: Listener| {
        let (name, port) = listener.name_and_port();
        format!("{name}://{host}:{}", port + PORT_OFFSET)
    };
    let direct = wanted.listeners.iter().copied().filter(|one| *one != Listener::Iam).map(listener);
    let own = direct.fold(format!("INTERNAL://{host}:{INTERNAL_PORT}"), |all, one| format!("{all},{one}"));
    let iam = listener(Listener::Iam);
    let (zones, rolls, rack) = (wanted.zones, wanted.rolls, zone + 1);
    let client_auth = if wanted.needs_client_certificate { "required" } else { "requested" };
    format!(
        "{common}# restart {rolls}
process.roles=broker
broker.rack=az{rack}
listeners={own},{iam}
advertised.listeners={own},CLIENT_IAM://127.0.0.1:{iam_door}
inter.broker.listener.name=INTERNAL
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=authority.pem
listener.name.client_secure.ssl.client.auth={client_auth}
listener.name.client_sasl_scram.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.client_sasl_scram.scram-sha-512.sasl.jaas.config=\
org.apache.kafka.common.security.scram.ScramLoginModule required;
auto.create.topics.enable=false
default.replication.factor={zones}
offsets.topic.replication.factor={zones}
transaction.state.log.replication.factor={zones}
transaction.state.log.min.isr={least}
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
"
    )
}
