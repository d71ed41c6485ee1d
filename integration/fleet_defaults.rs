//! What the fleet does with no flag, and that a fault holds only what it could affect.

use crate::harness::*;

fn twelve() -> Vec<Manifest> {
    (0..12).map(|number| cluster(&format!("c{number:02}"))).collect()
}

#[test]
fn twelve_clusters_restart_three_at_a_time_unless_the_limit_is_off() {
    let aws = Aws::having(&twelve()[..]);
    aws.slow_down();
    aws.run("sync --no-wait", &upgraded(&twelve())[..]).exits(3).says("--max-disruptions 3");
    assert_eq!(aws.calls(UPGRADE).len(), 3);
    aws.run("sync --no-wait --max-disruptions 0", &upgraded(&twelve())[..]).exits(3);
    assert_eq!(aws.calls(UPGRADE).len(), 12);
}

#[test]
fn a_change_that_failed_is_tried_on_no_further_cluster_in_this_process_or_the_next() {
    let aws = Aws::having(&twelve()[..]);
    aws.inject(Fault::new(UPGRADE, Effect::FailOperation { message: "No capacity".into() }).times(u32::MAX));
    let mut edited = upgraded(&twelve());
    edited[11] = cluster("c11").with(TYPE, "kafka.m5.xlarge");
    for command in ["sync --max-disruptions 2", "sync --no-retry", "sync --max-disruptions 2"] {
        aws.run(command, &edited[..]).exits(1).says("No capacity").says("the same change");
        assert_eq!(aws.reached_by(UPGRADE), ["c00", "c01"].map(String::from).into(), "{command}");
    }
    assert_eq!(aws.reached_by("UpdateBrokerType"), ["c11".to_owned()].into());
    let mut with_typos = edited.clone();
    (0..2).for_each(|at| with_typos[at] = edited[at].clone().with(SUBNETS, ["subnet-a", "subnet-b", "subnet-d"]));
    aws.sync(&with_typos[..]).exits(1).says("2 refused");
    assert_eq!(aws.reached_by(UPGRADE).len(), 2);
    aws.control(Control::ClearFaults);
    aws.sync(&edited[..]).succeeds();
}

#[test]
fn a_revision_that_failed_on_one_broker_is_not_launched_for_the_others() {
    let fleet = || ["a", "b", "c"].map(|name| telemetry().called(name));
    let aws = Aws::having(&fleet());
    aws.inject(Fault::new("RunInstances", Effect::FailOperation { message: "no".into() }).times(u32::MAX));
    for _ in 0..2 {
        aws.run("sync --max-disruptions 1", &fleet().map(|one| one.with("version", "2.0.99")))
            .exits(1)
            .says("the same change");
    }
    assert_eq!(aws.calls("RunInstances").len(), 1);

    // The hold outlasts the instance that served beside the one that failed.
    aws.control(Control::ClearFaults);
    let edited = fleet().map(|one| one.with("version", "2.0.99"));
    let state = aws.plan(&edited)[0]["aws"]["state"].take();
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", state.as_str().unwrap().rsplit(' ').next().unwrap()));
    aws.sync(&edited).exits(1).says("the same change");
    assert_eq!(aws.calls("RunInstances").len(), 2);
}

#[test]
fn a_broker_that_did_not_come_back_holds_the_next_wave() {
    let (test, prod) = (orders().in_wave(1), cluster("prod").in_wave(2));
    let aws = Aws::having(&[test.clone(), prod.clone()]);
    aws.create_topic("events", 3, 3);
    aws.sync(&upgraded(std::slice::from_ref(&test))[..]).succeeds();
    aws.control(broker_power(3, false));
    let mut sync = aws.start("sync", &upgraded(&[test, prod])[..]);
    sync.wait_for("Cluster orders of wave 1");
    assert_eq!(aws.calls(UPGRADE).len(), 1);
    aws.control(broker_power(3, true));
    aws.see_through(sync).succeeds();
}

fn in_production(manifest: Manifest) -> Manifest {
    let mut manifest = manifest.with("clusterRef.from.name", "prod");
    let name = manifest.0["metadata"]["name"].take();
    manifest.0["metadata"]["name"] = format!("prod-{}", name.as_str().unwrap()).into();
    if manifest.0["kind"] == "Topic" { manifest.with("name", name) } else { manifest }
}

fn stages() -> Vec<Manifest> {
    vec![with_logins().in_wave(1), with_logins().called("prod").with("name", "prod").in_wave(2)]
}

