//! One write, as data.

use std::fmt;
use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{
    Action, Change, Cost, DeleteTarget, Delivery, Effect, Estimate, Grouping, Hold, Impact, Key, Operation, Repeat,
};
use crate::resource::{Approval, Header, Window};
use crate::text::joined;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    Change,
    /// The step brings the resource itself into being.
    Create,
    /// The step creates a resource that was known to exist, and that somebody else has deleted.
    Recreate,
    /// The step moves partitions between brokers.
    Move,
    /// The step only keeps brokerkeeper's own records, such as how far a rollout has got.
    Bookkeeping,
}

impl StepKind {
    pub fn creates(self) -> bool {
        matches!(self, Self::Create | Self::Recreate)
    }
}

/// What a step has in common with the steps of other resources, so that a failure on one holds the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spread {
    /// The step takes this revision of a shared configuration to the brokers.
    pub revision: Option<Key>,
    /// Each value that the step sets has a key, which is the same on any resource.
    pub values: Vec<Key>,
}

/// An operation in which AWS has tried this very change, and failed.
#[derive(Clone, Debug)]
pub struct EarlierFailure {
    pub operation: Operation,
    pub is_retry_requested: bool,
}

/// What admission needs to know of a step, beside its impact and its own manifest.
#[derive(Clone, Debug, Default)]
pub struct Gating {
    /// A person approves this key. The steps of one rollout share it, and a change that is made again has a new one.
    pub approval: Key,
    /// The step needs these earlier steps. `None` means all of them.
    pub needs: Option<Vec<Key>>,
    /// The edit does not spell out the harm, so the step waits for a token whatever the annotations say.
    pub needs_consent: bool,
    /// A person has asked for the step to bypass windows and waves.
    pub is_urgent: bool,
    /// The step only takes access away, so it waits for nobody else's rollout.
    pub revokes: bool,
    /// The step is a repair that also rolls out a pending edit, so it needs the approval that a restart would.
    pub carries_edit: bool,
    /// A step that removes guards names the approval among them here, or `Automatic` if there is none.
    pub removed_approval: Option<Approval>,
    /// The same edit removes this approval, which still applies to the step.
    pub outgoing: Approval,
    /// The guards of the cluster that the resource is in apply in addition to its own.
    pub outer: Option<Arc<Guards>>,
}

#[derive(Debug)]
pub struct Guards {
    pub approval: Approval,
    pub window: Option<Window>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub title: String,
    /// The call is the name of the AWS API action.
    pub call: &'static str,
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
    /// These sentences explain the step's position in the plan.
    pub because: Vec<String>,
    /// The planner adds the holds that follow from what it has read, and admission adds the rest.
    #[serde(flatten, serialize_with = "waits")]
    pub holds: Vec<Hold>,
    /// The key hashes the thing, the call, the starting state and the content. It is the same in `plan` and `sync`.
    pub key: Key,
    pub impact: Impact,
    pub can_be_undone: bool,
    pub estimate: Estimate,
    #[serde(rename = "monthlyCostChange")]
    pub cost: Cost,
    #[serde(skip)]
    pub kind: StepKind,
    #[serde(skip)]
    pub gating: Gating,
    #[serde(skip)]
    pub spread: Spread,
    #[serde(skip)]
    pub earlier_failure: Option<Box<EarlierFailure>>,
    #[serde(skip)]
    pub delivery: Delivery,
}

fn waits<S: Serializer>(holds: &[Hold], serializer: S) -> Result<S::Ok, S::Error> {
    let mut fields = serializer.serialize_map(None)?;
    fields.serialize_entry("waitsFor", &holds.first().map(Hold::wait))?;
    fields.serialize_entry("holds", holds)?;
    fields.end()
}

