//! Renders the files of Mosquitto 2.

use super::file::{File, files, path};
use crate::mqtt::acl::{named_users, needs_patterns};
use crate::mqtt::acl_rule::{CLIENT_ID, Rule, USERNAME};
use crate::mqtt::broker::{Broker, Listener};
use crate::mqtt::bundle::{Bundle, Encoding, Metrics};
use crate::mqtt::spec::Protocol;

const DATA_DIRECTORY: &str = "/mosquitto/data";
/// The agent reads `$SYS` as this user, whose name no manifest can have.
const METRICS_USER: &str = "$metrics";

pub fn bundle(broker: &Broker) -> Bundle {
    let mut passwords = File::default();
    for user in broker.users.keys() {
        passwords.text(format!("{user}:")).password(user, Encoding::MosquittoHash).line("");
    }
    let metrics = broker.metrics_port.map(|port| Metrics { port, source: broker.spare_port(18084) });
    if metrics.is_some() {
        passwords.text(format!("{METRICS_USER}:")).secret("api", Encoding::MosquittoHash).line("");
    }
    Bundle {
        command: vec!["mosquitto".into(), "-c".into(), path("mosquitto.conf")],
        uid: 1883,
        data_directory: DATA_DIRECTORY,
        files: files([
            ("mosquitto.conf", config(broker, metrics.as_ref())),
            ("passwords", passwords),
            ("acl", acl(broker)),
        ]),
        metrics,
        ..Bundle::default()
    }
}

fn config(broker: &Broker, metrics: Option<&Metrics>) -> File {
    let mut file = File::default();
    file.line(format!("allow_anonymous {}", broker.allow_anonymous))
        .line(format!("password_file {}", path("passwords")));
    if !broker.acl.is_empty() {
        file.line(format!("acl_file {}", path("acl")));
    }
    file.line("persistence true").line(format!("persistence_location {DATA_DIRECTORY}/"));
    if broker.has_volume {
        // With the default interval, a crash would lose up to half an hour of data.
        file.line("autosave_interval 30");
    }
    if let Some(Metrics { source, .. }) = metrics {
        file.line(format!("\nlistener {source} 127.0.0.1"));
    }
    broker.listeners.iter().for_each(|(port, declared)| listener(*port, declared, &mut file));
    file.line("").users_own(broker);
    file
}

fn listener(port: u16, declared: &Listener, file: &mut File) {
    let Listener { protocol, tls, tls_versions, client_certificates, takes_ipv6, binds_client_ids, is_exposed: _ } =
        declared;
    file.line(format!("\nlistener {port}{}", if *takes_ipv6 { "" } else { " 0.0.0.0" }));
    if matches!(protocol, Protocol::Ws | Protocol::Wss) {
        file.line("protocol websockets");
    }
    if let Some((certificate, key)) = tls {
        file.line(format!("certfile {}", path(certificate))).line(format!("keyfile {}", path(key)));
    }
    if let Some(lowest) = tls_versions.first() {
        file.line(format!("tls_version {}", lowest.name()));
    }
    if binds_client_ids.value {
        file.line("use_username_as_clientid true");
    }
    if let Some(clients) = client_certificates {
        file.line(format!("cafile {}", path(&clients.ca)))
            .line("require_certificate true\nuse_identity_as_username true");
        if let Some(list) = &clients.revocation_list {
            file.line(format!("crlfile {}", path(list)));
        }
    }
}

/// Renders the ACL file. Lines before the first `user` apply only to anonymous clients, so a rule for every client is
/// repeated per user. With `pattern` lines, only denies are repeated, since they must beat a user's own allow.
fn acl(broker: &Broker) -> File {
    let (mut file, has_patterns) = (File::default(), needs_patterns(broker, &broker.acl));
    let access = |rule: &Rule| if rule.allows { rule.action(["write", "read", "readwrite"]) } else { "deny" };
    let anonymous = (broker.allow_anonymous && !has_patterns).then_some(None);
    for user in anonymous.into_iter().chain(named_users(broker, &broker.acl).into_iter().map(Some)) {
        if let Some(user) = user {
            file.line(format!("user {user}"));
        }
        let is_left_to_patterns = |rule: &Rule| has_patterns && rule.user.is_none() && rule.allows;
        for rule in broker.acl.iter().filter(|rule| rule.is_for(user) && !is_left_to_patterns(rule)) {
            for topic in rule.topics.iter().filter(|topic| !topic.contains(CLIENT_ID)) {
                file.line(format!("topic {} {}", access(rule), topic.replace(USERNAME, user.unwrap_or_default())));
            }
        }
    }
    if broker.metrics_port.is_some() {
        file.line(format!("user {METRICS_USER}\ntopic read $SYS/#"));
    }
    for rule in broker.acl.iter().filter(|rule| has_patterns && rule.user.is_none()) {
        for topic in &rule.topics {
            file.line(format!("pattern {} {}", access(rule), topic.replace(USERNAME, "%u").replace(CLIENT_ID, "%c")));
        }
    }
    file
}
