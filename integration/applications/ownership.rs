//! Every topic and principal has one owner, by the cluster's ownership record.

use crate::harness::*;

const PRUNE: &str = "sync --prune --owner default --max-deletes 9";

#[test]
fn a_renamed_manifest_keeps_its_topic_and_a_renamed_topic_leaves_the_old_one() {
    let events = topic("events").with("name", "events").deletable();
    let aws = Aws::having(&[orders(), events.clone()]);
    aws.fill_topic("events", 1000);
    let renamed = [orders(), events.called("sales")];
    aws.assert_fails(PRUNE, &renamed, "run sync --adopt once");
    aws.run(&format!("{PRUNE} --adopt"), &renamed).succeeds();
    aws.assert_converged(&renamed);
    for _ in 0..2 {
        aws.run(PRUNE, &[orders(), renamed[1].clone().with("name", "sales")])
            .succeeds()
            .says("A topic cannot be renamed");
    }
    aws.run(PRUNE, &orders()).succeeds();
    assert!(aws.contents().has_records("events"));
    assert_eq!(aws.writes(), ["CreateTopics", "DeleteTopics"]);
}

#[test]
fn another_owner_neither_changes_nor_deletes_a_topic_or_a_principal() {
    let ours = [topic("events").protected().with_retention(-1), reader("legacy", "events"), user("billing")];
    let aws = Aws::having(&[&ours[..], &[with_logins()]].concat()[..]);
    let theirs = [
        topic("events").deletable().with_retention(1000),
        reader("legacy", "other"),
        reader("billing", "other"),
        user("legacy"),
    ];
    for manifest in theirs.map(|manifest| aws.by_arn(manifest)) {
        aws.assert_fails("sync --owner stranger --adopt", &manifest, "belongs to the owner \"default\"");
        aws.run("delete --yes --owner stranger", &manifest);
    }
    assert_eq!(aws.all_writes(), [""; 0]);
}

#[test]
fn of_two_owners_who_race_for_one_name_one_wins() {
    let aws = Aws::having(&with_logins());
    aws.control(Control::SetLatency { millis: 20 });
    for round in 0..3 {
        let name = format!("contested-{round}");
        for declare in
            [|name: &str, mark| topic(name).with_retention(mark), |name: &str, mark| reader(name, &format!("t{mark}"))]
        {
            let racing = [1, 2]
                .map(|mark: i64| aws.start(&format!("sync --owner team{mark}"), &aws.by_arn(declare(&name, mark))));
            let mut codes = racing.map(|sync| sync.finish().code);
            let winner = codes.iter().position(|code| *code == Some(0)).unwrap() as i64 + 1;
            codes.sort();
            assert_eq!(codes, [Some(0), Some(1)]);
            aws.run(&format!("plan --exit-code --owner team{winner}"), &aws.by_arn(declare(&name, winner))).succeeds();
        }
    }
}

