//! A held or failing step blocks only what needs it, and nothing that disturbs clients gets past a hold.

use crate::harness::*;

fn with_secrets(names: &[&str]) -> Manifest {
    orders().secured_by("scram").with(SECRETS, names.iter().map(secret).collect::<Vec<_>>())
}

/// Returns once `sync` has nothing left but to wait for that.
fn sync_until(aws: &Aws, manifests: &(impl Input + ?Sized), wait: &str) {
    aws.start("sync", manifests).wait_for(&format!("waiting for {wait}"));
}

#[test]
fn a_paused_resource_is_neither_changed_nor_deleted() {
    let (aws, paused) =
        (Aws::having(&orders()), orders().with(BROKERS, 6).annotated("brokerkeeper.dev/paused", "true"));
    aws.run("sync --no-wait", &paused).exits(3).says("brokerkeeper.dev/paused to be removed");
    aws.run("delete --yes --no-wait", &paused).exits(3);
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn the_disk_grows_ahead_of_an_unapproved_removal_of_a_secret() {
    let aws = Aws::having(&with_secrets(&["old"]).asking("required"));
    sync_until(&aws, &with_secrets(&[]).with(VOLUME, 200).asking("required"), "approval");
    assert_eq!(aws.writes(), ["UpdateBrokerStorage"]);
}

#[test]
fn the_disk_grows_despite_a_secret_that_does_not_exist_and_the_old_secret_stays() {
    let aws = Aws::having(&with_secrets(&["old"]));
    aws.control(Control::Remove { id: secret("missing") });
    aws.sync(&with_secrets(&["missing"]).with(VOLUME, 200)).exits(1).says("AmazonMSK_missing");
    assert_eq!(aws.writes(), ["BatchAssociateScramSecret", "UpdateBrokerStorage"]);
}

#[test]
fn brokers_are_added_ahead_of_an_unapproved_upgrade() {
    let aws = Aws::having(&orders().asking("required"));
    let edit = orders().with(VERSION, "3.9.x").with(BROKERS, 6).asking("required");
    let approved = aws.approved("plan", &edit);
    sync_until(&aws, &edit, "approval");
    assert_eq!(aws.writes(), ["UpdateBrokerCount"]);
    aws.run("sync --timeout 30s", &approved).succeeds();
}

#[test]
fn a_denied_step_does_not_hold_the_others() {
    let aws = Aws::having(&orders());
    aws.inject(Fault::new("UpdateBrokerType", Effect::Deny).sometimes(100));
    aws.sync(&orders().with(TYPE, "kafka.m5.xlarge").with(BROKERS, 6)).exits(1).says("kafka:UpdateBrokerType");
    assert_eq!(aws.writes(), ["UpdateBrokerType 403", "UpdateBrokerCount"]);
}

#[test]
fn a_dead_instance_is_replaced_while_the_removal_of_ingress_awaits_approval() {
    let aws = Aws::having(&telemetry());
    let before = aws.estate();
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", before.running[0]));
    sync_until(&aws, &telemetry().with("ec2.ingress", json!([])).asking("required"), "approval");
    aws.estate().assert_succeeds(&before);
    assert!(aws.calls("RevokeSecurityGroupIngress").is_empty());
}

#[test]
fn a_launch_at_the_end_of_the_window_leaves_the_handover_to_the_next_window() {
    for broker in [telemetry(), telemetry().with_volume()] {
        let aws = Aws::having(&broker);
        let (before, edit) = (aws.estate(), broker.with("version", "2.0.21").annotated(WINDOW, "Sat 02:00-06:00 UTC"));
        aws.set_clock("2030-01-05T05:58:00Z");
        aws.slow_down();
        aws.run("sync --no-wait", &edit).exits(3);
        aws.speed_up();
        aws.set_clock("2030-01-07T12:00:00Z");
        // Until then the old instance serves, and is mended.
        aws.ec2(&format!(
            "DisassociateAddress&AssociationId={}",
            elements(&aws.ec2("DescribeAddresses"), "associationId")[0]
        ));
        sync_until(&aws, &edit, "the maintenance window");
        let waiting = aws.estate();
        assert_eq!((waiting.running.len(), &waiting.address_holders), (2, &before.running));
        assert!(aws.calls("StopInstances").is_empty() && aws.calls("AssignPrivateIpAddresses").is_empty());
        aws.set_clock("2030-01-12T02:01:00Z");
        aws.sync(&edit).succeeds();
        aws.estate().assert_succeeds(&before);
    }
}

#[test]
fn the_connection_of_a_cluster_that_cannot_be_deleted_stays() {
    let guarded = shared_orders().annotated("brokerkeeper.dev/deletion-protection", "true");
    let aws = Aws::having(&[guarded.clone(), connection("clients"), cluster("kept")]);
    aws.run("delete --yes", &[connection("clients"), guarded])
        .exits(1)
        .says("protected")
        .says("nothing of this delete starts");
    aws.run("sync --prune --owner default --max-deletes 2", &cluster("kept")).exits(1).says("protected");
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn no_connection_is_made_to_a_cluster_whose_manifest_is_refused() {
    let aws = Aws::having(&shared_orders());
    aws.run("sync --owner other", &[shared_orders(), connection("clients")]).exits(1).says("that resource is refused");
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn an_edit_is_applied_after_an_operation_that_had_no_effect() {
    let aws = Aws::having(&orders());
    aws.inject(Fault::new("UpdateBrokerCount", Effect::IgnoreUpdate));
    let daemon = aws.daemon("", &orders().with(BROKERS, 6));
    wait_until("the end of the operation", || {
        daemon.status()["resources"][0]["waiting"]["for"] == "AWS to show the change"
    });
    aws.advance(HOUR);
    daemon.wait_for_states(&["failed"]);
    aws.declare(&orders().with(BROKERS, 6).with(VOLUME, 200));
    daemon.wait_for_states(&["in-sync"]);
    assert_eq!(aws.writes(), ["UpdateBrokerCount", "UpdateBrokerStorage", "UpdateBrokerCount"]);
}

#[test]
fn a_revert_within_the_read_lag_is_not_in_sync() {
    let aws = Aws::having(&orders());
    aws.control(Control::SetReadLag { millis: 600_000 });
    aws.slow_down();
    aws.run("sync --no-wait", &orders().with(BROKERS, 6)).exits(3);
    aws.run("sync --no-wait", &orders()).exits(3).says("waiting for the operation");

    aws.inject(Fault::new("ListClusterOperations", Effect::Deny));
    aws.sync(&orders()).succeeds().says("notice: An update that has only just begun would not show.");
}

#[test]
fn a_revert_waits_until_the_write_that_it_undoes_has_shown() {
    let aws = Aws::having(&telemetry());
    aws.control(Control::SetReadLag { millis: 100_000 });
    let daemon = aws.daemon("", &telemetry().plus("ec2.ingress", json!({"cidr": "0.0.0.0/0"})));
    aws.wait_for_call("AuthorizeSecurityGroupIngress");
    aws.declare(&telemetry());
    wait_until("the reload", || daemon.logged("manifests loaded").len() == 2);
    let polls = aws.calls("DescribeInstances").len();
    wait_until("three polls", || aws.calls("DescribeInstances").len() >= polls + 3);
    assert_eq!(daemon.status()["resources"][0]["state"], "waiting");
    aws.advance(100);
    aws.wait_for_call("RevokeSecurityGroupIngress");
}
