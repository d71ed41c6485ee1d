//! What an application needs beside its cluster: topics, users, replicators and storage autoscaling.

mod autoscaling;
pub mod aws_rules;
mod busy;
mod closing;
mod configs;
mod cut_over;
mod deletes;
pub mod factor;
mod growth;
pub mod lockdown;
mod no_route;
mod ownership;
mod quotas;
mod replicators;
mod rotation;
mod teams;
pub mod topics;
mod users;

use crate::harness::*;

#[test]
fn one_sync_from_nothing_gives_a_cluster_a_topic_and_a_user() {
    let aws = Aws::new();
    let planned: Vec<_> = aws
        .plan(APPLICATION)
        .iter()
        .flat_map(|report| steps(report).into_iter().map(str::to_owned).collect::<Vec<_>>())
        .collect();
    aws.run("plan --out plan.json", APPLICATION).succeeds();
    let synced = aws.run("sync --plan plan.json", APPLICATION).succeeds();
    // A plan has AWS's name for a topic's call, whichever way it goes.
    let mut writes: Vec<_> = aws.writes().iter().map(|write| write.replace("CreateTopics", "CreateTopic")).collect();
    writes.sort_by_key(|write| planned.iter().position(|step| step == write));
    assert_eq!(writes, ["CreateClusterV2", "CreateTopic", "CreateSecret", "BatchAssociateScramSecret", "CreateAcls"]);
    assert_eq!(writes, planned);
    let password = aws.password_of("billing");
    synced.never_says(&password);
    aws.run("status -o json", APPLICATION).succeeds().says("bootstrapBrokerStringSASLSCRAM").never_says(&password);
    assert!(!format!("{:?}", aws.simulator.calls()).contains(&password));
    aws.assert_converged(APPLICATION);
    aws.run("delete --yes", APPLICATION).succeeds().says("goes with its cluster");
    assert!(aws.items("secret").is_empty() && aws.items("cluster").is_empty());
}

#[test]
fn the_readme_shows_the_example() {
    assert!(include_str!("../../README.md").contains(APPLICATION));
}

#[test]
fn what_is_imported_is_in_sync() {
    let all = [
        with_logins().annotated(AUTOSCALING, "max=500,target=70"),
        cluster("standby").secured_by("iam").with(VERSION, "3.5.1"),
        topic("a")
            .with("name", "Orders_Created")
            .with_configs(json!({"retention.ms": -1, "cleanup.policy": "compact"})),
        topic("old").with("clusterRef.from.name", "standby"),
        user("billing").plus("acl", json!({"deny": ["write", "delete"], "topicPrefix": "pay", "host": "192.0.2.1"})),
        user("legacy").with_principal("User:legacy"),
        replicator("copy").with("logs.logGroup", "copy"),
    ];
    let aws = Aws::having(&all);
    let imported = aws
        .run_alone("import")
        .succeeds()
        .says("max=500,target=70")
        .says("cleanup.policy: compact")
        .never_says("left out");
    let kinds: Vec<_> = documents(&imported.stdout).into_iter().map(|one| one.0["kind"].clone()).collect();
    assert_eq!(kinds, ["Cluster", "Cluster", "Topic", "Topic", "KafkaUser", "KafkaUser", "Replicator"]);
    aws.assert_converged(imported.stdout.as_str());
    for action in ["ListTopics", "ListReplicators", "DescribeScalableTargets", "GetBootstrapBrokers"] {
        aws.inject(Fault::new(action, Effect::Deny).times(u32::MAX));
    }
    aws.run_alone("import")
        .succeeds()
        .says("2 resources")
        .says("Its topics are left out")
        .says("Replicators are left out");
}

#[test]
fn a_user_in_a_later_wave_than_a_cluster_that_waits_for_it_is_no_deadlock() {
    let in_wave = |manifest: Manifest, wave| manifest.annotated("brokerkeeper.dev/wave", wave);
    let all = [in_wave(with_logins(), "2"), topic("events"), user("billing"), in_wave(user("late"), "3")];
    Aws::having(&orders()).sync(&all).succeeds().says("4 in sync");
}

#[test]
fn a_mistake_in_a_manifest_is_named() {
    let rule = |rule: Value| user("a").with("acl", json!([rule]));
    for (manifest, says) in [
        (topic("a").with("name", "a b"), "is not the name of a topic"),
        (topic("a").with("name", "__consumer_offsets"), "the cluster's own topic"),
        (topic("a").with("partitions", Value::Null), "spec.partitions: is required"),
        (topic("a").with("clusterRef", Value::Null), "spec.clusterRef: is required"),
        (topic("a").with_configs(json!({"retention.ms": "7d"})), "with no unit"),
        (topic("a").with_configs(json!({"cleanup.policy": "compacted"})), "any of compact, delete"),
        (topic("a").with("replicationFactor", 2).with_configs(json!({"min.insync.replicas": 3})), "no acks=all write"),
        (user("a").with("scram.kmsKeyID", "alias/aws/secretsmanager"), "is not a key of your own"),
        (user("a").with("iam", true), "only one of them"),
        (user("a").with_principal("CN=a"), "is not a principal"),
        (user("a").with_principal("User:CN=a, O=Shop"), "a space after a comma"),
        (rule(json!({"allow": ["read"], "topic": "orders.*"})), "Kafka would take literally"),
        (rule(json!({"allow": ["write"], "group": "a"})), "Choose from read, delete, describe, describeConfigs"),
        (rule(json!({"allow": ["read"], "group": "a", "topic": "a"})), "must be about one thing"),
        (rule(json!({"allow": ["read"], "topicPrefix": ""})), "no name is empty"),
        (rule(json!({"allow": ["read"], "topic": "a", "host": "10.0.0.0/8"})), "no name or range"),
        (replicator("a").with("topics.include", ["*"]), "Write .* for all"),
        (orders().annotated(AUTOSCALING, "max=500"), "needs target"),
        (orders().annotated(AUTOSCALING, "max=50,target=60"), "below the volumeSize"),
        (orders().on_express().annotated(AUTOSCALING, "max=500,target=60"), "needs Standard brokers"),
    ] {
        Aws::new().run("validate", &manifest).exits(2).says(says);
    }
    Aws::new()
        .run("validate", &[topic("a"), topic("b").with("name", "a")])
        .exits(2)
        .says("second manifest for topic a of orders");
    Aws::new()
        .run("validate", &topic("a").with_configs(json!({"log.retention.ms": 1})))
        .succeeds()
        .says("Did you mean retention.ms?");
}
