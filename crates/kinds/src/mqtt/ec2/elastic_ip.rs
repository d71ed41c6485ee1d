//! The steps that allocate and release the Elastic IP. `handover` moves it.

use brokerkeeper_core::plan::{Chain, Change, Cost, Effect, Impact, Item, Key, Repeat, Step};
use serde_json::Value;

use super::calls::Call;
use super::inventory::Address;
use super::plan::Planner;

const FIELD: &str = "spec.ec2.elasticIP";

impl<'a> Planner<'a> {
    /// The one that clients use, unless the manifest gives it up.
    pub fn public_address(&self) -> Option<&'a Address> {
        self.seen.holdings.addresses.first().filter(|_| self.broker.machine.elastic_ip != Some(false))
    }

    pub fn wants_public_address(&self) -> bool {
        self.public_address().is_some() || self.broker.machine.elastic_ip == Some(true)
    }

    pub fn elastic_ip(&mut self) {
        match (self.broker.machine.elastic_ip, self.seen.holdings.addresses.first()) {
            (Some(true), None) => {
                let shown = Change::new(FIELD, Value::Null, true);
                let allocate = self.location.step("Allocate an Elastic IP", "AllocateAddress", Impact::None, (), shown);
                let allocate = allocate.sending(Some(Call::AllocateAddress { tags: self.tags_with([]) }));
                self.plan.push(
                    &mut self.allocation,
                    Step { repeat: Repeat::NotIdempotent, ..allocate.costing(Cost::of(Item::PublicAddress, 1)) },
                );
            }
            (None, Some(address)) => {
                self.plan
                    .notices
                    .push(format!("{FIELD}: The manifest leaves it out, so the broker keeps {}.", address.ip));
            }
            _ => {}
        }
    }

    pub fn release_unwanted_addresses(&mut self) {
        let kept = self.public_address().map(|address| &address.id);
        for address in self.seen.holdings.addresses.iter().filter(|address| Some(&address.id) != kept) {
            let is_spare = kept.is_some() && address.association.is_none();
            let mut chain = Chain::default();
            for step in release(address, if is_spare { Impact::Repair } else { Impact::None }) {
                self.plan.push(&mut chain, step);
            }
        }
    }
}

/// `impact` is that of the release itself, which follows the detachment.
pub fn release(address: &Address, impact: Impact) -> Vec<Step> {
    let step = |title: &str, action, impact, call: Call| {
        let changes = vec![Change::new(FIELD, address.ip.as_str(), Value::Null)];
        Step::new(title, action, impact, &address.id, changes).approved_as(Key::of(&address.id)).sending(Some(call))
    };
    let detach = address.association.clone().map(|association| {
        step(
            "Detach the Elastic IP",
            "DisassociateAddress",
            Impact::Disconnect,
            Call::DisassociateAddress { association },
        )
        .with(Effect::CUTS_OFF_CLIENTS)
    });
    let release =
        step("Release the Elastic IP", "ReleaseAddress", impact, Call::ReleaseAddress { id: address.id.clone() });
    detach.into_iter().chain([release.costing(Cost::of(Item::PublicAddress, -1)).irreversible()]).collect()
}
