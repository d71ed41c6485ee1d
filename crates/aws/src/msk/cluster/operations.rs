//! Reads a cluster's past and running operations.

use aws_sdk_kafka::types::ClusterOperationInfo;
use brokerkeeper_core::plan::Operation;
use brokerkeeper_engine::driver::Progress;
use brokerkeeper_kinds::msk::cluster::Observation;

use super::{from_sdk, past};
use crate::client::{Aws, AwsError, if_found};

/// Lists the operations, newest first.
async fn list(aws: &Aws, arn: &str) -> Result<Vec<ClusterOperationInfo>, AwsError> {
    let operations = aws.read_pages(
        "kafka:ListClusterOperations",
        |token| aws.kafka().list_cluster_operations().cluster_arn(arn).max_results(100).set_next_token(token).send(),
        |page| (page.cluster_operation_info_list.unwrap_or_default(), page.next_token),
    );
    let mut operations: Vec<ClusterOperationInfo> = if_found(operations.await)?.unwrap_or_default();
    operations.sort_by_key(|operation| std::cmp::Reverse(operation.creation_time));
    Ok(operations)
}

pub async fn history(aws: &Aws, arn: &str) -> Result<Vec<Operation>, AwsError> {
    Ok(list(aws, arn).await?.iter().map(|info| past::operation(info, None).record).collect())
}

pub async fn read(aws: &Aws, arn: &str, seen: &mut Observation) -> Result<(), AwsError> {
    let operations = list(aws, arn).await?;
    // Only one operation runs at a time, so an older one that never got an end time is not running.
    let newest = operations.first().and_then(|operation| operation.creation_time);
    let newest_that_is = |progress: Progress| {
        let is_it = |operation: &&ClusterOperationInfo| {
            operation.creation_time == newest && from_sdk::progress(operation) == progress
        };
        operations.iter().find(is_it)?.operation_arn.clone()
    };
    seen.running_operation = newest_that_is(Progress::Running);
    seen.completed_operation = newest_that_is(Progress::Done).map(String::into_boxed_str);
    let current = seen.cluster.as_ref().and_then(|found| found.settings());
    seen.operations = operations.iter().map(|info| past::operation(info, current)).collect();
    seen.history =
        seen.operations.iter().filter(|past| past.has_completed).flat_map(|past| past.changes.clone()).collect();
    seen.storage_grown_at = operations.iter().filter_map(from_sdk::storage_growth).max();
    let switches = operations.iter().filter_map(|done| Some((done.creation_time, from_sdk::zookeeper_access(done)?)));
    seen.has_closed_zookeeper = switches.max().is_some_and(|(_, is_on)| !is_on);
    Ok(())
}

pub async fn progress(aws: &Aws, operation: &str) -> Result<Progress, AwsError> {
    let send = || aws.kafka().describe_cluster_operation().cluster_operation_arn(operation).send();
    let reply = if_found(aws.read("kafka:DescribeClusterOperation", send).await)?;
    let info = reply.and_then(|reply| reply.cluster_operation_info);
    Ok(info.as_ref().map_or(Progress::Done, from_sdk::progress))
}
