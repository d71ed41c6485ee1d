//! The state that the parts of the planner share while they make one plan.

use brokerkeeper_core::plan::Context;

use super::Topic;
use super::observation::Observation;
use super::profile::Profile;
use crate::msk::contents::RecordedClaim;
use crate::msk::team::tenancy::Teams;

pub(super) struct Planner<'a> {
    pub topic: &'a Topic,
    pub seen: &'a Observation<'a>,
    pub context: &'a Context<'a>,
    pub claim: RecordedClaim<'a>,
    pub teams: Teams<'a>,
    /// The profile describes the cluster as it is now, before its own manifest is applied.
    pub now: Profile,
}
