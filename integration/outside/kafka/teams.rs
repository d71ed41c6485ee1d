//! Tenants of the operator on a real API server and Apache Kafka, and a rotation and a quota with Kafka's own clients.

use super::applications::{log_in, producer};
use super::{java, unborn};
use crate::harness::*;
use crate::outside::installed;
use crate::outside::kubernetes::Kubernetes;
use crate::outside::kubernetes::brokers::secret_text;

const TENANTS: [&str; 3] = ["billing", "shipping", "audit"];
const CONNECTION: &str = "brokerkeeper.dev/connection-secret";

fn application(tenant: &str) -> Manifest {
    let rules = json!([{"allow": ["read", "write"], "topicPrefix": format!("{tenant}.")}]);
    user(&format!("{tenant}.app")).of_its_team().with("acl", rules).annotated(CONNECTION, "login")
}

/// Returns what Kafka's producer says of one record.
fn send(aws: &Aws, [user, password]: &[String; 2], topic: &str) -> String {
    producer(aws, &log_in(aws, user, password), &format!("--topic {topic} --max-messages 1")).finish().all()
}

fn wait_for_outcome(aws: &Aws, login: &[String; 2], topic: &str, outcome: &str) {
    wait_or_tell(|| Some(send(aws, login, topic)).filter(|said| !said.contains(outcome)).map_or(Ok(()), Err));
}

/// What billing tries against shipping, each with words of the refusal that it gets.
fn attempts(aws: &Aws) -> Vec<(Manifest, &'static str)> {
    let ruled = |rule: Value| user("billing.a").with("acl", json!([rule]));
    let theirs = topic("billing.a").with("name", "shipping.events").deletable().with_retention(1);
    let all = [
        (ruled(json!({"deny": ["write"], "topic": "*"})).with_principal("User:*"), "is not under"),
        (
            ruled(json!({"deny": ["all"], "topic": "shipping.events"})).with_principal("User:shipping.app"),
            "is not under",
        ),
        (ruled(json!({"allow": ["all"], "cluster": true})), "reaches beyond"),
        (ruled(json!({"allow": ["delete"], "topic": "shipping.events"})), "no share"),
        (ruled(json!({"allow": ["read"], "groupPrefix": "s"})), "reaches beyond"),
        (
            user("billing.a").with_principal("User:*").with("acl", Value::Null).with("quotas.producerByteRate", 1),
            "is not under",
        ),
        (
            user("billing.a").with("name", "shipping.app").annotated(READ_ONLY, "true").annotated(CONNECTION, "stolen"),
            "is not under",
        ),
        (user("billing.a").with("name", "shipping.app").annotated(ROTATE, "1"), "is not under"),
        (
            user("billing.a")
                .with("acl", Value::Null)
                .with("scram.passwordFrom.secretsManager", secret_of("shipping.app")),
            "secretKeyRef",
        ),
        (theirs.clone().annotated("services.k8s.aws/adoption-policy", "adopt"), "is not under"),
        (theirs.clone().with("name", "shipping.later"), "is not under"),
        (topic("billing.a").with("partitions", 500).in_wave(-1), "limits.partitions"),
    ];
    let mut all = Vec::from(all.map(|(manifest, words)| (manifest.of_its_team(), words)));
    all.push((aws.by_arn(theirs.of_its_team()), "is not under"));
    all.push((telemetry().in_namespace("billing"), "launches no instance"));
    let numbered = all.into_iter().zip(0..);
    numbered.map(|((manifest, words), number)| (manifest.called(&format!("billing.attempt-{number}")), words)).collect()
}

