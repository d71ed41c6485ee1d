//! What a cluster lets its topics do, and what they inherit from it. From the MSK Developer Guide.

use std::sync::Arc;

use brokerkeeper_core::resource::{Peers, Resource};

use super::configs::{self, Configs, MIN_IN_SYNC};
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::{KafkaVersion, StorageMode};
use crate::msk::cluster::{self, Cluster, Form};
use crate::msk::configuration::{self, Properties};

const DAY: &str = "86400000";
pub const UNCLEAN: &str = "unclean.leader.election.enable";

/// Maps a topic config to the broker properties that it inherits from, by precedence, each with its unit.
#[rustfmt::skip]
const FALLBACKS: &[(&str, &[(&str, i64)])] = &[
    ("cleanup.policy", &[("log.cleanup.policy", 1)]),
    ("compression.type", &[("compression.type", 1)]),
    ("delete.retention.ms", &[("log.cleaner.delete.retention.ms", 1)]),
    ("flush.messages", &[("log.flush.interval.messages", 1)]),
    ("flush.ms", &[("log.flush.interval.ms", 1)]),
    ("max.compaction.lag.ms", &[("log.cleaner.max.compaction.lag.ms", 1)]),
    ("max.message.bytes", &[("message.max.bytes", 1)]),
    ("message.timestamp.after.max.ms", &[("log.message.timestamp.after.max.ms", 1)]),
    ("message.timestamp.before.max.ms", &[("log.message.timestamp.before.max.ms", 1)]),
    ("message.timestamp.difference.max.ms", &[("log.message.timestamp.difference.max.ms", 1)]),
    ("message.timestamp.type", &[("log.message.timestamp.type", 1)]),
    ("min.cleanable.dirty.ratio", &[("log.cleaner.min.cleanable.ratio", 1)]),
    ("min.compaction.lag.ms", &[("log.cleaner.min.compaction.lag.ms", 1)]),
    (MIN_IN_SYNC, &[(MIN_IN_SYNC, 1)]),
    ("retention.bytes", &[("log.retention.bytes", 1)]),
    ("retention.ms", &[("log.retention.ms", 1), ("log.retention.minutes", 60_000), ("log.retention.hours", 3_600_000)]),
    ("segment.bytes", &[("log.segment.bytes", 1)]),
    ("segment.ms", &[("log.roll.ms", 1), ("log.roll.hours", 3_600_000)]),
    (UNCLEAN, &[(UNCLEAN, 1)]),
];

const ON_EXPRESS: [&str; 11] = [
    "cleanup.policy",
    "compression.type",
    "delete.retention.ms",
    "max.compaction.lag.ms",
    "max.message.bytes",
    "message.timestamp.after.max.ms",
    "message.timestamp.before.max.ms",
    "message.timestamp.type",
    "min.compaction.lag.ms",
    "retention.bytes",
    "retention.ms",
];
/// A serverless topic may set these configs, but the first only when it is created.
const ON_SERVERLESS: [&str; 7] = [
    "cleanup.policy",
    "compression.type",
    "max.message.bytes",
    "message.timestamp.difference.max.ms",
    "message.timestamp.type",
    "retention.bytes",
    "retention.ms",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Brokers {
    #[default]
    Standard,
    Express,
    Serverless,
}

/// The facts about a cluster that topic rules need. One that is `None` or missing is unknown, and breaks no rule.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub brokers: Brokers,
    pub count: Option<u32>,
    pub version: Option<KafkaVersion>,
    pub is_tiered: Option<bool>,
    /// A topic gets these values unless it sets its own. They are in their [`configs::plain`] form.
    pub inherited: Configs,
}

