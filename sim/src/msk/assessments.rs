//! Whether a cluster can move to Express brokers, by the MSK Developer Guide and AWS's agent toolkit.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::cluster::{Cluster, Work};
use super::details::Details;
use super::{arn_in, by_position, catalog, name_in, page};
use crate::wire::{Answer, Refusal, require};
use crate::world::{Call, Region};

/// AWS has a quota, and does not publish it.
const MOST_ASSESSMENTS: usize = 5;
const DAY: f64 = 86_400_000.0;
const NOT_ON_A_TOPIC: [&str; 5] = [
    "min.insync.replicas",
    "segment.ms",
    "segment.bytes",
    "leader.replication.throttled.replicas",
    "follower.replication.throttled.replicas",
];

pub struct Assessment {
    arn: String,
    created: Timestamp,
    work: Work,
    parameters: Value,
    tags: Value,
    findings: Vec<Finding>,
}

pub struct Finding {
    pub is_error: bool,
    category: &'static str,
    topic: Option<String>,
    pub message: String,
}

impl Cluster {
    /// Returns what stands against these Express brokers. The brokers must have been briefed.
    pub fn findings(&self, express: &str) -> Vec<Finding> {
        let (details, mut all) = (Details(&self.details), Vec::new());
        let mut need = |holds: bool, category, topic: Option<&String>, message: &str| {
            let (is_error, topic) = (category != "CAPACITY", topic.cloned());
            all.extend((!holds).then(|| Finding { is_error, category, topic, message: message.to_owned() }));
        };
        for (holds, message) in [
            (details.kafka() == "3.9.x.kraft", "The cluster must run Apache Kafka 3.9 with KRaft."),
            (details.subnets().len() == 3, "The cluster must span three Availability Zones."),
            (details.instance_type().starts_with("kafka.m"), "The brokers must be M5, M7g or M8g."),
            (details.text("/storageMode") != "TIERED", "The cluster must not use tiered storage."),
        ] {
            need(holds, "INFRASTRUCTURE", None, message);
        }
        let (defaults, properties) = (self.kafka.default_configs(), &self.kafka.setting.properties);
        let is_clean = defaults["unclean.leader.election.enable"].eq_ignore_ascii_case("false");
        need(is_clean, "BROKER_CONFIGURATION", None, "unclean.leader.election.enable must be false.");
        need(defaults["min.insync.replicas"] == "2", "BROKER_CONFIGURATION", None, "min.insync.replicas must be 2.");
        for name in ["log.retention.hours", "log.retention.minutes"] {
            need(!properties.contains_key(name), "BROKER_CONFIGURATION", None, &format!("{name} is not supported."));
        }
        for (name, topic) in self.kafka.topics.iter().filter(|(name, _)| !name.starts_with("__amazon_msk_")) {
            let mut need = |holds, message: &str| need(holds, "TOPIC_CONFIGURATION", Some(name), message);
            need(topic.partitions.iter().all(|one| one.replicas.len() == 3), "The replication factor must be 3.");
            for config in NOT_ON_A_TOPIC.iter().filter(|_| !name.starts_with("__")) {
                need(!topic.configs.contains_key(*config), &format!("The topic overrides {config}."));
            }
            let lag = topic.configs.get("max.compaction.lag.ms").and_then(|lag| lag.parse::<f64>().ok());
            need(lag.is_none_or(|lag| lag >= DAY), "max.compaction.lag.ms must be at least one day.");
        }
        need(self.fits(express), "CAPACITY", None, "A broker has more partitions than this Express size takes.");
        all
    }

    pub fn fits(&self, express: &str) -> bool {
        self.replicas_per_broker.max(self.kafka.most_replicas()) <= catalog::max_express_replicas(express)
    }
}

impl Assessment {
    fn status(&self, now: Timestamp) -> &'static str {
        match &self.work {
            Work { ends, .. } if *ends > now => "IN_PROGRESS",
            Work { failure: Some(_), .. } => "FAILED",
            Work { failure: None, .. } => "COMPLETE",
        }
    }

    fn summary(&self, call: &Call) -> Value {
        json!({
            "assessmentArn": self.arn,
            "assessmentType": "UPDATE_BROKER_TYPE",
            "clusterArn": arn_in(call.request),
            "creationTime": self.created,
            "status": self.status(call.now),
            "tags": self.tags,
        })
    }
}

