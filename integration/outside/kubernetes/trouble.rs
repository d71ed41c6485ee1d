//! What the operator cannot look after is seen, and the shipped alerts fire on its real metrics.

use super::Kubernetes;
use super::brokers::{on_kubernetes, roll_out, secret_text};
use crate::harness::*;
use crate::outside::deployment::{promtool, shipped};

/// Has promtool run the shipped rules on these metrics, held for a quarter of an hour. Each alert is a name and its labels.
fn assert_alerts(aws: &Aws, metrics: &str, alerts: &[(&str, Option<Value>)]) {
    // The clock of promtool starts at zero.
    let series = |line: &str| {
        let (name, value) = line.rsplit_once(' ').unwrap();
        let shift = if name.contains("_timestamp_seconds") { aws.simulator.now().as_second() } else { 0 };
        json!({"series": name, "values": format!("{}+0x15", value.parse::<i64>().unwrap() - shift)})
    };
    let input: Vec<Value> = metrics.lines().filter(|line| !line.starts_with('#')).map(series).collect();
    let case = |(name, labels): &(&str, Option<Value>)| {
        let pairs = |labels: &Value| {
            labels
                .as_object()
                .unwrap()
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join(",")
        };
        let samples = Vec::from_iter(
            labels.as_ref().map(|labels| json!({"labels": format!("{{{}}}", pairs(labels)), "value": 1})),
        );
        let firing = format!(
            "count by (kind, resource, file) (ALERTS{{alertname=\"Brokerkeeper{name}\",alertstate=\"firing\"}})"
        );
        json!({"expr": firing, "eval_time": "12m", "exp_samples": samples})
    };
    let tests = json!([{"interval": "1m", "input_series": input, "promql_expr_test": alerts.iter().map(case).collect::<Vec<_>>()}]);
    aws.write("cases.yaml", json!({"rule_files": [shipped("monitoring/alerts.yaml")], "tests": tests}).to_string());
    run(promtool(aws).args(["test", "rules", "cases.yaml"])).succeeds();
}

