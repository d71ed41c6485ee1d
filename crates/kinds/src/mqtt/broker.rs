//! A broker as its manifest means it: defaults filled in, and no order where order means nothing.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::annotation::Annotation;
use serde::Serialize;

use super::acl_rule::Rule;
use super::spec::{Engine, Protocol, TlsVersion};

pub const DASHBOARD_PORT: u16 = 18083;
pub const DASHBOARD_FIELD: &str = "spec.emqx.dashboard.passwordFrom";
pub const JWT_SECRET_FIELD: &str = "spec.authentication.jwt.secretFrom";

#[derive(Clone, Debug, Default)]
pub struct Broker {
    pub engine: Engine,
    pub image: String,
    pub allow_anonymous: bool,
    /// By port.
    pub listeners: BTreeMap<u16, Listener>,
    pub users: BTreeMap<String, Secret>,
    pub jwt: Option<Jwt>,
    /// The address of the server that decides on logins.
    pub login_url: Option<String>,
    pub acl: Vec<Rule>,
    pub extra_config: String,
    pub secret_config: Vec<Secret>,
    pub metrics_port: Option<u16>,
    pub dashboard_password: Option<Secret>,
    pub files: BTreeMap<String, Content>,
    pub license: Option<Secret>,
    pub plugins: Vec<Plugin>,
    /// The rollout annotation. A new value makes a new revision of the same content.
    pub rollout: Option<String>,
    pub has_volume: bool,
    pub weaknesses: Vec<Weakness>,
}

#[derive(Clone, Debug)]
pub struct Listener {
    pub protocol: Protocol,
    /// The names of the certificate's file and of the key's.
    pub tls: Option<(String, String)>,
    /// Empty leaves them to the engine.
    pub tls_versions: BTreeSet<TlsVersion>,
    pub client_certificates: Option<ClientCertificates>,
    pub takes_ipv6: bool,
    /// A client's id is its user's name.
    pub binds_client_ids: Choice,
    pub is_exposed: Choice,
}

/// A setting whose default follows from the rest of the manifest. A default that would harm clients needs consent.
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

/// The names of files.
#[derive(Clone, Debug)]
pub struct ClientCertificates {
    pub ca: String,
    pub revocation_list: Option<String>,
    /// A certificate and its key.
    pub check: Option<(String, String)>,
    /// Likewise, of one that is on the list.
    pub revoked: Option<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Jwt {
    pub key: JwtKey,
    /// What each must be, beside `sub`.
    pub claims: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug)]
pub enum JwtKey {
    /// The name of a file.
    Public(String),
    Shared(Secret),
    /// The address of a set of keys.
    Jwks(String),
}

#[derive(Clone, Debug)]
pub enum Content {
    Text(String),
    Secret(Secret),
}

/// Where a secret is kept. Its value never passes through the planner.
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
    /// A licence key that stands in the manifest.
    Inline(String),
}

#[derive(Clone, Debug, Serialize)]
pub struct Plugin {
    pub name: String,
    pub url: String,
    pub sha256: String,
}

impl Broker {
    /// Whether the user's own configuration names this path, or includes text that might.
    pub fn may_configure(&self, path: &str) -> bool {
        [path, "include"].iter().any(|word| self.extra_config.contains(word)) || !self.secret_config.is_empty()
    }

    /// Whether a client can be a user that the manifest does not list.
    pub fn has_other_users(&self) -> bool {
        self.checks_logins_elsewhere() || self.listeners.values().any(|listener| listener.client_certificates.is_some())
    }

    pub fn has_rule_with(&self, placeholder: &str) -> bool {
        self.acl.iter().flat_map(|rule| &rule.topics).any(|topic| topic.contains(placeholder))
    }

    pub fn checks_logins_elsewhere(&self) -> bool {
        self.jwt.is_some() || self.login_url.is_some()
    }

    /// Those of the metrics and the dashboard, by name.
    pub fn monitoring_ports(&self) -> impl Iterator<Item = (&'static str, u16)> {
        let dashboard = self.dashboard_password.as_ref().map(|_| ("dashboard", DASHBOARD_PORT));
        self.metrics_port.map(|port| ("metrics", port)).into_iter().chain(dashboard)
    }

    /// For a listener of our own on loopback: the first from this one on that is not taken.
    pub fn spare_port(&self, first: u16) -> u16 {
        (first..u16::MAX)
            .find(|port| !self.listeners.contains_key(port) && self.metrics_port != Some(*port))
            .unwrap_or(first)
    }

    pub fn generated_users(&self) -> impl Iterator<Item = &String> {
        self.users.iter().filter(|(_, secret)| matches!(secret.store, Store::Generated(_))).map(|(user, _)| user)
    }

    /// Each with the field that names it.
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
            .chain(files)
            .chain(config)
            .chain(single.into_iter().filter_map(|(field, secret)| Some((field.to_owned(), secret?))))
    }
}

impl Engine {
    pub fn name(self) -> &'static str {
        match self {
            Self::Mosquitto => "mosquitto",
            Self::Nanomq => "nanomq",
            Self::Emqx => "emqx",
        }
    }
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tcp => "tcp",
            Self::Tls => "tls",
            Self::Ws => "ws",
            Self::Wss => "wss",
        }
    }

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
    /// As the engines spell it.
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

/// Of a user's generated password, in a Kubernetes Secret.
pub fn secret_key_of(user: &str) -> String {
    user.replace('@', "_at_")
}

/// Passwords by user become passwords by their keys in a connection Secret.
pub fn by_secret_key(passwords: BTreeMap<String, String>) -> BTreeMap<String, String> {
    passwords.into_iter().map(|(user, password)| (format!("password.{}", secret_key_of(&user)), password)).collect()
}

pub const ROLLOUT: Annotation = Annotation {
    key: "brokerkeeper.dev/rollout",
    values: &[],
    about: "Any new value replaces the instance or the pods: to take a newer AMI, or what a newer release renders.",
};

#[derive(Clone, Debug)]
pub struct Weakness {
    pub(super) field: &'static str,
    /// A sentence without its end.
    pub(super) reason: String,
    pub(super) help: String,
    /// The starts of the inputs whose change would be a new reliance on it.
    pub(super) inputs: Vec<String>,
}
