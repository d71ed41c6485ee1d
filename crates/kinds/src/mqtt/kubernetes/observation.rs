//! The state of a broker in Kubernetes, as the planner receives it.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Health, Key};
use jiff::Timestamp;
use k8s_openapi::Metadata;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, PodCondition, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::labels::{APPLIED, MANAGER, REVISION_LABEL};

#[derive(Default)]
pub struct Observation {
    pub stateful_set: Option<Live<StatefulSet>>,
    pub headless_service: Option<Live<Service>>,
    pub service: Option<Live<Service>>,
    /// The internal Service exists only while the clients' Service leaves out a listener.
    pub internal_service: Option<Live<Service>>,
    pub budget: Option<Live<PodDisruptionBudget>>,
    /// The Secrets that hold the broker's values or that it mounts, keyed by name.
    pub named_secrets: BTreeMap<String, Secret>,
    /// The Secrets that carry the broker's label.
    pub own_secrets: Vec<Secret>,
    pub pods: Vec<Pod>,
    /// The end of the agent's log, or why it cannot be read, for each pod that is reloading. It is keyed by name.
    pub logs: BTreeMap<String, Result<String, String>>,
    pub trial: Option<Live<StatefulSet>>,
    pub trial_pods: Vec<Pod>,
    /// The ConfigMaps that the broker mounts, keyed by name.
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub claims: Vec<PersistentVolumeClaim>,
    /// The reason that a StatefulSet could not create a missing pod, keyed by the StatefulSet's uid.
    pub rejections: BTreeMap<String, String>,
}

/// The live state of an object that we apply.
pub struct Live<T> {
    pub object: T,
    /// The spec as raw JSON. `T` would drop fields that are newer than it, and those would then look like drift.
    pub spec: Value,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Live<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut whole = Value::deserialize(deserializer)?;
        Ok(Self { object: T::deserialize(&whole).map_err(D::Error::custom)?, spec: whole["spec"].take() })
    }
}

impl<T: Metadata<Ty = ObjectMeta>> Live<T> {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.object.metadata().annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn applied_hash(&self) -> Option<&str> {
        self.annotation(APPLIED)
    }

    /// Returns a key that changes with each of our applies, and with nothing else.
    pub fn last_apply(&self) -> Key {
        let metadata = self.object.metadata();
        let mut entries = metadata.managed_fields.iter().flatten();
        let ours = entries
            .find(|entry| entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply"));
        Key::of((&metadata.uid, self.applied_hash(), ours.map(|entry| &entry.time)))
    }
}

impl Live<Service> {
    pub fn has_port(&self, number: u16) -> bool {
        self.spec["ports"].as_array().into_iter().flatten().any(|port| port["port"] == number)
    }
}

pub fn label<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn secret_text(secret: &Secret, key: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok()
}

pub fn condition<'a>(pod: &'a Pod, name: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == name)
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True") && pod.metadata.deletion_timestamp.is_none()
}

impl Observation {
    pub fn replicas(&self) -> Option<u32> {
        self.stateful_set.as_ref()?.object.spec.as_ref()?.replicas?.try_into().ok()
    }

    /// Returns the revision that the StatefulSet's pod template names.
    pub fn revision(&self) -> Option<&str> {
        label(self.stateful_set.as_ref()?.object.spec.as_ref()?.template.metadata.as_ref()?, REVISION_LABEL)
    }

    pub fn is_only_internal(&self, port: u16) -> bool {
        let has_it = |service: &Option<Live<Service>>| service.as_ref().is_some_and(|live| live.has_port(port));
        has_it(&self.internal_service) && !has_it(&self.service)
    }

    pub fn own_secret(&self, name: &str) -> Option<&Secret> {
        self.own_secrets.iter().find(|secret| secret.metadata.name.as_deref() == Some(name))
    }

    /// Returns whether the StatefulSet has exactly the pods that it asks for, all up to date and ready.
    pub fn is_settled(&self) -> bool {
        self.stateful_set.is_some() && self.health() == Health::Well
    }

    /// Returns the StatefulSets that have fewer pods than they ask for.
    pub fn short_of_pods(&self) -> impl Iterator<Item = &StatefulSet> {
        let main = self.stateful_set.iter().filter(|_| self.pods.len() < self.replicas().unwrap_or(1) as usize);
        main.chain(self.trial.iter().filter(|_| self.trial_pods.is_empty())).map(|live| &live.object)
    }

    pub fn health(&self) -> Health {
        let Some(set) = self.stateful_set.as_ref().map(|live| &live.object) else { return Health::Well };
        let status = set.status.clone().unwrap_or_default();
        let is_old = |pod: &Pod| label(&pod.metadata, "controller-revision-hash") != status.update_revision.as_deref();
        let replicas = self.replicas().unwrap_or(1) as usize;
        let lacks_pods = self.pods.iter().filter(|pod| is_ready(pod)).count() < replicas;
        let is_rolling = status.observed_generation != set.metadata.generation
            || self.pods.iter().any(is_old)
            || self.pods.len() > replicas
            || (lacks_pods && status.current_revision != status.update_revision);
        match (is_rolling, lacks_pods) {
            (true, _) => Health::Disrupted,
            (false, true) => Health::Sick("has a pod that is not ready"),
            (false, false) => Health::Well,
        }
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        let changes = self.pods.iter().filter_map(|pod| condition(pod, "Ready")?.last_transition_time.as_ref());
        // Kubernetes truncates its times to the second, so round up.
        Timestamp::from_second(changes.map(|time| time.0.as_second()).max()? + 1).ok()
    }

    /// Returns whether no pod is ready, in which case a restart disturbs nobody.
    pub fn is_down(&self) -> bool {
        self.stateful_set.is_some() && !self.pods.iter().any(is_ready)
    }
}
