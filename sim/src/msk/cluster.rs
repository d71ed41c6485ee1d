//! One cluster: its state, its version and its operations.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::assessments::Assessment;
use super::catalog;
use super::details::Details;
use super::metrics::MetricSetting;
use super::reassignments::Reassignment;
use super::tags::Tags;
use crate::kafka::{Kafka, Real};
use crate::wire::{Refusal, merge};
use crate::world::{Call, after};
use crate::{Effect, Item};

pub struct Cluster {
    pub(super) arn: String,
    pub(super) name: String,
    pub(super) created: Timestamp,
    /// Goes up as soon as an update is accepted.
    pub(super) generation: u64,
    pub(super) serverless: bool,
    /// The `provisioned` or `serverless` part of the description, as it goes on the wire.
    pub(super) details: Value,
    pub(super) tags: Tags,
    pub(super) phase: Phase,
    pub(super) operations: Vec<Operation>,
    pub(super) secrets: BTreeSet<String>,
    /// Its version and its text.
    pub(super) policy: Option<(String, String)>,
    pub(super) storage_grown_at: Option<Timestamp>,
    /// Until when reads lag, and what they show meanwhile: `Null` for a cluster too new to be seen.
    pub(super) lagging: Option<(Timestamp, Value)>,
    /// A state that AWS entered by itself, and its end.
    pub(super) held: Option<(String, Timestamp)>,
    /// Of partitions, on the fullest broker.
    pub(crate) replicas_per_broker: u64,
    pub(crate) kafka: Kafka,
    pub(super) metrics: Vec<MetricSetting>,
    pub(super) assessments: Vec<Assessment>,
    pub(super) reassignments: Vec<Reassignment>,
    /// Once the Express brokers are there, MSK moves all topics to them in this time.
    pub(super) automatic_move: Option<Duration>,
}

pub enum Phase {
    Creating(Work),
    Active,
    /// Holds the details that the last operation leads to.
    Updating(Work, Value),
    Deleting(Work),
    Failed(String),
}

pub struct Work {
    pub ends: Timestamp,
    pub failure: Option<String>,
}

impl Work {
    pub fn started_by(call: &Call) -> Self {
        Self { ends: call.operation_end(), failure: call.injected_failure() }
    }
}

pub struct Operation {
    pub arn: String,
    pub kind: &'static str,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub error: Option<String>,
    pub source: Value,
    pub target: Value,
}

impl Cluster {
    pub(super) fn version(&self) -> String {
        let seed = self.arn.bytes().fold(self.generation, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        format!("K{:012X}", seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) & 0xffff_ffff_ffff)
    }

    pub(super) fn state(&self) -> &str {
        match (&self.phase, &self.held) {
            (Phase::Active, Some((state, _))) => state,
            (Phase::Active, None) => "ACTIVE",
            (Phase::Creating(_), _) => "CREATING",
            (Phase::Updating(..), _) => "UPDATING",
            (Phase::Deleting(_), _) => "DELETING",
            (Phase::Failed(_), _) => "FAILED",
        }
    }

    /// Ends the work whose time is up. False when the cluster is gone.
    pub(super) fn settle(&mut self, now: Timestamp) -> bool {
        self.lagging.take_if(|(until, _)| *until <= now);
        self.held.take_if(|(_, until)| *until <= now);
        self.kafka.settle(now);
        self.move_topics(now);
        let real = self.kafka.real.as_ref().filter(|_| !matches!(self.phase, Phase::Deleting(_)));
        let (Phase::Creating(work) | Phase::Updating(work, _) | Phase::Deleting(work)) = &mut self.phase else {
            return true;
        };
        match real.map_or(Some(Ok(())), Real::outcome) {
            _ if work.ends > now => return true,
            // Real brokers take as long as they take.
            None => {
                work.ends = now;
                return true;
            }
            Some(outcome) => work.failure = work.failure.take().or(outcome.err()),
        }
        self.kafka.end(work.failure.is_none());
        match std::mem::replace(&mut self.phase, Phase::Active) {
            Phase::Creating(Work { failure: Some(reason), .. })
            | Phase::Deleting(Work { failure: Some(reason), .. }) => self.phase = Phase::Failed(reason),
            Phase::Deleting(_) => return false,
            Phase::Updating(work, details) => {
                let ended = work.ends;
                self.end_operation(work, details);
                let express = Details(&self.details).instance_type().split_once('-').map(|(_, name)| name.to_owned());
                if let Some((takes, express)) = self.automatic_move.take().zip(express) {
                    self.reassign(&express, ended, Work { ends: after(ended, takes), failure: None }, |_| true);
                    self.move_topics(now);
                }
            }
            _ => {}
        }
        true
    }

