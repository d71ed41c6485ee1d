//! What the steps of a connector share, and the steps for its parts.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::plan::{
    Cause, Chain, Change, Context, Effect, Estimate, Hold, Impact, Plan, Refusal, Standing, State, Step,
};
use brokerkeeper_core::resource::ResourceId;

use super::calls::Call;
use super::observation::{Observation, Observed};
use super::parts::{self, File, Mark, Part, Revision, Sort};
use super::properties::{CONVERTERS, OFFSETS_TOPIC};
use super::resource::{Connector, Plugin};
use super::target::Target;
use crate::msk::optional_read::OptionalRead;
use crate::msk::retry::Retry;

const COPY_PLUGIN: Estimate = Estimate::minutes(1);
pub const STARTS_OVER: Effect =
    Effect::new("loses-position", "its position is left behind, so it may skip records or deliver them again");
const CHANGES_FORMAT: Effect =
    Effect::new("changes-format", "records get another format, which their readers must know");
/// Kafka Connect or Debezium look for the position under the values of these properties.
const POSITION_KEYS: [&str; 4] =
    ["offsets.storage.topic", "consumer.override.group.id", "topic.prefix", "database.server.name"];

pub struct Planner<'a> {
    pub wanted: &'a Connector,
    pub target: Target,
    pub seen: &'a Observation<'a>,
    pub context: &'a Context<'a>,
    pub plan: &'a mut Plan,
    /// These steps store the owner and the guards, and every other step needs them.
    pub first: Chain,
}

/// A part that the connector is to run.
pub struct Needed {
    pub name: String,
    /// The revision is `None` until the part is ACTIVE.
    pub revision: Option<Revision>,
    pub hold: Option<Hold>,
}

impl Needed {
    pub fn existing(part: &Part) -> Self {
        let hold = Hold::Pending(format!("the {} {} to leave the state {}", part.sort, part.name, part.state));
        let is_active = part.state == "ACTIVE";
        Self {
            name: part.name.clone(),
            revision: is_active.then(|| part.revision()),
            hold: (!is_active).then_some(hold),
        }
    }
}

pub fn delete_part(part: &Part) -> Step {
    let call = if part.sort == Sort::Plugin { "DeleteCustomPlugin" } else { "DeleteWorkerConfiguration" };
    let (title, changes) = (format!("Delete an unused {}", part.sort), vec![Change::removing("name", &*part.name)]);
    let step = Step::new(title, call, Impact::None, &part.arn, changes).aiming_at_itself();
    step.sending(Some(Call::DeletePart { sort: part.sort, arn: part.arn.clone() }))
}

/// Returns the parts that were made for the connector, and that no other connector runs.
pub fn own_parts<'a>(name: &'a str, seen: &'a Observation) -> impl Iterator<Item = &'a Part> {
    let is_free = |part: &Part| part.state != "DELETING" && !seen.shared_parts.contains(&part.arn);
    seen.parts.iter().filter(move |part| part.is_for(name) && is_free(part))
}

impl<'a> Planner<'a> {
    pub fn retry(&self, found: &'a Observed) -> Retry<'a> {
        let operations = self.seen.operations.iter().map(|past| &past.record).collect();
        Retry { header: &self.wanted.header, arn: &found.arn, tags: &found.tags, operations }
    }

    fn mark(&self) -> Mark {
        let (header, owner) = (&self.wanted.header, self.context.owner.to_owned());
        let retry = header.retry.map(|value| value.to_string());
        Mark { connector: self.wanted.name.clone(), owner, resource: header.id.path(), retry }
    }

    pub fn running_plugin(&self) -> Option<&'a Part> {
        self.seen.part(&self.seen.connector.as_ref()?.workers.plugin.as_ref()?.arn)
    }

    /// Returns whether the connector already runs the plugin that the manifest names.
    pub fn runs_the_plugin(&mut self) -> bool {
        let running = self.running_plugin();
        match (&self.wanted.declared.plugin, running, self.seen.object.value()) {
            (None, ..) => true,
            (Some(Plugin::Arn(arn)), Some(part), _) => part.arn == *arn,
            (Some(Plugin::InS3(file)), Some(part), Some(Some(object))) => part.has(file, object, &self.wanted.name),
            (Some(Plugin::InS3(file)), Some(part), Some(None)) if part.is_from(file) => {
                self.plan.notices.push(format!("{file} is gone. The connector goes on with the copy that AWS has."));
                true
            }
            _ => false,
        }
    }

