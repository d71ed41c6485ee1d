//! The properties of a connector or of its workers, and which of them are secrets.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use brokerkeeper_core::plan::Change;

pub const CLASS: &str = "connector.class";
pub const OFFSETS_TOPIC: &str = "offset.storage.topic";
pub const PROVIDERS: &str = "config.providers";
pub const CONVERTERS: [&str; 2] = ["key.converter", "value.converter"];
const DEFAULT_CONVERTER: &str = "org.apache.kafka.connect.storage.StringConverter";
const HIDDEN: &str = "(hidden)";

/// A name that contains one of these, without its punctuation, is that of a secret.
const SECRET_NAMES: [&str; 17] = [
    "password",
    "passwd",
    "pwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "jaas",
    "apikey",
    "accesskey",
    "accountkey",
    "privatekey",
    "keystorekey",
    "saskey",
    "userinfo",
    "authorization",
    "keyfile",
];
/// A name that ends in one of these only says where a secret is, or how it is used.
const HARMLESS_ENDINGS: [&str; 28] = [
    "class", "provider", "url", "uri", "endpoint", "name", "arn", "id", "region", "type", "source", "mode", "path",
    "location", "ms", "seconds", "field", "fields", "property", "method", "scope", "version", "size", "count",
    "tokens", "interval", "timeout", "ttl",
];

/// The values may be secrets, so `Debug` prints none of them.
#[derive(Clone, Default, PartialEq, derive_more::Debug, derive_more::Deref)]
#[debug("Properties")]
pub struct Properties(pub BTreeMap<String, String>);

/// Returns the provider and the rest of each `${PROVIDER:REST}` in a value.
pub fn references(value: &str) -> impl Iterator<Item = (&str, &str)> {
    value.split("${").skip(1).filter_map(|rest| rest.split_once('}')?.0.split_once(':'))
}

pub fn names_a_secret(name: &str) -> bool {
    // The user chooses the alias that follows these prefixes, so it says nothing of the value.
    let aliased = ["transforms.", "predicates.", "config.providers."].iter().find_map(|start| name.strip_prefix(start));
    let name = aliased.map_or(name, |rest| rest.split_once('.').map_or("", |(_, rest)| rest)).to_lowercase();
    let letters = name.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    name.ends_with(".pass")
        || (SECRET_NAMES.iter().any(|word| letters.contains(word))
            && !HARMLESS_ENDINGS.iter().any(|ending| letters.ends_with(ending)))
}

/// Returns the passwords inside a longer value, such as a URL, a JDBC string or a JAAS line.
fn passwords_inside(value: &str) -> impl Iterator<Item = &str> {
    let in_urls = value.split("://").skip(1).filter_map(|rest| {
        let (user_info, _) = rest.split(['?', ' ', ',', ';']).next()?.rsplit_once('@')?;
        let (user, password) = user_info.split_once(':')?;
        // A password may have a slash in it, but one after a port begins a path.
        let is_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        Some(password).filter(|_| !user.starts_with("${") && !user.contains('/') && !is_port)
    });
    let of_oracle =
        value.strip_prefix("jdbc:oracle:").and_then(|rest| Some(rest.split_once('@')?.0.split_once('/')?.1));
    let assigned = value.match_indices(['=', ':']).filter_map(|(at, sign)| {
        let before = value[..at].trim_end().trim_end_matches(['"', '\'']);
        let start = before.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "._-".contains(c));
        // A colon also divides the parts of a URL, an ARN or a reference, which are no names.
        let is_name = sign == "=" || !start.ends_with(['/', '@', ':', '{']);
        let rest = value[at + 1..].trim_start().trim_start_matches(['"', '\'']);
        let secret = rest.split(['"', '\'', '&', ';', ' ', ',']).next();
        secret.filter(|_| is_name && names_a_secret(&before[start.len()..]))
    });
    let after_schemes = ["Bearer ", "Basic "].into_iter().flat_map(|scheme| value.split(scheme).skip(1));
    let after_schemes = after_schemes.filter_map(|rest| rest.split([' ', ',', '"']).next());
    in_urls.chain(of_oracle).chain(assigned).chain(after_schemes).filter(|password| is_literal(password))
}

