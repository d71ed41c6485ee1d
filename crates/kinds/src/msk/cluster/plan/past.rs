//! Derives estimates, failures and current activity from a cluster's operations.

use brokerkeeper_core::plan::{self, Activity, Estimate, Health};
use brokerkeeper_core::resource::Header;
use jiff::Timestamp;

use crate::msk::cluster::model::express::TopicMove;
use crate::msk::cluster::model::observation::{Observation, PastOperation};
use crate::msk::cluster::model::observed::Observed;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::{InstanceType, KafkaVersion};
use crate::msk::cluster::order::rules::{Operation, Transition};
use crate::msk::cluster::order::search::differing;
use crate::msk::retry::Retry;

pub const CREATE: Estimate = Estimate::minutes(30);
pub const DELETE: Estimate = Estimate::minutes(10);
const MIGRATION: Estimate = Estimate::minutes(180);

impl PastOperation {
    fn is_harmless(&self) -> bool {
        !self.changes.is_empty()
            && self.changes.iter().all(|done| matches!(done, Operation::Volumes | Operation::AddBrokers))
    }

    /// Returns whether it added the Express brokers of a migration, or removed either set.
    pub fn is_of_mixed_brokers(&self) -> bool {
        let mut values = self.record.changes.iter().flat_map(|change| [&change.from, &change.to]);
        values.any(|value| value.as_str().is_some_and(|text| InstanceType(text.to_owned()).halves().is_some()))
    }

    /// Returns the change that decides the duration. An upgrade that includes a configuration counts as an upgrade.
    fn main_change(&self) -> Option<Operation> {
        self.changes
            .contains(&Operation::KafkaVersion)
            .then_some(Operation::KafkaVersion)
            .or(self.changes.first().copied())
    }
}

/// Returns an operation's typical duration in seconds, and whether that is for each broker.
fn typical(operation: Operation) -> (u32, bool) {
    match operation {
        Operation::InstanceType => (750, true),
        Operation::KafkaVersion | Operation::Configuration | Operation::Security | Operation::Tiering => (600, true),
        Operation::Connectivity => (2700, false),
        Operation::AddBrokers | Operation::RemoveBrokers => (1800, false),
        Operation::Volumes | Operation::Monitoring | Operation::ZookeeperAccess => (600, false),
        Operation::Rebalancing => (120, false),
    }
}

/// These methods rely on `operations` being sorted newest first.
impl Observation {
    fn brokers(&self) -> u32 {
        self.cluster.as_deref().and_then(Observed::settings).map_or(0, |settings| settings.brokers)
    }

    pub fn estimate(&self, operation: Operation, step: Transition) -> Estimate {
        if step.migrates() { MIGRATION } else { self.estimate_with(operation, step.before.brokers) }
    }

    fn estimate_with(&self, operation: Operation, brokers: u32) -> Estimate {
        let (seconds, is_rolling) = typical(operation);
        let scaled =
            |seconds: u32, from: u32| if is_rolling { seconds.saturating_mul(brokers) / from.max(1) } else { seconds };
        let mut brokers_then = self.brokers();
        let samples = self.operations.iter().filter(|past| past.has_completed).filter_map(|past| {
            brokers_then = past.brokers_before.unwrap_or(brokers_then);
            Some(scaled(past.record.seconds().filter(|_| past.main_change() == Some(operation))?, brokers_then))
        });
        Estimate { seconds: scaled(seconds, 1), ..Estimate::ONE_CALL }.unless_known_from(samples)
    }

    pub fn activity(&self, now: Timestamp) -> Option<Activity> {
        let found = self.cluster.as_ref().filter(|_| self.busy().is_some())?;
        let restart = || self.estimate_with(Operation::Configuration, self.brokers().max(1));
        let running = self.operations.first().filter(|newest| newest.record.ended.is_none() && !newest.has_completed);
        Some(match (found.state.as_str(), running.and_then(|running| Some((running, running.record.started?)))) {
            ("CREATING", _) if let Some(created) = found.created => Activity::new(&found.state, created, CREATE),
            ("DELETING", _) => Activity::first_seen(&found.state, now, DELETE),
            (_, None) => Activity::first_seen(&found.state, now, restart()),
            (_, Some((running, started))) => {
                let known = running.main_change().map(|operation| self.estimate_with(operation, self.brokers()));
                let migrates = running.record.changes.iter().any(|change| {
                    let is_kraft = |version: &serde_json::Value| {
                        version.as_str().map(|text| KafkaVersion(text.to_owned()).is_kraft())
                    };
                    (is_kraft(&change.from), is_kraft(&change.to)) == (Some(false), Some(true))
                });
                let estimate =
                    if migrates || running.is_of_mixed_brokers() { MIGRATION } else { known.unwrap_or_else(restart) };
                Activity {
                    steps: running.record.steps.clone(),
                    is_harmless: running.is_harmless(),
                    ..Activity::new(&running.record.r#type, started, estimate)
                }
            }
        })
    }

    pub fn health(&self) -> Health {
        let Some(found) = &self.cluster else { return Health::Well };
        let is_moving_topics =
            self.migration.mixed.value().is_some_and(|mixed| mixed.moves.iter().any(TopicMove::is_running));
        match found.state.as_str() {
            "HEALING" => Health::Sick("is HEALING"),
            "UPDATING" | "REBOOTING_BROKER" => Health::Disrupted,
            _ if self.running_operation.is_some() || is_moving_topics => Health::Disrupted,
            _ if found.asked_action.as_deref() == Some("CRITICAL_ACTION_REQUIRED") => {
                Health::Sick("has the status CRITICAL_ACTION_REQUIRED")
            }
            _ => Health::Well,
        }
    }

    pub fn disrupted_at(&self) -> Option<Timestamp> {
        let ends = self.operations.iter().filter(|past| !past.is_harmless()).filter_map(|past| past.record.ended);
        // AWS's times were truncated to the second, so this rounds up.
        ends.max()?.checked_add(jiff::SignedDuration::from_secs(1)).ok()
    }

    pub(crate) fn retry<'a>(&'a self, header: &'a Header) -> Option<Retry<'a>> {
        let moves = self.migration.mixed.value().into_iter().flat_map(|mixed| &mixed.moves).map(|one| &one.record);
        let found = self.cluster.as_ref()?;
        let mut operations = Vec::from_iter(moves.chain(self.operations.iter().map(|past| &past.record)));
        operations.sort_by_key(|operation| std::cmp::Reverse(operation.started));
        Some(Retry { header, arn: &found.arn, tags: &found.tags, operations })
    }

    pub fn last_failure(&self) -> Option<&plan::Operation> {
        self.operations.iter().map(|past| &past.record).find(|record| record.error.is_some())
    }

    /// Returns the failed operation that tried this same change, unless one of its kind has completed since.
    pub fn failure_of(&self, start: &Settings, step: Transition) -> Option<&plan::Operation> {
        let is_this_step = |wanted: &Settings| {
            differing(start, wanted).eq(differing(step.before, step.after))
                && differing(step.before, step.after).all(|part| !part.differs(wanted, step.after))
        };
        let mut done_since = Vec::new();
        for past in &self.operations {
            if past.has_completed {
                done_since.extend(&past.changes);
            } else if past.failed_to_reach.as_deref().is_some_and(is_this_step) {
                return (!past.changes.iter().any(|change| done_since.contains(&change))).then_some(&past.record);
            }
        }
        None
    }
}
