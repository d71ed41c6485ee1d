//! The writes to a cluster, each with every value that it needs.

use std::collections::BTreeSet;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Action, DeleteTarget, Key};

use super::observation::Active;
use super::settings::{Part, Settings};
use super::values::InstanceType;
use crate::msk::cluster::order::rules::Operation;
use crate::msk::network::Placement;

#[derive(Debug)]
pub enum Call {
    Create {
        name: String,
        tags: Tags,
        new: NewCluster,
    },
    Update(Active, Box<Update>),
    Delete {
        arn: String,
        version: Option<String>,
    },
    AttachSecrets {
        arn: String,
        secrets: Vec<String>,
    },
    DetachSecrets {
        arn: String,
        secrets: Vec<String>,
    },
    PutPolicy {
        arn: String,
        version: Option<String>,
        policy: String,
    },
    DeletePolicy {
        arn: String,
    },
    /// The groups replace all that the network interface has.
    SetGroups {
        interface: String,
        groups: BTreeSet<String>,
    },
}

#[derive(Debug)]
pub enum NewCluster {
    Provisioned(Box<Settings>),
    Serverless(Vec<Placement>),
}

#[derive(Debug)]
pub struct Update {
    pub operation: Operation,
    pub before: Settings,
    pub after: Settings,
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        match self {
            Self::Delete { arn, .. } => Some(DeleteTarget::named(arn)),
            Self::Create { .. }
            | Self::Update(..)
            | Self::AttachSecrets { .. }
            | Self::DetachSecrets { .. }
            | Self::PutPolicy { .. }
            | Self::DeletePolicy { .. }
            | Self::SetGroups { .. } => None,
        }
    }
}

impl Update {
    pub fn call(&self) -> &'static str {
        self.action().trim_start_matches("kafka:")
    }

    pub fn changes(&self, part: Part) -> bool {
        part.differs(&self.before, &self.after)
    }

    pub fn action(&self) -> &'static str {
        match self.operation {
            Operation::Volumes if self.changes(Part::Volume) => "kafka:UpdateBrokerStorage",
            Operation::Volumes | Operation::Tiering => "kafka:UpdateStorage",
            Operation::KafkaVersion => "kafka:UpdateClusterKafkaVersion",
            Operation::Configuration => "kafka:UpdateClusterConfiguration",
            Operation::InstanceType => "kafka:UpdateBrokerType",
            Operation::AddBrokers | Operation::RemoveBrokers => "kafka:UpdateBrokerCount",
            Operation::Security => "kafka:UpdateSecurity",
            Operation::Connectivity | Operation::ZookeeperAccess => "kafka:UpdateConnectivity",
            Operation::Monitoring => "kafka:UpdateMonitoring",
            Operation::Rebalancing => "kafka:UpdateRebalancing",
        }
    }
}

/// A write of a migration to Express brokers.
#[derive(Debug)]
pub enum ExpressCall {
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

impl Action for ExpressCall {
    fn deletes(&self) -> Option<DeleteTarget> {
        None
    }
}
