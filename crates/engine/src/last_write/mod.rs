//! What one process remembers of its writes to a resource, and what it makes of the next plan.
//!
//! None of this is needed to be safe after a crash. It keeps a running process from sending again
//! what AWS has accepted, has refused, or has tried and failed to do.

mod attempt;
mod contest;
mod failures;
mod on_record;
#[cfg(test)]
mod tests;

use std::time::Duration;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::plan::{Deferral, Facts, Failure, FailureCause, Hold, Plan, Step, Wait};
use jiff::Timestamp;

use attempt::{Attempt, Outcome, Verdict};
use contest::Contest;
use failures::Failures;
use on_record::OnRecord;

/// A read can lag behind a state that AWS entered by itself, so one rejection proves little.
const MOST_REJECTIONS: u32 = 3;
/// "Not yet" from AWS is believed for this long, and then counts as a failure.
const LONGEST_TRANSITION: Duration = Duration::from_mins(5);

#[derive(Default)]
pub struct LastWrite {
    /// The attempt is boxed to save memory, since most resources have none.
    attempt: Option<Box<Attempt>>,
    /// The step whose latest batch has taken effect, while the plan still lists more of it.
    between_batches: Option<Box<Step>>,
    failures: Failures,
    contest: Contest,
    pub deferral: Option<Deferral>,
    on_record: OnRecord,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// Nothing is left to do.
    Done,
    Refused,
    /// Send the plan's first step.
    Send,
    /// The resource waits for something that only a poll shows.
    Poll(Wait),
    /// The first step waits for a time, a person or a peer.
    Park(Wait),
    Fail(FailureCause, String),
}

impl LastWrite {
    /// Returns the operation that must end before anything else is decided.
    pub fn operation(&self) -> Option<&str> {
        match &self.attempt.as_ref()?.outcome {
            Outcome::Running { operation, .. } => Some(operation),
            _ => None,
        }
    }

    /// Returns the step that AWS has accepted.
    pub fn running(&self) -> Option<&Step> {
        self.attempt.as_ref().filter(|attempt| attempt.is_taken_on()).map(|attempt| &attempt.step)
    }

    /// Returns the step that AWS has accepted, or may have accepted.
    pub fn under_way(&self, now: Timestamp, poll_interval: Duration) -> Option<&Step> {
        let attempt = self.attempt.as_ref()?;
        (attempt.is_taken_on() || attempt.is_unseen(now, poll_interval)).then_some(&attempt.step)
    }

