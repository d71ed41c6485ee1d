//! One write, as data.

use std::fmt;
use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{
    Action, Change, Cost, DeleteTarget, Delivery, Effect, Estimate, Grouping, Hold, Impact, Key, Operation, Repeat,
};
use crate::resource::{Approval, Window};
use crate::text::joined;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    Change,
    /// The step brings the resource itself into being.
    Create,
    /// The step creates a resource that was known to exist, and that somebody else has deleted.
    Recreate,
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
    /// This is the revision of a shared configuration that the step takes to the brokers.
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
    /// These are the earlier steps that it needs. `None` means all of them.
    pub needs: Option<Vec<Key>>,
    /// The edit does not spell out the harm, so the step waits for a token whatever the annotations say.
    pub needs_consent: bool,
    /// A person has asked for it to pass windows and waves.
    pub is_urgent: bool,
    /// It only takes access away, so it waits for nobody else's rollout.
    pub revokes: bool,
    /// It is a repair that can only be made with an edit that has not been rolled out, and is approved as that would be.
    pub carries_edit: bool,
    /// It takes guards off. This is the approval among them, or `Automatic` if there is none.
    pub removed_approval: Option<Approval>,
    /// The approval that the same edit takes off, and that still holds for it.
    pub outgoing: Approval,
    /// The guards of the cluster that the resource is in, which hold beside its own.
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
    /// The AWS API action.
    pub call: &'static str,
    pub changes: Vec<Change>,
    pub effects: Vec<Effect>,
    /// Why it comes where it does.
    pub because: Vec<String>,
    /// The planner gives those that follow from what it has read, and admission adds the rest.
    #[serde(flatten, serialize_with = "waits")]
    pub holds: Vec<Hold>,
    /// The thing in AWS, the call, the state that it starts from, and the content. The same from `plan` to `sync`.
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
    /// `thing` names what it is done to, such as by its ARN. With the call and the changes, that makes the key.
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

    /// Other changes for people to read, where those of the key would be a forecast, or rest on an optional read.
    pub fn showing(self, changes: Vec<Change>) -> Self {
        Self { changes, ..self }
    }

    pub fn approved_as(self, approval: Key) -> Self {
        Self { gating: Gating { approval, ..self.gating }, ..self }
    }

    /// Makes its approval depend on this too, so that a used token does not approve the same change again.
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

    /// Aims at this very step, for one whose changes are alike on several objects.
    pub fn aiming_at_itself(self) -> Self {
        Self { delivery: Delivery { aim: Some(self.key), ..self.delivery }, ..self }
    }

    /// Keeps the aim that the step has now, for one whose changes are about to be replaced for people to read.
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

    /// Makes it the step that takes guards off. It needs no other step, and no other needs it.
    pub fn removing_guards(mut self, approval: Approval) -> Self {
        (self.gating.removed_approval, self.gating.needs) = (Some(approval), Some(Vec::new()));
        self.with(Effect::REMOVES_GUARD)
    }

    pub fn revoking(mut self) -> Self {
        self.gating.revokes = true;
        self
    }

    /// Everything that an approver needs to know of it, on one line.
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

    /// Whether it counts under `--max-disruptions`. A topic's shorter retention loses data, and takes no broker down.
    pub fn takes_brokers_down(&self) -> bool {
        self.impact.needs_window() && !(self.impact == Impact::DataLoss && self.delivery.is_instant)
    }

    /// Whether it waits for earlier waves.
    pub fn follows_waves(&self) -> bool {
        self.impact.is_disruptive() && !self.gating.is_urgent
    }

    pub fn creating(self) -> Self {
        Self { kind: StepKind::Create, ..self }
    }

    pub fn delete_target(&self) -> Option<DeleteTarget> {
        self.delivery.action.as_ref()?.deletes()
    }

    /// The same each time that it has to be done again. `None` for a repair, which is made however often it is needed.
    pub fn aim(&self) -> Option<Key> {
        let values = || self.changes.iter().map(|change| (&change.field, &change.to)).collect::<Vec<_>>();
        // What a removal achieves lies in the value that goes.
        let removed = || self.changes.iter().filter(|change| change.to.is_null()).map(|change| &change.from);
        let usual = || Key::of((self.call, values(), removed().collect::<Vec<_>>()));
        self.delivery.aim.or(self.delivery.batch()).or_else(|| (self.impact != Impact::Repair).then(usual))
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

/// The title and the changes, on one line. A create has too many to list.
impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.changes.is_empty() || self.changes.len() > 4 {
            return f.write_str(&self.title);
        }
        write!(f, "{} ({})", self.title, joined(self.changes.iter().map(Change::in_short)))
    }
}

/// Steps that need each other in turn. A clone is a branch.
#[derive(Clone, Debug, Default)]
pub struct Chain(Vec<Key>);

impl Chain {
    /// The next step of this chain needs the other chain too.
    pub fn join(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// And this step, which keeps its own needs.
    pub fn add(&mut self, step: &Step) {
        self.0.push(step.key);
    }

    pub fn link(&mut self, mut step: Step) -> Step {
        step.gating.needs = Some(std::mem::replace(&mut self.0, vec![step.key]));
        step
    }
}
