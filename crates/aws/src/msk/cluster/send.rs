//! The writes to a cluster. Each makes one call, and decides nothing.

use std::time::Duration;

use aws_sdk_kafka::types as sdk;
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::msk::cluster::model::calls::{Call, NewCluster, Update};
use brokerkeeper_kinds::msk::cluster::model::observation::Active;
use brokerkeeper_kinds::msk::cluster::model::settings::Part;
use brokerkeeper_kinds::msk::cluster::order::rules::Operation;
use brokerkeeper_kinds::msk::user::is_alias;

use super::to_sdk::{self, number};
use crate::client::{Aws, AwsError, Writer, timestamp};
use crate::kind::sent_by;
use crate::msk::{network, record, tags};
use crate::secrets;

const NEW_FOR: Duration = Duration::from_mins(5);

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let kafka = aws.kafka();
    Ok(match call {
        Call::Create { name, tags, new } => {
            let request = kafka.create_cluster_v2().cluster_name(name).set_tags(tags::to_sdk(tags));
            let request = match new {
                NewCluster::Provisioned(settings) => request.provisioned(to_sdk::provisioned(settings)),
                NewCluster::Serverless(vpcs) => request.serverless(to_sdk::serverless(vpcs)),
            };
            aws.write("kafka:CreateClusterV2", request.send()).await?.into()
        }
        Call::Update(cluster, update) => start(update, aws, cluster).await?,
        Call::Delete { arn, version } => {
            let request = kafka.delete_cluster().cluster_arn(arn).set_current_version(version.clone());
            let accepted = aws.write("kafka:DeleteCluster", request.send()).await?;
            Box::pin(record::discard(aws, arn)).await;
            accepted.into()
        }
        Call::AttachSecrets { arn, secrets } => attach(aws, arn, secrets.clone()).await?,
        Call::DetachSecrets { arn, secrets } => detach(aws, arn, secrets.clone()).await?,
        Call::PutPolicy { arn, version, policy } => {
            let request = kafka.put_cluster_policy().cluster_arn(arn).set_current_version(version.clone());
            aws.write("kafka:PutClusterPolicy", request.policy(policy).send()).await?.into()
        }
        Call::DeletePolicy { arn } => {
            aws.write("kafka:DeleteClusterPolicy", kafka.delete_cluster_policy().cluster_arn(arn).send()).await?.into()
        }
        Call::SetGroups { interface, groups } => network::set_groups(interface, groups, aws).await?,
    })
}

pub async fn attach(aws: &Writer<'_>, cluster: &str, secrets: Vec<String>) -> Result<Receipt, AwsError> {
    let (action, request) =
        ("kafka:BatchAssociateScramSecret", aws.kafka().batch_associate_scram_secret().cluster_arn(cluster));
    let reply = aws.write(action, request.set_secret_arn_list(Some(secrets)).send()).await?;
    let unprocessed = reply.output.unprocessed_scram_secrets();
    let Err(error) = all_processed(action, unprocessed) else { return Ok(reply.into()) };
    for secret in unprocessed {
        if secret.error_code() != Some("InvalidSecretArn")
            || !is_new_and_fit(aws, secret.secret_arn().unwrap_or_default()).await
        {
            return Err(error);
        }
    }
    Err(AwsError { class: ErrorClass::TooSoon, ..error })
}

/// Returns whether a secret is valid but new. MSK rejects a new secret for a while, with the error of an invalid one.
async fn is_new_and_fit(aws: &Aws, arn: &str) -> bool {
    secrets::describe(aws, arn).await.ok().flatten().is_some_and(|secret| {
        let is_new = aws.age_of(timestamp(secret.created_date())).is_some_and(|age| age < NEW_FOR);
        let is_named_for_msk = secret.name().is_some_and(|name| name.starts_with("AmazonMSK_"));
        is_new
            && is_named_for_msk
            && secret.deleted_date.is_none()
            && secret.kms_key_id().is_some_and(|key| !is_alias(key))
    })
}

pub async fn detach(aws: &Writer<'_>, cluster: &str, secrets: Vec<String>) -> Result<Receipt, AwsError> {
    let (action, request) =
        ("kafka:BatchDisassociateScramSecret", aws.kafka().batch_disassociate_scram_secret().cluster_arn(cluster));
    let reply = aws.write(action, request.set_secret_arn_list(Some(secrets)).send()).await?;
    all_processed(action, reply.output.unprocessed_scram_secrets()).map(|()| reply.into())
}

