//! Keeps the previous revision serving while the broker's manifest is refused.

use brokerkeeper_core::plan::{Cause, Hold, Impact, Refusal};

use super::planner::Planner;
use super::tag;

impl Planner<'_> {
    /// Plans only repairs and reloads. A refusal stops every step, so it is postponed until they are done.
    pub fn repair_before_refusing(&mut self, refusal: Refusal) {
        if self.seen.group().is_some_and(|group| group.tags.contains_key(tag::FAILURE)) {
            self.plan.facts.failed_to_set = self.edits.values();
        }
        (self.plan.steps, self.plan.busy) = (Vec::new(), None);
        // After an `InUse` refusal, a repair would take an address that is another broker's.
        if self.seen.private_address().is_some() && refusal.cause != Cause::InUse && !self.broker.header.read_only {
            (self.groundwork, self.ingress, self.allocation, self.rollout) = Default::default();
            self.is_refused = true;
            // A mistake elsewhere in the manifest must not keep a removed user in.
            self.wanted = self.declared_credentials();
            self.reload_credentials();
            self.delete_removed_passwords();
            self.fallback = self.seen.last_good.as_ref().filter(|_| !self.has_approved_failed());
            self.roll_out();
        }
        self.plan.refusals.push(refusal);
        if self.first_holds().is_some_and(|holds| !holds.iter().any(Hold::is_lasting)) {
            let is_reload =
                self.seen.working().is_some() && self.plan.steps.iter().all(|step| step.impact != Impact::Repair);
            let until = if is_reload { "the rest of the credentials are reloaded" } else { "the broker is repaired" };
            let steps = std::mem::take(&mut self.plan.steps);
            self.plan.put_off_refusals(until, steps);
        }
    }
}
