//! Under CRDs like ACK's, on resources that ACK made.

use super::Kubernetes;
use crate::harness::*;

/// Closed, as ACK's are, so that the API server drops the status fields that it does not list.
fn crd(group: &str, kind: &str, status: Value) -> Manifest {
    let (plural, open) =
        (format!("{}s", kind.to_lowercase()), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let schema =
        json!({"type": "object", "properties": {"spec": open, "status": {"type": "object", "properties": status}}});
    let version = json!({
        "name": "v1alpha1",
        "served": true,
        "storage": true,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    });
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [version],
    });
    Manifest(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": spec,
    }))
}

fn hosts_of(holder: &Value) -> std::collections::BTreeSet<String> {
    holder["zookeeperConnectString"].as_str().unwrap().split(',').map(str::to_owned).collect()
}

fn texts(names: &str) -> Value {
    names.split(' ').map(|name| (name, json!({"type": "string"}))).collect()
}

/// With `ACK_CRDS=DIRECTORY`, under the CRDs in there.
fn beside_ack() -> Kubernetes {
    let mut status = texts("state currentVersion bootstrapBrokerStringTLS zookeeperConnectString");
    status["conditions"] = json!({
        "type": "array",
        "items": {"type": "object", "properties": texts("type status reason message lastTransitionTime")},
    });
    status["ackResourceMetadata"] = json!({
        "type": "object",
        "required": ["ownerAccountID", "region"],
        "properties": texts("arn ownerAccountID region"),
    });
    let install_ack = |kubernetes: &Kubernetes| {
        match std::env::var("ACK_CRDS") {
            Ok(directory) => drop(kubernetes.kubectl(&format!("apply -f {directory}"))),
            Err(_) => kubernetes.apply(&crd("kafka.services.k8s.aws", "Cluster", status)),
        }
        kubernetes.apply(&crd("ec2.services.k8s.aws", "Subnet", texts("subnetID")));
    };
    let kubernetes = Kubernetes::prepared(install_ack, "--skip-crds");
    kubernetes.kubectl("wait --for=condition=Established crd --all");
    kubernetes
}

