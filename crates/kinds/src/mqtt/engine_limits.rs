//! Refuses the settings that an engine, or one version of it, does not support.

use std::collections::BTreeSet;

use brokerkeeper_core::manifest::Document;

use super::broker::{Broker, DASHBOARD_PORT, Listener};
use super::extra_config::look_up;
use super::spec::{Engine, Protocol, TlsVersion};

/// EMQX uses these ports for its dashboard, Erlang distribution, and RPC between nodes.
const PORTS_OF_EMQX: [u16; 3] = [DASHBOARD_PORT, 4370, 5369];
const OLDEST_WITH_USERS: [u32; 3] = [5, 7, 2];
/// From this version on, a cluster needs a licence, and passwords are checked as soon as the listeners open.
pub const EMQX_5_9: [u32; 3] = [5, 9, 0];
/// Before this version, Mosquitto leaves WebSockets to a library that is not given the revocation list.
pub const MOSQUITTO_2_1: [u32; 3] = [2, 1, 0];

/// Reports a problem for each unsupported setting, and returns notices about settings that may surprise.
/// `volume` is the manifest field that declares a data volume, if there is one.
pub fn check(document: &mut Document, broker: &Broker, nodes: u32, volume: Option<&str>) -> Vec<String> {
    check_logins(document, broker);
    check_features(document, broker);
    let loss = volume.zip(loss_on_a_volume(broker));
    let mut notices = Vec::from_iter(loss.map(|(field, loss)| format!("{field}: {loss}.")));
    for (port, listener) in &broker.listeners {
        if listener.client_certificates.as_ref().is_some_and(|clients| clients.check.is_none()) {
            notices.push(format!(
                "spec.listeners: With no checkCertificate, nothing proves that port {port} lets a device in. A wrong ca or an expired revocation list would lock all out."
            ));
        }
    }
    let shares_ids =
        |listener: &Listener| listener.client_certificates.is_none() && listener.binds_client_ids.is_by_default(true);
    for (port, _) in broker.listeners.iter().filter(|(_, listener)| shares_ids(listener)) {
        notices.push(format!(
            "spec.listeners: On port {port} each user has one connection, with its name as the client id. Give workers a user each, or a listener with clientIDs: any."
        ));
    }
    match broker.engine {
        Engine::Mosquitto => {}
        Engine::Nanomq => check_nanomq(document, broker),
        Engine::Emqx => check_emqx(document, broker, nodes),
    }
    notices
}

fn loss_on_a_volume(broker: &Broker) -> Option<&'static str> {
    let value = |key: &str| look_up(broker, key).value;
    match broker.engine {
        Engine::Nanomq if value("sqlite").is_none() => {
            Some("NanoMQ keeps nothing there without a sqlite block, which its plain image lacks")
        }
        Engine::Nanomq if !broker.image.ends_with("-full") && !broker.image.ends_with("-slim") => {
            Some("NanoMQ's plain image has no SQLite, so it keeps nothing there; end the version with -full")
        }
        Engine::Nanomq => Some("NanoMQ keeps retained messages there, but no subscriptions"),
        Engine::Emqx if value("retainer.backend.storage_type").as_deref() == Some("ram") => {
            Some("EMQX keeps no retained message there while extraConfig sets storage_type to ram")
        }
        Engine::Emqx if value("durable_sessions.enable").as_deref() != Some("true") => {
            Some("EMQX keeps retained messages there, but sessions only with durable_sessions in extraConfig")
        }
        _ => None,
    }
}

fn check_logins(document: &mut Document, broker: &Broker) {
    let has_logins = !broker.users.is_empty()
        || !broker.login_sources.is_empty()
        || broker.allow_anonymous
        || broker.checks_logins_elsewhere();
    if !has_logins && broker.listeners.values().any(|listener| listener.client_certificates.is_none()) {
        let help = "Add a user, ask for clientCertificates on every listener, or write allowAnonymous: true.";
        document.problem("spec.users", "is empty, so nobody could connect", help);
    }
    let binds_anonymous =
        |listener: &Listener| listener.binds_client_ids.value && listener.client_certificates.is_none();
    if broker.allow_anonymous && broker.listeners.values().any(binds_anonymous) {
        document.problem(
            "spec.listeners",
            "has clientIDs: user, and an anonymous client has no user",
            "Keep one of them.",
        );
    }
    let has_users = !broker.users.is_empty() || broker.has_other_users();
    if broker.engine != Engine::Mosquitto && broker.allow_anonymous && has_users {
        let name = broker.engine;
        document.problem(
            "spec.allowAnonymous",
            format!("cannot be combined with users in {name}, which would stop checking their passwords"),
            "Keep one of them.",
        );
    }
}

