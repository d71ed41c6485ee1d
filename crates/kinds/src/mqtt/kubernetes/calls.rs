//! The writes that the operator makes for a broker.

use std::collections::BTreeMap;
use std::fmt;

use brokerkeeper_core::plan::{Action, DeleteTarget};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::objects::{Applied, ObjectKind};

pub enum Call {
    /// The values are made as the call is sent. With `version`, into the Secret that exists.
    Generate {
        secret: Secret,
        keys: Vec<String>,
        /// Values for some of the keys, which are then not made anew.
        restored: BTreeMap<String, String>,
        version: Option<String>,
    },
    Create(Secret),
    Apply(Applied),
    /// A merge patch.
    Patch {
        kind: ObjectKind,
        name: String,
        patch: Value,
    },
    /// Only that very object, and not a later one of its name.
    Delete {
        kind: ObjectKind,
        namespace: String,
        name: String,
        uid: Option<String>,
    },
}

/// An object may be a Secret.
impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a call to Kubernetes")
    }
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        let Self::Delete { kind, namespace, name, .. } = self else { return None };
        Some(DeleteTarget {
            names: vec![format!("{kind:?} {namespace}/{name}")],
            can_stay_behind: *kind == ObjectKind::Secret,
        })
    }
}
