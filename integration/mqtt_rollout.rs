//! Rollouts of an MQTT broker, on instances that only report.

use crate::harness::*;

const ROLLOUT: &str = "brokerkeeper.dev/rollout";

fn cannot_start(action: &str) -> Fault {
    Fault::new(action, Effect::FailOperation { message: "Unknown configuration variable".into() })
}

#[test]
fn an_upgrade_is_a_new_instance_behind_the_same_addresses() {
    let aws = Aws::having(&telemetry());
    let (before, edited) = (aws.estate(), telemetry().with("version", "2.0.21"));
    let endpoints = || aws.run("status -o json", &edited).reports()[0]["endpoints"].clone();
    let endpoints_before = endpoints();
    let planned = &aws.plan(&edited)[0];
    assert_eq!(planned["steps"][1]["because"], json!(["It replaces the instance: spec.image changed."]));

    aws.sync(&edited).succeeds();
    assert_eq!(
        aws.writes(),
        [
            "CreateSecret",
            "RunInstances",
            "CreateTags",
            "CreateTags",
            "AssignPrivateIpAddresses",
            "AssociateAddress",
            "TerminateInstances",
            "DeleteSecret"
        ]
    );
    assert_eq!(aws.writes(), steps(planned));
    aws.estate().assert_succeeds(&before);
    assert!(endpoints() == endpoints_before && endpoints()["private"].is_string());
    aws.assert_converged(&edited);
}

#[test]
fn a_mistyped_secret_neither_deletes_the_password_that_works_nor_keeps_a_dead_broker_down() {
    let (aws, mut mistyped) = (Aws::having(&telemetry()), telemetry());
    let password = aws.password("vehicle");
    mistyped.0["spec"]["users"][0] = json!({"name": "vehicle", "passwordFrom": {"secretsManager": "nowhere"}});
    aws.sync(&mistyped).exits(1).says("does not exist");
    aws.ec2(&format!("TerminateInstances&InstanceId.1={}", aws.estate().running[0]));
    aws.sync(&mistyped).exits(1).says("does not exist");
    assert_eq!((aws.estate().running.len(), aws.password("vehicle")), (1, password));

    aws.secrets_manager("CreateSecret", json!({"Name": "nowhere", "SecretString": "another"}));
    let planned = &aws.plan(&mistyped)[0];
    aws.sync(&mistyped).succeeds();
    assert_eq!(steps(planned), ["PutSecretValue", "CreateTags", "TagResource", "DeleteSecret"]);
    aws.assert_converged(&mistyped);
}

#[test]
fn a_source_that_is_renamed_in_a_held_rollout_gets_a_warning() {
    let aws = Aws::new();
    let with_source = |name: &str| {
        aws.secrets_manager("CreateSecret", json!({"Name": name, "SecretString": "a:b"}));
        telemetry().with("usersFrom", json!([{"secretsManager": name}]))
    };
    aws.sync(&with_source("old")).succeeds();
    let edited = with_source("new").with("listeners", json!([{"protocol": "tcp"}, {"protocol": "ws"}]));
    aws.run("plan", &edited).says("WARNING: The running broker uses spec.usersFrom[old] until");
}

#[test]
fn a_launch_is_locked_down_and_holds_no_secret() {
    let aws = Aws::new();
    aws.sync(&telemetry().with_volume()).succeeds();
    let launch = &aws.calls("RunInstances")[0].body;
    assert_eq!(
        [&launch["MetadataOptions.HttpTokens"], &launch["BlockDeviceMapping.1.Ebs.Encrypted"]],
        ["required", "true"]
    );
    assert_eq!(aws.calls("CreateVolume")[0].body["Encrypted"], "true");
    let everything = format!(
        "{}{}{:?}",
        aws.user_data(),
        crate::mqtt_manifests::revision_in(&aws.user_data()),
        aws.simulator.calls()
    );
    assert!(!everything.contains(&aws.password("vehicle")));
}

