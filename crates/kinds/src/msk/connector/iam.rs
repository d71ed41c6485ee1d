//! The IAM policy that a connector's role needs, by the MSK Developer Guide on the service execution role.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::Refusal;
use brokerkeeper_core::resource::Peers;
use serde_json::{Value, json};

use super::observation::BrokerLogin;
use super::properties::references;
use super::resource::Connector;
use super::{mqtt, topics};

const READ: [&str; 2] = ["DescribeTopic", "ReadData"];
const WRITE: [&str; 2] = ["DescribeTopic", "WriteData"];
const OWN: [&str; 5] = ["CreateTopic", "DescribeTopic", "DescribeTopicDynamicConfiguration", "ReadData", "WriteData"];

/// Returns the policy for the cluster with that ARN. It has nothing for the system at the connector's other end.
pub fn policy(connector: &Connector, cluster: &str, owner: &str, peers: &Peers) -> Result<Value, Refusal> {
    let (name, declared) = (&connector.name, &connector.declared);
    let mut config = declared.config.clone().unwrap_or_default();
    if let Some(link) = &declared.mqtt {
        config = link.resolve(&connector.header, peers)?.fill_in(&config, &BrokerLogin::default(), owner);
    }
    let mut carried = Vec::from_iter(connector.carried_topics().into_iter().map(|(_, topic)| topic));
    carried.extend(topics::of_schemas(&config).filter(|_| declared.topics.is_none()));
    if carried.is_empty() && declared.topics.is_none() {
        return Err(Refusal::invalid("spec.topics", "spec.config does not show its topics.", "List them here."));
    }
    let of_connect = ["configs", "offsets", "status"].map(|sort| format!("__amazon_msk_connect_{sort}_{name}_*"));
    let offsets =
        connector.declared_offsets_topic().map_or(format!("__amazon_msk_connect_offsets_{name}"), str::to_owned);
    let own = connector.own_topics().into_iter().map(|(_, topic)| topic).chain(of_connect).chain([offsets]).collect();
    let on_carried = match topics::is_sink(&config) {
        true => READ.to_vec(),
        false if config.keys().any(|key| key.starts_with("topic.creation.")) => [&["CreateTopic"][..], &WRITE].concat(),
        false => WRITE.to_vec(),
    };
    // AWS documents only the prefix of the workers' group.
    let groups = vec!["__amazon_msk_connect_*".to_owned(), format!("connect-{name}")];
    let in_kafka = |actions: &[&str], sort: &str, names: Vec<String>| {
        let actions = actions.iter().map(|action| format!("kafka-cluster:{action}")).collect();
        let inside = |name: &String| format!("{}/{name}", cluster.replacen(":cluster/", &format!(":{sort}/"), 1));
        (actions, if sort == "cluster" { vec![cluster.to_owned()] } else { names.iter().map(inside).collect() })
    };
    let mut grants: Vec<(Vec<String>, Vec<String>)> = vec![
        in_kafka(&["Connect", "DescribeCluster", "WriteDataIdempotently"], "cluster", Vec::new()),
        in_kafka(&on_carried, "topic", carried),
        in_kafka(&OWN, "topic", own),
        in_kafka(&["AlterGroup", "DescribeGroup"], "group", groups),
    ];
    let values = config.values().chain(declared.worker.iter().flat_map(|worker| worker.values()));
    let reads: BTreeSet<_> =
        values.flat_map(|value| references(value)).flat_map(|one| reads_of(one, cluster)).collect();
    grants.extend(reads.into_iter().map(|(action, arn)| (vec![action.to_owned()], vec![arn])));
    let statements = grants.into_iter().filter(|(_, resources)| !resources.is_empty());
    let statements = statements.map(|(actions, on)| json!({"Effect": "Allow", "Action": actions, "Resource": on}));
    Ok(json!({"Version": "2012-10-17", "Statement": statements.collect::<Vec<_>>()}))
}

/// Returns the actions and ARNs that one of AWS's config providers needs for a reference.
fn reads_of((provider, rest): (&str, &str), cluster: &str) -> Vec<(&'static str, String)> {
    let start = cluster.split(":cluster/").next().unwrap_or_default();
    let arn = |service: &str, resource: String| {
        format!("{}:{resource}", start.replacen(":kafka:", &format!(":{service}:"), 1))
    };
    // Secrets Manager ends each ARN with six characters of its own.
    let secret = |name: &str| ("secretsmanager:GetSecretValue", arn("secretsmanager", format!("secret:{name}-??????")));
    let (path, key) = rest.split_once(':').unwrap_or(("", rest));
    let key = key.split('?').next().unwrap_or_default();
    match provider.to_lowercase().as_str() {
        "secretsmanager" | "secretmanager" => vec![secret(path)],
        "ssm" => {
            let parameter = ("ssm:GetParameter", arn("ssm", format!("parameter/{}", key.trim_start_matches('/'))));
            [parameter].into_iter().chain(mqtt::secret_behind(key).map(secret)).collect()
        }
        "s3import" => vec![("s3:GetObject", format!("arn:{}:s3:::{key}", start.split(':').nth(1).unwrap_or("aws")))],
        _ => Vec::new(),
    }
}
