//! The configs that the model's topics take, by Kafka's documentation.

use kafka_protocol::error::ResponseError;

use super::{Configs, Kafka};

/// Each with its default.
const NUMBERS: [(&str, &str); 10] = [
    ("delete.retention.ms", "86400000"),
    ("max.compaction.lag.ms", "9223372036854775807"),
    ("max.message.bytes", "1048588"),
    ("min.cleanable.dirty.ratio", "0.5"),
    ("min.compaction.lag.ms", "0"),
    ("min.insync.replicas", "1"),
    ("retention.bytes", "-1"),
    ("retention.ms", "604800000"),
    ("segment.bytes", "1073741824"),
    ("segment.ms", "604800000"),
];
const WORDS: [(&str, &str); 5] = [
    ("cleanup.policy", "delete"),
    ("compression.type", "producer"),
    ("message.timestamp.type", "CreateTime"),
    ("remote.storage.enable", "false"),
    ("unclean.leader.election.enable", "false"),
];
/// The starts of the other names.
const RARER: [&str; 13] = [
    "compression.",
    "file.delete.",
    "flush.",
    "follower.replication.",
    "index.interval.",
    "leader.replication.",
    "local.retention.",
    "message.downconversion.",
    "message.timestamp.",
    "preallocate",
    "remote.log.",
    "segment.index.",
    "segment.jitter.",
];

pub fn check(name: &str, value: &str) -> Result<(), ResponseError> {
    let is_among = |table: &[(&str, &str)]| table.iter().any(|(known, _)| *known == name);
    let is_valid = (is_among(&NUMBERS) && value.trim().parse::<f64>().is_ok())
        || is_among(&WORDS)
        || RARER.iter().any(|start| name.starts_with(start));
    is_valid.then_some(()).ok_or(ResponseError::InvalidConfig)
}

impl Kafka {
    /// MSK has one replica fewer in sync than there are zones.
    pub fn default_configs(&self) -> Configs {
        let least = self.brokers.values().map(|broker| broker.zone).max().unwrap_or(1);
        let of_kafka = NUMBERS.into_iter().chain(WORDS).map(|(name, value)| (name.to_owned(), value.to_owned()));
        of_kafka.chain([("min.insync.replicas".to_owned(), least.to_string())]).collect()
    }
}
