//! The planner of a topic. It does no I/O.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{
    Action, Cause, Chain, Change, Context, Doomed, Effect, Hold, Impact, Plan, Refusal, Step, Wait,
};
use brokerkeeper_core::resource::Goal;
use serde_json::Value;

use super::configs::{self, Configs, MIN_IN_SYNC};
use super::{Topic, claim, replicas};
use crate::msk::cluster::{self, observation::Reading};
use crate::msk::link::{self, Door, Host};
use crate::msk::partitions::Inside;

const REORDERS_KEYS: Effect = Effect::new(
    "reorders-keys",
    "a key may go to another partition from then on, so its new records can be read before its old ones",
);
const DELETES_RECORDS: Effect = Effect::new("data-loss", "records that are kept now may be deleted within minutes");
/// That of Express brokers and of serverless clusters, which have no other.
const USUAL_FACTOR: u32 = 3;

#[derive(Clone, Default)]
pub struct Observed {
    pub partitions: u32,
    pub factor: u32,
    /// AWS's word for work that has not ended.
    pub transition: Option<String>,
    /// With the defaults. Empty where they were not read.
    pub configs: Configs,
}

pub struct Observation<'a> {
    pub host: Host<'a>,
    pub topic: Option<Observed>,
    pub inside: Reading<Inside>,
}

#[derive(Debug)]
pub struct Call {
    pub door: Door,
    pub is_by_aws: bool,
    pub name: String,
    pub write: Write,
}

#[derive(Debug)]
pub enum Write {
    Create { partitions: u32, factor: u32, configs: Configs },
    Grow(u32),
    Configure(Configs),
    Delete,
}

impl Action for Call {
    fn deletes(&self) -> Option<Doomed> {
        matches!(self.write, Write::Delete).then(|| Doomed::named(&arn_of(&self.door.arn, &self.name)))
    }
}

pub fn arn_of(cluster: &str, name: &str) -> String {
    format!("{}/{name}", cluster.replacen(":cluster/", ":topic/", 1))
}

pub fn has_topic_calls(cluster: &cluster::Observed) -> bool {
    cluster.settings().is_some_and(|settings| settings.kafka_version.is_at_least([3, 6, 0]))
}

pub(super) struct Planner<'a> {
    pub topic: &'a Topic,
    pub seen: &'a Observation<'a>,
    pub context: &'a Context<'a>,
}

pub fn plan(topic: &Topic, seen: &Observation, context: &Context) -> Plan {
    let (planner, mut plan) = (Planner { topic, seen, context }, Plan { busy: seen.host.busy(), ..Plan::default() });
    if let Some((cluster, found)) = seen.host.live().zip(seen.topic.as_ref()) {
        plan.facts.arn = Some(arn_of(&cluster.arn, &topic.name));
        plan.facts.state = Some(found.transition.clone().unwrap_or_else(|| "ACTIVE".to_owned()));
        plan.busy = found.transition.as_ref().map(|state| Wait::new(format!("the topic to leave the state {state}")));
    }
    let result = if context.goal == Goal::Present { planner.keep(&mut plan) } else { planner.remove(&mut plan) };
    plan.refusals.extend(result.err());
    plan
}

