//! The manifests of one run.

use std::any::{Any, TypeId};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::tenants::Tenants;
use super::{Claim, Header, Home, Place, Reach, Resource, ResourceId, Tenant};

/// A custom resource that exists, and that the operator cannot use as it stands.
#[derive(Clone)]
pub struct Unusable {
    pub id: ResourceId,
    pub wave: Option<i32>,
    /// The resource is a topic or a user.
    pub is_inside_a_cluster: bool,
    /// The salvaged resource has as much of the manifest as could be read.
    pub salvaged: Option<Arc<dyn Resource>>,
}

#[derive(Default)]
pub struct Peers {
    by_id: HashMap<ResourceId, Arc<dyn Resource>>,
    by_claim: HashMap<Claim, Vec<Arc<dyn Resource>>>,
    by_type: HashMap<TypeId, Vec<Arc<dyn Resource>>>,
    /// Maps each manifest to those that refer to it. It is built on first use.
    users: OnceLock<HashMap<ResourceId, Vec<ResourceId>>>,
    /// The places are those that the manifests name, and the default one.
    pub places: BTreeSet<Place>,
    /// These manifests exist, but the run cannot use them as they stand.
    pub unusable: BTreeSet<ResourceId>,
    /// The operator cannot list these kinds, so any manifest of theirs may exist.
    pub unlisted: Vec<(&'static str, Home)>,
    /// The readable parts of unusable manifests are kept, so that their claims and references still count.
    salvaged: Vec<Arc<dyn Resource>>,
    contents: OnceLock<Contents>,
    pub reach: Reach,
    tenants: OnceLock<Tenants>,
}

/// Indexes the manifests of what is inside clusters. Each list is in the order of their names.
#[derive(Default)]
struct Contents {
    by_identity: HashMap<Claim, Vec<Arc<dyn Resource>>>,
    by_cluster: HashMap<String, Vec<Arc<dyn Resource>>>,
}

impl Peers {
    pub fn new(resources: &[Arc<dyn Resource>]) -> Self {
        let mut peers = Self { places: [Place::default()].into(), ..Self::default() };
        for resource in resources {
            peers.places.insert(resource.header().place.clone());
            peers.by_id.insert(resource.header().id.clone(), resource.clone());
            peers.by_claim.entry(resource.header().claim.clone()).or_default().push(resource.clone());
            peers.by_type.entry((resource.as_ref() as &dyn Any).type_id()).or_default().push(resource.clone());
        }
        peers.by_type.values_mut().for_each(|all| all.sort_by(|a, b| a.header().id.cmp(&b.header().id)));
        peers
    }

