//! The steps for a user's ACLs. Grants come before revocations, so that a changed rule leaves no gap.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Action, Change, Doomed, Effect, Hold, Impact, Refusal, Standing, State, Step};
use brokerkeeper_core::resource::Goal;
use serde_json::Value;

use super::acl::{self, Acl, Acls};
use super::plan::Planner;
use super::{KafkaUser, principal_of};
use crate::msk::cluster::handling::LOGIN;
use crate::msk::link::Door;

const FIELD: &str = "spec.acl";
const CLOSES_TO_OTHERS: Effect = Effect::new(
    "cuts-off-clients",
    "from its first ACL on, a thing is closed to every client that has none for it and does not use IAM",
);

#[derive(Debug)]
pub struct AclCall {
    pub door: Door,
    pub principal: String,
    pub acls: Vec<Acl>,
    pub is_removal: bool,
}

impl Action for AclCall {
    fn deletes(&self) -> Option<Doomed> {
        None
    }
}

impl Planner<'_> {
    pub(super) fn current_acls(&self) -> BTreeSet<Acl> {
        let own = self.seen.acls.value().zip(self.user.principal()).and_then(|(all, principal)| all.get(&principal));
        own.cloned().unwrap_or_default()
    }

    pub(super) fn acl_steps(&self, wanted: &BTreeSet<Acl>) -> Result<Vec<Step>, Refusal> {
        let Some(principal) = self.user.principal().filter(|_| self.user.has_acls(self.seen.secret.as_ref())) else {
            return Ok(Vec::new());
        };
        let (current, host) = (self.current_acls(), &self.seen.host);
        let (missing, surplus): (Vec<_>, Vec<_>) =
            (wanted.difference(&current).cloned().collect(), current.difference(wanted).cloned().collect());
        let touches_cluster = missing.iter().chain(&surplus).any(|acl| acl.thing == acl::CLUSTER);
        let lock_out = if touches_cluster { self.while_nobody_could_write(&principal, wanted)? } else { None };
        let step = |title: &str, acls: &[Acl], is_removal: bool| {
            let change = |acl: &Acl| match is_removal {
                true => Change::new(FIELD, acl.to_string(), Value::Null),
                false => Change::new(FIELD, Value::Null, acl.to_string()),
            };
            let cuts_off = acls.iter().any(|acl| acl.is_allowed == is_removal);
            let (name, impact) = (
                if is_removal { "DeleteAcls" } else { "CreateAcls" },
                if cuts_off { Impact::Disconnect } else { Impact::None },
            );
            let door = host.door(self.user.login.as_ref()).filter(|_| self.seen.acls.value().is_some());
            let call = door.map(|door| AclCall { door, principal: principal.clone(), acls: acls.into(), is_removal });
            let step = self.step(title, name, impact, acls.iter().map(change).collect()).sending(call);
            let step = if cuts_off { step.with(Effect::CUTS_OFF_CLIENTS) } else { step };
            step.held(self.while_there_is_no_login()).held(lock_out.clone())
        };
        let is_unread = self.seen.acls.failure().is_some();
        let grants = (!missing.is_empty()).then(|| self.closing_to_others(step("Add ACLs", &missing, false), &missing));
        let revocations =
            (!surplus.is_empty() || (is_unread && missing.is_empty())).then(|| step("Remove ACLs", &surplus, true));
        Ok(grants.into_iter().chain(revocations).collect())
    }

    /// Clients with no login have no ACL, so for them it is a disconnect.
    fn closing_to_others(&self, step: Step, added: &[Acl]) -> Step {
        let (Some(all), Some(cluster)) =
            (self.seen.acls.value(), self.seen.host.live().and_then(|found| found.settings()))
        else {
            return step;
        };
        let is_first = |acl: &&Acl| !all.values().flatten().any(|other| other.spans(acl));
        let firsts: BTreeSet<_> = added.iter().filter(is_first).map(|acl| acl.name.clone()).collect();
        if firsts.is_empty() {
            return step;
        }
        let impact = if cluster.unauthenticated { Impact::Disconnect } else { step.impact };
        Step { impact, ..step }.with(Effect { of: firsts.into_iter().collect(), ..CLOSES_TO_OTHERS })
    }

    fn while_administrator_is_behind(&self) -> Option<Hold> {
        let id = self.user.administrator(self.context.peers).filter(|_| self.context.goal == Goal::Present)?;
        let is_ready = self.context.standing(&id) == Some(Standing::Settled(State::InSync));
        (!is_ready).then(|| self.context.wait_on(&id, "to have the login that writes ACLs"))
    }

    /// An ACL closes a thing to clients with no login, so they must be able to get one first.
    fn while_there_is_no_login(&self) -> Option<Hold> {
        let host = &self.seen.host;
        let has_methods_to_come = host.live().is_some()
            && !host.declared_methods().is_within(host.methods())
            && self.context.goal == Goal::Present;
        let unread = self.seen.acls.failure().map(|error| {
            self.while_administrator_is_behind()
                .unwrap_or_else(|| Hold::Pending(format!("the brokers to take the login ({error})")))
        });
        host.wait(self.context, "to have its ways to log in").filter(|_| has_methods_to_come).or(unread)
    }

    /// ACLs do not bind IAM, so with that there is always a way back.
    fn while_nobody_could_write(&self, principal: &str, wanted: &BTreeSet<Acl>) -> Result<Option<Hold>, Refusal> {
        let host = &self.seen.host;
        let (Some(before), Some(cluster)) =
            (self.seen.acls.value().filter(|_| !host.declared_methods().iam), host.live())
        else {
            return Ok(None);
        };
        let ours =
            principal_of(host.door(self.user.login.as_ref()).and_then(|door| door.login).as_deref(), &cluster.name);
        let mut after: Acls = before.clone();
        after.insert(principal.to_owned(), wanted.clone());
        let may_write = |acls: &Acls| acl::may_write_acls(acls, ours.as_deref());
        if may_write(&after) || !(acl::guard_the_cluster(&after) || may_write(before)) {
            return Ok(None);
        }
        let others = host
            .manifest
            .into_iter()
            .flat_map(|cluster| cluster.users(self.context.peers))
            .filter(|user| user.header.id != self.user.header.id);
        if self.context.goal == Goal::Present && may_write(&KafkaUser::acls_of(others)) {
            return Ok(Some(Hold::for_recovery("the user that may alter the cluster to have that ACL")));
        }
        let help = format!(
            "Turn on IAM on the cluster. Or first allow another user to alter the cluster, and name its secret in {}.",
            LOGIN.key
        );
        Err(Refusal::invalid(FIELD, "It would leave brokerkeeper's login unable to write ACLs.", help))
    }
}
