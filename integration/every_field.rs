//! No edit is silently ignored: each field of the generated schema is changed in turn.
//!
//! The verdict comes from the simulator, not from the controller: unless the edit is refused by
//! name, something in AWS must have been written with the new value.

use std::collections::BTreeSet;

use crate::harness::*;

/// No call changes these, or files cannot look them up.
const OF_ANY_CLUSTER: [&str; 2] = ["name", "associatedSCRAMSecretRefs"];
const OF_PROVISIONED: &[&str] = &[
    "brokerNodeGroupInfo.clientSubnets",
    "brokerNodeGroupInfo.clientSubnetRefs",
    "brokerNodeGroupInfo.securityGroupRefs",
    "encryptionInfo.encryptionAtRest.dataVolumeKMSKeyID",
    "encryptionInfo.encryptionInTransit.inCluster",
    // These break a rule on the cluster that the test starts from: it has no open listener, and Standard brokers.
    "encryptionInfo.encryptionInTransit.clientBroker",
    "rebalancing.status",
];

/// The paths of a spec's leaves. A list is a leaf.
pub fn leaves(schema: &Value, prefix: &str) -> Vec<(String, Value)> {
    let fields =
        schema["properties"].as_object().unwrap().iter().map(|(name, field)| (format!("{prefix}{name}"), field));
    fields
        .flat_map(|(path, field)| {
            if field["properties"].is_object() {
                leaves(field, &format!("{path}."))
            } else {
                vec![(path, field.clone())]
            }
        })
        .collect()
}

pub fn spec_schema(aws: &Aws, kind: &str) -> Value {
    let kinds = aws.run_alone("schema").succeeds().json()["oneOf"].take();
    kinds.as_array().unwrap().iter().find(|schema| schema["properties"]["kind"]["enum"][0] == kind).unwrap()["properties"]["spec"].clone()
}

/// A valid value other than the present one. A text or list field that is added later has none here, and fails the test.
fn another_value(path: &str, schema: &Value, present: &Value) -> Option<Value> {
    let name = path.rsplit('.').next().unwrap();
    Some(match (schema["type"].as_str().unwrap(), name) {
        _ if schema["enum"].is_array() => {
            schema["enum"].as_array().unwrap().iter().rfind(|choice| *choice != present)?.clone()
        }
        ("boolean", _) => json!(*present != true),
        (_, "numberOfBrokerNodes") => json!(6),
        (_, "revision") => json!(2),
        (_, "producerByteRate" | "consumerByteRate") => json!(1_000_000),
        ("number", _) => json!(12.5),
        ("integer", _) => json!(present.as_u64().unwrap() + 50),
        (_, "kafkaVersion") => json!("3.9.x"),
        (_, "instanceType") => json!("kafka.m7g.8xlarge"),
        (_, "policy") => json!(policy("444455556666")),
        (_, "tags") => json!({"team": "other"}),
        (_, "arn") => json!(arn("configuration", "second")),
        (_, "targetClusterARN") => json!(arn("cluster", "second")),
        (_, "serverProperties") => json!("num.partitions=9"),
        (_, "kafkaVersions") => json!(["3.9.x"]),
        (_, "clientSubnets") => json!(["subnet-a", "subnet-b", "subnet-other"]),
        (_, "securityGroups") => json!(["sg-other"]),
        (_, "vpcConfigs") => json!([{"subnetIDs": ["subnet-a", "subnet-other"]}]),
        (_, "associatedSCRAMSecrets") => json!([secret("other")]),
        (_, "certificateAuthorityARNList") => {
            json!(["arn:aws:acm-pca:us-east-1:123456789012:certificate-authority/other"])
        }
        ("array", _) if name.ends_with("Refs") => json!([{"from": {"name": "other"}}]),
        (
            _,
            "name" | "namespace" | "description" | "vpcID" | "dataVolumeKMSKeyID" | "logGroup" | "deliveryStream"
            | "bucket" | "prefix",
        ) => json!("other"),
        _ => panic!("this test has no second value for the new field {path}"),
    })
}