#[test]
fn a_new_process_keeps_the_soak_after_a_change_of_retention_or_of_acls() {
    let retention = |millis| topic("events").with_retention(millis);
    for (before, after, call) in [
        (retention(9_000_000), retention(8_000_000), "IncrementalAlterConfigs"),
        (
            reader("billing", "a").plus("acl", json!({"allow": ["read"], "topic": "b"})),
            reader("billing", "a"),
            "DeleteAcls",
        ),
    ] {
        let all = |one: &Manifest| [stages(), vec![one.clone(), in_production(one.clone())]].concat();
        let aws = Aws::having(&all(&before)[..]);
        aws.advance(3 * HOUR);
        let sync = || aws.run("sync --soak 2h --exit-when-held", &all(&after)[..]);
        for _ in 0..2 {
            sync().exits(3).says("wave 1 to stay healthy");
            assert_eq!(aws.reached_by(call), ["orders".to_owned()].into());
        }
        aws.advance(2 * HOUR + 10);
        sync().succeeds();
    }
}

#[test]
fn a_topics_move_takes_its_clusters_place_under_the_limit() {
    let all = |factor: u32| {
        let events = topic("events").with("replicationFactor", factor).annotated(MOVE_RATE, "1KiB");
        vec![managed(3), managed(3).called("prod").with("name", "prod"), events.clone(), in_production(events)]
    };
    let aws = Aws::having(&all(2)[..]);
    aws.fill_topic("events", 1 << 30);
    aws.control(Control::FillTopic { cluster: "prod".into(), topic: "events".into(), bytes: 1 << 30 });
    for _ in 0..2 {
        let mut sync = aws.start("sync --max-disruptions 1", &all(3)[..]);
        sync.wait_for("iB to go");
        sync.wait_for("its turn under --max-disruptions 1");
    }
    assert_eq!(aws.reached_by("AlterPartitionReassignments").len(), 1);
}

#[test]
fn a_broken_sandbox_and_a_refused_topic_stop_neither_a_revocation_nor_a_cluster() {
    let writer = reader("billing", "events").plus("acl", json!({"allow": ["write"], "topic": "events"}));
    let aws = Aws::having(&[stages(), vec![cluster("sandbox"), topic("events"), in_production(writer)]].concat()[..]);
    let edited = [
        stages()[0].clone(),
        stages()[1].clone().with(VERSION, "3.9.x"),
        cluster("sandbox").with(SUBNETS, ["subnet-a", "subnet-b", "subnet-d"]),
        topic("events").with("partitions", 1),
        in_production(reader("billing", "events")),
    ];
    aws.sync(&edited).exits(1).says("2 refused").never_says("stopped by");
    assert_eq!([UPGRADE, "DeleteAcls"].map(|call| aws.calls(call).len()), [1, 1]);
}

#[test]
fn a_removed_user_does_not_queue_behind_other_rollouts() {
    let fleet = [cluster("a"), telemetry().with_user("leaver").in_wave(1)];
    let aws = Aws::having(&fleet);
    aws.control(Control::SetOperationTime { millis: 100 * HOUR * 1000 });
    aws.run("sync --no-wait", &upgraded(&fleet[..1])[..]).exits(3);
    let planned = |broker: Manifest| {
        let reports =
            aws.run("plan -o json --max-disruptions 1", &[broker.in_wave(1), upgraded(&fleet)[0].clone()]).reports();
        holds(&reports[0]).concat().into_iter().filter(|code| *code != "pending").map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(planned(telemetry()), [""; 0]);
    assert!(planned(telemetry().with("version", "2.0.21")).contains(&"wave".to_owned()));
}

#[test]
fn a_users_own_wave_orders_it() {
    let users = |topic: &str| {
        [with_logins(), reader("first", topic).in_wave(1).asking("required"), reader("second", topic).in_wave(2)]
    };
    let aws = Aws::having(&users("a"));
    aws.run("sync --exit-when-held", &users("b")).exits(3).says("wave 1");
    assert_eq!(aws.calls("DeleteAcls").len(), 0);
}

#[test]
fn a_cluster_is_not_upgraded_while_its_configuration_is_refused() {
    let all = |version: &str| {
        let [configuration, cluster] = orders().with(VERSION, version).running("num.partitions=1");
        [configuration.with("kafkaVersions", [version]), cluster]
    };
    let aws = Aws::having(&all("3.6.0"));
    aws.sync(&all("3.9.x")).exits(1).says("kafkaVersions").says("Configuration tuning");
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn a_rollout_under_the_limit_reads_each_cluster_a_few_times_however_many_wait() {
    let fleet: Vec<_> = (0..30).map(|number| cluster(&format!("c{number:02}"))).collect();
    let aws = Aws::having(&fleet[..]);
    aws.sync(&upgraded(&fleet)[..]).succeeds();
    let reads = aws.calls("DescribeClusterV2").into_iter().filter(|call| call.resource == "c29").count();
    assert!(reads <= 8, "{reads}");
}
