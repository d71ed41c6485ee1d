//! The plan for a topic whose manifest is deleted or gone.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Cause, Change, Effect, Impact, Plan, Refusal};
use brokerkeeper_core::resource::Goal;

use super::Topic;
use super::calls::{Write, arn_of};
use super::planner::Planner;
use crate::msk::contents::record::Entry;

impl Planner<'_> {
    pub(super) fn remove(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (Self { claim, context, .. }, Topic { header, name, .. }, host) = (self, self.topic, &self.seen.host);
        // Without its cluster a topic would look deleted. A custom resource with nothing to delete may still go.
        if !context.is_operator || (!header.retain && header.status_arn.is_some()) {
            host.check_named()?;
        }
        host.check_is_beside(header, context)?;
        let Some(cluster) = host.live() else { return Ok(()) };
        if self.seen.topic.is_none() && plan.busy.is_none() {
            plan.steps.extend(self.end_shares());
            plan.steps.extend(claim.release_step(None));
            return Ok(());
        }
        let arn = plan.facts.arn.insert(arn_of(&cluster.arn, name)).clone();
        if header.outlives_its_manifest() {
            (plan.busy, plan.is_unread) = (None, false);
            return self.leave(plan);
        }
        if !claim.is_ours() {
            self.tenant().map_err(|refusal| Refusal { cause: Cause::NotOurs, ..refusal })?;
        }
        claim.check_is_alone()?;
        let (is_owned, wanted) = (claim.check_owner()?, self.wanted_entry());
        match self.seen.topic.as_ref().filter(|_| !is_owned) {
            // The entry vanished after the prune listed it, and a lost record must never cause a delete.
            Some(_) if context.goal == Goal::Pruned => return Ok(()),
            Some(found) => claim.check_match(self.differences(found), &wanted)?,
            None => {}
        }
        let tags = claim.tags().filter(|_| is_owned);
        let is_due = self.seen.topic.as_ref().is_some_and(|found| found.transition.as_deref() != Some("DELETING"));
        if ownership::may_delete(plan, tags.as_ref(), header, context)? && !claim.succession(plan) && is_due {
            let changes = vec![Change::removing("arn", arn)];
            let step = self.step("Delete the topic", "DeleteTopic", Impact::DataLoss, changes);
            let entry = claim.entry().filter(|_| is_owned).cloned().unwrap_or(wanted);
            // `kubectl` may bring the manifest's new name a moment after it has deleted the old one.
            let step = step.confirmed_after_lag(context.is_operator).with(Effect::DATA_LOSS).irreversible();
            plan.steps.extend(self.end_shares());
            plan.steps.push(step.sending(self.call(Write::Delete, Some(entry), None)));
        }
        Ok(())
    }

    /// Plans for a topic that outlives its manifest, unless it is lost with its cluster.
    fn leave(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (Self { claim, context, .. }, Topic { header, is_guarded, deletion_policy, .. }) = (self, self.topic);
        let is_with_cluster = self.seen.host.is_leaving(context);
        if is_with_cluster && *is_guarded {
            let field =
                if header.protected { Annotation::DELETION_PROTECTION } else { Annotation::DELETION_POLICY }.field();
            let (reason, help) = (
                "The topic is to be kept, and would be lost with its cluster.",
                "Sync it without this annotation first, or leave the cluster out of the delete.",
            );
            return Err(Refusal::new(Cause::Guarded, field, reason, help));
        }
        if is_with_cluster {
            *plan = Plan::lost_with_cluster();
            return Ok(());
        }
        plan.notices.push(match deletion_policy {
            _ if header.read_only => "The topic stays: it is read-only.".to_owned(),
            _ if header.new_owner.is_some() => "The topic stays: it is to be handed over.".to_owned(),
            Some(_) => "The topic stays: its deletion policy is retain.".to_owned(),
            None => {
                format!("The topic stays, since its manifest did not say {}: delete.", Annotation::DELETION_POLICY.key)
            }
        });
        // An orphan stays on record, so that it goes on being listed.
        if context.goal == Goal::Pruned || header.read_only || header.new_owner.is_some() || claim.succession(plan) {
            return Ok(());
        }
        let (stored, wanted) = (claim.entry().cloned().unwrap_or_default(), self.wanted_entry());
        // Only a sync removes a stored guard, but a custom resource that is being deleted gets no further sync.
        let kept = if wanted.is_guarded() || context.is_operator { wanted } else { stored };
        let is_worth_keeping = |entry: &Entry| entry.is_guarded() || !entry.shared_with.is_empty();
        plan.steps.extend(claim.release_step(Some(Entry { hand_over: None, ..kept }).filter(is_worth_keeping)));
        Ok(())
    }
}