fn arn(kind: &str, name: &str) -> String {
    format!("arn:aws:kafka:us-east-1:123456789012:{kind}/{name}/1")
}

/// With most features on, so that the fields under them count.
fn rich_cluster() -> Manifest {
    let on = json!({"enabled": true});
    (orders().secured_by("scram").with(TYPE, "kafka.m7g.4xlarge").with_throughput(300).with(
        "configurationInfo",
        json!({
            "arn": arn("configuration", "first"),
            "revision": 1,
        }),
    ))
    .with(
        "clientAuthentication.tls",
        json!({
            "enabled": true,
            "certificateAuthorityARNList": ["arn:aws:acm-pca:us-east-1:123456789012:certificate-authority/first"],
        }),
    )
    .with("clientAuthentication.sasl.iam", on)
    .with("encryptionInfo.encryptionInTransit.inCluster", true)
    .with("brokerNodeGroupInfo.brokerAZDistribution", "DEFAULT")
    .with("loggingInfo.brokerLogs.cloudWatchLogs", json!({"enabled": true, "logGroup": "first"}))
    .with("loggingInfo.brokerLogs.firehose", json!({"enabled": true, "deliveryStream": "first"}))
    .with("loggingInfo.brokerLogs.s3", json!({"enabled": true, "bucket": "first"}))
}

/// Gives every field a resource of its own, and edits them all in one sync. Exactly the `refusable` ones are refused.
fn walk(base: Manifest, is_in_scope: impl Fn(&str) -> bool, refusable: &[impl AsRef<str>]) {
    let aws = Aws::new();
    for (kind, name) in [("configuration", "first"), ("configuration", "second"), ("cluster", "first")] {
        aws.control(Control::Assume {
            arn: arn(kind, name),
            properties: "allow.everyone.if.no.acl.found=false".into(),
        });
    }
    let (mut before, mut after, mut edits) = (Vec::new(), Vec::new(), Vec::new());
    for (path, schema) in leaves(&spec_schema(&aws, base.0["kind"].as_str().unwrap()), "")
        .into_iter()
        .filter(|(path, _)| is_in_scope(path))
    {
        let Some(value) =
            another_value(&path, &schema, path.split('.').fold(&base.0["spec"], |parent, name| &parent[name]))
        else {
            continue;
        };
        let name = format!("field-{}", edits.len());
        let mut manifest = base.clone().called(&name);
        if !manifest.0["spec"]["name"].is_null() {
            manifest = manifest.with("name", name.as_str());
        }
        before.push(manifest.clone());
        if let Some((reference, _)) = path.split_once(".from.") {
            manifest = manifest.with(&format!("{reference}.from.name"), "other");
        }
        if path.starts_with("targetClusterRef") {
            manifest = manifest.with("targetClusterARN", Value::Null);
        }
        after.push(manifest.with(&path, value.clone()));
        edits.push((path, value));
    }
    aws.sync(&before[..]).succeeds();
    aws.control(Control::ClearLog);
    let reports = aws.run("sync -o json", &after[..]).reports();
    let writes: Vec<_> = aws.simulator.calls().into_iter().filter(|call| call.write).collect();
    assert!(writes.iter().all(|call| call.status == 200), "{:?}", aws.writes());
    let refused = edits.iter().zip(&reports).filter(|(_, report)| report["state"] == "refused");
    let refused: BTreeSet<&str> = refused.map(|((path, _), _)| path.as_str()).collect();
    assert_eq!(refused, refusable.iter().map(AsRef::as_ref).collect());
    for ((path, value), report) in edits.iter().zip(&reports) {
        let aws_name = report["aws"]["arn"].as_str().and_then(|arn| arn.split('/').nth(1));
        let is_on_its_interfaces = |call: &LoggedCall| call.service == "ec2" && path.ends_with("Info.securityGroups");
        let own_writes: Vec<_> = writes
            .iter()
            .filter(|call| Some(call.resource.as_str()) == aws_name || is_on_its_interfaces(call))
            .collect();
        if report["state"] == "refused" {
            let field = path.split(".from.").next().unwrap();
            assert!(
                report["refusals"].to_string().contains(field),
                "{path} is refused under another name: {}",
                report["refusals"]
            );
            assert!(own_writes.is_empty() || base.0["kind"] == "VPCConnection", "{path} is refused after a write");
        } else {
            assert_eq!(report["state"], "in-sync", "{path}: {report}");
            let is_encoded = ["policy", "serverProperties"].contains(&path.as_str());
            let needle = value.to_string().trim_matches(['[', ']', '{', '}']).to_owned();
            assert!(
                own_writes.iter().any(|call| is_encoded || call.body.to_string().contains(&needle)),
                "{path} was ignored"
            );
        }
    }
}

