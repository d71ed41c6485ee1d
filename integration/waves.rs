//! Waves, the soak and the limit.

use crate::harness::*;

fn pair() -> [Manifest; 2] {
    [cluster("test-0").in_wave(1), cluster("prod-0").in_wave(2)]
}

#[test]
fn thirty_clusters_upgrade_wave_by_wave_and_three_at_a_time() {
    let aws = Aws::having(&three_waves(10)[..]);
    aws.control(Control::SetOperationTime { millis: 300 });
    aws.run("sync --max-disruptions 3", &upgraded(&three_waves(10))[..]).succeeds();
    assert_eq!(aws.assert_upgraded_in_order(30), 3);
    assert_eq!(aws.writes(), [UPGRADE; 30]);
}

#[test]
fn a_failure_in_the_first_wave_stops_the_others_across_kills_and_two_controllers() {
    let (aws, edited) = (Aws::having(&three_waves(10)[..]), upgraded(&three_waves(10)));
    aws.fail_always(UPGRADE, "test-3");
    aws.slow_down();
    let killed = aws.start("sync --max-disruptions 0", &edited[..]);
    wait_until("the first wave", || aws.calls(UPGRADE).len() == 10);
    killed.signal("KILL");
    aws.speed_up();
    for sync in [aws.start("sync", &edited[..]), aws.start("sync --max-disruptions 2", &edited[..])] {
        sync.finish().exits(1).says("No capacity").says("It is stopped by Cluster test-3 of wave 1, which has failed.");
    }
    let tries = aws.writes().len();
    let daemons = [aws.daemon("", &edited[..]), aws.daemon("", &edited[..])];
    for daemon in &daemons {
        daemon.wait_for_states(&[&["failed"][..], &["waiting"; 20], &["in-sync"; 9]].concat());
    }
    aws.assert_only_test_was_upgraded();
    assert_eq!(aws.writes().len(), tries);

    aws.control(Control::ClearFaults);
    let retried = |manifest: Manifest| {
        if manifest.0["spec"]["name"] == "test-3" { manifest.annotated(RETRY, "1") } else { manifest }
    };
    aws.declare(&edited.into_iter().map(retried).collect::<Vec<_>>()[..]);
    daemons[0].wait_for_states(&["in-sync"; 30]);
    aws.assert_upgraded_in_order(30);
}

#[test]
fn a_new_process_counts_what_a_killed_one_has_begun() {
    let (aws, edited) = (Aws::having(&three_waves(3)[..]), upgraded(&three_waves(3)));
    aws.slow_down();
    aws.run("sync --max-disruptions 2 --no-wait", &edited[..]).exits(3);
    let again = aws.run("sync --max-disruptions 2 --no-wait", &edited[..]).exits(3);
    again.says("its turn under --max-disruptions 2").says("wave 1 to finish");
    assert_eq!(aws.reached_by(UPGRADE), ["test-0", "test-1"].map(String::from).into());
}

#[test]
fn a_refused_or_sick_resource_stops_later_waves_but_not_their_capacity_or_repairs() {
    let [test, prod] = pair();
    let aws = Aws::having(&[test.clone(), prod.clone(), telemetry().in_wave(2)]);
    aws.ec2(&format!("StopInstances&InstanceId.1={}", aws.estate().running[0]));
    aws.control(Control::ClearLog);
    let later = [prod.with(VERSION, "3.9.x").with(BROKERS, 6).with(VOLUME, 200), telemetry().in_wave(2)];
    let refused = test.clone().with(SUBNETS, ["subnet-a", "subnet-b", "subnet-d"]);
    aws.sync(&[&[refused], &later[..]].concat()[..])
        .exits(1)
        .says("stopped by Cluster test-0 of wave 1, which is refused");
    let mut writes = aws.writes();
    writes.sort();
    assert_eq!(writes, ["StartInstances", "UpdateBrokerCount", "UpdateBrokerStorage"]);

    let all = [&[test], &later[..]].concat();
    aws.control(Control::AskForAction { cluster: "test-0".into(), status: "CRITICAL_ACTION_REQUIRED".into() });
    aws.sync(&all[..]).exits(1).says("test-0 of wave 1, which has the status CRITICAL_ACTION_REQUIRED");
    aws.control(Control::AskForAction { cluster: "test-0".into(), status: "NONE".into() });
    aws.control(Control::HoldState { cluster: "test-0".into(), state: "HEALING".into(), seconds: HOUR });
    aws.run("sync --no-wait", &all[..]).exits(1).says("test-0 of wave 1, which is HEALING");

    let mut sync = aws.start("sync", &all[..]);
    sync.wait_for("which is HEALING");
    assert_eq!(aws.calls(UPGRADE).len(), 0);
    aws.advance(HOUR);
    sync.finish().succeeds();
}

