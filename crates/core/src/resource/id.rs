//! The name of a manifest.

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, derive_more::Display)]
#[display("{kind} {}", if namespace == "default" { name.clone() } else { self.path() })]
pub struct ResourceId {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
}

impl ResourceId {
    /// Returns `namespace/name`, as the resource tag stores it.
    pub fn path(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Parses what [`Self::path`] returns.
    pub fn from_path(kind: &'static str, path: &str) -> Self {
        let (namespace, name) = path.split_once('/').unwrap_or_default();
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// Returns whether `text` names this manifest, as `NAME`, `NAMESPACE/NAME`, `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    pub fn is_called(&self, text: &str) -> bool {
        let is_kind = |kind: &str| kind.eq_ignore_ascii_case(self.kind);
        match text.split('/').collect::<Vec<_>>()[..] {
            [name] => name == self.name,
            [scope, name] => name == self.name && (scope == self.namespace || is_kind(scope)),
            [kind, namespace, name] => is_kind(kind) && namespace == self.namespace && name == self.name,
            _ => false,
        }
    }
}

/// Checks a Kubernetes object name. It becomes part of a URL path, so nothing else may pass for one.
pub fn is_kubernetes_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '-' || c == '.')
}
