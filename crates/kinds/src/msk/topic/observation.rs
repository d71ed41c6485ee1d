//! What a topic's planner is told.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::collision_key;
use super::configs::Configs;
use crate::msk::cluster;
use crate::msk::configuration::Properties;
use crate::msk::contents::record::Record;
use crate::msk::link::Host;
use crate::msk::optional_read::OptionalRead;
use crate::msk::partitions::BrokerState;

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub partitions: u32,
    /// The fewest and the most replicas of any partition, without those that a reassignment is adding.
    pub factors: [u32; 2],
    /// AWS's word for work that has not ended.
    pub transition: Option<String>,
    /// From the brokers, those that it sets itself. AWS gives the inherited ones too, and does not tell them apart.
    pub configs: Configs,
}

impl Observed {
    /// The number of replicas that is furthest from the wanted one.
    pub fn factor_beside(&self, wanted: Option<u32>) -> u32 {
        let [fewest, most] = self.factors;
        if wanted.is_some_and(|wanted| most.abs_diff(wanted) > fewest.abs_diff(wanted)) { most } else { fewest }
    }
}

/// A cluster's topics as its brokers have them.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// `None` for one that the login may not read, and that may or may not exist.
    pub topics: BTreeMap<String, Option<Observed>>,
    /// Each value that some topic inherits. The brokers show no other.
    pub inherited: Configs,
    by_collision_key: HashMap<String, String>,
}

impl Snapshot {
    pub fn new(topics: BTreeMap<String, Option<Observed>>, inherited: Configs) -> Self {
        let by_collision_key = topics.keys().map(|name| (collision_key(name), name.clone())).collect();
        Self { topics, inherited, by_collision_key }
    }

    pub fn colliding_with(&self, name: &str) -> Option<&String> {
        self.by_collision_key.get(&collision_key(name)).filter(|other| *other != name)
    }
}

/// How the topic was read, which is also how it is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Route {
    /// The cluster is not up yet, or is busy and can only be asked through AWS.
    #[default]
    None,
    Kafka,
    /// With why the brokers cannot be asked, in whole sentences.
    Aws(String),
}

pub struct Observation<'a> {
    pub host: Host<'a>,
    pub record: Arc<Record>,
    pub route: Route,
    pub topic: Option<Observed>,
    /// An existing topic whose name differs only in dots and underscores.
    pub colliding: Option<String>,
    /// As in [`Snapshot`].
    pub inherited: Configs,
    /// Of the configuration that the cluster runs.
    pub properties: Option<Properties>,
    pub broker_state: OptionalRead<BrokerState>,
}

impl<'a> Observation<'a> {
    pub fn of(host: Host<'a>) -> Self {
        let (record, route, inherited, broker_state) = Default::default();
        Self { host, record, route, topic: None, colliding: None, inherited, properties: None, broker_state }
    }

    /// Takes what a listing of the whole cluster says of one topic.
    pub fn take_from(&mut self, all: &Snapshot, name: &str, route: Route) {
        (self.route, self.topic) = (route, all.topics.get(name).cloned().flatten());
        self.colliding = all.colliding_with(name).cloned();
        self.inherited.extend(all.inherited.clone());
    }
}

pub fn has_topic_calls(cluster: &cluster::Observed) -> bool {
    cluster.settings().is_some_and(|settings| settings.kafka_version.is_at_least([3, 6, 0]))
}
