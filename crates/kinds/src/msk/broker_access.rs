//! The values that are needed to connect to a cluster's brokers.

use brokerkeeper_core::plan::Key;

use super::cluster::Observed;

/// Names a cluster's brokers, and the secret to log in to them with.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BrokerAccess {
    pub arn: String,
    pub login: Option<String>,
    /// The epoch changes whenever the brokers or listeners may have, so that older connections are dropped.
    pub epoch: Key,
}

impl BrokerAccess {
    pub fn to(cluster: &Observed, login: Option<&String>) -> Self {
        Self { arn: cluster.arn.clone(), login: login.cloned(), epoch: Key::of((&cluster.version, &cluster.state)) }
    }
}
