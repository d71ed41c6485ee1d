//! The fields of a `Replicator`. The doc comments are the manifest reference. What AWS has is put in this shape too.

use brokerkeeper_core::manifest::Reference;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::spec_types;

spec_types! {
    /// Copies topics and consumer offsets from one cluster to another, in the same region or in the target's.
    pub struct ReplicatorSpec {
        /// Its name in AWS; by default `metadata.name`. Cannot change.
        pub name: Option<String>,
        /// Cannot change.
        pub description: Option<String>,
        /// The role with which it reaches both clusters. Required. Cannot change.
        #[serde(rename = "serviceExecutionRoleARN")]
        pub role: Option<String>,
        pub source: End,
        pub target: End,
        /// Of the records on the target; by default `NONE`. Cannot change.
        #[schemars(extend("enum" = ["NONE", "GZIP", "SNAPPY", "LZ4", "ZSTD"]))]
        pub compression: Option<String>,
        pub topics: Topics,
        pub consumer_groups: Groups,
        pub logs: Logs,
        /// Tags. One that leaves this map is removed; those that others added stay.
        pub tags: Option<Tags>,
    }

    pub struct End {
        /// A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required. Cannot change.
        pub cluster_ref: Option<Reference>,
        /// In place of `clusterRef`.
        #[serde(rename = "clusterARN")]
        pub cluster_arn: Option<String>,
        /// By default the cluster's own. Cannot change.
        #[serde(rename = "subnetIDs")]
        pub subnets: Option<Vec<String>>,
        /// By default the cluster's own, and none for a source in another region. Cannot change.
        #[serde(rename = "securityGroupIDs")]
        pub security_groups: Option<Vec<String>>,
    }

    pub struct Topics {
        /// Regular expressions. Required.
        pub include: Option<Vec<String>>,
        /// Regular expressions.
        pub exclude: Option<Vec<String>>,
        /// Keep the copies' configs equal to the topics'; by default true.
        pub copy_configs: Option<bool>,
        /// And their ACLs; by default true.
        #[serde(rename = "copyACLs")]
        pub copy_acls: Option<bool>,
        /// Copy new topics and partitions too; by default true.
        pub detect_new: Option<bool>,
        /// By default `LATEST`, which leaves out the records that are there. Cannot change.
        #[schemars(extend("enum" = ["LATEST", "EARLIEST"]))]
        pub starting_position: Option<String>,
        /// Of the copies; by default prefixed. Cannot change.
        #[schemars(extend("enum" = ["PREFIXED_WITH_SOURCE_CLUSTER_ALIAS", "IDENTICAL"]))]
        pub naming: Option<String>,
    }

    pub struct Groups {
        /// Regular expressions; by default `.*`.
        pub include: Option<Vec<String>>,
        /// Regular expressions.
        pub exclude: Option<Vec<String>>,
        /// Copy new groups too; by default true.
        pub detect_new: Option<bool>,
        /// Write their offsets on the target; by default true.
        pub sync_offsets: Option<bool>,
        /// `ENHANCED` needs a second replicator in the other direction. Cannot change.
        #[schemars(extend("enum" = ["LEGACY", "ENHANCED"]))]
        pub offset_sync_mode: Option<String>,
    }

    pub struct Logs {
        /// A CloudWatch log group. `""` turns it off, as for the next two.
        pub log_group: Option<String>,
        /// A Firehose stream.
        pub delivery_stream: Option<String>,
        /// An S3 bucket.
        pub bucket: Option<String>,
        /// In that bucket.
        pub prefix: Option<String>,
    }
}
