//! Computes the wanted revision from the manifest and the Secrets that it names.

use brokerkeeper_core::plan::{Key, Refusal};
use brokerkeeper_core::text::digest;
use serde_json::{Value, json};

use super::labels::REVISION_LABEL;
use super::layout::{Layout, Template};
use super::mounts::Copy;
use super::observation::{Live, label, secret_text};
use super::planner::Planner;
use crate::mqtt::broker::{Store, secret_key_of};
use crate::mqtt::bundle::{Inputs, Pin, Pins};
use crate::mqtt::credentials::Secrets;
use crate::mqtt::edits::Edits;
use crate::mqtt::reloading::Wanted;
use crate::mqtt::restarts;
use crate::mqtt::spec::{Engine, KubernetesSpec, MOST_REPLICAS};

/// This annotation holds `DECLARED-HASH START` during a scale-down, so that one approval covers all of its steps.
pub const UNFINISHED: &str = "brokerkeeper.dev/unfinished";
/// Every revision after the first layout has an input with this key.
pub const LAYOUT: &str = "the layout of the pods";

pub struct Revision {
    pub template: Template,
    pub inputs: Inputs,
    /// The value of each secret, keyed by manifest field, to be stored for the pods.
    pub values: Secrets,
    /// Identifies the credentials that the manifest declares.
    pub credentials: Option<String>,
    pub copies: Vec<Copy>,
    /// Hashes the StatefulSet's starting state and its declared state. Generating the passwords does not change it.
    pub rollout_key: Key,
    /// The value for [`UNFINISHED`].
    pub progress: String,
    /// The differences from the revision that the pods had before.
    pub edits: Edits,
}

impl Revision {
    pub fn name(&self) -> &str {
        &self.template.revision
    }
}

