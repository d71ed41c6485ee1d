//! Adds partition moves to a cluster's plan.
//!
//! 1. A tag records that moves are owed, before the number of brokers changes and before any throttle is set.
//! 2. One step spreads the partitions after brokers are added, or drains those that are to go. It is sent a batch at
//!    a time, and planned anew from the brokers before each.
//! 3. The throttle goes on with each batch, and comes off after it.
//! 4. The tag records when the leaving brokers were seen empty, whoever emptied them. They go five minutes later.
//! 5. The tag is removed once the brokers show nothing left to do. From then on the cluster costs no call.

mod record;

use std::borrow::Cow;

use brokerkeeper_core::admission;
use brokerkeeper_core::plan::{
    Activity, Chain, Context, Estimate, Health, Hold, Impact, Key, Plan, Refusal, Step, Wait,
};
use brokerkeeper_core::text::some_of;
use bytesize::{ByteSize, GIB};
use jiff::{SignedDuration, Timestamp};

use super::effects;
use super::health::{Gate, brokers};
use crate::msk::broker_access::BrokerAccess;
use crate::msk::cluster::manifest::handling::PARTITIONS;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::order::rules::Operation;
use crate::msk::cluster::order::updates::Stage;
use crate::msk::cluster::{Cluster, Observation, Observed};
use crate::msk::partitions::driver::{self, Driver, Phase};
use crate::msk::partitions::throttle::Marks;
use crate::msk::partitions::work::Work;
use crate::msk::partitions::{BrokerId, BrokerState, factor_tags, mover, progress};
use crate::msk::state_tags::{StateTag, new_replicas};
use crate::msk::topic::Topic;
use record::Record;

/// AWS asks that brokers be empty for five minutes. Two seconds are added, since clocks are read to the second.
const EMPTY_FOR: SignedDuration = SignedDuration::from_secs(5 * 60 + 2);
/// AWS advises acting when a disk is this many percent full.
pub const FULLEST_DISK: u64 = 85;
/// This estimate is used when the brokers were not asked, so the moves could not be counted.
const UNCOUNTED: Estimate = Estimate::minutes(30);

pub fn has_moves(found: &Observed) -> bool {
    Record::of(&found.tags) != Record::default()
}

/// Returns whether the plan needs data from the brokers themselves.
pub fn needs_brokers(cluster: &Cluster, found: &Observed, start: &Settings, target: &Settings) -> bool {
    let resizes = start.brokers != target.brokers || target.instance_type.is_smaller_than(&start.instance_type);
    Record::of(&found.tags).is_open() || (resizes && cluster.handling.moves(start, target))
}

pub struct Job<'a> {
    cluster: &'a Cluster,
    found: &'a Observed,
    seen: &'a Observation,
    context: &'a Context<'a>,
    start: &'a Settings,
    target: Settings,
    record: Record,
    is_managed: bool,
    /// These are the keys of the first step that changes the broker count, and of the one that shrinks the brokers.
    resize: Option<Key>,
    shrink: Option<Key>,
}

impl<'a> Job<'a> {
    pub fn new(
        cluster: &'a Cluster,
        seen: &'a Observation,
        context: &'a Context<'a>,
        stages: &[Stage],
    ) -> Option<Self> {
        let found = seen.cluster.as_deref().filter(|_| !cluster.header.read_only)?;
        let start = found.settings()?;
        let target = stages.last().map_or(start, |last| &last.after);
        let first = |test: &dyn Fn(&Settings) -> bool| {
            stages.iter().find(|stage| test(&stage.after)).map(|stage| stage.step.key)
        };
        let resize = first(&|after| after.brokers != start.brokers);
        let shrink = first(&|after| after.instance_type.is_smaller_than(&start.instance_type));
        (resize.is_some() || shrink.is_some() || Record::default().step(&found.arn, &found.tags).is_some()).then(|| {
            Self {
                cluster,
                found,
                seen,
                context,
                start,
                target: target.clone(),
                record: Record::of(&found.tags),
                is_managed: cluster.handling.moves(start, target),
                resize,
                shrink,
            }
        })
    }

