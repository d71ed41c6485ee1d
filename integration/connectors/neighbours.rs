//! A connector beside its cluster, its team, its MQTT broker and a prune.

use super::beside_orders;
use crate::harness::*;

#[test]
fn a_cluster_is_neither_deleted_nor_closed_under_a_connector_of_any_owner() {
    let open = || orders().with("clientAuthentication.sasl.iam.enabled", true);
    let aws = Aws::having(&open());
    aws.upload(PLUGIN, "PK one");
    let theirs = [connector("by-iam"), connector("open").with("login", "TLS").configured("topic", "other")];
    aws.run("sync --owner them", &theirs.map(|one| aws.by_arn(one))).succeeds();
    aws.assert_refused(&open().with("clientAuthentication.sasl.iam.enabled", false), "connector by-iam");
    aws.assert_refused(&open().with("clientAuthentication.unauthenticated.enabled", false), "connector open");
    aws.assert_fails("delete --yes", &open(), "connector/by-iam");
}

#[test]
fn a_prune_takes_a_connector_with_its_parts_before_its_cluster_and_a_rename_is_refused() {
    let aws = Aws::running(&[connector("lines")]);
    aws.assert_refused(&beside_orders(connector("lines").with("name", "other")), "lack its position");
    aws.assert_fails("sync --prune --owner default", &beside_orders(connector("other")), "spec.name: lines");
    aws.run("sync --prune --owner default --max-deletes 2", &configuration("other", "num.partitions=1")).succeeds();
    let deletes = ["DeleteConnector", "DeleteCustomPlugin", "DeleteWorkerConfiguration", "DeleteCluster"];
    assert_eq!(aws.writes()[1..], deletes);
}

#[test]
fn a_prune_finds_the_parts_of_a_connector_that_was_never_created() {
    let aws = Aws::running(&[]);
    aws.inject(Fault::new("CreateConnector", Effect::Deny));
    aws.sync(&beside_orders(connector("lines"))).exits(1);
    assert_eq!(aws.parts(), [1, 1]);
    aws.run("sync --prune --owner default", &with_logins()).succeeds();
    assert_eq!(aws.parts(), [0, 0]);
}

#[test]
fn a_teams_connector_obeys_the_terms_on_record_and_gets_a_policy_for_its_topics() {
    let aws =
        Aws::running(&[team("billing").with("limits.connectors", json!({"roleARNs": [CONNECTOR_ROLE], "mcus": 2}))]);
    let own = || aws.by_arn(connector("billing-lines").in_namespace("billing")).configured("topic", "billing.lines");
    for (outside, field) in [
        (own().with("roleARN", "arn:aws:iam::123456789012:role/admin"), "spec.roleARN"),
        (own().configured("topic", "shipping.lines"), "spec.config.topic"),
    ] {
        aws.assert_fails("sync --owner billing", &outside, field);
        aws.run("policy --owner billing", &outside).exits(1).says(field);
    }
    aws.run("sync --owner billing", &own()).succeeds();
    aws.run("policy --owner billing", &own()).succeeds().says("/billing.lines\"").says("_offsets_billing-lines\"");
}

#[test]
fn the_address_and_the_login_follow_the_mqtt_broker() {
    let aws = Aws::new();
    aws.upload("msk-plugins-example/camel-mqtt5.zip", "PK camel");
    let config = |name: &str| aws.connector().details["connectorConfiguration"][name].as_str().unwrap().to_owned();
    aws.run("plan --out saved.json", MQTT_TO_KAFKA).succeeds();
    aws.run("sync --plan saved.json", MQTT_TO_KAFKA).succeeds();
    let private = || aws.run("status -o json", MQTT_TO_KAFKA).reports()[2]["endpoints"]["private"].take();
    assert_eq!(config("camel.kamelet.mqtt5-source.brokerUrl"), private());
    let secret = "brokerkeeper/default/default/vehicles/users/kafka";
    assert_eq!(
        config("camel.kamelet.mqtt5-source.password"),
        format!("${{ssm::/aws/reference/secretsmanager/{secret}}}")
    );
    aws.run("policy", MQTT_TO_KAFKA).succeeds().says(&format!("secret:{secret}-??????"));
    aws.assert_converged(MQTT_TO_KAFKA);

    aws.secrets_manager("PutSecretValue", json!({"SecretId": secret, "SecretString": "another-password"}));
    let writes = aws.writes_of(MQTT_TO_KAFKA);
    assert_eq!(writes.iter().position(|call| call == "UpdateConnector"), Some(writes.len() - 1), "{writes:?}");
    let moved = MQTT_TO_KAFKA.replace("  users:", "  listeners: [{port: 1884}]\n  users:");
    aws.see_through(aws.start("sync", moved.as_str())).succeeds();
    assert!(config("camel.kamelet.mqtt5-source.brokerUrl").ends_with(":1884"));
}
