//! The steps that move the data volume and the addresses to an instance, in a rollout, a repair or a rollback.

use brokerkeeper_core::plan::{Change, Effect, Estimate, Impact, Repeat, Step, Wait};

use super::calls::Call;
use super::inventory::Instance;
use super::planner::{Planner, pending};
use super::tag;
use crate::mqtt::reporting::RECONNECT;

const START_OR_STOP: Estimate = Estimate::minutes(1);
pub const OUTAGE: Effect = Effect::new("outage", "the broker is down until the new instance has the volume");

/// The instance that is to take over the clients.
#[derive(Clone, Copy)]
pub struct Successor<'a> {
    pub launch: u64,
    /// The instance is `None` while the steps are only a forecast.
    pub instance: Option<&'a Instance>,
}

impl<'a> From<&'a Instance> for Successor<'a> {
    fn from(instance: &'a Instance) -> Self {
        Self { launch: instance.launch(), instance: Some(instance) }
    }
}

impl<'a> Successor<'a> {
    pub fn id(self) -> Option<&'a str> {
        self.instance.map(|instance| instance.id.as_str())
    }

    pub fn name(self) -> &'a str {
        self.id().unwrap_or("the new instance")
    }
}

impl<'a> Planner<'a> {
    pub fn has_elastic_ip(&self, instance: &'a Instance) -> bool {
        self.address_of(Some(instance)).is_some_and(|address| address.instance.as_ref() == Some(&instance.id))
    }

    fn lacks_volume(&self, instance: &Instance) -> bool {
        let volume = self.seen.volume().filter(|volume| instance.tags.get(tag::VOLUME) == Some(&volume.id));
        volume.is_some_and(|volume| {
            volume.attachment.as_ref().is_none_or(|attachment| attachment.instance != instance.id)
        })
    }

