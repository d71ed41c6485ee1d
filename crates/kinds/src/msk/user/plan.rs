//! The planner of a user. It does no I/O.

use brokerkeeper_core::ownership::{self, OWNER, RESOURCE};
use brokerkeeper_core::plan::{Cause, Chain, Change, Context, Facts, Impact, Key, Plan, Refusal, Standing, Step};
use brokerkeeper_core::resource::{Adoption, Goal, ResourceId};

use super::observation::{Observation, Planner};
use super::{Form, KIND, KafkaUser, Secret, names_in};
use crate::msk::contents::record::{Edits, Entry, Subject};
use crate::msk::contents::{Gates, RecordedClaim};
use crate::msk::life_cycle::LifeCycle;
use crate::msk::secret_names::SECOND;
use crate::msk::tags;

pub fn plan(user: &KafkaUser, seen: &Observation, context: &Context) -> Plan {
    let (planner, cluster) = (Planner::new(user, seen, context), seen.host.live());
    let secret = seen.secret.as_ref().filter(|secret| !secret.is_deleted);
    let arn = match user.scram() {
        Some(_) => secret.map(|secret| &secret.arn),
        None => cluster.map(|found| {
            user.header.adopts_arn.as_ref().filter(|_| context.goal == Goal::Pruned).unwrap_or(&found.arn)
        }),
    };
    let published = seen.current.as_ref().filter(|_| user.scram().is_some_and(|scram| scram.overlap.is_some()));
    let facts = Facts {
        arn: arn.cloned(),
        state: arn.map(|_| "ACTIVE".to_owned()),
        cluster: cluster.map(|found| found.arn.as_str().into()),
        // The connection Secret is written again when either changes.
        current_version: cluster
            .map(|found| Key::of((&found.version, published.or(secret).map(|secret| &secret.version))).to_string()),
        team: planner.teams.tenant(&user.header).ok().flatten().map(|tenant| tenant.facts(&seen.host, context)),
        ..Facts::default()
    };
    // A busy cluster's brokers may be restarting, which is no reason to fail.
    let busy = seen.host.busy().filter(|_| seen.acls.why_skipped().or(seen.quotas.why_skipped()).is_some());
    let mut plan = Plan { facts, is_unread: busy.is_some(), busy, ..Plan::default() }.after(|plan| {
        let result = if context.goal == Goal::Present { planner.keep(plan) } else { planner.remove(plan) };
        let is_urgent = user.urgency.holds(planner.stored_urgency(), plan);
        result.and_then(|()| Gates { header: &user.header, host: &seen.host, context, is_urgent }.apply(plan))
    });
    // A user that names a later wave than its cluster's has asked to wait for all of the lower ones.
    let has_asked_to_wait = seen.host.manifest.is_some() && user.header.wave > user.link.wave(context.peers);
    for step in plan.steps.iter_mut().filter(|step| step.impact == Impact::Disconnect && !has_asked_to_wait) {
        step.gating.revokes = !step.gating.needs_consent;
    }
    let is_ours = |secret: &Secret| ownership::is_ours(&secret.tags, &user.header, context.owner);
    let is_ours = secret.map_or_else(|| planner.claim_for(user).is_some_and(|claim| claim.is_ours()), is_ours);
    if context.goal == Goal::Present {
        plan.facts.has_working_login = is_ours && user.scram().is_some_and(|scram| seen.has_working_login(scram));
        planner.refuse_lapsed_rules(is_ours, &mut plan);
    }
    // A refusal must not tell a stranger what the cluster has.
    if !is_ours && planner.tenant().is_err() {
        plan.facts = Facts { team: plan.facts.team, ..Facts::default() };
    }
    planner.add_guards_before_refusing(&mut plan);
    plan
}

