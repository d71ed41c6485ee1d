//! Where `run` gets its manifests, and what it does when they are broken or gone.

use crate::harness::*;

const PRUNE: &str = "--prune --owner default --prune-delay 0";

fn put(aws: &Aws, key: &str, manifests: &(impl Input + ?Sized)) {
    aws.signed("s3", axum::http::Request::put(format!("/bucket/{key}")), manifests.text());
}

#[test]
fn a_broken_edit_keeps_the_last_good_set_and_never_prunes() {
    let aws = Aws::having(&[orders(), cluster("payments").with("enhancedMonitoring", "PER_BROKER")]);
    aws.write("manifests/orders.yaml", orders().with("enhancedMonitoring", "DEFAULT").text());
    let daemon = aws.daemon(PRUNE, &cluster("payments"));
    daemon.wait_for_states(&["in-sync"; 2]);
    for (broken, told) in [("", "is empty"), (&ORDERS[..150], "is required"), ("{", "not valid YAML")] {
        aws.write("manifests/orders.yaml", broken);
        wait_until(told, || daemon.status()["sourceError"].as_str().is_some_and(|error| error.contains(told)));
        aws.wait_for_polls();
    }
    assert!(daemon.get("/metrics").contains("brokerkeeper_source_ok 0"));
    aws.update("PUT", "monitoring", json!({"enhancedMonitoring": "PER_BROKER"}));
    wait_until("the repair", || aws.writes() == ["UpdateMonitoring"; 2]);

    aws.write("manifests/orders.yaml", orders().with(BROKERS, 6).text());
    aws.wait_for_call("UpdateBrokerCount");
    assert!(daemon.status()["sourceError"].is_null() && aws.calls("DeleteCluster").is_empty());
}

#[test]
fn manifests_that_are_broken_at_the_start_end_it_with_2() {
    let aws = Aws::new();
    aws.write("broken.yaml", "{");
    aws.run_alone("run -f broken.yaml --listen 127.0.0.1:0").exits(2).says("broken.yaml:");
    aws.run("run --listen 127.0.0.1:0", ORDERS).exits(2).says("stdin");
}

#[test]
fn a_manifest_that_is_removed_is_pruned_only_when_asked_and_after_the_delay() {
    for (flags, note) in [
        ("", None),
        ("--prune --owner default", Some("--prune-delay has not passed")),
        (&format!("{PRUNE} --max-deletes 0"), Some("--max-deletes is 0")),
    ] {
        let aws = Aws::having(&[orders(), cluster("old")]);
        let daemon = aws.daemon(flags, &orders());
        wait_until("the note", || {
            note.is_none_or(|note| daemon.status()["pruneNote"].as_str().is_some_and(|text| text.contains(note)))
        });
        aws.wait_for_polls();
        assert_eq!(aws.writes(), [""; 0]);
    }
    let aws = Aws::having(&[orders(), cluster("old")]);
    let daemon = aws.daemon(PRUNE, &[orders(), cluster("old")]);
    daemon.wait_for_states(&["in-sync"; 2]);
    aws.declare(&orders());
    wait_until("the delete", || aws.cluster("old").is_null());
    daemon.wait_for_states(&["in-sync"]);
    assert_eq!(aws.writes(), ["DeleteCluster"]);
}

#[test]
fn a_manifest_that_comes_back_calls_off_its_prune() {
    let aws = Aws::having(&[orders(), cluster("old")]);
    aws.control(Control::HoldState { cluster: "old".into(), state: "MAINTENANCE".into(), seconds: HOUR });
    let daemon = aws.daemon(PRUNE, &orders());
    daemon.wait_for_states(&["waiting", "in-sync"]);
    aws.declare(&[orders(), cluster("old")]);
    wait_until("the reload", || daemon.logged("manifests loaded").len() == 2);
    aws.wait_for_polls();
    aws.advance(HOUR);
    daemon.wait_for_states(&["in-sync"; 2]);
    assert_eq!(aws.writes(), [""; 0]);
}

