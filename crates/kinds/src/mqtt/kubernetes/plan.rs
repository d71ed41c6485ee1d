//! The planner of a broker on Kubernetes. It does no I/O.
//!
//! `revision` decides what runs, `secrets` stores it, `trial` tests it, `pods` rolls it out, `services` routes to it.
//! `reload` updates the credentials of the pods that run.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::plan::{Cause, Change, Context, Estimate, Facts, Health, Impact, Key, Plan, Refusal, Step};
use brokerkeeper_core::resource::Goal;
use brokerkeeper_core::text::joined;
use brokerkeeper_core::{admission, ownership};
use k8s_openapi::Metadata;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::drift::{self, Author, Difference};
use super::labels::BROKER_LABEL;
use super::layout::Layout;
use super::objects::{Applied, ObjectKind};
use super::observation::{Live, Observation, is_ready, label};
use super::planner::{Planner, delete};
use super::revision::Revision;
use super::trial::Verdict;
use super::{Call, KubernetesBroker, services};
use crate::mqtt::broker::ROLLOUT;
use crate::mqtt::reloading::Wanted;
use crate::mqtt::reporting::say_if_down;
use crate::mqtt::weaknesses;

pub fn plan(broker: &KubernetesBroker, seen: &Observation, context: &Context) -> Plan {
    let (plan, rollout, failure, wait, reload_failure, reload_wait) = Default::default();
    let (layout, credentials) = (Layout::First, &seen.credentials());
    let mut planner = Planner {
        broker,
        seen,
        context,
        plan,
        rollout,
        layout,
        failure,
        wait,
        reload_failure,
        reload_wait,
        credentials,
    };
    planner.plan.facts = planner.facts();
    if context.goal != Goal::Present {
        return planner.teardown();
    }
    let result = planner.converge();
    planner.plan.refusals.extend(result.err());
    // Mark single calls as instant, or a rollout in progress would be attributed to a harmless step sent during it.
    planner.plan.steps.iter_mut().for_each(|step| step.delivery.is_instant = step.estimate == Estimate::ONE_CALL);
    say_if_down(planner.plan)
}

impl<'a> Planner<'a> {
    fn is_ours(&self, object: &ObjectMeta) -> bool {
        label(object, BROKER_LABEL) == Some(&self.broker.header.id.name)
    }

    /// Returns the objects that exist under the broker's names, in the order in which they are deleted.
    fn named_objects(&self) -> impl Iterator<Item = (ObjectKind, &'a ObjectMeta)> {
        let seen = self.seen;
        let objects = [
            (ObjectKind::StatefulSet, seen.trial.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::StatefulSet, seen.stateful_set.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::PodDisruptionBudget, seen.budget.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::Service, seen.service.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::Service, seen.internal_service.as_ref().map(|live| &live.object.metadata)),
            (ObjectKind::Service, seen.headless_service.as_ref().map(|live| &live.object.metadata)),
        ];
        objects.into_iter().filter_map(|(kind, object)| Some((kind, object?)))
    }

