//! Changes to a broker that replace nothing, and repairs.

use crate::harness::*;

#[test]
fn ingress_tags_and_the_volume_change_in_place() {
    let aws = Aws::having(&telemetry().with_volume());
    let edited = telemetry().with("ec2.dataVolume.size", 20).with("ec2.ingress", json!([{"cidr": "198.51.100.0/24"}]));
    aws.sync(&edited).succeeds();
    assert_eq!(aws.writes(), ["AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress", "ModifyVolume"]);
    aws.sync(&edited.clone().with("tags", json!({"tier": "gold"}))).succeeds();
    assert_eq!(aws.writes()[3..], ["DeleteTags", "CreateTags"].repeat(4));
    aws.run("plan --exit-code", &edited.with("tags", json!({"tier": "gold"})).with_volume())
        .succeeds()
        .says("Write 20.");
}

#[test]
fn the_old_port_stays_open_until_the_old_instance_is_gone() {
    let aws = Aws::having(&telemetry());
    aws.sync(&telemetry().with("listeners", json!([{"port": 1884}]))).succeeds();
    let writes = Vec::from_iter(aws.writes().into_iter().filter(|write| write != "DeleteSecret"));
    assert_eq!(
        (writes[0].as_str(), writes.last().unwrap().as_str()),
        ("AuthorizeSecurityGroupIngress", "RevokeSecurityGroupIngress")
    );
}

#[test]
fn what_someone_broke_is_repaired() {
    let manifest = telemetry().with_volume();
    let aws = Aws::having(&manifest);
    let before = aws.estate();
    let (instance, group) = (&before.running[0], &elements(&aws.ec2("DescribeSecurityGroups"), "groupId")[0]);
    let rule = "IpPermissions.1.IpProtocol=tcp&IpPermissions.1.FromPort=1883&IpPermissions.1.ToPort=1883&IpPermissions.1.IpRanges.1.CidrIp";
    let association = &elements(&aws.ec2("DescribeAddresses"), "associationId")[0];
    let cases = [
        (format!("StopInstances&InstanceId.1={instance}"), "StartInstances"),
        (format!("RevokeSecurityGroupIngress&GroupId={group}&{rule}=203.0.113.0/24"), "AuthorizeSecurityGroupIngress"),
        (format!("AuthorizeSecurityGroupIngress&GroupId={group}&{rule}=0.0.0.0/0"), "RevokeSecurityGroupIngress"),
        (format!("DisassociateAddress&AssociationId={association}"), "AssociateAddress"),
        (format!("TerminateInstances&InstanceId.1={instance}"), "RunInstances"),
    ];
    for (damage, repair) in cases {
        aws.ec2(&damage);
        aws.control(Control::ClearLog);
        aws.sync(&manifest).succeeds();
        assert_eq!(aws.writes()[0], repair);
        aws.estate().assert_succeeds(&before);
    }
}

#[test]
fn a_repair_long_after_a_termination_does_not_get_the_old_tokens_instance() {
    let aws = Aws::having(&telemetry());
    let before = aws.estate();
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", before.running[0]));
    (0..3).for_each(|_| aws.advance(HOUR));
    aws.sync(&telemetry()).succeeds();
    aws.estate().assert_succeeds(&before);
}

#[test]
fn a_doubled_address_is_released_and_the_one_in_use_stays() {
    let aws = Aws::new();
    aws.sync(&telemetry()).succeeds();
    let before = aws.estate();
    let request = aws.calls("AllocateAddress")[0]
        .body
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, value)| format!("&{key}={}", value.as_str().unwrap()))
        .collect::<String>();
    (0..3).for_each(|_| drop(aws.ec2(&format!("AllocateAddress{request}"))));
    aws.sync(&telemetry()).succeeds();
    assert_eq!(aws.estate(), before);
}

#[test]
fn lines_that_are_deleted_take_neither_the_address_nor_the_volume() {
    let aws = Aws::having(&telemetry().with_volume());
    aws.run("plan --exit-code", &telemetry().with("ec2.elasticIP", Value::Null))
        .succeeds()
        .says("spec.ec2.elasticIP: The manifest leaves it out")
        .says("spec.ec2.dataVolume: The manifest leaves it out");
}

#[test]
fn a_private_broker_keeps_its_address_too() {
    let private = || telemetry().with("ec2.elasticIP", false);
    let aws = Aws::having(&private());
    let before = aws.run("status -o json", &private()).reports()[0]["endpoints"].clone();
    aws.sync(&private().with("version", "2.0.21")).succeeds();
    let address = aws.calls("AssignPrivateIpAddresses")[0].body["PrivateIpAddress.1"].clone();
    assert_eq!(before, json!({"private": format!("tcp://{}:1883", address.as_str().unwrap())}));
    assert!(aws.estate().addresses.is_empty());
}

