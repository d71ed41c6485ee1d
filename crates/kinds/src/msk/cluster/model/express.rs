//! What is read and written for a migration from Standard to Express brokers.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Action, DeleteTarget, Key, Operation};

use super::observation::Active;
use super::values::InstanceType;
use crate::msk::optional_read::OptionalRead;
use crate::msk::topic::Snapshot;

/// An assessment of ours has this tag, which says what was assessed. This is a stored format.
pub const ASSESSED: &str = "brokerkeeper.dev/assessed";

#[derive(Default)]
pub struct Migration {
    /// The topics and the assessments are read before the Express brokers are added.
    pub topics: OptionalRead<Snapshot>,
    /// Only AWS has shown the topics, and it does not tell their own configs from those that they inherit.
    pub is_shown_by_aws: bool,
    pub assessments: OptionalRead<Vec<Assessment>>,
    pub mixed: OptionalRead<Mixed>,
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
    pub moved_topics: u32,
    pub topics: u32,
}

impl TopicMove {
    /// A state that AWS adds later counts as running, and is waited on.
    pub fn is_running(&self) -> bool {
        !["COMPLETE", "FAILED", "STOPPED"].contains(&self.record.state.as_str())
    }
}

#[derive(Debug)]
pub enum Call {
    Assess {
        arn: String,
        express: InstanceType,
        subject: String,
    },
    DeleteAssessment {
        arn: String,
        assessment: String,
    },
    /// The type is the mixed one, or either of its two.
    SetType(Active, InstanceType),
    MoveTopics {
        arn: String,
        to: InstanceType,
        token: Key,
    },
    StopMove {
        arn: String,
        reassignment: String,
    },
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        None
    }
}
