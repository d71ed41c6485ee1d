//! A resource's status: what it should be, and the smallest patch that makes it so. No I/O.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Cause, HealthState, State, Step};
use brokerkeeper_core::resource::{Adoption, Header};
use brokerkeeper_core::text::{joined, printable, time};
use brokerkeeper_engine::report::Report;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{JSONSchemaProps, JSONSchemaPropsOrArray};
use serde_json::{Map, Value, json};

use super::intake::Fault;
use super::registry::Entry;

/// ACK's status has each endpoint of a cluster as a field of its own.
const BOOTSTRAP: &str = "bootstrapBrokerString";
const HEALTHY: &str = "Healthy";

pub fn endpoints_in(status: &Value) -> BTreeMap<String, String> {
    let fields = status.as_object().into_iter().flatten().filter(|(name, _)| name.starts_with(BOOTSTRAP));
    fields.filter_map(|(name, hosts)| Some((name.clone(), hosts.as_str()?.to_owned()))).collect()
}

/// Returns the status for a report. `fault` is what kept the connection Secret from being written.
pub fn of_report(
    entry: &Entry,
    header: &Header,
    report: &Report,
    endpoints: &BTreeMap<String, String>,
    fault: Option<String>,
    schema: &JSONSchemaProps,
) -> Value {
    let (plan, facts) = (&report.plan, &report.plan.facts);
    let state = if fault.is_some() && report.state.is_done() { State::Failed } else { report.state };
    let sentences: Vec<String> = (report.error.iter().cloned().chain(fault))
        .chain(plan.refusals.iter().map(ToString::to_string))
        .chain(report.running.iter().map(|step| format!("Running: {step}.")))
        .chain(report.waiting.iter().map(|wait| format!("Waiting for {wait}.")))
        .chain(
            (!plan.steps.is_empty())
                .then(|| format!("To come: {}.", joined(plan.steps.iter().map(|step| &step.title)))),
        )
        .collect();
    let notices: Vec<String> = plan.notices.iter().cloned().chain(own_notices(entry, header)).collect();
    let is_told_by_notice = state == State::Retained && sentences.is_empty();
    let mut message = if sentences.is_empty() && !is_told_by_notice {
        vec!["It matches its manifest.".to_owned()]
    } else {
        sentences
    };
    // ACK's CRDs have no field for notices, so there they go into the message.
    if is_told_by_notice || schema.properties.as_ref().is_some_and(|fields| !fields.contains_key("notices")) {
        message.extend(notices.iter().map(|notice| format!("Notice: {notice}")));
    }
    let mut status = standing(entry, state, &message.join(" "));
    status["conditions"].as_array_mut().into_iter().for_each(|conditions| conditions.extend(healthy(entry, report)));
    let listed = |lines: Vec<String>| {
        if lines.is_empty() { Value::Null } else { lines.iter().map(|line| printable(line)).collect() }
    };
    status["steps"] = listed(report.running.iter().chain(&plan.steps).map(Step::in_words).collect());
    status["notices"] = listed(notices);
    status["waitingFor"] = report.waiting.as_ref().map(ToString::to_string).into();
    // A read that failed, or was of the wrong place, must not erase what the last one knew.
    let is_elsewhere = plan.refusals.iter().any(|refusal| refusal.cause == Cause::Elsewhere);
    if facts.arn.is_some() || (report.error.is_none() && !is_elsewhere) {
        for (name, value) in facts.ack_status.iter().flat_map(|fields| fields.as_object()).flatten() {
            status[name] = without_nulls(value);
        }
        status["state"] = facts.state.clone().into();
        status["currentVersion"] = facts.current_version.clone().into();
        status["endpoints"] =
            Some(&facts.endpoints).filter(|endpoints| !endpoints.is_empty()).map(|endpoints| json!(endpoints)).into();
        for name in
            endpoints_in(&entry.status()).keys().chain(endpoints.keys()).filter(|name| name.starts_with(BOOTSTRAP))
        {
            status[name] = endpoints.get(name).cloned().into();
        }
    }
    // Only a resource that is ours to manage gets its ARN here, since under ACK's finalizer that means "adopt it".
    if let Some(arn) = facts.arn.as_ref().filter(|_| plan.refusals.is_empty())
        && let ["arn", partition, _, region, account, ..] = arn.split(':').collect::<Vec<_>>()[..]
    {
        status["ackResourceMetadata"] =
            json!({"arn": arn, "ownerAccountID": account, "partition": partition, "region": region});
    } else if state == State::InSync && facts.arn.is_none() {
        status["ackResourceMetadata"] = Value::Null;
    }
    status
}

fn own_notices(entry: &Entry, header: &Header) -> Option<String> {
    let notice = "Unlike ACK, brokerkeeper does not fill in the spec, and watches only what it declares. `brokerkeeper import` prints one.";
    (header.adoption == Adoption::Only && !header.read_only && !entry.has_spec()).then(|| notice.to_owned())
}

