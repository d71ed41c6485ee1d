//! Topics, users and replicators as custom resources.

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

    kubernetes.apply(&topic("foreign").with("clusterRef.from.namespace", "other"));
    kubernetes.wait_for_message("topic/foreign", "names another namespace");
    kubernetes.kubectl("delete kafkauser/billing topic/events topic/foreign replicator/copy");
    assert!(aws.items("secret").is_empty() && aws.items("replicator").is_empty() && aws.contents().acls().is_empty());
    assert_eq!(aws.contents().replicas("events").len(), 3);
}
