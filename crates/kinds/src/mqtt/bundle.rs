//! The bundle, which is what a broker reads only at start, and the inputs whose hash names a revision.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::plan::Change;
use brokerkeeper_core::text::{digest, joined};
use serde::{Deserialize, Serialize};

use super::acl_rule::Rule;
use super::broker::{ACL, Broker, ClientCertificates, Content, Jwt, JwtKey, Listener, Plugin, Secret, Store};
use super::spec::{Engine, Protocol};
use super::validity::Dated;

pub const CONFIG_DIRECTORY: &str = "/etc/brokerkeeper";

/// This suffix ends the revision input of a listener that accepts IPv6.
pub const WITH_IPV6: &str = " and IPv6";
/// This prefix and a port form the input key of a listener that uses user names as client ids.
pub const CLIENT_IDS: &str = "clientIDs of port ";

/// The rendered files, and what the agent needs to run and check the engine. It holds no secret values.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    pub engine: Engine,
    pub image: String,
    pub command: Vec<String>,
    /// The command for a Kubernetes trial pod, if that differs from `command`.
    pub trial_command: Option<Vec<String>>,
    /// The id of the user that the engine's image runs as.
    pub uid: u32,
    pub data_directory: &'static str,
    /// Maps a file's name to the fixed path at which the engine expects it.
    pub placed_files: BTreeMap<&'static str, &'static str>,
    pub files: BTreeMap<String, Vec<Piece>>,
    pub plugins: Vec<Plugin>,
    /// The boot check connects to each of these ports, with its protocol, as each user.
    pub listeners: BTreeMap<u16, Protocol>,
    pub allow_anonymous: bool,
    pub checks_logins_elsewhere: bool,
    /// A bundle that reloads has its denial in its credentials, with the ACL.
    pub denial: Option<Denial>,
    #[serde(flatten)]
    pub reloading: Option<Reloading>,
    /// The names of the files that the agent writes from the credentials.
    #[serde(skip)]
    pub other_files: BTreeSet<String>,
    /// The further checks for each port. A listener that needs none has no entry.
    pub demands: BTreeMap<u16, Demands>,
    pub metrics: Option<Metrics>,
    /// The certificates and revocation lists, which expire, keyed by file name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dated: BTreeMap<String, Dated>,
}

/// What the agent needs to reload the credentials.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reloading {
    pub reloads: bool,
    /// The agent reaches the broker on this loopback port: by MQTT on Mosquitto, and by HTTP on NanoMQ.
    pub agent_port: u16,
    /// Maps the port of each listener that a trial broker has to its port there.
    pub trial_ports: BTreeMap<u16, u16>,
    pub tls_files: BTreeMap<u16, TlsFiles>,
    /// The files of a group have to change together.
    pub file_groups: BTreeSet<Vec<String>>,
    pub revocation_lists: BTreeSet<String>,
    /// The agent finds and disconnects Mosquitto's clients whose certificates are revoked.
    pub finds_holders: bool,
    /// A reload of Mosquitto 2.0 takes their rules from some offline sessions.
    pub loses_rules_of_sessions: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct TlsFiles {
    /// The names of the certificate file and the key file.
    pub pair: (String, String),
    /// The names of the file with the authorities and of the revocation list, where the listener has them.
    pub trusted: Vec<String>,
}

/// What the boot check verifies on a listener, besides that users can log in.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Demands {
    pub needs_certificate: bool,
    /// The names of a certificate file and a key file that the listener must accept.
    pub certificate: Option<(String, String)>,
    /// The names of a certificate file and a key file that the listener must reject.
    pub revoked: Option<(String, String)>,
    pub binds_client_ids: bool,
    pub tls_versions: Vec<&'static str>,
    pub ipv6: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Metrics {
    pub port: u16,
    /// The loopback port from which the agent reads the engine's own metrics.
    pub source: u16,
}

/// An action that the ACL forbids. The boot check tries it, to confirm that the ACL is enforced.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Denial {
    /// The check logs in as this user, or anonymously if it is `None`.
    pub user: Option<String>,
    pub topic: String,
    /// If false, the check subscribes. Mosquitto grants every subscription, and NanoMQ acknowledges every publish.
    pub publishes: bool,
}

impl Bundle {
    pub fn has_file(&self, name: &str) -> bool {
        self.files.contains_key(name) || self.other_files.contains(name)
    }

    /// Estimates the bytes of memory that the bundle's files take.
    pub fn size(&self) -> usize {
        let size = |piece: &Piece| size_of::<Piece>() + if let Piece::Text(text) = piece { text.len() } else { 64 };
        self.files.values().flatten().map(size).sum()
    }
}

/// A part of a rendered file. Secrets are separate pieces, so a user's text cannot be mistaken for a placeholder.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Piece {
    Text(String),
    /// The agent fills in a secret here. `secret` is the field that names it, as in [`Broker::secrets`].
    Secret {
        secret: String,
        encoding: Encoding,
    },
    /// The agent fills in a generated value here, such as EMQX's cookie.
    Random {
        random: &'static str,
    },
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    Raw,
    /// The value is written as a JSON string, which is also valid HOCON.
    Json,
    /// The value is put in double quotes without escaping, for a parser that knows no escapes.
    Quoted,
}

