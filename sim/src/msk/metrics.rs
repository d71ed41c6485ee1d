//! What a cluster reports to CloudWatch at the free level. A metric that nobody has set follows the cluster as it is now.

use jiff::Timestamp;

use super::cluster::Cluster;
use super::details::Details;
use crate::kafka::Partition;

const DISK: &str = "KafkaDataLogsDiskUsed";
const OF_A_BROKER: [&str; 9] = [
    "BytesInPerSec",
    "BytesOutPerSec",
    "CpuSystem",
    "CpuUser",
    DISK,
    "LeaderCount",
    "PartitionCount",
    "UnderMinIsrPartitionCount",
    "UnderReplicatedPartitions",
];
const OF_THE_CLUSTER: [&str; 2] = ["OfflinePartitionsCount", "StorageUsed"];
const NOT_ON_EXPRESS: [&str; 4] =
    [DISK, "OfflinePartitionsCount", "UnderMinIsrPartitionCount", "UnderReplicatedPartitions"];
/// A disk that nobody has set is healthy, whatever its topics were filled with.
const FULLEST_BY_ITSELF: f64 = 60.0;

/// One use of the control `set-metric`.
pub struct MetricSetting {
    from: i64,
    name: String,
    broker: Option<i32>,
    value: Option<f64>,
}

/// One reporter's values over time, each with the second from which it holds. `None` is no data.
pub struct Source(Vec<(i64, Option<f64>)>);

impl Source {
    pub fn at(&self, second: i64) -> Option<f64> {
        self.0[..self.0.partition_point(|(from, _)| *from <= second)].last()?.1
    }
}

impl Cluster {
    pub fn set_metric(
        &mut self,
        name: String,
        broker: Option<i32>,
        value: Option<f64>,
        now: Timestamp,
    ) -> Result<(), String> {
        let all = [&OF_A_BROKER[..], &OF_THE_CLUSTER].concat();
        if !all.contains(&&*name) {
            return Err(format!("there is no metric {name}; there are {}", all.join(", ")));
        } else if let Some(id) = broker.filter(|id| !self.kafka.brokers.contains_key(id)) {
            return Err(format!("there is no broker {id}"));
        }
        self.metrics.push(MetricSetting { from: now.as_second(), name, broker, value });
        Ok(())
    }

    /// Returns the reporters of a metric with these dimensions. The cluster's disk use has a sample from each broker.
    pub fn sources_of(&self, name: &str, broker: Option<i32>, now: i64) -> Vec<Source> {
        let is_express = Details(&self.details).is_express();
        let is_reported =
            !self.serverless && if is_express { !NOT_ON_EXPRESS.contains(&name) } else { name != "StorageUsed" };
        let members = self.kafka.members().map(|(id, _)| Some(id));
        let reporters: Vec<_> = match broker {
            Some(_) if OF_A_BROKER.contains(&name) => members.filter(|id| *id == broker).collect(),
            None if name == DISK => members.collect(),
            None if OF_THE_CLUSTER.contains(&name) => vec![None],
            _ => Vec::new(),
        };
        let lacks_it = |broker: &Option<i32>| {
            broker.is_some_and(|id| self.is_express_broker(id)) && NOT_ON_EXPRESS.contains(&name)
        };
        reporters
            .into_iter()
            .filter(|broker| is_reported && !lacks_it(broker))
            .map(|broker| self.source(name, broker, now))
            .collect()
    }

    fn source(&self, name: &str, broker: Option<i32>, now: i64) -> Source {
        let applies =
            |one: &&MetricSetting| one.name == name && (one.broker == broker || one.broker.zip(broker).is_none());
        let set = self.metrics.iter().filter(applies).map(|one| (one.from, one.value));
        let stopped_at = broker.and_then(|id| self.kafka.brokers[&id].stopped_at).map(Timestamp::as_second);
        let first = (self.created.as_second(), Some(self.unset_value(name, broker)));
        let reported = [first].into_iter().chain(set).filter(|(from, _)| stopped_at.is_none_or(|at| *from <= at));
        // The clock may have been set back.
        Source(reported.chain(stopped_at.map(|at| (at, None))).map(|(from, value)| (from.min(now), value)).collect())
    }

    fn unset_value(&self, name: &str, broker: Option<i32>) -> f64 {
        let all = || self.kafka.topics.values().flat_map(|topic| &topic.partitions);
        let held = || all().filter(|one| broker.is_some_and(|id| one.replicas.contains(&id)));
        let led = || all().filter(|one| Some(one.leader) == broker);
        let lacks_one = |one: &&Partition| one.replicas.iter().any(|id| !self.kafka.is_up(*id));
        match name {
            "CpuUser" => 15.0,
            "CpuSystem" => 5.0,
            "BytesInPerSec" | "BytesOutPerSec" => led().map(|one| one.log.inflow()).sum(),
            "LeaderCount" => led().count() as f64,
            "PartitionCount" => (held().count() as u64).max(self.replicas_per_broker) as f64,
            "UnderReplicatedPartitions" => led().filter(lacks_one).count() as f64,
            "OfflinePartitionsCount" => all().filter(|one| one.leader < 0).count() as f64,
            "StorageUsed" => all().map(|one| one.size as f64).sum(),
            DISK => {
                let volume = Details(&self.details).at("/brokerNodeGroupInfo/storageInfo/ebsStorageInfo/volumeSize");
                let bytes = held().map(|one| one.size).sum::<u64>() as f64;
                (bytes / (volume.as_f64().unwrap_or(1000.0) * f64::from(1 << 30)) * 100.0).min(FULLEST_BY_ITSELF)
            }
            _ => 0.0,
        }
    }
}
