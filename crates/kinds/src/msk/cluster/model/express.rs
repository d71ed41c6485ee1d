//! What is read for a migration from Standard to Express brokers.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::plan::Operation;
use serde::Serialize;

use crate::msk::optional_read::OptionalRead;
use crate::msk::topic::configs::Configs;

/// An assessment of ours has this tag, which says what was assessed. This is a stored format.
pub const ASSESSED: &str = "brokerkeeper.dev/assessed";

#[derive(Default)]
pub struct Migration {
    /// The topics and the assessments are read before the Express brokers are added.
    pub topics: OptionalRead<BTreeMap<String, ShownTopic>>,
    /// Only AWS has shown the topics, and it does not tell their own configs from those that they inherit.
    pub is_shown_by_aws: bool,
    pub assessments: OptionalRead<Vec<Assessment>>,
    pub mixed: OptionalRead<Mixed>,
}

#[derive(Serialize)]
pub struct ShownTopic {
    pub partitions: u32,
    /// Of its partitions' replica counts, this is the furthest from three.
    pub factor: u32,
    pub configs: Configs,
}

pub struct Assessment {
    pub arn: String,
    /// This is the value of [`ASSESSED`].
    pub subject: String,
    pub verdict: Verdict,
}

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Running,
    Passed,
    Blocked(Vec<Finding>),
}

#[derive(Clone, PartialEq)]
pub struct Finding {
    pub topic: Option<String>,
    pub text: String,
}

/// A cluster that has both types of broker.
#[derive(Default)]
pub struct Mixed {
    pub standard_brokers: u32,
    /// The newest comes first.
    pub moves: Vec<TopicMove>,
    /// These topics have a replica on a broker of that type. They are not read while a move runs.
    pub on_standard: BTreeSet<String>,
    pub on_express: BTreeSet<String>,
}

pub struct TopicMove {
    pub record: Operation,
    pub is_to_express: bool,
    /// It was to move every topic. Only the newest move is asked that, once it has ended.
    pub is_of_all: bool,
    pub moved_topics: u32,
    pub topics: u32,
}

impl TopicMove {
    /// A state that AWS adds later counts as running, and is waited on.
    pub fn is_running(&self) -> bool {
        !["COMPLETE", "FAILED", "STOPPED"].contains(&self.record.state.as_str())
    }
}
