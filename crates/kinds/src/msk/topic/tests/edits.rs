//! The rules for everyday edits of a topic.

use super::*;

const NOTHING: [&str; 0] = [];

#[test]
fn a_missing_topic_is_created_unless_its_manifest_only_watches_or_its_name_collides() {
    assert_eq!(calls(&missing().plan("", "")), ["CreateTopic"]);
    assert_eq!(refusal(&missing().plan(READ_ONLY, "")).0, Cause::Invalid);
    let beside_another = Actual { colliding: Some("ev_ents".into()), ..missing() };
    assert_eq!(refusal(&beside_another.plan("", "name: ev.ents")), (Cause::Invalid, "spec.name"));
}

#[test]
fn another_spelling_of_a_config_is_no_change() {
    let actual = ours(&[("retention.ms", "5000"), ("cleanup.policy", "compact,delete")]);
    assert!(actual.plan("", "configs: {retention.ms: ' 05000', cleanup.policy: 'delete, compact'}").is_in_sync());
}

#[test]
fn partitions_only_grow() {
    let grown = ours(&[]).plan("", "partitions: 4");
    assert_eq!((calls(&grown), effects(&grown)), (vec!["UpdateTopic".into()], vec!["reorders-keys", "irreversible"]));
    assert_eq!(refusal(&ours(&[]).plan("", "partitions: 2")), (Cause::Immutable, "spec.partitions"));
}

#[test]
fn a_shorter_retention_is_a_step_of_its_own_and_holds_no_other_change_back() {
    let edit = |annotations| {
        ours(&[("retention.ms", "-1")]).plan(annotations, "configs: {retention.ms: 1000, segment.ms: 1000}")
    };
    assert_eq!(calls(&edit("")), ["UpdateTopic", "UpdateTopic"]);
    let held = edit(WINDOW);
    assert_eq!(calls(&held), ["UpdateTopic", "UpdateTopic [window]"]);
    assert_eq!(Vec::from_iter(held.steps.iter().map(|step| step.impact)), [Impact::None, Impact::DataLoss]);
    assert_eq!(
        calls(&ours(&[("retention.ms", "1000")]).plan(WINDOW, "configs: {retention.ms: 2000}")),
        ["UpdateTopic"]
    );
}

#[test]
fn a_loss_that_the_edit_does_not_spell_out_needs_a_token() {
    let removed = ours(&[("retention.ms", "-1")]).plan("", "");
    assert_eq!(calls(&removed), ["UpdateTopic [approval]"]);
    assert!(effects(&removed).contains(&"inherits-retention"));
    let starts_to_delete = ours(&[("cleanup.policy", "compact")]).plan("", "configs: {cleanup.policy: delete}");
    assert_eq!(calls(&starts_to_delete), ["UpdateTopic [approval]"]);
}

#[test]
fn a_config_that_somebody_else_set_stays() {
    let theirs = ours(&[("retention.ms", "-1")]).on_record(|entry| Entry { configs: [].into(), ..entry });
    assert!(theirs.plan("", "").is_in_sync());
}

#[test]
fn a_topic_with_no_owner_is_taken_if_it_matches_and_otherwise_needs_adopting() {
    let unowned = || Actual { entry: None, ..ours(&[]) };
    assert_eq!(calls(&unowned().plan("", "")), ["PutParameter"]);
    assert_eq!(refusal(&unowned().plan("", "partitions: 4")).0, Cause::NotOurs);
    assert_eq!(calls(&unowned().plan(ADOPTING, "partitions: 4")), ["PutParameter", "UpdateTopic"]);
    assert_eq!(refusal(&unowned().plan_for(Goal::Absent, DELETABLE, "partitions: 4")).0, Cause::NotOurs);
}

#[test]
fn another_owners_or_manifests_topic_is_neither_changed_nor_deleted() {
    for (owner, name) in [("them", "events"), ("us", "other")] {
        let theirs = || Actual { entry: Some(entry_of(owner, name)), ..ours(&[]) };
        assert_eq!(refusal(&theirs().plan(ADOPTING, "")).0, Cause::NotOurs);
        assert_eq!(refusal(&theirs().plan_for(Goal::Absent, DELETABLE, "")).0, Cause::NotOurs);
        assert!(theirs().plan(READ_ONLY, "").is_in_sync());
    }
}

#[test]
fn a_topic_is_deleted_only_if_its_manifest_says_so_and_no_stored_guard_forbids_it() {
    assert_eq!(calls(&ours(&[]).deletable().plan_for(Goal::Absent, DELETABLE, "")), ["DeleteTopic"]);
    assert_eq!(calls(&ours(&[]).plan_for(Goal::Absent, "", "")), ["PutParameter"]);
    let protected =
        ours(&[]).deletable().on_record(|entry| Entry { deletion_protection: Some("true".into()), ..entry });
    assert_eq!(refusal(&protected.plan_for(Goal::Absent, DELETABLE, "")).0, Cause::Guarded);
}

#[test]
fn a_prune_deletes_nothing_whose_entry_is_lost() {
    assert_eq!(calls(&Actual { entry: None, ..ours(&[]) }.plan_for(Goal::Pruned, DELETABLE, "")), NOTHING);
}

#[test]
fn a_guard_is_stored_although_the_rest_of_its_edit_is_refused() {
    let plan = ours(&[]).plan(PROTECTED, "partitions: 1");
    assert_eq!((calls(&plan), plan.has_refusal_to_come), (vec!["PutParameter".into()], true));
}

#[test]
fn an_approval_that_an_edit_removes_still_holds_for_that_edit() {
    let guarded =
        ours(&[("retention.ms", "-1")]).on_record(|entry| Entry { approval: Some("required".into()), ..entry });
    assert_eq!(
        calls(&guarded.plan("", "configs: {retention.ms: 1}")),
        ["PutParameter [approval]", "UpdateTopic [approval]"]
    );
}

#[test]
fn a_write_waits_for_a_busy_cluster_unless_it_is_urgent() {
    let busy = || Actual { state: "UPDATING", ..ours(&[]) };
    assert_eq!(calls(&busy().plan("", "partitions: 4")), ["UpdateTopic [pending]"]);
    assert_eq!(
        calls(&busy().plan("brokerkeeper.dev/urgent: incident 7", "partitions: 4")),
        ["PutParameter", "UpdateTopic"]
    );
}

#[test]
fn without_a_route_an_update_is_announced_and_never_drops_a_config() {
    let set = || ours(&[("segment.ms", "1000")]).without_route();
    assert_eq!(calls(&set().plan("", "configs: {segment.ms: 2000}")), ["PutParameter", "UpdateTopic [pending]"]);
    assert_eq!(refusal(&set().plan("", "")), (Cause::Invalid, "spec.configs.segment.ms"));
    let theirs = set().on_record(|entry| Entry { configs: [].into(), ..entry });
    assert_eq!(refusal(&theirs.plan("", "configs: {flush.ms: 1}")), (Cause::Invalid, "spec.configs"));
}

#[test]
fn without_a_route_nothing_is_planned_until_the_last_write_must_have_shown() {
    let after = |seconds: i64| {
        let write_by_aws =
            Some(WriteByAws { aim: "another".into(), at: jiff::Timestamp::from_second(-seconds).unwrap() });
        ours(&[]).without_route().on_record(|entry| Entry { write_by_aws, ..entry }).plan("", "")
    };
    assert!(after(74).busy.is_some() && after(75).is_in_sync());
}
