//! The IAM policies hold what brokerkeeper calls, and nothing else. The harness checks the first half after every test.

use std::collections::BTreeSet;

use crate::harness::*;

const CLUSTERS: &str = include_str!("../manifests/iam/clusters.json");
const TOPICS: &str = include_str!("../manifests/iam/topics-and-users.json");
const BROKERS_ON_EC2: &str = include_str!("../manifests/iam/mqtt-on-ec2.json");
const CONNECTORS: &str = include_str!("../manifests/iam/connectors.json");
const READS: &str = include_str!("../manifests/iam/read-only.json");
const SECURITY_GROUPS: &str = include_str!("../manifests/iam/security-groups.json");
pub const JOBS: [&str; 5] = [CLUSTERS, SECURITY_GROUPS, TOPICS, CONNECTORS, BROKERS_ON_EC2];

fn statements(policies: &[&str]) -> Vec<Value> {
    let of = |policy: &&str| serde_json::from_str::<Value>(policy).unwrap()["Statement"].as_array().unwrap().clone();
    policies.iter().flat_map(of).collect()
}

fn actions_in(statements: impl IntoIterator<Item = Value>) -> BTreeSet<String> {
    let of = |statement: Value| serde_json::from_value::<Vec<String>>(statement["Action"].clone()).unwrap();
    statements.into_iter().flat_map(of).collect()
}

/// Without those that AWS checks on behalf of another call, which no request shows.
pub fn direct_actions(policies: &[&str]) -> BTreeSet<String> {
    actions_in(statements(policies).into_iter().filter(|one| !one["Sid"].as_str().unwrap().starts_with("Indirect")))
}

/// What the controller has needed so far, and these policies lack. Buckets and roles are the user's to name.
pub fn lacking(aws: &Aws, policies: &[&str]) -> Vec<String> {
    let calls = aws.simulator.calls().into_iter().filter(|call| call.access_key == CONTROLLER_KEY);
    let implied: BTreeSet<String> = calls.flat_map(|call| call.also_needs).map(|action| (*action).to_owned()).collect();
    let lacking = &(&aws.actions() - &direct_actions(policies)) | &(&implied - &actions_in(statements(policies)));
    lacking.into_iter().filter(|action| !action.starts_with("s3:") && action != "sts:AssumeRole").collect()
}

#[test]
fn each_policy_fits_a_managed_one_and_only_that_of_brokers_can_run_an_instance() {
    for policy in JOBS.into_iter().chain([READS]) {
        assert!(policy.split_whitespace().map(str::len).sum::<usize>() <= 6144);
    }
    assert!(!TOPICS.contains("ec2:") && !BROKERS_ON_EC2.contains("kafka"));
    assert!(
        direct_actions(&[CLUSTERS]).iter().all(|action| !action.starts_with("ec2:") || action.contains(":Describe"))
    );
}

#[test]
fn each_job_needs_only_its_own_policy() {
    let aws = Aws::new();
    let within = |policy: &str, command: &str, manifests: &[Manifest]| {
        aws.control(Control::ClearLog);
        aws.run("plan", manifests).succeeds();
        aws.run(command, manifests).succeeds();
        assert_eq!(lacking(&aws, &[policy]), [""; 0], "{command}");
    };
    let clusters = [
        with_logins().annotated(AUTOSCALING, "max=500,target=60"),
        cluster("standby").secured_by("iam"),
        replicator("copy"),
    ];
    within(CLUSTERS, "sync", &clusters);
    let contents = |millis| [topic("events").deletable().with_retention(millis).in_wave(1), user("billing").in_wave(2)];
    for (command, millis) in [("sync", 9_000_000), ("sync --soak 1s", 8_000_000), ("delete --yes", 8_000_000)] {
        within(TOPICS, command, &contents(millis).map(|manifest| aws.by_arn(manifest)));
    }
    aws.upload(PLUGIN, "PK one");
    for (command, size) in [("sync", "1"), ("sync", "2"), ("delete --yes", "2")] {
        within(CONNECTORS, command, &[aws.by_arn(connector("lines")).configured("batch.size", size)]);
    }
    within(CLUSTERS, "sync", &[upgraded(&clusters[..2]), vec![clusters[2].clone()]].concat());
    within(CLUSTERS, "delete --yes", &clusters);
    for (command, broker) in
        [("sync", telemetry()), ("sync", telemetry().with_user("new")), ("delete --yes", telemetry())]
    {
        within(BROKERS_ON_EC2, command, &[broker]);
    }
}

