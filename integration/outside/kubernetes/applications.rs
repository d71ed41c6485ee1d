//! Topics, users, connectors and replicators as custom resources.

use super::Kubernetes;
use super::brokers::secret_text;
use crate::harness::*;

#[test]
#[ignore = "needs a control plane"]
fn an_application_gets_its_topic_and_a_secret_with_its_login() {
    let kubernetes = Kubernetes::start();
    let (aws, _operator) = (&kubernetes.aws, kubernetes.operator(""));
    kubernetes.kubectl("annotate namespace default kafka.services.k8s.aws/deletion-policy=delete");
    let billing = user("billing").annotated("brokerkeeper.dev/connection-secret", "billing");
    let events = topic("events")
        .with_configs(json!({"retention.ms": 259_200_000, "preallocate": false, "cleanup.policy": "compact"}));
    kubernetes.apply(&[
        billing.clone(),
        events,
        replicator("copy"),
        with_logins(),
        cluster("standby").secured_by("iam"),
    ]);
    ["kafkauser/billing", "topic/events", "replicator/copy"]
        .into_iter()
        .for_each(|what| kubernetes.wait_until_ready(what));
    assert_eq!(aws.contents().configs("events")["retention.ms"], "259200000");
    let in_secret = |key: &str| secret_text(&kubernetes, "billing", key);
    assert_eq!([in_secret("username"), in_secret("password")], ["billing".to_owned(), aws.password_of("billing")]);
    assert!(in_secret("bootstrapBrokerStringSASLSCRAM").starts_with("127.0.0.1:"));
    kubernetes.assert_quiet(5);

    let first = aws.password_of("billing");
    kubernetes.apply(&billing.annotated(ROTATE, "1"));
    kubernetes.wait_for("the new password", || in_secret("password") != first);
    assert_eq!(in_secret("password"), aws.password_of("billing"));
    assert!(!kubernetes.kubectl("get kafkausers,events -o json").contains(&in_secret("password")));

    let watcher = user("billing").annotated(READ_ONLY, "true").annotated("brokerkeeper.dev/connection-secret", "seen");
    kubernetes.converge(&aws.by_arn(watcher).in_namespace("other"));
    let seen = kubernetes.get("secret/seen -n other")["data"].take();
    assert!(seen["username"].is_string() && seen["password"].is_null());
    kubernetes.kubectl("delete kafkauser/billing -n other");

    kubernetes.apply(&topic("foreign").with("clusterRef.from.namespace", "other"));
    kubernetes.wait_for_message("topic/foreign", "is not among the manifests");
    kubernetes.kubectl("delete kafkauser/billing topic/events topic/foreign replicator/copy");
    assert!(aws.items("secret").is_empty() && aws.items("replicator").is_empty());
    assert!(aws.contents().acls().iter().all(|acl| acl.starts_with(PLACEHOLDER)));
    assert_eq!(aws.contents().replicas("events").len(), 3);
}

#[test]
#[ignore = "needs a control plane"]
fn a_tenants_connector_is_created_replaced_and_deleted() {
    let roles = json!({"roleARNs": [CONNECTOR_ROLE]});
    let (kubernetes, _operator) = having(&[with_logins(), team("other").with("limits.connectors", roles)]);
    let (aws, it) = (&kubernetes.aws, "connector/other-lines -n other");
    aws.upload(PLUGIN, "PK one");
    let mut own = connector("other-lines").in_namespace("other").with("clusterRef.from.namespace", "default");
    own.0["spec"]["config"] = json!({"connector.class": "a.Source", "tasks.max": 1, "topic": "other.lines", "a": true});
    kubernetes.apply(&own);
    kubernetes.wait_until_ready(it);
    let (first, edited) = (aws.connector().id, own.with("description", "new"));
    kubernetes.apply(&edited);
    kubernetes.wait_for_message(it, "approved-plan=");
    let token = regex_lite::Regex::new("plan(-[0-9a-f]{12})+").unwrap();
    kubernetes.apply(&edited.annotated(APPROVED, token.find(&kubernetes.get(it).to_string()).unwrap().as_str()));
    let arn = || kubernetes.get(it)["status"]["ackResourceMetadata"]["arn"].take();
    kubernetes.wait_for("the new connector", || arn().as_str().is_some_and(|arn| arn != first));
    kubernetes.wait_until_ready(it);
    kubernetes.kubectl(&format!("delete {it}"));
    assert_eq!((aws.items("connector"), aws.parts()), (vec![], [0, 0]));
}

