//! The steps that add the Express brokers, move the topics, and remove one set of brokers.

use brokerkeeper_core::plan::{
    Change, Cost, Effect, Estimate, Grouping, Hold, Impact, Key, Operation as Record, Repeat, Spread, Step,
};
use brokerkeeper_core::text::{count, some_of};
use jiff::SignedDuration;

use super::{Migration, arrival};
use crate::msk::cluster::model::calls::ExpressCall as Call;
use crate::msk::cluster::model::express::{Mixed, TopicMove};
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::observation::PastOperation;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::model::values::InstanceType;
use crate::msk::cluster::order::updates::Stage;
use crate::msk::cluster::plan::health::Gate;
use crate::msk::cluster::plan::{autoscaling, cost, moves};
use crate::msk::retry;
use crate::msk::state_tags::new_replicas;

const ADD: Estimate = Estimate::minutes(120);
/// AWS gives no rate for these moves, so this says only that they are long.
const MOVE: Estimate = Estimate::minutes(120);
const REMOVE: Estimate = Estimate::minutes(30);
/// AWS's topic calls may show the state before a move for this long.
const LAG: SignedDuration = SignedDuration::from_mins(2);
/// If so many moves complete within an hour and topics are still left, another would not help.
const MOST_MOVES: usize = 3;

const LATER_TOKEN: &str = "a token of its own, which plan prints only once every topic has moved";
const BILLS_TWICE: Effect =
    Effect::new("mixed-brokers", "until the last step, both sets of brokers are billed and AWS takes no other update");
const MOVES_TOPICS: Effect = Effect::new(
    "moves-partitions",
    "AWS copies every topic, which takes longer the more data it has; leaders change, and consumer groups rejoin",
);
const LIMITS_TIMESTAMPS: Effect = Effect::new(
    "limits-timestamps",
    "a moved topic rejects records whose timestamp is over a day off, unless its message.timestamp.before.max.ms or after.max.ms allows more",
);
const IS_FINAL: Effect = Effect::new(
    "removes-brokers",
    "the cluster can never have Standard brokers again; AWS advises watching it for a day or two first",
);

