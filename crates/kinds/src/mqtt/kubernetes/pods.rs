//! The steps for the StatefulSet and its pods.

use brokerkeeper_core::admission;
use brokerkeeper_core::plan::{Cause, Chain, Change, Effect, Estimate, Impact, Refusal, Step, Wait};
use brokerkeeper_core::text::joined;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::objects::{ObjectKind, REVISION_LABEL};
use super::observation::{is_ready, label};
use super::plan::{Planner, delete};
use super::secrets::Revision;
use super::{Call, drift};
use crate::mqtt::RECONNECT;
use crate::mqtt::bundle::in_words;
use crate::mqtt::spec::MOST_REPLICAS;

const REPLICAS: &str = "spec.replicas";
const FEWER_PODS: Effect = Effect::new("removes-brokers", "the clients of the pods that go must reconnect");
const REPLACED: Effect = Effect::new("replaces-pod", "the StatefulSet makes it again from the mended template");

impl Planner<'_> {
    /// True if it has to be applied.
    pub fn stateful_set(&mut self, revision: &Revision) -> Result<bool, Refusal> {
        let (live, replicas) = (self.seen.stateful_set.as_ref(), self.broker.spec.replicas);
        let wanted = self.broker.stateful_set(&revision.name, replicas);
        live.map_or(Ok(()), |live| check_claims(&wanted.spec, &live.spec))?;
        let drifted = live.map(|live| drift::between(&wanted.spec, live)).unwrap_or_default();
        let Some(step) = self.apply(wanted, live) else { return Ok(false) };
        let estimate = Estimate::minutes(replicas.or(self.seen.replicas()).unwrap_or(1));
        let mut step = Step { key: revision.rollout_key, estimate, ..step.approved_as(revision.rollout_key) };
        let Some(live) = live else {
            self.plan.push(&mut self.rollout, if self.seen.own_secrets.is_empty() { step.creating() } else { step });
            return Ok(true);
        };

        // Only the hash shows a field that has left the template, and it covers the number of pods too.
        let was_applied =
            |count: &Option<u32>| live.applied_hash() == Some(&self.broker.stateful_set(&revision.name, *count).hash());
        let keeps_template = self.seen.revision() == Some(&revision.name)
            && drifted.iter().all(|path| path == REPLICAS)
            && [None].into_iter().chain((1..=MOST_REPLICAS).map(Some)).any(|count| was_applied(&count));
        let (has, wants) = (self.seen.replicas().unwrap_or(1), replicas.unwrap_or(1));
        if !keeps_template {
            let edits = self.running_inputs().map(|earlier| revision.inputs.changes_from(&earlier)).unwrap_or_default();
            step.because.extend(
                (!edits.is_empty()).then(|| format!("It replaces the pods: {}.", joined(edits.iter().map(in_words)))),
            );
        }
        step = match (keeps_template, wants < has) {
            _ if self.seen.is_down() => Step { impact: Impact::Repair, ..step },
            (true, false) => step,
            (true, true) => Step { impact: Impact::Restart, ..step.with(FEWER_PODS) },
            (false, _) => Step { impact: Impact::Restart, ..step.with(RECONNECT) },
        };
        let lacks_pods = wants > has && drifted.iter().any(|path| path == REPLICAS);
        if lacks_pods && !keeps_template && admission::is_held_for_long(&step, &self.broker.header, self.context) {
            let changes = vec![Change::new("spec.kubernetes.replicas", has, wants)];
            let call = Call::Scale { version: live.object.metadata.resource_version.clone(), replicas: wants };
            let scale = Step::new("Add pods", "Patch", Impact::None, live.last_apply(), changes);
            self.plan.push(&mut Chain::default(), scale.sending(Some(call)));
        }
        self.plan.push(&mut self.rollout, step);
        Ok(true)
    }

    /// Once the StatefulSet is as it should be.
    pub fn follow_rollout(&mut self, revision: &str) {
        let (Some(set), pods) = (self.seen.stateful_set.as_ref().map(|live| &live.object), &self.seen.pods) else {
            return;
        };
        let (status, replicas) = (set.status.clone().unwrap_or_default(), self.seen.replicas().unwrap_or(1) as usize);
        let runs = |pod: &Pod, template: &Option<String>| {
            label(&pod.metadata, "controller-revision-hash") == template.as_deref()
        };
        let is_current = status.observed_generation == set.metadata.generation;
        let up_to_date = pods.iter().filter(|pod| is_ready(pod) && runs(pod, &status.update_revision)).count();
        if is_current && replicas == up_to_date && pods.len() == up_to_date {
            for secret in self.seen.own_secrets.iter().map(|secret| &secret.metadata) {
                if label(secret, REVISION_LABEL).is_some_and(|stored| stored != revision) {
                    let step = delete("Delete a revision that no pod uses", Impact::Repair, ObjectKind::Secret, secret);
                    self.plan.push(&mut Chain::default(), step);
                }
            }
            return;
        }
        // Kubernetes waits for ever on a pod of a bad template, even after the template has been mended.
        // One of the last good template is left alone while others serve: it may only be restarting.
        let is_stuck = |pod: &&Pod| {
            let is_superseded = !runs(pod, &status.update_revision)
                && (!runs(pod, &status.current_revision) || !pods.iter().any(is_ready));
            is_current && is_superseded && !is_ready(pod) && pod.metadata.deletion_timestamp.is_none()
        };
        for pod in pods.iter().filter(is_stuck) {
            let step = delete(
                "Delete a pod that is stuck on an earlier revision",
                Impact::Repair,
                ObjectKind::Pod,
                &pod.metadata,
            );
            self.plan.push(&mut Chain::default(), step.with(REPLACED));
        }
        if admission::first_holds(&self.plan.steps, &self.broker.header, self.context)
            .is_none_or(|holds| !holds.is_empty())
        {
            self.plan.busy =
                Some(Wait::new(format!("the pods of revision {revision} to be ready ({up_to_date} of {replicas})")));
        }
    }
}

fn check_claims(wanted: &Value, live: &Value) -> Result<(), Refusal> {
    let [wanted, live] = [wanted, live].map(|spec| &spec["volumeClaimTemplates"][0]["spec"]);
    let size = |claim: &Value| claim["resources"]["requests"]["storage"].clone();
    let change = if drift::quantity(&size(wanted)) != drift::quantity(&size(live)) {
        Change::new("spec.kubernetes.storage", size(live), size(wanted))
    } else if wanted["storageClassName"] != live["storageClassName"] {
        Change::new(
            "spec.kubernetes.storageClassName",
            live["storageClassName"].clone(),
            wanted["storageClassName"].clone(),
        )
    } else {
        return Ok(());
    };
    let reason = format!("Kubernetes does not let a StatefulSet's claims change ({}).", change.values());
    let help = "Write the old value, or change the claims by hand and delete the StatefulSet with --cascade=orphan.";
    Err(Refusal::new(Cause::Immutable, change.field, reason, help))
}
