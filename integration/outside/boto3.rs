//! boto3 has the calls of a migration to Express that the Rust SDK lacks, so its requests are the standard for ours.

use std::collections::{BTreeMap, BTreeSet};

use super::installed;
use crate::harness::*;

/// Returns the value with each text in it left out.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            BTreeMap::from_iter(fields.iter().map(|(name, one)| (name.clone(), shape(one)))).into_iter().collect()
        }
        Value::Array(items) => items.iter().map(shape).collect(),
        Value::String(_) => "".into(),
        other => other.clone(),
    }
}

/// The simulator knows a call by its method and its path, so an action that both clients reach has the same in both.
fn requests(aws: &Aws) -> BTreeSet<String> {
    let is_new = |call: &LoggedCall| {
        ["Assessment", "TopicReassignment", "BrokerType"].iter().any(|noun| call.action.contains(noun))
    };
    aws.simulator
        .calls()
        .into_iter()
        .filter(is_new)
        .map(|call| format!("{} {}", call.action, shape(&call.body)))
        .collect()
}

#[test]
#[ignore = "needs boto3: run integration/run"]
fn boto3_makes_a_migration_to_express_with_the_same_requests() {
    let manifests = orders().with(VERSION, "3.9.x.kraft").running(CLEAN_ELECTIONS);
    let aws = Aws::having(&manifests);
    aws.control(Control::SetOperationTime { millis: 1000 });
    aws.create_topic("events", 3, 3);
    aws.create_topic("thin", 3, 2);
    let (script, arn) =
        (aws.write("express.py", include_str!("express.py")), aws.cluster("orders")["clusterArn"].take());
    run(aws.program(installed("pypi/bin/python")).arg(script).arg(arn.as_str().unwrap())).succeeds();
    aws.assert_converged(&manifests.map(|one| if one.0["kind"] == "Cluster" { one.on_express() } else { one }));

    let ours = Aws::new();
    crate::express::tour(&ours);
    assert_eq!((requests(&ours).len(), requests(&ours)), (10, requests(&aws)));
}
