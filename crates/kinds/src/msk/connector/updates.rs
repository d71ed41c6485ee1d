//! The operations on a connector that stays. AWS runs one at a time, and rolls back an update that leaves it unhealthy.
//!
//! 1. A pause goes first, even ahead of a refusal, since whoever asks for one wants the connector stopped now.
//! 2. The plugin, the workers' properties and the capacity change in one call, and the configuration in another. The
//!    first goes first, as a configuration needs its classes and providers. One that only needs fewer of them goes ahead.
//! 3. A resume and a restart come last, so that they run the new settings. A resume waits for no update that has failed.
//! 4. A part is deleted once the connector no longer runs it.

use brokerkeeper_core::plan::{
    Chain, Change, Cost, Effect, Estimate, Grouping, Impact, Key, Operation, Refusal, Repeat, Step,
};
use serde::Serialize;

use super::calls::{Call, Update};
use super::mqtt::{self, PASSWORD_VERSION};
use super::observation::{Observed, Outcome, PastOperation, WorkerSetting};
use super::parts::{File, Part};
use super::planner::{Needed, Planner, STARTS_OVER};
use super::properties::{Properties, references};
use super::resource::Connector;
use super::restart::{self, RESTART, Request};
use super::{settings, topics};
use crate::msk::retry;

const UPDATE: Estimate = Estimate::minutes(10);
const SWITCH: Estimate = Estimate::minutes(2);
const RESTARTS_TASKS: Effect = Effect::new("restarts-tasks", "its tasks stop, and start again");
const STOPS: Effect = Effect::new("stops-connector", "it moves no data until it is resumed");
const UNCHECKED: Effect =
    Effect::new("unchecked", "the connector is paused, so AWS neither checks the change nor rolls it back");

/// The change of what the workers run, with the parts that it needs.
pub struct WorkerUpdate {
    pub changes: Vec<Change>,
    plugin: Option<Needed>,
    worker: Option<Needed>,
    /// This is `None` until the parts are ACTIVE.
    pub setting: Option<WorkerSetting>,
}

/// Returns the failed operation that passes the test, among the newest ones up to the first that `ends` the search.
fn failure(
    operations: &[PastOperation],
    ends: impl Fn(&PastOperation) -> bool,
    is_it: impl Fn(&PastOperation) -> bool,
) -> Option<&Operation> {
    let mut recent = operations.iter().take_while(|past| past.outcome != Outcome::Completed || !ends(past));
    recent.find(|past| past.outcome == Outcome::Failed && is_it(past)).map(|past| &past.record)
}

