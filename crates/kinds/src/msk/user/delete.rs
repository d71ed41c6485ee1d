//! The plan for a user whose manifest is deleted or gone, and for a principal that its manifest no longer names.

use std::collections::BTreeSet;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::{self, HAND_OVER, TagChanges};
use brokerkeeper_core::plan::{Cause, Chain, Plan, Refusal, Step};
use brokerkeeper_core::resource::Goal;

use super::Form;
use super::login::delete_secret;
use super::observation::Planner;
use crate::msk::contents::RecordedClaim;
use crate::msk::contents::record::{Edits, Entry, Subject};
use crate::msk::quota::Quotas;
use crate::msk::secret_names::SECOND;
use crate::msk::tags;

impl Planner<'_> {
    /// Takes the quotas and the ACLs away from a login that has no entry in the record.
    pub(super) fn take_rights_from(&self, principal: &str) -> Result<Vec<Step>, Refusal> {
        let acls = self.acl_steps(principal, &BTreeSet::new(), Edits::default())?;
        Ok(self.quota_step(principal, &Quotas::new()).into_iter().chain(acls).collect())
    }

    /// Takes a principal's quotas and all of its ACLs away, and then its entry.
    fn revoke(&self, principal: &str) -> Result<Vec<Step>, Refusal> {
        let claim = self.claim_on(principal.to_owned(), self.user);
        let unchanged = claim.edit(claim.entry().cloned());
        let edits =
            Edits { after: Vec::from_iter(claim.is_ours().then(|| unchanged.then(None))), before: vec![unchanged] };
        let steps = self.acl_steps(principal, &BTreeSet::new(), edits)?;
        let steps = if steps.is_empty() { Vec::from_iter(claim.release_step(None)) } else { steps };
        Ok(self.quota_step(principal, &Quotas::new()).into_iter().chain(steps).collect())
    }

    pub(super) fn revoke_former_principals(&self) -> Result<Vec<Step>, Refusal> {
        let mut steps = Vec::new();
        for former in self.seen.former_principals(self.user, self.context) {
            let entry = self.seen.record.get(&Subject::Principal(former.clone()));
            if entry.is_some_and(Entry::is_guarded) {
                let reason = format!(
                    "The manifest named {former} before, which is protected or retained, and would lose its ACLs."
                );
                let help = format!(
                    "Write {former} again, and sync once without the guard. For a second user, change metadata.name too."
                );
                return Err(Refusal::new(Cause::Guarded, "spec.principal", reason, help));
            }
            // Its approval goes with its entry, and holds until then.
            for mut step in self.revoke(former)? {
                step.gating.outgoing = entry.map(Entry::stored_approval).unwrap_or_default();
                steps.push(step);
            }
        }
        Ok(steps)
    }

    /// Works like [`RecordedClaim::succession`], through the secret's tags. No password goes to another namespace.
    fn hand_secret_over(&self, claim: &RecordedClaim, plan: &mut Plan) -> bool {
        let (peers, namespace) = (self.context.peers, &self.user.header.id.namespace);
        let successor =
            claim.duplicates().find(|other| peers.unusable.contains(&other.id) && other.id.namespace == *namespace);
        let Some((successor, secret)) = successor.zip(self.seen.secret.as_ref()) else { return false };
        plan.notices.push(format!("The user stays, since {} declares it too.", successor.id));
        let offer = ownership::offer_to(&successor.id.path(), self.context.owner);
        let set = (secret.tags.get(HAND_OVER) != Some(&offer)).then(|| (HAND_OVER.to_owned(), offer));
        let changes = TagChanges::setting(set.into_iter().collect());
        plan.steps = tags::steps(&secret.arn, &secret.tags, &changes, &mut Chain::default());
        true
    }

    /// Plans the delete. The ACLs go first, since the login that removes them may be this user's own.
    pub(super) fn remove(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (header, host, principal) = (&self.user.header, &self.seen.host, self.user.principal().unwrap_or_default());
        if header.status_arn.is_some() || !self.context.is_operator {
            host.check_named()?;
        }
        self.check_identity()?;
        let (is_with_cluster, claim) = (host.is_leaving(self.context), self.claim_on(principal.clone(), self.user));
        if is_with_cluster && header.protected && matches!(self.user.form, Form::Principal(_)) {
            let help = "Sync it without this annotation first, or leave the cluster out of the delete.";
            let reason = "The user is protected, and its ACLs would be lost with its cluster.";
            return Err(Refusal::new(Cause::Guarded, Annotation::DELETION_PROTECTION.field(), reason, help));
        }
        let is_read = plan.busy.is_none() && self.seen.acls.failure().is_none();
        let has_nothing = match self.user.form {
            Form::Scram(_) => plan.facts.arn.is_none(),
            // A prune needs the ownership entry, because a lost record must never cause a delete.
            Form::Principal(_) if self.context.goal == Goal::Pruned => is_with_cluster || !claim.is_ours(),
            Form::Principal(_) => {
                is_with_cluster || (is_read && self.acls_of(&principal).is_empty() && !claim.is_ours())
            }
            Form::Iam => true,
        };
        if has_nothing && (is_with_cluster || self.seen.former_principals(self.user, self.context).is_empty()) {
            let has_acls = is_with_cluster && host.live().is_some() && matches!(self.user.form, Form::Principal(_));
            *plan = if has_acls { Plan::lost_with_cluster() } else { Plan::default() };
            return Ok(());
        }
        if matches!(self.user.form, Form::Principal(_)) && !has_nothing && !header.outlives_its_manifest() {
            if !claim.is_ours() {
                self.check_may_take()?;
            }
            self.check_principal(&claim, &principal)?;
        }
        let secret_tags = self.seen.secret.as_ref().map(|secret| secret.tags.clone());
        let tags = secret_tags.or_else(|| claim.tags().filter(|_| claim.is_ours()));
        if !ownership::may_delete(plan, tags.as_ref(), header, self.context)? {
            return Ok(());
        }
        let is_inherited =
            if self.user.scram().is_some() { self.hand_secret_over(&claim, plan) } else { claim.succession(plan) };
        if is_inherited || plan.busy.is_some() {
            return Ok(());
        }
        let (first, second) = (self.seen.secret.as_ref(), self.seen.second.as_ref());
        if !is_with_cluster {
            let taker = claim.entry().filter(|entry| entry.owner.is_some() && !claim.is_ours());
            let notice = |entry: &Entry| format!("Its ACLs stay, since the manifest {} has them now.", entry.manifest);
            plan.notices.extend(taker.map(notice));
            plan.steps = self.revoke_former_principals()?;
            if !has_nothing && taker.is_none() && self.seen.has_acls(self.user, self.context) {
                plan.steps.extend(self.revoke(&principal)?);
            } else if !has_nothing && taker.is_none() {
                plan.steps.extend(self.quota_step(&principal, &Quotas::new()));
            }
            if second.is_some_and(|second| !second.is_deleted) && self.logins_of(&principal).len() == 1 {
                plan.steps.extend(self.take_rights_from(&format!("{principal}{SECOND}"))?);
            }
            plan.steps.extend([second, first].into_iter().filter_map(|secret| self.detach(secret)));
        }
        // The first secret goes last, since a prune finds the user only by its tags.
        plan.steps.extend([self.seen.current.as_ref(), second, first].into_iter().filter_map(delete_secret));
        Ok(())
    }
}
