//! Everything that is read before a replicator is planned.

use std::sync::Arc;

use brokerkeeper_core::ownership::{self, Tags};
use brokerkeeper_core::plan::Context;
use brokerkeeper_core::resource::{Goal, Header};
use jiff::Timestamp;

use super::Replicator;
use super::spec::{End, ReplicatorSpec};
use crate::msk::cluster::model::policy::Policy;
use crate::msk::link::{Host, Link};
use crate::msk::names::set_of;
use crate::msk::optional_read::OptionalRead;
use crate::msk::user::acl::Acls;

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

impl Replicator {
    pub fn has_other_patterns_than(&self, found: &Observed) -> bool {
        let (declared, current) = (&self.spec.topics, &found.spec.topics);
        let lists = [(&declared.include, &current.include), (&declared.exclude, &current.exclude)];
        lists
            .into_iter()
            .any(|(declared, current)| declared.is_some() && set_of(declared.as_deref()) != set_of(current.as_deref()))
    }

    /// Builds a placeholder for a replicator that has no manifest, so that a prune can plan its delete.
    pub fn stand_in(header: Header, found: &Observed) -> Self {
        let link = |end: &End| Link::by_arn(&header, "spec.", end.cluster_arn.clone().unwrap_or_default());
        let (source, target) = (link(&found.spec.source), link(&found.spec.target));
        let retain = [ownership::DELETION_POLICY, ownership::HAND_OVER].iter().any(|key| found.tags.contains_key(*key));
        Self {
            header: Header { retain, ..header },
            name: found.name.clone(),
            source,
            target,
            tags: Tags::new(),
            spec: ReplicatorSpec::default(),
        }
    }
}

pub struct Observation<'a> {
    /// Lists every replicator in the region.
    pub replicators: Arc<Vec<Arc<Observed>>>,
    pub source: Host<'a>,
    pub target: Host<'a>,
    pub is_across_regions: bool,
    /// The source's policy is read only before a create, and only if the source is in another region.
    pub source_policy: OptionalRead<Option<Policy>>,
    pub contents: Source,
    /// The lag is read for a delete.
    pub lag: Option<f64>,
}

/// What is in the source. It is read for a step that chooses what to copy, and is `None` where it cannot be.
#[derive(Default)]
pub struct Source {
    /// The names are sorted.
    pub topics: Option<Vec<String>>,
    pub acls: Option<Acls>,
    /// Some of its clients log in without IAM, so ACLs apply to them.
    pub has_acls: bool,
}

impl Observation<'_> {
    /// Returns the source's ARN, if that is in another region and the replicator is yet to be created.
    pub fn remote_source_of_new(&self, wanted: &Replicator, context: &Context) -> Option<&str> {
        let is_new = !self.replicators.iter().any(|found| found.name == wanted.name);
        (is_new && context.goal == Goal::Present && self.is_across_regions).then_some(&self.source.live()?.arn)
    }
}

pub(super) fn ends<'a>(seen: &'a Observation) -> [(&'static str, &'a Host<'a>); 2] {
    [("spec.source", &seen.source), ("spec.target", &seen.target)]
}
