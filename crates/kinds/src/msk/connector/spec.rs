//! The fields of a `Connector`. The doc comments are the manifest reference.

use std::collections::BTreeMap;

use brokerkeeper_core::manifest::Reference;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::spec_types;

spec_types! {
    /// A connector of MSK Connect. Its plugin and its worker configuration are made for it.
    pub struct ConnectorSpec {
        /// Its name in AWS; by default `metadata.name`. Its position goes by this name. Cannot change.
        pub name: Option<String>,
        /// A change replaces the connector.
        pub description: Option<String>,
        /// A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required. A change replaces the connector, which starts again from nothing.
        pub cluster_ref: Option<Reference>,
        /// In place of `clusterRef`.
        #[serde(rename = "clusterARN")]
        pub cluster_arn: Option<String>,
        /// Of Kafka Connect, such as `3.7.x`. Required. A change replaces the connector.
        pub connect_version: Option<String>,
        /// A JAR or ZIP file, as `s3://BUCKET/KEY` or `s3://BUCKET/KEY?versionId=ID`, or the ARN of a custom plugin. Required.
        pub plugin: Option<String>,
        /// The role that the workers run under. Required. A change replaces the connector.
        #[serde(rename = "roleARN")]
        pub role: Option<String>,
        /// How it logs in: with IAM, or unauthenticated over TLS or in plaintext. By default the first of these that the cluster has. A change replaces the connector.
        #[schemars(extend("enum" = ["IAM", "TLS", "PLAINTEXT"]))]
        pub login: Option<String>,
        /// Of the workers; by default the cluster's own. A change replaces the connector.
        #[serde(rename = "subnetIDs")]
        pub subnets: Option<Vec<String>>,
        /// Of the workers; by default the cluster's own. A change replaces the connector.
        #[serde(rename = "securityGroupIDs")]
        pub security_groups: Option<Vec<String>>,
        /// By default `IPV4`. A change replaces the connector.
        #[schemars(extend("enum" = ["IPV4", "DUAL"]))]
        pub network_type: Option<String>,
        /// Required.
        pub capacity: Option<CapacitySpec>,
        /// The workers' properties. Both converters are `StringConverter` by default, and `offset.storage.topic` stays as it is.
        #[schemars(extend("additionalProperties" = {"x-kubernetes-preserve-unknown-fields": true}))]
        pub worker: Option<BTreeMap<String, String>>,
        /// The connector's properties, with `connector.class` and `tasks.max`. Required. A new class replaces the connector.
        #[schemars(extend("additionalProperties" = {"x-kubernetes-preserve-unknown-fields": true}))]
        pub config: Option<BTreeMap<String, String>>,
        /// The topics that it reads or writes, if `config` does not show them. A trailing `*` stands for any rest.
        pub topics: Option<Vec<String>>,
        /// The broker and the user that `${mqtt:url}`, `${mqtt:username}` and `${mqtt:password}` stand for in `config`.
        pub mqtt: Option<MqttSpec>,
        /// Where the workers' logs go. A change replaces the connector.
        pub logs: Option<LogsSpec>,
        /// By default `running`.
        #[schemars(extend("enum" = ["running", "paused"]))]
        pub state: Option<String>,
        /// Tags. One that leaves this map is removed; those that others added stay.
        pub tags: Option<Tags>,
    }

    pub struct CapacitySpec {
        /// Of each worker: 1, 2, 4 or 8, and by default 1. An MCU is one vCPU and 4 GiB.
        pub mcu: Option<u32>,
        /// This, or both `minWorkers` and `maxWorkers`, is required.
        #[schemars(range(min = 1))]
        pub workers: Option<u32>,
        #[schemars(range(min = 1))]
        pub min_workers: Option<u32>,
        #[schemars(range(min = 1))]
        pub max_workers: Option<u32>,
        /// Below this percentage of CPU a worker goes; by default 20.
        #[serde(rename = "scaleInCPU")]
        #[schemars(range(min = 1, max = 100))]
        pub scale_in: Option<u32>,
        /// Above this percentage of CPU a worker is added; by default 80.
        #[serde(rename = "scaleOutCPU")]
        #[schemars(range(min = 1, max = 100))]
        pub scale_out: Option<u32>,
        /// Autoscaling overrides `tasks.max`, up to this. It is at least `maxWorkers`.
        #[schemars(range(min = 1))]
        pub max_tasks: Option<u32>,
    }

    pub struct MqttSpec {
        /// An `MqttBroker` on EC2, in the same namespace. Required.
        pub broker_ref: Option<Reference>,
        /// One of that broker's `users`. Required.
        pub user: Option<String>,
        /// Of the listener; by default the lowest that is exposed.
        pub port: Option<u16>,
    }

    #[derive(PartialEq)]
    pub struct LogsSpec {
        /// A CloudWatch log group.
        pub log_group: Option<String>,
        /// A Firehose stream.
        pub delivery_stream: Option<String>,
        /// An S3 bucket.
        pub bucket: Option<String>,
        /// In that bucket.
        pub prefix: Option<String>,
    }
}
