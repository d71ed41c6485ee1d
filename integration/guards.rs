//! A guard outlives the edit that takes it off, and a repair brings back what was approved.

use crate::harness::*;

const LIFT: &str = "Take its guard off";

#[test]
fn one_edit_cannot_remove_an_approval_and_make_the_change_that_it_guarded() {
    let shorter = |one: Manifest| one.with_retention(1000);
    let writer = || reader("billing", "a").plus("acl", json!({"allow": ["write"], "topic": "a"}));
    let events = || topic("events").with_retention(9000);
    for (before, mut after) in [
        (vec![orders().asking("required")], vec![orders().with(VERSION, "3.9.x")]),
        (vec![orders().asking("always")], vec![orders().asking("required").with(VOLUME, 200)]),
        (vec![telemetry().asking("required")], vec![telemetry().with("version", "2.0.21")]),
        (vec![events().asking("required"), orders()], vec![shorter(events()), orders()]),
        (vec![events(), orders().asking("required")], vec![shorter(events()), orders()]),
        (vec![writer().asking("required"), with_logins()], vec![reader("billing", "a"), with_logins()]),
    ] {
        let aws = Aws::new();
        let mut first = before.clone();
        if first[0].0["metadata"]["annotations"]["brokerkeeper.dev/approval"] == "always" {
            first[0] = aws.approved("plan", &first[0]);
        }
        aws.sync(&first[..]).succeeds();
        aws.control(Control::ClearLog);
        aws.run("plan", &after[..]).says(LIFT).says("brokerkeeper.dev/approval");
        aws.run("sync --exit-when-held", &after[..]).exits(3).says("approved-plan=");
        // A broker's next revision is stored ahead, which changes nothing for its clients.
        assert!(aws.all_writes().iter().all(|write| write == "CreateSecret"), "{}", after[0].0);

        after[0] = after[0].clone().annotated(APPROVED, &aws.token("plan", &after[..]));
        aws.sync(&after[..]).succeeds();
        aws.assert_converged(&after[..]);
    }
}

#[test]
fn a_guard_that_goes_by_itself_is_shown_and_asks_for_nothing() {
    let aws = Aws::having(&orders().asking("required").protected());
    aws.run("plan", &orders()).says(LIFT).says("brokerkeeper.dev/approval").says("deletion-protection");
    aws.sync(&orders()).succeeds();
    aws.sync(&orders().with(VERSION, "3.9.x")).succeeds();
}

fn revision(aws: &Aws, manifest: &Manifest) -> Value {
    aws.plan(manifest)[0]["aws"]["currentVersion"].take()
}

#[test]
fn an_instance_that_dies_under_a_held_edit_comes_back_as_it_was() {
    let window = |one: Manifest| one.annotated(WINDOW, "Sat 02:00-03:00 UTC");
    for guarded in [telemetry().asking("required"), window(telemetry()), window(telemetry().with_volume())] {
        let aws = Aws::new();
        aws.set_clock(NOON);
        aws.sync(&guarded).succeeds();
        let (before, approved) = (aws.estate(), revision(&aws, &guarded));
        // No run sees the edit until the instance has left AWS's listings.
        aws.ec2(&format!("TerminateInstances&InstanceId.1={}", before.running[0]));
        (0..3).for_each(|_| aws.advance(HOUR));
        let edited = guarded.with("version", "2.0.21");
        aws.run("sync --exit-when-held", &edited).exits(3);
        aws.estate().assert_succeeds(&before);
        assert_eq!(revision(&aws, &edited), approved);
    }
}

#[test]
fn where_the_approved_revision_cannot_come_back_the_edit_still_needs_its_token() {
    let (guarded, edited) = (telemetry().asking("required"), telemetry().asking("required").with("version", "2.0.21"));
    let aws = Aws::having(&guarded);
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", aws.estate().running[0]));
    aws.inject(Fault::new("RunInstances", Effect::FailOperation { message: "no".into() }));
    aws.run("sync --exit-when-held", &edited).exits(3).says("approved-plan=");
    assert_eq!(aws.calls("RunInstances").len(), 1);
    aws.sync(&aws.approved("plan", &edited)).succeeds();
    aws.assert_converged(&edited);
}

fn kill(aws: &Aws) {
    aws.estate().running.iter().for_each(|id| drop(aws.ec2(&format!("TerminateInstances&InstanceId.1={id}"))));
}

#[test]
fn a_death_lets_neither_the_guard_nor_the_elastic_ip_go() {
    let guarded = telemetry().asking("required");
    for edited in [telemetry().with("ec2.instanceType", "t4g.large"), guarded.clone().with("ec2.elasticIP", false)] {
        let aws = Aws::having(&guarded);
        let (before, approved) = (aws.estate(), revision(&aws, &guarded));
        kill(&aws);
        aws.run("sync --exit-when-held", &edited).exits(3).says("approved-plan=");
        aws.estate().assert_succeeds(&before);
        assert_eq!(revision(&aws, &edited), approved);
        aws.sync(&aws.approved("plan", &edited)).succeeds();
    }
}

#[test]
fn a_typo_stops_no_repair_and_hides_no_outage() {
    let typo = |one: Manifest| one.plus("users", json!({"name": "new", "passwordFrom": {"secretsManager": "missing"}}));
    let guarded = telemetry().with_volume().asking("required");
    for refused in [typo(guarded.clone()), guarded.clone().with("ec2.subnetID", "subnet-b")] {
        let aws = Aws::having(&guarded);
        let before = aws.estate();
        aws.assert_refused(&refused, "spec.");
        aws.ec2(&format!("StopInstances&InstanceId.1={}", before.running[0]));
        aws.sync(&refused).exits(1);
        assert_eq!(aws.estate(), before);
        kill(&aws);
        aws.sync(&refused).exits(1);
        aws.estate().assert_succeeds(&before);
        aws.assert_converged(&guarded);
    }
    let aws = Aws::having(&telemetry());
    kill(&aws);
    aws.assert_refused(&telemetry().with("ec2.subnetID", "subnet-b"), "the broker has no instance that serves");
}

#[test]
fn a_principal_that_is_replaced_keeps_its_approval_for_the_loss_of_its_acls() {
    let aws = Aws::having(&[reader("billing", "a").asking("required"), with_logins()]);
    let mut edited = [reader("billing", "b").with_principal("User:other"), with_logins()];
    aws.run("sync --exit-when-held", &edited).exits(3).says("approved-plan=");
    assert_eq!(aws.calls("DeleteAcls").len(), 0);
    edited[0] = edited[0].clone().annotated(APPROVED, &aws.token("plan", &edited));
    aws.sync(&edited).succeeds();
}

#[test]
fn a_saved_plan_can_take_a_brokers_guard_off() {
    let aws = Aws::having(&telemetry().asking("required"));
    aws.run("plan --out plan.json", &telemetry()).succeeds();
    aws.run("sync --plan plan.json", &telemetry()).succeeds();
    assert_eq!(aws.writes(), ["DeleteTags", "DeleteSecret"]);
}
