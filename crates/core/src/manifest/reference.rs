//! References from a spec to another resource.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::schema_of;

/// A Kubernetes resource that stands for an id or an ARN.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Reference {
    pub from: Referent,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Referent {
    /// Its `metadata.name`.
    pub name: Option<String>,
    /// Its namespace; by default the manifest's own.
    pub namespace: Option<String>,
}

impl Referent {
    pub fn namespace_or<'a>(&'a self, own: &'a str) -> &'a str {
        self.namespace.as_deref().filter(|namespace| !namespace.is_empty()).unwrap_or(own)
    }
}

/// Returns each [`Reference`] in a value, with its path. It goes by the schema, so a new field cannot be overlooked.
pub fn references_in<'a>(path: &str, value: &'a Value, schema: &Value) -> Vec<(String, &'a Value)> {
    static REFERENCE: LazyLock<Value> = LazyLock::new(schema_of::<Reference>);
    match value {
        Value::Object(_) if schema["properties"] == REFERENCE["properties"] => vec![(path.to_owned(), value)],
        Value::Object(fields) => (fields.iter())
            .flat_map(|(name, field)| {
                let schema = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
                references_in(&format!("{path}.{name}"), field, schema)
            })
            .collect(),
        Value::Array(items) => items.iter().flat_map(|item| references_in(path, item, &schema["items"])).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    crate::spec_types! {
        struct Spec {
            /// A description of the field hides nothing.
            peer: Option<Reference>,
            more: Vec<Spec2>,
            other: std::collections::BTreeMap<String, Referent>,
        }

        struct Spec2 {
            peers: Vec<Reference>,
        }
    }

    #[test]
    fn a_reference_is_found_by_its_type_at_any_depth() {
        let to = json!({"from": {"name": "a"}});
        let spec = json!({"peer": to, "more": [{"peers": [to]}], "other": {"x": to}});
        let found = references_in("spec", &spec, &schema_of::<Spec>());
        assert_eq!(found, [("spec.peer".to_owned(), &to), ("spec.more.peers".to_owned(), &to)]);
    }
}