/// A cluster in that region with no owner, and the resource that ACK left of it.
fn left_by_ack(kubernetes: &Kubernetes, mut manifest: Manifest, region: &str) -> Value {
    let aws = &kubernetes.aws;
    let name = manifest.0["metadata"]["name"].as_str().unwrap().to_owned();
    let body = json!({"clusterName": name, "provisioned": {
        "kafkaVersion": "3.8.x",
        "numberOfBrokerNodes": 3,
        "brokerNodeGroupInfo": orders().0["spec"]["brokerNodeGroupInfo"],
    }});
    let reply = aws.signed_in(region, "kafka", axum::http::Request::post("/api/v2/clusters"), body.to_string());
    let arn = serde_json::from_str::<Value>(&reply).unwrap()["clusterArn"].take();
    aws.control(Control::ClearLog);
    manifest.0["metadata"]["finalizers"] = json!(["finalizers.kafka.services.k8s.aws/Cluster"]);
    kubernetes.apply(&manifest);
    let metadata = json!({"arn": arn, "ownerAccountID": "123456789012", "region": region});
    kubernetes.set_status(
        &format!("cluster/{name}"),
        json!({"zookeeperConnectString": "z-1:2181", "ackResourceMetadata": metadata}),
    );
    arn
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_dry_run_and_then_the_takeover_keep_to_the_status_and_the_namespace() {
    let kubernetes = beside_ack();
    let aws = &kubernetes.aws;
    let annotations = "services.k8s.aws/default-region=eu-west-1 kafka.services.k8s.aws/deletion-policy=retain";
    kubernetes.kubectl(&format!("annotate namespace default {annotations}"));
    let arns = [("orders", "eu-west-1"), ("older", "us-west-2")]
        .map(|(name, region)| left_by_ack(&kubernetes, cluster(name), region));
    kubernetes.apply(&[cluster("new"), cluster("typo").with(TYPE, "m5.large")]);

    let dry_run = kubernetes.operator("--dry-run");
    dry_run.wait_for_states(&["refused", "changes", "changes", "changes"]);
    wait_until("the log", || dry_run.logged("drift").len() >= 3 && dry_run.logged("cannot converge").len() == 1);
    assert_eq!((kubernetes.writes(), aws.writes()), (vec![], vec![]));
    assert_eq!(kubernetes.get("lease/brokerkeeper --namespace brokerkeeper"), Value::Null);

    let _operator = kubernetes.operator("");
    kubernetes
        .kubectl("wait --for=condition=ACK.ResourceSynced cluster/orders cluster/older cluster/new --timeout=120s");
    assert_eq!(
        ["orders", "older"]
            .map(|name| kubernetes.get(&format!("cluster/{name}"))["status"]["ackResourceMetadata"]["arn"].take()),
        arns
    );
    kubernetes.kubectl("delete cluster --all --timeout=120s");
    let mut writes: Vec<_> = aws
        .simulator
        .calls()
        .into_iter()
        .filter(|call| call.write)
        .map(|call| format!("{} {}", call.action, call.region))
        .collect();
    writes.sort();
    assert_eq!(writes, ["CreateClusterV2 eu-west-1", "TagResource eu-west-1", "TagResource us-west-2"]);
    // The chart has added the kind that ACK lacks.
    kubernetes.kubectl("get mqttbrokers");
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn an_operator_that_may_not_read_the_namespace_says_so_and_deletes_nothing_of_acks() {
    let kubernetes = beside_ack();
    let mut role = kubernetes.get("clusterrole/brokerkeeper-brokerkeeper-crds");
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["resources"] != json!(["namespaces"]));
    kubernetes.tool("kubectl", "replace -f -", &role.to_string()).finish().succeeds();
    left_by_ack(&kubernetes, orders(), "eu-west-1");
    let _operator = kubernetes.operator("");
    kubernetes.wait_for_message("cluster/orders", "get namespaces default");
    kubernetes.kubectl("delete cluster orders --wait=false");
    // One watch brings both changes, so the operator has seen the delete once it reports on a later resource.
    kubernetes.apply(&cluster("later"));
    kubernetes.wait_for_message("cluster/later", "get namespaces default");
    assert_ne!(kubernetes.get("cluster/orders")["metadata"]["finalizers"], Value::Null);
    assert_eq!(kubernetes.aws.writes(), [""; 0]);
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_cluster_that_ack_made_is_taken_over_with_no_change_but_tags() {
    let kubernetes = beside_ack();
    let aws = &kubernetes.aws;
    let references = ["a", "b", "c"].map(|name| json!({"from": {"name": name}}));
    left_by_ack(
        &kubernetes,
        orders().with(SUBNETS, Value::Null).with("brokerNodeGroupInfo.clientSubnetRefs", references),
        "us-east-1",
    );

    let _operator = kubernetes.operator("");
    kubernetes.wait_for_message("cluster/orders", "Waiting for subnets/a");
    for name in ["a", "b", "c"] {
        kubernetes.apply(&Manifest(
            json!({"apiVersion": "ec2.services.k8s.aws/v1alpha1", "kind": "Subnet", "metadata": {"name": name}}),
        ));
        kubernetes.set_status(&format!("subnet/{name}"), json!({"subnetID": format!("subnet-{name}")}));
    }
    kubernetes.kubectl("wait --for=condition=ACK.ResourceSynced cluster/orders --timeout=120s");
    kubernetes.assert_quiet(20);
    assert_eq!(aws.writes(), ["TagResource"]);
    assert_eq!(hosts_of(&kubernetes.get("cluster/orders")["status"]), hosts_of(&aws.cluster("orders")["provisioned"]));

    kubernetes.kubectl("delete subnet --all");
    kubernetes.kubectl("delete cluster orders --timeout=120s");
    assert_eq!(aws.writes(), ["TagResource", "DeleteCluster"]);
}
