//! The IAM policy that keeps a team's role inside its prefixes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Team;
use crate::msk::contents::record::{Record, Subject};
use crate::msk::contents::segment;
use crate::msk::contents::terms::Access;
use crate::msk::user::acl::{ANY, Acl, GROUP, Operation, TOPIC, TRANSACTION};
use crate::msk::user::iam;

/// Gives the team its own topics, groups and transactional ids, the topics that are shared with it, and what `sync`
/// needs for topics. It gives no right to write ACLs or quotas, since IAM cannot hold those to a prefix.
pub fn policy(team: &Team, cluster: &str, record: &Record) -> Value {
    let allow = |thing, name: &String, is_prefix, operation: Operation| Acl {
        thing,
        name: name.clone(),
        is_prefix,
        host: ANY.to_owned(),
        is_allowed: true,
        operation: operation as i8,
    };
    let own = |prefix| [TOPIC, GROUP, TRANSACTION].map(|thing| allow(thing, prefix, true, Operation::All));
    let mut rules: BTreeSet<_> = team.terms.prefixes.iter().flat_map(own).collect();
    for (subject, entry) in record.iter() {
        let (Subject::Topic(name), Some(share)) = (subject, entry.shared_with.get(&team.name)) else { continue };
        let operation = |access: &Access| if *access == Access::Read { Operation::Read } else { Operation::Write };
        rules.extend(share.allow.iter().map(|access| allow(TOPIC, name, false, operation(access))));
    }
    let mut policy = iam::policy(&rules, cluster);
    let topics =
        team.terms.prefixes.iter().map(|prefix| format!("{}/{prefix}*", cluster.replacen(":cluster/", ":topic/", 1)));
    let in_ssm = cluster.split(":cluster/").next().unwrap_or_default().replacen(":kafka:", ":ssm:", 1);
    let parameters = format!("{in_ssm}:parameter{}", segment::path_of(cluster));
    let for_sync = [
        (json!(["kafka:DescribeConfigurationRevision", "kafka:ListClustersV2"]), json!(ANY)),
        (
            json!([
                "kafka:DescribeClusterV2",
                "kafka:GetBootstrapBrokers",
                "kafka:ListTopics",
                "kafka-cluster:DescribeCluster"
            ]),
            json!(cluster),
        ),
        (json!(["kafka:DescribeTopic"]), json!(Vec::from_iter(topics))),
        (
            json!(["ssm:DeleteParameters", "ssm:GetParametersByPath", "ssm:PutParameter"]),
            json!([parameters, format!("{parameters}/*")]),
        ),
    ];
    let statements =
        for_sync.map(|(actions, resource)| json!({"Effect": "Allow", "Action": actions, "Resource": resource}));
    policy["Statement"].as_array_mut().into_iter().for_each(|all| all.extend(statements.clone()));
    policy
}