    /// Returns the declared plugin, and adds to the chain the step that makes it, if one is needed.
    pub fn plugin(&mut self, chain: &mut Chain) -> Result<Needed, Refusal> {
        match &self.wanted.declared.plugin {
            Some(Plugin::InS3(file)) => self.copy_of(file, chain),
            declared => {
                let part = declared.as_ref().and_then(|arn| self.seen.part(&arn.to_string()));
                let part = part.filter(|part| ["ACTIVE", "CREATING"].contains(&part.state.as_str()));
                let help = "Check its ARN and its state, or write the file in S3.";
                part.map(Needed::existing).ok_or(Refusal::invalid("spec.plugin", "No such plugin is ACTIVE.", help))
            }
        }
    }

    /// Returns the copy of a file that has been removed from S3 in the middle of a replacement.
    fn copy_left_of(&self, file: &File) -> Option<&'a Part> {
        let is_gone = self.seen.connector.is_none() && matches!(self.seen.object.value(), Some(None));
        let copies = self.seen.parts.iter().filter(|part| is_gone && part.is_for(&self.wanted.name));
        copies.filter(|part| part.is_from(file) && part.state == "ACTIVE").max_by_key(|part| part.created)
    }

    fn copy_of(&mut self, file: &File, chain: &mut Chain) -> Result<Needed, Refusal> {
        if let Some(copy) = self.copy_left_of(file) {
            return Ok(Needed::existing(copy));
        }
        let object = match &self.seen.object {
            OptionalRead::Made(object) => object.as_ref().as_ref().ok_or_else(|| {
                Refusal::invalid("spec.plugin", format!("{file} does not exist."), "Check the path, or upload it.")
            })?,
            unread => {
                let reason = format!("{file} cannot be read. {}", unread.why_skipped().unwrap_or_default());
                let help = "Check the path, that the bucket is in this region, and that s3:GetObject is allowed on it.";
                return Err(Refusal::invalid("spec.plugin", reason, help));
            }
        };
        let (name, mark) = (parts::name_for(&self.wanted.name, &object.etag), self.mark());
        let failed = match self.named(Sort::Plugin, &name) {
            Some(part) if part.state == "CREATE_FAILED" => Some(part),
            Some(part) => return Ok(Needed::existing(part)),
            None => None,
        };
        if let Some(part) = failed {
            if mark.retry.is_none() || part.mark.as_ref().is_some_and(|made| made.retry == mark.retry) {
                let said = self.seen.plugin_failures.get(&part.arn).map_or("It gives no reason.", String::as_str);
                let help =
                    format!("Upload another file, or give the annotation {} a new value.", Annotation::RETRY.key);
                let reason = format!("AWS could not make a plugin of {file}. {said}");
                return Err(Refusal::new(Cause::Broken, "spec.plugin", reason, help));
            }
            self.plan.push(chain, delete_part(part));
        }
        let changes = vec![Change::setting("name", &*name), Change::setting("spec.plugin", file.to_string())];
        // The version is pinned, so that the plugin has the content that it is named after.
        let file = File { version: object.version.clone(), ..file.clone() };
        let call = Call::CreatePlugin { name: name.clone(), mark, file };
        Ok(self.make(name, ("Copy the plugin from S3", "CreateCustomPlugin"), changes, call, chain))
    }

    /// Returns the worker configuration of the target, and adds to the chain the step that makes it, if one is needed.
    pub fn worker(&mut self, chain: &mut Chain) -> Needed {
        let properties = self.target.worker.clone();
        let name = parts::name_for(&self.wanted.name, properties.without_secrets());
        if let Some(part) = self.named(Sort::Worker, &name) {
            return Needed::existing(part);
        }
        let changes =
            vec![Change::setting("name", &*name), Change::setting(OFFSETS_TOPIC, properties.value(OFFSETS_TOPIC))];
        let left = &self.seen.left_offsets;
        let starts_over = !left.is_empty() && !left.contains(properties.value(OFFSETS_TOPIC));
        let call = Call::CreateWorker { name: name.clone(), mark: self.mark(), properties };
        let needed =
            self.make(name, ("Store a worker configuration", "CreateWorkerConfiguration"), changes, call, chain);
        // Once this part exists, nothing shows that the connector had another offsets topic, so this step asks.
        if let Some(step) = self.plan.steps.pop_if(|_| starts_over) {
            self.plan
                .steps
                .push(step.with(Effect { of: left.iter().cloned().collect(), ..STARTS_OVER }).needing_consent());
        }
        needed
    }

    fn named(&self, sort: Sort, name: &str) -> Option<&'a Part> {
        self.seen.parts.iter().find(|part| part.sort == sort && part.name == name)
    }

    fn make(
        &mut self,
        name: String,
        (title, action): (&str, &'static str),
        changes: Vec<Change>,
        call: Call,
        chain: &mut Chain,
    ) -> Needed {
        let estimate = if matches!(call, Call::CreatePlugin { .. }) { COPY_PLUGIN } else { Estimate::ONE_CALL };
        let step = Step::new(title, action, Impact::None, self.context.location(&self.wanted.header, []), changes);
        self.plan.push(chain, step.taking(estimate).sending(Some(call)));
        Needed { name, revision: None, hold: None }
    }

    /// Returns the parts of ours that are not among those named, as those that it runs and those that it does not.
    pub fn unneeded(&self, needed: &[Option<&Needed>; 2]) -> (Vec<&'a Part>, Vec<&'a Part>) {
        let running = Vec::from_iter(self.seen.connector.iter().flat_map(|found| found.workers.parts()));
        let is_needed = |part: &Part| match needed[usize::from(part.sort == Sort::Worker)] {
            Some(needed) => needed.name == part.name,
            None => running.contains(&&part.arn),
        };
        // AWS does not delete a plugin that it is still making.
        let unneeded = own_parts(&self.wanted.name, self.seen).filter(|part| !is_needed(part));
        unneeded.filter(|part| part.state != "CREATING").partition(|part| running.contains(&&part.arn))
    }

    pub fn delete_parts(&mut self, parts: &[&Part], chain: &mut Chain) {
        parts.iter().for_each(|part| self.plan.push(chain, delete_part(part)));
    }

    /// Makes a step that changes the workers' properties wait for a yes, if it does harm that the edit does not spell out.
    pub fn with_worker_effects(&mut self, mut step: Step) -> Step {
        let current = self.seen.current_worker();
        let differs = |name: &str| current.value(name) != self.target.worker.value(name);
        let is_left_out = |name: &str| self.wanted.declared.worker.as_ref().is_none_or(|all| !all.contains_key(name));
        if differs(OFFSETS_TOPIC) {
            step = step.with(STARTS_OVER).needing_consent();
            let topic = current.value(OFFSETS_TOPIC);
            self.plan.notices.push(format!("To keep its position, write {OFFSETS_TOPIC}: {topic} under spec.worker."));
        }
        step.gating.needs_consent |= CONVERTERS.iter().any(|name| differs(name) && is_left_out(name));
        step.effects.extend(CONVERTERS.into_iter().any(differs).then_some(CHANGES_FORMAT));
        step
    }

    /// Returns whether the new configuration looks for its position somewhere else.
    pub fn moves_position(&self, found: &Observed) -> bool {
        POSITION_KEYS.iter().any(|name| found.config.value(name) != self.target.config.value(name))
    }

    pub fn wait_until_applied(&self, id: &ResourceId) -> Option<Hold> {
        let is_behind = self.context.standing(id).is_some_and(|standing| standing != Standing::Settled(State::InSync));
        is_behind.then(|| self.context.wait_on(id, "to be in sync"))
    }

    /// Returns the hold on a step that gives the connector the MQTT broker's address and login.
    pub fn wait_for_broker(&self) -> Option<Hold> {
        let (id, login) = (&self.wanted.declared.mqtt.as_ref()?.broker, &self.seen.broker);
        let is_unknown = login.address.is_none() || login.password_version.is_none();
        self.wait_until_applied(id).or(is_unknown.then(|| Hold::Pending(format!("AWS to show the address of {id}"))))
    }

    /// Returns the holds on a step whose tasks need these topics. A task that starts without its topic fails.
    pub fn wait_for_topics(&self) -> Vec<Hold> {
        self.wanted.topic_manifests(self.context.peers).iter().filter_map(|id| self.wait_until_applied(id)).collect()
    }

    /// Returns the hold on a step that stops the workers, which may not start again while their brokers restart.
    pub fn wait_for_active_cluster(&self) -> Option<Hold> {
        self.seen.host.busy().map(|wait| Hold::Pending(wait.reason))
    }
}
