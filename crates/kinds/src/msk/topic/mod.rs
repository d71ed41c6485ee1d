//! The kind `Topic`. Its owner is in the cluster's ownership record, and it is deleted only where its manifest says so.

mod by_aws;
mod calls;
mod config_steps;
pub mod configs;
mod delete;
mod limits;
mod observation;
mod plan;
mod planner;
pub mod profile;
mod replicas;
pub mod rules;
mod sharing;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{API_VERSION, Document, Kind, Reference, schema_of};
use brokerkeeper_core::plan::{Context, Standing, Wait};
use brokerkeeper_core::resource::{Claim, Conflict, Goal, Header, Home, Peers, Resource, ResourceId};
use brokerkeeper_core::spec_types;

pub use calls::{Call, Write, arn_of};
pub use observation::{Observation, Observed, Route, Snapshot, has_topic_calls};
pub use plan::plan;
pub use replicas::needs_brokers;
pub use sharing::needs_acls;

use super::cluster::manifest::handling::{self, Handling, LOGIN, MOVE_RATE};
use super::contents::record::{DELETE, Entry, Subject};
use super::contents::terms::Access;
use super::contents::{URGENT, Urgency};
use super::link::Link;
use super::team::{self, tenancy};
use configs::Configs;
use profile::Profile;
use rules::{Outcome, default_factor};

/// A topic's shares have to fit one segment of the ownership record.
const MOST_SHARES: usize = 64;

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "Topic",
    family: "Topic",
    home: Home::InsideCluster { holds_data: true },
    annotations: &[LOGIN, MOVE_RATE, URGENT],
    spec_schema: schema_of::<TopicSpec>,
    document_schema: OnceLock::new(),
    read,
};

spec_types! {
    /// A Kafka topic. It is deleted only with `services.k8s.aws/deletion-policy: delete`.
    pub struct TopicSpec {
        /// A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
        pub cluster_ref: Option<Reference>,
        /// In place of `clusterRef`.
        #[serde(rename = "clusterARN")]
        pub cluster_arn: Option<String>,
        /// The topic's name; by default `metadata.name`. Another name is another topic.
        pub name: Option<String>,
        /// Required. It only grows.
        #[schemars(range(min = 1, max = 100_000))]
        pub partitions: Option<u32>,
        /// A new topic has 3 by default, or 2 on two brokers. A change needs a route to the brokers.
        #[schemars(range(min = 1, max = 1000))]
        pub replication_factor: Option<u32>,
        /// Kafka's topic configs. They are compared by meaning. One that leaves this map is removed, and one that somebody else set stays.
        #[schemars(extend("additionalProperties" = {"x-kubernetes-preserve-unknown-fields": true}))]
        pub configs: Option<Configs>,
        /// The other teams whose users may declare rules for this topic. Taking one off the list revokes those.
        pub shared_with: Option<Vec<ShareSpec>>,
    }

    pub struct ShareSpec {
        /// Required. The name of a `Team` of the cluster.
        pub team: Option<String>,
        /// Required. Either allows `describe` and `describeConfigs` too.
        pub allow: Option<Vec<Access>>,
    }
}

pub struct Topic {
    header: Header,
    pub link: Link,
    pub name: String,
    pub partitions: Option<u32>,
    pub factor: Option<u32>,
    pub configs: Configs,
    pub shared_with: BTreeMap<String, BTreeSet<Access>>,
    pub login: Option<String>,
    rate: u64,
    /// The manifest explicitly protects or retains the topic, and does not just rely on the default.
    pub is_guarded: bool,
    /// Holds the annotation as written. Without one, the header's `retain` is true.
    deletion_policy: Option<String>,
    urgency: Urgency,
}

/// Returns whether Kafka accepts the text as a topic's name.
pub fn is_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=249).contains(&text.len()) && text.chars().all(is_allowed) && text != "." && text != ".."
}

/// Returns whether the topic is one of Kafka's or MSK's own.
pub fn is_internal(name: &str) -> bool {
    ["__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata", "__remote_log_metadata"]
        .contains(&name)
        || name.starts_with("__amazon_msk")
}

/// Returns a key that no two topics may share, since Kafka's metrics do not tell a dot from an underscore.
pub fn collision_key(name: &str) -> String {
    name.replace('.', "_")
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let TopicSpec { cluster_ref, cluster_arn, name, partitions, replication_factor: factor, configs, shared_with } =
        document.spec();
    let mut header = document.header();
    let name = name.unwrap_or(header.id.name.clone());
    if !is_name(&name) {
        document.problem(
            "spec.name",
            format!("{name:?} is not the name of a topic"),
            "Use up to 249 letters, digits and . _ -",
        );
    } else if is_internal(&name) && !header.read_only {
        document.problem("spec.name", format!("{name} is the cluster's own topic"), "Choose another name.");
    }
    document.require("spec.partitions", partitions.is_some() || header.never_creates());
    let configs = configs.unwrap_or_default();
    header.notices.extend(configs::check(&configs, factor, document));
    if header.connection_secret.is_some() {
        document.problem(
            &Annotation::CONNECTION_SECRET.field(),
            "has nothing to hold for a topic",
            "Put it on a KafkaUser.",
        );
    }
    let shared_with = read_shares(document, shared_with.unwrap_or_default());
    let is_guarded = header.retain || header.protected;
    let (deletion_policy, urgency) =
        (document.annotation(&Annotation::DELETION_POLICY), Urgency::read(document, &header));
    header.retain = deletion_policy.as_deref() != Some(DELETE);
    let (login, rate) =
        (handling::read_login(document), handling::read_rate(document).unwrap_or(Handling::default().rate));
    let link = Link::read(document, &header, "spec.", cluster_ref, cluster_arn)?;
    link.settle(document, &mut header);
    header.claim = Subject::Topic(name.clone()).claim(&link.label());
    Some(Arc::new(Topic {
        header,
        link,
        name,
        partitions,
        factor,
        configs,
        shared_with,
        login,
        rate,
        is_guarded,
        deletion_policy,
        urgency,
    }))
}

