//! The planner of a broker on Kubernetes. It does no I/O.
//!
//! `secrets` has the passwords and the revision, `pods` the StatefulSet, and `services` the way to it.

use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Cause, Chain, Change, Context, Facts, Impact, Key, Plan, Refusal, Step};
use brokerkeeper_core::resource::Goal;
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::objects::{Applied, BROKER_LABEL, ObjectKind};
use super::observation::{Live, Observation, is_ready, label};
use super::{Call, KubernetesBroker, drift};

pub(super) struct Planner<'a> {
    pub broker: &'a KubernetesBroker,
    pub seen: &'a Observation,
    pub context: &'a Context<'a>,
    pub plan: Plan,
    /// What the new pods need, and then the StatefulSet itself.
    pub rollout: Chain,
}

pub fn plan(broker: &KubernetesBroker, seen: &Observation, context: &Context) -> Plan {
    let mut planner = Planner { broker, seen, context, plan: Plan::default(), rollout: Chain::default() };
    planner.plan.facts = planner.facts();
    if context.goal != Goal::Present {
        let steps = planner.deletes();
        let fate = match broker.spec.storage {
            Some(_) => "stays with the volume claims, for a broker of the same name",
            None => "goes too, so a broker of the same name will have new passwords",
        };
        let notices = vec![format!("The Secret {} {fate}.", broker.generated_name())];
        return ownership::plan_delete(planner.plan, None, &broker.header, context, |plan| Plan {
            steps,
            notices,
            ..plan
        });
    }
    let result = planner.converge();
    planner.plan.refusals.extend(result.err());
    planner.plan
}

pub fn delete(title: &str, impact: Impact, kind: ObjectKind, object: &ObjectMeta) -> Step {
    let name = object.name.clone().unwrap_or_default();
    let change = Change::new(format!("{kind:?}s").to_lowercase(), name.as_str(), Value::Null);
    Step::new(title, "Delete", impact, &object.uid, vec![change]).sending(Some(Call::Delete {
        kind,
        namespace: object.namespace.clone().unwrap_or_default(),
        name,
        uid: object.uid.clone(),
    }))
}

impl<'a> Planner<'a> {
    fn is_ours(&self, object: &ObjectMeta) -> bool {
        label(object, BROKER_LABEL) == Some(&self.broker.header.id.name)
    }

    /// Those that exist under the broker's names, in the order in which they are deleted.
    fn named_objects(&self) -> impl Iterator<Item = (ObjectKind, &'a ObjectMeta)> {
        let seen = self.seen;
        let objects = [
            (ObjectKind::StatefulSet, seen.stateful_set.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::PodDisruptionBudget, seen.budget.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::Service, seen.service.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::Service, seen.headless_service.as_ref().map(|live| &live.object.metadata)),
        ];
        objects.into_iter().filter_map(|(kind, object)| Some((kind, object?)))
    }

    fn generated_object(&self) -> Option<&'a ObjectMeta> {
        self.seen.named_secrets.get(&self.broker.generated_name()).map(|secret| &secret.metadata)
    }

    fn facts(&self) -> Facts {
        let (id, listeners) = (&self.broker.header.id, &self.broker.broker.listeners);
        if !self.seen.stateful_set.as_ref().is_some_and(|live| self.is_ours(&live.object.metadata)) {
            return Facts::default();
        }
        let urls: Vec<String> = listeners
            .iter()
            .map(|(port, listener)| format!("{}://{}.{}.svc:{port}", listener.protocol.name(), id.name, id.namespace))
            .collect();
        let ready = self.seen.pods.iter().filter(|pod| is_ready(pod)).count();
        Facts {
            state: Some(format!("{ready} of {} ready", self.seen.replicas().unwrap_or(1))),
            current_version: Some(self.seen.revision().unwrap_or_default().to_owned()),
            health: self.seen.health(),
            disrupted_at: self.seen.ready_since(),
            endpoints: [("service".to_owned(), urls.join(","))].into(),
            ..Facts::default()
        }
    }

    /// The volume claims stay, as they do after any StatefulSet, and the passwords with them. Otherwise those go last,
    /// since their uid names the whole.
    fn deletes(&self) -> Vec<Step> {
        let generated = self.generated_object();
        let revisions = self
            .seen
            .own_secrets
            .iter()
            .map(|secret| &secret.metadata)
            .filter(|secret| secret.name != Some(self.broker.generated_name()));
        let all = self.named_objects().chain(
            revisions
                .chain(generated.filter(|_| self.broker.spec.storage.is_none()))
                .map(|secret| (ObjectKind::Secret, secret)),
        );
        let ours = all.filter(|(_, object)| self.is_ours(object) && object.deletion_timestamp.is_none());
        let step = |(kind, object)| {
            let step = delete("Delete", Impact::Outage, kind, object);
            let whole = generated.map_or(step.key, |secret| Key::of(("delete", &secret.uid)));
            step.approved_as(whole)
        };
        ours.map(step).collect()
    }

    fn converge(&mut self) -> Result<(), Refusal> {
        let generated = self.generated_object().map(|secret| (ObjectKind::Secret, secret));
        if let Some((kind, taken)) = self.named_objects().chain(generated).find(|(_, object)| !self.is_ours(object)) {
            let reason =
                format!("The {kind:?} {} exists, and is not this broker's.", taken.name.as_deref().unwrap_or_default());
            return Err(Refusal::new(Cause::NotOurs, "metadata.name", reason, "Choose another name."));
        }
        let is_new = self.seen.stateful_set.is_none();
        if is_new {
            ownership::check_may_create(&self.broker.header)?;
        }
        let revision = self.revision()?;
        self.store(&revision);
        if is_new {
            // EMQX's pods look for each other as they start.
            self.services(false);
        }
        let is_replacing = self.stateful_set(&revision)?;
        if !is_new {
            self.services(is_replacing);
        }
        if !is_replacing {
            self.follow_rollout(&revision.name);
        }
        Ok(())
    }

    /// Names the broker in a key before it has an object with a uid.
    pub fn location(&self) -> Key {
        self.context.location(&self.broker.header, [])
    }

    /// `None` if it is as wanted. The impact is for the caller to raise: putting back what we had applied is a repair.
    pub fn apply<T: Metadata<Ty = ObjectMeta>>(&self, wanted: Applied, live: Option<&Live<T>>) -> Option<Step> {
        let (kind, hash, applied) = (format!("{:?}", wanted.kind), wanted.hash(), live.and_then(Live::applied_hash));
        let drifted = live.map(|live| drift::between(&wanted.spec, live)).unwrap_or_default();
        let is_repair = if live.is_some() { applied == Some(&hash) } else { self.seen.stateful_set.is_some() };
        if live.is_some() && is_repair && drifted.is_empty() {
            return None;
        }
        let thing = (live.map_or_else(|| self.location(), Live::last_apply), wanted.name());
        let (title, changes) = (format!("Apply the {kind} {}", wanted.name()), vec![Change::new(&kind, applied, hash)]);
        let mut step = Step::new(title, "Apply", if is_repair { Impact::Repair } else { Impact::None }, thing, changes);
        step.because.extend((!drifted.is_empty()).then(|| format!("It differs in {}.", drifted.join(", "))));
        Some(step.sending(Some(Call::Apply(wanted))))
    }
}