#[test]
fn each_field_of_a_cluster_is_applied_or_refused_by_name() {
    walk(rich_cluster(), |_| true, &[&OF_ANY_CLUSTER, OF_PROVISIONED].concat());
}

#[test]
fn each_field_of_a_serverless_cluster_is_applied_or_refused_by_name() {
    let fixed = ["associatedSCRAMSecrets", "serverless.clientAuthentication.sasl.iam.enabled", "serverless.vpcConfigs"];
    walk(serverless("events"), |path| !path.starts_with("provisioned."), &[&OF_ANY_CLUSTER[..], &fixed].concat());
    let mut provisioned = rich_cluster().0["spec"].take();
    provisioned.as_object_mut().unwrap().remove("name");
    walk(
        Manifest::new("ServerlessCluster", "orders", json!({"name": "orders", "provisioned": provisioned})),
        |path| !path.starts_with("serverless."),
        &OF_PROVISIONED
            .iter()
            .map(|path| format!("provisioned.{path}"))
            .chain(OF_ANY_CLUSTER.map(String::from))
            .collect::<Vec<_>>(),
    );
}

#[test]
fn each_field_of_a_configuration_is_applied_or_refused_by_name() {
    walk(configuration("tuning", "num.partitions=3"), |_| true, &["kafkaVersions"]);
}

#[test]
fn each_field_of_a_vpc_connection_is_applied_or_refused_by_name() {
    walk(
        connection("clients").with("targetClusterRef", Value::Null).with("targetClusterARN", arn("cluster", "first")),
        |_| true,
        &[
            "authentication",
            "targetClusterARN",
            "targetClusterRef.from.name",
            "targetClusterRef.from.namespace",
            "vpcID",
            "vpcRef.from.name",
            "vpcRef.from.namespace",
            "clientSubnets",
            "clientSubnetRefs",
            "securityGroups",
            "securityGroupRefs",
        ],
    );
}

