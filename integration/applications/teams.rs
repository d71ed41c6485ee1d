//! Teams, where the platform and each tenant run their own `sync` on their own files.

use crate::harness::*;

const EXAMPLE: &str = include_str!("../../manifests/examples/teams.yaml");

fn platform() -> Vec<Manifest> {
    let billing = team("billing").with("limits.partitions", 9).with("limits.quotas.max.producerByteRate", 1000);
    [&with_logins().running(REQUIRES_ACLS)[..], &[billing, team("shipping")]].concat()
}

/// Runs the command as the team that the first manifest's name starts with.
fn by_tenant(aws: &Aws, command: &str, manifests: &[Manifest]) -> Finished {
    let manifests: Vec<_> = manifests.iter().map(|one| aws.by_arn(one.clone().of_its_team())).collect();
    aws.run(&format!("{command} --owner {}", manifests[0].0["metadata"]["namespace"].as_str().unwrap()), &manifests[..])
}

#[test]
fn one_sync_from_nothing_gives_teams_a_shared_topic_and_its_readers() {
    let aws = Aws::new();
    aws.run("plan --out plan.json", EXAMPLE).succeeds();
    aws.run("sync --plan plan.json", EXAMPLE).succeeds();
    aws.assert_converged(EXAMPLE);
    aws.assert_converged(aws.run_alone("import").succeeds().says("sharedWith").says("kind: Team").stdout.as_str());
    let answers = aws.run_alone("access --cluster orders --topic billing.invoices -o json").succeeds().json();
    let allowed = answers["access"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| format!("{} {}", one["principal"], one["allowed"]).replace('"', ""));
    assert_eq!(
        Vec::from_iter(allowed),
        [
            "User:billing.api [read,write,describe]",
            "User:billing.api+b [read,write,describe]",
            "User:shipping.labels [read,describe]",
            "User:* []"
        ]
    );
    let policy = aws.run("policy --only Team/shipping", EXAMPLE).succeeds();
    policy
        .says("/shipping.*")
        .says("/billing.invoices")
        .never_says("billing.*")
        .never_says("AlterCluster")
        .never_says("secretsmanager");
    aws.run("delete --yes", EXAMPLE).succeeds();
    assert!(aws.items("secret").is_empty() && aws.items("cluster").is_empty());
}

#[test]
fn a_tenants_own_sync_is_held_to_terms_that_its_files_do_not_have() {
    let aws = Aws::having(&platform()[..]);
    aws.create_topic("billing.by-hand", 4, 3);
    by_tenant(&aws, "sync", &[topic("billing.a"), user("billing.a")]).succeeds();
    assert_eq!(aws.contents().quotas(), ["billing.a producer_byte_rate=1000"]);
    aws.control(Control::ClearLog);
    for manifest in [
        topic("billing.b"),
        topic("billing.b").with("name", "shipping.b").with("partitions", 1),
        topic("stranger.a"),
        reader("billing.all", "billing.a").with_principal("User:*"),
        reader("billing.b", "shipping.b"),
        user("billing.a").with("quotas.producerByteRate", 1001),
    ] {
        let report = &by_tenant(&aws, "sync -o json", &[manifest]).exits(1).reports()[0];
        assert_eq!(report["refusals"][0]["code"], "outside-team", "{report}");
    }
    by_tenant(&aws, "sync", &[team("billing").with("limits.partitions", 999)])
        .exits(1)
        .says("Only the cluster's owner");
    assert_eq!(aws.all_writes(), [""; 0]);

    let tighter = [&platform()[..2], &[team("billing").with("limits.partitions", 1), team("shipping")]].concat();
    aws.sync(&tighter[..]).succeeds().says("past a limit");
    by_tenant(&aws, "sync", &[topic("billing.a").with_retention(999_999_999_999)]).succeeds();
    assert_eq!(aws.contents().replicas("billing.a").len(), 3);
}

