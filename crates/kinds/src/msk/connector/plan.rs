//! The planner of a connector. It does no I/O.

use std::sync::Arc;

use brokerkeeper_core::ownership::{self, OWNER, TagChanges, Tags};
use brokerkeeper_core::plan::{
    Cause, Chain, Change, Context, Cost, Effect, Facts, Health, Impact, Plan, Refusal, Step, Wait,
};
use brokerkeeper_core::resource::{Claim, Goal};
use brokerkeeper_core::text::joined;

use super::calls::Call;
use super::observation::{Observation, Observed, Outcome};
use super::parts::Mark;
use super::planner::{Planner, delete_part, own_parts};
use super::properties::{CLASS, OFFSETS_TOPIC};
use super::replacement::DELETE;
use super::resource::Connector;
use super::settings::leads_to;
use super::target::Target;
use super::{team_rules, topics, updates};
use crate::msk::life_cycle::{LifeCycle, Tagged, Task, refuse_duplicate};
use crate::msk::tags;
use crate::msk::team::tenancy::Teams;

const STOPS_FOR_GOOD: Effect =
    Effect::new("stops-connector", "it moves no more data; its position stays in Kafka, under its name");

impl Tagged for Observed {
    fn arn_and_tags(&self) -> (&str, &Tags) {
        (&self.arn, &self.tags)
    }

    /// A FAILED connector is not refused here, since an edit replaces it.
    fn broken(&self) -> Option<Refusal> {
        None
    }
}

pub fn plan(wanted: &Connector, seen: &Observation, context: &Context) -> Plan {
    let (found, header) = (seen.connector.as_deref(), &wanted.header);
    let plan = found.map(|found| described(found, seen)).unwrap_or_default();
    if found.is_none() && context.goal != Goal::Present {
        return plan.after(|plan| {
            check_is_not_renamed(wanted, seen, context)?;
            // Another owner or team may be about to create a connector of this name from these parts.
            let is_ours = |mark: &Mark| {
                mark.owner == context.owner && mark.resource.split('/').next() == Some(&header.id.namespace)
            };
            let mut left = own_parts(&wanted.name, seen).filter_map(|part| part.mark.as_ref());
            if left.any(is_ours) && ownership::may_delete(plan, None, header, context)? {
                plan.steps.extend(own_parts(&wanted.name, seen).map(delete_part));
            }
            Ok(())
        });
    }
    LifeCycle { header, tags: &wanted.tags, context }.plan(plan, found, |task, plan| match task {
        Task::Create => {
            check_is_not_renamed(wanted, seen, context)?;
            bring_about(wanted, seen, context, plan)
        }
        Task::Update(found) => {
            let result = bring_about(wanted, seen, context, plan);
            plan.refusals.extend(result.err());
            pause_before_refusing(wanted, found, context, plan);
            updates::number_operations(&mut plan.steps, &seen.operations);
            Ok(())
        }
        Task::Delete(found) => {
            plan.steps.extend((found.state != "DELETING").then(|| delete(found, seen)));
            plan.steps.extend(own_parts(&wanted.name, seen).map(delete_part));
            Ok(())
        }
    })
}

fn described(found: &Observed, seen: &Observation) -> Plan {
    let newest = |outcome| seen.operations.first().filter(|past| past.outcome == outcome).map(|past| &past.record.arn);
    let failure = seen.operations.iter().find(|past| past.outcome == Outcome::Failed);
    let busy = match (found.state.as_str(), newest(Outcome::Running)) {
        ("FAILED", _) | ("RUNNING" | "PAUSED", None) => None,
        ("RUNNING" | "PAUSED", Some(operation)) => Some(Wait::new(format!("the operation {operation}"))),
        (state, _) => Some(Wait::new(format!("the connector to leave the state {state}"))),
    };
    let health = match found.state.as_str() {
        "FAILED" => Health::Sick("is FAILED"),
        "UPDATING" | "RESTARTING" => Health::Disrupted,
        _ if seen.tasks.value().is_some_and(|tasks| tasks.have_failed()) => Health::Sick("has failed tasks"),
        _ if seen.tasks.hold("").is_some() => Health::Recovering("has tasks that cannot be counted"),
        _ => Health::Well,
    };
    let completed = seen.operations.iter().filter(|past| past.outcome == Outcome::Completed);
    let facts = Facts {
        arn: Some(found.arn.clone()),
        state: Some(found.state.clone()),
        current_version: Some(found.version.clone()),
        operation: newest(Outcome::Running).cloned(),
        completed_operation: newest(Outcome::Completed).map(|arn| arn.as_str().into()),
        failure: found.failure().map(str::to_owned),
        last_failure: failure.map(|past| Box::new(past.record.clone())),
        disrupted_at: completed.filter_map(|past| past.record.ended).max(),
        health,
        ..Facts::default()
    };
    Plan { facts, busy, ..Plan::default() }
}