impl Planner<'_> {
    fn step(&self, title: &str, call: &'static str, impact: Impact, changes: Vec<Change>, write: Write) -> Step {
        let (Topic { header, name, login, link, .. }, host) = (self.topic, &self.seen.host);
        let is_by_aws = host.live().is_some_and(has_topic_calls);
        let call_of = |door| Call { door, is_by_aws, name: name.clone(), write };
        // A create can follow that of the cluster, which has no ARN yet.
        let arn = host.live().filter(|_| self.seen.topic.is_some()).map(|cluster| &cluster.arn);
        let thing = (self.context.location(header, []), link.name(self.context.peers), arn);
        Step::new(title, call, impact, thing, changes).sending(host.door(login.as_ref()).map(call_of))
    }

    fn check_identity(&self) -> Result<(), Refusal> {
        let Topic { header, link, name, .. } = self.topic;
        self.seen.host.check_is_beside(header, self.context)?;
        link::check_is_alone(header, &link.claimants(self.context.peers, |cluster| claim(name, cluster)))
    }

    fn keep(&self, plan: &mut Plan) -> Result<(), Refusal> {
        self.seen.host.check_named()?;
        self.check_identity()?;
        let hold = self.seen.host.hold(self.context)?;
        let header = &self.topic.header;
        if let Some(former) = header.status_arn.as_ref().filter(|arn| !header.may_claim(arn)) {
            plan.notices.push(format!("A topic cannot be renamed: {former} stays as it is, with its records."));
        }
        match &self.seen.topic {
            _ if plan.busy.is_some() => {}
            None => self.create(plan)?,
            Some(found) => self.update(found, plan)?,
        }
        plan.steps.iter_mut().for_each(|step| step.holds.extend(hold.clone()));
        Ok(())
    }

    /// The brokers that there are, and those that are declared.
    pub(super) fn brokers(&self) -> (Option<u32>, Option<u32>) {
        let now = self.seen.host.cluster.as_ref().and_then(|found| Some(found.settings()?.brokers));
        (now, self.seen.host.manifest.and_then(|cluster| cluster.provisioned()?.number_of_broker_nodes).or(now))
    }

    fn is_express(&self) -> bool {
        let declared = || self.seen.host.manifest?.provisioned()?.broker_node_group_info.instance_type.as_ref();
        let now = self.seen.host.cluster.as_ref().and_then(|found| Some(&found.settings()?.instance_type));
        now.or_else(declared).is_some_and(|name| name.is_express())
    }

    fn check_factor(&self, factor: u32) -> Result<(), Refusal> {
        let refuse = |reason: String, help: &str| Err(Refusal::invalid("spec.replicationFactor", reason, help));
        match self.brokers().1 {
            _ if factor != USUAL_FACTOR && (self.is_express() || self.seen.host.is_serverless()) => refuse(
                "Express brokers and serverless clusters keep three replicas.".into(),
                "Write 3, or leave it out.",
            ),
            Some(brokers) if brokers < factor => {
                refuse(format!("The cluster has only {brokers} brokers."), "Lower it, or add brokers.")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn while_brokers_are_too_few(&self, factor: u32) -> Option<Hold> {
        self.seen
            .host
            .wait(self.context, "to have enough brokers")
            .filter(|_| self.brokers().0.is_some_and(|now| now < factor))
    }

    fn create(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let Topic { header, name, partitions, factor, configs, .. } = self.topic;
        ownership::check_may_create(header)?;
        let partitions = partitions.unwrap_or(1);
        let factor = factor.unwrap_or(self.brokers().1.map_or(USUAL_FACTOR, |brokers| brokers.min(USUAL_FACTOR)));
        self.check_factor(factor)?;
        check_min_in_sync(configs, factor)?;
        let configs: Configs =
            configs.iter().map(|(name, value)| (name.clone(), configs::plain(name, value))).collect();
        let fields = [
            ("name", name.as_str().into()),
            ("partitions", partitions.into()),
            ("replicationFactor", Value::from(factor)),
        ];
        let fields = fields.into_iter().map(|(field, value)| Change::new(format!("spec.{field}"), Value::Null, value));
        let changes = fields.chain(configs.iter().map(|(name, value)| config_change(name, None, value))).collect();
        let step = self.step(
            "Create the topic",
            "CreateTopic",
            Impact::None,
            changes,
            Write::Create { partitions, factor, configs },
        );
        plan.steps.push(step.creating().held(self.while_brokers_are_too_few(factor)));
        plan.steps.extend(replicas::steps(self, None)?);
        Ok(())
    }

    fn update(&self, found: &Observed, plan: &mut Plan) -> Result<(), Refusal> {
        let Topic { partitions, factor, configs, .. } = self.topic;
        if let Some(fewer) = partitions.filter(|count| *count < found.partitions) {
            let reason = format!(
                "The topic has {}, the manifest has {fewer}, and Kafka takes no partition away.",
                found.partitions
            );
            return Err(Refusal::new(
                Cause::Immutable,
                "spec.partitions",
                reason,
                format!("Write {}.", found.partitions),
            ));
        }
        let in_the_end: Configs = found.configs.clone().into_iter().chain(configs.clone()).collect();
        let [least_before, least] = [&found.configs, &in_the_end].map(|configs| configs::number(configs, MIN_IN_SYNC));
        let final_factor = factor.unwrap_or(found.factor);
        if final_factor != found.factor {
            self.check_factor(final_factor)?;
        }
        if least != least_before || final_factor < found.factor {
            check_min_in_sync(&in_the_end, final_factor)?;
        }
        let (mut replicated, [mut harmless, lossy]) = (Chain::default(), self.config_steps(found));
        // What cannot be undone does not go ahead of a config that AWS may reject.
        let is_doubtful = configs.keys().any(|name| !configs::is_known(name) && !found.configs.contains_key(name));
        let doubtful = harmless.as_ref().filter(|_| is_doubtful).map(|step| step.key);
        // The minimum never exceeds the replicas: it is lowered before they go, and raised after they are added.
        let replica_steps = replicas::steps(self, *factor)?;
        harmless.take_if(|_| least < least_before).into_iter().for_each(|step| plan.push(&mut replicated, step));
        let lowered = plan.steps.last().map(|step| step.key);
        for mut step in replica_steps {
            step.also_needs(lowered.filter(|_| step.impact == Impact::Restart));
            replicated.add(&step);
            plan.steps.push(step);
        }
        let mut configured = if least > least_before { replicated.clone() } else { Chain::default() };
        plan.steps.extend(harmless.map(|step| configured.link(step)));
        plan.steps.extend(lossy.map(|step| Chain::default().link(step)));
        if let Some(more) = partitions.filter(|count| *count > found.partitions) {
            let changes = vec![Change::new("spec.partitions", found.partitions, more)];
            let step = self.step("Add partitions", "UpdateTopic", Impact::None, changes, Write::Grow(more));
            plan.push(&mut replicated, step.with(REORDERS_KEYS).irreversible());
        }
        plan.steps.iter_mut().filter(|step| !step.can_be_undone).for_each(|step| step.also_needs(doubtful));
        Ok(())
    }

    /// What loses data is a step of its own, so that its hold keeps nothing else back.
    fn config_steps(&self, found: &Observed) -> [Option<Step>; 2] {
        let current = |name: &str| found.configs.get(name).map(|value| configs::plain(name, value));
        let wanted = self.topic.configs.iter().map(|(name, value)| (name.clone(), configs::plain(name, value)));
        let (differing, same): (Configs, Configs) =
            wanted.partition(|(name, value)| current(name).as_ref() != Some(value));
        let (lossy, harmless): (Configs, Configs) =
            differing.into_iter().partition(|(name, value)| configs::loses_data(name, current(name).as_deref(), value));
        let is_by_aws = self.seen.host.live().is_some_and(has_topic_calls);
        let repeated = if is_by_aws {
            configs::to_repeat(&found.configs, self.is_express()).into_iter().chain(same).collect()
        } else {
            Configs::new()
        };
        let step = |title: &str, impact: Impact, changed: Configs| {
            let changes = changed.iter().map(|(name, value)| config_change(name, current(name), value)).collect();
            let is_due = !changed.is_empty();
            let write = Write::Configure(repeated.clone().into_iter().chain(changed).collect());
            // It repeats the other configs, which a stale read would set back.
            let step = Step { confirm_after_lag: is_by_aws, ..self.step(title, "UpdateTopic", impact, changes, write) };
            is_due.then_some(step)
        };
        let lossy =
            step("Keep fewer records", Impact::DataLoss, lossy).map(|step| step.with(DELETES_RECORDS).irreversible());
        [step("Change the configs", Impact::None, harmless), lossy]
    }

    fn remove(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let (Topic { header, name, is_guarded, .. }, host) = (self.topic, &self.seen.host);
        if !header.retain && (header.status_arn.is_some() || !self.context.is_operator) {
            host.check_named()?;
        }
        self.check_identity()?;
        let Some(cluster) = host.live().filter(|_| self.seen.topic.is_some() || plan.busy.is_some()) else {
            return Ok(());
        };
        let arn = plan.facts.arn.insert(arn_of(&cluster.arn, name)).clone();
        if host.is_leaving(self.context) && *is_guarded {
            let field =
                if header.protected { Annotation::DELETION_PROTECTION } else { Annotation::DELETION_POLICY }.field();
            let help = "Remove this annotation, or leave the cluster out of the delete.";
            return Err(Refusal::new(
                Cause::Guarded,
                field,
                "The topic is to be kept, and would be lost with its cluster.",
                help,
            ));
        }
        if header.retain && !is_guarded {
            let fate = if host.is_leaving(self.context) {
                "goes with its cluster".to_owned()
            } else {
                format!("stays, since its manifest lacks {}: delete", Annotation::DELETION_POLICY.key)
            };
            plan.notices.push(format!("The topic {fate}."));
            plan.busy = None;
            return Ok(());
        }
        let mut steps = if plan.busy.is_none() { replicas::steps(self, None)? } else { Vec::new() };
        let step = self.step(
            "Delete the topic",
            "DeleteTopic",
            Impact::DataLoss,
            vec![Change::new("arn", arn, Value::Null)],
            Write::Delete,
        );
        steps.extend(
            self.seen
                .topic
                .as_ref()
                .filter(|found| found.transition.as_deref() != Some("DELETING"))
                .map(|_| step.with(Effect::DATA_LOSS).irreversible()),
        );
        *plan = ownership::plan_delete(std::mem::take(plan), None, header, self.context, |plan| Plan { steps, ..plan });
        Ok(())
    }
}

fn config_change(name: &str, from: Option<String>, to: &str) -> Change {
    Change::new(format!("spec.configs.{name}"), from, to)
}

fn check_min_in_sync(configs: &Configs, factor: u32) -> Result<(), Refusal> {
    let Some(least) = configs::number(configs, MIN_IN_SYNC).filter(|least| *least > factor.into()) else {
        return Ok(());
    };
    let reason = format!(
        "{MIN_IN_SYNC} would be {least} with a replicationFactor of {factor}, so no acks=all write would succeed."
    );
    Err(Refusal::invalid(
        "spec.replicationFactor",
        reason,
        format!("Raise it, or write a lower {MIN_IN_SYNC} in spec.configs."),
    ))
}