#[test]
fn sighup_reads_the_sources_at_once() {
    let aws = Aws::having(&orders());
    let daemon = aws.daemon("--poll-interval 1h", &orders());
    aws.declare(&orders().with(BROKERS, 6));
    daemon.process.signal("HUP");
    aws.wait_for_call("UpdateBrokerCount");
}

#[test]
fn an_s3_prefix_is_read_again_when_it_changes_and_an_outage_prunes_nothing() {
    let aws = Aws::new();
    put(&aws, "prod/orders.yaml", &orders());
    put(&aws, "prod/team/payments.json", &cluster("payments"));
    put(&aws, "prod/README.md", "[");
    put(&aws, "prod-old/stale.yaml", &cluster("stale"));
    let daemon = Daemon::start(&mut aws.command(&format!("run -f s3://bucket/prod {PRUNE}")));
    daemon.wait_for_states(&["in-sync"; 2]);
    put(&aws, "prod/orders.yaml", &orders().with(BROKERS, 6));
    aws.wait_for_call("UpdateBrokerCount");
    assert_eq!(aws.calls("GetObject").len(), 3);

    aws.inject(Fault::new("ListObjectsV2", Effect::Deny).sometimes(100));
    wait_until("the error", || {
        daemon.status()["sourceError"].as_str().is_some_and(|error| error.contains("s3:ListBucket"))
    });
    aws.control(Control::ClearFaults);
    wait_until("the recovery", || daemon.status()["sourceError"].is_null());
    assert!(aws.calls("DeleteCluster").is_empty());
}

#[test]
fn a_source_that_has_gone_quiet_prunes_nothing() {
    let aws = Aws::having(&[orders(), cluster("old")]);
    aws.control(Control::HoldState { cluster: "old".into(), state: "MAINTENANCE".into(), seconds: HOUR });
    put(&aws, "orders.yaml", &orders());
    let daemon = Daemon::start(&mut aws.command(&format!("run -f s3://bucket {PRUNE} --call-timeout 1h")));
    daemon.wait_for_states(&["waiting", "in-sync"]);
    aws.inject(Fault::new("ListObjectsV2", Effect::DelayReply { millis: HOUR * 1000 }).sometimes(100));
    // Two poll intervals and a second, after which a read counts as hung.
    std::thread::sleep(std::time::Duration::from_secs(2));
    put(&aws, "old.yaml", &cluster("old"));
    aws.advance(HOUR);
    let is_noted = || daemon.status()["pruneNote"].as_str().is_some_and(|note| note.contains("has not answered"));
    wait_until("the note", || is_noted() || !aws.calls("DeleteCluster").is_empty());
    assert!(aws.calls("DeleteCluster").is_empty());
}

#[test]
fn a_cluster_that_is_made_again_does_not_inherit_the_delay() {
    let aws = Aws::having(&[orders(), cluster("old")]);
    let daemon = aws.daemon("--prune --owner default --prune-delay 4s", &orders());
    wait_until("the note", || daemon.status()["pruneNote"].is_string());
    daemon.process.signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(4));
    aws.delete_by_hand("old");
    aws.sync(&cluster("old")).succeeds();
    daemon.process.signal("CONT");
    wait_until("the prune", || aws.calls("DeleteCluster").len() == 2);
    let (made, pruned) = (aws.calls("CreateClusterV2")[0].at, aws.calls("DeleteCluster")[1].at);
    assert!(pruned.duration_since(made).as_secs() >= 4);
}

#[test]
fn a_file_of_comments_blocks_no_edit() {
    let aws = Aws::having(&orders());
    aws.write("manifests/later.yaml", "# Nothing yet.\n");
    aws.write("manifests/placeholder.yaml", "");
    let daemon = aws.daemon("", &orders());
    aws.declare(&orders().with(BROKERS, 6));
    wait_until("the edit", || !aws.writes().is_empty() || daemon.status()["sourceError"].is_string());
    assert_eq!(aws.writes(), ["UpdateBrokerCount"]);
}
