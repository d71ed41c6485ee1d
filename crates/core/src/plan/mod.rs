//! What a planner is told, and what it answers. `plan` prints that answer, and the engine sends its first step.

mod change;
mod context;
mod cost;
mod delivery;
mod estimate;
mod facts;
mod fleet;
mod health_report;
mod hold;
mod impact;
mod refusal;
mod state;
mod step;

use serde::Serialize;

pub use crate::key::Key;
pub use change::Change;
pub use context::{Context, Deferral, Failure, FailureCause, Standing, Standings};
pub use cost::{Cost, Item};
pub use delivery::{Action, DeleteTarget, Delivery, Grouping, Registered, Repeat};
pub use estimate::{Basis, Estimate};
pub use facts::{Activity, CopyProgress, Expiry, Facts, Health, LimitUse, Operation, OperationStep, Size, TeamFacts};
pub use fleet::{FleetHold, FleetRule, Outlook};
pub use health_report::{BrokerLoad, HealthReport, HealthState, Replication};
pub use hold::{Hold, Retry, Wait};
pub use impact::{Effect, Impact};
pub use refusal::{Cause, Refusal};
pub use state::State;
pub use step::{Chain, EarlierFailure, Gating, Guards, Spread, Step, StepKind};

use crate::resource::Goal;

/// A plan is a planner's answer for one resource. With no step, wait or refusal, the resource is in sync.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    #[serde(rename = "aws")]
    pub facts: Facts,
    pub steps: Vec<Step>,
    /// AWS is at work on the resource, so no step can start and the steps may yet change.
    #[serde(skip)]
    pub busy: Option<Wait>,
    /// The resource cannot be read while it is busy, so it may need steps that the plan lacks.
    #[serde(skip)]
    pub is_unread: bool,
    pub refusals: Vec<Refusal>,
    pub notices: Vec<String>,
    /// The resource's owner, tags and annotations allow the delete that is asked for.
    #[serde(skip)]
    pub may_delete: bool,
    /// Another owner or manifest has taken the resource over, as this manifest had offered.
    #[serde(skip)]
    pub is_handed_over: bool,
    /// The resource has no step of its own, and is lost when the same run deletes its cluster.
    #[serde(skip)]
    pub goes_with_cluster: bool,
    /// The manifest will be refused once these steps are done.
    #[serde(skip)]
    pub has_refusal_to_come: bool,
}

impl Plan {
    /// Runs a planner's work, and keeps the refusal that ends it.
    pub fn after(mut self, work: impl FnOnce(&mut Self) -> Result<(), Refusal>) -> Self {
        let result = work(&mut self);
        self.refusals.extend(result.err());
        self
    }

    pub fn refused(self, refusal: Refusal) -> Self {
        Self { refusals: vec![refusal], steps: Vec::new(), ..self }
    }

    /// Turns the refusals into notices until these urgent steps are done, since a refused plan sends no step.
    pub fn put_off_refusals(&mut self, until: &str, steps: Vec<Step>) {
        self.notices
            .extend(self.refusals.drain(..).map(|refusal| format!("Once {until}, this will be refused: {refusal}")));
        (self.steps, self.has_refusal_to_come) = (steps, true);
    }

    /// Puts these steps, which store new guards, ahead of a refusal. A prune sees only the guards that are stored.
    pub fn store_guards_before_refusing(&mut self, context: &Context, steps: impl FnOnce() -> Vec<Step>) {
        let is_due = !self.refusals.is_empty() && context.goal == Goal::Present;
        if let Some(steps) = is_due.then(steps).filter(|steps| !steps.is_empty()) {
            self.put_off_refusals("its guards are stored", steps);
        }
    }

    pub fn lost_with_cluster() -> Self {
        Self { notices: vec!["It goes with its cluster.".to_owned()], goes_with_cluster: true, ..Self::default() }
    }

    pub fn is_in_sync(&self) -> bool {
        self.steps.is_empty() && self.refusals.is_empty() && self.busy.is_none()
    }

    /// Returns the holds of all steps.
    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.steps.iter().flat_map(|step| &step.holds)
    }

    /// Returns the holds of the first step, which is the only one that can be sent.
    pub fn next_holds(&self) -> &[Hold] {
        self.steps.first().map_or(&[], |step| step.holds.as_slice())
    }

    pub fn creates(&self) -> bool {
        self.steps.iter().any(|step| step.kind.creates())
    }

    /// Returns whether the plan creates the resource anew, although it still exists.
    pub fn replaces(&self) -> bool {
        self.facts.arn.is_some() && self.creates()
    }

    /// Returns whether the plan creates a resource that does not exist.
    pub fn creates_missing(&self) -> bool {
        self.facts.arn.is_none() && self.creates()
    }

    /// Adds a step that needs only the earlier steps of its chain.
    pub fn push(&mut self, chain: &mut Chain, step: Step) {
        self.steps.push(chain.link(step));
    }
}
