//! Mosquitto under a real kubelet.

use std::time::{Duration, Instant};

use super::contained;
use super::node_with_operator::{EDGE, Node};
use crate::harness::*;
use crate::outside::installed;
use crate::outside::kubernetes::brokers::{on_kubernetes, secret_text};

const SECONDS_FOR_TWO_PROBES: u8 = 10;

fn edge() -> Manifest {
    on_kubernetes("edge").with("kubernetes.storage", Value::Null)
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn a_client_stays_connected_through_every_bad_revision_and_each_reason_shows() {
    contained(|| {
        let node = Node::start("mosquitto");
        let login = json!({"name": "app", "passwordFrom": {"secretKeyRef": {"name": "app", "key": "password"}}});
        let good = edge().plus("users", login);
        node.put("Secret", "app", json!({"password": "first-password"}));
        node.converge(&good);
        let (vehicle, pod) = (node.client_of("vehicle"), node.get("pod/edge-0")["metadata"]["uid"].take());
        let password = secret_text(&node, "edge-generated", "ingest");
        let subscriber = node.client("edge").as_user("ingest", &password).subscribe("telemetry/#");

        let shows = |words: &str| {
            let start = Instant::now();
            node.wait_for("the refusal", || {
                let status = node.get(EDGE)["status"]["conditions"][0].take();
                status["reason"] != "Waiting" && status["message"].as_str().unwrap().contains(words)
            });
            println!("{:?} for {}", start.elapsed(), node.get(EDGE)["status"]["conditions"][0]["message"]);
            node.wait_for("the event", || {
                node.kubectl(&format!("events --for {EDGE} --types Warning")).contains(words)
            });
            node.wait_for("the metric", || node.metrics().contains(words));
        };
        let on_the_host = json!([{"name": "host", "hostPath": {"path": "/"}}]);
        let cases = [
            ("extraConfig", json!("max_conections 10"), "Unknown configuration variable"),
            ("version", json!("2.0.99"), "pull"),
            ("kubernetes.nodeSelector", json!({"pool": "none"}), "cannot be scheduled: 0/1 nodes"),
            ("kubernetes.volumes", on_the_host, "violates PodSecurity"),
            ("kubernetes.resources", json!({"limits": {"cpu": "-1"}}), "must be greater than or equal to 0"),
            ("kubernetes.tolerations", json!([{"keyy": "a"}]), "keyy: field not declared"),
        ];
        for (field, value, words) in cases {
            node.apply(&good.clone().with(field, value));
            shows(words);
        }
        node.converge(&good);
        node.put("Secret", "app", json!({"password": "upper\nlower"}));
        shows("has a line break");
        node.put("Secret", "app", json!({"password": "first-password"}));
        node.wait_for_message(EDGE, "It matches its manifest.");

        assert_eq!(vehicle.publish("telemetry/after", "42"), "");
        wait_until("the message", || subscriber.stdout().contains("telemetry/after 42"));
        assert_eq!(subscriber.stdout().matches("sending CONNECT").count(), 1);
        assert_eq!(node.get("pod/edge-0")["metadata"]["uid"], pod);
        assert_eq!(node.kubectl("get statefulsets -o name"), "statefulset.apps/edge\n");
        assert_eq!(node.kubectl("get secrets -l brokerkeeper.dev/revision -o name").lines().count(), 2);
    });
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn config_and_mounts_arrive_together_and_a_retained_message_survives_on_a_claim_that_grows() {
    contained(|| {
        let node = Node::start("mosquitto");
        node.add_volumes(1);
        let mounting = |name: &str| {
            (on_kubernetes("edge").with("kubernetes.storageClassName", "local"))
                .with("extraConfig", format!("include_dir /{name}"))
                .with("kubernetes.volumes", json!([{"name": "more", "configMap": {"name": name}}]))
                .with("kubernetes.volumeMounts", json!([{"name": "more", "mountPath": format!("/{name}")}]))
        };
        let takes_long_messages = || {
            let message = format!("{:x<500}", fastrand::u64(..));
            node.client_of("vehicle").publish("telemetry/long", &message);
            let ingest = node.client("edge").as_user("ingest", &secret_text(&node, "edge-generated", "ingest"));
            ingest.retained("telemetry/long") == message
        };
        node.put("ConfigMap", "old", json!({"a.conf": "message_size_limit 300"}));
        node.converge(&mounting("old"));
        assert_eq!(node.client_of("vehicle").publish("telemetry/kept", "42"), "");
        assert!(!takes_long_messages());

        node.put("ConfigMap", "new", json!({"a.conf": "message_size_limit 3000"}));
        node.converge(&mounting("new"));
        assert!(takes_long_messages());

        // Not even a restart gives the pod a broken edit of what it mounts.
        let revision = node.revision();
        node.put("ConfigMap", "new", json!({"a.conf": "massage_size_limit 300"}));
        node.wait_for_message(EDGE, "massage_size_limit");
        node.kubectl("delete pod edge-0");
        assert!(takes_long_messages());
        node.put("ConfigMap", "new", json!({"a.conf": "message_size_limit 300"}));
        node.wait_for_revision_after(&revision);
        assert!(!takes_long_messages());

        let pod = node.get("pod/edge-0")["metadata"]["uid"].take();
        node.apply(&mounting("new").with("kubernetes.storage", "2Gi"));
        node.wait_for_message(EDGE, "the claim data-edge-0 to grow to 2Gi");
        node.set_status("pvc data-edge-0", json!({"capacity": {"storage": "2Gi"}}));
        node.wait_for_message(EDGE, "It matches its manifest.");
        assert_eq!(node.get("pod/edge-0")["metadata"]["uid"], pod);

        // The data and the passwords outlive the broker together.
        let password = secret_text(&node, "edge-generated", "ingest");
        node.kubectl("delete mqttbroker edge --cascade=foreground");
        node.converge(&mounting("new").with("kubernetes.storage", "2Gi"));
        node.client_of("vehicle");
        assert_eq!(node.client("edge").as_user("ingest", &password).retained("telemetry/kept"), "42");
    });
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn a_broker_that_hangs_is_not_ready_and_is_restarted() {
    contained(|| {
        let node = Node::start("mosquitto");
        node.converge(&edge().annotated(WINDOW, "Mon 00:00-00:01 UTC"));
        let id = node.kubectl("get pod edge-0 -o jsonpath={.status.containerStatuses[0].containerID}");
        let mut ctr = node.aws.program(installed("debian/usr/bin/ctr"));
        run(ctr
            .args("--namespace k8s.io task kill --signal STOP".split(' '))
            .arg(id.trim_start_matches("containerd://")))
        .succeeds();
        node.wait_for_message(EDGE, "to be ready (0 of 1");
        node.wait_for_message(EDGE, "It matches its manifest.");
        // The kubelet may report that the pod is ready before it reports the restart.
        node.wait_for("the restart", || {
            let containers = node.get("pod/edge-0")["status"]["containerStatuses"].take();
            json!([containers[0]["name"], containers[0]["restartCount"]]) == json!(["broker", 1])
        });
        node.client_of("vehicle");
    });
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn a_container_that_restarts_is_not_ready_until_the_broker_has_been_checked_again() {
    contained(|| {
        let node = Node::start("mosquitto");
        node.converge(&edge());
        let states = |fields: &str| node.kubectl(&format!("get pod edge-0 -o jsonpath={fields}"));
        // The next agent blocks on its first read, as one that starts slowly on a busy node.
        node.in_container("check", "cd /rendered && mv launch.json kept && mkfifo launch.json");
        for (container, restarts) in [("check", "0 1"), ("broker", "1 1")] {
            node.in_container(container, "kill 1");
            node.wait_for("the restart", || {
                states("{.status.containerStatuses[?(@.started==true)].restartCount}") == restarts
            });
        }
        for _ in 0..SECONDS_FOR_TWO_PROBES {
            assert_eq!(states("{.status.containerStatuses[*].ready}"), "false false");
            std::thread::sleep(Duration::from_secs(1));
        }

        node.in_container("check", "cd /rendered && cat kept >launch.json && mv kept launch.json");
        node.wait_for("both", || states("{.status.containerStatuses[*].ready}") == "true true");
        node.client_of("vehicle");
    });
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn the_manuals_first_broker_serves_its_generated_password() {
    contained(|| {
        let node = Node::start("mosquitto");
        node.add_volumes(1);
        node.apply(include_str!("../../../manifests/examples/mqtt/sandbox.yaml"));
        node.wait_until_ready("mqttbroker/sandbox");
        let app = node.client("sandbox").as_user("app", &secret_text(&node, "sandbox-generated", "app"));
        node.wait_for("the Service", || app.publish("hello", "1").is_empty());
        assert!(node.client("sandbox").as_user("app", "wrong").publish("hello", "1").contains("Refused"));
    });
}
