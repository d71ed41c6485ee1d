//! The reads and writes of a migration to Express brokers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::plan::Operation;
use brokerkeeper_engine::driver::{Look, Receipt};
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::model::calls::ExpressCall as Call;
use brokerkeeper_kinds::msk::cluster::model::express::{
    ASSESSED, Assessment, Finding, Mixed, ShownTopic, TopicMove, Verdict,
};
use brokerkeeper_kinds::msk::cluster::plan::express::{Course, FACTOR};
use brokerkeeper_kinds::msk::cluster::{Cluster, Observation, Observed};
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::partitions::{BrokerId, Topic};
use brokerkeeper_kinds::msk::topic::{Observed as ObservedTopic, Snapshot};
use serde_json::{Value, json};

use super::partitions::{kept_layout, optional_read};
use crate::client::unmodelled::Request;
use crate::client::{Aws, AwsError, Writer, all_readable};
use crate::kind::sent_by;
use crate::msk::{record, topic, topic_calls};

const ASSESSMENTS: &str = "assessments";
const MOVES: &str = "topic-reassignments";

pub async fn observe(cluster: &Cluster, aws: &Aws, look: &Look<'_>, seen: &mut Observation) -> Result<(), CallError> {
    let Some(found) = seen.cluster.clone().filter(|_| seen.active().is_some()) else { return Ok(()) };
    match Course::of(cluster, &found) {
        Some(Course::Start) => {
            let access = BrokerAccess::to(&found, cluster.handling.login.as_ref());
            match topic::with_configs(aws, &found, &access, look.since).await {
                Ok((topics, is_shown_by_aws)) => {
                    (seen.migration.topics, seen.migration.is_shown_by_aws) =
                        (OptionalRead::Made(shown(&topics).into()), is_shown_by_aws)
                }
                Err(error) if error.is_unreached => seen.migration.topics = OptionalRead::Skipped(error.text),
                Err(error) => seen.migration.topics = optional_read(Err::<Arc<_>, _>(error)),
            }
            seen.record = Some(record::read(aws, &found.arn, look.since).await?);
            if cluster.migrations.express {
                seen.migration.assessments = optional_read(assessments(aws, &found.arn).await.map(Arc::new));
            }
        }
        Some(Course::Finish | Course::GoBack) => {
            seen.migration.mixed = optional_read(mixed(aws, look, &found, &mut seen.topics).await.map(Arc::new));
        }
        Some(Course::Wait) | None => {}
    }
    Ok(())
}

