//! Everything that is read from AWS and the brokers before a cluster is planned.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{self, Context, Facts, Hold, Plan, Refusal, Size, Wait};
use brokerkeeper_core::resource::Claim;
use jiff::Timestamp;

use super::client_login::ClientLogin;
use super::express::Migration;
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
use crate::msk::load::metrics::Metrics;
use crate::msk::network::{Checked, Network};
use crate::msk::optional_read::OptionalRead;
use crate::msk::partitions::{BrokerId, BrokerState, Layout, Topic};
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
    /// Returns whether the version is out of support. If AWS's list was not read, a built-in cutoff decides.
    pub fn is_out_of_support(&self, version: &KafkaVersion) -> bool {
        if self.offered.is_empty() { !version.is_at_least([3, 8, 0]) } else { self.out_of_support.contains(version) }
    }
}

/// An AWS resource that logs in to a cluster, and would stop working without its way in.
pub struct ClusterClient {
    pub claim: Claim,
    pub login: ClientLogin,
    pub arn: String,
}

/// A broker's network interface.
pub struct Interface {
    pub id: String,
    pub broker: BrokerId,
    pub groups: BTreeSet<String>,
}

/// The planner's input. A field that was not read keeps its default.
#[derive(Default)]
pub struct Observation {
    pub cluster: Option<Arc<Observed>>,
    /// This manifest has already created a cluster under this other `spec.name`.
    pub renamed_from: Option<String>,
    /// An operation is listed as running, although the cluster's description may not show it yet.
    pub running_operation: Option<String>,
    pub completed_operation: Option<Box<str>>,
    /// Holds the error if reading the operations was denied for a cluster that matches its manifest.
    pub unread_operations: Option<String>,
    /// Lists what the completed operations changed, so that a used approval cannot approve the same change again.
    pub history: Vec<Operation>,
    /// The operations are sorted newest first.
    pub operations: Vec<PastOperation>,
    pub storage_grown_at: Option<Timestamp>,
    pub has_closed_zookeeper: bool,
    pub secrets: BTreeSet<String>,
    pub policy: Option<StoredPolicy>,
    /// The configuration that the manifest pins has this latest revision.
    pub latest_revision: Option<i64>,
    pub followed: Option<Followed>,
    pub configuration_refusal: Option<Refusal>,
    pub knowledge: Knowledge,
    pub versions: Arc<Versions>,
    /// A new cluster has one entry for each of its VPCs, and one that gets a new security group has one.
    pub networks: Vec<Checked<Network>>,
    pub unchecked_routes: Option<String>,
    pub topics: OptionalRead<Vec<Topic>>,
    /// Counts the brokers that Kafka does not list as up, if the topics were read from Kafka.
    pub missing_brokers: u32,
    /// Explains why some topics have no `min_in_sync`.
    pub unread_topic_settings: Option<String>,
    /// This layout comes from AWS, and has no sizes. It is not read when the brokers are asked instead.
    pub layout: OptionalRead<Layout>,
    pub broker_state: OptionalRead<BrokerState>,
    /// The metrics are read only for a restart or a move that they could hold.
    pub metrics: OptionalRead<Metrics>,
    pub scaling: OptionalRead<Option<Scaling>>,
    /// The ownership record shows what a delete or a shorter retention would affect.
    pub record: Option<Arc<Record>>,
    /// A delete reads the name and the secret's tags of each SCRAM user.
    pub users: Vec<(String, Tags)>,
    /// The cluster's clients in AWS are read for a delete, and before a way in is closed.
    pub clients: Vec<ClusterClient>,
    /// Holds the configs that each topic sets itself. They are read before a configuration shortens retention.
    pub own_configs: OptionalRead<BTreeMap<String, Configs>>,
    /// The oldest broker comes first.
    pub interfaces: OptionalRead<Vec<Interface>>,
    pub migration: Migration,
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
    /// Lists what the operation changed, or was to change. The list is empty if AWS does not say.
    pub changes: Vec<Operation>,
    pub has_completed: bool,
    /// The earlier broker count is set only if the operation changed it.
    pub brokers_before: Option<u32>,
    /// For a failed operation, these are the current settings plus the values that it was to set.
    pub failed_to_reach: Option<Box<Settings>>,
}

impl Cluster {
    /// Returns the current and the target settings, so that the caller knows what else to read before planning.
    pub fn start_and_target(&self, seen: &Observation) -> Option<(Settings, Settings)> {
        let start = seen.cluster.as_ref().and_then(|found| found.settings()).cloned().unwrap_or_default();
        let mut findings = Findings { prefix: "", plan: &mut Plan::default() };
        let target = target::of(self.provisioned()?, seen.followed_revision(), &start, &mut findings);
        Some((start, target))
    }
}
