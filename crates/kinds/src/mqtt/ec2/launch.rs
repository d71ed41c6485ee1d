//! The step that launches an instance of the target revision.

use brokerkeeper_core::plan::{Change, Cost, Effect, Estimate, Impact, Item, Step};

use super::calls::{Call, NewInstance};
use super::handover::OUTAGE;
use super::inventory::Instance;
use super::observation::LastGood;
use super::planner::Planner;
use super::tag;
use super::tags::Part;
use super::user_data::{self, Launch, Payload};
use crate::mqtt::reporting::RECONNECT;

const LAUNCH_AND_CHECK: Estimate = Estimate::minutes(5);

impl Planner<'_> {
    pub fn launch(&mut self, number: u64, serving: Option<&Instance>) {
        let payload = match (self.fallback, self.packed()) {
            (Some(last_good), _) => Payload::Secret(last_good.secret.clone()),
            (None, packed) if user_data::fits_inline(&packed) => Payload::Inline(packed),
            (None, packed) => Payload::Secret(self.store("the bundle", self.bundle_name(), || packed)),
        };
        let agent_in = self.store("the agent", self.agent_name(), || user_data::gzip_base64(&user_data::AGENT));
        if self.fallback.is_none() {
            self.store_credentials();
        }
        let credentials = self.broker.credentials_name(self.context.owner, self.target());
        let reloads = self.fallback.map_or(self.reloads(), |_| self.seen.own_secrets.contains_key(&credentials));
        let last = self.seen.holdings.instances.iter().rfind(|instance| instance.revision() == self.target());
        let is_same = |last: &str| last == self.target() || (self.fallback.is_none() && self.is_declared(last));
        let volume = self.seen.volume().filter(|_| self.has_volume());
        let launch = Launch {
            region: self.context.region,
            private_address: self.seen.private_address(),
            volume: volume.map(|volume| volume.id.as_str()),
            may_format: volume.is_some_and(|volume| !volume.tags.contains_key(tag::CHECKED)),
            is_repair: self.seen.last_revision().is_some_and(is_same),
            agent_in: &agent_in,
            credentials_in: reloads.then_some(&credentials),
            proved: last.and_then(Instance::enforces),
        };
        let machine = &self.broker.machine;
        let (image, profile, rendering) = match self.fallback {
            Some(LastGood { image, profile, rendering, .. }) => (image, profile, rendering.clone()),
            None => (&self.site.image, &machine.profile, user_data::rendering(&self.broker.bundle)),
        };
        let takes_ipv6 = self.broker.broker.takes_ipv6();
        let (has_ipv6, root_size) =
            self.fallback.map_or((takes_ipv6, machine.root_size), |kept| (kept.has_ipv6, kept.root_size));
        let allocation = self.allocation_of(None);
        let call = self.seen.group().map(|group| {
            Call::Launch(Box::new(NewInstance {
                // The token lasts until the launch is settled, so a retry or another controller gets the same instance.
                token: format!("{}-{}-{number}", group.id, self.target()),
                image: image.clone(),
                root_device: self.site.root_device.clone(),
                root_size: root_size.map_or(self.site.root_size, i32::from),
                has_ipv6,
                instance_type: self.instance_type().to_owned(),
                subnet: group.subnet().unwrap_or(&machine.subnet).clone(),
                group: group.id.clone(),
                profile: profile.clone(),
                is_public: (self.wants_public_address() || allocation.is_some()).then_some(true).or(machine.elastic_ip),
                user_data: user_data::script(&payload, &launch),
                tags: self.tags_with(
                    Part::Other,
                    [
                        (tag::REVISION, Some(self.target().to_owned())),
                        (tag::RENDERING, Some(rendering)),
                        (tag::LAUNCH, Some(number.to_string())),
                        (tag::ALLOCATION, allocation.cloned()),
                        (tag::VOLUME, launch.volume.map(str::to_owned)),
                    ],
                ),
            }))
        });
        let because = match serving {
            _ if self.fallback.is_some() => {
                let waiting = if self.is_refused { "is refused" } else { "is held" };
                let fate = if self.failure_of_wanted().is_some() { "has failed" } else { waiting };
                format!("No instance is serving, and revision {} {fate}: this is the last good one.", self.revision)
            }
            None => "No instance is serving.".to_owned(),
            Some(old) if let Some(cause) = self.seen.cause_of_death(old) => {
                format!("The broker on {} is dead: {cause:.300}.", old.id)
            }
            Some(old) if self.is_declared(old.revision()) => {
                format!("The type or the security group of {} was changed outside the manifest.", old.id)
            }
            Some(_) => match self.edits.in_words() {
                Some(edits) => format!("It replaces the instance: {edits}."),
                None => "It replaces the instance, which runs another revision.".to_owned(),
            },
        };
        let mut changes = vec![Change::new("revision", serving.map(Instance::revision), self.target())];
        if serving.is_none_or(|old| old.image != *image) {
            changes.push(Change::new("AMI", serving.map(|old| old.image.as_str()), image.as_str()));
        }
        changes.extend(self.edits.for_people().into_iter().filter(|_| self.fallback.is_none()));
        let (impact, mut effects) = match serving {
            _ if self.is_down() => (Impact::Repair, Vec::new()),
            Some(_) if self.has_volume() => (Impact::Outage, vec![RECONNECT, OUTAGE]),
            Some(_) => (Impact::Restart, vec![RECONNECT]),
            None => (Impact::None, Vec::new()),
        };
        let had_address = |old: &Instance| old.tags.contains_key(tag::ALLOCATION) || self.public_address().is_some();
        let changes_address =
            serving.is_some_and(|old| had_address(old) && old.tags.get(tag::ALLOCATION) != allocation);
        effects.extend(changes_address.then_some(Effect::CUTS_OFF_CLIENTS));
        let mut step = Step::new("Launch an instance", "RunInstances", impact, (self.rollout_key, number), Vec::new());
        step.gating.carries_edit = self.is_down() && self.seen.last_revision().is_some_and(|last| !is_same(last));
        self.rollout.join(&self.groundwork);
        self.roll(Step {
            because: vec![because],
            effects,
            estimate: LAUNCH_AND_CHECK,
            cost: Cost::of(Item::Instance(self.instance_type().to_owned()), 1),
            ..step.showing(changes).approved_as(self.rollout_key).sending(call)
        });
    }

    /// Stores what is too large for user data. The name is not in the step's key, as it may depend on new passwords.
    fn store(&mut self, what: &str, name: String, packed: impl FnOnce() -> String) -> String {
        let (title, action, call) = match self.seen.own_secrets.get(&name) {
            Some(stored) if stored.is_deleted => {
                (format!("Restore {what}"), "RestoreSecret", Call::RestoreSecret { arn: stored.arn.clone() })
            }
            Some(_) => return name,
            None => (
                format!("Store {what}, which is too large for user data"),
                "CreateSecret",
                Call::StoreBundle { name: name.clone(), packed: packed(), tags: self.secret_tags() },
            ),
        };
        let shown = Change::setting("secret", name.as_str());
        let step = self.location.step(&title, action, Impact::None, (self.rollout_key, what), shown);
        self.prepare(step.costing(Cost::of(Item::Secret, 1)).sending(Some(call)));
        name
    }
}