    fn end_operation(&mut self, work: Work, details: Value) {
        if work.failure.is_none() {
            if volume_size(&details) > volume_size(&self.details) {
                self.storage_grown_at = Some(work.ends);
            }
            self.details = details;
            self.kafka.is_rebalancing = Details(&self.details).is_rebalancing();
            if catalog::is_kraft(Details(&self.details).kafka())
                && let Some(fields) = self.details.as_object_mut()
            {
                fields.retain(|name, _| !name.starts_with("zookeeper"));
            }
        }
        if let Some(operation) = self.operations.iter_mut().rfind(|operation| operation.ended.is_none()) {
            operation.ended = Some(work.ends);
            operation.error = work.failure;
        }
    }

    /// Records an operation that leads to `details`, and gives its ARN.
    pub(super) fn record_operation(&mut self, kind: &'static str, details: &Value, now: Timestamp) -> String {
        let arn = format!("{}/{:08x}", self.arn.replacen(":cluster/", ":cluster-operation/", 1), self.operations.len());
        self.generation += 1;
        let (mut source, mut target) = (mutable_info(&self.details), mutable_info(details));
        if let (Some(before), Some(after)) = (source.as_object_mut(), target.as_object_mut()) {
            after.retain(|key, value| before.get(key) != Some(value));
            before.retain(|key, _| after.contains_key(key));
        }
        self.operations.push(Operation {
            arn: arn.clone(),
            kind,
            started: now,
            ended: None,
            error: None,
            source,
            target,
        });
        arn
    }

    /// Refuses unless the cluster is in one of `states` at the moment that the call arrives.
    pub(super) fn admit(&mut self, call: &Call, states: &[&str]) -> Result<(), Refusal> {
        match call.fault {
            Some(Effect::StartMaintenance) => self.hold_state("MAINTENANCE", call.operation_end()),
            Some(Effect::ChangeVersion) => self.generation += 1,
            _ => {}
        }
        if states.contains(&self.state()) {
            return Ok(());
        }
        Err(Refusal::bad_request(format!("The cluster is in state {}, which does not allow this call.", self.state())))
    }

    pub(super) fn check_version(&self, version: &str) -> Result<(), Refusal> {
        crate::wire::require(
            version == self.version(),
            "currentVersion",
            "The version is not the cluster's current version.",
        )
    }

    pub(super) fn has_zookeeper_access(&self) -> bool {
        self.details["zookeeperAccess"]["enabled"] != false
    }

    /// Refuses while Standard brokers of this type would hold more replicas than MSK allows for an update.
    pub(super) fn check_partition_limit(&self, instance_type: &str) -> Result<(), Refusal> {
        let replicas = self.replicas_per_broker.max(self.kafka.most_replicas());
        if Details(&self.details).is_express() || replicas <= catalog::max_replicas(instance_type) {
            return Ok(());
        }
        Err(Refusal::new(429, "HighPartitionCountException", "The brokers hold too many partitions for their size."))
    }

    pub(super) fn check_own_partition_limit(&self) -> Result<(), Refusal> {
        self.check_partition_limit(Details(&self.details).instance_type())
    }

    pub fn ask_for_action(&mut self, status: &str) {
        self.details["customerActionStatus"] = status.into();
    }

    pub fn hold_state(&mut self, state: &str, until: Timestamp) {
        self.held = Some((state.to_owned(), until));
    }

