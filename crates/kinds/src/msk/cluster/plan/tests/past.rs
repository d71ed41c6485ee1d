//! What a cluster's past operations mean for its plan: estimates, failures and retries.

use brokerkeeper_core::plan::{self, Change, Key};

use super::*;
use crate::msk::cluster::model::observation::PastOperation;

fn past(changes: &[Operation], started: i64, seconds: Option<i64>) -> PastOperation {
    let record = plan::Operation {
        arn: format!("arn:{started}"),
        r#type: "UPDATE".into(),
        state: String::new(),
        started: Some(at(started)),
        ended: seconds.map(|seconds| at(started + seconds)),
        error: None,
        changes: Vec::new(),
        steps: Vec::new(),
    };
    PastOperation {
        record,
        changes: changes.to_vec(),
        has_completed: seconds.is_some(),
        brokers_before: None,
        failed_to_reach: None,
    }
}

fn failure(edits: &[Edit]) -> PastOperation {
    let mut failed = past(&[Operation::InstanceType], -900, Some(60));
    (failed.has_completed, failed.record.error) = (false, Some("No capacity.".into()));
    PastOperation {
        failed_to_reach: observed("orders", &text_of("", edits)).settings().cloned().map(Box::new),
        ..failed
    }
}

fn after<const N: usize>(newest_first: [PastOperation; N]) -> Actual {
    orders().seen(|seen| seen.operations = newest_first.into())
}

#[test]
fn estimates_come_from_like_operations_and_scale_with_the_brokers() {
    use Operation::{AddBrokers, Configuration, InstanceType, KafkaVersion, Volumes};
    let grown = || PastOperation { brokers_before: Some(3), ..past(&[AddBrokers], -2000, Some(500)) };
    let running =
        |operation| after([operation]).in_state("UPDATING").found(|found| found.operation = Some("arn:0".into()));
    let mut migration = past(&[KafkaVersion], -60, None);
    migration.record.changes = vec![Change::new("kafkaVersion", "3.9.x", "3.9.x.kraft")];
    migration.record.steps = vec![plan::OperationStep { name: "START".into(), status: "DONE".into() }];
    assert_plans! {
        "a restart of half as many brokers" => after([grown(), past(&[InstanceType], -9000, Some(1000))]).plan("", &[LARGER, MORE_BROKERS]),
        "an upgrade with a configuration" => after([past(&[Configuration, KafkaVersion], -9000, Some(1000))]).plan("", &[UPGRADE]),
        "a running growth" => running(past(&[Volumes], -60, None)).plan("", &[MORE_DISK]),
        "a running operation of an unknown sort" => running(past(&[], -60, None)).plan("", &[]),
        "a running migration" => running(migration).plan("", &[]),
        "an operation that is not listed yet" => running(past(&[Volumes], -60, Some(1))).plan("", &[]),
        "an operation that the description does not show yet" => orders().seen(|seen| seen.running_operation = Some("arn:0".into())).plan("", &[MORE_DISK]),
        "an operation that has ended" => orders().found(|found| found.operation = Some("arn:0".into())).plan("", &[]),
        "being created" => orders().in_state("CREATING").found(|found| found.created = Some(at(-60))).plan("", &[]),
        "healing" => orders().in_state("HEALING").plan("", &[]),
    }
}

#[test]
fn a_failed_operation_counts_until_a_retry_or_a_like_success() {
    let retry = "brokerkeeper.dev/retry: again";
    let value = Run::sync().with(&text_of(retry, &[]), |cluster: &Cluster, _| cluster.header().retry.unwrap());
    let failed = || after([failure(&[LARGER]), past(&[Operation::Volumes], -5000, Some(1))]);
    let recorded_after = |arn: &str| failed().tagged("retried", &format!("{value} {}", Key::of(arn)));
    assert_plans! {
        "the same change" => failed().plan("", &[LARGER]),
        "another value" => failed().plan("", &[SMALLER]),
        "a part of what failed" => after([failure(&[LARGER, MORE_DISK])]).plan("", &[LARGER]),
        "a like one has succeeded since" => after([past(&[Operation::InstanceType], -100, Some(1)), failure(&[LARGER])]).plan("", &[LARGER]),
        "refused meanwhile" => failed().plan("", &[("subnet-c", "subnet-d")]),
        "a new retry" => failed().tagged("retried", "old -").plan(retry, &[LARGER]),
        "a retry that is recorded" => recorded_after("arn:-900").plan(retry, &[LARGER]),
        "a retry from before the failure" => recorded_after("arn:-5000").plan(retry, &[LARGER]),
        "a retry with no room" => failed().with_room_for(0).plan(retry, &[LARGER]),
        "a retry of a read-only manifest" => failed().plan(&format!("{retry}, {READ_ONLY}"), &[]),
    }
}

#[test]
fn a_listing_shows_a_change_by_its_version_state_tags_or_revision() {
    let edits: [fn(&mut Observed); 3] =
        [|found| found.version = None, |found| found.state.clear(), |found| found.tags = tags_of("a", "b")];
    let running = |arn: &str, number: i64| {
        cluster("orders", &[(SPEC, &format!("+configurationInfo: {{arn: '{arn}', revision: {number}}}"))])
    };
    for edit in edits {
        let mut found = running(TUNING, 2);
        edit(&mut found);
        assert!(found.has_changed_since(&running(TUNING, 2)));
    }
    assert!(!running(TUNING, 2).has_changed_since(&running(TUNING, 2)));
    let is_after = |found: Observed| found.runs_after(&Revision::at(TUNING, 2));
    assert_eq!(
        [running(TUNING, 3), running(TUNING, 2), running(&TUNING.replace("tuning", "other"), 3)].map(is_after),
        [true, false, false]
    );
}
