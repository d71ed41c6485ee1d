//! The planner of a broker on EC2. It does no I/O.
//!
//! Each lasting part has a file: `passwords`, `credentials`, `security_group`, `elastic_ip`, `volume` and `tags`. `rollout` plans
//! the instances, and `teardown` the delete. Only the first step is ever sent, so later steps may lack ids that do
//! not exist yet. Step keys therefore name a part by its role, and a new instance by its launch number.

use brokerkeeper_core::admission;
use brokerkeeper_core::ownership::{self, TagChanges};
use brokerkeeper_core::plan::{
    Chain, Change, Context, Facts, Health, Hold, Impact, Key, Plan, Refusal, Size, Step, Wait,
};
use brokerkeeper_core::resource::{Approval, Goal};

use super::inventory::{Group, Instance};
use super::observation::{Observation, Site};
use super::planner::{BrokerLocation, Planner};
use super::{Ec2Broker, tag, tags, teardown, user_data};
use crate::mqtt::broker::Store;
use crate::mqtt::bundle::{Inputs, Pins};
use crate::mqtt::edits::Edits;
use crate::mqtt::losses::{Peers, Replacement};
use crate::mqtt::reloading::Wanted;
use crate::mqtt::reporting::say_if_down;
use crate::mqtt::{restarts, weaknesses};

pub fn plan(broker: &Ec2Broker, seen: &Observation, context: &Context) -> Plan {
    let plan = Plan { facts: facts(broker, seen, context), ..Plan::default() };
    if let Some(wait) = seen.holdings.unknown().filter(|_| context.goal == Goal::Present) {
        return Plan { busy: Some(Wait::new(wait)), ..plan };
    }
    let mut plan = match &seen.site {
        Some(Ok(site)) if context.goal == Goal::Present => {
            let mut planner = Planner { plan, ..Planner::new(broker, seen, context, site) };
            let result = planner.converge();
            planner.plan.refusals.extend(result.err());
            say_if_down(planner.plan)
        }
        Some(Err(refusal)) => say_if_down(plan.refused(refusal.clone())),
        _ => teardown::plan(broker, seen, context, plan),
    };
    if let Some(Group { id, tags: current, .. }) = seen.group() {
        let missing = || TagChanges::missing_guards(current, &broker.header, context.owner);
        plan.store_guards_before_refusing(context, || tags::steps(id, current, &missing()));
    }
    plan
}

/// Returns the names of the secrets that a launch of the wanted revision needs, besides the passwords.
pub fn secrets_of_launch(broker: &Ec2Broker, seen: &Observation, context: &Context) -> Vec<String> {
    let Some(Ok(site)) = &seen.site else { return Vec::new() };
    let planner = Planner::new(broker, seen, context, site);
    let bundle = (!user_data::fits_inline(&planner.packed())).then(|| planner.bundle_name());
    let credentials = planner.reloads().then(|| broker.credentials_name(context.owner, &planner.revision));
    [bundle, credentials, Some(planner.agent_name())].into_iter().flatten().collect()
}

fn facts(broker: &Ec2Broker, seen: &Observation, context: &Context) -> Facts {
    let (group, serving) = (seen.group(), seen.serving());
    let model = &broker.broker;
    let public = seen.named_address.as_ref().or(seen.holdings.addresses.first());
    let ipv6 = serving.and_then(|instance| instance.ipv6_address.as_ref()).filter(|_| model.takes_ipv6());
    let ipv6 = ipv6.map(|address| format!("[{address}]"));
    let endpoints = [
        ("private", seen.private_address().and_then(|host| model.urls(host, |_, _| true))),
        ("public", public.and_then(|address| model.urls(&address.ip, |_, listener| listener.is_exposed.value))),
        (
            "ipv6",
            ipv6.and_then(|host| model.urls(&host, |_, listener| listener.is_exposed.value && listener.takes_ipv6)),
        ),
    ];
    Facts {
        arn: group.map(|group| group.arn.clone()),
        state: serving
            .map(|instance| format!("{} on {}", instance.state, instance.id))
            .or_else(|| group.map(|_| "no instance".to_owned())),
        current_version: serving.map(|instance| instance.revision().to_owned()),
        size: serving.filter(|_| context.describes).map(|instance| {
            let (instance_type, volume_size) =
                (instance.instance_type.clone(), seen.volume().map(|volume| volume.size));
            Box::new(Size { kafka_version: None, instance_type, brokers: 1, volume_size })
        }),
        health: health(seen),
        disrupted_at: serving.map(|instance| {
            seen.attachment().map_or(instance.launched, |attachment| attachment.since.max(instance.launched))
        }),
        endpoints: endpoints.into_iter().filter_map(|(name, urls)| Some((name.to_owned(), urls?))).collect(),
        ..Facts::default()
    }
}

