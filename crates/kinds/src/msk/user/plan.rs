//! The planner of a user. It does no I/O.

use std::collections::BTreeSet;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Cause, Chain, Change, Context, Facts, Impact, Key, Plan, Refusal, Step};
use brokerkeeper_core::resource::{Adoption, Goal};

use super::acl::Acls;
use super::login::Secret;
use super::{Form, KafkaUser, claim, names_in};
use crate::msk::cluster::observation::Reading;
use crate::msk::link::{self, Host};

pub struct Observation<'a> {
    pub host: Host<'a>,
    pub secret: Option<Secret>,
    /// One that this manifest made for another name or cluster.
    pub former_secret: Option<String>,
    /// The one that `passwordFrom` names.
    pub source: Option<Secret>,
    pub is_attached: bool,
    /// Of every principal.
    pub acls: Reading<Acls>,
}

pub(super) struct Planner<'a> {
    pub user: &'a KafkaUser,
    pub seen: &'a Observation<'a>,
    pub context: &'a Context<'a>,
}

pub fn plan(user: &KafkaUser, seen: &Observation, context: &Context) -> Plan {
    let (planner, cluster) = (Planner { user, seen, context }, seen.host.live());
    let secret = seen.secret.as_ref().filter(|secret| !secret.is_deleted);
    let arn = if user.scram().is_some() { secret.map(|secret| &secret.arn) } else { cluster.map(|found| &found.arn) };
    let facts = Facts {
        arn: arn.cloned(),
        state: arn.map(|_| "ACTIVE".to_owned()),
        cluster: cluster.map(|found| found.arn.as_str().into()),
        // The connection Secret is written again when either changes.
        current_version: cluster
            .map(|found| Key::of((&found.version, secret.map(|secret| &secret.version))).to_string()),
        ..Facts::default()
    };
    let mut plan = Plan { facts, busy: seen.host.busy(), ..Plan::default() };
    let result = if context.goal == Goal::Present { planner.keep(&mut plan) } else { planner.remove(&mut plan) };
    plan.refusals.extend(result.err());
    plan
}

impl Planner<'_> {
    /// Its key has the cluster's name, since it may follow the cluster's create.
    pub(super) fn step(&self, title: &str, call: &'static str, impact: Impact, changes: Vec<Change>) -> Step {
        let thing = (self.context.location(&self.user.header, []), self.user.link.name(self.context.peers));
        Step::new(title, call, impact, thing, changes)
    }

    fn check_identity(&self) -> Result<(), Refusal> {
        let KafkaUser { header, link, .. } = self.user;
        self.seen.host.check_is_beside(header, self.context)?;
        if let Some(former) = &self.seen.former_secret {
            let reason = format!("This manifest made the secret {former}, which would be left with its login.");
            let help =
                "Write that name and cluster again. For another user, change metadata.name too, and delete the first.";
            let field = match names_in(former) {
                Some((cluster, _)) if Some(cluster) != link.name(self.context.peers) => link.field(),
                _ if self.user.scram().is_some() => "spec.name".to_owned(),
                _ => "spec.scram".to_owned(),
            };
            return Err(Refusal::new(Cause::Immutable, field, reason, help));
        }
        let Some(principal) = self.user.principal().filter(|_| self.seen.secret.is_none()) else { return Ok(()) };
        link::check_is_alone(header, &link.claimants(self.context.peers, |cluster| claim(&principal, cluster)))
    }

    fn check_method(&self) -> Result<(), Refusal> {
        let (methods, is_serverless) = (self.seen.host.declared_methods(), self.seen.host.is_serverless());
        let (field, switch) = match &self.user.form {
            Form::Scram(_) if !methods.scram => ("spec.scram", "sasl.scram"),
            Form::Iam if !methods.iam => ("spec.iam", "sasl.iam"),
            Form::Principal(principal) if is_serverless || (principal.contains('=') && !methods.tls) => {
                ("spec.principal", "tls")
            }
            _ => return Ok(()),
        };
        let help = match is_serverless {
            true => "A serverless cluster has only IAM: write iam: true.".to_owned(),
            false => format!("Write clientAuthentication.{switch}.enabled: true in the cluster's manifest."),
        };
        Err(Refusal::invalid(field, "The cluster does not have this way to log in.", help))
    }

    /// A second secret with that name would take the login from its clients.
    fn check_principal_is_free(&self) -> Result<(), Refusal> {
        let adopts = self.context.adopt || self.user.header.adoption != Adoption::No;
        if self.seen.secret.is_some() || adopts || self.current_acls().is_empty() {
            return Ok(());
        }
        let principal = self.user.principal().unwrap_or_default();
        let help = format!(
            "To keep its password where it is, write principal: {principal} in place of scram. {}",
            ownership::how_to_adopt(self.context)
        );
        Err(Refusal::new(Cause::NotOurs, "spec.name", format!("{principal} has ACLs, and no secret of ours."), help))
    }

    fn keep(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (header, host) = (&self.user.header, &self.seen.host);
        host.check_named()?;
        self.check_identity()?;
        if let Some(secret) = &self.seen.secret {
            if ownership::is_with_heir(&secret.tags, header) {
                return ownership::note_hand_over(header, self.context, plan);
            }
            ownership::check_may_change(&secret.tags, header, self.context)?;
        }
        let hold = host.hold(self.context)?;
        if header.wave.is_some() && host.manifest.is_some() && header.wave != host.link.wave(self.context.peers) {
            plan.notices.push(format!(
                "The annotation {} has no effect: a user is in its cluster's wave.",
                Annotation::WAVE.key
            ));
        }
        if plan.busy.is_some() {
            return Ok(());
        }
        self.check_method()?;
        let mut chain = match self.user.scram() {
            Some(scram) => self.check_principal_is_free().and_then(|()| self.keep_login(scram, plan))?,
            None => Chain::default(),
        };
        self.acl_steps(&self.user.rules)?.into_iter().for_each(|step| plan.push(&mut chain, step));
        plan.steps.iter_mut().for_each(|step| step.holds.extend(hold.clone()));
        Ok(())
    }

    /// The ACLs go first, since the login that removes them may be this user's own.
    fn remove(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (header, host) = (&self.user.header, &self.seen.host);
        if header.status_arn.is_some() || !self.context.is_operator {
            host.check_named()?;
        }
        self.check_identity()?;
        let is_with_cluster = host.is_leaving(self.context);
        let has_nothing = match self.user.form {
            Form::Scram(_) => plan.facts.arn.is_none(),
            Form::Principal(_) => {
                is_with_cluster
                    || (plan.busy.is_none() && self.seen.acls.failure().is_none() && self.current_acls().is_empty())
            }
            Form::Iam => true,
        };
        if has_nothing {
            *plan = Plan::default();
            return Ok(());
        }
        let (tags, mut result) = (self.seen.secret.as_ref().map(|secret| &secret.tags), Ok(()));
        *plan = ownership::plan_delete(std::mem::take(plan), tags, header, self.context, |mut plan| {
            if !is_with_cluster {
                result = self
                    .acl_steps(&BTreeSet::new())
                    .map(|steps| plan.steps = steps.into_iter().chain(self.detach()).collect());
            }
            plan.steps.extend(self.delete_secret());
            plan
        });
        result
    }
}
