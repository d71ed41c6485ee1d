//! The state that the parts of the planner share while they make one plan.

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Chain, Change, Context, Hold, Impact, Key, Plan, Step};
use serde::Serialize;
use serde_json::Value;

use super::calls::Call;
use super::observation::{LastGood, Observation, Site};
use super::{Ec2Broker, tag};
use crate::mqtt::bundle::{Inputs, Pins};
use crate::mqtt::edits::Edits;

pub struct Planner<'a> {
    pub broker: &'a Ec2Broker,
    pub seen: &'a Observation,
    pub context: &'a Context<'a>,
    pub site: &'a Site,
    pub location: BrokerLocation,
    pub pins: Pins,
    pub inputs: Inputs,
    pub revision: String,
    /// What the wanted revision changes in the one that serves.
    pub edits: Edits,
    /// What is launched in place of that revision, which has failed or is held.
    pub fallback: Option<&'a LastGood>,
    /// The manifest is refused, so only the revision that served before may be launched.
    pub is_refused: bool,
    /// What the manifest declares, and the instance that it replaces. One approval covers all the steps of that.
    pub rollout_key: Key,
    pub plan: Plan,
    /// What a launch needs.
    pub groundwork: Chain,
    /// What clients need to reach a new instance.
    pub ingress: Chain,
    pub allocation: Chain,
    /// The steps for instances.
    pub rollout: Chain,
}

/// Names the broker in the keys of its steps.
#[derive(Clone, Copy)]
pub struct BrokerLocation(Key);

impl BrokerLocation {
    pub fn of(broker: &Ec2Broker, context: &Context) -> Self {
        Self(context.location(&broker.header, [&broker.machine.subnet]))
    }

    pub fn key(self, what: impl Serialize) -> Key {
        Key::of((self.0, what))
    }

    /// `what` goes into the key, and `shown` does not.
    pub fn step(self, title: &str, call: &'static str, impact: Impact, what: impl Serialize, shown: Change) -> Step {
        Step::new(title, call, impact, self.key(what), Vec::new()).showing(vec![shown])
    }

    /// Sets one of our own tags on the part with that `id`, which is `None` until it exists.
    pub fn note(self, title: &str, what: impl Serialize, id: Option<&str>, key: &str, value: &str) -> Step {
        let call = id.map(|id| Call::Tag { id: id.to_owned(), tags: Tags::from([(key.to_owned(), value.to_owned())]) });
        let shown = Change::new(format!("{}: {key}", id.unwrap_or("(new)")), Value::Null, value);
        self.step(title, "CreateTags", Impact::Tag, (key, what), shown).sending(call)
    }

    /// After this step, no launch up to that number is on trial.
    pub fn settle_launch(self, number: u64, seen: &Observation) -> Step {
        self.note(
            "Record the launch",
            number,
            seen.group().map(|group| group.id.as_str()),
            tag::LAUNCH,
            &number.to_string(),
        )
    }
}

pub fn pending(reason: Option<String>) -> Option<Hold> {
    reason.map(Hold::Pending)
}
