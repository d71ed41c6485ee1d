//! A run is cut short, and the next one is asked for something else. A denied call does the cutting.

use crate::harness::*;

fn cut_short(aws: &Aws, before: &str, command: &str, manifests: &(impl Input + ?Sized)) {
    aws.inject(Fault::new(before, Effect::Deny));
    aws.run(command, manifests).exits(1).says(before);
}

#[test]
fn a_broker_that_is_deleted_during_its_first_check_can_be_declared_again() {
    let aws = Aws::new();
    cut_short(&aws, "GetConsoleOutput", "sync", &telemetry());
    cut_short(&aws, "DeleteSecret", "delete --yes", &telemetry());
    cut_short(&aws, "GetConsoleOutput", "sync", &telemetry());
    aws.run("delete --yes", &telemetry()).succeeds();
    aws.sync(&telemetry()).succeeds();
    assert_eq!(aws.estate().running.len(), 1);
}

#[test]
fn a_broker_whose_delete_is_cut_short_gets_a_volume_again() {
    let (aws, disposable) = (Aws::new(), telemetry().with_volume().with("ec2.dataVolume.retain", false));
    cut_short(&aws, "RunInstances", "sync", &disposable);
    cut_short(&aws, "DeleteSecurityGroup", "delete --yes", &disposable);
    aws.sync(&disposable.with("ec2.dataVolume.size", 500)).succeeds();
    assert_eq!(aws.estate().volume_holders.len(), 1);
}

#[test]
fn prune_finds_a_broker_of_which_only_a_part_was_made() {
    let aws = Aws::having(&orders());
    for before in ["CreateSecurityGroup", "CreateSecret", "RunInstances"] {
        cut_short(&aws, before, "sync", &telemetry());
        aws.run("sync --prune --owner default", &orders()).succeeds();
        let left = aws.simulator.inventory().into_iter().filter(|item| item.state != "deleted");
        assert_eq!(left.map(|item| item.kind).collect::<Vec<_>>(), ["cluster"], "cut short before {before}");
    }
}

#[test]
fn a_secret_that_is_listed_late_goes_with_the_next_prune() {
    let aws = Aws::having(&orders());
    cut_short(&aws, "RunInstances", "sync", &telemetry().with("ec2.elasticIP", false));
    aws.ec2(&format!("DeleteSecurityGroup&GroupId={}", aws.calls("AuthorizeSecurityGroupIngress")[0].resource));
    aws.run("sync --prune --owner default", &orders()).succeeds();
    assert_eq!(aws.calls("DeleteSecret").len(), aws.calls("CreateSecret").len());
}

#[test]
fn the_instance_that_still_has_the_elastic_ip_outlives_a_second_edit() {
    let aws = Aws::having(&telemetry());
    cut_short(&aws, "AssociateAddress", "sync", &telemetry().with("version", "2.0.21"));
    aws.control(Control::ClearLog);
    aws.sync(&telemetry().with("version", "2.0.22")).succeeds();
    assert_eq!(aws.writes()[..4], ["AssociateAddress", "TerminateInstances", "CreateSecret", "RunInstances"]);
}

#[test]
fn a_revision_that_was_displaced_under_lagging_reads_has_not_failed() {
    let aws = Aws::having(&telemetry());
    let (first, second) = (telemetry().with("version", "2.0.21"), telemetry().with("version", "2.0.22"));
    aws.control(Control::SetReadLag { millis: 60_000 });
    for edit in [&first, &second] {
        aws.run("sync --no-wait", edit).exits(3);
    }
    aws.control(Control::SetReadLag { millis: 0 });
    aws.advance(60);
    cut_short(&aws, "CreateTags", "sync", &second);
    assert_eq!(aws.calls("TerminateInstances").len(), 1);
    aws.sync(&first).succeeds();
}

#[test]
fn a_second_growth_waits_for_ec2_and_holds_back_nothing() {
    let sized = |size: u32| telemetry().with_volume().with("ec2.dataVolume.size", size);
    let aws = Aws::having(&sized(10));
    aws.sync(&sized(20)).succeeds();
    aws.slow_down();
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", aws.estate().running[0]));
    let mut sync = aws.start("sync", &sized(30));
    sync.wait_for("to boot");
    assert_eq!(aws.calls("ModifyVolume").iter().map(label).collect::<Vec<_>>(), ["ModifyVolume", "ModifyVolume 400"]);
    aws.speed_up();
    sync.finish().succeeds();
    assert_eq!(elements(&aws.ec2("DescribeVolumes"), "size"), ["30"]);
}

#[test]
fn a_delete_finds_a_create_that_the_listing_does_not_show_yet() {
    let aws = Aws::with_timing(|timing| timing.read_lag = std::time::Duration::from_secs(60));
    aws.run("sync --no-wait", &orders()).exits(3);
    // The second listing fails until the lag is over.
    aws.inject(Fault::new("ListClustersV2", Effect::ServerError).skip(1).times(u32::MAX));
    let mut delete = aws.start("delete --yes", &orders());
    delete.wait_for("a second look");
    aws.control(Control::SetReadLag { millis: 0 });
    aws.advance(60);
    aws.control(Control::ClearFaults);
    delete.finish().succeeds();
    assert_eq!(aws.writes(), ["CreateClusterV2", "DeleteCluster"]);
}