    fn generated_object(&self) -> Option<&'a ObjectMeta> {
        self.seen.named_secrets.get(&self.broker.generated_name()).map(|secret| &secret.metadata)
    }

    /// Returns the broker's objects that hold nothing irreplaceable, which is all but the passwords and the claims.
    pub fn disposable_objects(&self) -> impl Iterator<Item = (ObjectKind, &'a ObjectMeta)> {
        let secrets = self.seen.own_secrets.iter().map(|secret| (ObjectKind::Secret, &secret.metadata));
        let revisions = secrets.filter(|(_, secret)| secret.name != Some(self.broker.generated_name()));
        let all = self.named_objects().chain(revisions);
        all.filter(|(_, object)| self.is_ours(object) && object.deletion_timestamp.is_none())
    }

    fn facts(&self) -> Facts {
        let id = &self.broker.header.id;
        if !self.seen.stateful_set.as_ref().is_some_and(|live| self.is_ours(&live.object.metadata)) {
            return Facts::default();
        }
        let urls = |host: &str, has_all_ports: bool| {
            let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
            self.broker.broker.urls(&host, |port, _| has_all_ports || !self.seen.is_only_internal(port))
        };
        let balancers = self.seen.service.iter().flat_map(services::addresses).filter_map(|host| urls(host, false));
        let in_cluster = |name: &str, has_all_ports| urls(&format!("{name}.{}.svc", id.namespace), has_all_ports);
        let endpoints = [
            ("service", in_cluster(&id.name, false)),
            (
                "internal",
                self.seen.internal_service.as_ref().and_then(|_| in_cluster(&self.broker.internal_name(), true)),
            ),
            ("loadBalancer", balancers.reduce(|all, more| all + "," + &more)),
        ];
        let ready = self.seen.pods.iter().filter(|pod| is_ready(pod)).count();
        let is_on_trial = self.seen.trial.is_some() && !matches!(self.verdict(), Verdict::Failed(_));
        Facts {
            state: Some(format!("{ready} of {} ready", self.seen.replicas().unwrap_or(1))),
            current_version: Some(self.seen.revision().unwrap_or_default().to_owned()),
            health: if is_on_trial { Health::Disrupted } else { self.seen.health() },
            disrupted_at: self.seen.ready_since(),
            // The scale subresource reads these two fields.
            ack_status: Some(Box::new(
                json!({"replicas": self.seen.pods.len(), "selector": format!("{BROKER_LABEL}={}", id.name)}),
            )),
            endpoints: endpoints.into_iter().filter_map(|(name, urls)| Some((name.to_owned(), urls?))).collect(),
            ..Facts::default()
        }
    }

    /// Plans the delete. Volume claims stay, as they do after any StatefulSet, and the passwords stay with them.
    /// Otherwise the passwords go last, because their Secret's uid is the approval key of the whole delete.
    fn teardown(mut self) -> Plan {
        let header = &self.broker.header;
        // A delete guard may have been added since the last sync, so remove any owner references that would bypass it.
        self.align_owners(false);
        if header.read_only && !self.plan.steps.is_empty() {
            let reason = "It is read-only, but it owns its objects, so Kubernetes would delete them with it.";
            let help = "Replace the annotation with a deletion policy, or delete it with --cascade=orphan.";
            return self.plan.refused(Refusal::new(Cause::ReadOnly, Annotation::READ_ONLY.field(), reason, help));
        } else if !self.plan.steps.is_empty() {
            return self.plan;
        }
        let (generated, keeps_data) = (self.generated_object(), !self.seen.claims.is_empty());
        let passwords =
            generated.filter(|secret| !keeps_data && self.is_ours(secret) && secret.deletion_timestamp.is_none());
        let step = |(kind, object)| {
            let step = delete("Delete", Impact::Outage, kind, object);
            let whole = generated.map_or(step.key, |secret| Key::of(("delete", &secret.uid)));
            step.approved_as(whole)
        };
        let steps =
            self.disposable_objects().chain(passwords.map(|secret| (ObjectKind::Secret, secret))).map(step).collect();
        let fate = if keeps_data {
            "stays with the volume claims, for a broker of the same name"
        } else {
            "goes too, so a broker of the same name will have new passwords"
        };
        let notices = vec![format!("The Secret {} {fate}.", self.broker.generated_name())];
        self.plan.after(|plan| {
            if ownership::may_delete(plan, None, header, self.context)? {
                (plan.steps, plan.notices) = (steps, notices);
            }
            Ok(())
        })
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
        let (lockout, wanted) = (self.report_dates(), self.declared_credentials(false));
        let revision = match self.checked_revision(&wanted) {
            Ok(revision) => revision,
            Err(refusal) => return self.reload_before_refusing(refusal),
        };
        let is_running = self.seen.revision() == Some(revision.name());
        self.store_approval();
        self.align_owners(is_running && self.layout > Layout::First && !self.broker.header.read_only);
        self.store(&revision, &wanted)?;
        if is_new {
            // The Services come first, because EMQX's pods look each other up in DNS as they start.
            self.services(&revision);
        }
        self.stateful_set(&revision);
        if !is_new {
            self.services(&revision);
            self.grow_claims();
        }
        if is_running {
            self.note_what_is_left_alone(&revision);
            self.failure = self.failure.take().or(self.reload_failure.take()).or(lockout);
        }
        if self.failure.as_ref().is_some_and(|failure| failure.cause == Cause::RevisionFailed) {
            self.plan.facts.failed_to_set = revision.edits.values();
        }
        if self.layout > Layout::First {
            self.publish_members();
        }
        if admission::first_holds(&self.plan.steps, &self.broker.header, self.context)
            .is_some_and(|holds| holds.is_empty())
        {
            return Ok(());
        }
        if self.reload_wait.is_some() {
            // Any failure is told after the reload, which ends within minutes, and may mend what has expired.
            self.plan.busy = self.reload_wait.take();
            return Ok(());
        }
        let failure = self.failure.take().or(self.reload_failure.take());
        self.plan.busy = self.wait.take().filter(|_| failure.is_none() && (is_running || self.plan.steps.is_empty()));
        failure.map_or(Ok(()), Err)
    }

    fn checked_revision(&mut self, wanted: &Wanted) -> Result<Revision, Refusal> {
        self.check_claims()?;
        let revision = self.revision(wanted)?;
        self.layout = revision.template.layout;
        let (is_new, is_running) = (self.seen.stateful_set.is_none(), self.seen.revision() == Some(revision.name()));
        let has_run = !is_new || self.seen.own_secret(&self.broker.revision_name(revision.name())).is_some();
        let edits = if is_running { &[][..] } else { &revision.edits.changes };
        weaknesses::check(&self.broker.broker, has_run.then_some(edits), &mut self.plan)?;
        let has_new_credentials =
            self.credentials.contains_key(revision.name()) && !self.is_stored(revision.name(), wanted);
        let is_coming_back = is_new && has_run;
        if has_new_credentials || (!is_running && !is_coming_back) {
            self.dates_of(&revision.values).check(self.context.now)?;
        }
        Ok(revision)
    }

    /// Plans only reloads, since a mistake elsewhere in the manifest must not keep a removed user in.
    fn reload_before_refusing(&mut self, refusal: Refusal) -> Result<(), Refusal> {
        if self.broker.header.read_only {
            return Err(refusal);
        }
        self.layout = Layout::Third;
        // The stored approval holds for the reload even if this edit removes it, so its step has to be in the plan.
        self.store_approval();
        let reloads = self.reload_credentials(&self.declared_credentials(true))?;
        self.remove_old_passwords(reloads, false);
        let has_reloads = self.plan.steps.iter().any(|step| step.gating.removed_approval.is_none());
        let holds = admission::first_holds(&self.plan.steps, &self.broker.header, self.context);
        if !has_reloads || holds.is_none_or(|holds| !holds.is_empty()) {
            return Err(refusal);
        }
        let steps = std::mem::take(&mut self.plan.steps);
        self.plan.refusals.push(refusal);
        self.plan.put_off_refusals("the rest of the credentials are reloaded", steps);
        Ok(())
    }

    fn note_what_is_left_alone(&mut self, revision: &Revision) {
        let wanted = self.broker.stateful_set(&revision.template, self.broker.spec.replicas, self.claim_size());
        let live = self.seen.stateful_set.iter().filter(|live| live.applied_hash() == Some(&wanted.hash()));
        for difference in live.flat_map(|live| drift::between(&wanted, live)) {
            let who = match difference.author {
                _ if self.is_drift(&difference) => continue,
                Author::Controller(name) => name,
                _ => "An admission webhook or policy",
            };
            self.plan
                .notices
                .push(format!("{who} has changed {} of the StatefulSet, and that stands.", difference.path));
        }
        if self.layout < Layout::Third {
            self.plan.notices.push(format!(
                "This release of brokerkeeper has newer pods, which reload credentials and have longer queues. They come with the next rollout; a new value for the annotation {} starts one.",
                ROLLOUT.key
            ));
        }
    }

    /// Identifies the broker in a step's key before it has an object with a uid.
    pub fn location(&self) -> Key {
        self.context.location(&self.broker.header, [])
    }

    /// Returns whether to revert a change. The first layout tolerates controllers, so that an upgrade restarts nothing.
    fn is_drift(&self, difference: &Difference) -> bool {
        match difference.author {
            Author::Admission => false,
            Author::Person => true,
            Author::Controller(_) => self.layout != Layout::First && difference.path != drift::REPLICAS,
        }
    }

    /// Returns the paths at which the live object has drifted and is to be corrected.
    pub fn drift<T: Metadata<Ty = ObjectMeta>>(&self, wanted: &Applied, live: &Live<T>) -> Vec<String> {
        // An edited field also looks like admission's work, since we still own it. For the replicas, that must count.
        let is_edit = live.applied_hash() != Some(&wanted.hash());
        let counts = |difference: &Difference| {
            self.is_drift(difference)
                || (is_edit && difference.author == Author::Admission && difference.path == drift::REPLICAS)
        };
        drift::between(wanted, live).into_iter().filter(counts).map(|difference| difference.path).collect()
    }

    /// Returns the step that applies `wanted`, if needed. Reverting drift is a repair; callers set an edit's impact.
    pub fn apply<T: Metadata<Ty = ObjectMeta>>(&self, mut wanted: Applied, live: Option<&Live<T>>) -> Option<Step> {
        let (kind, hash, applied) = (format!("{:?}", wanted.kind), wanted.hash(), live.and_then(Live::applied_hash));
        let drifted = live.map(|live| self.drift(&wanted, live)).unwrap_or_default();
        let is_repair = if live.is_some() { applied == Some(&hash) } else { self.seen.stateful_set.is_some() };
        if live.is_some() && is_repair && drifted.is_empty() {
            return None;
        }
        let thing = (live.map_or_else(|| self.location(), Live::last_apply), wanted.name());
        let (title, changes) = (format!("Apply the {kind} {}", wanted.name()), vec![Change::new(&kind, applied, hash)]);
        let mut step = Step::new(title, "Apply", if is_repair { Impact::Repair } else { Impact::None }, thing, changes);
        step.because.extend((!drifted.is_empty()).then(|| format!("It differs in {}.", joined(&drifted))));
        // A controller will change the field again, so give the step an aim, by which the engine detects the fight.
        let mut differences = live.iter().flat_map(|live| drift::between(&wanted, live));
        let is_contested =
            is_repair && differences.any(|difference| matches!(difference.author, Author::Controller(_)));
        step.delivery.aim = is_contested.then(|| Key::of((wanted.name(), &drifted)));
        self.own(&mut wanted.metadata);
        Some(step.sending(Some(Call::Apply(wanted))))
    }
}
