//! Replicators. They copy no records.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::catalog::at_least;
use super::cluster::{Cluster, Work};
use super::details::Details;
use super::tags::{self, Tags};
use super::{Msk, arn_in, name_in, page};
use crate::Item;
use crate::wire::{Answer, Place, Refusal, merge, require, strings};
use crate::world::{Call, Region, after};

const METRICS: [&str; 4] = ["MessageLag", "ReplicationFailures", "ConsumerGroupOffsetSyncFailure", "ReplicatorFailure"];
const TOPICS: &str = "topicReplication";
const GROUPS: &str = "consumerGroupReplication";
/// An update has every one of a block's fields, and no other.
const UPDATES: [(&str, &[&str]); 2] = [
    (
        TOPICS,
        &[
            "copyAccessControlListsForTopics",
            "copyTopicConfigurations",
            "detectAndCopyNewTopics",
            "topicsToExclude",
            "topicsToReplicate",
        ],
    ),
    (
        GROUPS,
        &[
            "consumerGroupsToExclude",
            "consumerGroupsToReplicate",
            "detectAndCopyNewConsumerGroups",
            "synchroniseConsumerGroupOffsets",
        ],
    ),
];

pub struct Replicator {
    arn: String,
    /// The ARNs of the source and of the target.
    clusters: [String; 2],
    /// Without the state, the version and the tags.
    details: Value,
    pub tags: Tags,
    generation: u64,
    state: &'static str,
    /// With what it lays over the details.
    work: Option<(Work, Value)>,
    failure: Option<String>,
    listed_from: Timestamp,
    metrics: BTreeMap<String, Option<f64>>,
}

impl Replicator {
    /// False when it is gone.
    pub fn settle(&mut self, now: Timestamp) -> bool {
        match self.work.take_if(|(work, _)| work.ends <= now) {
            Some((Work { failure: Some(reason), .. }, _)) => (self.state, self.failure) = ("FAILED", Some(reason)),
            Some(_) if self.state == "DELETING" => return false,
            Some((_, details)) => (self.state, self.details) = ("RUNNING", details),
            None => {}
        }
        true
    }

    pub fn set_metric(&mut self, name: String, value: Option<f64>) -> Result<(), String> {
        if !METRICS.contains(&&*name) {
            return Err(format!("there is no metric {name}; there are {}", METRICS.join(", ")));
        }
        self.metrics.insert(name, value);
        Ok(())
    }

    pub fn metric(&self, name: &str) -> Option<f64> {
        let is_reported = METRICS.contains(&name) && self.state == "RUNNING";
        self.metrics.get(name).copied().unwrap_or(Some(0.0)).filter(|_| is_reported)
    }

    pub fn item(&self) -> Item {
        Item::new("replicator", &self.arn, self.state, self.details.clone()).tagged(self.tags.clone())
    }

    fn version(&self) -> String {
        format!("K{:012X}", self.generation.wrapping_mul(0x9E37_79B9_7F4A_7C15) & 0xffff_ffff_ffff)
    }

    fn summary(&self, place: &Place) -> Value {
        let is_reference = Place::of_arn(&self.arn).as_ref() != Some(place);
        json!({
            "replicatorArn": place.arn("kafka", self.arn.splitn(6, ':').last().unwrap_or_default()),
            "replicatorResourceArn": self.arn,
            "isReplicatorReference": is_reference,
            "replicatorName": name_in(&self.arn),
            "replicatorState": self.state,
            "currentVersion": self.version(),
            "kafkaClustersSummary": self.clusters.iter().map(|arn| json!({"amazonMskCluster": {"mskClusterArn": arn}})).collect::<Vec<_>>(),
            "creationTime": self.details["creationTime"],
        })
    }

    fn begin(&mut self, state: &'static str, details: Value, call: &Call) -> Answer {
        (self.state, self.work) = (state, Some((Work::started_by(call), details)));
        self.generation += 1;
        Ok(self.summary(&call.request.place))
    }
}

impl Msk {
    pub(super) fn replicator(&mut self, arn: &str) -> Result<&mut Replicator, Refusal> {
        self.replicators
            .get_mut(name_in(arn))
            .filter(|found| found.arn == arn)
            .ok_or_else(|| Refusal::not_found("The replicator does not exist."))
    }
}

