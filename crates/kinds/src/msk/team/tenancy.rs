//! Which team a topic or a user belongs to.
//!
//! 1. A manifest of the cluster's own owner and namespace is the platform's, and no team binds it.
//! 2. Once a cluster has a team, any other manifest needs one that lists its namespace.
//! 3. The teams are those on record, with this run's edits to them. A tenant's steps wait until its own is stored.
//!
//! [`Teams`] decides. [`is_admitted`] says the same from the manifests alone, to keep others from waiting on a stranger.

use std::collections::BTreeMap;

use brokerkeeper_core::ownership::{OWNER, RESOURCE};
use brokerkeeper_core::plan::{Cause, Context, Refusal, Standing, State, Step, TeamFacts};
use brokerkeeper_core::resource::{Goal, Header, Peers, Reach, Resource, ResourceId};
use brokerkeeper_core::text::joined;

use super::Team;
use crate::msk::contents::record::Record;
use crate::msk::contents::terms::Terms;
use crate::msk::link::{Host, Link};

fn may_use_without_team(link: &Link, header: &Header, peers: &Peers) -> bool {
    let namespace = &header.id.namespace;
    let is_beside = || link.declared(peers).is_some_and(|cluster| cluster.header().id.namespace == *namespace);
    match &peers.reach {
        Reach::Anybody => true,
        Reach::ByArn => !link.leaves(namespace),
        Reach::Platform(trusted) => is_beside() || (trusted.contains(namespace) && !link.leaves(namespace)),
    }
}

/// Returns the declared team that lists the manifest's namespace, unless that is the team's own.
pub fn declared_team<'a>(link: &'a Link, header: &Header, peers: &'a Peers) -> Option<&'a Team> {
    let namespace = &header.id.namespace;
    Team::beside(link, peers)
        .find(|team| team.terms.namespaces.contains(namespace) && team.header.id.namespace != *namespace)
}

/// Returns the manifest that a tenant's topic or user is looked at after, and deleted before.
pub fn refers_to(link: &Link, header: &Header, peers: &Peers) -> Option<ResourceId> {
    declared_team(link, header, peers).map(|team| team.header.id.clone()).filter(|id| peers.resource(id).is_some())
}

/// Returns whether the declared teams let a manifest in. `is_within` tests its name against its team's terms.
pub fn is_admitted(link: &Link, header: &Header, peers: &Peers, is_within: impl FnOnce(&Terms) -> bool) -> bool {
    match Team::beside(link, peers).next() {
        None => may_use_without_team(link, header, peers),
        Some(team) if team.header.id.namespace == header.id.namespace => true,
        Some(_) => declared_team(link, header, peers).is_some_and(|team| is_within(&team.terms)),
    }
}

/// The owner and the namespace that a cluster belongs to.
#[derive(Clone, Copy, PartialEq)]
pub struct Platform<'a> {
    pub owner: &'a str,
    pub namespace: &'a str,
}

impl<'a> Platform<'a> {
    fn of_manifest(owner: Option<&'a String>, path: Option<&'a String>) -> Option<Self> {
        Some(Self { owner: owner?, namespace: path?.split_once('/')?.0 })
    }

    pub fn in_tags(host: &'a Host) -> Option<Self> {
        let tags = &host.cluster.as_ref()?.tags;
        Self::of_manifest(tags.get(OWNER), tags.get(RESOURCE))
    }

    /// Goes by the cluster's tags. Without them it is whoever has stored a team, or is about to own the cluster.
    pub fn of(host: &'a Host, record: &'a Record, context: &'a Context) -> Option<Self> {
        let on_record =
            || record.teams().find_map(|(_, entry, _)| Self::of_manifest(entry.owner.as_ref(), Some(&entry.manifest)));
        let manifest = host.manifest.map(Resource::header).filter(|cluster| !cluster.read_only);
        let to_come = manifest.map(|cluster| Self { owner: context.owner, namespace: &cluster.id.namespace });
        Self::in_tags(host).or_else(on_record).or(to_come)
    }

    pub fn has(self, header: &Header, context: &Context) -> bool {
        self == Platform { owner: context.owner, namespace: &header.id.namespace }
    }
}

/// A manifest's team.
#[derive(Clone)]
pub struct Tenant<'a> {
    pub name: &'a str,
    pub terms: &'a Terms,
    /// This manifest has yet to store the terms.
    pub pending: Option<&'a ResourceId>,
    /// The team is declared by the manifest at this path, of this owner.
    declared_by: (String, &'a str),
}

