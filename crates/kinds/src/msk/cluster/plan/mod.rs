//! The planner of a cluster. It does no I/O.

pub(super) mod access;
pub mod autoscaling;
pub mod contents;
pub(super) mod cost;
pub(super) mod effects;
pub mod express;
pub(super) mod health;
pub(super) mod keys;
pub(super) mod moves;
pub(super) mod notices;
pub mod past;
mod reshape;
pub mod security_groups;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use brokerkeeper_core::ownership::{self, TagChanges, Tags};
use brokerkeeper_core::plan::{Cause, Chain, Change, Context, Effect, Health, Hold, Impact, Key, Plan, Refusal, Step};
use brokerkeeper_core::resource::Goal;
use brokerkeeper_core::text::joined;
use serde_json::{Value, json};

use super::manifest::findings::Findings;
use super::manifest::spec::ProvisionedSpec;
use super::manifest::{serverless, target};
use super::model::calls::{Call, NewCluster};
use super::model::fields;
use super::model::observed::Shape;
use super::model::settings::{Part, Settings};
use super::order::cut_over::CUT_OVER;
use super::order::rules::{self, Transition};
use super::order::updates::{Stage, Updates};
use super::order::{doubts, lockdown};
use super::{Cluster, Form, KIND, Observation, Observed};
use crate::msk::life_cycle::{LifeCycle, Tagged, Task};
use crate::msk::state_tags::StateTag;
use crate::msk::{names, network, tags};
use express::Course;
use moves::Job;
use security_groups::SecurityGroups;

pub fn plan(cluster: &Cluster, seen: &Observation, context: &Context) -> Plan {
    let mut plan = plan_steps(cluster, seen, context);
    if !plan.refusals.is_empty() {
        // A refused plan has no step to carry an earlier failure, so the facts do, to keep the fleet holding it.
        let failed = seen.operations.first().and_then(|newest| newest.failed_to_reach.as_deref());
        let current = seen.cluster.as_deref().and_then(Observed::settings);
        let changes = current.zip(failed).map(|(now, failed)| keys::content(now, failed, seen));
        plan.facts.failed_to_set = keys::values(&changes.unwrap_or_default());
    }
    plan
}

fn plan_steps(cluster: &Cluster, seen: &Observation, context: &Context) -> Plan {
    let mut plan = Plan { facts: seen.facts(context), busy: seen.busy(), ..Plan::default() };
    if let Some(refusal) = wrong_identity(cluster, seen) {
        return plan.refused(refusal);
    }
    let for_status = seen.cluster.as_ref().filter(|_| context.is_operator);
    plan.facts.ack_status = for_status.map(|found| ack_status(cluster, found).into());
    let planner = Planner { cluster, seen, context };
    let life_cycle = LifeCycle { header: &cluster.header, tags: &cluster.tags, context };
    let mut plan = life_cycle.plan(plan, seen.cluster.as_deref(), |task, plan| match task {
        Task::Create => planner.create(plan),
        Task::Update(found) => planner.update(found, plan),
        Task::Delete(found) => planner.delete(found, plan),
    });
    let is_left_alone = if context.goal == Goal::Present { cluster.header.read_only } else { !plan.may_delete };
    let ours = seen
        .cluster
        .as_deref()
        .filter(|found| found.tags.get(ownership::OWNER).is_some_and(|owner| owner == context.owner));
    plan.notices.extend(ours.filter(|_| is_left_alone).and_then(moves::left_behind));
    if context.goal != Goal::Present {
        return plan;
    }
    if !plan.refusals.is_empty()
        && let Some(job) = Job::new(cluster, seen, context, &[])
    {
        job.finish_batch_before_refusing(&mut plan);
    }
    if plan.facts.health == Health::Well {
        plan.facts.health = health::of_brokers(&cluster.handling, seen);
    }
    if let Some(found) = &seen.cluster {
        contents::clear_throttles(cluster, found, seen, context, &mut plan);
    }
    plan
}

impl Tagged for Observed {
    fn arn_and_tags(&self) -> (&str, &Tags) {
        (&self.arn, &self.tags)
    }

