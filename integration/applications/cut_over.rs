//! What a replicator will not copy, and how far it has got.

use crate::harness::*;

fn all(replicator: Manifest) -> [Manifest; 4] {
    let writer = reader("writer", "orders-0").with("acl", json!([{"allow": ["write"], "topic": "orders-0"}]));
    [with_logins(), cluster("standby").secured_by("iam"), writer, replicator]
}

#[test]
fn the_plan_names_the_topics_and_the_principals_that_are_left_behind() {
    let aws = Aws::having(&all(replicator("copy"))[..3]);
    (0..752).for_each(|number| aws.create_topic(&format!("orders-{number:03}"), 1, 1));
    let plan = aws.plan(&all(replicator("copy"))).remove(3);
    assert_eq!(effects(&plan), [["skips-old-records", "skips-topics", "skips-acls"]]);
    let named = |effect: usize| plan["steps"][0]["effects"][effect]["of"].clone();
    assert_eq!([named(1), named(2)], [json!(["orders-750", "orders-751"]), json!(["User:writer"])]);

    let narrow = replicator("copy").with("topics.exclude", ["orders-7.."]).with("topics.startingPosition", "EARLIEST");
    assert_eq!(effects(&aws.plan(&all(narrow))[3]), [["skips-acls"]]);
    aws.sync(&all(replicator("copy"))).succeeds();
    aws.run("status", &all(replicator("copy"))).says("not orders-750, orders-751").says("has not caught up");
}

#[test]
fn status_says_caught_up_only_with_no_lag_and_no_failure_and_names_the_active_groups() {
    let manifests = all(replicator("copy"));
    let aws = Aws::having(&manifests);
    let set = |name: &str, value| {
        aws.control(Control::SetReplicatorMetric { replicator: "copy".into(), name: name.into(), value })
    };
    let replication = || aws.run("status -o json", &manifests).reports()[3]["health"]["replication"].take();
    assert_eq!(replication()["hasCaughtUp"], false, "no topic matches");
    aws.create_topic("orders", 1, 3);
    let edited = aws.run("status -o json", &all(replicator("copy").with("topics.include", ["more"]))).reports();
    assert_eq!(edited[3]["health"]["replication"]["hasCaughtUp"], false);
    for group in ["billing", "gone"] {
        aws.control(Control::UseGroup { cluster: "orders".into(), group: group.into() });
    }
    aws.control(Control::LeaveGroup { cluster: "orders".into(), group: "gone".into() });
    assert_eq!(replication(), json!({"hasCaughtUp": true, "messageLag": 0, "activeSourceGroups": ["billing"]}));
    for (name, value, has_caught_up) in [
        ("MessageLag", Some(5.0), json!(false)),
        ("MessageLag", None, json!(null)),
        ("ReplicationFailures", Some(1.0), json!(false)),
    ] {
        set(name, value);
        assert_eq!(replication()["hasCaughtUp"], has_caught_up);
        set(name, Some(0.0));
    }
    set("MessageLag", Some(5.0));
    aws.run("delete --only Replicator/copy", &manifests).says("at least 5 records would never be copied");
    aws.control(broker_power(1, false));
    assert_eq!(replication()["activeSourceGroups"], Value::Null);
    set("MessageLag", Some(0.0));
    aws.cut_route();
    aws.inject(Fault::new("ListTopics", Effect::Deny));
    assert_eq!(replication()["hasCaughtUp"], Value::Null);
}
