//! The reads of connectors, their parts, their operations and their tasks.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_kafkaconnect::operation::describe_connector_operation::DescribeConnectorOperationOutput;
use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_kinds::msk::cluster;
use brokerkeeper_kinds::msk::connector::observation::{Observed, Outcome, PastOperation, Tasks};
use brokerkeeper_kinds::msk::connector::parts::{File, Object, Part, Revision};
use brokerkeeper_kinds::msk::connector::properties::Properties;
use brokerkeeper_kinds::msk::connector::settings::leads_to;
use futures::future::try_join_all;
use tokio::time::Instant;

use super::from_sdk::{self, Listed};
use crate::client::{Aws, AwsError, Listing, Memo, all_readable, if_found, timestamp};
use crate::msk::cluster::{endpoints, fleet};
use crate::msk::metrics;

pub async fn list(aws: &Aws, since: Instant) -> Result<Arc<Vec<Listed>>, AwsError> {
    const ACTION: &str = "kafkaconnect:ListConnectors";
    let read = || async {
        let all = aws.read_pages(
            ACTION,
            |token| aws.connect().list_connectors().max_results(100).set_next_token(token).send(),
            |page| (page.connectors().iter().map(from_sdk::listed).collect(), page.next_token),
        );
        all_readable(ACTION, all.await?)
    };
    aws.shared::<Listing<Vec<Listed>>>().get(since, read).await
}

/// Describes the connector, and reads its tags. It returns `None` for one that has gone since it was listed.
pub async fn describe(aws: &Aws, Listed { arn, .. }: &Listed) -> Result<Option<Arc<Observed>>, AwsError> {
    const ACTION: &str = "kafkaconnect:DescribeConnector";
    let read = async {
        let reply = aws.read(ACTION, || aws.connect().describe_connector().connector_arn(arn).send()).await?;
        let send = || aws.connect().list_tags_for_resource().resource_arn(arn).send();
        let tags = aws.read("kafkaconnect:ListTagsForResource", send).await?.tags.into_iter().flatten().collect();
        all_readable::<_, Vec<_>>(ACTION, [from_sdk::connector(reply, tags).map(Arc::new)])
    };
    Ok(if_found(read.await)?.and_then(|mut one| one.pop()))
}

pub async fn describe_all(aws: &Aws, since: Instant) -> Result<Arc<Vec<Arc<Observed>>>, AwsError> {
    let read = || async {
        let all = try_join_all(list(aws, since).await?.iter().map(|listed| describe(aws, listed))).await?;
        Ok(all.into_iter().flatten().collect())
    };
    aws.shared::<Listing<Vec<Arc<Observed>>>>().get(since, read).await
}

pub async fn parts(aws: &Aws, since: Instant) -> Result<Arc<Vec<Part>>, AwsError> {
    const PLUGINS: &str = "kafkaconnect:ListCustomPlugins";
    const WORKERS: &str = "kafkaconnect:ListWorkerConfigurations";
    let read = || async {
        let plugins = aws.read_pages(
            PLUGINS,
            |token| aws.connect().list_custom_plugins().max_results(100).set_next_token(token).send(),
            |page| (page.custom_plugins().iter().map(from_sdk::plugin).collect(), page.next_token),
        );
        let mut parts: Vec<_> = all_readable(PLUGINS, plugins.await?)?;
        let workers = aws.read_pages(
            WORKERS,
            |token| aws.connect().list_worker_configurations().max_results(100).set_next_token(token).send(),
            |page| (page.worker_configurations().iter().map(from_sdk::worker).collect(), page.next_token),
        );
        parts.extend(all_readable::<_, Vec<_>>(WORKERS, workers.await?)?);
        Ok(parts)
    };
    aws.shared::<Listing<Vec<Part>>>().get(since, read).await
}

pub async fn worker_properties(aws: &Aws, revision: Option<Revision>) -> Result<Option<Properties>, AwsError> {
    const ACTION: &str = "kafkaconnect:DescribeWorkerConfiguration";
    let Some(Revision { arn, .. }) = revision else { return Ok(None) };
    let read = || async {
        let send = || aws.connect().describe_worker_configuration().worker_configuration_arn(&arn).send();
        let content = aws.read(ACTION, send).await?.latest_revision.and_then(|one| one.properties_file_content);
        let properties = content.and_then(|content| Properties::from_file(&BASE64_STANDARD.decode(content).ok()?));
        properties.ok_or_else(|| AwsError::new(ACTION, ErrorClass::Incomplete, "its properties cannot be read"))
    };
    // A listing that still has a deleted one is behind, which the next poll puts right.
    let is_behind = |error: AwsError| match error.class {
        ErrorClass::NotFound => AwsError { class: ErrorClass::Unavailable, ..error },
        _ => error,
    };
    let known = aws.shared::<Memo<String, Properties>>().get(arn.clone(), read).await.map_err(is_behind)?;
    Ok(Some(Properties::clone(&known)))
}

