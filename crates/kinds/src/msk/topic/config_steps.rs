//! Plans the steps from the configs that a topic has to those that it should have.
//!
//! A declared config is set on the topic itself, even where it inherits the same value. One that the record says we
//! set, and that is no longer declared, is removed. No other is touched.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::plan::{Change, Effect, Impact, Refusal, Step};

use super::calls::Write;
use super::configs::{self, Configs, DISABLE_POLICY, MIN_IN_SYNC, POLICY, TIERED};
use super::observation::Observed;
use super::planner::Planner;
use super::rules::Outcome;
use crate::msk::contents::record::Entry;

const DELETES_RECORDS: Effect = Effect::new("data-loss", "records that are kept now may be deleted within minutes");
const INHERITS: Effect =
    Effect::new("inherits-retention", "values that the manifest does not declare would decide what is kept");
const ERASES_TIER: Effect = Effect::new("data-loss", "all of its records in tiered storage are erased");

/// `None` removes the config.
pub type Changes = BTreeMap<String, Option<String>>;

pub(super) struct Difference {
    /// The topic sets these values itself, as far as that is known.
    pub own: Configs,
    pub changes: Changes,
    /// `before` and `after` both include the inherited values.
    pub before: Configs,
    pub after: Configs,
    /// A name is recorded only once we have set it, so reverting a held edit removes nobody else's config.
    pub names_on_record: BTreeSet<String>,
}

/// The config steps. Changes that lose data get their own step, so that its hold delays nothing else.
#[derive(Default)]
pub(super) struct Steps {
    pub announcement: Option<Step>,
    pub harmless: Option<Step>,
    pub lossy: Option<Step>,
}

fn applied(own: &Configs, changes: &Changes) -> Configs {
    let kept = own.clone().into_iter().filter(|(name, _)| !changes.contains_key(name));
    kept.chain(changes.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)))).collect()
}

impl Difference {
    pub fn of(planner: &Planner, found: &Observed) -> Self {
        let (inherited, is_by_aws) = (&planner.now.inherited, planner.is_by_aws());
        let (declared, shown) = (configs::all_plain(&planner.topic.configs), configs::all_plain(&found.configs));
        // What a former owner has set is somebody else's.
        let is_own_entry = |entry: &&Entry| entry.owner.as_deref() == Some(planner.context.owner);
        let entry = planner.claim.entry().filter(is_own_entry).filter(|_| !planner.topic.header.read_only);
        let recorded = entry.map(|entry| &entry.configs);
        let before = configs::laid_over(inherited, &shown);
        let mut own = shown;
        if is_by_aws {
            // What equals the inherited value counts as the topic's own only if we have set it, or take the topic as it is.
            let is_ours =
                |name: &String| declared.contains_key(name) && recorded.is_none_or(|names| names.contains(name));
            own.retain(|name, value| inherited.get(name) != Some(value) || is_ours(name));
        }
        let is_settled = |name: &String, value: &String| {
            let cannot_be_set = planner.topic.header.read_only || !planner.now.lets_set(name, false);
            own.get(name) == Some(value) || (cannot_be_set && before.get(name) == Some(value))
        };
        let set = declared.iter().filter(|(name, value)| !is_settled(name, value));
        let still_set = || recorded.into_iter().flatten().filter(|name| own.contains_key(*name));
        let is_removed = |name: &&String| {
            !declared.contains_key(*name)
                && (planner.now.lets_set(name, false) || own.get(*name) != inherited.get(*name))
        };
        let mut changes: Changes = set.map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
        changes.extend(still_set().filter(is_removed).map(|name| (name.clone(), None)));
        let matching = declared.iter().filter(|(name, value)| own.get(*name) == Some(value)).map(|(name, _)| name);
        let pending = still_set().filter(|name| changes.contains_key(*name));
        // AWS cannot show that the topic still sets such a value itself, so it is removed once there is a route.
        let unseen = recorded.into_iter().flatten().filter(|name| is_by_aws && !own.contains_key(*name));
        let names_on_record = matching.chain(pending).chain(unseen).cloned().collect();
        let after = configs::laid_over(inherited, &applied(&own, &changes));
        Self { own, changes, before, after, names_on_record }
    }

    pub fn own_afterwards(&self) -> Configs {
        applied(&self.own, &self.changes)
    }

