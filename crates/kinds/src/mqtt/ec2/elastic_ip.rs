//! The steps that allocate and release the Elastic IP. `handover` moves it.

use brokerkeeper_core::ownership::OWNER;
use brokerkeeper_core::plan::{Cause, Chain, Change, Cost, Effect, Impact, Item, Key, Refusal, Repeat, Step};
use brokerkeeper_core::resource::ResourceId;

use super::calls::Call;
use super::inventory::{Address, Instance};
use super::planner::{Planner, remove_tag};
use super::tags::Part;
use super::{Ec2Broker, tag};

const FIELD: &str = "spec.ec2.elasticIP";
const NAMED: &str = "spec.ec2.elasticIPAllocationID";

impl<'a> Planner<'a> {
    /// Returns the Elastic IP that we allocated, unless the manifest gives it up and the release is not held.
    pub fn public_address(&self) -> Option<&'a Address> {
        let is_held = |address: &Address| self.is_refused || self.would_wait(Impact::Disconnect, Key::of(&address.id));
        let is_wanted = self.broker.machine.elastic_ip != Some(false);
        self.seen.holdings.addresses.first().filter(|address| is_wanted || is_held(address))
    }

    fn is_us(&self, (owner, name): &(String, String)) -> bool {
        owner == self.context.owner && *name == self.broker.header.id.path()
    }

    /// Returns the owner and name of another broker that has the user's Elastic IP.
    pub fn other_holder(&self) -> Option<&'a (String, String)> {
        self.seen.address_holder.as_ref().filter(|holder| !self.is_us(holder))
    }

    /// Records on the security group that this broker has the user's Elastic IP. An association ends with its instance.
    pub fn record_named_address(&mut self) {
        let Some((group, serving)) = self.seen.group().zip(self.seen.serving()) else { return };
        let last = self.seen.last_address_holder.as_ref();
        let step = match serving.tags.get(tag::ALLOCATION) {
            Some(id) if self.has_elastic_ip(serving) && !last.is_some_and(|(_, holder)| self.is_us(holder)) => {
                let at = self.context.now.as_second().max(last.map_or(0, |(at, _)| at + 1));
                let record = format!("{id} {at}");
                self.location.note("Record that it has the Elastic IP", id, Some(&group.id), tag::ALLOCATION, &record)
            }
            None if let Some(step) = remove_tag("Forget the Elastic IP", group, tag::ALLOCATION) => step,
            _ => return,
        };
        self.plan.steps.push(step.bookkeeping().independent());
    }

    /// Returns the id of the user's Elastic IP that an instance was launched for. Pass `None` for the next instance.
    pub fn allocation_of(&self, instance: Option<&'a Instance>) -> Option<&'a String> {
        match (instance, self.fallback) {
            (Some(instance), _) => instance.tags.get(tag::ALLOCATION),
            (None, Some(last_good)) => last_good.allocation.as_ref(),
            (None, None) => self.broker.machine.allocation.as_ref(),
        }
    }

    /// Returns the Elastic IP that an instance should have. That is fixed at launch, so a change needs a rollout.
    pub fn address_of(&self, instance: Option<&'a Instance>) -> Option<&'a Address> {
        match self.allocation_of(instance) {
            Some(id) => self.seen.named_address.as_ref().filter(|address| address.id == *id),
            None => self.public_address(),
        }
    }

    pub fn wants_public_address(&self) -> bool {
        self.public_address().is_some()
            || (self.broker.machine.elastic_ip == Some(true) && self.broker.machine.allocation.is_none())
    }

    fn check_named_address(&self) -> Result<(), Refusal> {
        match &self.seen.named_address {
            None => {
                Err(Refusal::invalid(NAMED, "There is no such Elastic IP.", "Check it, the region and the account."))
            }
            Some(address) if address.tags.contains_key(OWNER) => {
                let reason =
                    format!("brokerkeeper has allocated {} for a broker, and would release it with that.", address.ip);
                Err(Refusal::invalid(
                    NAMED,
                    reason,
                    "To make it yours, pause that broker and remove the address's tags.",
                ))
            }
            Some(_) => self.duplicate_of().map_or(Ok(()), |duplicate_of| {
                let reason = format!("{duplicate_of} names it too, and the two would take it from each other.");
                Err(Refusal::new(Cause::InUse, NAMED, reason, "Remove it from one of them."))
            }),
        }
    }

    /// Returns another broker with a better claim to the same Elastic IP: its holder, or else the first by id.
    fn duplicate_of(&self) -> Option<&'a ResourceId> {
        let own = &self.broker.header.id;
        let peers = self.context.peers.all::<Ec2Broker>();
        let others = peers.filter(|other| other.machine.allocation == self.broker.machine.allocation);
        let holder =
            self.seen.address_holder.as_ref().filter(|(owner, _)| owner == self.context.owner).map(|(_, name)| name);
        let rank = |id: &'a ResourceId| (holder != Some(&id.path()), id);
        let writers = others.map(|other| &other.header).filter(|header| !header.read_only).map(|header| &header.id);
        writers.filter(|id| !self.broker.header.read_only && rank(id) < rank(own)).min_by_key(|id| rank(id))
    }

    pub fn elastic_ip(&mut self) -> Result<(), Refusal> {
        if self.broker.machine.allocation.is_some() {
            return self.check_named_address();
        }
        match (self.broker.machine.elastic_ip, self.seen.holdings.addresses.first()) {
            (Some(true), None) => {
                let shown = Change::setting(FIELD, true);
                let allocate = self.location.step("Allocate an Elastic IP", "AllocateAddress", Impact::None, (), shown);
                let allocate = allocate.sending(Some(Call::AllocateAddress { tags: self.tags_with(Part::Other, []) }));
                self.plan.push(
                    &mut self.allocation,
                    allocate.costing(Cost::of(Item::PublicAddress, 1)).repeated(Repeat::NotIdempotent),
                );
            }
            (None, Some(address)) => {
                self.plan
                    .notices
                    .push(format!("{FIELD}: The manifest leaves it out, so the broker keeps {}.", address.ip));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn release_unwanted_addresses(&mut self) {
        let is_replaced = self.broker.machine.allocation.is_some();
        let is_wanted = !is_replaced && self.broker.machine.elastic_ip != Some(false);
        let kept = self.public_address().filter(|_| is_wanted).map(|address| &address.id);
        for address in self.seen.holdings.addresses.iter().filter(|address| Some(&address.id) != kept) {
            let is_spare = kept.is_some() && address.association.is_none();
            let mut chain = if is_replaced { self.rollout.clone() } else { Chain::default() };
            // If there is no instance to detach the address from, the release itself is what cuts clients off.
            let is_unannounced = address.association.is_none() && !is_replaced;
            let impact = if is_unannounced { Impact::Disconnect } else { Impact::None };
            for step in release(address, if is_spare { Impact::Repair } else { impact }) {
                self.plan.push(&mut chain, step);
            }
        }
    }
}

/// Returns the steps that detach and release an address. `impact` applies to the release only.
pub fn release(address: &Address, impact: Impact) -> Vec<Step> {
    let step = |title: &str, action, impact, call: Call| {
        let changes = vec![Change::removing(FIELD, address.ip.as_str())];
        Step::new(title, action, impact, &address.id, changes).approved_as(Key::of(&address.id)).sending(Some(call))
    };
    let detach = address.association.clone().map(|association| {
        let call = Call::DisassociateAddress { association };
        step("Detach the Elastic IP", "DisassociateAddress", Impact::Disconnect, call).with(Effect::CUTS_OFF_CLIENTS)
    });
    let release =
        step("Release the Elastic IP", "ReleaseAddress", impact, Call::ReleaseAddress { id: address.id.clone() });
    detach.into_iter().chain([release.costing(Cost::of(Item::PublicAddress, -1)).irreversible()]).collect()
}
