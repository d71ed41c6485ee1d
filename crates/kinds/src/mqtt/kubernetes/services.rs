//! Plans the Services and the disruption budget. A Service has the ports of every revision that a pod may be running.
//!
//! If the clients' Service is external, it has only the exposed ports, and an internal Service has all of them.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::admission;
use brokerkeeper_core::plan::{Change, Effect, Impact, Key, Step, Wait};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::exposure::Exposure;
use super::labels::REVISION_LABEL;
use super::objects::{Applied, ObjectKind};
use super::observation::{Live, label};
use super::planner::{Planner, delete};
use super::revision::{LAYOUT, Revision};
use super::template::port_name;
use crate::mqtt::bundle::{Inputs, WITH_IPV6};

#[derive(Clone)]
struct Port {
    protocol: String,
    /// Whether every pod with this port gives it a name. A Service that targets the name skips pods without the port.
    is_named: bool,
    takes_ipv6: bool,
}

type Ports = BTreeMap<u16, Port>;

impl Planner<'_> {
    pub fn services(&mut self, revision: &Revision) {
        let (broker, seen, ports) = (self.broker, self.seen, self.served_ports(revision));
        // Monitoring ports go on the headless Service, because a load balancer may publish the clients' Service.
        let monitoring = broker.broker.monitoring_ports().filter(|(_, port)| !ports.contains_key(port));
        let mut headless_ports = listed(&ports, seen.headless_service.as_ref());
        headless_ports.extend(monitoring.map(|(name, port)| json!({"name": name, "port": port, "targetPort": name})));
        // EMQX's nodes find each other through this name before any of them is ready.
        let spec = json!({
            "clusterIP": "None",
            "publishNotReadyAddresses": true,
            "selector": broker.selector(),
            "ports": headless_ports,
        });
        let headless = broker.applied(ObjectKind::Service, &broker.headless_name(), spec);
        let headless = self.apply(headless, seen.headless_service.as_ref()).map(|step| self.as_upkeep(step));
        let budget = self.apply(broker.budget(), seen.budget.as_ref());
        for step in
            headless.into_iter().chain(self.internal_service(&ports)).chain(self.client_service(&ports)).chain(budget)
        {
            self.plan.steps.push(step.independent());
        }
        let lacks_address = |live: &Live<Service>| live.spec["type"] == "LoadBalancer" && addresses(live).is_empty();
        if seen.service.as_ref().is_some_and(lacks_address) {
            self.wait.get_or_insert(Wait::new("the load balancer to get an address; the Service's events may say why"));
        }
    }

    /// Makes a Service update a repair once the broker exists. Its ports follow the pods, whose rollout was gated.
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

    /// Plans the internal Service, which is kept until the clients' Service has every port again.
    fn internal_service(&self, ports: &Ports) -> Option<Step> {
        let live = self.seen.internal_service.as_ref();
        let is_in_use = ports.keys().any(|port| self.seen.is_only_internal(*port));
        if !self.broker.hides_a_port() && !is_in_use {
            let service = &live?.object.metadata;
            let step = delete("Delete the internal Service", Impact::Disconnect, ObjectKind::Service, service);
            return service.deletion_timestamp.is_none().then(|| step.with(Effect::CUTS_OFF_CLIENTS));
        }
        let spec = json!({"selector": self.broker.selector(), "ports": listed(ports, live)});
        let step = self.apply(self.broker.applied(ObjectKind::Service, &self.broker.internal_name(), spec), live)?;
        Some(self.as_upkeep(step))
    }

    /// Returns the ports for the clients' Service. A removed listener's port stays where it is until its pods are gone.
    fn published(&self, ports: &Ports, exposure: &Exposure, is_kept: impl Fn(u16) -> bool) -> Ports {
        let is_exposed = |port: u16| match self.broker.broker.listeners.get(&port) {
            Some(listener) => listener.is_exposed.value,
            None => !self.seen.is_only_internal(port),
        };
        let mut published = ports.clone();
        published.retain(|port, _| !exposure.is_external() || is_exposed(*port) || is_kept(*port));
        published
    }

    fn client_service(&self, ports: &Ports) -> Vec<Step> {
        let (live, wanted) = (self.seen.service.as_ref(), Exposure::declared(&self.broker.spec));
        let published = self.published(ports, &wanted, |_| false);
        // A Service needs at least one port, and the first exposed one may arrive only with the new pods.
        if published.is_empty() {
            return Vec::new();
        }
        let Some(step) = self.apply(self.service_of(&published, &wanted), live) else { return Vec::new() };
        let Some(live) = live.filter(|_| step.impact != Impact::Repair) else { return vec![self.as_upkeep(step)] };
        let present = Exposure::of(live);
        let going: Vec<u16> =
            ports.keys().copied().filter(|port| live.has_port(*port) && !published.contains_key(port)).collect();
        let Some(impact) = wanted.impact_after(&present).or((!going.is_empty()).then_some(Impact::Disconnect)) else {
            return vec![self.as_upkeep(step)];
        };
        let approval = Key::of((&live.object.metadata.uid, present.meaning(), wanted.meaning()));
        let shown = wanted.changes_from(&present);
        let edit =
            Step { impact, ..step.keeping_aim().showing(shown).with(Effect::CUTS_OFF_CLIENTS).approved_as(approval) };
        let edit = self.taking_off(&going, edit);
        // While the edit is held, keep the ports and the selector correct under the present exposure.
        let for_now = self.service_of(&self.published(ports, &present, |port| live.has_port(port)), &present);
        let is_broken = numbers(&for_now.spec) != numbers(&live.spec) || !self.drift(&for_now, live).is_empty();
        let is_held = admission::is_held_for_long(&edit, &self.broker.header, self.context);
        let upkeep = self.apply(for_now, Some(live)).filter(|_| is_broken && is_held);
        upkeep.map(|step| self.as_upkeep(step)).into_iter().chain([edit]).collect()
    }

    /// Marks a step as removing these ports from the clients' Service, while the pods go on serving them.
    fn taking_off(&self, ports: &[u16], mut step: Step) -> Step {
        for port in ports {
            let is_by_default =
                self.broker.broker.listeners.get(port).is_some_and(|listener| !listener.is_exposed.is_declared);
            step.gating.approval = Key::of((step.gating.approval, port));
            step.gating.needs_consent |= is_by_default;
            step.changes.push(Change::new(
                format!("port {port}"),
                "on this Service",
                format!("only on {}", self.broker.internal_name()),
            ));
            step.because.extend(is_by_default.then(|| {
                format!("Port {port} has no TLS, and the Service is reached from outside. `exposed: true` on its listener keeps it.")
            }));
        }
        step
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

    /// Reads the ports from the live Service, for a revision whose Secret is lost.
    fn live_ports(&self, revision: &Revision) -> Ports {
        let Some(live) = &self.seen.service else { return ports_in(&revision.inputs) };
        let takes_ipv6 = live.spec["ipFamilyPolicy"] == "PreferDualStack";
        let port = |port: &Value| {
            let protocol = port["name"].as_str()?.split('-').next()?.to_owned();
            let is_named = port["targetPort"].is_string();
            Some((port["port"].as_u64()?.try_into().ok()?, Port { protocol, is_named, takes_ipv6 }))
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

/// Lists a Service's ports. A numeric target stays numeric, or a load balancer's controller would recreate its targets.
fn listed(ports: &Ports, live: Option<&Live<Service>>) -> Vec<Value> {
    let live = || live.and_then(|live| live.spec["ports"].as_array()).into_iter().flatten();
    let entry = |(number, Port { protocol, is_named, .. }): (&u16, &Port)| {
        let is_numbered = live().any(|port| port["port"] == *number && port["targetPort"] == *number);
        let target = (*is_named && !is_numbered).then(|| port_name(*number));
        json!({"name": format!("{protocol}-{number}"), "port": number, "targetPort": target})
    };
    ports.iter().map(entry).collect()
}

/// Returns the host names or IP addresses of the Service's load balancer.
pub fn addresses(live: &Live<Service>) -> Vec<&str> {
    let points = live.object.status.iter().filter_map(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    points.flatten().filter_map(|point| point.hostname.as_deref().or(point.ip.as_deref())).collect()
}

fn numbers(spec: &Value) -> BTreeSet<u64> {
    spec["ports"].as_array().into_iter().flatten().filter_map(|port| port["port"].as_u64()).collect()
}
