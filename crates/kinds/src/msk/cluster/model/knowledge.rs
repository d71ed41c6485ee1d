//! The facts that the ordering rules need beyond a cluster's own settings.

use std::collections::{BTreeMap, BTreeSet};

use super::settings::Settings;
use super::values::KafkaVersion;
use crate::msk::configuration::{Properties, Revision};

pub const CUSTOM_LISTENERS: &str = "custom.advertised.listeners";

#[derive(Debug, Default)]
pub struct Knowledge {
    /// Maps each Kafka version to the versions that one upgrade can reach.
    pub upgrades: BTreeMap<KafkaVersion, BTreeSet<KafkaVersion>>,
    pub properties: BTreeMap<Revision, Properties>,
    pub has_private_subnet: bool,
    /// At least one `KafkaUser` manifest names the cluster.
    pub has_users: bool,
}

impl Knowledge {
    pub(crate) fn properties_of(&self, cluster: &Settings) -> Option<&Properties> {
        self.properties.get(cluster.configuration.as_ref()?)
    }

    pub(crate) fn property(&self, cluster: &Settings, name: &str) -> Option<&str> {
        self.properties_of(cluster)?.get(name)
    }

    pub(crate) fn number(&self, cluster: &Settings, name: &str) -> Option<u32> {
        self.properties_of(cluster)?.number(name)
    }

    pub(crate) fn denies_without_acl(&self, cluster: &Settings) -> bool {
        self.properties_of(cluster).is_some_and(Properties::requires_acls)
    }

    /// Returns whether the cluster has every listener that `custom.advertised.listeners` names.
    pub(crate) fn has_named_listeners(&self, cluster: &Settings) -> bool {
        let addresses = self.property(cluster, CUSTOM_LISTENERS).unwrap_or_default().split(',');
        addresses.filter_map(|address| address.split_once("://")).all(|(name, _)| cluster.has_listener(name.trim()))
    }
}
