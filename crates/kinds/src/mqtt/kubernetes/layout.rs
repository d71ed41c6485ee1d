//! What a pod template is made from, beside the manifest.

use serde_json::Value;

pub(super) const CONFIG_MAP_KEYS: [&str; 2] = ["configMap", "configMapKeyRef"];

pub(super) const SECRET_KEYS: [&str; 2] = ["secret", "secretKeyRef"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    ConfigMap(String),
    Secret(String),
}

impl Source {
    /// `holder` is a volume, one source of a projected volume, or the `valueFrom` of a variable.
    pub fn in_holder(holder: &Value) -> Option<(Self, bool)> {
        let either = |keys: [&str; 2]| keys.into_iter().find_map(|key| holder.get(key)).unwrap_or(&Value::Null);
        let (map, secret) = (either(CONFIG_MAP_KEYS), either(SECRET_KEYS));
        let of_map = map["name"].as_str().map(|name| (Self::ConfigMap(name.to_owned()), map["optional"] == true));
        let name = secret["secretName"].as_str().or(secret["name"].as_str());
        of_map.or(name.map(|name| (Self::Secret(name.to_owned()), secret["optional"] == true)))
    }

    pub fn field(&self) -> String {
        match self {
            Self::ConfigMap(name) => format!("the mounted ConfigMap {name}"),
            Self::Secret(name) => format!("the mounted Secret {name}"),
        }
    }
}

/// Any change to a template restarts the pods, so a released layout is never changed. Pods keep theirs until the next rollout.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    First,
    /// Its revision covers the whole template, and what that mounts.
    Second,
}

#[derive(Clone)]
pub struct Template {
    pub revision: String,
    pub layout: Layout,
    /// Those of which the pods get a copy.
    pub copied: Vec<Source>,
}
