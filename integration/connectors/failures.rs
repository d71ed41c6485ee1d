//! Updates that AWS rolls back, connectors that fail, and tasks that fail.

use super::beside_orders;
use crate::harness::*;

const REASON: &str = "batch.size must be at least 1";

fn bad() -> Manifest {
    connector("lines").configured("batch.size", "0")
}

#[test]
fn a_rollback_fails_with_the_reason_and_only_an_edit_or_a_retry_sends_it_again() {
    let aws = Aws::running(&[connector("lines")]);
    aws.break_connectors("batch.size", "0", REASON);
    let updates = || aws.calls("UpdateConnector").len();
    for unrelated in [bad(), bad(), bad().with("tags.a", "1")] {
        aws.sync(&beside_orders(unrelated)).exits(1).says(REASON).says("rolled back");
        assert_eq!(updates(), 1);
    }
    for _ in 0..2 {
        aws.sync(&beside_orders(bad().annotated(RETRY_ONCE, "1"))).exits(1).says(REASON);
        assert_eq!(updates(), 2);
    }
    aws.sync(&beside_orders(bad().with("state", "paused"))).exits(1);
    assert_eq!((aws.connector().state.as_str(), updates()), ("PAUSED", 2));
    aws.sync(&beside_orders(connector("lines"))).succeeds();
    assert_eq!((aws.connector().state.as_str(), updates()), ("RUNNING", 2));
}

#[test]
fn a_new_plugin_goes_ahead_of_a_configuration_that_has_failed_and_earns_it_another_try() {
    let (aws, edited) = (Aws::running(&[connector("lines")]), connector("lines").configured("batch.size", "5"));
    aws.inject(Fault::new("UpdateConnector", Effect::FailOperation { message: "Unknown property".into() }));
    aws.sync(&beside_orders(edited.clone())).exits(1);
    aws.upload(PLUGIN, "PK two");
    aws.sync(&beside_orders(edited)).succeeds();
    assert_eq!(aws.calls("UpdateConnector").len(), 3);
}

#[test]
fn a_plugin_that_is_rolled_back_holds_the_configuration_that_came_with_it() {
    let aws = Aws::running(&[connector("lines")]);
    aws.upload(PLUGIN, "PK two");
    aws.inject(Fault::new("UpdateConnector", Effect::FailOperation { message: "ClassNotFoundException".into() }));
    let edited = beside_orders(connector("lines").configured("batch.size", "5"));
    (0..2).for_each(|_| drop(aws.sync(&edited).exits(1).says("ClassNotFoundException")));
    assert_eq!(aws.writes(), ["PutObject", "CreateCustomPlugin", "UpdateConnector"]);
    aws.upload(PLUGIN, "PK three");
    aws.sync(&edited).succeeds();
    assert_eq!(aws.parts(), [1, 1]);
}

#[test]
fn a_create_that_fails_is_not_repeated_and_a_corrected_one_replaces_it() {
    let aws = Aws::running(&[]);
    aws.break_connectors("batch.size", "0", REASON);
    for (manifest, creates) in [(bad(), 1), (bad().annotated(RETRY_ONCE, "1"), 2)] {
        (0..2).for_each(|_| drop(aws.sync(&beside_orders(manifest.clone())).exits(1).says(REASON)));
        assert_eq!(aws.calls("CreateConnector").len(), creates);
    }
    assert_eq!(aws.writes_of(&beside_orders(connector("lines"))), ["DeleteConnector", "CreateConnector"]);
}

#[test]
fn running_with_failed_tasks_is_degraded_until_it_is_restarted() {
    let (aws, manifests) = (Aws::running(&[connector("lines")]), beside_orders(connector("lines")));
    let health = || aws.run("status -o json", &manifests).reports()[1]["health"]["state"].take();
    assert_eq!(health(), "ok");
    aws.control(Control::FailTasks { connector: "lines".into(), tasks: 1 });
    assert_eq!(health(), "degraded");
    aws.sync(&beside_orders(connector("lines").annotated(RESTART_CONNECTOR, "1"))).succeeds();
    assert_eq!(health(), "ok");
    aws.inject(Fault::new("GetMetricData", Effect::Deny).times(100));
    assert_eq!(health(), "unknown");
}