impl<'a> Planner<'a> {
    /// Returns the failed try of the target's configuration. It no longer counts once another update has succeeded.
    pub fn config_failure(&self) -> Option<&'a Operation> {
        let is_it = |past: &PastOperation| past.config.as_ref() == Some(&self.target.config);
        failure(&self.seen.operations, PastOperation::is_update, is_it)
    }

    pub fn worker_failure(&self, found: &Observed, setting: &WorkerSetting) -> Option<&'a Operation> {
        let whole = setting.over(&found.workers);
        let is_it =
            |past: &PastOperation| past.workers.as_ref().is_some_and(|tried| tried.over(&found.workers) == whole);
        failure(&self.seen.operations, PastOperation::is_update, is_it)
    }

    /// Compares what the workers run, and adds to the chain the steps that make the new parts.
    pub fn worker_update(&mut self, found: &Observed, chain: &mut Chain) -> Result<WorkerUpdate, Refusal> {
        let plugin = if self.runs_the_plugin() { None } else { Some(self.plugin(chain)?) };
        let of_worker = self.target.worker.changes_from(&self.seen.current_worker(), "spec.worker");
        let worker = (!of_worker.is_empty()).then(|| self.worker(chain));
        let (from, capacity) = (found.workers.capacity.unwrap_or_default(), self.target.capacity);
        let of_plugin = plugin.iter().filter_map(|plugin| self.plugin_change(plugin));
        let changes = of_plugin.chain(of_worker).chain(settings::changes(from.fields(), capacity.fields())).collect();
        let revision = |part: &Option<Needed>| part.as_ref().map_or(Some(None), |part| part.revision.clone().map(Some));
        let capacity = (capacity != from).then_some(capacity);
        let setting =
            revision(&plugin).zip(revision(&worker)).map(|(plugin, worker)| WorkerSetting { capacity, plugin, worker });
        Ok(WorkerUpdate { changes, plugin, worker, setting })
    }

    /// Shows a new plugin by its file, and by its name, which tells two contents of one file apart.
    pub fn plugin_change(&self, new: &Needed) -> Option<Change> {
        let (running, declared) = (self.running_plugin(), self.wanted.declared.plugin.as_ref()?);
        let file = |part: &Part| {
            part.file.as_ref().map_or(part.arn.clone(), |file| File { version: None, ..file.clone() }.to_string())
        };
        let from = running.map(|part| format!("{} ({})", file(part), part.name));
        let change = Change::new("spec.plugin", from, format!("{declared} ({})", new.name));
        running.is_none_or(|part| part.name != new.name).then_some(change)
    }

    pub fn update(&mut self, found: &'a Observed) -> Result<(), Refusal> {
        if let Some(step) = self.retry(found).step()? {
            self.plan.push(&mut self.first, step);
        }
        let mut chain = self.first.clone();
        self.pause(found, &mut chain);
        let mut making = self.first.clone();
        let update = self.worker_update(found, &mut making)?;
        let (replaced, unused) = self.unneeded(&[update.plugin.as_ref(), update.worker.as_ref()]);
        let mut config = self.config_step(found);
        let has_config_failed = config.as_ref().is_some_and(|step| step.earlier_failure.is_some());
        let of_workers = update.setting.as_ref().and_then(|to| self.worker_failure(found, to));
        // The running configuration may be why new workers failed, so on a retry its correction goes ahead of them.
        let may_be_the_remedy = of_workers.is_some_and(|failed| self.retry(found).is_asked_for(failed))
            && self.target.config.needs().is_subset(&found.config.needs());
        let mut resume = (found.is_paused() && !self.target.is_paused)
            .then(|| self.switch(found, Call::Resume { arn: found.arn.clone() }));
        if has_config_failed || of_workers.is_some() {
            resume.take().into_iter().for_each(|step| self.plan.push(&mut chain, step));
        }
        if (needs_less(&self.target.config, &found.config) || may_be_the_remedy) && !has_config_failed {
            config.take().into_iter().for_each(|step| self.plan.push(&mut chain, step));
        }
        if !update.changes.is_empty() {
            chain.join(&making);
            let step = self.worker_step(found, update);
            self.plan.push(&mut chain, step);
        }
        let mut swapped = chain.clone();
        config.into_iter().for_each(|step| self.plan.push(&mut chain, step));
        if let Some(mut step) = resume {
            let reason = "It is to run the new settings. To resume it first, take those out of this edit.";
            let follows_update = self.plan.steps.iter().any(|step| step.call == "UpdateConnector");
            step.because.extend(follows_update.then(|| reason.to_owned()));
            self.plan.push(&mut chain, step);
        }
        self.restart(found, &mut chain);
        self.delete_parts(&replaced, &mut swapped);
        self.delete_parts(&unused, &mut self.first.clone());
        Ok(())
    }

    pub fn pause(&mut self, found: &'a Observed, chain: &mut Chain) {
        if self.target.is_paused && !found.is_paused() && found.failure().is_none() {
            let step = self.switch(found, Call::Pause { arn: found.arn.clone() });
            self.plan.push(chain, step);
        }
    }

    /// Marks a step as an operation of the connector, which is not sent again after this failure.
    fn operation(&self, found: &'a Observed, mut step: Step, failed: Option<&Operation>) -> Step {
        step.delivery.fails_for_good = true;
        step.earlier_failure = failed.map(|failed| retry::earlier_failure(failed, Some(self.retry(found))));
        step
    }

    fn update_step(&self, found: &Observed, title: &str, changes: Vec<Change>, to: Option<Update>) -> Step {
        let is_unchecked = found.is_paused() || self.target.is_paused;
        let call =
            to.map(|to| Call::Update { arn: found.arn.clone(), version: found.version.clone(), to, is_unchecked });
        let step = Step::new(title, "UpdateConnector", Impact::Restart, (&found.arn, is_unchecked), changes);
        let step = if is_unchecked { step.with(UNCHECKED).needing_consent() } else { step.with(RESTARTS_TASKS) };
        step.taking(UPDATE).repeated(Repeat::Versioned).held(self.wait_for_active_cluster()).sending(call)
    }

    fn config_step(&self, found: &'a Observed) -> Option<Step> {
        let (config, current) = (&self.target.config, &found.config);
        let changes = Some(config.changes_from(current, "spec.config")).filter(|changes| !changes.is_empty())?;
        let step = self.update_step(found, "Change the configuration", changes, Some(Update::Config(config.clone())));
        let is_of_broker = |value: &str| references(value).any(|(provider, _)| provider == mqtt::PROVIDER);
        let filled =
            self.wanted.declared.config.iter().flat_map(|all| all.iter()).filter(|(_, value)| is_of_broker(value));
        let mut of_broker = filled.map(|(name, _)| name.as_str()).chain([PASSWORD_VERSION]);
        let changes_login = of_broker.any(|name| config.get(name) != current.get(name));
        let mut step = step.held(self.wait_for_broker().filter(|_| changes_login));
        if self.moves_position(found) {
            step = step.with(STARTS_OVER).needing_consent();
        }
        if topics::carried(config) != topics::carried(current) {
            step.holds.extend(self.wait_for_topics());
        }
        Some(self.operation(found, step, self.config_failure()))
    }

    fn worker_step(&mut self, found: &'a Observed, update: WorkerUpdate) -> Step {
        let WorkerUpdate { changes, plugin, worker, setting } = update;
        let failed = setting.as_ref().and_then(|setting| self.worker_failure(found, setting));
        let cost = Cost::between(found.workers.capacity.unwrap_or_default().billed(), self.target.capacity.billed());
        let mut step = self.update_step(found, "Change the workers", changes, setting.map(Update::Workers));
        step.holds.extend([plugin, worker].into_iter().filter_map(|part| part?.hold));
        let step = self.with_worker_effects(step).costing(cost);
        self.operation(found, step, failed)
    }

    fn switch(&self, found: &'a Observed, call: Call) -> Step {
        let (step, r#type) = match call {
            Call::Pause { .. } => (pause(self.wanted, &found.arn), "PAUSE_CONNECTOR"),
            _ => {
                let changes = vec![Change::new("spec.state", "paused", "running")];
                let step = Step::new("Resume the connector", "ResumeConnector", Impact::None, &found.arn, changes);
                (step, "RESUME_CONNECTOR")
            }
        };
        let failed = failure(&self.seen.operations, |_| true, |past| past.record.r#type == r#type);
        self.operation(found, step.taking(SWITCH).sending(Some(call)), failed)
    }

    fn restart(&mut self, found: &'a Observed, chain: &mut Chain) {
        let value = self.wanted.declared.restart.filter(|_| !self.wanted.header.read_only);
        let Some(request) = value.and_then(|value| Request::open(value, found, &self.seen.operations)) else { return };
        if !request.is_met() {
            if self.target.is_paused {
                return self.plan.notices.push("It is restarted once it is no longer paused.".to_owned());
            }
            request.record().into_iter().for_each(|step| self.plan.push(chain, step));
            let (title, changes) =
                ("Restart the connector", vec![Change::setting(RESTART.field(), request.value.to_string())]);
            let step = Step::new(title, "RestartConnector", Impact::Restart, &found.arn, changes).keeping_aim();
            let step = step.showing(Vec::new()).with(RESTARTS_TASKS).taking(SWITCH).repeated(Repeat::NotIdempotent);
            let step =
                step.held(self.wait_for_active_cluster()).sending(Some(Call::Restart { arn: found.arn.clone() }));
            let failed = failure(request.since, |_| true, |past| past.record.r#type == restart::OPERATION);
            let step = self.operation(found, step, failed);
            self.plan.push(chain, step);
        }
        self.plan.push(chain, request.close());
    }
}

/// Returns the step that pauses a connector. A saved plan knows it by the name, as it can follow a create.
pub fn pause(wanted: &Connector, thing: impl Serialize) -> Step {
    let changes = vec![Change::new("spec.state", "running", "paused")];
    let step = Step::new("Pause the connector", "PauseConnector", Impact::Disconnect, thing, changes);
    step.with(STOPS).revoking().taking(SWITCH).grouped(Grouping::Parts(vec![Key::of(("pause", &wanted.name))]))
}

/// Makes each operation's approval count those before it, so that it lasts through the plan and is then spent.
pub fn number_operations(steps: &mut [Step], past: &[PastOperation]) {
    let before = past.iter().filter(|past| past.outcome == Outcome::Completed).count();
    let operations = steps.iter_mut().filter(|step| step.delivery.fails_for_good);
    operations.zip(before..).for_each(|(step, count)| *step = step.clone().approved_with(count));
}

/// Returns whether the new configuration runs on the present workers, and the present one may not run on the new.
fn needs_less(new: &Properties, present: &Properties) -> bool {
    let (new, present) = (new.needs(), present.needs());
    new.is_subset(&present) && new != present
}
