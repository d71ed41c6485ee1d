//! How a cluster's brokers are doing, whether or not it matches its manifest.

use jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, derive_more::Display)]
#[serde(rename_all = "lowercase")]
pub enum HealthState {
    #[display("ok")]
    Ok,
    #[display("degraded")]
    Degraded,
    #[default]
    #[display("unknown")]
    Unknown,
}

/// A figure that could not be read is `None`, never zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthReport {
    pub state: HealthState,
    /// Each reason is a sentence. Faults come before what could not be read.
    pub reasons: Vec<String>,
    pub brokers: Vec<BrokerLoad>,
    pub under_replicated_partitions: Option<u64>,
    pub offline_partitions: Option<u64>,
    pub stalled_moves: Option<u64>,
    /// This is `None` also while the disks are not filling.
    pub days_until_disk_full: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replication: Option<Replication>,
    pub read_at: Option<Timestamp>,
}

/// How far a replicator has got.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replication {
    pub has_caught_up: Option<bool>,
    pub message_lag: Option<u64>,
    pub active_source_groups: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BrokerLoad {
    pub id: i32,
    pub is_down: bool,
    pub cpu_percent: Option<f64>,
    pub disk_percent: Option<f64>,
    /// The bytes are those of the broker's replicas, which only the brokers can tell.
    pub bytes: Option<u64>,
    pub leaders: Option<u64>,
}

impl HealthReport {
    pub fn unknown(reason: impl Into<String>) -> Self {
        Self { reasons: vec![reason.into()], ..Self::default() }
    }

    /// Returns the highest value of a figure among the brokers.
    pub fn highest(&self, figure: impl Fn(&BrokerLoad) -> Option<f64>) -> Option<f64> {
        self.brokers.iter().filter_map(figure).reduce(f64::max)
    }
}