#[test]
#[ignore = "needs Kafka and a control plane"]
fn three_tenants_onboard_themselves_and_none_can_disturb_another() {
    let kubernetes = Kubernetes::start();
    let aws = &kubernetes.aws;
    aws.simulator.boot_kafka(&installed("kafka")).unwrap();
    let _operator = kubernetes.operator("--platform-namespaces brokerkeeper");
    let apply_as = |tenant: &str, manifests: &[Manifest]| {
        kubernetes.tool("kubectl", &format!("apply --as {tenant} -f -"), &manifests.text()).finish()
    };
    for tenant in TENANTS.into_iter().chain(["stranger"]) {
        kubernetes.kubectl(&format!("create namespace {tenant}"));
        kubernetes.kubectl(&format!("create rolebinding edit -n {tenant} --clusterrole edit --user {tenant}"));
    }
    kubernetes.apply(&with_logins().running(REQUIRES_ACLS));
    kubernetes.wait_until_ready("cluster/orders");
    let everything =
        aws.by_arn(user("stranger.app").of_its_team().with("acl", json!([{"allow": ["all"], "topic": "*"}])));
    apply_as("stranger", &[everything]).succeeds();
    kubernetes.wait_for_message("kafkauser/stranger.app -n stranger", "No team of the cluster");
    kubernetes.apply(&TENANTS.map(|name| team(name).with("limits.partitions", 20)));

    kubernetes.kubectl("create secret generic chosen -n audit --from-literal password=chosen-by-audit");
    let chosen =
        application("audit").with("scram.passwordFrom.secretKeyRef", json!({"name": "chosen", "key": "password"}));
    let events = |tenant: &str| topic(&format!("{tenant}.events")).of_its_team();
    for (tenant, user) in TENANTS.into_iter().zip([
        application("billing"),
        application("shipping").with("scram.overlap", "1h"),
        chosen.clone(),
    ]) {
        apply_as(tenant, &[events(tenant), user]).succeeds();
    }
    let login =
        |tenant: &str| ["username", "password"].map(|key| secret_text(&kubernetes, &format!("login -n {tenant}"), key));
    let mut producers = TENANTS.map(|tenant| {
        kubernetes.wait_until_ready(&format!("topic/{tenant}.events kafkauser/{tenant}.app -n {tenant}"));
        let (login, topic) = (login(tenant), format!("{tenant}.events"));
        wait_for_outcome(aws, &login, &topic, "producer_send_success");
        let running = producer(aws, &log_in(aws, &login[0], &login[1]), &format!("--topic {topic} --throughput 10"));
        wait_until("its first record", || running.stdout().contains("producer_send_success"));
        running
    });
    assert_eq!(login("audit")[1], "chosen-by-audit");

    let (before, attempts) = ((aws.contents().acls(), aws.writes()), attempts(aws));
    for forbidden in [team("billing"), orders(), replicator("copy")] {
        apply_as("billing", &[forbidden.in_namespace("billing")]).exits(1).says("forbidden");
    }
    apply_as("billing", &Vec::from_iter(attempts.iter().map(|(manifest, _)| manifest.clone()))).succeeds();
    for (Manifest(one), words) in &attempts {
        kubernetes.wait_for_message(
            &format!("{}/{} -n billing", one["kind"].as_str().unwrap(), one["metadata"]["name"].as_str().unwrap()),
            words,
        );
    }
    assert!(kubernetes.get("secret/stolen -n billing").is_null());
    assert_eq!((aws.contents().acls(), aws.writes()), before);

    // With all that in place, shipping takes a name that billing has asked for, shares it, and takes the share back.
    let later = topic("shipping.later").of_its_team();
    apply_as("shipping", &[later.clone().shared_with("audit", &["write"])]).succeeds();
    apply_as("audit", &[chosen.plus("acl", json!({"allow": ["write"], "topic": "shipping.later"}))]).succeeds();
    wait_for_outcome(aws, &login("audit"), "shipping.later", "producer_send_success");
    apply_as("shipping", &[later]).succeeds();
    wait_for_outcome(aws, &login("audit"), "shipping.later", "TopicAuthorizationException");

    let first = login("shipping");
    apply_as("shipping", &[application("shipping").with("scram.overlap", "1h").annotated(ROTATE, "1")]).succeeds();
    kubernetes.wait_for_message("kafkauser/shipping.app -n shipping", "to know the new password");
    assert_eq!(login("shipping"), first);
    aws.advance(601);
    kubernetes.wait_for("the new login", || {
        login("shipping") == ["shipping.app+b".to_owned(), aws.password_of("shipping.app+b")]
    });

    kubernetes.kubectl("delete --as billing -n billing topics,kafkausers,mqttbrokers --field-selector metadata.name!=billing.app,metadata.name!=billing.events");

    for running in &mut producers {
        let acknowledged = |running: &Running| running.stdout().matches("producer_send_success").count();
        let so_far = acknowledged(running);
        wait_until("more records", || acknowledged(running) > so_far + 10);
        assert!(!running.has_ended() && !running.stdout().contains("producer_send_error"), "{}", running.stdout());
        eprintln!("{} records were acknowledged, and no send failed", acknowledged(running));
    }

    // This comes last because audit has no overlap, so its own producer can open no further connection.
    kubernetes.kubectl("patch secret chosen -n audit -p {\"stringData\":{\"password\":\"chosen-again\"}}");
    kubernetes.wait_for("the new password", || aws.password_of("audit.app") == "chosen-again");
    assert!(!kubernetes.kubectl("get kafkausers,events -A -o json").contains("chosen-"));
    wait_for_outcome(aws, &["audit.app", "chosen-again"].map(String::from), "audit.events", "producer_send_success");
}