/// Leaves out the topics that the login may not read.
fn shown(snapshot: &Snapshot) -> BTreeMap<String, ShownTopic> {
    let readable = snapshot.topics.iter().filter_map(|(name, topic)| Some((name.clone(), topic.clone()?)));
    let shown = |one: ObservedTopic| ShownTopic {
        partitions: one.partitions,
        factor: one.factor_beside(Some(FACTOR)),
        configs: one.configs,
    };
    readable.map(|(name, topic)| (name, shown(topic))).collect()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

async fn describe(aws: &Aws, action: &'static str, cluster: &str, segments: &[&str]) -> Result<Value, AwsError> {
    Ok(aws.read(action, || Request::new("GET", cluster, segments).send(aws)).await?.body)
}

/// Reads the assessments that brokerkeeper has asked for.
async fn assessments(aws: &Aws, cluster: &str) -> Result<Vec<Assessment>, AwsError> {
    let mut ours = Vec::new();
    for one in Request::new("GET", cluster, &[ASSESSMENTS]).list(aws, "kafka:ListAssessments", ASSESSMENTS).await? {
        let Some((arn, subject)) = text(&one["assessmentArn"]).zip(text(&one["tags"][ASSESSED])) else { continue };
        let verdict = match one["status"].as_str() {
            Some("DELETING") => continue,
            Some("COMPLETE" | "FAILED") => verdict(aws, cluster, &arn).await?,
            _ => Verdict::Running,
        };
        ours.push(Assessment { arn, subject, verdict });
    }
    Ok(ours)
}

async fn verdict(aws: &Aws, cluster: &str, arn: &str) -> Result<Verdict, AwsError> {
    let reply = describe(aws, "kafka:DescribeAssessment", cluster, &[ASSESSMENTS, arn]).await?;
    if reply["summary"]["hasBlockingFindings"] == false {
        return Ok(Verdict::Passed);
    }
    let mut findings = Vec::new();
    if reply["status"] == "COMPLETE" {
        let request = Request::new("GET", cluster, &[ASSESSMENTS, arn, "findings"]).with("severity", Some("ERROR"));
        findings.extend(request.list(aws, "kafka:ListAssessmentFindings", "findings").await?.iter().map(|one| {
            let sentences = [&one["message"], &one["remediation"]["action"]].into_iter().filter_map(text);
            let topic = text(&one["resource"]).filter(|_| one["category"] == "TOPIC_CONFIGURATION");
            Finding { topic, text: Vec::from_iter(sentences).join(" ") }
        }));
    }
    let said = text(&reply["statusMessage"]).unwrap_or_else(|| "It has not passed, and gives no reason.".to_owned());
    findings.extend(findings.is_empty().then_some(Finding { topic: None, text: said }));
    Ok(Verdict::Blocked(findings))
}

/// Reads the moves, newest first. Only the newest needs its end and its error.
async fn moves(aws: &Aws, cluster: &str) -> Result<Vec<TopicMove>, AwsError> {
    let (action, time) = ("kafka:ListTopicReassignments", |value: &Value| value.as_str()?.parse().ok());
    let listed = Request::new("GET", cluster, &[MOVES]).list(aws, action, "reassignments").await?;
    let from_json = |one: &Value| {
        let record = Operation {
            arn: text(&one["topicReassignmentOperationArn"])?,
            r#type: "TOPIC_REASSIGNMENT".to_owned(),
            state: text(&one["status"])?,
            started: time(&one["creationTime"]),
            ended: None,
            error: None,
            changes: Vec::new(),
            steps: Vec::new(),
        };
        let [moved_topics, topics] =
            ["completedTopics", "totalTopics"].map(|name| one[name].as_u64().unwrap_or(0) as u32);
        let is_to_express = one["targetInstanceType"].as_str()?.starts_with("express.");
        Some(TopicMove { record, is_to_express, is_of_all: false, moved_topics, topics })
    };
    let mut moves: Vec<_> = all_readable(action, listed.iter().map(from_json))?;
    moves.sort_by_key(|one| (one.is_running(), one.record.started));
    moves.reverse();
    if let Some(TopicMove { record, is_of_all, .. }) = moves.first_mut().filter(|newest| !newest.is_running()) {
        let reply = describe(aws, "kafka:DescribeTopicReassignment", cluster, &[MOVES, &record.arn]).await?;
        *is_of_all = reply["topicsToInclude"] == json!([".*"]) && reply["topicsToExclude"][0].is_null();
        let reason = text(&reply["errorInfo"]["errorString"]).unwrap_or_else(|| "It gives no reason.".to_owned());
        (record.ended, record.error) = (time(&reply["lastUpdateTime"]), (record.state == "FAILED").then_some(reason));
    }
    Ok(moves)
}

async fn mixed(
    aws: &Aws,
    look: &Look<'_>,
    found: &Observed,
    health: &mut OptionalRead<Vec<Topic>>,
) -> Result<Mixed, AwsError> {
    let (action, arn) = ("kafka:ListNodes", &found.arn);
    let nodes = Request::new("GET", arn, &["nodes"]).list(aws, action, "nodeInfoList").await?;
    let brokers = nodes.iter().map(|node| &node["brokerNodeInfo"]).filter(|broker| broker.is_object());
    let typed =
        brokers.map(|one| Some((one["brokerId"].as_f64()? as BrokerId, one["brokerNodeType"].as_str()? == "EXPRESS")));
    let brokers: Vec<_> = all_readable(action, typed)?;
    let express = BTreeSet::from_iter(brokers.iter().filter(|(_, is_express)| *is_express).map(|(id, _)| *id));
    let standard_brokers = (brokers.len() - express.len()) as u32;
    let mut mixed = Mixed { standard_brokers, moves: moves(aws, arn).await?, ..Mixed::default() };
    if mixed.moves.iter().any(TopicMove::is_running) {
        return Ok(mixed);
    }
    let topics = topic_calls::list(aws, arn).await?;
    let subject = (format!("{arn} {} {}", mixed.moves.len(), topics.len()), found.version.clone());
    let layout = kept_layout(aws, look, subject, topic_calls::layout(aws, arn, None, &topics)).await?;
    [mixed.on_standard, mixed.on_express] = [false, true].map(|is_express| {
        let topics = layout.topics_where(|one| one.replicas.iter().any(|id| express.contains(id) == is_express));
        topics.into_iter().map(str::to_owned).collect()
    });
    *health = OptionalRead::Made(topics.into());
    Ok(mixed)
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let (action, request) = match call {
        Call::Assess { arn, express, subject } => {
            let parameters = json!({"targetInstanceType": express.0});
            let body = json!({"assessmentType": "UPDATE_BROKER_TYPE", "assessmentParameters": parameters, "tags": {ASSESSED: subject}});
            ("kafka:CreateAssessment", Request::new("POST", arn, &[ASSESSMENTS]).with_body(body))
        }
        Call::DeleteAssessment { arn, assessment } => {
            ("kafka:DeleteAssessment", Request::new("DELETE", arn, &[ASSESSMENTS, assessment]))
        }
        Call::SetType(cluster, to) => {
            let (arn, version) = cluster.arn_and_version();
            let body = json!({"currentVersion": version, "targetInstanceType": to.0, "topicReassignment": "MANUAL"});
            ("kafka:UpdateBrokerType", Request::new("PUT", arn, &["nodes", "type"]).with_body(body))
        }
        Call::MoveTopics { arn, to, token } => {
            let body = json!({"targetInstanceType": to.0, "topicsToInclude": [".*"], "clientToken": token.to_string()});
            ("kafka:StartTopicReassignment", Request::new("POST", arn, &[MOVES]).with_body(body))
        }
        Call::StopMove { arn, reassignment } => {
            ("kafka:StopTopicReassignment", Request::new("POST", arn, &[MOVES, reassignment, "stop"]))
        }
    };
    let reply = aws.write(action, request.send(aws)).await?;
    Ok(Receipt { operation: text(&reply.output.body["clusterOperationArn"]), request_id: reply.request_id })
}
