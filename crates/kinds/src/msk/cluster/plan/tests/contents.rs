//! What a cluster's topics, users and clients mean for its delete and its edits.

use brokerkeeper_core::resource::Claim;

use super::*;
use crate::msk::cluster::ClusterClient;
use crate::msk::contents::record::{Entry, Subject};
use crate::msk::state_tags::StateTag;

fn events(annotations: &str, spec: &str) -> String {
    inside("Topic", "events", annotations, &format!("partitions: 1, {spec}"))
}

fn recorded(subject: Subject, entry: Entry) -> Actual {
    orders().seen(|seen| seen.record = Some(record_of(subject, Some(entry))))
}

fn with_a_replicator() -> Actual {
    orders().seen(|seen| {
        seen.clients = vec![ClusterClient {
            claim: Claim::new("replicator", "copy"),
            login: Default::default(),
            arn: "arn:copy".into(),
        }]
    })
}

#[test]
fn a_delete_takes_nothing_with_it_that_is_to_stay() {
    let topic = |entry, run| recorded(Subject::Topic("events".into()), entry).in_run(run).plan("", &[]);
    let user = |entry, run| recorded(Subject::Principal("User:a".into()), entry).in_run(run).plan("", &[]);
    let (ours, delete) = (|| entry_of("us", "events"), Run::delete);
    let protected = || Entry { deletion_protection: Some("true".into()), ..ours() };
    let principal = inside("KafkaUser", "events", "", "principal: 'User:a'");
    let end = "{clusterRef: {from: {name: orders}}}";
    let copy = |annotations| {
        manifest(
            "Replicator",
            "copy",
            annotations,
            &format!(
                "serviceExecutionRoleARN: 'arn:aws:iam::123456789012:role/a', source: {end}, target: {end}, topics: {{include: [a]}}"
            ),
        )
    };
    let scram = |tags, run| orders().seen(|seen| seen.users = vec![("User:a".into(), tags)]).in_run(run).plan("", &[]);
    let guarded = || protected().tags();
    let serverless = serverless_manifest("orders", "");
    assert_plans! {
        "empty" => orders().in_run(delete()).seen(|seen| seen.record = Some(Arc::default())).plan("", &[]),
        "serverless" => orders().in_run(delete()).plan_between(&serverless, &serverless),
        "being deleted" => orders().in_run(delete()).in_state("DELETING").plan("", &[]),
        "our topic, whose manifest is elsewhere" => topic(ours(), delete()),
        "another owner's topic" => topic(entry_of("them", "events"), delete()),
        "a protected topic" => topic(protected(), delete().also_deleting(&events("", ""))),
        "a topic that is being handed over" => topic(Entry { hand_over: Some("a/b c".into()), ..ours() }, delete()),
        "a protected topic that is deleted first" => topic(protected(), delete().also_deleting(&events(DELETABLE, ""))),
        "a protected topic whose custom resource goes" => topic(protected(), delete().by_operator().also_deleting(&events("", ""))),
        "a protected topic with no custom resource" => topic(protected(), delete().by_operator()),
        "a topic that is invalid" => topic(ours(), delete().beside_unusable(&events("", ""))),
        "a topic that is guarded only in its manifest" => orders().in_run(delete().also_deleting(&events(RETAINED, ""))).plan("", &[]),
        "our user" => user(ours(), delete()),
        "another owner's user" => user(entry_of("them", "events"), delete()),
        "a protected user" => user(protected(), delete().also_deleting(&principal)),
        "a protected user with no custom resource" => user(protected(), delete().by_operator()),
        "a protected user whose custom resource goes" => user(protected(), delete().by_operator().also_deleting(&principal)),
        "our SCRAM user" => scram(tags_of("us", "events"), delete()),
        "another owner's SCRAM user" => scram(tags_of("them", "events"), delete()),
        "a protected SCRAM user" => scram(guarded(), delete()),
        "a protected SCRAM user that goes first" => scram(guarded(), delete().also_deleting(&principal)),
        "a replicator" => with_a_replicator().in_run(delete()).plan("", &[]),
        "a replicator that goes first" => with_a_replicator().in_run(delete().also_deleting(&copy(""))).plan("", &[]),
        "a replicator that is retained" => with_a_replicator().in_run(delete().also_deleting(&copy(RETAINED))).plan("", &[]),
        "topics cannot be listed" => orders().in_run(delete().unable_to_list(&crate::msk::topic::KIND)).plan("", &[]),
    }
}