fn read_shares(document: &mut Document, specs: Vec<ShareSpec>) -> BTreeMap<String, BTreeSet<Access>> {
    if specs.len() > MOST_SHARES {
        document.problem("spec.sharedWith", format!("has more than the limit of {MOST_SHARES} teams"), "Remove some.");
    }
    let mut shares = BTreeMap::<_, BTreeSet<_>>::new();
    for (index, ShareSpec { team, allow }) in specs.into_iter().enumerate() {
        let (field, allow) = (format!("spec.sharedWith[{index}]"), allow.unwrap_or_default());
        document.require(&format!("{field}.team"), team.is_some());
        document.require(&format!("{field}.allow"), !allow.is_empty());
        let Some(team) = team else { continue };
        team::spec::check_name(document, &format!("{field}.team"), &team);
        shares.entry(team).or_default().extend(allow);
    }
    shares
}

impl Topic {
    /// Builds a placeholder for a recorded topic that has no manifest, so that a prune can plan for it.
    pub fn stand_in(header: Header, cluster_arn: &str, name: &str, entry: &Entry) -> Self {
        Self {
            link: Link::by_arn(&header, "spec.", cluster_arn.to_owned()),
            header: Header { retain: !entry.is_deletable(), ..header },
            name: name.to_owned(),
            partitions: None,
            factor: None,
            configs: Configs::new(),
            shared_with: BTreeMap::new(),
            login: entry.login.clone(),
            rate: Handling::default().rate,
            is_guarded: entry.is_guarded(),
            deletion_policy: entry.deletion_policy.clone(),
            urgency: Urgency::default(),
        }
    }

    /// Returns a wait while the user that brokerkeeper logs in as is being created or given its ACLs.
    pub fn while_login_is_behind(&self, context: &Context) -> Option<Wait> {
        let user = &self.link.administrator(context.peers).filter(|_| context.goal == Goal::Present)?.id;
        (context.standing(user) == Some(Standing::Changing))
            .then(|| context.wait_on(user, "to have the login that reads topics").wait())
    }

    pub fn subject(&self) -> Subject {
        Subject::Topic(self.name.clone())
    }
}

impl Resource for Topic {
    fn header(&self) -> &Header {
        &self.header
    }

    fn identity(&self, peers: &Peers) -> Claim {
        self.link.identity(&self.subject(), peers)
    }

    fn within(&self, peers: &Peers) -> Option<String> {
        self.link.name(peers).map(str::to_owned)
    }

    fn conflicts(&self, peers: &Peers) -> Vec<Conflict> {
        let cluster = self.link.declared(peers).filter(|_| !self.header.never_creates());
        let profile = cluster.map(|cluster| Profile::declared(cluster, None, &Profile::default(), peers));
        profile.map(|profile| of_new_topic(self, &profile)).unwrap_or_default()
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        let administrator = self.link.administrator(peers).map(|user| user.id.clone());
        let team = tenancy::refers_to(&self.link, &self.header, peers);
        self.link.refers_to(peers).into_iter().chain(administrator).chain(team).collect()
    }

    fn is_admitted(&self, peers: &Peers) -> bool {
        tenancy::is_admitted(&self.link, &self.header, peers, |terms| terms.has_name(&self.name))
    }

    fn wave(&self, peers: &Peers) -> Option<i32> {
        self.header.wave.max(self.link.wave(peers))
    }

    /// A topic can disrupt its cluster only by a change of replication factor, which moves replicas.
    fn disrupts(&self, peers: &Peers) -> Option<String> {
        self.link
            .name(peers)
            .filter(|_| self.factor.is_some())
            .map(|cluster| Claim::new("cluster", cluster).to_string())
    }

    fn name_in_kafka(&self) -> Option<String> {
        Some(self.name.clone())
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        [self.link.mentions(), handling::login_names(self.login.as_ref())].concat()
    }
}

/// Returns the declared configs that a create sends. A value that the cluster fixes needs no sending.
pub fn configs_of_new_topic(topic: &Topic, profile: &Profile) -> Configs {
    let mut own = configs::all_plain(&topic.configs);
    own.retain(|name, value| profile.lets_set(name, true) || profile.inherited.get(name) != Some(value));
    own
}

pub fn of_new_topic(topic: &Topic, profile: &Profile) -> Vec<Conflict> {
    let (own, factor) = (configs_of_new_topic(topic, profile), topic.factor.unwrap_or(default_factor(profile)));
    Outcome::of_create(profile, &own, factor, topic.partitions.unwrap_or(1)).conflicts()
}
