//! The steps that have failed, and what earns each another try.

use std::time::Duration;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::plan::{Facts, Failure, FailureCause, Hold, Plan, Step};
use jiff::Timestamp;

/// A failure expires, since a quota may be raised, or a missing secret made, without our seeing it. And a write
/// that never showed may have been undone at once by somebody else.
const RETRY_AFTER: Duration = Duration::from_mins(15);

pub fn for_a_while(step: &Step, cause: FailureCause, error: String, from: Timestamp) -> Failure {
    Failure { key: step.key, cause, error, retry_at: from.checked_add(RETRY_AFTER).ok() }
}

pub fn of_operation(step: &Step, reason: &str) -> String {
    let (reason, retry) = (reason.trim_end_matches('.'), Annotation::RETRY.key);
    let or_else = match step.delivery.fails_for_good {
        true => "an edit of what it sends",
        false => "a new sync without --no-retry",
    };
    format!(
        "{step} failed in AWS: {reason}. A new value of the annotation {retry} tries it once more, and so does {or_else}."
    )
}

#[derive(Default)]
pub struct Failures {
    all: Vec<Failure>,
    /// The failures and our own later writes have left the resource with this ARN and version.
    left_as: (Option<String>, Option<String>),
}

impl Failures {
    pub fn add(&mut self, failure: Failure, facts: &Facts) {
        if !self.all.contains(&failure) {
            self.all.push(failure);
        }
        self.left_as = (facts.arn.clone(), facts.current_version.clone());
    }

    pub fn replace(&mut self, failure: Failure, facts: &Facts) {
        self.all.retain(|other| other.key != failure.key || *other == failure);
        self.add(failure, facts);
    }

    pub fn at(&mut self, now: Timestamp) -> Vec<Failure> {
        self.all.retain(|failure| failure.retry_at.is_none_or(|retry| retry > now));
        self.all.clone()
    }

    pub fn forget_denials(&mut self) {
        self.all.retain(|failure| failure.cause != FailureCause::Denied);
    }

    /// Drops the failures whose cause somebody else may have removed. `is_ours` means that the change may be our own.
    pub fn update_from_plan(&mut self, plan: &Plan, is_ours: bool) {
        if self.all.is_empty() {
            return;
        }
        let found = (plan.facts.arn.clone(), plan.facts.current_version.clone());
        if plan.is_in_sync() || (!is_ours && found != self.left_as) {
            self.all.clear();
        } else if plan.busy.is_some() && !is_ours {
            self.all.retain(|failure| failure.cause != FailureCause::Rejected);
        }
        self.left_as = found;
    }

    /// Drops the failed operations that the planner no longer counts, now that another operation has succeeded.
    pub fn forget_superseded(&mut self, plan: &Plan) {
        let is_cleared = |step: &&Step| step.delivery.fails_for_good && step.earlier_failure.is_none();
        let cleared = Vec::from_iter(plan.steps.iter().filter(is_cleared).map(|step| step.key));
        self.all.retain(|failure| failure.cause != FailureCause::Operation || !cleared.contains(&failure.key));
    }

    /// Returns the first failure that holds a step of the plan.
    pub fn that_holds<'a>(&'a self, plan: &'a Plan) -> Option<&'a Failure> {
        plan.holds().find_map(|hold| match hold {
            Hold::Failed(failure) => Some(failure),
            Hold::AfterFailure => self.all.iter().find(|failure| failure.cause == FailureCause::Operation),
            _ => None,
        })
    }
}
