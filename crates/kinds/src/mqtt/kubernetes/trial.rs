//! Tests a revision in one pod that has no clients, data or peers, before it replaces the pods that serve.
//!
//! A failed trial stays, so that its log can be read. It passes by itself if a missing image or node turns up.

use brokerkeeper_core::annotations;
use brokerkeeper_core::plan::{Change, Estimate, Hold, Impact, Refusal, Step};

use super::Call;
use super::objects::ObjectKind;
use super::observation::condition;
use super::planner::{Planner, delete};
use super::revision::Revision;
use super::symptoms::{Symptom, Tolerance};
use crate::mqtt::reporting::revision_failed;

annotations! {
    /// On Kubernetes, `off` replaces the pods without trying the revision first, as where one more pod cannot fit.
    pub TRIAL = "brokerkeeper.dev/trial" ["on", "off"];
}

pub enum Verdict {
    Passed,
    /// The trial is still running, and this is any symptom seen so far.
    Open(Option<String>),
    Failed(String),
}

impl Planner<'_> {
    /// Adds the steps that start the trial, and returns the hold that the rollout has until the trial passes.
    pub fn try_out(&mut self, revision: &Revision) -> Option<Hold> {
        let mut wanted = self.broker.trial_set(&revision.template, revision.credentials.as_ref());
        let live = self.seen.trial.as_ref().filter(|live| live.applied_hash() == Some(&wanted.hash()));
        if live.is_none() {
            // Delete any earlier trial, because Kubernetes does not replace a pod that is not ready.
            if let Some(step) = self.end_of_trial() {
                self.plan.push(&mut self.rollout, step);
            }
            self.own(&mut wanted.metadata);
            // The trial is held as the rollout is, because it already runs the revision that a wave or approval guards.
            let update = self
                .seen
                .revision()
                .and_then(|running| self.seen.stored_credentials(running))
                .map(|stored| stored.index.id);
            let title = "Try the revision in a pod of its own";
            let step = Step::new(title, "Apply", Impact::Restart, (revision.rollout_key, "trial", update), Vec::new())
                .showing(vec![Change::setting("revision", revision.name())])
                .taking(Estimate::minutes(1))
                .approved_as(revision.rollout_key)
                .held(self.is_ending_trial().then(|| Hold::Pending("the last trial to end".to_owned())));
            let step = self.in_rollout(revision, step.sending(Some(Call::Apply(wanted))));
            self.plan.push(&mut self.rollout, step);
        }
        let waiting = format!("the trial pod of revision {} to pass its check", revision.name());
        match live.map_or(Verdict::Open(None), |_| self.verdict()) {
            Verdict::Passed => None,
            Verdict::Open(None) => Some(Hold::Pending(waiting)),
            Verdict::Open(Some(symptom)) => Some(Hold::Pending(format!("{waiting} ({symptom})"))),
            Verdict::Failed(reason) => {
                self.failure = Some(self.failed_trial(revision, &reason));
                Some(Hold::Pending(waiting))
            }
        }
    }

    fn is_ending_trial(&self) -> bool {
        self.seen.trial.as_ref().is_some_and(|live| live.object.metadata.deletion_timestamp.is_some())
    }

    /// Returns the step that deletes the existing trial, unless it is already being deleted.
    pub fn end_of_trial(&self) -> Option<Step> {
        let live = self.seen.trial.as_ref().filter(|_| !self.is_ending_trial())?;
        Some(delete("End the trial", Impact::Repair, ObjectKind::StatefulSet, &live.object.metadata))
    }

    pub fn end_trial(&mut self) {
        if let Some(step) = self.end_of_trial() {
            self.plan.steps.push(step.independent());
        }
    }

    /// Judges the existing trial by the state of its pod.
    pub fn verdict(&self) -> Verdict {
        let Some(set) = self.seen.trial.as_ref().map(|live| &live.object) else { return Verdict::Open(None) };
        // The pod of the last trial has the same name, and may not have gone yet.
        let pod = self.seen.trial_pods.iter().find(|pod| {
            pod.metadata.owner_references.iter().flatten().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
        });
        let symptom = match pod {
            Some(pod) if condition(pod, "ContainersReady").is_some_and(|ready| ready.status == "True") => {
                return Verdict::Passed;
            }
            Some(pod) => self.symptom(pod, Tolerance::OF_A_TRIAL),
            None if self.seen.trial_pods.is_empty() => self.rejection_of_pods(set),
            None => None,
        };
        match symptom {
            Some(Symptom { text, is_failure: true }) => Verdict::Failed(text),
            other => Verdict::Open(other.map(|symptom| symptom.text)),
        }
    }

    fn failed_trial(&self, revision: &Revision, reason: &str) -> Refusal {
        let standing = match self.seen.revision().filter(|_| !self.seen.is_down()) {
            Some(old) => format!("The pods go on serving revision {old}."),
            None => "No pod is ready.".to_owned(),
        };
        let help =
            format!("Correct the manifest. If only a further pod cannot run, annotate it with {}=off.", TRIAL.key);
        revision_failed(revision.name(), reason, &standing, help)
    }
}
