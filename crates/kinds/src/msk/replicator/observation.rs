//! Everything that is read before a replicator is planned.

use std::sync::Arc;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::Context;
use brokerkeeper_core::resource::{Goal, Location};
use jiff::Timestamp;

use super::Replicator;
use super::spec::ReplicatorSpec;
use crate::msk::cluster::model::policy::Policy;
use crate::msk::link::Host;
use crate::msk::optional_read::OptionalRead;

pub struct Observed {
    pub arn: String,
    pub name: String,
    pub state: String,
    pub version: Option<String>,
    /// AWS gives this reason for the state.
    pub reason: Option<String>,
    pub tags: Tags,
    pub created: Option<Timestamp>,
    pub spec: ReplicatorSpec,
}

pub struct Observation<'a> {
    /// Lists every replicator in the region.
    pub replicators: Arc<Vec<Arc<Observed>>>,
    pub source: Host<'a>,
    pub target: Host<'a>,
    /// The source's policy is read only before a create, and only if the source is in another region.
    pub source_policy: OptionalRead<Option<Policy>>,
}

impl Observation<'_> {
    /// Returns the source's ARN, if that is in another region and the replicator is yet to be created.
    pub fn remote_source_of_new(&self, wanted: &Replicator, context: &Context) -> Option<&str> {
        let is_new = !self.replicators.iter().any(|found| found.name == wanted.name);
        let arn = self.source.live()?.arn.as_str();
        (is_new && context.goal == Goal::Present && Location::of(arn)?.region != context.region).then_some(arn)
    }
}

pub(super) fn ends<'a>(seen: &'a Observation) -> [(&'static str, &'a Host<'a>); 2] {
    [("spec.source", &seen.source), ("spec.target", &seen.target)]
}
