//! The kind `Topic`.

use super::lockdown;
use crate::harness::*;
use crate::partitions::scenarios::Site;

/// Also put to real Kafka.
pub fn a_topic_grows_changes_and_goes(site: &Site, cluster: &Manifest) {
    let (aws, both) = (&site.aws, |topic: Manifest| [cluster.clone(), topic]);
    let events = topic("grows").with_configs(json!({"retention.ms": 5000, "cleanup.policy": "delete, compact"}));
    site.sync(&both(events.clone())).succeeds();
    aws.configure_topic("grows", "max.message.bytes", "2000000");
    aws.assert_converged(&both(
        events.clone().with_configs(json!({"retention.ms": " 05000", "cleanup.policy": "compact,delete"})),
    ));

    let configs = json!({"retention.ms": 5000, "cleanup.policy": "compact,delete", "compression.type": "zstd"});
    let grown = events.with("partitions", 5).with_configs(configs);
    assert_eq!(effects(&aws.plan(&both(grown.clone()))[1]), [vec![], vec!["reorders-keys", "irreversible"]]);
    site.sync(&both(grown.clone())).succeeds();
    let (contents, kept) = (aws.contents(), ["compression.type", "retention.ms", "max.message.bytes"]);
    assert_eq!(kept.map(|name| &contents.configs("grows")[name]), ["zstd", "5000", "2000000"]);
    assert_eq!(contents.replicas("grows").len(), 5);
    aws.assert_refused(&both(grown.clone().with("partitions", 4)), "takes no partition away");

    let grown = grown.with_configs(json!({"retention.ms": 5000, "cleanup.policy": "compact,delete"}));
    site.sync(&both(grown.clone())).succeeds();
    assert_eq!(aws.contents().configs("grows").get("compression.type"), None);

    aws.run("delete --yes --only grows", &both(grown.clone()))
        .succeeds()
        .says("retained")
        .says("deletion-policy: delete");
    assert_eq!(aws.contents().replicas("grows").len(), 5);
    aws.run("delete --yes --only grows", &both(grown.deletable())).succeeds();
    wait_until("the topic to go", || aws.contents().replicas("grows").is_empty());
}

#[test]
fn a_topic_grows_changes_and_goes_on_every_type_of_cluster() {
    for cluster in [orders(), orders().with(VERSION, "3.5.1"), orders().on_express(), serverless("orders")] {
        a_topic_grows_changes_and_goes(&Site { aws: Aws::new(), flags: "" }, &cluster);
    }
}

#[test]
fn a_busy_cluster_and_lagging_reads_are_waited_for() {
    let aws = Aws::having(&orders());
    aws.control(Control::SetReadLag { millis: 300 });
    aws.inject(Fault::new("CreateTopics", Effect::LoseReply));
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

/// Also put to real Kafka.
pub fn a_hidden_topic_is_unknown(site: &Site) {
    let cluster = orders().with(VERSION, "3.5.1").secured_by("scram").annotated(LOGIN, &secret_of("admin"));
    let (aws, payroll) = (&site.aws, topic("payroll").deletable());
    let all = [cluster.clone(), lockdown::administrator(), payroll.clone()];
    site.sync(&all).succeeds();
    site.sync(&[cluster.clone(), lockdown::administrator(), reader("clerk", "payroll")]).succeeds();
    let edited = [cluster, lockdown::administrator(), payroll.with("replicationFactor", 2)];
    aws.assert_fails("sync --only payroll", &edited, "nothing is known of it");
    aws.assert_fails("delete --yes --only payroll", &edited, "nothing is known of it");
    assert_eq!(aws.contents().replicas("payroll").concat().len(), 9);
}

#[test]
fn a_topic_that_our_login_may_not_see_is_neither_absent_nor_in_sync() {
    a_hidden_topic_is_unknown(&Site { aws: Aws::new(), flags: "" });
}