fn cluster<'a>(region: &'a Region, call: &Call<'a>, arn: &str) -> Result<&'a Cluster, Refusal> {
    let place = Place::of_arn(arn).filter(|place| place.account == call.request.place.account);
    let home =
        place.and_then(|place| if place == call.request.place { Some(region) } else { call.elsewhere.get(&place) });
    let cluster = home.and_then(|home| home.msk.clusters.get(name_in(arn))).filter(|cluster| cluster.arn == arn);
    let cluster =
        cluster.ok_or_else(|| Refusal::invalid("kafkaClusters", "A cluster does not exist in this account."))?;
    require(cluster.state() == "ACTIVE", "kafkaClusters", "Both clusters must be ACTIVE.")?;
    require(
        Details(&cluster.details).accepts("sasl/iam"),
        "kafkaClusters",
        "Both clusters must have IAM access control.",
    )?;
    let details = Details(&cluster.details);
    let fewest_brokers = if details.subnets().len() == 2 { 4 } else { 3 };
    let has_same_names =
        call.request.json["replicationInfoList"][0][TOPICS]["topicNameConfiguration"]["type"] == "IDENTICAL";
    let is_recent = || at_least(details.kafka(), if has_same_names { "2.8.1" } else { "2.7.0" });
    require(
        cluster.serverless || (is_recent() && !details.is_t3() && details.brokers() >= fewest_brokers),
        "kafkaClusters",
        "A cluster's version is too old, or its brokers are too small or too few.",
    )?;
    Ok(cluster)
}

fn lets_msk_in(policy: &str) -> bool {
    let policy: Value = serde_json::from_str(policy).unwrap_or_default();
    let listed = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let is_for_msk = |statement: &Value| {
        statement["Effect"] == "Allow"
            && listed(&statement["Principal"]["Service"]).contains(&json!("kafka.amazonaws.com"))
    };
    let allowed: Vec<Value> = listed(&policy["Statement"])
        .into_iter()
        .filter(is_for_msk)
        .flat_map(|statement| listed(&statement["Action"]))
        .collect();
    let covers = |pattern: &str, action: &str| {
        pattern.strip_suffix('*').map_or(pattern == action, |start| action.starts_with(start))
    };
    ["kafka:CreateVpcConnection", "kafka:GetBootstrapBrokers", "kafka:DescribeClusterV2"]
        .iter()
        .all(|action| allowed.iter().filter_map(Value::as_str).any(|pattern| covers(pattern, action)))
}

pub fn create(region: &mut Region, call: &mut Call) -> Answer {
    let (request, asked) = (call.request, &call.request.json);
    let (name, mut flow) = (request.required_text("replicatorName")?, asked["replicationInfoList"][0].clone());
    if region.msk.replicators.contains_key(name) {
        return Err(Refusal::new(409, "ConflictException", "A replicator with this name already exists."));
    }
    let arns = ["sourceKafkaClusterArn", "targetKafkaClusterArn"]
        .map(|field| flow[field].take().as_str().unwrap_or_default().to_owned());
    let is_local = |arn: &str| Place::of_arn(arn).as_ref() == Some(&request.place);
    require(
        is_local(&arns[1]) && arns[0] != arns[1],
        "replicationInfoList",
        "The target must be another cluster, in this region.",
    )?;
    require(
        !strings(&flow[TOPICS]["topicsToReplicate"]).is_empty()
            && flow[GROUPS]["consumerGroupsToReplicate"].is_array()
            && flow["targetCompressionType"].is_string(),
        "replicationInfoList",
        "Specify the topics, the groups and the compression.",
    )?;
    let mut clusters = asked["kafkaClusters"].as_array().cloned().unwrap_or_default();
    for (arn, alias_field) in arns.iter().zip(["sourceKafkaClusterAlias", "targetKafkaClusterAlias"]) {
        let found = cluster(region, call, arn)?;
        let is_reachable = is_local(arn)
            || ((found.serverless || Details(&found.details).shares("sasl/iam"))
                && found.policy.as_ref().is_some_and(|(_, policy)| lets_msk_in(policy)));
        require(
            is_reachable,
            "kafkaClusters",
            "A source in another region needs multi-VPC connectivity, and a policy that lets MSK in.",
        )?;
        let entry = clusters
            .iter_mut()
            .find(|entry| entry["amazonMskCluster"]["mskClusterArn"] == *arn)
            .ok_or_else(|| Refusal::missing("kafkaClusters"))?;
        let [subnets, groups] =
            ["subnetIds", "securityGroupIds"].map(|field| strings(&entry["vpcConfig"][field]).len());
        require(
            subnets >= 2 && (groups > 0 || !is_local(arn)),
            "vpcConfig",
            "Specify two subnets or more, and security groups.",
        )?;
        flow[alias_field] = format!("{}-{}", name_in(arn), &call.ids.uuid()[..8]).into();
        entry["kafkaClusterAlias"] = flow[alias_field].clone();
    }
    clusters.sort_by_key(|entry| entry["kafkaClusterAlias"].to_string());
    let details = json!({
        "replicatorDescription": asked["description"],
        "serviceExecutionRoleArn": request.required_text("serviceExecutionRoleArn")?,
        "kafkaClusters": clusters,
        "replicationInfoList": [flow],
        "logDelivery": asked["logDelivery"],
        "creationTime": call.now,
    });
    let replicator = Replicator {
        arn: request.place.arn("kafka", &format!("replicator/{name}/{}-1", call.ids.uuid())),
        clusters: arns,
        details: details.clone(),
        tags: tags::with_added(&Tags::new(), &asked["tags"])?,
        generation: 0,
        state: "CREATING",
        work: None,
        failure: None,
        metrics: BTreeMap::new(),
        listed_from: after(call.now, call.timing.read_lag),
    };
    region.msk.replicators.entry(name.to_owned()).or_insert(replicator).begin("CREATING", details, call)
}

