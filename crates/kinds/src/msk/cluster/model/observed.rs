//! A cluster as AWS describes it.

use brokerkeeper_core::ownership::Tags;
use jiff::Timestamp;

use super::settings::{Methods, Settings, by_authentication};
use crate::msk::configuration::Revision;
use crate::msk::network::Placement;

#[derive(Debug)]
pub struct Observed {
    pub arn: String,
    pub name: String,
    /// The state is text, so that a state which AWS adds later is waited on and not rejected.
    pub state: String,
    pub version: Option<String>,
    pub operation: Option<String>,
    /// AWS gives this reason when the state is FAILED.
    pub failure: Option<String>,
    /// Holds AWS's `customerActionStatus`, unless that is NONE.
    pub asked_action: Option<Box<str>>,
    pub tags: Tags,
    pub shape: Shape,
    pub created: Option<Timestamp>,
    /// Holds the plaintext and the TLS connect string, with their hosts sorted.
    pub zookeeper: [Option<Box<str>>; 2],
}

#[derive(Debug, derive_more::Display)]
pub enum Shape {
    #[display("provisioned")]
    Provisioned(Box<Settings>),
    #[display("serverless")]
    Serverless(Vec<Placement>),
    #[display("of a type that this release cannot read")]
    Unknown,
}

impl Observed {
    pub fn settings(&self) -> Option<&Settings> {
        if let Shape::Provisioned(settings) = &self.shape { Some(settings) } else { None }
    }

    /// Returns the subnets and groups of the brokers, or those of a serverless cluster's first VPC.
    pub fn placement(&self) -> Option<&Placement> {
        match &self.shape {
            Shape::Provisioned(settings) => Some(&settings.fixed.placement),
            Shape::Serverless(vpcs) => vpcs.first(),
            Shape::Unknown => None,
        }
    }

    pub fn configuration(&self) -> Option<&Revision> {
        self.settings()?.configuration.as_ref()
    }

    /// Returns whether the cluster runs a later revision of the same configuration.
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

    /// Returns whether VPC connections can use this authentication method.
    pub fn shares(&self, authentication: &str) -> bool {
        let Methods { iam, scram, tls } = self.settings().map(|settings| settings.multi_vpc).unwrap_or_default();
        by_authentication(authentication, [iam, scram, tls])
    }

    /// Returns whether a cluster in this state can be asked for its policy, secrets and brokers.
    pub fn is_up(state: &str) -> bool {
        !["CREATING", "DELETING", "FAILED"].contains(&state)
    }
}
