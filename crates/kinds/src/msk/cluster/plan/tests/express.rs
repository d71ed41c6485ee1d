use super::*;
use crate::msk::cluster::model::express::{Mixed, ShownTopic, TopicMove};
use crate::msk::cluster::model::values::InstanceType;

const ALLOWED: &str = "brokerkeeper.dev/allow-migration: express";
const ON_KRAFT: Edit = ("3.7.x", "3.9.x.kraft");
const ASSESS: &str = "Have AWS assess the cluster";
const ADD: &str = "Add the Express brokers";
const MOVE: &str = "Move the topics to the Express brokers";
const LAST: &str = "Remove the Standard brokers";

fn ready() -> Actual {
    orders().having(&[ON_KRAFT]).running("unclean.leader.election.enable=false")
}

/// The topic `events` is on the Standard brokers, or has moved. A move to Express may have this state.
fn mixed(has_moved: bool, state: Option<&'static str>) -> Actual {
    let shown = |found: &mut Observed| {
        let Shape::Provisioned(settings) = &mut found.shape else { return };
        (settings.instance_type, settings.brokers) = (InstanceType("kafka.m5.xlarge-express.m7g.xlarge".into()), 12);
    };
    ready().found(shown).seen(move |seen| {
        let (arn, r#type, started, ended, error, changes, steps) = Default::default();
        let record = brokerkeeper_core::plan::Operation {
            arn,
            r#type,
            state: state.unwrap_or_default().into(),
            started,
            ended,
            error,
            changes,
            steps,
        };
        let moves = Vec::from_iter(state.map(|_| TopicMove {
            record,
            is_to_express: true,
            is_of_all: true,
            moved_topics: 0,
            topics: 1,
        }));
        let mut mixed = Mixed { standard_brokers: 6, moves, ..Mixed::default() };
        if has_moved { &mut mixed.on_express } else { &mut mixed.on_standard }.insert("events".into());
        seen.migration.mixed = made(mixed);
    })
}

fn ours(actual: Actual) -> Actual {
    actual.tagged("express-migration", "true")
}

fn titles(plan: &Plan) -> Vec<&str> {
    plan.steps.iter().filter(|step| !step.is_bookkeeping()).map(|step| step.title.as_str()).collect()
}

#[test]
fn capacity_grows_before_the_migration_and_shrinks_after_it() {
    let with = |edit: Edit| ready().plan(ALLOWED, &[edit, NO_DISK, ("kafka.m5", "express.m7g")]);
    assert_eq!(titles(&with(LARGER)), ["Change the instance type", ASSESS, ADD, MOVE, LAST]);
    assert_eq!(titles(&with(MORE_BROKERS)), ["Add brokers", ASSESS, ADD, MOVE, LAST]);
    assert_eq!(titles(&with(SMALLER)), [ASSESS, ADD, MOVE, LAST, "Change the instance type"]);
    assert_eq!(titles(&with(REBALANCING)), [ASSESS, ADD, MOVE, LAST, "Change rebalancing"]);
    assert_eq!(titles(&with(IAM)), ["Change authentication and encryption", ASSESS, ADD, MOVE, LAST]);
}

#[test]
fn the_last_step_has_a_token_only_once_the_topics_have_moved() {
    let last = |actual: Actual, annotations: &str| {
        let step = actual.plan(annotations, &AS_EXPRESS).steps.pop().unwrap();
        (step.key, step.gating.needs_consent, step.delivery.action.is_some(), step.gating.approval)
    };
    let [early, moving, moved] =
        [ready(), ours(mixed(false, None)), ours(mixed(true, None))].map(|actual| last(actual, ALLOWED));
    assert_eq!(
        [early, moving, moved].map(|(key, asks, is_sent, _)| (key == moved.0, asks, is_sent)),
        [(true, false, false), (true, false, false), (true, true, true)]
    );
    assert!(early.3 != moved.3 && moving.3 != moved.3);
}

#[test]
fn only_a_migration_of_ours_goes_back_and_only_for_a_standard_type() {
    let back = ["Move the topics back to the Standard brokers", "Remove the Express brokers"];
    assert_eq!(titles(&ours(mixed(true, None)).plan("", &[])), back);
    assert_eq!(titles(&ours(mixed(false, None)).plan("", &[])), back[1..]);
    assert_eq!(titles(&ours(mixed(false, Some("IN_PROGRESS"))).plan("", &[]))[0], "Stop moving the topics");
    for plan in [
        mixed(true, None).plan("", &[]),
        ours(mixed(true, None)).plan("", &AS_EXPRESS),
        ours(mixed(true, None)).plan(ALLOWED, &[("kafka.m5", "expres.m7g")]),
    ] {
        assert!(plan.steps.is_empty() && plan.busy.is_some());
    }
}

#[test]
fn what_cannot_be_mended_in_place_points_to_the_cut_over() {
    let tiered = (SPEC, "+storageMode: TIERED");
    let in_two_zones = (", subnet-c", "");
    for plan in [
        ready().having(&[("3.9.x.kraft", "4.0.x.kraft")]).plan(ALLOWED, &AS_EXPRESS),
        ready().having(&[tiered]).plan(ALLOWED, &[AS_EXPRESS[0], AS_EXPRESS[1], ("storageMode: TIERED, ", "")]),
        ready()
            .having(&[in_two_zones])
            .plan(ALLOWED, &[AS_EXPRESS[0], AS_EXPRESS[1], ("subnet-b", "subnet-b, subnet-c")]),
        ready().plan("", &[("subnet-c", "subnet-d")]),
    ] {
        assert!(plan.refusals[0].help.contains("docs/guides/cut-over.md"), "{:?}", plan.refusals);
    }
}

#[test]
fn replicas_that_would_not_fit_are_refused() {
    let with = |partitions| {
        let topics = [("events".to_owned(), ShownTopic { partitions, factor: 3, configs: Default::default() })];
        ready().seen(|seen| seen.migration.topics = made(topics.into())).plan(ALLOWED, &AS_EXPRESS)
    };
    assert_eq!((with(4000).refusals.len(), with(4001).refusals.len()), (0, 1));
}

#[test]
fn an_upgrade_to_kafka_4_says_that_it_closes_the_way() {
    let closes = |actual: Actual| {
        let plan = actual.plan("", &[("3.9.x.kraft", "4.0.x.kraft")]);
        plan.steps[0].effects.iter().any(|effect| effect.code == "closes-express")
    };
    assert!(closes(ready()) && !closes(ready().having(&AS_EXPRESS)));
}
