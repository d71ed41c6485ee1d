//! A manifest, once it has been read.

mod claim;
mod header;
mod id;
mod needs;
mod peers;
mod place;
mod window;

use std::any::Any;
use std::sync::Arc;

pub use claim::Claim;
pub use header::{Adoption, Approval, Goal, Header, NewOwner, parse_wave};
pub use id::{ResourceId, is_kubernetes_name};
pub use needs::Needs;
pub use peers::{Peers, Unusable};
pub use place::{Home, Location, Place, parse_account, parse_region, parse_role};
pub use window::Window;

/// A field whose value cannot work beside another manifest.
#[derive(Debug, PartialEq)]
pub struct Conflict {
    pub field: String,
    pub reason: String,
    pub help: String,
}

/// One manifest. Its kind's planner, and the code that reads and writes for it, know its type.
pub trait Resource: Any + Send + Sync {
    fn header(&self) -> &Header;

    /// Its claim in AWS's own names. Two manifests that spell their cluster differently have the same one.
    fn identity(&self, _peers: &Peers) -> Claim {
        self.header().claim.clone()
    }

    /// The name in AWS of the cluster that it is inside.
    fn within(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// What the other manifests make impossible, as far as that shows with no read. For `validate`.
    fn conflicts(&self, _peers: &Peers) -> Vec<Conflict> {
        Vec::new()
    }

    /// The manifests that this one uses. They are looked at before it, and deleted after it.
    fn refers_to(&self, _peers: &Peers) -> Vec<ResourceId> {
        Vec::new()
    }

    /// Manifests that use this one, and that some of its steps wait for all the same.
    fn awaits(&self, _peers: &Peers) -> Vec<ResourceId> {
        Vec::new()
    }

    /// Returns whether a cluster that is about to lock clients out waits for this resource first.
    fn lets_clients_in(&self) -> bool {
        false
    }

    /// Never lower than that of a cluster which it needs, or each would wait for the other.
    fn wave(&self, _peers: &Peers) -> Option<i32> {
        self.header().wave
    }

    /// The ARNs, ids, names and claims of the things that it needs, whoever has made them.
    fn mentions(&self, _peers: &Peers) -> Vec<String> {
        Vec::new()
    }

    /// For a kind with no name in AWS: where exactly it is, which tells the same thing from one that only shares its name.
    fn site(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// The name of a configuration in its place that others may run too.
    fn shares(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// The claim of the cluster or broker that its steps can take down. It counts once under `--max-disruptions`.
    fn disrupts(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// The name of a topic or a principal, which is the same in every stage.
    fn name_in_kafka(&self) -> Option<String> {
        None
    }

    /// The manifests that its approval covers too.
    fn covers<'a>(&self, _peers: &'a Peers) -> &'a [Arc<dyn Resource>] {
        &[]
    }

    /// ARNs of things that the manifest expects to find in AWS, for `--simulate`.
    fn expects(&self) -> Vec<String> {
        Vec::new()
    }
}
