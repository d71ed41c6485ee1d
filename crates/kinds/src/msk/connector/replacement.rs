//! Creates a connector, and replaces one whose edit no call can make.
//!
//!     make the parts ─► delete the connector ─► create it under the same name ─► delete the old parts
//!
//! A position goes by the connector's name and its offsets topic, so the old connector has to go first. All that the
//! create needs is made and checked before that. The offsets topic follows from the manifest alone, so a process that starts
//! in between needs nothing of the old connector.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::{self, RETRIED};
use brokerkeeper_core::plan::{Cause, Chain, Change, Cost, Effect, Estimate, Hold, Impact, Refusal, Step};
use brokerkeeper_core::text::joined;
use serde_json::Value;

use super::calls::{Call, New};
use super::observation::{Observed, WorkerSetting};
use super::planner::{Needed, Planner, STARTS_OVER};
use super::properties::{CLASS, OFFSETS_TOPIC, Properties};
use super::settings::{self, Fixed, leads_to};
use super::{restart, updates};
use crate::msk::cluster::ClientLogin;
use crate::msk::retry;

const CREATE: Estimate = Estimate::minutes(15);
pub const DELETE: Estimate = Estimate::minutes(2);
const INTERRUPTS: Effect = Effect::new("replaces-connector", "it moves no data until the new connector is RUNNING");
const KEEPS_POSITION: Effect = Effect::new("keeps-position", "the new connector goes on from the same offsets");
const NEW_CLASS: Effect = Effect::new("loses-position", "the new class may not understand the old one's position");
const MAY_BE_REJECTED: Effect = Effect::new(
    "may-be-rejected",
    "AWS may reject the new one, as it is known to take only connectVersion 2.7.1 or 3.7.x, and up to 10 workers",
);
const KNOWN_VERSIONS: [&str; 2] = ["2.7.1", "3.7.x"];
const USUAL_WORKERS: u32 = 10;
const RUNS_FIRST: Effect = Effect::new("runs-before-pause", "AWS starts it running, and it is paused only after that");

impl<'a> Planner<'a> {
    fn is_on_another_cluster(&self, found: &Observed) -> bool {
        !leads_to(&found.bootstrap, &self.seen.endpoints)
    }

    /// Returns the differences between the connector and these settings that no call can make.
    pub fn fixed_changes(&self, found: &Observed, fixed: &Fixed) -> Vec<Change> {
        let mut changes = settings::changes(found.fixed.fields(), fixed.fields());
        let [from, to] = [&found.config, &self.target.config].map(|config| config.value(CLASS));
        changes.extend((from != to).then(|| Change::new(format!("spec.config.{CLASS}"), from, to)));
        if self.is_on_another_cluster(found) {
            changes.push(Change::new(
                self.wanted.link.field(),
                &*found.bootstrap,
                self.wanted.link.name(self.context.peers),
            ));
        }
        changes
    }

    /// Refuses a login that the cluster lacks even once its manifest is applied.
    pub fn check_login(&self, login: ClientLogin) -> Result<(), Refusal> {
        let help = match self.seen.host.declared_settings() {
            Some(settings) if !login.works_on(&settings) => {
                format!("Write another login, or change the cluster's {}.", login.lacking_field(&settings))
            }
            None if self.seen.host.is_serverless() && login != ClientLogin::Iam => "Write IAM.".to_owned(),
            _ => return Ok(()),
        };
        Err(Refusal::invalid("spec.login", format!("The cluster lets no client log in {login}."), help))
    }

    /// Adds the steps that make the parts, and returns the parts with the step that creates the connector.
    fn prepare(&mut self, chain: &mut Chain) -> Result<([Needed; 2], Step), Refusal> {
        let (wanted, seen, context) = (self.wanted, self.seen, self.context);
        let (header, fixed) = (&wanted.header, self.target.fixed_if_new.clone());
        let mut holds = Vec::from_iter(seen.host.hold(context)?);
        self.check_login(fixed.login)?;
        for network in seen.network.iter() {
            fixed.placement.check(network, "spec.subnetIDs", "spec.securityGroupIDs", self.plan);
        }
        let bootstrap = seen.endpoints.get(fixed.login.endpoint());
        if bootstrap.is_none() && holds.is_empty() {
            let shown = Hold::Pending(format!("the cluster to take clients {}", fixed.login));
            holds.push(seen.host.wait(context, "to be ready for it").unwrap_or(shown));
        }
        let parts = [self.plugin(chain)?, self.worker(chain)];
        holds.extend(parts.iter().filter_map(|part| part.hold.clone()).chain(self.wait_for_broker()));
        holds.extend(self.wait_for_topics());

        let mut tags = ownership::wanted_tags(&wanted.tags, header, context.owner);
        tags.extend(header.retry.map(|value| (RETRIED.to_owned(), retry::record(value, None))));
        tags.extend(wanted.declared.restart.into_iter().flat_map(restart::done));
        let [plugin, worker] = parts.each_ref().map(|part| part.revision.clone());
        let capacity = wanted.declared.capacity.unwrap_or_default();
        let workers = WorkerSetting { capacity: Some(capacity), plugin, worker };
        let call = bootstrap.filter(|_| workers.parts().count() == 2).map(|bootstrap| {
            let (name, bootstrap, config) = (wanted.name.clone(), bootstrap.clone(), self.target.config.clone());
            Call::Create(Box::new(New { name, bootstrap, fixed, workers, config, tags }))
        });
        let thing = (context.location(header, []), &parts[0].name, &parts[1].name);
        let step = Step::new("Create the connector", "CreateConnector", Impact::None, thing, self.declared_changes());
        let step = Step { holds, effects: Vec::from_iter(self.target.is_paused.then_some(RUNS_FIRST)), ..step };
        let step = step.creating().taking(CREATE).costing(Cost::between([], capacity.billed())).sending(call);
        Ok((parts, step))
    }

