//! Topics and users on Apache Kafka, with Kafka's own clients.

use super::{booted, bootstrap, java, unborn};
use crate::applications::{factor, lockdown, topics};
use crate::harness::*;
use crate::partitions::scenarios::TOPIC;

/// Writes the properties of a client, and gives the flag of its brokers.
pub fn log_in(aws: &Aws, user: &str, password: &str) -> String {
    let properties = format!(
        "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\nssl.truststore.type=PEM\nssl.truststore.location=brokers.pem\n\
         retries=1000\nenable.idempotence=true\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username=\"{user}\" password=\"{password}\";\n"
    );
    aws.write("client.properties", properties);
    format!("--bootstrap-server {}", bootstrap(aws, "SaslScram"))
}

pub fn producer(aws: &Aws, brokers: &str, flags: &str) -> Running {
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
    let optional_read = all(rotated.with("acl", json!([{"allow": ["read"], "topic": "billing"}])));
    site.sync(&optional_read[..]).succeeds();
    sends(&aws.password_of("billing"), "billing", "AuthorizationException");
    aws.assert_converged(&optional_read[..]);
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
    let site = booted(&managed(3));
    topics::a_topic_grows_changes_and_goes(&site, &managed(3));
    factor::the_factor_changes_under_a_throttle(&site, &managed(3), TOPIC);
    site.aws.cut_route();
    for (partitions, retention) in [(3, 9000), (4, 5000)] {
        let unreached = topic("unreached").with("partitions", partitions).with_retention(retention);
        site.sync(&[managed(3), unreached]).succeeds();
    }
    let contents = site.aws.contents();
    assert!(contents.configs("unreached")["retention.ms"] == "5000" && contents.replicas("unreached").len() == 4);
}

#[test]
#[ignore = "needs Kafka"]
fn a_producer_keeps_running_while_another_team_is_given_its_first_acl() {
    let site = unborn();
    let (aws, shop) = (&site.aws, user("shop").with("acl", Value::Null));
    site.sync(&[with_logins(), topic("sales"), shop.clone()]).succeeds();
    let mut running = producer(aws, &log_in(aws, "shop", &aws.password_of("shop")), "--topic sales --throughput 20");
    let acknowledged = |producer: &Running| producer.stdout().matches("producer_send_success").count();
    let mut goes_on = || {
        let so_far = acknowledged(&running);
        wait_until("more records", || acknowledged(&running) > so_far + 40);
        assert!(!running.has_ended() && !running.stdout().contains("producer_send_error"), "{}", running.stdout());
    };
    goes_on();

    let audit = aws.by_arn(user("audit").with("acl", json!([{"allow": ["read"], "topic": "sales"}])));
    aws.run("sync --owner audit --exit-when-held", &audit).exits(3).says("approval");
    aws.run("plan --owner audit", &audit).says("topic sales").says("User:shop");
    goes_on();
    // One edit declares the producer's rule and another user's, and neither closes the topic to the other.
    let writing = shop.with("acl", json!([{"allow": ["write"], "topic": "sales"}]));
    let all = [writing, reader("reports", "sales"), with_logins(), topic("sales")];
    let approved = |index: usize| all[index].clone().annotated(APPROVED, &token_in(&aws.plan(&all)[index]));
    aws.run("sync --only reports", &[all[0].clone(), approved(1), all[2].clone(), all[3].clone()]).succeeds();
    goes_on();
    aws.run("sync --owner audit", &audit).succeeds();
    goes_on();
    assert_eq!(aws.contents().acls(), ["User:audit 3 sales", "User:reports 3 sales", "User:shop 4 sales"]);
    eprintln!("{} records were acknowledged, and no send failed", acknowledged(&running));

    aws.run("delete --yes --owner audit", &audit).succeeds();
    site.sync(&[all[0].clone().with("acl", Value::Null), all[1].clone().with("acl", Value::Null), with_logins()])
        .succeeds();
    wait_until("the revoked producer to be refused", || {
        (running.stdout() + &running.stderr()).contains("AuthorizationException")
    });
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_that_our_login_may_not_see_is_unknown() {
    topics::a_hidden_topic_is_unknown(&unborn());
}