impl Planner<'_> {
    /// Builds a step whose key has the cluster's name and not its ARN, since it may follow the cluster's create.
    pub(super) fn step(&self, title: &str, call: &'static str, impact: Impact, changes: Vec<Change>) -> Step {
        let thing = (self.context.location(&self.user.header, []), self.user.link.name(self.context.peers));
        Step::new(title, call, impact, thing, changes)
    }

    pub(super) fn claim_on<'a>(&'a self, principal: String, user: &'a KafkaUser) -> RecordedClaim<'a> {
        let (host, record) = (&self.seen.host, &*self.seen.record);
        let subject = Subject::Principal(principal);
        RecordedClaim { subject, header: &user.header, host, record, context: self.context }
    }

    pub(super) fn claim_for<'a>(&'a self, user: &'a KafkaUser) -> Option<RecordedClaim<'a>> {
        Some(self.claim_on(user.principal()?, user))
    }

    pub(super) fn wanted_entry(&self, user: &KafkaUser) -> Entry {
        let stored = user.principal().and_then(|principal| self.seen.record.get(&Subject::Principal(principal)));
        Entry {
            login: self.seen.host.login(user.login.as_ref()).cloned(),
            urgent: user.urgency.to_store(stored.and_then(|entry| entry.urgent.as_ref())),
            quotas: match user.header.id == self.user.header.id {
                true => self.quota_keys(),
                false => stored.map(|entry| entry.quotas.clone()).unwrap_or_default(),
            },
            ..Entry::of(&user.header, self.context.owner, stored)
        }
    }

    fn add_guards_before_refusing(&self, plan: &mut Plan) {
        // If the edit has changed the user's name or its cluster, its secret is found by its tags.
        let is_ours = |secret: &&Secret| ownership::is_ours(&secret.tags, &self.user.header, self.context.owner);
        let listed = self.seen.secrets.values().filter(is_ours).filter(|_| !plan.refusals.is_empty());
        if let Some(secret) = self.seen.secret.iter().chain(listed).find(|secret| !secret.is_deleted) {
            tags::add_guards_before_refusing(&secret.arn, &secret.tags, &self.user.header, self.context, plan);
        } else {
            let step = || self.claim_for(self.user)?.guarding_step(&self.wanted_entry(self.user));
            plan.store_guards_before_refusing(self.context, || Vec::from_iter(step()));
        }
    }

    pub(super) fn check_identity(&self) -> Result<(), Refusal> {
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
        self.claim_for(self.user).filter(|_| self.seen.secret.is_none()).map_or(Ok(()), |claim| claim.check_is_alone())
    }

    /// A SCRAM user's owner is in its secret's tags. Its ACLs pass to a `principal` only once its manifest is gone.
    fn check_namesake(&self) -> Result<(), Refusal> {
        let Some(secret) =
            self.seen.namesake.as_ref().filter(|secret| !secret.is_deleted && !self.user.header.read_only)
        else {
            return Ok(());
        };
        let (owner, manifest) = (secret.tags.get(OWNER), secret.tags.get(RESOURCE).map_or("", String::as_str));
        if self.seen.secrets.contains_key(&format!("{}{SECOND}", secret.name)) {
            let reason =
                format!("The SCRAM user of the manifest {manifest} has a second login, which would keep its ACLs.");
            return Err(Refusal::new(
                Cause::NotOurs,
                "spec.principal",
                reason,
                "Sync that user without overlap first, or delete it.",
            ));
        }
        let id = ResourceId::from_path(KIND.name, manifest);
        let Some(owner) = owner.filter(|owner| *owner != self.context.owner || self.context.peers.declares(&id)) else {
            return Ok(());
        };
        let reason = format!("It is the SCRAM user of the manifest {manifest}, which belongs to the owner {owner:?}.");
        Err(Refusal::new(
            Cause::NotOurs,
            "spec.principal",
            reason,
            "Change its rules there, or have that user handed over.",
        ))
    }

    fn check_method(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (methods, is_serverless) = (self.seen.host.declared_methods(), self.seen.host.is_serverless());
        let (field, switch) = match &self.user.form {
            Form::Scram(_) if !methods.scram => ("spec.scram", "sasl.scram"),
            Form::Iam if !methods.iam => ("spec.iam", "sasl.iam"),
            Form::Principal(_) if is_serverless => ("spec.principal", "tls"),
            // Kafka takes its ACLs, which may be meant to be there before the first certificate.
            Form::Principal(principal) if principal.contains('=') && !methods.tls => {
                let notice = "No certificate can log in until the cluster has clientAuthentication.tls.enabled.";
                plan.notices.push(format!("spec.principal: {notice}"));
                return Ok(());
            }
            _ => return Ok(()),
        };
        let help = match is_serverless {
            true => "A serverless cluster has only IAM: write iam: true.".to_owned(),
            false => format!("Write clientAuthentication.{switch}.enabled: true in the cluster's manifest."),
        };
        Err(Refusal::invalid(field, "The cluster does not have this way to log in.", help))
    }

    /// Refuses a SCRAM user whose principal is in use, since a second secret would take the login from its clients.
    fn check_principal_is_free(&self) -> Result<(), Refusal> {
        let adopts = self.context.adopt || self.user.header.adoption != Adoption::No;
        let principal = self.user.principal().unwrap_or_default();
        if self.seen.secret.as_ref().is_none_or(|secret| secret.is_deleted) {
            self.claim_on(principal.clone(), self.user).check_owner()?;
        }
        if self.seen.secret.is_some() || adopts || self.acls_of(&principal).is_empty() {
            return Ok(());
        }
        let help = format!(
            "To keep its password where it is, write principal: {principal} in place of scram. {}",
            ownership::how_to_adopt(self.context)
        );
        Err(Refusal::new(Cause::NotOurs, "spec.name", format!("{principal} has ACLs, and no secret of ours."), help))
    }

    fn keep(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (header, host) = (&self.user.header, &self.seen.host);
        host.check_named()?;
        host.check_is_beside(header, self.context)?;
        let tenant = self.tenant()?;
        self.check_identity()?;
        let hold = host.hold(self.context);
        if let Some(secret) = &self.seen.secret {
            // A secret outlives its cluster, and is then treated like a resource that AWS has given up on.
            let broken = hold.clone().err().filter(|_| !secret.is_deleted);
            let life_cycle = LifeCycle { header, tags: &self.declared_tags(), context: self.context };
            if !life_cycle.may_update((&secret.arn, &secret.tags), broken, plan)? {
                return Ok(());
            }
        }
        let hold = hold?;
        if self.claim_for(self.user).is_some_and(|claim| self.user.scram().is_none() && claim.is_handed_over()) {
            return ownership::note_hand_over(header, self.context, plan);
        }
        if self.user.copies_itself(self.context.peers) {
            let reason = "It leads back to this user's own secret, so the password would be copied for ever.";
            return Err(Refusal::invalid("spec.scram.passwordFrom", reason, "Name another secret, or remove it."));
        }
        let giver = self.user.password_giver(self.context.peers);
        let giver = giver.filter(|id| self.context.standing(id) == Some(Standing::Changing));
        let for_password =
            giver.map(|giver| self.context.wait_on(&giver, "to have the password that it copies").wait());
        if for_password.is_some() && self.seen.source.is_none() {
            (plan.busy, plan.is_unread) = (for_password.clone(), true);
        }
        if plan.busy.is_some() {
            return Ok(());
        }
        self.check_method(plan)?;
        tenant.into_iter().for_each(|tenant| self.check_terms(tenant, plan));
        let (mut chain, principal) = (Chain::default(), self.user.principal().unwrap_or_default());
        let claim = self.claim_on(principal.clone(), self.user);
        let steps = match &self.user.form {
            Form::Scram(scram) => {
                self.check_principal_is_free()?;
                chain = self.keep_login(scram, plan)?;
                let has_acls = self.seen.has_acls(self.user, self.context);
                let mut steps = self.keep_second_login(scram);
                steps.extend(self.quota_step(&principal, &self.wanted_quotas()));
                if has_acls {
                    steps.extend(self.acl_steps(&principal, &self.wanted_acls(&principal), Edits::default())?);
                }
                // It was a `principal` before, or had ACLs written for it, and the secret's tags now say whose it is.
                let is_replaced = claim.entry().is_some_and(|entry| entry.owner.as_deref() == Some(self.context.owner))
                    && !header.read_only;
                steps.extend(is_replaced.then(|| claim.step("Update the ownership record", Vec::new(), None)));
                steps
            }
            Form::Principal(_) => self.keep_principal(&claim, &principal, plan)?,
            Form::Iam => Vec::new(),
        };
        steps.into_iter().chain(self.revoke_former_principals()?).for_each(|step| plan.push(&mut chain, step));
        if let Some(scram) = self.user.scram() {
            self.take_turns(scram, plan)?.into_iter().for_each(|step| plan.push(&mut chain, step));
        }
        plan.steps.extend(claim.guard_removal_step().filter(|_| matches!(self.user.form, Form::Principal(_))));
        plan.busy = for_password.filter(|_| plan.steps.is_empty());
        plan.steps.iter_mut().for_each(|step| step.holds.extend(hold.clone()));
        tenant.into_iter().for_each(|tenant| tenant.hold(&mut plan.steps, self.context));
        Ok(())
    }

    /// Refuses a principal that is somebody else's, or that is nobody's and has other ACLs or quotas than the manifest
    /// declares. Returns whether what the principal has agrees with the manifest.
    pub(super) fn check_principal(&self, claim: &RecordedClaim, principal: &str) -> Result<bool, Refusal> {
        self.check_namesake()?;
        let current = self.acls_of(principal);
        let has_quotas = self
            .wanted_quotas()
            .iter()
            .all(|(key, value)| self.quota_of(principal, key).is_none_or(|has| has == *value));
        let matches = [("spec.acl", current.is_empty() || current == self.user.rules), ("spec.quotas", has_quotas)];
        let differences: Vec<_> =
            matches.iter().filter(|(_, is_match)| !is_match).map(|(field, _)| (*field).to_owned()).collect();
        let is_match = differences.is_empty();
        if !claim.check_owner()? {
            claim.check_match(differences, &self.wanted_entry(self.user))?;
        }
        Ok(is_match)
    }

    fn keep_principal(&self, claim: &RecordedClaim, principal: &str, plan: &mut Plan) -> Result<Vec<Step>, Refusal> {
        let (is_match, wanted) = (self.check_principal(claim, principal)?, self.wanted_entry(self.user));
        claim.check_guards_are_stored(plan);
        let edits = Edits { before: vec![claim.edit(Some(wanted.clone()))], after: Vec::new() };
        let steps = self.acl_steps(principal, &self.wanted_acls(principal), edits)?;
        let quotas = self.quota_step(principal, &self.wanted_quotas());
        // The claim on a new principal goes with its first ACLs.
        let is_new =
            claim.entry().is_none() && self.acls_of(principal).is_empty() && !steps.is_empty() && quotas.is_none();
        Ok(claim.keeping_step(&wanted, is_match).filter(|_| !is_new).into_iter().chain(quotas).chain(steps).collect())
    }
}
