//! What a cluster's brokers say of its partitions.

use brokerkeeper_core::plan::Hold;
use brokerkeeper_core::text::count;
use bytesize::ByteSize;

use super::layout::{BrokerId, Layout, Reassignment};
use super::throttle::Throttles;

/// The state that is read from the brokers over the Kafka protocol.
#[derive(Debug, Default)]
pub struct BrokerState {
    pub layout: Layout,
    pub reassignments: Vec<Reassignment>,
    pub throttles: Throttles,
    /// AWS lists these brokers, but they did not answer.
    pub silent_brokers: Vec<BrokerId>,
    /// These topics are on a broker's disk, but the login may not describe them.
    pub hidden_topics: Vec<String>,
    /// The login may reassign partitions and set throttles.
    pub may_alter: bool,
}

impl BrokerState {
    /// Returns whether every broker answered and every topic could be described.
    pub(crate) fn is_complete(&self) -> bool {
        self.silent_brokers.is_empty() && self.hidden_topics.is_empty()
    }

    /// Returns a rate near `wanted` that tells our throttle from others'. `ours` are the rates in the cluster's tag.
    pub fn rate_for(&self, wanted: u64, ours: &[u64]) -> u64 {
        // A broker that does not answer may have somebody else's throttle, of just that rate.
        let is_doubtful = !self.silent_brokers.is_empty() && !ours.contains(&wanted);
        self.throttles.distinct_rate(wanted - u64::from(is_doubtful), ours)
    }

    pub fn without_permission(&self) -> Option<Hold> {
        const REASON: &str = "a login that may alter the cluster and its configuration: with IAM, allow \
            kafka-cluster:AlterCluster and kafka-cluster:AlterClusterDynamicConfiguration; with ACLs, Alter and AlterConfigs";
        (!self.may_alter).then(|| Hold::for_a_person(REASON))
    }
}

/// Describes a running batch, in words that complete the phrase "waiting for".
pub fn progress(running: &[&Reassignment], rate: u64) -> String {
    let left: u64 = running.iter().map(|one| one.left_to_copy).sum();
    // The figure is rounded to one digit, since each new text costs a progress line and a status write.
    let unit = 1024_u64.pow(left.max(1).ilog(1024));
    let step = unit * 10_u64.pow((left / unit).max(1).ilog10());
    format!(
        "{} of this batch to be copied, with about {:.0} to go at {} a second",
        count(running.len(), "partition"),
        ByteSize(left.next_multiple_of(step)),
        ByteSize(rate)
    )
}