#[test]
fn a_wave_that_fell_sick_after_its_last_look_is_looked_at_again() {
    let [test, prod] = pair();
    let aws = Aws::having(&pair());
    aws.slow_down();
    let daemon = aws.daemon("--idle-interval 10h", &[test, prod.with(VOLUME, 200).with(VERSION, "3.9.x")]);
    aws.wait_for_call("UpdateBrokerStorage");
    daemon.wait_for_states(&["waiting", "in-sync"]);
    aws.control(Control::HoldState { cluster: "test-0".into(), state: "HEALING".into(), seconds: 9 * HOUR });
    aws.speed_up();
    wait_until("the hold", || daemon.get("/status").contains("which is HEALING"));
    assert_eq!(aws.writes(), ["UpdateBrokerStorage"]);
}

#[test]
fn an_edit_to_production_that_arrives_a_moment_before_that_to_test_still_comes_second() {
    let ([test, _], edited) = (pair(), upgraded(&pair()));
    let aws = Aws::having(&pair());
    let daemon = aws.daemon("--poll-interval 3s", &pair());
    daemon.wait_for_states(&["in-sync"; 2]);
    aws.slow_down();
    aws.declare(&[test, edited[1].clone()]);
    daemon.process.signal("HUP");
    daemon.wait_for_states(&["changes", "in-sync"]);
    aws.declare(&edited[..]);
    daemon.process.signal("HUP");
    wait_until("the hold", || daemon.get("/status").contains("wave 1 to finish"));
    aws.wait_for_call(UPGRADE);
    aws.assert_only_test_was_upgraded();
}

#[test]
fn a_soak_is_counted_from_the_end_that_aws_has_on_record() {
    let (aws, edited) = (Aws::having(&pair()), upgraded(&pair()));
    let sync = || aws.run("sync --soak 2h --exit-when-held", &edited[..]);
    sync().exits(3).says("wave 1 to stay healthy");
    aws.advance(HOUR);
    sync().exits(3);
    aws.assert_only_test_was_upgraded();
    aws.advance(HOUR + 5);
    sync().succeeds();
}

#[test]
fn sickness_during_a_soak_starts_it_again() {
    let aws = Aws::having(&pair());
    let daemon = aws.daemon("--soak 2h", &upgraded(&pair())[..]);
    let waits_for = |text: &str| wait_until(text, || daemon.get("/status").contains(text));
    waits_for("wave 1 to stay healthy");
    aws.control(Control::HoldState { cluster: "test-0".into(), state: "HEALING".into(), seconds: HOUR });
    waits_for("which is HEALING");
    aws.advance(HOUR);
    waits_for("wave 1 to stay healthy");
    aws.advance(HOUR + 60);
    aws.wait_for_polls();
    aws.assert_only_test_was_upgraded();
    aws.advance(HOUR);
    daemon.wait_for_states(&["in-sync"; 2]);
}

#[test]
fn a_step_that_waits_for_a_person_takes_no_place_and_holds_later_waves() {
    let fleet =
        [cluster("test-0").in_wave(1).asking("required"), cluster("test-1").in_wave(1), cluster("prod-0").in_wave(2)];
    let aws = Aws::having(&fleet);
    aws.run("sync --max-disruptions 1 --exit-when-held", &upgraded(&fleet)[..]).exits(3).says("approved-plan=");
    assert_eq!(aws.reached_by(UPGRADE), ["test-1".to_owned()].into());
}

#[test]
fn brokers_roll_by_wave_and_within_the_limit_and_a_bad_revision_stops_them() {
    let fleet = || [("a", 1), ("b", 1), ("c", 2)].map(|(name, wave)| telemetry().called(name).in_wave(wave));
    let aws = Aws::having(&fleet());
    aws.run("sync --max-disruptions 1", &fleet().map(|broker| broker.with("version", "2.0.21"))).succeeds();
    let writes = aws
        .simulator
        .calls()
        .into_iter()
        .filter(|call| ["RunInstances", "TerminateInstances"].contains(&&*call.action));
    let launched = |call: LoggedCall| {
        ["a", "b", "c"].into_iter().find(|name| call.body.to_string().contains(&format!("default/{name}")))
    };
    assert_eq!(writes.map(launched).collect::<Vec<_>>(), [Some("a"), None, Some("b"), None, Some("c"), None]);

    aws.control(Control::ClearLog);
    aws.inject(Fault::new("RunInstances", Effect::FailOperation { message: "It does not start".into() }).times(9));
    aws.sync(&fleet().map(|broker| broker.with("version", "2.0.22")))
        .exits(1)
        .says("MqttBroker c: failed")
        .says("of wave 1, which is refused");
    assert_eq!(aws.calls("RunInstances").len(), 2);
}

#[test]
fn a_connection_in_an_earlier_wave_than_its_cluster_is_no_deadlock() {
    let aws = Aws::having(&orders().secured_by("iam"));
    aws.run("sync --max-disruptions 1", &[connection("clients"), shared_orders().in_wave(2)]).succeeds();
}

