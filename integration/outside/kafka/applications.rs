//! Topics and users on Apache Kafka, with Kafka's own clients.

use super::{booted, bootstrap, java, unborn};
use crate::applications::{lockdown, topics};
use crate::harness::*;
use crate::partitions::scenarios::TOPIC;

/// Writes the properties of a client, and gives the flag of its brokers.
fn log_in(aws: &Aws, user: &str, password: &str) -> String {
    let properties = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\nssl.truststore.type=PEM\nssl.truststore.location=brokers.pem\n\
         retries=1000\nenable.idempotence=true\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=\"{user}\" password=\"{password}\";\n"
    );
    aws.write("client.properties", properties);
    format!("--bootstrap-server {}", bootstrap(aws, "SaslScram"))
}

fn producer(aws: &Aws, brokers: &str, flags: &str) -> Running {
    let arguments = format!(
        "org.apache.kafka.tools.VerifiableProducer {brokers} --acks -1 --producer.config client.properties {flags}"
    );
    Running::start(&mut java(aws, &arguments), "")
}

#[test]
#[ignore = "needs Kafka"]
fn a_client_logs_in_with_the_generated_password_and_has_its_rules_and_no_more() {
    let site = unborn();
    let writing = json!([{"allow": ["write", "read"], "topic": "billing"}, {"allow": ["read"], "group": "billing"}]);
    let all = |user: Manifest| {
        [&with_logins().running(REQUIRES_ACLS)[..], &[topic("billing"), topic("payroll"), user]].concat()
    };
    let (aws, billing) = (&site.aws, user("billing").with("acl", writing));
    site.sync(&all(billing.clone())[..]).succeeds();
    aws.assert_converged(&all(billing.clone())[..]);
    let sends = |password: &str, topic: &str, outcome: &str| {
        let brokers = log_in(aws, "billing", password);
        wait_or_tell(|| {
            let said = producer(aws, &brokers, &format!("--topic {topic} --max-messages 1")).finish().all();
            said.contains(outcome).then_some(()).ok_or_else(|| format!("{outcome} in {said}"))
        });
        brokers
    };
    let first = aws.password_of("billing");
    let brokers = sends(&first, "billing", "producer_send_success");
    let consume =
        format!("{brokers} --topic billing --group-id billing --max-messages 1 --consumer.config client.properties");
    run(&mut java(aws, &format!("org.apache.kafka.tools.VerifiableConsumer {consume}"))).says("records_consumed");
    sends(&first, "payroll", "TopicAuthorizationException");

    let rotated = billing.annotated(ROTATE, "1");
    site.sync(&all(rotated.clone())[..]).succeeds();
    sends(&aws.password_of("billing"), "billing", "producer_send_success");
    sends(&first, "billing", "SaslAuthenticationException");
    let reading = all(rotated.with("acl", json!([{"allow": ["read"], "topic": "billing"}])));
    site.sync(&reading[..]).succeeds();
    sends(&aws.password_of("billing"), "billing", "AuthorizationException");
    aws.assert_converged(&reading[..]);
}

#[test]
#[ignore = "needs Kafka"]
fn a_declared_user_keeps_writing_all_through_the_lock_down() {
    let site = unborn();
    let (aws, billing) = (&site.aws, user("billing").with("acl", json!([{"allow": ["write"], "topic": "billing"}])));
    site.sync(&[lockdown::open(), topic("billing")]).succeeds();
    // With no IAM, brokerkeeper's own login is bound by the ACLs that it writes.
    let cluster = orders().secured_by("scram").annotated(LOGIN, &secret_of("admin"));
    let all = [&cluster.running(REQUIRES_ACLS)[..], &[topic("billing"), lockdown::administrator(), billing]].concat();
    let mut sync = site.start("sync", &all[..]);
    sync.wait_for("KafkaUser billing: in sync");
    let mut producer =
        producer(aws, &log_in(aws, "billing", &aws.password_of("billing")), "--topic billing --throughput 20");
    let acknowledged = |producer: &Running| producer.stdout().matches("producer_send_success").count();
    wait_until("the first record", || acknowledged(&producer) > 0);
    assert!(aws.calls("UpdateSecurity").len() == 1);
    sync.finish().succeeds();
    let so_far = acknowledged(&producer);
    wait_until("more records", || acknowledged(&producer) > so_far + 40);
    assert!(!producer.has_ended() && !producer.stdout().contains("producer_send_error"), "{}", producer.stdout());
    assert_eq!((aws.calls("UpdateClusterConfiguration").len(), aws.calls("UpdateSecurity").len()), (1, 2));
    aws.assert_converged(&all[..]);
    eprintln!("{} records were acknowledged, and no send failed", acknowledged(&producer));
}

#[test]
#[ignore = "needs Kafka"]
fn topics_change_by_either_route() {
    let older = managed(3).with(VERSION, "3.5.1");
    let site = booted(&older);
    topics::a_topic_grows_changes_and_goes(&site, &older);
    topics::the_replication_factor_changes_under_a_throttle(&site, &older, TOPIC);
    site.aws.control(Control::ForceUpgrade { cluster: "orders".into(), kafka_version: "3.8.x".into() });
    topics::a_topic_grows_changes_and_goes(&site, &managed(3));
}
