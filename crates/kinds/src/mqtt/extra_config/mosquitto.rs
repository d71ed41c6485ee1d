//! Refuses the options that `extraConfig` may not set in Mosquitto. It comes last, so it extends the last listener.

use std::collections::BTreeSet;

use brokerkeeper_core::manifest::Document;

use super::checks::{FIELD, Files, refuse_override};
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::CONFIG_DIRECTORY;
use crate::mqtt::spec::Protocol;

const RENDERED: &[&str] = &[
    "listener",
    "port",
    "allow_anonymous",
    "listener_allow_anonymous",
    "password_file",
    "acl_file",
    "per_listener_settings",
    "persistence_location",
    "certfile",
    "keyfile",
];
const OF_A_TLS_LISTENER: &[&str] = &[
    "cafile",
    "capath",
    "ciphers",
    "ciphers_tls1.3",
    "crlfile",
    "dhparamfile",
    "require_certificate",
    "tls_version",
    "use_identity_as_username",
    "use_subject_as_username",
];
const OF_CLIENT_CERTIFICATES: &[&str] =
    &["cafile", "capath", "crlfile", "require_certificate", "use_identity_as_username", "use_subject_as_username"];
const OF_ANY_LISTENER: &[&str] =
    &["bind_interface", "max_connections", "max_qos", "max_topic_alias", "mount_point", "use_username_as_clientid"];
/// These options load code or files that are not checked here, and that could admit other clients.
const NOT_READ: &[&str] = &["plugin", "auth_plugin", "global_plugin", "include_dir"];

/// Reports a problem for each forbidden option, and returns notices about those that may surprise.
pub fn check(document: &mut Document, broker: &Broker, files: &Files) -> BTreeSet<String> {
    let Some((&last_port, last)) = broker.listeners.last_key_value() else { return BTreeSet::new() };
    let missed_tls_port = broker.listeners.range(..last_port).find(|(_, listener)| listener.tls.is_some());
    let protocol = if matches!(last.protocol, Protocol::Ws | Protocol::Wss) { "websockets" } else { "mqtt" };
    let mut notices = BTreeSet::new();
    for line in broker.extra_config.lines() {
        let (mut words, first) =
            (line.split_whitespace(), line.trim_start_matches(' ').split(' ').next().unwrap_or_default());
        if broker.image.contains(":2.0")
            && !line.starts_with('#')
            && (first.starts_with('#') || first.trim_end().contains('\t'))
        {
            let message =
                "has an indented comment, or a tab beside an option, and Mosquitto 2.0 does not start with either";
            document.problem(FIELD, message, "Start a comment at the left edge, and use spaces.");
        }
        let Some(key) = words.next().filter(|key| !key.starts_with('#')) else { continue };
        let value = words.next().unwrap_or_default();
        files.check_key(document, key, value);
        let is_declared = (last.client_certificates.is_some() && OF_CLIENT_CERTIFICATES.contains(&key))
            || (key == "max_queued_bytes" && broker.queue.is_declared)
            || (key == "tls_version" && !last.tls_versions.is_empty())
            || (key == "use_username_as_clientid" && last.binds_client_ids.value && value != "true");
        if key == "allow_anonymous" && value == broker.allow_anonymous.to_string() {
            // The line only repeats the manifest, so it is harmless.
        } else if RENDERED.contains(&key) || is_declared || (key == "protocol" && value != protocol) {
            refuse_override(document, key);
        } else if key == "include_dir" && value.trim_end_matches('/') == CONFIG_DIRECTORY {
            let message = "includes the directory of mosquitto.conf itself, which would be read twice";
            document.problem(FIELD, message, "Name the secret in extraConfigFrom instead.");
        } else if key == "require_certificate" && value == "true" && (last.tls.is_some() || missed_tls_port.is_some()) {
            let message =
                "sets require_certificate, which reaches only one listener, and which the check at boot cannot meet";
            document.problem(FIELD, message, "Give the listener clientCertificates instead.");
        } else if let Some((port, _)) = missed_tls_port.filter(|_| OF_A_TLS_LISTENER.contains(&key)) {
            let message = format!("sets {key}, which would reach only port {last_port}, and not the TLS port {port}");
            document.problem(
                FIELD,
                message,
                "Use the listener's own fields, or have one TLS listener with the highest port.",
            );
        } else if key == "crlfile" && last.protocol == Protocol::Wss {
            document.problem(FIELD, "sets crlfile for wss, where Mosquitto may ignore it", "Use revocationList.");
        } else if OF_ANY_LISTENER.contains(&key) && broker.listeners.len() > 1 {
            notices.insert(format!("{FIELD}: {key} holds only for port {last_port}, the highest."));
        } else if NOT_READ.contains(&key) {
            notices.insert(format!(
                "{FIELD}: what {key} loads is not read here, and could override the users and the ACL."
            ));
        }
    }
    notices
}
