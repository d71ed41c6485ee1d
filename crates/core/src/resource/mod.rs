//! A manifest, once it has been read.

mod claim;
mod header;
mod id;
mod needs;
mod peers;
mod place;
mod tenants;
mod window;

use std::any::Any;
use std::collections::BTreeSet;
use std::sync::Arc;

pub use claim::Claim;
pub use header::{Adoption, Approval, Goal, Header, NewOwner, parse_wave};
pub use id::{ResourceId, is_kubernetes_name};
pub use needs::Needs;
pub use peers::{Peers, Unusable};
pub use place::{Home, Location, Place, parse_account, parse_region, parse_role};
pub use tenants::{Reach, Tenant};
pub use window::Window;

/// A field whose value cannot work beside another manifest.
#[derive(Debug, PartialEq)]
pub struct Conflict {
    pub field: String,
    pub reason: String,
    pub help: String,
}

/// A resource is one parsed manifest. Its kind's planner and driver downcast it to the concrete type.
pub trait Resource: Any + Send + Sync {
    fn header(&self) -> &Header;

    /// Returns the claim in AWS's own names, so two manifests that spell their cluster differently get the same one.
    fn identity(&self, _peers: &Peers) -> Claim {
        self.header().claim.clone()
    }

    /// Returns the name in AWS of the cluster that the resource is inside.
    fn within(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// Returns the conflicts with other manifests that show without any read. `validate` reports them.
    fn conflicts(&self, _peers: &Peers) -> Vec<Conflict> {
        Vec::new()
    }

    /// Returns the manifests that this one uses. They are looked at before it, and deleted after it.
    fn refers_to(&self, _peers: &Peers) -> Vec<ResourceId> {
        Vec::new()
    }

    /// Returns the manifests that use this one, and that some of its steps nevertheless wait for.
    fn awaits(&self, _peers: &Peers) -> Vec<ResourceId> {
        Vec::new()
    }

    /// Returns whether a cluster that is about to lock clients out waits for this resource first.
    fn lets_clients_in(&self) -> bool {
        false
    }

    /// Returns the wave. It must not be lower than that of a cluster which it needs, or each would wait for the other.
    fn wave(&self, _peers: &Peers) -> Option<i32> {
        self.header().wave
    }

    /// Returns the ARNs, ids, names and claims of the things that the resource needs, whoever has made them.
    fn mentions(&self, _peers: &Peers) -> Vec<String> {
        Vec::new()
    }

    /// Returns where exactly the resource is, if its kind has no name in AWS. That tells it from a namesake.
    fn site(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// Returns the name of a configuration that other resources in the same place may run too.
    fn shares(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// Returns the claim of the cluster or broker that its steps can take down, for `--max-disruptions` to count once.
    fn disrupts(&self, _peers: &Peers) -> Option<String> {
        None
    }

    /// Returns the name of a topic or a principal, which is the same in every stage.
    fn name_in_kafka(&self) -> Option<String> {
        None
    }

    /// Returns the other manifests that this one's approval covers.
    fn covers<'a>(&self, _peers: &'a Peers) -> &'a [Arc<dyn Resource>] {
        &[]
    }

    /// Returns the tenant that this manifest declares, with its namespaces.
    fn admits(&self) -> Option<(&str, &BTreeSet<String>)> {
        None
    }

    /// Returns whether only those who run clusters declare this kind, so that its namespace is no tenant's.
    fn is_the_platforms(&self) -> bool {
        false
    }

    /// Returns false if the declared teams keep this manifest from what it names. It then counts for no other.
    fn is_admitted(&self, _peers: &Peers) -> bool {
        true
    }

    /// Returns the name and the key of a Kubernetes Secret, which the operator reads and hands to [`Self::supply`].
    fn secret_key(&self) -> Option<(&str, &str)> {
        None
    }

    /// Takes the value under [`Self::secret_key`]. The UID of its Secret salts any hash of it that is stored.
    fn supply(&mut self, _value: String, _uid: &str) {}

    /// Returns the ARNs of things that the manifest expects to find in AWS, for `--simulate`.
    fn expects(&self) -> Vec<String> {
        Vec::new()
    }
}