    /// Lists what the manifest itself says, which is known before the cluster and the broker exist.
    fn declared_changes(&self) -> Vec<Change> {
        let declared = &self.wanted.declared;
        let fixed = declared.fixed_over(&Fixed { login: self.target.fixed_if_new.login, ..Fixed::default() });
        let cluster = ("spec.cluster", self.wanted.link.name(self.context.peers).into());
        let capacity = declared.capacity.iter().flat_map(|capacity| capacity.fields());
        let fields = [cluster].into_iter().chain(fixed.fields()).chain(capacity);
        let fields = fields.filter(|(_, value)| !value.is_null() && *value != Value::Array(Vec::new()));
        let offsets = (format!("spec.worker.{OFFSETS_TOPIC}"), self.target.worker.value(OFFSETS_TOPIC));
        let is_declared = declared.worker.as_ref().is_some_and(|all| all.contains_key(OFFSETS_TOPIC));
        let offsets = (!is_declared).then(|| Change::setting(offsets.0, offsets.1));
        let properties = [("spec.worker", &declared.worker), ("spec.config", &declared.config)].into_iter();
        let properties =
            properties.filter_map(|(field, all)| Some(all.as_ref()?.changes_from(&Properties::default(), field)));
        fields.map(|(field, value)| Change::setting(field, value)).chain(offsets).chain(properties.flatten()).collect()
    }

    pub fn create(&mut self) -> Result<(), Refusal> {
        let mut chain = self.first.clone();
        let ([plugin, worker], step) = self.prepare(&mut chain)?;
        self.plan.push(&mut chain, step);
        self.pause_the_new_one(&mut chain);
        if !self.seen.left_offsets.is_empty() && !self.context.failures.is_empty() {
            let notice =
                "No connector exists, so no data moves. If this is a replacement, a revert brings the old one back.";
            self.plan.notices.push(notice.to_owned());
        }
        let (running, unused) = self.unneeded(&[Some(&plugin), Some(&worker)]);
        self.delete_parts(&[running, unused].concat(), &mut chain);
        Ok(())
    }

    fn pause_the_new_one(&mut self, chain: &mut Chain) {
        if self.target.is_paused {
            self.plan.push(chain, updates::pause(self.wanted, "the new connector"));
        }
    }

    /// Returns all that forbids a replacement.
    fn obstacles(&self, found: &'a Observed, changes: &[Change]) -> Vec<Refusal> {
        let header = &self.wanted.header;
        let (field, need) = match (found.failure(), changes.first()) {
            (Some(said), _) => {
                ("status.state", format!("The connector is FAILED, and can only be replaced. AWS says: {said}"))
            }
            (None, change) => {
                let (field, values) = change.map_or(("spec", String::new()), |one| (one.field.as_str(), one.values()));
                (field, format!("This change ({values}) needs a replacement."))
            }
        };
        let mut all = Vec::new();
        let mut refuse = |cause, obstacle: &str, help: String| {
            all.push(Refusal::new(cause, field, format!("{need} {obstacle}"), help))
        };
        if header.never_creates() {
            let help =
                format!("Write what AWS has, or remove the annotation {}.", header.annotation_against_create().key);
            refuse(Cause::Immutable, "This manifest never creates one.", help);
        }
        if header.protected {
            let help = format!("Undo the edit, or remove the annotation {}.", Annotation::DELETION_PROTECTION.key);
            refuse(Cause::Guarded, "It is protected from deletion.", help);
        }
        // A revert could not bring these secrets back, so they go in an update first. A FAILED connector takes none.
        let (is_failed, worker) = (found.failure().is_some(), self.seen.current_worker());
        let holders = if is_failed { [&self.target.config, &self.target.worker] } else { [&found.config, &worker] };
        let secrets = joined(holders.into_iter().flat_map(Properties::secrets).map(|(name, _)| name));
        if !secrets.is_empty() {
            let when = if is_failed { "" } else { ", in an earlier edit of its own" };
            let help = format!("Declare each with a config provider's reference, or as \"\"{when}.");
            refuse(Cause::Immutable, &format!("That would lose the secrets that only AWS has: {secrets}."), help);
        }
        let failed = self.config_failure().filter(|failed| !is_failed && !self.retry(found).is_asked_for(failed));
        if let Some(failed) = failed.filter(|_| self.target.config != found.config) {
            let said = failed.error.as_deref().unwrap_or_default();
            let help = format!("Correct spec.config, or give the annotation {} a new value.", Annotation::RETRY.key);
            refuse(
                Cause::Broken,
                &format!("The new connector would get a configuration that has failed: {said}"),
                help,
            );
        }
        all
    }