#[test]
fn a_share_that_is_taken_back_is_revoked_and_cannot_be_granted_again() {
    let (aws, labels) = (
        Aws::having(&platform()[..]),
        [user("shipping.labels").with("acl", json!([{"allow": ["read", "write"], "topic": "billing.a"}]))],
    );
    let shared = |allow: &[&str]| [topic("billing.a").deletable().shared_with("shipping", allow)];
    by_tenant(&aws, "sync", &shared(&["read", "write"])).succeeds();
    by_tenant(&aws, "sync", &labels).succeeds();
    let step = by_tenant(&aws, "plan -o json", &shared(&["read"])).reports()[0]["steps"][0].take();
    assert_eq!((&step["impact"], &step["effects"][0]["of"]), (&json!("disconnect"), &json!(["User:shipping.labels"])));
    by_tenant(&aws, "sync", &shared(&["read"])).succeeds();
    by_tenant(&aws, "sync", &labels).exits(1).says("allow write on topic billing.a");
    assert_eq!(aws.contents().acls(), ["User:shipping.labels 3 billing.a"]);
    by_tenant(&aws, "delete --yes", &shared(&["read"])).succeeds();
    assert!(aws.contents().acls().is_empty() && aws.contents().replicas("billing.a").is_empty());
}

#[test]
fn a_team_that_goes_deletes_nothing_and_the_last_one_goes_only_with_approval() {
    let aws = Aws::having(&platform()[..]);
    by_tenant(&aws, "sync", &[topic("shipping.a"), user("shipping.a")]).succeeds();
    aws.run("sync --prune --owner default --max-deletes 2", &platform()[..2]).exits(1).says("No team would be left");
    aws.control(Control::ClearLog);
    aws.run("sync --prune --owner default", &platform()[..3]).succeeds();
    by_tenant(&aws, "sync", &[topic("shipping.a")]).exits(1).says("No team of the cluster has the namespace shipping");
    aws.run("delete --yes --only Team/billing --exit-when-held", &platform()[..3]).exits(3).says("approval");
    assert_eq!(aws.writes(), [""; 0]);
    by_tenant(&aws, "delete --yes", &[user("shipping.a")]).succeeds();
}

#[test]
fn a_tenants_broken_manifest_holds_no_wave_of_the_platform_or_of_another_team() {
    let good = |millis| topic("shipping.a").of_its_team().with_retention(millis).in_wave(2);
    let aws = Aws::having(&[&platform()[..], &[good(9000)]].concat()[..]);
    let broken = [topic("billing.a").with("name", "shipping.b"), topic("billing.b").with("partitions", 99)];
    let broken = [aws.by_arn(broken[0].clone().of_its_team()).in_wave(-1), broken[1].clone().of_its_team().in_wave(-1)];
    let mut all = [&platform()[..], &broken, &[good(5000)]].concat();
    all[1] = all[1].clone().with(TYPE, "kafka.m5.xlarge").in_wave(1);
    aws.sync(&all[..]).exits(1).says("2 refused");
    assert!(aws.calls("UpdateBrokerType").len() == 1 && aws.contents().configs("shipping.a")["retention.ms"] == "5000");
}

#[test]
fn the_status_page_groups_by_team_and_shows_its_use_of_each_limit() {
    let aws = Aws::having(EXAMPLE);
    let daemon = aws.daemon("", EXAMPLE);
    daemon.wait_for_states(&["in-sync"; 6]);
    let page = daemon.get("/");
    let sections: Vec<_> = page.split("<h2>").collect();
    assert!(sections.len() == 3 && sections[0].contains("platform/orders"), "{page}");
    for words in [
        "Team billing",
        "12 of 200",
        "limit 604800000, nearest value set 604800000",
        "limit 10485760, nearest value set 1048576",
        "billing/billing.invoices",
    ] {
        assert!(sections[1].contains(words), "{words} is not in {}", sections[1]);
    }
    assert!(sections[2].contains("shipping/shipping.labels"));
}

fn reading(user_name: &str, topic: &str) -> Manifest {
    user(user_name).with("acl", json!([{"allow": ["read"], "topic": topic}]))
}

