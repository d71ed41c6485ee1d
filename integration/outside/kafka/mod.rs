//! The scenarios of `partitions`, on Apache Kafka, with Kafka's own clients at work throughout.

mod applications;
mod connectors;
mod estate;
mod iam_token;
mod teams;
mod traffic;

use std::process::Command;

use super::installed;
use crate::harness::*;
use crate::partitions::scenarios::{self, Site, TOPIC};
use traffic::Traffic;

/// With a class or a source file, and then its arguments.
fn java(aws: &Aws, arguments: &str) -> Command {
    let mut command = aws.program("java");
    command.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]).arg(installed("kafka/*"));
    command.args(arguments.split_whitespace());
    command
}

fn bootstrap(aws: &Aws, listener: &str) -> String {
    let brokers =
        aws.call("GET", "/v1/clusters/{}/bootstrap-brokers", &aws.cluster("orders")["clusterArn"], Value::Null).1;
    brokers[format!("bootstrapBrokerString{listener}")].as_str().unwrap().to_owned()
}

fn unborn() -> Site {
    let site = Site { aws: Aws::new(), flags: "--poll-interval 150ms" };
    site.aws.simulator.boot_kafka(&installed("kafka")).unwrap();
    site
}

/// With a full [`TOPIC`].
fn booted(cluster: &Manifest) -> Site {
    let site = unborn();
    site.sync(cluster).succeeds();
    site.aws.create_topic(TOPIC, 24, 3);
    let fill = format!("--topic {TOPIC} --num-records 2400 --record-size 40000 --throughput -1");
    let to = format!(
        "--producer-props partitioner.adaptive.partitioning.enable=false bootstrap.servers={}",
        bootstrap(&site.aws, "")
    );
    run(&mut java(&site.aws, &format!("org.apache.kafka.tools.ProducerPerformance {fill} {to}")))
        .says("2400 records sent");
    site
}

/// One after the other on one cluster, since each boot takes half a minute.
fn with_traffic(scenarios: &[fn(&Site)]) -> Site {
    let site = booted(&managed(3));
    let traffic = Traffic::start(&site.aws);
    for scenario in scenarios {
        scenario(&site);
        traffic.assert_nothing_lost();
    }
    site
}

#[test]
#[ignore = "needs Kafka"]
fn partitions_move_and_no_acknowledged_record_is_lost() {
    let site = with_traffic(&[
        scenarios::three_to_six_and_back_is_one_edit_each,
        scenarios::a_kill_in_the_middle_of_a_move_leaves_no_throttle,
        scenarios::a_revert_in_the_middle_of_a_move_cancels_it,
        scenarios::a_topic_that_is_created_during_the_drain_is_drained_too,
    ]);
    for things in ["brokers", "topics"] {
        let describe = format!("--bootstrap-server {} --describe --entity-type {things}", bootstrap(&site.aws, ""));
        run(&mut java(&site.aws, &format!("kafka.admin.ConfigCommand {describe}")))
            .says("Dynamic configs")
            .never_says("throttled");
    }
}

#[test]
#[ignore = "needs Kafka"]
fn what_others_do_to_the_cluster_is_waited_for() {
    with_traffic(&[
        scenarios::the_reassignment_of_another_is_waited_for_and_its_throttle_left_alone,
        loaded_brokers_go_once_kafkas_own_tool_has_made_the_printed_moves,
        scenarios::a_change_of_type_waits_for_a_stopped_broker,
    ]);
}

