//! The rules for everyday edits of a user.

use super::*;

#[test]
fn a_new_user_gets_its_secret_then_its_login_and_then_its_acls() {
    let plan = Actual::default().plan("", &[SCRAM, READS_EVENTS]);
    assert_eq!(calls(&plan), ["CreateSecret", "BatchAssociateScramSecret", "CreateAcls"]);
    assert!(scram_user_of("us").plan("", &[SCRAM]).is_in_sync());
}

#[test]
fn a_login_that_the_cluster_lacks_is_refused() {
    let only_iam =
        Actual { cluster_edits: vec![("scram: {enabled: true}", "scram: {enabled: false}")], ..Actual::default() };
    assert_eq!(refusal(&only_iam.plan("", &[SCRAM])), (Cause::Invalid, "spec.scram"));
}

#[test]
fn a_rotation_is_a_disconnect_and_the_key_cannot_change() {
    let rotated = scram_user_of("us").plan("brokerkeeper.dev/rotate-password: again", &[SCRAM]);
    assert_eq!((calls(&rotated), rotated.steps[0].impact), (vec!["PutSecretValue".into()], Impact::Disconnect));
    let rekeyed = scram_user_of("us").plan("", &["scram: {kmsKeyID: key-2}"]);
    assert_eq!(refusal(&rekeyed), (Cause::Immutable, "spec.scram.kmsKeyID"));
}

#[test]
fn a_changed_rule_is_granted_before_the_old_one_is_revoked() {
    let plan = principal_reading("old").plan(WINDOW, &[PRINCIPAL, READS_EVENTS]);
    assert_eq!(calls(&plan), ["CreateAcls", "DeleteAcls"]);
    assert_eq!(Vec::from_iter(plan.steps.iter().map(|step| step.gating.revokes)), [false, true]);
    assert!(effects(&plan).contains(&"stays-closed"));
    assert!(principal_reading("events").plan("", &[PRINCIPAL, READS_EVENTS]).is_in_sync());
}

#[test]
fn a_first_acl_needs_a_token_only_if_another_login_could_be_using_the_topic() {
    let first_acl = |topics, attached, acls| {
        let actual = Actual { topics, attached, acls, entry: Some(entry_of("us", "billing")), ..Actual::default() };
        calls(&actual.plan("", &[PRINCIPAL, READS_EVENTS]))
    };
    assert_eq!(first_acl(vec!["events"], vec!["shipping"], Acls::new()), ["CreateAcls [approval]"]);
    assert_eq!(first_acl(vec!["other"], vec!["shipping"], Acls::new()), ["CreateAcls"]);
    assert_eq!(first_acl(vec!["events"], vec!["billing"], Acls::new()), ["CreateAcls"]);
    let closed_already = [("User:shipping".to_owned(), reading("events"))].into();
    assert_eq!(first_acl(vec!["events"], vec!["shipping"], closed_already), ["CreateAcls"]);
}

#[test]
fn a_principal_with_no_owner_is_taken_if_it_matches_and_otherwise_needs_adopting() {
    let unowned = |topic| Actual { entry: None, ..principal_reading(topic) };
    assert_eq!(calls(&unowned("events").plan("", &[PRINCIPAL, READS_EVENTS])), ["PutParameter"]);
    assert_eq!(refusal(&unowned("old").plan("", &[PRINCIPAL, READS_EVENTS])).0, Cause::NotOurs);
    assert_eq!(calls(&unowned("old").plan(ADOPTING, &[PRINCIPAL])), ["PutParameter", "DeleteAcls"]);
    assert_eq!(refusal(&unowned("events").plan("", &[SCRAM, READS_EVENTS])), (Cause::NotOurs, "spec.name"));
}

#[test]
fn another_owners_user_is_neither_changed_nor_deleted_in_either_form() {
    for (goal, form) in [(Goal::Present, SCRAM), (Goal::Absent, SCRAM), (Goal::Present, PRINCIPAL)] {
        assert_eq!(refusal(&scram_user_of("them").plan_for(goal, ADOPTING, &[form])).0, Cause::NotOurs);
    }
}

#[test]
fn a_delete_revokes_then_detaches_and_deletes_the_secret_last() {
    let user = || Actual { acls: principal_reading("events").acls, ..scram_user_of("us") };
    let deleted = |annotations| user().plan_for(Goal::Absent, annotations, &[SCRAM, READS_EVENTS]);
    assert_eq!(calls(&deleted("")), ["DeleteAcls", "BatchDisassociateScramSecret", "DeleteSecret"]);
    assert!(deleted(RETAINED).is_in_sync());
    assert_eq!(refusal(&deleted(PROTECTED)).0, Cause::Guarded);
}

#[test]
fn a_prune_revokes_nothing_whose_entry_is_lost() {
    assert_eq!(calls(&principal_reading("events").plan_for(Goal::Pruned, "", &[PRINCIPAL])), ["DeleteAcls"]);
    let lost = Actual { entry: None, ..principal_reading("events") };
    assert!(lost.plan_for(Goal::Pruned, "", &[PRINCIPAL]).is_in_sync());
}

#[test]
fn without_iam_no_acl_may_lock_brokerkeeper_out() {
    let rule = "acl: [{allow: [describe], cluster: true}]";
    let only_scram =
        Actual { cluster_edits: vec![("iam: {enabled: true}", "iam: {enabled: false}")], ..Actual::default() };
    assert_eq!(refusal(&only_scram.plan("", &[PRINCIPAL, rule])), (Cause::Invalid, "spec.acl"));
    assert_eq!(calls(&Actual::default().plan("", &[PRINCIPAL, rule])), ["CreateAcls"]);
}
