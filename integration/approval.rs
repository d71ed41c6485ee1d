//! What a token approves, and that it stays the same from `plan` to `sync`.

use crate::harness::*;

fn larger(manifest: Manifest) -> Manifest {
    manifest.with(TYPE, "kafka.m5.xlarge").asking("required")
}

#[track_caller]
fn assert_waits(aws: &Aws, command: &str, manifests: &(impl Input + ?Sized)) {
    // A new approval is stored at once.
    let writes = || Vec::from_iter(aws.writes().into_iter().filter(|write| write != "TagResource"));
    let before = writes();
    aws.run(&format!("{command} --no-wait"), manifests).exits(3).says("waiting for approval");
    assert_eq!(writes(), before);
}

#[test]
fn an_approval_covers_the_plan_that_asked_for_it_and_no_other() {
    let aws = Aws::having(&orders().asking("required"));
    let edit = larger(orders().with(VOLUME, 200).with(VERSION, "3.9.x"));
    let approved = aws.approved("plan", &edit);
    aws.sync(&approved).succeeds();
    assert_eq!(aws.writes(), ["UpdateBrokerStorage", "UpdateBrokerType", "UpdateClusterKafkaVersion"]);
    assert_waits(&aws, "sync", &approved.with(TYPE, "kafka.m5.2xlarge"));
}

#[test]
fn the_token_of_test_does_not_approve_production() {
    let in_account =
        |account: &str| orders().annotated("brokerkeeper.dev/role-arn", &format!("arn:aws:iam::{account}:role/keeper"));
    let aws = Aws::having(&[cluster("test"), cluster("production")]);
    for (test, production) in
        [(cluster("test"), cluster("production")), (in_account("111122223333"), in_account("444455556666"))]
    {
        [&test, &production].into_iter().for_each(|manifest| drop(aws.sync(manifest).succeeds()));
        let token = aws.token("plan", &larger(test));
        assert_waits(&aws, "sync", &larger(production).annotated(APPROVED, &token));
    }
}

#[test]
fn a_token_is_for_a_configurations_properties_and_not_its_revision_number() {
    let (tuning, follower) = (
        |hours: u32| configuration("tuning", &format!("log.retention.hours={hours}")),
        orders().annotated(FOLLOWS, "tuning").asking("required"),
    );
    let aws = Aws::having(&[tuning(168), follower.clone()]);
    let approved = follower.clone().annotated(APPROVED, &aws.token("plan", &[follower, tuning(336)]));
    aws.run("sync --no-wait", &[tuning(1), approved.clone()]).exits(3).says("waiting for approval");
    assert_eq!(aws.writes(), ["UpdateConfiguration"]);
    aws.sync(&[tuning(336), approved]).succeeds();
    assert_eq!(aws.writes()[1..], ["UpdateConfiguration", "UpdateClusterConfiguration"]);
}

#[test]
fn a_used_token_does_not_approve_the_same_change_again() {
    let aws = Aws::having(&orders().with(BROKERS, 9));
    let approved = aws.approved("plan", &orders().asking("required"));
    aws.sync(&approved).succeeds();
    aws.sync(&approved.clone().with(BROKERS, 6)).succeeds();
    assert_waits(&aws, "sync", &approved);
}

#[test]
fn a_token_is_the_same_while_an_earlier_step_runs() {
    let aws = Aws::having(&orders());
    aws.sync(&orders().with(TYPE, "kafka.m5.2xlarge")).succeeds();
    let edit = larger(orders().with(VOLUME, 200));
    let token = aws.token("plan", &edit);
    aws.slow_down();
    aws.run("sync --no-wait", &edit).exits(3);
    assert_eq!(aws.token("plan", &edit), token);
}

#[test]
fn a_token_of_the_first_release_no_longer_approves_and_the_wait_says_so() {
    let aws = Aws::having(&orders().asking("required"));
    aws.run("sync --no-wait", &larger(orders()).annotated(APPROVED, "plan-ae1af90b")).exits(3);
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn the_token_that_plan_prints_for_an_upgrade_with_a_new_user_carries_the_whole_rollout() {
    for broker in [telemetry(), telemetry().with_volume()] {
        let aws = Aws::having(&broker);
        let edit = broker.with_user("dashboard").with("version", "2.0.21").asking("required");
        let (planned, approved) = (aws.plan(&edit).remove(0), aws.approved("plan", &edit));
        aws.inject(Fault::new("DescribeInstanceAttribute", Effect::Deny).sometimes(100));
        let synced = aws.run("sync -o json --timeout 30s", &approved).succeeds().reports().remove(0);
        assert_eq!(keys(&synced["done"]), keys(&planned["steps"]));
    }
}

fn keys(steps: &Value) -> Vec<&str> {
    let of_the_rollout =
        steps.as_array().unwrap().iter().filter(|step| !step["changes"].to_string().contains("last-good"));
    of_the_rollout.map(|step| step["key"].as_str().unwrap()).collect()
}

#[test]
fn with_always_one_approval_creates_and_another_deletes_each_kind() {
    let fleet = [
        configuration("tuning", "num.partitions=3"),
        shared_orders().annotated(FOLLOWS, "tuning").with("policy", policy("111122223333")),
        connection("clients"),
        serverless("events"),
        telemetry().with_volume().with("ec2.dataVolume.retain", false),
    ];
    let (aws, fleet) = (Aws::new(), fleet.map(|manifest| manifest.asking("always")));
    let approve = |command: &str| {
        let reports = aws.run(&format!("{command} -o json"), &fleet).reports();
        fleet
            .iter()
            .zip(&reports)
            .map(|(manifest, report)| manifest.clone().annotated(APPROVED, &token_in(report)))
            .collect::<Vec<_>>()
    };
    assert_waits(&aws, "sync", &fleet);
    let created = approve("plan");
    aws.run("sync --timeout 60s", &created[..]).succeeds();
    assert_waits(&aws, "delete --yes", &created[..]);
    aws.run("delete --yes --timeout 60s", &approve("delete")[..]).succeeds();
    assert!(aws.simulator.inventory().iter().all(|item| ["deleted", "terminated"].contains(&item.state.as_str())));
}

#[test]
fn with_always_tags_and_repairs_go_ahead_and_added_capacity_does_not() {
    let aws = Aws::having(&[orders(), telemetry()]);
    let before = aws.estate();
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", before.running[0]));
    aws.sync(&[orders().with("tags.team", "checkout").asking("always"), telemetry().asking("always")]).succeeds();
    aws.estate().assert_succeeds(&before);
    assert_waits(&aws, "sync", &orders().with("tags.team", "checkout").with(BROKERS, 6).asking("always"));
}

#[test]
fn removing_the_manifest_is_no_way_around_always() {
    let aws = Aws::having(&[orders(), cluster("guarded")]);
    aws.sync(&cluster("guarded").asking("always")).succeeds();
    aws.control(Control::ClearLog);
    aws.run("sync --prune --owner default", &orders()).exits(1).says("brokerkeeper.dev/approval");
    aws.run("delete --yes", &cluster("guarded")).exits(1).says("brokerkeeper.dev/approval");
    aws.run("plan --exit-code", aws.run_alone("import").stdout.as_str()).succeeds();
    assert_eq!(aws.writes(), [""; 0]);
}
