//! The one place that decides whether a step may go.
//!
//! 1. Each delete passes the guard in `deletes`. A refusal, or a read-only manifest, leaves no step at all.
//! 2. Each step gets its holds. Those that a person sets follow from its impact and its gating, in [`gates`].
//! 3. Steps that need no held step move ahead of those that do.
//!
//! The engine sends the first step if it has no hold, and asks [`gates`] again as the request leaves.

mod approval;
mod deletes;
mod guard_removal;
mod order;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

use crate::annotation::Annotation;
use crate::plan::{Cause, Change, Context, FailureCause, Hold, Impact, Plan, Refusal, Standing, Step};
use crate::resource::{Approval, Goal, Header};

pub fn admit(mut plan: Plan, header: &Header, context: &Context) -> Plan {
    plan.notices.extend(header.notices.iter().cloned());
    deletes::guard(&mut plan, header, context);
    if header.read_only && context.goal == Goal::Present && plan.busy.is_none() {
        plan.refusals.extend(plan.steps.drain(..).flat_map(|step| step.changes).map(refuse_as_read_only));
    }
    if header.read_only || !plan.refusals.is_empty() {
        plan.steps.clear();
    }
    guard_removal::keep_outgoing_approval(&mut plan.steps, context, |approval, step| {
        asks(approval, step, context.goal)
    });
    for step in &mut plan.steps {
        step.holds = holds(step, header, context);
    }
    order::put_held_steps_last(&mut plan.steps);
    approval::ask_for_all_at_once(&mut plan.steps, |step| needs_approval(step, header, context.goal));
    plan
}

/// Returns whether the step would get a lasting hold, so that a planner can choose another order of steps.
pub fn is_held_for_long(step: &Step, header: &Header, context: &Context) -> bool {
    holds(step, header, context).iter().any(Hold::is_lasting)
}

/// Returns the holds of the step that admission would put first among these, or `None` if it would leave no step.
pub fn first_holds(steps: &[Step], header: &Header, context: &Context) -> Option<Vec<Hold>> {
    let admitted = admit(Plan { steps: steps.to_vec(), ..Plan::default() }, header, context);
    admitted.steps.into_iter().next().map(|step| step.holds)
}

/// Returns the holds that a person controls: the pause, approval and the maintenance windows.
pub fn gates(step: &Step, header: &Header, goal: Goal, now: Timestamp) -> Vec<Hold> {
    let approval = needs_approval(step, header, goal).then(|| approval::hold(step, header)).flatten();
    let closed = (step.windows(header).filter(|_| goal == Goal::Present))
        .filter_map(|window| Some(Hold::Window { opens: window.next_opening(now)?, window: window.to_string() }));
    let mut holds: Vec<_> = header.paused.then_some(Hold::Paused).into_iter().chain(approval).chain(closed).collect();
    holds.dedup();
    holds
}

fn asks(approval: Approval, step: &Step, goal: Goal) -> bool {
    match (approval, if step.gating.carries_edit { Impact::Restart } else { step.impact }) {
        (Approval::Automatic, _) | (_, Impact::Tag | Impact::Repair) => false,
        (Approval::Required, impact) => impact != Impact::None && goal == Goal::Present,
        (Approval::Always, _) => true,
    }
}

fn needs_approval(step: &Step, header: &Header, goal: Goal) -> bool {
    let outer = step.gating.outer.as_ref().map(|outer| outer.approval).unwrap_or_default();
    step.gating.needs_consent || asks(header.approval.max(outer).max(step.gating.outgoing), step, goal)
}

/// Returns all holds of the step. Reports show the first, so the one that matters most to a person comes first.
fn holds(step: &Step, header: &Header, context: &Context) -> Vec<Hold> {
    let mut holds = gates(step, header, context.goal, context.now);
    holds.extend(after_failures(step, context));
    if context.goal == Goal::Present {
        let fleet = context.standings.fleet.iter().filter(|hold| hold.applies_to(step, context.now));
        holds.extend(fleet.cloned().map(Hold::Fleet));
    } else {
        holds.extend(among_deletes(context));
    }
    for hold in &step.holds {
        if !holds.contains(hold) {
            holds.push(hold.clone());
        }
    }
    holds
}

fn after_failures(step: &Step, context: &Context) -> Option<Hold> {
    if let Some(failure) = context.failures.iter().find(|failure| failure.key == step.key) {
        return Some(Hold::Failed(failure.clone()));
    }
    let has_failed = context.failures.iter().any(|failure| failure.cause == FailureCause::Operation);
    // What fails for good is rolled back whole, and another such step may be its remedy.
    let is_at_risk = step.impact.needs_window() && !step.delivery.fails_for_good;
    (has_failed && is_at_risk && context.goal == Goal::Present).then_some(Hold::AfterFailure)
}

/// Holds a delete until its users are deleted, and while something that it refers to is unable to follow it.
fn among_deletes(context: &Context) -> Vec<Hold> {
    let referents = context.standings.referents.iter();
    let blocked = referents.filter(|(_, (goal, standing))| *goal != Goal::Present && !standing.is_on_course());
    let is_gone = |standing: &Standing| matches!(standing, Standing::Settled(state) if state.is_done());
    let users = context.standings.leaving_users.iter().filter(|(_, standing)| !is_gone(standing));
    (blocked.map(|(id, _)| context.wait_on(id, "to be cleared for deletion")))
        .chain(users.map(|(id, _)| Hold::User(id.clone())))
        .collect()
}

fn refuse_as_read_only(change: Change) -> Refusal {
    Refusal::new(
        Cause::ReadOnly,
        &change.field,
        format!("It differs ({}), and the manifest is read-only.", change.values()),
        format!("Write what AWS has, or remove the annotation {}.", Annotation::READ_ONLY.key),
    )
}
