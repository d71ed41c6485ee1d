//! The tags in which a cluster's planners keep state. They are stored in users' accounts, so they cannot change.
//!
//! A cluster can have seven tags for its owner and guards, one for `retry`, and nine of these. A manifest is sure to leave room for only
//! five, so each of these says when it fits, and those that matter least give way first.

use std::collections::BTreeSet;

use brokerkeeper_core::ownership::{MOST_DECLARED_TAGS, MOST_TAGS, TagChanges, Tags, free_tags};
use brokerkeeper_core::plan::{Chain, Key, Step};

use super::tags;

/// A hash of the topic's name follows this prefix.
pub const NEW_REPLICAS: &str = "brokerkeeper.dev/new-replicas.";
const MOST_TOPICS_AT_ONCE: usize = 3;
const KEPT_FOR_GUARDS: usize = MOST_TAGS - MOST_DECLARED_TAGS;

#[derive(Clone, Copy)]
pub enum StateTag<'a> {
    /// Partitions are being moved, for a change of the number of brokers.
    Moves,
    /// This holds the last value of the annotation `rebalance` that was acted on, and the number of rebalances.
    Rebalanced,
    /// This topic's replication factor is being changed.
    NewReplicas(&'a str),
    /// No listing shows a policy, so this marks the clusters to check for one after their manifests drop it.
    HadPolicy,
    /// This does the same for storage autoscaling.
    HadAutoscaling,
    /// The brokers' security groups have been changed, so MSK's description no longer shows them.
    SetGroups,
    /// The migration to Express brokers is ours, so a revert of the manifest takes it back.
    ExpressMigration,
}

impl StateTag<'_> {
    pub fn key(self) -> String {
        match self {
            Self::Moves => "brokerkeeper.dev/partition-moves".to_owned(),
            Self::Rebalanced => "brokerkeeper.dev/rebalanced".to_owned(),
            Self::NewReplicas(topic) => format!("{NEW_REPLICAS}{}", Key::of(topic)),
            Self::HadPolicy => "brokerkeeper.dev/had-policy".to_owned(),
            Self::HadAutoscaling => "brokerkeeper.dev/had-autoscaling".to_owned(),
            Self::SetGroups => "brokerkeeper.dev/set-security-groups".to_owned(),
            Self::ExpressMigration => "brokerkeeper.dev/express-migration".to_owned(),
        }
    }

    pub fn value(self, tags: &Tags) -> Option<&String> {
        tags.get(&self.key())
    }

    pub fn fits(self, tags: &Tags) -> bool {
        let has_room = match self {
            Self::Moves | Self::SetGroups | Self::ExpressMigration => free_tags(tags) > 0,
            Self::Rebalanced => free_tags(tags) > usize::from(Self::Moves.value(tags).is_none()),
            Self::NewReplicas(_) => {
                free_tags(tags) >= KEPT_FOR_GUARDS && new_replicas(tags).count() < MOST_TOPICS_AT_ONCE
            }
            Self::HadPolicy | Self::HadAutoscaling => free_tags(tags) > KEPT_FOR_GUARDS,
        };
        has_room || self.value(tags).is_some()
    }

    /// Returns the key and the value, if the tag fits and does not have that value yet.
    pub fn entry(self, tags: &Tags, value: &str) -> Option<(String, String)> {
        (self.fits(tags) && self.value(tags).is_none_or(|stored| stored != value))
            .then(|| (self.key(), value.to_owned()))
    }

    /// Returns the step that writes [`Self::entry`].
    pub fn step(self, arn: &str, tags: &Tags, value: &str) -> Option<Step> {
        tags::steps(arn, tags, &TagChanges::setting([self.entry(tags, value)?].into()), &mut Chain::default()).pop()
    }

    pub fn removal(self, arn: &str, tags: &Tags) -> Option<Step> {
        let mut changes = TagChanges::setting(Tags::new());
        changes.remove.extend(self.value(tags).map(|_| self.key()));
        tags::steps(arn, tags, &changes, &mut Chain::default()).pop()
    }
}

/// Returns the keys of the [`StateTag::NewReplicas`] of all topics.
pub fn new_replicas(tags: &Tags) -> impl Iterator<Item = &String> {
    tags.keys().filter(|key| key.starts_with(NEW_REPLICAS))
}

/// Returns the security groups that [`StateTag::SetGroups`] lists.
pub fn groups_last_set(tags: &Tags) -> Option<BTreeSet<String>> {
    let listed = StateTag::SetGroups.value(tags)?.split(' ').filter(|word| word.starts_with("sg-"));
    Some(listed.map(str::to_owned).collect::<BTreeSet<_>>()).filter(|groups| !groups.is_empty())
}
