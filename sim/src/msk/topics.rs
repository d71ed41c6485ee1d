//! The calls about a cluster's topics and nodes.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use kafka_protocol::error::ResponseError;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::details::Details;
use super::{arn_in, by_position, catalog, name_in, page};
use crate::kafka::{Configs, Topic};
use crate::wire::{Answer, Refusal, require};
use crate::world::{Call, Region};

fn offering<'a>(region: &'a mut Region, call: &Call) -> Result<&'a mut Cluster, Refusal> {
    region.msk.brief_brokers(name_in(arn_in(call.request)));
    let cluster = region.msk.cluster(arn_in(call.request))?;
    let is_offered = !cluster.serverless && catalog::at_least(Details(&cluster.details).kafka(), "3.6.0");
    require(is_offered, "clusterArn", "Topic operations need a provisioned cluster with Kafka 3.6.0 or later.")?;
    require(cluster.state() == "ACTIVE", "clusterArn", "Topic operations need a cluster that is ACTIVE.")?;
    Ok(cluster)
}

fn summary(cluster_arn: &str, name: &str, topic: &Topic) -> Value {
    json!({
        "topicArn": format!("{}/{name}", cluster_arn.replacen(":cluster/", ":topic/", 1)),
        "topicName": name,
        "partitionCount": topic.partitions.len(),
        "replicationFactor": topic.partitions.iter().map(|one| one.replicas.len()).min(),
    })
}

pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    let topics = offering(region, call)?.kafka.shown_topics(call.now, call.timing.read_lag).iter();
    let prefix = call.request.parameter("topicNameFilter").unwrap_or("");
    let topics = topics.filter(|(name, _)| name.starts_with(prefix)).map(|entry| (entry.0.clone(), entry));
    page(call.request, "topics", topics, |(name, topic)| {
        let mut info = summary(arn_in(call.request), name, topic);
        info["outOfSyncReplicaCount"] =
            topic.partitions.iter().map(|one| one.replicas.len() - one.isr.len()).sum::<usize>().into();
        info
    })
}

fn name_in_path<'a>(call: &Call<'a>) -> &'a str {
    call.request.segments.get(4).map_or("", String::as_str)
}

fn named<'a, 'b>(cluster: &'a mut Cluster, call: &Call<'b>) -> Result<(&'b str, &'a Topic), Refusal> {
    let name = name_in_path(call);
    let topic = cluster.kafka.shown_topics(call.now, call.timing.read_lag).get(name);
    Ok((name, topic.ok_or_else(|| Refusal::not_found("The topic does not exist."))?))
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let cluster = offering(region, call)?;
    let defaults = cluster.kafka.default_configs();
    let (name, topic) = named(cluster, call)?;
    let configs: Configs = defaults.into_iter().chain(topic.configs.clone()).collect();
    let mut info = summary(arn_in(call.request), name, topic);
    (info["configs"], info["status"]) = (BASE64_STANDARD.encode(json!(configs).to_string()).into(), "ACTIVE".into());
    Ok(info)
}

pub fn partitions(region: &mut Region, call: &mut Call) -> Answer {
    let (_, topic) = named(offering(region, call)?, call)?;
    page(
        call.request,
        "partitions",
        by_position(topic.partitions.iter().enumerate()),
        |(index, one)| json!({"partition": index, "leader": one.leader, "replicas": one.replicas, "isr": one.isr}),
    )
}

pub fn create(region: &mut Region, call: &mut Call) -> Answer {
    let (asked, name) = (&call.request.json, call.request.required_text("topicName")?);
    let number =
        |field| asked[field].as_i64().and_then(|n| i16::try_from(n).ok()).ok_or_else(|| Refusal::missing(field));
    let (configs, partitions, factor) =
        (configs_in(asked)?.unwrap_or_default(), number("partitionCount")?, number("replicationFactor")?);
    offering(region, call)?.kafka.create_topic(name, partitions.into(), factor, &configs).map_err(refusal)?;
    Ok(accepted(call, name, "CREATING"))
}

fn configs_in(asked: &Value) -> Result<Option<Configs>, Refusal> {
    let decode = |text: &str| serde_json::from_slice::<Configs>(&BASE64_STANDARD.decode(text).ok()?).ok();
    let invalid = || Refusal::invalid("configs", "configs must be a JSON object of strings, in base64.");
    asked["configs"].as_str().map(|text| decode(text).ok_or_else(invalid)).transpose()
}

fn refusal(error: io::Error) -> Refusal {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(ResponseError::TopicAlreadyExists) => Refusal::new(409, "TopicExistsException", "The topic exists."),
        Some(ResponseError::UnknownTopicOrPartition) => {
            Refusal::new(409, "UnknownTopicOrPartitionException", "The topic does not exist.")
        }
        Some(_) => Refusal::new(409, "KafkaRequestException", format!("Kafka refused it: {error}.")),
        None => Refusal::new(409, "ClusterConnectivityException", "The brokers cannot be reached."),
    }
}

fn accepted(call: &Call, name: &str, status: &str) -> Value {
    let arn = summary(arn_in(call.request), name, &Topic::default())["topicArn"].take();
    json!({"topicArn": arn, "topicName": name, "status": status})
}

/// The configs replace those that the topic had.
pub fn update(region: &mut Region, call: &mut Call) -> Answer {
    let (kafka, name) = (&mut offering(region, call)?.kafka, name_in_path(call));
    match (
        configs_in(&call.request.json)?,
        call.request.json["partitionCount"].as_i64().and_then(|count| count.try_into().ok()),
    ) {
        (Some(configs), None) => kafka.replace_configs(name, &configs).map_err(refusal)?,
        (None, Some(count)) => kafka.create_partitions(name, count).map_err(refusal)?,
        _ => return Err(Refusal::bad_request("Specify either configs or partitionCount.")),
    }
    Ok(accepted(call, name, "UPDATING"))
}

pub fn delete(region: &mut Region, call: &mut Call) -> Answer {
    offering(region, call)?.kafka.delete_topic(name_in_path(call)).map_err(refusal)?;
    Ok(accepted(call, name_in_path(call), "DELETING"))
}

pub fn nodes(region: &mut Region, call: &mut Call) -> Answer {
    let cluster = region.msk.cluster(arn_in(call.request))?;
    require(!cluster.serverless, "clusterArn", "This call does not apply to a serverless cluster.")?;
    let details = Details(&cluster.details);
    let brokers = cluster.kafka.members().map(|(id, broker)| {
        let info = json!({
            "brokerId": f64::from(id),
            "clientSubnet": details.subnets().get(broker.zone),
            "attachedENIId": cluster.interface_of(id),
            "brokerNodeType": if cluster.is_express_broker(id) { "EXPRESS" } else { "STANDARD" },
        });
        json!({"nodeType": "BROKER", "instanceType": details.instance_type(), "brokerNodeInfo": info})
    });
    let controller = json!({"controllerNodeInfo": {"endpoints": [format!("c-10001.{}.kafka.invalid", cluster.name)]}});
    let nodes = brokers.chain(catalog::is_kraft(details.kafka()).then_some(controller));
    page(call.request, "nodeInfoList", by_position(nodes), |node| node)
}
