//! The revision that serves, kept in a secret while a later one has failed. It replaces an instance that dies meanwhile.
//!
//! An instance's user data goes with the instance, and the manifest no longer says what it was.

use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Change, Cost, Impact, Item, Refusal, Step};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::calls::Call;
use super::inventory::Instance;
use super::observation::Observation;
use super::passwords::delete_secrets;
use super::plan::Planner;
use super::{Ec2Broker, tag, user_data};

/// Starts the recorded reason, so that the two revisions are not launched in turn for ever.
pub const FAILED_TOO: &str = "the last good revision failed too: ";

/// What a launch needs beside the bundle. Stored under `lastGood` in the packed document.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LastGood {
    #[serde(skip)]
    pub secret: String,
    pub revision: String,
    pub rendering: String,
    pub image: String,
    pub instance_type: String,
    pub profile: String,
    pub has_volume: bool,
    pub allocation: Option<String>,
    pub has_ipv6: bool,
    pub root_size: Option<u16>,
}

impl LastGood {
    pub fn read(secret: &str, packed: &str) -> Option<Self> {
        let stored = serde_json::from_value(user_data::unpack(packed)?.get_mut("lastGood")?.take()).ok()?;
        Some(Self { secret: secret.to_owned(), ..stored })
    }
}

impl Ec2Broker {
    /// With no revision, what all such names start with.
    pub fn last_good_name(&self, owner: &str, revision: &str) -> String {
        format!("{}bundles/last-good-{revision}", self.secret_prefix(owner))
    }
}

impl Observation {
    pub fn has_failed_revision(&self) -> bool {
        self.group().is_some_and(|group| group.tags.contains_key(tag::FAILURE))
    }

    /// The secret to read, if an instance may have to be launched from it.
    pub fn last_good_secret(&self, broker: &Ec2Broker, owner: &str) -> Option<&String> {
        let prefix = broker.last_good_name(owner, "");
        let mut copies = self.own_secrets.iter().filter(|(name, stored)| {
            name.starts_with(&prefix) && !stored.is_deleted && ownership::is_ours(&stored.tags, &broker.header, owner)
        });
        let is_needed = self.has_failed_revision() && self.working().is_none();
        // Of two, either could be out of date.
        copies.next().filter(|_| is_needed && copies.next().is_none()).map(|(name, _)| name)
    }
}

impl Planner<'_> {
    pub fn keep_last_good(&mut self, serving: &Instance) {
        let [name, prefix] =
            [serving.revision(), ""].map(|revision| self.broker.last_good_name(self.context.owner, revision));
        let stale = self.seen.own_secrets.iter().filter(|(other, _)| other.starts_with(&prefix) && **other != name);
        for step in delete_secrets(stale, self.broker, self.context) {
            self.roll(Step { impact: Impact::Repair, is_bookkeeping: true, ..step });
        }
        let (action, call) = match self.seen.own_secrets.get(&name) {
            Some(stored) if stored.is_deleted => ("RestoreSecret", Call::RestoreSecret { arn: stored.arn.clone() }),
            Some(_) => return,
            None => {
                let Some(packed) = self.packed_with_its_launch(serving) else { return };
                ("CreateSecret", Call::StoreBundle { name: name.clone(), packed, tags: self.secret_tags() })
            }
        };
        let shown = Change::new("secret", Value::Null, name.as_str());
        let step = self.location.step("Keep a copy of the revision that serves", action, Impact::Repair, &name, shown);
        self.roll(Step { is_bookkeeping: true, ..step.costing(Cost::of(Item::Secret, 1)).sending(Some(call)) });
    }

    fn packed_with_its_launch(&self, serving: &Instance) -> Option<String> {
        let mut document = user_data::unpack(self.seen.serving_packed.as_ref()?).filter(Value::is_object)?;
        let profile = document["inputs"]["spec.ec2.instanceProfile"].as_str();
        document["lastGood"] = json!(LastGood {
            secret: String::new(),
            revision: serving.revision().to_owned(),
            rendering: serving.tags.get(tag::RENDERING).cloned().unwrap_or_default(),
            image: serving.image.clone(),
            instance_type: serving.instance_type.clone(),
            profile: profile.unwrap_or(&self.broker.machine.profile).to_owned(),
            has_volume: serving.tags.contains_key(tag::VOLUME),
            allocation: serving.tags.get(tag::ALLOCATION).cloned(),
            has_ipv6: serving.ipv6_address.is_some(),
            root_size: document["inputs"]["spec.ec2.rootVolumeSize"].as_str().and_then(|size| size.parse().ok()),
        });
        Some(user_data::gzip_base64(&document.to_string()))
    }

    /// Has the steps for instances aim at the last good revision, if that is called for. Gives why the wanted one failed.
    pub fn fall_back(&mut self) -> Option<Refusal> {
        let last_good = self.seen.last_good.as_ref().filter(|_| self.seen.working().is_none())?;
        let (reason, _) = self.failure_of_wanted().filter(|(reason, _)| !reason.starts_with(FAILED_TOO))?;
        let refusal = self.refusal(reason);
        self.fallback = Some(last_good);
        Some(refusal)
    }

    /// The one that instances are to run.
    pub fn target(&self) -> &str {
        self.fallback.map_or(&self.revision, |last_good| &last_good.revision)
    }

    pub fn instance_type(&self) -> &str {
        self.fallback.map_or(&self.broker.machine.instance_type, |last_good| &last_good.instance_type)
    }
}