/// Waits until the metrics have that line, or no longer have it.
fn metrics_once(operator: &Daemon, line: &str, is_there: bool) -> String {
    wait_until(line, || operator.get("/metrics").contains(line) == is_there);
    operator.get("/metrics")
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn an_invalid_or_duplicate_resource_is_counted_listed_logged_notified_and_alerted_on() {
    let (kubernetes, webhook) = (Kubernetes::start(), Webhook::answering(Some(200)));
    let operator = kubernetes.operator(&webhook.flag);
    kubernetes.converge(&orders());
    kubernetes.kubectl("annotate cluster/orders brokerkeeper.dev/aproval=required");
    let unmanaged = r#"brokerkeeper_unmanaged{kind="Cluster",resource="default/orders"} 1"#;
    let metrics = metrics_once(&operator, unmanaged, true);
    assert!(metrics.contains(r#"brokerkeeper_resources{kind="Cluster",state="refused"} 1"#));
    let orders_alone = json!({"kind": "Cluster", "resource": "default/orders"});
    assert_alerts(&kubernetes.aws, &metrics, &[("ResourceUnmanaged", Some(orders_alone)), ("KindUnlisted", None)]);
    assert!(operator.get("/").contains("aproval") && webhook.texts().contains("aproval"));
    assert!(
        kubernetes
            .kubectl("get events --field-selector type=Warning -o jsonpath={.items[*].message}")
            .contains("aproval")
    );
    assert_eq!(operator.logged("cannot converge").len(), 1);

    kubernetes.kubectl("annotate cluster/orders brokerkeeper.dev/aproval-");
    assert_alerts(&kubernetes.aws, &metrics_once(&operator, unmanaged, false), &[("ResourceUnmanaged", None)]);
    kubernetes.apply(&orders().in_namespace("other"));
    operator.wait_for_states(&["refused", "in-sync"]);
    kubernetes.kubectl("delete cluster/orders --namespace other");
    operator.wait_for_states(&["in-sync"]);
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_kind_that_cannot_be_listed_or_watched_stops_no_other_and_is_alerted_on_until_it_can() {
    let kubernetes = Kubernetes::start();
    let mut roles = kubernetes.get("clusterroles")["items"].as_array().unwrap().clone();
    roles.retain(|role| role["metadata"]["name"].as_str().unwrap().contains("brokerkeeper"));
    roles.iter_mut().for_each(|role| drop(role["metadata"]["resourceVersion"].take()));
    let replace = |roles: &[Value]| {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": roles});
        kubernetes.tool("kubectl", "replace -f -", &list.to_string()).finish().succeeds();
    };
    let unlisted = r#"brokerkeeper_kind_unlisted{kind="Topic"} 1"#;
    for (name, verbs) in
        [("a", json!(["get", "watch", "patch"])), ("b", json!(["get", "list", "patch"])), ("c", json!(["patch"]))]
    {
        let mut narrowed: Vec<Value> =
            serde_json::from_str(&json!(roles).to_string().replace("\"topics\"", "\"others\"")).unwrap();
        for rules in narrowed.iter_mut().filter_map(|role| role["rules"].as_array_mut()) {
            rules.push(json!({"apiGroups": ["brokerkeeper.dev"], "resources": ["topics"], "verbs": verbs}));
        }
        replace(&narrowed);
        let operator = kubernetes.operator("");
        kubernetes.converge(&cluster(name));
        let metrics = metrics_once(&operator, unlisted, true);
        assert_alerts(&kubernetes.aws, &metrics, &[("KindUnlisted", Some(json!({"kind": "Topic"})))]);
        assert!(operator.get("/").contains("The kind Topic cannot be listed"));

        replace(&roles);
        metrics_once(&operator, unlisted, false);
        kubernetes.converge(&topic(name).with("clusterRef.from.name", name));
    }
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_certificate_is_alerted_on_before_its_end_and_an_expired_one_is_neither_ready_nor_rolled_out() {
    let kubernetes = Kubernetes::start();
    let (aws, operator) = (&kubernetes.aws, kubernetes.operator(""));
    let store = |until| {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tls"}, "stringData": {"crt": certificate_until(until)}});
        kubernetes.apply(secret.to_string().as_str());
    };
    aws.set_clock("2029-06-01T00:00:00Z");
    store((2030, 1, 20));
    let mut edge = on_kubernetes("edge").serving_tls("").with("kubernetes.serviceType", "NodePort");
    edge.0["spec"]["files"][0] =
        json!({"name": "server.crt", "contentFrom": {"secretKeyRef": {"name": "tls", "key": "crt"}}});
    kubernetes.apply(&[edge, orders()]);
    roll_out(&kubernetes, "edge");
    let ports = |name: &str| kubernetes.kubectl(&format!("get service {name} -o jsonpath={{.spec.ports[*].port}}"));
    assert_eq!(["edge", "edge-internal"].map(ports), ["8883", "1883 8883"]);

    let file = || Some(json!({"resource": "default/edge", "file": "server.crt"}));
    let assert_now = |expires, expired| {
        assert_alerts(
            aws,
            &operator.get("/metrics"),
            &[("CertificateExpires", expires), ("CertificateExpired", expired)],
        )
    };
    assert_now(None, None);
    aws.set_clock(NOON);
    assert_now(file(), None);
    kubernetes.wait_for("the notice", || {
        kubernetes.get("mqttbroker/edge")["status"]["notices"].to_string().contains("server.crt expires")
    });

    let template = kubernetes.get("statefulset/edge")["spec"].take();
    store((2021, 1, 1));
    kubernetes.wait_for_message("mqttbroker/edge", "It expired at 2021-01-01");
    assert_eq!(kubernetes.get("statefulset/edge")["spec"], template);
    aws.advance(20 * 24 * HOUR);
    assert_now(file(), file());
    store((2090, 1, 1));
    // These pods have no agent to report on a reload, so new ones prove the certificate.
    kubernetes.kubectl("annotate mqttbroker edge brokerkeeper.dev/rollout=1");
    roll_out(&kubernetes, "edge");
    assert_now(None, None);
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn an_approver_reads_words_and_a_removed_users_password_does_not_come_back() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("");
    let (edge, password) = (on_kubernetes("edge"), || secret_text(&kubernetes, "edge-generated", "guest"));
    let roll = |manifest: &Manifest| {
        kubernetes.apply(manifest);
        roll_out(&kubernetes, "edge");
    };
    roll(&edge.clone().with_user("guest").asking("required"));
    let old = password();
    kubernetes.apply(&edge);
    let message = kubernetes.wait_for_message("mqttbroker/edge", "approved-plan=");
    let steps = kubernetes.get("mqttbroker/edge")["status"]["steps"].to_string();
    assert!(steps.contains("Take its guard off") && steps.contains("users.guest removed"), "{steps}");

    let token = message.split_once("approved-plan=").unwrap().1.split([' ', '.']).next().unwrap();
    // With no kubelet here, the pod never reports on a reload.
    kubernetes.apply(&edge.clone().annotated(APPROVED, token));
    kubernetes.wait_for_message("mqttbroker/edge", "edge-0 to reload the credentials");
    kubernetes.apply(&edge.with_user("guest"));
    kubernetes.wait_for("the password", || kubernetes.get("secret/edge-generated")["data"]["guest"].is_string());
    assert_ne!(password(), old);
}
