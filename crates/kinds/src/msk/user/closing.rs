//! Works out which clients a resource's first ACL would cut off.
//!
//! Until a cluster requires ACLs, a topic or a group with none is open to everybody, and its first closes it to all
//! who have none and do not use IAM. So for a resource that is in use:
//!
//! 1. The rules that other declared users have for it go into the same request. They give nobody more than before.
//! 2. If any other login could be using it, the step names both, and waits for approval.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Context, Hold};
use brokerkeeper_core::resource::{Approval, Goal};

use super::acl::{ANONYMOUS, ANY, Acl, EVERYBODY, GROUP, Pattern, Rights, TOPIC, TRANSACTION};
use super::observation::{Observation, Planner};
use super::secret::ACLS_TAG;
use super::{Form, KafkaUser, secret_prefix};
use crate::msk::cluster::model::settings::Settings;
use crate::msk::contents::record::Edit;
use crate::msk::secret_names::{SECOND, without_suffix};

const WATCHED: [(i8, &str); 3] = [(TOPIC, "topic"), (GROUP, "group"), (TRANSACTION, "transactional id")];

/// Returns the cluster's settings and ACLs, or `None` if a first ACL would cut nobody off there.
fn open_cluster<'a>(seen: &'a Observation) -> Option<(&'a Settings, &'a Rights)> {
    let settings =
        seen.host.live()?.settings().filter(|settings| settings.has_clients_under_acls() && !seen.requires_acls)?;
    Some((settings, seen.acls.value()?))
}

pub fn needs_usage(user: &KafkaUser, seen: &Observation, context: &Context) -> bool {
    let is_first = |acl: &Acl, rights: &Rights| {
        WATCHED.iter().any(|(thing, _)| *thing == acl.thing) && !rights.closed.spans(&acl.pattern())
    };
    context.goal == Goal::Present
        && open_cluster(seen).is_some_and(|(_, rights)| user.rules.iter().any(|acl| is_first(acl, rights)))
}

#[derive(Default)]
pub(super) struct Closing {
    /// These resource names in the user's rules get their first ACL.
    pub firsts: BTreeSet<String>,
    /// Other users' ACLs go into the same request, with ownership claims for the users that have none yet.
    pub carried: Vec<(String, Acl)>,
    pub claims: Vec<Edit>,
    /// `things` lists the resources in use, and `victims` the logins that would lose one of them.
    pub things: Vec<String>,
    pub victims: Vec<String>,
}

type Thing = (i8, String);

