//! Three nodes of EMQX, or of a stand-in that joins late.

use super::client::Client;
use super::contained;
use super::node_with_operator::{EDGE, Node};
use crate::harness::*;
use crate::outside::kubernetes::brokers::{on_kubernetes, secret_text};

const NODES: &str = "import sys; sys.argv = ['', '/rendered']; sys.path.insert(0, '/revision'); import emqx_api; print(*sorted(emqx_api.nodes().values()))";

/// The user `app` has a password of that round, and one more user exists in it alone. Each odd round is also a rollout.
fn cluster(node: &Node, round: u64, has_storage: bool) -> Manifest {
    node.put("Secret", &format!("round-{round}"), json!({"password": format!("password-{round}")}));
    let from = json!({"secretKeyRef": {"name": format!("round-{round}"), "key": "password"}});
    let users = ["app", &format!("guest-{round}")].map(|name| json!({"name": name, "passwordFrom": from}));
    (on_kubernetes("edge").on_emqx_5_8().with("version", "5.8.9").with("acl", Value::Null).with("users", users))
        .annotated("brokerkeeper.dev/rollout", &round.div_ceil(2).to_string())
        .with("kubernetes.replicas", 3)
        .with("kubernetes.storage", has_storage.then_some("1Gi"))
        .with("kubernetes.storageClassName", has_storage.then_some("local"))
}

#[track_caller]
fn assert_serves(node: &Node, round: u64, pods: usize) {
    let addresses = node.kubectl("get pods -l brokerkeeper.dev/broker -o jsonpath={.items[*].status.podIP}");
    assert_eq!(addresses.split(' ').count(), pods);
    for pod in addresses.split(' ').map(|address| Client::new(&node.aws, address)) {
        assert_eq!(pod.as_user("app", &format!("password-{round}")).retained("kept"), "42", "in round {round}");
        let old = format!("password-{}", round - 1);
        for user in ["app", &format!("guest-{}", round - 1)] {
            assert!(pod.as_user(user, &old).publish("a", "1").contains("Refused"), "{user} in round {round}");
        }
    }
}

fn members(node: &Node) -> String {
    node.tool("kubectl", "exec -i edge-0 -c check -- python3", NODES).finish().stdout.trim().to_owned()
}

/// `ROLLOUTS` says how many. Gives the last round.
fn roll_out(node: &Node, manifest: impl Fn(u64) -> Manifest) -> u64 {
    node.converge(&manifest(0));
    node.wait_for("one cluster", || members(node) == "True True True");
    node.wait_for("the Service", || node.client("edge").as_user("app", "password-0").publish("kept", "42").is_empty());
    let rounds = 2 * setting("ROLLOUTS").unwrap_or(1);
    let pods = || node.kubectl("get pods -l brokerkeeper.dev/broker -o jsonpath={.items[*].metadata.uid}");
    for round in 1..=rounds {
        let before = pods();
        node.converge(&manifest(round));
        assert_serves(node, round, 3);
        assert_eq!(pods() == before, round % 2 == 0, "in round {round}");
        println!("round {round} has taken effect");
    }
    rounds
}

fn shrink_to_one(node: &Node, manifest: Manifest, round: u64) {
    node.converge(&manifest.with("kubernetes.replicas", 1));
    node.wait_for("the others to be removed", || members(node) == "True");
    assert_serves(node, round, 1);
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn with_no_storage_a_new_password_and_a_removal_take_effect_in_another_domain() {
    contained(|| {
        let node = Node::in_domain("emqx", "corp.example");
        let manifest = |round| cluster(&node, round, false).with("kubernetes.clusterDomain", "corp.example");
        let round = roll_out(&node, manifest);

        let cookie = secret_text(&node, "edge-generated", "_cookie");
        node.kubectl(r#"patch secret edge-generated -p {"stringData":{"_cookie":"another"}}"#);
        node.wait_for("the cookie", || secret_text(&node, "edge-generated", "_cookie") == cookie);
        shrink_to_one(&node, manifest(round), round);
        node.apply(&cluster(&node, round, false).with("kubernetes.replicas", 1));
        node.wait_for_message(EDGE, "is not in DNS; check it, and spec.kubernetes.clusterDomain");
        assert_serves(&node, round, 1);
    });
}

#[test]
#[ignore = "needs a kubelet: run integration/run"]
fn with_storage_they_do_too_an_old_pod_changes_nothing_back_and_the_last_node_restarts_alone() {
    contained(|| {
        let node = Node::start("emqx");
        node.add_volumes(3);
        let manifest = |round| cluster(&node, round, true);
        let round = roll_out(&node, manifest) + 1;

        // The rollout stops after one pod, and both containers of an old one restart.
        let partition = |at: u8| {
            node.kubectl(&format!(
                r#"patch statefulset edge -p {{"spec":{{"updateStrategy":{{"rollingUpdate":{{"partition":{at}}}}}}}}}"#
            ))
        };
        partition(2);
        node.apply(&manifest(round));
        node.wait_for_message(EDGE, "to be ready (1 of 3");
        for container in ["broker", "check"] {
            node.in_container(container, "kill 1");
        }
        node.wait_for("the restart", || {
            let states = "{.status.containerStatuses[*].restartCount}{.status.containerStatuses[*].ready}";
            node.kubectl(&format!("get pod edge-0 -o jsonpath={states}")) == "1 1true true"
        });
        assert_serves(&node, round, 3);
        partition(0);

        shrink_to_one(&node, manifest(round), round);
        node.kubectl("delete pod edge-0");
        node.wait_for("the pod", || node.get("pod/edge-0")["status"]["containerStatuses"][1]["ready"] == true);
        assert_serves(&node, round, 1);

        // The claims of the nodes that were removed are still there.
        node.converge(&manifest(round));
        node.wait_for("one cluster", || members(&node) == "True True True");
        assert_serves(&node, round, 3);
    });
}
