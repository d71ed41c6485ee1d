//! Reads what is in a replicator's source, and how far the replicator has got with it.

use std::time::Duration;

use brokerkeeper_core::error::CallError;
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::Observed as Cluster;
use brokerkeeper_kinds::msk::link::Host;
use brokerkeeper_kinds::msk::replicator::progress::{FAILURES, LAG, Progress};
use brokerkeeper_kinds::msk::replicator::{Observed, Source, gaps};
use brokerkeeper_kinds::msk::topic::has_topic_calls;
use futures::FutureExt;
use tokio::time::timeout;

use crate::client::Aws;
use crate::msk::{brokers, metrics, nodes, topic_calls};

/// Nothing says that there is a route to the source's brokers, so they get this long to answer.
const PATIENCE: Duration = Duration::from_secs(5);

fn access_to(host: &Host, cluster: &Cluster) -> BrokerAccess {
    BrokerAccess::to(cluster, host.manifest.and_then(|manifest| manifest.handling.login.as_ref()))
}

async fn topics(aws: &Aws, host: &Host<'_>, cluster: &Cluster) -> Option<Vec<String>> {
    if has_topic_calls(cluster)
        && let Ok(listed) = topic_calls::list(aws, &cluster.arn).await
    {
        return Some(listed.into_iter().map(|topic| topic.name).collect());
    }
    let access = access_to(host, cluster);
    let read = timeout(PATIENCE, brokers::read(aws, &access, |admin| admin.topics(None).boxed()));
    Some(read.await.ok()?.ok()?.topics.into_keys().collect())
}

/// Only a plan's remarks depend on these reads, so they may fail.
pub async fn contents(aws: &Aws, host: &Host<'_>) -> Source {
    let has_acls = host.declared_settings().is_some_and(|settings| settings.has_clients_under_acls());
    let Some(cluster) = host.live() else { return Source { has_acls, ..Source::default() } };
    let (access, mut acls) = (access_to(host, cluster), None);
    if has_acls {
        acls = timeout(PATIENCE, brokers::read(aws, &access, |admin| admin.acls().boxed()))
            .await
            .ok()
            .and_then(Result::ok);
    }
    Source { topics: topics(aws, host, cluster).await, acls, has_acls }
}

pub async fn progress(aws: &Aws, found: &Observed) -> Result<Progress, CallError> {
    let [first, second, third] = FAILURES.map(|(name, _)| name);
    let [lag, failures @ ..] =
        metrics::newest_of(aws, "AWS/Kafka", ("ReplicatorName", &found.name), [LAG, first, second, third]).await?;
    Ok(Progress { lag, failures, ..Progress::default() })
}

/// Adds what only the source can tell. `aws` is that of the source's region.
pub async fn add_to(progress: &mut Progress, aws: &Aws, host: &Host<'_>, found: &Observed) {
    let Some(cluster) = host.live() else { return progress.matching = Some(None) };
    let (access, count) = (access_to(host, cluster), nodes::count(cluster));
    let groups = timeout(PATIENCE, brokers::read(aws, &access, |admin| admin.active_groups(count).boxed())).await;
    let groups = groups.map_or(Err("Its brokers do not answer.".to_owned()), |read| read.map_err(|error| error.text));
    // MSK's own monitoring keeps a group on every cluster.
    let is_a_users = |group: &String| !group.starts_with("amazon.msk.canary");
    progress.active_groups = Some(groups.map(|groups| groups.into_iter().filter(is_a_users).collect()));
    progress.matching =
        Some(topics(aws, host, cluster).await.and_then(|names| gaps::matching(&found.spec.topics, &names)));
}
