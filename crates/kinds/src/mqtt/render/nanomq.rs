//! NanoMQ. Its defaults are open, so every key about access is written out.

use super::{File, files, path, topic_list};
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::{Bundle, Encoding};
use crate::mqtt::spec::Protocol;

pub fn bundle(broker: &Broker) -> Bundle {
    let mut passwords = File::default();
    for user in broker.users.keys() {
        passwords.text(format!("\"{user}\": ")).password(user, Encoding::Quoted).line("");
    }
    let mut acl = File::default();
    acl.line("rules = [");
    for rule in &broker.acl {
        let (user, action) = (rule.user.as_deref().unwrap_or("#"), rule.action(["publish", "subscribe", "pubsub"]));
        acl.line(format!(
            r#"  {{"permit": "{}", "username": "{user}", "action": "{action}", "topics": {}}}"#,
            rule.verdict(),
            topic_list(rule)
        ));
    }
    acl.line("]");
    Bundle {
        command: vec!["nanomq".into(), "start".into(), "--conf".into(), path("nanomq.conf")],
        uid: 1000,
        data_directory: "/var/lib/nanomq",
        files: files([("nanomq.conf", config(broker)), ("passwords.conf", passwords), ("acl.conf", acl)]),
        ..Bundle::default()
    }
}

/// With no `http_server` block, the HTTP API stays off.
fn config(broker: &Broker) -> File {
    let mut file = File::default();
    for (port, listener) in &broker.listeners {
        let (name, suffix) = match listener.protocol {
            Protocol::Tcp => ("tcp", ""),
            Protocol::Tls => ("ssl", ""),
            Protocol::Ws => ("ws", "/mqtt"),
            Protocol::Wss => ("wss", "/mqtt"),
        };
        file.line(format!("listeners.{name} {{")).line(format!("  bind = \"0.0.0.0:{port}{suffix}\""));
        if let Some((certificate, key)) = &listener.tls {
            file.line(format!("  certfile = \"{}\"", path(certificate)))
                .line(format!("  keyfile = \"{}\"", path(key)))
                .line("  verify_peer = false");
        }
        file.line("}");
    }
    let has = |protocol| broker.listeners.values().any(|listener| listener.protocol == protocol);
    if has(Protocol::Tls) && !has(Protocol::Wss) {
        // With TLS it always opens this listener, by default to everybody.
        let port = (8086..).find(|port| !broker.listeners.contains_key(port)).unwrap_or_default();
        file.line(format!("listeners.wss {{\n  bind = \"127.0.0.1:{port}/mqtt\"\n}}"));
    }
    file.line("log {\n  to = [console]\n  level = warn\n}");
    file.line("auth {").line(format!("  allow_anonymous = {}", broker.allow_anonymous));
    file.line(format!("  no_match = {}", if broker.acl.is_empty() { "allow" } else { "deny" }))
        .line("  deny_action = ignore");
    if !broker.users.is_empty() {
        file.line(format!("  password = {{include \"{}\"}}", path("passwords.conf")));
    }
    if !broker.acl.is_empty() {
        file.line(format!("  acl = {{include \"{}\"}}", path("acl.conf")));
    }
    file.line("}").line(&broker.extra_config);
    file
}