    pub fn with_unusable(self, unusable: &[Unusable], unlisted: &[(&'static str, Home)]) -> Self {
        Self {
            unlisted: unlisted.to_vec(),
            unusable: unusable.iter().map(|one| one.id.clone()).collect(),
            salvaged: unusable.iter().filter_map(|one| one.salvaged.clone()).collect(),
            ..self
        }
    }

    pub fn with_reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    /// Returns the tenant that a manifest belongs to, or `None` if it is the platform's.
    pub fn tenant_of(&self, id: &ResourceId) -> Option<&Tenant> {
        let tenants =
            self.tenants.get_or_init(|| Tenants::among(self.by_id.values().chain(&self.salvaged), &self.reach));
        let readable = || self.by_id.get(id).or_else(|| self.salvaged.iter().find(|one| one.header().id == *id));
        tenants.of(&id.namespace, || {
            matches!(self.reach, Reach::Platform(_)) || readable().is_some_and(|one| !one.is_admitted(self))
        })
    }

    pub fn salvaged(&self) -> &[Arc<dyn Resource>] {
        &self.salvaged
    }

    fn contents(&self) -> &Contents {
        self.contents.get_or_init(|| {
            let (mut contents, mut all) =
                (Contents::default(), Vec::from_iter(self.by_id.values().chain(&self.salvaged)));
            all.sort_by_key(|resource| &resource.header().id);
            for resource in all {
                let Some(cluster) = resource.within(self).filter(|_| resource.is_admitted(self)) else { continue };
                contents.by_identity.entry(resource.identity(self)).or_default().push(resource.clone());
                if self.by_id.contains_key(&resource.header().id) {
                    contents.by_cluster.entry(cluster).or_default().push(resource.clone());
                }
            }
            contents
        })
    }

    /// Returns the manifests, usable or not, that declare this thing inside a cluster.
    pub fn declaring<'a>(&'a self, identity: &Claim, place: &'a Place) -> impl Iterator<Item = &'a Header> + use<'a> {
        let all = self.contents().by_identity.get(identity).into_iter().flatten();
        all.map(|resource| resource.header()).filter(|header| header.place.may_be(place))
    }

    /// Returns the usable manifests that are inside a cluster of this name, in any place.
    pub fn all_inside(&self, cluster: &str) -> &[Arc<dyn Resource>] {
        self.contents().by_cluster.get(cluster).map_or(&[], Vec::as_slice)
    }

    /// Returns the usable manifests of one type, in the order of their names.
    pub fn all<T: Resource>(&self) -> impl Iterator<Item = &T> {
        let all = self.by_type.get(&TypeId::of::<T>()).into_iter().flatten();
        all.filter_map(|resource| (resource.as_ref() as &dyn Any).downcast_ref())
    }

    /// Works like [`Self::all`], and adds what could be read of the unusable ones.
    pub fn all_readable<T: Resource>(&self) -> impl Iterator<Item = &T> {
        self.all().chain(self.salvaged.iter().filter_map(|resource| (resource.as_ref() as &dyn Any).downcast_ref()))
    }

    /// Returns the usable manifests of one kind that are inside the cluster of this name.
    pub fn inside<'a, T: Resource>(
        &'a self,
        cluster: &str,
        place: &'a Place,
    ) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let here = self.all_inside(cluster).iter().filter(|resource| resource.header().place.may_be(place));
        here.filter_map(|resource| (resource.as_ref() as &dyn Any).downcast_ref())
    }

    pub fn headers(&self) -> impl Iterator<Item = &Header> {
        self.by_id.values().map(|resource| resource.header())
    }

    pub fn resource(&self, id: &ResourceId) -> Option<&Arc<dyn Resource>> {
        self.by_id.get(id)
    }

    pub fn declares(&self, id: &ResourceId) -> bool {
        self.by_id.contains_key(id)
            || self.unusable.contains(id)
            || self.unlisted.iter().any(|(kind, _)| *kind == id.kind)
    }

    pub fn get<T: Resource>(&self, id: &ResourceId) -> Option<&T> {
        (self.by_id.get(id)?.as_ref() as &dyn Any).downcast_ref()
    }

    /// Returns the manifests that refer to this one, sorted by name. It calls `refers_to`, which must not call it.
    pub fn users_of<'a>(&'a self, id: &ResourceId) -> impl Iterator<Item = &'a Arc<dyn Resource>> + use<'a> {
        let users = self.users.get_or_init(|| {
            let mut users = HashMap::<_, Vec<_>>::new();
            for (user, resource) in self.by_id.iter().filter(|(_, resource)| resource.is_admitted(self)) {
                resource.refers_to(self).into_iter().for_each(|used| users.entry(used).or_default().push(user.clone()));
            }
            users.values_mut().for_each(|users| users.sort());
            users
        });
        users.get(id).into_iter().flatten().filter_map(|user| self.resource(user))
    }

    /// Returns the manifest that has this claim, preferring one that owns the thing to a read-only one.
    pub fn claimant(&self, claim: &Claim, place: &Place) -> Option<&Header> {
        let all = self.by_claim.get(claim)?.iter().map(|resource| resource.header());
        all.filter(|header| header.place.may_be(place)).min_by_key(|header| header.read_only)
    }
}
