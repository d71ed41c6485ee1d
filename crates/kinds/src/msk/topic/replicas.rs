//! A change of the replication factor, in throttled batches as a cluster's moves are.
//!
//! A tag on the cluster holds the throttle's rates from before the first is set until none is left. Without it, a
//! crash in the last batch would leave a throttle beside a topic that looks converged.

use std::collections::BTreeSet;

use brokerkeeper_core::admission;
use brokerkeeper_core::ownership::{MOST_DECLARED_TAGS, TagChanges};
use brokerkeeper_core::plan::{Chain, Change, Effect, Hold, Impact, Key, Refusal, Step};
use brokerkeeper_core::text::some_of;
use bytesize::{ByteSize, GIB};

use super::Topic;
use super::plan::{Observed, Planner};
use crate::msk::cluster::{self, FULLEST_DISK, has_moves};
use crate::msk::partitions::calls::{Call, Settings, Write};
use crate::msk::partitions::work::Work;
use crate::msk::partitions::{Inside, progress};
use crate::msk::tags;

/// Followed by a hash of the topic's name. It is stored in users' accounts, so it cannot change.
const TAG_PREFIX: &str = "brokerkeeper.dev/new-replicas.";
/// A cluster has room for few tags, and runs one batch at a time anyway.
const MOST_TOPICS_AT_ONCE: usize = 3;
const MOST_RATES: usize = 5;
const FIELD: &str = "spec.replicationFactor";

const COPIES: Effect = Effect::new("moves-partitions", "the new replicas are copied in throttled batches");
const DROPS: Effect = Effect::new("fewer-replicas", "its records outlive the loss of fewer brokers");

fn tag_of(topic: &Topic) -> String {
    format!("{TAG_PREFIX}{}", Key::of(&topic.name))
}

pub fn needs_brokers(topic: &Topic, cluster: &cluster::Observed, found: Option<&Observed>) -> bool {
    let differs = topic.factor.zip(found).is_some_and(|(factor, found)| factor != found.factor);
    cluster.settings().is_some() && !topic.header.read_only && (differs || cluster.tags.contains_key(&tag_of(topic)))
}

/// With no factor, only those that clear up.
pub(super) fn steps(planner: &Planner, factor: Option<u32>) -> Result<Vec<Step>, Refusal> {
    let Planner { topic, seen, .. } = planner;
    let Some(cluster) = seen.host.active() else { return Ok(Vec::new()) };
    let recorded = cluster.tags.get(&tag_of(topic));
    let rates = recorded.into_iter().flat_map(|text| text.split('+')).filter_map(|rate| rate.parse().ok()).collect();
    let job = Job { planner, cluster, rates };
    let differing = factor.zip(seen.topic.as_ref()).filter(|(factor, found)| *factor != found.factor);
    match (seen.inside.value(), seen.inside.failure(), differing) {
        (Some(inside), ..) => Ok(job.steps(inside, factor)),
        (_, Some(error), _) if recorded.is_some() => {
            Ok(vec![job.check(format!("the brokers to be reached ({error})"))])
        }
        (_, Some(error), Some(_)) => Err(Refusal::invalid(
            FIELD,
            format!("Only the brokers can change it. {error}"),
            "Mend that, or write the number that it has.",
        )),
        (_, _, differing) => {
            Ok(differing.map(|(factor, found)| job.change(found.factor, factor)).into_iter().collect())
        }
    }
}

struct Job<'a> {
    planner: &'a Planner<'a>,
    cluster: &'a cluster::Observed,
    rates: Vec<u64>,
}

