//! What AWS says of a resource.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::{Change, Estimate, Key};
use crate::text::{joined, time};

/// All `None` when it does not exist.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    pub arn: Option<String>,
    /// The ARNs of copies that a doubled create has made.
    #[serde(skip)]
    pub twins: Vec<String>,
    /// The ARN of the cluster that its clients connect to, where that is not itself.
    #[serde(skip)]
    pub cluster: Option<Box<str>>,
    pub state: Option<String>,
    pub current_version: Option<String>,
    /// The one that is running.
    pub operation: Option<String>,
    /// The newest one, if it was read and has ended well.
    #[serde(skip)]
    pub completed_operation: Option<Box<str>>,
    /// Why the resource is in a failed state.
    pub failure: Option<String>,
    /// Only where it was asked for.
    #[serde(flatten)]
    pub size: Option<Box<Size>>,
    pub activity: Option<Box<Activity>>,
    /// Only where the operations were read.
    pub last_failure: Option<Box<Operation>>,
    #[serde(skip)]
    pub health: Health,
    /// When its brokers last came back from a restart, where that was read.
    #[serde(skip)]
    pub disrupted_at: Option<Timestamp>,
    /// The revision of a shared configuration that it runs.
    #[serde(skip)]
    pub runs: Option<Key>,
    /// As [`Spread::values`](super::Spread::values), for a rollout that has failed and so has no step.
    #[serde(skip)]
    pub failed_to_set: Vec<Key>,
    /// Of the certificates and revocation lists that a broker runs with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub expiries: Vec<Expiry>,
    /// Where they are known without a further call.
    #[serde(skip)]
    pub endpoints: BTreeMap<String, String>,
    /// For the operator: the fields that the status has for this kind alone.
    #[serde(skip)]
    pub ack_status: Option<Box<serde_json::Value>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    #[default]
    Well,
    /// A restart or a rollout has begun, and has not ended.
    Disrupted,
    /// Completes "which".
    Sick(&'static str),
    /// As `Sick`, for what usually passes by itself.
    Recovering(&'static str),
}

/// When one file of certificates or revocation lists stops being valid.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Expiry {
    pub file: String,
    pub at: Timestamp,
    /// People are told from this time on.
    pub renew_from: Timestamp,
}

impl Expiry {
    pub fn in_words(&self, now: Timestamp) -> String {
        format!("{} {} at {}", self.file, if self.at <= now { "has expired" } else { "expires" }, time(self.at))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Size {
    pub kafka_version: Option<String>,
    pub instance_type: String,
    pub brokers: u32,
    /// GiB, for each broker.
    pub volume_size: Option<u32>,
}

/// Work that AWS or Kubernetes is doing, or a state that it has yet to leave.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub what: String,
    pub started: Timestamp,
    /// False where nothing records the start, so that `started` is when this process first saw it.
    pub is_start_known: bool,
    pub estimate: Estimate,
    pub expected_end: Timestamp,
    pub steps: Vec<OperationStep>,
    /// It is known to restart no broker.
    #[serde(skip)]
    pub is_harmless: bool,
}

impl Activity {
    pub fn new(what: impl Into<String>, started: Timestamp, estimate: Estimate) -> Self {
        Self {
            what: what.into(),
            started,
            is_start_known: true,
            estimate,
            expected_end: estimate.after(started),
            steps: Vec::new(),
            is_harmless: false,
        }
    }

    pub fn first_seen(what: impl Into<String>, now: Timestamp, estimate: Estimate) -> Self {
        Self { is_start_known: false, ..Self::new(what, now, estimate) }
    }

    /// Half as long again as the estimate, and a minute: half of all operations take longer than the median.
    pub fn overdue_after_seconds(&self) -> i64 {
        i64::from(self.estimate.seconds) * 3 / 2 + 60
    }

    pub fn is_overdue(&self, now: Timestamp) -> bool {
        now.duration_since(self.started).as_secs() > self.overdue_after_seconds()
    }

    pub fn in_words(&self, now: Option<Timestamp>) -> String {
        let (what, started, end) = (&self.what, time(self.started), time(self.expected_end));
        let since = if self.is_start_known { "started at" } else { "first seen at" };
        let overdue = if now.is_some_and(|now| self.is_overdue(now)) { ", and is overdue" } else { "" };
        format!("{what}, {since} {started}, expected to end at {end}{overdue}")
    }
}

/// One that AWS has a record of.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub arn: String,
    /// In AWS's words, as is the state.
    pub r#type: String,
    pub state: String,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub error: Option<String>,
    pub changes: Vec<Change>,
    pub steps: Vec<OperationStep>,
}

impl Operation {
    pub fn seconds(&self) -> Option<u32> {
        self.ended?.duration_since(self.started?).as_secs().try_into().ok()
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.r#type)?;
        if !self.changes.is_empty() {
            write!(f, " ({})", joined(self.changes.iter().map(Change::in_short)))?;
        }
        self.ended.or(self.started).map_or(Ok(()), |at| write!(f, " at {}", time(at)))?;
        self.error.as_ref().map_or(Ok(()), |error| write!(f, ": {error}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OperationStep {
    pub name: String,
    pub status: String,
}
