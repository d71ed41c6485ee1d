//! The steps for volume claims. A StatefulSet's claim template is immutable, so each claim is resized separately.

use brokerkeeper_core::plan::{Cause, Change, Impact, Key, Refusal, Step, Wait};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde_json::{Value, json};

use super::Call;
use super::drift::quantity;
use super::objects::ObjectKind;
use super::planner::Planner;

const FIELD: &str = "spec.kubernetes.storage";

fn size_in(spec: &Value) -> &Value {
    &spec["resources"]["requests"]["storage"]
}

impl<'a> Planner<'a> {
    fn claim_template(&self) -> Option<&'a Value> {
        Some(&self.seen.stateful_set.as_ref()?.spec["volumeClaimTemplates"][0]["spec"])
    }

    /// Returns the size for the immutable claim template: the live one, in the manifest's spelling if they are equal.
    pub fn claim_size(&self) -> Option<&'a str> {
        let declared = self.broker.spec.storage.as_deref();
        let live = self.claim_template().map(size_in).filter(|live| quantity(live) != quantity(&json!(declared)));
        live.map_or(declared, Value::as_str)
    }

    pub fn check_claims(&self) -> Result<(), Refusal> {
        let Some(live) = self.claim_template() else { return Ok(()) };
        let (size, class) = (json!(self.broker.spec.storage), json!(self.broker.spec.storage_class_name));
        let (has, wants) = (quantity(size_in(live)), quantity(&size));
        let help =
            "Write the old value, or change the claims by hand and delete the StatefulSet with --cascade=orphan.";
        let change = if has.is_some() != wants.is_some() || wants < has {
            Change::new(FIELD, size_in(live).clone(), size)
        } else if has.is_some() && live["storageClassName"] != class {
            Change::new("spec.kubernetes.storageClassName", live["storageClassName"].clone(), class)
        } else {
            return Ok(());
        };
        let reason = format!("Kubernetes does not let a StatefulSet's claims change ({}).", change.values());
        Err(Refusal::new(Cause::Immutable, change.field, reason, help))
    }

    pub fn grow_claims(&mut self) {
        let Some(size) = &self.broker.spec.storage else { return };
        let names: Vec<String> = (0..self.seen.replicas().unwrap_or(0))
            .map(|ordinal| format!("data-{}-{ordinal}", self.broker.header.id.name))
            .collect();
        for claim in &self.seen.claims {
            if let Some(name) = claim.metadata.name.as_ref().filter(|name| names.contains(name)) {
                self.grow_claim(name, claim, size);
            }
        }
    }

    fn grow_claim(&mut self, name: &str, claim: &PersistentVolumeClaim, size: &str) {
        let (spec, status) = (json!(claim.spec), json!(claim.status));
        let (has, wants) = (quantity(size_in(&spec)), quantity(&json!(size)));
        if status["phase"] != "Bound" {
            // Only a bound claim can grow, and until then its pod is not ready.
        } else if has < wants {
            let changes = vec![Change::new(FIELD, size_in(&spec).clone(), size)];
            let patch = json!({"metadata": {"uid": claim.metadata.uid}, "spec": {"resources": {"requests": {"storage": size}}}});
            let call = Call::Patch { kind: ObjectKind::PersistentVolumeClaim, name: name.to_owned(), patch };
            let step = Step::new(format!("Grow the claim {name}"), "Patch", Impact::None, &claim.metadata.uid, changes);
            let whole = Key::of((self.location(), FIELD, size));
            let step = step.irreversible().approved_as(whole).aiming_at_itself();
            self.plan.steps.push(step.sending(Some(call)).independent());
        } else if quantity(&status["capacity"]["storage"]) < wants {
            let said =
                status["conditions"].as_array().into_iter().flatten().find_map(|state| state["message"].as_str());
            let said = said.map(|message| format!(" ({message})")).unwrap_or_default();
            self.wait.get_or_insert(Wait::new(format!("the claim {name} to grow to {size}{said}")));
        } else if has > wants {
            let has = Change::show(size_in(&spec));
            self.plan.notices.push(format!("{FIELD}: {name} has {has}, more than {size}, and a claim cannot shrink."));
        }
    }
}