impl Planner<'_> {
    pub fn revision(&mut self, wanted: &Wanted) -> Result<Revision, Refusal> {
        let (broker, (mut pins, values)) = (&self.broker.broker, self.pins());
        self.check_secrets(&pins)?;
        let mut all = Inputs::of(broker, &pins);
        self.keep_versions_of_restored(&values, &mut all);
        pins.retain(|store, _| !matches!(store, Store::Generated(_)));
        let mut declared = Inputs::of(broker, &pins);

        let mut template = Template { revision: all.revision(), layout: Layout::First, copied: Vec::new() };
        let (mut inputs, mut copies) = (all.clone(), Vec::new());
        if !self.runs(&template) {
            let internal = (broker.engine == Engine::Emqx).then(|| self.internal_values());
            all.set("the cookie and the keys of EMQX", internal.map(|values| digest(values.to_string())));
            let layout;
            (layout, copies) = self.layout_and_copies(&all)?;
            [&mut all, &mut declared].into_iter().for_each(|inputs| self.add_pod_inputs(inputs, &copies, layout));
            inputs = if layout == Layout::Third { restarts::of_revision(broker, &all) } else { all.clone() };
            if self.seen.revision().is_some_and(|running| self.credentials.contains_key(running)) {
                // A new user must not void the approval of a rollout that waits for its window.
                declared = restarts::of_revision(broker, &declared);
            }
            let copied = copies.iter().map(|copy| copy.source.clone()).collect();
            template = Template { revision: inputs.revision(), layout, copied };
        }

        let declared = Template { revision: declared.revision(), ..template.clone() };
        let declared = self.broker.stateful_set(&declared, self.broker.spec.replicas, self.claim_size()).hash();
        let live = self.seen.stateful_set.as_ref();
        let unfinished = live.and_then(|live| live.annotation(UNFINISHED)?.strip_prefix(&declared)).map(str::trim);
        let start = unfinished
            .map_or_else(|| live.map_or_else(|| self.location(), Live::last_apply).to_string(), str::to_owned);
        let (rollout_key, progress) = (Key::of((&start, &declared)), format!("{declared} {start}"));
        let edits = self.earlier_inputs(&template.revision).map(|earlier| Edits::of_rollout(&earlier, &all, broker));
        let credentials = broker.reloads.then(|| wanted.content.clone());
        Ok(Revision {
            template,
            inputs,
            values,
            credentials,
            copies,
            rollout_key,
            progress,
            edits: edits.unwrap_or_default(),
        })
    }

    /// Returns the previous revision's inputs. They can still be read, since its Secret stays until no pod uses it.
    fn earlier_inputs(&self, wanted: &str) -> Option<Inputs> {
        let stored = self.seen.own_secrets.iter().filter_map(|secret| label(&secret.metadata, REVISION_LABEL));
        self.inputs_of(self.seen.revision().into_iter().chain(stored).find(|name| *name != wanted)?)
    }

    /// Keeps the second layout for as long as its pods match the manifest, with what they mount directly uncopied.
    fn layout_and_copies(&self, inputs: &Inputs) -> Result<(Layout, Vec<Copy>), Refusal> {
        let (copies, running) = (self.copies()?, self.running_inputs());
        let (mut as_before, mut inputs) = (copies.clone(), inputs.clone());
        as_before.retain(|copy| running.as_ref().is_none_or(|running| running.0.contains_key(&copy.source.field())));
        self.add_pod_inputs(&mut inputs, &as_before, Layout::Second);
        let is_running = match self.seen.revision() {
            Some(running) => running == inputs.revision(),
            None => self.seen.own_secret(&self.broker.revision_name(&inputs.revision())).is_some(),
        };
        Ok(if is_running { (Layout::Second, as_before) } else { (Layout::Third, copies) })
    }

    /// Returns whether `template` is the one applied. The stored hash includes the replicas, so each count is tried.
    fn runs(&self, template: &Template) -> bool {
        let Some(live) = &self.seen.stateful_set else {
            return self.seen.own_secret(&self.broker.revision_name(&template.revision)).is_some();
        };
        let likely = [self.broker.spec.replicas, self.seen.replicas(), None];
        let was_applied =
            |count| live.applied_hash() == Some(&self.broker.stateful_set(template, count, self.claim_size()).hash());
        self.seen.revision() == Some(&template.revision)
            && likely.into_iter().chain((1..=MOST_REPLICAS).map(Some)).any(was_applied)
    }

    /// Adds the pod settings to the inputs. As in [`Inputs`], a field that is left out must add no key.
    fn add_pod_inputs(&self, inputs: &mut Inputs, copies: &[Copy], layout: Layout) {
        let KubernetesSpec {
            replicas: _,
            storage: _,
            storage_class_name: _,
            service_type: _,
            service_template: _,
            pod_template,
            cluster_domain,
            agent_image,
            agent_resources,
            resources,
            node_selector,
            tolerations,
            affinity,
            topology_spread_constraints,
            volumes,
            volume_mounts,
        } = &self.broker.spec;
        let fields = [
            ("clusterDomain", json!(cluster_domain)),
            ("agentImage", json!(agent_image)),
            ("agentResources", json!(agent_resources)),
            ("resources", json!(resources)),
            ("nodeSelector", json!(node_selector)),
            ("tolerations", json!(tolerations)),
            ("affinity", json!(affinity)),
            ("topologySpreadConstraints", json!(topology_spread_constraints)),
            ("volumes", json!(volumes)),
            ("volumeMounts", json!(volume_mounts)),
        ];
        let Value::Object(more) = json!(pod_template) else { return };
        let more = more.into_iter().map(|(field, value)| (format!("podTemplate.{field}"), value));
        let fields = fields.into_iter().map(|(field, value)| (field.to_owned(), value));
        for (field, mut value) in fields.chain(more).filter(|(_, value)| !value.is_null()) {
            value.sort_all_objects();
            inputs.set(&format!("spec.kubernetes.{field}"), Some(digest(value.to_string())));
        }
        copies.iter().for_each(|copy| inputs.set(&copy.source.field(), Some(&copy.version)));
        inputs.set(LAYOUT, Some(if layout == Layout::Third { 3 } else { 2 }));
    }

    /// Returns the version and value of each secret that exists. A version is salted with the Secret's uid.
    pub fn pins(&self) -> (Pins, Secrets) {
        let (mut pins, mut values) = (Pins::new(), Secrets::new());
        for (field, secret) in self.broker.broker.secrets() {
            let found = match &secret.store {
                Store::Inline(text) => Some(("the manifest".to_owned(), String::new(), text.clone())),
                store => self.broker.place_of(store).and_then(|(name, key)| {
                    let live = self.seen.named_secrets.get(&name)?;
                    Some((format!("{name}/{key}"), json!(live.metadata.uid).to_string(), secret_text(live, &key)?))
                }),
            };
            if let Some((id, salt, value)) = found {
                pins.insert(secret.store.clone(), Pin { id, version: digest(salt + &value) });
                values.insert(field, json!({"value": value, "jsonKey": secret.json_key}));
            }
        }
        (pins, values)
    }

    fn check_secrets(&self, pins: &Pins) -> Result<(), Refusal> {
        let is_missing = |store: &Store| !matches!(store, Store::Generated(_)) && !pins.contains_key(store);
        let Some((field, _)) = self.broker.broker.secrets().find(|(_, secret)| is_missing(&secret.store)) else {
            return Ok(());
        };
        let reason = "The Secret that it names is not in this namespace, or has no such key.";
        Err(Refusal::invalid(field, reason, "Create it, or correct the name."))
    }

    /// Keeps the versions of unchanged passwords, so that recreating their Secret with a new uid restarts no pod.
    fn keep_versions_of_restored(&self, values: &Secrets, inputs: &mut Inputs) {
        let Some(running) = self.running_launch().map(|mut launch| launch["revision"].take()) else { return };
        for user in self.broker.broker.generated_users() {
            let (field, place) = (format!("spec.users.{user}"), self.place_of_generated(user));
            let pin = running["inputs"][&field].as_str().filter(|pin| pin.ends_with(&place));
            let is_same = values.get(&field).is_some_and(|value| running["secrets"][&field] == *value);
            inputs.set(&field, pin.filter(|_| is_same));
        }
    }

    pub fn place_of_generated(&self, user: &str) -> String {
        format!(" of {}/{}", self.broker.generated_name(), secret_key_of(user))
    }

    /// Returns the inputs of the revision that the StatefulSet names.
    pub fn running_inputs(&self) -> Option<Inputs> {
        self.inputs_of(self.seen.revision()?)
    }

    pub fn inputs_of(&self, revision: &str) -> Option<Inputs> {
        serde_json::from_value(self.launch_of(revision)?["revision"]["inputs"].take()).ok()
    }

    pub fn running_launch(&self) -> Option<Value> {
        self.launch_of(self.seen.revision()?)
    }

    pub fn launch_of(&self, revision: &str) -> Option<Value> {
        let secret = self.seen.own_secret(&self.broker.revision_name(revision))?;
        serde_json::from_str(&secret_text(secret, "launch.json")?).ok().filter(Value::is_object)
    }
}

/// Returns a stored secret's whole value, followed by the part that its `jsonKey` selects, if any.
pub fn texts_of(secret: &Value) -> impl Iterator<Item = String> + use<> {
    let whole = secret["value"].as_str().unwrap_or_default();
    let part = |key| Some(serde_json::from_str::<Value>(whole).ok()?.get(key)?.as_str()?.to_owned());
    [whole.to_owned()].into_iter().chain(secret["jsonKey"].as_str().and_then(part))
}
