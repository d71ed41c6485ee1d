//! A connector's updates, pauses and restarts. One runs at a time, and an unhealthy update is rolled back.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::connector::{Connector, Settings};
use super::rules;
use crate::Effect;
use crate::msk::{Work, arn_in, by_position, name_in, page};
use crate::wire::{Answer, Refusal, merge, require};
use crate::world::{Call, Region, after};

pub struct Operation {
    /// The fields of a description that never change.
    fixed: Value,
    /// This starts the name of its state: `UPDATE`, `ROLLBACK`, `PAUSE`, `RESUME` or `RESTART`.
    verb: &'static str,
    target: Settings,
    is_checked: bool,
    work: Work,
    takes: Duration,
    ended: Option<Timestamp>,
}

impl Operation {
    /// Returns the settings that it is taking the connector to, unless it has ended.
    pub fn under_way(&self) -> Option<&Settings> {
        self.ended.is_none().then_some(&self.target)
    }

    fn state(&self) -> String {
        let has_failed = self.work.failure.is_some() && self.verb != "ROLLBACK";
        let end = if has_failed { "FAILED" } else { "COMPLETE" };
        format!("{}_{}", self.verb, self.ended.map_or("IN_PROGRESS", |_| end))
    }

    fn summary(&self) -> Value {
        let mut summary = json!({"connectorOperationState": self.state(), "endTime": self.ended});
        for field in ["connectorOperationArn", "connectorOperationType", "creationTime"] {
            summary[field] = self.fixed[field].clone();
        }
        summary
    }
}

impl Connector {
    /// Ends the running operation once it has had its time. `outcome` says how real workers are doing with it.
    pub(super) fn settle_operation(&mut self, outcome: Result<(), String>, now: Timestamp) {
        let Some(operation) = self.operations.last_mut().filter(|one| one.ended.is_none() && one.work.ends <= now)
        else {
            return;
        };
        let Operation { work, verb, .. } = operation;
        work.failure = work.failure.take().or(outcome.err().filter(|_| operation.is_checked));
        if *verb == "UPDATE" && work.failure.is_some() {
            (*verb, work.ends) = ("ROLLBACK", after(work.ends, operation.takes));
            operation.target = self.settings.clone();
            return if self.real.is_none() {
                self.settle_operation(Ok(()), now)
            };
        }
        if work.failure.is_none() {
            self.settings = operation.target.clone();
            self.failed_tasks = if ["UPDATE", "RESTART"].contains(verb) { 0 } else { self.failed_tasks };
        }
        operation.ended = Some(if self.real.is_some() { now } else { work.ends });
        self.state = if self.settings.is_paused { "PAUSED" } else { "RUNNING" };
    }

