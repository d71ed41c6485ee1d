//! The writes to a connector and its parts.

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Action, DeleteTarget};

use super::observation::WorkerSetting;
use super::parts::{File, Mark, Sort};
use super::properties::Properties;
use super::settings::Fixed;

#[derive(Debug)]
pub enum Call {
    CreatePlugin {
        name: String,
        mark: Mark,
        file: File,
    },
    CreateWorker {
        name: String,
        mark: Mark,
        properties: Properties,
    },
    DeletePart {
        sort: Sort,
        arn: String,
    },
    Create(Box<New>),
    /// AWS takes an update of a paused connector only if it is unchecked.
    Update {
        arn: String,
        version: String,
        to: Update,
        is_unchecked: bool,
    },
    Pause {
        arn: String,
    },
    Resume {
        arn: String,
    },
    Restart {
        arn: String,
    },
    Delete {
        arn: String,
        version: String,
    },
}

#[derive(Debug)]
pub struct New {
    pub name: String,
    pub bootstrap: String,
    pub fixed: Fixed,
    pub workers: WorkerSetting,
    pub config: Properties,
    pub tags: Tags,
}

#[derive(Debug)]
pub enum Update {
    Config(Properties),
    /// Only the fields that change are set.
    Workers(WorkerSetting),
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        match self {
            Self::Delete { arn, .. } => Some(DeleteTarget::named(arn)),
            Self::DeletePart { arn, .. } => Some(DeleteTarget { can_stay_behind: true, ..DeleteTarget::named(arn) }),
            _ => None,
        }
    }
}
