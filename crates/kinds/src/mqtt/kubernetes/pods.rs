//! The steps for the StatefulSet and its pods.
//!
//!     Missing ─► Applied ─► Replacing ─► Scaling ─► Applied
//!
//! A new revision passes its trial, and then becomes the template. New pods come with it, or earlier if it is held.
//! Kubernetes replaces one pod at a time, each once the last is ready. Only then do surplus pods go, also one at a time.

use brokerkeeper_core::admission;
use brokerkeeper_core::plan::{Cause, Change, Effect, Estimate, Hold, Impact, Key, Refusal, Step, Wait};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::labels::REVISION_LABEL;
use super::objects::{Applied, ObjectKind};
use super::observation::{Live, is_ready, label};
use super::planner::{Planner, delete};
use super::revision::{Revision, UNFINISHED};
use super::symptoms::Tolerance;
use super::{Call, drift};
use crate::mqtt::losses::{Peers, Replacement};
use crate::mqtt::reporting::RECONNECT;

const FEWER_PODS: Effect = Effect::new("removes-brokers", "the clients of the pods that go must reconnect");
const REPLACED: Effect = Effect::new("replaces-pod", "the StatefulSet makes it again from the corrected template");

/// How far the StatefulSet is from the manifest.
enum Phase<'a> {
    Missing(Step),
    /// Its pod template differs, from an edit or from drift.
    Replacing(&'a Live<StatefulSet>, Step),
    /// Only its number of pods differs.
    Scaling(Step),
    /// It is as declared, although its pods may not be yet.
    Applied,
}

impl<'a> Planner<'a> {
    fn set_of(&self, revision: &Revision, replicas: Option<u32>) -> Applied {
        self.broker.stateful_set(&revision.template, replicas, self.claim_size())
    }

    fn set_step(&self, revision: &Revision, replicas: Option<u32>) -> Option<Step> {
        let mut wanted = self.set_of(revision, replicas);
        if replicas != self.broker.spec.replicas {
            let annotations = wanted.metadata.annotations.get_or_insert_default();
            annotations.insert(UNFINISHED.to_owned(), revision.progress.clone());
        }
        let step = self.apply(wanted, self.seen.stateful_set.as_ref())?;
        let estimate = Estimate::minutes(replicas.or(self.seen.replicas()).unwrap_or(1));
        Some(Step {
            key: Key::of((revision.rollout_key, replicas)),
            estimate,
            ..step.approved_as(revision.rollout_key)
        })
    }

