//! One Kafka process, and its configuration.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::process::Process;
use super::{INTERNAL_PORT, PORT_OFFSET, SUPERUSER, Wanted, host};
use crate::kafka::{Certificates, Listener, certificates};

pub const CONTROLLER: i32 = 0;

const COMMANDS: &str = r#"
[ -e data/meta.properties ] || "$@" kafka.tools.StorageTool format -t c2ltdWxhdGVkLWNsdXN0ZQ -c properties || exit
exec "$@" kafka.Kafka properties
"#;

pub struct Node {
    pub process: Process,
    pub properties: String,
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
        Ok(Self { process: Process::start(jars, directory, COMMANDS, &[])?, properties, is_new: true })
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
