//! Of two resources that declare one thing, the one whose status has it keeps it, and failing that the older.
//! A resource that has become invalid keeps its claim. One that its team keeps from the thing has none.

use std::collections::HashMap;

use brokerkeeper_core::resource::{Header, Location, Peers, ResourceId};

use super::Registry;

impl Registry<'_> {
    pub(super) fn find_duplicates(&mut self) {
        let default_region = self.settings.default_region.as_str();
        let region = |header: &Header| header.place.region.as_deref().unwrap_or(default_region).to_owned();
        let has_it = |header: &Header| {
            let in_status = header.status_arn.as_deref().filter(|arn| header.claim.may_be(arn)).and_then(Location::of);
            in_status.is_some_and(|known| known.region == region(header))
        };
        let readable = Vec::from_iter(self.entries.values().filter_map(|entry| entry.readable().cloned()));
        let peers = Peers::new(&readable).with_reach(self.reach());
        let mut in_order: Vec<_> = self.entries.iter_mut().collect();
        in_order.sort_by_cached_key(|(_, entry)| {
            (!entry.readable().is_some_and(|resource| has_it(resource.header())), entry.created.clone())
        });
        let mut holders: HashMap<_, &ResourceId> = HashMap::new();
        for (id, entry) in in_order {
            let header =
                entry.readable().filter(|resource| resource.is_admitted(&peers)).map(|resource| resource.header());
            // A resource that is read-only, or is handing the thing over, conflicts with no other.
            let header = header.filter(|header| !header.read_only && header.new_owner.is_none());
            let claim =
                header.map(|header| (header.claim.clone(), region(header), header.place.account().map(str::to_owned)));
            let duplicate_of = claim.map(|claim| *holders.entry(claim).or_insert(id)).filter(|holder| *holder != id);
            entry.duplicate_of = duplicate_of.cloned();
        }
    }
}
