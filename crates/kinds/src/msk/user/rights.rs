//! The steps for a user's ACLs. Grants come before revocations, so that a changed rule leaves no gap.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{
    Action, Cause, Change, DeleteTarget, Effect, Grouping, Hold, Impact, Key, Refusal, Retry, Standing, State, Step,
};
use brokerkeeper_core::resource::Goal;

use super::acl::{self, Acl, Acls, PLACEHOLDER};
use super::closing::Closing;
use super::observation::Planner;
use super::{KafkaUser, principal_of};
use crate::msk::broker_access::BrokerAccess;
use crate::msk::cluster::manifest::handling::LOGIN;
use crate::msk::contents::record::Edits;

const FIELD: &str = "spec.acl";
const CLOSES_TO_OTHERS: Effect = Effect::new(
    "cuts-off-clients",
    "from its first ACL on, a thing is closed to every client that has none for it and does not use IAM",
);
const CLOSES_WHAT_IS_IN_USE: Effect = Effect::new("closes-what-is-in-use", "some of that is in use");
const CUTS_OFF: Effect = Effect::new("cuts-off-logins", "other logins could be using it, and have no rule for it");
const STAYS_CLOSED: Effect =
    Effect::new("stays-closed", "what loses its last ACL stays closed to every client that does not use IAM");

#[derive(Debug)]
pub struct AclCall {
    pub access: BrokerAccess,
    /// Each ACL comes with its principal.
    pub acls: Vec<(String, Acl)>,
    pub is_removal: bool,
    /// The cluster lets everybody use what has no ACL, so a revocation must leave one.
    pub keeps_closed: bool,
    pub edits: Edits,
}

impl Action for AclCall {
    fn deletes(&self) -> Option<DeleteTarget> {
        None
    }

    fn is_batched(&self) -> bool {
        true
    }
}