#[test]
fn order_is_no_change_and_a_newer_ami_is_a_notice() {
    let aws = Aws::having(&telemetry());
    let mut reordered = telemetry();
    ["/spec/users", "/spec/ec2/ingress"]
        .into_iter()
        .for_each(|list| reordered.0.pointer_mut(list).unwrap().as_array_mut().unwrap().reverse());
    aws.assert_converged(&reordered);

    aws.json_call(
        "ssm",
        "PutParameter",
        json!({
            "Name": "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-arm64",
            "Value": "ami-0aanewer",
        }),
    );
    aws.run("plan --exit-code", &telemetry()).succeeds().says("the latest Amazon Linux 2023 is ami-0aanewer");
    aws.run("plan", &telemetry().annotated(ROLLOUT, "1")).succeeds().says("-> ami-0aanewer");
    aws.sync(&telemetry().annotated(ROLLOUT, "1")).succeeds();
    assert_eq!(aws.calls("RunInstances")[0].body["ImageId"], "ami-0aanewer");
}

#[test]
fn another_releases_rendering_replaces_nothing() {
    let aws = Aws::having(&telemetry());
    aws.ec2(&format!(
        "CreateTags&ResourceId.1={}&Tag.1.Key=brokerkeeper.dev/rendering&Tag.1.Value=older",
        aws.estate().running[0]
    ));
    aws.run("plan --exit-code", &telemetry()).succeeds().says("another rendering");
}

#[test]
fn the_name_of_a_revision_does_not_change_between_releases() {
    let aws = Aws::new();
    aws.json_call("ssm", "PutParameter", json!({"Name": "/mqtt/vehicle", "Value": "secret"}));
    let manifest = telemetry()
        .with("users", json!([{"name": "vehicle", "passwordFrom": {"parameter": "/mqtt/vehicle"}}]))
        .with("acl", json!([{"allow": "all", "topics": ["a/#"]}]));
    insta::assert_snapshot!(
        aws.run("sync -o json", &manifest.with("extraConfig", "max_qos 1")).reports()[0]["aws"]["currentVersion"]
    );
}

#[test]
fn a_rotated_or_missing_secret_is_noticed() {
    let aws = Aws::having(&telemetry());
    aws.rotate("vehicle", "rotated");
    aws.run("plan", &telemetry()).says("password of user `vehicle` changed").never_says("rotated");
    aws.sync(&telemetry()).succeeds();
    aws.control(Control::ClearLog);
    aws.assert_refused(
        &telemetry().plus("users", json!({"name": "other", "passwordFrom": {"secretsManager": "missing"}})),
        "spec.users.other",
    );
}

#[test]
fn a_removed_users_secret_goes() {
    let aws = Aws::having(&telemetry().with_user("dashboard"));
    aws.sync(&telemetry()).succeeds();
    assert_eq!(aws.writes().last().unwrap(), "DeleteSecret");
}

#[test]
fn a_revision_that_fails_is_removed_and_not_launched_again() {
    let aws = Aws::having(&telemetry().with_volume());
    let (before, bad) = (aws.estate(), telemetry().with_volume().with("extraConfig", "typo 1"));
    aws.inject(cannot_start("RunInstances"));
    aws.sync(&bad)
        .exits(1)
        .says("did not start: it failed while checking the broker")
        .says("| Unknown configuration variable")
        .says("goes on serving");
    assert_eq!(aws.writes(), ["CreateSecret", "RunInstances", "CreateTags", "TerminateInstances", "CreateSecret"]);
    assert_eq!(aws.estate(), before);

    aws.advance(48 * HOUR);
    aws.assert_refused(&bad, "Unknown configuration variable");
    aws.sync(&bad.annotated(ROLLOUT, "again")).succeeds();
    aws.estate().assert_succeeds(&before);
}