#[test]
fn a_topic_and_a_principal_are_handed_over() {
    let ours = [topic("events").deletable().with_retention(9000), reader("legacy", "events")];
    let aws = Aws::having(&[&ours[..], &[with_logins()]].concat()[..]);
    let offered = [&ours.clone().map(|one| one.annotated(HAND_OVER_TO, "heir"))[..], &[with_logins()]].concat();
    aws.sync(&offered[..]).succeeds();
    aws.run(PRUNE, &with_logins());
    aws.run("sync --owner heir", &[topic("events"), ours[1].clone()].map(|one| aws.by_arn(one))).succeeds();
    aws.sync(&offered[..]).succeeds().says("retained");
    aws.run(PRUNE, &with_logins()).succeeds();
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn a_declared_user_is_no_orphan_however_its_cluster_is_spelt() {
    let moved = |manifest: Manifest| manifest.with("clusterRef.from.name", "prod-orders").in_namespace("shop");
    let cluster = with_logins().called("prod-orders").in_namespace("shop");
    let aws = Aws::having(&[
        cluster.clone(),
        moved(user("billing")),
        moved(reader("legacy", "events")),
        moved(topic("a").deletable()),
    ]);
    let by_arn = [user("billing"), reader("legacy", "events"), topic("a").deletable()]
        .map(|one| aws.by_arn(one).in_namespace("shop"));
    aws.run(PRUNE, &[&by_arn[..], std::slice::from_ref(&cluster)].concat()[..]).succeeds();
    // The SCRAM user's manifest goes, and a principal of the same name stays.
    aws.run(
        PRUNE,
        &[cluster, moved(reader("billing", "billing").called("kept")), by_arn[1].clone(), by_arn[2].clone()],
    );
    assert_eq!(aws.contents().acls(), ["User:billing 3 billing", "User:legacy 3 events"]);
    assert_eq!(aws.contents().replicas("a").len(), 3);
}

#[test]
fn the_user_that_we_log_in_as_is_not_pruned() {
    let cluster = orders().secured_by("scram").annotated(LOGIN, &secret_of("admin"));
    let aws = Aws::having(&[cluster.clone(), super::lockdown::administrator()]);
    aws.run(PRUNE, &cluster).succeeds().says("stays since Cluster orders refers to it");
    assert_eq!(aws.all_writes(), [""; 0]);
}

#[test]
fn a_principal_that_is_changed_or_removed_loses_its_acls() {
    let aws = Aws::having(&[with_logins(), reader("legacy", "events"), reader("other", "events")]);
    let changed = reader("legacy", "events").with_principal("User:modern");
    aws.sync(&[with_logins(), changed.clone(), reader("other", "events")]).succeeds().says("Remove ACLs");
    assert_eq!(aws.contents().acls(), ["User:modern 3 events", "User:other 3 events"]);
    aws.sync(&[with_logins(), changed.clone()]).succeeds().says("KafkaUser other");
    aws.run(PRUNE, &[with_logins(), changed]).succeeds();
    assert_eq!(aws.contents().acls(), ["User:modern 3 events"]);
}

#[test]
fn a_removed_topic_is_an_orphan_and_is_pruned_only_if_its_manifest_said_so() {
    let stays = topic("stays");
    let aws = Aws::having(&[orders(), stays.clone(), topic("usual"), topic("scratch").deletable()]);
    aws.run("plan", &[orders(), stays.clone()]).succeeds().says("Topic usual").says("Topic scratch");
    aws.run(PRUNE, &[orders(), stays]).succeeds().says("Topic usual");
    assert_eq!(aws.writes(), ["DeleteTopics"]);
    assert_eq!(["usual", "scratch"].map(|name| aws.contents().replicas(name).len()), [3, 0]);
}

#[test]
fn a_guard_outlives_the_manifest_that_left_it() {
    let retained = topic("events").annotated(DELETION_POLICY, "retain");
    let aws = Aws::having(&[orders(), retained.clone()]);
    aws.run("delete --yes --only events", &[orders(), retained]).succeeds();
    let careless = aws.by_arn(topic("events").deletable());
    aws.assert_fails("sync --owner stranger", &careless, "the guard against deletion");
    aws.assert_fails("delete --yes --owner stranger", &careless, "the guard against deletion");
}

#[test]
fn a_record_that_is_lost_deletes_nothing_and_is_made_again() {
    let all = [with_logins(), topic("events").deletable(), reader("legacy", "events")];
    let aws = Aws::having(&all);
    let record = || aws.ssm("GetParametersByPath", json!({"Path": "/brokerkeeper/ownership", "Recursive": true}));
    let names: Vec<_> = record()["Parameters"].as_array().unwrap().iter().map(|one| one["Name"].clone()).collect();
    aws.ssm("DeleteParameters", json!({"Names": names}));
    aws.run(PRUNE, &with_logins()).succeeds();
    aws.sync(&all).succeeds().says("Take ownership");
    assert_eq!(aws.writes(), [""; 0]);
    aws.run("delete --yes", &all).succeeds();
    assert_eq!(record()["Parameters"], json!([]));
}

#[test]
fn a_permission_that_the_record_needs_is_named() {
    for action in ["GetParametersByPath", "PutParameter"] {
        let aws = Aws::having(&with_logins());
        aws.inject(Fault::new(action, Effect::Deny).times(u32::MAX));
        aws.sync(&[with_logins(), topic("events"), reader("legacy", "events")]).exits(1).says(&format!("ssm:{action}"));
        assert_eq!(aws.writes(), [""; 0]);
    }
}

#[test]
fn a_guard_that_comes_with_a_refused_edit_is_stored() {
    let before = [topic("events").deletable(), user("billing"), cluster("spare"), replicator("copy")];
    let clusters = [with_logins(), cluster("standby").secured_by("iam")];
    let aws = Aws::having(&[&before[..], &clusters].concat()[..]);
    let refused = [
        topic("events").with("partitions", 1),
        user("billing").with("scram.kmsKeyID", "alias/other"),
        cluster("spare").with(SUBNETS, ["subnet-x", "subnet-y", "subnet-z"]),
        replicator("copy").with("topics.startingPosition", "EARLIEST"),
    ];
    let edit = [&refused.map(Manifest::protected)[..], &clusters].concat();
    aws.run("plan", &edit[..]).exits(1).says("this will be refused");
    aws.sync(&edit[..]).exits(1).says("4 refused");
    aws.control(Control::ClearLog);
    aws.run(PRUNE, &clusters);
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn the_delete_of_a_scram_user_leaves_the_acls_that_a_principal_has_taken_over() {
    let aws = Aws::having(&[with_logins(), user("billing")]);
    aws.sync(&[with_logins(), reader("billing", "billing").called("external")]).succeeds();
    aws.run("delete --yes --only billing", &[with_logins(), user("billing")]).succeeds().says("Its ACLs stay");
    assert_eq!(aws.contents().acls(), ["User:billing 3 billing"]);
}
