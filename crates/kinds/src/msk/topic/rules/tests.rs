//! What a new topic is refused for, on each type of cluster.

use std::collections::BTreeSet;

use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::resource::Peers;

use crate::msk::topic::KIND;

const STANDARD: &str = "kafkaVersion: 3.9.x, brokerNodeGroupInfo: {instanceType: kafka.m7g.large, clientSubnets: [subnet-a, subnet-b, subnet-c]}";

/// The fields at fault, without `spec.` and `configs.`.
fn refused(kind: &str, cluster: &str, topic: &str) -> BTreeSet<String> {
    let text = format!(
        "{{apiVersion: kafka.services.k8s.aws/v1alpha1, kind: {kind}, metadata: {{name: orders}}, spec: {{name: orders, {cluster}}}}}\n---
{{apiVersion: {}, kind: Topic, metadata: {{name: events}}, spec: {{clusterRef: {{from: {{name: orders}}}}, partitions: 3, {topic}}}}}",
        KIND.api_version
    );
    let manifests =
        crate::load([Source::decode("test", text.as_bytes())]).unwrap_or_else(|problems| panic!("{problems}"));
    let conflicts = manifests.resources[1].conflicts(&Peers::new(&manifests.resources));
    conflicts.into_iter().map(|conflict| conflict.field.replace("spec.", "").replace("configs.", "")).collect()
}

#[track_caller]
fn assert_rules(cluster: &str, cases: &[(&str, &[&str])]) {
    for (topic, fields) in cases {
        let found = refused("Cluster", &format!("numberOfBrokerNodes: 3, {cluster}"), topic);
        assert_eq!(found, fields.iter().map(|field| field.to_string()).collect(), "{topic}");
    }
}

#[test]
fn a_topic_that_could_take_no_record_is_refused() {
    assert_rules(
        STANDARD,
        &[
            ("replicationFactor: 2, configs: {segment.bytes: 5000, retention.ms: 1}", &[]),
            ("replicationFactor: 4", &["replicationFactor"]),
            ("replicationFactor: 1", &["replicationFactor"]),
            ("replicationFactor: 1, configs: {min.insync.replicas: 1}", &[]),
            ("configs: {min.insync.replicas: 4}", &["replicationFactor"]),
            ("configs: {max.message.bytes: 10}", &["max.message.bytes"]),
            ("configs: {min.compaction.lag.ms: 9, max.compaction.lag.ms: 8}", &["min.compaction.lag.ms"]),
            ("configs: {message.timestamp.before.max.ms: 0}", &["message.timestamp.before.max.ms"]),
            ("configs: {message.timestamp.before.max.ms: 0, message.timestamp.type: LogAppendTime}", &[]),
        ],
    );
}

#[test]
fn a_config_needs_a_version_that_has_it() {
    let both = "configs: {compression.zstd.level: 9, message.downconversion.enable: false}";
    assert_rules(&STANDARD.replace("3.9.x", "3.7.x"), &[(both, &["compression.zstd.level"])]);
    assert_rules(STANDARD, &[(both, &[])]);
    assert_rules(
        &STANDARD.replace("3.9.x", "4.0.x.kraft"),
        &[(both, &["message.downconversion.enable"]), ("configs: {segment.bytes: 5000}", &["segment.bytes"])],
    );
}

#[test]
fn a_tiered_topic_needs_a_tiered_cluster_and_a_long_retention() {
    let tiered = |more: &str| format!("configs: {{remote.storage.enable: true, {more}}}");
    assert_rules(STANDARD, &[(&tiered(""), &["remote.storage.enable"])]);
    assert_rules(
        &format!("storageMode: TIERED, {STANDARD}"),
        &[
            (&tiered("local.retention.ms: 3600000"), &[]),
            (&tiered("cleanup.policy: compact"), &["cleanup.policy"]),
            (&tiered("retention.ms: 86400000"), &["retention.ms"]),
            (&tiered("local.retention.ms: 999999999999"), &["local.retention.ms"]),
        ],
    );
}

#[test]
fn express_and_serverless_let_a_topic_set_little() {
    assert_rules(
        &STANDARD.replace("kafka.m7g", "express.m7g"),
        &[
            ("configs: {retention.ms: 1000, min.insync.replicas: 2}", &[]),
            ("configs: {segment.ms: 1000, min.insync.replicas: 1}", &["segment.ms", "min.insync.replicas"]),
            ("replicationFactor: 2", &["replicationFactor"]),
        ],
    );
    let serverless = "serverless: {vpcConfigs: [{subnetIDs: [subnet-a, subnet-b]}], clientAuthentication: {sasl: {iam: {enabled: true}}}}";
    let configs = "configs: {cleanup.policy: compact, flush.ms: 1, max.message.bytes: 9000000}";
    assert_eq!(
        refused("ServerlessCluster", serverless, configs),
        ["flush.ms", "max.message.bytes"].map(String::from).into()
    );
}
