//! The steps for generated passwords, and for the Secrets that hold a revision.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Chain, Change, Impact, Refusal, Step};
use brokerkeeper_core::text::joined;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::labels::{MANAGER, REVISION_LABEL};
use super::layout::Layout;
use super::objects::ObjectKind;
use super::observation::{label, secret_text};
use super::planner::Planner;
use super::revision::Revision;
use super::{Call, KubernetesBroker};
use crate::mqtt::broker::{Broker, USERS, secret_key_of};
use crate::mqtt::credentials::Credentials;
use crate::mqtt::losses::can_evacuate;
use crate::mqtt::reloading::Wanted;
use crate::mqtt::spec::Engine;
use crate::mqtt::{agent, render, restarts};

/// The keys of the generated values that the engine uses internally. All pods and revisions must agree on them.
const INTERNAL_KEYS: [&str; 3] = ["_api", "_cookie", "_dashboard"];

impl Planner<'_> {
    fn generated(&self, key: &str) -> Option<String> {
        secret_text(self.seen.named_secrets.get(&self.broker.generated_name())?, key)
    }

    /// Returns the internal values of a running EMQX cluster. They must stay, as a pod with another cookie cannot join.
    fn shared_values(&self) -> BTreeMap<String, String> {
        let is_cluster = self.broker.broker.engine == Engine::Emqx && self.seen.replicas() > Some(1);
        let mut values = if is_cluster { self.running_passwords() } else { BTreeMap::new() };
        values.retain(|key, _| INTERNAL_KEYS.contains(&key.as_str()));
        values
    }

    /// Returns the internal values under the names that the agent uses, which have no leading underscore.
    pub fn internal_values(&self) -> Value {
        let shared = self.shared_values();
        INTERNAL_KEYS.iter().map(|key| (&key[1..], shared.get(*key).cloned().or_else(|| self.generated(key)))).collect()
    }

    /// Returns the generated values that the running pods have, keyed as in the generated Secret.
    fn running_passwords(&self) -> BTreeMap<String, String> {
        let launch = self.running_launch().unwrap_or_default();
        let mut of_users = self.seen.revision().map(|running| self.generated_in(running)).unwrap_or_default();
        of_users.retain(|key, _| self.broker.broker.generated_users().any(|user| secret_key_of(user) == *key));
        let internal = |key: &&str| Some(((*key).to_owned(), launch["generated"][&key[1..]].as_str()?.to_owned()));
        of_users.into_iter().chain(INTERNAL_KEYS.iter().filter_map(internal)).collect()
    }

    /// Returns the users' passwords that a revision has from the generated Secret, by their keys there.
    fn generated_in(&self, revision: &str) -> BTreeMap<String, String> {
        let launch = self.launch_of(revision).unwrap_or_default();
        let (stored, place) = (&launch["revision"], format!("{}/", self.broker.generated_name()));
        let fixed =
            stored["secrets"].as_object().into_iter().flatten().filter_map(|(field, secret)| {
                Some((field, stored["inputs"][field].as_str()?.rsplit(' ').next()?, secret))
            });
        let reloaded = self.credentials.get(revision).into_iter().flat_map(|stored| &stored.secrets);
        let all = fixed.chain(reloaded.filter_map(|(field, secret)| Some((field, secret["id"].as_str()?, secret))));
        let password = |(_, id, secret): (_, &str, &Value)| {
            Some((id.strip_prefix(&place)?.to_owned(), secret["value"].as_str()?.to_owned()))
        };
        all.filter(|(field, ..)| field.starts_with(USERS)).filter_map(password).collect()
    }

    /// Generates the values that are missing, reloads the credentials, and stores the revision.
    pub fn store(&mut self, revision: &Revision, wanted: &Wanted) -> Result<(), Refusal> {
        let is_needed_now = self.is_beyond_repair() || self.seen.revision() == Some(revision.name());
        let impact = if is_needed_now { Impact::Repair } else { Impact::None };
        self.generate(revision, impact);
        let (reloads, is_running) = (self.reload_credentials(wanted)?, self.seen.revision() == Some(revision.name()));
        if !is_running {
            // The new revision must not take access away that the serving one is not yet allowed to.
            self.rollout.join(&reloads);
        }
        // Do this before old revisions are deleted, since they show which keys were generated passwords.
        self.remove_old_passwords(reloads, is_running);

        let copies = revision.copies.iter().filter_map(|copy| {
            let name = self.broker.copy_name(&revision.template, &copy.source)?;
            Some((format!("Copy {}", copy.source.field()), name, Some(copy)))
        });
        let main = ("Store the revision".to_owned(), self.broker.revision_name(revision.name()), None);
        for (index, (title, name, copy)) in [main].into_iter().chain(copies.collect::<Vec<_>>()).enumerate() {
            if self.seen.own_secret(&name).is_none() {
                let data = copy.map_or_else(|| self.files_of(revision), |copy| copy.data.clone());
                let mut secret = self.broker.revision_secret(&name, revision.name(), data);
                self.own(&mut secret.metadata);
                let step = Step::new(title, "Create", impact, (revision.rollout_key, index), Vec::new())
                    .showing(vec![Change::setting("secret", name)])
                    .approved_as(revision.rollout_key);
                self.plan.push(&mut self.rollout, step.sending(Some(Call::Create(secret))));
            }
        }
        self.store_credentials(revision, wanted, impact)
    }

    /// Deletes removed users' passwords once a reload or the template drops them, or a new user would get one.
    pub fn remove_old_passwords(&mut self, mut reloads: Chain, is_running: bool) {
        let name = self.broker.generated_name();
        let is_dropped =
            is_running || self.seen.revision().is_some_and(|running| self.credentials.contains_key(running));
        let Some(secret) = self.seen.named_secrets.get(&name).filter(|_| is_dropped) else { return };
        let peers = self.context.peers.all::<KubernetesBroker>();
        let neighbours = peers.filter(|other| other.header.id.namespace == self.broker.header.id.namespace);
        let is_named_by = |broker: &KubernetesBroker, key: &String| {
            let mut places = broker.broker.secrets().filter_map(|(_, secret)| broker.place_of(&secret.store));
            places.any(|place| (&place.0, &place.1) == (&name, key))
        };
        let mut keys: Vec<&String> = secret.data.iter().flat_map(BTreeMap::keys).collect();
        keys.retain(|key| !key.starts_with('_') && !is_named_by(self.broker, key) && self.was_generated(secret, key));
        keys.retain(|key| !self.may_be_in_use(key));
        neighbours.for_each(|other| keys.retain(|key| !is_named_by(other, key)));
        if keys.is_empty() {
            return;
        }
        let data: Value = keys.iter().map(|key| (*key, Value::Null)).collect();
        let patch = json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "data": data});
        let changes = vec![Change::removing(&name, json!(keys))];
        let step = Step::new("Delete removed users' passwords", "Patch", Impact::Repair, &secret.metadata.uid, changes);
        self.plan.push(&mut reloads, step.sending(Some(Call::Patch { kind: ObjectKind::Secret, name, patch })));
    }

    /// Returns whether this key's user has moved to `passwordFrom`, and the pods have not been seen to take that yet.
    fn may_be_in_use(&self, key: &str) -> bool {
        let is_open = |revision: &str| {
            let is_unproved = self.seen.stored_credentials(revision).is_some_and(|stored| !stored.index.is_proved());
            is_unproved || self.generated_in(revision).contains_key(key)
        };
        self.broker.broker.users.keys().any(|user| secret_key_of(user) == key)
            && self.seen.revision().is_some_and(is_open)
    }

    /// Returns whether we generated this key. A person may keep keys of their own in the Secret, or edit one of ours.
    fn was_generated(&self, secret: &Secret, key: &str) -> bool {
        let ours =
            secret.metadata.managed_fields.iter().flatten().filter(|entry| entry.manager.as_deref() == Some(MANAGER));
        let is_ours =
            ours.flat_map(|entry| &entry.fields_v1).any(|fields| fields.0["f:data"][format!("f:{key}")].is_object());
        let mut stored = self.seen.own_secrets.iter().filter_map(|secret| label(&secret.metadata, REVISION_LABEL));
        let was_dropped = |credentials: &Credentials| {
            credentials.dropped.contains(&format!("{}/{key}", self.broker.generated_name()))
        };
        is_ours
            || stored.any(|revision| self.generated_in(revision).contains_key(key))
            || self.credentials.values().any(was_dropped)
    }

    fn files_of(&self, revision: &Revision) -> BTreeMap<String, ByteString> {
        let broker = self.broker;
        // Pods of an earlier layout mount no credentials, so a revision that is stored again for them includes those.
        let model = Broker { reloads: broker.broker.reloads && self.layout == Layout::Third, ..broker.broker.clone() };
        let mut secrets = revision.values.clone();
        secrets.retain(|field, _| !restarts::is_credential(&model, field));
        let mut launch = json!({
            "revision": {"bundle": render::bundle(&model), "secrets": secrets, "inputs": revision.inputs},
            "generated": self.internal_values(),
            "mountsCredentials": model.reloads,
        });
        if broker.broker.engine == Engine::Emqx {
            let [service, pods] = [&broker.header.id.name, &broker.headless_name()].map(|name| broker.host_name(name));
            launch["cluster"] = json!({"service": service, "pods": pods, "evacuates": can_evacuate(&model)});
        }
        let modules = agent::in_a_pod().map(|(name, text)| (name, text.to_owned()));
        let files = modules.chain([("launch.json", launch.to_string())]);
        files.map(|(name, text)| (name.to_owned(), ByteString(text.into()))).collect()
    }

    fn generate(&mut self, revision: &Revision, impact: Impact) {
        let (name, shared) = (self.broker.generated_name(), self.shared_values());
        let live = self.seen.named_secrets.get(&name);
        let users = self.broker.broker.generated_users().map(|user| secret_key_of(user));
        let mut keys: Vec<String> = users.chain(INTERNAL_KEYS.map(str::to_owned)).collect();
        let is_changed =
            |key: &String| shared.get(key).is_some_and(|value| self.generated(key).as_ref() != Some(value));
        keys.retain(|key| self.generated(key).is_none() || is_changed(key));
        if keys.is_empty() {
            return;
        }
        let running = self.running_passwords();
        let lost: Vec<_> = keys.iter().filter(|key| running.contains_key(*key)).collect();
        // Removing one key is how a password is changed on purpose. Losing the whole Secret is an accident.
        let (title, impact, restored) = if live.is_none() && !lost.is_empty() {
            ("Restore the passwords that the pods have", Impact::Repair, running)
        } else if keys.iter().any(is_changed) {
            keys.retain(is_changed);
            ("Restore what the nodes of the cluster share", Impact::Repair, shared)
        } else {
            let notice =
                |keys| format!("{name} no longer has {keys}. Each gets a new value, and the old one stops working.");
            self.plan.notices.extend((!lost.is_empty()).then(|| notice(joined(lost))));
            ("Generate passwords", impact, BTreeMap::new())
        };
        let changes = vec![Change::setting(name, keys.clone())];
        // A user may be removed and added again with no rollout between, and each time is a step of its own.
        let update = self
            .seen
            .revision()
            .and_then(|running| self.seen.stored_credentials(running))
            .map(|stored| stored.index.id);
        let step = Step::new(title, "Patch", impact, (revision.rollout_key, update), changes);
        let version = live.and_then(|live| live.metadata.resource_version.clone());
        let call = Call::Generate { secret: self.broker.generated_secret(), keys, restored, version };
        self.plan.push(&mut self.rollout, step.approved_as(revision.rollout_key).sending(Some(call)));
    }
}
