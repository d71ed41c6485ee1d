//! The state that the parts of the planner share while they make one plan.

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Chain, Change, Context, Hold, Impact, Key, Plan, Refusal, Step};
use serde::Serialize;

use super::calls::Call;
use super::inventory::Group;
use super::observation::{LastGood, Observation, Site};
use super::{Ec2Broker, tag};
use crate::mqtt::bundle::{Inputs, Pins};
use crate::mqtt::edits::Edits;
use crate::mqtt::reloading::Wanted;

pub struct Planner<'a> {
    pub broker: &'a Ec2Broker,
    pub seen: &'a Observation,
    pub context: &'a Context<'a>,
    pub site: &'a Site,
    pub location: BrokerLocation,
    pub pins: Pins,
    /// The inputs that name the wanted revision.
    pub inputs: Inputs,
    pub revision: String,
    /// The name that the manifest's revision has if its credentials are part of it, as they are up to format 2.
    pub whole_revision: String,
    pub wanted: Wanted,
    /// The reason that a running broker does not enforce the stored credentials, if it has failed to.
    pub reload_failure: Option<Refusal>,
    /// The steps that update the credentials of the revisions that serve.
    pub reloading: Chain,
    /// The steps after which the broker enforces the manifest's credentials, or `None` if this plan does not get there.
    pub enforcing: Option<Chain>,
    /// The differences between the serving revision and the wanted one.
    pub edits: Edits,
    /// The last good revision, if it is to be launched because the wanted one has failed, is held or is refused.
    pub fallback: Option<&'a LastGood>,
    /// The manifest is refused, so only the revision that served before may be launched.
    pub is_refused: bool,
    /// Hashes the manifest and the instance that is replaced, so that one approval covers the whole rollout.
    pub rollout_key: Key,
    pub plan: Plan,
    /// The steps that must precede a launch.
    pub groundwork: Chain,
    /// The steps that let clients reach a new instance.
    pub ingress: Chain,
    pub allocation: Chain,
    /// The steps that launch, check, hand over and terminate instances.
    pub rollout: Chain,
}

impl Planner<'_> {
    /// Returns whether the manifest declares this revision, under either of its names.
    pub fn is_declared(&self, revision: &str) -> bool {
        revision == self.revision || revision == self.whole_revision
    }

    /// Returns whether the wanted revision reloads its credentials. One that an earlier release launched does not.
    pub fn reloads(&self) -> bool {
        self.revision != self.whole_revision
    }
}

/// Identifies the broker in the keys of its steps.
#[derive(Clone, Copy)]
pub struct BrokerLocation(Key);

impl BrokerLocation {
    pub fn of(broker: &Ec2Broker, context: &Context) -> Self {
        Self(context.location(&broker.header, [&broker.machine.subnet]))
    }

    pub fn key(self, what: impl Serialize) -> Key {
        Key::of((self.0, what))
    }

    /// Builds a step whose key depends on `what`. `shown` is only displayed, so it may hold ids that are not known yet.
    pub fn step(self, title: &str, call: &'static str, impact: Impact, what: impl Serialize, shown: Change) -> Step {
        Step::new(title, call, impact, self.key(what), Vec::new()).showing(vec![shown])
    }

    /// Builds a step that sets one of our state tags on a resource. `id` is `None` until that resource exists.
    pub fn note(self, title: &str, what: impl Serialize, id: Option<&str>, key: &str, value: &str) -> Step {
        let call = id.map(|id| Call::Tag { id: id.to_owned(), tags: Tags::from([(key.to_owned(), value.to_owned())]) });
        let shown = Change::setting(format!("{}: {key}", id.unwrap_or("(new)")), value);
        self.step(title, "CreateTags", Impact::Tag, (key, what), shown).sending(call)
    }

    /// Builds the step that marks all launches up to `number` as settled, so that none of them is still on trial.
    pub fn settle_launch(self, number: u64, seen: &Observation) -> Step {
        let group = seen.group().map(|group| group.id.as_str());
        self.note("Record the launch", number, group, tag::LAUNCH, &number.to_string())
    }
}

/// Returns the step that removes one of our state tags from the security group, if the group has it.
pub fn remove_tag(title: &str, group: &Group, key: &str) -> Option<Step> {
    let changes = vec![Change::removing(key, group.tags.get(key)?.as_str())];
    let call = Call::Untag { id: group.id.clone(), keys: vec![key.to_owned()] };
    Some(Step::new(title, "DeleteTags", Impact::Tag, &group.id, changes).sending(Some(call)))
}

pub fn pending(reason: Option<String>) -> Option<Hold> {
    reason.map(Hold::Pending)
}
