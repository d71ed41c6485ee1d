//! Storage autoscaling: a target and a policy in Application Auto Scaling.

use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::plan::{Action, Chain, Change, DeleteTarget, Hold, Impact, Key, Plan, Refusal, Retry, Step};
use serde_json::Value;

use crate::msk::cluster::model::scaling::{AUTOSCALING, Autoscaling, POLICY_NAME, Scaling, parse};
use crate::msk::cluster::{Cluster, Form, Observation, Observed};
use crate::msk::state_tags::StateTag;

#[derive(Debug)]
pub enum Call {
    Register { arn: String, max: u32 },
    PutPolicy { arn: String, name: String, target: u32 },
    Deregister { arn: String },
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        None
    }
}

pub(crate) fn read(document: &mut Document, form: &Form) -> Option<Option<Autoscaling>> {
    let wanted = document.parsed(&AUTOSCALING, "max=2000,target=60", parse)?;
    let brokers = if let Form::Provisioned { spec, .. } = form { Some(&spec.broker_node_group_info) } else { None };
    let is_express = brokers.and_then(|brokers| brokers.instance_type.as_ref()).is_some_and(|name| name.is_express());
    let volume = brokers.and_then(|brokers| brokers.storage_info.ebs_storage_info.volume_size);
    if wanted.is_some() && (is_express || matches!(form, Form::Serverless(_))) {
        document.problem(
            &AUTOSCALING.field(),
            "needs Standard brokers",
            "Remove it: this cluster's storage has no size.",
        );
    } else if let Some((wanted, volume)) = wanted.zip(volume).filter(|(wanted, volume)| wanted.max < *volume) {
        document.problem(
            &AUTOSCALING.field(),
            format!("has max={}, below the volumeSize of {volume}", wanted.max),
            "Raise it.",
        );
    }
    Some(wanted)
}

/// Returns whether autoscaling has to be read for a cluster that is not being deleted.
pub fn is_of_interest(cluster: &Cluster, found: &Observed) -> bool {
    cluster.autoscaling.is_some() || StateTag::HadAutoscaling.value(&found.tags).is_some()
}

fn removal(arn: &str, scaling: &Scaling) -> Step {
    let changes = vec![Change::removing(AUTOSCALING.field(), format!("max={}", scaling.max))];
    Step::new("Remove storage autoscaling", "DeregisterScalableTarget", Impact::None, arn, changes)
        .sending(Some(Call::Deregister { arn: arn.to_owned() }))
}

/// Returns the step that removes autoscaling which the manifest no longer mentions, for when the disks go.
pub(crate) fn left_out(cluster: &Cluster, found: &Observed, seen: &Observation) -> Option<Step> {
    let current = seen.scaling.value()?.as_ref().filter(|_| cluster.autoscaling.is_none())?;
    Some(removal(&found.arn, current))
}

/// Adds the autoscaling steps, all of which depend on `first`.
pub(crate) fn steps(cluster: &Cluster, seen: &Observation, location: Key, first: &Chain, plan: &mut Plan) {
    let (found, current) = (seen.cluster.as_deref(), seen.scaling.value().and_then(Option::as_ref));
    let (arn, mut chain) = (|| found.map(|found| found.arn.clone()), first.clone());
    let Some(wanted) = cluster.autoscaling else {
        if current.is_some() && !cluster.migrations.express {
            let key = AUTOSCALING.key;
            plan.notices.push(format!(
                "The annotation {key} is left out, so autoscaling stays on. Write \"off\" to remove it."
            ));
        }
        return;
    };
    let unread = seen.scaling.hold("the storage autoscaling to be read");
    if unread.is_some() {
        let step =
            Step::new("Compare the storage autoscaling", "DescribeScalableTargets", Impact::None, location, Vec::new());
        return plan.push(&mut chain, step.held(unread));
    }
    let Some(Autoscaling { max, target }) = wanted else {
        return plan.steps.extend(arn().zip(current).map(|(arn, current)| chain.link(removal(&arn, current))));
    };
    if found.is_some_and(|found| found.settings().is_none_or(|settings| settings.volume.is_none())) {
        return plan.refusals.push(Refusal::invalid(
            AUTOSCALING.field(),
            "This cluster's storage has no size.",
            "Remove it.",
        ));
    }
    let policy = current.and_then(|current| current.policy.as_ref());
    let change =
        |name: &str, from: Option<Value>, to: Value| Change::new(format!("{} {name}", AUTOSCALING.key), from, to);
    let mut steps = Vec::new();
    if current.is_none_or(|current| current.max != max || current.is_suspended) {
        let mut changes = vec![change("max", current.map(|current| current.max.into()), max.into())];
        if current.is_some_and(|current| current.is_suspended) {
            changes.push(change("suspended", Some(true.into()), false.into()));
        }
        let step =
            Step::new("Set how far the storage may grow", "RegisterScalableTarget", Impact::None, location, changes);
        steps.push(step.sending(arn().map(|arn| Call::Register { arn, max })));
    }
    if policy.is_none_or(|(_, percent)| *percent != f64::from(target)) {
        // AWS takes one policy for a metric, so one that is there keeps its name.
        let name = policy.map_or(POLICY_NAME, |(name, _)| name).to_owned();
        let changes =
            vec![change("target", policy.map(|(_, percent)| percent.to_string().into()), target.to_string().into())];
        let step = Step::new("Set when the storage grows", "PutScalingPolicy", Impact::None, location, changes);
        steps.push(step.sending(arn().map(|arn| Call::PutPolicy { arn, name, target })));
    }
    let to_mark = found.filter(|_| !steps.is_empty() && !cluster.header.read_only);
    let mark = to_mark.and_then(|found| StateTag::HadAutoscaling.step(&found.arn, &found.tags, "true"));
    plan.steps.extend(mark.map(|step| first.clone().link(step).bookkeeping()));
    steps.into_iter().for_each(|step| plan.push(&mut chain, step));
}

/// Removes autoscaling before a delete, as AWS leaves it behind. The delete waits only if it was declared.
pub(crate) fn precede_delete(cluster: &Cluster, found: &Observed, seen: &Observation, plan: &mut Plan) {
    let is_declared = is_of_interest(cluster, found);
    if let Some(current) = seen.scaling.value().and_then(Option::as_ref) {
        plan.steps.iter_mut().for_each(|delete| delete.gating.needs = (!is_declared).then(Vec::new));
        plan.steps.insert(0, removal(&found.arn, current));
    } else if let Some(error) = seen.scaling.failure().filter(|_| is_declared) {
        let hold = Hold::unread(format!("its storage autoscaling to be read ({error})"), Retry::Soon);
        plan.steps.iter_mut().for_each(|delete| delete.holds.push(hold.clone()));
    } else if let Some(error) = seen.scaling.why_skipped().or(seen.scaling.failure()) {
        plan.notices.push(format!("If it has storage autoscaling, that stays behind. {error}"));
    }
}
