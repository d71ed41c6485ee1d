//! Sets owner references, so that tools group a broker's objects and Kubernetes deletes them with the `MqttBroker`.
//!
//! Garbage collection bypasses our guards. So claims and passwords never get one, nor does a guarded broker's object.

use brokerkeeper_core::plan::{Change, Impact, Step};
use brokerkeeper_core::resource::{Approval, Header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::json;

use super::Call;
use super::layout::Layout;
use super::objects::ObjectKind;
use super::planner::Planner;
use crate::mqtt::KIND;

impl Planner<'_> {
    fn owner(&self) -> Option<OwnerReference> {
        let Header { id, uid, retain, protected, approval, read_only, .. } = &self.broker.header;
        let is_guarded = *retain || *protected || *read_only || *approval == Approval::Always;
        Some(OwnerReference {
            api_version: KIND.api_version.to_owned(),
            kind: KIND.name.to_owned(),
            name: id.name.clone(),
            uid: uid.clone().filter(|_| !is_guarded)?,
            ..OwnerReference::default()
        })
    }

    /// Sets the owner reference of an object that is about to be written.
    pub fn own(&self, object: &mut ObjectMeta) {
        object.owner_references = self.owner().filter(|_| self.layout > Layout::First).map(|owner| vec![owner]);
    }

    /// Corrects the owner references of existing objects. An object that has none gets one only if `may_add` is set.
    pub fn align_owners(&mut self, may_add: bool) {
        let owner = self.owner();
        let objects: Vec<_> = self.disposable_objects().collect();
        for (kind, object) in objects {
            let has = object.owner_references.clone().unwrap_or_default();
            let is_ours =
                |reference: &OwnerReference| reference.kind == KIND.name && reference.api_version == KIND.api_version;
            let (ours, mut wanted): (Vec<_>, Vec<_>) = has.into_iter().partition(is_ours);
            let ours_to_be = Vec::from_iter(owner.clone().filter(|_| may_add || !ours.is_empty()));
            if ours != ours_to_be {
                let changes = vec![Change::new("owned", !ours.is_empty(), !ours_to_be.is_empty())];
                wanted.extend(ours_to_be);
                self.set_owners(kind, object, wanted, changes);
            }
        }
    }

    fn set_owners(&mut self, kind: ObjectKind, object: &ObjectMeta, owners: Vec<OwnerReference>, changes: Vec<Change>) {
        let name = object.name.clone().unwrap_or_default();
        let patch = json!({"metadata": {"resourceVersion": object.resource_version, "ownerReferences": owners}});
        let step =
            Step::new(format!("Set the owner of the {kind:?} {name}"), "Patch", Impact::Tag, &object.uid, changes);
        let step = step.aiming_at_itself();
        self.plan.steps.push(step.sending(Some(Call::Patch { kind, name, patch })).independent());
    }
}
