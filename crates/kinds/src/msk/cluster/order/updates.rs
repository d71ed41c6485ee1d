//! Turns the difference between two sets of settings into ordered steps, or into refusals if no order works.

use std::time::Duration;

use brokerkeeper_core::admission;
use brokerkeeper_core::plan::{Change, Context, Delivery, Grouping, Hold, Impact, Key, Repeat, Spread, Step};
use brokerkeeper_core::resource::Header;
use brokerkeeper_core::text::joined;
use jiff::Timestamp;

use super::rules::{self, Operation};
use super::search::{Move, Search, differing, operations_between};
use super::{cut_over, lockdown, preference};
use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::manifest::handling::Handling;
use crate::msk::cluster::model::calls::{Call, Update};
use crate::msk::cluster::model::fields::{self, Role};
use crate::msk::cluster::model::observation::{Active, Observation};
use crate::msk::cluster::model::settings::{Part, Settings};
use crate::msk::cluster::plan::health::Gate;
use crate::msk::cluster::plan::{contents, cost, effects, keys};
use crate::msk::configuration::Revision;
use crate::msk::retry;

const SHORTEST_COOLDOWN: Duration = Duration::from_hours(6);
/// AWS says only that a cooldown can last "over 24 hours". Up to this age, a rejected growth counts as cooldown.
const LONGEST_COOLDOWN: Duration = Duration::from_hours(72);
const COOLDOWN_RETRY: Duration = Duration::from_mins(30);

pub struct Updates<'a> {
    pub header: &'a Header,
    pub handling: &'a Handling,
    pub seen: &'a Observation,
    pub context: &'a Context<'a>,
    /// The location identifies the cluster while it has no ARN.
    pub location: Key,
    pub start: &'a Settings,
    pub target: &'a Settings,
    /// AWS may reject the target values of these parts.
    pub doubtful: &'a [Part],
}

pub struct Stage {
    pub step: Step,
    /// The step may turn off the method that clients use, so the SCRAM secrets must be attached first.
    pub needs_secrets: bool,
    pub lifts_partition_limit: bool,
    pub after: Settings,
}

impl Stage {
    /// Wraps a step that the ordering rules do not know.
    pub fn new(step: Step, after: Settings) -> Self {
        Self { step, needs_secrets: false, lifts_partition_limit: false, after }
    }
}

