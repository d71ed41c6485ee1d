//! The planner of a VPC connection. It does no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::{self, OWNER, TagChanges, Tags};
use brokerkeeper_core::plan::{
    Action, Cause, Chain, Change, Context, Cost, DeleteTarget, Effect, Estimate, Facts, Hold, Impact, Plan, Refusal,
    Repeat, Step, Wait,
};
use brokerkeeper_core::resource::Goal;
use brokerkeeper_core::text::time;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Target, VpcConnection};
use crate::msk::life_cycle::{LifeCycle, Tagged, Task};
use crate::msk::names::{self, list_value};
use crate::msk::network::{Checked, Network, Placement};
use crate::msk::tags;

const CREATE_OR_DELETE: Estimate = Estimate::minutes(5);

pub struct Observed {
    pub arn: String,
    pub state: String,
    pub target_arn: String,
    pub authentication: String,
    pub vpc: String,
    pub placement: Placement,
    pub tags: Tags,
    pub created: Option<Timestamp>,
}

impl Observed {
    pub fn site(&self) -> String {
        super::site(names::name_in(&self.target_arn, "cluster"), Some(&self.vpc), Some(&self.authentication))
    }

    /// Returns the cluster, the VPC and the authentication method, which together identify the connection.
    pub fn route(&self) -> (&str, &str, &str) {
        (&self.target_arn, &self.vpc, &self.authentication)
    }
}

#[derive(Debug)]
pub enum Call {
    Create { target_arn: String, authentication: Option<String>, vpc: Option<String>, placement: Placement, tags: Tags },
    Delete { arn: String },
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        match self {
            Self::Delete { arn } => Some(DeleteTarget::named(arn)),
            Self::Create { .. } => None,
        }
    }
}

pub struct Observation {
    /// Lists every connection in the region, oldest first.
    pub connections: Arc<Vec<Observed>>,
    pub target: Target,
    pub network: Option<Checked<Network>>,
}

/// Finds the manifest's connections: by its tags, else by a hand-over, else by adoption, else unowned by route.
fn matching<'a>(wanted: &VpcConnection, seen: &'a Observation, owner: &str) -> Vec<&'a Observed> {
    let route = (
        seen.target.arn.as_deref().unwrap_or_default(),
        wanted.vpc.as_deref().unwrap_or_default(),
        wanted.authentication.as_deref().unwrap_or_default(),
    );
    let tests: [&dyn Fn(&Observed) -> bool; 4] = [
        &|found| ownership::is_ours(&found.tags, &wanted.header, owner),
        &|found| {
            ownership::is_offered_to(&found.tags, &wanted.header, owner)
                || ownership::is_handed_over(&found.tags, &wanted.header)
        },
        &|found| wanted.header.adopts_arn.as_ref() == Some(&found.arn),
        &|found| found.route() == route && (wanted.header.read_only || !found.tags.contains_key(OWNER)),
    ];
    tests
        .iter()
        .map(|test| seen.connections.iter().filter(|found| test(found)).collect::<Vec<_>>())
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}

pub fn plan(wanted: &VpcConnection, seen: &Observation, context: &Context) -> Plan {
    let (matches, header) = (matching(wanted, seen, context.owner), &wanted.header);
    let (found, twins) = (matches.first().copied(), matches.get(1..).unwrap_or_default());
    let mut plan = Plan::default();
    if let Some(found) = found {
        let wait = || Wait::new(format!("the connection to leave the state {}", found.state));
        plan.busy = (found.state != "AVAILABLE" && found.broken().is_none()).then(wait);
        plan.facts = Facts {
            arn: Some(found.arn.clone()),
            twins: twins.iter().map(|twin| twin.arn.clone()).collect(),
            state: Some(found.state.clone()),
            failure: (found.state == "FAILED").then(|| "The connection is FAILED.".to_owned()),
            ack_status: context.is_operator.then(|| json!({"creationTime": found.created.map(time)}).into()),
            ..Facts::default()
        };
        let is_known =
            ownership::is_ours(&found.tags, header, context.owner) || ownership::is_handed_over(&found.tags, header);
        if !twins.is_empty() && !is_known && context.goal == Goal::Present {
            let (reason, help) = ("Several connections match this manifest.", "Name the ARN of the one that is meant.");
            return plan.refused(Refusal::invalid(Annotation::ADOPTION_FIELDS.field(), reason, help));
        }
    }
    LifeCycle { header, tags: &wanted.tags, context }.plan(plan, found, |task, plan| match task {
        Task::Create => create(wanted, seen, context, plan),
        Task::Update(found) => update(wanted, found, twins, seen, context, plan),
        Task::Delete(found) => {
            let step = delete(found, "Delete the connection", Impact::Disconnect).with(Effect::CUTS_OFF_CLIENTS);
            plan.steps.extend((found.state != "DELETING").then_some(step));
            Ok(())
        }
    })
}

impl Tagged for Observed {
    fn arn_and_tags(&self) -> (&str, &Tags) {
        (&self.arn, &self.tags)
    }

    fn broken(&self) -> Option<Refusal> {
        let reason = format!("The connection is {}, and AWS does not bring such a one back.", self.state);
        let is_broken = ["INACTIVE", "REJECTED", "FAILED"].contains(&self.state.as_str());
        is_broken.then(|| Refusal::new(Cause::Broken, "status.state", reason, "Delete it, and sync again."))
    }
}

fn delete(found: &Observed, title: &str, impact: Impact) -> Step {
    let changes = vec![Change::removing("arn", found.arn.as_str())];
    let step = Step::new(title, "DeleteVpcConnection", impact, &found.arn, changes);
    step.taking(CREATE_OR_DELETE).costing(Cost::Unknown).sending(Some(Call::Delete { arn: found.arn.clone() }))
}