/// With the operator running, and these ready.
fn having(manifests: &[Manifest]) -> (Kubernetes, Daemon) {
    let kubernetes = Kubernetes::start();
    let operator = kubernetes.operator("");
    kubernetes.apply(manifests);
    for Manifest(one) in manifests {
        kubernetes.wait_until_ready(&format!(
            "{}/{}",
            one["kind"].as_str().unwrap(),
            one["metadata"]["name"].as_str().unwrap()
        ));
    }
    kubernetes.aws.control(Control::ClearLog);
    (kubernetes, operator)
}

#[test]
#[ignore = "needs a control plane"]
fn a_renamed_topic_keeps_its_records_and_a_renamed_user_its_password() {
    let (events, billing) =
        (topic("events").with("name", "events").deletable(), user("billing").with("name", "billing"));
    let (kubernetes, _operator) = having(&[with_logins(), events.clone(), billing.clone()]);
    let (aws, password) = (&kubernetes.aws, kubernetes.aws.password_of("billing"));
    aws.fill_topic("events", 1000);
    kubernetes.apply(&[events.called("sales"), billing.called("invoices")]);
    kubernetes.kubectl("delete topic/events kafkauser/billing");
    ["topic/sales", "kafkauser/invoices"].into_iter().for_each(|what| kubernetes.wait_until_ready(what));
    assert!(aws.contents().has_records("events") && aws.password_of("billing") == password);
    assert!(aws.writes().iter().all(|write| write.contains("agResource")), "{:?}", aws.writes());
    kubernetes.kubectl("delete topic/sales");
    assert!(aws.contents().replicas("events").is_empty());
}

#[test]
#[ignore = "needs a control plane"]
fn a_typo_takes_no_guard_from_a_topic_or_from_its_cluster() {
    let events = topic("events").protected().with_retention(2_592_000_000);
    let (kubernetes, _operator) = having(&[orders(), events.clone()]);
    let aws = &kubernetes.aws;
    kubernetes.kubectl("create namespace sandbox");
    kubernetes.apply(&aws.by_arn(topic("events").deletable().with_retention(60_000)).in_namespace("sandbox"));
    kubernetes.apply(&events.annotated(WINDOW, "Sat 2am-6am"));
    kubernetes.wait_for_message("topic/events", "maintenance-window");
    kubernetes.wait_for_message("topic/events -n sandbox", "declares the same thing");
    kubernetes.kubectl("delete topic/events -n sandbox");
    kubernetes.kubectl("delete cluster/orders --wait=false");
    kubernetes.wait_for_message("cluster/orders", "events");
    aws.wait_for_polls();
    assert_eq!(aws.writes(), [""; 0]);
    assert_eq!(aws.contents().configs("events")["retention.ms"], "2592000000");
}

#[test]
#[ignore = "needs a control plane"]
fn a_retained_topic_keeps_its_cluster_after_its_resource_has_gone() {
    let (kubernetes, _operator) = having(&[orders(), topic("events").annotated(DELETION_POLICY, "retain")]);
    kubernetes.kubectl("delete topic/events");
    kubernetes.kubectl("delete cluster/orders --wait=false");
    kubernetes.wait_for_message("cluster/orders", "would be lost with the cluster");
    assert_eq!(kubernetes.aws.writes(), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_cluster_whose_guards_are_lifted_for_its_delete_is_not_upgraded_first() {
    let (kubernetes, _operator) = having(&[orders().protected().asking("required")]);
    kubernetes.apply(&orders().protected().asking("required").with(VERSION, "3.9.x"));
    kubernetes.wait_for_message("cluster/orders", "approval");
    kubernetes.kubectl("delete cluster/orders --wait=false");
    kubernetes.wait_for_message("cluster/orders", "protected");
    kubernetes.kubectl(&format!("annotate cluster/orders {PROTECTION}- brokerkeeper.dev/approval-"));
    kubernetes.wait_for("the delete", || kubernetes.aws.cluster("orders").is_null());
    assert_eq!(kubernetes.aws.writes(), ["DeleteCluster"]);
}
