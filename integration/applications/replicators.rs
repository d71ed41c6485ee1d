//! The kind `Replicator`.

use crate::harness::*;

fn with_clusters(replicator: Manifest) -> [Manifest; 3] {
    [replicator, orders().secured_by("iam"), cluster("standby").secured_by("iam")]
}

#[test]
fn one_sync_replicates_across_regions_and_the_replicator_is_deleted_first() {
    let aws = Aws::new();
    aws.run("plan --out plan.json", REPLICATED).succeeds();
    aws.run("sync --plan plan.json", REPLICATED).succeeds();
    assert_eq!(aws.writes().last().unwrap(), "CreateReplicator");
    assert!(aws.writes().iter().all(|write| !write.contains(' ')), "{:?}", aws.writes());
    assert_eq!(aws.calls("CreateReplicator")[0].region, "us-west-2");
    aws.assert_converged(REPLICATED);
    aws.run_alone("import").succeeds().never_says("kind: Replicator");
    aws.control(Control::ClearLog);
    aws.run("delete --yes", REPLICATED).succeeds();
    assert_eq!((aws.writes()[0].as_str(), aws.simulator.inventory().len()), ("DeleteReplicator", 0));
}

#[test]
fn a_source_that_is_yet_to_be_made_is_not_taken_to_be_in_another_region() {
    let aws = Aws::new();
    aws.run("sync", &cluster("standby").secured_by("iam")).succeeds();
    let arn = aws.cluster("standby")["clusterArn"].clone();
    let copy = replicator("copy").with("target", json!({"clusterARN": arn}));
    aws.run("sync", &with_clusters(copy)).succeeds();
    assert_eq!(aws.writes().last().unwrap(), "CreateReplicator");
}

#[test]
fn what_aws_requires_of_the_clusters_is_checked_first() {
    let mut unshared = documents(REPLICATED);
    unshared[0] = unshared[0].clone().with("brokerNodeGroupInfo.connectivityInfo", Value::Null);
    let mut misplaced = documents(REPLICATED);
    misplaced[2] = misplaced[2].clone().annotated(REGION, "us-east-1");
    let aws = Aws::new();
    aws.run("plan", &unshared[..]).exits(1).says("needs multi-VPC connectivity");
    aws.run("plan", &misplaced[..]).exits(1).says("another region");
    aws.run("plan", &[replicator("copy"), orders(), cluster("standby")]).exits(1).says("logs in with IAM");
}

#[test]
fn copying_less_waits_for_approval_and_an_update_keeps_the_rest_of_its_block() {
    let copy = || replicator("copy").asking("required");
    let aws = Aws::having(&with_clusters(copy().with("topics.copyACLs", false)));
    assert_eq!(
        aws.writes_of(&with_clusters(copy().with("topics.include", ["b", "orders.*"]))),
        ["UpdateReplicationInfo"]
    );
    assert_eq!(
        aws.calls("UpdateReplicationInfo")[0].body["topicReplication"]["copyAccessControlListsForTopics"],
        false
    );
    aws.assert_converged(&with_clusters(copy().with("topics.include", ["orders.*", "b"])));
    aws.run("sync --exit-when-held", &with_clusters(copy())).exits(3).says("approval");
}

#[test]
fn a_failed_replicator_is_reported_and_a_prune_takes_it_before_its_clusters() {
    let aws = Aws::new();
    aws.inject(Fault::new("CreateReplicator", Effect::FailOperation { message: "The role cannot be assumed.".into() }));
    aws.sync(&with_clusters(replicator("copy"))).exits(1).says("The role cannot be assumed");
    aws.control(Control::ClearLog);
    aws.run("sync --prune --owner default --max-deletes 3", &configuration("tuning", "")).succeeds();
    let deletes: Vec<_> = aws.writes().into_iter().filter(|write| write.starts_with("Delete")).collect();
    assert_eq!(deletes, ["DeleteReplicator", "DeleteCluster", "DeleteCluster"]);
}

#[test]
fn iam_stays_on_under_a_replicator_whoever_declares_it() {
    let all = with_clusters(replicator("copy"));
    let (aws, without_iam) =
        (Aws::having(&all), orders().secured_by("scram").with("clientAuthentication.sasl.iam.enabled", false));
    aws.assert_refused(&without_iam, "The replicator copy logs in with IAM");
    aws.assert_refused(&without_iam.clone().with(VERSION, "3.9.x"), "The replicator copy logs in with IAM");
    aws.assert_refused(&[all[0].clone(), without_iam, all[2].clone()], "clientAuthentication.sasl.iam.enabled");
}
