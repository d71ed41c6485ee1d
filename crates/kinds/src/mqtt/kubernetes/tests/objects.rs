//! The objects around the pods: who owns them, their drift, the Services, the claims and the delete.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::*;

const STORED: Edit = ("kubernetes: {", "+storage: 10Gi");
const BALANCED: Edit = ("ClusterIP", "LoadBalancer");
const WITH_TLS: Edit =
    ("1883}]", "1883}, {protocol: tls, certificate: pem, key: pem}], files: [{name: pem, content: a}]");

fn claim(name: &str, phase: &str, asked: &str, has: &str) -> PersistentVolumeClaim {
    let status = json!({"phase": phase, "capacity": {"storage": has}});
    let spec = json!({"resources": {"requests": {"storage": asked}}});
    serde_json::from_value(json!({"metadata": {"name": name, "uid": name}, "spec": spec, "status": status})).unwrap()
}

fn managed(manager: &str, operation: &str, fields: Value) -> Value {
    json!({"manager": manager, "operation": operation, "fieldsV1": fields})
}

#[test]
fn a_new_broker_gets_its_secrets_then_its_services_then_its_pods() {
    let new = |annotations, edits| planned(&Observation::default(), annotations, edits);
    let template = "serviceTemplate: {annotations: {a: b}, loadBalancerSourceRanges: [10.0.0.0/8]}, clusterDomain: example.org,
        podTemplate: {labels: {a: b}, serviceAccountName: app, env: [{name: A, value: b}], sidecars: [{name: logs}]}, replicas";
    let everything = [
        WITH_TLS,
        BALANCED,
        STORED,
        ("replicas", template),
        ("spec: {", "+metrics: {port: 9883}"),
        ("pem}]", "pem, ipv6: true}]"),
    ];
    assert_plans! {
        "a cluster" => new("", &[]),
        "guarded" => new(PROTECTED, &[MOSQUITTO, ONE_POD]),
        "with everything" => new("", &everything),
        "read-only" => new(READ_ONLY, &[]),
        "its name is taken" => after(serving(), "", &[], |seen| set_live(&mut seen.stateful_set, json!({"metadata/labels": {}}))),
        "in sync" => planned(&serving(), "", &[]),
    }
}

#[test]
fn only_the_objects_of_an_unguarded_broker_are_collected_with_it() {
    let owned = |annotations| {
        let plan = planned(&serving(), annotations, &[]);
        plan.steps.iter().filter(|step| step.title.starts_with("Set the owner")).count()
    };
    assert_eq!(["", REQUIRED, ALWAYS, RETAINED, PROTECTED].map(owned), [0, 0, 6, 6, 6]);
    let others = json!([{"apiVersion": "v1", "kind": "MqttBroker", "name": "a", "uid": "a"}, {"apiVersion": "brokerkeeper.dev/v1alpha1", "kind": "Topic", "name": "b", "uid": "b"}]);
    let unowned = |seen: &mut Observation| set_live(&mut seen.budget, json!({"metadata/ownerReferences": others}));
    assert_plans! {
        "ours is missing" => after(serving(), "", &[], unowned),
        "ours is missing, during an edit" => after(serving(), "", &[NEW_PORT], unowned),
    }
}

#[test]
fn a_delete_keeps_the_passwords_with_the_claims() {
    let deleted = |seen: Observation, annotations| {
        Run::delete().plan(&manifest(annotations, &[]), |broker, context| plan(broker, &seen, context))
    };
    let with = |event: fn(&mut Observation)| {
        let mut seen = serving();
        event(&mut seen);
        seen
    };
    assert_plans! {
        "no claim" => deleted(serving(), ""),
        "a claim" => deleted(with(|seen| seen.claims = vec![claim("data-edge-0", "Bound", "1Gi", "1Gi")]), ""),
        "under way" => deleted(with(|seen| {
            (seen.stateful_set, seen.budget, seen.headless_service, seen.own_secrets) = Default::default();
            set_live(&mut seen.service, json!({"metadata/deletionTimestamp": long_ago(1)}));
            set(seen.named_secrets.get_mut("edge-generated").unwrap(), json!({"metadata/labels": {}}));
        }), ""),
        "protected since" => deleted(serving(), PROTECTED),
        "protected all along" => deleted(started(PROTECTED, &[]), PROTECTED),
        "read-only since" => deleted(serving(), READ_ONLY),
        "read-only, and owning nothing" => deleted(started(RETAINED, &[]), READ_ONLY),
    }
}

