//! Waves, canaries and the limit: the holds that one resource gets from the others.
//!
//! 1. After each turn a resource posts its stance, which follows from what AWS said. Nothing is stored.
//! 2. `rules` makes holds of all the stances, and wakes those whose holds have changed.
//! 3. A stance can be minutes old, so a disruptive step first calls the roll: every member looks again.
//! 4. The step then claims its place under one lock, and asks once more as its request leaves.

mod rules;
mod stance;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::{FleetHold, Step};
use brokerkeeper_core::resource::{Goal, Resource, ResourceId};
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::declared::{Declared, Version};
use crate::engine::Engine;
pub(crate) use rules::Group;
use rules::Member;
pub(crate) use stance::Stance;

/// `kubectl apply` brings the edits of one commit one by one, and production's may come before those of test.
const SHORTEST_WAIT_AFTER_EDIT: Duration = Duration::from_secs(2);

pub(crate) struct Fleet {
    engine: Arc<Engine>,
    declared: watch::Receiver<Declared>,
    is_enabled: bool,
    ledger: Mutex<Ledger>,
    roll_answered: Notify,
}

/// Empty for a fleet to which no rule applies.
#[derive(Default)]
struct Ledger {
    enrolled: Option<Declared>,
    /// In the order of their waves and names.
    entries: Vec<Entry>,
    places: HashMap<ResourceId, usize>,
    last_roll_call: Option<Instant>,
    /// How many have yet to answer it.
    unanswered: usize,
    is_judged: bool,
}

struct Entry {
    id: ResourceId,
    version: Option<Version>,
    wave: i32,
    group: Option<Group>,
    edited_at: Option<Instant>,
    /// `None` until its first look.
    stance: Option<Stance>,
    /// Its stance is of the manifest as it stands.
    is_current: bool,
    well_since: Option<Timestamp>,
    is_idle: bool,
    /// False while it backs off, waits for the roll itself, or has no task.
    can_answer: bool,
    owes_answer: bool,
    holds: Vec<FleetHold>,
    /// Since when it has a reason to look again.
    rung_at: Option<Instant>,
    bell: Arc<Notify>,
}

/// What a turn has found.
pub(crate) struct Post {
    pub version: Option<Version>,
    /// The reads behind it began after this.
    pub since: Instant,
    pub stance: Stance,
    pub now: Option<Timestamp>,
    pub is_idle: bool,
    pub can_answer: bool,
}

pub(crate) enum Clearance {
    Go,
    CallTheRoll,
    Wait(Duration),
    Held,
}

pub(crate) fn group_of(resource: &dyn Resource, declared: &Declared, engine: &Engine) -> Option<Group> {
    let name = resource.shares(&declared.peers)?;
    Some((engine.driver.resolve(&resource.header().place)?, name))
}

impl Fleet {
    pub fn new(engine: Arc<Engine>, declared: watch::Receiver<Declared>, is_enabled: bool) -> Self {
        Self { engine, declared, is_enabled, ledger: Mutex::default(), roll_answered: Notify::new() }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        let (mut ledger, declared) = (lock(&self.ledger), self.declared.borrow());
        if self.is_enabled && !ledger.enrolled.as_ref().is_some_and(|enrolled| enrolled.is_same_set(&declared)) {
            ledger.enrol(&declared, &self.engine);
            self.roll_answered.notify_waiters();
        }
        ledger
    }

    fn judged(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger();
        ledger.judge(&self.engine);
        ledger
    }

    pub fn has(&self, id: &ResourceId) -> bool {
        self.ledger().places.contains_key(id)
    }

    /// Only AWS's records say how long it was healthy before this process began.
    pub fn needs_history(&self, id: &ResourceId) -> bool {
        !self.engine.rules.soak.is_zero() && self.ledger().entry(id).is_some_and(|entry| entry.well_since.is_none())
    }

    /// With the time after which the turn's reads must have begun.
    pub fn begin_turn(&self, id: &ResourceId) -> (Vec<FleetHold>, Option<Instant>) {
        self.judged().entry(id).map(|entry| (entry.holds.clone(), entry.rung_at.take())).unwrap_or_default()
    }

