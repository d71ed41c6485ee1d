//! Which namespaces are tenants of the platform. A tenant's manifests hold nothing of anybody else's.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Resource;

/// Which manifests may work inside a cluster that has no team, and is declared in another namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach {
    /// In files any may, since whoever runs them has the rights in AWS anyway.
    #[default]
    Anybody,
    /// Under the operator any may that gives the cluster's ARN.
    ByArn,
    /// Only these namespaces may, by the ARN. They are the platform's, and all others are tenants.
    Platform(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tenant {
    /// Teams of one name on several clusters are one tenant, so that its waves hold across them.
    Team(String),
    /// The namespaces that are in no team count as one tenant.
    Teamless,
}

#[derive(Default)]
pub(super) struct Tenants {
    platform: HashSet<String>,
    teams: HashMap<String, Tenant>,
}

impl Tenants {
    pub fn among<'a>(resources: impl Iterator<Item = &'a Arc<dyn Resource>>, reach: &Reach) -> Self {
        let mut tenants = Self::default();
        if let Reach::Platform(namespaces) = reach {
            tenants.platform.extend(namespaces.iter().cloned());
        }
        for resource in resources {
            if resource.is_the_platforms() {
                tenants.platform.insert(resource.header().id.namespace.clone());
            }
            let Some((team, namespaces)) = resource.admits() else { continue };
            for namespace in namespaces {
                // A namespace can be in another team on each cluster, and the first name is taken.
                let team = Tenant::Team(team.to_owned());
                let first = tenants.teams.remove(namespace).into_iter().fold(team, Tenant::min);
                tenants.teams.insert(namespace.clone(), first);
            }
        }
        tenants
    }

    pub fn of(&self, namespace: &str, is_shut_out: impl FnOnce() -> bool) -> Option<&Tenant> {
        if self.platform.contains(namespace) {
            return None;
        }
        self.teams.get(namespace).or_else(|| is_shut_out().then_some(&Tenant::Teamless))
    }
}
