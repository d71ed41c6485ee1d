//! The steps that store a revision's credentials in a secret, which its instance polls, and follow their reload.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Chain, Change, Cost, Hold, Impact, Item, Key, Step};
use serde_json::{Value, json};

use super::calls::Call;
use super::inventory::Instance;
use super::observation::Observation;
use super::planner::Planner;
use super::{Ec2Broker, tag, user_data};
use crate::mqtt::broker::{FILES, USERS};
use crate::mqtt::bundle::Inputs;
use crate::mqtt::credentials::{Credentials, Proof, TO_BE_GENERATED};
use crate::mqtt::reloading::{self, Report, UpdateId, Wanted};
use crate::mqtt::restarts;

impl Ec2Broker {
    pub fn credentials_name(&self, owner: &str, revision: &str) -> String {
        format!("{}bundles/credentials-{revision}", self.secret_prefix(owner))
    }
}

impl Observation {
    /// Returns the revisions that have clients, or that would have them again after a repair.
    pub fn serving_revisions(&self) -> BTreeSet<&str> {
        self.live()
            .filter(|instance| instance.is_checked())
            .map(Instance::revision)
            .chain(self.last_revision())
            .collect()
    }

    fn update_in(&self, name: &str) -> Option<UpdateId> {
        UpdateId::parse(self.own_secrets.get(name)?.version.as_ref()?)
    }

    /// Returns the instances that have not been seen to enforce their stored credentials, with the update's id.
    pub fn reloading<'a>(&'a self, broker: &Ec2Broker, owner: &str) -> Vec<(&'a Instance, UpdateId)> {
        let due = |instance: &'a Instance| {
            let id = self.update_in(&broker.credentials_name(owner, instance.revision()))?;
            (instance.enforces() != Some(&id.to_string())).then_some((instance, id))
        };
        self.live().filter(|instance| instance.is_checked() && instance.state == "running").filter_map(due).collect()
    }

    fn report(&self, instance: &Instance, id: &UpdateId) -> Option<Report> {
        Report::of(id, self.consoles.get(&instance.id)?)
    }
}

