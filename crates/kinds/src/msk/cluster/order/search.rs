//! Finds the shortest sequence of operations that the rules allow: A* over a cluster's settings.
//!
//! Each move takes some parts toward their target and never away from it, so the search is finite.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashSet};

use super::rules::{Operation, RULES, Rule, Transition};
use super::{lockdown, migration, preference};
use crate::msk::cluster::model::knowledge::Knowledge;
use crate::msk::cluster::model::settings::{Part, Settings};
use crate::msk::cluster::model::values::{ClientBroker, KafkaVersion};

const MOST_STATES: usize = 20_000;

#[derive(Clone)]
pub struct Move {
    pub rule: &'static Rule,
    pub after: Settings,
}

pub struct Search<'a> {
    target: &'a Settings,
    knowledge: &'a Knowledge,
    /// AWS may reject the target values of these parts.
    doubtful: &'a [Part],
    /// Maps each version to the number of upgrades from it to the target version.
    hops: BTreeMap<&'a KafkaVersion, usize>,
}

struct Node {
    parent: Option<(usize, &'static Rule)>,
    settings: Settings,
    /// The path to this node has a held step, so every later step waits too.
    is_blocked: bool,
    /// Counts the parts that have no hold of their own, but come at or after a held step.
    postponed: usize,
}

impl<'a> Search<'a> {
    pub fn new(target: &'a Settings, knowledge: &'a Knowledge, doubtful: &'a [Part]) -> Self {
        let mut hops = BTreeMap::from([(&target.kafka_version, 0)]);
        for distance in 1..=knowledge.upgrades.len() {
            let reaches =
                |targets: &BTreeSet<KafkaVersion>| targets.iter().any(|next| hops.get(next) == Some(&(distance - 1)));
            let unplaced = knowledge.upgrades.iter().filter(|(source, _)| !hops.contains_key(source));
            let sources: Vec<_> = unplaced.filter(|(_, targets)| reaches(targets)).map(|(source, _)| source).collect();
            hops.extend(sources.into_iter().map(|source| (source, distance)));
        }
        Self { target, knowledge, doubtful, hops }
    }

    pub fn can_upgrade_from(&self, version: &KafkaVersion) -> bool {
        self.hops.contains_key(version)
    }

