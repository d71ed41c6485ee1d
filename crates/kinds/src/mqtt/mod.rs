//! The kind `MqttBroker`.
//!
//! `manifest` checks a spec and makes a `Broker` of it. `render` turns that into a `Bundle`: what the engine reads
//! only at start, with placeholders for secrets. What it can reload is in `credentials`. `ec2` or `kubernetes` plans
//! how to run it.

mod acl;
mod acl_edits;
mod acl_rule;
mod agent;
mod authentication;
pub mod broker;
pub mod bundle;
mod credentials;
pub mod ec2;
mod edits;
mod engine_limits;
mod extra_config;
mod fields;
mod filters;
mod inline_secrets;
pub mod kubernetes;
mod listeners;
mod losses;
mod manifest;
mod packing;
pub mod reloading;
mod render;
#[cfg(any(test, fuzzing))]
mod rendering_check;
mod reporting;
mod restarts;
mod spec;
#[cfg(test)]
mod tests;
mod validity;
mod weaknesses;

use std::sync::OnceLock;

use brokerkeeper_core::manifest::{API_VERSION, Kind, schema_of};
use brokerkeeper_core::resource::Home;

pub use broker::by_secret_key;

use broker::ROLLOUT;

#[cfg(any(test, fuzzing))]
pub use rendering_check::check_rendering;

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "MqttBroker",
    family: "MqttBroker",
    home: Home::OwnMachines { replicas_path: ".spec.kubernetes.replicas" },
    annotations: &[ROLLOUT, kubernetes::TRIAL, weaknesses::ALLOW_OPEN_START],
    spec_schema: schema_of::<spec::MqttBrokerSpec>,
    document_schema: OnceLock::new(),
    read: manifest::read,
};
