//! `plan --out`, and `sync --plan`.

use crate::harness::*;

const APPLY: &str = "sync --plan reviewed.json";

fn save(aws: &Aws, manifests: &(impl Input + ?Sized)) -> String {
    aws.run("plan --out reviewed.json", manifests).succeeds();
    std::fs::read_to_string(aws.directory.path().join("reviewed.json")).unwrap()
}

#[test]
fn an_edited_manifest_is_refused_with_no_write_and_an_unedited_one_is_applied() {
    let (aws, other) = (Aws::having(&[orders(), cluster("other")]), || cluster("other").with(VOLUME, 150));
    let reviewed = || orders().with(VOLUME, 200).with(VERSION, "3.9.x").in_wave(1);
    save(&aws, &[reviewed(), other()]);
    for (manifests, fault) in [
        (vec![reviewed().with(VOLUME, 300), other()], "The saved plan lacks the step: Change the storage"),
        (vec![reviewed().with(VOLUME, 100), other()], "Cluster orders: Its manifest has been edited"),
        (vec![reviewed().in_wave(0), other()], "Cluster orders: Its manifest has been edited"),
        (vec![reviewed(), other(), cluster("new")], "Cluster new: The saved plan lacks"),
        (vec![reviewed()], "Cluster/default/other: Its manifest has been removed"),
    ] {
        aws.run(APPLY, &manifests[..]).exits(1).says(fault).says("nothing was changed");
    }
    aws.run(&format!("{APPLY} --owner another"), &[reviewed(), other()]).exits(1).says("made for the owner");
    assert_eq!(aws.writes(), [""; 0]);
    let resaved = format!("\u{feff}# Reviewed.\n{}", [other(), reviewed()].text()).replace('\n', "\r\n");
    aws.run(APPLY, resaved.as_str()).succeeds();
    aws.run(APPLY, resaved.as_str()).succeeds();
    assert_eq!(aws.writes().len(), 3);
}

#[test]
fn a_change_in_aws_since_the_review_is_refused_before_or_during_the_run() {
    let (aws, edited) =
        (Aws::having(&orders()), orders().with(VERSION, "3.9.x").with(VOLUME, 200).with("tags.team", "a"));
    save(&aws, &edited);
    aws.slow_down();
    let sync = aws.start(APPLY, &edited);
    aws.wait_for_call("UpdateBrokerStorage");
    aws.call("POST", "/v1/tags/{}", &aws.cluster("orders")["clusterArn"], json!({"tags": {"team": "b"}}));
    aws.speed_up();
    sync.finish().exits(1).says("The saved plan lacks the step: Set tags");
    aws.run(APPLY, &edited).exits(1).says("nothing was changed");
    assert_eq!(aws.cluster("orders")["tags"]["team"], "b");
}

#[test]
fn it_holds_when_a_window_splits_a_change_of_storage_or_joins_it() {
    let edited = orders()
        .with(TYPE, "kafka.m5.4xlarge")
        .with(VOLUME, 200)
        .with_throughput(250)
        .annotated(WINDOW, "Sat 02:00-06:00 UTC");
    let (closed, open) = (NOON, "2030-01-05T02:00:00Z");
    for (planned_at, applied_at, writes) in [(closed, open, 2), (open, closed, 3)] {
        let aws = Aws::having(&orders().annotated(WINDOW, "Sat 02:00-06:00 UTC"));
        aws.set_clock(planned_at);
        save(&aws, &edited);
        aws.set_clock(applied_at);
        aws.run(&format!("{APPLY} --exit-when-held"), &edited).never_says("refused");
        aws.set_clock("2030-01-12T02:00:00Z");
        aws.run(APPLY, &edited).succeeds();
        assert_eq!(aws.writes().len(), writes);
    }
}

/// With a new process for each step, as after a crash at any point.
#[test]
fn it_goes_on_after_any_step_for_every_kind() {
    let broker = || telemetry().with_volume();
    let follower = |name: &str| cluster(name).annotated(FOLLOWS, "tuning");
    let created = [
        configuration("tuning", "num.partitions=1"),
        follower("a"),
        follower("b"),
        shared_orders().with("policy", policy("111122223333")),
        connection("clients"),
        broker(),
        telemetry().called("plain"),
    ];
    let mut edited = created.clone();
    edited[0] = configuration("tuning", "num.partitions=2");
    edited[1] = follower("a").with(VERSION, "3.9.x").with(BROKERS, 6).in_wave(1).with("tags.team", "x");
    edited[2] = follower("b")
        .secured_by("scram")
        .with(SECRETS, [secret("one")])
        .with(TYPE, "kafka.m7g.large")
        .with(VOLUME, 200)
        .in_wave(2);
    edited[5] = broker().with_user("added").with("ec2.dataVolume.size", 20).in_wave(1);
    edited[6] = telemetry()
        .called("plain")
        .with("ec2.ingress", json!([]))
        .with("ec2.instanceType", "t4g.medium")
        .with("ec2.elasticIP", false);
    let aws = Aws::new();
    for manifests in [created, edited] {
        save(&aws, &manifests);
        wait_until("the end", || {
            let finished = aws.run(&format!("{APPLY} --no-wait --max-disruptions 1"), &manifests);
            assert!([Some(0), Some(3)].contains(&finished.code), "{}", finished.all());
            finished.code == Some(0)
        });
        aws.assert_converged(&manifests);
    }
}

