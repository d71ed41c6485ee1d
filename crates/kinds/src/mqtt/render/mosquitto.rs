//! Renders the files of Mosquitto 2.

use super::file::{ACL_SETTINGS, File, TRIAL, agent_port, files, path, trial_ports};
use crate::mqtt::acl_rule::{CLIENT_ID, Clients, Rule, USERNAME};
use crate::mqtt::broker::{Broker, Listener};
use crate::mqtt::bundle::{Bundle, Metrics};
use crate::mqtt::spec::Protocol;

const DATA_DIRECTORY: &str = "/mosquitto/data";
/// The agent reads `$SYS` as this user, whose name no manifest can have.
const METRICS_USER: &str = "$metrics";
/// The limit in bytes counts only payloads, and a queued message takes about this much besides.
const BYTES_AROUND_A_MESSAGE: u64 = 256;

pub fn bundle(broker: &Broker) -> Bundle {
    let mut files = files([("mosquitto.conf", config(broker)), (TRIAL, trial_config(broker))]);
    files.retain(|name, _| broker.reloads || name != TRIAL);
    Bundle {
        command: vec!["mosquitto".into(), "-c".into(), path("mosquitto.conf")],
        uid: 1883,
        data_directory: DATA_DIRECTORY,
        files,
        other_files: ["passwords".to_owned()].into(),
        metrics: broker.metrics_port.map(|port| Metrics { port, source: agent_port(broker) }),
        ..Bundle::default()
    }
}

fn access(broker: &Broker) -> File {
    let mut file = File::default();
    file.line(format!("allow_anonymous {}", broker.allow_anonymous))
        .line(format!("password_file {}", path("passwords")))
        .line(format!("include_dir {}", path(".access")));
    file
}

fn config(broker: &Broker) -> File {
    let mut file = access(broker);
    file.line("persistence true").line(format!("persistence_location {DATA_DIRECTORY}/"));
    if broker.has_volume {
        // With the default interval, a crash would lose up to half an hour of data.
        file.line("autosave_interval 30");
    }
    // A default of ours must not cut a queue short that the user has sized in `extraConfig`.
    if broker.queue.is_declared || !broker.extra_config.lines().any(|line| line.trim_start().starts_with("max_queued_"))
    {
        let bytes = broker.queue.bytes();
        file.line(format!("max_queued_bytes {bytes}\nmax_queued_messages {}", bytes / BYTES_AROUND_A_MESSAGE));
    }
    if broker.reloads || broker.metrics_port.is_some() {
        file.line(format!("\nlistener {} 127.0.0.1", agent_port(broker)));
    }
    for (port, declared) in &broker.listeners {
        file.line(format!("\nlistener {port}{}", if declared.takes_ipv6 { "" } else { " 0.0.0.0" }));
        listener(declared, &mut file);
    }
    file.line("").users_own(broker);
    file
}

/// Renders the main file of a trial broker. It has no `extraConfig`, whose bridges and plugins must not run twice.
fn trial_config(broker: &Broker) -> File {
    let mut file = access(broker);
    for (port, at) in trial_ports(broker, broker.listeners.keys()) {
        file.line(format!("\nlistener {at} 127.0.0.1"));
        listener(&broker.listeners[&port], &mut file);
    }
    file
}

fn listener(declared: &Listener, file: &mut File) {
    let Listener { protocol, tls, tls_versions, client_certificates, takes_ipv6: _, binds_client_ids, is_exposed: _ } =
        declared;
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
pub fn acl(clients: &Clients, rules: &[Rule]) -> Vec<(&'static str, File)> {
    let (mut file, has_patterns) = (File::default(), clients.need_patterns(rules));
    let access = |rule: &Rule| if rule.allows { rule.action(["write", "read", "readwrite"]) } else { "deny" };
    let anonymous = (clients.allow_anonymous && !has_patterns).then_some(None);
    for user in anonymous.into_iter().chain(clients.named(rules).into_iter().map(Some)) {
        if let Some(user) = user {
            file.line(format!("user {user}"));
        }
        let is_left_to_patterns = |rule: &Rule| has_patterns && rule.user.is_none() && rule.allows;
        for rule in rules.iter().filter(|rule| rule.is_for(user) && !is_left_to_patterns(rule)) {
            for topic in rule.topics.iter().filter(|topic| !topic.contains(CLIENT_ID)) {
                file.line(format!("topic {} {}", access(rule), topic.replace(USERNAME, user.unwrap_or_default())));
            }
        }
    }
    file.line(format!("user {METRICS_USER}\ntopic read $SYS/#"));
    for rule in rules.iter().filter(|rule| has_patterns && rule.user.is_none()) {
        for topic in &rule.topics {
            file.line(format!("pattern {} {}", access(rule), topic.replace(USERNAME, "%u").replace(CLIENT_ID, "%c")));
        }
    }
    let mut settings = File::default();
    if !rules.is_empty() {
        settings.line(format!("acl_file {}", path("acl")));
    }
    vec![("acl", file), (ACL_SETTINGS, settings)]
}