fn health(seen: &Observation) -> Health {
    let serving = seen.serving();
    if seen.live().any(|instance| serving.is_none_or(|serving| serving.id != instance.id)) {
        Health::Disrupted
    } else if seen.private_address().is_some() && serving.is_none_or(|serving| serving.state != "running") {
        Health::Sick("has no instance that serves")
    } else {
        Health::Well
    }
}

/// Returns the inputs of a revision on EC2: those of every broker, and the machine's settings.
fn inputs(broker: &Ec2Broker, pins: &Pins, volume: Option<&str>) -> Inputs {
    let (machine, mut inputs) = (&broker.machine, Inputs::of(&broker.broker, pins));
    inputs.set("spec.ec2.instanceType", Some(&machine.instance_type));
    inputs.set("spec.ec2.imageID", machine.image.as_ref());
    inputs.set("spec.ec2.instanceProfile", Some(&machine.profile));
    inputs.set("spec.ec2.dataVolume", volume);
    inputs.set("spec.ec2.elasticIPAllocationID", machine.allocation.as_ref());
    inputs.set("spec.ec2.rootVolumeSize", machine.root_size);
    inputs
}

/// Returns whether an instance from before credentials were reloaded matches the manifest, and so has to stay.
fn runs_whole(broker: &Ec2Broker, seen: &Observation, whole: &str, split: &str) -> bool {
    let is_fit = |instance: &Instance| {
        instance.revision() == whole
            && instance.instance_type == broker.machine.instance_type
            && seen.group().is_some_and(|group| instance.groups.contains(&group.id))
            && seen.cause_of_death(instance).is_none()
    };
    seen.live().any(is_fit) && seen.live().all(|instance| instance.revision() != split)
}

/// Compares `all` with the last revision. A large bundle is stored without inputs, so only its listeners count.
fn edits(broker: &Ec2Broker, seen: &Observation, all: &Inputs, names: [&str; 2]) -> Edits {
    if seen.last_revision().is_none_or(|last| names.contains(&last)) {
        return Edits::default();
    } else if let Some(earlier) = &seen.serving_inputs {
        return Edits::of_rollout(earlier, all, &broker.broker);
    }
    let bundle = seen.serving_document.as_ref().map(|document| &document["bundle"]);
    Edits::binding(&broker.broker, |port| {
        let port = port.to_string();
        bundle.is_none_or(|old| old["listeners"][&port].is_string() && old["demands"][&port]["bindsClientIds"] != true)
    })
}

impl<'a> Planner<'a> {
    fn new(broker: &'a Ec2Broker, seen: &'a Observation, context: &'a Context<'a>, site: &'a Site) -> Self {
        let mut pins = seen.referenced.clone();
        for user in broker.broker.users.keys() {
            let stored = seen.own_secrets.get(&broker.password_name(context.owner, user));
            pins.extend(stored.and_then(|stored| stored.pin()).map(|pin| (Store::Generated(user.clone()), pin)));
        }
        let any_volume = (seen.volume().is_some() || broker.machine.volume.is_some()).then_some("a new volume");
        // These omit the passwords' versions and the volume's id, which appear mid-rollout and would change its key.
        let mut declared = inputs(broker, &seen.referenced, any_volume);
        if seen.serving().is_some_and(|serving| serving.enforces().is_some()) {
            // A new user must not void the approval of a rollout that waits for its window.
            declared = restarts::of_revision(&broker.broker, &declared);
        }
        let all = inputs(broker, &pins, seen.volume().map(|volume| volume.id.as_str()).or(any_volume));
        let inputs = restarts::of_revision(&broker.broker, &all);
        let (whole, split, location) = (all.revision(), inputs.revision(), BrokerLocation::of(broker, context));
        let mut planner = Self {
            broker,
            seen,
            context,
            site,
            location,
            pins,
            edits: edits(broker, seen, &all, [&whole, &split]),
            revision: if runs_whole(broker, seen, &whole, &split) { whole.clone() } else { split },
            whole_revision: whole,
            wanted: Wanted::default(),
            reload_failure: None,
            reloading: Chain::default(),
            enforcing: None,
            fallback: None,
            is_refused: false,
            inputs,
            rollout_key: location.key((seen.serving().map(|serving| &serving.id), declared)),
            plan: Plan::default(),
            groundwork: Chain::default(),
            ingress: Chain::default(),
            allocation: Chain::default(),
            rollout: Chain::default(),
        };
        planner.wanted = planner.declared_credentials();
        planner
    }