#[test]
fn only_writes_to_what_it_names_and_is_no_way_around_a_wave() {
    let (aws, edited) = (Aws::having(&three_waves(2)[..]), upgraded(&three_waves(2)));
    aws.run("sync --only prod-0", &edited[..]).exits(3).says("wave 1 to finish").says("1 resource");
    aws.run("sync --only prod-9", &edited[..]).exits(2).says("names no resource");
    aws.run("sync --only prod-0 --prune --owner default", &edited[..]).exits(2).says("--only cannot go with --prune");
    assert_eq!(aws.writes(), [""; 0]);
    aws.run("sync --only cluster/test-0,default/test-1 --only staging-1", &edited[..]).succeeds().never_says("prod");
    assert_eq!(aws.reached_by(UPGRADE), ["staging-1", "test-0", "test-1"].map(String::from).into());
    assert_eq!(holds(&aws.run("plan -o json --only prod-1", &edited[..]).reports()[0]), [["wave"]]);
    aws.run("validate --only prod-1", &edited[..]).succeeds().says("1 manifest,");

    let daemon = aws.daemon("--only staging-0", &edited[..]);
    daemon.wait_for_states(&["in-sync"]);
    aws.wait_for_polls();
    assert_eq!(aws.reached_by(UPGRADE).len(), 4);
}

#[test]
fn a_run_does_not_end_on_a_hold_until_every_lower_wave_has_been_read() {
    let (aws, edited) = (Aws::having(&three_waves(1)[..]), upgraded(&three_waves(1)));
    aws.inject(Fault::new("DescribeClusterV2", Effect::DelayReply { millis: 1500 }).on("test-0"));
    aws.run("sync --only prod-0", &edited[..]).exits(3).says("in wave 3\n  waiting for wave 1 to finish");
}

#[test]
fn only_neither_stores_nor_deletes_what_the_named_resource_refers_to() {
    let aws = Aws::having(&orders().running("num.partitions=1"));
    aws.run("sync --only orders", &orders().running("num.partitions=2"))
        .exits(3)
        .says("Configuration tuning to be stored");
    aws.run("delete --yes --only tuning --no-wait", &orders().running("num.partitions=1"))
        .exits(1)
        .says("Cluster orders");
    assert_eq!(aws.writes(), [""; 0]);
    aws.run("delete --yes --only orders", &orders().running("num.partitions=1")).succeeds();
    assert_eq!(aws.writes(), ["DeleteCluster"]);
}

#[test]
fn clusters_that_wait_for_a_wave_cost_no_call_of_their_own() {
    let aws = Aws::having(&three_waves(5)[..]);
    aws.slow_down();
    let daemon = aws.daemon("--max-disruptions 0", &upgraded(&three_waves(5))[..]);
    wait_until("the first wave", || aws.calls(UPGRADE).len() == 5 && daemon.logged("waiting").len() >= 10);
    (0..5).for_each(|_| aws.wait_for_polls());
    aws.control(Control::ClearLog);
    (0..10).for_each(|_| aws.wait_for_polls());
    assert_eq!(aws.actions(), ["kafka:ListClustersV2".to_owned()].into());
}

#[test]
fn a_wave_and_a_limit_are_whole_numbers() {
    let aws = Aws::new();
    aws.run("validate", &orders().annotated(WAVE, "two"))
        .exits(2)
        .says("brokerkeeper.dev/wave")
        .says("not a whole number");
    aws.run("sync --max-disruptions some", &orders()).exits(2).says("--max-disruptions");
}

#[test]
fn a_failed_growth_stops_later_waves_while_that_clusters_other_steps_go_on() {
    let [test, prod] = pair();
    let aws = Aws::having(&pair());
    aws.fail_always("UpdateBrokerStorage", "test-0");
    aws.inject(Fault::new("TagResource", Effect::Throttle).times(3));
    aws.sync(&[test.with(VOLUME, 200).with("tags.team", "a"), prod.with(VERSION, "3.9.x")]).exits(1).says("stopped by");
    assert_eq!(aws.calls(UPGRADE).len(), 0);
}

#[test]
fn a_place_is_freed_by_a_refused_cluster_and_one_that_is_out_of_sight_ends_the_sync() {
    let fleet = ["a", "b"].map(cluster);
    let (aws, edited) = (Aws::having(&fleet), upgraded(&fleet));
    aws.slow_down();
    let mut sync = aws.start("sync --max-disruptions 1", &edited[..]);
    sync.wait_for("started");
    for action in ["DescribeClusterOperation", "ListClusterOperations"] {
        aws.inject(Fault::new(action, Effect::Deny).on("a").times(u32::MAX));
    }
    aws.speed_up();
    sync.finish().exits(1).says("its turn under");

    let aws = Aws::having(&fleet);
    aws.slow_down();
    aws.run("sync --no-wait --only a", &edited[..]).exits(3);
    let mut sync = aws.start(
        "sync --max-disruptions 1",
        &[edited[0].clone().with(SUBNETS, ["subnet-x", "subnet-y", "subnet-z"]), edited[1].clone()],
    );
    sync.wait_for("its turn under");
    aws.speed_up();
    sync.finish().exits(1).says("1 in sync, 1 refused");
}
