//! What the rest of the fleet needs to know of one resource's last look.

use brokerkeeper_core::plan::{FailureCause, Health, Hold, Key, Plan, Spread, State, Step};
use jiff::Timestamp;

use crate::report::Report;

/// How far a resource is through the steps that restart its brokers.
///
///     Idle ─► Restarting ─► Idle
///               ▲    ▼
///            BetweenSteps
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Idle,
    /// The resource takes up a place under `--max-disruptions`.
    Restarting,
    /// The rollout has begun, and its next step has not.
    BetweenSteps,
}

/// How much the status can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Knowledge {
    #[default]
    Current,
    /// No read has succeeded yet, so anything may be going on.
    NeverRead,
    /// The calls keep failing, or the manifest is unusable, so the status is as it was last seen.
    Stale,
}

/// The disruptive steps that a resource still has in its plan.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pending {
    #[default]
    Nothing,
    Disruptions,
    /// One of the steps takes access away.
    Revocation,
}

/// A next step that needs a place under the limit, and waits for nothing of its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReadyStep {
    pub spread: Spread,
    pub has_failed_before: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RolloutStatus {
    pub phase: Phase,
    pub knowledge: Knowledge,
    pub pending: Pending,
    pub ready: Option<ReadyStep>,
    pub trouble: Option<Trouble>,
    /// AWS is at work on the resource, or could not be read.
    pub is_unsettled: bool,
    /// One of the resource's disruptive steps waits for manifests of this kind.
    pub awaits: Option<&'static str>,
    /// The resource's steps set the values in `sets`, and have failed to set those in `failed_to_set`.
    pub sets: Vec<Key>,
    pub failed_to_set: Vec<Key>,
    /// The resource runs one revision of a shared configuration, and `wants` is the one that it is to run.
    pub runs: Option<Key>,
    pub wants: Option<Want>,
    pub disrupted_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trouble {
    /// The text describes the trouble, and follows the word "which" in a message.
    pub what: &'static str,
    pub is_being_repaired: bool,
    /// The resource has failed only because another has.
    pub is_secondary: bool,
}

/// A revision of a shared configuration that a resource has yet to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Want {
    pub revision: Key,
    /// No hold of its own keeps the resource from being the canary.
    pub can_go: bool,
    pub was_rejected: bool,
    pub has_failed: bool,
}

/// Returns whether the hold is the resource's own. `rules` recomputes the fleet's holds, so only timed ones count.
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

impl RolloutStatus {
    /// Marks the manifest as unusable. Nothing looks at it then, so it keeps its place and trial, and begins none.
    pub fn into_unusable(self) -> Self {
        let trouble = Trouble { what: "cannot be used as it stands", is_being_repaired: false, is_secondary: false };
        let wants = self.wants.map(|want| Want { can_go: false, ..want });
        let knowledge = if self.knowledge == Knowledge::NeverRead { self.knowledge } else { Knowledge::Stale };
        Self { trouble: Some(trouble), knowledge, ready: None, wants, ..self }
    }

    /// Derives the status from a report. `sent` is an unfinished write that AWS has, or may have, accepted.
    pub fn of(report: &Report, sent: Option<&Step>) -> Self {
        let (plan, facts, next) = (&report.plan, &report.plan.facts, report.plan.steps.first());
        let is_pending = plan.next_holds().iter().any(Hold::is_pending);
        let is_stuck = report.state.is_error() || plan.next_holds().iter().any(Hold::is_lasting);
        let is_busy = plan.busy.is_some() || sent.is_some() || is_pending;
        let is_unsettled = is_busy || report.error.is_some();
        let is_under_way = facts.health == Health::Disrupted;
        let needs_place = next.is_some_and(|next| next.takes_brokers_down());
        let is_at_work = match plan.busy {
            Some(_) => !facts.activity.as_ref().is_some_and(|activity| activity.is_harmless),
            None => is_pending || (next.is_some() && !needs_place && !is_stuck),
        };
        // A resource stays in line while its calls fail, since another process may be sending its step.
        let can_send = (!is_busy || report.error.is_some()) && !report.state.is_error();
        let steps = || sent.into_iter().chain(&plan.steps);
        let disruptive = || steps().filter(|step| step.impact.is_disruptive());
        let failed = steps().filter(|step| has_failed(step)).flat_map(|step| &step.spread.values);
        let ready = next.filter(|next| can_send && needs_place && !next.holds.iter().any(is_own));
        Self {
            phase: match is_under_way {
                _ if sent.is_some_and(Step::takes_brokers_down) => Phase::Restarting,
                true if is_at_work => Phase::Restarting,
                true => Phase::BetweenSteps,
                false => Phase::Idle,
            },
            knowledge: match report.cause {
                Some(FailureCause::Call) => Knowledge::Stale,
                _ if report.read_at.is_none() && !report.state.is_error() => Knowledge::NeverRead,
                _ => Knowledge::Current,
            },
            pending: match disruptive().map(|step| step.gating.revokes).max() {
                None => Pending::Nothing,
                Some(false) => Pending::Disruptions,
                Some(true) => Pending::Revocation,
            },
            ready: ready.map(|step| ReadyStep {
                spread: step.spread.clone(),
                has_failed_before: step.earlier_failure.is_some(),
            }),
            awaits: disruptive().flat_map(|step| &step.holds).find_map(|hold| Some(hold.wait().on?.kind)),
            sets: steps().flat_map(|step| &step.spread.values).copied().collect(),
            failed_to_set: failed.chain(&facts.failed_to_set).copied().collect(),
            trouble: trouble(report, is_unsettled || (next.is_some() && !is_stuck)),
            is_unsettled,
            runs: facts.runs,
            wants: steps().find_map(|step| want(step, plan, can_send)),
            disrupted_at: facts.disrupted_at,
        }
    }

    pub fn is_disrupting(&self) -> bool {
        self.phase == Phase::Restarting
    }

    pub fn has_disruptions_to_come(&self) -> bool {
        self.pending != Pending::Nothing
    }

    /// Returns whether the resource is healthy and has no disruption left, so that its soak can run.
    pub fn is_well(&self) -> bool {
        self.trouble.is_none() && !self.is_disrupting() && !self.has_disruptions_to_come()
    }
}

fn trouble(report: &Report, is_changing: bool) -> Option<Trouble> {
    let (what, is_being_repaired) = match (report.state, report.plan.facts.health) {
        (State::Failed, _) => ("has failed", false),
        (State::Refused, _) => ("is refused", false),
        _ if report.plan.holds().any(|hold| matches!(hold, Hold::Failed(_))) => ("has failed", false),
        (_, Health::Sick(what)) => (what, is_changing),
        (_, Health::Recovering(what)) => (what, true),
        _ => return None,
    };
    Some(Trouble { what, is_being_repaired, is_secondary: report.cause == Some(FailureCause::Peer) })
}
