//! What MSK Connect checks in a request, from its API reference and the MSK Developer Guide.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::Connect;
use super::connector::Settings;
use crate::wire::{Refusal, merge, require};

const MOST_WORKERS: u64 = 10;
const MOST_WORKERS_IN_ALL: u64 = 60;
/// A worker configuration can have no property that starts with one of these.
const UNSUPPORTED: &str = "access.control. admin. client. connect. inter.worker. internal. listeners metrics. rest. sasl. \
    security. socket. ssl. topic.tracking. worker. bootstrap.servers config.storage.topic connections.max.idle.ms \
    connector.client.config.override.policy group.id metric.reporters plugin.path receive.buffer.bytes \
    response.http.headers.config scheduled.rebalance.max.delay.ms send.buffer.bytes status.storage.topic";

pub fn check_name(name: &str, description: &Value) -> Result<(), Refusal> {
    require((1..=128).contains(&name.len()) && !name.contains('/'), "name", "A name has 1 to 128 characters.")?;
    require(description.as_str().is_none_or(|text| text.len() <= 1024), "description", "It is too long.")
}

pub fn check_worker_properties(properties: &HashMap<String, String>) -> Result<(), Refusal> {
    let has_converters = ["key.converter", "value.converter"].iter().all(|name| properties.contains_key(*name));
    require(has_converters, "propertiesFileContent", "key.converter and value.converter are required.")?;
    let unsupported = properties.keys().find(|name| UNSUPPORTED.split(' ').any(|start| name.starts_with(start)));
    unsupported
        .map_or(Ok(()), |name| Err(Refusal::invalid("propertiesFileContent", format!("Unsupported key {name}."))))
}

/// Returns the capacity as a description has it.
pub fn capacity(asked: &Value) -> Result<Value, Refusal> {
    let (fixed, auto) = (&asked["provisionedCapacity"], &asked["autoScaling"]);
    require(fixed.is_object() != auto.is_object(), "capacity", "Specify exactly one of its two properties.")?;
    let number = |value: &Value| value.as_u64().unwrap_or(0);
    let mcu = number(&fixed["mcuCount"]) + number(&auto["mcuCount"]);
    require([1, 2, 4, 8].contains(&mcu), "mcuCount", "The valid values are 1, 2, 4 and 8.")?;
    let [least, most] =
        ["minWorkerCount", "maxWorkerCount"].map(|end| number(&auto[end]) + number(&fixed["workerCount"]));
    require(1 <= least && least <= most && most <= MOST_WORKERS, "capacity", "A connector has 1 to 10 workers.")?;
    let tasks = number(&auto["maxAutoscalingTaskCount"]);
    require(tasks == 0 || tasks >= most, "maxAutoscalingTaskCount", "It must be at least maxWorkerCount.")?;
    let policy = |percent: u32| json!({"cpuUtilizationPercentage": percent});
    let defaults = json!({"autoScaling": {"scaleInPolicy": policy(20), "scaleOutPolicy": policy(80)}});
    let mut described = if auto.is_object() { defaults } else { json!({}) };
    merge(&mut described, asked);
    Ok(described)
}

impl Connect {
    /// Checks the settings that the connector of this name is to have.
    pub(super) fn check(&self, name: &str, settings: &Settings) -> Result<(), Refusal> {
        for required in ["connector.class", "tasks.max"] {
            let message = format!("The following required field is missing or has an invalid value: {required}");
            require(settings.config[required].is_string(), "connectorConfiguration", &message)?;
        }
        require(settings.plugins.as_array().map(Vec::len) == Some(1), "plugins", "Specify exactly one plugin.")?;
        let plugin = &settings.plugins[0]["customPlugin"];
        let named =
            [(&plugin["customPluginArn"], plugin), (&settings.worker["workerConfigurationArn"], &settings.worker)];
        for (arn, reference) in named.into_iter().filter(|(_, reference)| !reference.is_null()) {
            let part = arn.as_str().and_then(|arn| self.parts.get(arn)).filter(|_| reference["revision"] == 1);
            let part = part.ok_or_else(|| Refusal::not_found(format!("There is no such revision of {arn}.")))?;
            require(part.state == "ACTIVE", "plugins", &format!("{arn} is {}.", part.state))?;
        }
        let others = self.connectors.iter().filter(|(other, _)| *other != name);
        let workers: u64 = others.map(|(_, other)| other.settings.workers()[1]).sum();
        require(workers + settings.workers()[1] <= MOST_WORKERS_IN_ALL, "capacity", "The quota of workers is used up.")
    }

    /// Returns why the model of a worker would find these settings unhealthy.
    pub(super) fn fault_in(&self, settings: &Settings) -> Option<String> {
        let mut rules = self.bad_values.iter();
        rules.find(|(property, value, _)| settings.config[property] == *value).map(|(.., message)| message.clone())
    }
}