/// A replicator also shows in its source's region, as a reference.
pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    let place = &call.request.place;
    let others = call.elsewhere.values().flat_map(|other| other.msk.replicators.values());
    let all = others
        .filter(|one| Place::of_arn(&one.clusters[0]).as_ref() == Some(place))
        .chain(region.msk.replicators.values());
    let mut all: Vec<_> = all.filter(|one| one.listed_from <= call.now).map(|one| (one.arn.clone(), one)).collect();
    all.sort_by(|one, other| one.0.cmp(&other.0));
    page(call.request, "replicators", all.into_iter(), |one| one.summary(place))
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let found = region.msk.replicator(arn_in(call.request))?;
    let mut description = found.summary(&call.request.place);
    merge(&mut description, &found.details);
    merge(
        &mut description,
        &json!({"tags": found.tags, "stateInfo": found.failure.as_ref().map(|reason| json!({"message": reason}))}),
    );
    Ok(description)
}

pub fn update(region: &mut Region, call: &mut Call) -> Answer {
    let (found, asked) = (region.msk.replicator(arn_in(call.request))?, &call.request.json);
    require(found.state == "RUNNING", "replicatorArn", "The replicator is not RUNNING.")?;
    require(
        asked["currentVersion"] == found.version(),
        "currentVersion",
        "The version is not the replicator's current version.",
    )?;
    let is_its_flow =
        asked["sourceKafkaClusterArn"] == found.clusters[0] && asked["targetKafkaClusterArn"] == found.clusters[1];
    require(is_its_flow, "sourceKafkaClusterArn", "The replicator has no such flow.")?;
    let mut details = found.details.clone();
    for (block, fields) in UPDATES.into_iter().filter(|(block, _)| !asked[*block].is_null()) {
        require(
            fields.iter().all(|field| !asked[block][*field].is_null()),
            block,
            "Specify every field of the block.",
        )?;
        fields.iter().for_each(|field| details["replicationInfoList"][0][block][*field] = asked[block][*field].clone());
    }
    if !asked["logDelivery"].is_null() {
        details["logDelivery"] = asked["logDelivery"].clone();
    }
    require(details != found.details, "replicatorArn", "The update changes nothing.")?;
    found.begin("UPDATING", details, call)
}

pub fn delete(region: &mut Region, call: &mut Call) -> Answer {
    let found = region.msk.replicator(arn_in(call.request))?;
    require(found.work.is_none(), "replicatorArn", "The replicator is neither RUNNING nor FAILED.")?;
    require(
        call.request.parameter("currentVersion").is_none_or(|version| version == found.version()),
        "currentVersion",
        "The version is not the replicator's current version.",
    )?;
    found.begin("DELETING", Value::Null, call)
}