impl Planner<'_> {
    pub(super) fn acls_of(&self, principal: &str) -> BTreeSet<Acl> {
        self.seen.acls.value().and_then(|rights| rights.acls.get(principal)).cloned().unwrap_or_default()
    }

    /// Returns the change that names a principal, unless it is the manifest's own.
    pub(super) fn naming_other(&self, principal: &str) -> Option<Change> {
        (Some(principal) != self.user.principal().as_deref()).then(|| Change::removing("spec.principal", principal))
    }

    fn acl_step(&self, title: &str, principal: &str, acls: &[Acl], is_removal: bool) -> Step {
        let change = |acl: &Acl| match is_removal {
            true => Change::removing(FIELD, acl.to_string()),
            false => Change::setting(FIELD, acl.to_string()),
        };
        let cuts_off = acls.iter().any(|acl| acl.is_allowed == is_removal);
        let name = if is_removal { "DeleteAcls" } else { "CreateAcls" };
        let impact = if cuts_off { Impact::Disconnect } else { Impact::None };
        let mut changes: Vec<_> = acls.iter().map(change).collect();
        changes.splice(..0, self.naming_other(principal));
        // Another user's step may write some of them first, and a saved plan still has the rest.
        let parts =
            changes.iter().map(|change| self.step(title, name, impact, vec![change.clone()]).key).collect::<Vec<Key>>();
        let step = self.step(title, name, impact, changes).grouped(Grouping::Parts(parts)).instant();
        if cuts_off { step.with(Effect::CUTS_OFF_CLIENTS) } else { step }.held(self.while_there_is_no_login())
    }

    /// Plans grants, then revocations. `edits.before` go with whichever is sent first, `edits.after` with the latter.
    pub(super) fn acl_steps(
        &self,
        principal: &str,
        wanted: &BTreeSet<Acl>,
        edits: Edits,
    ) -> Result<Vec<Step>, Refusal> {
        let logins = self.logins_of(principal);
        let current: Vec<_> = logins.iter().map(|login| self.acls_of(login)).collect();
        let missing = Vec::from_iter(BTreeSet::from_iter(current.iter().flat_map(|current| wanted - current)));
        let surplus = Vec::from_iter(BTreeSet::from_iter(current.iter().flat_map(|current| current - wanted)));
        self.check_is_not_our_login(principal, &surplus)?;
        let touches_cluster = missing.iter().chain(&surplus).any(|acl| acl.thing == acl::CLUSTER);
        let lock_out = if touches_cluster { self.while_nobody_could_write(principal, wanted)? } else { None };
        let call = |acls: &[Acl], carried: Vec<(String, Acl)>, is_removal, edits| {
            let access =
                self.seen.host.access(self.user.login.as_ref()).filter(|_| self.seen.acls.value().is_some())?;
            let own = logins.iter().flat_map(|login| acls.iter().map(|acl| (login.clone(), acl.clone())));
            let acls = own.chain(carried).collect();
            Some(AclCall { access, acls, is_removal, keeps_closed: !self.seen.requires_acls, edits })
        };
        let mut steps = Vec::new();
        if !missing.is_empty() {
            let closing = self.closing(principal, &missing);
            let mut step = self.note_closing(self.acl_step("Add ACLs", principal, &missing, false), &closing);
            let shared = self.shared_topics(&missing);
            step.holds.extend(shared.holds);
            let edits =
                Edits { before: [edits.before.clone(), closing.claims, shared.checks].concat(), after: Vec::new() };
            steps.push(step.sending(call(&missing, closing.carried, false, edits)));
        }
        if !surplus.is_empty() || (self.seen.acls.failure().is_some() && missing.is_empty()) {
            let step = self.note_last(self.acl_step("Remove ACLs", principal, &surplus, true), principal, &surplus);
            steps.push(step.sending(call(&surplus, Vec::new(), true, edits)));
        }
        Ok(steps.into_iter().map(|step| step.held(lock_out.clone())).collect())
    }

    /// Adds the effects of first ACLs. Unauthenticated clients have no ACL, so even one on an idle resource counts.
    fn note_closing(&self, mut step: Step, closing: &Closing) -> Step {
        for (principal, acl) in &closing.carried {
            step.changes.push(Change::setting(format!("declared for {principal}"), acl.to_string()));
        }
        if closing.firsts.is_empty() {
            return step;
        }
        let is_unauthenticated =
            self.seen.host.live().and_then(|found| found.settings()).is_some_and(|now| now.unauthenticated);
        let impact = if is_unauthenticated || !closing.victims.is_empty() { Impact::Disconnect } else { step.impact };
        let step =
            Step { impact, ..step }.with(Effect { of: closing.firsts.iter().cloned().collect(), ..CLOSES_TO_OTHERS });
        if closing.victims.is_empty() {
            return step;
        }
        let (things, victims) = (closing.things.clone(), closing.victims.clone());
        // Groups come and go by the minute, so a token that named them could never be used.
        let topics: Vec<_> = things.iter().filter(|thing| thing.starts_with("topic ")).collect();
        let approval = Key::of((step.gating.approval, topics, &victims));
        step.approved_as(approval)
            .with(Effect { of: things, ..CLOSES_WHAT_IS_IN_USE })
            .with(Effect { of: victims, ..CUTS_OFF })
            .needing_consent()
    }

    fn note_last(&self, step: Step, principal: &str, revoked: &[Acl]) -> Step {
        let Some(rights) = self.seen.acls.value().filter(|_| !self.seen.requires_acls && principal != PLACEHOLDER)
        else {
            return step;
        };
        let logins = self.logins_of(principal).len();
        let is_last = |acl: &&Acl| {
            rights.count(&acl.pattern())
                <= logins * revoked.iter().filter(|other| other.pattern() == acl.pattern()).count()
        };
        let names: BTreeSet<_> = revoked.iter().filter(is_last).map(|acl| acl.name.clone()).collect();
        if names.is_empty() { step } else { step.with(Effect { of: names.into_iter().collect(), ..STAYS_CLOSED }) }
    }

    /// Refuses to prune brokerkeeper's own ACLs, which every other manifest of the cluster needs.
    fn check_is_not_our_login(&self, principal: &str, revoked: &[Acl]) -> Result<(), Refusal> {
        let reader = self.seen.acls.value().and_then(|rights| rights.reader.as_deref());
        let is_our_login = reader == Some(principal) && principal != acl::ANONYMOUS;
        if self.context.goal != Goal::Pruned || revoked.is_empty() || !is_our_login {
            return Ok(());
        }
        let reason = format!("brokerkeeper itself logs in as {principal}.");
        let help = format!("Declare it again, or first name another login in {}.", LOGIN.key);
        Err(Refusal::new(Cause::InUse, "metadata.name", reason, help))
    }

    fn while_administrator_is_behind(&self) -> Option<Hold> {
        let id = self.user.administrator(self.context.peers).filter(|_| self.context.goal == Goal::Present)?;
        let is_ready = self.context.standing(&id) == Some(Standing::Settled(State::InSync));
        (!is_ready).then(|| self.context.wait_on(&id, "to have the login that writes ACLs"))
    }

    /// Holds ACL steps until logins work, since an ACL closes a resource to clients that have no login.
    pub(super) fn while_there_is_no_login(&self) -> Option<Hold> {
        let host = &self.seen.host;
        let has_methods_to_come = host.live().is_some()
            && !host.declared_methods().is_within(host.methods())
            && self.context.goal == Goal::Present;
        let unread = self.seen.acls.failure().or(self.seen.quotas.failure()).map(|error| {
            self.while_administrator_is_behind()
                .unwrap_or_else(|| Hold::unread(format!("the brokers to take the login ({error})"), Retry::Soon))
        });
        host.wait(self.context, "to have its ways to log in").filter(|_| has_methods_to_come).or(unread)
    }

    /// Holds or refuses a change after which we could not write ACLs. With IAM on, that cannot happen.
    fn while_nobody_could_write(&self, principal: &str, wanted: &BTreeSet<Acl>) -> Result<Option<Hold>, Refusal> {
        let host = &self.seen.host;
        let (Some(before), Some(cluster)) =
            (self.seen.acls.value().filter(|_| !host.declared_methods().iam), host.live())
        else {
            return Ok(None);
        };
        let login = host.login(self.user.login.as_ref()).map(String::as_str);
        let ours = principal_of(login, &cluster.name).or(before.reader.clone());
        let before = &before.acls;
        let mut after: Acls = before.clone();
        after.insert(principal.to_owned(), wanted.clone());
        let may_write = |acls: &Acls| acl::may_write_acls(acls, ours.as_deref());
        if may_write(&after) || !(acl::guard_the_cluster(&after) || may_write(before)) {
            return Ok(None);
        }
        let others = host
            .manifest
            .into_iter()
            .flat_map(|cluster| KafkaUser::of_cluster(cluster, self.context.peers))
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
