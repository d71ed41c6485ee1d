//! The IAM policy that a user's rules mean. From the MSK Developer Guide, on the semantics of actions and resources.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::acl::{ANY, Acl, CLUSTER, GROUP, OPERATIONS, Operation, TOPIC};

fn resource(cluster: &str, thing: i8, pattern: &str) -> String {
    let kind = match thing {
        CLUSTER => return cluster.to_owned(),
        TOPIC => ":topic/",
        GROUP => ":group/",
        _ => ":transactional-id/",
    };
    format!("{}/{pattern}", cluster.replacen(":cluster/", kind, 1))
}

/// Escapes the ACL's name, since IAM would take `?` for any character and `${` for a variable.
fn pattern(acl: &Acl) -> String {
    acl.name.replace('$', "${$}").replace('?', "${?}") + if acl.is_prefix { ANY } else { "" }
}

pub fn policy(rules: &BTreeSet<Acl>, cluster: &str) -> Value {
    let mut grants = BTreeMap::from([((false, cluster.to_owned()), BTreeSet::from(["Connect"]))]);
    for acl in rules {
        let mut grant =
            |resource: String, action| grants.entry((!acl.is_allowed, resource)).or_default().insert(action);
        let of_thing = || {
            let all = OPERATIONS.iter().filter(|(thing, ..)| *thing == acl.thing);
            all.filter_map(|(thing, operation, action)| Some((thing, operation, action.as_ref()?)))
        };
        let covered: Vec<_> =
            of_thing().map(|(_, operation, _)| *operation).filter(|operation| acl.covers(*operation)).collect();
        // IAM needs what Kafka implies spelled out.
        let implied: Vec<_> =
            covered.iter().filter_map(|operation| operation.implied().filter(|_| acl.is_allowed)).collect();
        for (thing, operation, action) in
            of_thing().filter(|(_, one, _)| covered.contains(one) || implied.contains(one))
        {
            match (*thing, operation) {
                (CLUSTER, Operation::Create) => grant(resource(cluster, TOPIC, ANY), *action),
                _ => grant(resource(cluster, *thing, &pattern(acl)), *action),
            };
        }
        if acl.is_allowed && acl.thing == TOPIC && acl.covers(Operation::Write) {
            grant(cluster.to_owned(), "WriteDataIdempotently");
        }
    }
    let statements = grants.into_iter().map(|((is_denied, resource), actions)| {
        let actions: Vec<_> = actions.iter().map(|action| format!("kafka-cluster:{action}")).collect();
        json!({"Effect": if is_denied { "Deny" } else { "Allow" }, "Action": actions, "Resource": resource})
    });
    json!({"Version": "2012-10-17", "Statement": statements.collect::<Vec<_>>()})
}