impl Tenant<'_> {
    /// Holds the steps until the terms are stored. A revocation or a new password is right under any terms.
    pub fn hold(&self, steps: &mut [Step], context: &Context) {
        for step in steps.iter_mut().filter(|step| !["DeleteAcls", "PutSecretValue"].contains(&step.call)) {
            step.holds.extend(self.pending.map(|team| context.wait_on(team, "to be stored")));
        }
    }

    pub fn prefixes(&self) -> String {
        format!("the prefixes of the team {} ({})", self.name, joined(&self.terms.prefixes))
    }

    /// Builds a refusal. `advice` is what the tenant can do itself, as a sentence without its full stop.
    pub fn refusal(&self, field: impl Into<String>, reason: impl Into<String>, advice: &str) -> Refusal {
        let (manifest, owner) = &self.declared_by;
        let help = format!("{advice}, or ask the cluster's owner {owner:?}, who declares the Team {manifest}.");
        Refusal::new(Cause::OutsideTeam, field, reason, help)
    }

    pub fn facts(&self, host: &Host, context: &Context) -> Box<TeamFacts> {
        let cluster = host.link.name(context.peers).unwrap_or_default().to_owned();
        Box::new(TeamFacts { name: self.name.to_owned(), cluster, limits: Vec::new() })
    }
}

/// The teams of one cluster.
pub struct Teams<'a> {
    by_name: BTreeMap<&'a str, Tenant<'a>>,
    platform: Option<Platform<'a>>,
    link: &'a Link,
    context: &'a Context<'a>,
}

impl<'a> Teams<'a> {
    pub fn of(host: &'a Host, record: &'a Record, context: &'a Context) -> Self {
        let (platform, mut by_name) = (Platform::of(host, record, context), BTreeMap::new());
        for (name, entry, terms) in record.teams() {
            let declared_by = (entry.manifest.clone(), entry.owner.as_deref().unwrap_or_default());
            by_name.insert(name, Tenant { name, terms, pending: None, declared_by });
        }
        for Team { header, name, terms, .. } in Team::beside(host.link, context.peers) {
            let will_be_stored = platform.is_some_and(|platform| platform.has(header, context))
                && !header.read_only
                && context.peers.resource(&header.id).is_some()
                && context.standings.referents.get(&header.id).is_none_or(|(goal, standing)| {
                    *goal == Goal::Present && *standing != Standing::Settled(State::Refused)
                });
            if will_be_stored && by_name.get(name.as_str()).is_none_or(|stored| stored.terms != terms) {
                let declared_by = (header.id.path(), context.owner);
                by_name.insert(name, Tenant { name, terms, pending: Some(&header.id), declared_by });
            }
        }
        Self { by_name, platform, link: host.link, context }
    }

    pub fn all(&self) -> impl Iterator<Item = &Tenant<'a>> {
        self.by_name.values()
    }

    /// Returns whether the manifest that has this owner and this path is the platform's.
    pub fn is_the_platforms(&self, owner: Option<&String>, path: Option<&String>) -> bool {
        self.platform.is_some() && self.platform == Platform::of_manifest(owner, path)
    }

    pub fn named(&self, name: &str) -> Option<&Tenant<'a>> {
        self.by_name.get(name)
    }

    /// Returns the manifest's team, or `None` if no team binds it. It refuses one that needs a team and has none.
    pub fn tenant(&self, header: &Header) -> Result<Option<&Tenant<'a>>, Refusal> {
        let (namespace, peers) = (&header.id.namespace, self.context.peers);
        // A cluster's first team binds nobody while it is refused, and must not let anybody in either.
        let is_free = self.by_name.is_empty() && may_use_without_team(self.link, header, peers);
        let is_free = is_free && declared_team(self.link, header, peers).is_none();
        if is_free || self.platform.is_some_and(|platform| platform.has(header, self.context)) {
            return Ok(None);
        }
        self.all().find(|tenant| tenant.terms.namespaces.contains(namespace)).map(Some).ok_or_else(|| {
            let whom = self.platform.map_or(String::new(), |Platform { owner, namespace }| {
                format!(" {owner:?}, whose manifests are in the namespace {namespace},")
            });
            let reason = format!("No team of the cluster has the namespace {namespace}.");
            let help = format!("Check metadata.namespace, or ask the cluster's owner{whom} for a Team that lists it.");
            Refusal::new(Cause::OutsideTeam, "metadata.namespace", reason, help)
        })
    }
}