#[test]
#[ignore = "needs Kafka"]
fn a_client_is_never_refused_in_two_rotations_and_a_quota_slows_it() {
    let site = unborn();
    let billing =
        user("billing").with("scram.overlap", "1h").with("acl", json!([{"allow": ["write"], "topic": "billing"}]));
    let all = |user: Manifest| {
        [&with_logins().running(REQUIRES_ACLS)[..], &[topic("billing").with("partitions", 1), user]].concat()
    };
    let (aws, mut logins) = (&site.aws, 0);
    site.sync(&all(billing.clone())[..]).succeeds();
    wait_for_outcome(aws, &aws.current_login("billing"), "billing", "producer_send_success");
    let mut is_let_in = |login: &[String; 2]| {
        let said = send(aws, login, "billing");
        assert!(said.contains("producer_send_success") && !said.contains("Exception"), "{said}");
        logins += 1;
    };
    for rotation in ["1", "2"] {
        let (old, rotated) = (aws.current_login("billing"), all(billing.clone().annotated(ROTATE, rotation)));
        let mut sync = site.start("sync", &rotated[..]);
        sync.wait_for("to know the new password");
        is_let_in(&aws.current_login("billing"));
        aws.advance(601);
        while !sync.has_ended() {
            is_let_in(&aws.current_login("billing"));
        }
        sync.finish().succeeds();
        [&old, &aws.current_login("billing")].into_iter().for_each(&mut is_let_in);
        aws.advance(HOUR);
        site.sync(&rotated[..]).succeeds();
        wait_for_outcome(aws, &old, "billing", "SaslAuthenticationException");
        is_let_in(&aws.current_login("billing"));
    }
    eprintln!("{logins} logins were made, and none was refused");

    // Kafka lets a new client send ten seconds' worth at once, so 40 seconds of records take 30, at 13 a second.
    site.sync(&all(billing.annotated(ROTATE, "2").with("quotas.producerByteRate", 100_000))[..]).succeeds();
    let [user, password] = aws.current_login("billing");
    let brokers = log_in(aws, &user, &password).replace("--bootstrap-server ", "bootstrap.servers=");
    let flags = "--topic billing --num-records 400 --record-size 10000 --throughput -1 --producer.config client.properties --print-metrics";
    let flags = format!("{flags} --producer-props max.in.flight.requests.per.connection=1 {brokers}");
    let said = run(&mut java(aws, &format!("org.apache.kafka.tools.ProducerPerformance {flags}")))
        .says("400 records sent")
        .stdout;
    let metric = |name: &str| {
        said.lines().find(|line| line.starts_with(name)).unwrap().rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let records_a_second: f64 =
        said.split("400 records sent, ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!(metric("producer-metrics:produce-throttle-time-max") > 0.0 && records_a_second < 15.0, "{said}");
    eprintln!("with a quota of 100,000 bytes a second:\n{}", said.split("Metric Name").next().unwrap());
}
