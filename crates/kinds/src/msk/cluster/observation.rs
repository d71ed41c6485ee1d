//! What the planner is told of AWS, in our own types.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Context, Facts, Hold, Refusal, Retry, Size, Wait};
use brokerkeeper_core::resource::Claim;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::autoscaling::Scaling;
use super::knowledge::Knowledge;
use super::past::PastOperation;
use super::policy::Policy;
use super::rules::Operation;
use super::settings::Settings;
use super::values::KafkaVersion;
use super::{KIND, by_authentication};
use crate::msk::configuration::{Followed, Properties, Revision};
use crate::msk::contents::record::Record;
use crate::msk::network::{Checked, Network, Placement};
use crate::msk::partitions::{Inside, Layout, Topic};
use crate::msk::topic::configs::Configs;

#[derive(Debug)]
pub struct Observed {
    pub arn: String,
    pub name: String,
    /// Text, since a state that AWS adds tomorrow is one more to wait on.
    pub state: String,
    pub version: Option<String>,
    pub operation: Option<String>,
    /// AWS's reason, when the state is FAILED.
    pub failure: Option<String>,
    /// `customerActionStatus`, unless it is NONE.
    pub asked_action: Option<Box<str>>,
    pub tags: Tags,
    pub shape: Shape,
    pub created: Option<Timestamp>,
    /// The plain and the TLS connect string, with their hosts sorted.
    pub zookeeper: [Option<Box<str>>; 2],
}

#[derive(Debug)]
pub enum Shape {
    Provisioned(Box<Settings>),
    Serverless(Vec<Placement>),
    Unknown,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Provisioned(_) => "provisioned",
            Self::Serverless(_) => "serverless",
            Self::Unknown => "of a type that this release cannot read",
        })
    }
}

impl Observed {
    pub fn settings(&self) -> Option<&Settings> {
        if let Shape::Provisioned(settings) = &self.shape { Some(settings) } else { None }
    }

    pub fn configuration(&self) -> Option<&Revision> {
        self.settings()?.configuration.as_ref()
    }

    /// Whether it runs a later revision of the same configuration.
    pub fn runs_after(&self, revision: &Revision) -> bool {
        self.configuration().is_some_and(|running| running.arn == revision.arn && running.number > revision.number)
    }

    pub fn has_changed_since(&self, earlier: &Self) -> bool {
        (&self.version, &self.state, &self.tags, self.configuration())
            != (&earlier.version, &earlier.state, &earlier.tags, earlier.configuration())
    }

    pub fn has_mixed_brokers(&self) -> bool {
        self.settings().is_some_and(|settings| settings.instance_type.is_mixed())
    }

    /// Whether VPC connections can be made with this way to authenticate.
    pub fn shares(&self, authentication: &str) -> bool {
        self.settings().is_some_and(|settings| {
            by_authentication(
                authentication,
                [settings.multi_vpc.iam, settings.multi_vpc.scram, settings.multi_vpc.tls],
            )
        })
    }

    pub fn ack_status(&self, kind: &str) -> Value {
        let [plain, tls] = &self.zookeeper;
        match &self.shape {
            _ if kind == KIND.name => json!({"zookeeperConnectString": plain, "zookeeperConnectStringTLS": tls}),
            Shape::Serverless(_) => json!({"type": "SERVERLESS"}),
            Shape::Provisioned(_) => json!({"type": "PROVISIONED"}),
            Shape::Unknown => json!({}),
        }
    }

    /// Whether its policy, secrets and brokers can be asked for.
    pub fn is_up(state: &str) -> bool {
        !["CREATING", "DELETING", "FAILED"].contains(&state)
    }
}

/// A cluster that was seen ACTIVE, with the version that it had then. An update can be built from nothing else.
#[derive(Debug)]
pub struct Active {
    arn: String,
    version: String,
}

impl Active {
    pub fn arn_and_version(&self) -> (&str, &str) {
        (&self.arn, &self.version)
    }
}

pub struct StoredPolicy {
    pub policy: Policy,
    pub version: Option<String>,
}

#[derive(Default)]
pub struct Versions {
    pub offered: Vec<KafkaVersion>,
    pub out_of_support: Vec<KafkaVersion>,
}

impl Versions {
    /// Where AWS was not asked, by what was so when this release was made.
    pub fn is_out_of_support(&self, version: &KafkaVersion) -> bool {
        if self.offered.is_empty() { !version.is_at_least([3, 8, 0]) } else { self.out_of_support.contains(version) }
    }
}

/// Of a read that only some steps need.
#[derive(Clone, Default)]
pub enum Reading<T> {
    #[default]
    NotMade,
    Made(Arc<T>),
    /// It is denied or not offered, which will not pass by itself. With a sentence that says why.
    Excused(String),
    /// The error may pass.
    Failed(String),
}

impl<T> Reading<T> {
    pub fn value(&self) -> Option<&T> {
        if let Self::Made(value) = self { Some(value) } else { None }
    }

    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Reading<U> {
        match self {
            Self::NotMade => Reading::NotMade,
            Self::Made(value) => Reading::Made(convert(value).into()),
            Self::Excused(why) => Reading::Excused(why.clone()),
            Self::Failed(error) => Reading::Failed(error.clone()),
        }
    }