#[test]
fn each_field_of_a_broker_is_applied_or_refused_by_name() {
    let secret = |name: &str| json!({"secretsManager": name});
    let base = telemetry().on_emqx_5_8().with_volume().with("emqx.license", secret("first"));
    for (path, _) in leaves(&spec_schema(&Aws::new(), "MqttBroker"), "") {
        let base = base
            .clone()
            .called(&path.to_lowercase())
            .with("metrics.port", 9883)
            .with("emqx.dashboard.passwordFrom", secret("first"));
        let has_jwt = path.starts_with("authentication.jwt") && !path.ends_with("Key") && !path.ends_with("URL")
            || path.ends_with("jsonKey");
        let base = if has_jwt { base.with("authentication.jwt.secretFrom", secret("first")) } else { base };
        let edited = base.clone();
        let edited = match path.as_str() {
            "engine" => edited.with(&path, "nanomq").with("emqx", Value::Null),
            "version" => edited.with(&path, "5.8.7"),
            "image" => edited.with(&path, "example.com/emqx:1").with("version", Value::Null),
            "allowAnonymous" => edited.with(&path, true).with("users", Value::Null).with("acl", Value::Null),
            "listeners" => edited.plus(&path, json!({"protocol": "ws"})),
            "users" => edited.with_user("other"),
            "acl" => edited.plus(&path, json!({"allow": "all", "topics": ["other"]})),
            "extraConfig" => edited.with(&path, "mqtt.max_qos_allowed = 1"),
            "files" => edited.with(&path, json!([{"name": "other", "content": "text"}])),
            "emqx.license.secretsManager" | "emqx.license.jsonKey" | "ec2.instanceProfile" => {
                edited.with(&path, "other")
            }
            "emqx.license.parameter" => edited.with("emqx.license", json!({"parameter": "other"})),
            "emqx.plugins" => edited.with(
                &path,
                json!([{"name": "other-1.0.0", "url": "https://example.com/p.tar.gz", "sha256": "a".repeat(64)}]),
            ),
            "ec2.instanceType" => edited.with(&path, "m7i.large"),
            "ec2.imageID" => edited.with(&path, "ami-other"),
            "ec2.subnetID" => edited.with(&path, "subnet-other"),
            "ec2.elasticIP" => edited.with(&path, false),
            "ec2.ingress" => edited.plus(&path, json!({"cidr": "2001:DB8::/32"})),
            "authentication.jwt.publicKey" => {
                edited.with(&path, "key").with("files", json!([{"name": "key", "content": "-"}]))
            }
            "authentication.jwt.jwksURL" | "authentication.http.url" => edited.with(&path, "https://example.com/a"),
            "authentication.jwt.issuer" | "authentication.jwt.audience" => edited.with(&path, "other"),
            "sessions.queueSize" => edited.with(&path, 16),
            "extraConfigFrom" | "usersFrom" => edited.with(&path, [secret("other")]),
            "metrics.port" => edited.with(&path, 9884),
            "ec2.rootVolumeSize" => edited.with(&path, 20),
            "ec2.monitoringIngress" => edited.with(&path, json!([{"cidr": "10.0.0.0/8"}])),
            // It needs an address, and has tests in mqtt_addresses.
            "ec2.elasticIPAllocationID" => continue,
            _ if path.ends_with("From.secretsManager") || path.ends_with("From.jsonKey") => edited.with(&path, "other"),
            _ if let Some(field) = path.strip_suffix("From.parameter") => {
                edited.with(&format!("{field}From"), json!({"parameter": "other"}))
            }
            "ec2.dataVolume.size" => edited.with(&path, 20),
            // It bears only on a delete, and has a test there.
            "ec2.dataVolume.retain" => continue,
            // The other placement has this test in outside/kubernetes.
            _ if path.starts_with("kubernetes.") || path.contains("secretKeyRef") || path == "emqx.licenseKey" => {
                continue;
            }
            "tags" => edited.with("tags.team", "other"),
            _ => panic!("this test has no second value for the new field {path}"),
        };
        // One AWS for all would make each listing longer than the last.
        let aws = Aws::new();
        ["first", "other"]
            .into_iter()
            .for_each(|name| aws.control(Control::Assume { arn: name.into(), properties: String::new() }));
        aws.sync(&base).succeeds();
        aws.control(Control::ClearLog);
        let report = &aws.run("sync -o json", &edited).reports()[0];
        if path == "ec2.subnetID" {
            assert!(report["refusals"].to_string().contains(&path) && aws.writes().is_empty(), "{path}: {report}");
        } else {
            assert!(report["state"] == "in-sync" && !aws.writes().is_empty(), "{path} was ignored: {report}");
        }
    }
}