fn check_references(wanted: &VpcConnection, seen: &Observation) -> Result<(), Refusal> {
    if let Some(missing) = wanted.target_manifest.as_ref().filter(|_| seen.target.manifest.is_none()) {
        return Err(Refusal::invalid(
            "spec.targetClusterRef",
            format!("{missing} is not among the manifests."),
            "Write targetClusterARN, or pass its file too. With `delete`, add --only to keep the cluster.",
        ));
    }
    wanted.unresolved.first().map_or(Ok(()), |field| Err(names::unresolved((*field).to_owned())))
}

/// Returns each field with the value that the manifest declares, or `Null` where it is left out.
fn declared(wanted: &VpcConnection, target: &Target) -> [(&'static str, Value); 5] {
    let VpcConnection {
        header: _,
        authentication,
        target_arn: _,
        target_manifest,
        vpc,
        placement,
        tags: _,
        unresolved: _,
    } = wanted;
    let listed = |set: &BTreeSet<String>| if set.is_empty() { Value::Null } else { list_value(set) };
    [
        (
            "spec.targetClusterARN",
            target.arn.clone().or_else(|| Some(format!("(the new {})", target_manifest.as_ref()?))).into(),
        ),
        ("spec.authentication", authentication.clone().into()),
        ("spec.vpcID", vpc.clone().into()),
        ("spec.clientSubnets", listed(&placement.subnets)),
        ("spec.securityGroups", listed(&placement.groups)),
    ]
}

fn create(wanted: &VpcConnection, seen: &Observation, context: &Context, plan: &mut Plan) -> Result<(), Refusal> {
    check_references(wanted, seen)?;
    seen.network
        .iter()
        .for_each(|network| wanted.placement.check(network, "spec.clientSubnets", "spec.securityGroups", plan));
    let call = seen.target.arn.clone().map(|target_arn| Call::Create {
        target_arn,
        authentication: wanted.authentication.clone(),
        vpc: wanted.vpc.clone(),
        placement: wanted.placement.clone(),
        tags: ownership::wanted_tags(&wanted.tags, &wanted.header, context.owner),
    });
    let changes: Vec<_> =
        declared(wanted, &seen.target).into_iter().map(|(field, value)| Change::setting(field, value)).collect();
    // The key leaves out the target's looked-up ARN, which is unknown until the cluster is created.
    let thing = (
        context.location(&wanted.header, &wanted.placement.subnets),
        wanted.target_name(context.peers),
        &wanted.target_arn,
    );
    let step = Step::new("Create the connection", "CreateVpcConnection", Impact::None, thing, changes[1..].to_vec());
    let step = step.creating().showing(changes).held(wait_for_target(wanted, &seen.target, context)?).sending(call);
    plan.steps.push(step.taking(CREATE_OR_DELETE).costing(Cost::Unknown).repeated(Repeat::NotIdempotent));
    Ok(())
}

fn wait_for_target(wanted: &VpcConnection, target: &Target, context: &Context) -> Result<Option<Hold>, Refusal> {
    let method = wanted.authentication.as_deref().unwrap_or_default();
    let is_shared = target.cluster.as_ref().map(|cluster| cluster.shares(method));
    let will_share = wanted
        .declared_target(context.peers)
        .filter(|_| target.manifest.is_some())
        .and_then(|cluster| cluster.declares_sharing(method));
    let is_ready = target.cluster.as_ref().is_some_and(|cluster| cluster.state == "ACTIVE") && is_shared == Some(true);
    match (&target.manifest, &target.cluster) {
        (None, None) => Ok(None),
        _ if will_share.or(is_shared) != Some(true) => Err(Refusal::invalid(
            "spec.authentication",
            format!("The cluster has no multi-VPC connectivity for {method}."),
            "Enable it under the cluster's brokerNodeGroupInfo.connectivityInfo.vpcConnectivity.",
        )),
        (manifest, _) if is_ready => Ok(manifest.as_ref().and_then(|manifest| context.wait_while_refused(manifest))),
        (Some(manifest), _) => Ok(Some(context.wait_on(manifest, "to be ready for connections"))),
        (None, Some(cluster)) => Ok(Some(Hold::Pending(format!("the cluster {} to be ACTIVE", cluster.name)))),
    }
}

fn update(
    wanted: &VpcConnection,
    found: &Observed,
    twins: &[&Observed],
    seen: &Observation,
    context: &Context,
    plan: &mut Plan,
) -> Result<(), Refusal> {
    check_references(wanted, seen)?;
    let actual = [
        found.target_arn.as_str().into(),
        found.authentication.as_str().into(),
        found.vpc.as_str().into(),
        list_value(&found.placement.subnets),
        list_value(&found.placement.groups),
    ];
    for ((field, to), from) in
        declared(wanted, &seen.target).into_iter().zip(actual).filter(|((_, to), from)| !to.is_null() && to != from)
    {
        plan.refusals.push(Refusal::immutable(&Change::new(field, from, to)));
    }
    let tag_changes = TagChanges::between(&found.tags, &wanted.tags, &wanted.header, context.owner)?;
    plan.steps = tags::steps(&found.arn, &found.tags, &tag_changes, &mut Chain::default());
    // The create has no token, so a lost reply or a second controller can double it. The oldest stays.
    for twin in twins.iter().filter(|twin| twin.state != "DELETING" && twin.route() == found.route()) {
        let hold = Hold::Pending("the doubled connection to leave the state CREATING".to_owned());
        let step = delete(twin, "Delete a connection that was created twice", Impact::Repair);
        plan.steps.push(step.held((twin.state == "CREATING").then_some(hold)).independent());
    }
    Ok(())
}
