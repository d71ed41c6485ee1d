//! The writes to a topic.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Action, DeleteTarget};

use super::configs::Configs;
use crate::msk::broker_access::BrokerAccess;
use crate::msk::contents::record::Edits;

#[derive(Debug)]
pub struct Call {
    pub access: BrokerAccess,
    pub is_by_aws: bool,
    pub name: String,
    pub write: Write,
    pub edits: Edits,
}

#[derive(Clone, Debug)]
pub enum Write {
    Create {
        partitions: u32,
        factor: u32,
        configs: Configs,
    },
    Grow(u32),
    /// Kafka changes only these configs, and removes one with no value. AWS is sent every declared config.
    Configure(BTreeMap<String, Option<String>>),
    Delete,
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        matches!(self.write, Write::Delete).then(|| DeleteTarget::named(&arn_of(&self.access.arn, &self.name)))
    }

    /// The claims of many new topics share one write to the record.
    fn is_batched(&self) -> bool {
        matches!(self.write, Write::Create { .. })
    }
}

pub fn arn_of(cluster: &str, name: &str) -> String {
    format!("{}/{name}", cluster.replacen(":cluster/", ":topic/", 1))
}
