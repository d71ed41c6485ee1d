//! Reads topics and brokers through AWS. These calls need no route to the cluster, but their data is a minute old.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_kafka::types::TopicInfo;
use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_kinds::msk::partitions::{Broker, Layout, Partition, Topic, is_canary};
use brokerkeeper_kinds::msk::topic::configs::{Configs, MIN_IN_SYNC};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::client::{Aws, AwsError, Memo, all_readable, if_found};

/// Few topics are read at once, since every other resource of the account shares the rate limit.
pub const READ_AT_ONCE: usize = 4;

pub async fn listed(aws: &Aws, arn: &str) -> Result<Vec<(String, TopicInfo)>, AwsError> {
    let action = "kafka:ListTopics";
    let topics = aws.read_pages(
        action,
        |token| aws.kafka().list_topics().cluster_arn(arn).max_results(100).set_next_token(token).send(),
        |page| (page.topics.unwrap_or_default(), page.next_token),
    );
    all_readable(action, topics.await?.into_iter().map(|mut topic| Some((topic.topic_name.take()?, topic))))
}

/// Lists the topics, sorted by name.
pub async fn list(aws: &Aws, arn: &str) -> Result<Vec<Topic>, AwsError> {
    let topics = listed(aws, arn).await?.into_iter().map(|(name, topic)| Topic {
        name,
        replication_factor: topic.replication_factor.unwrap_or_default().unsigned_abs(),
        is_in_sync: topic.out_of_sync_replica_count.unwrap_or_default() == 0,
        min_in_sync: None,
    });
    let mut topics: Vec<Topic> = topics.collect();
    topics.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(topics)
}

struct MinInSync(Option<u32>);

/// Reads each topic's `min.insync.replicas`. Each costs a call, so it is cached for ten minutes.
pub async fn min_in_sync(aws: &Aws, arn: &str, topics: Vec<String>) -> Result<Vec<(String, Option<u32>)>, AwsError> {
    let known = &aws.shared::<Memo<(String, String), MinInSync>>();
    let of = |name: String| async move {
        let request = aws.kafka().describe_topic().cluster_arn(arn).topic_name(&name);
        let read = || async {
            let reply = if_found(aws.read("kafka:DescribeTopic", || request.clone().send()).await)?;
            Ok(MinInSync(reply.and_then(|reply| decode(&reply.configs?)?.get(MIN_IN_SYNC)?.parse().ok())))
        };
        let found = known.get((arn.to_owned(), name.clone()), read).await?;
        Ok((name, found.0))
    };
    stream::iter(topics).map(of).buffered(READ_AT_ONCE).try_collect().await
}

pub fn decode(configs: &str) -> Option<Configs> {
    let configs: BTreeMap<String, Value> = serde_json::from_slice(&BASE64_STANDARD.decode(configs).ok()?).ok()?;
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Some(configs.into_iter().map(|(name, value)| (name, text(value))).collect())
}

/// Lists the brokers with their network interfaces. It fails unless there are `count`, since an operation may have come
/// after the cluster was read.
pub async fn nodes(aws: &Aws, arn: &str, count: Option<u32>) -> Result<Vec<(Broker, Option<String>)>, AwsError> {
    let action = "kafka:ListNodes";
    let nodes = aws.read_pages(
        action,
        |token| aws.kafka().list_nodes().cluster_arn(arn).max_results(100).set_next_token(token).send(),
        |page| (page.node_info_list.unwrap_or_default(), page.next_token),
    );
    let brokers = nodes.await?.into_iter().filter_map(|node| node.broker_node_info);
    let brokers: Vec<_> = all_readable(
        action,
        brokers.map(|one| Some((Broker { id: one.broker_id? as i32, zone: one.client_subnet? }, one.attached_eni_id))),
    )?;
    if let Some(count) = count.filter(|count| brokers.len() != *count as usize) {
        let message = format!("it lists {} brokers, and the cluster has {count}", brokers.len());
        return Err(AwsError::new(action, ErrorClass::Incomplete, message));
    }
    Ok(brokers)
}

/// Reads where every partition is, which costs a call for each topic.
pub async fn layout(aws: &Aws, arn: &str, count: Option<u32>, topics: &[Topic]) -> Result<Layout, AwsError> {
    let brokers = nodes(aws, arn, count).await?.into_iter().map(|(broker, _)| broker).collect();
    let names: Vec<Arc<str>> =
        topics.iter().filter(|one| !is_canary(&one.name)).map(|one| one.name.as_str().into()).collect();
    let partitions = stream::iter(names).map(|topic| partitions(aws, arn, topic)).buffered(READ_AT_ONCE);
    Ok(Layout::new(brokers, partitions.try_concat().await?))
}

async fn partitions(aws: &Aws, arn: &str, topic: Arc<str>) -> Result<Vec<Partition>, AwsError> {
    let action = "kafka:DescribeTopicPartitions";
    let request = aws.kafka().describe_topic_partitions().cluster_arn(arn).topic_name(&*topic).max_results(100);
    let all = aws.read_pages(
        action,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.partitions.unwrap_or_default(), page.next_token),
    );
    let all = if_found(all.await)?.into_iter().flatten().map(|one| {
        Some(Partition {
            topic: topic.clone(),
            index: one.partition?,
            replicas: one.replicas?,
            in_sync: one.isr.unwrap_or_default(),
            leader: one.leader.unwrap_or(-1),
            ..Partition::default()
        })
    });
    all_readable(action, all)
}
