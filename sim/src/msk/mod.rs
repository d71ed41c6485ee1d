//! Amazon MSK, over its REST protocol.

mod access;
mod assessments;
mod brokers;
mod catalog;
mod cluster;
mod configuration;
mod details;
mod lifecycle;
mod metrics;
mod reads;
mod reassignments;
mod replicator;
mod rules;
mod tags;
mod topics;
mod updates;
mod vpc_connection;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};

pub use cluster::{Cluster, Work};
pub use rules::check_placement;
pub use tags::{Tags, remove_from, with_added};

use crate::Item;
use crate::wire::{Answer, Protocol, Refusal, Request, require};
use crate::world::{Call, Region, Route};

#[derive(Default)]
pub struct Msk {
    /// By name.
    pub clusters: BTreeMap<String, Cluster>,
    configurations: BTreeMap<String, configuration::Configuration>,
    /// By ARN.
    connections: BTreeMap<String, vpc_connection::VpcConnection>,
    /// By name.
    pub replicators: BTreeMap<String, replicator::Replicator>,
    /// ARNs that a VPC connection may target although no such cluster was created here.
    assumed_clusters: BTreeSet<String>,
}

impl Msk {
    pub fn settle(&mut self, now: Timestamp) {
        self.clusters.retain(|_, cluster| cluster.settle(now));
        self.connections.retain(|_, connection| connection.settle(now, &self.clusters));
        self.replicators.retain(|_, replicator| replicator.settle(now));
    }

    pub fn assume(&mut self, arn: &str, properties: &str, now: Timestamp) {
        if arn.contains(":configuration/") {
            self.configurations
                .insert(name_in(arn).to_owned(), configuration::Configuration::assumed(arn, properties, now));
        } else {
            self.assumed_clusters.insert(arn.to_owned());
        }
    }

    pub fn inventory(&self) -> Vec<Item> {
        (self.clusters.values().map(Cluster::item))
            .chain(self.configurations.values().map(configuration::Configuration::item))
            .chain(self.connections.iter().map(|(arn, connection)| connection.item(arn)))
            .chain(self.replicators.values().map(replicator::Replicator::item))
            .collect()
    }

    pub fn has_volumes(&self, arn: &str) -> bool {
        self.clusters
            .get(name_in(arn))
            .is_some_and(|cluster| cluster.arn == arn && cluster::volume_size(&cluster.details) > 0)
    }

    fn cluster(&mut self, arn: &str) -> Result<&mut Cluster, Refusal> {
        (self.clusters.get_mut(name_in(arn)))
            .filter(|cluster| cluster.arn == arn)
            .ok_or_else(|| Refusal::not_found("The cluster does not exist."))
    }
}

pub type Handler = fn(&mut Region, &mut Call) -> Answer;