#[test]
fn the_policies_are_exactly_the_calls_of_a_tour_of_every_feature() {
    let express = || cluster("express").on_express();
    let broker = || {
        telemetry()
            .with_volume()
            .with("ec2.dataVolume.retain", false)
            .with("files", json!([{"name": "large", "content": crate::mqtt_manifests::noise(20_000)}]))
    };
    let scram = || shared_orders().with("clientAuthentication.sasl.scram.enabled", true);
    let acls = |extra: &str| configuration("acls", &format!("allow.everyone.if.no.acl.found=false\n{extra}"));
    let first = [
        acls(""),
        shared_orders().with("tags.a", "1").with("policy", policy("111122223333")),
        express(),
        connection("clients"),
        broker().with_user("dashboard"),
    ];
    let grown = (scram()
        .annotated(FOLLOWS, "acls")
        .with(PUBLIC, "SERVICE_PROVIDED_EIPS")
        .with("policy", "")
        .with("tags.b", "1")
        .with("storageMode", "TIERED"))
    .with(VOLUME, 200)
    .with(BROKERS, 6)
    .with(TYPE, "kafka.m5.xlarge")
    .with("enhancedMonitoring", "PER_BROKER");
    let second = [
        acls("num.partitions=3"),
        grown.clone().with(SECRETS, [secret(1)]),
        express().with("rebalancing.status", "PAUSED"),
        broker()
            .with("ec2.dataVolume.size", 20)
            .with("ec2.ingress", json!([{"cidr": "198.51.100.0/24"}]))
            .with("tags", json!({"b": "1"})),
    ];
    let third = [
        acls("num.partitions=3"),
        grown.with(SECRETS, json!([])).with(VERSION, "3.9.x"),
        connection("clients"),
        broker().with_user("dashboard").with("version", "2.0.21").with("ec2.elasticIP", false),
    ];

    let aws = Aws::new();
    aws.plan(&first);
    aws.sync(&first).succeeds();
    aws.create_topic("events", 3, 3);
    aws.sync(&second).succeeds();
    aws.run("reassignment --only orders", &second).succeeds();
    aws.ec2(&format!("StopInstances&InstanceId.1={}", aws.estate().running[0]));
    aws.json_call(
        "secretsmanager",
        "DeleteSecret",
        json!({"SecretId": "brokerkeeper/default/default/telemetry/users/vehicle"}),
    );
    aws.sync(&third).succeeds();
    aws.run("status", &third).succeeds();
    aws.run("delete --yes", &third).succeeds();
    crate::express::tour(&aws);

    let clusters = [with_logins().annotated(AUTOSCALING, "max=500,target=60"), cluster("standby").secured_by("iam")];
    let first = [topic("events").deletable(), user("billing").annotated(PROTECTION, "true"), replicator("copy")];
    let second = [
        topic("events").deletable().with("partitions", 4),
        user("billing").annotated(ROTATE, "1").annotated(HAND_OVER_TO, "another"),
        replicator("copy").with("logs.logGroup", "copy"),
    ];
    aws.sync(&[&clusters[..], &first].concat()[..]).succeeds();
    crate::applications::aws_rules::mend_a_secret_that_names_an_alias(&aws, &clusters[0]);
    let all = [&clusters[..], &second].concat();
    aws.sync(&all[..]).succeeds();
    let turning = |value| [clusters[0].clone(), user("turns").with("scram.overlap", "1h").annotated(ROTATE, value)];
    for (command, value) in [("sync", "1"), ("sync", "2"), ("delete --yes --only turns", "2")] {
        aws.see_through(aws.start(command, &turning(value))).succeeds();
    }
    crate::connectors::tour(&aws, &clusters[0]);
    aws.cut_route();
    let by_aws = |partitions: u32| [clusters[0].clone(), topic("unreached").deletable().with("partitions", partitions)];
    for (command, partitions) in [("sync", 3), ("sync", 4), ("delete --yes --only unreached", 4)] {
        aws.see_through(aws.start(command, &by_aws(partitions))).succeeds();
    }
    aws.control(Control::ClearFaults);
    aws.run("delete --yes", &all[..]).succeeds();
    assert_eq!(aws.actions(), direct_actions(&JOBS));
    let reads = aws
        .simulator
        .calls()
        .into_iter()
        .filter(|call| {
            !call.write && needs_permission(call) && !["kafka-cluster", "kms"].contains(&call.service.as_str())
        })
        .map(|call| iam_action(&call));
    assert_eq!(reads.collect::<BTreeSet<_>>(), direct_actions(&[READS]));
}

fn grants(statements: Vec<Value>) -> BTreeSet<String> {
    let of = |one: Value| {
        actions_in([one.clone()])
            .into_iter()
            .map(move |action| format!("{action} {} {}", one["Resource"], one["Condition"]))
    };
    statements.into_iter().flat_map(of).collect()
}

fn ecs_template() -> Value {
    serde_saphyr::from_str(include_str!("../manifests/ecs/service.yaml")).unwrap()
}

#[test]
fn the_ecs_template_holds_the_same_policies() {
    let template = ecs_template();
    let of = |path: &str| {
        template.pointer(&format!("/Resources/{path}/PolicyDocument/Statement")).unwrap().as_array().unwrap().clone()
    };
    assert_eq!(of("TaskRole/Properties/Policies/1"), statements(&[READS]));
    let whole = [of("TaskRole/Properties/Policies/1"), of("WritePolicy/Properties")].concat();
    // The limit of a role's inline policies, less room for the one that reads the manifests.
    assert!(json!(whole).to_string().len() < 10_240 - 800);
    assert_eq!(grants([whole, of("MoreWritesPolicy/Properties")].concat()), grants(statements(&JOBS)));
}

#[test]
fn the_ecs_template_can_run_an_arm_image_in_a_public_subnet() {
    let template = ecs_template();
    for (path, wanted) in [
        ("Task/Properties/RuntimePlatform/CpuArchitecture", "ARM64"),
        ("Service/Properties/NetworkConfiguration/AwsvpcConfiguration/AssignPublicIp", "ENABLED"),
    ] {
        let parameter = template.pointer(&format!("/Resources/{path}/Ref")).unwrap().as_str().unwrap();
        assert!(template["Parameters"][parameter]["AllowedValues"].as_array().unwrap().contains(&json!(wanted)));
    }
}

/// The simulator evaluates no policy, so this only holds the statement in place.
#[test]
fn a_customers_default_ebs_key_may_be_used_through_ec2() {
    let is_for_ec2 =
        |statement: &Value| statement["Condition"]["StringLike"]["kms:ViaService"] == "ec2.*.amazonaws.com";
    let statement = statements(&[BROKERS_ON_EC2]).into_iter().find(is_for_ec2).unwrap();
    for action in ["kms:CreateGrant", "kms:Decrypt", "kms:GenerateDataKeyWithoutPlaintext"] {
        assert!(statement["Action"].as_array().unwrap().contains(&json!(action)), "{action}");
    }
}
