//! Builds the Kubernetes objects that make up a broker.

use std::collections::BTreeMap;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::text::digest;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::KubernetesBroker;
use super::labels::{APPLIED, BROKER_LABEL, MANAGER, REFRESH, REVISION_LABEL, TRIAL_LABEL};
use super::layout::Template;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ObjectKind {
    Service,
    PodDisruptionBudget,
    StatefulSet,
    Secret,
    Pod,
    PersistentVolumeClaim,
}

/// A configuration for server-side apply.
#[derive(Clone)]
pub struct Applied {
    pub kind: ObjectKind,
    pub metadata: ObjectMeta,
    /// The spec is untyped JSON, because the user's parts must reach the API server as they were written,
    /// and because its hash, with the keys in this order, is stored in [`APPLIED`].
    pub spec: Value,
    /// The user's annotations, which are also in [`Self::metadata`].
    pub annotations: Tags,
}

impl Applied {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn hash(&self) -> String {
        let mut content = json!({"spec": self.spec});
        if !self.annotations.is_empty() {
            content["annotations"] = json!(self.annotations);
        }
        digest(content.to_string())
    }

    pub fn annotated(mut self, annotations: Tags) -> Self {
        self.annotations = annotations;
        let all = self.annotations.clone().into_iter().chain([(APPLIED.to_owned(), self.hash())]);
        self.metadata.annotations = Some(all.collect());
        self
    }
}

impl KubernetesBroker {
    pub fn generated_name(&self) -> String {
        format!("{}-generated", self.header.id.name)
    }

    pub fn revision_name(&self, revision: &str) -> String {
        format!("{}-{revision}", self.header.id.name)
    }

    pub fn headless_name(&self) -> String {
        format!("{}-headless", self.header.id.name)
    }

    pub fn internal_name(&self) -> String {
        format!("{}-internal", self.header.id.name)
    }

    /// Returns the trial StatefulSet's name. It ends in a hash, so that it does not collide with another broker's.
    pub fn trial_name(&self) -> String {
        format!("{}-trial-{:.5}", self.header.id.name, digest(&self.header.id.name))
    }

    fn metadata(&self, name: &str, content: &Value) -> ObjectMeta {
        let labels = [(BROKER_LABEL, self.header.id.name.as_str()), ("app.kubernetes.io/managed-by", MANAGER)];
        ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()),
            annotations: Some([(APPLIED.to_owned(), digest(content.to_string()))].into()),
            ..ObjectMeta::default()
        }
    }

    pub(super) fn applied(&self, kind: ObjectKind, name: &str, mut spec: Value) -> Applied {
        drop_nulls(&mut spec);
        Applied { kind, metadata: self.metadata(name, &json!({"spec": spec})), spec, annotations: Tags::new() }
    }

    pub(super) fn generated_secret(&self) -> Secret {
        Secret { metadata: self.metadata(&self.generated_name(), &json!({})), ..Secret::default() }
    }

    pub(super) fn revision_secret(&self, name: &str, revision: &str, data: BTreeMap<String, ByteString>) -> Secret {
        let mut metadata = self.metadata(name, &json!({"immutable": true}));
        metadata.labels.get_or_insert_default().insert(REVISION_LABEL.to_owned(), revision.to_owned());
        Secret { metadata, immutable: Some(true), data: Some(data), ..Secret::default() }
    }

    pub(super) fn selector(&self) -> Value {
        json!({BROKER_LABEL: self.header.id.name})
    }

    pub(super) fn budget(&self) -> Applied {
        let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": self.selector()}});
        self.applied(ObjectKind::PodDisruptionBudget, &self.header.id.name, spec)
    }

    /// Builds the StatefulSet. `claim_size` is passed in because the immutable claim template may lag the manifest.
    pub(super) fn stateful_set(&self, template: &Template, replicas: Option<u32>, claim_size: Option<&str>) -> Applied {
        let claim = |size: &str| {
            let spec = json!({
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": self.spec.storage_class_name,
                "resources": {"requests": {"storage": size}},
            });
            json!([{"metadata": {"name": "data"}, "spec": spec}])
        };
        let spec = json!({
            "replicas": replicas,
            "serviceName": self.headless_name(),
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": self.selector()},
            "volumeClaimTemplates": claim_size.map(claim),
            "template": self.pod_template(template),
        });
        self.applied(ObjectKind::StatefulSet, &self.header.id.name, spec)
    }

    /// Builds the trial. As a StatefulSet, it needs no further permission and passes the same admission as the broker.
    pub(super) fn trial_set(&self, template: &Template, credentials: Option<&String>) -> Applied {
        let (name, mut pod) = (self.trial_name(), self.trial_template(template));
        pod["metadata"]["annotations"][Annotation::RETRY.key] = json!(self.header.retry);
        // Bad credentials fail a trial too, so correcting them starts a new one.
        pod["metadata"]["annotations"][REFRESH] = json!(credentials);
        let selector = json!({"matchLabels": {TRIAL_LABEL: self.header.id.name}});
        let spec = json!({"replicas": 1, "serviceName": name, "selector": selector, "template": pod});
        self.applied(ObjectKind::StatefulSet, &name, spec)
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
