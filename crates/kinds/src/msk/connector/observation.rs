//! Everything that is read before a connector is planned.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{HealthReport, HealthState, Operation};
use brokerkeeper_core::text::count;
use jiff::Timestamp;

use super::parts::{Object, Part, Revision, Sort};
use super::properties::{OFFSETS_TOPIC, Properties};
use super::settings::{Capacity, Fields, Fixed};
use crate::msk::contents::record::Record;
use crate::msk::link::Host;
use crate::msk::network::{Checked, Network};
use crate::msk::optional_read::OptionalRead;

/// AWS names a connector's offsets topic with this, its name and the id in its ARN. Ours lacks the id.
pub const OFFSETS_PREFIX: &str = "__amazon_msk_connect_offsets_";

#[derive(Clone, Default)]
pub struct Observed {
    pub arn: String,
    pub name: String,
    /// The state is text, so that a state which AWS adds later is waited on and not rejected.
    pub state: String,
    pub version: String,
    /// AWS gives this reason for the state. It has no secret in it.
    pub reason: Option<String>,
    pub tags: Tags,
    pub created: Option<Timestamp>,
    pub bootstrap: String,
    pub fixed: Fixed,
    pub workers: WorkerSetting,
    pub config: Properties,
}

/// What one call can change beside the configuration. In an operation, a field that it left alone may be `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkerSetting {
    pub capacity: Option<Capacity>,
    pub plugin: Option<Revision>,
    pub worker: Option<Revision>,
}

impl WorkerSetting {
    pub fn over(&self, base: &Self) -> Self {
        Self {
            capacity: self.capacity.or(base.capacity),
            plugin: self.plugin.clone().or(base.plugin.clone()),
            worker: self.worker.clone().or(base.worker.clone()),
        }
    }

    /// Names each part by the name in its ARN.
    pub fn fields(&self) -> Fields {
        let name = |part: &Option<Revision>| part.as_ref().and_then(|part| part.arn.split('/').nth(1)).into();
        let parts = [("spec.plugin", name(&self.plugin)), ("spec.worker", name(&self.worker))];
        parts.into_iter().chain(self.capacity.unwrap_or_default().fields()).collect()
    }

    pub fn parts(&self) -> impl Iterator<Item = &String> {
        self.plugin.iter().chain(&self.worker).map(|revision| &revision.arn)
    }
}

impl Observed {
    pub fn is_paused(&self) -> bool {
        ["PAUSED", "PAUSING"].contains(&self.state.as_str())
    }

    pub fn failure(&self) -> Option<&str> {
        (self.state == "FAILED").then(|| self.reason.as_deref().unwrap_or("It gives no reason."))
    }

    /// Returns the properties that its workers run with, given those of its worker configuration.
    pub fn effective(&self, worker: Properties) -> Properties {
        let default = format!("{OFFSETS_PREFIX}{}_{}", self.name, self.arn.rsplit('/').next().unwrap_or_default());
        worker.with_default_converters().with_default(OFFSETS_TOPIC, &default)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Running,
    Completed,
    Failed,
}

pub struct PastOperation {
    pub record: Operation,
    pub outcome: Outcome,
    /// An update was to set one of these two. They are read only for the operations that the plan can depend on.
    pub config: Option<Properties>,
    pub workers: Option<WorkerSetting>,
}

impl PastOperation {
    pub fn is_update(&self) -> bool {
        self.record.r#type.starts_with("UPDATE_")
    }
}

/// The newest figures of a connector's tasks. One that CloudWatch does not have is `None`.
#[derive(Clone, Copy, Default)]
pub struct Tasks {
    pub running: Option<f64>,
    pub failed: Option<f64>,
}

impl Tasks {
    pub fn have_failed(self) -> bool {
        self.failed.is_some_and(|failed| failed > 0.0)
    }

    pub fn report(self, state: &str) -> HealthReport {
        let (state, reason) = match (state, self.failed, self.running) {
            ("FAILED", ..) => (HealthState::Degraded, "It is FAILED, and moves no data.".to_owned()),
            (_, Some(failed), _) if self.have_failed() => {
                (HealthState::Degraded, format!("It has {}.", count(failed as usize, "failed task")))
            }
            ("PAUSED", ..) => (HealthState::Ok, "It is paused.".to_owned()),
            ("RUNNING", _, Some(0.0)) => (HealthState::Degraded, "It runs no task.".to_owned()),
            ("RUNNING", Some(_), Some(_)) => return HealthReport { state: HealthState::Ok, ..HealthReport::default() },
            ("RUNNING", ..) => (HealthState::Unknown, "CloudWatch has no recent count of its tasks.".to_owned()),
            _ => (HealthState::Unknown, format!("It is {state}.")),
        };
        HealthReport { state, reasons: vec![reason], ..HealthReport::default() }
    }
}

/// Where the MQTT broker is, and which version its user's password is at. Each is `None` until it exists.
#[derive(Default)]
pub struct BrokerLogin {
    pub address: Option<String>,
    pub password_version: Option<String>,
}

pub struct Observation<'a> {
    pub connector: Option<Arc<Observed>>,
    /// The region's other connectors are read only while this one does not exist.
    pub others: Vec<Arc<Observed>>,
    /// Lists every plugin and worker configuration in the region.
    pub parts: Arc<Vec<Part>>,
    /// Other connectors run the parts with these ARNs.
    pub shared_parts: BTreeSet<String>,
    /// These are the properties of the connector's worker configuration.
    pub worker: Option<Properties>,
    /// While no connector exists, the worker configurations that were made for it name these offsets topics.
    pub left_offsets: BTreeSet<String>,
    /// This is the plugin's file, or `None` if S3 has no such file.
    pub object: OptionalRead<Option<Object>>,
    /// AWS gives these reasons for the plugins that it could not make, by their ARNs.
    pub plugin_failures: BTreeMap<String, String>,
    pub host: Host<'a>,
    pub endpoints: Arc<BTreeMap<String, String>>,
    pub record: Arc<Record>,
    pub broker: BrokerLogin,
    /// The newest comes first. They are read only if there is something to do.
    pub operations: Vec<PastOperation>,
    pub network: Option<Checked<Network>>,
    /// The tasks are read only if a later wave depends on them.
    pub tasks: OptionalRead<Tasks>,
}

impl<'a> Observation<'a> {
    pub fn on(host: Host<'a>) -> Self {
        let (connector, others, parts, shared_parts, worker, object, plugin_failures) = Default::default();
        let (endpoints, record, broker, operations, network, tasks, left_offsets) = Default::default();
        Self {
            connector,
            others,
            parts,
            shared_parts,
            worker,
            left_offsets,
            object,
            plugin_failures,
            host,
            endpoints,
            record,
            broker,
            operations,
            network,
            tasks,
        }
    }

    pub fn part(&self, arn: &str) -> Option<&Part> {
        self.parts.iter().find(|part| part.arn == arn)
    }

    /// Returns the worker configurations that were made for a connector of this name, and can be read.
    pub fn workers_for<'b>(&'b self, connector: &'b str) -> impl Iterator<Item = Revision> {
        let ours = self.parts.iter().filter(|part| part.sort == Sort::Worker && part.is_for(connector));
        ours.filter(|part| part.state == "ACTIVE").map(Part::revision)
    }

    /// Returns the properties that the workers run with.
    pub fn current_worker(&self) -> Properties {
        let stored = self.worker.clone().unwrap_or_default();
        self.connector.iter().fold(stored, |stored, found| found.effective(stored))
    }
}
