//! `run`.

use crate::harness::*;

fn accepted(aws: &Aws, action: &str) -> usize {
    aws.calls(action).iter().filter(|call| call.status == 200).count()
}

#[test]
fn drift_on_a_cluster_and_on_a_broker_is_repaired_with_no_restart() {
    let aws = Aws::new();
    let daemon = aws.daemon("", &[orders().with("enhancedMonitoring", "PER_BROKER"), telemetry()]);
    daemon.wait_for_states(&["in-sync"; 2]);
    let before = aws.estate();
    for round in 1..=2 {
        assert_eq!(aws.update("PUT", "monitoring", json!({"enhancedMonitoring": "DEFAULT"})).0, 200);
        aws.ec2(&format!("TerminateInstances&InstanceId.1={}", aws.estate().running[0]));
        wait_until("the repairs", || {
            accepted(&aws, "UpdateMonitoring") == 2 * round && accepted(&aws, "AssociateAddress") == 1 + round
        });
        daemon.wait_for_states(&["in-sync"; 2]);
        assert_eq!(aws.cluster("orders")["provisioned"]["enhancedMonitoring"], "PER_BROKER");
        aws.estate().assert_succeeds(&before);
    }
}

#[test]
fn each_write_is_one_log_line_and_a_quiet_poll_is_none() {
    let aws = Aws::new();
    let daemon = aws.daemon("", ORDERS);
    daemon.wait_for_states(&["in-sync"]);
    let writes = daemon.logged("write");
    assert_eq!(
        (writes.len(), &writes[0]["call"], &writes[0]["resource"]),
        (1, &json!("CreateClusterV2"), &json!("Cluster orders"))
    );
    assert!(
        writes[0]["request_id"].is_string() && writes[0]["why"].as_str().unwrap().contains("all.yaml:1"),
        "{}",
        writes[0]
    );

    aws.wait_for_polls();
    let log = daemon.process.stderr();
    aws.control(Control::ClearLog);
    aws.wait_for_polls();
    assert_eq!(daemon.process.stderr(), log);
    assert!(aws.simulator.calls().iter().all(|call| call.action == "ListClustersV2"));
}

#[test]
fn quiet_brokers_are_read_in_batches() {
    let brokers: Vec<_> = (0..5).map(|number| telemetry().called(&format!("broker-{number}"))).collect();
    let aws = Aws::having(&brokers[..]);
    aws.run("plan --exit-code", &brokers[..]).succeeds();
    let mut calls: Vec<_> = aws.simulator.calls().iter().map(label).collect();
    calls.sort();
    // A listing lags too far to show which credentials a broker has been sent.
    assert_eq!(calls.extract_if(.., |call| call == "DescribeSecret").count(), brokers.len());
    assert_eq!(
        calls,
        [
            "DescribeAddresses",
            "DescribeImages",
            "DescribeInstanceTypes",
            "DescribeInstances",
            "DescribeSecurityGroups",
            "DescribeSubnets",
            "DescribeVolumes",
            "GetParameter",
            "ListSecrets"
        ]
    );
}

#[test]
fn a_dry_run_only_reports() {
    let aws = Aws::having(&[orders(), cluster("old")]);
    let daemon = aws.daemon("--dry-run --prune --owner default --prune-delay 0", &orders().with(BROKERS, 6));
    daemon.wait_for_states(&["changes"; 2]);
    aws.wait_for_polls();
    assert!(daemon.get("/metrics").contains("brokerkeeper_drift{kind=\"Cluster\",resource=\"default/orders\"} 1\n"));
    assert_eq!((daemon.logged("drift").len(), aws.writes().len()), (1, 0));
}

#[test]
fn a_failed_operation_is_tried_again_only_when_somebody_asks() {
    let aws = Aws::having(&orders());
    aws.inject(Fault::new("UpdateBrokerCount", Effect::FailOperation { message: "No capacity".into() }));
    let daemon = aws.daemon("", &orders().with(BROKERS, 6));
    daemon.wait_for_states(&["failed"]);
    aws.advance(48 * HOUR);
    aws.wait_for_polls();
    assert_eq!((aws.writes().len(), daemon.logged("cannot converge").len()), (1, 1));
    aws.declare(&orders().with(BROKERS, 6).annotated("example.com/retry", "1"));
    wait_until("the edit", || daemon.logged("manifests loaded").len() == 2);
    aws.wait_for_polls();
    assert_eq!(aws.writes().len(), 1);
    aws.declare(&orders().with(BROKERS, 6).annotated(RETRY, "1"));
    daemon.wait_for_states(&["in-sync"]);
}