impl Step {
    /// Creates a step. Its key is a hash of the call, the changes and `thing`, which names the target, as an ARN does.
    pub fn new(
        title: impl Into<String>,
        call: &'static str,
        impact: Impact,
        thing: impl Serialize,
        changes: Vec<Change>,
    ) -> Self {
        let key = Key::of((thing, call, &changes));
        Self {
            title: title.into(),
            call,
            changes,
            effects: Vec::new(),
            because: Vec::new(),
            holds: Vec::new(),
            key,
            impact,
            can_be_undone: true,
            estimate: Estimate::ONE_CALL,
            cost: Cost::NONE,
            kind: StepKind::Change,
            gating: Gating { approval: key, ..Gating::default() },
            spread: Spread::default(),
            earlier_failure: None,
            delivery: Delivery::default(),
        }
    }

    /// Shows other changes and keeps the key. Use it for values that are a forecast or rest on an optional read.
    pub fn showing(self, changes: Vec<Change>) -> Self {
        Self { changes, ..self }
    }

    pub fn approved_as(self, approval: Key) -> Self {
        Self { gating: Gating { approval, ..self.gating }, ..self }
    }

    /// Makes the approval depend on `occasion` too, so that a used token does not approve the same change again.
    pub fn approved_with(self, occasion: impl Serialize) -> Self {
        Self { gating: Gating { approval: Key::of((self.key, occasion)), ..self.gating }, ..self }
    }

    pub fn sending(self, action: Option<impl Action>) -> Self {
        Self { delivery: Delivery { action: action.map(|action| Arc::new(action) as _), ..self.delivery }, ..self }
    }

    pub fn grouped(self, grouping: Grouping) -> Self {
        Self { delivery: Delivery { grouping, ..self.delivery }, ..self }
    }

    pub fn repeated(self, repeat: Repeat) -> Self {
        Self { delivery: Delivery { repeat, ..self.delivery }, ..self }
    }

    pub fn instant(self) -> Self {
        Self { delivery: Delivery { is_instant: true, ..self.delivery }, ..self }
    }

    pub fn confirmed_after_lag(self, confirm_after_lag: bool) -> Self {
        Self { delivery: Delivery { confirm_after_lag, ..self.delivery }, ..self }
    }

    pub fn aiming_at(self, aim: impl Into<Option<Key>>) -> Self {
        Self { delivery: Delivery { aim: aim.into(), ..self.delivery }, ..self }
    }

    /// Uses the step's key as its aim, for a step whose changes are alike on several objects.
    pub fn aiming_at_itself(self) -> Self {
        Self { delivery: Delivery { aim: Some(self.key), ..self.delivery }, ..self }
    }

    /// Fixes the aim as it is now, for a step whose changes are about to be replaced by [`Self::showing`].
    pub fn keeping_aim(self) -> Self {
        let aim = self.aim();
        self.aiming_at(aim)
    }

    pub fn bookkeeping(self) -> Self {
        Self { kind: StepKind::Bookkeeping, ..self }
    }

    pub fn is_bookkeeping(&self) -> bool {
        self.kind == StepKind::Bookkeeping
    }

    /// Returns whether people need to hear of the step. One that only keeps records, for free and at once, is left out.
    pub fn is_worth_telling(&self) -> bool {
        let only_records = self.is_bookkeeping() && (self.impact == Impact::Tag || self.changes.is_empty());
        !only_records || self.cost != Cost::NONE || self.holds.iter().any(Hold::is_lasting)
    }

    pub fn with(mut self, effect: Effect) -> Self {
        self.effects.push(effect);
        self
    }

    pub fn taking(self, estimate: Estimate) -> Self {
        Self { estimate, ..self }
    }

    pub fn costing(self, cost: Cost) -> Self {
        Self { cost, ..self }
    }

    pub fn irreversible(self) -> Self {
        if !self.can_be_undone {
            return self;
        }
        Self { can_be_undone: false, ..self.with(Effect::IRREVERSIBLE) }
    }

    pub fn needing_consent(self) -> Self {
        Self { gating: Gating { needs_consent: true, ..self.gating }, ..self }
    }

    /// Marks the step as the one that removes guards. It needs no other step, and no other needs it.
    pub fn removing_guards(mut self, approval: Approval) -> Self {
        (self.gating.removed_approval, self.gating.needs) = (Some(approval), Some(Vec::new()));
        self.with(Effect::REMOVES_GUARD)
    }