    fn broker_state(&self) -> Option<&BrokerState> {
        self.seen.broker_state.value()
    }

    fn driver(&self) -> Option<Driver<'_>> {
        let access = BrokerAccess::to(self.found, self.cluster.handling.login.as_ref());
        let (rates, wanted_rate) = (self.record.rates.clone(), self.cluster.handling.rate);
        Some(Driver { access, broker_state: self.broker_state()?, marks: Marks::Cluster, rates, wanted_rate })
    }

    /// Returns a step that cancels the running moves that the manifest no longer wants.
    fn cancel(&self, leaving: &[BrokerId]) -> Option<Step> {
        self.driver()?.cancel(|one| !self.is_managed || one.adding.iter().any(|id| leaving.contains(id)))
    }

    fn unthrottle(&self) -> Option<Step> {
        self.driver().filter(|_| self.record.is_open())?.unthrottle()
    }

    fn rate(&self) -> u64 {
        self.driver().map_or(self.cluster.handling.rate, |driver| driver.rate())
    }

    fn removes(&self) -> bool {
        self.target.brokers < self.start.brokers
    }

    fn adds(&self) -> bool {
        self.target.brokers > self.start.brokers
    }

    /// Refuses moves that cannot be made, but only before the first write. Later, the plan waits instead.
    pub fn check(&self) -> Result<(), Refusal> {
        let refuse = |reason: String, help: &str| Err(Refusal::invalid(PARTITIONS.field(), reason, help));
        match self.seen.broker_state.failure() {
            _ if self.record.is_open() || !self.is_managed => Ok(()),
            _ if !self.start.kafka_version.is_at_least([2, 8, 1]) => refuse(
                "Partitions are moved only on Kafka 2.8.1 and up.".into(),
                "Upgrade in an edit of its own, or remove the annotation.",
            ),
            Some(error) => refuse(
                format!("The partitions cannot be moved. {error}"),
                "Fix that, or remove the annotation and move them yourself.",
            ),
            None if !StateTag::Moves.fits(&self.found.tags) => {
                refuse("The moves are recorded in a tag, and the cluster has no room for one.".into(), "Remove a tag.")
            }
            None => Ok(()),
        }
    }

    /// Inserts the moves among the plan's operations, which start at index `at`. Each new step depends on `first`.
    pub fn weave(&self, plan: &mut Plan, at: usize, first: &Chain) {
        let leaving =
            self.seen.any_layout().filter(|_| self.removes()).map(|layout| layout.leaving(self.target.brokers));
        let leaving = leaving.unwrap_or_default();
        let moving = self.moving_step(&leaving).map(|step| first.clone().link(step));
        let empty_since = self.empty_since(&leaving, moving.is_none());
        let place_of = |plan: &Plan, key: Option<Key>| plan.steps.iter().position(|step| Some(step.key) == key);
        let (resize, moving_key) = (place_of(plan, self.resize), moving.as_ref().map(|step| step.key));
        if let Some(resize) = resize.map(|place| &mut plan.steps[place]) {
            resize.holds.extend(empty_since.and_then(|since| self.while_newly_empty(&leaving, since)));
            resize.holds.extend(self.without_permission().filter(|_| self.adds() && self.is_managed));
        }
        let is_gated =
            |step: &Step| !admission::gates(step, &self.cluster.header, self.context.goal, self.context.now).is_empty();
        let next = moving.as_ref().filter(|_| !self.adds()).or(resize.map(|place| &plan.steps[place]));
        let is_untimely = self.record == Record::default()
            && next.is_some_and(|next| is_gated(next) || self.without_permission().is_some());
        if let Some(mut moving) = moving {
            let restart = plan.steps.iter().position(|step| step.takes_brokers_down());
            let place = resize.map(|place| place + usize::from(self.adds())).or(restart).unwrap_or(plan.steps.len());
            match resize {
                Some(resize) if self.removes() => moving.gating.needs.clone_from(&plan.steps[resize].gating.needs),
                _ => moving.also_needs(self.resize),
            }
            plan.steps.insert(place, moving);
            let rests_on_it = |step: &&mut Step| [self.resize, self.shrink].contains(&Some(step.key));
            plan.steps[place + 1..].iter_mut().filter(rests_on_it).for_each(|step| step.also_needs(moving_key));
        }

        let (driver, unthrottle) = (self.driver(), self.unthrottle());
        let is_owed = moving_key.is_some() || (self.is_managed && self.resize.is_some());
        let wanted =
            self.wanted_record(is_owed, unthrottle.is_some(), empty_since.map(|since| (leaving.clone(), since)));
        let record = wanted
            .step(&self.found.arn, &self.found.tags)
            .filter(|_| !is_untimely && StateTag::Moves.fits(&self.found.tags));
        for step in &mut plan.steps[at..] {
            let is_ours = [self.resize, moving_key].contains(&Some(step.key));
            step.also_needs(record.as_ref().filter(|_| is_ours).map(|record| record.key));
            step.also_needs(unthrottle.as_ref().filter(|_| step.takes_brokers_down()).map(|last| last.key));
        }
        let mut recorded = first.clone();
        let record = record.map(|step| recorded.link(step));
        let rethrottle = driver.filter(|_| self.is_managed).and_then(|driver| driver.rethrottle());
        let repairs = [self.cancel(&leaving), rethrottle, unthrottle].into_iter().flatten();
        let is_throttled = repairs.clone().next().is_some();
        let unreached = self.unreached_step().filter(|_| moving_key.is_none());
        plan.steps
            .splice(at..at, record.into_iter().chain(repairs.chain(unreached).map(|step| recorded.clone().link(step))));
        self.report(plan, is_throttled);
    }

    /// Puts a refusal off until our throttle is removed, since a refused plan has no steps and would leave it on.
    pub fn finish_batch_before_refusing(&self, plan: &mut Plan) {
        if let Some(unthrottle) = self.unthrottle() {
            plan.put_off_refusals("the throttle is off", self.cancel(&[]).into_iter().chain([unthrottle]).collect());
            self.report(plan, true);
        }
    }

    fn report(&self, plan: &mut Plan, is_throttled: bool) {
        if is_throttled && plan.facts.health == Health::Well {
            plan.facts.health = Health::Disrupted;
        }
        let first_holds = || admission::first_holds(&plan.steps, &self.cluster.header, self.context);
        if let Some(driver) = self.driver()
            && let Phase::Copying(ours) = driver.phase()
            && first_holds().is_some_and(|holds| !holds.is_empty())
        {
            plan.busy = Some(Wait::new(progress(&ours, driver.rate())));
            let moving = plan.steps.iter().map(|step| step.estimate).max_by_key(|estimate| estimate.seconds);
            plan.facts.activity =
                Some(Activity::first_seen("moving partitions", self.context.now, moving.unwrap_or(UNCOUNTED)).into());
        }
        let of_topics = new_replicas(&self.found.tags).flat_map(|tag| factor_tags::rates(&self.found.tags, tag));
        let ours = Vec::from_iter(of_topics.chain(self.record.rates.clone()));
        let others = self.broker_state().map(|broker_state| broker_state.throttles.brokers_of_others(&ours));
        plan.notices.extend(others.filter(|others| self.is_managed && !others.is_empty()).map(|others| {
            let others = brokers(&Vec::from_iter(others));
            format!("Somebody else has set a replication throttle on {others}. It is left alone, and the moves go at its rate there.")
        }));
        if self.cluster.handling.is_managed && !self.is_managed && self.resize.is_some() {
            plan.notices.push("Rebalancing is on, so AWS moves the partitions.".to_owned());
        }
    }

    /// Returns the record to store. It stays open until every broker has shown that it has no throttle of ours.
    fn wanted_record(&self, is_owed: bool, is_throttled: bool, empty: Option<(Vec<BrokerId>, Timestamp)>) -> Record {
        let is_clear =
            !is_throttled && self.broker_state().is_some_and(|broker_state| broker_state.silent_brokers.is_empty());
        let rates = match (is_owed, is_clear) {
            (true, _) if self.broker_state().is_some() => self.record.rates_with(self.rate()),
            (false, true) => Vec::new(),
            _ => self.record.rates.clone(),
        };
        let is_unknown = self.seen.any_layout().is_none() && (self.removes() || !rates.is_empty());
        let is_done = self.resize.is_none() && !is_owed && !rates.is_empty();
        Record { rates, empty: if is_unknown || is_done { self.record.empty.clone() } else { empty } }
    }

    /// Returns when the leaving brokers were first seen empty, or `None` if they are not, or no partition exists.
    fn empty_since(&self, leaving: &[BrokerId], is_drained: bool) -> Option<Timestamp> {
        let layout = self.seen.any_layout().filter(|layout| is_drained && !layout.partitions.is_empty())?;
        let counts = layout.replica_counts();
        let is_empty = !leaving.is_empty() && !self.start.is_rebalancing() && leaving.iter().all(|id| counts[id] == 0);
        is_empty.then(|| self.record.empty_since(leaving).unwrap_or(self.context.now))
    }

    fn while_newly_empty(&self, leaving: &[BrokerId], since: Timestamp) -> Option<Hold> {
        let until = Timestamp::from_second(since.as_second()).ok()?.checked_add(EMPTY_FOR).ok()?;
        let reason = format!("{} to stay empty for five minutes, as AWS asks", brokers(leaving));
        (until > self.context.now && StateTag::Moves.fits(&self.found.tags)).then_some(Hold::Cooldown { reason, until })
    }

    /// Returns whether the drain is finished, so that sizes which have drifted since then start no new moves.
    fn is_past_moves(&self, leaving: &[BrokerId]) -> bool {
        let Some((recorded, _)) = self.record.empty.as_ref().filter(|_| !self.adds()) else { return false };
        let Some(broker_state) = self.broker_state() else { return self.seen.broker_state.failure().is_none() };
        let counts = broker_state.layout.replica_counts();
        if !self.removes() {
            return recorded.iter().all(|id| !counts.contains_key(id));
        }
        let is_empty = || leaving.iter().all(|id| counts[id] == 0);
        broker_state.is_complete() && self.record.empty_since(leaving).is_some() && is_empty()
    }

    fn moving_step(&self, leaving: &[BrokerId]) -> Option<Step> {
        let has_idle =
            || self.broker_state().is_some_and(|broker_state| !broker_state.layout.idle_brokers().is_empty());
        let is_due = self.resize.is_some() || self.record.is_open() || has_idle();
        if !self.is_managed || !is_due || self.is_past_moves(leaving) {
            return None;
        }
        let (what, title) = match self.removes() {
            true if leaving.is_empty() => ("drain", "Drain the brokers that go".to_owned()),
            true => ("drain", format!("Drain {}", brokers(leaving))),
            false => ("spread", format!("Spread the partitions over {} brokers", self.target.brokers)),
        };
        let thing = (&self.found.arn, what, self.target.brokers);
        let step = driver::moving_step(title, thing);
        // The approval counts the additions of brokers, so a used token cannot approve the next change of the count.
        let additions = self.seen.history.iter().filter(|past| **past == Operation::AddBrokers).count();
        let approval = Key::of((step.key, additions + usize::from(self.adds())));
        let mut step = step.approved_as(approval).with(effects::WE_MOVE).taking(UNCOUNTED);
        let Some(driver @ Driver { broker_state, .. }) = self.driver() else {
            return Some(step.held(self.while_unreached()));
        };

        let layout = if self.adds() {
            Cow::Owned(broker_state.layout.grown_to(self.target.brokers))
        } else {
            Cow::Borrowed(&broker_state.layout)
        };
        step.holds.extend(self.without_permission().into_iter().chain(self.while_unfit(broker_state, leaving)));
        // A partition that is being reassigned shows its old replicas and its new ones together.
        if !broker_state.reassignments.is_empty() {
            return Some(step.held(driver.while_reassigning()));
        }
        let work = Work::of(&layout, leaving);
        if work.is_done() {
            let is_sure = broker_state.is_complete() && mover::too_wide(&layout, leaving).is_empty();
            // A topic may be created while the brokers are added.
            return (self.adds() || !is_sure).then(|| step.taking(Estimate::ONE_CALL));
        }
        let sickness = Gate { handling: &self.cluster.handling, seen: self.seen, start: self.start }.while_sick();
        Some(driver.batch(step, &work).held(sickness).held(self.past_disk(&work)))
    }

    fn while_unreached(&self) -> Option<Hold> {
        let silent =
            self.broker_state().map(|broker_state| &broker_state.silent_brokers).filter(|silent| !silent.is_empty());
        let silent = silent.map(|silent| Hold::for_recovery(format!("{} to answer", brokers(silent))));
        silent.or_else(|| self.seen.broker_state.hold("the brokers to be reached"))
    }

    /// Returns a held step that keeps the plan open while unreachable brokers may still have our throttle.
    fn unreached_step(&self) -> Option<Step> {
        let is_unread = self.broker_state().is_none_or(|broker_state| !broker_state.silent_brokers.is_empty());
        let title = "Check that no throttle is left";
        let step = Step::new(title, "DescribeConfigs", Impact::Repair, &self.found.arn, Vec::new());
        (self.record.is_open() && is_unread).then(|| step.bookkeeping().held(self.while_unreached()))
    }

    fn without_permission(&self) -> Option<Hold> {
        self.broker_state()?.without_permission()
    }

    fn while_unfit(&self, broker_state: &BrokerState, leaving: &[BrokerId]) -> Option<Hold> {
        let is_settled = broker_state.reassignments.is_empty();
        let too_wide =
            Some(mover::too_wide(&broker_state.layout, leaving)).filter(|topics| is_settled && !topics.is_empty());
        let too_wide = too_wide.map(|topics| {
            let count = self.target.brokers;
            let reason = format!("{} to have at most {count} replicas", some_of(&topics));
            let declared = self.context.peers.inside::<Topic>(&self.cluster.name, &self.cluster.header.place);
            let narrowing: Vec<_> =
                declared.filter(|topic| topic.factor.is_some_and(|factor| factor <= count)).collect();
            match topics.iter().all(|name| narrowing.iter().any(|topic| topic.name == *name)) {
                true => Hold::Pending(reason + ", as declared"),
                false => Hold::for_a_person(reason + ", or for more brokers to be declared"),
            }
        });
        let hidden = Some(&broker_state.hidden_topics).filter(|topics| !topics.is_empty());
        let hidden = hidden.map(|topics| format!("a login that may describe {}", some_of(topics)));
        self.while_unreached().or(hidden.map(Hold::for_recovery)).or(too_wide)
    }

    /// Holds a drain that would overfill a disk. A declared growth may itself be held, so it counts only once done.
    fn past_disk(&self, work: &Work) -> Option<Hold> {
        let volume = u64::from(self.target.volume.filter(|_| self.removes())?);
        let fullest = work.fullest_taker();
        let needed = (fullest / FULLEST_DISK * 100).div_ceil(GIB);
        let is_grown = self.start.volume.is_some_and(|now| u64::from(now) >= needed);
        let reason = format!(
            "a volumeSize of {needed} GiB or more: a broker that stays would hold {}, over {FULLEST_DISK}% of its disk",
            ByteSize(fullest)
        );
        (!is_grown).then(|| if volume < needed { Hold::for_a_person(reason) } else { Hold::for_recovery(reason) })
    }
}
