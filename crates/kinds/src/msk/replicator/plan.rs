//! The planner of a replicator. It does no I/O.
//!
//! The manifest and AWS are compared field by field, and a field that is not listed here as changeable is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::ownership::{self, TagChanges, Tags};
use brokerkeeper_core::plan::{
    Action, Cause, Chain, Change, Context, Cost, DeleteTarget, Effect, Estimate, Facts, Impact, Plan, Refusal, Repeat,
    Step, Wait,
};
use brokerkeeper_core::resource::{Claim, Goal};
use serde_json::{Value, json};

use super::observation::{Observation, Observed, ends};
use super::spec::ReplicatorSpec;
use super::{Replicator, gaps, prerequisites};
use crate::msk::life_cycle::{LifeCycle, Tagged, Task, refuse_duplicate};
use crate::msk::names::list_value;
use crate::msk::tags;

const CREATE: Estimate = Estimate::minutes(30);
const CHANGE: Estimate = Estimate::minutes(10);
/// The fields under `topics` and `consumerGroups` whose paths end in these names can change.
const CHANGEABLE: [&str; 6] = ["include", "exclude", "copyConfigs", "copyACLs", "detectNew", "syncOffsets"];
const COPIES_LESS: Effect = Effect::new("stops-replication", "what is no longer copied falls behind on the target");

/// A write to a replicator. Each `spec` is complete, and not only the fields that change.
#[derive(Debug)]
pub enum Call {
    Create { name: String, spec: Box<ReplicatorSpec>, tags: Tags },
    Update { arn: String, version: Option<String>, spec: Box<ReplicatorSpec>, is_of_logs: bool },
    Delete { arn: String, version: Option<String> },
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        if let Self::Delete { arn, .. } = self { Some(DeleteTarget::named(arn)) } else { None }
    }
}

/// Maps the dotted path of each field that is set to its value. Lists are sorted, as their order has no meaning.
type Fields = BTreeMap<String, Value>;

fn fields(path: &str, value: Value) -> Fields {
    match value {
        Value::Null => Fields::new(),
        Value::Object(inner) => {
            inner.into_iter().flat_map(|(name, value)| fields(&format!("{path}.{name}"), value)).collect()
        }
        Value::Array(items) => {
            [(path.to_owned(), json!(items.iter().filter_map(Value::as_str).collect::<BTreeSet<_>>()))].into()
        }
        other => [(path.to_owned(), other)].into(),
    }
}

fn spec_of(fields: &Fields) -> Box<ReplicatorSpec> {
    let mut whole = Value::Null;
    for (path, value) in fields {
        path.split('.').fold(&mut whole, |parent, name| &mut parent[name]).clone_from(value);
    }
    serde_json::from_value(whole["spec"].take()).unwrap_or_default()
}

/// Returns the values that AWS assumes for the fields that it does not report.
fn defaults() -> Fields {
    let spec = json!({
        "description": "",
        "compression": "NONE",
        "source": {"securityGroupIDs": []},
        "topics": {"exclude": [], "copyConfigs": true, "copyACLs": true, "detectNew": true, "startingPosition": "LATEST", "naming": "PREFIXED_WITH_SOURCE_CLUSTER_ALIAS"},
        "consumerGroups": {"include": [".*"], "exclude": [], "detectNew": true, "syncOffsets": true, "offsetSyncMode": "LEGACY"},
        "logs": {"logGroup": "", "deliveryStream": "", "bucket": "", "prefix": ""},
    });
    fields("spec", spec)
}

pub fn plan(wanted: &Replicator, seen: &Observation, context: &Context) -> Plan {
    let found = seen.replicators.iter().find(|found| found.name == wanted.name).map(Arc::as_ref);
    let mut plan = Plan::default();
    if let Some(found) = found {
        let failure =
            (found.state == "FAILED").then(|| found.reason.clone().unwrap_or_else(|| "It is FAILED.".to_owned()));
        let is_settled = found.state == "RUNNING" || failure.is_some();
        plan.busy = (!is_settled).then(|| Wait::new(format!("the replicator to leave the state {}", found.state)));
        plan.facts = Facts {
            arn: Some(found.arn.clone()),
            state: Some(found.state.clone()),
            current_version: found.version.clone(),
            failure,
            ..Facts::default()
        };
    }
    if found.is_none() && context.goal == Goal::Absent {
        return plan.after(|_| check_is_not_renamed(wanted, seen, context));
    }
    LifeCycle { header: &wanted.header, tags: &wanted.tags, context }.plan(plan, found, |task, plan| match task {
        Task::Create => create(wanted, seen, context, plan),
        Task::Update(found) => update(wanted, found, seen, context, plan),
        Task::Delete(found) => {
            plan.steps.extend((found.state != "DELETING").then(|| delete(found)));
            if let Some(lag) = seen.lag.filter(|lag| *lag > 0.0) {
                plan.notices
                    .push(format!("WARNING: It has not caught up, and at least {lag} records would never be copied."));
            }
            Ok(())
        }
    })
}

