//! Stores whom a topic is shared with, and revokes the ACLs of a team that is no longer on the list.
//!
//! A share grants nothing: it lets the other team's users declare rules. One that is taken back stays on record, so
//! that an ACL which was on its way at that moment is revoked by a later plan.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::ownership::{OWNER, RESOURCE};
use brokerkeeper_core::plan::{Change, Effect, Impact, Plan, Refusal, Step, StepKind};
use brokerkeeper_core::text::{joined, some_of};

use super::Topic;
use super::observation::Observation;
use super::planner::Planner;
use crate::msk::contents::record::{Edits, Entry, Subject};
use crate::msk::contents::terms::{Access, Shares, is_under};
use crate::msk::secret_names::{secret_prefix, without_suffix};
use crate::msk::user::AclCall;
use crate::msk::user::acl::{Acl, TOPIC};

const FIELD: &str = "spec.sharedWith";
const CUTS_OFF: Effect = Effect::new("cuts-off-clients", "these users lose their ACLs for the topic");
const KEEPS_POLICIES: Effect =
    Effect::new("keeps-iam-policies", "a role whose IAM policy names the topic keeps it, until that policy is changed");

pub fn needs_acls(topic: &Topic, seen: &Observation) -> bool {
    let was_shared = seen.record.get(&topic.subject()).is_some_and(|entry| !entry.shared_with.is_empty());
    let settings = seen.host.live().and_then(|cluster| cluster.settings());
    (was_shared || !topic.shared_with.is_empty()) && settings.is_some_and(|settings| settings.has_clients_under_acls())
}

