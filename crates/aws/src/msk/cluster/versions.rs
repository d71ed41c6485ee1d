//! Reads the Kafka versions that AWS offers, and the upgrades between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_kafka::types::KafkaVersionStatus;
use brokerkeeper_kinds::msk::cluster::model::observation::Versions;
use brokerkeeper_kinds::msk::cluster::model::values::KafkaVersion;
use tokio::time::Instant;

use crate::client::{Aws, AwsError, Memo};

const SHORT_RUN: Duration = Duration::from_mins(10);

async fn list(aws: &Aws) -> Result<Versions, AwsError> {
    let entries = aws.read_pages(
        "kafka:ListKafkaVersions",
        |token| aws.kafka().list_kafka_versions().max_results(100).set_next_token(token).send(),
        |page| (page.kafka_versions.unwrap_or_default(), page.next_token),
    );
    let mut versions = Versions::default();
    for entry in entries.await? {
        let version = entry.version.map(KafkaVersion);
        versions
            .out_of_support
            .extend(version.clone().filter(|_| entry.status == Some(KafkaVersionStatus::Deprecated)));
        versions.offered.extend(version);
    }
    Ok(versions)
}

#[derive(PartialEq, Eq, Hash)]
enum Purpose {
    Create,
    Notice,
}

pub async fn for_create(aws: &Aws) -> Result<Arc<Versions>, AwsError> {
    aws.shared::<Memo<Purpose, Versions>>().get(Purpose::Create, || list(aws)).await
}

struct FirstAsked(Instant);

impl Default for FirstAsked {
    fn default() -> Self {
        Self(Instant::now())
    }
}

/// Returns the versions for notices. A short run that reads only listings gets none, and a failure is cached as none.
pub async fn for_notice(aws: &Aws, reads_more_than_listings: bool) -> Arc<Versions> {
    if !reads_more_than_listings && aws.shared::<FirstAsked>().0.elapsed() < SHORT_RUN {
        return Arc::default();
    }
    let read = || async { Ok(list(aws).await.unwrap_or_default()) };
    aws.shared::<Memo<Purpose, Versions>>().get(Purpose::Notice, read).await.unwrap_or_default()
}

pub type Upgrades = BTreeMap<KafkaVersion, BTreeSet<KafkaVersion>>;

pub async fn upgrades(
    aws: &Aws,
    cluster_arn: Option<&String>,
    at_version: &KafkaVersion,
) -> Result<Arc<Upgrades>, AwsError> {
    let read = || async {
        let send = || aws.kafka().get_compatible_kafka_versions().set_cluster_arn(cluster_arn.cloned()).send();
        let reply = aws.read("kafka:GetCompatibleKafkaVersions", send).await?;
        let rows = reply.compatible_kafka_versions.into_iter().flatten().filter_map(|row| {
            let targets = row.target_versions.into_iter().flatten().map(KafkaVersion);
            Some((KafkaVersion(row.source_version?), targets.collect()))
        });
        Ok(rows.collect())
    };
    let key = (cluster_arn.cloned(), at_version.clone());
    aws.shared::<Memo<(Option<String>, KafkaVersion), Upgrades>>().get(key, read).await
}