/// Returns what topics inherit: Kafka's defaults, overridden by MSK's and then by the cluster's configuration.
pub fn inherited(cluster: &Settings, properties: Option<&Properties>) -> Configs {
    let (mut all, is_tiered) = (configs::kafka_defaults(), cluster.storage_mode == StorageMode::Tiered);
    let mut set = |name: &str, value: &str| drop(all.insert(name.to_owned(), configs::plain(name, value)));
    if cluster.kafka_version.is_at_least(KAFKA_4) {
        set("message.timestamp.after.max.ms", "3600000");
    }
    if cluster.instance_type.is_express() {
        [(MIN_IN_SYNC, "2"), ("message.timestamp.before.max.ms", DAY), ("message.timestamp.after.max.ms", DAY)]
            .into_iter()
            .for_each(|(name, value)| set(name, value));
    } else {
        set(MIN_IN_SYNC, if cluster.zones() >= 3 { "2" } else { "1" });
        if is_tiered { set("segment.bytes", "134217728") } else { set(UNCLEAN, "true") }
    }
    for (name, fallbacks) in FALLBACKS {
        let Some((value, unit)) = fallbacks.iter().find_map(|(from, unit)| Some((properties?.get(from)?, unit))) else {
            continue;
        };
        let scaled = value.parse::<i64>().ok().map(|number| number.saturating_mul(*unit).max(-1).to_string());
        set(name, scaled.as_deref().unwrap_or(value));
    }
    all
}

impl Profile {
    fn serverless() -> Self {
        let own = [(MIN_IN_SYNC, "2"), ("retention.bytes", "268435456000")]
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        Self {
            brokers: Brokers::Serverless,
            inherited: configs::laid_over(&configs::kafka_defaults(), &own.into()),
            ..Self::default()
        }
    }

    fn provisioned(settings: &Settings, inherited: Configs) -> Self {
        Self {
            brokers: if settings.instance_type.is_express() || settings.instance_type.is_mixed() {
                Brokers::Express
            } else {
                Brokers::Standard
            },
            count: Some(settings.brokers).filter(|count| *count > 0),
            version: Some(settings.kafka_version.clone()).filter(|version| !version.0.is_empty()),
            is_tiered: Some(settings.storage_mode == StorageMode::Tiered),
            inherited,
        }
    }

    /// Builds the current profile. `shown` is what the brokers say topics inherit, and overrides documented defaults.
    pub fn of(cluster: &cluster::Observed, properties: Option<&Properties>, shown: &Configs) -> Self {
        let mut profile = cluster
            .settings()
            .map_or_else(Self::serverless, |settings| Self::provisioned(settings, inherited(settings, properties)));
        profile.inherited.extend(configs::all_plain(shown));
        profile
    }

    /// Builds the profile that the cluster has once its manifest is applied. `now` is the profile of `found`.
    pub fn declared(cluster: &Cluster, found: Option<Arc<cluster::Observed>>, now: &Self, peers: &Peers) -> Self {
        let exists = found.is_some();
        let seen = cluster::Observation { cluster: found, ..Default::default() };
        let target = match (&cluster.form, cluster.start_and_target(&seen)) {
            (Form::Serverless(_), _) if !exists => return Self::serverless(),
            (_, Some((_, target))) if exists || !cluster.header().never_creates() => target,
            _ => return now.clone(),
        };
        let followed = cluster.follows.as_ref().and_then(|name| configuration::declared(peers, cluster.header(), name));
        let has_configuration = cluster.follows.is_some() || cluster.pinned_configuration().is_some();
        let inherited = match followed.and_then(|configuration| configuration.properties.as_ref()) {
            Some(properties) if exists => {
                let mut from_it = inherited(&target, Some(properties));
                let is_set = |name: &str| {
                    FALLBACKS
                        .iter()
                        .any(|(own, all)| *own == name && all.iter().any(|(from, _)| properties.get(from).is_some()))
                };
                from_it.retain(|name, _| is_set(name));
                configs::laid_over(&now.inherited, &from_it)
            }
            None if exists || has_configuration => now.inherited.clone(),
            properties => inherited(&target, properties),
        };
        Self::provisioned(&target, inherited)
    }

    /// Returns whether a topic may set this config itself.
    pub fn lets_set(&self, name: &str, is_new: bool) -> bool {
        match self.brokers {
            Brokers::Standard => true,
            Brokers::Express => ON_EXPRESS.contains(&name),
            Brokers::Serverless => ON_SERVERLESS[usize::from(!is_new)..].contains(&name),
        }
    }
}

pub const KAFKA_4: [u32; 3] = [4, 0, 0];
