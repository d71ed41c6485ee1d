//! When brokers may restart, shrink or go.

use super::*;
use crate::msk::cluster::Questions;
use crate::msk::partitions::Topic;

const UNCHECKED: &str = "brokerkeeper.dev/health-gate: 'off'";

fn topic(name: &str, replication_factor: u32, min_in_sync: Option<u32>) -> Topic {
    Topic { name: name.into(), replication_factor, is_in_sync: true, min_in_sync }
}

fn holding(brokers: i32, replicas: &[&[i32]]) -> Actual {
    let layout = brokers_with(brokers, replicas).layout;
    orders().seen(|seen| seen.layout = made(layout))
}

#[test]
fn a_restart_waits_until_every_replica_is_known_to_be_in_sync() {
    let topics = |read| orders().seen(|seen| seen.topics = read);
    let behind =
        || topics(made(vec![Topic { is_in_sync: false, ..topic("events", 3, None) }, topic("other", 3, None)]));
    let brokers = |state| behind().seen(|seen| seen.broker_state = made(state));
    let state = || brokers_with(6, &[&[1, 2, 3]]);
    let weak = || {
        topics(made(vec![
            topic("single", 1, None),
            topic("tight", 2, None),
            topic("own", 2, Some(1)),
            topic("__amazon_msk_canary", 1, None),
        ]))
        .running("min.insync.replicas=2")
    };
    assert_plans! {
        "behind" => behind().plan("", &[LARGER, MORE_DISK]),
        "behind, with the gate off" => behind().plan(UNCHECKED, &[LARGER]),
        "a broker is missing" => orders().seen(|seen| seen.missing_brokers = 1).plan("", &[LARGER]),
        "the read failed" => topics(failed()).plan("", &[LARGER]),
        "the read is denied" => topics(denied()).seen(|seen| seen.unread_topic_settings = Some("No.".into())).plan("", &[LARGER]),
        "the brokers know better" => brokers(state()).plan("", &[LARGER]),
        "a broker is silent" => brokers(state().with(|state| state.silent_brokers = vec![2])).plan("", &[LARGER]),
        "a replica lags" => brokers(state().copying(4, &[])).plan("", &[LARGER]),
        "that replica is our copy" => brokers(state().copying(4, &[]).throttled(1, RATE)).plan("", &[LARGER]),
        "topics with no replica to spare" => weak().plan("", &[LARGER, FEWER_BROKERS, MORE_DISK]),
    }
}

#[test]
fn brokers_go_once_they_are_empty_and_shrink_once_all_carry_a_share() {
    let (spread, on_three): (&[&[i32]], &[&[i32]]) = (&[&[1, 2, 3], &[4, 5, 6]], &[&[1, 2, 3], &[2, 3, 1]]);
    let unread = || orders().seen(|seen| seen.layout = denied());
    let rebalancing = |actual: Actual| actual.having(&AS_EXPRESS).having(&[REBALANCING]);
    let crowded = |first: usize, second: usize| holding(6, &[vec![spread[0]; first], vec![spread[1]; second]].concat());
    assert_plans! {
        "loaded" => holding(6, spread).plan("", &[FEWER_BROKERS]),
        "loaded, and AWS moves them" => rebalancing(holding(6, spread)).plan("", &[FEWER_BROKERS]),
        "unread" => unread().plan("", &[FEWER_BROKERS]),
        "unread, with the gate off" => unread().plan(UNCHECKED, &[FEWER_BROKERS]),
        "unread, for larger brokers" => unread().plan("", &[LARGER]),
        "unread, for smaller brokers" => unread().plan("", &[SMALLER]),
        "smaller" => holding(6, spread).plan("", &[SMALLER]),
        "smaller, with idle brokers" => holding(6, on_three).plan("", &[SMALLER]),
        "smaller, with idle brokers and the gate off" => holding(6, on_three).plan(UNCHECKED, &[SMALLER]),
        "smaller, with idle brokers that AWS fills" => rebalancing(holding(6, on_three)).plan("", &[("m7g.xlarge", "m7g.large")]),
        "smaller and more" => holding(6, &[spread, spread].concat()).plan("", &[SMALLER, MORE_BROKERS]),
        "smaller and fewer" => holding(6, on_three).plan("", &[SMALLER, FEWER_BROKERS]),
        "at the limit of replicas" => crowded(1500, 1500).plan("", &[SMALLER]),
        "one is past the limit" => crowded(1501, 1400).plan("", &[SMALLER]),
        "all are past the limit" => crowded(1501, 1501).plan("", &[SMALLER]),
    }
}

#[test]
fn only_what_an_edit_depends_on_is_read() {
    let asked = |start: &[Edit], edits: &[Edit]| {
        let [from, to] = [&[], edits].map(|edits| observed("orders", &text_of("", &[start, edits].concat())));
        let Questions { restarts, takes_capacity } =
            Questions::between(from.settings().unwrap(), to.settings().unwrap());
        (restarts, takes_capacity)
    };
    assert_eq!(
        [[MORE_BROKERS], [LARGER], [SMALLER], [FEWER_BROKERS]].map(|edit| asked(&[], &edit)),
        [(false, false), (true, false), (true, true), (true, true)]
    );
    assert_eq!(asked(&[REBALANCING], &[FEWER_BROKERS]), (true, false));
}

#[test]
fn each_size_of_standard_broker_has_its_limit_of_replicas() {
    use crate::msk::cluster::model::values::InstanceType;
    let limits = ["kafka.t3.small", "kafka.m5.xlarge", "kafka.m5.2xlarge", "kafka.m5.4xlarge", "express.m7g.large"];
    assert_eq!(
        limits.map(|name| InstanceType(name.into()).most_replicas()),
        [Some(300), Some(1500), Some(3000), Some(6000), None]
    );
}
