//! What the planner of a replicator is told.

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
    /// AWS's reason for its state.
    pub reason: Option<String>,
    pub tags: Tags,
    pub created: Option<Timestamp>,
    pub spec: ReplicatorSpec,
}

pub struct Observation<'a> {
    /// All of the region's.
    pub replicators: Arc<Vec<Arc<Observed>>>,
    pub source: Host<'a>,
    pub target: Host<'a>,
    /// Read only before a create, for a source in another region.
    pub source_policy: OptionalRead<Option<Policy>>,
}

impl Observation<'_> {
    /// The ARN of the source, if that is in another region and the replicator is yet to be created.
    pub fn remote_source_of_new(&self, wanted: &Replicator, context: &Context) -> Option<&str> {
        let is_new = !self.replicators.iter().any(|found| found.name == wanted.name);
        let arn = self.source.live()?.arn.as_str();
        (is_new && context.goal == Goal::Present && Location::of(arn)?.region != context.region).then_some(arn)
    }
}

pub(super) fn ends<'a>(seen: &'a Observation) -> [(&'static str, &'a Host<'a>); 2] {
    [("spec.source", &seen.source), ("spec.target", &seen.target)]
}