impl Tagged for Observed {
    fn arn_and_tags(&self) -> (&str, &Tags) {
        (&self.arn, &self.tags)
    }

    fn broken(&self) -> Option<Refusal> {
        let said = self.reason.as_deref().unwrap_or("It is FAILED.");
        let reason = format!("The replicator is FAILED, and copies nothing. AWS says: {said}");
        let help = "Fix the cause, delete it, and sync again.";
        (self.state == "FAILED").then(|| Refusal::new(Cause::Broken, "status.state", reason, help))
    }
}

fn delete(found: &Observed) -> Step {
    let changes = vec![Change::removing("arn", found.arn.as_str())];
    let step = Step::new("Delete the replicator", "DeleteReplicator", Impact::Disconnect, &found.arn, changes);
    let call = Call::Delete { arn: found.arn.clone(), version: found.version.clone() };
    step.with(COPIES_LESS).irreversible().taking(CHANGE).costing(Cost::Unknown).sending(Some(call))
}

fn check_is_not_renamed(wanted: &Replicator, seen: &Observation, context: &Context) -> Result<(), Refusal> {
    let is_its_own = |found: &&Arc<Observed>| {
        found.state != "DELETING" && ownership::is_ours(&found.tags, &wanted.header, context.owner)
    };
    seen.replicators.iter().find(is_its_own).map_or(Ok(()), |found| {
        Err(Refusal::immutable(&Change::new("spec.name", found.name.as_str(), wanted.name.as_str())))
    })
}

fn create(wanted: &Replicator, seen: &Observation, context: &Context, plan: &mut Plan) -> Result<(), Refusal> {
    check_is_not_renamed(wanted, seen, context)?;
    seen.target.check_named()?;
    seen.target.check_is_beside(&wanted.header, context)?;
    let holds = prerequisites::check(wanted, seen, context)?;
    let names = [&wanted.source, &wanted.target].map(|link| link.name(context.peers));
    if names[0] == names[1] && !seen.is_across_regions {
        return Err(Refusal::invalid(wanted.target.field(), "It is the source too.", "Name another cluster."));
    }
    let (declared, mut whole) = (fields("spec", json!(wanted.spec)), defaults());
    for (path, host, cluster) in ends(seen).into_iter().filter_map(|(path, host)| Some((path, host, host.live()?))) {
        let placement = host.placement();
        let placement = placement.as_ref();
        let groups = placement
            .filter(|_| !seen.is_across_regions || path == "spec.target")
            .map(|placement| list_value(&placement.groups));
        let end = json!({"clusterARN": cluster.arn, "subnetIDs": placement.map(|placement| list_value(&placement.subnets)), "securityGroupIDs": groups});
        whole.extend(fields(path, end));
    }
    whole.extend(declared.clone());
    check_is_no_copy(wanted, &whole, seen, context)?;
    let clusters = ends(seen).into_iter().zip(names).map(|((path, _), name)| (path.to_owned(), name.into()));
    let changes = clusters.chain(declared).map(|(path, value)| Change::setting(path, value)).collect();
    let tags = ownership::wanted_tags(&wanted.tags, &wanted.header, context.owner);
    let location = context.location(&wanted.header, []);
    let step = Step::new("Create the replicator", "CreateReplicator", Impact::None, location, changes);
    let call = holds.is_empty().then(|| Call::Create { name: wanted.name.clone(), spec: spec_of(&whole), tags });
    let step = Step { holds, effects: gaps::of_create(&spec_of(&whole).topics, &seen.contents), ..step };
    plan.steps.push(step.creating().taking(CREATE).costing(Cost::Unknown).sending(call));
    Ok(())
}