/// `others` are what the base refers to. Exactly the `refusable` fields are refused, and each of the rest is written.
fn walk_beside(others: &[Manifest], base: Manifest, values: Value, refusable: &[&str]) {
    for (path, schema) in leaves(&spec_schema(&Aws::new(), base.0["kind"].as_str().unwrap()), "") {
        // It only lets through what would be an error, and has a test with the import.
        if path == "verbatim" {
            continue;
        }
        let aws = Aws::having(&[others, std::slice::from_ref(&base)].concat()[..]);
        ["first", "other"]
            .into_iter()
            .for_each(|name| drop(aws.store_secret(name, &json!({"other": "a", "first": "b"}))));
        aws.control(Control::ClearLog);
        let (name, present) =
            (path.rsplit('.').next().unwrap(), path.split('.').fold(&base.0["spec"], |parent, name| &parent[name]));
        let value =
            values.get(&path).or(values.get(name)).cloned().or_else(|| another_value(&path, &schema, present)).unwrap();
        let replaced = match name {
            "clusterARN" => path.replace("ARN", "Ref"),
            "principal" | "iam" => "scram".to_owned(),
            _ => path.clone(),
        };
        let edited = base.clone().with(&replaced, Value::Null).with(&path, value);
        let edited = if name == "jsonKey" || name == "secretsManager" {
            edited.with("scram.passwordFrom", json!({"secretsManager": "other", "jsonKey": "other"}))
        } else if path.contains("secretKeyRef") {
            edited.with("scram.passwordFrom.secretKeyRef", json!({"name": "other", "key": "other"}))
        } else {
            edited
        };
        let report = aws.run("sync -o json", &[others, &[edited]].concat()[..]).reports().pop().unwrap();
        if refusable.iter().any(|field| format!("{path}.").starts_with(field)) {
            let field = if replaced == "scram" { "scram" } else { path.split(".from.").next().unwrap() };
            let field = field.split(".secretKeyRef").next().unwrap();
            assert!(report["refusals"].to_string().contains(field) && aws.writes().is_empty(), "{path}: {report}");
        } else {
            assert!(report["state"] == "in-sync" && !aws.all_writes().is_empty(), "{path} was ignored: {report}");
        }
    }
}

#[test]
fn each_field_of_a_team_is_applied_or_refused_by_name() {
    let values = json!({
        "clusterARN": arn("cluster", "second"),
        "namespaces": ["other"],
        "prefixes": ["other."],
        "partitions": 7,
        "configs": {"retention.ms": {"max": 1000}},
        "roleARNs": [CONNECTOR_ROLE],
        "securityGroupIDs": ["sg-other"],
        "mcus": 4,
    });
    walk_beside(&[orders()], team("billing"), values, &["cluster", "name."]);
}

#[test]
fn each_field_of_a_topic_is_applied_or_refused_by_name() {
    let values = json!({"clusterARN": arn("cluster", "second"), "replicationFactor": 2, "configs": {"segment.ms": 1000}, "sharedWith": [{"team": "other", "allow": ["read"]}]});
    walk_beside(&[orders(), team("other")], topic("events"), values, &["cluster"]);
}

#[test]
fn each_field_of_a_user_is_applied_or_refused_by_name() {
    let values = json!({
        "clusterARN": arn("cluster", "second"),
        "kmsKeyID": "alias/other",
        "secretsManager": "other",
        "jsonKey": "other",
        "principal": "User:other",
        "overlap": "1h",
        "key": "other",
        "acl": [{"allow": ["write"], "transactionalIDPrefix": "other"}],
    });
    walk_beside(
        &[with_logins()],
        user("billing"),
        values,
        &["cluster", "name", "scram.kmsKeyID", "scram.passwordFrom.secretKeyRef", "principal", "iam"],
    );
}

