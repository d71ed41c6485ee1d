//! A cluster that has both Standard and Express brokers.

use super::{Kafka, Membership};

/// MSK sets these on a topic that moves to Express brokers, unless the topic allows more.
const LIMITS_ON_TIMESTAMPS: [&str; 2] = ["message.timestamp.after.max.ms", "message.timestamp.before.max.ms"];
const DAY: i64 = 86_400_000;

impl Kafka {
    /// Makes the brokers that are joining Express brokers.
    pub fn join_as_express(&mut self) {
        self.brokers.values_mut().for_each(|broker| broker.is_express = broker.membership == Membership::Joining);
    }

    pub fn retire_type(&mut self, is_express: bool) {
        let leaving = self.brokers.values_mut().filter(|broker| broker.is_express == is_express);
        leaving.for_each(|broker| broker.membership = Membership::Leaving);
    }

    /// Returns the topics that have a replica on a broker of this type, without MSK's own.
    pub fn topics_on_type(&self, is_express: bool) -> Vec<String> {
        let is_of_type = |id: &i32| self.brokers.get(id).is_some_and(|broker| broker.is_express == is_express);
        let topics = self.topics.iter().filter(|(name, topic)| {
            !super::is_canary(name) && topic.partitions.iter().flat_map(|one| &one.replicas).any(is_of_type)
        });
        topics.map(|(name, _)| name.clone()).collect()
    }

    pub fn move_to_type(&mut self, name: &str, is_express: bool) {
        let ring = Vec::from_iter(self.members().filter(|(_, one)| one.is_express == is_express).map(|(id, _)| id));
        let Some(topic) = self.topics.get_mut(name) else { return };
        for (start, one) in topic.partitions.iter_mut().enumerate() {
            let replicas = ring.iter().copied().cycle().skip(start).take(one.replicas.len().min(ring.len()));
            (one.replicas, one.leader, one.reassignment) = (replicas.collect(), -1, None);
        }
        for limit in LIMITS_ON_TIMESTAMPS.iter().filter(|_| is_express) {
            let allowed = topic.configs.get(*limit).and_then(|value| value.parse().ok()).unwrap_or(DAY).max(DAY);
            topic.configs.insert((*limit).to_owned(), allowed.to_string());
        }
        self.settle_partitions();
    }
}
