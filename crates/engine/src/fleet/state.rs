//! Each member's last status and its holds, and who has yet to answer the current refresh.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::plan::{FleetHold, Key, Step};
use brokerkeeper_core::resource::ResourceId;
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::membership::{self, Group, Membership};
use super::rules::{self, Member};
use super::status::Phase;
use super::{Clearance, LookRequest, LookResult, RolloutStatus};
use crate::declared::{Declared, Version};
use crate::engine::Engine;

/// A later wave waits this long after an edit, since `kubectl apply` may bring production's edit before test's.
const SHORTEST_WAIT_AFTER_EDIT: Duration = Duration::from_secs(2);
/// A member that comes into line waits at most this long for another process to poll, write, and have that show.
const LONGEST_WAIT_IN_LINE: Duration = Duration::from_secs(45);
/// A cluster that was found healthy is not asked again for so many polls. AWS's data is about that old anyway.
const POLLS_OF_GOOD_HEALTH: u32 = 4;

/// The state has no entries if no rule applies to the fleet.
#[derive(Default)]
pub struct FleetState {
    pub enrolled: Option<Declared>,
    /// The entries are sorted by wave and name.
    entries: Vec<Entry>,
    places: HashMap<ResourceId, usize>,
    last_refresh: Option<Instant>,
    /// This many members have yet to answer the last refresh.
    unanswered: usize,
    is_judged: bool,
    /// No member had a hold or a disruptive step when the holds were last computed.
    is_at_rest: bool,
    /// The limit is `--max-disruptions`, or `None` if there are too few members to reach it.
    limit: Option<usize>,
    /// No wave above this one has a disruptive step to come.
    last_pending_wave: Option<i32>,
    /// Some member has yet to run each of these revisions of shared configurations.
    wanted: HashSet<(Group, Key)>,
}

#[derive(Default)]
pub struct Entry {
    id: ResourceId,
    version: Option<Version>,
    membership: Membership,
    /// A look last read the member's health at this time. It is cleared while the member is busy.
    checked_at: Option<Instant>,
    edited_at: Option<Instant>,
    /// The status is `None` until the member's first look.
    status: Option<RolloutStatus>,
    /// The status comes from a look at the manifest as it stands.
    is_current: bool,
    pub well_since: Option<Timestamp>,
    is_idle: bool,
    in_line_since: Option<Instant>,
    /// A member cannot answer a refresh while it backs off, waits for a refresh itself, or has no task.
    can_answer: bool,
    owes_answer: bool,
    pub holds: Vec<FleetHold>,
    /// The member has had a reason to look again since this time.
    pub woken_at: Option<Instant>,
    pub waker: Arc<Notify>,
}

impl FleetState {
    /// Returns whether every member that can answer has been looked at, with its manifest as it stands.
    pub fn is_complete(&self) -> bool {
        self.entries.iter().all(|entry| entry.is_current || !entry.can_answer)
    }

    pub fn entry(&mut self, id: &ResourceId) -> Option<&mut Entry> {
        self.entries.get_mut(*self.places.get(id)?)
    }

    pub fn enrol(&mut self, declared: &Declared, engine: &Engine) {
        let is_edit = self.enrolled.replace(declared.clone()).is_some();
        let mut earlier: HashMap<_, _> = self.entries.drain(..).map(|entry| (entry.id.clone(), entry)).collect();
        let wanted;
        (wanted, self.limit) =
            membership::members(declared, engine, |id| earlier.get(id).map(|entry| entry.membership.clone()));
        for (id, membership) in wanted {
            let version = declared.version(id);
            let new_entry = || Entry { id: id.clone(), can_answer: true, ..Entry::default() };
            let mut entry = earlier.remove(id).unwrap_or_else(new_entry);
            if version.is_none() {
                let status = entry.status.take().unwrap_or_default().into_unusable();
                (entry.status, entry.can_answer, entry.owes_answer) = (Some(status), false, false);
            } else if entry.version != version {
                (entry.is_current, entry.can_answer, entry.edited_at) = (false, true, is_edit.then(Instant::now));
            }
            self.entries.push(Entry { version, membership, ..entry });
        }
        self.places = self.entries.iter().enumerate().map(|(place, entry)| (entry.id.clone(), place)).collect();
        (self.unanswered, self.is_judged) = (self.entries.iter().filter(|entry| entry.owes_answer).count(), false);
    }

