//! What the manifests that stay refer to, and what therefore must not be deleted.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::{Peers, Reach, Resource, ResourceId};

#[derive(Default)]
pub struct Needs {
    staying: Vec<Arc<dyn Resource>>,
    peers: Arc<Peers>,
    /// Maps each name to a manifest that needs it. It is built when a delete first asks, which most runs never do.
    users: OnceLock<HashMap<String, ResourceId>>,
}

impl Needs {
    pub fn of(staying: Vec<Arc<dyn Resource>>, peers: Arc<Peers>) -> Self {
        Self { staying, peers, users: OnceLock::new() }
    }

    pub fn with(&self, more: Vec<Arc<dyn Resource>>) -> Self {
        Self::of([self.staying.clone(), more].concat(), self.peers.clone())
    }

    /// Returns all the manifests of the run. In a prune, the context's own peers are only the orphans.
    pub fn peers(&self) -> &Peers {
        &self.peers
    }

    pub fn stays(&self, id: &ResourceId) -> bool {
        self.staying.iter().chain(self.peers.salvaged()).any(|resource| resource.header().id == *id)
    }

    /// Returns the first of these names that a manifest refers to, and that manifest.
    pub fn user_of<'a>(&self, names: &'a [String]) -> Option<(&'a String, &ResourceId)> {
        names.iter().find_map(|name| Some((name, self.users().get(name)?)))
    }

    fn users(&self) -> &HashMap<String, ResourceId> {
        self.users.get_or_init(|| {
            let mut users = HashMap::new();
            for user in self.staying.iter().chain(self.peers.salvaged()).filter(|user| user.is_admitted(&self.peers)) {
                let manifests = user.refers_to(&self.peers).into_iter().map(|id| id.to_string());
                // Under the operator a tenant could name anybody's secret, and so keep it from being deleted.
                let is_trusted =
                    self.peers.reach == Reach::Anybody || self.peers.tenant_of(&user.header().id).is_none();
                for name in manifests.chain(if is_trusted { user.mentions(&self.peers) } else { Vec::new() }) {
                    users.entry(name).or_insert_with(|| user.header().id.clone());
                }
            }
            users
        })
    }
}
