//! The CRDs that we make from the spec types, and those that the cluster has.

use brokerkeeper_core::manifest::Kind;
use brokerkeeper_core::resource::Home;
use brokerkeeper_kinds::KINDS;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSONSchemaProps};
use serde_json::{Value, json};

use crate::client::Kube;

/// A CRD that the cluster has, which may be ours or ACK's.
pub(super) struct Installed {
    pub kind: &'static Kind,
    pub status_schema: JSONSchemaProps,
}

fn name_of(kind: &Kind) -> String {
    format!("{}.{}", kind.plural(), kind.group_and_version().0)
}

pub(super) async fn installed(kube: &Kube) -> Result<Vec<Installed>, String> {
    let mut installed = Vec::new();
    for kind in KINDS {
        let (name, crds) = (name_of(kind), kube.cluster_wide::<CustomResourceDefinition>());
        let crd = kube.past_start(|| async { Ok(crds.get(&name).await?) }).await.map_err(|error| error.to_string())?;
        match crd.into_iter().flat_map(|crd| crd.spec.versions).find(|one| one.name == kind.group_and_version().1) {
            Some(version) => {
                let status = version.schema.and_then(|schema| schema.open_api_v3_schema?.properties?.remove("status"));
                installed.push(Installed { kind, status_schema: status.unwrap_or_default() });
            }
            None => tracing::warn!(crd = name, "not installed; install it and restart the operator to use this kind"),
        }
    }
    if installed.is_empty() {
        return Err("No CRD is installed: run brokerkeeper crds | kubectl apply -f -".to_owned());
    }
    Ok(installed)
}

pub fn all() -> Vec<Value> {
    KINDS.iter().map(|kind| definition(kind)).collect()
}

fn definition(kind: &Kind) -> Value {
    let (group, version) = kind.group_and_version();
    let mut spec = (kind.spec_schema)();
    make_structural(&mut spec);
    let mut subresources = json!({"status": {}});
    if let Home::OwnMachines { replicas_path } = kind.home {
        subresources["scale"] = json!({
            "specReplicasPath": replicas_path,
            "statusReplicasPath": ".status.replicas",
            "labelSelectorPath": ".status.selector",
        });
    }
    let column = |name: &str, path: &str, priority: u8| {
        json!({
            "name": name,
            "type": "string",
            "jsonPath": path,
            "priority": priority,
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name_of(kind)},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {
                "kind": kind.name,
                "plural": kind.plural(),
                "singular": kind.name.to_lowercase(),
                "categories": ["brokerkeeper"],
            },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": subresources,
                "additionalPrinterColumns": [
                    column("Ready", ".status.conditions[?(@.type==\"Ready\")].status", 0),
                    column("State", ".status.state", 0),
                    column("Waiting for", ".status.waitingFor", 0),
                    column("Message", ".status.conditions[?(@.type==\"Ready\")].message", 1),
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {
                    "openAPIV3Schema": {
                        "type": "object",
                        "description": spec["description"],
                        "properties": {"spec": spec, "status": status_schema()},
                    },
                },
            }],
        },
    })
}

/// Removes `additionalProperties: false`, which a CRD may not have. Kubernetes drops unknown fields by itself.
fn make_structural(schema: &mut Value) {
    if let Value::Object(fields) = schema {
        fields.retain(|name, value| name != "additionalProperties" || value.is_object());
        fields.values_mut().for_each(make_structural);
    }
}

/// Returns an open schema, so that the status has room for each kind's endpoints and keeps what ACK has written.
fn status_schema() -> Value {
    json!({
        "type": "object",
        "description": "Conditions, the steps to come, what they wait for, and what AWS reports.",
        "x-kubernetes-preserve-unknown-fields": true,
        // With this default, tools wait for the operator's first status.
        "default": {"observedGeneration": -1},
    })
}