    fn begin(&mut self, [r#type, verb, state]: [&'static str; 3], target: Settings, call: &mut Call) -> &mut Operation {
        let id = format!("connector-operation/{}/{}", name_in(&self.arn), call.ids.uuid());
        let fixed = json!({
            "connectorArn": self.arn,
            "connectorOperationArn": call.request.place.arn("kafkaconnect", &id),
            "connectorOperationType": r#type,
            "creationTime": call.now,
        });
        let (work, takes, at) = (Work::started_by(call), call.timing.operation, self.operations.len());
        self.state = state;
        self.operations.push(Operation { fixed, verb, target, is_checked: false, work, takes, ended: None });
        &mut self.operations[at]
    }

    fn reply(&self) -> Answer {
        let operation = self.operations.last().map(|operation| &operation.fixed["connectorOperationArn"]);
        Ok(json!({"connectorArn": self.arn, "connectorState": self.state, "connectorOperationArn": operation}))
    }
}

pub fn update(region: &mut Region, call: &mut Call) -> Answer {
    let (arn, asked) = (arn_in(call.request), &call.request.json);
    require(call.request.parameter("currentVersion").is_some(), "currentVersion", "It is required.")?;
    let (connector, is_checked) = (region.connect.connector(arn)?, asked["skipHealthValidation"] != true);
    connector.admit(call, if is_checked { &["RUNNING"] } else { &["RUNNING", "PAUSED"] })?;
    let (origin, mut target) = (connector.settings.clone(), connector.settings.clone());
    let of_workers = ["capacity", "plugins", "workerConfiguration", "useDefaultWorkerConfiguration"];
    let is_of_workers = of_workers.iter().any(|field| !asked[field].is_null());
    let message = "Update either the worker setting or the connector configuration.";
    require(is_of_workers == asked["connectorConfiguration"].is_null(), "connectorConfiguration", message)?;
    if asked["useDefaultWorkerConfiguration"] == true {
        require(asked["workerConfiguration"].is_null(), "workerConfiguration", "Specify only one of the two.")?;
        target.worker = Value::Null;
    }
    if !asked["capacity"].is_null() {
        target.capacity = rules::capacity(&asked["capacity"])?;
    }
    let Settings { plugins, worker, config, .. } = &mut target;
    for (setting, field) in [(plugins, "plugins"), (worker, "workerConfiguration"), (config, "connectorConfiguration")]
    {
        if !asked[field].is_null() {
            setting.clone_from(&asked[field]);
        }
    }
    let keeps_class = target.config["connector.class"] == origin.config["connector.class"];
    require(keeps_class, "connectorConfiguration", "connector.class cannot be updated.")?;
    region.connect.check(name_in(arn), &target)?;
    let (r#type, values) = match is_of_workers {
        true => (
            "UPDATE_WORKER_SETTING",
            json!({"originWorkerSetting": origin.worker_setting(), "targetWorkerSetting": target.worker_setting()}),
        ),
        false => (
            "UPDATE_CONNECTOR_CONFIGURATION",
            json!({"originConnectorConfiguration": origin.config, "targetConnectorConfiguration": target.config}),
        ),
    };
    let fault = region.connect.fault_in(&target).filter(|_| is_checked);
    let connector = region.connect.connector(arn)?;
    connector.version = call.ids.version();
    let target = if call.fault == Some(&Effect::IgnoreUpdate) { origin } else { target };
    let operation = connector.begin([r#type, "UPDATE", "UPDATING"], target, call);
    merge(&mut operation.fixed, &values);
    (operation.is_checked, operation.work.failure) = (is_checked, operation.work.failure.take().or(fault));
    connector.reply()
}

fn switch(
    region: &mut Region,
    call: &mut Call,
    from: &str,
    names: [&'static str; 3],
    edit: fn(&mut Settings),
) -> Answer {
    let connector = region.connect.connector(arn_in(call.request))?;
    connector.admit(call, &[from])?;
    let mut target = connector.settings.clone();
    edit(&mut target);
    connector.begin(names, target, call);
    connector.reply()
}

pub fn pause(region: &mut Region, call: &mut Call) -> Answer {
    switch(region, call, "RUNNING", ["PAUSE_CONNECTOR", "PAUSE", "PAUSING"], |target| target.is_paused = true)
}

pub fn resume(region: &mut Region, call: &mut Call) -> Answer {
    switch(region, call, "PAUSED", ["RESUME_CONNECTOR", "RESUME", "RESUMING"], |target| target.is_paused = false)
}

pub fn restart(region: &mut Region, call: &mut Call) -> Answer {
    switch(region, call, "RUNNING", ["RESTART_CONNECTOR", "RESTART", "RESTARTING"], |target| target.restarts += 1)
}

pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    let operations = region.connect.connector(arn_in(call.request))?.operations.iter().rev();
    page(call.request, "connectorOperations", by_position(operations), Operation::summary)
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let mut all = region.connect.connectors.values().flat_map(|connector| &connector.operations);
    let operation = all.find(|operation| operation.fixed["connectorOperationArn"] == arn_in(call.request));
    let operation = operation.ok_or_else(|| Refusal::not_found("The operation does not exist."))?;
    let mut description = operation.summary();
    merge(&mut description, &operation.fixed);
    let said = operation.work.failure.as_ref().filter(|_| operation.ended.is_some());
    description["errorInfo"] = json!(said.map(|said| json!({"code": "ConnectorNotHealthy", "message": said})));
    Ok(description)
}