impl Planner<'_> {
    /// Returns the open resources in use that the ACL matches. If usage is unknown, its pattern stands for them.
    fn things_in_use(&self, acl: &Acl, rights: &Rights) -> Vec<Thing> {
        if rights.closed.spans(&acl.pattern()) || WATCHED.iter().all(|(thing, _)| *thing != acl.thing) {
            return Vec::new();
        }
        let Some(names) = self.seen.usage.as_ref().and_then(|usage| usage.names.get(&acl.thing)) else {
            return vec![(acl.thing, acl.name.clone())];
        };
        let is_open = |name: &&String| {
            !rights.closed.spans(&Pattern { thing: acl.thing, name: (*name).clone(), is_prefix: false })
        };
        let from = if acl.name == ANY { "" } else { &acl.name };
        let matching = names.range(from.to_owned()..).take_while(|name| acl.is_about(acl.thing, name));
        matching.filter(is_open).map(|name| (acl.thing, name.clone())).collect()
    }

    /// Holds a tenant's rule for a shared topic that has no ACL yet, since it would shut the owner's clients out.
    pub(super) fn while_it_would_close(&self, acl: &Acl) -> Option<Hold> {
        open_cluster(self.seen).filter(|(_, rights)| !rights.closed.spans(&acl.pattern()))?;
        let (header, peers) = (&self.user.header, self.context.peers);
        let mut others = peers.inside::<KafkaUser>(self.user.link.name(peers)?, &header.place);
        let will_close = |other: &KafkaUser| {
            let is_for_it = |rule: &Acl| {
                let tenant = self.teams.tenant(&other.header);
                rule.is_about(TOPIC, &acl.name)
                    && tenant.is_ok_and(|tenant| tenant.is_none_or(|tenant| tenant.terms.has_name(&acl.name)))
            };
            other.principal().is_some() && other.rules.iter().any(is_for_it)
        };
        let reason =
            format!("a user of the topic's own team to have an ACL for {}, or this one would shut them out", acl.name);
        Some(if others.any(will_close) { Hold::Pending(reason) } else { Hold::for_a_person(reason) })
    }

    /// Returns whether this step may write another user's ACLs: it is ours or nobody's, and needs no approval.
    /// A rule that allows is never written ahead of a denial that narrows it.
    fn can_carry(&self, other: &KafkaUser, rights: &Rights) -> bool {
        let (header, owner) = (&other.header, self.context.owner);
        let secret_of = |name: Option<String>| self.seen.secrets.get(&name?);
        let is_ours = match (&other.form, self.claim_for(other)) {
            (Form::Scram(_), _) => secret_of(other.secret_name(self.context.peers))
                .is_some_and(|secret| ownership::is_ours(&secret.tags, header, owner)),
            (Form::Principal(principal), Some(claim)) => {
                let is_free =
                    claim.entry().is_none() && !rights.acls.contains_key(principal) && claim.check_is_alone().is_ok();
                claim.is_ours()
                    || (is_free
                        && !header.never_creates()
                        && secret_of(other.namesake_secret(self.context.peers)).is_none())
            }
            _ => false,
        };
        let written = other.principal().and_then(|principal| rights.acls.get(&principal));
        let has_its_denials =
            other.rules.iter().all(|acl| acl.is_allowed || written.is_some_and(|all| all.contains(acl)));
        is_ours && has_its_denials && !header.read_only && !header.paused && header.approval != Approval::Always
    }

    /// Returns each login that ACLs apply to, with its principal where that is known.
    fn logins(&self, settings: &Settings, others: &[&KafkaUser], rights: &Rights) -> BTreeMap<String, Option<String>> {
        let (mut logins, methods) = (BTreeMap::new(), settings.authentication);
        logins
            .extend(settings.unauthenticated.then(|| ("clients with no login".to_owned(), Some(ANONYMOUS.to_owned()))));
        logins.extend(methods.tls.then(|| ("any client with a certificate".to_owned(), None)));
        let prefix = secret_prefix(self.user.link.name(self.context.peers).unwrap_or_default());
        let own_login = self.seen.host.login(self.user.login.as_ref());
        for arn in self.seen.attached.iter().filter(|_| methods.scram) {
            // An ARN ends with a hyphen and six random characters.
            let name = arn
                .split_once(":secret:")
                .map_or(&**arn, |(_, name)| name.rsplit_once('-').map_or(name, |(name, _)| name));
            match name.strip_prefix(&prefix).map(|user| format!("User:{}", without_suffix(user))) {
                Some(principal) => logins.insert(principal.clone(), Some(principal)),
                None if own_login.is_some_and(|login| login == arn || login == name) => None,
                None => logins.insert(format!("the user of the secret {name}"), None),
            };
        }
        // A user that this run is about to create counts too, or the plan would depend on which came first.
        let declared = others
            .iter()
            .filter(|other| other.scram().is_some() && methods.scram)
            .filter_map(|other| other.principal());
        logins.extend(declared.map(|principal| (principal.clone(), Some(principal))));
        let is_exempt = |principal: &String| {
            Some(principal) == self.user.principal().as_ref()
                || (Some(principal) == rights.reader.as_ref() && principal != ANONYMOUS)
        };
        logins.retain(|_, principal| !principal.as_ref().is_some_and(is_exempt));
        logins
    }

    pub(super) fn closing(&self, principal: &str, added: &[Acl]) -> Closing {
        let Some((settings, rights)) = open_cluster(self.seen) else { return Closing::default() };
        let firsts =
            added.iter().filter(|acl| !rights.closed.spans(&acl.pattern())).map(|acl| acl.name.clone()).collect();
        let mut closing = Closing { firsts, ..Closing::default() };
        let mut things: BTreeSet<Thing> = added.iter().flat_map(|acl| self.things_in_use(acl, rights)).collect();
        if things.is_empty() {
            return closing;
        }
        let (header, cluster) = (&self.user.header, self.user.link.name(self.context.peers).unwrap_or_default());
        let declared = self.context.peers.inside::<KafkaUser>(cluster, &header.place);
        let others: Vec<_> = declared.filter(|other| other.header.id != header.id).collect();
        let mut allowed: Vec<(String, &Acl)> =
            added.iter().filter(|acl| acl.is_allowed).map(|acl| (principal.to_owned(), acl)).collect();
        let mut waiting: Vec<_> = others
            .iter()
            .flat_map(|other| other.rules.iter().filter(|acl| acl.is_allowed).map(move |acl| (*other, acl)))
            .collect();
        // A carried rule may be wider and close further resources, so this repeats until no more rules match.
        while let due = Vec::from_iter(
            waiting.extract_if(.., |(_, acl)| things.iter().any(|(thing, name)| acl.is_about(*thing, name))),
        ) && !due.is_empty()
        {
            for (other, acl) in due {
                let Some(theirs) = other.principal() else { continue };
                let has_no_login_yet =
                    other.secret_name(self.context.peers).is_some_and(|name| !self.seen.secrets.contains_key(&name));
                if !self.may_have(other, acl) {
                    continue;
                } else if self.can_carry(other, rights) {
                    things.extend(self.things_in_use(acl, rights));
                    closing.carried.push((theirs.clone(), acl.clone()));
                    let has_second = other.scram().is_some_and(|scram| scram.overlap.is_some());
                    closing.carried.extend(has_second.then(|| (format!("{theirs}{SECOND}"), acl.clone())));
                    let secret = other.secret_name(self.context.peers).and_then(|name| self.seen.secrets.get(&name));
                    let is_tagged = secret.is_some_and(|secret| secret.tags.contains_key(ACLS_TAG));
                    let claim = self.claim_for(other).filter(|claim| !is_tagged && claim.entry().is_none());
                    let edit = claim
                        .map(|claim| claim.edit(Some(self.wanted_entry(other))))
                        .filter(|edit| !closing.claims.contains(edit));
                    closing.claims.extend(edit);
                } else if !has_no_login_yet {
                    continue;
                }
                allowed.push((theirs, acl));
            }
        }
        let keeps = |principal: Option<&String>, (thing, name): &Thing| {
            allowed.iter().any(|(who, acl)| (who == EVERYBODY || Some(who) == principal) && acl.is_about(*thing, name))
        };
        let mut lost = BTreeSet::new();
        for (login, principal) in self.logins(settings, &others, rights) {
            let its: Vec<_> = things.iter().filter(|thing| !keeps(principal.as_ref(), thing)).collect();
            closing.victims.extend((!its.is_empty()).then_some(login));
            lost.extend(its);
        }
        let type_of = |thing: &i8| WATCHED.iter().find(|(code, _)| code == thing).map_or("", |(_, name)| name);
        closing.things = lost.into_iter().map(|(thing, name)| format!("{} {name}", type_of(thing))).collect();
        closing
    }
}