    fn broken(&self) -> Option<Refusal> {
        let reason = format!("The cluster is FAILED, and takes no update. AWS says: {}", self.failure.as_ref()?);
        Some(Refusal::new(Cause::Broken, "status.state", reason, "Delete it, fix the cause, and sync again."))
    }
}

/// Returns the fields of ACK's status that are specific to this kind.
fn ack_status(cluster: &Cluster, found: &Observed) -> Value {
    let [plain, tls] = &found.zookeeper;
    match &found.shape {
        _ if cluster.header.id.kind == KIND.name => {
            json!({"zookeeperConnectString": plain, "zookeeperConnectStringTLS": tls})
        }
        Shape::Serverless(_) => json!({"type": "SERVERLESS"}),
        Shape::Provisioned(_) => json!({"type": "PROVISIONED"}),
        Shape::Unknown => json!({}),
    }
}

fn wrong_identity(cluster: &Cluster, seen: &Observation) -> Option<Refusal> {
    if let Some(old_name) = &seen.renamed_from {
        let reason = format!("This manifest made the cluster {old_name}, and a cluster cannot be renamed.");
        let help = format!("Write {old_name} again. For a second cluster, change metadata.name too. {CUT_OVER}");
        return Some(Refusal::invalid("spec.name", reason, help));
    }
    let (named, found) = (cluster.header.adopts_arn.as_ref()?, &seen.cluster.as_ref()?.arn);
    let is_made_anew = seen.cluster.as_ref()?.tags.get(ownership::RESOURCE) == Some(&cluster.header.id.path());
    let reason = format!("The cluster of this name is {found}, not {named}.");
    (named != found && !is_made_anew).then(|| Refusal::invalid("spec.name", reason, "Correct the adoption annotation."))
}

struct Planner<'a> {
    cluster: &'a Cluster,
    seen: &'a Observation,
    context: &'a Context<'a>,
}