impl Migration<'_> {
    pub(super) fn mixed(&self) -> Settings {
        let instance_type = InstanceType::mixed(&self.standard.instance_type, self.express);
        Settings { instance_type, brokers: self.standard.brokers * 2, ..self.standard.clone() }
    }

    /// Counts the operations of migrations so far, so that a token for one migration approves no later one.
    pub(super) fn completed_operations(&self) -> usize {
        self.seen.operations.iter().filter(|past| past.has_completed && past.is_of_mixed_brokers()).count()
    }

    /// Returns whether brokerkeeper itself is moving partitions, or still has a throttle on.
    pub(super) fn is_moving(&self) -> bool {
        moves::has_moves(self.found) || new_replicas(&self.found.tags).next().is_some()
    }

    fn while_sick(&self) -> Option<Hold> {
        Gate { handling: &self.cluster.handling, seen: self.seen, start: self.standard }.while_sick()
    }

    fn after_failure(&self, step: Step, failed: Option<&Record>) -> Step {
        let earlier_failure =
            failed.map(|failed| retry::earlier_failure(failed, self.seen.retry(&self.cluster.header)));
        Step { earlier_failure, ..step }
    }

    fn set_type(&self, title: &str, prefix: &str, [from, to]: [&InstanceType; 2], is_next: bool) -> Step {
        let change = |prefix: &str| vec![Change::new(format!("{prefix}{}", fields::INSTANCE_TYPE), &*from.0, &*to.0)];
        let step = Step::new(title, "UpdateBrokerType", Impact::Restart, &self.found.arn, change(""));
        let is_since = |past: &&PastOperation| !(past.has_completed && past.is_of_mixed_brokers());
        let is_it =
            |past: &&PastOperation| past.failed_to_reach.as_ref().is_some_and(|tried| tried.instance_type == *to);
        let failed = self.seen.operations.iter().take_while(is_since).find(is_it);
        let call = self.seen.active().filter(|_| is_next).map(|cluster| Call::SetType(cluster, to.clone()));
        let step =
            Step { spread: Spread { revision: None, values: vec![Key::of((fields::INSTANCE_TYPE, &to.0))] }, ..step };
        let step = step.showing(change(prefix)).repeated(Repeat::Versioned).sending(call);
        self.after_failure(step, failed.map(|past| &past.record))
    }

    pub(super) fn add_brokers(&self, prefix: &str, is_next: bool, occasion: usize) -> Step {
        let types = [&self.standard.instance_type, &self.mixed().instance_type];
        let step = self.set_type("Add the Express brokers", prefix, types, is_next);
        let moving = (self.is_moving() && is_next)
            .then(|| Hold::for_recovery("its partition moves to end, and their throttle to be off"));
        let cost = Cost::between([], cost::items(&arrival(self.standard, self.express)));
        step.with(BILLS_TWICE).taking(ADD).costing(cost).approved_with(occasion).held(self.while_sick()).held(moving)
    }

    /// Returns the steps from mixed brokers to those of one type. Until the brokers are read, they are a forecast.
    pub(super) fn end(&self, prefix: &str, is_to_express: bool, occasion: usize) -> Vec<Stage> {
        let (state, mixed) = (self.seen.migration.mixed.value(), self.mixed());
        let running = state.and_then(|state| state.moves.first()).filter(|newest| newest.is_running());
        let left = state.map(|state| if is_to_express { &state.on_standard } else { &state.on_express });
        let is_empty = self.seen.migration.topics.value().is_some_and(|topics| topics.is_empty());
        let is_moved = left.map_or(is_empty, |left| left.is_empty() && running.is_none());
        let returns = state.map_or(0, |state| state.moves.iter().filter(|one| !one.is_to_express).count());

        // After one move of everything, what is left has been created since, and only has to catch up.
        let is_whole =
            |newest: &TopicMove| newest.is_to_express && newest.is_of_all && newest.record.state == "COMPLETE";
        let may_approve =
            is_to_express && state.is_some_and(|state| is_moved || state.moves.first().is_some_and(is_whole));

        let last = self.remove_brokers(prefix, is_to_express, state.is_some() && is_moved);
        let last = match is_to_express {
            false => last.approved_with(occasion),
            true if may_approve => last.approved_with((occasion, returns)).needing_consent(),
            // A token from an earlier plan must not approve it, since nobody has seen the topics on Express yet.
            true => last.approved_with("a forecast").held(Some(Hold::for_a_person(LATER_TOKEN))),
        };
        let is_unwanted = |one: &&TopicMove| one.is_to_express != is_to_express && one.record.state != "STOPPING";
        let mut steps = Vec::from_iter(running.filter(is_unwanted).map(|running| self.stop(running)));
        let moving = (!is_moved).then(|| self.move_topics(is_to_express, state).approved_with(occasion));
        steps.extend(moving.map(|step| if may_approve { step.approved_as(last.gating.approval) } else { step }));
        // The disks may have to grow for as long as the last step waits, so their autoscaling waits for the same things.
        let unscaling = autoscaling::left_out(self.cluster, self.found, self.seen).filter(|_| is_to_express);
        let like_last =
            |step| Step { impact: last.impact, gating: last.gating.clone(), holds: last.holds.clone(), ..step };
        let unscaling = unscaling.map(like_last);
        let after = if is_to_express { arrival(self.standard, self.express) } else { self.standard.clone() };
        let stages = steps.into_iter().chain(unscaling).map(|step| Stage::new(step, mixed.clone()));
        stages.chain([Stage::new(last, after)]).collect()
    }

    fn stop(&self, running: &TopicMove) -> Step {
        let (arn, reassignment) = (self.found.arn.clone(), running.record.arn.clone());
        let step =
            Step::new("Stop moving the topics", "StopTopicReassignment", Impact::Repair, &reassignment, Vec::new());
        step.sending(Some(Call::StopMove { arn, reassignment }))
    }

    fn move_topics(&self, is_to_express: bool, state: Option<&Mixed>) -> Step {
        let (title, to) = match is_to_express {
            true => ("Move the topics to the Express brokers", self.express),
            false => ("Move the topics back to the Standard brokers", &self.standard.instance_type),
        };
        let step = Step::new(title, "StartTopicReassignment", Impact::Restart, (&self.found.arn, &to.0), Vec::new());
        let mut step = step.with(MOVES_TOPICS).taking(MOVE);
        step.effects.extend(is_to_express.then_some(LIMITS_TIMESTAMPS));
        let Some(state) = state else {
            return step.held(self.seen.migration.mixed.hold("the topics' brokers to be read"));
        };

        // Each start is a batch, since a topic that is created meanwhile can land on the other brokers.
        let token = Key::of((step.key, state.moves.len()));
        let call = self.seen.active().map(|_| Call::MoveTopics { arn: self.found.arn.clone(), to: to.clone(), token });
        let added = self.seen.operations.iter().find(|past| past.has_completed && past.is_of_mixed_brokers());
        let is_of_this_migration =
            |one: &TopicMove| added.is_none_or(|added| one.record.started >= added.record.started);
        let same_way =
            state.moves.iter().take_while(|one| one.is_to_express == is_to_express && is_of_this_migration(one));
        let same_way = Vec::from_iter(same_way);
        let failed = same_way.first().map(|newest| &newest.record).filter(|record| record.error.is_some());
        let hold = self.after_earlier_moves(state, &same_way, is_to_express).or_else(|| self.while_sick());
        self.after_failure(step, failed).grouped(Grouping::Batch(token)).held(hold).sending(call)
    }

    fn after_earlier_moves(&self, state: &Mixed, same_way: &[&TopicMove], is_to_express: bool) -> Option<Hold> {
        let newest = state.moves.first()?;
        let is_within =
            |time: Option<jiff::Timestamp>, span| time.is_some_and(|time| self.context.now.duration_since(time) < span);
        let is_recent = |one: &&&TopicMove| {
            one.record.state == "COMPLETE" && is_within(one.record.started, SignedDuration::from_hours(1))
        };
        if newest.is_running() {
            let progress = format!("{} of {}", newest.moved_topics, count(newest.topics as usize, "topic"));
            Some(Hold::Pending(format!("AWS's reassignment to end (it is {}, at {progress})", newest.record.state)))
        } else if same_way.iter().take_while(is_recent).count() >= MOST_MOVES {
            let left = Vec::from_iter(if is_to_express { &state.on_standard } else { &state.on_express });
            Some(Hold::for_recovery(format!(
                "an hour to pass, since {MOST_MOVES} moves have left topics behind: {}",
                some_of(&left)
            )))
        } else {
            let may_lag =
                newest.record.state == "COMPLETE" && !same_way.is_empty() && is_within(newest.record.ended, LAG);
            may_lag.then(|| Hold::Pending("AWS to show where the topics are, which can take two minutes".to_owned()))
        }
    }

    fn remove_brokers(&self, prefix: &str, is_to_express: bool, is_next: bool) -> Step {
        let (mixed, express) = (self.mixed().instance_type, arrival(self.standard, self.express));
        let step = match is_to_express {
            true => (self.set_type("Remove the Standard brokers", prefix, [&mixed, self.express], is_next))
                .costing(Cost::between(cost::items(self.standard), []))
                .with(IS_FINAL)
                .irreversible(),
            false => {
                (self.set_type("Remove the Express brokers", prefix, [&mixed, &self.standard.instance_type], is_next))
                    .costing(Cost::between(cost::items(&express), []))
            }
        };
        step.taking(REMOVE).confirmed_after_lag(true).held(self.while_sick().filter(|_| is_next))
    }
}
