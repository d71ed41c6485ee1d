//! The kind `VPCConnection`. It has no name in AWS, so it is found by its tags, or by what it connects.

mod plan;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{Document, Kind, Reference, schema_of};
use brokerkeeper_core::ownership::{self, Tags};
use brokerkeeper_core::resource::{Claim, Header, Home, Peers, Resource, ResourceId};
use brokerkeeper_core::spec_types;

pub use plan::{Call, Observation, Observed, plan};

use super::API_VERSION;
use super::cluster::{self, Cluster};
use super::names::{self, check_ids, set_of};
use super::network::Placement;

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "VPCConnection",
    family: "VPCConnection",
    home: Home::BesideCluster { has_teams: false },
    annotations: &[],
    spec_schema: schema_of::<VpcConnectionSpec>,
    document_schema: OnceLock::new(),
    read,
};

spec_types! {
    /// A private connection from a client's VPC to a cluster. Only its tags can change.
    pub struct VpcConnectionSpec {
        /// How clients authenticate. Required.
        #[schemars(extend("enum" = ["SASL_IAM", "SASL_SCRAM", "TLS"]))]
        pub authentication: Option<String>,
        /// The cluster's ARN. This or `targetClusterRef` is required.
        #[serde(rename = "targetClusterARN")]
        pub target_cluster_arn: Option<String>,
        /// A `Cluster` manifest, in place of `targetClusterARN`.
        pub target_cluster_ref: Option<Reference>,
        /// The client's VPC. Required.
        #[serde(rename = "vpcID")]
        pub vpc_id: Option<String>,
        /// An ACK `VPC` resource, in place of `vpcID`.
        pub vpc_ref: Option<Reference>,
        /// As many subnets as the cluster has, in the same zones. Required.
        pub client_subnets: Option<Vec<String>>,
        /// ACK `Subnet` resources, in place of `clientSubnets`.
        pub client_subnet_refs: Option<Vec<Reference>>,
        /// The groups of the connection's network interfaces. Required.
        pub security_groups: Option<Vec<String>>,
        /// ACK `SecurityGroup` resources, in place of `securityGroups`.
        pub security_group_refs: Option<Vec<Reference>>,
        /// Tags. One that leaves this map is removed; those that others added stay.
        pub tags: Option<Tags>,
    }
}

/// A VPC connection as its manifest declares it. A field that was left out is `None` or empty.
#[derive(Default)]
pub struct VpcConnection {
    header: Header,
    authentication: Option<String>,
    target_arn: Option<String>,
    target_manifest: Option<ResourceId>,
    vpc: Option<String>,
    pub placement: Placement,
    tags: Tags,
    unresolved: Vec<&'static str>,
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let VpcConnectionSpec {
        authentication,
        target_cluster_arn,
        target_cluster_ref,
        vpc_id,
        vpc_ref,
        client_subnets,
        client_subnet_refs,
        security_groups,
        security_group_refs,
        tags,
    } = document.spec();
    let mut header = document.header();
    let is_partial = header.never_creates() && header.adopts_arn.is_some();
    document.require("spec.authentication", is_partial || authentication.is_some());
    document
        .require("spec.targetClusterARN", is_partial || target_cluster_arn.is_some() || target_cluster_ref.is_some());
    document.require("spec.vpcID", is_partial || vpc_id.is_some() || vpc_ref.is_some());
    document.require("spec.clientSubnets", is_partial || client_subnets.is_some() || client_subnet_refs.is_some());
    document.require("spec.securityGroups", is_partial || security_groups.is_some() || security_group_refs.is_some());
    if target_cluster_arn.is_some() && target_cluster_ref.is_some() {
        document.problem("spec.targetClusterRef", "cannot stand beside spec.targetClusterARN", "Keep one of them.");
    }
    names::check_arn(document, &Annotation::ADOPTION_FIELDS.field(), header.adopts_arn.as_deref(), "vpc-connection");
    names::check_arn(document, "spec.targetClusterARN", target_cluster_arn.as_deref(), "cluster");
    check_ids(document, "spec.clientSubnets", client_subnets.as_deref(), "subnet-");
    check_ids(document, "spec.securityGroups", security_groups.as_deref(), "sg-");
    let tags = tags.unwrap_or_default();
    ownership::check_declared(&tags, ownership::MOST_DECLARED_TAGS, document);

