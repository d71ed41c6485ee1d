//! The state of a broker in AWS, as the planner receives it.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::Refusal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inventory::{Address, Attachment, Group, Holdings, Instance, Volume, launch_number};
use crate::mqtt::bundle::{Inputs, Pin, Pins};
use crate::mqtt::credentials::Credentials;

#[derive(Default)]
pub struct Observation {
    pub holdings: Holdings,
    /// The secrets under this broker's prefix, by name.
    pub own_secrets: BTreeMap<String, Stored>,
    /// The current version of each secret that the manifest names and that exists.
    pub referenced: Pins,
    /// The Elastic IP that the manifest names, if it exists.
    pub named_address: Option<Address>,
    /// The owner and name of the broker that has `named_address`, or that had it last if it is free.
    pub address_holder: Option<(String, String)>,
    /// The broker that took `named_address` last, according to the security groups' tags, and the Unix time of that.
    pub last_address_holder: Option<(i64, (String, String))>,
    /// The site is `None` when the broker is to be deleted.
    pub site: Option<Result<Arc<Site>, Refusal>>,
    /// The console output of the instances that are unchecked, stopped or reloading, keyed by instance id.
    pub consoles: BTreeMap<String, String>,
    /// The inputs of the revision that serves or served last, if they could be read.
    pub serving_inputs: Option<Inputs>,
    /// The whole unpacked document of that revision, if it could be read.
    pub serving_document: Option<Value>,
    /// The stored credentials of the revisions that serve, keyed by revision.
    pub credentials: BTreeMap<String, Credentials>,
    /// Whether the four fields above were read. A plan made without them only shows whether they are needed.
    pub is_detailed: bool,
    /// The stored copy of the last good revision, which is read only if it may have to be launched.
    pub last_good: Option<LastGood>,
}

/// The network and the AMI that a new instance would get.
pub struct Site {
    pub vpc: String,
    pub zone: String,
    pub image: String,
    pub root_device: String,
    /// The default size of the root volume, in GiB, which is also the least that is allowed.
    pub root_size: i32,
}

/// A secret in Secrets Manager, without its value.
#[derive(Clone, PartialEq)]
pub struct Stored {
    pub arn: String,
    /// The id of the version that is labelled `AWSCURRENT`.
    pub version: Option<String>,
    /// A deleted secret can be restored until its recovery window ends.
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

    pub fn attachment(&self) -> Option<&Attachment> {
        self.volume()?.attachment.as_ref()
    }

    pub fn private_address(&self) -> Option<&str> {
        self.group()?.address().map(String::as_str)
    }

    pub fn live(&self) -> impl Iterator<Item = &Instance> {
        self.holdings.instances.iter().filter(|instance| instance.is_live())
    }

    /// Returns the highest launch whose outcome is recorded. With no group, all are a deleted broker's, and count.
    pub fn settled_launch(&self) -> u64 {
        self.group().map_or_else(|| self.last_listed_launch(), |group| launch_number(&group.tags))
    }

    fn last_listed_launch(&self) -> u64 {
        self.holdings.instances.last().map_or(0, Instance::launch)
    }

    pub fn last_launch(&self) -> u64 {
        self.last_listed_launch().max(self.settled_launch())
    }

    /// Returns the revision that served last, if that is still known.
    pub fn last_revision(&self) -> Option<&str> {
        let checked = self.serving().or_else(|| self.holdings.instances.iter().rfind(|instance| instance.is_checked()));
        checked.map(Instance::revision).or(self.last_good.as_ref().map(|copy| copy.revision.as_str()))
    }

    /// Returns the reason that an instance gave for shutting itself down after its broker stopped answering.
    pub fn cause_of_death(&self, instance: &Instance) -> Option<&str> {
        last_status(self.consoles.get(&instance.id).filter(|_| instance.state.starts_with("stop"))?)?
            .strip_prefix("dead: ")
    }

    /// Returns the serving instance, unless its broker has died.
    pub fn working(&self) -> Option<&Instance> {
        self.serving().filter(|serving| self.cause_of_death(serving).is_none())
    }

    /// Returns the checked instance that clients reach, or reached last.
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

/// The settings needed to launch the last good revision again. They are stored under `lastGood` in its packed document.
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
