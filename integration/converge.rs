//! The main job.

use crate::harness::*;

#[test]
fn three_changes_in_one_edit_take_one_create_and_three_updates() {
    let aws = Aws::new();
    aws.sync(ORDERS).succeeds();
    aws.sync(ORDERS_SCALED).succeeds();
    assert_eq!(aws.writes(), ["CreateClusterV2", "UpdateBrokerStorage", "UpdateBrokerType", "UpdateBrokerCount"]);
    let cluster = &aws.cluster("orders")["provisioned"];
    assert_eq!(cluster["numberOfBrokerNodes"], 6);
    assert_eq!(cluster["brokerNodeGroupInfo"]["instanceType"], "kafka.m7g.xlarge");
    assert_eq!(cluster["brokerNodeGroupInfo"]["storageInfo"]["ebsStorageInfo"]["volumeSize"], 250);
    aws.assert_converged(ORDERS_SCALED);
}

#[test]
fn a_sync_that_is_killed_after_each_write_goes_on_and_sends_nothing_twice() {
    // Reads lag, so each new process first sees an ACTIVE cluster with the old values.
    let aws = Aws::having(ORDERS);
    aws.control(Control::SetReadLag { millis: HOUR * 500 });
    aws.slow_down();
    let updates = ["UpdateBrokerStorage", "UpdateBrokerType", "UpdateBrokerCount"];
    for update in updates {
        let sync = aws.start("sync", ORDERS_SCALED);
        aws.wait_for_call(update);
        sync.signal("KILL");
        assert_eq!(sync.finish().code, None);
        aws.run("sync --no-wait", ORDERS_SCALED).exits(3).says("waiting for the operation");
        aws.advance(HOUR);
    }
    aws.sync(ORDERS_SCALED).succeeds();
    assert_eq!(aws.writes(), updates);
}

#[test]
fn a_sync_that_is_killed_during_the_create_creates_nothing_twice() {
    let aws = Aws::new();
    aws.slow_down();
    let sync = aws.start("sync", ORDERS);
    aws.wait_for_call("CreateClusterV2");
    sync.signal("KILL");
    let mut again = aws.start("sync", ORDERS);
    again.wait_for("CREATING");
    aws.speed_up();
    again.finish().succeeds();
    assert_eq!(aws.writes(), ["CreateClusterV2"]);
}

#[test]
fn lagging_reads_cause_no_second_write() {
    let aws = Aws::with_timing(|timing| timing.read_lag = timing.operation * 4);
    aws.sync(ORDERS).succeeds();
    aws.sync(ORDERS_SCALED).succeeds();
    aws.run("delete --yes", ORDERS_SCALED).succeeds();
    assert_eq!(
        aws.writes(),
        ["CreateClusterV2", "UpdateBrokerStorage", "UpdateBrokerType", "UpdateBrokerCount", "DeleteCluster"]
    );
}

#[test]
fn a_quiet_fleet_costs_one_call_for_each_hundred_clusters() {
    let fleet: Vec<_> = (0..130).map(|number| cluster(&format!("orders-{number}"))).collect();
    let aws = Aws::having(&fleet[..]);
    aws.run("plan --exit-code", &fleet[..]).succeeds().says("130 in sync");
    assert_eq!(aws.simulator.calls().iter().map(label).collect::<Vec<_>>(), ["ListClustersV2"; 2]);
}

#[test]
fn a_name_that_starts_another_is_not_that_other() {
    let aws = Aws::having(&cluster("orders-eu"));
    assert_eq!(steps(&aws.plan(&orders())[0]), ["CreateClusterV2"]);
}

#[test]
fn a_busy_or_refused_cluster_holds_up_no_other() {
    let aws = Aws::having(&[cluster("busy"), cluster("wrong"), orders()]);
    aws.control(Control::HoldState { cluster: "busy".into(), state: "HEALING".into(), seconds: HOUR });
    let mut sync = aws.start(
        "sync",
        &[cluster("busy").with(BROKERS, 6), cluster("wrong").with(BROKERS, 4), orders().with(BROKERS, 6)],
    );
    sync.wait_for("Cluster orders: in sync");
    aws.advance(HOUR);
    sync.finish().exits(1).says("2 in sync, 1 refused");
}

