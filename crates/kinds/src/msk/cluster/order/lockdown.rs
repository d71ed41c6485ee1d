//! Locking a cluster down without cutting off its declared users.
//!
//!     AddLogins ─► the users get their logins and ACLs ─► RequireAcls ─► CloseOldLogins
//!
//! None of this applies to a cluster that no `KafkaUser` names.

use brokerkeeper_core::plan::{Context, Hold};
use brokerkeeper_core::resource::{Header, Resource};

use super::rules::Transition;
use crate::msk::cluster::Cluster;
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::manifest::handling::LOGIN;
use crate::msk::cluster::model::knowledge::Knowledge;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::ClientBroker;
use crate::msk::user::acl::{self, Acls};
use crate::msk::user::{self, KafkaUser};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    /// The new authentication methods are turned on, and the old ones stay on.
    AddLogins,
    /// `allow.everyone.if.no.acl.found` becomes false.
    RequireAcls,
    /// The old authentication methods and the plaintext listener are turned off.
    CloseOldLogins,
}

impl Phase {
    /// Returns the latest phase that the step has a part in.
    fn of(step: Transition) -> Self {
        match (step.closes_a_way_in(), step.starts_to_require_acls()) {
            (true, _) => Self::CloseOldLogins,
            (false, true) => Self::RequireAcls,
            (false, false) => Self::AddLogins,
        }
    }
}

fn has_every_login(step: Transition) -> bool {
    step.target.authentication.is_within(step.before.authentication)
}

fn locks(step: Transition) -> bool {
    Phase::of(step) > Phase::AddLogins
}

/// Counts the phases that this step would skip.
pub fn risk(step: Transition) -> usize {
    let has_acls_to_come = Transition { after: step.target, ..step }.starts_to_require_acls();
    let unfinished = [(Phase::AddLogins, !has_every_login(step)), (Phase::RequireAcls, has_acls_to_come)];
    unfinished.into_iter().filter(|(phase, is_due)| *is_due && *phase < Phase::of(step)).count()
}

pub fn needs_both_listeners(before: &Settings, target: &Settings) -> bool {
    before.client_broker == ClientBroker::Plaintext && target.authentication.any()
}

/// Holds a locking step until the users are ready, unless AWS's rules put it before the methods that they need.
pub fn hold(step: Transition, header: &Header, context: &Context) -> Option<Hold> {
    if !locks(step) || !has_every_login(step) {
        return None;
    }
    let unlinked = context.peers.all::<KafkaUser>().filter(|user| user.link.name(context.peers).is_none());
    let mut doubtful = context.peers.unusable.iter().chain(unlinked.map(|user| &user.header().id));
    let unread = doubtful.find(|id| id.kind == user::KIND.name && id.namespace == header.id.namespace);
    let unread =
        unread.map(|id| Hold::for_a_person(format!("{id} to be corrected, since it may be a user of this cluster")));
    context
        .wait_on_awaited("to have its login and its ACLs")
        .or(unread)
        .or_else(|| context.wait_while_unlisted(|kind, _| kind == user::KIND.name))
}

/// Returns whether to look again first: `kubectl apply` may store the cluster's edit before its new users.
pub fn may_precede_its_users(step: Transition, context: &Context) -> bool {
    context.is_operator && locks(step)
}

fn declared_acls(cluster: &Cluster, context: &Context) -> Acls {
    KafkaUser::acls_of(KafkaUser::of_cluster(cluster, context.peers))
}

/// Returns whether nobody could write a new cluster's first ACL. Its configuration then has to follow the users.
pub fn would_start_locked(cluster: &Cluster, first: &Settings, knowledge: &Knowledge, context: &Context) -> bool {
    knowledge.denies_without_acl(first) && !first.authentication.iam && !declared_acls(cluster, context).is_empty()
}

pub fn refuse_if_nobody_could_write_acls(
    cluster: &Cluster,
    whole: Transition,
    context: &Context,
    findings: &mut Findings,
) {
    let (target, acls) = (whole.target, declared_acls(cluster, context));
    if target.authentication.iam || !(locks(whole) || whole.before.brokers == 0) {
        return;
    }
    let (field, is_denied) = ("clientAuthentication", whole.knowledge.denies_without_acl(target));
    if acls.is_empty() {
        let notice = "Without IAM, only a principal that may alter the cluster can write ACLs from then on. No KafkaUser declares one, so check that there is one.";
        if whole.starts_to_require_acls() && whole.before.brokers > 0 {
            findings.notice(field, notice);
        }
        return;
    }
    let login = cluster.handling.login.as_deref();
    let can_log_in = if login.is_some() { target.authentication.uses_acls() } else { target.unauthenticated };
    let is_open = !is_denied && !acl::guard_the_cluster(&acls);
    if !can_log_in || !(is_open || acl::may_write_acls(&acls, user::principal_of(login, &cluster.name).as_deref())) {
        let help = format!(
            "Turn on clientAuthentication.sasl.iam. Or declare a KafkaUser that is allowed to alter the cluster, and name its secret ({}NAME) in the annotation {}.",
            user::secret_prefix(&cluster.name),
            LOGIN.key
        );
        findings.refuse(field, "It would leave nobody able to write ACLs.", help);
    }
}
