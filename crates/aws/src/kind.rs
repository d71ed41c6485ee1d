//! The traits that each kind implements, so that it can be kept in sync, pruned and imported.

use std::collections::BTreeMap;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::manifest::Kind;
use brokerkeeper_core::ownership::{DELETION_POLICY, RESOURCE, Tags};
use brokerkeeper_core::plan::{Action, Context, Facts, HealthReport, Operation, Plan};
use brokerkeeper_core::resource::{Resource, ResourceId};
use brokerkeeper_engine::driver::{Existing, HealthCheck, Look, Progress, Receipt, Reply, Search};
use brokerkeeper_kinds::msk::cluster::manifest::handling::LOGIN;
use brokerkeeper_kinds::msk::cluster::{ClusterClient, Observed};
use brokerkeeper_kinds::msk::contents::record::Entry;
use serde_json::Value;
use tokio::time::Instant;

use crate::client::{Aws, Session, Writer};
use crate::conformance::Conformance;

/// The future of a read or a write, which any thread may run.
pub trait Async<T>: Future<Output = Result<T, CallError>> + Send {}
impl<T, F: Future<Output = Result<T, CallError>> + Send> Async<T> for F {}

pub type Untagged = Vec<(ResourceId, Facts)>;

/// A type of resource, with its reads. Reads never call the planner; the driver alternates between the two:
///
///     observe ─► plan ─► detail ─┬─► the plan stands
///                                └─► read_more ─► plan
pub trait ManagedKind: Resource + Conformance + Sized {
    /// Everything that the planner is told about AWS.
    type Observation<'a>: Send;

    /// Reads enough to tell whether the resource is in sync, from shared listings where it can.
    fn observe<'a>(&'a self, reader: Reader<'a>) -> impl Async<Self::Observation<'a>>;