/// Reports each feature that the manifest asks for and the engine lacks.
fn check_features(document: &mut Document, broker: &Broker) {
    use Engine::{Emqx, Mosquitto, Nanomq};
    let any = |has: fn(&Listener) -> bool| broker.listeners.values().any(has);
    let has_certificates = broker.client_certificates().next().is_some();
    let revokes_on_websockets = any(|listener| {
        let clients = listener.client_certificates.as_ref().filter(|_| listener.protocol == Protocol::Wss);
        clients.is_some_and(|clients| clients.revocation_list.is_some())
    });
    let limits_versions = any(|listener| !listener.tls_versions.is_empty());
    let has_ceiling = any(|listener| listener.tls_versions.last() == Some(&TlsVersion::V1_2));
    let binds_ids = any(|listener| listener.binds_client_ids.value);
    let (url, listeners, http) = (broker.login_url.as_deref(), "spec.listeners", "spec.authentication.http");
    let has_both_logins = url.is_some() && !broker.users.is_empty();
    let is_https = url.is_some_and(|url| url.starts_with("https:"));
    let lacking = [
        (Nanomq, has_certificates, listeners, "clientCertificates", "It takes no user from a certificate."),
        (Nanomq, limits_versions, listeners, "tlsVersions", "It has no such setting."),
        (Nanomq, binds_ids, listeners, "clientIDs: user", "It has no such setting."),
        (Nanomq, broker.takes_ipv6(), listeners, "ipv6", "It has one address for each protocol."),
        (
            Nanomq,
            !broker.login_sources.is_empty(),
            "spec.usersFrom",
            "a source of logins",
            "Use users, or another engine.",
        ),
        (Nanomq, broker.queue.is_declared, "spec.sessions.queueSize", "a limit in bytes", "It has no such setting."),
        (Emqx, revokes_on_websockets, listeners, "a revocationList on wss", "Use protocol: tls."),
        (Mosquitto, has_ceiling, listeners, "tlsVersions without TLSv1.3", "It takes only a lowest version."),
        (Mosquitto, broker.jwt.is_some(), "spec.authentication.jwt", "JWT", "Use emqx."),
        (Nanomq, broker.jwt.is_some(), "spec.authentication.jwt", "JWT", "Use emqx."),
        (Mosquitto, url.is_some(), http, "HTTP authentication", "Use emqx or nanomq."),
        (Nanomq, has_both_logins, http, "HTTP authentication beside users", "A client would have to pass both."),
        (Nanomq, is_https, http, "an https:// address", "It speaks only HTTP there."),
    ];
    for (engine, is_asked_for, field, feature, help) in lacking {
        if engine == broker.engine && is_asked_for {
            document.problem(field, format!("asks for {feature}, which {} cannot do", engine), help);
        }
    }
    let is_taken =
        |port: &u16| broker.listeners.contains_key(port) || (broker.engine == Emqx && PORTS_OF_EMQX.contains(port));
    if broker.metrics_port.as_ref().is_some_and(is_taken) {
        document.problem("spec.metrics.port", "is a port that the broker uses", "Choose another, such as 9883.");
    }
}

fn check_nanomq(document: &mut Document, broker: &Broker) {
    let count = |protocol: Protocol| broker.listeners.values().filter(|listener| listener.protocol == protocol).count();
    let certificates: BTreeSet<_> = broker.listeners.values().filter_map(|listener| listener.tls.as_ref()).collect();
    let fits = count(Protocol::Tcp) == 1
        && broker.listeners.values().all(|listener| count(listener.protocol) == 1)
        && count(Protocol::Wss) <= count(Protocol::Tls)
        && certificates.len() <= 1;
    if !fits {
        document.problem(
            "spec.listeners",
            "cannot be expressed in nanomq",
            "It takes one tcp listener, at most one of each other protocol, wss only beside tls, and one certificate.",
        );
    }
}

/// Returns the version in the tag of an official image. Other images' tags could mean anything.
pub fn official_version(image: &str) -> Option<[u32; 3]> {
    let tag = ["emqx/emqx:", "emqx/emqx-enterprise:", "eclipse-mosquitto:", "emqx/nanomq:"]
        .iter()
        .find_map(|name| Some(image.split_once(name)?.1))?;
    let mut numbers = tag.split(['.', '-', '@']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

fn check_emqx(document: &mut Document, broker: &Broker, nodes: u32) {
    for port in PORTS_OF_EMQX.iter().filter(|port| broker.listeners.contains_key(port)) {
        document.problem("spec.listeners", format!("has port {port}, which EMQX uses itself"), "Choose another port.");
    }
    let Some(version) = official_version(&broker.image) else { return };
    if version[0] < 5 || ((!broker.users.is_empty() || !broker.login_sources.is_empty()) && version < OLDEST_WITH_USERS)
    {
        document.problem(
            "spec.version",
            "is too old for the files that brokerkeeper writes",
            "Use EMQX 5.7.2 or later.",
        );
    }
    let may_have_licence = broker.license.is_some() || look_up(broker, "license.key").may_be_set();
    if nodes > 1 && version >= EMQX_5_9 && !may_have_licence {
        let message = "needs a licence from EMQX 5.9 on; without one, all nodes but one crash";
        document.problem("spec.kubernetes.replicas", message, "Add spec.emqx.license, or write 1.");
    }
}
