//! Plans for the replicator `copy`, from `orders` to `standby`. They also stand for the life cycle that it shares.

mod clusters;

use std::sync::Arc;

use brokerkeeper_core::ownership::{DELETION_POLICY, HAND_OVER, PROTECTION, Tags};
use brokerkeeper_core::plan::{Cause, Impact, Plan};
use brokerkeeper_core::resource::Goal;
use serde_json::json;

use super::{Observation, Observed, Replicator, plan};
use crate::planning::*;

const ROLE: &str = "arn:aws:iam::123456789012:role/copy";
const AS_IT_IS: &str = "include: [a, b]";

fn running() -> Observed {
    let spec = json!({
        "serviceExecutionRoleARN": ROLE,
        "source": {"clusterARN": cluster_arn("orders")},
        "target": {"clusterARN": cluster_arn("standby")},
        "topics": {"include": ["a", "b"]},
    });
    Observed {
        arn: "arn:copy".into(),
        name: "copy".into(),
        state: "RUNNING".into(),
        version: Some("V1".into()),
        reason: None,
        tags: tags_of("us", "copy"),
        created: None,
        spec: serde_json::from_value(spec).unwrap(),
    }
}

fn tagged(key: &str, value: &str) -> Observed {
    let mut found = running();
    found.tags.insert(key.into(), value.into());
    found
}

fn plan_from(source: &[(&str, &str)], found: Option<Observed>, goal: Goal, annotations: &str, topics: &str) -> Plan {
    let [from, to] = ["orders", "standby"].map(|name| format!("{{clusterARN: '{}'}}", cluster_arn(name)));
    let spec = format!("serviceExecutionRoleARN: '{ROLE}', source: {from}, target: {to}, topics: {{{topics}}}");
    plan_for(goal, &manifest("Replicator", "copy", annotations, &spec), |wanted: &Replicator, context| {
        let seen = Observation {
            replicators: Arc::new(Vec::from_iter(found.map(Arc::new))),
            source: wanted.source.host(context.peers, Some(cluster("orders", source).into())),
            target: wanted.target.host(context.peers, Some(cluster("standby", &[]).into())),
            is_across_regions: false,
            contents: Default::default(),
            lag: None,
            source_policy: Default::default(),
        };
        plan(wanted, &seen, context)
    })
}

fn planned(found: impl Into<Option<Observed>>, annotations: &str, topics: &str) -> Plan {
    plan_from(&[], found.into(), Goal::Present, annotations, topics)
}

#[test]
fn a_create_says_that_old_records_are_not_copied() {
    let created = planned(None, "", AS_IT_IS);
    assert_eq!((calls(&created), effects(&created)), (vec!["CreateReplicator".into()], vec!["skips-old-records"]));
    assert_eq!(effects(&planned(None, "", "include: [a], startingPosition: EARLIEST")), [""; 0]);
    assert_eq!(refusal(&planned(None, READ_ONLY, AS_IT_IS)).0, Cause::Invalid);
}

#[test]
fn a_cluster_that_aws_would_not_copy_from_is_refused() {
    for edit in [("iam: {enabled: true}", "iam: {enabled: false}"), ("m7g.large", "t3.small"), ("3.9.x", "2.6.0")] {
        let plan = plan_from(&[edit], None, Goal::Present, "", AS_IT_IS);
        assert_eq!(refusal(&plan), (Cause::Invalid, "spec.source.clusterARN"), "{edit:?}");
    }
}

#[test]
fn only_copying_less_is_a_disconnect() {
    let impact = |topics| Vec::from_iter(planned(running(), "", topics).steps.iter().map(|step| step.impact));
    assert_eq!(impact("include: [b, a]"), []);
    assert_eq!(impact("include: [a, b, c]"), [Impact::None]);
    for less in ["include: [a]", "include: [a, b], exclude: [b]", "include: [a, b], copyACLs: false"] {
        assert_eq!(impact(less), [Impact::Disconnect], "{less}");
    }
    let fixed = planned(running(), "", "include: [a, b], startingPosition: EARLIEST");
    assert_eq!(refusal(&fixed), (Cause::Immutable, "spec.topics.startingPosition"));
}

#[test]
fn a_rename_copies_nothing_twice() {
    let old = |manifest| Observed { name: "old".into(), tags: tags_of("us", manifest), ..running() };
    assert_eq!(refusal(&planned(old("copy"), "", AS_IT_IS)), (Cause::Immutable, "spec.name"));
    assert_eq!(refusal(&planned(old("old"), "", AS_IT_IS)).0, Cause::InUse);
    assert_eq!(calls(&planned(old("old"), "", "include: [c]")), ["CreateReplicator"]);
}

#[test]
fn only_what_is_ours_or_adopted_or_offered_is_changed() {
    let with = |tags: Tags| Observed { tags, ..running() };
    assert_eq!(refusal(&planned(with(Tags::new()), "", AS_IT_IS)).0, Cause::NotOurs);
    assert_eq!(calls(&planned(with(Tags::new()), ADOPTING, AS_IT_IS)), ["TagResource"]);
    let mut theirs = tags_of("them", "copy");
    assert_eq!(refusal(&planned(with(theirs.clone()), ADOPTING, AS_IT_IS)).0, Cause::NotOurs);
    assert!(planned(with(theirs.clone()), "brokerkeeper.dev/hand-over-to: them", "include: [c]").is_handed_over);
    theirs.insert(HAND_OVER.into(), "default/copy us".into());
    assert_eq!(calls(&planned(with(theirs), "", AS_IT_IS)), ["TagResource"]);
}

#[test]
fn a_guard_stops_a_delete_whether_it_is_declared_or_only_stored() {
    let deleted = |found, goal, annotations| plan_from(&[], Some(found), goal, annotations, AS_IT_IS);
    assert_eq!(calls(&deleted(running(), Goal::Absent, "")), ["DeleteReplicator"]);
    assert!(deleted(running(), Goal::Absent, RETAINED).is_in_sync());
    assert!(deleted(tagged(DELETION_POLICY, "retain"), Goal::Pruned, "").is_in_sync());
    assert_eq!(refusal(&deleted(running(), Goal::Absent, PROTECTED)).0, Cause::Guarded);
    for (key, value) in
        [(PROTECTION, "true"), (PROTECTION, "approval"), (DELETION_POLICY, "retain"), (HAND_OVER, "a/b c")]
    {
        assert_eq!(refusal(&deleted(tagged(key, value), Goal::Absent, "")).0, Cause::Guarded, "{key}");
    }
}

#[test]
fn guards_change_although_the_rest_is_refused() {
    let failed = |found| Observed { state: "FAILED".into(), ..found };
    assert_eq!(refusal(&planned(failed(running()), "", AS_IT_IS)).0, Cause::Broken);
    assert_eq!(calls(&planned(failed(tagged(PROTECTION, "true")), "", AS_IT_IS)), ["UntagResource"]);
    assert_eq!(calls(&planned(running(), PROTECTED, "include: [a], naming: IDENTICAL")), ["TagResource"]);
}