/// Method, path with `*` for a parameter, action.
#[rustfmt::skip]
const ROUTES: &[(&str, &str, &str, Handler)] = &[
    ("POST",   "v1/clusters",                      "CreateCluster",                 lifecycle::create),
    ("POST",   "api/v2/clusters",                  "CreateClusterV2",               lifecycle::create_v2),
    ("DELETE", "v1/clusters/*",                    "DeleteCluster",                 lifecycle::delete),
    ("GET",    "v1/clusters",                      "ListClusters",                  reads::list),
    ("GET",    "api/v2/clusters",                  "ListClustersV2",                reads::list_v2),
    ("GET",    "v1/clusters/*",                    "DescribeCluster",               reads::describe),
    ("GET",    "api/v2/clusters/*",                "DescribeClusterV2",             reads::describe_v2),
    ("GET",    "v1/clusters/*/bootstrap-brokers",  "GetBootstrapBrokers",           reads::bootstrap_brokers),
    ("GET",    "v1/clusters/*/operations",         "ListClusterOperations",         reads::list_operations),
    ("GET",    "api/v2/clusters/*/operations",     "ListClusterOperationsV2",       reads::list_operations_v2),
    ("GET",    "v1/operations/*",                  "DescribeClusterOperation",      reads::describe_operation),
    ("GET",    "api/v2/operations/*",              "DescribeClusterOperationV2",    reads::describe_operation_v2),
    ("GET",    "v1/kafka-versions",                "ListKafkaVersions",             reads::kafka_versions),
    ("GET",    "v1/compatible-kafka-versions",     "GetCompatibleKafkaVersions",    reads::compatible_versions),
    ("PUT",    "v1/clusters/*/nodes/storage",      "UpdateBrokerStorage",           updates::broker_storage),
    ("PUT",    "v1/clusters/*/storage",            "UpdateStorage",                 updates::storage),
    ("PUT",    "v1/clusters/*/nodes/type",         "UpdateBrokerType",              updates::broker_type),
    ("PUT",    "v1/clusters/*/nodes/count",        "UpdateBrokerCount",             updates::broker_count),
    ("PUT",    "v1/clusters/*/version",            "UpdateClusterKafkaVersion",     updates::kafka_version),
    ("PUT",    "v1/clusters/*/configuration",      "UpdateClusterConfiguration",    updates::configuration),
    ("PATCH",  "v1/clusters/*/security",           "UpdateSecurity",                updates::security),
    ("PUT",    "v1/clusters/*/connectivity",       "UpdateConnectivity",            updates::connectivity),
    ("PUT",    "v1/clusters/*/monitoring",         "UpdateMonitoring",              updates::monitoring),
    ("PUT",    "v1/clusters/*/rebalancing",        "UpdateRebalancing",             updates::rebalancing),
    ("POST",   "v1/clusters/*/assessments",        "CreateAssessment",              assessments::create),
    ("GET",    "v1/clusters/*/assessments",        "ListAssessments",               assessments::list),
    ("GET",    "v1/clusters/*/assessments/*",      "DescribeAssessment",            assessments::describe),
    ("DELETE", "v1/clusters/*/assessments/*",      "DeleteAssessment",              assessments::delete),
    ("GET",    "v1/clusters/*/assessments/*/findings", "ListAssessmentFindings",    assessments::list_findings),
    ("POST",   "v1/clusters/*/topic-reassignments", "StartTopicReassignment",       reassignments::start),
    ("GET",    "v1/clusters/*/topic-reassignments", "ListTopicReassignments",       reassignments::list),
    ("GET",    "v1/clusters/*/topic-reassignments/*", "DescribeTopicReassignment",  reassignments::describe),
    ("POST",   "v1/clusters/*/topic-reassignments/*/stop", "StopTopicReassignment", reassignments::stop),
    ("GET",    "v1/clusters/*/scram-secrets",      "ListScramSecrets",              access::list_secrets),
    ("POST",   "v1/clusters/*/scram-secrets",      "BatchAssociateScramSecret",     access::associate_secrets),
    ("PATCH",  "v1/clusters/*/scram-secrets",      "BatchDisassociateScramSecret",  access::disassociate_secrets),
    ("GET",    "v1/clusters/*/policy",             "GetClusterPolicy",              access::get_policy),
    ("PUT",    "v1/clusters/*/policy",             "PutClusterPolicy",              access::put_policy),
    ("DELETE", "v1/clusters/*/policy",             "DeleteClusterPolicy",           access::delete_policy),
    ("GET",    "v1/clusters/*/nodes",              "ListNodes",                     topics::nodes),
    ("GET",    "v1/clusters/*/topics",             "ListTopics",                    topics::list),
    ("POST",   "v1/clusters/*/topics",             "CreateTopic",                   topics::create),
    ("GET",    "v1/clusters/*/topics/*",           "DescribeTopic",                 topics::describe),
    ("PUT",    "v1/clusters/*/topics/*",           "UpdateTopic",                   topics::update),
    ("DELETE", "v1/clusters/*/topics/*",           "DeleteTopic",                   topics::delete),
    ("GET",    "v1/clusters/*/topics/*/partitions", "DescribeTopicPartitions",      topics::partitions),
    ("GET",    "v1/tags/*",                        "ListTagsForResource",           tags::list),
    ("POST",   "v1/tags/*",                        "TagResource",                   tags::add),
    ("DELETE", "v1/tags/*",                        "UntagResource",                 tags::remove),
    ("POST",   "v1/configurations",                "CreateConfiguration",           configuration::create),
    ("GET",    "v1/configurations",                "ListConfigurations",            configuration::list),
    ("GET",    "v1/configurations/*",              "DescribeConfiguration",         configuration::describe),
    ("PUT",    "v1/configurations/*",              "UpdateConfiguration",           configuration::update),
    ("DELETE", "v1/configurations/*",              "DeleteConfiguration",           configuration::delete),
    ("GET",    "v1/configurations/*/revisions",    "ListConfigurationRevisions",    configuration::list_revisions),
    ("GET",    "v1/configurations/*/revisions/*",  "DescribeConfigurationRevision", configuration::describe_revision),
    ("POST",   "v1/vpc-connection",                "CreateVpcConnection",           vpc_connection::create),
    ("GET",    "v1/vpc-connections",               "ListVpcConnections",            vpc_connection::list),
    ("GET",    "v1/vpc-connection/*",              "DescribeVpcConnection",         vpc_connection::describe),
    ("DELETE", "v1/vpc-connection/*",              "DeleteVpcConnection",           vpc_connection::delete),
    ("POST",   "replication/v1/replicators",       "CreateReplicator",              replicator::create),
    ("GET",    "replication/v1/replicators",       "ListReplicators",               replicator::list),
    ("GET",    "replication/v1/replicators/*",     "DescribeReplicator",            replicator::describe),
    ("PUT",    "replication/v1/replicators/*/replication-info", "UpdateReplicationInfo", replicator::update),
    ("DELETE", "replication/v1/replicators/*",     "DeleteReplicator",              replicator::delete),
];

