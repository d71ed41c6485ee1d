//! Reading clusters, their operations and the Kafka versions.

use serde_json::{Value, json};

use super::cluster::{Cluster, Operation, Phase};
use super::details::Details;
use super::{arn_in, by_position, catalog, name_in, page};
use crate::kafka::Listener;
use crate::wire::{Answer, Refusal, merge, require};
use crate::world::{Call, Region};

fn listed<'a>(region: &'a Region, call: &Call, kind: &str) -> impl Iterator<Item = (String, &'a Cluster)> {
    let prefix = call.request.parameter("clusterNameFilter").unwrap_or("");
    let first = call.request.parameter("nextToken").unwrap_or(prefix).to_owned();
    (region.msk.clusters.range(first..).map(|(_, cluster)| cluster))
        .filter(move |cluster| {
            cluster.name.starts_with(prefix) && kind != if cluster.serverless { "PROVISIONED" } else { "SERVERLESS" }
        })
        .filter(|cluster| cluster.lagging.as_ref().is_none_or(|(_, earlier)| !earlier.is_null()))
        .map(|cluster| (cluster.name.clone(), cluster))
}

pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    page(call.request, "clusterInfoList", listed(region, call, "PROVISIONED"), |cluster| {
        flattened(cluster.description())
    })
}

pub fn list_v2(region: &mut Region, call: &mut Call) -> Answer {
    let kind = call.request.parameter("clusterTypeFilter").unwrap_or("ALL");
    page(call.request, "clusterInfoList", listed(region, call, kind), Cluster::description)
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let description = describe_v2(region, call)?["clusterInfo"].take();
    require(description["serverless"].is_null(), "clusterArn", "Use DescribeClusterV2 for a serverless cluster.")?;
    Ok(json!({"clusterInfo": flattened(description)}))
}

pub fn describe_v2(region: &mut Region, call: &mut Call) -> Answer {
    match region.msk.cluster(arn_in(call.request))?.description() {
        Value::Null => Err(Refusal::not_found("The cluster does not exist.")),
        description => Ok(json!({"clusterInfo": description})),
    }
}

/// The first version of the API has the provisioned fields at the top.
fn flattened(mut description: Value) -> Value {
    let details = description["provisioned"].take();
    merge(&mut description, &details);
    description
}

pub fn bootstrap_brokers(region: &mut Region, call: &mut Call) -> Answer {
    let cluster = region.msk.cluster(arn_in(call.request))?;
    if matches!(cluster.phase, Phase::Creating(_) | Phase::Failed(_)) {
        return Err(Refusal::bad_request(format!("A cluster in state {} has no bootstrap brokers.", cluster.state())));
    }
    let details = Details(&cluster.details);
    // The hosts come in another order each time, as they do from AWS.
    let turn = call.ids.version().bytes().map(usize::from).sum::<usize>();
    let hosts = |port: u16| {
        let host = |broker: i32| match Listener::ALL.into_iter().find(|one| one.name_and_port().1 == port) {
            Some(listener) => cluster.address(broker, listener),
            None => (format!("b-{broker}.{}.kafka.invalid", cluster.name), port),
        };
        let brokers = cluster.kafka.members().map(|(id, _)| id);
        let mut hosts: Vec<String> = brokers
            .take(if cluster.serverless { 1 } else { 3 })
            .map(host)
            .map(|(host, port)| format!("{host}:{port}"))
            .collect();
        let count = hosts.len();
        hosts.rotate_left(turn % count);
        hosts.join(",")
    };
    let listeners = [
        ("", 9092, details.listens_as("CLIENT")),
        ("Tls", 9094, details.listens_as("CLIENT_SECURE")),
        ("SaslScram", 9096, details.listens_as("CLIENT_SASL_SCRAM")),
        ("SaslIam", 9098, details.listens_as("CLIENT_IAM")),
        ("PublicTls", 9194, details.listens_as("CLIENT_SECURE_PUBLIC")),
        ("PublicSaslScram", 9196, details.listens_as("CLIENT_SASL_SCRAM_PUBLIC")),
        ("PublicSaslIam", 9198, details.listens_as("CLIENT_IAM_PUBLIC")),
        ("VpcConnectivityTls", 14001, details.shares("tls")),
        ("VpcConnectivitySaslScram", 14001, details.shares("sasl/scram")),
        ("VpcConnectivitySaslIam", 14001, details.shares("sasl/iam")),
    ];
    Ok(listeners
        .into_iter()
        .filter(|(.., on)| *on)
        .map(|(suffix, port, _)| (format!("bootstrapBrokerString{suffix}"), hosts(port)))
        .collect())
}