#[test]
fn an_edit_that_would_break_a_client_or_a_topic_is_refused() {
    let old = || Run::sync().beside(&events("", "configs: {message.format.version: '2.8'}"));
    let kraft = |version| orders().having(&[("3.7.x", version)]).in_run(old());
    assert_plans! {
        "IAM goes off under a replicator" => with_a_replicator().having(&[IAM]).plan("", &[NO_IAM]),
        "IAM stays on" => with_a_replicator().having(&[IAM]).plan("", &[]),
        "IAM was off" => with_a_replicator().plan("", &[]),
        "Kafka 4 lacks a topic's config" => kraft("3.9.x.kraft").plan("", &[("3.9.x", "4.0.x")]),
        "it stays on Kafka 3" => kraft("3.9.x.kraft").plan("", &[]),
        "it is on Kafka 4 already" => kraft("4.0.x.kraft").plan("", &[]),
    }
}

#[test]
fn a_shorter_inherited_retention_names_the_topics_that_lose_records() {
    let shorter = |actual: Actual, topics: &[(&str, &[(&str, &str)])]| {
        let configs =
            |own: &[(&str, &str)]| own.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let topics = topics.iter().map(|(name, own)| (name.to_string(), configs(own))).collect();
        actual.following("log.retention.hours=1").seen(|seen| seen.own_configs = made(topics)).plan("", &[])
    };
    let own: &[_] = &[("retention.ms", "-1")];
    let set_by_us = |spec| {
        let entry = Entry { configs: ["retention.ms".to_owned()].into(), ..entry_of("us", "events") };
        recorded(Subject::Topic("events".into()), entry).in_run(Run::sync().beside(&events("", spec)))
    };
    assert_plans! {
        "some inherit it" => shorter(orders(), &[("__consumer_offsets", &[]), ("compacted", &[("cleanup.policy", "compact")]), ("events", own), ("plain", &[])]),
        "one is about to" => shorter(set_by_us(""), &[("events", own)]),
        "none does" => shorter(set_by_us("configs: {retention.ms: -1}"), &[("events", own)]),
        "somebody else has set its own" => shorter(orders().in_run(Run::sync().beside(&events("", ""))), &[("events", own)]),
        "they cannot be read" => orders().following("log.retention.hours=1").plan("", &[]),
    }
}

#[test]
fn a_throttle_whose_topic_has_no_manifest_is_removed() {
    let tagged =
        || orders().found(|found| found.tags.extend([(StateTag::NewReplicas("events").key(), RATE.to_string())]));
    let with = |state| tagged().seen(|seen| seen.broker_state = state);
    let throttled = || with(made(brokers_with(6, &[&[1, 2]]).throttled(2, RATE)));
    let refused = [("subnet-c", "subnet-d")];
    assert_plans! {
        "throttled" => throttled().plan("", &[MORE_DISK]),
        "no longer throttled" => with(made(brokers_with(6, &[]))).plan("", &[]),
        "a broker is silent" => with(made(brokers_with(6, &[]).with(|state| state.silent_brokers = vec![1]))).plan("", &[]),
        "unreached" => with(failed()).plan("", &[MORE_DISK]),
        "throttled, and refused" => throttled().plan("", &refused),
        "unreached, and refused" => with(failed()).plan("", &refused),
        "the topic looks after it" => throttled().in_run(Run::sync().beside(&events("", ""))).plan("", &[]),
        "the topic is read-only" => throttled().in_run(Run::sync().beside(&events(READ_ONLY, ""))).plan("", &[]),
        "the cluster is read-only" => throttled().tagged("owner", "us").tagged("resource", "default/orders").plan(READ_ONLY, &[]),
        "the cluster is another's" => throttled().tagged("owner", "them").plan("", &[]),
        "the cluster is busy" => throttled().in_state("UPDATING").plan("", &[]),
    }
}

#[test]
fn an_approval_that_finds_no_room_in_the_tags_is_warned_of() {
    let with_room_for =
        |tags| orders().found(|found| found.tags = tags_of("us", "orders")).with_room_for(tags).plan(REQUIRED, &[]);
    assert_eq!((calls(&with_room_for(1)), with_room_for(1).notices.len()), (vec!["TagResource".into()], 0));
    assert_eq!((calls(&with_room_for(0)).len(), with_room_for(0).notices.len()), (0, 1));
}