    /// Returns the values that would delete records and are not in the manifest, being inherited or somebody else's.
    fn hidden_losses(&self, losses: &[&str], declared: &Configs) -> Vec<String> {
        let is_removed = |name: &&str| self.changes.get(*name) == Some(&None);
        // A compacted topic ignores its retention, until its policy has it delete.
        let starts_to_delete =
            losses.contains(&POLICY) && self.before.get(POLICY).is_some_and(|policy| !policy.contains("delete"));
        let starts_to_apply = |name: &&str| {
            starts_to_delete && !declared.contains_key(*name) && configs::number(&self.after, name) >= Some(0)
        };
        let mut names: BTreeSet<_> = losses.iter().copied().filter(is_removed).collect();
        names.extend(["retention.ms", "retention.bytes"].into_iter().filter(starts_to_apply));
        names.into_iter().map(|name| format!("{name}={}", self.after.get(name).map_or("", String::as_str))).collect()
    }

    fn shown(&self, name: &str, to: Option<&String>) -> Change {
        let (from, field) = (self.before.get(name), format!("spec.configs.{name}"));
        let as_inherited = |value: Option<&String>| value.map(|value| format!("{value} (inherited)"));
        match to {
            None => Change::new(field, from.cloned(), as_inherited(self.after.get(name))),
            Some(to) if from == Some(to) => Change::new(field, as_inherited(from), to.as_str()),
            Some(to) => Change::new(field, from.cloned(), to.as_str()),
        }
    }

    /// Returns whether Kafka would take the harmless changes while the others wait.
    fn can_go_alone(&self, planner: &Planner, found: &Observed, harmless: &Changes) -> bool {
        let changed = harmless.keys().map(String::as_str).filter(|name| *name != MIN_IN_SYNC).collect();
        let (profile, own, factor) = (&planner.now, &applied(&self.own, harmless), found.factors[0]);
        let outcome =
            Outcome { profile, own, changed, is_new: false, factor, has_new_factor: false, new_partitions: 0 };
        outcome.conflicts().is_empty()
            && configs::losses(&self.before, &configs::laid_over(&profile.inherited, own)).is_empty()
    }

    pub fn steps(&self, planner: &Planner, found: &Observed, entry: &Entry) -> Result<Steps, Refusal> {
        if self.changes.is_empty() {
            return Ok(Steps::default());
        }
        let is_tiered = [&self.before, &self.after].map(configs::is_tiered);
        if is_tiered == [false, true] && self.own.get(DISABLE_POLICY).is_some_and(|policy| policy == "Delete") {
            let reason = "MSK does not turn tiering on again for a topic that has had it turned off.";
            return Err(Refusal::invalid(format!("spec.configs.{TIERED}"), reason, "Remove it, or make a new topic."));
        }
        let losses = configs::losses(&self.before, &self.after);
        let (mut lossy, mut harmless): (Changes, Changes) =
            self.changes.clone().into_iter().partition(|(name, _)| losses.contains(&name.as_str()));
        let is_by_aws = planner.is_by_aws();
        // A longer retention that goes with a shorter one, say, may be valid only together with it.
        if !lossy.is_empty()
            && (is_by_aws || is_tiered == [true, false] || !self.can_go_alone(planner, found, &harmless))
        {
            lossy.append(&mut harmless);
        }
        let step = |title: &str, impact: Impact, mut changes: Changes| {
            let shown = changes.iter().map(|(name, to)| self.shown(name, to.as_ref())).collect();
            let (mut during, is_due) = (entry.clone(), !changes.is_empty());
            during.configs.extend(changes.keys().cloned());
            let mut afterwards = during.clone();
            afterwards.configs.retain(|name| changes.get(name) != Some(&None));
            if is_by_aws {
                changes = planner.configs_for_aws();
            }
            if impact == Impact::DataLoss && is_tiered == [true, false] {
                changes.extend(
                    [(TIERED, "false"), (DISABLE_POLICY, "Delete")]
                        .map(|(name, value)| (name.to_owned(), Some(value.to_owned()))),
                );
            }
            let call = planner.call(Write::Configure(changes), Some(during), Some(afterwards));
            is_due.then(|| planner.step(title, "UpdateTopic", impact, shown).sending(call).independent())
        };
        let lossy = step("Keep fewer records", Impact::DataLoss, lossy).map(|step| {
            let step = step.with(if losses.contains(&TIERED) { ERASES_TIER } else { DELETES_RECORDS }).irreversible();
            let hidden = self.hidden_losses(&losses, &planner.topic.configs);
            if hidden.is_empty() { step } else { step.with(Effect { of: hidden, ..INHERITS }).needing_consent() }
        });
        let mut steps =
            Steps { announcement: None, harmless: step("Change the configs", Impact::None, harmless), lossy };
        if is_by_aws {
            planner.prepare_for_aws(self, entry, &mut steps)?;
        }
        Ok(steps)
    }
}