    /// Returns what the member's next look has to read.
    pub fn turn(&self, id: &ResourceId, engine: &Engine) -> Option<LookRequest> {
        let entry = &self.entries[*self.places.get(id)?];
        let (Membership { wave, is_inside_a_cluster, .. }, status) = (&entry.membership, entry.status.as_ref());
        let is_proof = |shared| self.wanted.contains(&shared);
        let is_depended_on = Some(*wave) < self.last_pending_wave
            || entry.membership.group.clone().zip(status.and_then(|status| status.runs)).is_some_and(is_proof);
        let is_known_well =
            entry.is_checked_for(Instant::now(), engine) && status.is_some_and(|one| one.trouble.is_none());
        let is_followed = self.entries.last().is_some_and(|last| last.membership.wave > *wave);
        Some(LookRequest {
            holds: entry.holds.clone(),
            woken_at: None,
            needs_history: !engine.rules.soak.is_zero() && entry.well_since.is_none(),
            // A member with a restart to come holds the others anyway, and checks its health before that restart.
            checks_health: is_depended_on && !is_known_well && !status.is_some_and(|one| one.has_disruptions_to_come()),
            change_record: (*is_inside_a_cluster && is_followed)
                .then(|| Key::of((&engine.owner, &id.namespace, id.kind, wave))),
        })
    }

    /// Stores the result of a look. Returns true if that was the last answer to the refresh.
    pub fn post(&mut self, id: &ResourceId, post: LookResult) -> bool {
        let LookResult { version, since, mut status, now, has_checked_health, is_idle, can_answer } = post;
        let Some(entry) = self.places.get(id).map(|place| &mut self.entries[*place]) else { return false };
        // A busy cluster's operations are not read at every poll, so its earlier failures are carried over.
        if let Some(earlier) = entry.status.as_ref().filter(|_| status.is_unsettled && status.failed_to_set.is_empty())
        {
            status.failed_to_set =
                earlier.failed_to_set.iter().filter(|one| status.sets.contains(one)).copied().collect();
        }
        entry.checked_at = has_checked_health.then(Instant::now).or(entry.checked_at).filter(|_| !status.is_unsettled);
        // An entry has no version if its manifest became unusable during the turn, which is then its last.
        let (status, can_answer) =
            if entry.version.is_none() { (status.into_unusable(), false) } else { (status, can_answer) };
        let has_recovered = status.is_well() && entry.status.as_ref().is_some_and(|earlier| !earlier.is_well());
        // After a successful look the time is always set, if only to the epoch, to mark the history as read.
        let recovered_at = now.map(|now| if has_recovered { now } else { Timestamp::UNIX_EPOCH });
        let well_since = entry.well_since.max(status.disrupted_at).max(recovered_at);
        self.is_judged &= (self.is_at_rest && !status.has_disruptions_to_come())
            || (Some(&status), is_idle, well_since) == (entry.status.as_ref(), entry.is_idle, entry.well_since);
        (entry.status, entry.is_idle, entry.well_since) = (Some(status), is_idle, well_since);
        (entry.is_current, entry.can_answer) = (version == entry.version, can_answer);
        let has_answered = entry.owes_answer && (!can_answer || (entry.is_current && Some(since) >= self.last_refresh));
        entry.owes_answer &= !has_answered;
        self.unanswered -= usize::from(has_answered);
        has_answered && self.unanswered == 0
    }

