//! Passwords, and the Secrets and ConfigMaps that a revision is made from.

use brokerkeeper_core::resource::{Peers, Resource};
use k8s_openapi::api::core::v1::ConfigMap;

use std::collections::BTreeMap;

use super::*;

const MOUNTS: Edit = (
    "kubernetes: {",
    "+volumes: [{name: a, configMap: {name: rules}}, {name: b, projected: {sources: [{secret: {name: keys, optional: true}}]}}],
     podTemplate: {env: [{name: A, valueFrom: {secretKeyRef: {name: token, key: a}}}]}",
);

fn generated(seen: &mut Observation) -> &mut BTreeMap<String, ByteString> {
    seen.named_secrets.get_mut("edge-generated").unwrap().data.as_mut().unwrap()
}

fn with_sources(rules: &str) -> Observation {
    let rules = ConfigMap { data: Some([("a".into(), rules.into())].into()), ..ConfigMap::default() };
    let named_secrets = [("token".into(), secret_of("a", "b"))].into();
    Observation { config_maps: [("rules".into(), rules)].into(), named_secrets, ..Observation::default() }
}

#[test]
fn a_lost_secret_is_restored_and_a_removed_key_is_a_new_password() {
    let single = || started("", &[ONE_POD]);
    let new_cookie = |seen: &mut Observation| _ = generated(seen).insert("_cookie".into(), ByteString("new".into()));
    assert_plans! {
        "the Secret is lost" => after(serving(), "", &[], |seen| seen.named_secrets.clear()),
        "it is back with another uid" => after(serving(), "", &[], |seen| seen.named_secrets.get_mut("edge-generated").unwrap().metadata.uid = Some("new".into())),
        "a key is removed" => after(serving(), "", &[], |seen| _ = generated(seen).remove("app")),
        "a cluster's cookie is edited" => after(serving(), "", &[], new_cookie),
        "a single node's cookie is edited" => after(single(), "", &[ONE_POD], new_cookie),
        "the revision's Secret is lost" => after(serving(), WINDOW, &[], |seen| seen.own_secrets.clear()),
        "the StatefulSet is lost" => after(serving(), WINDOW, &[], |seen| seen.stateful_set = None),
        "a named Secret is missing" => planned(&serving(), "", &[("name: app", "name: app, passwordFrom: {secretKeyRef: {name: a, key: b}}")]),
    }
}

#[test]
fn a_key_that_we_wrote_goes_unless_a_broker_of_the_namespace_names_it() {
    let goes = |manager: &str, other: &str| {
        let mut seen = serving();
        generated(&mut seen).insert("old".into(), ByteString("a".into()));
        let fields = json!([{"manager": manager, "fieldsV1": {"f:data": {"f:old": {}, "f:_cookie": {}, "f:app": {}}}}]);
        set(seen.named_secrets.get_mut("edge-generated").unwrap(), json!({"metadata/managedFields": fields}));
        let user = ("name: app", "name: app, passwordFrom: {secretKeyRef: {name: edge-generated, key: old}}");
        let run = Run::sync().beside(&manifest("", &[("name: edge,", other), user]));
        let plan = run.plan(&manifest("", &[]), |broker, context| plan(broker, &seen, context));
        plan.steps.first().map(|step| step.changes[0].from.to_string())
    };
    assert_eq!(goes("brokerkeeper", "name: other, namespace: far,").unwrap(), r#"["old"]"#);
    assert_eq!([goes("kubectl", "name: other, namespace: far,"), goes("brokerkeeper", "name: other,")], [None, None]);
}

#[test]
fn the_pods_mount_copies_so_that_an_edit_of_a_source_is_a_revision() {
    let running = || started_from(with_sources("a"), "", &[MOUNTS]);
    assert_plans! {
        "new" => planned(&with_sources("a"), "", &[MOUNTS]),
        "unchanged" => planned(&running(), "", &[MOUNTS]),
        "edited" => after(running(), "", &[MOUNTS], |seen| seen.config_maps = with_sources("b").config_maps),
        "a volume's source is missing" => after(running(), "", &[MOUNTS], |seen| seen.config_maps.clear()),
        "a variable's source is missing" => after(running(), "", &[MOUNTS], |seen| _ = seen.named_secrets.remove("token")),
    }
}

#[test]
fn the_driver_learns_what_to_read_and_to_hand_to_clients() {
    let user = ("{name: app}", "{name: a@b}, {name: own, passwordFrom: {secretKeyRef: {name: mine, key: a}}}");
    Run::sync().with(&manifest("", &[MOUNTS, user]), |broker: &KubernetesBroker, _| {
        assert_eq!(Vec::from_iter(broker.named_secrets()), ["edge-generated", "keys", "mine", "token"]);
        assert_eq!(Vec::from_iter(broker.mounted_config_maps()), ["rules"]);
        assert_eq!(broker.mentions(&Peers::new(&[]))[0], "Secret default/edge-generated");
        assert_eq!(broker.disrupts(&Peers::new(&[])).unwrap(), "MqttBroker edge");
        let connection = crate::mqtt::by_secret_key(broker.credentials(&secret_of("a_at_b", "word")));
        assert_eq!(Vec::from_iter(connection), [("password.a_at_b".into(), "word".into())]);
    });
    assert!(!format!("{:?}", Call::Create(secret_of("a", "word"))).contains("ByteString"));
}

#[test]
fn an_expired_certificate_is_not_rolled_out_but_its_pods_are_still_repaired() {
    let tls = (
        "1883}]",
        "1883}, {protocol: tls, certificate: pem, key: pem}], files: [{name: pem, contentFrom: {secretKeyRef: {name: tls, key: a}}}]",
    );
    let with_certificate = || Observation {
        named_secrets: [("tls".into(), secret_of("a", &certificate(1969, 1971)))].into(),
        ..Observation::default()
    };
    let later = |seen: Observation| {
        Run::sync().at(400 * 86400).plan(&manifest("", &[tls]), |broker, context| plan(broker, &seen, context))
    };
    let running = || started_from(with_certificate(), "", &[tls]);
    assert_eq!(planned(&running(), "", &[tls]).facts.expiries[0].at, at(365 * 86400));
    assert_eq!(refusal(&later(with_certificate())).1, "spec.files.pem");
    assert_eq!(refusal(&later(running())).1, "spec.files.pem");
    assert_eq!(calls(&later(Observation { stateful_set: None, ..running() })), ["Apply"]);
    assert_eq!(calls(&later(Observation { budget: None, ..running() })), ["Apply"]);
}