#[test]
fn a_revision_that_fails_on_the_volume_gives_it_back() {
    let aws = Aws::having(&telemetry().with_volume());
    let before = aws.estate();
    aws.inject(cannot_start("AttachVolume"));
    aws.sync(&telemetry().with_volume().with("version", "2.0.21")).exits(1).says("did not start");
    assert_eq!(
        aws.writes(),
        [
            "CreateSecret",
            "RunInstances",
            "StopInstances",
            "DetachVolume",
            "AttachVolume",
            "CreateTags",
            "TerminateInstances",
            "AttachVolume",
            "StartInstances",
            "CreateSecret"
        ]
    );
    assert_eq!(aws.estate(), before);
}

#[test]
fn an_instance_that_never_reports_is_given_up() {
    let aws = Aws::having(&telemetry());
    aws.slow_down();
    let mut sync = aws.start("sync", &telemetry().with("version", "2.0.21"));
    sync.wait_for("to boot");
    aws.advance(16 * 60);
    sync.finish().exits(1).says("reported nothing for 15 minutes");
}

#[test]
fn an_edit_that_is_taken_back_in_mid_rollout_leaves_the_old_instance() {
    let aws = Aws::having(&telemetry().with_volume());
    let before = aws.estate();
    aws.inject(Fault::new("AttachVolume", Effect::Deny));
    aws.sync(&telemetry().with_volume().with("version", "2.0.21")).exits(1);
    aws.sync(&telemetry().with_volume()).succeeds();
    assert_eq!(aws.estate(), before);
    aws.sync(&telemetry().with_volume().with("version", "2.0.21")).succeeds();
    aws.estate().assert_succeeds(&before);
}

/// Kills the sync while AWS holds back the reply to its first call, then to its second, and so on.
fn kill_after_each_call(start: Option<Manifest>, edited: Manifest, launches: usize) {
    for survived in 0.. {
        // With instant operations there is no polling, so each run makes the same calls.
        let aws = Aws::with_timing(|timing| timing.operation = std::time::Duration::ZERO);
        start.iter().for_each(|start| drop(aws.sync(start).succeeds()));
        let before = aws.estate();
        aws.control(Control::ClearLog);
        aws.inject(Fault::new("*", Effect::DelayReply { millis: HOUR * 1000 }).skip(survived));
        let sync = aws.start("sync", &edited);
        wait_until("the held call", || aws.simulator.calls().len() > survived as usize || !sync.stdout().is_empty());
        if aws.simulator.calls().len() <= survived as usize {
            assert!(survived > 30, "it has more calls than {survived}");
            return;
        }
        drop(sync);
        aws.sync(&edited).succeeds();
        assert_eq!(aws.calls("RunInstances").len(), launches, "killed after call {survived}");
        let users = edited.0["spec"]["users"].as_array().into_iter().flatten();
        let declared = users.map(|user| format!("spec.users.{}", user["name"].as_str().unwrap()));
        let secrets = aws.items("secret");
        let live = Vec::from_iter(secrets.iter().filter(|secret| secret.state.is_empty()));
        let stored = live.iter().find(|secret| secret.id.contains("/credentials-")).unwrap();
        let stored = aws.secrets_manager("GetSecretValue", json!({"SecretId": stored.id}))["SecretString"].take();
        let stored: Value = serde_json::from_str(&unzipped(stored.as_str().unwrap())).unwrap();
        assert!(stored["secrets"].as_object().unwrap().keys().cloned().eq(declared), "killed after call {survived}");
        assert_eq!(live.len(), 2 + stored["secrets"].as_object().unwrap().len(), "killed after call {survived}");
        let after = aws.estate();
        assert_eq!((after.addresses.len(), after.volumes.len()), (1, 1), "killed after call {survived}");
        after.assert_succeeds(if start.is_some() { &before } else { &after });
    }
}

#[test]
fn a_rollout_that_is_killed_after_any_call_ends_with_one_instance_one_address_and_the_same_volume() {
    let one_user = || telemetry().with_volume().with("users", json!([{"name": "vehicle"}])).with("acl", Value::Null);
    kill_after_each_call(Some(one_user()), one_user().with("version", "2.0.21"), 1);
}

