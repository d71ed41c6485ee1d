//! The batch that is running, and its throttle. These steps are repairs, so that no window or approval keeps a
//! throttle in place.

use brokerkeeper_core::plan::{Change, Hold, Impact, Step};
use brokerkeeper_core::text::some_of;
use bytesize::ByteSize;
use serde_json::Value;

use super::Job;
use crate::msk::partitions::calls::{Settings, Write};
use crate::msk::partitions::{BrokerId, Reassignment, progress};

impl Job<'_> {
    fn reassignments(&self, are_ours: bool) -> Vec<&Reassignment> {
        let Some(inside) = self.inside() else { return Vec::new() };
        let is_ours = |one: &Reassignment| self.record.is_open() && inside.throttles.is_our_move(&one.topic, one.index);
        inside.reassignments.iter().filter(|one| is_ours(one) == are_ours).collect()
    }

    pub(super) fn is_copying(&self) -> bool {
        !self.reassignments(true).is_empty()
    }

    pub(super) fn progress(&self) -> String {
        progress(&self.reassignments(true), self.rate())
    }

    pub(super) fn while_others_reassign(&self) -> Option<Hold> {
        let mut topics: Vec<_> = self.reassignments(false).into_iter().map(|one| &one.topic).collect();
        topics.dedup();
        (!topics.is_empty())
            .then(|| Hold::for_recovery(format!("somebody else's reassignment of {} to end", some_of(&topics))))
    }

    fn repair(&self, title: &str, call: &'static str, changes: Vec<Change>, write: Write) -> Step {
        let step = Step::new(title, call, Impact::Repair, (&self.found.arn, title), changes);
        Step { is_bookkeeping: true, ..step }.sending(Some(self.call(write)))
    }

    /// Of the copies that the manifest no longer wants. Kafka then goes back to the replicas that it had.
    pub(super) fn cancel(&self, leaving: &[BrokerId]) -> Option<Step> {
        let is_unwanted = |one: &&Reassignment| !self.is_managed || one.adding.iter().any(|id| leaving.contains(id));
        let unwanted = self.reassignments(true).into_iter().filter(is_unwanted);
        let names: Vec<_> = unwanted.map(|one| (one.topic.as_str().into(), one.index)).collect();
        let changes = vec![Change::new("partitions", Value::Null, names.len())];
        (!names.is_empty())
            .then(|| self.repair("Cancel the moves", "AlterPartitionReassignments", changes, Write::Cancel(names)))
    }

    pub(super) fn rethrottle(&self) -> Option<Step> {
        let brokers = self
            .inside()
            .filter(|_| self.is_copying() && self.is_managed)?
            .throttles
            .setting_ours(&self.record.rates, Some(self.rate()));
        let changes = vec![Change::new("bytes a second", Value::Null, ByteSize(self.rate()).to_string())];
        let settings = Some(Settings { brokers, topics: Vec::new() }).filter(|settings| !settings.is_empty())?;
        Some(self.repair("Change the throttle", "IncrementalAlterConfigs", changes, Write::Configure(settings)))
    }

    /// After every batch. Somebody else's reassignment may have come to rely on our rates.
    pub(super) fn unthrottle(&self) -> Option<Step> {
        let settings = self.inside().filter(|_| self.record.is_open())?.throttles.taking_off(&self.record.rates);
        let hold = self.is_copying().then(|| Hold::Pending(self.progress())).or_else(|| self.while_others_reassign());
        let step = |settings| {
            self.repair("Remove the throttle", "IncrementalAlterConfigs", Vec::new(), Write::Configure(settings))
        };
        Some(settings).filter(|settings| !settings.is_empty()).map(|settings| step(settings).held(hold))
    }
}
