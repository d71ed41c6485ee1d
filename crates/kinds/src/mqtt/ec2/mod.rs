//! A broker on EC2: an instance, a security group, its addresses and perhaps a volume.
//!
//! All of them carry the ownership tags. The security group is made first and deleted after the instances, so its
//! tags also hold what outlives one: the private address, the count of launches, a failure.

mod boot_check;
pub mod calls;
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

pub(super) use manifest::read;
pub use plan::{bundle_secret, plan};

use super::broker::Broker;
use super::bundle::Bundle;

/// The names of the secrets that we make start with this.
pub const SECRET_PREFIX: &str = "brokerkeeper/";

/// The tags that hold a broker's state. They are stored in users' accounts, and cannot change.
mod tag {
    /// On an instance: the hash of what it was made from.
    pub const REVISION: &str = "brokerkeeper.dev/revision";
    /// On an instance: the hash of the files and scripts that the launching release made of that.
    pub const RENDERING: &str = "brokerkeeper.dev/rendering";
    /// On an instance: its number. On the group: the highest number whose fate is settled.
    pub const LAUNCH: &str = "brokerkeeper.dev/launch";
    /// On an instance: it has answered real clients. The value has its certificates' dates, if any. On a volume: it has a file system that one has used.
    pub const CHECKED: &str = "brokerkeeper.dev/checked";
    /// On an instance: the data volume that it needs.
    pub const VOLUME: &str = "brokerkeeper.dev/volume";
    /// On an instance: the Elastic IP of the user's own that it is for. On the group: `ID UNIX-TIME` of when it took that.
    pub const ALLOCATION: &str = "brokerkeeper.dev/allocation";
    /// On a password's secret: its user was removed, so it is never used again.
    pub const REMOVED: &str = "brokerkeeper.dev/removed";
    /// On the group: when it was made, in Unix time. EC2 does not say.
    pub const CREATED: &str = "brokerkeeper.dev/created";
    /// On the group: the subnet.
    pub const SUBNET: &str = "brokerkeeper.dev/subnet";
    /// On the group: the private address that moves from instance to instance.
    pub const ADDRESS: &str = "brokerkeeper.dev/private-address";
    /// On the group: `REVISION UNIX-TIME REASON` of the last revision that failed.
    pub const FAILURE: &str = "brokerkeeper.dev/failure";
}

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
    /// `None` leaves it as it is.
    elastic_ip: Option<bool>,
    /// Ranges and group ids.
    sources: BTreeSet<String>,
    monitoring_sources: BTreeSet<String>,
    /// Of an Elastic IP that is the user's.
    pub allocation: Option<String>,
    /// GiB.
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
    /// For one that has no manifest.
    pub fn stand_in(header: Header) -> Self {
        Self {
            header,
            broker: Broker::default(),
            bundle: Bundle::default(),
            machine: Machine::default(),
            tags: Tags::new(),
        }
    }

    /// The secret for a user's generated password.
    pub fn password_name(&self, owner: &str, user: &str) -> String {
        format!("{}users/{user}", self.secret_prefix(owner))
    }

    /// What the names of its secrets start with.
    pub fn secret_prefix(&self, owner: &str) -> String {
        format!(
            "{}{}/{}/",
            SECRET_PREFIX,
            owner.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.@-".contains(c), "_"),
            self.header.id.path()
        )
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
