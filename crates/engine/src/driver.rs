//! What the engine asks of the code that talks to AWS and to Kubernetes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::manifest::Kind;
use brokerkeeper_core::ownership::{RESOURCE, Tags};
use brokerkeeper_core::plan::{Action, Context, DeleteTarget, Facts, Key, Operation, Plan};
use brokerkeeper_core::resource::{Claim, Header, Place, Resource, ResourceId};
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::permit::Permit;

pub type Reply<'a, T> = BoxFuture<'a, Result<T, CallError>>;

pub trait Driver: Send + Sync {
    fn reach(self: Arc<Self>, resource: &Arc<dyn Resource>) -> Result<Arc<dyn Remote>, CallError>;

    /// With the default region filled in. `None` if there is none.
    fn resolve(&self, place: &Place) -> Option<Place>;

    /// Those that have answered this process, as [`Self::resolve`] gives them. No manifest need name them any more.
    fn reached_places(&self) -> Vec<Place>;

    /// What is there and has an owner, by its tags or by an ownership record.
    fn existing<'a>(&'a self, place: &'a Place, search: &'a Search) -> Reply<'a, Inventory>;

    /// For a broker that is declared on EC2.
    fn runs_on_kubernetes<'a>(&'a self, _resource: &'a Arc<dyn Resource>) -> Reply<'a, bool> {
        Box::pin(async { Ok(false) })
    }

    fn is_operator(&self) -> bool {
        false
    }
}

/// The thing that one manifest declares.
pub trait Remote: Send + Sync {
    /// Names the rate limit that its calls share. Resources of different queues never wait for each other.
    fn queue(&self) -> &str;

    fn region(&self) -> &str;

    /// That of its credentials, if it is in AWS. After a failure it is asked for again only if that began before `since`.
    fn account(&self, since: Option<Instant>) -> Reply<'_, Option<String>>;

    /// For one whose reads cost nothing: it is looked at every so many polls, however long the idle interval.
    fn polls_between_looks(&self) -> Option<u32> {
        None
    }

    /// By AWS's clock, since that is the one its cooldowns run on.
    fn now(&self) -> Timestamp;

    /// Reads, and hands what it read to the kind's planner.
    fn observe_and_plan<'a>(&'a self, look: &'a Look) -> Reply<'a, LookOutcome>;

    /// Makes the write once, and only if the permit still holds after any queue.
    fn send<'a>(&'a self, action: &'a dyn Action, permit: &'a Permit) -> Reply<'a, Receipt>;

    /// How the operation that one of its steps started is doing.
    fn progress<'a>(&'a self, operation: &'a str) -> Reply<'a, Progress>;

    /// Stores in AWS that something which keeps no history is changed now. A soak counts from then, in any process.
    fn record_change<'a>(&'a self, _of: Key, _permit: &'a Permit) -> Reply<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// What [`Self::record_change`] has stored. A shared read will do if it began after `since`.
    fn last_change(&self, _of: Key, _since: Instant) -> Reply<'_, Option<Timestamp>> {
        Box::pin(async { Ok(None) })
    }

    /// Newest first. Empty for a kind of which AWS keeps none.
    fn history<'a>(&'a self, _facts: &'a Facts) -> Reply<'a, Vec<Operation>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// Where clients connect, in an order that does not change.
    fn endpoints<'a>(&'a self, facts: &'a Facts) -> Reply<'a, BTreeMap<String, String>>;

    /// The logins that were generated for it, by their keys in a connection Secret. Read for nothing else.
    fn credentials<'a>(&'a self, owner: &'a str, facts: &'a Facts) -> Reply<'a, BTreeMap<String, String>>;
}

#[derive(Default)]
pub struct Receipt {
    pub request_id: Option<String>,
    /// To be followed to its end.
    pub operation: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Running,
    Done,
    /// With AWS's own words.
    Failed(String),
}

