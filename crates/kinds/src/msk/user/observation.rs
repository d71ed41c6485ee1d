//! Everything that is read before a user is planned.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::plan::Context;
use brokerkeeper_core::resource::Goal;

use super::KafkaUser;
use super::acl::{Rights, Usage};
use super::secret::Secret;
use crate::msk::contents::record::{Record, Subject};
use crate::msk::link::Host;
use crate::msk::optional_read::OptionalRead;
use crate::msk::quota::ClientQuotas;
use crate::msk::team::tenancy::Teams;

pub struct Observation<'a> {
    pub host: Host<'a>,
    pub record: Arc<Record>,
    /// Holds all of our secrets in the region by name, from a listing that may be minutes behind.
    pub secrets: Arc<BTreeMap<String, Secret>>,
    pub secret: Option<Secret>,
    /// With `overlap` there are two more secrets: the second login, and a copy of the login that clients are to use.
    pub second: Option<Secret>,
    pub current: Option<Secret>,
    /// This manifest has already created this secret, for another name or cluster.
    pub former_secret: Option<String>,
    /// For a `principal`, this holds the secret of a SCRAM user of the same name.
    pub namesake: Option<Secret>,
    /// Holds the secret that `passwordFrom` names.
    pub source: Option<Secret>,
    /// Lists the ARNs of the cluster's SCRAM secrets.
    pub attached: Arc<BTreeSet<String>>,
    pub acls: OptionalRead<Rights>,
    pub quotas: OptionalRead<ClientQuotas>,
    /// The cluster's configuration closes whatever has no ACL.
    pub requires_acls: bool,
    pub usage: Option<Arc<Usage>>,
}

impl<'a> Observation<'a> {
    pub fn of(host: Host<'a>) -> Self {
        let (record, secrets, secret, former_secret, namesake, source, attached, acls, usage) = Default::default();
        Self {
            host,
            record,
            secrets,
            secret,
            second: None,
            current: None,
            quotas: OptionalRead::NotMade,
            former_secret,
            namesake,
            source,
            attached,
            acls,
            requires_acls: false,
            usage,
        }
    }

    pub fn is_attached(&self, secret: Option<&Secret>) -> bool {
        secret.is_some_and(|secret| self.attached.contains(&secret.arn))
    }

    /// Returns whether the user's ACLs are managed. If another user's step wrote its first, only the record shows it.
    pub fn has_acls(&self, user: &KafkaUser, context: &Context) -> bool {
        let is_on_record =
            |principal| self.record.held_by(&user.header, context.owner).contains(&Subject::Principal(principal));
        user.has_acls(self.secret.as_ref()) || user.principal().is_some_and(is_on_record)
    }

    /// Returns whether a failed login is worth waiting for, because the manifests or MSK have yet to set it up.
    pub fn awaits_login(&self, user: &KafkaUser, context: &Context, failure: ErrorClass) -> bool {
        let login = self.host.access(user.login.as_ref()).and_then(|access| access.login);
        let is_own = login.is_some() && login == user.secret_name(context.peers);
        let is_declared = is_own || user.administrator(context.peers).is_some();
        let is_unknown = [ErrorClass::NotFound, ErrorClass::Rejected, ErrorClass::Setup].contains(&failure);
        context.goal == Goal::Present
            && ((is_declared && is_unknown) || !self.host.declared_methods().is_within(self.host.methods()))
    }

    /// Returns the principals that the record has for this manifest, and that it no longer names.
    pub fn former_principals(&self, user: &KafkaUser, context: &Context) -> Vec<&String> {
        let held = self.record.held_by(&user.header, context.owner).iter().filter(|_| !user.header.read_only);
        let principals =
            held.filter_map(|subject| if let Subject::Principal(name) = subject { Some(name) } else { None });
        // Another manifest that declares one is about to take it.
        let is_taken = |name: &String| user.declared_beside(context.peers, name.clone()).is_some();
        principals.filter(|name| Some(*name) != user.principal().as_ref() && !is_taken(name)).collect()
    }
}

pub(super) struct Planner<'a> {
    pub user: &'a KafkaUser,
    pub seen: &'a Observation<'a>,
    pub context: &'a Context<'a>,
    pub teams: Teams<'a>,
}

impl<'a> Planner<'a> {
    pub fn new(user: &'a KafkaUser, seen: &'a Observation<'a>, context: &'a Context<'a>) -> Self {
        Self { user, seen, context, teams: Teams::of(&seen.host, &seen.record, context) }
    }
}
