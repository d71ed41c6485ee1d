//! Drives batches of moves and their throttle, for a cluster's brokers and for a topic's factor alike.
//!
//!     no batch ──► throttle on, reassign ──► copying ──► throttle off ──► no batch
//!                                             │   ▲
//!                              cancel ◄───────┘   └── change the rate
//!
//! Everything but starting a batch is a repair, so that no window or approval keeps a throttle in place.

use brokerkeeper_core::plan::{Change, Grouping, Hold, Impact, Step, StepKind};
use brokerkeeper_core::text::some_of;
use bytesize::ByteSize;
use serde::Serialize;

use super::calls::{Call, Settings, Write};
use super::throttle::Marks;
use super::work::Work;
use super::{BrokerState, Reassignment, progress};
use crate::msk::broker_access::BrokerAccess;

/// Builds the step that moves partitions. It follows a second look, and is held as a restart is.
pub fn moving_step(title: impl Into<String>, thing: impl Serialize) -> Step {
    let step = Step::new(title, "AlterPartitionReassignments", Impact::Restart, thing, Vec::new());
    Step { kind: StepKind::Move, ..step.confirmed_after_lag(true) }
}

/// What the brokers are doing about moves.
pub enum Phase<'a> {
    NoBatch,
    Copying(Vec<&'a Reassignment>),
    /// Somebody else is reassigning these topics. That holds us back too, since it may rely on our rates.
    OthersCopying(Vec<&'a String>),
}

pub struct Driver<'a> {
    pub access: BrokerAccess,
    pub broker_state: &'a BrokerState,
    pub marks: Marks<'a>,
    /// The cluster's tag records these rates as ours.
    pub rates: Vec<u64>,
    /// The manifest asks for this rate, in bytes per second.
    pub wanted_rate: u64,
}

