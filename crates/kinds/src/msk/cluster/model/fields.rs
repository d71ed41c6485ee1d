//! [`Settings`] under the names that a manifest has for them. Diffs, notices and `import` all read this list.

use brokerkeeper_core::plan::Change;
use serde_json::Value;

use super::settings::{Fixed, Logs, Methods, Monitoring, Settings};
use crate::msk::names::list_value;
use crate::msk::network::Placement;

pub const KAFKA_VERSION: &str = "kafkaVersion";
pub const BROKERS: &str = "numberOfBrokerNodes";
pub const INSTANCE_TYPE: &str = "brokerNodeGroupInfo.instanceType";
pub const SUBNETS: &str = "brokerNodeGroupInfo.clientSubnets";
pub const SECURITY_GROUPS: &str = "brokerNodeGroupInfo.securityGroups";
pub const VOLUME: &str = "brokerNodeGroupInfo.storageInfo.ebsStorageInfo.volumeSize";
pub const THROUGHPUT: &str = "brokerNodeGroupInfo.storageInfo.ebsStorageInfo.provisionedThroughput.volumeThroughput";
pub const STORAGE_MODE: &str = "storageMode";
pub const PUBLIC_ACCESS: &str = "brokerNodeGroupInfo.connectivityInfo.publicAccess.type";
pub const NETWORK_TYPE: &str = "brokerNodeGroupInfo.connectivityInfo.networkType";
pub const AUTHORITIES: &str = "clientAuthentication.tls.certificateAuthorityARNList";
pub const CLIENT_BROKER: &str = "encryptionInfo.encryptionInTransit.clientBroker";
pub const KMS_KEY: &str = "encryptionInfo.encryptionAtRest.dataVolumeKMSKeyID";
pub const CONFIGURATION: &str = "configurationInfo.arn";
pub const LOG_GROUP: &str = "loggingInfo.brokerLogs.cloudWatchLogs.logGroup";
pub const DELIVERY_STREAM: &str = "loggingInfo.brokerLogs.firehose.deliveryStream";
pub const BUCKET: &str = "loggingInfo.brokerLogs.s3.bucket";
pub const PREFIX: &str = "loggingInfo.brokerLogs.s3.prefix";
pub const REBALANCING: &str = "rebalancing.status";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The field says whether or how a feature is on.
    Switch,
    Plain,
    Fixed,
}

pub struct Field {
    pub path: &'static str,
    pub role: Role,
    pub value: Value,
}