#[test]
fn what_ec2_does_not_have_is_refused_by_field() {
    let aws = Aws::new();
    aws.control(Control::Remove { id: "subnet-gone".into() });
    for (field, value) in [
        ("ec2.subnetID", "subnet-gone"),
        ("ec2.instanceType", "t4g.smal"),
        ("ec2.instanceType", "t2.micro"),
        ("ec2.imageID", "ami-086forintel"),
    ] {
        aws.assert_refused(&telemetry().with(field, value), &format!("spec.{field}"));
    }
}

/// The manifest is of a revision that has failed, and would run on another architecture.
fn with_a_failed_revision(good: &Manifest) -> (Aws, Manifest) {
    let (aws, bad) = (Aws::having(good), good.clone().with("ec2.instanceType", "m7i.large").with_user("new"));
    aws.inject(Fault::new("RunInstances", Effect::FailOperation { message: "no".into() }).times(1));
    aws.sync(&bad).exits(1).says("did not start");
    (aws, bad)
}

#[test]
fn while_a_revision_has_failed_an_instance_that_dies_is_replaced_by_the_last_good_one() {
    for good in [telemetry(), telemetry().with_volume()] {
        let (aws, bad) = with_a_failed_revision(&good);
        let bad = bad.annotated(WINDOW, "Mon 00:00-00:01 UTC");
        let revision = aws.plan(&good)[0]["aws"]["currentVersion"].clone();
        for is_terminated in [true, false] {
            let before = aws.estate();
            let instance = before.running[0].clone();
            if is_terminated {
                aws.ec2(&format!("TerminateInstances&InstanceId.1={instance}"));
                (0..3).for_each(|_| aws.advance(HOUR));
            } else {
                aws.control(Control::PowerOff { instance, last_words: "brokerkeeper-status: dead: silence".into() });
            }
            aws.sync(&bad).exits(1).says(&format!("goes on serving revision {}", revision.as_str().unwrap()));
            aws.estate().assert_succeeds(&before);
            assert_ne!(aws.estate().running, before.running);
            assert_eq!(aws.calls("RunInstances").last().unwrap().body["InstanceType"], "t4g.small");
        }
        aws.control(Control::ClearLog);
        aws.sync(&good).succeeds();
        assert_eq!(
            aws.writes(),
            [
                "PutSecretValue",
                "CreateTags",
                "TagResource",
                "DeleteSecret",
                "DeleteTags",
                "DeleteSecret",
                "DeleteSecret"
            ]
        );
    }
}

#[test]
fn if_the_last_good_revision_fails_too_the_two_are_not_launched_in_turn() {
    let (aws, bad) = with_a_failed_revision(&telemetry());
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", aws.estate().running[0]));
    aws.inject(Fault::new("RunInstances", Effect::FailOperation { message: "no".into() }));
    aws.control(Control::ClearLog);
    (0..2).for_each(|_| drop(aws.sync(&bad).exits(1).says("the last good revision failed too")));
    assert_eq!(aws.calls("RunInstances").len(), 1);
}

#[test]
fn generated_passwords_stay_for_as_long_as_the_data_volume() {
    let manifest = telemetry().with_volume();
    let aws = Aws::having(&manifest);
    let password = aws.password("vehicle");
    let passwords_deleted =
        || aws.calls("DeleteSecret").iter().filter(|call| call.resource.contains("/users/")).count();
    aws.run("delete --yes", &manifest).succeeds();
    aws.advance(HOUR);
    aws.run("sync --prune --owner default", &orders()).succeeds().never_says("telemetry");
    assert_eq!((aws.password("vehicle"), passwords_deleted()), (password, 0));

    aws.ec2(&format!("DeleteVolume&VolumeId={}", aws.estate().volumes[0]));
    aws.advance(HOUR);
    aws.run("sync --prune --owner default", &orders()).succeeds();
    assert_eq!(passwords_deleted(), 2);
}

#[test]
fn a_launch_overrides_the_defaults_of_the_account_and_the_subnet() {
    let aws = Aws::new();
    aws.sync(&telemetry().with("ec2.elasticIP", false)).succeeds();
    let launch = aws.calls("RunInstances").remove(0).body;
    assert_eq!(launch["MetadataOptions.InstanceMetadataTags"], "disabled");
    assert_eq!(launch["NetworkInterface.1.AssociatePublicIpAddress"], "false");
}