    pub fn transition<'b>(&'b self, before: &'b Settings, after: &'b Settings) -> Transition<'b> {
        Transition { before, after, target: self.target, knowledge: self.knowledge }
    }

    /// Returns the best order. The `held` parts cannot change now, so they follow all that does not depend on them.
    pub fn shortest(&self, start: &Settings, held: &[Part]) -> Option<Vec<Move>> {
        // A very large edit can have too many states for the best order to be found. A good one is then enough.
        let weighed = |held| self.best(start, held, |step| preference::risk(step, self.doubtful));
        weighed(held).or_else(|| (!held.is_empty()).then(|| weighed(&[]))?).or_else(|| self.best(start, &[], |_| 0))
    }

    /// Minimises risk, then postponed parts, then steps, and breaks ties by the order of the rules. So the
    /// rest of a plan is also the plan from wherever its first step leads.
    fn best(&self, start: &Settings, held: &[Part], risk_of: impl Fn(Transition) -> usize) -> Option<Vec<Move>> {
        let mut nodes = vec![Node { parent: None, settings: start.clone(), is_blocked: false, postponed: 0 }];
        let mut open = BinaryHeap::from([Reverse((0, 0, 0, Vec::new(), 0))]);
        let mut closed = HashSet::new();
        while let Some(Reverse((risk, _, _, choices, index))) = open.pop().filter(|_| closed.len() < MOST_STATES) {
            let Node { settings: before, is_blocked, postponed, .. } = &nodes[index];
            let (before, was_blocked, postponed) = (before.clone(), *is_blocked, *postponed);
            if before == *self.target {
                return Some(path_to(&nodes, index));
            }
            if !closed.insert((before.clone(), was_blocked)) {
                continue;
            }
            for (choice, Move { rule, after }) in self.moves(&before).into_iter().enumerate() {
                let (changed, free) = (differing(&before, &after).count(), free_parts(&before, &after, held));
                let is_blocked = was_blocked || free < changed;
                let postponed = postponed + if is_blocked { free } else { 0 };
                let still_to_postpone = if is_blocked { free_parts(&after, self.target, held) } else { 0 };
                let choices = [choices.as_slice(), &[choice]].concat();
                open.push(Reverse((
                    risk + risk_of(self.transition(&before, &after)),
                    postponed + still_to_postpone,
                    choices.len() + self.fewest_steps(&after),
                    choices,
                    nodes.len(),
                )));
                nodes.push(Node { parent: Some((index, rule)), settings: after, is_blocked, postponed });
            }
        }
        None
    }

    /// Returns the moves that the rules allow, the preferred one first.
    fn moves(&self, before: &Settings) -> Vec<Move> {
        let candidates = |rule| self.candidates(rule, before).into_iter().map(move |after| Move { rule, after });
        let mut moves: Vec<Move> = RULES.iter().flat_map(candidates).collect();
        moves.retain(|step| step.rule.obstacles(self.transition(before, &step.after)).next().is_none());
        moves.sort_by_key(|step| preference::turn(step.rule.operation, self.transition(before, &step.after)));
        moves
    }

    fn candidates(&self, rule: &Rule, before: &Settings) -> Vec<Settings> {
        let parts: Vec<Part> = rule.changes.iter().copied().filter(|part| part.differs(before, self.target)).collect();
        match rule.operation {
            _ if parts.is_empty() || !applies(rule, before, self.target) => Vec::new(),
            Operation::KafkaVersion => self.upgrades(before),
            Operation::RemoveBrokers => vec![Settings {
                brokers: before.brokers.saturating_sub(before.zones()).max(self.target.brokers),
                ..before.clone()
            }],
            // Authentication needs TLS, and clients with no login yet need plaintext, so both listeners stay on.
            Operation::Security if self.knowledge.has_users && lockdown::needs_both_listeners(before, self.target) => {
                vec![Settings {
                    client_broker: ClientBroker::TlsPlaintext,
                    authentication: self.target.authentication,
                    authorities: self.target.authorities.clone(),
                    ..before.clone()
                }]
            }
            _ => (1..1_u32 << parts.len())
                .rev()
                .map(|subset| {
                    let mut after = before.clone();
                    for (bit, part) in parts.iter().rev().enumerate() {
                        if subset & (1 << bit) != 0 {
                            part.copy(&mut after, self.target);
                        }
                    }
                    after
                })
                .collect(),
        }
    }

    /// Lists upgrades, the longest first. Only one to the target version takes the configuration, which may need it.
    fn upgrades(&self, before: &Settings) -> Vec<Settings> {
        let offered = self.knowledge.upgrades.get(&before.kafka_version).into_iter().flatten();
        let mut versions: Vec<_> = offered.filter(|next| self.can_upgrade_from(next)).collect();
        versions.sort_by_key(|version| Reverse(version.numbers()));
        let mut upgrades: Vec<_> =
            versions.into_iter().map(|version| Settings { kafka_version: version.clone(), ..before.clone() }).collect();
        if Part::Configuration.differs(before, self.target) {
            let mut with_configuration = before.clone();
            Part::KafkaVersion.copy(&mut with_configuration, self.target);
            Part::Configuration.copy(&mut with_configuration, self.target);
            upgrades.insert(0, with_configuration);
        }
        upgrades
    }

    /// Estimates the steps that are left. A* needs this never to be an overestimate.
    fn fewest_steps(&self, from: &Settings) -> usize {
        let steps = |rule: &Rule| match rule.operation {
            Operation::KafkaVersion => self.hops.get(&from.kafka_version).copied().unwrap_or(1),
            Operation::Configuration if Part::KafkaVersion.differs(from, self.target) => 0,
            Operation::RemoveBrokers => (from.brokers - self.target.brokers).div_ceil(from.zones().max(1)) as usize,
            _ => 1,
        };
        RULES.iter().filter(|rule| applies(rule, from, self.target)).map(steps).sum()
    }

    /// Returns the conditions that would forbid each rule's last step, even with everything else done.
    pub fn dead_ends(&self, start: &Settings) -> Vec<(&'static str, &'static str)> {
        let migrates = migration::is_between(&start.kafka_version, &self.target.kafka_version);
        let is_never_met = |holds: fn(&Settings, &Knowledge) -> bool| {
            migrates && !holds(start, self.knowledge) && !holds(self.target, self.knowledge)
        };
        let unmet = migration::PREREQUISITES.iter().filter(|rule| is_never_met(rule.holds));
        let mut found: Vec<_> = unmet.map(|rule| (rule.field, rule.text)).collect();
        let is_on_the_way =
            |rule: &Rule| [Operation::KafkaVersion, Operation::ZookeeperAccess].contains(&rule.operation);
        for rule in RULES.iter().filter(|rule| !is_on_the_way(rule) && applies(rule, start, self.target)) {
            let mut before = self.target.clone();
            rule.changes.iter().for_each(|part| part.copy(&mut before, start));
            if rule.operation == Operation::RemoveBrokers {
                before.brokers = self.target.brokers + start.zones();
            }
            let unmet = rule.needs.iter().filter(|need| !(need.holds)(self.transition(&before, self.target)));
            found.extend(unmet.map(|need| (need.field, need.text)));
        }
        found
    }
}

/// Counts the parts that differ and are not held.
fn free_parts(from: &Settings, to: &Settings, held: &[Part]) -> usize {
    differing(from, to).filter(|part| !held.contains(part)).count()
}

/// Returns the operations whose parts differ. Two are listed even where one call makes both changes.
pub fn operations_between<'a>(from: &'a Settings, to: &'a Settings) -> impl Iterator<Item = Operation> + 'a {
    RULES.iter().filter(|rule| applies(rule, from, to)).map(|rule| rule.operation)
}

fn applies(rule: &Rule, from: &Settings, to: &Settings) -> bool {
    match rule.operation {
        Operation::AddBrokers => from.brokers < to.brokers,
        Operation::RemoveBrokers => from.brokers > to.brokers,
        Operation::KafkaVersion => Part::KafkaVersion.differs(from, to),
        _ => rule.changes.iter().any(|part| part.differs(from, to)),
    }
}

pub fn differing<'a>(a: &'a Settings, b: &'a Settings) -> impl Iterator<Item = Part> + 'a {
    Part::ALL.iter().copied().filter(|part| part.differs(a, b))
}

fn path_to(nodes: &[Node], mut index: usize) -> Vec<Move> {
    let mut moves = Vec::new();
    while let Some((parent, rule)) = nodes[index].parent {
        moves.push(Move { rule, after: nodes[index].settings.clone() });
        index = parent;
    }
    moves.reverse();
    moves
}
