//! What a release's operator left in etcd, restored with its uids, which are part of each revision's hash.

use super::Kubernetes;
use super::brokers::{kubelet, on_kubernetes, roll_out};
use crate::harness::*;
use crate::released::{load, recording, releases, save};

const KINDS: &str = "brokerkeeper,secrets,services,pdb,statefulsets,controllerrevisions,pods,pvc";

fn resources() -> [Manifest; 3] {
    let login = "brokerkeeper.dev/connection-secret";
    let placement = json!({
        "replicas": 2,
        "serviceType": "NodePort",
        "resources": {"requests": {"memory": "0.5Gi"}, "limits": {"cpu": 1}},
        "nodeSelector": {"pool": "brokers"},
        "tolerations": [{"operator": "Exists", "key": "brokers"}],
        "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    });
    let emqx = on_kubernetes("core").on_emqx_5_8().with("emqx.licenseKey", "LICENCE");
    [
        orders().annotated(login, "orders-login"),
        on_kubernetes("edge").annotated(login, "edge-login"),
        emqx.with("kubernetes", placement),
    ]
}

fn record(folder: &std::path::Path) {
    let mut kubernetes = Kubernetes::start();
    kubernetes.kubectl("create configmap ca");
    let (tape, operator) = (kubernetes.aws.record(), kubernetes.operator(""));
    kubernetes.apply(&resources());
    kubernetes.wait_for("the pods", || kubelet(&kubernetes, |_| true) == 3);
    kubernetes.wait_until_ready("brokerkeeper --all");
    kubernetes.assert_quiet(10);
    drop(operator);
    let mut objects = kubernetes.get(&format!("{KINDS} --show-managed-fields"))["items"].as_array().unwrap().clone();
    objects.retain(|object| object["metadata"]["name"] != "kubernetes");
    save(folder.join("kubernetes.json"), &(objects, &*tape.lock().unwrap()));
}

fn key_in_etcd(object: &Value) -> String {
    let [api_version, kind, name] =
        [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap());
    let folder = match (api_version.split_once('/'), kind) {
        (_, "Service") => "services/specs".to_owned(),
        (Some((group, _)), _) if group.contains('.') => format!("{group}/{}s", kind.to_lowercase()),
        _ => format!("{}s", kind.to_lowercase()),
    };
    format!("/registry/{folder}/default/{name}")
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn what_a_release_made_on_kubernetes_is_in_sync_with_no_write() {
    recording().iter().for_each(|folder| record(folder));
    for release in releases() {
        let (objects, tape): (Vec<Value>, Tape) = load(release.join("kubernetes.json"));
        let mut kubernetes = Kubernetes::start();
        kubernetes.kubectl("create configmap ca");
        kubernetes.stop_api_server();
        for mut object in objects {
            object["metadata"]["resourceVersion"].take();
            let put = format!("--endpoints {} put {}", kubernetes.etcd(), key_in_etcd(&object));
            // As Go writes them. The StatefulSet controller compares its revisions byte by byte.
            let text = object.to_string().replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e");
            kubernetes.tool("etcdctl", &put, &text).finish().succeeds();
        }
        kubernetes.start_api_server();
        kubernetes.aws.replay(tape);
        let operator = kubernetes.operator("");
        operator.wait_for_states(&["in-sync"; 3]);
        (0..5).for_each(|_| kubernetes.aws.wait_for_polls());
        // The first release left the ZooKeeper strings, and some notices, out of the status. Each is written once,
        // some time after the page says "in sync", and so is the cluster's health.
        let mut writes = kubernetes.writes();
        for path in [
            "/clusters/orders/status",
            "/clusters/orders/status",
            "/mqttbrokers/core/status",
            "/mqttbrokers/edge/status",
        ] {
            if let Some(first) = writes.iter().position(|write| write.contains(path)) {
                writes.remove(first);
            }
        }
        assert_eq!((writes, kubernetes.aws.writes()), (vec![], vec![]));

        // An edit that fails, and is taken back, leaves the pods of that release alone too.
        let ([_, edge, _], set) = (resources(), kubernetes.get("statefulset/edge"));
        kubernetes.apply(&edge.clone().with("version", "2.0.99"));
        kubernetes.wait_for_message("mqttbroker/edge", "the trial pod");
        kubernetes.converge(&edge);
        assert_eq!(kubernetes.get("statefulset/edge")["spec"], set["spec"]);
        kubernetes.apply(&edge.annotated("brokerkeeper.dev/rollout", "1"));
        kubernetes.wait_for_message("mqttbroker/edge", "the trial pod");
        roll_out(&kubernetes, "edge");
        assert_eq!(kubernetes.get("statefulset/edge")["metadata"]["ownerReferences"][0]["name"], "edge");
    }
}
