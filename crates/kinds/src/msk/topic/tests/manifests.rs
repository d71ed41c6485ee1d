//! What a topic's manifest may say, and what the engine and the driver learn from it.

use brokerkeeper_core::resource::{Header, Resource};

use super::*;
use crate::msk::configuration::Properties;
use crate::msk::topic::profile::Profile;
use crate::msk::topic::{Snapshot, has_topic_calls, is_internal, is_name};

#[test]
fn mistakes_are_named_by_their_field() {
    let cases = [
        ("", "name: 'a b'"),
        ("", "name: __consumer_offsets"),
        (READ_ONLY, "name: __consumer_offsets, partitions: null"),
        ("", "partitions: null"),
        ("", "clusterARN: a"),
        ("", "clusterRef: null"),
        ("", "clusterRef: {from: {}}"),
        ("", "clusterRef: {from: {name: a}}, clusterARN: 'arn:aws:kafka:us-east-1:1:cluster/a/1'"),
        ("services.k8s.aws/region: eu-west-1", ""),
        ("brokerkeeper.dev/urgent: 'true', brokerkeeper.dev/connection-secret: a", ""),
        (
            "",
            "configs: {retention.ms: 1d, segment.bytes: 13, min.cleanable.dirty.ratio: 2, preallocate: 1, cleanup.policy: 'delete,a', leader.replication.throttled.replicas: a}",
        ),
        (
            "",
            "configs: {log.retention.ms: 1, preallocate: 'TRUE', retention.bytes: -1, local.retention.ms: -2, local.retention.bytes: -2, compression.gzip.level: -1, compression.zstd.level: -9}",
        ),
        ("", "replicationFactor: 2, configs: {min.insync.replicas: 3}"),
        ("", "replicationFactor: 2, configs: {min.insync.replicas: 2}"),
    ];
    assert_text!(
        cases
            .map(|(annotations, spec)| format!("{annotations}; {spec}{}", findings(&topic("a", annotations, spec))))
            .join("\n")
    );
}

#[test]
fn sizes_and_names_are_taken_up_to_their_limits() {
    let fits = |configs: String| {
        !findings(&topic("a", "", &format!("configs: {{{configs}}}")))
            .lines()
            .skip(1)
            .any(|line| !line.contains("notice"))
    };
    let many = |count: usize| String::from_iter((0..count).map(|number| format!("a{number}: 1,")));
    let (name, value) = (|length| format!("{}: 1", "a".repeat(length)), |length| format!("a: {}", "a".repeat(length)));
    for (configs, limit) in [(&many as &dyn Fn(usize) -> String, 100), (&name, 255), (&value, 1024)] {
        assert_eq!([limit, limit + 1].map(|size| fits(configs(size))), [true, false], "{limit}");
    }
    assert_eq!([".", "..", "...", "", "a_b-c"].map(is_name), [false, false, true, false, true]);
    assert!(is_internal("__amazon_msk_canary") && !is_internal("__mine"));
}

#[test]
fn a_rule_holds_up_to_its_edge() {
    let tiered = [("3.9.x, ", "+storageMode: TIERED")];
    let kafka_4 = [("3.9.x", "4.0.x.kraft")];
    let is_taken = |edits: &[Edit], configs: &str| {
        let tiering = if edits == tiered { "remote.storage.enable: true, " } else { "" };
        missing().on(edits).plan("", &format!("configs: {{{tiering}{configs}}}")).refusals.is_empty()
    };
    for (edits, taken, refused) in [
        (&[][..], "max.message.bytes: 68", "max.message.bytes: 67"),
        (&[], "segment.index.bytes: 12", "segment.index.bytes: 11"),
        (&[], "min.compaction.lag.ms: 8, max.compaction.lag.ms: 8", "compression.gzip.level: 0"),
        (&[], "min.insync.replicas: 3", "retention.mss: 1"),
        (&kafka_4, "segment.bytes: 1048576", "segment.bytes: 1048575"),
        (&[EXPRESS], "max.compaction.lag.ms: 86400000", "max.compaction.lag.ms: 86399999"),
        (&tiered, "retention.ms: 259200000", "retention.ms: 259199999"),
        (&tiered, "segment.bytes: 50331648", "segment.bytes: 50331647"),
        (&tiered, "local.retention.ms: 604799999", "local.retention.ms: 604800000"),
        (&tiered, "local.retention.ms: -1, retention.ms: -1", "local.retention.ms: -1"),
        (
            &tiered,
            "remote.log.copy.disable: true, local.retention.ms: 604800000",
            "remote.log.copy.disable: true, local.retention.ms: 1",
        ),
    ] {
        assert_eq!([is_taken(edits, taken), is_taken(edits, refused)], [true, false], "{taken}");
    }
    let serverless = |actual: Actual, configs: &str| {
        let actual = Actual { cluster: Some(observed("orders", &serverless_manifest("orders", ""))), ..actual };
        actual.plan("", &format!("configs: {{{configs}}}")).refusals.is_empty()
    };
    assert!(serverless(missing(), "max.message.bytes: 8388608, cleanup.policy: compact"));
    assert!(!serverless(missing(), "max.message.bytes: 8388609") && !serverless(ours(&[]), "cleanup.policy: compact"));
    // What works today is not judged again.
    assert_eq!(calls(&ours(&[]).found(|found| found.factors = [1, 1]).plan("", "partitions: 4")), ["UpdateTopic"]);
}