pub fn create(region: &mut Region, call: &mut Call) -> Answer {
    let asked = &call.request.json;
    require(asked["assessmentType"] == "UPDATE_BROKER_TYPE", "assessmentType", "Unknown assessment type.")?;
    region.msk.brief_brokers(name_in(arn_in(call.request)));
    let cluster = region.msk.cluster(arn_in(call.request))?;
    let is_standard = !cluster.serverless && !Details(&cluster.details).instance_type().contains("express");
    require(is_standard, "clusterArn", "Only a cluster of Standard brokers can be assessed.")?;
    cluster.admit(call, &["ACTIVE"])?;
    if cluster.assessments.len() >= MOST_ASSESSMENTS {
        return Err(Refusal::bad_request("The cluster has reached its quota of assessments."));
    }
    let parameters = asked["assessmentParameters"].clone();
    let findings = cluster.findings(parameters["targetInstanceType"].as_str().unwrap_or_default());
    let arn = format!("{}/{}", cluster.arn.replacen(":cluster/", ":assessment/", 1), call.ids.uuid());
    let (created, work, tags) = (call.now, Work::started_by(call), asked["tags"].clone());
    let assessment = Assessment { arn, created, work, parameters, tags, findings };
    let reply = assessment.summary(call);
    cluster.assessments.push(assessment);
    Ok(reply)
}

pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    let all = by_position(region.msk.cluster(arn_in(call.request))?.assessments.iter());
    page(call.request, "assessments", all, |assessment| assessment.summary(call))
}

fn named<'a>(region: &'a mut Region, call: &Call) -> Result<&'a Assessment, Refusal> {
    let mut all = region.msk.cluster(arn_in(call.request))?.assessments.iter();
    all.find(|one| one.arn == call.request.segments[4])
        .ok_or_else(|| Refusal::not_found("There is no such assessment."))
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let assessment = named(region, call)?;
    let mut reply = assessment.summary(call);
    reply["assessmentParameters"] = assessment.parameters.clone();
    match assessment.status(call.now) {
        "FAILED" => reply["statusMessage"] = assessment.work.failure.clone().into(),
        "COMPLETE" => {
            let (total, blocks) = (assessment.findings.len(), assessment.findings.iter().any(|one| one.is_error));
            reply["summary"] = json!({"totalFindings": total, "hasBlockingFindings": blocks, "findingsCapped": false});
        }
        _ => {}
    }
    Ok(reply)
}

pub fn list_findings(region: &mut Region, call: &mut Call) -> Answer {
    let assessment = named(region, call)?;
    if assessment.status(call.now) != "COMPLETE" {
        return Err(Refusal::new(409, "ConflictException", "The assessment has not completed."));
    }
    let severity = |finding: &Finding| if finding.is_error { "ERROR" } else { "WARNING" };
    let asked = call.request.parameter("severity");
    let findings = assessment.findings.iter().filter(|one| asked.is_none_or(|asked| asked == severity(one)));
    page(call.request, "findings", by_position(findings), |one| {
        json!({
            "findingId": format!("{:?} {}", one.topic, one.message),
            "severity": severity(one),
            "category": one.category,
            "resource": one.topic,
            "message": one.message,
            "remediation": {"action": "Correct it, and assess the cluster again."},
        })
    })
}

pub fn delete(region: &mut Region, call: &mut Call) -> Answer {
    let assessment = named(region, call)?;
    if assessment.status(call.now) == "IN_PROGRESS" {
        return Err(Refusal::new(409, "ConflictException", "The assessment is in progress."));
    }
    let arn = assessment.arn.clone();
    region.msk.cluster(arn_in(call.request))?.assessments.retain(|one| one.arn != arn);
    Ok(json!({"assessmentArn": arn, "status": "DELETING"}))
}
