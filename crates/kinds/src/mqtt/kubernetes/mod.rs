//! A broker on Kubernetes: a StatefulSet whose pods mount the bundle from an immutable Secret.

mod approval;
mod calls;
mod claims;
mod credentials;
mod dates;
mod drift;
mod exposure;
mod labels;
mod layout;
mod manifest;
mod members;
mod mounts;
mod objects;
mod observation;
mod owner;
mod plan;
mod planner;
mod pods;
mod reload;
mod revision;
mod secrets;
mod services;
mod symptoms;
mod template;
#[cfg(test)]
mod tests;
mod trial;

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::resource::{Header, Peers, Resource};
use k8s_openapi::api::core::v1::Secret;

pub use calls::Call;
pub use labels::{BROKER_LABEL, MANAGER, TRIAL_LABEL};
pub(super) use manifest::{memory_limit, read};
pub use objects::{Applied, ObjectKind};
pub use observation::{Live, Observation, secret_text};
pub use plan::plan;
pub use template::AGENT_CONTAINER;
pub(super) use trial::TRIAL;

use super::broker::{Broker, Store, secret_key_of};
use super::bundle::Bundle;
use super::spec::KubernetesSpec;
use exposure::Exposure;

pub struct KubernetesBroker {
    header: Header,
    pub(super) broker: Broker,
    bundle: Bundle,
    spec: KubernetesSpec,
    tries_revisions: bool,
}

impl KubernetesBroker {
    /// Returns the name and key of the Secret that holds a value. It is always in the broker's own namespace.
    fn place_of(&self, store: &Store) -> Option<(String, String)> {
        match store {
            Store::Generated(user) => Some((self.generated_name(), secret_key_of(user))),
            Store::Kubernetes { name, key } => Some((name.clone(), key.clone())),
            Store::SecretsManager(_) | Store::Parameter(_) | Store::Inline(_) => None,
        }
    }

    /// Returns whether the clients' Service is external and has to leave out a listener that is not exposed.
    pub fn hides_a_port(&self) -> bool {
        Exposure::declared(&self.spec).is_external()
            && self.broker.listeners.values().any(|listener| !listener.is_exposed.value)
    }

    /// Returns the names of the Secrets that hold the broker's values or that it mounts.
    pub fn named_secrets(&self) -> BTreeSet<String> {
        let named = self.broker.secrets().filter_map(|(_, secret)| Some(self.place_of(&secret.store)?.0));
        named.chain(self.mounted_secrets()).chain([self.generated_name()]).collect()
    }

    /// Returns each user's password from the Secret that [`Self::generated_name`] names.
    pub fn credentials(&self, generated: &Secret) -> BTreeMap<String, String> {
        let password = |user: &String| secret_text(generated, &self.place_of(&Store::Generated(user.clone()))?.1);
        self.broker.generated_users().filter_map(|user| Some((user.clone(), password(user)?))).collect()
    }
}

impl Resource for KubernetesBroker {
    fn header(&self) -> &Header {
        &self.header
    }

    fn disrupts(&self, _: &Peers) -> Option<String> {
        Some(self.header.id.to_string())
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        self.named_secrets().into_iter().map(|name| format!("Secret {}/{name}", self.header.id.namespace)).collect()
    }
}
