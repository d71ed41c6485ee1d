//! Reads `spec.kubernetes`.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::resource::{Header, Resource, is_kubernetes_name};
use serde_json::json;

use super::exposure::Exposure;
use super::trial::TRIAL;
use super::{KubernetesBroker, drift, template};
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::Bundle;
use crate::mqtt::spec::{Engine, FreeForm, KubernetesSpec, PodTemplateSpec};

pub fn read(
    document: &mut Document,
    header: Header,
    broker: Broker,
    bundle: Bundle,
    spec: KubernetesSpec,
) -> Arc<dyn Resource> {
    let name = &header.id.name;
    if name.len() > 40
        || name.contains('.')
        || !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !is_kubernetes_name(name)
    {
        document.problem(
            "metadata.name",
            "cannot be the name of a Service and of its pods",
            "Use up to 40 lower-case letters, digits and hyphens, and start with a letter.",
        );
    }
    if spec.replicas.is_some_and(|replicas| replicas > 1) && broker.engine != Engine::Emqx {
        document.problem(
            "spec.kubernetes.replicas",
            format!("would be separate brokers: {} does not cluster", broker.engine),
            "Write 1, or use emqx.",
        );
    }
    if spec.storage.as_ref().is_some_and(|size| drift::quantity(&json!(size)).is_none()) {
        document.problem("spec.kubernetes.storage", "is not a size", "Write one such as 10Gi.");
    }
    let is_reserved = |volume: &FreeForm| template::OWN_VOLUMES.iter().any(|own| volume.0["name"] == *own);
    for (index, volume) in spec.volumes.iter().flatten().enumerate().filter(|(_, volume)| is_reserved(volume)) {
        document.problem(
            &format!("spec.kubernetes.volumes[{index}]"),
            format!("is called {}, as one of brokerkeeper's is", volume.0["name"]),
            "Choose another name.",
        );
    }
    if spec.cluster_domain.as_ref().is_some_and(|domain| !is_kubernetes_name(domain)) {
        document.problem("spec.kubernetes.clusterDomain", "is not a domain", "Write one such as cluster.local.");
    }
    let has_balancer_fields = spec.service_template.load_balancer_class.is_some()
        || spec.service_template.load_balancer_source_ranges.is_some();
    if has_balancer_fields && spec.service_type.as_deref() != Some("LoadBalancer") {
        document.problem(
            "spec.kubernetes.serviceTemplate",
            "has fields of a load balancer",
            "Write serviceType: LoadBalancer, or remove them.",
        );
    }
    if Exposure::declared(&spec).is_external() && !broker.listeners.values().any(|listener| listener.is_exposed.value) {
        let help = "Write exposed: true on one, or remove the serviceType.";
        document.problem("spec.listeners", "has none that is exposed, so the Service would have no port", help);
    }
    check_pod_template(document, &spec.pod_template);
    let tries_revisions = document.annotation(&TRIAL).is_none_or(|value| value != "off");
    Arc::new(KubernetesBroker { header, broker, bundle, spec, tries_revisions })
}

/// Returns the MiB of memory to which the broker's container is limited.
pub fn memory_limit(spec: &KubernetesSpec) -> Option<u32> {
    Some((drift::quantity(&spec.resources.as_ref()?.0["limits"]["memory"])? / f64::from(1 << 20)) as u32)
}

pub(super) fn check_pod_template(document: &mut Document, template: &PodTemplateSpec) {
    let field = |name: &str| format!("spec.kubernetes.podTemplate.{name}");
    let names = |items: &Option<Vec<FreeForm>>| {
        items.iter().flatten().filter_map(|item| item.0["name"].as_str().map(str::to_owned)).collect::<Vec<_>>()
    };
    for key in template.labels.iter().flat_map(BTreeMap::keys).filter(|key| key.starts_with("brokerkeeper.dev/")) {
        document.problem(&field("labels"), format!("has {key}, and such labels are brokerkeeper's"), "Remove it.");
    }
    for name in names(&template.sidecars).iter().filter(|name| template::OWN_CONTAINERS.contains(&name.as_str())) {
        document.problem(
            &field("sidecars"),
            format!("has {name}, as one of brokerkeeper's is called"),
            "Choose another name.",
        );
    }
    for name in names(&template.env).iter().filter(|name| name.starts_with("EMQX_") || name.starts_with("NANOMQ_")) {
        let message = format!("has {name}, and such a variable could override the users and the ACL");
        document.problem(&field("env"), message, "Put the setting in extraConfig or extraConfigFrom.");
    }
}
