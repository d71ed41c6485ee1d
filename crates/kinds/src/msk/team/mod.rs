//! The kind `Team`: the names that some namespaces may use in a cluster, and their limits.
//!
//! A team exists only in the cluster's ownership record, so it binds every run, whichever files that has.

pub mod iam;
mod plan;
pub mod spec;
pub mod tenancy;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{API_VERSION, Document, Kind, schema_of};
use brokerkeeper_core::resource::{Claim, Conflict, Header, Home, Peers, Resource, ResourceId};

pub use plan::plan;
pub use usage::Observation;

use super::cluster::manifest::handling::{self, LOGIN};
use super::contents::record::{Entry, Subject};
use super::contents::terms::Terms;
use super::link::Link;
use spec::TeamSpec;

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "Team",
    family: "Team",
    home: Home::InsideCluster { holds_data: false },
    annotations: &[LOGIN],
    spec_schema: schema_of::<TeamSpec>,
    document_schema: OnceLock::new(),
    read,
};

pub struct Team {
    header: Header,
    pub link: Link,
    pub name: String,
    pub terms: Terms,
    pub login: Option<String>,
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let TeamSpec { cluster_ref, cluster_arn, name, namespaces, prefixes, limits } = document.spec();
    let mut header = document.header();
    let name = name.unwrap_or(header.id.name.clone());
    spec::check_name(document, "spec.name", &name);
    let terms = spec::read_terms(document, namespaces, prefixes, limits);
    if header.connection_secret.is_some() {
        document.problem(
            &Annotation::CONNECTION_SECRET.field(),
            "has nothing to hold for a team",
            "Put it on a KafkaUser.",
        );
    }
    if header.new_owner.is_some() {
        let help = "Hand the cluster over, and move this manifest with it.";
        document.problem(&Annotation::HAND_OVER_TO.field(), "is not needed, since a team goes with its cluster", help);
    }
    let login = handling::read_login(document);
    let link = Link::read(document, &header, "spec.", cluster_ref, cluster_arn)?;
    link.settle(document, &mut header);
    header.claim = Subject::Team(name.clone()).claim(&link.label());
    Some(Arc::new(Team { header, link, name, terms, login }))
}

impl Team {
    /// Builds a placeholder for a recorded team that has no manifest, so that a prune can plan its delete.
    pub fn stand_in(header: Header, cluster_arn: &str, name: &str, entry: &Entry) -> Self {
        let (link, terms) = (Link::by_arn(&header, "spec.", cluster_arn.to_owned()), entry.terms.clone());
        Self { header, link, name: name.to_owned(), terms: *terms.unwrap_or_default(), login: None }
    }

    /// Returns the teams that are declared for the cluster that `link` names, in the order of their manifests' names.
    pub fn beside<'a>(link: &'a Link, peers: &'a Peers) -> impl Iterator<Item = &'a Self> {
        peers.all_readable::<Self>().filter(move |team| {
            let is_alike = link.name(peers).is_some_and(|name| team.link.name(peers) == Some(name));
            is_alike && team.link.place(peers).may_be(link.place(peers)) && team.is_admitted(peers)
        })
    }

    pub fn subject(&self) -> Subject {
        Subject::Team(self.name.clone())
    }

    fn others<'a>(&'a self, peers: &'a Peers) -> impl Iterator<Item = &'a Self> {
        Self::beside(&self.link, peers).filter(|other| other.name != self.name)
    }
}

impl Resource for Team {
    fn header(&self) -> &Header {
        &self.header
    }

    fn identity(&self, peers: &Peers) -> Claim {
        self.link.identity(&self.subject(), peers)
    }

    fn within(&self, peers: &Peers) -> Option<String> {
        self.link.name(peers).map(str::to_owned)
    }

    fn conflicts(&self, peers: &Peers) -> Vec<Conflict> {
        let earlier = self.others(peers).filter(|other| other.header.id < self.header.id);
        earlier.filter_map(|other| spec::overlap(&self.terms, &other.name, &other.terms)).collect()
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        self.link.refers_to(peers)
    }

    /// One edit can move a prefix or a namespace from another team to this one.
    fn awaits(&self, peers: &Peers) -> Vec<ResourceId> {
        let others = self.others(peers).map(|other| other.header.id.clone());
        others.filter(|id| peers.resource(id).is_some()).collect()
    }

    fn wave(&self, peers: &Peers) -> Option<i32> {
        self.header.wave.max(self.link.wave(peers))
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        self.link.mentions()
    }

    fn admits(&self) -> Option<(&str, &BTreeSet<String>)> {
        Some((&self.name, &self.terms.namespaces))
    }

    fn is_the_platforms(&self) -> bool {
        true
    }

    fn is_admitted(&self, peers: &Peers) -> bool {
        let cluster = self.link.declared(peers).map(Resource::header).filter(|cluster| !cluster.read_only);
        cluster.is_none_or(|cluster| cluster.id.namespace == self.header.id.namespace)
    }
}
