//! When each planned step would start and end, if `sync` began now and nothing failed.

use std::collections::HashMap;
use std::time::Duration;

use brokerkeeper_core::plan::{FleetRule, Hold, Key, Outlook, Retry, Step};
use brokerkeeper_core::resource::{Goal, Header, ResourceId};
use jiff::Timestamp;
use serde::Serialize;

use crate::declared::Declared;
use crate::engine::Engine;
use crate::fleet::{Group, group_of};
use crate::report::Report;
use crate::survey::depth;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub start: Timestamp,
    pub end: Timestamp,
    /// The times are right only if a person gives approvals, ends pauses and fixes failures at once.
    pub needs_a_person: bool,
    /// The slots are sorted by their start.
    pub timeline: Vec<Slot>,
}

#[derive(Serialize)]
pub struct Slot {
    #[serde(flatten)]
    pub id: ResourceId,
    pub wave: Option<i32>,
    /// The key is `None` for work that is already under way.
    pub key: Option<Key>,
    pub title: String,
    pub start: Timestamp,
    pub end: Timestamp,
}

/// The calendar tracks how the resources scheduled so far constrain the next one.
struct Calendar {
    now: Timestamp,
    soak: Duration,
    /// Each place under the limit is free from its time on. The list is empty if there is no limit.
    places: Vec<Timestamp>,
    /// The present wave may begin at the first of these times, and the next wave at the second.
    wave_opens: Timestamp,
    next_wave_opens: Timestamp,
    proven: HashMap<(Group, Key), Timestamp>,
    ends: HashMap<ResourceId, Timestamp>,
}

/// Returns the timeline, or `None` if there is nothing to do. Resources are scheduled in the order of a `sync`.
pub fn forecast(engine: &Engine, declared: &Declared, reports: &[Report]) -> Option<Forecast> {
    let now = reports.iter().filter_map(|report| report.read_at).max()?;
    // Seconds would only make two plans of the same things differ.
    let now = Timestamp::from_second(now.as_second() / 60 * 60).ok()?;
    let mut due: Vec<&Report> = reports.iter().filter(|report| !report.plan.is_in_sync()).collect();
    if due.is_empty() {
        return None;
    }
    let group = |id: &ResourceId| group_of(&**declared.peers.resource(id)?, declared, engine);
    let holds_for_canary =
        |report: &Report| report.plan.holds().filter_map(Hold::of_fleet).any(|hold| hold.rule == FleetRule::Canary);
    due.sort_by_cached_key(|report| {
        let (id, is_pruned) = (&report.id, declared.header(&report.id).is_none());
        // A resource is changed before its users, and deleted after them.
        let depth = depth(id, declared) as isize * if declared.goal(id) == Goal::Present { 1 } else { -1 };
        (is_pruned, report.wave.unwrap_or(0), depth, report.plan.busy.is_none(), holds_for_canary(report), id)
    });
    let mut calendar = Calendar {
        now,
        soak: engine.rules.soak,
        places: vec![now; engine.rules.max_disruptions.map_or(0, |limit| limit.min(due.len()))],
        wave_opens: now,
        next_wave_opens: now,
        proven: reports
            .iter()
            .filter_map(|report| Some(((group(&report.id)?, report.plan.facts.runs?), now)))
            .collect(),
        ends: HashMap::new(),
    };
    let mut timeline = Vec::new();
    for wave in due.chunk_by(|one, other| one.wave.unwrap_or(0) == other.wave.unwrap_or(0)) {
        calendar.wave_opens = calendar.next_wave_opens;
        for report in wave {
            let header = declared.header(&report.id);
            // A prune starts only when everything else has ended.
            let earliest = if header.is_none() {
                calendar.ends.iter().filter(|(id, _)| declared.header(id).is_some()).map(|(_, end)| *end).max()
            } else {
                None
            };
            let header = header.filter(|_| declared.goal(&report.id) == Goal::Present);
            calendar.enter(report, header, group(&report.id), earliest.unwrap_or(now), &mut timeline);
        }
    }
    timeline.sort_by_key(|slot| slot.start);
    let needs_a_person = due.iter().flat_map(|report| report.plan.holds()).any(|hold| match hold {
        Hold::Paused | Hold::Approval { .. } | Hold::Failed(_) | Hold::AfterFailure => true,
        Hold::Peer { is_stalled, .. } => *is_stalled && reports.iter().any(|report| report.state.is_error()),
        Hold::Health { needs_a_person, .. } => *needs_a_person,
        Hold::Unread { retry, .. } => *retry == Retry::Never,
        Hold::Fleet(hold) => hold.outlook != Outlook::Passing,
        Hold::Window { .. } | Hold::Cooldown { .. } | Hold::User(_) | Hold::Pending(_) => false,
    });
    Some(Forecast { start: now, end: timeline.iter().map(|slot| slot.end).max()?, needs_a_person, timeline })
}