/// Lists every field. The patterns have no `..`, so a new setting does not build until it has a name here.
#[rustfmt::skip]
pub fn of(settings: &Settings) -> Vec<Field> {
    use Role::{Plain, Switch};
    let Settings {
        kafka_version, configuration, instance_type, brokers, volume, throughput, storage_mode,
        authentication: Methods { iam, scram, tls }, authorities, unauthenticated, client_broker,
        public_access, multi_vpc, network_type, is_zookeeper_closed, monitoring, rebalancing, fixed,
    } = settings;
    let Monitoring { level, jmx_exporter, node_exporter, broker_logs, authorizer_logs: _ } = monitoring;
    let Logs { log_group, delivery_stream, bucket, prefix } = broker_logs;
    let Fixed { placement: Placement { subnets, groups }, az_distribution, kms_key, plaintext_in_cluster } = fixed;
    let rows: [(&str, Role, Value); _] = [
        (KAFKA_VERSION, Plain, kafka_version.0.as_str().into()),
        (BROKERS, Plain, (*brokers).into()),
        (INSTANCE_TYPE, Plain, instance_type.0.as_str().into()),
        (SUBNETS, Role::Fixed, list_value(subnets)),
        (SECURITY_GROUPS, Role::Fixed, list_value(groups)),
        ("brokerNodeGroupInfo.brokerAZDistribution", Role::Fixed, az_distribution.as_str().into()),
        (VOLUME, Plain, (*volume).into()),
        ("brokerNodeGroupInfo.storageInfo.ebsStorageInfo.provisionedThroughput.enabled", Switch, throughput.is_some().into()),
        (THROUGHPUT, Plain, (*throughput).into()),
        (PUBLIC_ACCESS, Switch, public_access.as_str().into()),
        (NETWORK_TYPE, Switch, network_type.as_str().into()),
        ("brokerNodeGroupInfo.connectivityInfo.vpcConnectivity.clientAuthentication.sasl.iam.enabled", Switch, multi_vpc.iam.into()),
        ("brokerNodeGroupInfo.connectivityInfo.vpcConnectivity.clientAuthentication.sasl.scram.enabled", Switch, multi_vpc.scram.into()),
        ("brokerNodeGroupInfo.connectivityInfo.vpcConnectivity.clientAuthentication.tls.enabled", Switch, multi_vpc.tls.into()),
        ("zookeeperAccess.enabled", Plain, (!is_zookeeper_closed).into()),
        (STORAGE_MODE, Switch, storage_mode.as_str().into()),
        (CONFIGURATION, Switch, configuration.as_ref().map(|revision| revision.configuration()).into()),
        ("configurationInfo.revision", Plain, configuration.as_ref().map(|revision| revision.number).into()),
        ("clientAuthentication.unauthenticated.enabled", Switch, (*unauthenticated).into()),
        ("clientAuthentication.sasl.iam.enabled", Switch, (*iam).into()),
        ("clientAuthentication.sasl.scram.enabled", Switch, (*scram).into()),
        ("clientAuthentication.tls.enabled", Switch, (*tls).into()),
        (AUTHORITIES, Plain, list_value(authorities)),
        (CLIENT_BROKER, Switch, client_broker.as_str().into()),
        ("encryptionInfo.encryptionInTransit.inCluster", Role::Fixed, (!plaintext_in_cluster).into()),
        (KMS_KEY, Role::Fixed, kms_key.clone().into()),
        ("enhancedMonitoring", Switch, level.as_str().into()),
        ("openMonitoring.prometheus.jmxExporter.enabledInBroker", Switch, (*jmx_exporter).into()),
        ("openMonitoring.prometheus.nodeExporter.enabledInBroker", Switch, (*node_exporter).into()),
        ("loggingInfo.brokerLogs.cloudWatchLogs.enabled", Switch, log_group.is_some().into()),
        (LOG_GROUP, Plain, log_group.clone().into()),
        ("loggingInfo.brokerLogs.firehose.enabled", Switch, delivery_stream.is_some().into()),
        (DELIVERY_STREAM, Plain, delivery_stream.clone().into()),
        ("loggingInfo.brokerLogs.s3.enabled", Switch, bucket.is_some().into()),
        (BUCKET, Plain, bucket.clone().into()),
        (PREFIX, Plain, prefix.clone().into()),
        (REBALANCING, Plain, rebalancing.as_ref().map(|status| status.as_str()).into()),
    ];
    rows.into_iter().map(|(path, role, value)| Field { path, role, value }).collect()
}

/// Returns the fields that differ from those of a cluster with nothing switched on.
pub fn in_use(settings: &Settings) -> impl Iterator<Item = Field> {
    of(settings)
        .into_iter()
        .zip(of(&Settings::default()))
        .filter(|(field, blank)| field.value != blank.value)
        .map(|(field, _)| field)
}

/// Returns the fields in use, and all security fields, since drift in a field that is left out goes unnoticed.
pub fn to_import(settings: &Settings) -> impl Iterator<Item = Field> {
    let is_security = |path: &str| {
        path.contains("clientAuthentication") || path.starts_with("encryptionInfo") || path == PUBLIC_ACCESS
    };
    let fields = of(settings).into_iter().zip(of(&Settings::default()));
    fields.filter(move |(field, blank)| field.value != blank.value || is_security(field.path)).map(|(field, _)| field)
}

pub fn changes(prefix: &str, before: &Settings, after: &Settings) -> impl Iterator<Item = (Role, Change)> {
    (of(before).into_iter().zip(of(after))).filter(|(before, after)| before.value != after.value).map(
        move |(before, after)| {
            (before.role, Change::new(format!("{prefix}{}", before.path), before.value, after.value))
        },
    )
}