    fn converge(&mut self) -> Result<(), Refusal> {
        let lockout = self.report_dates();
        if let Err(refusal) = self.lasting_parts() {
            self.repair_before_refusing(refusal);
            return Ok(());
        }
        self.reload_credentials();
        self.delete_removed_passwords();
        let failure = self.instances();
        if self.fallback.is_some() {
            // The held edit is not in this plan, so the stored approval that guards it must not be removed.
            self.plan.steps.retain(|step| step.gating.removed_approval.is_none());
        }
        let is_noticed = |step: &&mut Step| step.gating.approval == self.rollout_key && step.impact.is_disruptive();
        let replacement = Replacement {
            keeps_volume: self.seen.serving().is_some_and(|serving| serving.tags.contains_key(tag::VOLUME)),
            changes_engine: self.edits.changes_engine(),
            peers: Peers::None,
        };
        for step in self.plan.steps.iter_mut().filter(is_noticed) {
            self.edits.mark(step);
            replacement.mark(&self.broker.broker, step);
        }
        if failure.is_none() && self.fallback.is_none() {
            self.close_old_ports();
            self.release_unwanted_addresses();
            self.record_named_address();
            self.delete_unused_secrets();
        }
        let failure = failure.or(self.reload_failure.take());
        let Some(failure) = failure.or(lockout.filter(|_| self.plan.steps.is_empty())) else { return Ok(()) };
        // A refusal stops every step, so withhold it while steps can still put the old instance back in service.
        let can_go_on = self.first_holds().is_some_and(|holds| !holds.iter().any(Hold::is_lasting));
        if can_go_on { Ok(()) } else { Err(failure) }
    }

    fn lasting_parts(&mut self) -> Result<(), Refusal> {
        self.check()?;
        self.tags()?;
        self.security_group();
        self.passwords()?;
        self.elastic_ip()?;
        self.data_volume()
    }

    /// Returns whether such a step would wait for a window or an approval, even an approval that is being removed.
    pub fn would_wait(&self, impact: Impact, approval: Key) -> bool {
        let mut probe = Step::new("", "", impact, approval, Vec::new()).approved_as(approval);
        probe.gating.outgoing = self.stored_approval();
        !admission::gates(&probe, &self.broker.header, self.context.goal, self.context.now).is_empty()
    }

    pub fn stored_approval(&self) -> Approval {
        self.seen.group().map(|group| ownership::stored_approval(&group.tags)).unwrap_or_default()
    }

    /// Returns the holds on the step that would be sent first, of those planned so far.
    pub fn first_holds(&self) -> Option<Vec<Hold>> {
        admission::first_holds(&self.plan.steps, &self.broker.header, self.context)
    }

    /// Returns whether the broker has served clients before, and has no working instance now.
    pub fn is_down(&self) -> bool {
        self.seen.working().is_none() && self.seen.private_address().is_some()
    }

    /// Adds a step that a launch depends on. If the broker is down, the step is a repair, as the launch is.
    pub fn prepare(&mut self, step: Step) {
        let impact = if self.is_down() { Impact::Repair } else { step.impact };
        self.plan.push(&mut self.groundwork, Step { impact, ..step.approved_as(self.rollout_key) });
    }

    fn check(&mut self) -> Result<(), Refusal> {
        let Ec2Broker { header, broker, machine, .. } = self.broker;
        let is_new = self.seen.private_address().is_none() && self.seen.live().next().is_none();
        weaknesses::check(broker, (!is_new).then_some(&self.edits.changes), &mut self.plan)?;
        let is_edited =
            self.seen.last_revision().is_none_or(|last| !self.is_declared(last)) || self.has_new_credentials();
        if !self.is_down() && is_edited {
            self.inline_dates().check(self.context.now)?;
        }
        if self.seen.group().is_none() {
            ownership::check_may_create(header)?;
        }
        if let Some(subnet) = self.seen.group().and_then(Group::subnet).filter(|subnet| **subnet != machine.subnet) {
            let change = Change::new("spec.ec2.subnetID", subnet.as_str(), machine.subnet.as_str());
            return Err(Refusal::immutable(&change));
        }
        if machine.root_size.is_some_and(|size| i32::from(size) < self.site.root_size) {
            let (reason, help) = ("The AMI needs more.", format!("Write at least {}.", self.site.root_size));
            return Err(Refusal::invalid("spec.ec2.rootVolumeSize", reason, help));
        }
        for (field, secret) in broker.secrets() {
            if !matches!(secret.store, Store::Generated(_)) && !self.pins.contains_key(&secret.store) {
                let reason = "The secret or parameter that it names does not exist, or has no value.";
                if !self.can_start_without(&field) {
                    return Err(Refusal::invalid(field, reason, "Create it, or correct the name."));
                }
                self.plan.notices.push(format!("Once the broker is repaired, this will be refused: {field}: {reason}"));
            }
        }
        Ok(())
    }

    pub fn packed(&self) -> String {
        user_data::pack(&self.broker.broker, &self.broker.bundle, &self.inputs, &self.pins)
    }

    pub fn agent_name(&self) -> String {
        format!("{}bundles/agent-{:.16}", self.broker.secret_prefix(self.context.owner), *user_data::AGENT_SHA256)
    }

    pub fn bundle_name(&self) -> String {
        let prefix = self.broker.secret_prefix(self.context.owner);
        format!("{prefix}bundles/{}-{}", self.revision, user_data::rendering(&self.broker.bundle))
    }
}