#[test]
fn a_reload_that_is_killed_after_any_call_ends_with_the_declared_users_on_the_same_instance() {
    let with = |user: &str| telemetry().with_volume().with("users", json!([{"name": user}])).with("acl", Value::Null);
    kill_after_each_call(Some(with("old")), with("new"), 0);
}

#[test]
fn a_first_sync_that_is_killed_after_any_call_makes_nothing_twice() {
    kill_after_each_call(
        None,
        telemetry().with_volume().with("users", Value::Null).with("acl", Value::Null).with("allowAnonymous", true),
        1,
    );
}

#[test]
fn lagging_reads_and_lost_replies_make_nothing_twice() {
    let aws = Aws::with_timing(|timing| timing.read_lag = timing.operation * 3);
    for action in [
        "CreateSecret",
        "PutSecretValue",
        "CreateSecurityGroup",
        "AllocateAddress",
        "CreateVolume",
        "RunInstances",
        "AssignPrivateIpAddresses",
    ] {
        aws.inject(Fault::new(action, Effect::LoseReply));
    }
    aws.sync(&telemetry().with_volume()).succeeds();
    let before = aws.estate();
    assert_eq!((before.running.len(), before.idle.len(), before.addresses.len(), before.volumes.len()), (1, 0, 1, 1));
    aws.sync(&telemetry().with_volume().with_user("dashboard").with("version", "2.0.21")).succeeds();
    aws.estate().assert_succeeds(&before);
}

#[test]
fn a_replacement_waits_for_the_window_and_ingress_and_tags_do_not() {
    let aws = Aws::having(&telemetry());
    aws.control(Control::SetClock { to: "2030-01-02T12:00:00Z".parse().unwrap() });
    let edited = telemetry()
        .with("version", "2.0.21")
        .plus("ec2.ingress", json!({"cidr": "198.51.100.0/24"}))
        .annotated("brokerkeeper.dev/maintenance-window", "Sat 02:00-06:00 UTC");
    aws.run("sync --no-wait", &edited.with("tags.team", "fleet")).exits(3).says("the maintenance window");
    assert_eq!(
        aws.writes(),
        ["CreateTags", "CreateTags", "CreateTags", "AuthorizeSecurityGroupIngress", "CreateSecret", "CreateSecret"]
    );
}

#[test]
fn the_volume_outlives_the_broker_unless_the_manifest_says_otherwise() {
    let aws = Aws::having(&telemetry().with_volume());
    let volumes = aws.estate().volumes;
    aws.run("delete --yes", &telemetry().with_volume())
        .succeeds()
        .says("stays in AWS")
        .says("MqttBroker telemetry: deleted");
    assert_eq!(aws.estate(), Estate { volumes: volumes.clone(), ..Estate::default() });
    assert_eq!(elements(&aws.ec2("DescribeSecurityGroups"), "groupId"), [""; 0]);

    let disposable = telemetry().with_volume().with("ec2.dataVolume.retain", false);
    aws.sync(&disposable).succeeds();
    assert_eq!(aws.estate().volumes, volumes);
    assert!(aws.user_data().contains(r#""mayFormat":false"#));
    aws.run("delete --yes", &disposable).succeeds();
    assert_eq!(aws.estate(), Estate::default());
}

#[test]
fn prune_takes_a_broker_and_leaves_its_volume_and_other_owners_brokers() {
    let aws = Aws::having(&[telemetry().with_volume().with("ec2.dataVolume.retain", false), orders()]);
    aws.run("sync --owner other", &telemetry().with("ec2.subnetID", "subnet-b")).succeeds();
    aws.run("sync --prune --owner default", &orders()).succeeds();
    assert_eq!((aws.estate().running.len(), aws.estate().volumes.len()), (1, 1));
    aws.run("plan --exit-code --owner other", &telemetry().with("ec2.subnetID", "subnet-b")).succeeds();
}