/// Removes null fields. The API server does not store them, so they would differ for ever.
fn without_nulls(value: &Value) -> Value {
    let Some(fields) = value.as_object() else { return value.clone() };
    fields.iter().filter(|(_, field)| !field.is_null()).map(|(name, field)| (name, field.clone())).collect()
}

pub fn of_fault(entry: &Entry, fault: &Fault) -> Value {
    let mut status = match fault {
        Fault::Invalid(message) => standing(entry, State::Refused, message),
        Fault::Pending(message) => standing(entry, State::Waiting, message),
    };
    (status["steps"], status["waitingFor"]) = (Value::Null, Value::Null);
    status
}

fn condition(entry: &Entry, kind: &str, status: &str, reason: &str, message: &str) -> Value {
    let unchanged = written_condition(entry, kind).filter(|earlier| earlier["status"] == status);
    let since =
        unchanged.map_or_else(|| time(jiff::Timestamp::now()).into(), |earlier| earlier["lastTransitionTime"].clone());
    json!({
        "type": kind,
        "status": status,
        "reason": reason,
        "message": format!("{:.4000}", printable(message)),
        "lastTransitionTime": since,
        "observedGeneration": entry.generation,
    })
}

fn written_condition(entry: &Entry, kind: &str) -> Option<Value> {
    entry.status()["conditions"].as_array()?.iter().find(|earlier| earlier["type"] == kind).cloned()
}

/// Builds the condition that tells of the brokers. `Ready` is only about the manifest, or a busy hour would fail a deploy.
fn healthy(entry: &Entry, report: &Report) -> Option<Value> {
    // A new leader reports once before its first read of the health, and that must not rewrite every resource.
    let Some(health) = &report.health else {
        return written_condition(entry, HEALTHY).filter(|_| report.awaits_health);
    };
    let (status, reason, message) = match health.state {
        HealthState::Ok if health.brokers.is_empty() => ("True", "Ok", "No fault was found.".to_owned()),
        HealthState::Ok => ("True", "Ok", "Every broker is up, in sync and within AWS's thresholds.".to_owned()),
        HealthState::Degraded => ("False", "Degraded", health.reasons.join(" ")),
        HealthState::Unknown => ("Unknown", "Unknown", health.reasons.join(" ")),
    };
    Some(condition(entry, HEALTHY, status, reason, &message))
}

/// Builds the conditions. Flux's health check reads `Reconciling` and `Stalled`, which are present only while true.
fn standing(entry: &Entry, state: State, message: &str) -> Value {
    let reason: String = state.code().split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    let condition =
        |kind: &str, holds: bool| condition(entry, kind, if holds { "True" } else { "False" }, &reason, message);
    let mut conditions =
        vec![condition("Ready", state == State::InSync), condition("ACK.ResourceSynced", state == State::InSync)];
    if state.is_error() {
        conditions.extend([condition("ACK.Terminal", true), condition("Stalled", true)]);
    } else if !state.is_done() {
        conditions.push(condition("Reconciling", true));
    }
    json!({"observedGeneration": entry.generation, "conditions": conditions})
}

/// Returns a merge patch of the fields that differ. Those that the installed CRD would drop are left out
/// first, or they would differ for ever.
pub fn patch(current: &Value, mut wanted: Value, schema: &JSONSchemaProps) -> Option<Value> {
    prune(&mut wanted, schema);
    let Value::Object(wanted) = wanted else { return None };
    let mut differing: Map<String, Value> =
        wanted.into_iter().filter(|(name, value)| current[name] != *value).collect();
    for (name, value) in differing.iter_mut().filter(|(_, value)| value.is_object()) {
        for key in current[name].as_object().into_iter().flat_map(Map::keys) {
            value[key] = value[key].take();
        }
    }
    (!differing.is_empty()).then(|| differing.into())
}

fn prune(value: &mut Value, schema: &JSONSchemaProps) {
    match (value, &schema.properties, &schema.items) {
        (Value::Object(fields), Some(known), _) => {
            fields.retain(|name, field| known.get(name).map(|schema| prune(field, schema)).is_some());
        }
        (Value::Array(items), _, Some(JSONSchemaPropsOrArray::Schema(schema))) => {
            items.iter_mut().for_each(|item| prune(item, schema))
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_has_only_what_differs_and_what_the_crd_keeps() {
        let schema = serde_json::from_value(json!({"properties": {"state": {}, "endpoints": {}}})).unwrap();
        let current = json!({"state": "ACTIVE", "endpoints": {"old": "a"}});
        assert_eq!(patch(&current, json!({"state": "ACTIVE", "notices": ["dropped"]}), &schema), None);
        let wanted = json!({"state": "ACTIVE", "endpoints": {"new": "b"}});
        assert_eq!(patch(&current, wanted, &schema), Some(json!({"endpoints": {"new": "b", "old": null}})));
    }
}