impl Planner<'_> {
    fn credentials_name(&self, revision: &str) -> String {
        self.broker.credentials_name(self.context.owner, revision)
    }

    /// Returns the manifest's credentials. While it is refused, nothing is generated and no expired file is passed on.
    pub fn declared_credentials(&self) -> Wanted {
        let broker = &self.broker.broker;
        let mut secrets = user_data::secrets(broker, &self.pins);
        for user in broker.generated_users().filter(|user| self.needs_a_password(user)) {
            secrets
                .insert(format!("{USERS}{user}"), if self.is_refused { Value::Null } else { json!(TO_BE_GENERATED) });
        }
        let invalid = self.is_refused.then(|| self.inline_dates().invalid(self.context.now));
        secrets.extend(invalid.into_iter().flatten().map(|name| (format!("{FILES}{name}"), Value::Null)));
        Wanted::new(
            Credentials::declared(broker, &Inputs::of(broker, &self.pins), &secrets),
            broker,
            &self.broker.header,
        )
    }

    pub fn has_new_credentials(&self) -> bool {
        self.reloads()
            && !self.wanted.is_stored_as(self.seen.update_in(&self.credentials_name(&self.revision)).as_ref())
    }

    /// Returns whether the broker is down, and can come back with the credentials that are stored for it.
    pub fn can_start_without(&self, field: &str) -> bool {
        self.is_down()
            && restarts::is_credential(&self.broker.broker, field)
            && self.seen.serving_revisions().contains(self.revision.as_str())
            && self.seen.update_in(&self.credentials_name(&self.revision)).is_some()
    }

    /// Returns the update that a new instance has proved, by its check at boot or by its report.
    pub fn proved_by(&self, instance: &Instance) -> Option<UpdateId> {
        let id = self.seen.update_in(&self.credentials_name(instance.revision()))?;
        (id.is_initial || self.seen.report(instance, &id).is_some_and(|report| report.failed.is_empty())).then_some(id)
    }

    /// Builds the call that stores an update, unless it still lacks a password.
    fn storing(&self, name: &str, credentials: Credentials, is_initial: bool) -> Option<Call> {
        if credentials.lacks_a_password() {
            return None;
        }
        let id = self.wanted.id_after(self.seen.update_in(name).as_ref(), is_initial, self.context.now).to_string();
        let packed = user_data::pack_credentials(credentials);
        Some(match self.seen.own_secrets.get(name) {
            Some(stored) => Call::UpdateCredentials { arn: stored.arn.clone(), id, packed },
            None => Call::StoreCredentials { name: name.to_owned(), id, packed, tags: self.secret_tags() },
        })
    }

    fn restore_credentials(&mut self, name: &str) {
        if let Some(stored) = self.seen.own_secrets.get(name).filter(|stored| stored.is_deleted) {
            let shown = Change::setting("secret", name);
            let step = self.location.step("Restore the credentials", "RestoreSecret", Impact::Repair, name, shown);
            self.prepare(
                step.costing(Cost::of(Item::Secret, 1)).sending(Some(Call::RestoreSecret { arn: stored.arn.clone() })),
            );
        }
    }

    /// Stores the credentials of the wanted revision, which has no clients yet.
    pub fn store_credentials(&mut self) {
        let name = self.credentials_name(&self.revision);
        if !self.reloads() || self.seen.serving_revisions().contains(self.revision.as_str()) {
            return;
        }
        // The new revision must not take access away that the serving one is not yet allowed to.
        self.groundwork.join(&self.reloading);
        self.restore_credentials(&name);
        if self.has_new_credentials() {
            let is_new = !self.seen.own_secrets.contains_key(&name);
            let (call, what) =
                (if is_new { "CreateSecret" } else { "PutSecretValue" }, (self.rollout_key, self.wanted.key));
            let step = self.location.step(
                "Store the credentials",
                call,
                Impact::None,
                what,
                Change::setting("secret", &*name),
            );
            let call = self.storing(&name, self.wanted.credentials.clone(), is_new);
            let step = step.aiming_at(Key::of((&name, &self.wanted.content)));
            self.prepare(step.costing(Cost::of(Item::Secret, i64::from(is_new))).sending(call));
        }
    }

    /// Updates the credentials of every revision that serves, and records what the instances report.
    pub fn reload_credentials(&mut self) {
        let mut updated = BTreeSet::new();
        self.enforcing = (!self.is_refused && self.seen.working().is_some()).then(Chain::default);
        for revision in self.seen.serving_revisions() {
            let name = self.credentials_name(revision);
            self.restore_credentials(&name);
            let stored = self.seen.credentials.get(revision);
            if let Some(stored) = stored {
                self.wanted.warn_of_kept(stored, &self.broker.broker, &mut self.plan);
            }
            let is_stored = self.seen.own_secrets.contains_key(&name);
            let is_lost = !is_stored && revision == self.revision && self.reloads() && !self.is_refused;
            let is_current = self.wanted.is_stored_as(self.seen.update_in(&name).as_ref())
                || stored.is_some_and(|stored| self.wanted.has_nothing_for(stored));
            if is_lost || (is_stored && !is_current) {
                let step = self.reload(revision, &name);
                self.reloading.join(&self.groundwork);
                self.plan.push(&mut self.reloading, step);
                updated.insert(revision);
                if let Some(instance) = self.seen.working().filter(|instance| instance.revision() == revision) {
                    let forecast = self.record(instance, "(that update)").sending(None::<Call>);
                    self.enforcing.iter_mut().for_each(|chain| chain.add(&forecast));
                    self.plan.push(&mut self.reloading.clone(), forecast);
                }
            }
        }
        for (instance, id) in self.seen.reloading(self.broker, self.context.owner) {
            if !updated.contains(instance.revision()) {
                self.confirm(instance, &id);
            }
        }
    }

    fn reload(&self, revision: &str, name: &str) -> Step {
        let last = self.seen.update_in(name);
        let key = self.location.key((revision, last.as_ref().map(UpdateId::to_string), self.wanted.key));
        let action = if self.seen.own_secrets.contains_key(name) { "PutSecretValue" } else { "CreateSecret" };
        let mut step = Step::new("Reload the credentials", action, Impact::None, key, Vec::new());
        let Some((stored, last)) = self.seen.credentials.get(revision).zip(last) else {
            // Nothing shows what the instance has, so the step may carry an edit that is waiting for approval.
            step.because.push(format!("The secret {name} is gone, or has been overwritten."));
            (step.impact, step.gating.carries_edit) = (Impact::Repair, true);
            let is_known = self.seen.is_detailed && !self.is_refused && revision == self.revision;
            let call = is_known.then(|| self.storing(name, self.wanted.credentials.clone(), false)).flatten();
            let hold =
                (revision != self.revision).then(|| Hold::for_a_person(format!("the secret {name} to be restored")));
            return step.sending(call).held(hold);
        };
        let serving = self.seen.serving().filter(|serving| serving.revision() == revision);
        let report = serving.and_then(|serving| self.seen.report(serving, &last));
        let proof = match &report {
            _ if last.is_initial || serving.and_then(Instance::enforces) == Some(&last.to_string()) => Proof::Whole,
            Some(report) => Proof::AllBut(&report.failed),
            None => Proof::Earlier,
        };
        let (update, step) = self.wanted.reload(stored, &proof, &self.broker.broker, step);
        step.sending(self.storing(name, update, false))
    }

    fn record(&self, instance: &Instance, value: &str) -> Step {
        let (title, what) = ("Record that the broker enforces the credentials", (&instance.id, instance.enforces()));
        self.location.note(title, what, Some(&instance.id), tag::CHECKED, value).bookkeeping()
    }

    fn confirm(&mut self, instance: &Instance, id: &UpdateId) {
        let report = self.seen.report(instance, id);
        let failure =
            reloading::failure(id, report.as_ref(), &instance.id, self.context.now).filter(|_| !id.is_initial);
        if let Some(failure) = failure {
            let stored = self.seen.credentials.get(instance.revision());
            let failure = self.wanted.unless_expected(stored, failure, &mut self.plan);
            self.reload_failure = self.reload_failure.take().or(failure);
            self.enforcing = None;
            return;
        }
        let dates = report.as_ref().map_or_else(|| &instance.tags[tag::CHECKED], |report| &report.dates);
        let value = super::dates::checked_tag(Some(id), dates);
        let step = self.record(instance, &value);
        self.enforcing.iter_mut().for_each(|chain| chain.add(&step));
        let hold = (report.is_none() && !id.is_initial).then(|| format!("{} to reload its credentials", instance.id));
        self.plan.steps.push(step.held(hold.map(Hold::Pending)).independent());
    }
}
