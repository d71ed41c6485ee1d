//! The two Services and the disruption budget. A Service has the ports of every revision that a pod may be running.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::admission;
use brokerkeeper_core::plan::{Chain, Effect, Impact, Key, Step, Wait};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::exposure::Exposure;
use super::objects::{Applied, ObjectKind, REVISION_LABEL};
use super::observation::{Live, label};
use super::plan::Planner;
use super::revision::{LAYOUT, Revision};
use crate::mqtt::bundle::{Inputs, WITH_IPV6};

struct Port {
    protocol: String,
    /// Every pod that has it names it, so a Service can leave out those that lack it.
    is_named: bool,
    takes_ipv6: bool,
}

type Ports = BTreeMap<u16, Port>;

pub fn port_name(port: u16) -> String {
    format!("mqtt-{port}")
}

impl Planner<'_> {
    pub fn services(&mut self, revision: &Revision) {
        let (broker, seen, ports) = (self.broker, self.seen, self.served_ports(revision));
        // EMQX's nodes find each other through this name before any of them is ready.
        let mut spec = json!({
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": broker.selector(),
            "ports": listed(&ports, seen.headless_service.as_ref()),
        });
        // Here, and not on the Service that a load balancer may publish.
        for (name, port) in broker.broker.monitoring_ports().filter(|(_, port)| !ports.contains_key(port)) {
            spec["ports"]
                .as_array_mut()
                .into_iter()
                .for_each(|ports| ports.push(json!({"name": name, "port": port, "targetPort": name})));
        }
        let headless = broker.applied(ObjectKind::Service, &broker.headless_name(), spec);
        let headless = self.apply(headless, seen.headless_service.as_ref()).map(|step| self.as_upkeep(step));
        let budget = self.apply(broker.budget(), seen.budget.as_ref());
        for step in headless.into_iter().chain(self.client_service(&ports)).chain(budget) {
            self.plan.push(&mut Chain::default(), step);
        }
        let lacks_address = |live: &Live<Service>| live.spec["type"] == "LoadBalancer" && addresses(live).is_empty();
        if seen.service.as_ref().is_some_and(lacks_address) {
            self.wait.get_or_insert(Wait::new("the load balancer to get an address; the Service's events may say why"));
        }
    }

    /// The ports follow the pods, whose rollout was what had to wait.
    fn as_upkeep(&self, step: Step) -> Step {
        if self.seen.stateful_set.is_some() { Step { impact: Impact::Repair, ..step } } else { step }
    }

    fn service_of(&self, ports: &Ports, exposure: &Exposure) -> Applied {
        let families = ports.values().any(|port| port.takes_ipv6).then_some("PreferDualStack");
        let ports = listed(ports, self.seen.service.as_ref());
        let mut spec =
            json!({"type": null, "selector": self.broker.selector(), "ports": ports, "ipFamilyPolicy": families});
        let annotations = exposure.fill_in(&mut spec);
        self.broker.applied(ObjectKind::Service, &self.broker.header.id.name, spec).annotated(annotations)
    }

    fn client_service(&self, ports: &Ports) -> Vec<Step> {
        let (live, wanted) = (self.seen.service.as_ref(), Exposure::declared(&self.broker.spec));
        let Some(step) = self.apply(self.service_of(ports, &wanted), live) else { return Vec::new() };
        let present = live.filter(|_| step.impact != Impact::Repair).map(|live| (live, Exposure::of(live)));
        let Some((impact, (live, present))) =
            present.and_then(|present| Some((wanted.impact_after(&present.1)?, present)))
        else {
            return vec![self.as_upkeep(step)];
        };
        let approval = Key::of((&live.object.metadata.uid, present.meaning(), wanted.meaning()));
        let edit = Step { impact, ..step.with(Effect::CUTS_OFF_CLIENTS).approved_as(approval) };
        // While the edit is held, the ports and the selector are still kept right.
        let for_now = self.service_of(ports, &present);
        let is_broken = numbers(&for_now.spec) != numbers(&live.spec) || !self.drift(&for_now, live).is_empty();
        let is_held = admission::is_held_for_long(&edit, &self.broker.header, self.context);
        let upkeep = self.apply(for_now, Some(live)).filter(|_| is_broken && is_held);
        upkeep.map(|step| self.as_upkeep(step)).into_iter().chain([edit]).collect()
    }

    fn served_ports(&self, revision: &Revision) -> Ports {
        let of_pods = self.seen.pods.iter().filter_map(|pod| label(&pod.metadata, REVISION_LABEL));
        let template = self.seen.revision().unwrap_or(revision.name());
        let others: BTreeSet<&str> = of_pods.filter(|name| *name != template).collect();
        let mut ports = Ports::new();
        for name in others.into_iter().chain([template]) {
            let inputs = if name == revision.name() { Some(revision.inputs.clone()) } else { self.inputs_of(name) };
            for (number, port) in inputs.map_or_else(|| self.live_ports(revision), |inputs| ports_in(&inputs)) {
                let is_named = port.is_named && ports.get(&number).is_none_or(|other| other.is_named);
                ports.insert(number, Port { is_named, ..port });
            }
        }
        ports
    }

    /// For a revision whose Secret is lost.
    fn live_ports(&self, revision: &Revision) -> Ports {
        let Some(live) = &self.seen.service else { return ports_in(&revision.inputs) };
        let port = |port: &Value| {
            let protocol = port["name"].as_str()?.split('-').next()?.to_owned();
            Some((
                port["port"].as_u64()?.try_into().ok()?,
                Port {
                    protocol,
                    is_named: port["targetPort"].is_string(),
                    takes_ipv6: live.spec["ipFamilyPolicy"] == "PreferDualStack",
                },
            ))
        };
        live.spec["ports"].as_array().into_iter().flatten().filter_map(port).collect()
    }
}

fn ports_in(inputs: &Inputs) -> Ports {
    let listener = |(field, value): (&String, &String)| {
        let port = Port {
            protocol: value.split(' ').next()?.to_owned(),
            is_named: inputs.0.contains_key(LAYOUT),
            takes_ipv6: value.ends_with(WITH_IPV6),
        };
        Some((field.strip_prefix("spec.listeners.")?.parse().ok()?, port))
    };
    inputs.0.iter().filter_map(listener).collect()
}

/// A target that is a number stays one, since a load balancer's controller would make its target group anew.
fn listed(ports: &Ports, live: Option<&Live<Service>>) -> Value {
    let live = || live.and_then(|live| live.spec["ports"].as_array()).into_iter().flatten();
    let entry = |(number, Port { protocol, is_named, .. }): (&u16, &Port)| {
        let is_numbered = live().any(|port| port["port"] == *number && port["targetPort"] == *number);
        let target = (*is_named && !is_numbered).then(|| port_name(*number));
        json!({"name": format!("{protocol}-{number}"), "port": number, "targetPort": target})
    };
    ports.iter().map(entry).collect()
}

/// Of its load balancer.
pub fn addresses(live: &Live<Service>) -> Vec<&str> {
    let points = live.object.status.iter().filter_map(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    points.flatten().filter_map(|point| point.hostname.as_deref().or(point.ip.as_deref())).collect()
}

fn numbers(spec: &Value) -> BTreeSet<u64> {
    spec["ports"].as_array().into_iter().flatten().filter_map(|port| port["port"].as_u64()).collect()
}