impl Driver<'_> {
    pub fn rate(&self) -> u64 {
        self.broker_state.rate_for(self.wanted_rate, &self.rates)
    }

    pub fn phase(&self) -> Phase<'_> {
        let is_ours = |one: &&Reassignment| self.broker_state.throttles.is_our_move(self.marks, &self.rates, one);
        let (ours, others): (Vec<_>, Vec<_>) = self.broker_state.reassignments.iter().partition(is_ours);
        let mut topics: Vec<_> = others.into_iter().map(|one| &one.topic).collect();
        topics.dedup();
        match (ours.is_empty(), topics.is_empty()) {
            (false, _) => Phase::Copying(ours),
            (true, false) => Phase::OthersCopying(topics),
            (true, true) => Phase::NoBatch,
        }
    }

    /// Returns a hold while any reassignment runs.
    pub fn while_reassigning(&self) -> Option<Hold> {
        let BrokerState { throttles, reassignments, .. } = self.broker_state;
        let is_marked = |one: &Reassignment| {
            [Marks::Cluster, Marks::Topic(&one.topic)]
                .iter()
                .any(|marks| throttles.is_marked(*marks, &one.topic, one.index))
        };
        let whose = if reassignments.iter().all(is_marked) { "brokerkeeper's own" } else { "somebody else's" };
        let others = |topics: &[&String]| format!("{whose} reassignment of {} to end", some_of(topics));
        match (self.phase(), self.marks) {
            (Phase::NoBatch, _) => None,
            (Phase::Copying(ours), _) => Some(Hold::Pending(progress(&ours, self.rate()))),
            (Phase::OthersCopying(topics), Marks::Cluster) => Some(Hold::for_recovery(others(&topics))),
            // The reassignment is usually another topic's batch, after which this topic has its turn.
            (Phase::OthersCopying(topics), Marks::Topic(_)) => Some(Hold::Pending(others(&topics))),
        }
    }

    fn repair(&self, title: &str, call: &'static str, changes: Vec<Change>, write: Write) -> Step {
        let step = match self.marks {
            Marks::Cluster => Step::new(title, call, Impact::Repair, (&self.access.arn, title), changes),
            Marks::Topic(topic) => Step::new(title, call, Impact::Repair, ((&self.access.arn, topic), title), changes),
        };
        step.bookkeeping().sending(Some(Call { access: self.access.clone(), write }))
    }

    /// Cancels unwanted moves, so Kafka restores the old replicas. One that would lose records runs to its end.
    pub fn cancel(&self, is_unwanted: impl Fn(&Reassignment) -> bool) -> Option<Step> {
        let is_safe = |one: &Reassignment| {
            self.broker_state
                .layout
                .partition(&one.topic, one.index)
                .is_some_and(|partition| partition.survives_without(&one.adding))
        };
        let Phase::Copying(ours) = self.phase() else { return None };
        let unwanted = ours.into_iter().filter(|one| is_unwanted(one) && is_safe(one));
        let names: Vec<_> = unwanted.map(|one| (one.topic.as_str().into(), one.index)).collect();
        let changes = vec![Change::setting("partitions", names.len())];
        (!names.is_empty())
            .then(|| self.repair("Cancel the moves", "AlterPartitionReassignments", changes, Write::Cancel(names)))
    }

    pub fn rethrottle(&self) -> Option<Step> {
        let brokers = self.broker_state.throttles.setting_ours(&self.rates, Some(self.rate()));
        let changes = vec![Change::setting("bytes a second", ByteSize(self.rate()).to_string())];
        let settings = Some(Settings { brokers, topics: Vec::new() })
            .filter(|all| matches!(self.phase(), Phase::Copying(_)) && !all.is_empty())?;
        Some(self.repair("Change the throttle", "IncrementalAlterConfigs", changes, Write::Configure(settings)))
    }

    /// Returns the step that removes our throttle, which is due after every batch.
    pub fn unthrottle(&self) -> Option<Step> {
        let settings =
            Some(self.broker_state.throttles.taking_off(self.marks, &self.rates)).filter(|all| !all.is_empty())?;
        let step =
            self.repair("Remove the throttle", "IncrementalAlterConfigs", Vec::new(), Write::Configure(settings));
        Some(step.held(self.while_reassigning()))
    }

    /// Makes a step send the next batch of its work.
    pub fn batch(&self, step: Step, work: &Work) -> Step {
        let (batch, write) = work.next_batch(&self.broker_state.throttles, self.marks, self.rate());
        let step =
            Step { changes: [step.changes.clone(), work.changes()].concat(), ..step }.grouped(Grouping::Batch(batch));
        step.taking(work.estimate(self.rate())).sending(Some(Call { access: self.access.clone(), write }))
    }
}

#[cfg(test)]
mod tests {
    use brokerkeeper_core::plan::Key;

    use super::super::layout::{Layout, Partition};
    use super::super::throttle::{LISTS, RATES, Throttles};
    use super::*;

    /// Of a move from brokers 1 and 2 to 3 and 4.
    fn is_cancelled(in_sync: &[i32]) -> bool {
        let (topic, replicas, in_sync) = ("events".into(), vec![3, 4, 1, 2], in_sync.to_vec());
        let partition = Partition { topic, index: 0, replicas, leader: in_sync[0], in_sync, size: 9 };
        let running = Reassignment {
            topic: "events".into(),
            index: 0,
            adding: vec![3, 4],
            removing: vec![1, 2],
            left_to_copy: 9,
        };
        let broker_state = BrokerState {
            layout: Layout::new(Vec::new(), vec![partition]),
            reassignments: vec![running],
            throttles: Throttles {
                rates: [((4, RATES[0]), 7)].into(),
                lists: [(("events".into(), LISTS[0]), "*".into())].into(),
            },
            silent_brokers: Vec::new(),
            hidden_topics: Vec::new(),
            may_alter: true,
        };
        let access = BrokerAccess { arn: "arn".into(), login: None, epoch: Key::of(0) };
        Driver { access, broker_state: &broker_state, marks: Marks::Cluster, rates: vec![7], wanted_rate: 7 }
            .cancel(|_| true)
            .is_some()
    }

    #[test]
    fn a_move_is_cancelled_only_while_an_old_replica_is_in_sync() {
        assert!(is_cancelled(&[2, 3]) && !is_cancelled(&[3]));
    }
}
