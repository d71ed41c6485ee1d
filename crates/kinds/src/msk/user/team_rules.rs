//! Holds a tenant's user to its team: its own name, its own resources, and the topics that are shared with it.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Cause, Hold, Plan, Refusal, Standing};
use brokerkeeper_core::resource::Resource;

use super::KafkaUser;
use super::acl::{ANY, Acl, TOPIC};
use super::observation::Planner;
use crate::msk::contents::record::{Edit, Subject};
use crate::msk::team::tenancy::Tenant;

const MOST_REFUSALS: usize = 5;

fn can_be_shared(acl: &Acl) -> bool {
    acl.thing == TOPIC && !acl.is_prefix && acl.name != ANY && acl.is_allowed
}

/// What a grant on other teams' topics depends on.
#[derive(Default)]
pub(super) struct SharedTopics {
    pub holds: Vec<Hold>,
    /// These edits change nothing. They withdraw the grant if a share is taken back first.
    pub checks: Vec<Edit>,
}

impl<'a> Planner<'a> {
    /// Returns the user's team, and refuses a principal that is not that team's.
    pub(super) fn tenant(&self) -> Result<Option<&Tenant<'a>>, Refusal> {
        let tenant = self.teams.tenant(&self.user.header)?;
        let Some((tenant, principal)) = tenant.zip(self.user.principal()) else { return Ok(tenant) };
        let field = if self.user.scram().is_some() { "spec.name" } else { "spec.principal" };
        if !tenant.terms.has_principal(&principal) {
            let reason = format!("The principal {principal} is not under {}.", tenant.prefixes());
            return Err(tenant.refusal(field, reason, "Start its name, or its certificate's CN, with one of them"));
        }
        let is_our_login = self.seen.acls.value().is_some_and(|rights| rights.reader.as_ref() == Some(&principal));
        if is_our_login && self.context.is_operator {
            return Err(tenant.refusal(
                field,
                format!("The operator itself logs in as {principal}."),
                "Choose another name",
            ));
        }
        Ok(Some(tenant))
    }

    /// Works like [`Self::tenant`], for a delete. What the manifest owns can go even after it has lost its team.
    pub(super) fn check_may_take(&self) -> Result<(), Refusal> {
        self.tenant().map(drop).map_err(|refusal| Refusal { cause: Cause::NotOurs, ..refusal })
    }

    pub(super) fn check_terms(&self, tenant: &Tenant, plan: &mut Plan) {
        let rules = self.user.rules.iter().filter(|acl| !self.has_lapsed(acl, tenant));
        plan.refusals.extend(rules.filter_map(|acl| self.check_rule(acl, tenant).err()).take(MOST_REFUSALS));
        self.check_ceilings(tenant, plan);
        if self.context.is_operator && self.user.scram().is_some_and(|scram| scram.source.is_some()) {
            let reason =
                "The operator can read other teams' secrets in Secrets Manager, so it copies none for a tenant.";
            plan.refusals.push(tenant.refusal("spec.scram.passwordFrom", reason, "Use secretKeyRef"));
        }
    }

    /// Returns whether the rule is refused because another team has taken its share back, or deleted the topic.
    fn has_lapsed(&self, acl: &Acl, tenant: &Tenant) -> bool {
        let was_shared = || match self.seen.record.get(&Subject::Topic(acl.name.clone())) {
            Some(entry) => entry.shared_with.contains_key(tenant.name),
            None => self.teams.all().any(|team| team.terms.has_name(&acl.name)),
        };
        can_be_shared(acl) && !acl.is_under(tenant.terms) && was_shared() && self.check_rule(acl, tenant).is_err()
    }

    /// Returns the ACLs to have, which are the declared ones without those that have lapsed.
    pub(super) fn wanted_acls(&self, principal: &str) -> BTreeSet<Acl> {
        let tenant = self.tenant().ok().flatten();
        let has_lapsed = |acl: &Acl| tenant.is_some_and(|tenant| self.has_lapsed(acl, tenant));
        let (lapsed, mut wanted): (BTreeSet<_>, BTreeSet<_>) = self.user.rules.iter().cloned().partition(has_lapsed);
        // A topic that is not on record may be a typo, which must not cost the rule that it replaces.
        if lapsed.iter().any(|acl| self.seen.record.get(&Subject::Topic(acl.name.clone())).is_none()) {
            wanted.extend(self.acls_of(principal).into_iter().filter(can_be_shared));
        }
        wanted
    }

    /// Refuses the lapsed rules only after the other steps, so that another team's edit holds no rotation or revocation.
    pub(super) fn refuse_lapsed_rules(&self, is_ours: bool, plan: &mut Plan) {
        let Some(tenant) = self.tenant().ok().flatten().filter(|_| plan.busy.is_none()) else { return };
        let lapsed = self.user.rules.iter().filter(|acl| self.has_lapsed(acl, tenant));
        let refusals = Vec::from_iter(lapsed.filter_map(|acl| self.check_rule(acl, tenant).err()).take(MOST_REFUSALS));
        let goes_on = is_ours && !refusals.is_empty() && plan.refusals.is_empty() && !plan.steps.is_empty();
        plan.refusals.extend(refusals);
        if goes_on {
            let steps = std::mem::take(&mut plan.steps);
            plan.put_off_refusals("its other steps are done", steps);
        }
    }

    /// Returns the hold of a rule whose share is yet to be stored.
    fn check_rule(&self, acl: &Acl, tenant: &Tenant) -> Result<Option<Hold>, Refusal> {
        let refuse =
            |why: &str, advice: &str| Err(tenant.refusal("spec.acl", format!("The rule \"{acl}\" {why}."), advice));
        if acl.is_under(tenant.terms) {
            return Ok(None);
        } else if !can_be_shared(acl) {
            return refuse(&format!("reaches beyond {}", tenant.prefixes()), "Keep it within them");
        }
        let entry = self.seen.record.get(&Subject::Topic(acl.name.clone()));
        if entry.and_then(|entry| entry.shared_with.get(tenant.name)).is_some_and(|share| acl.is_within(&share.allow)) {
            return Ok(None);
        }
        let topic = self.user.shared_topic(&acl.name, tenant.name, self.context.peers);
        let topic = topic.filter(|topic| acl.is_within(&topic.shared_with[tenant.name]));
        let Some((id, standing)) =
            topic.and_then(|topic| self.context.standings.awaited.get_key_value(&topic.header().id))
        else {
            let why = format!("is not under {}, and no share of the topic allows it", tenant.prefixes());
            return refuse(
                &why,
                &format!("Remove the rule, have the topic's owner list {} in its sharedWith", tenant.name),
            );
        };
        let is_stalled = *standing != Standing::Unknown && !standing.is_on_course();
        Ok(Some(Hold::Peer { id: id.clone(), to: "to be shared", is_stalled }))
    }

    pub(super) fn shared_topics(&self, granted: &[Acl]) -> SharedTopics {
        let (Ok(Some(tenant)), mut shared) = (self.tenant(), SharedTopics::default()) else {
            return SharedTopics::default();
        };
        for acl in granted.iter().filter(|acl| !acl.is_under(tenant.terms)) {
            shared.holds.extend(self.check_rule(acl, tenant).ok().flatten());
            shared.holds.extend(self.while_it_would_close(acl));
            let subject = Subject::Topic(acl.name.clone());
            shared.checks.push(self.seen.record.edit(&subject, self.seen.record.get(&subject).cloned()));
        }
        shared
    }

    /// Returns whether another manifest's rule is its to have, by the terms as they are stored.
    pub(super) fn may_have(&self, other: &KafkaUser, acl: &Acl) -> bool {
        self.teams.tenant(&other.header).is_ok_and(|tenant| {
            tenant.is_none_or(|tenant| {
                let is_its_user = other.principal().is_some_and(|principal| tenant.terms.has_principal(&principal));
                is_its_user && acl.is_under(tenant.terms) && tenant.pending.is_none()
            })
        })
    }
}