    pub fn post(&self, id: &ResourceId, post: impl FnOnce() -> Post) {
        let ledger = &mut *self.ledger();
        let Some(entry) = ledger.places.get(id).map(|place| &mut ledger.entries[*place]) else { return };
        let Post { version, since, stance, now, is_idle, can_answer } = post();
        let was_unwell = entry.stance.as_ref().is_some_and(|earlier| !earlier.is_well());
        let well_since = entry.well_since.max(stance.disrupted_at).max(now.filter(|_| was_unwell && stance.is_well()));
        ledger.is_judged &=
            (Some(&stance), is_idle, well_since) == (entry.stance.as_ref(), entry.is_idle, entry.well_since);
        // So that `needs_history` ends with the first look that succeeds.
        entry.well_since = well_since.or(now.map(|_| Timestamp::UNIX_EPOCH));
        (entry.stance, entry.is_idle, entry.can_answer) = (Some(stance), is_idle, can_answer);
        entry.is_current = version == entry.version;
        if entry.owes_answer && (!can_answer || (entry.is_current && Some(since) >= ledger.last_roll_call)) {
            entry.owes_answer = false;
            ledger.unanswered -= 1;
            if ledger.unanswered == 0 {
                self.roll_answered.notify_waiters();
            }
        }
    }

    /// Wakes those whose holds the posts so far have changed.
    pub fn ring_changes(&self) {
        drop(self.judged());
    }

    /// Until it has a reason to look again.
    pub async fn rung(&self, id: &ResourceId) -> Instant {
        loop {
            let Some(bell) = self.ledger().entry(id).map(|entry| entry.bell.clone()) else {
                return std::future::pending().await;
            };
            let ringing = bell.notified();
            if let Some(at) = self.ledger().entry(id).and_then(|entry| entry.rung_at) {
                return at;
            }
            ringing.await;
        }
    }

    /// Joins the roll call that is under way, if there is one. Gives its time, once all have answered.
    pub async fn call_the_roll(&self) -> Instant {
        let called_at = self.ledger().call_the_roll();
        loop {
            let answered = self.roll_answered.notified();
            if self.ledger().has_answers_to(called_at) {
                return called_at;
            }
            answered.await;
        }
    }

    /// With `Go`, the step has its place.
    pub fn clear(&self, id: &ResourceId, step: &Step, now: Timestamp, has_called_the_roll: bool) -> Clearance {
        let ledger = &mut *self.judged();
        let (lowest_wave, is_complete) = match ledger.entries.first() {
            Some(first) if step.impact.is_disruptive() => {
                (first.wave, ledger.entries.iter().all(|entry| entry.is_current || !entry.can_answer))
            }
            _ => return Clearance::Go,
        };
        let Some(entry) = ledger.entry(id) else { return Clearance::Go };
        let is_limited = self.engine.rules.max_disruptions.is_some() && step.impact.takes_brokers_down();
        let has_others_ahead =
            entry.wave > lowest_wave || is_limited || (entry.group.is_some() && step.spreads.is_some());
        let quiet_from = entry
            .edited_at
            .filter(|_| entry.wave > lowest_wave)
            .map(|at| at + self.engine.poll_interval.max(SHORTEST_WAIT_AFTER_EDIT));
        if entry.holds.iter().any(|hold| hold.applies_to(step, now)) {
            return Clearance::Held;
        } else if let Some(left) =
            quiet_from.and_then(|at| at.checked_duration_since(Instant::now())).filter(|left| !left.is_zero())
        {
            return Clearance::Wait(left);
        } else if has_others_ahead && !(has_called_the_roll && is_complete) {
            return Clearance::CallTheRoll;
        }
        entry.stance.iter_mut().for_each(|stance| stance.is_disrupting |= step.impact.takes_brokers_down());
        ledger.is_judged = false;
        Clearance::Go
    }

    /// For the moment at which the request leaves.
    pub fn still_clears(&self, id: &ResourceId, step: &Step, now: Timestamp) -> bool {
        !step.impact.is_disruptive()
            || self.judged().entry(id).is_none_or(|entry| !entry.holds.iter().any(|hold| hold.applies_to(step, now)))
    }
}

impl Ledger {
    fn entry(&mut self, id: &ResourceId) -> Option<&mut Entry> {
        self.entries.get_mut(*self.places.get(id)?)
    }