#[test]
fn a_rollout_that_fails_is_cleared_up_although_no_plan_had_those_steps() {
    let (aws, edited) = (Aws::having(&telemetry().with_volume()), telemetry().with_volume().with("version", "2.0.21"));
    let serving = aws.estate().running;
    save(&aws, &edited);
    aws.inject(Fault::new("RunInstances", Effect::FailOperation { message: "It does not start".into() }));
    aws.run(APPLY, &edited).exits(1).says("did not start").never_says("saved plan");
    assert_eq!(aws.estate().running, serving);
}

#[test]
fn an_approval_may_be_added_and_a_prune_must_be_in_the_plan() {
    let (aws, edited) = (Aws::having(&[orders(), cluster("old")]), orders().asking("required").with(VERSION, "3.9.x"));
    save(&aws, &edited);
    let (approved, prune) = (aws.approved("plan", &edited), "--prune --owner default");
    aws.run(&format!("{APPLY} {prune}"), &approved).exits(1).says("Cluster old: The saved plan lacks the step: Delete");
    aws.run(&format!("plan --out reviewed.json {prune}"), &edited).succeeds();
    aws.run(&format!("{APPLY} {prune}"), &approved).succeeds();
    assert_eq!(aws.writes(), ["TagResource", UPGRADE, "DeleteCluster"]);
}

#[test]
fn the_file_holds_no_value_and_one_that_cannot_be_used_changes_nothing() {
    let (aws, manifests) = (Aws::new(), orders().with("tags.team", "hush").running("ssl.cipher.suites=hush"));
    let saved = save(&aws, &manifests);
    assert!(!saved.contains("hush") && !saved.contains("subnet-"), "{saved}");
    for (content, fault) in [
        (saved.replace("\"version\": 1", "\"version\": 2"), "it has version 2"),
        (saved[..saved.len() / 2].to_owned(), "not a saved plan"),
        (saved.replace("\"steps\"", "\"stops\""), "it is damaged"),
        (aws.run("plan -o json", &manifests).stdout, "not a saved plan"),
        (String::new(), "not a saved plan"),
    ] {
        aws.write("reviewed.json", content);
        aws.run(APPLY, &manifests).exits(2).says(fault);
    }
    aws.run("sync --plan missing.json", &manifests).exits(2).says("missing.json");
    aws.run("plan --out missing/plan.json", &manifests).exits(1).says("cannot be saved");
    aws.inject(Fault::new("ListClustersV2", Effect::Deny));
    aws.run("plan --out unread.json", &manifests).exits(1).says("not saved");
    assert!(aws.writes().is_empty() && !aws.directory.path().join("unread.json").exists());
}

/// A file of version 1 is still to be applied by later releases.
#[test]
fn the_stored_format_does_not_change() {
    let aws = Aws::new();
    insta::assert_snapshot!(save(&aws, &orders().in_wave(1).running("num.partitions=3")));
}

#[test]
fn a_saved_plan_takes_a_hand_over() {
    let aws = Aws::having(&orders());
    aws.sync(&orders().annotated(HAND_OVER_TO, "heir")).succeeds();
    aws.run("plan --out reviewed.json --owner heir", &orders()).succeeds();
    aws.run(&format!("{APPLY} --owner heir"), &orders()).succeeds();
    assert_eq!(aws.writes(), ["TagResource", "TagResource", "UntagResource"]);
}

#[test]
fn a_saved_plan_rolls_out_a_broker_whose_every_step_needs_approval() {
    let guarded = telemetry().annotated("brokerkeeper.dev/approval", "always");
    let aws = Aws::having(&telemetry());
    aws.sync(&guarded).succeeds();
    let edit = aws.approved("plan", &guarded.with_user("dashboard").with("version", "2.0.21"));
    save(&aws, &edit);
    aws.run(APPLY, &edit).succeeds();
    aws.assert_converged(&edit);
}
