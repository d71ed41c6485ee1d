//! Keeps writes safe when they go through AWS's topic API, because there is no route to the brokers.
//!
//! AWS's topic data is about a minute old and has no version. It does not tell a topic's own values from inherited
//! ones, and AWS does not say whether `UpdateTopic` keeps the configs that it is not sent. So:
//!
//! 1. Each write is noted in the ownership record. Until it has had time to show, no other manifest's plan is made.
//! 2. An update of the configs is noted in advance too, and waits until what others did before then must have shown.
//! 3. It sends the declared configs, and never a value that was read.
//! 4. It is refused if it would have to remove a config, or might drop one of somebody else's.

use brokerkeeper_core::admission;
use brokerkeeper_core::plan::{Estimate, Hold, Key, Refusal, Wait};
use brokerkeeper_core::resource::Goal;
use brokerkeeper_core::text::some_of;
use jiff::SignedDuration;

use super::config_steps::{Changes, Difference, Steps};
use super::configs::{self, DISABLE_POLICY};
use super::observation::Route;
use super::planner::Planner;
use crate::msk::contents::Gates;
use crate::msk::contents::record::{Entry, WriteByAws};

const STALE_FOR: SignedDuration = SignedDuration::from_secs(75);
/// After this, an update that was noted and not sent is noted again.
const NOTED_FOR: SignedDuration = SignedDuration::from_mins(10);

impl Planner<'_> {
    pub(super) fn is_by_aws(&self) -> bool {
        matches!(self.seen.route, Route::Aws(_))
    }

    fn aim(&self) -> String {
        let declared = (self.topic.partitions, configs::all_plain(&self.topic.configs));
        Key::of(Some(declared).filter(|_| self.context.goal == Goal::Present)).to_string()
    }

    /// Returns the age of the last write, and whether it was for the manifest as it stands.
    fn last_write(&self) -> Option<(SignedDuration, bool)> {
        let last = self.claim.entry()?.write_by_aws.as_ref()?;
        Some((self.context.now.duration_since(last.at), last.aim == self.aim()))
    }

    pub(super) fn with_write_by_aws(&self, entry: Entry) -> Entry {
        Entry { write_by_aws: Some(WriteByAws { aim: self.aim(), at: self.context.now }), ..entry }
    }

    /// Waits for the last write to show, since a quick revert would otherwise match the data from before it.
    pub(super) fn while_reads_are_stale(&self) -> Option<Wait> {
        let is_stale = self.is_by_aws() && self.last_write().is_some_and(|(age, is_same)| age < STALE_FOR && !is_same);
        is_stale.then(|| Wait::new("AWS's topic data, which is a minute old, to show the last write"))
    }

    pub(super) fn configs_for_aws(&self) -> Changes {
        let settable =
            configs::all_plain(&self.topic.configs).into_iter().filter(|(name, _)| self.now.lets_set(name, false));
        settable.map(|(name, value)| (name, Some(value))).collect()
    }

    fn check_is_safe(&self, difference: &Difference, why: &str) -> Result<(), Refusal> {
        if let Some((name, _)) = difference.changes.iter().find(|(_, value)| value.is_none()) {
            let inherited = difference.after.get(name).map(|value| format!(" {value}")).unwrap_or_default();
            let help = format!("Fix that. Or write the inherited value{inherited}, sync, and then remove the line.");
            return Err(Refusal::invalid(
                format!("spec.configs.{name}"),
                format!("Only the brokers can remove a config. {why}"),
                help,
            ));
        }
        let is_foreign = |(name, value): &(&String, &String)| {
            !value.is_empty() && !self.topic.configs.contains_key(*name) && self.now.lets_set(name, false)
                // Its default follows the version of Kafka, and the policy stays once tiering is off.
                && !["message.format.version", DISABLE_POLICY].contains(&name.as_str())
        };
        let foreign: Vec<_> =
            difference.own.iter().filter(is_foreign).map(|(name, value)| format!("{name}={value:.80}")).collect();
        if foreign.is_empty() {
            return Ok(());
        }
        let reason = format!(
            "The topic has {}, which the manifest does not declare, and AWS's UpdateTopic may drop. {why}",
            some_of(&foreign)
        );
        Err(Refusal::invalid("spec.configs", reason, "Fix that, or declare those configs too."))
    }

    /// Checks the config step and holds it until AWS's data is fresh. On this route, one step has every change.
    pub(super) fn prepare_for_aws(
        &self,
        difference: &Difference,
        entry: &Entry,
        steps: &mut Steps,
    ) -> Result<(), Refusal> {
        let (Route::Aws(why), Some(step)) = (&self.seen.route, steps.harmless.as_mut().or(steps.lossy.as_mut())) else {
            return Ok(());
        };
        self.check_is_safe(difference, why)?;
        let reason = "AWS's topic data, which is a minute old, to show what others have changed, since there is no route to the brokers".to_owned();
        let (header, host, context) = (&self.topic.header, &self.seen.host, self.context);
        step.gating.outer = Gates { header, host, context, is_urgent: false }.outer();
        step.gating.is_urgent = self.topic.urgency.is_unspent(entry.urgent.as_ref());
        match self.last_write().filter(|(age, is_same)| *is_same && *age < NOTED_FOR) {
            Some((age, _)) if age >= STALE_FOR => {}
            Some(_) => step.holds.push(Hold::Pending(reason)),
            // A note made now would be too old by the time that the step may go.
            None if admission::is_held_for_long(step, header, context) => step.holds.push(Hold::for_recovery(reason)),
            None => {
                let noted = self.with_write_by_aws(entry.clone());
                let note = self.claim.step("Note that the configs are to change", Vec::new(), Some(noted));
                step.estimate = Estimate { seconds: STALE_FOR.as_secs() as u32, ..step.estimate };
                step.holds.push(Hold::Pending(reason));
                step.also_needs([note.key]);
                steps.announcement = Some(note.independent());
            }
        }
        Ok(())
    }
}
