//! The run in which a test's manifest is planned: its goal, its clock and the other manifests.

use std::sync::Arc;

use brokerkeeper_core::admission::admit;
use brokerkeeper_core::manifest::{Kind, Source};
use brokerkeeper_core::plan::{Context, Deferral, Failure, Plan, Standing, Standings, State};
use brokerkeeper_core::resource::{Goal, Needs, Peers, Resource, ResourceId, Unusable};

#[track_caller]
pub fn read(manifest: &str) -> Arc<dyn Resource> {
    let loaded = crate::load([Source::decode("test", manifest.as_bytes())]);
    loaded.unwrap_or_else(|problems| panic!("{problems}\n{manifest}")).resources.remove(0)
}

/// The owner is `us`, and the region `us-east-1`. The other manifests stay and are in sync, unless a test says so.
#[derive(Clone)]
pub struct Run {
    pub goal: Goal,
    pub adopt: bool,
    pub is_operator: bool,
    pub describes: bool,
    pub now: i64,
    pub deferral: Option<Deferral>,
    pub failures: Vec<Failure>,
    pub others: Vec<(Arc<dyn Resource>, Goal, Standing)>,
    pub unusable: Vec<Unusable>,
    pub unlisted: Vec<&'static Kind>,
}

impl Default for Run {
    fn default() -> Self {
        let (adopt, is_operator, describes, now, deferral, failures, others, unusable, unlisted) = Default::default();
        Self { goal: Goal::Present, adopt, is_operator, describes, now, deferral, failures, others, unusable, unlisted }
    }
}

impl Run {
    pub fn sync() -> Self {
        Self::default()
    }

    pub fn delete() -> Self {
        Self { goal: Goal::Absent, ..Self::default() }
    }

    pub fn prune() -> Self {
        Self { goal: Goal::Pruned, ..Self::default() }
    }

    pub fn adopting(self) -> Self {
        Self { adopt: true, ..self }
    }

    pub fn by_operator(self) -> Self {
        Self { is_operator: true, ..self }
    }

    pub fn at(self, now: i64) -> Self {
        Self { now, ..self }
    }

    pub fn deferred_at(self, seconds: i64) -> Self {
        Self { deferral: Some(Deferral { at: super::at(seconds), message: "Not yet.".into() }), ..self }
    }

    pub fn beside(self, manifest: &str) -> Self {
        self.beside_one_that_is(Standing::Settled(State::InSync), manifest)
    }

    pub fn beside_changing(self, manifest: &str) -> Self {
        self.beside_one_that_is(Standing::Changing, manifest)
    }

    pub fn beside_refused(self, manifest: &str) -> Self {
        self.beside_one_that_is(Standing::Settled(State::Refused), manifest)
    }

    fn beside_one_that_is(mut self, standing: Standing, manifest: &str) -> Self {
        self.others.push((read(manifest), Goal::Present, standing));
        self
    }

    pub fn also_deleting(mut self, manifest: &str) -> Self {
        self.others.push((read(manifest), Goal::Absent, Standing::Changing));
        self
    }

    pub fn beside_unusable(mut self, manifest: &str) -> Self {
        let salvaged = read(manifest);
        let id = salvaged.header().id.clone();
        self.unusable.push(Unusable { id, wave: None, is_inside_a_cluster: false, salvaged: Some(salvaged) });
        self
    }

    pub fn unable_to_list(mut self, kind: &'static Kind) -> Self {
        self.unlisted.push(kind);
        self
    }

    /// Reads the manifest as a `T`, and hands it over with the context that the engine would give it.
    pub fn with<T: Resource, R>(&self, manifest: &str, work: impl FnOnce(&T, &Context) -> R) -> R {
        let own = read(manifest);
        let all = [&[(own.clone(), self.goal, Standing::Unknown)], &self.others[..]].concat();
        let resources =
            |test: fn(Goal) -> bool| Vec::from_iter(all.iter().filter(|one| test(one.1)).map(|one| one.0.clone()));
        let unlisted = Vec::from_iter(self.unlisted.iter().map(|kind| (kind.name, kind.home)));
        let peers = Arc::new(Peers::new(&resources(|_| true)).with_unusable(&self.unusable, &unlisted));
        let state =
            |id: &ResourceId| all.iter().find(|one| one.0.header().id == *id).map(|one| (one.1, one.2)).unwrap();
        let standing = |id: ResourceId| (id.clone(), state(&id).1);
        let users = peers.users_of(&own.header().id).map(|user| user.header().id.clone());
        let standings = Standings {
            referents: own.refers_to(&peers).into_iter().map(|id| (id.clone(), state(&id))).collect(),
            leaving_users: users.filter(|id| state(id).0 != Goal::Present).map(standing).collect(),
            awaited: own.awaits(&peers).into_iter().map(standing).collect(),
            ..Standings::default()
        };
        let context = Context {
            goal: self.goal,
            owner: "us",
            adopt: self.adopt,
            region: "us-east-1",
            now: super::at(self.now),
            is_operator: self.is_operator,
            describes: self.describes,
            peers: &peers,
            needs: &Needs::of(resources(|goal| goal == Goal::Present), peers.clone()),
            standings: &standings,
            deferral: self.deferral.as_ref(),
            failures: &self.failures,
        };
        work(peers.get(&own.header().id).unwrap(), &context)
    }

    pub fn plan<T: Resource>(&self, manifest: &str, planner: impl FnOnce(&T, &Context) -> Plan) -> Plan {
        self.with(manifest, |resource: &T, context| admit(planner(resource, context), resource.header(), context))
    }
}
