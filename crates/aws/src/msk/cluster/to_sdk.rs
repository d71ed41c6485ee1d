//! Converts our settings to the parts of the SDK's requests.

use std::collections::BTreeSet;

use aws_sdk_kafka::types as sdk;
use brokerkeeper_kinds::msk::cluster::model::settings::{Logs, Methods, Monitoring, Settings};
use brokerkeeper_kinds::msk::cluster::model::values::StorageMode;
use brokerkeeper_kinds::msk::network::Placement;

pub fn number(value: u32) -> i32 {
    i32::try_from(value).unwrap_or(i32::MAX)
}

fn list(set: &BTreeSet<String>) -> Option<Vec<String>> {
    (!set.is_empty()).then(|| set.iter().cloned().collect())
}

pub fn provisioned(settings: &Settings) -> sdk::ProvisionedRequest {
    let ebs = sdk::EbsStorageInfo::builder()
        .set_volume_size(settings.volume.map(number))
        .set_provisioned_throughput(settings.throughput.map(|_| throughput(settings)));
    let has_storage = settings.volume.is_some() || settings.throughput.is_some();
    let brokers = sdk::BrokerNodeGroupInfo::builder()
        .instance_type(&settings.instance_type.0)
        .broker_az_distribution(settings.fixed.az_distribution.as_str().into())
        .set_client_subnets(list(&settings.fixed.placement.subnets))
        .set_security_groups(list(&settings.fixed.placement.groups))
        .set_storage_info(has_storage.then(|| sdk::StorageInfo::builder().ebs_storage_info(ebs.build()).build()));
    let at_rest = |key: &String| sdk::EncryptionAtRest::builder().data_volume_kms_key_id(key).build();
    let encryption = sdk::EncryptionInfo::builder()
        .encryption_in_transit(in_transit(settings).in_cluster(!settings.fixed.plaintext_in_cluster).build())
        .set_encryption_at_rest(settings.fixed.kms_key.as_ref().map(at_rest));
    sdk::ProvisionedRequest::builder()
        .kafka_version(&settings.kafka_version.0)
        .number_of_broker_nodes(number(settings.brokers))
        .broker_node_group_info(brokers.build())
        .set_configuration_info(configuration(settings))
        .client_authentication(authentication(settings))
        .encryption_info(encryption.build())
        .enhanced_monitoring(settings.monitoring.level.as_str().into())
        .open_monitoring(open_monitoring(&settings.monitoring))
        .set_logging_info(logging(&Monitoring::default(), &settings.monitoring))
        .set_storage_mode((settings.storage_mode != StorageMode::Local).then(|| settings.storage_mode.as_str().into()))
        .set_rebalancing(rebalancing(settings))
        .build()
}

pub fn serverless(vpcs: &[Placement]) -> sdk::ServerlessRequest {
    let vpc = |vpc: &Placement| {
        sdk::VpcConfig::builder().set_subnet_ids(list(&vpc.subnets)).set_security_group_ids(list(&vpc.groups)).build()
    };
    let sasl = sdk::ServerlessSasl::builder().iam(sdk::Iam::builder().enabled(true).build()).build();
    sdk::ServerlessRequest::builder()
        .set_vpc_configs(Some(vpcs.iter().map(vpc).collect()))
        .client_authentication(sdk::ServerlessClientAuthentication::builder().sasl(sasl).build())
        .build()
}

pub fn throughput(settings: &Settings) -> sdk::ProvisionedThroughput {
    sdk::ProvisionedThroughput::builder()
        .enabled(settings.throughput.is_some())
        .set_volume_throughput(settings.throughput.map(number))
        .build()
}

pub fn configuration(settings: &Settings) -> Option<sdk::ConfigurationInfo> {
    settings.configuration.as_ref().map(|revision| {
        sdk::ConfigurationInfo::builder().set_arn(revision.arn.clone()).revision(revision.number).build()
    })
}

