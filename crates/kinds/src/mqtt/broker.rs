//! The model of a broker: its manifest with defaults filled in, and with lists sorted where order does not matter.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::annotations;
use serde::Serialize;

use super::acl_rule::Rule;
use super::spec::{Engine, Protocol, TlsVersion};

/// These prefixes start the fields of users, their sources, files and rules, in inputs and in stored documents.
pub const USERS: &str = "spec.users.";
pub const SOURCES: &str = "spec.usersFrom";
pub const FILES: &str = "spec.files.";
pub const ACL: &str = "spec.acl[";
pub const DASHBOARD_PORT: u16 = 18083;
pub const DASHBOARD_FIELD: &str = "spec.emqx.dashboard.passwordFrom";
pub const JWT_SECRET_FIELD: &str = "spec.authentication.jwt.secretFrom";

#[derive(Clone, Debug, Default)]
pub struct Broker {
    pub engine: Engine,
    pub image: String,
    pub allow_anonymous: bool,
    /// The listeners are keyed by port.
    pub listeners: BTreeMap<u16, Listener>,
    pub users: BTreeMap<String, Secret>,
    /// The sources of `usersFrom`, keyed by a field that names the source, so that their order does not matter.
    pub login_sources: BTreeMap<String, Secret>,
    pub jwt: Option<Jwt>,
    /// The URL of the HTTP server that authenticates clients.
    pub login_url: Option<String>,
    pub acl: Vec<Rule>,
    pub extra_config: String,
    pub secret_config: Vec<Secret>,
    pub metrics_port: Option<u16>,
    pub dashboard_password: Option<Secret>,
    pub files: BTreeMap<String, Content>,
    pub license: Option<Secret>,
    pub plugins: Vec<Plugin>,
    /// The value of the rollout annotation. Changing it forces a new revision with the same content.
    pub rollout: Option<String>,
    pub has_volume: bool,
    pub weaknesses: Vec<Weakness>,
    pub queue: Queue,
    /// Whether the running broker takes new credentials. Otherwise they are part of its revision.
    pub reloads: bool,
}

/// The limit of each session's queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Queue {
    pub mebibytes: u32,
    pub is_declared: bool,
}

impl Queue {
    pub fn bytes(self) -> u64 {
        u64::from(self.mebibytes) << 20
    }
}

#[derive(Clone, Debug)]
pub struct Listener {
    pub protocol: Protocol,
    /// The names of the certificate file and the key file.
    pub tls: Option<(String, String)>,
    /// An empty set leaves the choice of TLS versions to the engine.
    pub tls_versions: BTreeSet<TlsVersion>,
    pub client_certificates: Option<ClientCertificates>,
    pub takes_ipv6: bool,
    /// Whether the broker replaces each client's id with its user name, so that nobody can take over its session.
    pub binds_client_ids: Choice,
    pub is_exposed: Choice,
}

/// A setting whose default depends on the rest of the manifest. Applying a default that harms clients needs consent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Choice {
    pub value: bool,
    pub is_declared: bool,
}

impl Choice {
    pub fn declared(value: Option<bool>) -> Self {
        Self { value: value.unwrap_or_default(), is_declared: value.is_some() }
    }

    pub fn default_to(&mut self, value: bool) {
        self.value = if self.is_declared { self.value } else { value };
    }

    pub fn is_by_default(self, value: bool) -> bool {
        self == Self { value, is_declared: false }
    }
}

/// The files for mutual TLS on a listener. Each value is a name from `spec.files`.
#[derive(Clone, Debug)]
pub struct ClientCertificates {
    pub ca: String,
    pub revocation_list: Option<String>,
    /// The boot check logs in with this certificate and key.
    pub check: Option<(String, String)>,
    /// The boot check expects this revoked certificate and key to be rejected.
    pub revoked: Option<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Jwt {
    pub key: JwtKey,
    /// The value that each claim must have. `sub` is not listed, since it must always be the user name.
    pub claims: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug)]
pub enum JwtKey {
    /// The name of the file that holds the signer's public key.
    Public(String),
    Shared(Secret),
    /// The URL of a JSON Web Key Set.
    Jwks(String),
}

#[derive(Clone, Debug)]
pub enum Content {
    Text(String),
    Secret(Secret),
}

impl Content {
    /// Returns the text, if the manifest holds it inline.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

/// A reference to a secret. The model holds where the secret is kept, and not its value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Secret {
    pub store: Store,
    pub json_key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Store {
    /// The password that we generate for this user.
    Generated(String),
    SecretsManager(String),
    Parameter(String),
    Kubernetes {
        name: String,
        key: String,
    },
    /// A licence key that is written in the manifest itself.
    Inline(String),
}

#[derive(Clone, Debug, Serialize)]
pub struct Plugin {
    pub name: String,
    pub url: String,
    pub sha256: String,
}

impl Broker {
    /// Returns whether the user's extra configuration mentions this path, or has includes or secrets that might.
    pub fn may_configure(&self, path: &str) -> bool {
        [path, "include"].iter().any(|word| self.extra_config.contains(word)) || !self.secret_config.is_empty()
    }