/// Fails if any secret was not processed. MSK reports these failures inside a 200 reply.
fn all_processed(action: &'static str, unprocessed: &[sdk::UnprocessedScramSecret]) -> Result<(), AwsError> {
    let describe = |secret: &sdk::UnprocessedScramSecret| {
        let [arn, message, code] =
            [secret.secret_arn(), secret.error_message(), secret.error_code()].map(Option::unwrap_or_default);
        format!("{arn}: {} ({code})", message.trim_end_matches('.'))
    };
    if unprocessed.is_empty() {
        return Ok(());
    }
    let failures: Vec<_> = unprocessed.iter().map(describe).collect();
    Err(AwsError::new(action, ErrorClass::Incomplete, failures.join("; ")))
}

async fn start(update: &Update, aws: &Writer<'_>, cluster: &Active) -> Result<Receipt, AwsError> {
    let (Update { before, after, .. }, kafka, (arn, version)) = (update, aws.kafka(), cluster.arn_and_version());
    // A macro is needed because the SDK's builders have the same methods, but no trait in common.
    macro_rules! start {
        ($request:expr) => {{
            let reply = aws.write(update.action(), $request.cluster_arn(arn).current_version(version).send()).await?;
            Receipt { request_id: reply.request_id, operation: reply.output.cluster_operation_arn }
        }};
    }
    let throughput = update.changes(Part::Throughput).then(|| to_sdk::throughput(after));
    let configuration = to_sdk::configuration(after).filter(|_| update.changes(Part::Configuration));
    Ok(match update.operation {
        Operation::Volumes if update.changes(Part::Volume) => {
            let volumes = sdk::BrokerEbsVolumeInfo::builder()
                .kafka_broker_node_id("All")
                .set_volume_size_gb(after.volume.map(number));
            start!(
                kafka
                    .update_broker_storage()
                    .target_broker_ebs_volume_info(volumes.set_provisioned_throughput(throughput).build())
            )
        }
        Operation::Volumes => start!(kafka.update_storage().set_provisioned_throughput(throughput)),
        Operation::Tiering => start!(kafka.update_storage().storage_mode(after.storage_mode.as_str().into())),
        Operation::KafkaVersion => start!(
            kafka
                .update_cluster_kafka_version()
                .target_kafka_version(&after.kafka_version.0)
                .set_configuration_info(configuration)
        ),
        Operation::Configuration => {
            start!(kafka.update_cluster_configuration().set_configuration_info(configuration))
        }
        Operation::InstanceType => start!(kafka.update_broker_type().target_instance_type(&after.instance_type.0)),
        Operation::AddBrokers | Operation::RemoveBrokers => {
            start!(kafka.update_broker_count().target_number_of_broker_nodes(number(after.brokers)))
        }
        Operation::Security => {
            // AWS rejects a request that has inCluster or encryptionAtRest, even unchanged.
            let encryption = update.changes(Part::ClientBroker).then(|| {
                sdk::EncryptionInfo::builder().encryption_in_transit(to_sdk::in_transit(after).build()).build()
            });
            let authentication =
                Some(to_sdk::authentication(after)).filter(|methods| *methods != to_sdk::authentication(before));
            start!(kafka.update_security().set_client_authentication(authentication).set_encryption_info(encryption))
        }
        Operation::Connectivity => {
            start!(kafka.update_connectivity().connectivity_info(to_sdk::connectivity(before, after)))
        }
        Operation::ZookeeperAccess => {
            let access = sdk::ZookeeperAccess::builder().enabled(!after.is_zookeeper_closed);
            start!(kafka.update_connectivity().zookeeper_access(access.build()))
        }
        Operation::Monitoring => {
            let request = kafka.update_monitoring().enhanced_monitoring(after.monitoring.level.as_str().into());
            start!(
                request
                    .open_monitoring(to_sdk::open_monitoring(&after.monitoring))
                    .set_logging_info(to_sdk::logging(&before.monitoring, &after.monitoring))
            )
        }
        Operation::Rebalancing => start!(kafka.update_rebalancing().set_rebalancing(to_sdk::rebalancing(after))),
    })
}