impl Calendar {
    /// Schedules one resource's steps. `header` is `None` for a delete, which no fleet rule or window holds.
    fn enter(
        &mut self,
        report: &Report,
        header: Option<&Header>,
        group: Option<Group>,
        earliest: Timestamp,
        timeline: &mut Vec<Slot>,
    ) {
        let mut free_from = earliest;
        let mut slot = |key, title: &str, start, end| {
            timeline.push(Slot { id: report.id.clone(), wave: report.wave, key, title: title.to_owned(), start, end });
        };
        let mut steps = report.plan.steps.iter().peekable();
        if let Some(activity) = report.plan.facts.activity.as_ref().filter(|_| report.plan.busy.is_some()) {
            free_from = activity.expected_end.max(self.now);
            // AWS describes a cluster as it was until the operation ends, so the running step is still in the plan.
            let running = steps.next_if(|step| {
                report.plan.facts.operation.is_some() && step.takes_brokers_down() != activity.is_harmless
            });
            slot(None, running.map_or(&activity.what, |step| &step.title), activity.started, free_from);
            running.into_iter().for_each(|step| self.take_up(step, group.as_ref(), free_from));
            self.next_wave_opens = self.next_wave_opens.max(free_from);
        }
        for step in steps {
            let start = self.start_of(step, header, group.as_ref(), free_from);
            free_from = step.estimate.after(start);
            slot(Some(step.key), &step.title, start, free_from);
            if header.is_some() {
                self.take_up(step, group.as_ref(), free_from);
            }
        }
        self.ends.insert(report.id.clone(), free_from);
    }

    fn start_of(&self, step: &Step, header: Option<&Header>, group: Option<&Group>, free_from: Timestamp) -> Timestamp {
        let waits = step.holds.iter().map(Hold::wait);
        let start = waits
            .filter_map(|wait| wait.until.or_else(|| self.ends.get(wait.on.as_ref()?).copied()))
            .fold(free_from, Timestamp::max);
        let Some(header) = header.filter(|_| step.follows_waves()) else { return start };
        let proven = group.cloned().zip(step.spread.revision).and_then(|revision| self.proven.get(&revision));
        let place = self.places.iter().min().filter(|_| step.takes_brokers_down());
        let after_others = [Some(&self.wave_opens), proven, place].into_iter().flatten().max();
        let start = after_others.filter(|_| !step.gating.revokes).map_or(start, |free| start.max(*free));
        step.windows(header).fold(start, |start, window| window.next_opening(start).unwrap_or(start))
    }

    fn take_up(&mut self, step: &Step, group: Option<&Group>, end: Timestamp) {
        let soaked = end.checked_add(self.soak).unwrap_or(Timestamp::MAX);
        if step.impact.is_disruptive() {
            self.next_wave_opens = self.next_wave_opens.max(soaked);
        }
        if let Some(revision) = group.cloned().zip(step.spread.revision) {
            self.proven.entry(revision).or_insert(soaked);
        }
        // The step takes the place that was freed last, so that a resource keeps its own from step to step.
        let start = end.checked_sub(Duration::from_secs(step.estimate.seconds.into())).unwrap_or(end).max(self.now);
        let free = self.places.iter_mut().filter(|free_from| **free_from <= start).max();
        free.into_iter().filter(|_| step.takes_brokers_down()).for_each(|place| *place = end);
    }
}