    pub fn replace(&mut self, found: &'a Observed) -> Result<(), Refusal> {
        let mut changes = self.fixed_changes(found, &self.target.fixed);
        let obstacles = self.obstacles(found, &changes);
        if !obstacles.is_empty() {
            self.plan.refusals.extend(obstacles);
            return Ok(());
        }
        let mut chain = self.first.clone();
        self.pause(found, &mut chain);
        let ([plugin, worker], create) = self.prepare(&mut chain)?;
        // A worker configuration from an edit that was undone may name another offsets topic, so it goes first.
        let (replaced, unused) = self.unneeded(&[Some(&plugin), Some(&worker)]);
        self.delete_parts(&unused, &mut chain);

        // The approver sees every difference, since the new connector has them all.
        let capacity = found.workers.capacity.unwrap_or_default();
        let others = [
            Vec::from_iter(self.plugin_change(&plugin)),
            self.fixed_changes(found, &self.target.fixed_if_new),
            settings::changes(capacity.fields(), self.target.capacity.fields()),
            self.target.worker.changes_from(&self.seen.current_worker(), "spec.worker"),
            self.target.config.changes_from(&found.config, "spec.config"),
        ];
        for change in others.concat() {
            changes.extend(Some(change).filter(|change| !changes.contains(change)));
        }
        let (title, impact) = match found.failure() {
            Some(_) => ("Delete the FAILED connector, to replace it", Impact::None),
            None => ("Delete the connector, to replace it", Impact::Outage),
        };
        let mut step = Step::new(title, "DeleteConnector", impact, (&found.arn, create.key), changes);
        if found.failure().is_none() {
            step = step.with(INTERRUPTS).needing_consent();
        }
        step = self.with_worker_effects(step);
        let offsets = self.target.worker.value(OFFSETS_TOPIC);
        if self.is_on_another_cluster(found) || self.moves_position(found) {
            step = step.with(STARTS_OVER).needing_consent();
        } else if found.config.value(CLASS) != self.target.config.value(CLASS) {
            step = step.with(NEW_CLASS);
        } else if offsets == self.seen.current_worker().value(OFFSETS_TOPIC) {
            step = step.with(KEEPS_POSITION);
        }
        step.effects.dedup();
        let is_unusual = !KNOWN_VERSIONS.contains(&self.target.fixed.version.as_str())
            || (self.target.capacity != capacity && self.target.capacity.most_workers() > USUAL_WORKERS);
        step.effects.extend(is_unusual.then_some(MAY_BE_REJECTED));
        // Whatever would hold the create holds the delete, so that the connector is not gone for long.
        step.holds.extend(create.holds.iter().cloned().chain(self.wait_for_active_cluster()));
        let call = Call::Delete { arn: found.arn.clone(), version: found.version.clone() };
        let step = step.taking(DELETE).costing(Cost::between(capacity.billed(), [])).aiming_at_itself();
        self.plan.push(&mut chain, step.sending(Some(call)));
        self.plan.push(&mut chain, create.keeping_aim().showing(Vec::new()));
        self.pause_the_new_one(&mut chain);
        self.delete_parts(&replaced, &mut chain);
        Ok(())
    }

    /// Replaces a FAILED connector, unless the new one would be what has failed.
    pub fn replace_failed(&mut self, found: &'a Observed, said: &str) -> Result<(), Refusal> {
        let (steps, notices) = (self.plan.steps.len(), self.plan.notices.len());
        let update = self.worker_update(found, &mut Chain::default())?;
        self.plan.steps.truncate(steps);
        self.plan.notices.truncate(notices);
        let has_new_workers = !update.changes.is_empty()
            && update.setting.is_none_or(|setting| self.worker_failure(found, &setting).is_none());
        let has_new_config = self.target.config != found.config && self.config_failure().is_none();
        let is_edited = has_new_workers || has_new_config || !self.fixed_changes(found, &self.target.fixed).is_empty();
        if is_edited || self.retry(found).unrecorded().is_some() {
            return self.replace(found);
        }
        let help = format!(
            "Correct the manifest, and the connector is replaced. If the cause was elsewhere, fix it and give the annotation {} a new value.",
            Annotation::RETRY.key
        );
        Err(Refusal::new(Cause::Broken, "status.state", format!("The connector is FAILED. AWS says: {said}"), help))
    }
}
