//! The AWS writes for a broker. Each call carries every value that is needed to send it.

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::Action;
use brokerkeeper_core::plan::DeleteTarget;

use super::inventory::Rule;

/// A write to EC2 or to Secrets Manager.
///
/// - `GeneratePassword` makes the password as the call is sent, so that no plan ever holds it.
/// - `PurgeSecret` deletes at once, with no recovery window.
/// - `AssignAddress` gives a secondary private address, which EC2 picks if there is none. `may_take` allows
///   reassignment, which is safe only from our own instances: another workload may have the address now.
#[derive(Debug)]
pub enum Call {
    GeneratePassword { name: String, tags: Tags },
    StoreBundle { name: String, packed: String, tags: Tags },
    StoreCredentials { name: String, id: String, packed: String, tags: Tags },
    UpdateCredentials { arn: String, id: String, packed: String },
    RestoreSecret { arn: String },
    DeleteSecret { arn: String },
    TagSecret { arn: String, tags: Tags },
    PurgeSecret { arn: String },
    CreateGroup { name: String, vpc: String, tags: Tags },
    Allow { group: String, rules: Vec<Rule> },
    Revoke { group: String, rules: Vec<Rule> },
    DeleteGroup { id: String },
    AllocateAddress { tags: Tags },
    AssociateAddress { id: String, instance: String },
    DisassociateAddress { association: String },
    ReleaseAddress { id: String },
    AssignAddress { interface: String, address: Option<String>, may_take: bool },
    CreateVolume { zone: String, size: u32, token: String, tags: Tags },
    GrowVolume { id: String, size: u32 },
    Attach { volume: String, instance: String },
    Detach { volume: String, instance: String },
    DeleteVolume { id: String },
    Launch(Box<NewInstance>),
    Start { id: String },
    Stop { id: String },
    Terminate { id: String },
    Tag { id: String, tags: Tags },
    Untag { id: String, keys: Vec<String> },
}

#[derive(Debug)]
pub struct NewInstance {
    pub token: String,
    pub image: String,
    pub root_device: String,
    pub root_size: i32,
    pub instance_type: String,
    pub subnet: String,
    pub group: String,
    pub profile: String,
    /// Gives it a public address, to pull its image before it has the Elastic IP. `None` leaves that to the subnet.
    pub is_public: Option<bool>,
    pub has_ipv6: bool,
    pub user_data: String,
    pub tags: Tags,
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        match self {
            Self::DeleteSecret { arn } | Self::PurgeSecret { arn } => Some(secret_as_target(arn)),
            Self::DeleteGroup { id }
            | Self::ReleaseAddress { id }
            | Self::DeleteVolume { id }
            | Self::Terminate { id } => Some(DeleteTarget::named(id)),
            _ => None,
        }
    }
}

/// Returns each name that a manifest may use for a secret: its name, its ARN, and the ARN without the random suffix.
pub fn secret_as_target(arn: &str) -> DeleteTarget {
    let partial = arn.rsplit_once('-').map_or(arn, |(partial, _)| partial);
    let name = partial.split_once(":secret:").map_or(partial, |(_, name)| name);
    DeleteTarget { names: [name, partial, arn].map(str::to_owned).into(), can_stay_behind: true }
}
