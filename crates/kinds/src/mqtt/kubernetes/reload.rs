//! The steps that store a revision's credentials, have its pods reload them, and follow their reports.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Chain, Change, Impact, Key, Refusal, Step, Wait};
use brokerkeeper_core::text::some_of;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Pod, Secret};
use serde_json::{Value, json};

use super::Call;
use super::credentials::{self, INDEX_KEY, Index, LARGEST_PART, MOST_PARTS, Stored};
use super::labels::{REFRESH, REVISION_LABEL};
use super::layout::Layout;
use super::objects::ObjectKind;
use super::observation::{Observation, is_ready, label};
use super::planner::{Planner, delete};
use super::revision::Revision;
use crate::mqtt::broker::{FILES, SOURCES, USERS};
use crate::mqtt::bundle::Inputs;
use crate::mqtt::credentials::{Credentials, Proof, TO_BE_GENERATED};
use crate::mqtt::reloading::{self, Report, UpdateId, Wanted};

/// The kubelet may refresh a pod just before it learns of the new Secret, so a silent pod is asked again.
const SECONDS_BETWEEN_REFRESHES: i64 = 10;
const MOST_REFRESHES: i64 = 6;

fn name_of(pod: &Pod) -> &str {
    pod.metadata.name.as_deref().unwrap_or_default()
}

impl Observation {
    fn pods_of(&self, revision: &str) -> impl Iterator<Item = &Pod> {
        let is_member = move |pod: &&Pod| label(&pod.metadata, REVISION_LABEL) == Some(revision);
        self.pods.iter().filter(is_member).filter(|pod| pod.metadata.deletion_timestamp.is_none())
    }

    /// Returns the revision of the StatefulSet, and those of the pods that it has not replaced yet.
    pub fn serving_revisions(&self) -> BTreeSet<&str> {
        let staying = self.pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        staying.filter_map(|pod| label(&pod.metadata, REVISION_LABEL)).chain(self.revision()).collect()
    }

    /// Returns the names of the pods whose logs have to be read, since they may have reported on an update.
    pub fn reloading_pods(&self) -> Vec<String> {
        let is_open = |revision: &&str| {
            self.stored_credentials(revision).is_some_and(|stored| !stored.index.is_proved() && !stored.id.is_initial)
        };
        let pods = self.serving_revisions().into_iter().filter(is_open).flat_map(|revision| self.pods_of(revision));
        pods.filter(|pod| is_ready(pod)).map(|pod| name_of(pod).to_owned()).collect()
    }

    fn report(&self, pod: &Pod, id: &UpdateId) -> Option<Report> {
        Report::of(id, self.logs.get(name_of(pod))?.as_ref().ok()?)
    }
}

