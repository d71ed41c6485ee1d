//! Keeps the serving revision in a secret, to replace an instance that dies while a newer one has failed or is held.
//!
//! The copy is needed because user data goes with its instance, and the manifest describes only the newer revision.

use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Change, Cost, Impact, Item, Refusal, Step};
use brokerkeeper_core::resource::Approval;
use serde_json::json;

use super::calls::Call;
use super::inventory::Instance;
use super::observation::{LastGood, Observation};
use super::passwords::delete_secret;
use super::planner::Planner;
use super::{Ec2Broker, tag, user_data};

/// This prefix on a recorded failure says that both revisions failed, so that they are not launched in turn for ever.
pub const FAILED_TOO: &str = "the last good revision failed too: ";
/// This prefix says that the last good revision failed, and the wanted one has not been tried.
pub const APPROVED_FAILED: &str = "the revision that served before failed: ";

impl Ec2Broker {
    /// Returns the name of the secret with a revision's copy. An empty `revision` gives the prefix of all such names.
    pub fn last_good_name(&self, owner: &str, revision: &str) -> String {
        format!("{}bundles/last-good-{revision}", self.secret_prefix(owner))
    }
}

impl Observation {
    /// Returns the name of the copy to read, if an instance may have to be launched from it.
    pub fn last_good_secret(&self, broker: &Ec2Broker, owner: &str) -> Option<&String> {
        let prefix = broker.last_good_name(owner, "");
        let mut copies = self.own_secrets.iter().filter(|(name, stored)| {
            name.starts_with(&prefix) && !stored.is_deleted && ownership::is_ours(&stored.tags, &broker.header, owner)
        });
        let is_needed = self.private_address().is_some() && self.working().is_none();
        let found = match self.last_revision() {
            Some(revision) => copies.find(|(name, _)| name[prefix.len()..] == *revision),
            // If the revision is unknown and there are two copies, either could be out of date, so use neither.
            None => copies.next().filter(|_| copies.next().is_none()),
        };
        found.filter(|_| is_needed).map(|(name, _)| name)
    }
}

impl Planner<'_> {
    /// Returns whether an edit could be held. If so, the copy is made ahead, as the instance may die at any time.
    pub fn is_guarded(&self) -> bool {
        let header = &self.broker.header;
        !header.read_only
            && (header.approval.max(self.stored_approval()) != Approval::Automatic
                || header.window.is_some()
                || header.wave.is_some())
    }

    pub fn keep_last_good(&mut self, serving: &Instance) {
        // The copy comes after the repairs, on a branch of the chain, so that no launch waits for it.
        let mut chain = self.rollout.clone();
        let [name, prefix] =
            [serving.revision(), ""].map(|revision| self.broker.last_good_name(self.context.owner, revision));
        let stale = self.seen.own_secrets.iter().filter(|(other, _)| other.starts_with(&prefix) && **other != name);
        for step in stale.filter_map(|(other, stored)| delete_secret(other, stored, self.broker, self.context)) {
            self.plan.push(&mut chain, Step { impact: Impact::Repair, ..step }.bookkeeping());
        }
        let (action, call) = match self.seen.own_secrets.get(&name) {
            Some(stored) if stored.is_deleted => {
                ("RestoreSecret", Some(Call::RestoreSecret { arn: stored.arn.clone() }))
            }
            Some(_) => return,
            None if !self.seen.is_detailed => ("CreateSecret", None),
            None => {
                let Some(packed) = self.packed_with_its_launch(serving) else { return };
                ("CreateSecret", Some(Call::StoreBundle { name: name.clone(), packed, tags: self.secret_tags() }))
            }
        };
        let shown = Change::setting("secret", name.as_str());
        let step = self.location.step("Keep a copy of the revision that serves", action, Impact::Repair, &name, shown);
        self.plan.push(&mut chain, step.costing(Cost::of(Item::Secret, 1)).sending(call).bookkeeping());
    }

    fn packed_with_its_launch(&self, serving: &Instance) -> Option<String> {
        let mut document = self.seen.serving_document.clone()?;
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

    /// Targets the last good revision if the wanted one has failed or is held. Returns the wanted one's failure.
    pub fn fall_back(&mut self) -> Option<Refusal> {
        let last_good = self.seen.last_good.as_ref().filter(|_| self.seen.working().is_none())?;
        let Some((reason, _)) = self.failure_of_wanted() else {
            let is_due = !self.is_declared(&last_good.revision) && self.is_edit_held() && !self.has_approved_failed();
            self.fallback = is_due.then_some(last_good);
            return None;
        };
        // There is nothing to fall back to if the last good revision is the one that fails.
        if reason.starts_with(FAILED_TOO) || last_good.revision == self.revision {
            return None;
        }
        let refusal = self.refusal(reason);
        self.fallback = Some(last_good);
        Some(refusal)
    }

    /// Returns whether the wanted revision would be held if an instance were serving. A wave is assumed to hold it.
    fn is_edit_held(&self) -> bool {
        let header = &self.broker.header;
        let would_bind =
            self.broker.broker.listeners.values().any(|listener| listener.binds_client_ids.is_by_default(true));
        let is_held = self.would_wait(Impact::Restart, self.rollout_key);
        let has_begun = self.seen.live().any(|instance| instance.revision() == self.revision);
        !has_begun && (is_held || would_bind || header.wave.is_some())
    }

    /// Returns the revision that instances should run: the fallback if there is one, or else the wanted revision.
    pub fn target(&self) -> &str {
        self.fallback.map_or(&self.revision, |last_good| &last_good.revision)
    }

    pub fn instance_type(&self) -> &str {
        self.fallback.map_or(&self.broker.machine.instance_type, |last_good| &last_good.instance_type)
    }
}
