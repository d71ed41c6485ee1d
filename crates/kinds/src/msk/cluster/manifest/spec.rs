//! The fields of `Cluster` and `ServerlessCluster`, as ACK has them. The doc comments are the manifest reference.

use brokerkeeper_core::manifest::Reference;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::spec_types;

use crate::msk::cluster::model::values::{
    AzDistribution, ClientBroker, InstanceType, KafkaVersion, MonitoringLevel, NetworkType, PublicAccess, Rebalancing,
    StorageMode,
};

spec_types! {
    /// A provisioned MSK cluster.
    pub struct ClusterSpec {
        #[serde(flatten)]
        pub common: CommonSpec,
        #[serde(flatten)]
        pub provisioned: ProvisionedSpec,
    }

    /// An MSK cluster in the form of the second API: serverless, or provisioned.
    pub struct ServerlessClusterSpec {
        #[serde(flatten)]
        pub common: CommonSpec,
        /// The broker fields of a `Cluster`. Not together with `serverless`.
        pub provisioned: Option<ProvisionedSpec>,
        pub serverless: Option<ServerlessSpec>,
    }

    pub struct CommonSpec {
        /// The cluster's name in AWS. Required. Cannot change.
        pub name: Option<String>,
        /// Tags. One that leaves this map is removed; those that others added stay.
        pub tags: Option<Tags>,
        /// The cluster policy, as JSON text. Compared by meaning. `""` removes the policy.
        pub policy: Option<String>,
        /// The ARNs of all SCRAM secrets but those of a `KafkaUser`. Others are removed, unless an annotation says to share.
        #[serde(rename = "associatedSCRAMSecrets")]
        pub scram_secrets: Option<Vec<String>>,
        /// ACK `Secret` resources, in place of `associatedSCRAMSecrets`.
        #[serde(rename = "associatedSCRAMSecretRefs")]
        pub scram_secret_refs: Option<Vec<Reference>>,
    }

    pub struct ProvisionedSpec {
        /// Such as `3.9.x` or `3.9.x.kraft`. Required. Upgraded in as many hops as AWS needs; never lowered.
        pub kafka_version: Option<KafkaVersion>,
        /// A multiple of the number of subnets. Required.
        #[schemars(range(min = 1, max = 1000))]
        pub number_of_broker_nodes: Option<u32>,
        pub broker_node_group_info: BrokerNodeGroup,
        pub client_authentication: ClientAuthentication,
        pub configuration_info: ConfigurationInfo,
        pub encryption_info: Encryption,
        /// How detailed the CloudWatch metrics are.
        pub enhanced_monitoring: Option<MonitoringLevel>,
        pub logging_info: Logging,
        pub open_monitoring: OpenMonitoring,
        pub rebalancing: RebalancingSpec,
        /// There is no way back from `TIERED`.
        pub storage_mode: Option<StorageMode>,
    }

    pub struct BrokerNodeGroup {
        /// Such as `kafka.m7g.large` or `express.m7g.large`. Required.
        pub instance_type: Option<InstanceType>,
        /// Two or three subnets, in distinct zones. Required. Cannot change.
        pub client_subnets: Option<Vec<String>>,
        /// ACK `Subnet` resources, in place of `clientSubnets`.
        pub client_subnet_refs: Option<Vec<Reference>>,
        /// By default the VPC's default group. A change is made on the brokers' network interfaces.
        pub security_groups: Option<Vec<String>>,
        /// ACK `SecurityGroup` resources, in place of `securityGroups`.
        pub security_group_refs: Option<Vec<Reference>>,
        /// Cannot change.
        #[serde(rename = "brokerAZDistribution")]
        pub az_distribution: Option<AzDistribution>,
        pub connectivity_info: Connectivity,
        pub storage_info: Storage,
    }

    pub struct Storage {
        pub ebs_storage_info: EbsStorage,
    }

    pub struct EbsStorage {
        /// GiB for each broker. Grows by 10 or more, at most once in six hours; never shrinks.
        #[schemars(range(min = 1, max = 16384))]
        pub volume_size: Option<u32>,
        pub provisioned_throughput: Throughput,
    }

    pub struct Throughput {
        /// Whether throughput is provisioned.
        pub enabled: Option<bool>,
        /// MiB/s for each broker: from 250 up to what the instance type allows.
        pub volume_throughput: Option<u32>,
    }

    pub struct Connectivity {
        /// There is no way back from `DUAL`.
        pub network_type: Option<NetworkType>,
        pub public_access: PublicAccessSpec,
        pub vpc_connectivity: VpcConnectivity,
    }

    pub struct PublicAccessSpec {
        /// Whether the brokers get public addresses.
        #[serde(rename = "type")]
        pub kind: Option<PublicAccess>,
    }

    /// Multi-VPC private connectivity, for each way to authenticate.
    pub struct VpcConnectivity {
        pub client_authentication: VpcAuthentication,
    }

    pub struct VpcAuthentication {
        pub sasl: Sasl,
        pub tls: Switch,
    }

    pub struct ClientAuthentication {
        pub sasl: Sasl,
        pub tls: MutualTls,
        pub unauthenticated: Switch,
    }

    pub struct Sasl {
        pub iam: Switch,
        pub scram: Switch,
    }

    pub struct Switch {
        /// Whether clients can connect this way.
        pub enabled: Option<bool>,
    }

    pub struct MutualTls {
        /// Whether clients can connect with a certificate.
        pub enabled: Option<bool>,
        /// The private CAs whose certificates are accepted.
        #[serde(rename = "certificateAuthorityARNList")]
        pub authorities: Option<Vec<String>>,
    }

    pub struct ConfigurationInfo {
        /// A configuration, pinned to `revision`. To follow the latest, use the annotation instead.
        pub arn: Option<String>,
        /// The revision of `arn`.
        #[schemars(range(min = 1))]
        pub revision: Option<u32>,
    }

    pub struct Encryption {
        pub encryption_at_rest: EncryptionAtRest,
        pub encryption_in_transit: EncryptionInTransit,
    }

    pub struct EncryptionAtRest {
        /// The id, ARN or alias of a KMS key. Cannot change.
        #[serde(rename = "dataVolumeKMSKeyID")]
        pub kms_key: Option<String>,
    }

    pub struct EncryptionInTransit {
        /// Between clients and brokers.
        pub client_broker: Option<ClientBroker>,
        /// Between brokers. Cannot change.
        pub in_cluster: Option<bool>,
    }

    pub struct Logging {
        pub broker_logs: BrokerLogs,
    }

    pub struct BrokerLogs {
        pub cloud_watch_logs: CloudWatchLogs,
        pub firehose: Firehose,
        pub s3: S3Logs,
    }

    pub struct CloudWatchLogs {
        /// Whether broker logs go to CloudWatch Logs.
        pub enabled: Option<bool>,
        /// The log group's name.
        pub log_group: Option<String>,
    }

    pub struct Firehose {
        /// Whether broker logs go to Firehose.
        pub enabled: Option<bool>,
        /// The stream's name.
        pub delivery_stream: Option<String>,
    }

    pub struct S3Logs {
        /// Whether broker logs go to S3.
        pub enabled: Option<bool>,
        /// The bucket's name.
        pub bucket: Option<String>,
        /// What the objects' keys start with.
        pub prefix: Option<String>,
    }

    pub struct OpenMonitoring {
        pub prometheus: Prometheus,
    }

    pub struct Prometheus {
        pub jmx_exporter: Exporter,
        pub node_exporter: Exporter,
    }

    pub struct Exporter {
        /// Whether each broker serves these metrics.
        pub enabled_in_broker: Option<bool>,
    }

    pub struct RebalancingSpec {
        /// Intelligent rebalancing. Express brokers only.
        pub status: Option<Rebalancing>,
    }

    /// A serverless cluster. Nothing in here can change.
    pub struct ServerlessSpec {
        pub client_authentication: ServerlessAuthentication,
        /// One to five VPCs. Required.
        pub vpc_configs: Option<Vec<VpcConfig>>,
    }

    pub struct ServerlessAuthentication {
        pub sasl: ServerlessSasl,
    }

    pub struct ServerlessSasl {
        pub iam: Switch,
    }

    pub struct VpcConfig {
        /// Two or more subnets, in distinct zones.
        #[serde(rename = "subnetIDs")]
        pub subnets: Option<Vec<String>>,
        /// By default the VPC's default group.
        #[serde(rename = "securityGroupIDs")]
        pub security_groups: Option<Vec<String>>,
    }
}
