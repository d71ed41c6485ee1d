//! A delete starts only if all of it can finish.

use crate::harness::*;

const PRUNE: &str = "sync --prune --owner default --max-deletes 9";

fn estate(events: Manifest, copy: Manifest) -> [Manifest; 6] {
    [events, topic("scratch").deletable(), user("billing"), copy, with_logins(), cluster("standby").secured_by("iam")]
}

/// Nothing is pruned from an empty input.
fn anchor() -> Manifest {
    configuration("anchor", "num.partitions=1")
}

#[test]
fn a_topic_that_is_to_be_kept_stops_all_of_a_delete_and_of_a_prune() {
    for events in [topic("events").protected(), topic("events").annotated(DELETION_POLICY, "retain")] {
        let all = estate(events, replicator("copy"));
        let aws = Aws::having(&[&all[..], &[anchor()]].concat()[..]);
        aws.assert_fails("delete --yes", &all, "would be lost with its cluster");
        aws.assert_fails("delete --yes", &all[1..], "events (is protected");
        aws.assert_fails(PRUNE, &anchor(), "events (is protected");
    }
}

#[test]
fn a_replicator_that_stays_keeps_both_of_its_clusters() {
    let all = estate(topic("events"), replicator("copy").annotated(DELETION_POLICY, "retain"));
    let aws = Aws::having(&[&all[..], &[anchor()]].concat()[..]);
    aws.assert_fails("delete --yes", &all, ":replicator/copy/");
    aws.assert_fails("delete --yes", &all[5], ":replicator/copy/");
    aws.assert_fails(PRUNE, &anchor(), ":replicator/copy/");
}

#[test]
fn a_topic_of_another_owner_or_one_that_is_still_declared_keeps_its_cluster() {
    let aws = Aws::having(&[orders(), topic("events")]);
    aws.assert_fails(PRUNE, &topic("events"), "Cluster orders is not among the manifests");
    aws.assert_fails("delete --yes --only Cluster/orders", &[orders(), topic("events")], "Topic events refers to");
    let theirs = aws.by_arn(topic("theirs"));
    aws.run("sync --owner team", &theirs).succeeds();
    aws.assert_fails(
        "delete --yes",
        &[orders(), topic("events").deletable()],
        "theirs (belongs to the owner \"team\")",
    );
    aws.run("delete --yes --owner team", &theirs).succeeds();
    aws.run("delete --yes", &[orders(), topic("events")]).succeeds();
}

#[test]
fn nothing_of_a_cluster_goes_while_its_delete_awaits_approval() {
    let all = [with_logins().asking("always"), topic("scratch").deletable(), user("billing")];
    let aws = Aws::having(&[with_logins(), all[1].clone(), all[2].clone()]);
    aws.run("delete --yes", &all).exits(3).says("approval");
    assert_eq!(aws.all_writes(), [""; 0]);
}

#[test]
fn what_has_failed_can_lose_its_protection_and_be_deleted() {
    let clusters = [shared_orders(), cluster("standby").secured_by("iam")];
    for (create, failing) in [
        ("CreateClusterV2", cluster("doomed")),
        ("CreateReplicator", replicator("doomed")),
        ("CreateVpcConnection", connection("doomed")),
    ] {
        let (aws, with) = (Aws::having(&clusters), |one: Manifest| [&clusters[..], &[one]].concat());
        aws.inject(Fault::new(create, Effect::FailOperation { message: "No capacity.".into() }));
        aws.sync(&with(failing.clone().protected())[..]).exits(1);
        aws.run("delete --yes --only doomed", &with(failing.clone())[..]).exits(1).says("protected");
        aws.sync(&with(failing.clone())[..]).exits(1);
        aws.run("delete --yes --only doomed", &with(failing)[..]).succeeds();
        assert!(aws.writes().last().unwrap().starts_with("Delete"), "{create}");
    }
}

