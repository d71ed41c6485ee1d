//! The step that launches an instance of the wanted revision.

use brokerkeeper_core::plan::{Change, Cost, Effect, Estimate, Impact, Item, Step};
use brokerkeeper_core::text::joined;
use serde_json::Value;

use super::calls::{Call, NewInstance};
use super::handover::OUTAGE;
use super::inventory::Instance;
use super::plan::Planner;
use super::tag;
use super::user_data::{self, Launch, Payload};
use crate::mqtt::RECONNECT;
use crate::mqtt::bundle::in_words;

const LAUNCH_AND_CHECK: Estimate = Estimate::minutes(5);
const FRESH_STATE: Effect =
    Effect::new("fresh-state", "without a data volume, sessions and retained messages stay behind");

impl Planner<'_> {
    pub fn launch(&mut self, number: u64, serving: Option<&Instance>) {
        let packed = self.packed();
        let payload = if user_data::fits_inline(&packed) { Payload::Inline(packed) } else { self.store(packed) };
        let volume = self.seen.volume();
        let launch = Launch {
            region: self.context.region,
            private_address: self.seen.private_address(),
            volume: volume.map(|volume| volume.id.as_str()),
            may_format: volume.is_some_and(|volume| !volume.tags.contains_key(tag::CHECKED)),
        };
        let machine = &self.broker.machine;
        let call = self.seen.group().map(|group| {
            Call::Launch(Box::new(NewInstance {
                // The same until this launch is settled, so that a repeat or a second controller gets the same instance.
                token: format!("{}-{}-{number}", group.id, self.revision),
                image: self.site.image.clone(),
                root_device: self.site.root_device.clone(),
                root_size: self.site.root_size,
                instance_type: machine.instance_type.clone(),
                subnet: machine.subnet.clone(),
                group: group.id.clone(),
                profile: machine.profile.clone(),
                is_public: self.wants_public_address(),
                user_data: user_data::script(&payload, &launch),
                tags: self.tags_with([
                    (tag::REVISION, Some(self.revision.clone())),
                    (tag::RENDERING, Some(user_data::rendering(&self.broker.bundle))),
                    (tag::LAUNCH, Some(number.to_string())),
                    (tag::VOLUME, launch.volume.map(str::to_owned)),
                ]),
            }))
        });
        let edits = self
            .seen
            .serving_inputs
            .as_ref()
            .filter(|_| serving.is_some())
            .map(|earlier| self.inputs.changes_from(earlier))
            .unwrap_or_default();
        let because = match serving {
            None => "No instance is serving.".to_owned(),
            Some(old) if old.revision() == self.revision => {
                format!("The type or the security group of {} was changed outside the manifest.", old.id)
            }
            Some(_) if edits.is_empty() => "It replaces the instance, which runs another revision.".to_owned(),
            Some(_) => {
                format!("It replaces the instance: {}.", joined(edits.iter().map(in_words)))
            }
        };
        let mut changes = vec![Change::new("revision", serving.map(Instance::revision), self.revision.as_str())];
        changes.extend(
            serving
                .is_none_or(|old| old.image != self.site.image)
                .then(|| Change::new("AMI", serving.map(|old| old.image.as_str()), self.site.image.as_str())),
        );
        changes.extend(edits);
        let (impact, effects) = match serving {
            Some(_) if self.has_volume() => (Impact::Outage, vec![RECONNECT, OUTAGE]),
            Some(_) => (Impact::Restart, vec![RECONNECT, FRESH_STATE]),
            None if self.is_down() => (Impact::Repair, Vec::new()),
            None => (Impact::None, Vec::new()),
        };
        let step = Step::new("Launch an instance", "RunInstances", impact, (self.rollout_key, number), Vec::new());
        self.rollout.join(&self.groundwork);
        self.roll(Step {
            because: vec![because],
            effects,
            estimate: LAUNCH_AND_CHECK,
            cost: Cost::of(Item::Instance(machine.instance_type.clone()), 1),
            ..step.showing(changes).approved_as(self.rollout_key).sending(call)
        });
    }

    /// The secret's name has the revision in it, which is not known until the passwords are.
    fn store(&mut self, packed: String) -> Payload {
        let name = self.bundle_name();
        let (title, action, call) = match self.seen.own_secrets.get(&name) {
            Some(stored) if stored.is_deleted => {
                ("Restore the bundle", "RestoreSecret", Call::RestoreSecret { arn: stored.arn.clone() })
            }
            Some(_) => return Payload::Secret(name),
            None => (
                "Store the bundle, which is too large for user data",
                "CreateSecret",
                Call::StoreBundle { name: name.clone(), packed, tags: self.secret_tags() },
            ),
        };
        let shown = Change::new("secret", Value::Null, name.as_str());
        let step = self.location.step(title, action, Impact::None, self.rollout_key, shown);
        self.prepare(step.costing(Cost::of(Item::Secret, 1)).sending(Some(call)));
        Payload::Secret(name)
    }
}
