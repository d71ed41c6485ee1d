//! Holds a tenant's user to its team: its own name, its own resources, and the topics that are shared with it.

use brokerkeeper_core::plan::{Cause, Hold, Plan, Refusal, Standing};
use brokerkeeper_core::resource::Resource;

use super::KafkaUser;
use super::acl::{ANY, Acl, GROUP, TOPIC, TRANSACTION};
use super::observation::Planner;
use crate::msk::contents::record::{Edit, Subject};
use crate::msk::contents::terms::Terms;
use crate::msk::team::tenancy::Tenant;

const MOST_REFUSALS: usize = 5;

/// Returns whether the ACL can match only what is under the team's prefixes.
pub(super) fn is_the_teams(acl: &Acl, terms: &Terms) -> bool {
    [TOPIC, GROUP, TRANSACTION].contains(&acl.thing) && terms.has_name(&acl.name)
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
        let rules = self.user.rules.iter().filter_map(|acl| self.check_rule(acl, tenant).err());
        plan.refusals.extend(rules.take(MOST_REFUSALS));
        self.check_ceilings(tenant, plan);
        if self.context.is_operator && self.user.scram().is_some_and(|scram| scram.source.is_some()) {
            let reason =
                "The operator can read other teams' secrets in Secrets Manager, so it copies none for a tenant.";
            plan.refusals.push(tenant.refusal("spec.scram.passwordFrom", reason, "Use secretKeyRef"));
        }
    }

    /// Returns the hold of a rule whose share is yet to be stored.
    fn check_rule(&self, acl: &Acl, tenant: &Tenant) -> Result<Option<Hold>, Refusal> {
        let refuse =
            |why: &str, advice: &str| Err(tenant.refusal("spec.acl", format!("The rule \"{acl}\" {why}."), advice));
        if is_the_teams(acl, tenant.terms) {
            return Ok(None);
        } else if acl.thing != TOPIC || acl.is_prefix || acl.name == ANY || !acl.is_allowed {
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
        for acl in granted.iter().filter(|acl| !is_the_teams(acl, tenant.terms)) {
            shared.holds.extend(self.check_rule(acl, tenant).ok().flatten());
            if self.is_first_of_one_in_use(acl) {
                let reason = format!(
                    "the owner of {} to give its own clients an ACL, or this one would shut them out",
                    acl.name
                );
                shared.holds.push(Hold::for_recovery(reason));
            }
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
                is_its_user && is_the_teams(acl, tenant.terms) && tenant.hold(self.context).is_none()
            })
        })
    }
}