fn delete(found: &Observed, seen: &Observation) -> Step {
    let changes = vec![Change::removing("arn", found.arn.as_str())];
    let step = Step::new("Delete the connector", "DeleteConnector", Impact::Disconnect, &found.arn, changes);
    let position = match topics::is_sink(&found.config) {
        true => format!("the group connect-{}", found.name),
        false => format!("the topic {}", seen.current_worker().value(OFFSETS_TOPIC)),
    };
    let call = Call::Delete { arn: found.arn.clone(), version: found.version.clone() };
    let cost = Cost::between(found.workers.capacity.unwrap_or_default().billed(), []);
    step.with(Effect { of: vec![position], ..STOPS_FOR_GOOD }).taking(DELETE).costing(cost).sending(Some(call))
}

/// Stops a connector that is to be paused, whatever else is wrong with its manifest.
fn pause_before_refusing(wanted: &Connector, found: &Observed, context: &Context, plan: &mut Plan) {
    let is_ours = ownership::is_ours(&found.tags, &wanted.header, context.owner) && !wanted.header.read_only;
    if !plan.refusals.is_empty() && is_ours && wanted.declared.is_paused == Some(true) && found.state == "RUNNING" {
        let mut step = updates::pause(wanted, &found.arn).sending(Some(Call::Pause { arn: found.arn.clone() }));
        step.delivery.fails_for_good = true;
        plan.put_off_refusals("it is paused", vec![step]);
    }
}

/// Plans for a connector that is to exist.
fn bring_about(wanted: &Connector, seen: &Observation, context: &Context, plan: &mut Plan) -> Result<(), Refusal> {
    let (header, host, mut first) = (&wanted.header, &seen.host, Chain::default());
    host.check_named()?;
    host.check_is_beside(header, context)?;
    let teams = Teams::of(host, &seen.record, context);
    let (tenant, target) = (teams.tenant(header)?, Target::of(wanted, seen, context)?);
    if let Some(tenant) = tenant {
        plan.facts.team = Some(tenant.facts(host, context));
        team_rules::check(wanted, &target, tenant, seen)?;
    }
    let found = seen.connector.as_deref().filter(|found| found.state != "DELETING");
    match found {
        Some(found) => {
            let changes = TagChanges::between(&found.tags, &wanted.tags, header, context.owner)?;
            plan.steps = tags::steps(&found.arn, &found.tags, &changes, &mut first);
        }
        None => check_is_no_copy(wanted, &target, seen, context)?,
    }
    let secrets = joined(target.config.secrets().chain(target.worker.secrets()).map(|(name, _)| name));
    if !secrets.is_empty() {
        plan.notices.push(format!(
            "AWS has secrets of it in clear text, which stay until the manifest declares them with a config provider: {secrets}."
        ));
    }
    let mut planner = Planner { wanted, target, seen, context, plan, first };
    match found.map(|found| (found, found.failure())) {
        None => planner.create(),
        Some((found, Some(said))) => planner.replace_failed(found, said),
        Some((found, None)) if planner.fixed_changes(found, &planner.target.fixed).is_empty() => {
            planner.check_login(found.fixed.login).and_then(|()| planner.update(found))
        }
        Some((found, None)) => planner.replace(found),
    }?;
    tenant.inspect(|tenant| tenant.hold(&mut plan.steps, context));
    Ok(())
}

fn check_is_not_renamed(wanted: &Connector, seen: &Observation, context: &Context) -> Result<(), Refusal> {
    let is_its_own = |other: &&Arc<Observed>| {
        other.state != "DELETING" && ownership::is_ours(&other.tags, &wanted.header, context.owner)
    };
    seen.others.iter().find(is_its_own).map(|other| &other.name).map_or(Ok(()), |name| {
        let reason = format!("This manifest's connector is {name}, and one under a new name would lack its position.");
        Err(Refusal::new(Cause::Immutable, "spec.name", reason, format!("Write {name} again.")))
    })
}

/// Refuses what looks like a renamed manifest. Its connector would start from nothing, and beside the old one.
fn check_is_no_copy(wanted: &Connector, target: &Target, seen: &Observation, context: &Context) -> Result<(), Refusal> {
    let is_copy = |other: &&Arc<Observed>| {
        let is_declared = context.peers.claimant(&Claim::new("connector", &other.name), &wanted.header.place).is_some();
        other.state != "DELETING"
            && !is_declared
            && other.tags.get(OWNER).is_some_and(|owner| owner == context.owner)
            && leads_to(&other.bootstrap, &seen.endpoints)
            && other.config.value(CLASS) == target.config.value(CLASS)
            && topics::carried(&other.config) == topics::carried(&target.config)
    };
    let Some(other) = seen.others.iter().find(is_copy).filter(|_| !wanted.header.allows_duplicate) else {
        return Ok(());
    };
    let reason = format!(
        "The connector {} has the same class and topics, and no manifest here. A new one would start from nothing, and deliver its records again.",
        other.name
    );
    Err(refuse_duplicate(&other.name, reason))
}