    /// Returns whether a write may have arrived that no read shows yet. Only its own manifest's plan can confirm it.
    pub fn is_unseen(&self, now: Timestamp, poll_interval: Duration) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_unseen(now, poll_interval))
    }

    /// Returns the failures whose steps are not to be tried again yet.
    pub fn failures(&mut self, now: Timestamp) -> Vec<Failure> {
        self.failures.at(now)
    }

    /// Forgets all failures, since an edit earns every failed step another try.
    pub fn forget_failures(&mut self) {
        (self.failures, self.contest) = Default::default();
        self.attempt.take_if(|attempt| !attempt.may_have_arrived());
        // A step that an edit takes out of the plan has not finished.
        self.between_batches = None;
    }

    /// Forgets denials, so that the next look tries again. A permission may be granted at any time.
    pub fn forget_denials(&mut self) {
        self.failures.forget_denials();
    }

    pub fn accepted(&mut self, step: Step, facts: &Facts, operation: Option<String>, now: Timestamp) {
        let outcome = operation.map_or(Outcome::Accepted { seen_busy: false, conflict: None }, |operation| {
            Outcome::Running { operation, is_a_guess: false }
        });
        self.contest.record(&step, now);
        self.deferral.take_if(|_| step.delivery.may_be_deferred);
        self.attempt = Some(Attempt::new(step, facts, now, outcome));
    }

    pub fn not_accepted(&mut self, step: Step, facts: &Facts, error: &CallError, now: Timestamp) {
        let (rejections, waiting_since) =
            match self.attempt.take().filter(|earlier| earlier.is_of(&step, facts)).map(|earlier| earlier.outcome) {
                Some(Outcome::Rejected { times }) => (times + 1, now),
                Some(Outcome::TooSoon { since }) => (1, since),
                _ => (1, now),
            };
        let is_put_off = match error.class {
            ErrorClass::Rejected => rejections == MOST_REJECTIONS || self.deferral.is_some(),
            class => class == ErrorClass::TooSoon,
        };
        if step.delivery.may_be_deferred && is_put_off {
            self.deferral = Some(Deferral { at: now, message: error.message.clone() });
            return;
        }
        let is_in_transition = now.duration_since(waiting_since).unsigned_abs() <= LONGEST_TRANSITION;
        let outcome = match error.class {
            ErrorClass::Throttled | ErrorClass::Setup | ErrorClass::Withdrawn => return,
            ErrorClass::Unavailable => Outcome::Unsure,
            ErrorClass::Conflict => Outcome::Accepted { seen_busy: false, conflict: Some(error.to_string()) },
            // EC2 does not know a new id everywhere at once.
            ErrorClass::TooSoon | ErrorClass::NotFound if is_in_transition => Outcome::TooSoon { since: waiting_since },
            ErrorClass::Rejected if rejections < MOST_REJECTIONS => Outcome::Rejected { times: rejections },
            ErrorClass::Denied => {
                let denial =
                    Failure { key: step.key, cause: FailureCause::Denied, error: error.to_string(), retry_at: None };
                return self.failures.add(denial, facts);
            }
            ErrorClass::TooSoon | ErrorClass::NotFound | ErrorClass::Rejected | ErrorClass::Incomplete => {
                let rejection = failures::for_a_while(&step, FailureCause::Rejected, error.to_string(), now);
                return self.failures.add(rejection, facts);
            }
        };
        self.attempt = Some(Attempt::new(step, facts, now, outcome));
    }

    /// Records the end of the running operation. `failure` is AWS's reason, if it failed.
    pub fn operation_ended(&mut self, failure: Option<String>, now: Timestamp) {
        if let Some(attempt) = &mut self.attempt {
            attempt.end_operation(failure, now);
        }
    }

    /// Takes in a new plan, and returns the steps that it shows to have finished.
    pub fn update_from_plan(&mut self, plan: &Plan, now: Timestamp) -> Vec<Step> {
        let is_left = |step: &Step| plan.steps.iter().any(|left| left.key == step.key);
        // Once the next batch is sent, its attempt tells when the step has finished.
        self.between_batches.take_if(|step| self.attempt.as_ref().is_some_and(|next| next.step.key == step.key));
        // A step can also leave the plan with no further batch sent.
        let is_conclusive = plan.busy.is_none() && plan.refusals.is_empty() && plan.facts.failure.is_none();
        let earlier = self.between_batches.take_if(|step| is_conclusive && !is_left(step)).map(|step| *step);
        let is_ours = self.attempt.as_ref().is_some_and(|attempt| attempt.may_have_arrived());
        self.failures.update_from_plan(plan, is_ours);
        let verdict = self.attempt.as_mut().map_or(Verdict::Moot, |attempt| attempt.judge(plan, now));
        let ended = self.attempt.take_if(|_| !matches!(verdict, Verdict::Open)).map(|attempt| attempt.step);
        let finished = match verdict {
            Verdict::Open => return Vec::from_iter(earlier),
            // A step that goes in batches has finished with the last of them.
            Verdict::TookEffect if ended.as_ref().is_some_and(is_left) => {
                self.between_batches = ended.map(Box::new);
                None
            }
            Verdict::TookEffect => ended,
            Verdict::Moot => None,
            Verdict::Failed(failure) => {
                ended.iter().for_each(|step| self.contest.forget(step));
                self.failures.add(failure, &plan.facts);
                None
            }
        };
        if finished.as_ref().is_some_and(|step| step.delivery.fails_for_good) {
            self.failures.forget_superseded(plan);
        }
        for contested in plan.steps.iter().filter_map(|step| self.contest.judge(step, now)) {
            self.failures.add(contested, &plan.facts);
        }
        earlier.into_iter().chain(finished).collect()
    }

    pub fn adopt_failures(&mut self, plan: &Plan, retries_first: bool) {
        if self.running().is_none() {
            let failures = self.on_record.failures_in(plan, retries_first);
            failures.into_iter().for_each(|failure| self.failures.replace(failure, &plan.facts));
        }
    }

    /// Decides what to do next. The plan must have been admitted with the present [`Self::failures`].
    pub fn decide(&self, plan: &Plan, now: Timestamp, poll_interval: Duration) -> Decision {
        if !plan.refusals.is_empty() {
            return Decision::Refused;
        }
        if let Some(wait) = plan.busy.clone().or_else(|| self.attempt.as_ref()?.blocks(now, poll_interval)) {
            return Decision::Poll(wait);
        }
        let Some(holds) = plan.steps.first().map(|step| &step.holds) else { return Decision::Done };
        // Held steps come last, so with a lasting hold on the first there is nothing else to do.
        let failure = self.failures.that_holds(plan).filter(|_| holds.iter().any(Hold::is_lasting));
        match (holds.first(), failure) {
            (None, _) => Decision::Send,
            (_, Some(failure)) => Decision::Fail(failure.cause, failure.error.clone()),
            (Some(first), _) if holds.iter().any(Hold::is_pending) => Decision::Poll(first.wait()),
            (Some(first), _) => Decision::Park(first.wait()),
        }
    }
}