    pub fn excuse(&self) -> Option<&str> {
        if let Self::Excused(why) = self { Some(why) } else { None }
    }

    /// For a step that cannot go without it. `what` completes "waiting for".
    pub fn hold(&self, what: &str) -> Option<Hold> {
        let unread = |why: &str, retry| Some(Hold::unread(format!("{what}. {}", why.trim_end_matches('.')), retry));
        match self {
            Self::Excused(why) => unread(why, Retry::Never),
            Self::Failed(error) => unread(error, Retry::Later),
            Self::NotMade | Self::Made(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        if let Self::Failed(error) = self { Some(error) } else { None }
    }
}

/// An AWS resource that logs in to a cluster with IAM, and would stop working without it.
pub struct ClusterClient {
    pub claim: Claim,
    pub arn: String,
}

/// What was not read is empty.
#[derive(Default)]
pub struct Observation {
    pub cluster: Option<Arc<Observed>>,
    /// The cluster that this manifest made under another `spec.name`.
    pub renamed_from: Option<String>,
    /// One that the cluster's description may not show yet.
    pub running_operation: Option<String>,
    pub completed_operation: Option<Box<str>>,
    /// This is the denial, if the operations could not be read for a cluster that matches its manifest.
    pub unread_operations: Option<String>,
    /// What each completed operation changed. An approval of one must not approve its like again.
    pub history: Vec<Operation>,
    /// Newest first.
    pub operations: Vec<PastOperation>,
    pub storage_grown_at: Option<Timestamp>,
    pub has_closed_zookeeper: bool,
    pub secrets: BTreeSet<String>,
    pub policy: Option<StoredPolicy>,
    /// Of the configuration that the manifest pins.
    pub latest_revision: Option<i64>,
    pub followed: Option<Followed>,
    pub configuration_refusal: Option<Refusal>,
    pub knowledge: Knowledge,
    pub versions: Arc<Versions>,
    /// One for each VPC of a cluster that is to be created.
    pub networks: Vec<Checked<Network>>,
    pub unchecked_routes: Option<String>,
    pub topics: Reading<Vec<Topic>>,
    /// How many brokers Kafka does not list as up, where the topics were read from it.
    pub missing_brokers: u32,
    /// Why some of them have no `min_in_sync`.
    pub unread_topic_settings: Option<String>,
    /// From AWS, with no sizes. Not read where the brokers are asked to move partitions.
    pub layout: Reading<Layout>,
    pub inside: Reading<Inside>,
    pub scaling: Reading<Option<Scaling>>,
    /// For a delete.
    pub record: Option<Arc<Record>>,
    /// The cluster's clients in AWS are read for a delete, and before IAM is turned off.
    pub clients: Vec<ClusterClient>,
    /// The configs that each topic sets itself. Read before a configuration that keeps fewer records.
    pub own_configs: Reading<BTreeMap<String, Configs>>,
}

impl Observation {
    pub fn any_layout(&self) -> Option<&Layout> {
        self.inside.value().map(|inside| &inside.layout).or(self.layout.value())
    }

    pub fn facts(&self, context: &Context) -> Facts {
        self.cluster.as_ref().map_or_else(Facts::default, |found| Facts {
            arn: Some(found.arn.clone()),
            state: Some(found.state.clone()),
            current_version: found.version.clone(),
            operation: self
                .running_operation
                .clone()
                .or_else(|| found.operation.clone().filter(|_| found.state != "ACTIVE")),
            completed_operation: self.completed_operation.clone(),
            failure: found.failure.clone(),
            size: found.settings().filter(|_| context.describes).map(|settings| {
                Box::new(Size {
                    kafka_version: Some(settings.kafka_version.0.clone()),
                    instance_type: settings.instance_type.0.clone(),
                    brokers: settings.brokers,
                    volume_size: settings.volume,
                })
            }),
            activity: self.activity(context.now).map(Box::new),
            last_failure: self.last_failure().cloned().map(Box::new),
            health: self.health(),
            disrupted_at: self.disrupted_at(),
            runs: found.configuration().map(Revision::key),
            ..Facts::default()
        })
    }

    pub fn busy(&self) -> Option<Wait> {
        let reason = match self.cluster.as_ref()?.state.as_str() {
            "FAILED" => return None,
            "ACTIVE" => format!("the operation {}", self.running_operation.as_ref()?),
            "DELETING" => "the cluster to be gone (it is DELETING)".to_owned(),
            state => format!("the cluster to be ACTIVE (it is {state})"),
        };
        Some(Wait::new(reason))
    }

    pub fn active(&self) -> Option<Active> {
        let found =
            self.cluster.as_ref().filter(|found| found.state == "ACTIVE" && self.running_operation.is_none())?;
        Some(Active { arn: found.arn.clone(), version: found.version.clone()? })
    }

    pub fn followed_revision(&self) -> Option<&Revision> {
        self.followed.as_ref().map(|followed| &followed.revision)
    }

    pub fn followed_hold(&self, context: &Context) -> Option<Hold> {
        self.followed.as_ref()?.hold(context)
    }

    pub fn properties(&self, revision: &Revision) -> Option<&Properties> {
        let followed = self.followed.as_ref().filter(|followed| followed.revision == *revision);
        followed.map(|followed| &followed.properties).or_else(|| self.knowledge.properties.get(revision))
    }
}