#[test]
fn drift_is_reverted_unless_admission_or_an_autoscaler_made_it() {
    let image =
        json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {r#"k:{"name":"broker"}"#: {"f:image": {}}}}}}});
    let sidecar =
        json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {r#"k:{"name":"check"}"#: {"f:image": {}}}}}}});
    let replicas = json!({"f:spec": {"f:replicas": {}}});
    let changed = |pointer: &str, value: Value, by: Value, edits: &[Edit]| {
        after(serving(), "", edits, |seen| {
            set_live(&mut seen.stateful_set, json!({pointer: value, "metadata/managedFields": by}));
            settle(seen);
            go_on_with_members(seen);
        })
    };
    let other_image = |by: Value| changed("spec/template/spec/containers/0/image", json!("other"), by, &[]);
    let scaled = |manager, operation, edits| {
        changed("spec/replicas", json!(6), json!([managed(manager, operation, replicas.clone())]), edits)
    };
    assert_plans! {
        "by kubectl" => other_image(json!([managed("kubectl-edit", "Update", image.clone())])),
        "by a patch of ours" => other_image(json!([managed("brokerkeeper", "Update", image.clone())])),
        "by admission" => other_image(json!([managed("brokerkeeper", "Apply", image.clone()), managed("keel", "Update", sidecar)])),
        "by a controller" => other_image(json!([managed("keel", "Update", image), managed("brokerkeeper", "Apply", json!({"f:spec": {}}))])),
        "a container is gone" => changed("spec/template/spec/containers/1/name", json!("other"), json!([]), &[]),
        "scaled by an autoscaler" => scaled("hpa", "Update", &[]),
        "scaled by an autoscaler, and left out" => scaled("hpa", "Update", &[("replicas: 5,", "")]),
        "scaled by a person, and left out" => scaled("kubectl", "Update", &[("replicas: 5,", "")]),
        "scaled by admission" => scaled("brokerkeeper", "Apply", &[]),
        "the budget is changed" => after(serving(), "", &[], |seen| set_live(&mut seen.budget, json!({"spec/maxUnavailable": 3}))),
        "the budget is gone" => after(serving(), "", &[], |seen| seen.budget = None),
    }
}

/// Stores the present number of pods, so that no plan has a step for that.
fn go_on_with_members(seen: &mut Observation) {
    let members = ByteString(json!({"count": seen.replicas(), "removed": {}}).to_string().into());
    seen.named_secrets.get_mut("edge-generated").unwrap().data.as_mut().unwrap().insert("_members".into(), members);
}

#[test]
fn values_that_the_api_server_respells_or_drops_are_not_drift() {
    let differs = |wanted: Value, found: Value| {
        let applied = |spec| Applied {
            kind: ObjectKind::Service,
            metadata: ObjectMeta::default(),
            spec,
            annotations: Default::default(),
        };
        let found = live::<k8s_openapi::api::core::v1::Service>(&applied(json!({"a": found}))).unwrap();
        !drift::between(&applied(json!({"a": wanted})), &found).is_empty()
    };
    let cpu = |amount: Value| json!({"resources": {"cpu": amount}});
    for (wanted, found, is_drift) in [
        (cpu(json!(1)), cpu(json!("1000m")), false),
        (cpu(json!("0.0005")), cpu(json!("1m")), false),
        (cpu(json!("1m")), cpu(json!("2m")), true),
        (cpu(json!("1.5Gi")), cpu(json!("1536Mi")), false),
        (cpu(json!("1.1T")), cpu(json!("1100G")), false),
        (cpu(json!("1G")), cpu(json!("1000000001")), true),
        (cpu(json!("1Gi")), cpu(json!("1G")), true),
        (json!({"sizeLimit": "1k"}), json!({"sizeLimit": "1000"}), false),
        (json!("1k"), json!("1000"), true),
        (json!({"a": false, "b": 0, "c": ""}), json!({}), false),
        (json!(true), Value::Null, true),
        (json!([{"port": 1, "b": 1}]), json!([{"port": 2}, {"port": 1, "b": 1, "c": 1}]), false),
        (json!([{"port": 1, "b": 1}]), json!([{"port": 2, "b": 1}]), true),
        (json!(["a"]), json!(["a", "b"]), true),
    ] {
        assert_eq!(differs(wanted.clone(), found.clone()), is_drift, "{wanted} {found}");
    }
}

#[test]
fn an_edit_of_the_service_has_the_impact_that_its_clients_feel() {
    let ranges = |range| ("replicas", range);
    let [wide, narrow] = [
        "serviceTemplate: {loadBalancerSourceRanges: [10.0.0.0/8]}, replicas",
        "serviceTemplate: {loadBalancerSourceRanges: [10.0.0.0/9]}, replicas",
    ]
    .map(ranges);
    let address = |seen: &mut Observation| {
        set_live(
            &mut seen.service,
            json!({"status/loadBalancer/ingress": [{"hostname": "a.example"}, {"ip": "fd00::1"}]}),
        )
    };
    let exposed = ("1883}", "1883, exposed: true}");
    let hidden = [WITH_TLS, BALANCED];
    assert_plans! {
        "no address yet" => planned(&started("", &[BALANCED]), "", &[BALANCED]),
        "two addresses" => after(started("", &hidden), "", &hidden, address),
        "a new type" => planned(&serving(), "", &[BALANCED]),
        "a narrower range" => planned(&started("", &[BALANCED, wide]), "", &[BALANCED, narrow]),
        "the default type is left out" => planned(&serving(), "", &[("serviceType: ClusterIP, ", "")]),
        "a port is hidden as declared" => planned(&started("", &[WITH_TLS, BALANCED, exposed]), "", &[WITH_TLS, BALANCED, ("1883}", "1883, exposed: false}")]),
        "a port is hidden by default" => planned(&started("", &[WITH_TLS, BALANCED, exposed]), "", &hidden),
        "a port is exposed" => planned(&started("", &hidden), "", &[WITH_TLS, BALANCED, exposed]),
        "and then" => after(started("", &hidden), "", &[WITH_TLS, BALANCED, exposed], |seen| {
            take_first_step(&planned(seen, "", &[WITH_TLS, BALANCED, exposed]), seen);
            address(seen);
        }),
        "a hidden listener is removed" => planned(&started("", &hidden), WINDOW, &[WITH_TLS, BALANCED, ("{port: 1883}, ", "")]),
        "the selector breaks while a new type is held" => after(serving(), WINDOW, &[BALANCED], |seen| set_live(&mut seen.service, json!({"spec/selector": {}}))),
        "the selector breaks before a new type" => after(serving(), "", &[BALANCED], |seen| set_live(&mut seen.service, json!({"spec/selector": {}}))),
        "the revision's Secret is lost during an edit" => after(serving(), WINDOW, &[NEW_PORT], |seen| (seen.own_secrets, seen.headless_service) = Default::default()),
    }
}

#[test]
fn claims_grow_one_by_one_and_never_shrink() {
    let sized = |size: &str, claims: Vec<PersistentVolumeClaim>| {
        after(started("", &[STORED]), "", &[STORED, ("10Gi", size)], |seen| seen.claims = claims)
    };
    let bound = |asked, has| vec![claim("data-edge-0", "Bound", asked, has)];
    let unbound_or_unused =
        vec![claim("data-edge-1", "Pending", "10Gi", "10Gi"), claim("data-edge-5", "Bound", "10Gi", "10Gi")];
    assert_plans! {
        "larger" => sized("20Gi", [bound("10Gi", "10Gi"), unbound_or_unused].concat()),
        "growing" => sized("20Gi", bound("20Gi", "10Gi")),
        "grown" => sized("20Gi", bound("20Gi", "20Gi")),
        "grown by hand" => sized("20Gi", bound("30Gi", "30Gi")),
        "respelled" => sized("10240Mi", bound("10Gi", "10Gi")),
        "smaller" => sized("5Gi", Vec::new()),
        "in another class" => sized("10Gi, storageClassName: fast", Vec::new()),
        "added" => planned(&serving(), "", &[STORED]),
        "removed" => planned(&started("", &[STORED]), "", &[]),
        "a class with no claim" => planned(&serving(), "", &[("kubernetes: {", "+storageClassName: fast")]),
    }
}
