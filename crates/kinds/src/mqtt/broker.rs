//! A broker as its manifest means it: defaults filled in, and no order where order means nothing.

use std::collections::BTreeMap;

use serde::Serialize;

use super::acl::Rule;
use super::spec::{Engine, Protocol};

#[derive(Clone, Debug, Default)]
pub struct Broker {
    pub engine: Engine,
    pub image: String,
    pub allow_anonymous: bool,
    /// By port.
    pub listeners: BTreeMap<u16, Listener>,
    pub users: BTreeMap<String, Secret>,
    pub acl: Vec<Rule>,
    pub extra_config: String,
    pub files: BTreeMap<String, Content>,
    pub license: Option<Secret>,
    pub plugins: Vec<Plugin>,
    /// The rollout annotation. A new value makes a new revision of the same content.
    pub rollout: Option<String>,
    pub has_volume: bool,
}

#[derive(Clone, Debug)]
pub struct Listener {
    pub protocol: Protocol,
    /// The names of the certificate's file and of the key's.
    pub tls: Option<(String, String)>,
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
    /// Whether the user's own configuration has this word, or includes text that might.
    pub fn may_configure(&self, word: &str) -> bool {
        [word, "include"].iter().any(|word| self.extra_config.contains(word))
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
        users.chain(files).chain(self.license.iter().map(|secret| ("spec.emqx.license".to_owned(), secret)))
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

/// Of a user's generated password, in a Kubernetes Secret.
pub fn secret_key_of(user: &str) -> String {
    user.replace('@', "_at_")
}
