//! What the planner of a broker is told of AWS.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::Refusal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inventory::{Address, Group, Holdings, Instance, Volume, launch_number};
use super::tag;
use crate::mqtt::bundle::{Inputs, Pin, Pins};

#[derive(Default)]
pub struct Observation {
    pub holdings: Holdings,
    /// The secrets under this broker's prefix, by name.
    pub own_secrets: BTreeMap<String, Stored>,
    /// The secrets that the manifest names, where they exist.
    pub referenced: Pins,
    /// The Elastic IP that the manifest names, if it exists.
    pub named_address: Option<Address>,
    /// The owner and the name of the broker whose instance has that address or, while it is free, had it last.
    pub address_holder: Option<(String, String)>,
    /// By the groups' tags, with when it took the address.
    pub last_address_holder: Option<(i64, (String, String))>,
    /// `None` when the broker is to be deleted.
    pub site: Option<Result<Arc<Site>, Refusal>>,
    /// Of the instances that have not passed their check or have stopped, by id.
    pub consoles: BTreeMap<String, String>,
    /// What the revision that serves, or served last, was made from, if that could be read.
    pub serving_inputs: Option<Inputs>,
    /// Its whole bundle, likewise.
    pub serving_document: Option<Value>,
    /// The three fields above have been read. A plan from the listings alone only tells whether to read them.
    pub is_detailed: bool,
    /// Only where it may be needed.
    pub last_good: Option<LastGood>,
}

/// Where a new instance would run, and on what.
pub struct Site {
    pub vpc: String,
    pub zone: String,
    pub image: String,
    pub root_device: String,
    /// GiB.
    pub root_size: i32,
}

/// A secret in Secrets Manager, without its value.
#[derive(Clone, PartialEq)]
pub struct Stored {
    pub arn: String,
    /// The version that is `AWSCURRENT`.
    pub version: Option<String>,
    /// It can be restored until its recovery window ends.
    pub is_deleted: bool,
    pub tags: Tags,
}

impl Stored {
    pub fn pin(&self) -> Option<Pin> {
        Some(Pin {
            id: Some(self.arn.clone()).filter(|arn| !arn.is_empty())?,
            version: self.version.clone().filter(|_| !self.is_deleted)?,
        })
    }
}

impl Observation {
    pub fn group(&self) -> Option<&Group> {
        self.holdings.groups.first()
    }

    pub fn volume(&self) -> Option<&Volume> {
        self.holdings.volumes.first()
    }

    pub fn private_address(&self) -> Option<&str> {
        self.group()?.tags.get(tag::ADDRESS).map(String::as_str)
    }

    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.holdings.instances.iter().filter(|instance| instance.is_live())
    }

    /// The highest launch whose fate is recorded. With no group, the instances are those of a broker that was deleted.
    pub fn settled_launch(&self) -> u64 {
        self.group().map_or_else(|| self.last_listed_launch(), |group| launch_number(&group.tags))
    }

    fn last_listed_launch(&self) -> u64 {
        self.holdings.instances.last().map_or(0, Instance::launch)
    }

    pub fn last_launch(&self) -> u64 {
        self.last_listed_launch().max(self.settled_launch())
    }

    /// The revision that has served last, as far as that is still known.
    pub fn last_revision(&self) -> Option<&str> {
        let checked = self.serving().or_else(|| self.holdings.instances.iter().rfind(|instance| instance.is_checked()));
        checked.map(Instance::revision).or(self.last_good.as_ref().map(|copy| copy.revision.as_str()))
    }

    /// Why the instance has shut itself down, if its broker had stopped answering.
    pub fn cause_of_death(&self, instance: &Instance) -> Option<&str> {
        last_status(self.consoles.get(&instance.id).filter(|_| instance.state.starts_with("stop"))?)?
            .strip_prefix("dead: ")
    }

    /// The one that serves, unless it is dead.
    pub fn working(&self) -> Option<&Instance> {
        self.serving().filter(|serving| self.cause_of_death(serving).is_none())
    }

    /// The checked instance that clients reach, or reached last.
    pub fn serving(&self) -> Option<&Instance> {
        let has_address = |instance: &&Instance| {
            instance.secondary_addresses.iter().any(|address| Some(address.as_str()) == self.private_address())
        };
        let checked = || self.live().filter(|instance| instance.is_checked());
        checked().filter(has_address).last().or_else(|| checked().next())
    }
}

pub(super) const STATUS_PREFIX: &str = "brokerkeeper-status: ";

pub fn last_status(console: &str) -> Option<&str> {
    console.lines().rev().find_map(|line| line.trim().strip_prefix(STATUS_PREFIX))
}

/// What a launch needs beside the bundle. Stored under `lastGood` in the packed document.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LastGood {
    #[serde(skip)]
    pub secret: String,
    pub revision: String,
    pub rendering: String,
    pub image: String,
    pub instance_type: String,
    pub profile: String,
    pub has_volume: bool,
    pub allocation: Option<String>,
    pub has_ipv6: bool,
    pub root_size: Option<u16>,
}

impl LastGood {
    pub fn read(secret: &str, document: &Value) -> Option<Self> {
        let stored = Self::deserialize(&document["lastGood"]).ok()?;
        Some(Self { secret: secret.to_owned(), ..stored })
    }
}