pub async fn plugin_failure(aws: &Aws, arn: &str) -> Result<Option<String>, AwsError> {
    let send = || aws.connect().describe_custom_plugin().custom_plugin_arn(arn).send();
    let reply = if_found(aws.read("kafkaconnect:DescribeCustomPlugin", send).await)?;
    Ok(reply.and_then(|reply| from_sdk::reason(reply.state_description()?, [])))
}

pub async fn object(aws: &Aws, File { bucket, key, version }: &File) -> Result<Option<Object>, AwsError> {
    const ACTION: &str = "s3:GetObject";
    let request = aws.s3().head_object().bucket(bucket).key(key).set_version_id(version.clone());
    let Some(reply) = if_found(aws.read(ACTION, || request.clone().send()).await)? else { return Ok(None) };
    let etag = reply.e_tag().ok_or_else(|| AwsError::new(ACTION, ErrorClass::Incomplete, "its reply has no ETag"))?;
    Ok(Some(Object {
        etag: etag.trim_matches('"').to_owned(),
        version: reply.version_id.clone().filter(|id| id != "null"),
        modified: timestamp(reply.last_modified()),
    }))
}

/// Reads a cluster's bootstrap strings, which change only with its version or its state.
pub async fn endpoints_of(aws: &Aws, cluster: &cluster::Observed) -> Result<Arc<BTreeMap<String, String>>, AwsError> {
    let key = (cluster.arn.clone(), cluster.version.clone(), cluster.state.clone());
    let arn = Some(cluster.arn.as_str()).filter(|_| cluster::Observed::is_up(&cluster.state));
    aws.shared::<Memo<_, BTreeMap<String, String>>>().get(key, || endpoints(aws, arn)).await
}

/// Returns the ARN of the cluster that a bootstrap string leads to. Those whose names are in the string are tried first.
pub async fn cluster_behind(aws: &Aws, bootstrap: &str, since: Instant) -> Result<Option<String>, AwsError> {
    let fleet = fleet(aws, since).await?;
    let mut clusters = Vec::from_iter(fleet.by_name.values());
    clusters.sort_by_key(|cluster| !bootstrap.contains(&cluster.name.to_lowercase().replace('-', "")));
    for cluster in clusters {
        if if_found(endpoints_of(aws, cluster).await)?.is_some_and(|endpoints| leads_to(bootstrap, &endpoints)) {
            return Ok(Some(cluster.arn.clone()));
        }
    }
    Ok(None)
}

pub async fn operation(aws: &Aws, arn: &str) -> Result<Option<DescribeConnectorOperationOutput>, AwsError> {
    let send = || aws.connect().describe_connector_operation().connector_operation_arn(arn).send();
    if_found(aws.read("kafkaconnect:DescribeConnectorOperation", send).await)
}

/// Lists the operations, newest first. It describes all of them, or else the failed ones since the last good update.
pub async fn operations(aws: &Aws, arn: &str, describes_all: bool) -> Result<Vec<PastOperation>, AwsError> {
    const ACTION: &str = "kafkaconnect:ListConnectorOperations";
    let request = aws.connect().list_connector_operations().connector_arn(arn).max_results(100);
    let listed = aws.read_pages(
        ACTION,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.connector_operations.unwrap_or_default(), page.next_token),
    );
    let mut listed = if_found(listed.await)?.unwrap_or_default();
    listed.sort_by_key(|operation| std::cmp::Reverse(operation.creation_time));
    let mut all: Vec<PastOperation> = all_readable(ACTION, listed.iter().map(from_sdk::operation))?;
    let is_recent =
        |past: &&mut PastOperation| describes_all || !past.is_update() || past.outcome != Outcome::Completed;
    for past in all.iter_mut().take_while(is_recent).filter(|past| describes_all || past.outcome == Outcome::Failed) {
        operation(aws, &past.record.arn).await?.inspect(|reply| from_sdk::describe(past, reply));
    }
    Ok(all)
}

/// Reads the newest counts of the tasks, which no call of MSK Connect shows.
pub async fn tasks(aws: &Aws, connector: &str) -> Result<Tasks, AwsError> {
    let names = ["RunningTaskCount", "ErroredTaskCount"];
    let [running, failed] = metrics::newest_of(aws, "AWS/KafkaConnect", ("ConnectorName", connector), names).await?;
    Ok(Tasks { running, failed })
}