    pub fn revoking(mut self) -> Self {
        self.gating.revokes = true;
        self
    }

    /// Returns everything that an approver needs to know of the step, on one line.
    pub fn in_words(&self) -> String {
        const MOST_PARTS: usize = 40;
        let mut changes = Vec::new();
        for change in &self.changes {
            changes.extend(change.heading().map(|_| change.in_short()));
            changes.extend(change.lines.iter().filter(|line| line.starts_with(['+', '-'])).cloned());
        }
        let more = changes.len().checked_sub(MOST_PARTS).filter(|more| *more > 0).map(|more| format!("{more} more"));
        let changes = joined(changes.iter().take(MOST_PARTS).map(|change| format!("{change:.200}")).chain(more));
        let changes = if changes.is_empty() { changes } else { format!(" ({changes})") };
        let effects: String = self.effects.iter().map(|effect| format!("; {effect}")).collect();
        format!("{}{changes}{effects}", self.title)
    }

    /// Returns whether the step counts under `--max-disruptions`. An instant data loss, as of retention, does not.
    pub fn takes_brokers_down(&self) -> bool {
        self.impact.needs_window() && !(self.impact == Impact::DataLoss && self.delivery.is_instant)
    }

    /// Returns whether the step waits for earlier waves.
    pub fn follows_waves(&self) -> bool {
        self.impact.is_disruptive() && !self.gating.is_urgent
    }

    /// Returns the maintenance windows that must be open for the step: its resource's, and its cluster's.
    pub fn windows<'a>(&'a self, header: &'a Header) -> impl Iterator<Item = &'a Window> {
        let all = header.window.iter().chain(self.gating.outer.iter().flat_map(|outer| &outer.window));
        all.filter(|_| self.impact.needs_window() && !self.gating.is_urgent)
    }

    pub fn creating(self) -> Self {
        Self { kind: StepKind::Create, ..self }
    }

    pub fn delete_target(&self) -> Option<DeleteTarget> {
        self.delivery.action.as_ref()?.deletes()
    }

    /// Returns a key for what the step achieves, to count how often it is undone. Repairs have no limit and no default.
    pub fn aim(&self) -> Option<Key> {
        let values = || self.changes.iter().map(|change| (&change.field, &change.to)).collect::<Vec<_>>();
        // Every removal sets null, so only the removed value tells two removals apart.
        let removed = || self.changes.iter().filter(|change| change.to.is_null()).map(|change| &change.from);
        let usual = || Key::of((self.call, values(), removed().collect::<Vec<_>>()));
        self.delivery.aim.or(self.delivery.batch()).or_else(|| (self.impact != Impact::Repair).then(usual))
    }

    /// Makes the step need no earlier one.
    pub fn independent(self) -> Self {
        Chain::default().link(self)
    }

    pub fn also_needs(&mut self, earlier: impl IntoIterator<Item = Key>) {
        if let Some(needs) = &mut self.gating.needs {
            needs.extend(earlier);
        }
    }

    pub fn held(mut self, hold: Option<Hold>) -> Self {
        self.holds.extend(hold);
        self
    }
}

/// Shows the title and the changes on one line. A long list of changes, as a create has, is left out.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.changes.is_empty() || self.changes.len() > 4 {
            return f.write_str(&self.title);
        }
        write!(f, "{} ({})", self.title, joined(self.changes.iter().map(Change::in_short)))
    }
}

/// In a chain, each step needs the one before it. Cloning a chain starts a branch.
#[derive(Clone, Debug, Default)]
pub struct Chain(Vec<Key>);

impl Chain {
    /// Makes the next step of this chain need the other chain too.
    pub fn join(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// Makes the next step of this chain need `step` too, which keeps its own needs.
    pub fn add(&mut self, step: &Step) {
        self.0.push(step.key);
    }

    pub fn link(&mut self, mut step: Step) -> Step {
        step.gating.needs = Some(std::mem::replace(&mut self.0, vec![step.key]));
        step
    }
}
