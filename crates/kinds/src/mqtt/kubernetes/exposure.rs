//! The settings that expose the clients' Service outside the cluster: its type and its template, but not its ports.

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Change, Impact};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::observation::Live;
use crate::mqtt::spec::{KubernetesSpec, ServiceTemplateSpec};

/// This annotation stores the applied service template, so that it can be applied again while an edit to it is held.
const TEMPLATE: &str = "brokerkeeper.dev/service-template";
const DEFAULT_TYPE: &str = "ClusterIP";

pub struct Exposure {
    pub service_type: Option<String>,
    pub template: ServiceTemplateSpec,
}

impl Exposure {
    pub fn declared(spec: &KubernetesSpec) -> Self {
        Self { service_type: spec.service_type.clone(), template: spec.service_template.clone() }
    }

    pub fn of(live: &Live<Service>) -> Self {
        let template = live.annotation(TEMPLATE).and_then(|text| serde_json::from_str(text).ok());
        Self { service_type: live.spec["type"].as_str().map(str::to_owned), template: template.unwrap_or_default() }
    }

    pub fn is_external(&self) -> bool {
        self.service_type.as_deref().is_some_and(|name| name != DEFAULT_TYPE)
    }

    /// Returns the settings with defaults filled in, so that two exposures can be compared.
    pub fn meaning(&self) -> Value {
        let mut meaning = json!(self.template);
        meaning["type"] = json!(self.service_type.as_deref().unwrap_or(DEFAULT_TYPE));
        meaning["annotations"] = json!(self.template.annotations.clone().unwrap_or_default());
        meaning
    }

    /// Returns the impact of the change, if any. Any new annotation may make a controller recreate the load balancer.
    pub fn impact_after(&self, earlier: &Self) -> Option<Impact> {
        let [mut now, mut before] = [self.meaning(), earlier.meaning()];
        let ranges = [&mut now, &mut before].map(|meaning| meaning["loadBalancerSourceRanges"].take());
        (now != before).then_some(Impact::Outage).or((ranges[0] != ranges[1]).then_some(Impact::Disconnect))
    }

    pub fn changes_from(&self, earlier: &Self) -> Vec<Change> {
        let (Value::Object(now), before) = (self.meaning(), earlier.meaning()) else { return Vec::new() };
        let changes = now.into_iter().map(|(field, value)| Change::new(&field, before[&field].clone(), value));
        changes.filter(|change| change.from != change.to).collect()
    }

    /// Adds these settings to a Service's spec, and returns the annotations for that Service.
    pub fn fill_in(&self, spec: &mut Value) -> Tags {
        let ServiceTemplateSpec {
            annotations,
            load_balancer_class,
            load_balancer_source_ranges,
            external_traffic_policy,
        } = &self.template;
        spec["type"] = json!(self.service_type);
        spec["loadBalancerClass"] = json!(load_balancer_class);
        spec["loadBalancerSourceRanges"] = json!(load_balancer_source_ranges);
        spec["externalTrafficPolicy"] = json!(external_traffic_policy);
        let template = Some(json!(self.template)).filter(|template| *template != json!(ServiceTemplateSpec::default()));
        let stored = template.map(|template| (TEMPLATE.to_owned(), template.to_string()));
        annotations.clone().into_iter().flatten().chain(stored).collect()
    }
}
