//! The writes that the operator makes for a broker.

use std::collections::BTreeMap;
use std::fmt;

use brokerkeeper_core::plan::{Action, DeleteTarget};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::objects::{Applied, ObjectKind};

pub enum Call {
    /// Generates values as the call is sent. If `version` is set, they are added to the existing Secret.
    Generate {
        secret: Secret,
        keys: Vec<String>,
        /// These keys get the given values instead of newly generated ones.
        restored: BTreeMap<String, String>,
        version: Option<String>,
    },
    Create(Secret),
    Apply(Applied),
    /// Sends a JSON merge patch.
    Patch {
        kind: ObjectKind,
        name: String,
        patch: Value,
    },
    /// Deletes the object with this uid, and never a later object of the same name.
    Delete {
        kind: ObjectKind,
        namespace: String,
        name: String,
        uid: Option<String>,
    },
}

/// A call may hold a Secret, so `Debug` prints none of its content.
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
