//! The manifests of one run.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::{Header, Place, Resource, ResourceId};

#[derive(Default)]
pub struct Peers {
    by_id: HashMap<ResourceId, Arc<dyn Resource>>,
    by_claim: HashMap<String, Vec<Arc<dyn Resource>>>,
    /// By what they refer to. Made when it is first asked for.
    users: OnceLock<HashMap<ResourceId, Vec<ResourceId>>>,
    /// Those that the manifests name, and the default.
    pub places: BTreeSet<Place>,
    /// Manifests that exist, and that the run cannot use as they stand.
    pub unusable: BTreeSet<ResourceId>,
}

impl Peers {
    pub fn new(resources: &[Arc<dyn Resource>]) -> Self {
        let mut peers = Self { places: [Place::default()].into(), ..Self::default() };
        for resource in resources {
            peers.places.insert(resource.header().place.clone());
            peers.by_id.insert(resource.header().id.clone(), resource.clone());
            peers.by_claim.entry(resource.header().claim.clone()).or_default().push(resource.clone());
        }
        peers
    }

    pub fn resource(&self, id: &ResourceId) -> Option<&Arc<dyn Resource>> {
        self.by_id.get(id)
    }

    pub fn declares(&self, id: &ResourceId) -> bool {
        self.by_id.contains_key(id) || self.unusable.contains(id)
    }

    pub fn get<T: Resource>(&self, id: &ResourceId) -> Option<&T> {
        (self.by_id.get(id)?.as_ref() as &dyn Any).downcast_ref()
    }

    /// Those of one kind that refer to it, in the order of their names. No `refers_to` may ask this.
    pub fn users_of<T: Resource>(&self, id: &ResourceId) -> impl Iterator<Item = &T> {
        let users = self.users.get_or_init(|| {
            let mut users = HashMap::<_, Vec<_>>::new();
            for (user, resource) in &self.by_id {
                resource.refers_to(self).into_iter().for_each(|used| users.entry(used).or_default().push(user.clone()));
            }
            users.values_mut().for_each(|users| users.sort());
            users
        });
        users.get(id).into_iter().flatten().filter_map(|user| self.get(user))
    }

    pub fn claimant(&self, claim: &str, place: &Place) -> Option<&Header> {
        self.by_claim.get(claim)?.iter().map(|resource| resource.header()).find(|header| header.place.may_be(place))
    }
}
