//! One set of manifests, each with its goal.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use brokerkeeper_core::manifest::Manifests;
use brokerkeeper_core::plan::{Standing, Standings, State};
use brokerkeeper_core::resource::{Conflict, Goal, Header, Needs, Peers, Resource, ResourceId};
use tokio::time::Instant;

#[derive(Clone)]
pub struct Declared {
    pub(crate) manifests: Arc<Manifests>,
    pub(crate) peers: Arc<Peers>,
    leaving: Arc<Leaving>,
    /// The flag is false while the source holds newer manifests that cannot be loaded.
    pub is_current: bool,
    /// The last read that found this same set began then. A source that pushes its changes leaves it `None`.
    pub read_at: Option<Instant>,
    /// The run has just surveyed this set, so its first looks may share the reads that began after this.
    pub surveyed_since: Option<Instant>,
    pub(crate) needs: Arc<Needs>,
    /// These manifests have no task, so nothing may wait for them.
    left_out: Arc<HashSet<ResourceId>>,
}

#[derive(Default)]
struct Leaving {
    goal: Option<Goal>,
    /// Maps each manifest that is to be deleted to the manifests that use it.
    users: HashMap<ResourceId, Vec<ResourceId>>,
}

/// A version tells one state of a manifest from another, by its digest and its goal.
pub(crate) type Version = (u64, Goal);

impl Declared {
    pub fn new(manifests: Manifests) -> Self {
        let peers = Peers::new(&manifests.resources).with_unusable(&manifests.unusable, &manifests.unlisted);
        let peers = Arc::new(peers.with_reach(manifests.reach.clone()));
        Self {
            needs: Arc::new(Needs::of(manifests.resources.clone(), peers.clone())),
            peers,
            manifests: Arc::new(manifests),
            leaving: Arc::default(),
            is_current: true,
            read_at: None,
            surveyed_since: None,
            left_out: Arc::default(),
        }
    }

    pub fn manifests(&self) -> &Manifests {
        &self.manifests
    }

    /// Returns a set that prunes the orphans. What the present manifests refer to stays protected.
    pub(crate) fn pruning(&self, orphans: &[Arc<dyn Resource>]) -> Self {
        Self { needs: self.needs.clone(), ..Self::of(orphans, Goal::Pruned) }
    }

    /// Builds a set in which all resources have the same goal.
    pub fn of(resources: &[Arc<dyn Resource>], goal: Goal) -> Self {
        let declared = Self::new(Manifests { resources: resources.to_vec(), ..Manifests::default() });
        let ids = resources.iter().filter(|_| goal != Goal::Present).map(|resource| resource.header().id.clone());
        declared.leaving(goal, ids.collect())
    }

    pub fn deleting(self, ids: HashSet<ResourceId>) -> Self {
        self.leaving(Goal::Absent, ids)
    }

    fn leaving(self, goal: Goal, ids: HashSet<ResourceId>) -> Self {
        if ids.is_empty() {
            return self;
        }
        let staying = self.manifests.resources.iter().filter(|resource| !ids.contains(&resource.header().id));
        let needs = Arc::new(Needs::of(staying.cloned().collect(), self.peers.clone()));
        let mut users: HashMap<_, _> = ids.into_iter().map(|id| (id, Vec::new())).collect();
        for user in &self.manifests.resources {
            for used in user.refers_to(&self.peers).into_iter().filter(|_| user.is_admitted(&self.peers)) {
                users.entry(used).and_modify(|users| users.push(user.header().id.clone()));
            }
        }
        Self { leaving: Arc::new(Leaving { goal: Some(goal), users }), needs, ..self }
    }

    /// Returns the set without tasks for these manifests. What they refer to stays protected.
    pub(crate) fn leaving_out(&self, ids: &HashSet<&ResourceId>) -> Self {
        let (left_out, resources) =
            self.manifests.resources.iter().cloned().partition(|resource| ids.contains(&resource.header().id));
        let manifests = Arc::new(Manifests { resources, ..Manifests::default() });
        let needs = Arc::new(self.needs.with(left_out));
        Self { manifests, needs, left_out: Arc::new(ids.iter().copied().cloned().collect()), ..self.clone() }
    }