#[test]
fn a_topic_inherits_from_the_configuration_that_its_cluster_is_to_run() {
    let inherited = |edits: &[Edit], properties: &str, name: &str| {
        Profile::of(&cluster("orders", edits), Some(&Properties::parse(properties)), &Configs::new()).inherited[name]
            .clone()
    };
    assert_eq!(inherited(&[], "log.retention.hours=2", "retention.ms"), "7200000");
    assert_eq!(inherited(&[], "log.retention.minutes=-1\nlog.retention.hours=2", "retention.ms"), "-1");
    assert_eq!(inherited(&[(", subnet-c", ""), ("Nodes: 3", "Nodes: 2")], "", "min.insync.replicas"), "1");
    let declared = |annotations: &str, exists: bool| {
        let configuration =
            of_ack(&manifest("Configuration", "tuning", "", "name: tuning, serverProperties: log.retention.ms=5"));
        Run::sync().beside(&configuration).with(
            &cluster_manifest("orders", annotations, &[]),
            |declared: &cluster::Cluster, context| {
                let now = Profile {
                    inherited: configs_of(&[("retention.ms", "1"), ("flush.ms", "1")]),
                    ..Profile::default()
                };
                let profile =
                    Profile::declared(declared, exists.then(|| cluster("orders", &[]).into()), &now, context.peers);
                (
                    ["retention.ms", "flush.ms"].map(|name| profile.inherited[name][..1].to_owned()).concat(),
                    profile.count,
                )
            },
        )
    };
    let follows = "brokerkeeper.dev/configuration: tuning";
    let cases =
        [(follows, true), (follows, false), ("", true), ("", false), ("brokerkeeper.dev/configuration: other", false)];
    assert_eq!(cases.map(|(annotations, exists)| declared(annotations, exists).0), ["51", "59", "11", "69", "11"]);
    assert_eq!([declared(READ_ONLY, false).1, declared(READ_ONLY, true).1], [None, Some(3)]);
}

#[test]
fn the_engine_learns_a_topics_cluster_its_wave_and_what_it_needs() {
    let orders = cluster_manifest("orders", "brokerkeeper.dev/wave: '2'", &[]);
    let spec = format!("{BY_REFERENCE}, replicationFactor: 3");
    ours(&[]).in_run(Run::sync().beside(&orders)).with(
        "brokerkeeper.dev/kafka-login: admin",
        &spec,
        |topic, _, context| {
            let peers = context.peers;
            assert_eq!((topic.wave(peers), topic.refers_to(peers).len()), (Some(2), 1));
            assert_eq!(
                [topic.within(peers), topic.disrupts(peers), topic.name_in_kafka()].map(Option::unwrap),
                ["orders", "cluster orders", "events"]
            );
            assert_eq!(topic.mentions(peers)[..3], ["Cluster orders", "ServerlessCluster orders", "admin"]);
            let stand_in = |entry| {
                Topic::stand_in(Header { retain: false, ..topic.header.clone() }, &cluster_arn("orders"), "a", &entry)
            };
            assert!(
                stand_in(Entry::default()).header.retain
                    && !stand_in(ours(&[]).deletable().entry.unwrap()).header.retain
            );
            assert_eq!(stand_in(Entry::default()).mentions(peers), [cluster_arn("orders")]);
        },
    );
    assert_eq!(["3.5.1", "3.6.0"].map(|version| has_topic_calls(&cluster("a", &[("3.9.x", version)]))), [false, true]);
    let all = Snapshot::new([("a.b".into(), None)].into(), Configs::new());
    assert_eq!(["a.b", "a_b"].map(|name| all.colliding_with(name).is_some()), [false, true]);
}
