//! The engine's driver for AWS. It hands each resource and each call to the code of its kind.

mod remote;
mod table;

use std::any::Any;
use std::sync::Arc;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::resource::{Place, Resource};
use brokerkeeper_engine::driver::{Driver, Inventory, Kinds, Remote, Reply, Search};

pub use table::{KINDS, scenarios, untagged};

use crate::client::Session;

impl Driver for Session {
    fn reach(self: Arc<Self>, resource: &Arc<dyn Resource>) -> Result<Arc<dyn Remote>, CallError> {
        let kind = KINDS.iter().find(|kind| kind.resource == (&**resource as &dyn Any).type_id());
        let aws = self.at(&resource.header().place)?;
        kind.and_then(|kind| (kind.reach)(resource.clone(), aws, self)).ok_or_else(table::unregistered)
    }

    fn resolve(&self, place: &Place) -> Option<Place> {
        Some(Place { region: Some(self.region_of(place)?), role: place.role.clone() })
    }

    fn reached_places(&self) -> Vec<Place> {
        self.places_that_answered()
    }

    fn existing<'a>(&'a self, place: &'a Place, search: &'a Search) -> Reply<'a, Inventory> {
        Box::pin(async move {
            let (aws, mut inventory) = (self.at(place)?, Inventory::default());
            let searched = KINDS.iter().filter_map(|kind| Some((kind, kind.manifests.first()?.family)));
            let searched = searched.filter(|(kind, family)| match search.kinds {
                Kinds::All => true,
                Kinds::Listed => (kind.is_listed)(&aws),
                Kinds::Family(wanted) => wanted == *family,
            });
            for (kind, family) in searched.collect::<Vec<_>>() {
                match (kind.existing)(&aws, search).await {
                    Ok(found) => inventory.found.extend(found),
                    Err(error) => inventory.unlisted.push((family, error)),
                }
            }
            // A resource's first entry represents it, and tags say more than an ownership record, so they go first.
            inventory.found.sort_by_key(|found| found.cluster.is_some());
            Ok(inventory)
        })
    }
}