fn summary(cluster: &Cluster, operation: &Operation) -> Value {
    json!({
        "clusterArn": cluster.arn,
        "operationArn": operation.arn,
        "operationType": operation.kind,
        "operationState": match (operation.ended, &operation.error) {
            (None, _) if cluster.lagging.is_some() => "PENDING",
            (None, _) => "UPDATE_IN_PROGRESS",
            (Some(_), None) => "UPDATE_COMPLETE",
            (Some(_), Some(_)) => "UPDATE_FAILED",
        },
        "endTime": operation.ended,
        "errorInfo": operation.error.as_ref().map(|error| json!({
            "errorCode": "OperationFailed",
            "errorString": error,
        })),
    })
}

/// AWS documents the steps of an upgrade, and of no other operation.
fn steps(operation: &Operation) -> Value {
    let statuses = match (operation.ended, &operation.error) {
        (None, _) => ["SUCCESS", "IN_PROGRESS", "PENDING"],
        (Some(_), None) => ["SUCCESS"; 3],
        (Some(_), Some(_)) => ["SUCCESS", "FAILED", "PENDING"],
    };
    let steps = ["INITIALIZE_UPDATE", "UPDATE_APACHE_KAFKA_BINARIES", "FINALIZE_UPDATE"].into_iter().zip(statuses);
    let steps = steps.map(|(name, status)| json!({"stepName": name, "stepInfo": {"stepStatus": status}}));
    if operation.kind == "UPDATE_CLUSTER_KAFKA_VERSION" { steps.collect() } else { Value::Null }
}

fn operation_v1(cluster: &Cluster, operation: &Operation) -> Value {
    let mut info = summary(cluster, operation);
    merge(
        &mut info,
        &json!({
            "creationTime": operation.started,
            "operationSteps": steps(operation),
            "sourceClusterInfo": operation.source,
            "targetClusterInfo": operation.target,
        }),
    );
    info
}

fn operation_v2(cluster: &Cluster, operation: &Operation) -> Value {
    let mut info = summary(cluster, operation);
    let change = json!({"operationSteps": steps(operation), "sourceClusterInfo": operation.source, "targetClusterInfo": operation.target});
    merge(&mut info, &json!({"startTime": operation.started, "clusterType": "PROVISIONED", "provisioned": change}));
    info
}

type RenderOperation = fn(&Cluster, &Operation) -> Value;

fn operations_page(region: &mut Region, call: &Call, render: RenderOperation) -> Answer {
    let cluster = &*region.msk.cluster(arn_in(call.request))?;
    page(call.request, "clusterOperationInfoList", by_position(cluster.operations.iter().rev()), |operation| {
        render(cluster, operation)
    })
}

fn one_operation(region: &Region, call: &Call, render: RenderOperation) -> Answer {
    let arn = arn_in(call.request);
    (region.msk.clusters.get(name_in(arn)))
        .and_then(|cluster| Some(render(cluster, cluster.operations.iter().find(|operation| operation.arn == arn)?)))
        .map(|info| json!({"clusterOperationInfo": info}))
        .ok_or_else(|| Refusal::not_found("The operation does not exist."))
}

pub fn list_operations(region: &mut Region, call: &mut Call) -> Answer {
    require(
        !region.msk.cluster(arn_in(call.request))?.serverless,
        "clusterArn",
        "Use ListClusterOperationsV2 for a serverless cluster.",
    )?;
    operations_page(region, call, operation_v1)
}

pub fn list_operations_v2(region: &mut Region, call: &mut Call) -> Answer {
    operations_page(region, call, operation_v2)
}

pub fn describe_operation(region: &mut Region, call: &mut Call) -> Answer {
    one_operation(region, call, operation_v1)
}

pub fn describe_operation_v2(region: &mut Region, call: &mut Call) -> Answer {
    one_operation(region, call, operation_v2)
}

pub fn kafka_versions(_: &mut Region, call: &mut Call) -> Answer {
    page(
        call.request,
        "kafkaVersions",
        by_position(catalog::VERSIONS.iter()),
        |version| json!({"version": version, "status": if catalog::is_deprecated(version) { "DEPRECATED" } else { "ACTIVE" }}),
    )
}

pub fn compatible_versions(region: &mut Region, call: &mut Call) -> Answer {
    let sources = match call.request.parameter("clusterArn") {
        Some(arn) => vec![Details(&region.msk.cluster(arn)?.details).kafka()],
        None => catalog::VERSIONS.to_vec(),
    };
    let rows: Vec<Value> = sources
        .into_iter()
        .map(|source| json!({"sourceVersion": source, "targetVersions": catalog::upgrade_targets(source)}))
        .collect();
    Ok(json!({"compatibleKafkaVersions": rows}))
}
