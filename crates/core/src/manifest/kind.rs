//! What the reader needs to know of a kind.

use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::Document;
use crate::annotation::Annotation;
use crate::resource::{Home, Resource};

/// The kinds that ACK does not have use this API version.
pub const API_VERSION: &str = "brokerkeeper.dev/v1alpha1";

pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    /// Kinds of one family declare the same thing in AWS.
    pub family: &'static str,
    pub home: Home,
    /// The kind takes these annotations in addition to the common ones.
    pub annotations: &'static [Annotation],
    pub spec_schema: fn() -> Value,
    pub document_schema: OnceLock<Value>,
    /// Reads a manifest of this kind. It returns `None` only after reporting a problem.
    pub read: fn(&mut Document) -> Option<Arc<dyn Resource>>,
}

/// Kubernetes and its tools put these fields in `metadata`, so they are accepted and ignored.
const KUBERNETES_METADATA: &[&str] = &[
    "labels",
    "uid",
    "resourceVersion",
    "generation",
    "generateName",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "finalizers",
    "ownerReferences",
    "managedFields",
    "selfLink",
];

impl Kind {
    pub fn group_and_version(&self) -> (&'static str, &'static str) {
        self.api_version.split_once('/').unwrap_or_default()
    }

    pub fn plural(&self) -> String {
        self.name.to_lowercase() + "s"
    }

    pub(super) fn is(&self, api_version: &str, name: &str) -> bool {
        self.api_version == api_version && self.spellings().iter().any(|known| known == name)
    }

    /// Returns the accepted names of the kind. ACK writes `VPC` where AWS's API writes `Vpc`, and both are in use.
    fn spellings(&self) -> Vec<String> {
        let mut spellings = vec![self.name.to_owned(), self.name.replace("VPC", "Vpc")];
        spellings.dedup();
        spellings
    }

    /// Returns the JSON Schema of a whole manifest.
    pub fn schema(&self) -> &Value {
        self.document_schema.get_or_init(|| {
            let text = json!({"type": "string"});
            let mut metadata = json!({
                "name": text,
                "namespace": text,
                "annotations": {"type": "object", "additionalProperties": text},
            });
            KUBERNETES_METADATA.iter().for_each(|name| metadata[name] = true.into());
            json!({
                "type": "object",
                "required": ["apiVersion", "kind", "metadata"],
                "additionalProperties": false,
                "properties": {
                    "apiVersion": {"type": "string", "enum": [self.api_version]},
                    "kind": {"type": "string", "enum": self.spellings()},
                    "metadata": {
                        "type": "object",
                        "required": ["name"],
                        "additionalProperties": false,
                        "properties": metadata,
                    },
                    "spec": (self.spec_schema)(),
                    "status": true,
                },
            })
        })
    }
}

/// Returns the schema of a spec type: inlined, with one type for each field, and closed to unknown fields.
pub fn schema_of<T: JsonSchema>() -> Value {
    let plain = RecursiveTransform(|schema: &mut schemars::Schema| {
        if let Some(Value::Array(types)) = schema.get("type") {
            let only = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
            schema.insert("type".into(), only);
        }
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".into(), false.into());
        }
        for key in ["format", "title", "$schema", "default"] {
            schema.remove(key);
        }
    });
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).with_transform(plain);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