#[test]
fn an_outage_is_survived_in_good_health_with_no_herd() {
    let fleet: Vec<_> = (0..50).map(|number| cluster(&format!("orders-{number}"))).collect();
    let aws = Aws::having(&fleet[..]);
    let daemon = aws.daemon("", &fleet[..]);
    daemon.wait_for_states(&["in-sync"; 50]);
    aws.inject(Fault::new("*", Effect::ServerError).sometimes(100));
    daemon.wait_for_states(&["waiting"; 50]);
    assert_eq!((daemon.code("/healthz"), daemon.code("/readyz")), (200, 200));
    aws.control(Control::ClearFaults);
    daemon.wait_for_states(&["in-sync"; 50]);
    let failed = aws.simulator.calls().iter().filter(|call| call.status != 200).count();
    assert!(failed < fleet.len(), "{failed} calls failed");
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn two_hundred_clusters_converge_when_three_calls_in_ten_go_wrong() {
    let aws = Aws::new();
    // Each is drawn from the calls that the ones before it let pass, so together they hit 30%.
    for (effect, percent) in
        [(Effect::Throttle, 10), (Effect::ServerError, 11), (Effect::DelayReply { millis: 600_000 }, 13)]
    {
        aws.inject(Fault::new("*", effect).sometimes(percent));
    }
    let fleet = |brokers: u32| {
        (0..200).map(|number| cluster(&format!("orders-{number}")).with(BROKERS, brokers)).collect::<Vec<_>>()
    };
    let daemon = aws.daemon("--call-timeout 1s --poll-interval 200ms", &fleet(3)[..]);
    daemon.wait_for_states(&["in-sync"; 200]);
    aws.declare(&fleet(6)[..]);
    wait_until("the updates", || accepted(&aws, "UpdateBrokerCount") == 200);
    daemon.wait_for_states(&["in-sync"; 200]);

    assert_eq!((accepted(&aws, "CreateClusterV2"), accepted(&aws, "UpdateBrokerCount")), (200, 200));
    let doubled: Vec<_> =
        aws.writes().into_iter().filter(|write| write.ends_with("400") || write.ends_with("409")).collect();
    assert_eq!(doubled, [""; 0]);
    assert!(aws.writes().len() > 460, "too few faults were drawn");
}

#[test]
fn two_tasks_at_once_double_nothing() {
    let aws = Aws::with_timing(|timing| timing.latency = std::time::Duration::from_millis(10));
    let manifests = |properties: &str, brokers: u32, broker: Manifest| {
        let clusters = (0..5)
            .map(|number| cluster(&format!("orders-{number}")).with(BROKERS, brokers).annotated(FOLLOWS, "tuning"));
        clusters.chain([configuration("tuning", properties), broker.with_volume()]).collect::<Vec<_>>()
    };
    let first = manifests("num.partitions=3", 3, telemetry());
    let tasks = [aws.daemon("", &first[..]), aws.daemon("", &first[..])];
    tasks.iter().for_each(|task| task.wait_for_states(&["in-sync"; 7]));
    let before = aws.estate();
    // Here an operation can end before the slower task has read the edit, and it would undo that.
    aws.inject(Fault::new("*", Effect::Throttle).sometimes(100));
    aws.declare(&manifests("num.partitions=6", 6, telemetry().with_user("dashboard").with("version", "2.0.21"))[..]);
    wait_until("both have the edit", || tasks.iter().all(|task| task.logged("manifests loaded").len() == 2));
    aws.control(Control::ClearFaults);
    wait_until("the edit", || accepted(&aws, "UpdateBrokerCount") == 5 && accepted(&aws, "TerminateInstances") > 0);
    tasks.iter().for_each(|task| task.wait_for_states(&["in-sync"; 7]));

    assert!(tasks.iter().all(|task| !task.logged("write").is_empty()), "one task did it all, so there was no race");
    assert_eq!(
        ["CreateClusterV2", "UpdateClusterConfiguration", "UpdateBrokerCount", "CreateSecret"]
            .map(|action| accepted(&aws, action)),
        [5, 5, 5, 6]
    );
    assert_eq!(elements(&aws.ec2("DescribeInstances"), "instanceId").len(), 2);
    assert_eq!((before.addresses.len(), before.volumes.len()), (1, 1));
    aws.estate().assert_succeeds(&before);
}

#[test]
fn a_revision_that_was_stored_twice_restarts_the_brokers_once() {
    let all = [configuration("tuning", "num.partitions=3"), orders().annotated(FOLLOWS, "tuning")];
    let aws = Aws::having(&all);
    aws.call(
        "PUT",
        "/v1/configurations/{}",
        &aws.plan(&all)[0]["aws"]["arn"],
        json!({"serverProperties": "bnVtLnBhcnRpdGlvbnM9Mw=="}),
    );
    aws.assert_converged(&all);
}

#[test]
fn sigterm_lets_a_write_finish_and_exits_with_0() {
    let aws = Aws::new();
    aws.inject(Fault::new("CreateClusterV2", Effect::DelayReply { millis: 1000 }));
    let daemon = aws.daemon("", ORDERS);
    aws.wait_for_call("CreateClusterV2");
    daemon.process.signal("TERM");
    daemon.process.finish().succeeds().says("write accepted").says("stopped");
}

#[test]
fn healthz_fails_when_the_loop_is_stuck() {
    let aws = Aws::having(ORDERS);
    let file = aws.write("orders.yaml", ORDERS);
    let daemon = Daemon::start(&mut aws.command("run -f orders.yaml --stuck-after 2s"));
    let healthcheck = format!("healthcheck --listen {}", daemon.url.replace("http://127.0.0.1", "0.0.0.0"));
    aws.run_alone(&healthcheck).succeeds();
    // Reading a pipe that nobody writes to hangs, as a dead network file system does.
    run(aws.program("mkfifo").arg("pipe")).succeeds();
    std::fs::rename(aws.directory.path().join("pipe"), file).unwrap();
    wait_until("ill health", || daemon.code("/healthz") == 503);
    aws.run_alone(&healthcheck).exits(1).says("does not return");
    drop(daemon);
    aws.run_alone(&healthcheck).exits(1);
}

#[test]
fn status_shows_the_steps_done_running_and_to_come() {
    let aws = Aws::having(&orders());
    aws.slow_down();
    let daemon = aws.daemon("", &orders().with(VOLUME, 200).with(TYPE, "kafka.m5.xlarge").with(BROKERS, 6));
    aws.wait_for_call("UpdateBrokerStorage");
    aws.advance(HOUR);
    aws.wait_for_call("UpdateBrokerType");
    aws.wait_for_polls();
    let row = &daemon.status()["resources"][0];
    assert_eq!(
        [&row["done"][0]["call"], &row["running"]["call"], &row["waiting"]["for"]],
        ["UpdateBrokerStorage", "UpdateBrokerType", "the cluster to be ACTIVE (it is UPDATING)"]
    );
    assert_eq!(steps(row), ["UpdateBrokerCount"]);
    assert!(
        daemon.get("/metrics").contains(
            "brokerkeeper_step_seconds{kind=\"Cluster\",resource=\"default/orders\",call=\"UpdateBrokerType\"}"
        )
    );
    assert!(http(&daemon.url, "POST", "/status", "").contains(" 405 "));
}

#[test]
fn clients_that_do_not_read_the_status_hold_two_copies_of_it_and_keep_nobody_from_the_metrics() {
    use std::io::Write;
    let aws = Aws::new();
    // More than the sockets' buffers take.
    let large = |number| configuration(&format!("c{number}"), &format!("ssl.cipher.suites={}", "x".repeat(1 << 20)));
    let daemon = aws.daemon("--dry-run --poll-interval 1h", &(0..12).map(large).collect::<Vec<_>>()[..]);
    wait_until("the plans", || daemon.get("/metrics").contains("kind=\"Configuration\",state=\"changes\"} 12"));
    let clients = [(); 6].map(|()| {
        let mut client = std::net::TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
        client.write_all(b"GET /status HTTP/1.1\r\nHost: it\r\n\r\n").unwrap();
        client.set_nonblocking(true).unwrap();
        client
    });
    let answered = || clients.iter().filter(|client| client.peek(&mut [0]).is_ok_and(|length| length > 0)).count();
    wait_until("the first answers", || answered() >= 2);
    assert_eq!((daemon.code("/metrics"), daemon.code("/healthz")), (200, 200));
    assert!(answered() < clients.len());
}
