//! The kind `Topic`.

use crate::harness::*;
use crate::partitions::scenarios::Site;

/// With AWS's calls, with the Kafka protocol on an older version, and with it on a serverless cluster.
fn clusters() -> [Manifest; 3] {
    [orders(), orders().with(VERSION, "3.5.1"), serverless("orders")]
}

/// Also put to real Kafka.
pub fn a_topic_grows_changes_and_goes(site: &Site, cluster: &Manifest) {
    let (aws, both) = (&site.aws, |topic: Manifest| [cluster.clone(), topic]);
    let events = topic("grows").with_configs(json!({"retention.ms": 5000, "cleanup.policy": "delete, compact"}));
    site.sync(&both(events.clone())).succeeds();
    aws.configure_topic("grows", "max.message.bytes", "2000000");
    wait_until("AWS to show it", || {
        aws.run("plan --exit-code", &both(events.clone().with_configs(json!({"max.message.bytes": 2_000_000})))).code
            == Some(0)
    });
    aws.assert_converged(&both(
        events.clone().with_configs(json!({"retention.ms": " 05000", "cleanup.policy": "compact,delete"})),
    ));

    let grown = events.with("partitions", 5).with_configs(json!({"segment.ms": 60_000}));
    assert_eq!(effects(&aws.plan(&both(grown.clone()))[1]), [vec![], vec!["reorders-keys", "irreversible"]]);
    site.sync(&both(grown.clone())).succeeds();
    let (contents, kept) = (aws.contents(), ["segment.ms", "retention.ms", "max.message.bytes"]);
    assert_eq!(kept.map(|name| &contents.configs("grows")[name]), ["60000", "5000", "2000000"]);
    assert_eq!(contents.replicas("grows").len(), 5);
    aws.assert_refused(&both(grown.clone().with("partitions", 4)), "takes no partition away");

    aws.run("delete --yes --only grows", &both(grown.clone()))
        .succeeds()
        .says("retained")
        .says("deletion-policy: delete");
    assert_eq!(aws.contents().replicas("grows").len(), 5);
    aws.run("delete --yes --only grows", &both(grown.deletable())).succeeds();
    wait_until("the topic to go", || aws.contents().replicas("grows").is_empty());
}

#[test]
fn a_topic_grows_changes_and_goes_by_either_route() {
    for (cluster, is_by_aws) in clusters().into_iter().zip([true, false, false]) {
        let site = Site { aws: Aws::new(), flags: "" };
        a_topic_grows_changes_and_goes(&site, &cluster);
        assert_eq!(site.aws.calls("GetBootstrapBrokers").is_empty(), is_by_aws);
    }
}

/// Also put to real Kafka, where the topic has records.
pub fn the_replication_factor_changes_under_a_throttle(site: &Site, cluster: &Manifest, name: &str) {
    let (aws, count) = (&site.aws, site.aws.contents().replicas(name).len());
    let with = |factor: usize| topic(name).with("partitions", count).with("replicationFactor", factor);
    aws.assert_refused(&[cluster.clone(), with(1)], "no acks=all write would succeed");
    aws.assert_refused(&[cluster.clone(), with(4)], "has only 3 brokers");
    let fewer = [cluster.clone(), with(2)];
    site.sync(&fewer).succeeds();
    assert!(aws.contents().replicas(name).iter().all(|replicas| replicas.len() == 2));

    let mut slow = site.start("sync", &[cluster.clone(), with(3).annotated(MOVE_RATE, "1KiB")]);
    slow.wait_for("iB to go");
    assert!(aws.contents().throttles().iter().any(|one| one.ends_with(&format!("{FOLLOWER_RATE}=1024"))));
    drop(slow);
    site.sync(&[cluster.clone(), with(3)]).succeeds();
    let contents = aws.contents();
    assert!(contents.replicas(name).iter().all(|replicas| replicas.len() == 3) && contents.keeps_zones_apart());
    assert_eq!(contents.throttles(), [].into());
    assert!(!aws.cluster("orders")["tags"].to_string().contains("new-replicas"));
}

#[test]
fn the_replication_factor_changes_and_a_crash_leaves_no_throttle() {
    let site = Site { aws: Aws::having(&[orders(), topic("events").with("partitions", 14)]), flags: "" };
    site.aws.fill_topic("events", 3 << 20);
    the_replication_factor_changes_under_a_throttle(&site, &orders(), "events");
}

#[test]
fn a_crash_in_the_last_batch_leaves_no_throttle_beside_a_topic_that_matches() {
    let with = |factor: u32| [orders(), topic("events").with("replicationFactor", factor).annotated(MOVE_RATE, "1KiB")];
    let aws = Aws::having(&with(2));
    aws.fill_topic("events", 1 << 20);
    aws.start("sync", &with(3)).wait_for("iB to go");
    aws.advance(HOUR);
    assert!(!aws.contents().is_reassigning() && !aws.contents().throttles().is_empty());
    aws.sync(&with(3)).succeeds();
    assert_eq!(aws.contents().throttles(), [].into());
}

