//! The values that a pod template is made from, besides the manifest.

use serde_json::Value;

pub(super) const CONFIG_MAP_KEYS: [&str; 2] = ["configMap", "configMapKeyRef"];

pub(super) const SECRET_KEYS: [&str; 2] = ["secret", "secretKeyRef"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    ConfigMap(String),
    Secret(String),
}

impl Source {
    /// Returns the source that a volume, projected source or `valueFrom` refers to, and whether it is optional.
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

/// A version of the pod template. Changing one would restart pods, so they get a new layout with their next rollout.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Layout {
    First,
    /// In this layout, the revision also covers the whole pod template and the content that it mounts.
    Second,
    /// In this layout, the pods reload their credentials, and the agent's containers have limits.
    Third,
}

#[derive(Clone)]
pub struct Template {
    pub revision: String,
    pub layout: Layout,
    /// The ConfigMaps and Secrets that the pods mount as copies.
    pub copied: Vec<Source>,
}