    pub fn manifest_conflicts(&self) -> impl Iterator<Item = (&Header, Conflict)> {
        self.manifests.resources.iter().flat_map(|resource| {
            resource.conflicts(&self.peers).into_iter().map(move |conflict| (resource.header(), conflict))
        })
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &ResourceId> {
        self.manifests.resources.iter().map(|resource| &resource.header().id)
    }

    pub fn header(&self, id: &ResourceId) -> Option<&Header> {
        self.peers.resource(id).map(|resource| resource.header())
    }

    pub fn goal(&self, id: &ResourceId) -> Goal {
        self.leaving.goal.filter(|_| self.leaving.users.contains_key(id)).unwrap_or(Goal::Present)
    }

    pub(crate) fn version(&self, id: &ResourceId) -> Option<Version> {
        Some((self.header(id)?.digest, self.goal(id)))
    }

    pub(crate) fn referents(&self, id: &ResourceId) -> Vec<ResourceId> {
        self.peers.resource(id).map(|resource| resource.refers_to(&self.peers)).unwrap_or_default()
    }

    pub(crate) fn referents_with_tasks(&self, id: &ResourceId) -> impl Iterator<Item = ResourceId> {
        self.referents(id).into_iter().filter(|referent| !self.left_out.contains(referent))
    }

    pub(crate) fn awaited(&self, id: &ResourceId) -> Vec<ResourceId> {
        let staying = self.peers.resource(id).filter(|_| self.goal(id) == Goal::Present);
        let all = staying.into_iter().flat_map(|resource| resource.awaits(&self.peers));
        all.filter(|awaited| self.goal(awaited) == Goal::Present).collect()
    }

    fn users(&self, id: &ResourceId) -> &[ResourceId] {
        self.leaving.users.get(id).map_or(&[], Vec::as_slice)
    }

    /// A tenant's manifest that is refused or has failed is left out of those that this one waits for.
    pub(crate) fn standings(&self, id: &ResourceId, of: impl Fn(&ResourceId) -> Standing) -> Standings {
        let leaving_users = self.users(id).iter().filter(|user| self.goal(user) != Goal::Present);
        let counts = |other: &&ResourceId| {
            let is_broken = matches!(of(other), Standing::Settled(state) if state.is_error());
            !is_broken || self.peers.tenant_of(other).is_none()
        };
        let is_behind = |covered: &&ResourceId| of(covered) != Standing::Settled(State::InSync);
        Standings {
            referents: self.referents(id).iter().map(|used| (used.clone(), (self.goal(used), of(used)))).collect(),
            leaving_users: leaving_users.map(|user| (user.clone(), of(user))).collect(),
            awaited: self.awaited(id).iter().filter(counts).map(|awaited| (awaited.clone(), of(awaited))).collect(),
            covered: self.covered(id).filter(counts).find(is_behind).cloned(),
            fleet: Vec::new(),
        }
    }

    /// Returns the manifests that stay and that this one's approval covers.
    pub(crate) fn covered(&self, id: &ResourceId) -> impl Iterator<Item = &ResourceId> {
        self.peers.resource(id).into_iter().flat_map(|resource| {
            let all = resource.covers(&self.peers).iter().map(|covered| covered.header());
            let here = all.filter(|covered| covered.place.may_be(&resource.header().place));
            here.map(|covered| &covered.id).filter(|covered| self.goal(covered) == Goal::Present)
        })
    }

    pub(crate) fn is_same_set(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.manifests, &other.manifests)
    }

    /// Returns whether a plan made from `earlier` still holds. Unrelated edits do not count, or they could starve it.
    pub(crate) fn agrees(&self, id: &ResourceId, earlier: &Self) -> bool {
        if self.is_same_set(earlier) {
            return true;
        }
        let is_unedited = |id: &ResourceId| self.version(id).is_some() && self.version(id) == earlier.version(id);
        let (referents, awaited) = (self.referents(id), self.awaited(id));
        is_unedited(id)
            && referents == earlier.referents(id)
            && awaited == earlier.awaited(id)
            && referents.iter().chain(&awaited).all(is_unedited)
            && self.users(id) == earlier.users(id)
    }
}

#[cfg(test)]
mod tests {
    use brokerkeeper_core::resource::Header;

    use super::*;

    struct Plain(Header, Option<&'static str>);

    fn id(name: &str) -> ResourceId {
        ResourceId { kind: "Plain", namespace: "default".into(), name: name.into() }
    }

    impl Resource for Plain {
        fn header(&self) -> &Header {
            &self.0
        }

        fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
            self.1.map(id).into_iter().filter(|used| peers.resource(used).is_some()).collect()
        }
    }

    /// Each with its digest. `orders` and `payments` use `tuning`.
    fn declared(manifests: &[(&str, u64)]) -> Declared {
        let read = |(name, digest): &(&str, u64)| -> Arc<dyn Resource> {
            let uses = ["orders", "payments"].contains(name).then_some("tuning");
            Arc::new(Plain(Header { digest: *digest, ..Header::new(id(name)) }, uses))
        };
        Declared::new(Manifests { resources: manifests.iter().map(read).collect(), ..Manifests::default() })
    }

    #[test]
    fn a_plan_outlives_only_edits_that_do_not_bear_on_it() {
        let earlier = declared(&[("orders", 1), ("tuning", 1)]);
        let agrees = |later: Declared| later.agrees(&id("orders"), &earlier);
        assert!(agrees(declared(&[("orders", 1), ("tuning", 1), ("other", 1)])));
        assert!(!agrees(declared(&[("orders", 2), ("tuning", 1)])));
        assert!(!agrees(declared(&[("orders", 1), ("tuning", 2)])));
        assert!(!agrees(declared(&[("orders", 1)])));
        assert!(!agrees(declared(&[("tuning", 1)])));
        assert!(!agrees(declared(&[("orders", 1), ("tuning", 1)]).deleting([id("orders")].into())));
    }

    #[test]
    fn a_delete_does_not_outlive_a_new_user_or_a_change_of_mind() {
        let leaving = |manifests: &[(&str, u64)]| declared(manifests).deleting([id("tuning")].into());
        let earlier = leaving(&[("tuning", 1)]);
        let agrees = |later: Declared| later.agrees(&id("tuning"), &earlier);
        assert!(agrees(leaving(&[("tuning", 1), ("other", 1)])));
        assert!(!agrees(leaving(&[("tuning", 1), ("payments", 1)])));
        assert!(!agrees(declared(&[("tuning", 1)])));
    }
}