impl Planner<'_> {
    /// Returns the manifest's credentials. While it is refused, nothing is generated and no expired file is passed on.
    pub fn declared_credentials(&self, is_refused: bool) -> Wanted {
        let (broker, (pins, mut secrets)) = (&self.broker.broker, self.pins());
        for (field, secret) in broker.secrets() {
            secrets.entry(field).and_modify(|value| value["id"] = json!(pins[&secret.store].id));
        }
        for user in broker.generated_users().filter(|_| !is_refused) {
            secrets.entry(format!("{USERS}{user}")).or_insert(json!(TO_BE_GENERATED));
        }
        let invalid = is_refused.then(|| self.dates_of(&secrets).invalid(self.context.now));
        secrets.extend(invalid.into_iter().flatten().map(|name| (format!("{FILES}{name}"), Value::Null)));
        Wanted::new(Credentials::declared(broker, &Inputs::of(broker, &pins), &secrets), broker, &self.broker.header)
    }

    pub fn is_stored(&self, revision: &str, wanted: &Wanted) -> bool {
        let id = self.seen.stored_credentials(revision).map(|stored| stored.id);
        wanted.is_stored_as(id.as_ref()) && self.credentials.contains_key(revision)
    }

    /// Stores the credentials of the wanted revision, if no pod of it has served or they have been lost.
    pub fn store_credentials(&mut self, revision: &Revision, wanted: &Wanted, impact: Impact) -> Result<(), Refusal> {
        let name = revision.name();
        let is_serving = self.seen.serving_revisions().contains(name);
        let is_due = if is_serving { !self.credentials.contains_key(name) } else { !self.is_stored(name, wanted) };
        if self.layout < Layout::Third || !self.broker.broker.reloads || !is_due {
            return Ok(());
        }
        let key = (revision.rollout_key, wanted.key, is_serving);
        let mut step = Step::new("Store the credentials", "Apply", impact, key, Vec::new())
            .showing(vec![Change::setting("secret", credentials::names(&self.broker.revision_name(name)).0)])
            .approved_as(revision.rollout_key);
        // Nothing shows what the pods have, so the step may carry an edit that is waiting for approval.
        step.gating.carries_edit = is_serving;
        let mut chain = std::mem::take(&mut self.rollout);
        self.write(name, wanted, wanted.credentials.clone(), step, &mut chain)?;
        self.rollout = chain;
        Ok(())
    }

    /// Updates the credentials of every revision that serves. Returns the chain of those updates.
    pub fn reload_credentials(&mut self, wanted: &Wanted) -> Result<Chain, Refusal> {
        let mut chain = self.rollout.clone();
        for revision in self.seen.serving_revisions() {
            let Some((stored, old)) = self.seen.stored_credentials(revision).zip(self.credentials.get(revision)) else {
                continue;
            };
            wanted.warn_of_kept(old, &self.broker.broker, &mut self.plan);
            if wanted.is_stored_as(Some(&stored.id)) || wanted.has_nothing_for(old) {
                self.confirm(revision, &stored, wanted);
                continue;
            }
            let reports: Option<Vec<_>> =
                self.seen.pods_of(revision).map(|pod| self.seen.report(pod, &stored.id)).collect();
            let failed: Vec<String> = reports.iter().flatten().flat_map(|report| report.failed.clone()).collect();
            let has_passed_boot = stored.id.is_initial && self.seen.pods_of(revision).any(is_ready);
            let proof = match reports {
                _ if stored.index.is_proved() || has_passed_boot => Proof::Whole,
                Some(reports) if !reports.is_empty() => Proof::AllBut(&failed),
                _ if stored.index.proved.is_some() || !old.earlier.is_empty() => Proof::Earlier,
                _ => Proof::None,
            };
            let step = Step::new(
                "Reload the credentials",
                "Patch",
                Impact::None,
                (&stored.index.id, revision, wanted.key),
                Vec::new(),
            );
            let (update, step) = wanted.reload(old, &proof, &self.broker.broker, step);
            self.write(revision, wanted, update, step, &mut chain)?;
        }
        Ok(chain)
    }

    /// Adds `step`, which changes the main Secret, after the steps that put the further parts in spare ones.
    fn write(
        &mut self,
        revision: &str,
        wanted: &Wanted,
        update: Credentials,
        step: Step,
        chain: &mut Chain,
    ) -> Result<(), Refusal> {
        if update.lacks_a_password() {
            self.plan.push(chain, step);
            return Ok(());
        }
        let mut parts = credentials::pack(update).ok_or_else(too_large)?;
        let stored = self.seen.stored_credentials(revision);
        let is_initial = stored.is_none() && !self.seen.serving_revisions().contains(revision);
        let index = Index {
            id: wanted.id_after(stored.as_ref().map(|stored| &stored.id), is_initial, self.context.now).to_string(),
            proved: stored.as_ref().and_then(|stored| stored.index.proved.clone()),
            parts: parts.iter().map(|(key, _)| key.clone()).collect(),
        };
        let needed = index.parts.iter().chain(stored.iter().flat_map(|stored| &stored.index.parts));
        self.delete_parts(revision, &needed.collect(), chain);
        // A Secret that is edited back and forth is no contest, so each update that it replaces makes a new aim.
        let aim = Key::of((revision, stored.as_ref().map(|stored| &stored.index.id)));
        self.store_parts(revision, parts.split_off(1), aim, chain);
        parts.push((INDEX_KEY.to_owned(), ByteString(json!(index).to_string().into())));
        let name = credentials::names(&self.broker.revision_name(revision)).0;
        let call = match self.seen.own_secret(&name) {
            Some(live) => {
                let old = live.data.iter().flatten().map(|(key, _)| (key.clone(), Value::Null));
                let data: Value = old.chain(parts.into_iter().map(|(key, part)| (key, json!(part)))).collect();
                let patch = json!({"metadata": {"resourceVersion": live.metadata.resource_version}, "data": data});
                Call::Patch { kind: ObjectKind::Secret, name, patch }
            }
            None => Call::Create(self.secret_with(&name, revision, parts)),
        };
        self.plan.push(chain, step.aiming_at(aim).sending(Some(call)));
        Ok(())
    }

    fn secret_with(&self, name: &str, revision: &str, data: Vec<(String, ByteString)>) -> Secret {
        let mut secret = self.broker.revision_secret(name, revision, data.into_iter().collect());
        self.own(&mut secret.metadata);
        // The kubelet stops watching an immutable Secret, and would miss a later one of the same name.
        Secret { immutable: None, ..secret }
    }

    fn spare_secrets(&self, revision: &str) -> Vec<(String, Option<&Secret>)> {
        let names = credentials::names(&self.broker.revision_name(revision)).1;
        names.map(|name| (name.clone(), self.seen.own_secret(&name))).collect()
    }

    fn delete_parts(&mut self, revision: &str, needed: &BTreeSet<&String>, chain: &mut Chain) {
        let is_unused = |secret: &&Secret| secret.data.iter().flatten().all(|(key, _)| !needed.contains(key));
        let unused = self.spare_secrets(revision).into_iter().filter_map(|(_, secret)| secret.filter(is_unused));
        let step = |secret: &Secret| {
            delete("Delete a part of old credentials", Impact::Repair, ObjectKind::Secret, &secret.metadata)
        };
        for step in unused.map(step).collect::<Vec<_>>() {
            self.plan.push(chain, step.bookkeeping());
        }
    }

    fn store_parts(&mut self, revision: &str, mut parts: Vec<(String, ByteString)>, aim: Key, chain: &mut Chain) {
        let spares = self.spare_secrets(revision);
        let has = |key: &String| {
            spares.iter().filter_map(|(_, secret)| (*secret)?.data.as_ref()).any(|data| data.contains_key(key))
        };
        parts.retain(|(key, _)| !has(key));
        let mut free = spares.iter().filter(|(_, secret)| secret.is_none()).map(|(name, _)| name);
        let step = |part: (String, ByteString)| {
            let step =
                Step::new("Store a part of the credentials", "Create", Impact::Tag, (revision, &part.0), Vec::new());
            (step.aiming_at(Key::of((aim, &part.0))).bookkeeping())
                .sending(free.next().map(|name| Call::Create(self.secret_with(name, revision, vec![part]))))
        };
        for step in parts.into_iter().map(step).collect::<Vec<_>>() {
            self.plan.push(chain, step);
        }
    }

    /// Asks the pods to refresh their volumes, and records the update once each has reported that it enforces it.
    fn confirm(&mut self, revision: &str, stored: &Stored, wanted: &Wanted) {
        let Stored { secret, index, id } = stored;
        if index.is_proved() {
            return self.delete_parts(revision, &index.parts.iter().collect(), &mut Chain::default());
        }
        let (pods, mut silent) = (Vec::from_iter(self.seen.pods_of(revision)), Vec::new());
        let mut is_proved = !pods.is_empty() && pods.iter().all(|pod| is_ready(pod));
        for pod in pods.into_iter().filter(|_| !id.is_initial) {
            let report = self.seen.report(pod, id);
            if report.is_none() {
                self.refresh(pod, id);
            }
            let place = match self.seen.logs.get(name_of(pod)) {
                Some(Err(error)) => format!("{} (whose log cannot be read: {error})", name_of(pod)),
                _ => name_of(pod).to_owned(),
            };
            let failure = reloading::failure(id, report.as_ref(), &place, self.context.now).filter(|_| is_ready(pod));
            is_proved &= report.is_some() && failure.is_none();
            silent.extend((report.is_none() && failure.is_none() && is_ready(pod)).then_some(place));
            let failure = failure
                .and_then(|failure| wanted.unless_expected(self.credentials.get(revision), failure, &mut self.plan));
            self.reload_failure = self.reload_failure.take().or(failure);
        }
        if !silent.is_empty() {
            self.reload_wait = Some(Wait::new(format!("{} to reload the credentials", some_of(&silent))));
        } else if is_proved {
            let index = ByteString(json!(Index { proved: Some(index.id.clone()), ..index.clone() }).to_string().into());
            let patch =
                json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": {INDEX_KEY: index}});
            let call =
                Call::Patch { kind: ObjectKind::Secret, name: secret.metadata.name.clone().unwrap_or_default(), patch };
            let step = Step::new(
                "Record that the pods enforce the credentials",
                "Patch",
                Impact::Tag,
                (revision, id.to_string()),
                Vec::new(),
            );
            self.plan.steps.push(step.aiming_at_itself().bookkeeping().sending(Some(call)).independent());
        }
    }

    fn refresh(&mut self, pod: &Pod, id: &UpdateId) {
        let round = (id.age(self.context.now).as_secs() / SECONDS_BETWEEN_REFRESHES).clamp(0, MOST_REFRESHES);
        let value = format!("{id} {round}");
        if pod.metadata.annotations.as_ref().and_then(|annotations| annotations.get(REFRESH)) != Some(&value) {
            let step = Step::new(
                "Have a pod refresh its credentials",
                "Patch",
                Impact::Tag,
                (name_of(pod), &pod.metadata.uid, &value),
                Vec::new(),
            );
            let patch = json!({"metadata": {"annotations": {REFRESH: value}}});
            let call = Call::Patch { kind: ObjectKind::Pod, name: name_of(pod).to_owned(), patch };
            self.plan.steps.push(step.aiming_at_itself().bookkeeping().sending(Some(call)).independent());
        }
    }
}

fn too_large() -> Refusal {
    let reason =
        format!("The credentials take more than {} MB when compressed.", MOST_PARTS * LARGEST_PART / 1_000_000);
    Refusal::invalid(SOURCES, reason, "Use shorter passwords, or split the devices over several brokers.")
}