#[test]
fn a_share_revokes_nothing_that_the_platform_has_granted() {
    let ours = [reading("shipping.etl", "billing.a"), reader("shipping.copy", "billing.a")];
    let aws = Aws::having(&[&platform()[..], &ours].concat()[..]);
    let before = aws.contents().acls();
    for manifest in [topic("billing.a").shared_with("shipping", &["write"]), topic("billing.a")] {
        by_tenant(&aws, "sync", &[manifest]).succeeds();
        assert_eq!(aws.contents().acls(), before);
    }
}

#[test]
fn a_shared_topic_is_not_deleted_while_its_acls_cannot_be_revoked() {
    let (aws, shared) =
        (Aws::having(&platform()[..]), [topic("billing.a").deletable().shared_with("shipping", &["read"])]);
    by_tenant(&aws, "sync", &shared).succeeds();
    by_tenant(&aws, "sync", &[reading("shipping.a", "billing.a")]).succeeds();
    aws.cut_route();
    by_tenant(&aws, "delete --yes --no-wait", &shared).says("the ACLs to be read");
    assert_eq!(aws.contents().replicas("billing.a").len(), 3);
}

#[test]
fn no_refusal_or_held_team_keeps_access_from_being_taken_away() {
    let aws = Aws::having(&platform()[..]);
    let labels = reading("shipping.a", "billing.a").plus("acl", json!({"allow": ["read"], "group": "shipping.a"}));
    by_tenant(&aws, "sync", &[topic("billing.a").shared_with("shipping", &["read"])]).succeeds();
    by_tenant(&aws, "sync", std::slice::from_ref(&labels)).succeeds();
    by_tenant(&aws, "sync", &[reading("shipping.a", "billing.typo").plus("acl", labels.0["spec"]["acl"][1].clone())])
        .exits(1);
    assert_eq!(aws.contents().acls().len(), 2);

    by_tenant(&aws, "sync", &[topic("billing.a").with("partitions", 2)]).exits(1).says("spec.partitions");
    assert_eq!(aws.contents().acls(), ["User:shipping.a 3 shipping.a"]);
    let (password, leaked) = (aws.password_of("shipping.a"), reading("shipping.a", "billing.a").annotated(ROTATE, "1"));
    by_tenant(&aws, "sync", &[leaked]).exits(1).says("no share");
    assert!(aws.contents().acls().is_empty() && aws.password_of("shipping.a") != password);

    let own = user("billing.a").of_its_team();
    aws.sync(&[&platform()[..], std::slice::from_ref(&own)].concat()[..]).succeeds();
    let mut all = [platform(), vec![own.with("acl", Value::Null)]].concat();
    all[2] = all[2].clone().with("limits.partitions", 10).asking("always");
    aws.run("sync --exit-when-held", &all[..]).exits(3);
    assert_eq!(aws.contents().acls(), [""; 0]);
}

#[test]
fn where_acls_are_not_required_a_reader_waits_for_the_topics_own_first_acl() {
    let (aws, labels) =
        (Aws::having(&[with_logins(), team("billing"), team("shipping")]), [reading("shipping.a", "billing.a")]);
    by_tenant(&aws, "sync", &[topic("billing.a").shared_with("shipping", &["read"])]).succeeds();
    by_tenant(&aws, "sync --exit-when-held", &labels).exits(3).says("would shut them out");
    by_tenant(&aws, "sync", &[user("billing.a")]).succeeds();
    by_tenant(&aws, "sync", &labels).succeeds();
}

#[test]
fn what_a_team_would_refuse_is_told_and_gets_no_policy() {
    let aws = Aws::having(&[&platform()[..2], &[reader("billing.old", "*")]].concat()[..]);
    aws.sync(&platform()[..]).succeeds().says("User:billing.old (allow read on topic *)");
    let by_iam = |topic| [reading("billing.a", topic).with("scram", Value::Null).with("iam", true)];
    by_tenant(&aws, "policy", &by_iam("*")).exits(1).says("reaches beyond").never_says("ReadData");
    by_tenant(&aws, "policy", &by_iam("billing.a")).succeeds().says("ReadData");
}