fn is_literal(value: &str) -> bool {
    !["", "true", "false", "none", "basic", "bearer"].contains(&value.trim().to_lowercase().as_str())
        && !value.starts_with("${")
}

/// Returns whether the value is or contains a secret in clear text.
pub fn is_secret(name: &str, value: &str) -> bool {
    // A JAAS line for IAM has no password, and one that has is found inside it.
    let is_whole = names_a_secret(name) && !name.ends_with("jaas.config") && is_literal(value);
    (is_whole && references(value).next().is_none()) || passwords_inside(value).next().is_some()
}

impl Properties {
    pub fn from_file(bytes: &[u8]) -> Option<Self> {
        Some(Self(java_properties::read(bytes).ok()?.into_iter().collect()))
    }

    pub fn to_file(&self) -> Vec<u8> {
        let mut file = Vec::new();
        for (name, value) in &self.0 {
            // The lines are written one by one to keep their order. A write to memory cannot fail.
            let _ = java_properties::write(&mut file, &HashMap::from([(name.clone(), value.clone())]));
        }
        file
    }

    pub fn value(&self, name: &str) -> &str {
        self.get(name).map_or("", |value| value.trim())
    }

    pub fn with_default(mut self, name: &str, value: &str) -> Self {
        self.0.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        self
    }

    /// Adds the converters that MSK Connect uses where no worker configuration names any.
    pub fn with_default_converters(self) -> Self {
        CONVERTERS.iter().fold(self, |all, name| all.with_default(name, DEFAULT_CONVERTER))
    }

    pub fn secrets(&self) -> impl Iterator<Item = (&String, &String)> {
        self.iter().filter(|(name, value)| is_secret(name, value))
    }

    /// Keeps the clear-text secrets that AWS has. No manifest can declare them, so leaving one out removes nothing.
    pub fn with_secrets_of(self, current: &Self) -> Self {
        current.secrets().fold(self, |all, (name, value)| all.with_default(name, value))
    }

    pub fn without_secrets(&self) -> BTreeMap<String, String> {
        self.0.clone().into_iter().filter(|(name, value)| !is_secret(name, value)).collect()
    }

    /// Hides these properties' secrets in a message, since a connector's errors often quote its configuration.
    pub fn hide_in(&self, message: &str) -> String {
        let secrets = self.secrets().flat_map(|(_, value)| [value.as_str()].into_iter().chain(passwords_inside(value)));
        secrets.chain(passwords_inside(message)).fold(message.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    pub fn changes_from(&self, earlier: &Self, field: &str) -> Vec<Change> {
        let names: BTreeSet<&String> = earlier.keys().chain(self.keys()).collect();
        let change = |name: &String| {
            let shown = |all: &Self| {
                all.get(name).map(|value| if is_secret(name, value) { HIDDEN.to_owned() } else { value.clone() })
            };
            Change::new(format!("{field}.{name}"), shown(earlier), shown(self))
        };
        names.into_iter().filter(|name| earlier.get(*name) != self.get(*name)).map(change).collect()
    }

    /// Returns the config providers that a worker declares.
    pub fn providers(&self) -> impl Iterator<Item = &str> {
        self.value(PROVIDERS).split(',').map(str::trim)
    }

    /// Returns what a connector's properties need of its plugin and its workers: classes, and config providers.
    pub fn needs(&self) -> BTreeSet<&str> {
        let names_a_class = |name: &str| [".class", ".type", ".converter"].iter().any(|ending| name.ends_with(ending));
        let classes = self.iter().filter(|(name, value)| names_a_class(name) && value.contains('.'));
        let providers = self.values().flat_map(|value| references(value)).map(|(provider, _)| provider);
        classes.map(|(_, class)| class.as_str()).chain(providers).collect()
    }
}
