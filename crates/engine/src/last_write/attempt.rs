//! One write, from its reply until a plan shows what became of it.

use std::time::Duration;

use brokerkeeper_core::plan::{Facts, Failure, FailureCause, Plan, Repeat, Step, Wait};
use jiff::Timestamp;

use super::failures::{for_a_while, of_operation};

/// Reads may go on showing the state before a write for this long.
const READ_LAG: Duration = Duration::from_mins(2);

pub struct Attempt {
    pub step: Step,
    /// The resource had this ARN and this version when the step was sent.
    arn: Option<String>,
    version: Option<String>,
    at: Timestamp,
    pub outcome: Outcome,
}

pub enum Outcome {
    Running {
        operation: String,
        /// The operation was found running after a lost reply, and may be somebody else's.
        is_a_guess: bool,
    },
    Accepted {
        seen_busy: bool,
        /// AWS said that the change was made already. This error is reported if the change never shows.
        conflict: Option<String>,
    },
    /// The step's operation has succeeded.
    Completed,
    Failed {
        reason: String,
        is_a_guess: bool,
    },
    /// No clear reply came, so the write may or may not have arrived.
    Unsure,
    Rejected {
        times: u32,
    },
    TooSoon {
        since: Timestamp,
    },
}

pub enum Verdict {
    Open,
    TookEffect,
    /// The attempt no longer matters, and can be forgotten.
    Moot,
    Failed(Failure),
}

impl Attempt {
    pub fn new(mut step: Step, facts: &Facts, at: Timestamp, outcome: Outcome) -> Box<Self> {
        // The action is dropped to save memory, since it may hold a whole bundle.
        step.delivery.action = None;
        Box::new(Self { step, arn: facts.arn.clone(), version: facts.current_version.clone(), at, outcome })
    }

    pub fn is_of(&self, step: &Step, facts: &Facts) -> bool {
        self.step.key == step.key && self.version == facts.current_version
    }

    pub fn may_have_arrived(&self) -> bool {
        !matches!(self.outcome, Outcome::Rejected { .. } | Outcome::TooSoon { .. })
    }

    pub fn is_taken_on(&self) -> bool {
        matches!(self.outcome, Outcome::Running { .. } | Outcome::Completed | Outcome::Accepted { conflict: None, .. })
    }

    fn is_within(&self, span: Duration, now: Timestamp) -> bool {
        now.duration_since(self.at).unsigned_abs() < span
    }

    pub fn is_unseen(&self, now: Timestamp, poll_interval: Duration) -> bool {
        match self.outcome {
            Outcome::Accepted { seen_busy: false, .. } => self.is_within(READ_LAG, now),
            // The write may never have arrived, so the wait for it is shorter.
            Outcome::Unsure => self.is_within((poll_interval * 10).clamp(Duration::from_secs(3), READ_LAG), now),
            _ => false,
        }
    }

    pub fn end_operation(&mut self, failure: Option<String>, now: Timestamp) {
        let is_a_guess = matches!(self.outcome, Outcome::Running { is_a_guess: true, .. });
        self.outcome = match failure {
            Some(reason) => Outcome::Failed { reason, is_a_guess },
            None if is_a_guess => Outcome::Unsure,
            None => Outcome::Completed,
        };
        self.at = now;
    }

    pub fn judge(&mut self, plan: &Plan, now: Timestamp) -> Verdict {
        if plan.busy.is_some() && !self.step.delivery.is_instant {
            return self.judge_while_busy(plan, now);
        }
        let is_same = |step: &Step| step.key == self.step.key && step.delivery.batch() == self.step.delivery.batch();
        let still_needed = plan.steps.iter().any(is_same);
        let (facts, may_lag) = (&plan.facts, self.is_within(READ_LAG, now));
        let shows_old_version = self.step.delivery.repeat == Repeat::Versioned && self.version == facts.current_version;
        let failed = |reason: &str| of_operation(&self.step, reason);
        let no_effect = || format!("AWS accepted {}, and it has not taken effect.", self.step);
        // An operation restarts brokers, so it is sent again only after an edit or another change of the cluster.
        let for_good = |cause, error| Verdict::Failed(Failure { key: self.step.key, cause, error, retry_at: None });
        match &self.outcome {
            // After a revert the step is gone from the plan even though the reads still show the state before it.
            Outcome::Completed if !still_needed && may_lag && shows_old_version => Verdict::Open,
            Outcome::Accepted { conflict: None, .. } | Outcome::Completed | Outcome::Unsure if !still_needed => {
                if facts.failure.is_none() && plan.refusals.is_empty() { Verdict::TookEffect } else { Verdict::Moot }
            }
            // The write went to a resource that is gone, and says nothing about its replacement.
            _ if self.arn.is_some() && self.arn != facts.arn => Verdict::Moot,
            Outcome::Running { .. } => Verdict::Open,
            _ if !still_needed => Verdict::Moot,
            Outcome::Failed { reason, is_a_guess: false } => for_good(FailureCause::Operation, failed(reason)),
            Outcome::Completed if let Some(reason) = &facts.failure => {
                for_good(FailureCause::Operation, failed(reason))
            }
            Outcome::Completed if !may_lag => for_good(FailureCause::NoEffect, no_effect()),
            Outcome::Failed { reason, .. } => {
                Verdict::Failed(for_a_while(&self.step, FailureCause::Operation, failed(reason), now))
            }
            Outcome::Accepted { seen_busy: true, .. } if let Some(reason) = &facts.failure => {
                Verdict::Failed(for_a_while(&self.step, FailureCause::Operation, failed(reason), now))
            }
            Outcome::Accepted { conflict, .. } if !may_lag => {
                let error = conflict.clone().unwrap_or_else(no_effect);
                Verdict::Failed(for_a_while(&self.step, FailureCause::NoEffect, error, self.at))
            }
            Outcome::Rejected { .. } if self.version != facts.current_version => Verdict::Moot,
            _ => Verdict::Open,
        }
    }

    fn judge_while_busy(&mut self, plan: &Plan, now: Timestamp) -> Verdict {
        match (&mut self.outcome, &plan.facts.operation) {
            (Outcome::Unsure, Some(operation)) => {
                self.outcome = Outcome::Running { operation: operation.clone(), is_a_guess: true }
            }
            (Outcome::Accepted { seen_busy, .. }, _) => (*seen_busy, self.at) = (true, now),
            (Outcome::Completed, _) => self.at = now,
            // The resource was busy, so the rejection was a race with AWS and says nothing about the step.
            (Outcome::Rejected { .. }, _) => return Verdict::Moot,
            _ => {}
        }
        Verdict::Open
    }

    /// Returns the wait, if any, that keeps every step from being sent while this attempt is open.
    pub fn blocks(&self, now: Timestamp, poll_interval: Duration) -> Option<Wait> {
        let catching_up = || Wait::new("AWS to show the change");
        match &self.outcome {
            Outcome::Running { operation, .. } => Some(Wait::new(format!("the operation {operation}"))),
            Outcome::Accepted { .. } | Outcome::Completed | Outcome::Failed { .. } => Some(catching_up()),
            Outcome::Unsure => (self.step.delivery.repeat == Repeat::NotIdempotent
                && self.is_unseen(now, poll_interval))
            .then(catching_up),
            Outcome::Rejected { .. } | Outcome::TooSoon { .. } => None,
        }
    }
}
