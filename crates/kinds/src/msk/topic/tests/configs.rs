//! The steps for a topic's configs, with a route to the brokers and without one.

use super::*;

const TIERED: Edit = ("3.9.x, ", "+storageMode: TIERED");
const FOR_EVER: &[(&str, &str)] = &[("retention.ms", "-1")];

#[test]
fn configs_are_set_removed_and_recorded() {
    let unrecorded = |entry| Entry { configs: [].into(), ..entry };
    let listing =
        |actual: Actual| Actual { inherited: configs_of(&[("new.in.kafka", "1"), ("retention.ms", "5")]), ..actual };
    assert_plans! {
        "a create" => missing().plan(DELETABLE, "replicationFactor: 2, configs: {retention.ms: ' 05'}"),
        "as inherited" => ours(&[]).plan("", "configs: {retention.ms: 604800000}"),
        "as inherited, and read-only" => ours(&[]).plan(READ_ONLY, "configs: {retention.ms: 604800000}"),
        "otherwise, and read-only" => ours(&[]).plan(READ_ONLY, "replicationFactor: 2, configs: {segment.ms: 5}"),
        "one goes and one changes" => ours(&[("segment.ms", "5"), ("flush.ms", "5")]).plan("", "configs: {flush.ms: 6}, partitions: 4"),
        "somebody else has removed one" => ours(FOR_EVER).found(|found| found.configs.clear()).plan("", ""),
        "somebody else has set it alike" => ours(FOR_EVER).on_record(unrecorded).plan("", "configs: {retention.ms: -1}"),
        "that, with another change" => ours(FOR_EVER).on_record(unrecorded).plan("", "configs: {retention.ms: -1, flush.ms: 6}"),
        "Express fixes it at that value" => ours(&[]).on(&[EXPRESS]).plan("", "configs: {min.insync.replicas: 2}"),
        "and it was set before the move to Express" => ours(&[("min.insync.replicas", "2")]).on(&[EXPRESS]).plan("", ""),
        "a name that the brokers lack" => listing(missing()).plan("", "configs: {unheard.of: 1, new.in.kafka: 1, flush.ms: 1, retention.mss: 1}"),
        "that, in an edit" => listing(ours(&[])).plan("", "configs: {unheard.of: 1}"),
        "a name that nobody has listed" => ours(&[]).plan("", "configs: {unheard.of: 1}"),
        "the brokers' default counts" => listing(ours(&[])).plan("", "configs: {retention.ms: 6}"),
        "a config that the upgrade drops" => ours(&[("message.format.version", "2.8")]).on(&[("3.9.x", "4.0.x.kraft")]).plan("", "configs: {message.format.version: '2.8'}"),
        "uneven replicas" => ours(&[]).found(|found| found.factors = [2, 3]).plan("", ""),
        "too many partitions at once" => ours(&[]).on(&[("3.9.x", "3.9.x.kraft")]).plan("", "partitions: 10004"),
    }
    assert_eq!(calls(&ours(&[]).on(&[("3.9.x", "3.9.x.kraft")]).plan("", "partitions: 10003")), ["UpdateTopic"]);
}

#[test]
fn what_loses_records_is_a_step_of_its_own_where_kafka_allows_that() {
    let tiered = |more: &[_]| ours(&[&[("remote.storage.enable", "true")], more].concat()).on(&[TIERED]);
    assert_plans! {
        "shorter, with a harmless change" => ours(FOR_EVER).plan("", "configs: {retention.ms: 1, flush.ms: 1}, partitions: 4"),
        "inherited" => ours(FOR_EVER).plan("", ""),
        "compacted, and then deleting" => ours(&[("cleanup.policy", "compact")]).plan("", "configs: {cleanup.policy: delete}"),
        "that, with its retention spelled out" => ours(&[("cleanup.policy", "compact")]).plan("", "configs: {cleanup.policy: delete, retention.ms: 604800000}"),
        "deleting, and then compacted too" => ours(&[]).plan("", "configs: {cleanup.policy: 'compact,delete'}"),
        "valid only together" => ours(&[("min.compaction.lag.ms", "9")]).plan("", "configs: {min.compaction.lag.ms: 1, max.compaction.lag.ms: 2}"),
        "tiering ends" => tiered(&[]).plan("", "configs: {remote.storage.enable: false, flush.ms: 1}"),
        "a tiered topic keeps less" => tiered(FOR_EVER).plan("", "configs: {remote.storage.enable: true, retention.ms: 604800000}"),
        "tiering starts" => ours(&[]).on(&[TIERED]).plan("", "configs: {remote.storage.enable: true}"),
        "tiering starts again" => ours(&[("remote.log.msk.disable.policy", "Delete")]).on(&[TIERED]).plan("", "configs: {remote.storage.enable: true}"),
    }
}

#[test]
fn through_aws_a_write_is_noted_and_sent_once_the_data_is_fresh() {
    const EDIT: &str = "configs: {segment.ms: 6, retention.ms: 604800000}";
    let by_aws = || {
        ours(&[("segment.ms", "5")])
            .found(|found| {
                found.configs.extend(configs_of(&[("retention.ms", "604800000"), ("message.format.version", "2.8")]))
            })
            .without_route()
    };
    let note = by_aws().plan("", EDIT).steps.remove(0).delivery.action.unwrap();
    let note =
        (&*note as &dyn std::any::Any).downcast_ref::<crate::msk::contents::record::Call>().unwrap().edit.to.clone();
    let noted = |seconds| Actual { entry: note.clone(), ..by_aws() }.in_run(Run::sync().at(seconds));
    assert_plans! {
        "the edit" => by_aws().plan("", EDIT),
        "noted 74 seconds ago" => noted(74).plan("", EDIT),
        "75" => noted(75).plan("", EDIT),
        "600" => noted(600).plan("", EDIT),
        "noted, and then deleted" => noted(1).in_run(Run::delete()).plan(DELETABLE, EDIT),
        "held for approval" => by_aws().plan(ALWAYS, EDIT),
        "losing records, and urgent" => by_aws().plan(&format!("{WINDOW}, {URGENT}"), "configs: {segment.ms: 6, retention.ms: 1}"),
        "set to the inherited value, and then removed" => ours(&[("retention.ms", "604800000")]).without_route().plan("", ""),
        "taken as it is" => Actual { entry: None, ..by_aws() }.plan("", "configs: {retention.ms: 604800000}"),
        "a delete" => by_aws().deletable().in_run(Run::delete()).plan(DELETABLE, ""),
    }
}
