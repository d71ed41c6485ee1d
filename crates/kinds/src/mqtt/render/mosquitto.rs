//! Mosquitto 2.

use super::{File, files, path};
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::{Bundle, Encoding};
use crate::mqtt::spec::Protocol;

const DATA_DIRECTORY: &str = "/mosquitto/data";

pub fn bundle(broker: &Broker) -> Bundle {
    let mut passwords = File::default();
    for user in broker.users.keys() {
        passwords.text(format!("{user}:")).password(user, Encoding::MosquittoHash).line("");
    }
    Bundle {
        command: vec!["mosquitto".into(), "-c".into(), path("mosquitto.conf")],
        uid: 1883,
        data_directory: DATA_DIRECTORY,
        files: files([("mosquitto.conf", config(broker)), ("passwords", passwords), ("acl", acl(broker))]),
        ..Bundle::default()
    }
}

fn config(broker: &Broker) -> File {
    let mut file = File::default();
    file.line(format!("allow_anonymous {}", broker.allow_anonymous))
        .line(format!("password_file {}", path("passwords")));
    if !broker.acl.is_empty() {
        file.line(format!("acl_file {}", path("acl")));
    }
    file.line("persistence true").line(format!("persistence_location {DATA_DIRECTORY}/"));
    if broker.has_volume {
        // By default a crash would lose half an hour.
        file.line("autosave_interval 30");
    }
    for (port, listener) in &broker.listeners {
        file.line(format!("\nlistener {port} 0.0.0.0"));
        if matches!(listener.protocol, Protocol::Ws | Protocol::Wss) {
            file.line("protocol websockets");
        }
        if let Some((certificate, key)) = &listener.tls {
            file.line(format!("certfile {}", path(certificate))).line(format!("keyfile {}", path(key)));
        }
    }
    file.line("").line(&broker.extra_config);
    file
}

/// Lines before the first `user` are for anonymous clients only, so a rule for everyone is repeated for each.
fn acl(broker: &Broker) -> File {
    let mut file = File::default();
    for user in broker.allow_anonymous.then_some(None).into_iter().chain(broker.users.keys().map(Some)) {
        if let Some(user) = user {
            file.line(format!("user {user}"));
        }
        for rule in broker.acl.iter().filter(|rule| rule.user.is_none() || rule.user.as_ref() == user) {
            let access = if rule.allows { rule.action(["write", "read", "readwrite"]) } else { "deny" };
            for topic in &rule.topics {
                file.line(format!("topic {access} {topic}"));
            }
        }
    }
    file
}