    /// Returns the instance that still serves all clients, or `None` once the handover to `successor` has begun.
    fn predecessor_of(&self, successor: Successor<'a>) -> Option<&'a Instance> {
        let has_begun = successor.instance.is_some_and(|successor| self.has_elastic_ip(successor));
        self.seen.serving().filter(|serving| {
            let is_up = !serving.state.starts_with("stop") && !self.lacks_volume(serving);
            successor.id() != Some(&serving.id) && is_up && !has_begun
        })
    }

    /// Adds a handover step. Only the first has `impact`: the broker is then down or split, so the rest are repairs.
    fn disturb(&mut self, step: Step, impact: Impact, successor: Successor<'a>) {
        if self.predecessor_of(successor).is_none() {
            return self.roll(step);
        }
        self.rollout.join(&self.ingress);
        self.roll(Step { impact, ..step.approved_as(self.rollout_key) });
    }

    /// Keeps the addresses on the old instance, because the handover may be held for days.
    pub fn keep_reachable_until(&mut self, successor: &'a Instance) {
        self.predecessor_of(successor.into()).into_iter().for_each(|serving| self.point_addresses_at(serving.into()));
    }

    /// Gives a checked instance its volume and its addresses, and starts it.
    pub fn put_in_service(&mut self, instance: &'a Instance) {
        let attachment = self.seen.attachment();
        let mut wait = attachment
            .filter(|attachment| attachment.instance == instance.id && attachment.state != "attached")
            .map(|attachment| format!("the volume, which is {}", attachment.state));
        let lacks_volume = self.lacks_volume(instance);
        if lacks_volume {
            // An instance mounts the volume only at boot, so it has to be stopped and started.
            self.stop(instance, instance.into());
            self.hand_volume_to(instance.into());
        }
        if lacks_volume || instance.state.starts_with("stop") {
            let changes = vec![Change::new(&instance.id, "stopped", "running")];
            let start = Step::new("Start the instance", "StartInstances", Impact::Repair, &instance.id, changes);
            let wait =
                wait.take().or_else(|| (instance.state != "stopped").then(|| format!("{} to stop", instance.id)));
            self.roll(
                start.taking(START_OR_STOP).held(pending(wait)).sending(Some(Call::Start { id: instance.id.clone() })),
            );
        } else if instance.state != "running" {
            wait = Some(format!("{} to run (it is {})", instance.id, instance.state));
        }
        if wait.is_some() && self.first_holds().is_none_or(|holds| !holds.is_empty()) {
            self.plan.busy = wait.map(Wait::new);
        }
        self.point_addresses_at(instance.into());
    }

    /// Moves the data volume. The old instance is stopped first, so that it flushes its data and unmounts.
    pub fn hand_volume_to(&mut self, successor: Successor<'a>) {
        let volume = self.seen.volume();
        let attachment = self.seen.attachment();
        if attachment.is_some_and(|attachment| Some(attachment.instance.as_str()) == successor.id()) {
            return;
        }
        let holder = attachment
            .filter(|attachment| attachment.state != "detaching")
            .and_then(|attachment| self.seen.live().find(|other| other.id == attachment.instance));
        if let Some((volume, holder)) = volume.zip(holder) {
            self.stop(holder, successor);
            let changes = vec![Change::removing(&volume.id, holder.id.as_str())];
            let detach = Step::new("Detach the data volume", "DetachVolume", Impact::Repair, &volume.id, changes)
                .held(pending((holder.state != "stopped").then(|| format!("{} to stop", holder.id))));
            self.roll(detach.sending(Some(Call::Detach { volume: volume.id.clone(), instance: holder.id.clone() })));
        }
        let stopping = successor.instance.filter(|instance| instance.state == "stopping");
        let wait = match volume.filter(|volume| volume.state != "available") {
            Some(volume) => Some(format!("the volume {} to be available", volume.id)),
            None => stopping.map(|instance| format!("{} to stop", instance.id)),
        };
        let shown = Change::setting(volume.map_or("(new)", |volume| &volume.id), successor.name());
        let attach =
            self.location.step("Attach the data volume", "AttachVolume", Impact::Repair, successor.launch, shown);
        let call = volume
            .zip(successor.id())
            .map(|(volume, id)| Call::Attach { volume: volume.id.clone(), instance: id.to_owned() });
        self.roll(attach.held(pending(wait)).sending(call));
    }

    fn stop(&mut self, instance: &Instance, successor: Successor<'a>) {
        if instance.state.starts_with("stop") {
            return;
        }
        let changes = vec![Change::new(&instance.id, "running", "stopped")];
        let stop = (Step::new("Stop the old instance", "StopInstances", Impact::Repair, &instance.id, changes)
            .taking(START_OR_STOP)
            .with(OUTAGE))
        .held(pending((instance.state != "running").then(|| format!("{} to run", instance.id))))
        .sending(Some(Call::Stop { id: instance.id.clone() }));
        self.disturb(stop, Impact::Outage, successor);
    }

    pub fn point_addresses_at(&mut self, successor: Successor<'a>) {
        self.point_private_address_at(successor);
        let (address, is_named) =
            (self.address_of(successor.instance), self.allocation_of(successor.instance).is_some());
        let is_wanted = if is_named { address.is_some() } else { self.wants_public_address() };
        if !is_wanted || successor.instance.is_some_and(|instance| self.has_elastic_ip(instance)) {
            return;
        }
        let shown = Change::setting(address.map_or("(new)", |address| &address.ip), successor.name());
        let associate =
            self.location.step("Move the Elastic IP", "AssociateAddress", Impact::Repair, successor.launch, shown);
        let Some(address) = address else {
            // No client knows the address yet, so no later step has to wait for it.
            let mut after = self.rollout.clone();
            after.join(&self.allocation);
            return self.plan.push(&mut after, associate);
        };
        let call = successor.id().map(|id| Call::AssociateAddress { id: address.id.clone(), instance: id.to_owned() });
        let is_with_us = |holder: &String| self.seen.holdings.instances.iter().any(|instance| instance.id == *holder);
        let is_with_a_stranger = address.association.is_some() && !address.instance.as_ref().is_some_and(is_with_us);
        if is_named && (is_with_a_stranger || self.other_holder().is_some()) {
            // Taking the address disconnects the clients of its present holder, so the step is not a repair.
            let broker = self.other_holder().map(|(owner, name)| format!("the broker {name} of {owner}"));
            let holder = broker.as_deref().or(address.instance.as_deref()).unwrap_or("a network interface");
            // Another broker's controller would take the address back, so a person has to consent.
            let associate = if broker.is_some() { associate.needing_consent() } else { associate };
            let (because, approval) =
                (vec![format!("It is taken from {holder}.")], self.location.key((&address.id, &address.association)));
            self.rollout.join(&self.ingress);
            return self.roll(Step {
                impact: Impact::Restart,
                because,
                ..associate.with(RECONNECT).approved_as(approval).sending(call)
            });
        }
        self.disturb(associate.sending(call), Impact::Restart, successor);
    }

    fn point_private_address_at(&mut self, successor: Successor<'a>) {
        let (location, group) = (self.location, self.seen.group().map(|group| group.id.as_str()));
        let is_with_us = |address: &str| {
            let mut ours = self.seen.holdings.instances.iter().filter(|instance| instance.state != "terminated");
            ours.any(|instance| instance.secondary_addresses.iter().any(|held| held == address))
        };
        let may_take = self.seen.private_address().is_some_and(is_with_us);
        let assign = |title: &str, address: Option<&str>| {
            let shown = Change::setting(address.unwrap_or("(new)"), successor.name());
            let interface = successor.instance.and_then(|instance| instance.interface.clone());
            let call = interface.map(|interface| Call::AssignAddress {
                interface,
                address: address.map(str::to_owned),
                may_take,
            });
            location
                .step(title, "AssignPrivateIpAddresses", Impact::Repair, (successor.launch, address), shown)
                .sending(call)
        };
        let record = |group, address| location.note("Record the private address", (), group, tag::ADDRESS, address);
        let held_now = successor.instance.map_or(&[][..], |instance| &instance.secondary_addresses);
        match (self.seen.private_address(), held_now.iter().min()) {
            (Some(address), _) if held_now.iter().any(|held| held == address) => {}
            (Some(address), _) => {
                let step = assign("Move the private address", Some(address));
                if !may_take && self.context.failures.iter().any(|failure| failure.key == step.key) {
                    self.plan.notices.push(format!(
                        "If another workload has {address} now, it keeps it. To give the broker a new address, remove the tag {} from {}.",
                        tag::ADDRESS,
                        group.unwrap_or_default()
                    ));
                }
                let is_noticed = self.predecessor_of(successor).is_some();
                self.disturb(if is_noticed { step.with(RECONNECT) } else { step }, Impact::Restart, successor);
            }
            (None, Some(address)) => self.roll(record(group, address)),
            (None, None) => {
                self.roll(assign("Take a private address that will last", None).repeated(Repeat::NotIdempotent));
                self.roll(record(None, "(that address)"));
            }
        }
    }
}