impl Planner<'_> {
    fn delete(&self, found: &Observed, plan: &mut Plan) -> Result<(), Refusal> {
        let Self { cluster, seen, context } = *self;
        if found.state == "DELETING" {
            return Ok(());
        }
        contents::check_delete(cluster, seen, context)?;
        let call = Call::Delete { arn: found.arn.clone(), version: found.version.clone() };
        let changes = vec![Change::removing("arn", found.arn.as_str())];
        let step = Step::new("Delete the cluster", "DeleteCluster", Impact::DataLoss, &found.arn, changes);
        let step = step.taking(past::DELETE).costing(cost::of_delete(&found.shape));
        let step = contents::lost_in_delete(seen).into_iter().fold(step.with(Effect::DATA_LOSS), Step::with);
        plan.steps = vec![step.irreversible().sending(Some(call))];
        autoscaling::precede_delete(cluster, found, seen, plan);
        let unlisted = context.wait_while_unlisted(|_, home| home.needs_a_cluster());
        plan.steps.iter_mut().for_each(|step| step.holds.extend(unlisted.clone()));
        Ok(())
    }

    /// Returns a key for the cluster that is the same before the create as after it.
    fn location(&self) -> Key {
        let Self { cluster, seen, context } = *self;
        let placements = match (&cluster.form, seen.cluster.as_ref().map(|found| &found.shape)) {
            (_, Some(Shape::Serverless(vpcs))) => vpcs.clone(),
            (_, Some(Shape::Provisioned(settings))) => vec![settings.fixed.placement.clone()],
            (Form::Serverless(spec), _) => serverless::placements(spec),
            _ => cluster.start_and_target(seen).map(|(_, target)| target.fixed.placement).into_iter().collect(),
        };
        context.location(&cluster.header, placements.iter().flat_map(|vpc| &vpc.subnets).collect::<BTreeSet<_>>())
    }

    /// Adds the refusals and notices that do not depend on comparing the fields.
    fn check_inputs(&self, plan: &mut Plan) {
        let Self { cluster, seen, .. } = *self;
        plan.refusals.extend(cluster.unresolved.iter().cloned().map(names::unresolved));
        plan.refusals.extend(seen.configuration_refusal.clone());
        notices::of_any_cluster(cluster, seen, plan);
        plan.notices.extend(health::notices(seen));
        if let Some(error) = &seen.unread_operations {
            plan.notices.push(format!("An update that has only just begun would not show. {error}"));
        }
        if let Some(error) = &seen.unchecked_routes {
            plan.notices.push(network::unchecked("The subnets' routes were", error));
        }
    }

    fn create(&self, plan: &mut Plan) -> Result<(), Refusal> {
        let Self { cluster, seen, context } = *self;
        self.check_inputs(plan);
        if !plan.refusals.is_empty() {
            return Ok(());
        }
        contents::check_create(cluster, context)?;
        let mut changes = vec![Change::setting("spec.name", cluster.name.as_str())];
        let (new, first, updates) = match &cluster.form {
            Form::Provisioned { spec, prefix } => {
                let (first, updates) = self.provision(spec, &mut Findings { prefix, plan });
                changes.extend(
                    fields::in_use(&first).map(|field| Change::setting(format!("{prefix}{}", field.path), field.value)),
                );
                (NewCluster::Provisioned(Box::new(first.clone())), first, updates)
            }
            Form::Serverless(spec) => {
                let vpcs = serverless::check_new(spec, &seen.networks, plan);
                changes.push(serverless::change(&[], &vpcs));
                (NewCluster::Serverless(vpcs), Settings::default(), Vec::new())
            }
            Form::Either => {
                return Err(Refusal::invalid("spec", "It has neither provisioned nor serverless.", "Add one."));
            }
        };
        for (key, value) in &cluster.tags {
            changes.push(Change::setting(format!("spec.tags.{key}"), value.as_str()));
        }
        let mut tags = ownership::wanted_tags(&cluster.tags, &cluster.header, context.owner);
        tags.extend(StateTag::HadPolicy.entry(&tags, "true").filter(|_| matches!(cluster.policy, Some(Some(_)))));
        // A new cluster has nothing to retry or to rebalance, so those annotations count as used.
        let retry = cluster.header.retry.filter(|_| ownership::has_room_for(ownership::RETRIED, &tags));
        tags.extend(retry.map(|value| (ownership::RETRIED.to_owned(), crate::msk::retry::record(value, None))));
        let rebalanced = cluster.handling.rebalance.map(|value| format!("{value} 0"));
        tags.extend(rebalanced.and_then(|value| StateTag::Rebalanced.entry(&tags, &value)));
        let call = Call::Create { name: cluster.name.clone(), tags, new };
        let content = match &cluster.form {
            Form::Provisioned { .. } => keys::content(&Settings::default(), &first, seen),
            _ => changes.clone(),
        };
        let step = Step::new("Create the cluster", "CreateClusterV2", Impact::None, self.location(), content);
        let step = step.taking(past::CREATE).costing(cost::of_create(cluster.provisioned().map(|_| &first)));
        let mut created = Chain::default();
        plan.push(&mut created, step.creating().showing(changes).held(seen.followed_hold(context)).sending(Some(call)));
        self.arrange(&first, updates, &created, plan);
        for step in &mut plan.steps[1..] {
            step.because.insert(0, "AWS does not take this as part of a create.".to_owned());
        }
        Ok(())
    }

    /// Returns the settings for the create call, and the updates for what a create cannot set.
    fn provision(&self, spec: &ProvisionedSpec, findings: &mut Findings) -> (Settings, Vec<Stage>) {
        let Self { cluster, seen, context } = *self;
        let target = target::of_new_cluster(spec, seen.followed_revision(), findings);
        target::note_what_is_left_on(spec, cluster.follows.is_some(), &target, findings);
        for invariant in rules::broken(None, &target, &seen.knowledge) {
            findings.refuse(
                invariant.field,
                format!("{}.", invariant.text),
                "Give this field a value that meets the rule.",
            );
        }
        notices::of_target(&target, seen, findings);
        notices::of_new_cluster(&target, seen, findings);
        let doubtful = doubts::note(&Settings::default(), &target, &seen.knowledge, findings);
        let offered = &seen.versions.offered;
        if !offered.is_empty() && !offered.contains(&target.kafka_version) {
            findings.refuse(
                fields::KAFKA_VERSION,
                format!("AWS has no Kafka {}.", target.kafka_version),
                format!("It has {}.", joined(offered)),
            );
        }
        for network in &seen.networks {
            let field = |name: &str| format!("{}{name}", findings.prefix);
            target.fixed.placement.check(
                network,
                &field(fields::SUBNETS),
                &field(fields::SECURITY_GROUPS),
                findings.plan,
            );
        }
        let mut first = Settings {
            public_access: Default::default(),
            multi_vpc: Default::default(),
            network_type: Default::default(),
            ..target.clone()
        };
        let whole =
            Transition { before: &Settings::default(), after: &target, target: &target, knowledge: &seen.knowledge };
        lockdown::refuse_if_nobody_could_write_acls(cluster, whole, context, findings);
        if !seen.knowledge.has_named_listeners(&first)
            || lockdown::would_start_locked(cluster, &first, &seen.knowledge, context)
        {
            first.configuration = None;
        }
        if !findings.plan.refusals.is_empty() {
            return (first, Vec::new());
        }
        let updates = self.stages(&first, &target, &doubtful, findings);
        (first, updates)
    }

    fn stages(&self, start: &Settings, target: &Settings, doubtful: &[Part], findings: &mut Findings) -> Vec<Stage> {
        let Self { cluster: Cluster { header, handling, .. }, seen, context } = *self;
        Updates { header, handling, seen, context, location: self.location(), start, target, doubtful }.steps(findings)
    }

    fn update(&self, found: &Observed, plan: &mut Plan) -> Result<(), Refusal> {
        let Self { cluster, seen, context } = *self;
        if found.state == "DELETING" {
            let notice = "The cluster is being deleted. Since it is still declared, a new and empty one follows.";
            plan.notices.push(notice.to_owned());
            return Ok(());
        }
        self.check_inputs(plan);
        let (blank, course) = (Settings::default(), Course::of(cluster, found));
        let (start, mut updates) = match (&cluster.form, &found.shape) {
            _ if !plan.refusals.is_empty() => return Ok(()),
            (Form::Provisioned { spec, prefix }, Shape::Provisioned(start)) => {
                (&**start, self.reshape(spec, found, start, &mut Findings { prefix, plan }))
            }
            (Form::Serverless(spec), Shape::Serverless(vpcs)) => {
                serverless::compare(spec, vpcs, plan);
                (&blank, Vec::new())
            }
            (Form::Either, Shape::Provisioned(start)) => (&**start, Vec::new()),
            (Form::Either, _) => (&blank, Vec::new()),
            (_, Shape::Unknown) if plan.busy.is_some() => return Ok(()),
            (_, shape) => {
                let reason = format!("The cluster in AWS is {shape}, which is not what the manifest declares.");
                return Err(Refusal::invalid("spec", reason, "Choose another name, or correct the manifest."));
            }
        };
        let tag_changes = TagChanges::between(&found.tags, &cluster.tags, &cluster.header, context.owner)?;
        let mut tagged = Chain::default();
        let tag_steps = tags::steps(&found.arn, &found.tags, &tag_changes, &mut tagged);
        let (mut first, last_steps) = if tag_changes.is_urgent() {
            plan.steps.extend(tag_steps);
            (tagged, Vec::new())
        } else {
            (Chain::default(), tag_steps)
        };
        let retry = seen.retry(&cluster.header).map_or(Ok(None), |retry| retry.step())?;
        retry.into_iter().for_each(|step| plan.push(&mut first, step));
        let mark = if cluster.header.read_only { None } else { express::mark(course, found, &mut first)? };
        plan.steps.extend(mark);
        // AWS itself moves the partitions to Express brokers, so our own moves end before those are added.
        let own = updates.iter().take_while(|stage| !stage.after.instance_type.is_mixed()).count();
        // A topic's change of factor waits for those moves, so none is recorded while the migration waits for a topic.
        let is_waiting = course == Some(Course::Start)
            && !moves::has_moves(found)
            && updates.first().is_some_and(|next| next.step.holds.iter().any(Hold::is_lasting));
        let job =
            Job::new(cluster, seen, context, &updates[..own]).filter(|_| !found.has_mixed_brokers() && !is_waiting);
        if let (Form::Provisioned { prefix, .. }, Some(start)) = (&cluster.form, found.settings()) {
            let groups = SecurityGroups { cluster, found, seen, start, prefix };
            groups.plan(&mut first, &mut Findings { prefix, plan })?;
            updates = groups.follow_new_brokers(updates);
        }
        let operations_start = plan.steps.len();
        self.arrange(start, updates, &first, plan);
        if let Some(job) = job.filter(|_| plan.refusals.is_empty()) {
            job.check()?;
            job.weave(plan, operations_start, &first);
        }
        plan.steps.extend(last_steps);
        if course == Some(Course::Wait) && plan.steps.is_empty() {
            plan.busy.get_or_insert(express::wait(start));
        }
        Ok(())
    }

    /// Adds the operations, the secrets as soon as SCRAM is on, the policy and autoscaling. All depend on `first`.
    fn arrange(&self, start: &Settings, updates: Vec<Stage>, first: &Chain, plan: &mut Plan) {
        let Self { cluster, seen, .. } = *self;
        let has_scaling = cluster.autoscaling.is_some() || seen.scaling.value().is_some();
        if updates.is_empty() && !cluster.declares_secrets() && cluster.policy.is_none() && !has_scaling {
            return;
        }
        let location = self.location();
        let ends_with_scram = updates.last().map_or(start, |last| &last.after).authentication.scram;
        let mut secrets = Some(access::secret_steps(cluster, seen, location, ends_with_scram, plan));
        let (mut operations, mut attached, mut has_scram) =
            (first.clone(), Chain::default(), start.authentication.scram);
        let mut scram_is_on = first.clone();
        let growth = updates.iter().position(|stage| stage.lifts_partition_limit);
        for (index, stage) in updates.into_iter().map(Some).chain([None]).enumerate() {
            // New secrets do not need larger brokers, but AWS refuses them past the partition limit.
            let may_follow_growth = growth >= Some(index) && stage.as_ref().is_some_and(|stage| !stage.needs_secrets);
            // SCRAM clients are locked out until their secrets are there, and a removal may be urgent.
            let are_due = |steps: &mut access::SecretSteps| {
                (has_scram || !ends_with_scram) && (steps.attach.is_empty() || !may_follow_growth)
            };
            if let Some(access::SecretSteps { attach, detach }) = secrets.take_if(are_due) {
                for step in attach {
                    let mut batch = scram_is_on.clone();
                    plan.push(&mut batch, step);
                    attached.join(&batch);
                }
                // New secrets come first, so that a rotation never leaves a user with none.
                let mut detached = attached.clone();
                detached.join(first);
                detach.into_iter().for_each(|step| plan.push(&mut detached, step));
            }
            let Some(Stage { step, needs_secrets, after, .. }) = stage else { break };
            if needs_secrets {
                operations.join(&attached);
            }
            plan.push(&mut operations, step);
            if !has_scram {
                scram_is_on = operations.clone();
            }
            has_scram = after.authentication.scram;
        }
        let policy = access::policy_step(cluster, seen, location);
        let to_mark = seen
            .cluster
            .as_ref()
            .filter(|_| policy.is_some() && matches!(cluster.policy, Some(Some(_))) && !cluster.header.read_only);
        let mark = to_mark.and_then(|found| StateTag::HadPolicy.step(&found.arn, &found.tags, "true"));
        plan.steps.extend(mark.into_iter().chain(policy).map(|step| first.clone().link(step)));
        autoscaling::steps(cluster, seen, location, first, plan);
    }
}