pub fn route(request: &Request) -> Option<Route> {
    route_among(ROUTES, request)
}

pub fn route_among(routes: &[(&str, &str, &str, Handler)], request: &Request) -> Option<Route> {
    let &(_, _, action, handler) = routes.iter().find(|(method, path, ..)| {
        request.method == *method
            && path.split('/').count() == request.segments.len()
            && path.split('/').zip(&request.segments).all(|(expected, segment)| expected == "*" || expected == segment)
    })?;
    let named_in_body = request.json["clusterName"]
        .as_str()
        .or(request.json["name"].as_str())
        .or(request.json["connectorName"].as_str())
        .or(request.json["replicatorName"].as_str());
    let resource = named_in_body.unwrap_or(name_in(arn_in(request))).to_owned();
    Some(Route { action: action.to_owned(), resource, protocol: Protocol::Json, handler })
}

/// The ARN in the request's path.
pub fn arn_in(request: &Request) -> &str {
    request.segments.iter().find(|segment| segment.starts_with("arn:")).map_or("", String::as_str)
}

pub fn name_in(arn: &str) -> &str {
    arn.split('/').nth(1).unwrap_or("")
}

/// One page of `items`, which come in the order of their keys. The token is the last key given out,
/// so an item removed between two pages makes no other item go missing.
pub fn page<T>(
    request: &Request,
    field: &str,
    items: impl Iterator<Item = (String, T)>,
    render: impl Fn(T) -> Value,
) -> Answer {
    let size = request.parameter("maxResults").map_or(Some(10), |size| size.parse::<usize>().ok()).unwrap_or(0);
    require((1..=100).contains(&size), "maxResults", "maxResults must be from 1 to 100.")?;
    let token = request.parameter("nextToken");
    let mut rest = items.skip_while(|(key, _)| token.is_some_and(|token| key.as_str() <= token));
    let (keys, shown): (Vec<String>, Vec<T>) = rest.by_ref().take(size).unzip();
    let next_token = rest.next().and(keys.last());
    Ok(json!({field: shown.into_iter().map(render).collect::<Vec<_>>(), "nextToken": next_token}))
}

/// Keys for [`page`] of a list that has none.
pub fn by_position<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (String, T)> {
    items.enumerate().map(|(position, item)| (format!("{position:08}"), item))
}