/// Sets every method to on or off, since AWS does not document what leaving one out would mean.
pub fn authentication(settings: &Settings) -> sdk::ClientAuthentication {
    let Methods { iam, scram, tls } = settings.authentication;
    let sasl = sdk::Sasl::builder()
        .iam(sdk::Iam::builder().enabled(iam).build())
        .scram(sdk::Scram::builder().enabled(scram).build());
    let authorities = tls.then(|| settings.authorities.iter().cloned().collect());
    sdk::ClientAuthentication::builder()
        .sasl(sasl.build())
        .tls(sdk::Tls::builder().enabled(tls).set_certificate_authority_arn_list(authorities).build())
        .unauthenticated(sdk::Unauthenticated::builder().enabled(settings.unauthenticated).build())
        .build()
}

pub fn in_transit(settings: &Settings) -> sdk::builders::EncryptionInTransitBuilder {
    sdk::EncryptionInTransit::builder().client_broker(settings.client_broker.as_str().into())
}

/// Builds the connectivity settings, with only the parts that change.
pub fn connectivity(before: &Settings, after: &Settings) -> sdk::ConnectivityInfo {
    let Methods { iam, scram, tls } = after.multi_vpc;
    let sasl = sdk::VpcConnectivitySasl::builder()
        .iam(sdk::VpcConnectivityIam::builder().enabled(iam).build())
        .scram(sdk::VpcConnectivityScram::builder().enabled(scram).build());
    let methods = sdk::VpcConnectivityClientAuthentication::builder()
        .sasl(sasl.build())
        .tls(sdk::VpcConnectivityTls::builder().enabled(tls).build());
    sdk::ConnectivityInfo::builder()
        .set_public_access(
            (before.public_access != after.public_access)
                .then(|| sdk::PublicAccess::builder().r#type(after.public_access.as_str()).build()),
        )
        .set_vpc_connectivity(
            (before.multi_vpc != after.multi_vpc)
                .then(|| sdk::VpcConnectivity::builder().client_authentication(methods.build()).build()),
        )
        .set_network_type((before.network_type != after.network_type).then(|| after.network_type.as_str().into()))
        .build()
}

pub fn open_monitoring(monitoring: &Monitoring) -> sdk::OpenMonitoringInfo {
    let prometheus = sdk::PrometheusInfo::builder()
        .jmx_exporter(sdk::JmxExporterInfo::builder().enabled_in_broker(monitoring.jmx_exporter).build())
        .node_exporter(sdk::NodeExporterInfo::builder().enabled_in_broker(monitoring.node_exporter).build());
    sdk::OpenMonitoringInfo::builder().prometheus(prometheus.build()).build()
}

/// Builds all the log destinations, or returns `None` if the cluster has none before and after.
pub fn logging(before: &Monitoring, after: &Monitoring) -> Option<sdk::LoggingInfo> {
    let is_used = |logs: &Logs| *logs != Logs::default();
    let (cloud_watch, firehose, s3) = destinations(&after.broker_logs);
    let broker_logs = sdk::BrokerLogs::builder().cloud_watch_logs(cloud_watch).firehose(firehose).s3(s3).build();
    let (cloud_watch, firehose, s3) = destinations(&after.authorizer_logs);
    let authorizer_logs = is_used(&after.authorizer_logs)
        .then(|| sdk::AuthorizerLogs::builder().cloud_watch_logs(cloud_watch).firehose(firehose).s3(s3).build());
    (is_used(&before.broker_logs) || is_used(&after.broker_logs) || authorizer_logs.is_some())
        .then(|| sdk::LoggingInfo::builder().broker_logs(broker_logs).set_authorizer_logs(authorizer_logs).build())
}

fn destinations(logs: &Logs) -> (sdk::CloudWatchLogs, sdk::Firehose, sdk::S3) {
    let Logs { log_group, delivery_stream, bucket, prefix } = logs.clone();
    (
        sdk::CloudWatchLogs::builder().enabled(log_group.is_some()).set_log_group(log_group).build(),
        sdk::Firehose::builder().enabled(delivery_stream.is_some()).set_delivery_stream(delivery_stream).build(),
        sdk::S3::builder().enabled(bucket.is_some()).set_bucket(bucket).set_prefix(prefix).build(),
    )
}

pub fn rebalancing(settings: &Settings) -> Option<sdk::Rebalancing> {
    settings.rebalancing.as_ref().map(|status| sdk::Rebalancing::builder().status(status.as_str().into()).build())
}
