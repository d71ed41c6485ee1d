//! A failed operation is read from AWS, and is repeated only when somebody asks.

use crate::harness::*;

fn assert_left_failed(aws: &Aws, manifest: &Manifest) {
    let daemon = aws.daemon("", manifest);
    daemon.wait_for_states(&["failed"]);
    aws.wait_for_polls();
    assert!(daemon.get("/status").contains("No capacity"));
}

#[test]
fn a_restarted_daemon_repeats_no_kind_of_failed_operation() {
    let scram = || orders().with("clientAuthentication.sasl.scram.enabled", true);
    let logs = json!({"brokerLogs": {"s3": {"enabled": true, "bucket": "logs"}}});
    for (before, after) in [
        (orders(), orders().with(VERSION, "3.9.x")),
        (orders(), orders().with(TYPE, "kafka.m5.xlarge")),
        (orders(), orders().with(BROKERS, 6)),
        (orders().with(BROKERS, 6), orders()),
        (orders(), orders().with(VOLUME, 200)),
        (orders().with(TYPE, "kafka.m5.4xlarge"), orders().with(TYPE, "kafka.m5.4xlarge").with_throughput(250)),
        (orders(), orders().with("storageMode", "TIERED")),
        (orders(), scram()),
        (orders(), orders().with("enhancedMonitoring", "PER_BROKER").with("loggingInfo", logs)),
        (orders().secured_by("iam"), shared_orders()),
        (orders().on_express(), orders().on_express().with("rebalancing.status", "PAUSED")),
    ] {
        let aws = Aws::having(&before);
        aws.fail_always("Update*", "orders");
        aws.sync(&after).exits(1).says("failed: ").says("No capacity");
        assert_left_failed(&aws, &after);
        aws.run("sync --no-retry", &after).exits(1);
        assert_eq!(aws.writes().len(), 1, "{after:?}");
    }
}

#[test]
fn each_new_value_of_retry_and_each_new_sync_earns_one_try() {
    let upgrade = |retry: &str| orders().with(VERSION, "3.9.x").annotated(RETRY, retry);
    let aws = Aws::having(&orders().annotated(RETRY, "old"));
    aws.fail_always(UPGRADE, "orders");
    for (retry, tries) in [("old", 1), ("old", 1), ("new", 2), ("new", 2), ("", 2), ("newer", 3)] {
        assert_left_failed(&aws, &upgrade(retry));
        assert_eq!(aws.calls(UPGRADE).len(), tries, "{retry}");
    }
    aws.run("plan", &upgrade("newer")).says("has failed before: UPDATE_CLUSTER_KAFKA_VERSION");
    aws.sync(&upgrade("newer")).exits(1);
    assert_eq!(aws.calls(UPGRADE).len(), 4);
    aws.control(Control::ClearFaults);
    aws.daemon("", &upgrade("newest")).wait_for_states(&["in-sync"]);
    aws.assert_converged(&upgrade("newest"));
}

#[test]
fn an_edit_to_another_step_earns_no_try_and_one_to_that_step_does() {
    let (aws, resized) = (Aws::having(&orders()), |size: &str| orders().with(TYPE, size));
    aws.inject(Fault::new("UpdateBrokerType", Effect::FailOperation { message: "No capacity".into() }));
    let daemon = aws.daemon("", &resized("kafka.m5.xlarge"));
    daemon.wait_for_states(&["failed"]);
    aws.declare(&resized("kafka.m5.xlarge").with(VOLUME, 200).with("tags.team", "checkout"));
    wait_until("the other steps", || aws.writes().len() >= 3);
    daemon.wait_for_states(&["failed"]);
    assert_eq!(aws.writes(), ["UpdateBrokerType", "UpdateBrokerStorage", "TagResource"]);
    aws.declare(&resized("kafka.m7g.xlarge").with(VOLUME, 200));
    daemon.wait_for_states(&["in-sync"]);
}

#[test]
fn retry_launches_a_failed_revision_of_a_broker_once_more() {
    let (aws, edited) =
        (Aws::having(&telemetry()), |retry: &str| telemetry().with("version", "2.0.21").annotated(RETRY, retry));
    aws.inject(Fault::new("RunInstances", Effect::FailOperation { message: "It does not start".into() }).times(2));
    for (retry, launches) in [("1", 1), ("1", 1), ("2", 2), ("2", 2)] {
        aws.sync(&edited(retry)).exits(1).says("brokerkeeper.dev/retry");
        assert_eq!(aws.calls("RunInstances").len(), launches);
    }
    aws.sync(&edited("3")).succeeds();
    aws.assert_converged(&edited("3"));
}

#[test]
fn a_failure_is_printed_with_its_reason_while_other_steps_go_on() {
    let aws = Aws::having(&orders());
    aws.fail_always("UpdateBrokerStorage", "orders");
    aws.inject(Fault::new("UpdateBrokerCount", Effect::DelayReply { millis: 3_600_000 }));
    aws.start("sync", &orders().with(VOLUME, 200).with(BROKERS, 6)).wait_for("No capacity");
}
