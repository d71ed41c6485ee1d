//! The parts of a broker, as EC2 lists them.

use std::collections::BTreeSet;

use brokerkeeper_core::ownership::Tags;
use jiff::Timestamp;

use super::tag;

/// This prefix starts the item of the `checked` tag that names an update of the credentials.
pub const ENFORCES: &str = "enforces:";

/// The EC2 resources that carry the ownership tags of one broker.
#[derive(Clone, Default)]
pub struct Holdings {
    pub groups: Vec<Group>,
    /// The instances are in launch order, and include those terminated in the last hour.
    pub instances: Vec<Instance>,
    /// An address that is in use comes first.
    pub addresses: Vec<Address>,
    pub volumes: Vec<Volume>,
}

#[derive(Clone)]
pub struct Group {
    pub id: String,
    pub arn: String,
    pub tags: Tags,
    pub rules: BTreeSet<Rule>,
}

/// One inbound rule with one source: a CIDR range, a security group or a prefix list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub source: String,
    pub protocol: String,
    pub ports: (Option<i32>, Option<i32>),
}

#[derive(Clone)]
pub struct Instance {
    pub id: String,
    pub state: String,
    pub state_reason: Option<String>,
    pub tags: Tags,
    pub instance_type: String,
    pub image: String,
    pub groups: Vec<String>,
    pub launched: Timestamp,
    pub interface: Option<String>,
    pub secondary_addresses: Vec<String>,
    pub ipv6_address: Option<String>,
}

#[derive(Clone)]
pub struct Address {
    pub id: String,
    pub ip: String,
    pub instance: Option<String>,
    pub association: Option<String>,
    pub tags: Tags,
}

#[derive(Clone)]
pub struct Volume {
    pub id: String,
    pub state: String,
    pub size: u32,
    pub zone: String,
    pub attachment: Option<Attachment>,
    pub tags: Tags,
}

#[derive(Clone)]
pub struct Attachment {
    pub instance: String,
    pub state: String,
    pub since: Timestamp,
}

impl Holdings {
    /// Returns the Unix time at which the broker recorded taking the user's Elastic IP with this allocation id.
    pub fn took_address_at(&self, allocation: &str) -> Option<i64> {
        self.groups.first()?.tags.get(tag::ALLOCATION)?.strip_prefix(allocation)?.strip_prefix(' ')?.parse().ok()
    }

    /// Returns a reason to wait if a resource is in a state that this release does not know, or is only half described.
    pub fn unknown(&self) -> Option<String> {
        let is_known = |instance: &Instance| {
            ["pending", "running", "stopping", "stopped"].contains(&instance.state.as_str())
                && !instance.groups.is_empty()
        };
        let instances = self.instances.iter().filter(|instance| instance.is_live() && !is_known(instance));
        let volumes = self
            .volumes
            .iter()
            .filter(|volume| !["creating", "available", "in-use", "error"].contains(&volume.state.as_str()));
        let mut parts = (instances.map(|instance| (&instance.id, &instance.state)))
            .chain(volumes.map(|volume| (&volume.id, &volume.state)));
        parts.next().map(|(id, state)| format!("AWS to describe {id} in a way that this release knows (it is {state})"))
    }
}

impl Group {
    pub fn created(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.tags.get(tag::CREATED)?.parse().ok()?).ok()
    }

    /// Returns the broker's private address, once an instance has had it.
    pub fn address(&self) -> Option<&String> {
        self.tags.get(tag::ADDRESS)
    }

    /// Returns the subnet that the manifest named when the group was created.
    pub fn subnet(&self) -> Option<&String> {
        self.tags.get(tag::SUBNET)
    }
}

impl Instance {
    pub fn is_live(&self) -> bool {
        self.state != "terminated" && self.state != "shutting-down"
    }

    pub fn is_checked(&self) -> bool {
        self.tags.contains_key(tag::CHECKED)
    }

    /// Returns the id of the update of its credentials that it was last seen to enforce.
    pub fn enforces(&self) -> Option<&str> {
        self.tags.get(tag::CHECKED)?.split(' ').find_map(|item| item.strip_prefix(ENFORCES))
    }

    pub fn launch(&self) -> u64 {
        launch_number(&self.tags)
    }

    pub fn revision(&self) -> &str {
        self.tags.get(tag::REVISION).map_or("", String::as_str)
    }
}

pub fn launch_number(tags: &Tags) -> u64 {
    tags.get(tag::LAUNCH).and_then(|number| number.parse().ok()).unwrap_or(0)
}