/// Identifies one version of one secret, so that a changed secret makes a new revision.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub id: String,
    pub version: String,
}

pub type Pins = BTreeMap<Store, Pin>;

/// The values that a revision is made from, keyed by manifest field.
///
/// A revision is named by the hash of its inputs, and not of the rendered files, so that a release which
/// renders differently restarts no broker. For the same reason, no key or value may ever change its spelling,
/// and a new field must add no key when the manifest leaves it out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Inputs(pub BTreeMap<String, String>);

impl Inputs {
    pub fn of(broker: &Broker, pins: &Pins) -> Self {
        let Broker {
            engine,
            image,
            allow_anonymous,
            listeners,
            users: _,
            login_sources: _,
            jwt,
            login_url,
            acl,
            extra_config,
            secret_config: _,
            metrics_port,
            dashboard_password: _,
            files,
            license: _,
            plugins,
            rollout,
            has_volume: _,
            weaknesses: _,
            queue,
            reloads: _,
        } = broker;
        let mut inputs = Self::default();
        inputs.set("spec.engine", Some(engine));
        inputs.set("spec.image", Some(image));
        inputs.set("spec.allowAnonymous", allow_anonymous.then_some("true"));
        for (port, listener) in listeners {
            inputs.set(&format!("spec.listeners.{port}"), Some(describe(listener)));
            inputs.set(&format!("{CLIENT_IDS}{port}"), listener.binds_client_ids.value.then_some("user"));
            let revoked = listener.client_certificates.as_ref().and_then(|clients| clients.revoked.as_ref());
            inputs.set(&format!("revokedCertificate of port {port}"), revoked.map(|files| serde_json::json!(files)));
        }
        if let Some(Jwt { key, claims }) = jwt {
            let key = match key {
                JwtKey::Public(source) | JwtKey::Jwks(source) => source,
                JwtKey::Shared(_) => "a secret",
            };
            inputs.set("spec.authentication.jwt", Some(format!("by {key} with {}", serde_json::json!(claims))));
        }
        inputs.set("spec.authentication.http", login_url.as_ref());
        inputs.set("spec.metrics.port", *metrics_port);
        inputs.set("spec.sessions.queueSize", queue.is_declared.then_some(queue.mebibytes));
        for (field, Secret { store, json_key }) in broker.secrets() {
            let pin = pins
                .get(store)
                .map_or_else(|| "a new password".to_owned(), |pin| format!("version {} of {}", pin.version, pin.id));
            inputs.set(&field, Some(json_key.as_ref().map_or(pin.clone(), |key| format!("{key} in {pin}"))));
        }
        inputs.set_acl(acl);
        for (name, content) in files {
            if let Content::Text(text) = content {
                inputs.set(&format!("spec.files.{name}"), Some(format!("text {}", digest(text))));
            }
        }
        for (index, Plugin { name, url, sha256 }) in plugins.iter().enumerate() {
            inputs.set(&format!("spec.emqx.plugins[{index}]"), Some(format!("{name} from {url} ({sha256})")));
        }
        inputs.set("spec.extraConfig", (!extra_config.is_empty()).then(|| format!("text {}", digest(extra_config))));
        inputs.set("metadata.annotations.brokerkeeper.dev/rollout", rollout.as_ref());
        inputs
    }

    pub fn set(&mut self, field: &str, value: Option<impl ToString>) {
        self.0.extend(value.map(|value| (field.to_owned(), value.to_string())));
    }

    pub fn set_acl(&mut self, rules: &[Rule]) {
        self.0.extend(rules.iter().enumerate().map(|(index, rule)| (format!("{ACL}{index}]"), rule.in_words())));
    }

    pub fn revision(&self) -> String {
        digest(serde_json::json!(self).to_string())
    }

    pub fn changes_from(&self, earlier: &Self) -> Vec<Change> {
        let fields: BTreeSet<&String> = earlier.0.keys().chain(self.0.keys()).collect();
        let changes = fields
            .into_iter()
            .map(|field| Change::new(field, earlier.0.get(field).cloned(), self.0.get(field).cloned()));
        changes.filter(|change| change.from != change.to).collect()
    }
}

fn describe(listener: &Listener) -> String {
    let Listener { protocol, tls, tls_versions, client_certificates, takes_ipv6, binds_client_ids: _, is_exposed: _ } =
        listener;
    let clients = |ClientCertificates { ca, revocation_list, check, revoked: _ }: &ClientCertificates| {
        format!(" for clients of {}", serde_json::json!([ca, revocation_list, check]))
    };
    let parts = [
        Some(protocol.to_string()),
        tls.as_ref().map(|(certificate, key)| format!(" with {certificate} and {key}")),
        (!tls_versions.is_empty())
            .then(|| format!(" in {}", joined(tls_versions.iter().map(|version| version.name())))),
        client_certificates.as_ref().map(clients),
        takes_ipv6.then(|| WITH_IPV6.to_owned()),
    ];
    parts.into_iter().flatten().collect()
}
