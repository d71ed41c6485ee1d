//! The kind `Topic`. It has no tags, so it is never pruned, and is deleted only where its manifest says so.

pub mod configs;
mod plan;
mod replicas;

use std::sync::{Arc, OnceLock};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{Document, Kind, schema_of};
use brokerkeeper_core::resource::{Header, Peers, Resource, ResourceId};
use brokerkeeper_core::spec_types;

pub use plan::{Call, Observation, Observed, Write, arn_of, has_topic_calls, plan};
pub use replicas::needs_brokers;

use super::cluster::handling::{self, Handling, LOGIN, MOVE_RATE};
use super::link::{self, Link};
use super::names::Reference;
use configs::Configs;

pub static KIND: Kind = Kind {
    api_version: crate::API_VERSION,
    name: "Topic",
    family: "Topic",
    annotations: &[LOGIN, MOVE_RATE],
    spec_schema: schema_of::<TopicSpec>,
    document_schema: OnceLock::new(),
    read,
};

spec_types! {
    /// A Kafka topic. It is deleted only with `services.k8s.aws/deletion-policy: delete`.
    pub struct TopicSpec {
        /// A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
        pub cluster_ref: Option<Reference>,
        /// In place of `clusterRef`.
        #[serde(rename = "clusterARN")]
        pub cluster_arn: Option<String>,
        /// The topic's name; by default `metadata.name`. Another name is another topic.
        pub name: Option<String>,
        /// Required. It only grows.
        #[schemars(range(min = 1, max = 100_000))]
        pub partitions: Option<u32>,
        /// A new topic has 3 by default, or 2 on two brokers. A change needs a route to the brokers.
        #[schemars(range(min = 1, max = 1000))]
        pub replication_factor: Option<u32>,
        /// Kafka's topic configs. Only these are compared, by meaning. One that leaves this map keeps its value.
        #[schemars(extend("additionalProperties" = {"x-kubernetes-preserve-unknown-fields": true}))]
        pub configs: Option<Configs>,
    }
}

pub struct Topic {
    header: Header,
    pub link: Link,
    pub name: String,
    partitions: Option<u32>,
    factor: Option<u32>,
    pub configs: Configs,
    pub login: Option<String>,
    rate: u64,
    /// Its manifest says to keep it, and does not only leave that out.
    is_guarded: bool,
}

/// By Kafka's rule.
pub fn is_name(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=249).contains(&text.len()) && text.chars().all(is_allowed) && text != "." && text != ".."
}

/// Kafka's own, and MSK's.
pub fn is_internal(name: &str) -> bool {
    ["__consumer_offsets", "__transaction_state", "__share_group_state", "__cluster_metadata", "__remote_log_metadata"]
        .contains(&name)
        || name.starts_with("__amazon_msk")
}

fn claim(name: &str, cluster: &str) -> String {
    format!("topic {name} of {cluster}")
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let TopicSpec { cluster_ref, cluster_arn, name, partitions, replication_factor: factor, configs } = document.spec();
    let mut header = document.header();
    let name = name.unwrap_or(header.id.name.clone());
    if !is_name(&name) {
        document.problem(
            "spec.name",
            format!("{name:?} is not the name of a topic"),
            "Use up to 249 letters, digits and . _ -",
        );
    } else if is_internal(&name) && !header.read_only {
        document.problem("spec.name", format!("{name} is the cluster's own topic"), "Choose another name.");
    }
    document.require("spec.partitions", partitions.is_some() || header.never_creates());
    let configs = configs.unwrap_or_default();
    header.notices.extend(configs::check(&configs, factor, document));
    link::note_needs_tags(document, &header, "a topic");
    if header.connection_secret.is_some() {
        document.problem(
            &Annotation::CONNECTION_SECRET.field(),
            "has nothing to hold for a topic",
            "Put it on a KafkaUser.",
        );
    }
    let is_guarded = header.retain || header.protected;
    header.retain = document.annotation(&Annotation::DELETION_POLICY).is_none_or(|policy| policy != "delete");
    let (login, rate) =
        (handling::read_login(document), handling::read_rate(document).unwrap_or(Handling::default().rate));
    let link = Link::read(document, &header, "spec.", cluster_ref, cluster_arn)?;
    link.settle(document, &mut header);
    header.claim = claim(&name, &link.label());
    Some(Arc::new(Topic { header, link, name, partitions, factor, configs, login, rate, is_guarded }))
}

impl Resource for Topic {
    fn header(&self) -> &Header {
        &self.header
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        self.link.refers_to(peers)
    }

    fn wave(&self, peers: &Peers) -> Option<i32> {
        self.header.wave.max(self.link.wave(peers))
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        self.link.mentions()
    }
}
