//! What is inside a cluster. It is a model, or with `--boot-kafka` a mirror of real brokers.

mod acls;
mod admin;
mod answers;
mod certificates;
mod configs;
mod copying;
mod door;
mod frames;
mod log;
mod mixed;
mod model;
mod quotas;
mod real;
mod sasl;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

pub use certificates::Certificates;
pub use configs::Setting;
pub use door::{Door, Entrance, Host, Listener};
pub use real::{Process, Real, Wanted};

use crate::world::after;

pub type Configs = BTreeMap<String, String>;
pub type Topics = BTreeMap<String, Topic>;

/// How long a broker has to be empty before MSK removes it.
const EMPTY_FOR: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct Kafka {
    pub brokers: BTreeMap<i32, Broker>,
    pub topics: Topics,
    pub setting: Setting,
    acls: BTreeSet<acls::Acl>,
    quotas: quotas::Quotas,
    /// The consumer groups and the transactional ids that clients have used.
    pub groups: BTreeSet<String>,
    pub transactions: BTreeSet<String>,
    /// All members have left these groups.
    pub empty_groups: BTreeSet<String>,
    /// A reassignment may be running. Otherwise time changes nothing.
    is_copying: bool,
    /// Somebody has asked for its addresses, or it has had a topic. Until then it takes up no port.
    pub is_wanted: bool,
    /// Express brokers move partitions themselves, and refuse reassignments.
    pub is_rebalancing: bool,
    pub doors: BTreeMap<(i32, Listener), Door>,
    pub real: Option<Real>,
    /// How often the brokers have been restarted.
    pub rolls: u32,
    settled_at: Timestamp,
    /// What AWS's topic calls show, and until when.
    shown: Option<(Timestamp, Topics)>,
}

#[derive(Default)]
pub struct Broker {
    /// An index into the cluster's subnets.
    pub zone: usize,
    pub membership: Membership,
    pub stopped_at: Option<Timestamp>,
    /// This tells the two types apart while the cluster has both.
    pub is_express: bool,
    /// These security groups have been set on its interface.
    pub groups: Option<Vec<String>>,
    /// Until then, reads show these groups.
    pub earlier_groups: Option<(Timestamp, Vec<String>)>,
    configs: Configs,
    last_loaded: Option<Timestamp>,
    /// When it took each IAM login of the last second.
    logins: Vec<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Membership {
    #[default]
    Joining,
    Member,
    Leaving,
}

#[derive(Clone, Default)]
pub struct Topic {
    pub configs: Configs,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Default)]
pub struct Partition {
    /// While it is reassigned: the new ones, and then the old ones that go.
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    /// -1 for none.
    pub leader: i32,
    pub size: u64,
    pub log: log::Log,
    reassignment: Option<model::Reassignment>,
}

fn is_canary(topic: &str) -> bool {
    ["__amazon_msk_canary", "__amazon_msk_canary_state"].contains(&topic)
}

/// The broker of each replica that keeps it from being removed.
fn loaded(topics: &Topics) -> impl Iterator<Item = i32> {
    let partitions = topics.iter().filter(|(name, _)| !is_canary(name)).flat_map(|(_, topic)| &topic.partitions);
    partitions.flat_map(|partition| partition.replicas.iter().copied())
}

impl Kafka {
    pub fn settle(&mut self, now: Timestamp) {
        let elapsed = now.duration_since(std::mem::replace(&mut self.settled_at, now));
        match &self.real {
            Some(real) => {
                self.topics = real.topics();
                self.note_loaded(now);
            }
            None => self.copy_for(elapsed.try_into().unwrap_or_default(), now),
        }
    }

    fn note_loaded(&mut self, at: Timestamp) {
        for id in loaded(&self.topics) {
            self.brokers.entry(id).and_modify(|broker| broker.last_loaded = Some(at));
        }
    }

    /// As of up to `lag` ago.
    pub fn shown_topics(&mut self, now: Timestamp, lag: Duration) -> &Topics {
        if lag.is_zero() {
            return &self.topics;
        }
        self.shown.take_if(|(until, _)| *until <= now);
        &self.shown.get_or_insert_with(|| (after(now, lag), self.topics.clone())).1
    }

    /// Counts an IAM login, unless the broker has had all that it takes in a second.
    fn admits_login(&mut self, broker: i32, now: Timestamp) -> bool {
        let most = if self.setting.is_smallest { 4 } else { 100 };
        let Some(Broker { logins, .. }) = self.brokers.get_mut(&broker) else { return false };
        logins.retain(|at| after(*at, Duration::from_secs(1)) > now);
        let has_room = logins.len() < most;
        logins.extend(has_room.then_some(now));
        has_room
    }

    pub fn members(&self) -> impl Iterator<Item = (i32, &Broker)> {
        self.brokers
            .iter()
            .map(|(id, broker)| (*id, broker))
            .filter(|(_, broker)| broker.membership != Membership::Joining)
    }

    pub fn most_replicas(&self) -> u64 {
        let mut counts = BTreeMap::<i32, u64>::new();
        let partitions = self.topics.values().flat_map(|topic| &topic.partitions);
        partitions.flat_map(|partition| &partition.replicas).for_each(|id| *counts.entry(*id).or_default() += 1);
        counts.into_values().max().unwrap_or(0)
    }

    /// One in each zone that has been empty for long enough, if every zone has one.
    pub fn removable(&self, zones: usize, now: Timestamp) -> Option<Vec<i32>> {
        let drains_itself = self.is_rebalancing && self.real.is_none();
        let loaded: BTreeSet<i32> = loaded(&self.topics).collect();
        let is_empty = |id: &i32, broker: &Broker| {
            drains_itself || (!loaded.contains(id) && broker.last_loaded.is_none_or(|at| after(at, EMPTY_FOR) <= now))
        };
        let last_of = |zone| self.members().filter(|(id, broker)| broker.zone == zone && is_empty(id, broker)).last();
        (0..zones).map(|zone| last_of(zone).map(|(id, _)| id)).collect()
    }

    /// The start of a create or an update, which ends with so many brokers.
    pub fn begin(&mut self, count: usize, zones: usize, now: Timestamp) {
        let leaving = self.removable(zones, now).filter(|_| count < self.brokers.len());
        for id in leaving.into_iter().flatten() {
            self.brokers.entry(id).and_modify(|broker| broker.membership = Membership::Leaving);
        }
        while self.brokers.len() < count {
            let id = self.brokers.last_key_value().map_or(1, |(last, _)| last + 1);
            self.brokers.insert(id, Broker { zone: self.brokers.len() % zones.max(1), ..Broker::default() });
        }
    }

    pub fn end(&mut self, has_succeeded: bool) {
        let gone = if has_succeeded { Membership::Leaving } else { Membership::Joining };
        let has_resized = self.brokers.values().any(|broker| broker.membership != Membership::Member);
        self.brokers.retain(|_, broker| broker.membership != gone);
        self.brokers.values_mut().for_each(|broker| broker.membership = Membership::Member);
        self.doors.retain(|(id, _), _| self.brokers.contains_key(id));
        if has_resized && self.real.is_none() {
            self.place_anew(|topic, is_rebalancing| is_rebalancing || is_canary(topic));
        }
    }
}
