//! Express brokers, and clusters that are on their way to them.

mod migration;

pub use migration::tour;

use crate::harness::*;

fn express(brokers: u32, rebalancing: &str) -> Manifest {
    orders().on_express().with(BROKERS, brokers).with("rebalancing.status", rebalancing)
}

#[test]
fn rebalancing_is_on_while_brokers_are_removed() {
    for (from, to, writes) in [
        ("PAUSED", "ACTIVE", ["UpdateRebalancing", "UpdateBrokerCount"]),
        ("ACTIVE", "PAUSED", ["UpdateBrokerCount", "UpdateRebalancing"]),
    ] {
        let (aws, edited) = (Aws::having(&express(6, from).asking("required")), express(3, to).asking("required"));
        aws.load_partitions(100);
        aws.run("sync --no-wait", &edited).exits(3);
        assert_eq!(aws.writes(), [""; 0]);
        aws.sync(&aws.approved("plan", &edited)).succeeds();
        assert_eq!(aws.writes(), writes);
    }
}

#[test]
fn switching_rebalancing_on_is_disruptive_and_pausing_it_is_not() {
    let aws = Aws::having(&express(3, "ACTIVE"));
    aws.sync(&express(3, "PAUSED").asking("required")).succeeds();
    aws.run("plan", &express(3, "ACTIVE").asking("required")).says("approved-plan").says("starts to move partitions");
}

#[test]
fn nothing_is_said_of_standard_brokers() {
    let aws = Aws::having(&express(6, "ACTIVE"));
    assert_eq!(effects(&aws.plan(&express(9, "ACTIVE"))[0]), [[""; 0]]);
    aws.run("plan", &express(3, "ACTIVE")).says("AWS moves the partitions").never_says("hold no partitions");
    aws.sync(&express(6, "PAUSED")).succeeds();
    aws.run("plan", &express(9, "PAUSED")).says("while rebalancing is paused").never_says("Standard");
}
