//! Renders the files of NanoMQ. Its defaults are permissive, so every access setting is written out.

use super::file::{File, files, path, quoted_list};
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::{Bundle, Encoding, Metrics};
use crate::mqtt::spec::{Access, Protocol};

pub fn bundle(broker: &Broker) -> Bundle {
    let mut passwords = File::default();
    for user in broker.users.keys() {
        passwords.text(format!("\"{user}\": ")).password(user, Encoding::Quoted).line("");
    }
    let mut acl = File::default();
    acl.line("rules = [");
    for rule in &broker.acl {
        let (user, action) = (rule.user.as_deref().unwrap_or("#"), rule.action(["publish", "subscribe", "pubsub"]));
        let mut write = |action: &str, topics: String| {
            let permit = rule.verdict();
            acl.line(format!(
                r#"  {{"permit": "{permit}", "username": "{user}", "action": "{action}", "topics": {topics}}}"#
            ));
        };
        write(action, quoted_list(&rule.topics));
        if rule.access != Access::Publish {
            // Unlike the other engines, NanoMQ matches a shared subscription with its `$share` prefix.
            write("subscribe", quoted_list(rule.topics.iter().map(|topic| format!("$share/+/{topic}"))));
        }
    }
    acl.line("]");
    let metrics = broker.metrics_port.map(|port| Metrics { port, source: broker.spare_port(18084) });
    Bundle {
        command: vec!["nanomq".into(), "start".into(), "--conf".into(), path("nanomq.conf")],
        uid: 1000,
        data_directory: "/var/lib/nanomq",
        files: files([
            ("nanomq.conf", config(broker, metrics.as_ref())),
            ("passwords.conf", passwords),
            ("acl.conf", acl),
        ]),
        metrics,
        ..Bundle::default()
    }
}

/// Renders the main file. The HTTP API stays off unless the metrics need an `http_server` block.
fn config(broker: &Broker, metrics: Option<&Metrics>) -> File {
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
        // With TLS, NanoMQ always opens a wss listener, by default on all interfaces. Confine it to loopback.
        let port = broker.spare_port(8086);
        file.line(format!("listeners.wss {{\n  bind = \"127.0.0.1:{port}/mqtt\"\n}}"));
    }
    if let Some(Metrics { source, .. }) = metrics {
        file.line(format!("http_server {{\n  ip_addr = \"127.0.0.1\"\n  port = {source}\n  auth_type = basic"));
        file.text("  username = brokerkeeper\n  password = ").secret("api", Encoding::Quoted).line("\n}");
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
    if let Some(url) = &broker.login_url {
        file.line(format!("  http_auth {{\n    auth_req {{\n      url = \"{url}\"\n      method = \"POST\""));
        file.line("      headers.content-type = \"application/json\"");
        file.line("      params = {clientid = \"%c\", username = \"%u\", password = \"%P\"}\n    }");
        file.line("    timeout = 5s\n    connect_timeout = 5s\n  }");
    }
    file.line("}").users_own(broker);
    file
}
