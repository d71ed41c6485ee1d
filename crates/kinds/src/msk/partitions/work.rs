//! What is left to move, how long that takes, and which batch of it goes next.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Change, Estimate, Key};
use bytesize::ByteSize;

use super::calls::{Batch, Reassign, Settings, Write};
use super::mover::{self, Move};
use super::throttle::{Marks, Throttles};
use super::{BrokerId, Layout, Partition};

/// A change of leader copies nothing and clients follow it within one request, so these batches are large.
const LEADERS_AT_ONCE: usize = 200;
/// Each batch also takes time for the second look, the poll that sees its end, and removing the throttle.
const SECONDS_AROUND_A_BATCH: u64 = 45;

pub struct Work<'a> {
    layout: &'a Layout,
    copies: Vec<Move>,
    reorders: Vec<Move>,
    elections: Vec<&'a Partition>,
}

impl<'a> Work<'a> {
    pub fn of(layout: &'a Layout, leaving: &[BrokerId]) -> Self {
        let moves = mover::even_out(layout, leaving);
        let (copies, reorders) = moves.into_iter().partition(|one| one.adding(layout).next().is_some());
        let can_lead = |partition: &&Partition| {
            partition
                .replicas
                .first()
                .is_some_and(|first| *first != partition.leader && partition.in_sync.contains(first))
        };
        Self { layout, copies, reorders, elections: layout.partitions.iter().filter(can_lead).collect() }
    }

    /// Returns the work that gives each partition of one topic `factor` replicas.
    pub fn of_factor(layout: &'a Layout, topic: &str, factor: usize) -> Self {
        Self { layout, copies: mover::set_factor(layout, topic, factor), reorders: Vec::new(), elections: Vec::new() }
    }

    pub fn is_done(&self) -> bool {
        self.copies.is_empty() && self.reorders.is_empty() && self.elections.is_empty()
    }

    fn partition(&self, one: &Move) -> &Partition {
        &self.layout.partitions[one.partition]
    }

    pub fn bytes(&self) -> u64 {
        self.copies.iter().map(|one| self.partition(one).size * one.adding(self.layout).count() as u64).sum()
    }

    /// Returns the bytes on the fullest of the brokers that gain replicas, once all moves are done.
    pub fn fullest_taker(&self) -> u64 {
        let mut replicas: Vec<_> = self.layout.partitions.iter().map(|partition| &partition.replicas).collect();
        self.copies.iter().for_each(|one| replicas[one.partition] = &one.replicas);
        let mut takers: BTreeMap<_, _> =
            self.copies.iter().flat_map(|one| one.adding(self.layout)).map(|id| (id, 0)).collect();
        for (partition, replicas) in self.layout.partitions.iter().zip(replicas) {
            for id in replicas {
                takers.entry(*id).and_modify(|bytes| *bytes += partition.size);
            }
        }
        takers.into_values().max().unwrap_or_default()
    }

    pub fn changes(&self) -> Vec<Change> {
        if self.copies.is_empty() {
            let leaders = if self.reorders.is_empty() { self.elections.len() } else { self.reorders.len() };
            return vec![Change::setting("leaders to change", leaders)];
        }
        vec![
            Change::setting("partitions to move", self.copies.len()),
            Change::setting("bytes to copy", ByteSize(self.bytes()).to_string()),
        ]
    }

    /// Estimates the whole duration. Each batch lasts as long as its busiest broker sends or receives.
    pub fn estimate(&self, rate: u64) -> Estimate {
        let seconds_of = |batch: &[Move]| {
            let mut traffic = BTreeMap::<_, u64>::new();
            for one in batch {
                let partition = self.partition(one);
                let ends = one.adding(self.layout).flat_map(|to| [("out", partition.leader), ("in", to)]);
                ends.for_each(|end| *traffic.entry(end).or_default() += partition.size);
            }
            traffic.into_values().max().unwrap_or_default().div_ceil(rate.max(1)) + SECONDS_AROUND_A_BATCH
        };
        let leaders =
            2 * self.reorders.len().div_ceil(LEADERS_AT_ONCE) + self.elections.len().div_ceil(LEADERS_AT_ONCE);
        let seconds = self.copies.chunks(PARTITIONS_AT_ONCE).map(seconds_of).sum::<u64>()
            + leaders as u64 * SECONDS_AROUND_A_BATCH;
        Estimate { seconds: seconds.try_into().unwrap_or(u32::MAX), ..Estimate::ONE_CALL }
    }

    /// Returns the next batch, with a key that tells it from every other batch.
    pub fn next_batch(&self, throttles: &Throttles, marks: Marks, rate: u64) -> (Key, Write) {
        let first = |moves: &[Move], most: usize| -> Batch {
            moves.iter().take(most).map(|one| Reassign::of(self.partition(one), &one.replicas)).collect()
        };
        if !self.copies.is_empty() {
            let batch = first(&self.copies, PARTITIONS_AT_ONCE);
            (Key::of(&batch), Write::Reassign(throttles.putting_on(marks, &batch, rate), batch))
        } else if !self.reorders.is_empty() {
            let batch = first(&self.reorders, LEADERS_AT_ONCE);
            (Key::of(&batch), Write::Reassign(Settings::default(), batch))
        } else {
            let due = || self.elections.iter().take(LEADERS_AT_ONCE);
            let key = Key::of(due().map(|one| (&*one.topic, one.index, &one.replicas)).collect::<Vec<_>>());
            (key, Write::Elect(due().map(|one| (one.topic.clone(), one.index)).collect()))
        }
    }
}

/// AWS advises reassigning at most this many partitions in one call.
pub const PARTITIONS_AT_ONCE: usize = 10;
