//! The failures that AWS has on record, which count whichever process caused them.

use brokerkeeper_core::plan::{Failure, FailureCause, Plan};

use super::failures::of_operation;

#[derive(Default)]
pub struct OnRecord {
    /// Each failed operation is listed by its ARN, with whether it has earned another try.
    failed: Vec<(Box<str>, bool)>,
    has_seen_rest: bool,
    /// This operation was the last seen running before the resource was first seen at rest.
    seen_running: Option<Box<str>>,
}

impl OnRecord {
    /// Returns the failures that hold steps. With `retries_first`, one from before this process is tried once more.
    /// So is a step that has left the plan and come back, since that means an edit.
    pub fn failures_in(&mut self, plan: &Plan, retries_first: bool) -> Vec<Failure> {
        if plan.busy.is_some() && !self.has_seen_rest {
            self.seen_running = plan.facts.operation.as_deref().map(Box::from).or(self.seen_running.take());
        }
        if plan.busy.is_some() || !plan.refusals.is_empty() {
            return Vec::new();
        }
        let (is_first, seen_running) = (!std::mem::replace(&mut self.has_seen_rest, true), self.seen_running.take());
        let failed: Vec<_> = plan
            .steps
            .iter()
            .filter_map(|step| {
                Some((step, &step.earlier_failure.as_ref().filter(|one| !one.is_retry_requested)?.operation))
            })
            .collect();
        for (arn, may_retry) in &mut self.failed {
            *may_retry |= failed.iter().all(|(_, operation)| *operation.arn != **arn);
        }
        let mut failures = Vec::new();
        for (step, operation) in failed {
            let known = self.failed.iter().find(|(arn, _)| **arn == *operation.arn).map(|(_, may_retry)| *may_retry);
            let is_from_before = is_first && seen_running.as_deref() != Some(&operation.arn);
            let may_retry = known.unwrap_or(retries_first && is_from_before && !step.delivery.fails_for_good);
            if known.is_none() {
                self.failed.push((operation.arn.as_str().into(), may_retry));
            }
            if !may_retry {
                let error = of_operation(step, operation.error.as_deref().unwrap_or_default());
                failures.push(Failure { key: step.key, cause: FailureCause::Operation, error, retry_at: None });
            }
        }
        failures
    }
}
