//! A broker on EC2: an instance, a security group, its addresses and perhaps a volume.
//!
//! All of them carry the ownership tags. The security group is created first and deleted after the instances, so its
//! tags also hold the state that outlives an instance: the private address, the launch count and the last failure.

mod boot_check;
pub mod calls;
mod credentials;
mod dates;
mod elastic_ip;
mod handover;
pub mod inventory;
pub mod last_good;
mod launch;
mod manifest;
pub mod observation;
mod passwords;
mod plan;
mod planner;
mod repair;
mod rollout;
mod security_group;
mod tags;
mod teardown;
#[cfg(test)]
mod tests;
pub mod user_data;
mod volume;

use std::collections::BTreeSet;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::resource::{Header, Peers, Resource};

pub(super) use manifest::{read, small_memory};
pub use plan::{plan, secrets_of_launch};

use super::broker::Broker;
use super::bundle::Bundle;

/// The names of the secrets that we make start with this.
pub const SECRET_PREFIX: &str = "brokerkeeper/";

/// The tags that hold a broker's state. They are stored in users' accounts, and cannot change.
mod tag {
    /// An instance has the hash of its revision's inputs here.
    pub const REVISION: &str = "brokerkeeper.dev/revision";
    /// An instance has the hash of its rendered files and scripts here, which can differ between releases.
    pub const RENDERING: &str = "brokerkeeper.dev/rendering";
    /// An instance has its launch number here. The group has the highest launch number whose outcome is settled.
    pub const LAUNCH: &str = "brokerkeeper.dev/launch";
    /// Marks a volume that must not be formatted, or an instance that passed its check, with the update of the
    /// credentials that it enforces and its certificates' dates.
    pub const CHECKED: &str = "brokerkeeper.dev/checked";
    /// An instance has the id of the data volume that it needs here.
    pub const VOLUME: &str = "brokerkeeper.dev/volume";
    /// An instance has the id of the user's Elastic IP here. The group has `ID UNIX-TIME`, for when it took the IP.
    pub const ALLOCATION: &str = "brokerkeeper.dev/allocation";
    /// Marks the password secret of a removed user, so that the password is never used again.
    pub const REMOVED: &str = "brokerkeeper.dev/removed";
    /// The group has its creation time here, in Unix time, because EC2 does not report it.
    pub const CREATED: &str = "brokerkeeper.dev/created";
    /// The group has the broker's subnet here.
    pub const SUBNET: &str = "brokerkeeper.dev/subnet";
    /// The group has the private address here, which moves from instance to instance.
    pub const ADDRESS: &str = "brokerkeeper.dev/private-address";
    /// The group has `REVISION UNIX-TIME REASON` here, for the last revision that failed.
    pub const FAILURE: &str = "brokerkeeper.dev/failure";
}

#[derive(Default)]
pub struct Ec2Broker {
    header: Header,
    pub broker: Broker,
    pub(super) bundle: Bundle,
    pub machine: Machine,
    tags: Tags,
}

#[derive(Default)]
pub struct Machine {
    pub instance_type: String,
    pub image: Option<String>,
    pub subnet: String,
    profile: String,
    /// Whether the broker has an Elastic IP. `None` keeps whatever it has now.
    elastic_ip: Option<bool>,
    /// The CIDR ranges and security group ids that may reach the listeners.
    sources: BTreeSet<String>,
    monitoring_sources: BTreeSet<String>,
    /// The allocation id of an Elastic IP that the user supplies.
    pub allocation: Option<String>,
    /// The root volume's size is in GiB.
    root_size: Option<u16>,
    volume: Option<DataVolume>,
}

impl Machine {
    fn all_sources(&self) -> impl Iterator<Item = &String> {
        self.sources.union(&self.monitoring_sources)
    }
}

struct DataVolume {
    size: u32,
    retain: bool,
}

impl Ec2Broker {
    /// Returns a placeholder for a broker that exists in AWS but has no manifest.
    pub fn stand_in(header: Header) -> Self {
        Self { header, ..Self::default() }
    }

    /// Returns the name of the secret that holds a user's generated password.
    pub fn password_name(&self, owner: &str, user: &str) -> String {
        format!("{}users/{user}", self.secret_prefix(owner))
    }

    /// Returns the prefix of the names of all secrets that we create for this broker.
    pub fn secret_prefix(&self, owner: &str) -> String {
        let owner = owner.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.@-".contains(c), "_");
        format!("{SECRET_PREFIX}{owner}/{}/", self.header.id.path())
    }
}

impl Resource for Ec2Broker {
    fn header(&self) -> &Header {
        &self.header
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        self.expects().into_iter().chain(self.machine.all_sources().chain(&self.machine.allocation).cloned()).collect()
    }

    fn disrupts(&self, _: &Peers) -> Option<String> {
        Some(self.header.id.to_string())
    }

    fn site(&self, _: &Peers) -> Option<String> {
        Some(self.machine.subnet.clone())
    }

    fn expects(&self) -> Vec<String> {
        use super::broker::Store;
        let referenced = self.broker.secrets().filter_map(|(_, secret)| match &secret.store {
            Store::Generated(_) | Store::Kubernetes { .. } | Store::Inline(_) => None,
            Store::SecretsManager(id) | Store::Parameter(id) => Some(id.clone()),
        });
        referenced.collect()
    }
}