fn loaded_brokers_go_once_kafkas_own_tool_has_made_the_printed_moves(site: &Site) {
    let (aws, unmanaged) = (&site.aws, |brokers| managed(brokers).annotated(PARTITIONS, "unmanaged"));
    site.sync(&unmanaged(6)).succeeds();
    aws.create_topic("everywhere", 6, 3);
    wait_until("AWS to show it", || site.start("plan", &unmanaged(3)).finish().stdout.contains("to be emptied"));
    let (status, reply) = aws.update("PUT", "nodes/count", json!({"targetNumberOfBrokerNodes": 3}));
    assert!(status == 400 && reply.to_string().contains("still hold partitions"), "{reply}");
    aws.write("moves.json", site.start("reassignment", &unmanaged(3)).finish().succeeds().stdout);
    let execute = format!("--bootstrap-server {} --reassignment-json-file moves.json --execute", bootstrap(aws, ""));
    run(&mut java(aws, &format!("org.apache.kafka.tools.reassign.ReassignPartitionsCommand {execute}")))
        .says("Successfully started");
    site.sync(&unmanaged(3)).succeeds();
    assert!(aws.contents().is_in_sync() && aws.contents().keeps_zones_apart());
}

/// Broker 1 leads every partition of the topic that takes nearly all the bytes. The result is judged by what was sent.
#[test]
#[ignore = "needs Kafka"]
fn a_hot_broker_ends_within_a_tenth_of_even_traffic() {
    let site = unborn();
    let (aws, unmanaged) = (&site.aws, managed(6).annotated(PARTITIONS, "unmanaged"));
    site.sync(&unmanaged).succeeds();
    aws.create_topic(TOPIC, 24, 3);
    aws.create_topic("hot", 12, 3);
    let traffic = Traffic::start(aws);
    (0..12).for_each(|index| aws.reassign("hot", index, &[1, 2, 3]));
    wait_until("the moves", || !aws.contents().is_reassigning() && aws.contents().is_in_sync());
    let elect = format!("--bootstrap-server {} --election-type preferred --all-topic-partitions", bootstrap(aws, ""));
    run(&mut java(aws, &format!("org.apache.kafka.tools.LeaderElectionCommand {elect}")));
    let skew = || aws.contents().traffic_skew("hot", |_| 1.0);
    wait_until("broker 1 to lead them", || skew() == 5.0);
    let load = "--topic hot --num-records 2400 --record-size 40000 --throughput -1 --producer-props";
    let evenly = "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner";
    let load =
        format!("org.apache.kafka.tools.ProducerPerformance {load} {evenly} bootstrap.servers={}", bootstrap(aws, ""));
    run(&mut java(aws, &load)).says("2400 records sent");
    let asked = unmanaged.annotated(REBALANCE, "1");
    site.start("plan", &asked).finish().says("traffic to a broker's leaders");
    site.sync(&asked).succeeds();
    eprintln!("the farthest broker is {:.0}% off the mean", skew() * 100.0);
    assert!(
        skew() <= 0.1 && aws.contents().keeps_zones_apart() && aws.contents().throttles().is_empty(),
        "{:?}",
        aws.contents()
    );
    traffic.assert_nothing_lost();
}

#[test]
#[ignore = "needs Kafka"]
fn every_login_moves_partitions() {
    let site = booted(&managed(3));
    site.sync(&scenarios::with_every_login(managed(3))).succeeds();
    scenarios::every_login_moves_partitions(&site);
}

#[test]
#[ignore = "needs Kafka"]
fn the_brokers_end_with_the_simulator_even_if_it_is_killed() {
    let mut aws = Aws::new();
    aws.run_alone("sim --listen 127.0.0.1:0 --boot-kafka .").exits(2).says("has no jar of kafka_2.13");
    let mut command = aws.command("sim --listen 127.0.0.1:0 --op-time 10ms --boot-kafka");
    let mut sim = Running::start(command.arg(installed("kafka")).env("TMPDIR", aws.directory.path()), "");
    sim.wait_for("Simulating");
    wait_until("its address", || sim.stdout().ends_with('\n'));
    aws.url = sim.stdout().trim().to_owned();
    aws.run("sync --poll-interval 200ms", &managed(3)).succeeds();
    let brokers = aws.run("status -o json", &managed(3)).reports()[0]["endpoints"]["bootstrapBrokerString"].take();
    let listening =
        || brokers.as_str().unwrap().split(',').filter(|at| std::net::TcpStream::connect(at).is_ok()).count();
    assert_eq!(listening(), 3);
    drop(sim);
    wait_until("the brokers to end", || listening() == 0);
}