impl Job<'_> {
    fn thing(&self) -> (&str, &str) {
        (&self.cluster.arn, &self.planner.topic.name)
    }

    fn call(&self, write: Write) -> Option<Call> {
        Some(Call { door: self.planner.seen.host.door(self.planner.topic.login.as_ref())?, write })
    }

    fn repair(&self, title: &str, call: &'static str) -> Step {
        Chain::default().link(Step {
            is_bookkeeping: true,
            ..Step::new(title, call, Impact::Repair, (self.thing(), title), Vec::new())
        })
    }

    fn check(&self, reason: String) -> Step {
        self.repair("Check that no throttle is left", "DescribeConfigs").held(Some(Hold::for_recovery(reason)))
    }

    fn configure(&self, title: &str, settings: Settings) -> Option<Step> {
        let is_due = !settings.is_empty();
        is_due.then(|| self.repair(title, "IncrementalAlterConfigs").sending(self.call(Write::Configure(settings))))
    }

    fn change(&self, from: u32, to: u32) -> Step {
        let step = Step::new(
            "Change the replication factor",
            "AlterPartitionReassignments",
            Impact::Restart,
            (self.thing(), to),
            Vec::new(),
        );
        let step = Chain::default().link(step.showing(vec![Change::new(FIELD, from, to)]));
        Step { confirm_after_lag: true, ..step }.with(if to > from { COPIES } else { DROPS })
    }

    /// With no rate, it removes the tag.
    fn record(&self, rate: Option<u64>) -> Option<Step> {
        let (tag, mut changes) = (tag_of(self.planner.topic), TagChanges::default());
        match rate {
            Some(rate) if self.rates.contains(&rate) => {}
            Some(rate) => {
                let rates = self.rates.iter().skip(self.rates.len().saturating_sub(MOST_RATES)).chain([&rate]);
                changes.set.insert(tag, rates.map(ToString::to_string).collect::<Vec<_>>().join("+"));
            }
            None => changes.remove.extend(self.cluster.tags.contains_key(&tag).then_some(tag)),
        }
        let step = tags::steps(&self.cluster.arn, &self.cluster.tags, &changes, &mut Chain::default()).pop()?;
        let title = if rate.is_some() {
            "Record that replicas are to change"
        } else {
            "Record that no replica is left to change"
        };
        Some(Step { title: title.to_owned(), is_bookkeeping: true, confirm_after_lag: rate.is_some(), ..step })
    }

    fn steps(&self, inside: &Inside, factor: Option<u32>) -> Vec<Step> {
        let Planner { topic, context, .. } = self.planner;
        let rate = inside.rate_for(topic.rate, &self.rates);
        let is_ours = |name: &str, index| !self.rates.is_empty() && inside.throttles.is_our_move(name, index);
        let (ours, others): (Vec<_>, Vec<_>) =
            inside.reassignments.iter().partition(|one| is_ours(&one.topic, one.index));
        let others = Vec::from_iter(others.iter().map(|one| &one.topic).collect::<BTreeSet<_>>());
        let running = match (ours.is_empty(), others.is_empty()) {
            (false, _) => Some(Hold::Pending(progress(&ours, rate))),
            (_, false) => Some(Hold::Pending(format!("the reassignment of {} to end", some_of(&others)))),
            _ => None,
        };
        let brokers = if ours.is_empty() { Vec::new() } else { inside.throttles.setting_ours(&self.rates, Some(rate)) };
        let mut rethrottle = self.configure("Change the throttle", Settings { brokers, topics: Vec::new() });
        let unthrottle = self
            .configure("Remove the throttle", inside.throttles.taking_off(&self.rates))
            .map(|step| step.held(running.clone()));
        let mut change = factor.and_then(|factor| self.batch(inside, factor, rate, running));

        let is_free = |step: &Step| {
            step.holds.is_empty() && admission::gates(step, &topic.header, context.goal, context.now).is_empty()
        };
        let record = match &change {
            _ if rethrottle.is_some() => self.record(Some(rate)),
            Some(change) => self.record(Some(rate)).filter(|_| is_free(change)),
            None if unthrottle.is_some() => None,
            None if !self.rates.is_empty() && !inside.silent_brokers.is_empty() => {
                Some(self.check("every broker to answer".to_owned()))
            }
            None => self.record(None),
        };
        rethrottle
            .iter_mut()
            .chain(&mut change)
            .for_each(|step| step.also_needs(record.as_ref().map(|record| record.key)));
        change.iter_mut().for_each(|step| step.also_needs(unthrottle.as_ref().map(|last| last.key)));
        [record, rethrottle, unthrottle, change].into_iter().flatten().collect()
    }

    fn batch(&self, inside: &Inside, factor: u32, rate: u64, running: Option<Hold>) -> Option<Step> {
        let name = self.planner.topic.name.as_str();
        let partitions = || inside.layout.partitions.iter().filter(|one| &*one.topic == name);
        // A partition that is being reassigned shows its new replicas too.
        let adding = |index| {
            inside
                .reassignments
                .iter()
                .find(|one| one.topic == name && one.index == index)
                .map_or(0, |one| one.adding.len())
        };
        let from = partitions()
            .map(|one| (one.replicas.len() - adding(one.index).min(one.replicas.len())) as u32)
            .find(|count| *count != factor)?;
        let step = self.change(from, factor);
        if running.is_some() {
            return Some(step.held(running));
        }
        let work = Work::of_factor(&inside.layout, name, factor as usize);
        let is_sick = !inside.silent_brokers.is_empty() || partitions().any(|one| !one.is_in_sync());
        let volume = self.cluster.settings().and_then(|settings| settings.volume).map(|size| u64::from(size) * GIB);
        let is_too_full = volume.is_some_and(|volume| work.fullest_taker() > volume / 100 * FULLEST_DISK);
        let at_work = self.cluster.tags.keys().filter(|key| key.starts_with(TAG_PREFIX)).count();
        let has_no_room =
            self.rates.is_empty() && (at_work >= MOST_TOPICS_AT_ONCE || self.cluster.tags.len() > MOST_DECLARED_TAGS);
        let holds = [
            inside.without_permission(),
            self.planner.while_brokers_are_too_few(factor),
            is_sick.then(|| Hold::for_recovery("every broker to answer, and the topic's replicas to be in sync")),
            has_moves(self.cluster).then(|| Hold::for_recovery("the cluster's own moves to end")),
            has_no_room.then(|| {
                Hold::for_recovery(format!("room for a tag {TAG_PREFIX}* on the cluster, of which there are {at_work}"))
            }),
            is_too_full.then(|| {
                Hold::for_a_person(format!("larger volumes: a broker would hold {}", ByteSize(work.fullest_taker())))
            }),
        ];
        let (batch, write) = work.next_batch(&inside.throttles, rate);
        let step = Step { batch: Some(batch), changes: [step.changes.clone(), work.changes()].concat(), ..step };
        Some(holds.into_iter().fold(step, Step::held).taking(work.estimate(rate)).sending(self.call(write)))
    }
}
