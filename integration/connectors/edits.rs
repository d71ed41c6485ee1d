//! Edits that work: updates, a new plugin, a pause, a restart and a replacement.

use super::beside_orders;
use crate::harness::*;

const OFFSETS: &str = "__amazon_msk_connect_offsets_lines";

#[test]
fn a_connector_is_made_with_its_parts_and_an_offsets_topic_and_all_go_before_the_cluster() {
    let (aws, manifests) =
        (Aws::new(), beside_orders(connector("lines").with("capacity", json!({"mcu": 2, "workers": 2}))));
    aws.upload(PLUGIN, "PK one");
    aws.control(Control::ClearLog);
    let planned = aws.plan(&manifests).remove(1);
    assert_eq!(planned["steps"][2]["monthlyCostChange"], 321.2);
    aws.run("plan --out saved.json", &manifests).succeeds();
    aws.run("sync --plan saved.json", &manifests).succeeds();
    assert_eq!(aws.writes().into_iter().filter(|call| call != "CreateClusterV2").collect::<Vec<_>>(), steps(&planned));
    assert_eq!(
        (aws.connector().state.as_str(), &aws.connector().details["offsetsTopic"]),
        ("RUNNING", &json!(OFFSETS))
    );
    aws.assert_converged(&manifests);
    aws.control(Control::ClearLog);
    aws.run("delete --yes", &manifests).succeeds();
    assert_eq!(aws.writes(), ["DeleteConnector", "DeleteCustomPlugin", "DeleteWorkerConfiguration", "DeleteCluster"]);
}

#[test]
fn one_edit_of_everything_is_two_updates_and_leaves_no_old_part() {
    let aws = Aws::running(&[connector("lines")]);
    aws.upload(PLUGIN, "PK two");
    let edited = connector("lines").configured("batch.size", "5").with("worker", json!({"producer.linger.ms": "5"}));
    let edited = beside_orders(edited.with("capacity", json!({"minWorkers": 1, "maxWorkers": 3})).asking("required"));
    let (edited, arn) = (aws.approve_last(edited), aws.connector().id);
    let planned = aws.plan(&edited).remove(1);
    let writes = aws.writes_of(&edited);
    assert_eq!(writes.iter().filter(|call| *call == "UpdateConnector").count(), 2);
    assert_eq!(writes, steps(&planned));
    assert_eq!(
        (aws.connector().id, aws.parts(), &aws.connector().details["offsetsTopic"]),
        (arn, [1, 1], &json!(OFFSETS))
    );
    aws.assert_converged(&edited);
    aws.run("history lines", &edited).succeeds().says("UPDATE_WORKER_SETTING").says("batch.size");
}

#[test]
fn the_same_file_again_or_under_another_key_is_no_new_plugin() {
    let aws = Aws::running(&[connector("lines")]);
    aws.upload(PLUGIN, "PK one");
    aws.upload("msk-plugins/copy.jar", "PK one");
    let moved = connector("lines").with("plugin", "s3://msk-plugins/copy.jar");
    [connector("lines"), moved].into_iter().for_each(|same| aws.assert_converged(&beside_orders(same)));
    aws.assert_refused(
        &beside_orders(connector("lines").with("plugin", "s3://msk-plugins/typo.jar")),
        "does not exist",
    );
}

#[test]
fn it_is_paused_resumed_and_restarted_once_for_each_value() {
    let aws = Aws::running(&[connector("lines")]);
    assert_eq!(aws.writes_of(&beside_orders(connector("lines").with("state", "paused"))), ["PauseConnector"]);
    let fixed = aws.approve_last(beside_orders(connector("lines").configured("batch.size", "5")));
    assert_eq!(aws.writes_of(&fixed), ["UpdateConnector", "ResumeConnector"]);
    for value in ["1", "2"] {
        let restarted = beside_orders(fixed[1].clone().annotated(RESTART_CONNECTOR, value));
        aws.inject(Fault::new("RestartConnector", Effect::LoseReply));
        assert_eq!(aws.writes_of(&restarted), ["TagResource", "RestartConnector", "TagResource"]);
        aws.assert_converged(&restarted);
    }
}

#[test]
fn a_replacement_waits_for_approval_and_keeps_the_name_and_the_position() {
    let aws = Aws::running(&[connector("lines")]);
    let (old, edited) = (aws.connector(), beside_orders(connector("lines").with("logs.logGroup", "lines")));
    aws.run("sync --exit-when-held", &edited).exits(3).says("approval").says("to replace it");
    assert_eq!(aws.writes(), [""; 0]);
    let approved = aws.approve_last(edited);
    aws.run("plan --out saved.json", &approved).succeeds().never_says("WARNING");
    aws.run("sync --plan saved.json", &approved).succeeds().never_says("WARNING");
    assert_eq!(aws.writes(), ["DeleteConnector", "CreateConnector"]);
    assert_ne!(aws.connector().id, old.id);
    assert_eq!(aws.connector().details["offsetsTopic"], old.details["offsetsTopic"]);
    // The token is spent, so it does not approve the way back.
    let reverted = beside_orders(approved[1].clone().with("logs", Value::Null));
    aws.run("sync --exit-when-held", &reverted).exits(3).says("approval");
}