/// Refuses a duplicate. A renamed replicator would run beside the old one, and each record would arrive twice.
fn check_is_no_copy(wanted: &Replicator, whole: &Fields, seen: &Observation, context: &Context) -> Result<(), Refusal> {
    let patterns =
        |fields: &Fields| fields.get("spec.topics.include").and_then(Value::as_array).cloned().unwrap_or_default();
    let is_copy = |other: &&Arc<Observed>| {
        let theirs = fields("spec", json!(other.spec));
        let is_declared =
            context.peers.claimant(&Claim::new("replicator", &other.name), &wanted.header.place).is_some();
        other.state != "DELETING"
            && !is_declared
            && ["spec.source.clusterARN", "spec.target.clusterARN"]
                .iter()
                .all(|end| theirs.get(*end) == whole.get(*end))
            && patterns(&theirs).iter().any(|pattern| patterns(whole).contains(pattern))
    };
    let Some(other) = seen.replicators.iter().find(is_copy).filter(|_| !wanted.header.allows_duplicate) else {
        return Ok(());
    };
    let reason = format!(
        "The replicator {} copies the same topics between the same clusters, so each record would arrive twice.",
        other.name
    );
    Err(refuse_duplicate(&other.name, reason))
}

fn copies_less(Change { field, from, to, .. }: &Change) -> bool {
    let lacks_some = |list: &Value, of: &Value| {
        of.as_array().into_iter().flatten().any(|item| list.as_array().is_some_and(|list| !list.contains(item)))
    };
    *to == false || if field.ends_with("exclude") { lacks_some(from, to) } else { lacks_some(to, from) }
}

fn update(
    wanted: &Replicator,
    found: &Observed,
    seen: &Observation,
    context: &Context,
    plan: &mut Plan,
) -> Result<(), Refusal> {
    let header = &wanted.header;
    let mut current: Fields = defaults().into_iter().chain(fields("spec", json!(found.spec))).collect();
    for (path, host) in ends(seen) {
        host.check_named()?;
        if host.live().is_some() && !host.methods().iam && !host.declared_methods().iam {
            let reason = "The cluster no longer has IAM, so the replicator cannot log in and copies nothing.";
            return Err(Refusal::invalid(
                host.link.field(),
                reason,
                "Write clientAuthentication.sasl.iam.enabled: true there.",
            ));
        }
        let from = current.get(&format!("{path}.clusterARN")).cloned();
        let to = host.cluster.as_ref().map(|found| found.arn.as_str());
        if from != Some(to.into()) {
            let change = Change::new(host.link.field(), from, to.unwrap_or("a cluster that does not exist"));
            plan.refusals.push(Refusal::immutable(&change));
        }
    }
    let differing =
        fields("spec", json!(wanted.spec)).into_iter().filter(|(path, value)| current.get(path) != Some(value));
    let changes = differing.map(|(path, value)| Change::new(&path, current.get(&path).cloned(), value));
    let (of_logs, others): (Vec<_>, Vec<_>) = changes.partition(|change| change.field.starts_with("spec.logs."));
    let (of_copying, fixed): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|change| CHANGEABLE.iter().any(|name| change.field.ends_with(name)));
    plan.refusals.extend(fixed.iter().map(Refusal::immutable));

    let (mut tagged, tag_changes) =
        (Chain::default(), TagChanges::between(&found.tags, &wanted.tags, header, context.owner)?);
    plan.steps = tags::steps(&found.arn, &found.tags, &tag_changes, &mut tagged);
    for (title, changes, is_of_logs) in
        [("Change what is copied", of_copying, false), ("Change the logs", of_logs, true)]
    {
        if changes.is_empty() {
            continue;
        }
        current.extend(changes.iter().map(|change| (change.field.clone(), change.to.clone())));
        if is_of_logs
            && changes.iter().any(|change| change.field.ends_with("prefix") && change.to != "")
            && current["spec.logs.bucket"] == ""
        {
            return Err(Refusal::invalid(
                "spec.logs.prefix",
                "It would have no effect without a bucket.",
                "Remove it.",
            ));
        }
        let is_narrower = changes.iter().any(copies_less);
        let impact = if is_narrower { Impact::Disconnect } else { Impact::None };
        let step = Step::new(title, "UpdateReplicationInfo", impact, &found.arn, changes).repeated(Repeat::Versioned);
        let call = Call::Update {
            arn: found.arn.clone(),
            version: found.version.clone(),
            spec: spec_of(&current),
            is_of_logs,
        };
        let mut step = if is_narrower { step.with(COPIES_LESS) } else { step }.taking(CHANGE).sending(Some(call));
        step.effects.extend(
            gaps::of_topics(&spec_of(&current).topics, &seen.contents)
                .filter(|effect| !is_of_logs && !effect.of.is_empty()),
        );
        plan.push(&mut tagged.clone(), step);
    }
    Ok(())
}
