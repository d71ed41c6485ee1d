//! What the rest of the fleet needs to know of one resource's last look.

use brokerkeeper_core::plan::{FailureCause, Health, Hold, Key, Plan, State, Step};
use jiff::Timestamp;

use crate::report::Report;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stance {
    pub trouble: Option<Trouble>,
    /// AWS is at work on it, or could not be read.
    pub is_unsettled: bool,
    /// No read has succeeded yet, so anything may be going on.
    pub is_unread: bool,
    /// Its calls fail in a way that does not pass, or its manifest is unusable, so the rest is as it was last seen.
    pub is_out_of_sight: bool,
    pub has_disruptions_to_come: bool,
    /// It takes up a place under the limit.
    pub is_disrupting: bool,
    /// Its next step needs such a place, and waits for nothing of its own.
    pub is_ready: bool,
    /// Its next step takes a shared revision to its brokers.
    pub spreads_next: bool,
    /// Its next step has failed before.
    pub repeats_next: bool,
    /// Between two steps of one rollout.
    pub is_under_way: bool,
    /// It has a step that takes access away.
    pub revokes: bool,
    /// The kind of the manifests that one of its disruptive steps waits for.
    pub awaits: Option<&'static str>,
    /// The values that its steps set, those of the next step, and those that it has failed to set.
    pub sets: Vec<Key>,
    pub sets_next: Vec<Key>,
    pub failed_to_set: Vec<Key>,
    pub runs: Option<Key>,
    pub wants: Option<Want>,
    pub disrupted_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trouble {
    /// Completes "which".
    pub what: &'static str,
    pub is_being_mended: bool,
    /// It has failed only because another has.
    pub is_secondary: bool,
}

/// A revision of a shared configuration that it has yet to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Want {
    pub revision: Key,
    /// Nothing of its own keeps it from being the first.
    pub can_go: bool,
    pub was_rejected: bool,
    pub has_failed: bool,
}

/// `rules` knows better whether a hold of the fleet still stands, unless that depends on the time.
fn is_own(hold: &Hold) -> bool {
    hold.of_fleet().is_none_or(|hold| hold.until.is_some())
}

fn failure_of(step: &Step) -> Option<FailureCause> {
    step.holds.iter().find_map(|hold| if let Hold::Failed(failure) = hold { Some(failure.cause) } else { None })
}

fn has_failed(step: &Step) -> bool {
    step.earlier_failure.is_some() || failure_of(step) == Some(FailureCause::Operation)
}

fn want(step: &Step, plan: &Plan, can_send: bool) -> Option<Want> {
    let up_to_it = plan.steps.iter().take_while(|earlier| earlier.key != step.key).chain([step]);
    Some(Want {
        revision: step.spread.revision?,
        can_go: can_send && !up_to_it.flat_map(|step| &step.holds).any(|hold| is_own(hold) && hold.is_lasting()),
        was_rejected: failure_of(step).is_some(),
        has_failed: has_failed(step),
    })
}

impl Stance {
    /// Nobody looks at such a resource, so it keeps the place and the trial that it had, and begins none.
    pub fn into_unusable(self) -> Self {
        let trouble = Trouble { what: "cannot be used as it stands", is_being_mended: false, is_secondary: false };
        let wants = self.wants.map(|want| Want { can_go: false, ..want });
        Self { trouble: Some(trouble), is_out_of_sight: true, is_ready: false, wants, ..self }
    }

    /// `sent` is a write that AWS has, or may have, and has not finished.
    pub fn of(report: &Report, sent: Option<&Step>) -> Self {
        let (plan, facts, next) = (&report.plan, &report.plan.facts, report.plan.steps.first());
        let is_pending = next.is_some_and(|next| next.holds.iter().any(Hold::is_pending));
        let is_stuck = report.state.is_error() || next.is_some_and(|next| next.holds.iter().any(Hold::is_lasting));
        let is_busy = plan.busy.is_some() || sent.is_some() || is_pending;
        let is_unsettled = is_busy || report.error.is_some();
        let is_under_way = facts.health == Health::Disrupted;
        let needs_place = next.is_some_and(|next| next.takes_brokers_down());
        let is_at_work = match plan.busy {
            Some(_) => !facts.activity.as_ref().is_some_and(|activity| activity.is_harmless),
            None => is_pending || (next.is_some() && !needs_place && !is_stuck),
        };
        // It keeps its turn while its calls fail, since another process may be taking that turn.
        let can_send = (!is_busy || report.error.is_some()) && !report.state.is_error();
        let steps = || sent.into_iter().chain(&plan.steps);
        let disruptive = || steps().filter(|step| step.impact.is_disruptive());
        let failed = steps().filter(|step| has_failed(step)).flat_map(|step| &step.spread.values);
        Self {
            revokes: disruptive().any(|step| step.gating.revokes),
            awaits: disruptive().flat_map(|step| &step.holds).find_map(|hold| Some(hold.wait().on?.kind)),
            sets: steps().flat_map(|step| &step.spread.values).copied().collect(),
            sets_next: next.map(|next| next.spread.values.clone()).unwrap_or_default(),
            failed_to_set: failed.chain(&facts.failed_to_set).copied().collect(),
            trouble: trouble(report, is_unsettled || (next.is_some() && !is_stuck)),
            is_unsettled,
            is_unread: report.read_at.is_none() && !report.state.is_error(),
            is_out_of_sight: report.cause == Some(FailureCause::Call),
            has_disruptions_to_come: disruptive().next().is_some(),
            is_disrupting: sent.is_some_and(|sent| sent.takes_brokers_down()) || (is_under_way && is_at_work),
            is_ready: can_send && needs_place && next.is_some_and(|next| !next.holds.iter().any(is_own)),
            spreads_next: next.is_some_and(|next| next.spread.revision.is_some()),
            repeats_next: next.is_some_and(|next| next.earlier_failure.is_some()),
            is_under_way,
            runs: facts.runs,
            wants: steps().find_map(|step| want(step, plan, can_send)),
            disrupted_at: facts.disrupted_at,
        }
    }

    /// For a soak.
    pub fn is_well(&self) -> bool {
        self.trouble.is_none() && !self.is_disrupting && !self.has_disruptions_to_come
    }
}

fn trouble(report: &Report, is_changing: bool) -> Option<Trouble> {
    let mut holds = report.plan.steps.iter().flat_map(|step| &step.holds);
    let (what, is_being_mended) = match (report.state, report.plan.facts.health) {
        (State::Failed, _) => ("has failed", false),
        (State::Refused, _) => ("is refused", false),
        _ if holds.any(|hold| matches!(hold, Hold::Failed(_))) => ("has failed", false),
        (_, Health::Sick(what)) => (what, is_changing),
        (_, Health::Recovering(what)) => (what, true),
        _ => return None,
    };
    Some(Trouble { what, is_being_mended, is_secondary: report.cause == Some(FailureCause::Peer) })
}
