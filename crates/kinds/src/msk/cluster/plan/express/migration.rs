//! What the checks and the steps of one migration share.

use brokerkeeper_core::plan::Context;

use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::InstanceType;
use crate::msk::cluster::{Cluster, Observation, Observed};

/// AWS migrates only clusters of this version.
pub const VERSION: &str = "3.9.x.kraft";

pub struct Migration<'a> {
    pub cluster: &'a Cluster,
    pub found: &'a Observed,
    pub seen: &'a Observation,
    pub context: &'a Context<'a>,
    /// The cluster has these settings while its brokers are mixed, but for their type and number.
    pub standard: &'a Settings,
    pub express: &'a InstanceType,
}
