//! `--prune`.

use crate::harness::*;

const PRUNE: &str = "sync --prune --owner default";

#[test]
fn it_deletes_what_we_own_and_no_manifest_names() {
    let aws = Aws::having(&[orders(), cluster("old"), cluster("unowned"), configuration("tuning", "num.partitions=3")]);
    aws.run("sync --owner other", &cluster("theirs")).succeeds();
    aws.disown(&aws.cluster("unowned")["clusterArn"]);
    aws.run("plan --prune --owner default --exit-code", &orders()).exits(3).says("Cluster old: 1 step");
    aws.run(PRUNE, &orders()).succeeds();
    assert_eq!(aws.writes(), ["DeleteCluster"]);
    assert_eq!(aws.calls("DeleteCluster")[0].resource, "old");
}

#[test]
fn doubtful_input_prunes_nothing_and_changes_nothing() {
    let aws = Aws::having(&[orders(), cluster("old")]);
    let edited = orders().with(BROKERS, 6);
    aws.run("sync --prune", &edited).exits(2).says("explicit --owner");
    aws.run(PRUNE, "# nothing\n").exits(2);
    aws.run(PRUNE, "apiVersion: v1\nkind: ConfigMap\n").exits(1).says("no manifest");
    aws.run(&format!("{PRUNE} --max-deletes 0"), &edited).exits(1).says("cluster old");
    aws.run(&format!("{PRUNE} -f missing.yaml"), &edited).exits(2).says("missing.yaml");
    for (content, code) in
        [("", 1), ("apiVersion: kafka.serv", 2), ("{", 2), (&cluster("old").text().replace("k8s", "k8"), 2)]
    {
        aws.write("old.yaml", content);
        aws.run(&format!("{PRUNE} -f old.yaml"), &edited).exits(code).says("old.yaml");
    }
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn more_than_one_delete_has_to_be_allowed() {
    let aws = Aws::having(&[cluster("kept"), shared_orders(), connection("clients"), serverless("events")]);
    aws.run(PRUNE, &cluster("kept")).exits(1).says("would delete 3 resources");
    aws.run(&format!("{PRUNE} --max-deletes 3"), &cluster("kept")).succeeds();
    let deletes: Vec<_> = aws
        .simulator
        .calls()
        .into_iter()
        .filter(|call| call.write && call.resource != "events")
        .map(|call| label(&call))
        .collect();
    assert_eq!(deletes, ["DeleteVpcConnection", "DeleteCluster"]);
    assert_eq!(aws.cluster("events"), Value::Null);
}

#[test]
fn protection_and_retain_hold_when_the_manifest_is_gone() {
    let aws = Aws::having(&[orders(), cluster("retained").annotated("services.k8s.aws/deletion-policy", "retain")]);
    aws.run(PRUNE, &orders()).succeeds().says("Cluster retained: retained");
    aws.sync(&cluster("guarded").annotated("brokerkeeper.dev/deletion-protection", "true")).succeeds();
    aws.run(PRUNE, &orders()).exits(1).says("protected");
    assert_eq!(aws.writes(), ["CreateClusterV2"]);
}

#[test]
fn a_renamed_manifest_or_cluster_is_refused_not_replaced() {
    let aws = Aws::having(&orders());
    aws.run(PRUNE, &orders().with("name", "renamed")).exits(1);
    aws.run(PRUNE, &orders().called("renamed")).exits(1);
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn nothing_is_pruned_while_its_successor_is_not_up() {
    let aws = Aws::having(&cluster("old"));
    aws.run(PRUNE, &orders().with(BROKERS, 4)).exits(1).says("Nothing is pruned");
    assert_eq!(aws.writes(), [""; 0]);
}

/// A `sync --prune` that has read its manifests, and waits for Saturday's window.
fn waiting_for_the_window(aws: &Aws, others: &str) -> Running {
    aws.set_clock("2030-01-02T12:00:00Z");
    let edit = orders().with(TYPE, "kafka.m5.xlarge").annotated(WINDOW, "Sat 02:00-06:00 UTC");
    let mut sync = aws.start(&format!("{PRUNE} --max-deletes 5 {others}"), &edit);
    sync.wait_for("the maintenance window");
    sync
}

#[test]
fn what_a_later_run_has_made_or_changed_is_not_pruned_by_an_earlier_one() {
    let aws = Aws::having(&[orders(), cluster("old"), cluster("restored"), cluster("remade")]);
    let earlier = waiting_for_the_window(&aws, "");
    aws.delete_by_hand("remade");
    aws.sync(&[cluster("new"), cluster("remade"), cluster("restored").with(BROKERS, 6)]).succeeds();
    aws.control(Control::ClearLog);
    aws.set_clock("2030-01-05T02:00:00Z");
    earlier.finish().exits(3).says("another run");
    assert_eq!(aws.calls("DeleteCluster").iter().map(|call| &call.resource).collect::<Vec<_>>(), ["old"]);
}

#[test]
fn a_manifest_that_is_restored_while_sync_waits_is_not_pruned() {
    let aws = Aws::having(&[orders(), cluster("kept"), cluster("old")]);
    aws.write("more/kept.yaml", cluster("kept").text());
    let sync = waiting_for_the_window(&aws, "-f more");
    aws.write("more/old.yaml", cluster("old").text());
    aws.set_clock("2030-01-05T02:00:00Z");
    sync.finish().exits(3).says("the manifests have changed");
    assert_eq!(aws.writes(), ["UpdateBrokerType"]);
}

#[test]
fn a_document_that_may_be_meant_for_us_stops_it_and_another_projects_does_not() {
    let aws = Aws::having(&[orders(), cluster("old"), telemetry()]);
    let under = |mut manifest: Manifest, group: &str| {
        manifest.0["apiVersion"] = format!("{group}/v1alpha1").into();
        manifest
    };
    let prune = |cluster: Manifest, broker: Manifest| aws.run(PRUNE, &[orders(), cluster, broker]);
    prune(under(cluster("old"), "kafka.services.k8s.io"), telemetry()).exits(2).says("Write kafka.services.k8s.aws");
    prune(cluster("old"), under(telemetry(), "brokerkeeper.io")).exits(2).says("Write brokerkeeper.dev");
    prune(under(cluster("old"), "msk.amazon.com"), telemetry()).exits(1).says("has the name of Cluster old");
    assert_eq!(aws.writes(), [""; 0]);
    prune(under(cluster("postgres"), "postgresql.cnpg.io"), telemetry()).succeeds();
    assert_eq!(aws.writes(), ["DeleteCluster"]);
}

#[test]
fn a_guard_that_read_only_keeps_from_being_stored_stops_it() {
    let aws = Aws::having(&[orders(), cluster("old"), telemetry()]);
    for (key, value) in [(DELETION_POLICY, "retain"), (PROTECTION, "true")] {
        for manifest in [orders(), telemetry()] {
            let guarded = manifest.annotated(READ_ONLY, "true").annotated(key, value);
            aws.run(&format!("{PRUNE} --max-deletes 5"), &guarded).exits(1).says("from being stored");
        }
    }
    aws.sync(&orders().annotated(READ_ONLY, "true")).succeeds().says("--prune deletes it once this manifest is gone");
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn a_password_that_another_broker_names_outlives_its_own() {
    let name = "brokerkeeper/default/default/telemetry/users/vehicle";
    let new_owner = telemetry().called("next").with("acl", Value::Null);
    let new_owner = new_owner.with("users", json!([{"name": "vehicle", "passwordFrom": {"secretsManager": name}}]));
    let aws = Aws::having(&telemetry());
    let password = aws.password("vehicle");
    let without_the_user = telemetry()
        .with("acl", json!([{"allow": "subscribe", "topics": ["#"]}]))
        .with("users", json!([{"name": "ingest"}]));
    aws.sync(&[without_the_user, new_owner.clone()]).succeeds().says("stays, since MqttBroker next refers to it");
    aws.run(PRUNE, &new_owner).succeeds();
    aws.run(&format!("{PRUNE} --max-deletes 0"), &new_owner)
        .succeeds()
        .says("stays since MqttBroker next refers to it");
    assert_eq!(
        (aws.password("vehicle"), aws.estate().running.len(), aws.calls("DeleteSecret").len()),
        (password, 1, 3)
    );
}

#[test]
fn a_cluster_that_a_connection_names_and_a_group_that_a_rule_names_stay() {
    let aws = Aws::having(&[shared_orders(), telemetry()]);
    let group = aws.plan(&telemetry())[0]["aws"]["arn"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let users = [
        connection("clients")
            .with("targetClusterRef", Value::Null)
            .with("targetClusterARN", aws.cluster("orders")["clusterArn"].take()),
        telemetry().called("next").with("ec2.ingress", json!([{"securityGroupID": group}])),
    ];
    aws.run(&format!("{PRUNE} --max-deletes 5"), &users).succeeds().says("since VPCConnection clients refers");
    assert!(!aws.writes().iter().any(|write| write.starts_with("Delete") || write.starts_with("Terminate")));
}

#[test]
fn a_kind_that_cannot_be_listed_is_skipped_with_a_notice() {
    let aws = Aws::having(&[orders(), cluster("old")]);
    aws.inject(Fault::new("DescribeSecurityGroups", Effect::Deny).sometimes(100));
    aws.run(PRUNE, &orders()).succeeds().says("notice: No MqttBroker is pruned in us-east-1");
    assert_eq!(aws.writes(), ["DeleteCluster"]);
}

#[test]
fn a_brokers_guard_that_came_with_a_refused_edit_stops_a_prune() {
    let other = configuration("other", "num.partitions=1");
    for (field, value) in [("ec2.subnetID", "subnet-b"), ("ec2.instanceType", "t3.smal")] {
        let aws = Aws::having(&[telemetry(), other.clone()]);
        aws.sync(&telemetry().protected().with(field, value)).exits(1);
        aws.assert_fails("sync --prune --owner default", &other, PROTECTION);
    }
}
