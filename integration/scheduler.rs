//! Queued writes, and what waiting and throttling cost. These count calls; the benchmark has the times.

use crate::harness::*;

/// The most requests that are on the wire at once.
const IN_FLIGHT: usize = 32;
const FLEET: usize = 100;

fn fleet(size: usize, edit: impl Fn(Manifest) -> Manifest) -> Vec<Manifest> {
    (0..size).map(|number| edit(cluster(&format!("orders-{number}")))).collect()
}

fn having_fleet(size: usize) -> Aws {
    let aws = Aws::new();
    aws.run("sync --poll-interval 200ms", &fleet(size, |plain| plain)[..]).succeeds();
    aws.control(Control::ClearLog);
    aws
}

fn larger(manifest: Manifest) -> Manifest {
    manifest.with(TYPE, "kafka.m5.xlarge")
}

/// Keeps the replies to that write back until `withdraw` has run, so that all the others are queued by then.
fn withdraw_while_queued<T>(
    aws: &mut Aws,
    write: &'static str,
    start: impl FnOnce(&Aws) -> T,
    withdraw: impl FnOnce(&Aws, &T),
) -> T {
    let dam = aws.dam_writes();
    let process = start(aws);
    wait_until("a full wire", || aws.calls(write).len() == IN_FLIGHT);
    withdraw(aws, &process);
    drop(dam);
    process
}

#[test]
fn no_queued_delete_leaves_after_ctrl_c() {
    let mut aws = having_fleet(200);
    let start =
        |aws: &Aws| aws.start("delete --yes --call-timeout 5m --log-level debug", &fleet(200, |plain| plain)[..]);
    let delete = withdraw_while_queued(&mut aws, "DeleteCluster", start, |_, delete| {
        delete.signal("INT");
        wait_until("the signal to arrive", || delete.stderr().contains("stopping"));
    });
    delete.finish().exits(3).says("Interrupted");
    assert_eq!(aws.writes().len(), IN_FLIGHT);
}

#[test]
fn no_queued_restart_leaves_after_the_window_has_closed() {
    let mut aws = having_fleet(FLEET);
    aws.set_clock("2030-01-05T03:00:00Z");
    let edited = fleet(FLEET, |plain| larger(plain).annotated(WINDOW, "Sat 02:00-06:00 UTC"));
    let start = |aws: &Aws| aws.start("sync --no-wait --call-timeout 5m --max-disruptions 0", &edited[..]);
    let sync =
        withdraw_while_queued(&mut aws, "UpdateBrokerType", start, |aws, _| aws.set_clock("2030-01-05T06:01:00Z"));
    sync.finish().exits(3).says("the maintenance window");
    assert_eq!(aws.writes().len(), IN_FLIGHT);
}

#[test]
fn no_queued_restart_leaves_after_a_revert_is_loaded() {
    let mut aws = having_fleet(FLEET);
    aws.slow_down();
    let start = |aws: &Aws| {
        aws.daemon("--call-timeout 5m --poll-interval 200ms --max-disruptions 0", &fleet(FLEET, larger)[..])
    };
    let daemon = withdraw_while_queued(&mut aws, "UpdateBrokerType", start, |aws, daemon| {
        aws.declare(&fleet(FLEET, |plain| plain)[..]);
        wait_until("the reload", || daemon.logged("manifests loaded").len() == 2);
    });
    daemon.wait_for_states(&[["waiting"; IN_FLIGHT].as_slice(), &["in-sync"; FLEET - IN_FLIGHT]].concat());
    assert_eq!(aws.writes().len(), IN_FLIGHT);
}

