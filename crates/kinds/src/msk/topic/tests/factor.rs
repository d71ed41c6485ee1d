//! A change of the replication factor, from its tag to the removal of its throttle.

use super::*;
use crate::msk::state_tags::StateTag;
use crate::msk::topic::needs_brokers;

const THREE: &str = "replicationFactor: 3";
const TWO: &str = "replicationFactor: 2";

fn two_replicas() -> BrokerState {
    brokers_with(3, &[&[1, 2], &[2, 3]])
}

fn narrow(brokers: BrokerState) -> Actual {
    Actual { brokers: made(brokers), ..ours(&[]).found(|found| found.factors = [2, 2]) }
}

impl Actual {
    fn tagged(mut self, key: &str, value: &str) -> Self {
        self.cluster.as_mut().unwrap().tags.insert(key.into(), value.into());
        self
    }

    fn under_way(self, topic: &str) -> Self {
        self.tagged(&StateTag::NewReplicas(topic).key(), &RATE.to_string())
    }
}

#[test]
fn replicas_are_added_in_throttled_batches() {
    let copying = || narrow(two_replicas().copying(3, &[]).throttled(2, RATE));
    let throttled = || narrow(two_replicas().throttled(2, RATE)).under_way("events");
    assert_plans! {
        "the edit" => narrow(two_replicas()).plan("", THREE),
        "before its window" => narrow(two_replicas()).plan(WINDOW, THREE),
        "before the brokers are asked" => Actual { brokers: OptionalRead::NotMade, ..narrow(two_replicas()) }.plan("", THREE),
        "a batch is running" => copying().under_way("events").plan("", THREE),
        "the cluster's own batch is running" => narrow(two_replicas().copying(3, &[]).throttled(1, RATE)).plan("", THREE),
        "the brokers are yet to come" => narrow(two_replicas()).in_run(Run::sync().beside_changing(&cluster_manifest("orders", "", &[("Nodes: 3", "Nodes: 6")]))).plan("", "replicationFactor: 4"),
        "no tag fits" => (0..46).fold(narrow(two_replicas()), |actual, key| actual.tagged(&key.to_string(), "")).plan("", THREE),
        "its tag is lost" => copying().plan("", THREE),
        "the rate is edited" => copying().under_way("events").plan("brokerkeeper.dev/move-rate: 10Mi", THREE),
        "it is reverted" => copying().under_way("events").plan("", TWO),
        "it is refused" => copying().under_way("events").plan("", "partitions: 1"),
        "it is deleted" => copying().under_way("events").deletable().in_run(Run::delete()).plan(DELETABLE, THREE),
        "a batch has ended" => throttled().plan("", THREE),
        "the last batch has ended" => throttled().plan("", TWO),
        "the throttle is off" => narrow(two_replicas()).under_way("events").plan("", TWO),
        "the brokers cannot be reached" => Actual { brokers: failed(), ..throttled() }.plan("", THREE),
        "that, and it is refused" => Actual { brokers: failed(), ..throttled() }.plan("", "partitions: 1"),
        "a topic with no manifest is throttled" => narrow(two_replicas()).under_way("other").plan("", TWO),
        "an earlier topic sees to that" => narrow(two_replicas()).under_way("other").in_run(Run::sync().beside(&topic("a", "", ""))).plan("", TWO),
    }
}

#[test]
fn a_change_waits_or_is_refused_where_it_would_not_be_safe() {
    let held = |actual: Actual| {
        actual.plan("", THREE).steps.pop().unwrap().holds.iter().map(|hold| hold.code()).collect::<Vec<_>>().join(" ")
    };
    let with = |edit: fn(&mut BrokerState)| narrow(two_replicas().with(edit));
    let beside =
        |annotations| narrow(two_replicas()).in_run(Run::sync().beside(&cluster_manifest("orders", annotations, &[])));
    let on_disks = |gibibytes: u64| {
        let brokers = two_replicas().with(|state| state.layout.partitions[0].size = gibibytes << 30);
        narrow(brokers).on(&[("m7g.large, ", "+storageInfo: {ebsStorageInfo: {volumeSize: 100}}")])
    };
    let moving = |actual: Actual| actual.tagged(&StateTag::Moves.key(), "rates=1");
    assert_eq!([held(with(|_| ())), held(on_disks(83)), held(beside(""))], [""; 3]);
    for actual in [
        with(|state| state.may_alter = false),
        with(|state| state.silent_brokers = vec![1]),
        with(|state| state.layout.partitions[1].in_sync.clear()),
        beside(PAUSED),
        on_disks(85),
        moving(narrow(two_replicas())),
        (0..50).fold(narrow(two_replicas()), |actual, key| actual.tagged(&key.to_string(), "")),
    ] {
        assert_eq!(held(actual), "health");
    }
    assert_eq!(
        [held(narrow(two_replicas().copying(3, &[]))), held(narrow(brokers_with(3, &[&[1, 2, 3]])))],
        ["pending"; 2]
    );
    let fewer = Actual { brokers: made(brokers_with(3, &[&[1, 2, 3]])), ..moving(ours(&[])) };
    assert_eq!(calls(&fewer.plan("", TWO)), ["TagResource", "AlterPartitionReassignments"]);
    assert_eq!(refusal(&beside(READ_ONLY).plan("", THREE)).0, Cause::ReadOnly);
    for actual in
        [narrow(two_replicas()).tagged("brokerkeeper.dev/owner", "them"), narrow(two_replicas()).without_route()]
    {
        assert_eq!(refusal(&actual.plan("", THREE)), (Cause::Invalid, "spec.replicationFactor"));
    }
}

#[test]
fn the_minimum_is_lowered_before_replicas_go_and_raised_after_they_come() {
    let at_least_one = || Actual {
        brokers: OptionalRead::NotMade,
        ..ours(&[("min.insync.replicas", "1"), ("retention.ms", "9")]).found(|found| found.factors = [1, 2])
    };
    assert_plans! {
        "lowered" => ours(&[]).plan("", "replicationFactor: 1, partitions: 4, configs: {min.insync.replicas: 1}"),
        "raised" => at_least_one().plan("", "replicationFactor: 3, configs: {min.insync.replicas: 2, retention.ms: 1}"),
        "raised alone" => at_least_one().plan("", "configs: {min.insync.replicas: 1, retention.ms: 1, flush.ms: 1}, replicationFactor: 1"),
    }
}

#[test]
fn the_brokers_are_asked_about_replicas_only_where_that_is_needed() {
    let asks = |actual: Actual, annotations, spec| actual.with(annotations, spec, needs_brokers);
    assert!(
        asks(ours(&[]), "", TWO)
            && asks(ours(&[]).under_way("events"), "", "")
            && asks(ours(&[]).under_way("other"), "", "")
    );
    assert!(
        !asks(ours(&[]), "", THREE) && !asks(ours(&[]), READ_ONLY, TWO) && !asks(ours(&[]).without_route(), "", TWO)
    );
    assert!(!asks(ours(&[]).under_way("other").in_run(Run::delete()), "", TWO));
}