    let target_manifest = target_cluster_ref.map(|Reference { from }| {
        document.require("spec.targetClusterRef.from.name", from.name.is_some());
        ResourceId {
            kind: cluster::KIND.name,
            namespace: from.namespace_or(&header.id.namespace).to_owned(),
            name: from.name.unwrap_or_default(),
        }
    });
    if let Some(arn) = &header.adopts_arn {
        header.claim = Claim::new("VPC connection", arn);
    }
    let has_items = |references: Option<Vec<Reference>>| references.is_some_and(|references| !references.is_empty());
    let references = [
        ("spec.vpcRef", vpc_ref.is_some()),
        ("spec.clientSubnetRefs", has_items(client_subnet_refs)),
        ("spec.securityGroupRefs", has_items(security_group_refs)),
    ];
    Some(Arc::new(VpcConnection {
        header,
        authentication,
        target_arn: target_cluster_arn,
        target_manifest,
        vpc: vpc_id,
        placement: Placement { subnets: set_of(client_subnets.as_deref()), groups: set_of(security_groups.as_deref()) },
        tags,
        unresolved: references.into_iter().filter_map(|(field, is_used)| is_used.then_some(field)).collect(),
    }))
}

pub struct Target {
    pub arn: Option<String>,
    /// The cluster is `None` if it is in another account, or does not exist.
    pub cluster: Option<Arc<cluster::Observed>>,
    pub manifest: Option<ResourceId>,
}

impl VpcConnection {
    /// Returns the target cluster's manifest, if this run has it.
    fn declared_target<'a>(&self, peers: &'a Peers) -> Option<&'a Cluster> {
        let by_arn = || {
            peers.claimant(
                &Claim::new("cluster", names::name_in(self.target_arn.as_deref()?, "cluster")?),
                &self.header.place,
            )
        };
        peers.get(self.target_manifest.as_ref().or_else(|| Some(&by_arn()?.id))?)
    }

    /// Returns the target cluster's name in AWS.
    pub fn target_name<'a>(&'a self, peers: &'a Peers) -> Option<&'a str> {
        let declared = self.declared_target(peers).map(|cluster| cluster.name.as_str());
        declared.or_else(|| names::name_in(self.target_arn.as_deref()?, "cluster"))
    }

    /// Resolves the target cluster. `named` is the region's cluster of that name.
    pub fn target(&self, peers: &Peers, named: Option<Arc<cluster::Observed>>) -> Target {
        let cluster = named.filter(|found| self.target_arn.as_ref().is_none_or(|arn| *arn == found.arn));
        let manifest = self.declared_target(peers).map(|cluster| cluster.header().id.clone());
        Target {
            // An ARN that is not this cluster's belongs to another account's cluster of the same name.
            manifest: manifest.filter(|_| self.target_arn.is_none() || cluster.is_some()),
            arn: self.target_arn.clone().or_else(|| Some(cluster.as_ref()?.arn.clone())),
            cluster,
        }
    }

    /// Builds a placeholder for a connection that has no manifest, so that a prune can plan its delete.
    pub fn stand_in(header: Header, target_arn: String) -> Self {
        Self { header, target_arn: Some(target_arn), ..Self::default() }
    }
}

impl Resource for VpcConnection {
    fn header(&self) -> &Header {
        &self.header
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        self.declared_target(peers).map(|cluster| cluster.header().id.clone()).into_iter().collect()
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        self.target_arn.iter().chain(&self.placement.groups).cloned().collect()
    }

    fn site(&self, peers: &Peers) -> Option<String> {
        Some(site(self.target_name(peers), self.vpc.as_deref(), self.authentication.as_deref()))
    }

    fn expects(&self) -> Vec<String> {
        self.target_arn.iter().cloned().collect()
    }
}

fn site(cluster: Option<&str>, vpc: Option<&str>, authentication: Option<&str>) -> String {
    [cluster, vpc, authentication].map(Option::unwrap_or_default).join(" ")
}
