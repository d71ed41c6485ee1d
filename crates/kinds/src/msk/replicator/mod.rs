//! The kind `Replicator`. It is in the region of its target cluster.

pub mod gaps;
mod observation;
mod plan;
mod prerequisites;
pub mod progress;
pub mod spec;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use brokerkeeper_core::manifest::{API_VERSION, Document, Kind, schema_of};
use brokerkeeper_core::ownership::{self, Tags};
use brokerkeeper_core::resource::{Header, Home, Peers, Resource, ResourceId, parse_role};

pub use observation::{Observation, Observed, Source};
pub use plan::{Call, plan};

use super::link::Link;
use super::names::{self, check_ids};
use spec::{End, ReplicatorSpec};

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "Replicator",
    family: "Replicator",
    home: Home::BesideCluster { has_teams: false },
    annotations: &[],
    spec_schema: schema_of::<ReplicatorSpec>,
    document_schema: OnceLock::new(),
    read,
};

pub struct Replicator {
    header: Header,
    pub name: String,
    pub source: Link,
    pub target: Link,
    tags: Tags,
    /// The name, the tags and the cluster references are moved out of the spec, into the fields above.
    spec: ReplicatorSpec,
}

fn read_end(document: &mut Document, header: &Header, prefix: &'static str, end: &mut End) -> Option<Link> {
    check_ids(document, &format!("{prefix}subnetIDs"), end.subnets.as_deref(), "subnet-");
    check_ids(document, &format!("{prefix}securityGroupIDs"), end.security_groups.as_deref(), "sg-");
    Link::read(document, header, prefix, end.cluster_ref.take(), end.cluster_arn.take())
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let (mut spec, mut header): (ReplicatorSpec, _) = (document.spec(), document.header());
    let name = spec.name.take().unwrap_or(header.id.name.clone());
    let name = names::read_name(document, &mut header, Some(&name), "replicator");
    document.require("spec.serviceExecutionRoleARN", spec.role.is_some() || header.never_creates());
    if let Some(Err(reason)) = spec.role.as_deref().map(parse_role) {
        document.problem(
            "spec.serviceExecutionRoleARN",
            reason,
            "Write it like this: arn:aws:iam::123456789012:role/NAME",
        );
    }
    document.require("spec.topics.include", spec.topics.include.is_some() || header.never_creates());
    let (topics, groups) = (&spec.topics, &spec.consumer_groups);
    let lists = [
        ("topics.include", &topics.include),
        ("topics.exclude", &topics.exclude),
        ("consumerGroups.include", &groups.include),
        ("consumerGroups.exclude", &groups.exclude),
    ];
    for (field, patterns) in
        lists.into_iter().filter_map(|(field, list)| Some((format!("spec.{field}"), list.as_ref()?)))
    {
        if patterns.is_empty() && field == "spec.topics.include" {
            document.problem(&field, "is empty", "Write a pattern, such as .* for every topic.");
        }
        for (index, _) in
            patterns.iter().enumerate().filter(|(_, one)| !(1..=249).contains(&one.len()) || one.starts_with('*'))
        {
            document.problem(
                &format!("{field}[{index}]"),
                "is not a regular expression of up to 249 bytes",
                "Write .* for all.",
            );
        }
    }
    let tags = spec.tags.take().unwrap_or_default();
    ownership::check_declared(&tags, ownership::MOST_DECLARED_TAGS, document);
    let source = read_end(document, &header, "spec.source.", &mut spec.source);
    let target = read_end(document, &header, "spec.target.", &mut spec.target)?;
    target.settle(document, &mut header);
    Some(Arc::new(Replicator { header, name: name?, source: source?, target, tags, spec }))
}

impl Resource for Replicator {
    fn header(&self) -> &Header {
        &self.header
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        [self.source.refers_to(peers), self.target.refers_to(peers)].concat()
    }

    fn wave(&self, peers: &Peers) -> Option<i32> {
        self.header.wave.max(self.source.wave(peers)).max(self.target.wave(peers))
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        [self.source.mentions(), self.target.mentions()].concat()
    }
}
