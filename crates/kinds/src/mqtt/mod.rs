//! The kind `MqttBroker`.
//!
//! `manifest` checks a spec and makes a `Broker` of it. `render` turns that into a `Bundle`: all that
//! the engine reads at start, with holes for the secrets. `ec2` or `kubernetes` gets it running.

mod acl;
mod agent;
mod authentication;
pub mod broker;
pub mod bundle;
pub mod ec2;
mod edits;
mod engine_limits;
mod extra_config;
mod filters;
mod gaps;
mod inline_secrets;
pub mod kubernetes;
mod listeners;
mod manifest;
mod render;
#[cfg(any(test, fuzzing))]
mod rendering_check;
mod spec;
mod validity;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use brokerkeeper_core::manifest::{API_VERSION, Kind, schema_of};
use brokerkeeper_core::plan::{Cause, Effect, Health, Plan};
use brokerkeeper_core::resource::Home;

#[cfg(any(test, fuzzing))]
pub use rendering_check::check_rendering;

const RECONNECT: Effect = Effect::new("reconnect", "clients are disconnected once, and reconnect to the same address");

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "MqttBroker",
    family: "MqttBroker",
    home: Home::OwnMachines { replicas_path: ".spec.kubernetes.replicas" },
    annotations: &[manifest::ROLLOUT, kubernetes::TRIAL, gaps::ALLOW_OPEN_START],
    spec_schema: schema_of::<spec::MqttBrokerSpec>,
    document_schema: OnceLock::new(),
    read: manifest::read,
};

/// Passwords by user become passwords by their keys in a connection Secret.
pub fn by_secret_key(passwords: BTreeMap<String, String>) -> BTreeMap<String, String> {
    passwords
        .into_iter()
        .map(|(user, password)| (format!("password.{}", broker::secret_key_of(&user)), password))
        .collect()
}

/// Adds to each refusal that the broker is down. The refusal would otherwise hide that, and nobody would be notified.
fn say_if_down(mut plan: Plan) -> Plan {
    let Health::Sick(what) = plan.facts.health else { return plan };
    for refusal in plan.refusals.iter_mut().filter(|refusal| refusal.cause != Cause::RevisionFailed) {
        refusal.reason = format!("{} Meanwhile the broker {what}.", refusal.reason);
    }
    plan
}