    fn phase(&self, revision: &Revision, drifted: &[String]) -> Phase<'a> {
        let has_template =
            self.seen.revision() == Some(revision.name()) && drifted.iter().all(|path| path == drift::REPLICAS);
        match (self.set_step(revision, self.broker.spec.replicas), &self.seen.stateful_set) {
            (None, _) => Phase::Applied,
            (Some(step), None) => Phase::Missing(step),
            (Some(step), Some(_)) if has_template => Phase::Scaling(step),
            (Some(step), Some(live)) => Phase::Replacing(live, step),
        }
    }

    pub fn stateful_set(&mut self, revision: &Revision) {
        let (declared, live) = (self.broker.spec.replicas, self.seen.stateful_set.as_ref());
        let (has, wants) = (self.seen.replicas().unwrap_or(1), declared.unwrap_or(1));
        let is_shrinking = wants < has && (declared.is_some() || !live.is_some_and(drift::is_scaled_by_another));
        let drifted = live.map(|live| self.drift(&self.set_of(revision, declared), live)).unwrap_or_default();
        let scaling = match self.phase(revision, &drifted) {
            Phase::Missing(mut step) => {
                // A deleted StatefulSet can be rebuilt only from the manifest, so the step includes any held edit.
                step.gating.carries_edit = !revision.edits.changes.is_empty();
                let step = if self.seen.own_secrets.is_empty() { step.creating() } else { step };
                return self.plan.push(&mut self.rollout, step);
            }
            Phase::Replacing(live, step) if is_shrinking => {
                let step = self.set_step(revision, Some(has)).unwrap_or(step);
                return self.replace_pods(revision, live, step.with(FEWER_PODS), false);
            }
            Phase::Replacing(live, step) => {
                let lacks_pods = wants > has && drifted.iter().any(|path| path == drift::REPLICAS);
                return self.replace_pods(revision, live, step, lacks_pods);
            }
            Phase::Scaling(_) if is_shrinking => self.remove_a_pod(revision, has - 1),
            Phase::Scaling(step) => Some(step),
            Phase::Applied => None,
        };
        self.end_trial();
        scaling.into_iter().for_each(|step| self.plan.push(&mut self.rollout, step));
        self.follow_rollout(revision.name());
    }

    fn replace_pods(&mut self, revision: &Revision, live: &Live<StatefulSet>, mut step: Step, lacks_pods: bool) {
        if self.seen.revision() != Some(revision.name())
            && let Some(edits) = revision.edits.in_words()
        {
            step.because.push(format!("It replaces the pods: {edits}."));
            if revision.edits.changes.iter().any(|edit| edit.field.starts_with("spec.listeners.") && edit.to.is_null())
            {
                step = step.with(Effect::CUTS_OFF_CLIENTS);
            }
            step = step.keeping_aim().showing(revision.edits.for_people());
        }
        let mut step = self.in_rollout(revision, step.with(RECONNECT));
        self.replacement(revision).mark(&self.broker.broker, &mut step);
        let trial = if self.broker.tries_revisions && self.seen.revision() != Some(revision.name()) {
            self.try_out(revision)
        } else {
            self.end_trial();
            None
        };
        let is_held = self.failure.is_some() || admission::is_held_for_long(&step, &self.broker.header, self.context);
        if let Some(wants) = self.broker.spec.replicas.filter(|_| lacks_pods && is_held) {
            let changes = vec![Change::new("spec.kubernetes.replicas", self.seen.replicas(), wants)];
            let version = &live.object.metadata.resource_version;
            let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"replicas": wants}});
            let call = Call::Patch { kind: ObjectKind::StatefulSet, name: self.broker.header.id.name.clone(), patch };
            let scale = Step::new("Add pods", "Patch", Impact::None, live.last_apply(), changes);
            self.plan.steps.push(scale.sending(Some(call)).independent());
        }
        self.plan.push(&mut self.rollout, step.held(trial));
    }

    /// Sets an edit's impact. It skips the window only if the pods cannot recover without it, and never an approval.
    fn as_edit(&self, mut step: Step) -> Step {
        step.gating.carries_edit = self.is_beyond_repair();
        Step { impact: if step.gating.carries_edit { Impact::Repair } else { Impact::Restart }, ..step }
    }

    /// Sets the impact and the gating of the trial step, or of the step that replaces the pods.
    pub fn in_rollout(&self, revision: &Revision, mut step: Step) -> Step {
        if self.seen.revision() == Some(revision.name()) {
            return Step { impact: if self.seen.is_down() { Impact::Repair } else { Impact::Restart }, ..step };
        }
        revision.edits.mark(&mut step);
        self.as_edit(step)
    }

    /// Removes one pod. An EMQX node that stops while others run leaves them its data, and they do not wait for it.
    fn remove_a_pod(&self, revision: &Revision, left: u32) -> Option<Step> {
        let declared = self.broker.spec.replicas;
        let step = self.set_step(revision, if left == declared.unwrap_or(1) { declared } else { Some(left) })?;
        let name = format!("{}-{left}", self.broker.header.id.name);
        let last = self.seen.pods.iter().find(|pod| pod.metadata.name.as_ref() == Some(&name));
        // A pod that never served may go at once, since it may be the reason that the StatefulSet never settles.
        let never_served = match last {
            Some(pod) => pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()) && !is_ready(pod),
            None => !self.seen.rejections.is_empty(),
        };
        let has_failed = last.filter(|pod| !is_ready(pod)).and_then(|pod| self.symptom(pod, Tolerance::OF_A_MEMBER));
        let may_go = self.seen.is_settled() || never_served || has_failed.is_some_and(|symptom| symptom.is_failure);
        let hold = (!may_go).then(|| Hold::Pending("all pods to be ready, before one goes".to_owned()));
        let shown = vec![Change::new("spec.kubernetes.replicas", left + 1, left)];
        let step = Step { estimate: Estimate::minutes(1), ..step.keeping_aim().showing(shown) };
        let mut step = self.as_edit(step.with(FEWER_PODS).held(hold));
        // The volume of a pod that goes is not used again.
        let removal = Replacement { keeps_volume: false, changes_engine: false, ..self.replacement(revision) };
        removal.mark(&self.broker.broker, &mut step);
        Some(step)
    }

    fn replacement(&self, revision: &Revision) -> Replacement {
        let hook =
            self.seen.stateful_set.as_ref().map(|live| &live.spec["template"]["spec"]["containers"][1]["lifecycle"]);
        let peers = match self.seen.replicas() {
            None | Some(..=1) => Peers::None,
            _ if hook.is_some_and(|hook| hook["preStop"].is_object()) => Peers::TakeSessions,
            _ => Peers::Running,
        };
        let changes_engine = self.seen.revision() != Some(revision.name()) && revision.edits.changes_engine();
        Replacement { keeps_volume: self.broker.spec.storage.is_some(), changes_engine, peers }
    }

    /// Watches the pods once the StatefulSet has the right template, and deletes old revisions when they have settled.
    fn follow_rollout(&mut self, revision: &str) {
        let (Some(set), pods) = (self.seen.stateful_set.as_ref().map(|live| &live.object), &self.seen.pods) else {
            return;
        };
        if self.seen.is_settled() {
            for secret in self.seen.own_secrets.iter().map(|secret| &secret.metadata) {
                if label(secret, REVISION_LABEL).is_some_and(|stored| stored != revision) {
                    let step = delete("Delete a revision that no pod uses", Impact::Repair, ObjectKind::Secret, secret);
                    self.plan.steps.push(step.independent());
                }
            }
            return;
        }
        let (status, replicas) = (set.status.clone().unwrap_or_default(), self.seen.replicas().unwrap_or(1) as usize);
        let runs = |pod: &Pod, template: &Option<String>| {
            label(&pod.metadata, "controller-revision-hash") == template.as_deref()
        };
        let is_current = status.observed_generation == set.metadata.generation;
        // Kubernetes waits for ever on a pod of a bad template, even after the template has been fixed.
        // A pod of the last good template is left alone while others serve, since it may only be restarting.
        let is_stuck = |pod: &&Pod| {
            let is_superseded = !runs(pod, &status.update_revision)
                && (!runs(pod, &status.current_revision) || !pods.iter().any(is_ready));
            is_current && is_superseded && !is_ready(pod) && pod.metadata.deletion_timestamp.is_none()
        };
        for pod in pods.iter().filter(is_stuck) {
            let title = "Delete a pod that is stuck on an earlier revision";
            let step = delete(title, Impact::Repair, ObjectKind::Pod, &pod.metadata);
            self.plan.steps.push(step.with(REPLACED).independent());
        }

        let unready = pods.iter().filter(|pod| !is_ready(pod) && is_current);
        let rejection = self.rejection_of_pods(set).filter(|_| pods.len() < replicas && is_current);
        let symptoms = unready.filter_map(|pod| self.symptom(pod, Tolerance::OF_A_MEMBER)).chain(rejection);
        let worst = symptoms.max_by_key(|symptom| symptom.is_failure);
        let up_to_date = pods.iter().filter(|pod| is_ready(pod) && runs(pod, &status.update_revision)).count();
        let count = format!("{up_to_date} of {replicas}");
        match worst {
            Some(symptom) if symptom.is_failure => {
                let reason = format!("{count} pods serve revision {revision}: {}.", symptom.text.trim_end_matches('.'));
                let help = "Correct the manifest, or what the pod lacks.";
                self.failure = Some(Refusal::new(Cause::RevisionFailed, "spec", reason, help));
            }
            other => {
                let why = other.map(|symptom| format!("; {}", symptom.text)).unwrap_or_default();
                self.wait = Some(Wait::new(format!("the pods of revision {revision} to be ready ({count}{why})")));
            }
        }
    }
}
