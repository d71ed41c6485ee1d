//! Renders the files of NanoMQ. Its defaults are permissive, so every access setting is written out.

use std::collections::BTreeMap;

use super::file::{self, File, TRIAL, agent_port, files, path, quoted_list};
use crate::mqtt::acl_rule::Rule;
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::{Bundle, Encoding, Metrics};
use crate::mqtt::spec::{Access, Protocol};

pub fn bundle(broker: &Broker) -> Bundle {
    let mut files = files([("nanomq.conf", config(broker)), (TRIAL, trial_config(broker))]);
    files.retain(|name, _| broker.reloads || name != TRIAL);
    Bundle {
        command: vec!["nanomq".into(), "start".into(), "--conf".into(), path("nanomq.conf")],
        uid: 1000,
        data_directory: "/var/lib/nanomq",
        files,
        other_files: ["passwords.conf".to_owned()].into(),
        metrics: broker.metrics_port.map(|port| Metrics { port, source: agent_port(broker) }),
        ..Bundle::default()
    }
}

/// A trial broker has only the `tcp` listener, since NanoMQ reloads no certificate.
pub fn trial_ports(broker: &Broker) -> BTreeMap<u16, u16> {
    let plain = broker.listeners.iter().filter(|(_, listener)| listener.protocol == Protocol::Tcp);
    file::trial_ports(broker, plain.map(|(port, _)| port))
}

pub fn acl(rules: &[Rule]) -> Vec<(&'static str, File)> {
    let mut acl = File::default();
    acl.line("rules = [");
    if rules.is_empty() {
        acl.line(r#"  {"permit": "allow"}"#);
    }
    for rule in rules {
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
    vec![("acl.conf", acl)]
}

fn trial_config(broker: &Broker) -> File {
    let mut file = File::default();
    for at in trial_ports(broker).values() {
        file.line(format!("listeners.tcp {{\n  bind = \"127.0.0.1:{at}\"\n}}"));
    }
    // The trial must not take the socket through which the real broker is reloaded.
    file.line("system {\n  enable_ipc_internal = false\n}");
    access(broker, &mut file);
    file
}

/// Renders the main file. The HTTP API stays off unless the agent needs it, for the metrics or the list of clients.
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
        // With TLS, NanoMQ always opens a wss listener, by default on all interfaces. Confine it to loopback.
        let port = broker.spare_port(8086);
        file.line(format!("listeners.wss {{\n  bind = \"127.0.0.1:{port}/mqtt\"\n}}"));
    }
    if broker.reloads || broker.metrics_port.is_some() {
        let source = agent_port(broker);
        file.line(format!("http_server {{\n  ip_addr = \"127.0.0.1\"\n  port = {source}\n  auth_type = basic"));
        file.text("  username = brokerkeeper\n  password = ").secret("api", Encoding::Quoted).line("\n}");
    }
    access(broker, &mut file);
    file.users_own(broker);
    file
}

fn access(broker: &Broker, file: &mut File) {
    file.line("log {\n  to = [console]\n  level = warn\n}");
    file.line("auth {").line(format!("  allow_anonymous = {}", broker.allow_anonymous));
    let has_acl = broker.reloads || !broker.acl.is_empty();
    file.line(format!("  no_match = {}", if has_acl { "deny" } else { "allow" })).line("  deny_action = ignore");
    if !broker.users.is_empty() {
        file.line(format!("  password = {{include \"{}\"}}", path("passwords.conf")));
    }
    if has_acl {
        file.line(format!("  acl = {{include \"{}\"}}", path("acl.conf")));
    }
    if let Some(url) = &broker.login_url {
        file.line(format!("  http_auth {{\n    auth_req {{\n      url = \"{url}\"\n      method = \"POST\""));
        file.line("      headers.content-type = \"application/json\"");
        file.line("      params = {clientid = \"%c\", username = \"%u\", password = \"%P\"}\n    }");
        file.line("    timeout = 5s\n    connect_timeout = 5s\n  }");
    }
    file.line("}");
}