#[test]
fn a_refused_delete_ends_and_says_of_nothing_that_it_goes() {
    let all = [orders(), topic("kept").protected(), topic("plain"), topic("scratch").deletable()];
    let aws = Aws::having(&all);
    aws.run("delete --yes", &all).exits(1).says("4 refused").never_says("It goes with its cluster");
    aws.assert_fails("delete --yes --only Cluster/orders --only kept --only scratch", &all, "3 refused");
}

#[test]
fn one_protected_topic_stops_the_delete_of_the_others_in_its_cluster() {
    let all = [orders(), topic("kept").deletable().protected(), topic("scratch").deletable()];
    Aws::having(&all).assert_fails("delete --yes --only kept --only scratch", &all, "nothing of this delete starts");
}

#[test]
fn a_principal_that_is_protected_or_another_owners_keeps_its_cluster() {
    let all = [with_logins(), reader("legacy", "events").protected()];
    let aws = Aws::having(&all);
    aws.assert_fails("delete --yes", &all, "its ACLs would be lost");
    aws.assert_fails("delete --yes", &all[0], "User:legacy (is protected)");
    aws.run("sync --owner team", &aws.by_arn(reader("theirs", "events"))).succeeds();
    aws.assert_fails("delete --yes", &all[0], "User:theirs (belongs to the owner");
}

#[test]
fn a_protected_user_whose_cluster_has_gone_can_be_deleted() {
    let aws = Aws::having(&with_logins());
    let billing = aws.by_arn(user("billing"));
    aws.sync(&billing.clone().protected()).succeeds();
    aws.delete_by_hand("orders");
    aws.sync(&billing).exits(1).says("The cluster does not exist");
    aws.run("delete --yes", &billing).succeeds();
    assert!(aws.items("secret").is_empty());
}

#[test]
fn nothing_is_called_deleted_when_its_cluster_is_not_among_the_manifests() {
    let inside = [topic("events"), topic("scratch").deletable(), user("billing")];
    let aws = Aws::having(&[&inside[..], &[with_logins()]].concat()[..]);
    inside.iter().for_each(|manifest| aws.assert_fails("delete --yes", manifest, "spec.clusterRef"));
}

#[test]
fn a_guard_that_comes_with_a_typo_in_the_name_of_the_cluster_still_stops_a_prune() {
    let inside = [topic("events").deletable(), reader("legacy", "events"), user("billing")];
    let mistyped = |manifest: &Manifest, by_arn| match by_arn {
        true => manifest
            .clone()
            .with("clusterRef", Value::Null)
            .with("clusterARN", "arn:aws:kafka:us-east-1:123456789012:cluster/ordres/1"),
        false => manifest.clone().with("clusterRef.from.name", "ordres"),
    };
    for by_arn in [false, true] {
        let aws = Aws::having(&[&inside[..], &[with_logins()]].concat()[..]);
        let edited = inside.iter().map(|manifest| mistyped(manifest, by_arn).protected()).chain([with_logins()]);
        aws.run("sync", &Vec::from_iter(edited)[..]).exits(1).says("3 refused");
        aws.assert_fails(PRUNE, &with_logins(), "3 refused");
    }
}

#[test]
fn another_owners_scram_user_keeps_its_cluster() {
    let aws = Aws::having(&with_logins());
    let theirs = aws.by_arn(user("billing"));
    aws.run("sync --owner team", &theirs).succeeds();
    aws.assert_fails("delete --yes", &with_logins(), "User:billing (belongs to the owner");
    aws.run("delete --yes --owner team", &theirs).succeeds();
    aws.run("delete --yes", &with_logins()).succeeds();
}

#[test]
fn the_preview_of_a_delete_calls_nothing_deleted_and_counts_nothing_that_is_refused() {
    let all = estate(topic("events"), replicator("copy"));
    let aws = Aws::having(&all);
    aws.run("delete", &all).says("Topic events: goes with its cluster").never_says("Mend");
    aws.run("delete", &[all[0].clone(), with_logins()]).says("Mend what is refused first").never_says("Steps:");
}