    pub fn clear(
        &mut self,
        id: &ResourceId,
        step: &Step,
        now: Timestamp,
        has_refreshed: bool,
        engine: &Engine,
    ) -> Clearance {
        let Some(&place) = self.places.get(id) else { return Clearance::Go };
        let (entry, later) = (&self.entries[place], &self.entries[place + 1..]);
        if entry.holds_back(step, now) {
            return Clearance::Held;
        }
        let waits_for_others = !step.gating.revokes;
        let follows_a_wave = entry.membership.wave > self.entries[0].membership.wave
            && (waits_for_others || entry.membership.name_in_kafka.is_some());
        let is_limited = waits_for_others && self.limit.is_some() && step.takes_brokers_down();
        let is_shared = entry.membership.group.is_some() && step.spread.revision.is_some();
        let may_have_failed = waits_for_others && !step.spread.values.is_empty();
        let runs_it = |other: &Entry| {
            other.membership.group == entry.membership.group
                && other.status.as_ref().is_some_and(|status| status.runs == step.spread.revision)
        };
        let takes_a_turn = is_limited || (is_shared && !self.entries.iter().any(runs_it));
        let may_be_overtaken = takes_a_turn
            && later.iter().any(|other| other.status.as_ref().is_none_or(|status| status.has_disruptions_to_come()));
        let wait_after_edit = engine.poll_interval.max(SHORTEST_WAIT_AFTER_EDIT);
        // A process that does not retry gives the turn to another resource, so a retry waits until that would show.
        let turns = if step.earlier_failure.is_some() { 2 } else { 1 };
        let wait_in_line = (engine.poll_interval * 3).min(LONGEST_WAIT_IN_LINE) * turns;
        let after_edit = entry.edited_at.filter(|_| follows_a_wave).map(|at| at + wait_after_edit);
        let after_line = entry.in_line_since.filter(|_| may_be_overtaken).map(|at| at + wait_in_line);
        let left = after_edit.max(after_line).map(|at| at.saturating_duration_since(Instant::now()));
        // The refresh that this member joined may have begun before anybody knew whose health would matter.
        let is_unchecked = |other: &Entry| {
            let matters =
                (waits_for_others && other.membership.wave < entry.membership.wave) || (is_shared && runs_it(other));
            let is_at_rest = |status: &RolloutStatus| !status.is_unsettled && !status.has_disruptions_to_come();
            let is_settled = other.can_answer && other.status.as_ref().is_some_and(is_at_rest);
            matters && is_settled && !self.last_refresh.is_some_and(|at| other.is_checked_for(at, engine))
        };
        let knows_all = || has_refreshed && self.is_complete() && !self.entries.iter().any(is_unchecked);
        if let Some(left) = left.filter(|left| !left.is_zero()) {
            return Clearance::Wait(left);
        } else if (follows_a_wave || is_limited || is_shared || may_have_failed) && !knows_all() {
            return Clearance::RefreshAll;
        }
        if let Some(status) = self.entries[place].status.as_mut().filter(|_| step.takes_brokers_down()) {
            status.phase = Phase::Restarting;
        }
        self.is_judged = false;
        Clearance::Go
    }

    pub fn judge(&mut self, engine: &Engine) {
        let is_at_rest = |entry: &Entry| {
            entry.holds.is_empty()
                && entry.in_line_since.is_none()
                && entry.status.as_ref().is_none_or(|status| !status.has_disruptions_to_come())
        };
        if std::mem::replace(&mut self.is_judged, true) {
            return;
        }
        self.is_at_rest = self.entries.iter().all(is_at_rest);
        let members: Vec<Member> =
            self.entries.iter().filter(|_| !self.is_at_rest).filter_map(Entry::as_member).collect();
        let pending = || members.iter().filter(|member| member.status.has_disruptions_to_come());
        self.last_pending_wave = pending().next_back().map(|member| member.membership.wave);
        self.wanted =
            pending().filter_map(|one| Some((one.membership.group.clone()?, one.status.wants?.revision))).collect();
        let holds = rules::holds(&members, self.limit, engine.rules.soak);
        let now = Instant::now();
        for (entry, holds) in self.entries.iter_mut().filter(|entry| entry.status.is_some()).zip(holds) {
            let is_in_line =
                entry.status.as_ref().is_some_and(|status| status.is_disrupting() || rules::is_in_line(status, &holds));
            entry.in_line_since = is_in_line.then(|| entry.in_line_since.unwrap_or(now));
            if entry.holds != holds {
                entry.holds = holds;
                // A busy member polls anyway, so it needs no wake.
                if entry.status.as_ref().is_some_and(|status| !status.is_unsettled) {
                    entry.wake(now);
                }
            }
        }
    }

    pub fn refresh_all(&mut self) -> Instant {
        if let Some(under_way) = self.last_refresh.filter(|_| self.unanswered > 0) {
            return under_way;
        }
        let now = *self.last_refresh.insert(Instant::now());
        for entry in self.entries.iter_mut().filter(|entry| entry.can_answer) {
            entry.owes_answer = true;
            entry.wake(now);
            self.unanswered += 1;
        }
        now
    }

    pub fn has_answers_to(&self, called_at: Instant) -> bool {
        self.unanswered == 0 || self.last_refresh != Some(called_at)
    }
}

impl Entry {
    pub fn holds_back(&self, step: &Step, now: Timestamp) -> bool {
        self.holds.iter().any(|hold| hold.applies_to(step, now))
    }

    /// Whether its health was read shortly before that time, or since.
    fn is_checked_for(&self, time: Instant, engine: &Engine) -> bool {
        self.checked_at.is_some_and(|at| at + engine.poll_interval * POLLS_OF_GOOD_HEALTH >= time)
    }

    fn as_member(&self) -> Option<Member<'_>> {
        let Self { id, membership, status, well_since, is_idle, .. } = self;
        Some(Member { id, membership, status: status.as_ref()?, well_since: *well_since, is_idle: *is_idle })
    }

    fn wake(&mut self, at: Instant) {
        self.woken_at = Some(at);
        self.waker.notify_waiters();
    }
}
