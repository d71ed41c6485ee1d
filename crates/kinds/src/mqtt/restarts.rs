//! Decides which credentials a broker reloads, and says why it has to restart for the others.

use std::collections::BTreeSet;

use super::broker::{ACL, Broker, FILES, JwtKey, Listener, SOURCES, USERS};
use super::bundle::{CONFIG_DIRECTORY, Inputs};
use super::engine_limits::{MOSQUITTO_2_1, official_version};
use super::extra_config::look_up;
use super::spec::{Engine, Protocol};

/// Every revision that reloads its credentials has an input with this key.
pub const RELOADS: &str = "the reloading of credentials";
/// Earlier versions cannot reload the ACL, and take the open defaults or crash at a reload.
const NANOMQ_0_25_6: [u32; 3] = [0, 25, 6];
const UNTOLD_IDS: &str = "Mosquitto can disconnect the holder of a revoked certificate only where clientIDs is user.";

/// Returns whether the image may be Mosquitto 2.0, as one of the user's own may.
pub fn may_be_mosquitto_2_0(broker: &Broker) -> bool {
    broker.engine == Engine::Mosquitto && official_version(&broker.image).is_none_or(|version| version < MOSQUITTO_2_1)
}

fn is_on_old_websockets(broker: &Broker, listener: &Listener) -> bool {
    may_be_mosquitto_2_0(broker) && listener.protocol == Protocol::Wss
}

/// Returns why the broker can reload nothing.
pub fn of_engine(broker: &Broker) -> Option<&'static str> {
    let has_old_websocket_devices =
        |listener: &Listener| is_on_old_websockets(broker, listener) && listener.client_certificates.is_some();
    match broker.engine {
        Engine::Mosquitto if broker.listeners.values().any(has_old_websocket_devices) => {
            Some("Before 2.1, Mosquitto cannot safely reload while it has client certificates on wss.")
        }
        Engine::Nanomq if official_version(&broker.image).is_none_or(|version| version < NANOMQ_0_25_6) => {
            Some("NanoMQ reloads safely only from 0.25.6 on, in its official image.")
        }
        Engine::Nanomq if broker.users.is_empty() || look_up(broker, "http_server").value.is_some() => {
            Some("NanoMQ is reloaded only if it has users, and no http_server in extraConfig.")
        }
        Engine::Nanomq if !broker.weaknesses.is_empty() => Some("NanoMQ cannot enforce this ACL safely."),
        _ => None,
    }
}

fn tls_files(listener: &Listener) -> impl Iterator<Item = &String> {
    let clients = listener.client_certificates.iter();
    let pairs =
        listener.tls.iter().chain(clients.clone().flat_map(|clients| clients.check.iter().chain(&clients.revoked)));
    pairs.flat_map(|(certificate, key)| [certificate, key]).chain(clients.flat_map(|clients| &clients.revocation_list))
}

/// Returns whether the file decides who may log in, and is not a revocation list.
pub fn admits_clients(broker: &Broker, name: &str) -> bool {
    let is_token_key = broker.jwt.as_ref().is_some_and(|jwt| matches!(&jwt.key, JwtKey::Public(key) if key == name));
    is_token_key || broker.client_certificates().any(|clients| clients.ca == name)
}

fn of_file(broker: &Broker, name: &str) -> Option<&'static str> {
    let mut listeners = broker.listeners.values().filter(|listener| tls_files(listener).any(|file| file == name));
    if admits_clients(broker, name) {
        Some("Only a restart disconnects the clients of an authority or a key that is no longer trusted.")
    } else if listeners.clone().next().is_none() || broker.extra_config.contains(&format!("{CONFIG_DIRECTORY}/{name}"))
    {
        Some("Only a file that listeners alone use is reloaded.")
    } else if broker.engine == Engine::Nanomq {
        Some("NanoMQ reads certificates only at its start.")
    } else if listeners.any(|listener| is_on_old_websockets(broker, listener)) {
        Some("Before 2.1, Mosquitto reads the certificate of a wss listener only at its start.")
    } else {
        None
    }
}

/// Returns the names of the files that are credentials, and so are not in the bundle.
pub fn reloaded_files(broker: &Broker) -> BTreeSet<&String> {
    let all = broker.listeners.values().flat_map(tls_files);
    all.filter(|name| broker.reloads && of_file(broker, name).is_none()).collect()
}

/// Returns whether this list is reloaded, and yet only a restart disconnects the clients that it revokes.
fn leaves_holders(broker: &Broker, name: &str) -> bool {
    let has_it = |listener: &&Listener| {
        listener.client_certificates.as_ref().is_some_and(|clients| clients.revocation_list.as_deref() == Some(name))
    };
    broker.engine == Engine::Mosquitto
        && broker.listeners.values().filter(has_it).any(|listener| !listener.binds_client_ids.value)
}

/// Returns why a change of this input needs a restart, if it is a credential that does.
pub fn reason(broker: &Broker, field: &str) -> Option<&'static str> {
    match field.strip_prefix(FILES) {
        Some(name) if !broker.files.contains_key(name) => None,
        Some(name) => {
            of_file(broker, name).or(of_engine(broker)).or(leaves_holders(broker, name).then_some(UNTOLD_IDS))
        }
        None => of_engine(broker).filter(|_| is_access(field)),
    }
}

pub fn is_access(field: &str) -> bool {
    [USERS, SOURCES, ACL].iter().any(|prefix| field.starts_with(prefix))
}

/// Returns whether this input's value is stored with the credentials.
pub fn is_credential(broker: &Broker, field: &str) -> bool {
    let is_reloaded = |name: &str| broker.files.contains_key(name) && of_file(broker, name).is_none();
    broker.reloads && field.strip_prefix(FILES).map_or_else(|| is_access(field), is_reloaded)
}

/// Returns the inputs that name the revision, which are all but those that a reload alone puts into effect.
pub fn of_revision(broker: &Broker, all: &Inputs) -> Inputs {
    let mut inputs = all.clone();
    inputs.0.retain(|field, _| !is_credential(broker, field) || reason(broker, field).is_some());
    inputs.set(RELOADS, broker.reloads.then_some("on"));
    inputs
}
