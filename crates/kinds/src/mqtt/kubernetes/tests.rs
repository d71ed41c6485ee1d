//! Plans, from the objects that one manifest gave to another manifest.

mod objects;
mod pods;
mod reloads;
mod rollout;
mod secrets;

use brokerkeeper_core::plan::Plan;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::planning::*;

const OPEN_START: &str = "brokerkeeper.dev/allow-open-start: 'true'";

fn manifest(annotations: &str, edits: &[(&str, &str)]) -> String {
    let text = format!(
        "{{apiVersion: brokerkeeper.dev/v1alpha1, kind: MqttBroker, metadata: {{name: edge, uid: u, annotations: {{{OPEN_START}, {annotations}}}}}, spec: {{
          engine: emqx, version: 5.8.6, users: [{{name: app}}], listeners: [{{port: 1883}}],
          kubernetes: {{replicas: 5, serviceType: ClusterIP, nodeSelector: {{pool: a}}}}}}}}"
    );
    edited(&text, edits)
}

fn live<T: DeserializeOwned>(applied: &Applied) -> Option<Live<T>> {
    let metadata = ObjectMeta { uid: Some(applied.name().to_owned()), ..applied.metadata.clone() };
    serde_json::from_value(json!({"metadata": metadata, "spec": applied.spec})).unwrap()
}

/// As the API server would.
fn take_first_step(plan: &Plan, seen: &mut Observation) {
    let action = plan.steps[0].delivery.action.as_deref().unwrap() as &dyn std::any::Any;
    match action.downcast_ref().unwrap() {
        Call::Generate { secret, keys, .. } => {
            let secret = seen.named_secrets.entry("edge-generated".into()).or_insert(secret.clone());
            secret
                .data
                .get_or_insert_default()
                .extend(keys.iter().map(|key| (key.clone(), ByteString(key.clone().into()))));
        }
        Call::Create(secret) => seen.own_secrets.push(secret.clone()),
        Call::Apply(applied) => match (applied.kind, applied.name()) {
            (ObjectKind::StatefulSet, "edge") => seen.stateful_set = live(applied),
            (ObjectKind::StatefulSet, _) => seen.trial = live(applied),
            (ObjectKind::Service, "edge") => seen.service = live(applied),
            (ObjectKind::Service, "edge-internal") => seen.internal_service = live(applied),
            (ObjectKind::Service, _) => seen.headless_service = live(applied),
            _ => seen.budget = live(applied),
        },
        Call::Patch { kind: ObjectKind::StatefulSet, patch, .. } => {
            let annotations = seen.stateful_set.as_mut().unwrap().object.metadata.annotations.as_mut().unwrap();
            for (key, value) in patch["metadata"]["annotations"].as_object().unwrap() {
                annotations.insert(key.clone(), value.as_str().unwrap_or_default().to_owned());
            }
        }
        Call::Patch { kind: ObjectKind::Secret, name, patch } if name.ends_with("-credentials") => {
            let secret = seen.own_secrets.iter_mut().find(|secret| secret.metadata.name.as_ref() == Some(name));
            let data = secret.unwrap().data.as_mut().unwrap();
            for (key, value) in patch["data"].as_object().unwrap() {
                data.remove(key);
                data.extend(serde_json::from_value(value.clone()).ok().map(|value| (key.clone(), value)));
            }
        }
        Call::Patch { kind: ObjectKind::Pod, name, patch } => {
            let pod = seen.pods.iter_mut().find(|pod| pod.metadata.name.as_ref() == Some(name)).unwrap();
            pod.metadata.annotations = serde_json::from_value(patch["metadata"]["annotations"].clone()).unwrap();
        }
        Call::Patch { kind: ObjectKind::Secret, name, patch } if patch["data"].is_object() => seen
            .named_secrets
            .get_mut(name)
            .unwrap()
            .data
            .as_mut()
            .unwrap()
            .retain(|key, _| patch["data"].get(key).is_none()),
        Call::Patch { kind: ObjectKind::Secret, name, patch } => {
            let members = ByteString(patch["stringData"]["_members"].as_str().unwrap().into());
            seen.named_secrets.get_mut(name).unwrap().data.as_mut().unwrap().insert("_members".into(), members);
        }
        Call::Delete { kind: ObjectKind::Secret, name, .. } => {
            seen.own_secrets.retain(|secret| secret.metadata.name.as_ref() != Some(name))
        }
        Call::Delete { kind: ObjectKind::StatefulSet, .. } => seen.trial = None,
        _ => panic!("{}", plan.steps[0]),
    }
}

fn planned(seen: &Observation, annotations: &str, edits: &[(&str, &str)]) -> Plan {
    plan_of(&manifest(annotations, edits), |broker, context| plan(broker, seen, context))
}