#[test]
fn an_impossible_edit_is_refused_before_its_possible_parts_are_written() {
    let aws = Aws::having(&orders());
    let larger = || orders().with(VOLUME, 200).with("tags.team", "checkout");
    aws.assert_refused(&larger().with(BROKERS, 4), "spec.numberOfBrokerNodes");
    aws.assert_refused(&larger().with(SUBNETS, json!(["subnet-a", "subnet-b", "subnet-d"])), SUBNETS);
    aws.assert_refused(&larger().with("encryptionInfo.encryptionInTransit.inCluster", false), "inCluster");
    aws.assert_refused(&larger().with(TYPE, "kafka.t3.small"), "t3.small");
    aws.assert_refused(&larger().with(TYPE, "express.m7g.large"), "Kafka 3.9 with KRaft");
    aws.assert_refused(&larger().with(VERSION, "4.0.x"), "no upgrade from 3.8.x to 4.0.x");
    aws.assert_refused(&larger().with("name", "renamed"), "cannot be renamed");
    aws.assert_refused(&orders().with(VOLUME, 105), "10 GiB or more");
}

#[test]
fn what_aws_raised_by_itself_is_a_notice_and_the_rest_goes_on() {
    let aws = Aws::having(&orders());
    aws.control(Control::Autoscale { cluster: "orders".into(), volume_size: 180 });
    aws.control(Control::ForceUpgrade { cluster: "orders".into(), kafka_version: "3.9.x".into() });
    aws.sync(&orders().with(BROKERS, 6)).succeeds().says("Write 180.").says("Write 3.9.x.");
    assert_eq!(aws.writes(), ["UpdateBrokerCount"]);
}

#[test]
fn a_line_that_is_deleted_switches_nothing_off_and_says_so() {
    let aws = Aws::having(&orders().secured_by("scram"));
    let without = orders().with("clientAuthentication", Value::Null);
    aws.sync(&without)
        .succeeds()
        .says("spec.clientAuthentication.sasl.scram.enabled: The manifest leaves it out, so it stays true");
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn equivalent_spellings_are_no_change() {
    let key = "encryptionInfo.encryptionAtRest.dataVolumeKMSKeyID";
    let aws = Aws::having(&orders().with(key, "1234abcd").with("policy", policy("111122223333")));
    let respelt = (orders().with(key, "1234abcd").with("policy", policy("arn:aws:iam::111122223333:root")))
        .with(SUBNETS, json!(["subnet-c", "subnet-a", "subnet-b"]))
        .with("loggingInfo.brokerLogs.s3", json!({"enabled": false, "bucket": "unused"}))
        .with("enhancedMonitoring", "DEFAULT")
        .with(PUBLIC, "DISABLED");
    aws.assert_converged(&respelt);
}

#[test]
fn another_key_is_refused_and_an_alias_is_a_notice() {
    let with_key = |key: &str| orders().with("encryptionInfo.encryptionAtRest.dataVolumeKMSKeyID", key);
    let aws = Aws::having(&with_key("1234abcd"));
    aws.assert_refused(&with_key("5678abcd"), "no call can change it");
    aws.sync(&with_key("alias/kafka")).succeeds().says("An alias cannot be compared");
    aws.sync(&with_key("1234abcd")).succeeds().never_says("alias");
}

#[test]
fn the_region_annotation_is_followed() {
    let aws = Aws::new();
    aws.sync(&[orders().annotated("services.k8s.aws/region", "eu-west-1"), cluster("payments")]).succeeds();
    let mut created: Vec<_> =
        aws.calls("CreateClusterV2").into_iter().map(|call| format!("{} {}", call.resource, call.region)).collect();
    created.sort();
    assert_eq!(created, ["orders eu-west-1", "payments us-east-1"]);
}

#[test]
fn express_brokers_scale_and_rebalance() {
    let express = || {
        orders()
            .with(VERSION, "3.9.x.kraft")
            .with(TYPE, "express.m7g.large")
            .with("brokerNodeGroupInfo.storageInfo", Value::Null)
    };
    let aws = Aws::having(&express());
    let edited =
        express().with(TYPE, "express.m7g.xlarge").with("rebalancing.status", "PAUSED").with(VERSION, "4.2.x.kraft");
    aws.sync(&edited).succeeds();
    assert_eq!(aws.writes(), ["UpdateClusterKafkaVersion", "UpdateBrokerType", "UpdateRebalancing"]);
    aws.assert_refused(&edited.with(VOLUME, 100), "Express brokers have no volume size");
}
