//! What the planner is told of AWS, in our own types.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::plan::{self, Context, Facts, Hold, Plan, Refusal, Size, Wait};
use brokerkeeper_core::resource::Claim;
use jiff::Timestamp;

use super::knowledge::Knowledge;
use super::observed::Observed;
use super::policy::Policy;
use super::scaling::Scaling;
use super::settings::Settings;
use super::values::KafkaVersion;
use crate::msk::cluster::Cluster;
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::manifest::target;
use crate::msk::cluster::order::rules::Operation;
use crate::msk::configuration::{Followed, Properties, Revision};
use crate::msk::contents::record::Record;
use crate::msk::network::{Checked, Network};
use crate::msk::optional_read::OptionalRead;
use crate::msk::partitions::{BrokerState, Layout, Topic};
use crate::msk::topic::configs::Configs;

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
    pub topics: OptionalRead<Vec<Topic>>,
    /// How many brokers Kafka does not list as up, where the topics were read from it.
    pub missing_brokers: u32,
    /// Why some of them have no `min_in_sync`.
    pub unread_topic_settings: Option<String>,
    /// From AWS, with no sizes. Not read where the brokers are asked to move partitions.
    pub layout: OptionalRead<Layout>,
    pub broker_state: OptionalRead<BrokerState>,
    pub scaling: OptionalRead<Option<Scaling>>,
    /// For a delete.
    pub record: Option<Arc<Record>>,
    /// The cluster's clients in AWS are read for a delete, and before IAM is turned off.
    pub clients: Vec<ClusterClient>,
    /// The configs that each topic sets itself. Read before a configuration that keeps fewer records.
    pub own_configs: OptionalRead<BTreeMap<String, Configs>>,
}

impl Observation {
    pub fn any_layout(&self) -> Option<&Layout> {
        self.broker_state.value().map(|broker_state| &broker_state.layout).or(self.layout.value())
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

pub struct PastOperation {
    pub record: plan::Operation,
    /// What it changed, or was to change. Empty where AWS does not say.
    pub changes: Vec<Operation>,
    pub has_completed: bool,
    /// If it changed their number.
    pub brokers_before: Option<u32>,
    /// If it failed: the cluster as it is now, with what the operation was to set.
    pub failed_to_reach: Option<Box<Settings>>,
}

impl Cluster {
    /// Where it starts from and where it is to go, so that what the rules ask about the way can be read.
    pub fn start_and_target(&self, seen: &Observation) -> Option<(Settings, Settings)> {
        let start = seen.cluster.as_ref().and_then(|found| found.settings()).cloned().unwrap_or_default();
        let mut findings = Findings { prefix: "", plan: &mut Plan::default() };
        let target = target::of(self.provisioned()?, seen.followed_revision(), &start, &mut findings);
        Some((start, target))
    }
}
