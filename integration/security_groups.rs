//! The security groups on the brokers' network interfaces.

use crate::harness::*;

const SET: &str = "ModifyNetworkInterfaceAttribute";

fn groups(aws: &Aws) -> Value {
    aws.items("cluster").remove(0).details["groupsOfBrokers"].take()
}

fn in_groups(ids: &[&str]) -> Manifest {
    orders().with(GROUPS, ids)
}

#[test]
fn groups_are_added_everywhere_before_any_is_removed_and_a_revert_restores_them() {
    let aws = Aws::having(&orders().asking("required"));
    let edited = in_groups(&["sg-b"]).asking("required");
    assert_eq!(aws.plan(&edited)[0]["steps"][2]["impact"], "disconnect");
    aws.sync_until_approval("", &edited);
    assert_eq!(groups(&aws), json!(vec![["sg-a", "sg-b"]; 3]));
    let approved = aws.approved("plan", &edited);
    aws.sync(&approved).succeeds();
    assert_eq!(groups(&aws), json!(vec![["sg-b"]; 3]));
    aws.assert_converged(&edited);
    aws.run_alone("import").succeeds().says("sg-b").never_says("sg-a");

    aws.sync(&aws.approved("plan", &orders().asking("required"))).succeeds();
    assert_eq!(groups(&aws), json!(vec![["sg-a"]; 3]));
    aws.sync_until_approval("", &approved);
    aws.sync(&aws.approved("plan", &edited)).succeeds();
    aws.sync(&edited.with(BROKERS, 6)).succeeds();
}

#[test]
fn new_brokers_get_the_declared_groups_by_the_steps_of_the_plan_even_if_the_line_is_gone() {
    let aws = Aws::having(&orders());
    aws.control(Control::SetReadLag { millis: 60 });
    aws.sync(&in_groups(&["sg-b"])).succeeds();
    let grown = in_groups(&["sg-b"]).with(BROKERS, 6);
    assert_eq!(steps(&aws.plan(&grown)[0]), ["UpdateBrokerCount", SET]);
    aws.run("plan --out plan.json", &grown).succeeds();
    aws.run("sync --plan plan.json", &grown).succeeds();
    aws.sync(&orders().with(GROUPS, Value::Null).with(BROKERS, 9)).succeeds();
    assert_eq!(groups(&aws), json!(vec![["sg-b"]; 9]));
}

#[test]
fn a_group_that_does_not_exist_is_refused_before_the_old_one_goes() {
    let aws = Aws::having(&orders());
    aws.control(Control::Remove { id: "sg-typo".into() });
    aws.assert_refused(&in_groups(&["sg-typo"]), "sg-typo does not exist");
}

#[test]
fn groups_that_were_set_by_hand_stay_until_the_manifest_changes_them() {
    let aws = Aws::having(&orders());
    let (_, nodes) = aws.call("GET", "/v1/clusters/{}/nodes", &aws.cluster("orders")["clusterArn"], Value::Null);
    let interface = nodes["nodeInfoList"][0]["brokerNodeInfo"]["attachedENIId"].as_str().unwrap();
    let by_hand =
        || aws.ec2(&format!("{SET}&NetworkInterfaceId={interface}&SecurityGroupId.1=sg-a&SecurityGroupId.2=sg-x"));
    by_hand();
    aws.assert_converged(&orders());
    aws.run("status", &orders()).succeeds().says("Broker 1 has sg-a, sg-x, set by hand");
    aws.run("plan", &in_groups(&["sg-a", "sg-b"])).says("can no longer connect (sg-x)");
    aws.sync(&in_groups(&["sg-a", "sg-b"])).succeeds();
    by_hand();
    aws.sync(&in_groups(&["sg-a", "sg-b"])).succeeds();
    assert_eq!(groups(&aws), json!(vec![["sg-a", "sg-b"]; 3]));
}

#[test]
fn a_new_connector_gets_the_groups_that_its_cluster_has_now() {
    let aws = Aws::running(&[]);
    aws.sync(&with_logins().with(GROUPS, ["sg-b"])).succeeds();
    aws.sync(&aws.by_arn(connector("lines"))).succeeds();
    assert!(
        aws.connector().details.to_string().contains("sg-b") && !aws.connector().details.to_string().contains("sg-a")
    );
}
