//! Connectors that another tool has made, with AWS's own offsets topic and a password in clear text.

use crate::harness::*;

const PASSWORD: &str = "correct-horse";

/// Gives the cluster's manifest, and the connector's from `import`.
fn made_elsewhere(aws: &Aws, more: Value) -> [Manifest; 2] {
    let location = json!({"s3Location": {"bucketArn": "arn:aws:s3:::msk-plugins", "fileKey": "file.jar"}});
    let plugin = json!({"name": "theirs", "contentType": "JAR", "location": location});
    let plugin = json!({"customPluginArn": aws.connect("POST", "/v1/custom-plugins", plugin).1["customPluginArn"], "revision": 1});
    aws.advance(60);
    let brokers =
        aws.call("GET", "/v1/clusters/{}/bootstrap-brokers", &aws.cluster("orders")["clusterArn"], Value::Null).1;
    let vpc = json!({"subnets": ["subnet-a", "subnet-b"], "securityGroups": ["sg-a"]});
    let mut config = connector("").0["spec"]["config"].take();
    config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let theirs = json!({
        "connectorName": "lines",
        "capacity": {"autoScaling": {"mcuCount": 1, "minWorkerCount": 1, "maxWorkerCount": 2}},
        "connectorConfiguration": config,
        "kafkaCluster": {"apacheKafkaCluster": {"bootstrapServers": brokers["bootstrapBrokerStringSaslIam"], "vpc": vpc}},
        "kafkaClusterClientAuthentication": {"authenticationType": "IAM"},
        "kafkaClusterEncryptionInTransit": {"encryptionType": "TLS"},
        "kafkaConnectVersion": "2.7.1",
        "plugins": [{"customPlugin": plugin}],
        "serviceExecutionRoleArn": CONNECTOR_ROLE,
    });
    assert_eq!(aws.connect("POST", "/v1/connectors", theirs).0, 200);
    aws.advance(60);
    let imported = documents(&aws.run_alone("import").succeeds().never_says(PASSWORD).stdout);
    [with_logins(), imported.into_iter().find(|manifest| manifest.0["kind"] == "Connector").unwrap()]
}

#[test]
fn a_password_that_aws_has_is_kept_through_an_update_and_shown_nowhere() {
    let aws = Aws::running(&[]);
    let url = format!("jdbc:postgresql://db/shop?user=app&password={PASSWORD}");
    let [cluster, imported] = made_elsewhere(&aws, json!({"database.password": PASSWORD, "connection.url": url}));
    assert_eq!(aws.writes_of(&[cluster.clone(), imported.clone()]), ["TagResource"]);
    aws.break_connectors("batch.size", "0", &format!("Cannot log in with {PASSWORD}"));
    for (size, code) in [("5", 0), ("0", 1)] {
        let edited = [cluster.clone(), imported.clone().configured("batch.size", size)];
        aws.run("plan -o json", &edited).says("database.password").never_says(PASSWORD);
        aws.run("sync --log-level debug", &edited).exits(code).never_says(PASSWORD);
        aws.run("status -o json", &edited).exits(code).never_says(PASSWORD);
        aws.run("history -o json", &edited).says("batch.size").never_says(PASSWORD);
    }
    assert_eq!(aws.connector().details["connectorConfiguration"]["database.password"], PASSWORD);
    aws.run("validate", &imported.configured("database.password", PASSWORD))
        .exits(2)
        .says("${secretsmanager:")
        .never_says(PASSWORD);
}

#[test]
fn an_adopted_connector_keeps_the_offsets_topic_of_its_arn_through_a_crash_in_its_replacement() {
    let aws = Aws::running(&[]);
    made_elsewhere(&aws, json!({}));
    let offsets = aws.connector().details["offsetsTopic"].clone();
    assert!(offsets.as_str().unwrap().starts_with("__amazon_msk_connect_offsets_lines_"));
    let ours = [with_logins(), connector("lines").annotated("services.k8s.aws/adoption-policy", "adopt-or-create")];
    aws.run("plan", &ours).says("its position is left behind").says(&format!("topic: {}", offsets.as_str().unwrap()));
    let ours = aws.approve_last(ours.map(|one| match one.0["kind"] == "Connector" {
        true => one.with("worker", json!({"offset.storage.topic": offsets})),
        false => one,
    }));
    aws.inject(Fault::new("CreateConnector", Effect::Deny));
    aws.sync(&ours).exits(1).says("No connector exists");
    assert_eq!(aws.items("connector"), []);
    aws.sync(&ours).succeeds();
    assert_eq!(aws.connector().details["offsetsTopic"], offsets);
    // Their plugin is not ours to delete.
    assert_eq!(aws.parts(), [2, 1]);
}
