//! Moves topics between the Standard and the Express brokers of a mixed cluster, one topic after another.

use std::time::Duration;

use jiff::Timestamp;
use regex_lite::Regex;
use serde_json::{Value, json};

use super::cluster::{Cluster, Work};
use super::details::Details;
use super::{arn_in, by_position, page};
use crate::wire::{Answer, Refusal, require, strings};
use crate::world::{Call, Region, after};

const MOST_PATTERNS: usize = 10;
const TOKEN_LASTS: Duration = Duration::from_hours(24);

pub struct Reassignment {
    arn: String,
    /// This is the request that started it.
    asked: Value,
    target: String,
    created: Timestamp,
    /// A failure comes after half of the topics.
    work: Work,
    topics: Vec<String>,
    moved: usize,
    is_stopped: bool,
}

impl Reassignment {
    fn status(&self, now: Timestamp) -> &'static str {
        match (self.work.ends > now, self.is_stopped, &self.work.failure) {
            (true, true, _) => "STOPPING",
            (true, false, _) => "IN_PROGRESS",
            (false, true, _) => "STOPPED",
            (false, false, Some(_)) => "FAILED",
            (false, false, None) => "COMPLETE",
        }
    }

    fn summary(&self, now: Timestamp) -> Value {
        json!({
            "topicReassignmentOperationArn": self.arn,
            "status": self.status(now),
            "targetInstanceType": self.target,
            "creationTime": self.created,
            "totalTopics": self.topics.len(),
            "completedTopics": self.moved,
        })
    }
}

impl Cluster {
    pub(super) fn is_reassigning(&self, now: Timestamp) -> bool {
        self.reassignments.last().is_some_and(|last| last.work.ends > now)
    }

    pub(super) fn move_topics(&mut self, now: Timestamp) {
        let Some(running) = self.reassignments.last_mut().filter(|last| !last.is_stopped) else { return };
        let [spent, whole] = [now, running.work.ends].map(|time| time.duration_since(running.created).as_secs_f64());
        let most = if running.work.failure.is_some() { running.topics.len() / 2 } else { running.topics.len() };
        let due = if spent >= whole { most } else { (most as f64 * spent / whole) as usize };
        for name in running.topics.iter().take(due).skip(running.moved) {
            self.kafka.move_to_type(name, running.target.starts_with("express."));
        }
        running.moved = running.moved.max(due);
    }

    /// Starts to move the topics that pass the test and are not yet on brokers of the target type.
    pub(super) fn reassign(
        &mut self,
        target: &str,
        created: Timestamp,
        mut work: Work,
        is_meant: impl Fn(&str) -> bool,
    ) {
        let to_express = target.starts_with("express.");
        if to_express && !self.fits(target) {
            work.failure = Some("The target brokers have reached their limit of partitions.".to_owned());
        }
        let topics = self.kafka.topics_on_type(!to_express).into_iter().filter(|name| is_meant(name)).collect();
        let arn =
            format!("{}/{:08x}", self.arn.replacen(":cluster/", ":topic-reassignment/", 1), self.reassignments.len());
        let (asked, target) = (json!({"topicsToInclude": [".*"]}), target.to_owned());
        self.reassignments.push(Reassignment {
            arn,
            asked,
            target,
            created,
            work,
            topics,
            moved: 0,
            is_stopped: false,
        });
    }
}

fn patterns(list: &Value, field: &'static str) -> Result<Vec<Regex>, Refusal> {
    require(strings(list).len() <= MOST_PATTERNS, field, "At most 10 patterns are allowed.")?;
    let whole = |pattern: &str| Regex::new(&format!("^(?:{pattern})$"));
    let all: Result<_, _> = strings(list).into_iter().map(whole).collect();
    all.map_err(|_| Refusal::invalid(field, "A pattern is not a regular expression."))
}

pub fn start(region: &mut Region, call: &mut Call) -> Answer {
    let (asked, cluster) = (&call.request.json, region.msk.cluster(arn_in(call.request))?);
    let token = &asked["clientToken"];
    let is_repeat = |one: &&Reassignment| {
        token.is_string() && one.asked["clientToken"] == *token && call.now < after(one.created, TOKEN_LASTS)
    };
    if let Some(earlier) = cluster.reassignments.iter().find(is_repeat) {
        return Ok(earlier.summary(earlier.created));
    }
    cluster.admit(call, &["ACTIVE"])?;
    let target = call.request.required_text("targetInstanceType")?;
    let types = Details(&cluster.details).instance_type().split_once('-');
    require(types.is_some(), "clusterArn", "The cluster is not in mixed mode.")?;
    let exists = types.is_some_and(|(standard, express)| target == standard || target == express);
    require(exists, "targetInstanceType", "The cluster has no brokers of this type.")?;
    let [include, exclude] = ["topicsToInclude", "topicsToExclude"].map(|field| patterns(&asked[field], field));
    let (include, exclude) = (include?, exclude?);
    require(!include.is_empty(), "topicsToInclude", "Specify at least one pattern.")?;
    if cluster.is_reassigning(call.now) {
        return Err(Refusal::new(409, "ConflictException", "A topic reassignment is already running."));
    }
    let matches = |patterns: &[Regex], name: &str| patterns.iter().any(|pattern| pattern.is_match(name));
    cluster
        .reassign(target, call.now, Work::started_by(call), |name| matches(&include, name) && !matches(&exclude, name));
    let started = cluster.reassignments.last_mut().map(|started| {
        started.asked = asked.clone();
        started.summary(call.now)
    });
    Ok(started.unwrap_or_default())
}

pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    let (all, status) =
        (&region.msk.cluster(arn_in(call.request))?.reassignments, call.request.parameter("statusFilter"));
    let all = all.iter().filter(|one| status.is_none_or(|status| status == one.status(call.now)));
    page(call.request, "reassignments", by_position(all), |one| one.summary(call.now))
}

fn named<'a>(region: &'a mut Region, call: &Call) -> Result<&'a mut Reassignment, Refusal> {
    let mut all = region.msk.cluster(arn_in(call.request))?.reassignments.iter_mut();
    all.find(|one| one.arn == call.request.segments[4])
        .ok_or_else(|| Refusal::not_found("There is no such reassignment."))
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let one = named(region, call)?;
    let mut reply = one.summary(call.now);
    ["topicsToInclude", "topicsToExclude"].iter().for_each(|field| reply[field] = one.asked[field].clone());
    reply["lastUpdateTime"] = json!(one.work.ends.min(call.now));
    if one.status(call.now) == "FAILED" {
        reply["errorInfo"] = json!({"errorCode": "ReassignmentFailed", "errorString": one.work.failure});
    }
    Ok(reply)
}

pub fn stop(region: &mut Region, call: &mut Call) -> Answer {
    let one = named(region, call)?;
    if one.status(call.now) != "IN_PROGRESS" {
        return Err(Refusal::bad_request("The reassignment is not running."));
    }
    (one.is_stopped, one.work.ends) = (true, one.work.ends.min(call.operation_end()));
    Ok(json!({"topicReassignmentOperationArn": one.arn, "status": "STOPPING"}))
}