    fn enrol(&mut self, declared: &Declared, engine: &Engine) {
        let is_edit = self.enrolled.replace(declared.clone()).is_some();
        let staying = declared
            .manifests
            .resources
            .iter()
            .filter(|resource| declared.goal(&resource.header().id) == Goal::Present);
        let mut wanted: Vec<_> = staying
            .map(|resource| (resource.header().wave, &resource.header().id, group_of(&**resource, declared, engine)))
            .chain(declared.manifests.unusable.iter().map(|(id, wave)| (*wave, id, None)))
            .map(|(wave, id, group)| (wave.unwrap_or(0), id, group))
            .collect();
        let mut users = HashMap::<Group, usize>::new();
        wanted.iter().flat_map(|(.., group)| group).for_each(|group| *users.entry(group.clone()).or_default() += 1);
        let has_all = engine.rules.max_disruptions.is_some() || wanted.iter().any(|(wave, ..)| *wave != wanted[0].0);
        wanted.retain_mut(|(.., group)| {
            group.take_if(|group| users[group] == 1);
            has_all || group.is_some()
        });
        wanted.sort_by_key(|(wave, id, _)| (*wave, *id));

        let mut earlier: HashMap<_, _> = self.entries.drain(..).map(|entry| (entry.id.clone(), entry)).collect();
        for (wave, id, group) in wanted {
            let version = declared.version(id);
            let mut entry = earlier.remove(id).unwrap_or_else(|| Entry::new(id.clone()));
            if version.is_none() {
                (entry.stance, entry.can_answer, entry.owes_answer) = (Some(Stance::unusable()), false, false);
            } else if entry.version != version {
                (entry.is_current, entry.can_answer, entry.edited_at) = (false, true, is_edit.then(Instant::now));
            }
            self.entries.push(Entry { version, wave, group, ..entry });
        }
        self.places = self.entries.iter().enumerate().map(|(place, entry)| (entry.id.clone(), place)).collect();
        (self.unanswered, self.is_judged) = (self.entries.iter().filter(|entry| entry.owes_answer).count(), false);
    }

    fn judge(&mut self, engine: &Engine) {
        if std::mem::replace(&mut self.is_judged, true) {
            return;
        }
        let members: Vec<Member> = self.entries.iter().filter_map(Entry::as_member).collect();
        let holds = rules::holds(&members, engine.rules.max_disruptions, engine.rules.soak);
        let now = Instant::now();
        for (entry, holds) in self.entries.iter_mut().filter(|entry| entry.stance.is_some()).zip(holds) {
            if entry.holds != holds {
                entry.holds = holds;
                // One that is busy polls anyway.
                if entry.stance.as_ref().is_some_and(|stance| !stance.is_unsettled) {
                    entry.ring(now);
                }
            }
        }
    }

    fn call_the_roll(&mut self) -> Instant {
        if let Some(under_way) = self.last_roll_call.filter(|_| self.unanswered > 0) {
            return under_way;
        }
        let now = *self.last_roll_call.insert(Instant::now());
        for entry in self.entries.iter_mut().filter(|entry| entry.can_answer) {
            entry.owes_answer = true;
            entry.ring(now);
            self.unanswered += 1;
        }
        now
    }

    fn has_answers_to(&self, called_at: Instant) -> bool {
        self.unanswered == 0 || self.last_roll_call != Some(called_at)
    }
}

impl Entry {
    fn new(id: ResourceId) -> Self {
        Self {
            id,
            version: None,
            wave: 0,
            group: None,
            edited_at: None,
            stance: None,
            is_current: false,
            well_since: None,
            is_idle: false,
            can_answer: true,
            owes_answer: false,
            holds: Vec::new(),
            rung_at: None,
            bell: Arc::default(),
        }
    }

    fn as_member(&self) -> Option<Member<'_>> {
        let Self { id, wave, group, stance, well_since, is_idle, .. } = self;
        Some(Member {
            id,
            wave: *wave,
            group: group.as_ref(),
            stance: stance.as_ref()?,
            well_since: *well_since,
            is_idle: *is_idle,
        })
    }

    fn ring(&mut self, at: Instant) {
        self.rung_at = Some(at);
        self.bell.notify_waiters();
    }
}