    pub fn autoscale(&mut self, volume_size: u64, now: Timestamp) {
        let patch = json!({"brokerNodeGroupInfo": {"storageInfo": {"ebsStorageInfo": {"volumeSize": volume_size}}}});
        self.change_unasked("UPDATE_BROKER_STORAGE", &patch, now);
    }

    pub fn force_upgrade(&mut self, version: &str, now: Timestamp) {
        self.change_unasked(
            "UPDATE_CLUSTER_KAFKA_VERSION",
            &json!({"currentBrokerSoftwareInfo": {"kafkaVersion": version}}),
            now,
        );
    }

    fn change_unasked(&mut self, kind: &'static str, patch: &Value, now: Timestamp) {
        let mut details = self.details.clone();
        merge(&mut details, patch);
        self.record_operation(kind, &details, now);
        self.end_operation(Work { ends: now, failure: None }, details);
        if let Phase::Updating(_, pending) = &mut self.phase {
            merge(pending, patch);
        }
    }

    pub(super) fn item(&self) -> Item {
        let mut details = self.details.clone();
        merge(&mut details, &json!({"name": self.name, "currentVersion": self.version(), "secrets": self.secrets}));
        details["groupsOfBrokers"] = self.kafka.members().map(|(id, _)| json!(self.groups_of(id))).collect();
        if Details(&self.details).is_mixed() {
            details["topicsOn"] =
                json!({"standard": self.kafka.topics_on_type(false), "express": self.kafka.topics_on_type(true)});
        }
        Item::new("cluster", &self.arn, self.state(), details).tagged(self.tags.clone())
    }

    /// What a read shows, in the shape of `DescribeClusterV2`; `Null` while the cluster is too new.
    pub(super) fn description(&self) -> Value {
        if let Some((_, earlier)) = &self.lagging {
            return earlier.clone();
        }
        let (kind, part) = if self.serverless { ("SERVERLESS", "serverless") } else { ("PROVISIONED", "provisioned") };
        let mut details = self.details.clone();
        // Only the operations show it.
        details.as_object_mut().and_then(|fields| fields.remove("zookeeperAccess"));
        json!({
            "clusterArn": self.arn,
            "clusterName": self.name,
            "clusterType": kind,
            "creationTime": self.created,
            "currentVersion": self.version(),
            "state": self.state(),
            "stateInfo": match &self.phase {
                Phase::Failed(reason) => json!({"code": "InternalError", "message": reason}),
                _ => Value::Null,
            },
            "activeOperationArn": self.operations.iter().rfind(|operation| operation.ended.is_none()).map(|operation| &operation.arn),
            "tags": self.tags,
            part: details,
        })
    }
}

pub fn volume_size(details: &Value) -> u64 {
    details["brokerNodeGroupInfo"]["storageInfo"]["ebsStorageInfo"]["volumeSize"].as_u64().unwrap_or(0)
}

/// The API's `MutableClusterInfo`.
fn mutable_info(details: &Value) -> Value {
    let (brokers, software) = (&details["brokerNodeGroupInfo"], &details["currentBrokerSoftwareInfo"]);
    let ebs = &brokers["storageInfo"]["ebsStorageInfo"];
    let mut info = json!({
        "brokerEBSVolumeInfo": [{
            "kafkaBrokerNodeId": "All",
            "volumeSizeGB": ebs["volumeSize"],
            "provisionedThroughput": ebs["provisionedThroughput"],
        }],
        "configurationInfo": {"arn": software["configurationArn"], "revision": software["configurationRevision"]},
        "kafkaVersion": software["kafkaVersion"],
        "instanceType": brokers["instanceType"],
        "connectivityInfo": brokers["connectivityInfo"],
    });
    for key in [
        "numberOfBrokerNodes",
        "enhancedMonitoring",
        "openMonitoring",
        "loggingInfo",
        "clientAuthentication",
        "encryptionInfo",
        "storageMode",
        "rebalancing",
        "zookeeperAccess",
    ] {
        info[key] = details[key].clone();
    }
    info
}
