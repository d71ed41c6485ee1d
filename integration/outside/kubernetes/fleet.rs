//! Waves under the operator.

use super::Kubernetes;
use super::brokers::{kubelet, on_kubernetes, roll_out};
use crate::harness::*;

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn a_failure_in_the_first_wave_stops_the_others_across_a_failover() {
    let kubernetes = Kubernetes::start();
    let (aws, flags) = (&kubernetes.aws, "--max-disruptions 3");
    let mut leader = kubernetes.operator(flags);
    leader.process.wait_for("leading");
    let standby = kubernetes.operator(flags);
    kubernetes.apply(&three_waves(10)[..]);
    leader.wait_for_states(&["in-sync"; 30]);
    aws.fail_always(UPGRADE, "test-1");
    aws.slow_down();
    // Production's manifests are applied first.
    kubernetes.apply(&upgraded(&three_waves(10))[..]);
    wait_until("three upgrades", || aws.calls(UPGRADE).len() == 3);
    drop(leader);
    aws.speed_up();
    standby.wait_for_states(&[&["failed"][..], &["waiting"; 27], &["in-sync"; 2]].concat());
    kubernetes.wait_for_message("cluster/test-1", "No capacity");
    kubernetes.wait_for_message("cluster/prod-0", "Cluster test-1 of wave 1, which has failed");
    kubernetes.wait_for_message("cluster/test-3", "Cluster test-1, on which the same change has failed");
    aws.assert_only_test_was_upgraded();
    assert_eq!(aws.calls(UPGRADE).len(), 3);

    // A manifest that cannot be read is not out of the way.
    aws.control(Control::ClearFaults);
    kubernetes.kubectl("annotate cluster/test-1 brokerkeeper.dev/retyr=1");
    kubernetes.wait_for_message("cluster/prod-0", "Cluster test-1 of wave 1, which cannot be used as it stands");
    kubernetes.kubectl("annotate cluster/test-1 brokerkeeper.dev/retyr- brokerkeeper.dev/retry=1");
    standby.wait_for_states(&["in-sync"; 30]);
    assert_eq!((aws.assert_upgraded_in_order(30), aws.calls(UPGRADE).len()), (3, 31));
}

#[test]
#[ignore = "needs Kubernetes: run integration/run"]
fn pods_that_do_not_come_up_keep_their_place_and_hold_the_next_wave() {
    let kubernetes = Kubernetes::start();
    let _operator = kubernetes.operator("--max-disruptions 1");
    let brokers = [("a", 1), ("b", 1), ("c", 2)].map(|(name, wave)| on_kubernetes(name).in_wave(wave));
    kubernetes.apply(&brokers);
    ["a", "b", "c"].into_iter().for_each(|name| roll_out(&kubernetes, name));
    let generations = || kubernetes.kubectl("get statefulsets a b c -o jsonpath={.items[*].metadata.generation}");

    kubernetes.apply(&brokers.map(|broker| broker.with("version", "2.0.21")));
    kubernetes.wait_for("the first broker", || {
        kubelet(&kubernetes, |_| false);
        generations() == "2 1 1"
    });
    kubernetes.wait_for_message("mqttbroker/a", "to be ready (0 of 1)");
    kubernetes.wait_for_message("mqttbroker/b", "its turn under --max-disruptions 1");
    kubernetes.wait_for_message("mqttbroker/c", "wave 1 to finish");
    assert_eq!(generations(), "2 1 1");
    kubernetes.wait_for("the second broker", || {
        kubelet(&kubernetes, |pod| pod["metadata"]["name"] == "a-0");
        generations() != "2 1 1"
    });
    assert_eq!(generations(), "2 2 1");
    roll_out(&kubernetes, "c");
}