    /// Returns whether a client can log in as a user that the manifest does not list.
    pub fn has_other_users(&self) -> bool {
        self.has_unlisted_clients() || !self.login_sources.is_empty()
    }

    /// Returns whether a client can log in without a password that the broker has.
    pub fn has_unlisted_clients(&self) -> bool {
        self.checks_logins_elsewhere() || self.client_certificates().next().is_some()
    }

    pub fn client_certificates(&self) -> impl Iterator<Item = &ClientCertificates> {
        self.listeners.values().filter_map(|listener| listener.client_certificates.as_ref())
    }

    pub fn takes_ipv6(&self) -> bool {
        self.listeners.values().any(|listener| listener.takes_ipv6)
    }

    /// Returns the URLs at `host` of the listeners that `is_served` picks, separated by commas, if there are any.
    pub fn urls(&self, host: &str, is_served: impl Fn(u16, &Listener) -> bool) -> Option<String> {
        let served = self.listeners.iter().filter(|&(port, listener)| is_served(*port, listener));
        let urls = served.map(|(port, listener)| format!("{}://{host}:{port}", listener.protocol));
        urls.reduce(|all, more| all + "," + &more)
    }

    pub fn has_rule_with(&self, placeholder: &str) -> bool {
        self.acl.iter().any(|rule| rule.has(placeholder))
    }

    pub fn checks_logins_elsewhere(&self) -> bool {
        self.jwt.is_some() || self.login_url.is_some()
    }

    /// Returns the name and number of the metrics port and the dashboard port, where they are enabled.
    pub fn monitoring_ports(&self) -> impl Iterator<Item = (&'static str, u16)> {
        let dashboard = self.dashboard_password.as_ref().map(|_| ("dashboard", DASHBOARD_PORT));
        self.metrics_port.map(|port| ("metrics", port)).into_iter().chain(dashboard)
    }

    /// Returns the lowest free port from `first` upwards, for a loopback listener that brokerkeeper adds.
    pub fn spare_port(&self, first: u16) -> u16 {
        (first..u16::MAX)
            .find(|port| !self.listeners.contains_key(port) && self.metrics_port != Some(*port))
            .unwrap_or(first)
    }

    pub fn generated_users(&self) -> impl Iterator<Item = &String> {
        self.users.iter().filter(|(_, secret)| matches!(secret.store, Store::Generated(_))).map(|(user, _)| user)
    }

    /// Returns every secret that the broker uses, with the manifest field that names it.
    pub fn secrets(&self) -> impl Iterator<Item = (String, &Secret)> {
        let files = self.files.iter().filter_map(|(name, content)| match content {
            Content::Secret(secret) => Some((format!("spec.files.{name}"), secret)),
            Content::Text(_) => None,
        });
        let users = self.users.iter().map(|(name, secret)| (format!("spec.users.{name}"), secret));
        let config = self.secret_config.iter().enumerate().map(|(index, secret)| (secret_config_field(index), secret));
        let jwt =
            self.jwt.as_ref().and_then(|jwt| if let JwtKey::Shared(secret) = &jwt.key { Some(secret) } else { None });
        let single = [
            ("spec.emqx.license", self.license.as_ref()),
            (DASHBOARD_FIELD, self.dashboard_password.as_ref()),
            (JWT_SECRET_FIELD, jwt),
        ];
        users
            .chain(self.login_sources.iter().map(|(field, secret)| (field.clone(), secret)))
            .chain(files)
            .chain(config)
            .chain(single.into_iter().filter_map(|(field, secret)| Some((field.to_owned(), secret?))))
    }
}

impl Protocol {
    pub fn default_port(self) -> u16 {
        match self {
            Self::Tcp => 1883,
            Self::Tls => 8883,
            Self::Ws => 8083,
            Self::Wss => 8084,
        }
    }

    pub fn is_encrypted(self) -> bool {
        matches!(self, Self::Tls | Self::Wss)
    }
}

impl TlsVersion {
    /// Returns the version as the engines' configuration files spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::V1_2 => "tlsv1.2",
            Self::V1_3 => "tlsv1.3",
        }
    }
}

pub fn secret_config_field(index: usize) -> String {
    format!("spec.extraConfigFrom[{index}]")
}

/// Returns the key of a user's generated password in a Kubernetes Secret, whose keys cannot contain `@`.
pub fn secret_key_of(user: &str) -> String {
    user.replace('@', "_at_")
}

/// Converts a map from user to password into the keys and values of a connection Secret.
pub fn by_secret_key(passwords: BTreeMap<String, String>) -> BTreeMap<String, String> {
    passwords.into_iter().map(|(user, password)| (format!("password.{}", secret_key_of(&user)), password)).collect()
}

annotations! {
    /// Any new value replaces the instance or the pods: to take a newer AMI, or what a newer release renders.
    pub ROLLOUT = "brokerkeeper.dev/rollout";
}

#[derive(Clone, Debug)]
pub struct Weakness {
    pub(super) field: &'static str,
    /// The reason is a sentence without its full stop.
    pub(super) reason: String,
    pub(super) help: String,
    /// Prefixes of the revision inputs that cause the weakness. An edit to any of those inputs is refused.
    pub(super) inputs: Vec<String>,
}