#[test]
fn the_minimum_in_sync_never_exceeds_the_replicas() {
    let with = |factor: u32| {
        [
            orders(),
            topic("events").with("replicationFactor", factor).with_configs(json!({"min.insync.replicas": factor})),
        ]
    };
    let (aws, reassign) = (Aws::having(&with(1)), "AlterPartitionReassignments");
    let order = |factor| {
        aws.writes_of(&with(factor))
            .into_iter()
            .filter(|write| [reassign, "UpdateTopic"].contains(&write.as_str()))
            .collect::<Vec<_>>()
    };
    assert_eq!(order(3), [reassign, "UpdateTopic"]);
    assert_eq!(order(1), ["UpdateTopic", reassign]);
}

#[test]
fn a_shorter_retention_waits_for_approval_and_holds_nothing_else_back() {
    let with = |configs: Value| [topic("events").asking("required").with_configs(configs), orders()];
    let aws = Aws::having(&with(json!({"retention.ms": -1})));
    let edit = with(json!({"retention.ms": 1000, "segment.ms": 1000}));
    aws.run("sync --exit-when-held", &edit).exits(3);
    assert_eq!(
        ["retention.ms", "segment.ms"].map(|name| aws.contents().configs("events")[name].clone()),
        ["-1", "1000"]
    );
    assert_eq!(aws.plan(&edit)[0]["steps"][0]["impact"], "data-loss");
    aws.sync(&[edit[0].clone().annotated(APPROVED, &aws.token("plan", &edit)), orders()]).succeeds();
    assert_eq!(aws.plan(&with(json!({"cleanup.policy": "compact"})))[0]["steps"][0]["impact"], "data-loss");
    aws.sync(&with(json!({"retention.ms": 2000}))).succeeds();
}

#[test]
fn a_misspelt_config_holds_back_what_cannot_be_undone() {
    let aws = Aws::having(&[orders(), topic("events")]);
    let edit = topic("events").with("partitions", 9).with_configs(json!({"retention.ms": 1, "segmnt.ms": 1000}));
    let both = [orders(), edit];
    aws.run("plan", &both).says("Did you mean segment.ms?").says("2 steps that cannot be undone").never_says("outage");
    aws.sync(&both).exits(1);
    let contents = aws.contents();
    assert_eq!((contents.configs("events").get("retention.ms"), contents.replicas("events").len()), (None, 3));
}

#[test]
fn a_topic_is_never_pruned_and_keeps_its_cluster() {
    let aws = Aws::having(&[orders(), topic("events").deletable()]);
    aws.run("sync --prune --owner default", &orders()).succeeds();
    aws.run("sync --prune --owner default", &topic("events"))
        .exits(1)
        .says("Cluster orders is not among the manifests");
    aws.run("delete --yes --only Cluster/orders", &[orders(), topic("events")]).exits(1).says("Topic events refers to");
    for guard in [(PROTECTION, "true"), (DELETION_POLICY, "retain")] {
        aws.run("delete --yes", &[orders(), topic("events").annotated(guard.0, guard.1)])
            .exits(1)
            .says("would be lost with its cluster");
    }
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn converged_topics_cost_only_their_share_of_the_listing() {
    let all: Vec<_> = (0..250).map(|number| topic(&format!("t{number}"))).chain([orders()]).collect();
    let aws = Aws::having(&all[..]);
    aws.run("plan --exit-code", &all[..]).succeeds();
    assert_eq!(
        aws.simulator.calls().iter().map(label).collect::<Vec<_>>(),
        ["ListClustersV2", "ListTopics", "ListTopics", "ListTopics"]
    );
}

#[test]
fn a_busy_cluster_and_lagging_reads_are_waited_for() {
    let aws = Aws::having(&orders());
    aws.control(Control::SetReadLag { millis: 300 });
    aws.inject(Fault::new("CreateTopic", Effect::LoseReply));
    let all = [
        orders().with(TYPE, "kafka.m5.xlarge").with(BROKERS, 6),
        topic("events").with("replicationFactor", 4),
        topic("other"),
    ];
    aws.sync(&all).succeeds();
    assert_eq!(aws.contents().replicas("events").concat().len(), 12);
}

#[test]
fn a_topic_goes_only_into_the_cluster_that_is_meant() {
    let aws = Aws::having(&orders());
    let arn = aws.cluster("orders")["clusterArn"].as_str().unwrap().to_owned();
    let by_arn = |name: &str, arn: &str| topic(name).with("clusterRef", Value::Null).with("clusterARN", arn);
    aws.assert_refused(&by_arn("events", &format!("{arn}0")), "The cluster does not exist");
    aws.assert_refused(&[orders(), topic("events").annotated(REGION, "eu-west-1")], "another region");
    aws.run("sync --owner stranger", &[orders(), topic("events")]).exits(1);
    assert_eq!(aws.writes(), [""; 0]);
    let twice =
        [orders().called("main"), topic("a").with("clusterRef.from.name", "main"), by_arn("b", &arn).with("name", "a")];
    aws.run("plan --adopt", &twice).exits(1).says("Topic a declares it too");
    aws.run("sync --owner application", &by_arn("events", &arn)).succeeds();
}