/// Takes the steps that nothing holds.
fn go_on(seen: &mut Observation, annotations: &str, edits: &[(&str, &str)]) -> Plan {
    loop {
        let plan = planned(seen, annotations, edits);
        match plan.steps.first() {
            Some(step) if step.holds.is_empty() => take_first_step(&plan, seen),
            _ => return plan,
        }
    }
}

fn pod(name: &str, owner: &str, revision: &str, status: Value) -> Pod {
    let owners = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": owner}]);
    let metadata = json!({"name": name, "labels": {"brokerkeeper.dev/revision": revision}, "ownerReferences": owners});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"nodeName": "a", "containers": []}, "status": status}))
        .unwrap()
}

fn ready() -> Value {
    json!({"conditions": [{"type": "Ready", "status": "True"}, {"type": "ContainersReady", "status": "True"}]})
}

/// As the StatefulSet's controller and the kubelet would.
fn settle(seen: &mut Observation) {
    let revision = seen.revision().unwrap().to_owned();
    seen.pods =
        (0..seen.replicas().unwrap_or(1)).map(|at| pod(&format!("edge-{at}"), "edge", &revision, ready())).collect();
}

fn run_trial(seen: &mut Observation, status: Value) {
    let trial = seen.trial.as_ref().unwrap();
    let revision = trial.spec["template"]["metadata"]["labels"]["brokerkeeper.dev/revision"].as_str().unwrap();
    seen.trial_pods = vec![pod("trial-0", trial.object.metadata.uid.as_ref().unwrap(), revision, status)];
}

fn crashed(log: &str) -> Value {
    let state = json!({"terminated": {"exitCode": 1, "message": log}});
    json!({"containerStatuses": [{"name": "broker", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state}]})
}

fn serving() -> Observation {
    started("", &[])
}

/// The pods that the release a52008c made for the usual manifest. Their revision's Secret is then stored again.
fn in_the_second_layout() -> Observation {
    let name = Some("edge-a322d551fcc50636".to_owned());
    let stored = Secret { metadata: ObjectMeta { name, ..ObjectMeta::default() }, ..Secret::default() };
    let mut seen = started_from(
        Observation { named_secrets: serving().named_secrets, own_secrets: vec![stored], ..Observation::default() },
        "",
        &[],
    );
    seen.own_secrets.clear();
    go_on(&mut seen, "", &[]);
    seen
}

fn ports(seen: &Observation) -> Value {
    seen.service.as_ref().unwrap().spec["ports"].as_array().unwrap().iter().map(|port| port["port"].clone()).collect()
}

const NEW_PORT: (&str, &str) = ("1883", "1884");
const MOSQUITTO: Edit = ("emqx, version: 5.8.6", "mosquitto, version: 2.0.20");
const ONE_POD: Edit = ("replicas: 5", "replicas: 1");

fn started(annotations: &str, edits: &[Edit]) -> Observation {
    started_from(Observation::default(), annotations, edits)
}

fn started_from(mut seen: Observation, annotations: &str, edits: &[Edit]) -> Observation {
    go_on(&mut seen, annotations, edits);
    settle(&mut seen);
    go_on(&mut seen, annotations, edits);
    seen
}

/// Sets the values at JSON pointers, and makes the objects on the way.
fn put(mut whole: Value, values: Value) -> Value {
    for (pointer, value) in values.as_object().unwrap() {
        let place = pointer.split('/').fold(&mut whole, |part, key| match key.parse::<usize>() {
            Ok(index) => &mut part[index],
            Err(_) => &mut part[key.replace("~1", "/")],
        });
        *place = value.clone();
    }
    whole
}

fn set<T: Serialize + DeserializeOwned>(object: &mut T, values: Value) {
    *object = serde_json::from_value(put(json!(object), values)).unwrap();
}

fn set_live<T: Serialize + DeserializeOwned>(live: &mut Option<Live<T>>, values: Value) {
    let Live { object, spec } = live.take().unwrap();
    *live = serde_json::from_value(put(put(json!(object), json!({"spec": spec})), values)).unwrap();
}

/// Plans for an observation after something has happened to it.
fn after(mut seen: Observation, annotations: &str, edits: &[Edit], event: impl FnOnce(&mut Observation)) -> Plan {
    event(&mut seen);
    planned(&seen, annotations, edits)
}

fn secret_of(key: &str, text: &str) -> Secret {
    Secret { data: Some([(key.into(), ByteString(text.into()))].into()), ..Secret::default() }
}

fn long_ago(seconds: i64) -> String {
    at(-seconds).to_string()
}