impl Planner<'_> {
    pub(super) fn keep_shares(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let stored = self.claim.entry().map(|entry| &entry.shared_with);
        for team in self.topic.shared_with.keys() {
            match self.teams.named(team) {
                Some(own) if own.terms.has_name(&self.topic.name) => {
                    return Err(Refusal::invalid(
                        FIELD,
                        format!("The topic is the team {team}'s own."),
                        "Remove that team.",
                    ));
                }
                Some(_) => {}
                None if stored.is_some_and(|stored| stored.contains_key(team)) => {
                    plan.notices
                        .push(format!("{FIELD}: The team {team} is gone. Remove it, to revoke its users' ACLs."));
                }
                None => {
                    let known: Vec<_> = self.teams.all().map(|team| team.name).collect();
                    let help = match known.is_empty() {
                        true => "Remove it, or ask the cluster's owner for a Team.".to_owned(),
                        false => format!("Choose from {}.", some_of(&known)),
                    };
                    return Err(Refusal::invalid(FIELD, format!("The cluster has no team {team}."), help));
                }
            }
        }
        let Some(mut step) = self.share_step(&self.topic.shared_with).map(Step::independent) else { return Ok(()) };
        if plan.refusals.is_empty() {
            // The step needs only the entry, so a revocation does not wait behind a held change of the topic.
            let is_claim = |step: &&Step| {
                step.kind.creates() || (step.impact == Impact::Tag && step.gating.removed_approval.is_none())
            };
            step.also_needs(plan.steps.iter().filter(is_claim).map(|claim| claim.key));
            plan.steps.push(step);
        } else if step.impact == Impact::Disconnect
            && self.claim.is_ours()
            && self.claim.guarding_step(&self.wanted_entry()).is_none()
        {
            plan.put_off_refusals("the share is taken back", vec![step]);
        }
        Ok(())
    }

    /// Takes back every share of a topic that goes, or the next topic of its name would be open to those teams.
    pub(super) fn end_shares(&self) -> Option<Step> {
        self.share_step(&BTreeMap::new()).filter(|step| self.claim.is_ours() && step.impact == Impact::Disconnect)
    }

    fn share_step(&self, declared: &BTreeMap<String, BTreeSet<Access>>) -> Option<Step> {
        let entry = self.claim.entry();
        let stored = entry.map(|entry| entry.shared_with.clone()).unwrap_or_default();
        let (mut wanted, mut changes, mut takes_back) = (Shares::new(), Vec::new(), false);
        for team in BTreeSet::from_iter(stored.keys().chain(declared.keys())) {
            let mut share = stored.get(team).cloned().unwrap_or_default();
            let before = std::mem::replace(&mut share.allow, declared.get(team).cloned().unwrap_or_default());
            let [from, to] = [&before, &share.allow].map(|allow| Some(joined(allow)).filter(|text| !text.is_empty()));
            changes.extend((from != to).then(|| Change::new(format!("{FIELD}.{team}"), from, to)));
            takes_back |= !before.is_subset(&share.allow);
            share.prefixes.extend(self.teams.named(team).into_iter().flat_map(|team| team.terms.prefixes.clone()));
            wanted.insert(team.clone(), share);
        }
        let revoked = self.acls_beyond(&wanted);
        if self.topic.header.read_only || (wanted == stored && revoked.is_empty()) {
            return None;
        }
        let to = Some(Entry { shared_with: wanted, ..entry.cloned().unwrap_or_default() });
        let unread = self.seen.acls.hold("the ACLs to be read, which needs the brokers").filter(|_| takes_back);
        let step = if revoked.is_empty() && unread.is_none() {
            let title = if takes_back { "Stop sharing the topic" } else { "Share the topic" };
            let (kind, impact) = if changes.is_empty() {
                (StepKind::Bookkeeping, Impact::Tag)
            } else {
                (StepKind::Change, Impact::None)
            };
            Step { kind, impact, ..self.claim.step(title, changes, to) }
        } else {
            changes.extend(revoked.iter().map(|(principal, acl)| Change::removing(principal, acl.to_string())));
            let users = BTreeSet::from_iter(revoked.iter().map(|(principal, _)| principal.clone()));
            let call = self.seen.host.access(self.topic.login.as_ref()).map(|access| AclCall {
                access,
                acls: revoked,
                is_removal: true,
                keeps_closed: !self.seen.properties.as_ref().is_some_and(|properties| properties.requires_acls()),
                edits: Edits { before: vec![self.claim.edit(to)], after: Vec::new() },
            });
            let step = self.step("Stop sharing the topic", "DeleteAcls", Impact::Disconnect, changes);
            step.with(Effect { of: Vec::from_iter(users), ..CUTS_OFF }).revoking().held(unread).sending(call)
        };
        Some(if takes_back && self.seen.host.methods().iam { step.with(KEEPS_POLICIES) } else { step })
    }

    /// Returns whether the platform manages the principal. No team binds it then, whatever its name starts with.
    fn is_the_platforms(&self, principal: &str) -> bool {
        let (Topic { header, link, .. }, peers) = (self.topic, self.context.peers);
        let subject = Subject::Principal(without_suffix(principal).to_owned());
        let identity = link.identity(&subject, peers);
        let secret = self.seen.secrets.get(&(secret_prefix(link.name(peers).unwrap_or_default()) + &identity.name));
        let mut declared = peers.declaring(&identity, &header.place).filter(|user| !user.read_only);
        self.seen
            .record
            .get(&subject)
            .is_some_and(|entry| self.teams.is_the_platforms(entry.owner.as_ref(), Some(&entry.manifest)))
            || secret
                .is_some_and(|secret| self.teams.is_the_platforms(secret.tags.get(OWNER), secret.tags.get(RESOURCE)))
            || declared.any(|user| self.teams.tenant(user).is_ok_and(|tenant| tenant.is_none()))
    }

    /// Finds the ACLs on this very topic that give a team's users more than its share.
    fn acls_beyond(&self, shares: &Shares) -> Vec<(String, Acl)> {
        let (name, mut revoked) = (&self.topic.name, Vec::new());
        for (principal, acls) in self.seen.acls.value().into_iter().flat_map(|rights| &rights.acls) {
            // A prefix that has passed to another team goes by that team's share.
            let share = match self.teams.all().find(|team| team.terms.has_principal(principal)) {
                Some(team) => shares.get(team.name).filter(|_| !team.terms.has_name(name)),
                None => shares.values().find(|share| is_under(&share.prefixes, principal)),
            };
            let Some(share) = share.filter(|_| !self.is_the_platforms(principal)) else { continue };
            let on_topic =
                acls.iter().filter(|acl| acl.is_allowed && acl.thing == TOPIC && !acl.is_prefix && acl.name == *name);
            revoked.extend(
                on_topic.filter(|acl| !acl.is_within(&share.allow)).map(|acl| (principal.clone(), acl.clone())),
            );
        }
        revoked
    }
}