#[test]
fn waiting_for_a_window_or_a_person_costs_only_the_listings() {
    let aws = Aws::having(&[orders(), cluster("payments"), telemetry()]);
    aws.set_clock("2030-01-02T12:00:00Z");
    let waiting = [
        larger(orders()).annotated(WINDOW, "Sat 02:00-06:00 UTC"),
        larger(cluster("payments")).asking("required"),
        telemetry().with("version", "2.0.21").asking("required"),
    ];
    let mut sync = aws.start("sync", &waiting);
    ["orders", "payments", "telemetry"].iter().for_each(|name| sync.wait_for(&format!("{name}: waiting for")));
    aws.control(Control::ClearLog);
    aws.wait_for_polls();
    let listings = [
        "ListClustersV2",
        "ListSecrets",
        "DescribeSecurityGroups",
        "DescribeInstances",
        "DescribeAddresses",
        "DescribeVolumes",
    ];
    let others: Vec<_> =
        aws.simulator.calls().iter().map(label).filter(|action| !listings.contains(&action.as_str())).collect();
    assert_eq!(others, [""; 0]);
}

#[test]
fn a_sync_wakes_when_the_window_opens_and_not_at_its_next_poll() {
    let aws = Aws::having(&orders());
    aws.set_clock("2030-01-05T01:59:57Z");
    let _sync = aws.start("sync --poll-interval 1h", &larger(orders()).annotated(WINDOW, "Sat 02:00-06:00 UTC"));
    aws.wait_for_call("UpdateBrokerType");
    assert!(aws.calls("UpdateBrokerType")[0].at >= "2030-01-05T02:00:00Z".parse().unwrap());
}

#[test]
fn a_region_that_does_not_answer_holds_up_no_other() {
    let elsewhere = || cluster("elsewhere").annotated("services.k8s.aws/region", "eu-west-1");
    let aws = having_fleet(FLEET);
    aws.sync(&elsewhere()).succeeds();
    aws.inject(Fault::new("ListClusterOperations", Effect::DelayReply { millis: 600_000 }).times(IN_FLIGHT as u32));
    aws.control(Control::ClearLog);
    let with = |other: Manifest| fleet(FLEET, larger).into_iter().chain([other]).collect::<Vec<_>>();
    let _daemon = aws.daemon("--call-timeout 10m --poll-interval 200ms", &with(elsewhere())[..]);
    wait_until("the hung calls", || aws.calls("ListClusterOperations").len() == IN_FLIGHT);
    aws.declare(&with(elsewhere().with(BROKERS, 6))[..]);
    aws.wait_for_call("UpdateBrokerCount");
}

#[test]
fn under_a_rate_limit_the_first_cluster_is_written_before_most_are_read() {
    let aws = having_fleet(FLEET);
    aws.control(Control::SetRateLimit { calls_per_second: 20 });
    // A restart would wait until all are read, since it may have failed on any of them.
    let _sync = aws.start("sync", &fleet(FLEET, |plain| plain.with(VOLUME, 200))[..]);
    wait_until("a write", || aws.writes().contains(&"UpdateBrokerStorage".to_owned()));
    let calls = aws.simulator.calls().into_iter().filter(|call| call.status == 200);
    let reads = calls.take_while(|call| !call.write).count();
    assert!(reads < FLEET / 2, "{reads} reads came first");
}

#[test]
fn a_throttled_update_is_sent_again_without_new_reads_and_a_delete_is_not() {
    let aws = Aws::having(&orders());
    let after_the_throttle = |write: &str| {
        let calls: Vec<_> = aws.simulator.calls().iter().map(label).collect();
        calls[calls.iter().position(|call| *call == format!("{write} 429")).unwrap() + 1].clone()
    };
    ["UpdateBrokerType", "DeleteCluster"].iter().for_each(|write| aws.inject(Fault::new(write, Effect::Throttle)));
    aws.sync(&larger(orders())).succeeds();
    aws.run("delete --yes", &orders()).succeeds();
    assert_eq!(["UpdateBrokerType", "DeleteCluster"].map(after_the_throttle), ["UpdateBrokerType", "ListClustersV2"]);
}

#[test]
fn calls_grow_in_line_with_a_brokers_users() {
    let [few, many] = [10, 30].map(|users| {
        let aws = Aws::new();
        aws.sync(&(2..users).fold(telemetry(), |broker, number| broker.with_user(&format!("user-{number}"))))
            .succeeds();
        aws.calls("DescribeSecret").len()
    });
    assert!(many <= few * 4, "{few} for 10 users, and {many} for 30");
}
