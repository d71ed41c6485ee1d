//! A connector as its manifest declares it.

use std::collections::BTreeSet;

use brokerkeeper_core::ownership::{self, Tags};
use brokerkeeper_core::plan::Key;
use brokerkeeper_core::resource::{Conflict, Header, Peers, Resource, ResourceId};

use super::mqtt::BrokerLink;
use super::observation::OFFSETS_PREFIX;
use super::parts::File;
use super::properties::{OFFSETS_TOPIC, Properties};
use super::settings::{Capacity, Logs};
use super::topics;
use crate::msk::cluster::ClientLogin;
use crate::msk::contents::record::Subject;
use crate::msk::contents::terms::Terms;
use crate::msk::link::{Host, Link};
use crate::msk::network::Placement;
use crate::msk::team::tenancy;

pub struct Connector {
    pub(super) header: Header,
    pub name: String,
    pub link: Link,
    pub declared: Declared,
    pub(super) tags: Tags,
}

/// A field that was left out is `None` or empty.
#[derive(Default)]
pub struct Declared {
    pub(super) description: Option<String>,
    pub(super) version: Option<String>,
    pub(super) role: Option<String>,
    pub(super) login: Option<ClientLogin>,
    pub placement: Placement,
    pub(super) is_dual_stack: Option<bool>,
    pub(super) logs: Option<Logs>,
    pub(super) plugin: Option<Plugin>,
    pub(super) capacity: Option<Capacity>,
    pub(super) worker: Option<Properties>,
    pub(super) config: Option<Properties>,
    pub(super) topics: Option<BTreeSet<String>>,
    pub mqtt: Option<BrokerLink>,
    pub(super) is_paused: Option<bool>,
    /// This is the hash of the annotation `restart`.
    pub(super) restart: Option<Key>,
}

impl Declared {
    pub(super) fn placement_over(&self, base: &Placement) -> Placement {
        let Placement { subnets, groups } = &self.placement;
        Placement {
            subnets: if subnets.is_empty() { &base.subnets } else { subnets }.clone(),
            groups: if groups.is_empty() { &base.groups } else { groups }.clone(),
        }
    }
}

#[derive(derive_more::Display)]
pub enum Plugin {
    InS3(File),
    /// Somebody else has made this plugin, and looks after it.
    Arn(String),
}

impl Connector {
    /// Builds a placeholder for a connector that has no manifest, so that a prune can plan its delete.
    pub fn stand_in(header: Header, name: &str, cluster_arn: Option<String>, tags: &Tags) -> Self {
        let link = cluster_arn.map_or(Link::by_name(&header, ""), |arn| Link::by_arn(&header, "spec.", arn));
        let retain = [ownership::DELETION_POLICY, ownership::HAND_OVER].iter().any(|key| tags.contains_key(*key));
        let (declared, tags) = Default::default();
        Self { header: Header { retain, ..header }, name: name.to_owned(), link, declared, tags }
    }

    pub fn plugin_file(&self) -> Option<&File> {
        if let Some(Plugin::InS3(file)) = &self.declared.plugin { Some(file) } else { None }
    }

    /// Returns the subnets and groups that a new connector would get.
    pub fn placement_on(&self, host: &Host) -> Placement {
        self.declared.placement_over(&host.placement().unwrap_or_default())
    }

    /// Returns the topics that it reads as a sink or writes as a source, each with the field that names it.
    pub(super) fn carried_topics(&self) -> Vec<(String, String)> {
        match &self.declared.topics {
            Some(listed) => listed.iter().map(|topic| ("spec.topics".to_owned(), topic.clone())).collect(),
            None => self.in_config(topics::carried),
        }
    }

    pub(super) fn own_topics(&self) -> Vec<(String, String)> {
        self.in_config(topics::for_itself)
    }

    /// Returns the offsets topic, if the manifest names one that is not among those that go by the connector's name.
    pub(super) fn declared_offsets_topic(&self) -> Option<&str> {
        let topic = self.declared.worker.as_ref()?.get(OFFSETS_TOPIC)?;
        let rest = topic.strip_prefix(OFFSETS_PREFIX).and_then(|rest| rest.strip_prefix(&self.name));
        (!rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))).then_some(topic)
    }

    fn in_config(&self, find: fn(&Properties) -> BTreeSet<(&'static str, String)>) -> Vec<(String, String)> {
        self.declared.config.iter().flat_map(find).map(|(name, topic)| (format!("spec.config.{name}"), topic)).collect()
    }

    /// Returns the `Topic` manifests of its own namespace that it uses. Another team's must not have to wait for it.
    pub(super) fn topic_manifests(&self, peers: &Peers) -> Vec<ResourceId> {
        let names = self.carried_topics().into_iter().chain(self.own_topics()).map(|(_, name)| name);
        let identities: Vec<_> = names.map(|name| self.link.identity(&Subject::Topic(name), peers)).collect();
        let declaring = identities.iter().flat_map(|identity| peers.declaring(identity, &self.header.place));
        let is_beside = |id: &ResourceId| id.namespace == self.header.id.namespace && peers.resource(id).is_some();
        declaring.map(|header| header.id.clone()).filter(is_beside).collect()
    }

    /// A connector's name can have no dot or underscore, so a hyphen stands for those in a team's prefix.
    pub(super) fn is_named_within(&self, terms: &Terms) -> bool {
        terms.prefixes.iter().any(|prefix| self.name.starts_with(&prefix.replace(['.', '_'], "-")))
    }
}

impl Resource for Connector {
    fn header(&self) -> &Header {
        &self.header
    }

    fn conflicts(&self, peers: &Peers) -> Vec<Conflict> {
        let mqtt = self.declared.mqtt.as_ref().filter(|mqtt| peers.declares(&mqtt.broker));
        let refusal = mqtt.and_then(|mqtt| mqtt.resolve(&self.header, peers).err());
        Vec::from_iter(refusal.map(|one| Conflict { field: one.field, reason: one.reason, help: one.help }))
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        let broker = self.declared.mqtt.as_ref().map(|mqtt| mqtt.broker.clone());
        let others = tenancy::refers_to(&self.link, &self.header, peers).into_iter().chain(broker);
        let others = others.filter(|id| peers.resource(id).is_some());
        self.link.refers_to(peers).into_iter().chain(others).chain(self.topic_manifests(peers)).collect()
    }

    fn wave(&self, peers: &Peers) -> Option<i32> {
        let referents = self.refers_to(peers).into_iter().filter_map(|id| peers.resource(&id)?.wave(peers));
        self.header.wave.max(referents.max())
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        let plugin = self.declared.plugin.iter().filter(|plugin| matches!(plugin, Plugin::Arn(_)));
        let broker = self.declared.mqtt.iter().map(|mqtt| mqtt.broker.to_string());
        let others = plugin.map(ToString::to_string).chain(broker).chain(self.declared.placement.groups.clone());
        self.link.mentions().into_iter().chain(others).collect()
    }

    fn is_admitted(&self, peers: &Peers) -> bool {
        tenancy::is_admitted(&self.link, &self.header, peers, |terms| self.is_named_within(terms))
    }

    fn expects(&self) -> Vec<String> {
        self.declared.plugin.iter().map(ToString::to_string).collect()
    }
}
