//! A cluster as AWS describes it.

use std::fmt;

use brokerkeeper_core::ownership::Tags;
use jiff::Timestamp;

use super::settings::{Settings, by_authentication};
use crate::msk::configuration::Revision;
use crate::msk::network::Placement;

#[derive(Debug)]
pub struct Observed {
    pub arn: String,
    pub name: String,
    /// Text, since a state that AWS adds tomorrow is one more to wait on.
    pub state: String,
    pub version: Option<String>,
    pub operation: Option<String>,
    /// AWS's reason, when the state is FAILED.
    pub failure: Option<String>,
    /// `customerActionStatus`, unless it is NONE.
    pub asked_action: Option<Box<str>>,
    pub tags: Tags,
    pub shape: Shape,
    pub created: Option<Timestamp>,
    /// The plain and the TLS connect string, with their hosts sorted.
    pub zookeeper: [Option<Box<str>>; 2],
}

#[derive(Debug)]
pub enum Shape {
    Provisioned(Box<Settings>),
    Serverless(Vec<Placement>),
    Unknown,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Provisioned(_) => "provisioned",
            Self::Serverless(_) => "serverless",
            Self::Unknown => "of a type that this release cannot read",
        })
    }
}

impl Observed {
    pub fn settings(&self) -> Option<&Settings> {
        if let Shape::Provisioned(settings) = &self.shape { Some(settings) } else { None }
    }

    pub fn configuration(&self) -> Option<&Revision> {
        self.settings()?.configuration.as_ref()
    }

    /// Whether it runs a later revision of the same configuration.
    pub fn runs_after(&self, revision: &Revision) -> bool {
        self.configuration().is_some_and(|running| running.arn == revision.arn && running.number > revision.number)
    }

    pub fn has_changed_since(&self, earlier: &Self) -> bool {
        (&self.version, &self.state, &self.tags, self.configuration())
            != (&earlier.version, &earlier.state, &earlier.tags, earlier.configuration())
    }

    pub fn has_mixed_brokers(&self) -> bool {
        self.settings().is_some_and(|settings| settings.instance_type.is_mixed())
    }

    /// Whether VPC connections can be made with this way to authenticate.
    pub fn shares(&self, authentication: &str) -> bool {
        self.settings().is_some_and(|settings| {
            by_authentication(
                authentication,
                [settings.multi_vpc.iam, settings.multi_vpc.scram, settings.multi_vpc.tls],
            )
        })
    }

    /// Whether its policy, secrets and brokers can be asked for.
    pub fn is_up(state: &str) -> bool {
        !["CREATING", "DELETING", "FAILED"].contains(&state)
    }
}