pub struct Search<'a> {
    /// A shared listing will do if it began after this.
    pub since: Instant,
    pub kinds: Kinds,
    /// Whose entries of the clusters' ownership records are wanted.
    pub owner: &'a str,
    /// Of a kind's family, and the tags.
    pub is_wanted: &'a (dyn Fn(&'static str, &Tags) -> bool + Send + Sync),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kinds {
    All,
    /// Those that this process lists there anyway, so that the search costs no call.
    Listed,
    Family(&'static str),
}

#[derive(Default)]
pub struct Inventory {
    pub found: Vec<Existing>,
    /// Each family that could not be listed.
    pub unlisted: Vec<(&'static str, CallError)>,
}

/// Something found in AWS.
pub struct Existing {
    pub kind: &'static Kind,
    pub arn: String,
    pub tags: Tags,
    /// `None` for a kind that has no name in AWS.
    pub claim: Option<Claim>,
    /// As [`Resource::site`] gives it.
    pub site: Option<String>,
    /// For an entry of an ownership record: the name of its cluster.
    pub cluster: Option<String>,
    /// A prune leaves it, although no guard says so.
    pub stays_by_default: bool,
    /// Changes with each update, where the kind has one.
    pub version: Option<String>,
    pub age: Option<Duration>,
    pub is_being_deleted: bool,
    /// Its names, and whether it is only a part that the whole can leave behind.
    pub delete_target: DeleteTarget,
    /// Makes the resource that can delete it.
    pub stand_in: Box<dyn FnOnce(Header) -> Arc<dyn Resource> + Send>,
}

impl Existing {
    /// Describes a whole resource that nothing sets apart. `stand_in` makes the resource that can delete it.
    pub fn new<R: Resource>(
        kind: &'static Kind,
        arn: &str,
        tags: &Tags,
        stand_in: impl FnOnce(Header) -> R + Send + 'static,
    ) -> Self {
        Self {
            kind,
            arn: arn.to_owned(),
            tags: tags.clone(),
            claim: None,
            site: None,
            cluster: None,
            stays_by_default: false,
            version: None,
            age: None,
            is_being_deleted: false,
            delete_target: DeleteTarget::named(arn),
            stand_in: Box::new(|header| Arc::new(stand_in(header))),
        }
    }

    /// Of the manifest that made it, as far as its tags tell.
    pub(crate) fn header(&self, place: &Place) -> Option<Header> {
        let (namespace, name) = self.tags.get(RESOURCE)?.split_once('/')?;
        let header =
            Header::new(ResourceId { kind: self.kind.name, namespace: namespace.to_owned(), name: name.to_owned() });
        Some(Header {
            claim: self.claim.clone().unwrap_or(header.claim.clone()),
            place: place.clone(),
            adopts_arn: Some(self.arn.clone()),
            ..header
        })
    }
}

pub struct Look<'a> {
    /// A shared read will do if it began after this.
    pub since: Instant,
    /// The same for what none of our writes changes. It does not move on with each step.
    pub woken_at: Instant,
    /// A step is about to rest on these reads, and would do harm if one came from a cache.
    pub is_confirming: bool,
    /// A match with the shared listing is not enough to call it in sync.
    pub doubts_listing: bool,
    /// Its past operations are wanted even if it is in sync.
    pub wants_history: bool,
    /// Another resource's step depends on whether its brokers are well.
    pub wants_health: bool,
    /// The running one, if its start and its kind need not be read.
    pub known_operation: Option<&'a str>,
    /// The last look found an operation running that may restart its brokers.
    pub is_restarting: bool,
    /// Of the plan that is waiting for a time or a person.
    pub(crate) parked_outline: Option<Key>,
    pub(crate) remote: &'a dyn Remote,
    pub(crate) context: Context<'a>,
}

pub enum LookOutcome {
    Planned {
        plan: Box<Plan>,
        /// Of the plan that the shared listings alone gave, where more was read.
        outline: Option<Key>,
    },
    /// The parked plan still holds.
    Unchanged,
}

impl From<Plan> for LookOutcome {
    fn from(plan: Plan) -> Self {
        Self::Planned { plan: Box::new(plan), outline: None }
    }
}

impl<'a> Look<'a> {
    /// Ask after reading, since each reply may correct the clock.
    pub fn context(&self) -> Context<'a> {
        Context { now: self.remote.now(), ..self.context.clone() }
    }

    /// Returns whether the shared listings gave this very outline before, for a plan that is now waiting for long.
    pub fn is_parked_on(&self, outline: Key) -> bool {
        self.parked_outline == Some(outline)
    }
}