    fn plan(&self, seen: &Self::Observation<'_>, context: &Context) -> Plan;

    /// Says whether the draft, which is the plan from those first reads, needs more reads before it is shown or acted on.
    fn detail(&self, seen: &Self::Observation<'_>, draft: &Plan, look: &Look) -> Detail;

    fn read_more(&self, reader: Reader<'_>, draft: &Plan, seen: &mut Self::Observation<'_>) -> impl Async<()>;

    /// Returns whether this process lists the kind anyway, so that [`Self::existing`] costs no call.
    fn is_listed(aws: &Aws) -> bool;

    /// Finds the resources that have an owner. Pruning depends on this.
    fn existing(aws: &Aws, search: &Search) -> impl Async<Vec<Existing>>;

    /// Finds the owner's resources for `status`, if the kind takes no tags and so is never pruned.
    fn untagged(_aws: &Aws, _owner: &str) -> impl Async<Untagged> {
        async { Ok(Vec::new()) }
    }

    fn import(importer: &mut Importer) -> impl Async<Vec<Imported>>;

    /// Finds the resources of this kind that use the cluster with that ARN, and are not being deleted.
    fn clients_of(_aws: &Aws, _cluster: &str, _since: Instant) -> impl Async<Vec<ClusterClient>> {
        async { Ok(Vec::new()) }
    }

    /// Reads how an operation that one of its steps started is doing. A kind whose steps start none is never asked.
    fn progress(&self, _aws: &Aws, _operation: &str) -> impl Async<Progress> {
        async { Ok(Progress::Done) }
    }

    fn history(&self, _aws: &Aws, _facts: &Facts) -> impl Async<Vec<Operation>> {
        async { Ok(Vec::new()) }
    }

    fn health(&self, _aws: &Aws, _session: &Session, _check: &HealthCheck) -> impl Async<Option<HealthReport>> {
        async { Ok(None) }
    }

    fn endpoints(&self, _aws: &Aws, facts: &Facts) -> impl Async<BTreeMap<String, String>> {
        async { Ok(facts.endpoints.clone()) }
    }

    /// Reads the generated logins, by their keys in a connection Secret.
    fn credentials(&self, _aws: &Aws, _owner: &str, _facts: &Facts) -> impl Async<BTreeMap<String, String>> {
        async { Ok(BTreeMap::new()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    NotNeeded,
    Needed,
    /// The reads are skipped while the plan waits for a time or a person, and the draft stays the same.
    UnlessParked,
}

impl Detail {
    pub fn only_if(self, is_needed: bool) -> Self {
        if is_needed { self } else { Self::NotNeeded }
    }
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub aws: &'a Aws,
    /// The session gives access to other regions.
    pub session: &'a Session,
    pub look: &'a Look<'a>,
    /// Asks every kind for its [clients of a cluster](ManagedKind::clients_of).
    pub clients_of: for<'b> fn(&'b Aws, &'b str, Instant) -> Reply<'b, Vec<ClusterClient>>,
}

/// A write to AWS or Kafka, which a step carries as its action.
pub trait AwsCall: Action {
    fn send(&self, aws: &Writer) -> impl Async<Receipt>;
}

/// Implements [`AwsCall`] for a type of call, with the function that sends it.
macro_rules! sent_by {
    ($call:ty, $send:path) => {
        impl $crate::kind::AwsCall for $call {
            async fn send(&self, aws: &Writer<'_>) -> Result<Receipt, brokerkeeper_core::error::CallError> {
                $send(self, aws).await.map_err(Into::into)
            }
        }
    };
}
pub(crate) use sent_by;

pub struct Importer<'a> {
    pub aws: &'a Aws,
    /// With an owner, other owners' resources are left out.
    pub owner: Option<&'a str>,
    pub since: Instant,
    /// The user has named this secret to log in to brokers with.
    pub login: Option<&'a str>,
    /// Each cluster's login is found once, and kept here by its ARN.
    pub logins: BTreeMap<String, Option<String>>,
    pub notices: Vec<String>,
}

/// Something in AWS for which `import` can print a manifest.
pub struct Imported {
    pub kind: &'static Kind,
    pub name: String,
    pub arn: String,
    /// A configuration cannot have tags, so its owner is passed here as if it were one.
    pub tags: Tags,
    /// These are added to the annotations that every kind gets.
    pub annotations: Vec<(&'static str, String)>,
    /// The error says why no manifest could be in sync with the resource.
    pub spec: Result<Value, String>,
    /// A manifest that has no owner yet goes into this namespace.
    pub namespace: Option<String>,
    /// What is inside a cluster goes into this file, which is named by the cluster and a prefix.
    pub file: Option<String>,
}

impl Imported {
    pub fn new(kind: &'static Kind, name: &str, arn: &str, tags: &Tags, spec: Result<Value, String>) -> Self {
        let (name, arn, tags) = (name.to_owned(), arn.to_owned(), tags.clone());
        Self { kind, name, arn, tags, annotations: Vec::new(), spec, namespace: None, file: None }
    }

    /// Describes a topic or user of a cluster. Its name may have characters that a manifest's name cannot.
    pub fn inside(kind: &'static Kind, cluster: &Observed, name: &str, spec: Value) -> Self {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let prefix = words.clone().find(|word| *word != "CN").unwrap_or("other").to_lowercase();
        let mut name = words.fold(cluster.name.clone(), |name, word| format!("{name}-{word}"));
        name.truncate(200);
        Self {
            namespace: cluster.tags.get(RESOURCE).and_then(|path| Some(path.split_once('/')?.0.to_owned())),
            file: Some(format!("{}/{prefix:.64}", cluster.name)),
            ..Self::new(kind, name.trim_end_matches('-'), &cluster.arn, &Tags::new(), Ok(spec))
        }
    }

    pub fn logging_in(mut self, secret: Option<&String>) -> Self {
        self.annotations.extend(secret.map(|secret| (LOGIN.key, secret.clone())));
        self
    }

    /// Adds the owner, the manifest's name and the guards that the ownership record has for it.
    pub fn on_record(self, entry: Option<&Entry>) -> Self {
        let Some(entry) = entry.filter(|entry| entry.owner.is_some()) else { return self };
        let policy = entry.deletion_policy.clone().map(|policy| (DELETION_POLICY.to_owned(), policy));
        Self { tags: entry.tags().into_iter().chain(policy).collect(), ..self }
    }
}