impl Updates<'_> {
    /// Returns the ordered steps. If no order works, it returns none and adds refusals to `findings`.
    pub fn steps(&self, findings: &mut Findings) -> Vec<Stage> {
        if self.start == self.target {
            return Vec::new();
        }
        let search = Search::new(self.target, &self.seen.knowledge, self.doubtful);
        self.refuse_the_impossible(&search, findings);
        if !findings.plan.refusals.is_empty() {
            return Vec::new();
        }
        // Whether a step is held depends on the step, so the search is run again until no more parts turn out held.
        let mut held: Vec<Part> = self.cooldown().map(|_| Part::Volume).into_iter().collect();
        while let Some(moves) = search.shortest(self.start, &held) {
            let (stages, known) = (self.stages(&search, &moves, findings.prefix), held.len());
            for (index, stage) in stages.iter().enumerate() {
                if admission::is_held_for_long(&stage.step, self.header, self.context) {
                    let parts: Vec<_> = differing(self.before(&moves, index), &stage.after)
                        .filter(|part| !held.contains(part))
                        .collect();
                    held.extend(parts);
                }
            }
            if held.len() == known {
                return stages;
            }
        }
        for (_, change) in fields::changes("", self.start, self.target) {
            findings.refuse(
                &change.field,
                format!(
                    "No order of AWS's operations makes this change ({}) together with the others.",
                    change.values()
                ),
                "Make the edit in smaller parts.",
            );
        }
        Vec::new()
    }

    fn refuse_the_impossible(&self, search: &Search, findings: &mut Findings) {
        let changes: Vec<_> = fields::changes(findings.prefix, self.start, self.target).collect();
        findings.plan.refusals.extend(
            changes.iter().filter(|(role, _)| *role == Role::Fixed).map(|(_, change)| cut_over::immutable(change)),
        );
        let edited = joined(changes.iter().map(|(_, change)| format!("{} ({})", change.field, change.values())));
        let broken = rules::broken(Some(self.start), self.target, &self.seen.knowledge)
            .map(|invariant| (invariant.field, invariant.text));
        for (field, text) in broken.chain(search.dead_ends(self.start)) {
            findings.refuse(
                field,
                format!("{text}."),
                format!("Give this field a value that meets the rule, or revert the edit to {edited}."),
            );
        }
        let (from, to) = (&self.start.kafka_version, &self.target.kafka_version);
        if !search.can_upgrade_from(from) {
            let offered = self.seen.knowledge.upgrades.get(from).filter(|targets| !targets.is_empty());
            let help = offered.map_or_else(
                || format!("Write {from}."),
                |targets| format!("From {from} it offers {}.", joined(targets)),
            );
            findings.refuse(
                fields::KAFKA_VERSION,
                format!("AWS offers no upgrade from {from} to {to}, in one hop or in several."),
                help,
            );
        }
    }

    fn before<'m>(&'m self, moves: &'m [Move], index: usize) -> &'m Settings {
        index.checked_sub(1).map_or(self.start, |previous| &moves[previous].after)
    }

    fn stages(&self, search: &Search, moves: &[Move], prefix: &str) -> Vec<Stage> {
        let mut history = self.seen.history.clone();
        let stage = |(index, Move { rule, after }): (usize, &Move)| {
            let step = self.step(search, moves, index, prefix);
            // The approval counts past operations of the same kinds, so a used token cannot approve a repeat.
            let operations: Vec<_> = operations_between(self.before(moves, index), after).collect();
            let times: Vec<_> =
                operations.iter().map(|this| history.iter().filter(|past| *past == this).count()).collect();
            history.extend(operations);
            let transition = search.transition(self.before(moves, index), after);
            Stage {
                step: step.approved_with(times),
                needs_secrets: rule.operation == Operation::Security || transition.starts_to_require_acls(),
                lifts_partition_limit: transition.lifts_partition_limit(),
                after: after.clone(),
            }
        };
        moves.iter().enumerate().map(stage).collect()
    }

    fn step(&self, search: &Search, moves: &[Move], index: usize, prefix: &str) -> Step {
        let (Move { rule, after }, before) = (&moves[index], self.before(moves, index));
        let grows = Part::Volume.differs(before, after);
        let update = Update { operation: rule.operation, before: before.clone(), after: after.clone() };
        // Connectivity can follow a create, and its key must not change when the ARN becomes known.
        let arn =
            self.seen.cluster.as_ref().map(|found| &found.arn).filter(|_| rule.operation != Operation::Connectivity);
        let thing = arn.map_or(self.location, Key::of);
        let transition = search.transition(before, after);
        let (impact, effect) = effects::of_operation(rule.operation, transition);
        let effect =
            effect.filter(|_| rule.operation != Operation::AddBrokers || !self.handling.moves(self.start, self.target));
        let gate = Gate { handling: self.handling, seen: self.seen, start: self.start };
        let failure = self.seen.failure_of(self.start, transition);
        let content = keys::content(before, after, self.seen);
        let parts = match rule.operation {
            Operation::Volumes => content.iter().map(|change| Key::of((thing, change))).collect(),
            // A first configuration can follow the create, so a saved plan has to know it without the ARN.
            Operation::Configuration if before.configuration.is_none() => vec![Key::of((self.location, &content))],
            _ => Vec::new(),
        };
        // A cluster's only referents are its configurations, and an upgrade may be meant to go with an edit of those.
        let mut configurations = self.context.standings.referents.keys();
        let is_final_restart = impact == Impact::Restart && transition.is_irreversible();
        let refused = configurations.find_map(|id| self.context.wait_while_refused(id)).filter(|_| is_final_restart);
        let revision = after.configuration.as_ref().filter(|_| Part::Configuration.differs(before, after));
        let step = Step {
            spread: Spread {
                revision: revision.map(Revision::key),
                values: if impact.is_disruptive() { keys::values(&content) } else { Vec::new() },
            },
            effects: effect.into_iter().chain(gate.effects(rule.operation, transition, impact)).collect(),
            holds: gate.holds(rule.operation, transition, impact),
            because: self.reasons(search, moves, index),
            estimate: self.seen.estimate(rule.operation, transition),
            cost: cost::of_update(before, after),
            earlier_failure: failure.map(|failed| retry::earlier_failure(failed, self.seen.retry(self.header))),
            delivery: Delivery {
                grouping: Grouping::Parts(parts),
                repeat: Repeat::Versioned,
                may_be_deferred: grows && self.cooled_until(LONGEST_COOLDOWN).is_some(),
                // A layout is kept for a while, and a topic may have landed on a broker since.
                confirm_after_lag: (self.seen.layout.value().is_some()
                    && (transition.shrinks() || after.brokers < before.brokers))
                    || lockdown::may_precede_its_users(transition, self.context),
                ..Delivery::default()
            },
            ..Step::new(rule.title_of(transition), update.call(), impact, thing, content)
        };
        // Only the first step can be sent: the others need the version that AWS will report then.
        let active: Option<Active> = self.seen.active().filter(|_| index == 0);
        let step = if transition.is_irreversible() { step.irreversible() } else { step };
        let doubt = self.doubtful.iter().any(|part| transition.changes(*part)).then_some(effects::IS_DOUBTFUL);
        let step = contents::note_losses(step, [before, after], self.seen, self.header, self.context);
        (effects::of_values(transition).chain(doubt).fold(step, Step::with))
            .showing(self.changes(prefix, before, after))
            .held(self.cooldown().filter(|_| grows))
            .held(refused)
            .held(lockdown::hold(transition, self.header, self.context))
            .held(self.seen.followed_hold(self.context).filter(|_| Part::Configuration.differs(before, after)))
            .sending(active.map(|cluster| Call::Update(cluster, Box::new(update))))
    }

    /// Lists the changed fields, and attaches a diff of the properties to the last `configurationInfo` field.
    fn changes(&self, prefix: &str, before: &Settings, after: &Settings) -> Vec<Change> {
        let mut changes: Vec<_> = fields::changes(prefix, before, after).map(|(_, change)| change).collect();
        let [from, to] = [before, after].map(|cluster| self.seen.properties(cluster.configuration.as_ref()?));
        let named = changes.iter_mut().rfind(|change| change.field.contains("configurationInfo."));
        if let Some((change, to)) = named.zip(to) {
            change.lines = to.lines_changed_from(from);
        }
        changes
    }

    /// Explains a step's place, by trying it before each earlier step and naming the last that it could not pass.
    fn reasons(&self, search: &Search, moves: &[Move], index: usize) -> Vec<String> {
        let Move { rule, after } = &moves[index];
        let (mut seen, mut reasons) = (Vec::new(), Vec::new());
        for earlier in (0..index).rev() {
            let before = self.before(moves, earlier);
            let mut sooner = before.clone();
            differing(self.before(moves, index), after).for_each(|part| part.copy(&mut sooner, after));
            let step = search.transition(self.before(moves, index), after);
            let passed = search.transition(before, &moves[earlier].after);
            let preferred = preference::reason(passed, rule.operation, step, self.doubtful);
            for text in rule.obstacles(search.transition(before, &sooner)).map(|(_, text)| text).chain(preferred) {
                if !seen.contains(&text) {
                    seen.push(text);
                    reasons.push(format!("After \"{}\": {text}.", moves[earlier].rule.title_of(passed)));
                }
            }
        }
        if reasons.is_empty() && index > 0 {
            reasons.push("It could go in any order, but AWS runs one operation at a time.".to_owned());
        }
        reasons
    }

    fn cooled_until(&self, span: Duration) -> Option<Timestamp> {
        self.seen.storage_grown_at?.checked_add(span).ok().filter(|end| *end > self.context.now)
    }

    fn cooldown(&self) -> Option<Hold> {
        let reason = "the storage cooldown";
        match self.cooled_until(SHORTEST_COOLDOWN) {
            Some(until) => Some(Hold::Cooldown { reason: reason.to_owned(), until }),
            None => self.context.deferral?.hold(reason, COOLDOWN_RETRY, self.context.now),
        }
    }
}
