//! What the manifests say of each member's place in the fleet.

use std::collections::{HashMap, HashSet};

use brokerkeeper_core::resource::{Goal, Place, Resource, ResourceId, Tenant, Unusable};

use crate::declared::Declared;
use crate::engine::Engine;

/// A group identifies a configuration, a cluster or a broker, by its place and its name.
pub type Group = (Place, String);

#[derive(Clone, Debug, Default)]
pub struct Membership {
    pub wave: i32,
    /// The member's own manifest has the wave annotation.
    pub names_a_wave: bool,
    /// The member shares this configuration with other members.
    pub group: Option<Group>,
    /// The member's steps can take down this cluster or broker.
    pub disrupts: Option<Group>,
    pub is_inside_a_cluster: bool,
    pub name_in_kafka: Option<String>,
    /// The member refers to these manifests, directly or not. The list is filled in only if there are waves.
    pub depends_on: Vec<ResourceId>,
    pub tenant: Option<Tenant>,
}

pub fn group_of(resource: &dyn Resource, declared: &Declared, engine: &Engine) -> Option<Group> {
    Some((engine.driver.resolve(&resource.header().place)?, resource.shares(&declared.peers)?))
}

/// Returns the manifests to which a rule applies, sorted by wave and name, and the limit if it can be reached.
///
/// `last` gives the membership that a manifest had before it became unusable.
pub fn members<'a>(
    declared: &'a Declared,
    engine: &Engine,
    last: impl Fn(&ResourceId) -> Option<Membership>,
) -> (Vec<(&'a ResourceId, Membership)>, Option<usize>) {
    let (manifests, peers) = (&declared.manifests, &declared.peers);
    let staying = || manifests.resources.iter().filter(|one| declared.goal(&one.header().id) == Goal::Present);
    let waves = staying().map(|one| one.wave(peers)).chain(manifests.unusable.iter().map(|one| one.wave));
    let has_waves = waves.map(|wave| wave.unwrap_or(0)).collect::<HashSet<_>>().len() > 1;
    let of_usable = |resource: &dyn Resource| Membership {
        wave: resource.wave(peers).unwrap_or(0),
        names_a_wave: resource.header().wave.is_some(),
        group: group_of(resource, declared, engine),
        disrupts: resource
            .disrupts(peers)
            .and_then(|name| Some((engine.driver.resolve(&resource.header().place)?, name))),
        is_inside_a_cluster: resource.within(peers).is_some() || resource.name_in_kafka().is_some(),
        name_in_kafka: resource.name_in_kafka().filter(|_| has_waves),
        depends_on: if has_waves { dependencies(&resource.header().id, declared) } else { Vec::new() },
        tenant: peers.tenant_of(&resource.header().id).cloned(),
    };
    let of_unusable = |Unusable { id, wave, is_inside_a_cluster, .. }: &Unusable| Membership {
        wave: wave.unwrap_or(0),
        names_a_wave: wave.is_some(),
        is_inside_a_cluster: *is_inside_a_cluster,
        tenant: peers.tenant_of(id).cloned(),
        ..last(id).unwrap_or_default()
    };
    let mut all: Vec<_> = (staying().map(|one| (&one.header().id, of_usable(&**one))))
        .chain(manifests.unusable.iter().map(|one| (&one.id, of_unusable(one))))
        .collect();

    let mut followers = HashMap::<Group, usize>::new();
    for group in all.iter().flat_map(|(_, membership)| &membership.group) {
        *followers.entry(group.clone()).or_default() += 1;
    }
    let disrupted = all.iter().flat_map(|(_, membership)| &membership.disrupts).collect::<HashSet<_>>().len();
    let limit = engine.rules.max_disruptions.filter(|limit| disrupted > *limit);
    all.retain_mut(|(_, membership)| {
        membership.group.take_if(|group| followers[group] == 1);
        let can_spread_a_failure = disrupted > 1 && !membership.is_inside_a_cluster;
        has_waves
            || membership.group.is_some()
            || (membership.disrupts.is_some() && (limit.is_some() || can_spread_a_failure))
    });
    all.sort_by_key(|(id, membership)| (membership.wave, *id));
    (all, limit)
}

fn dependencies(id: &ResourceId, declared: &Declared) -> Vec<ResourceId> {
    let (mut found, mut due) = (Vec::new(), declared.referents(id));
    while let Some(next) = due.pop() {
        if !found.contains(&next) {
            due.extend(declared.referents(&next));
            found.push(next);
        }
    }
    found
}