#[test]
fn each_field_of_a_replicator_is_applied_or_refused_by_name() {
    let values = json!({
        "clusterARN": arn("cluster", "second"),
        "serviceExecutionRoleARN": "arn:aws:iam::123456789012:role/other",
        "subnetIDs": ["subnet-other", "subnet-a"],
        "securityGroupIDs": ["sg-other"],
        "include": ["other"],
        "exclude": ["other"],
        "copyConfigs": false,
        "copyACLs": false,
        "detectNew": false,
        "syncOffsets": false,
    });
    let fixed = [
        "name",
        "description",
        "service",
        "source",
        "target",
        "compression",
        "topics.starting",
        "topics.naming",
        "consumerGroups.offset",
    ];
    let clusters = [orders().secured_by("iam"), cluster("standby").secured_by("iam")];
    walk_beside(&clusters, replicator("copy").with("logs.bucket", "first"), values, &fixed);
}

#[test]
fn each_field_of_a_connector_is_applied_or_refused_by_name() {
    let scaling = json!({"minWorkers": 1, "maxWorkers": 4});
    let cluster = orders().with("clientAuthentication.sasl.iam.enabled", true);
    let cluster = cluster.with("encryptionInfo.encryptionInTransit.clientBroker", "TLS_PLAINTEXT");
    let aws = Aws::having(&cluster);
    aws.upload(PLUGIN, "PK one");
    aws.upload("msk-plugins/other.jar", "PK two");
    let (mut before, mut after, mut edits) = (vec![cluster.clone()], vec![cluster], Vec::new());
    for (path, schema) in leaves(&spec_schema(&aws, "Connector"), "") {
        let name = format!("field-{}", edits.len());
        let base = connector(&name).with("logs.bucket", "first").configured("topic", &name);
        let base = if path.starts_with("capacity") && path != "capacity.workers" {
            base.with("capacity", scaling.clone())
        } else {
            base
        };
        let value = match path.as_str() {
            // The first is read only by `policy` and by teams. `connectors::neighbours` edits the second.
            "topics" => continue,
            _ if path.starts_with("mqtt.") => continue,
            "clusterARN" => json!(arn("cluster", "second")),
            "connectVersion" => json!("2.7.1"),
            "plugin" => json!("s3://msk-plugins/other.jar"),
            "roleARN" => json!("arn:aws:iam::123456789012:role/other"),
            "subnetIDs" => json!(["subnet-a", "subnet-b"]),
            "securityGroupIDs" => json!(["sg-other"]),
            "worker" => json!({"producer.linger.ms": "5"}),
            "config" => base.clone().configured("batch.size", "5").0["spec"]["config"].take(),
            "capacity.maxTasks" | "capacity.scaleOutCPU" => json!(50),
            _ if path.starts_with("capacity") => json!(2),
            _ => another_value(&path, &schema, &Value::Null).unwrap(),
        };
        before.push(base.clone());
        after.push(if path == "clusterARN" { base.with("clusterRef", Value::Null) } else { base }.with(&path, value));
        edits.push((path, name));
    }
    aws.sync(&before[..]).succeeds();
    let described = |name: &str| {
        let found = aws.items("connector").into_iter().find(|item| item.details["connectorName"] == name).unwrap();
        let mut details = found.details;
        ["connectorArn", "creationTime", "currentVersion"].iter().for_each(|field| details[field] = Value::Null);
        (details, found.tags)
    };
    let were = Vec::from_iter(edits.iter().map(|(_, name)| described(name)));
    let planned = aws.plan(&after[..]);
    for (manifest, report) in
        after.iter_mut().zip(planned).filter(|(_, one)| one.to_string().contains("approved-plan="))
    {
        *manifest = manifest.clone().annotated(APPROVED, &token_in(&report));
    }
    let reports = aws.run("sync -o json", &after[..]).reports();
    for (((path, name), report), was) in edits.iter().zip(&reports[1..]).zip(were) {
        let is_refused = report["refusals"].to_string().contains(path.split(".from.").next().unwrap());
        assert_eq!(is_refused, path == "name" || path.starts_with("cluster"), "{path}: {report}");
        assert_eq!(described(name) == was, is_refused, "{path}: {report}");
    }
}
