//! The guard that every delete passes, whatever its kind and whoever asked for it.
//!
//! 1. A whole resource is deleted only if [`may_delete`](crate::ownership::may_delete) found nothing that forbids it.
//! 2. A resource that stays may lose only parts that hold no data.
//! 3. Nothing is deleted while a manifest that stays refers to it.
//! 4. Nothing is deleted that another manifest of its namespace declares too, as when a custom resource is renamed.
//!
//! An action must declare what it deletes. Otherwise its permit does not allow a delete call.

use crate::annotation::Annotation;
use crate::plan::{Cause, Context, Impact, Plan, Refusal};
use crate::resource::{Goal, Header};

pub fn guard(plan: &mut Plan, header: &Header, context: &Context) {
    if plan.steps.is_empty() {
        return;
    }
    let Plan { steps, refusals, notices, may_delete, .. } = plan;
    let is_leaving = context.goal != Goal::Present;
    let whole = if is_leaving { vec![header.id.to_string(), header.claim.to_string()] } else { Vec::new() };
    let is_duplicate = |other: &&Header| {
        (&other.claim, &other.id.namespace, &other.place) == (&header.claim, &header.id.namespace, &header.place)
            && other.id != header.id
    };
    let mut unusable = context.peers.salvaged().iter().map(|other| other.header()).filter(|_| is_leaving);
    let successor = unusable.find(is_duplicate).map(|other| &other.id);
    let mut refusal = None;
    steps.retain(|step| {
        let Some(delete_target) = step.delete_target() else { return true };
        let is_cleared = if is_leaving { *may_delete } else { step.impact != Impact::DataLoss };
        if !is_cleared {
            let reason = format!("Nothing has cleared the step \"{}\".", step.title);
            refusal = Some(Refusal::new(Cause::Guarded, "spec", reason, "This is a bug in brokerkeeper."));
        } else if let Some(successor) = successor {
            let reason = format!("{successor} declares the {} too, and would get an empty one.", header.claim);
            let help = format!(
                "To keep it, annotate this one with {}: retain, and have the other adopt it. To delete it, delete the other first.",
                Annotation::DELETION_POLICY.key
            );
            refusal = Some(Refusal::new(Cause::InUse, "metadata.name", reason, help));
        } else if let Some((name, user)) = context.needs.user_of(&whole).or(context.needs.user_of(&delete_target.names)) {
            if !is_leaving || (delete_target.can_stay_behind && !whole.contains(name)) {
                notices.push(format!("{name} stays, since {user} refers to it."));
                return false;
            }
            let help = "Change or delete that manifest first.";
            refusal = Some(Refusal::new(Cause::InUse, "metadata.name", format!("{user} refers to {name}."), help));
        }
        true
    });
    refusals.extend(refusal);
}
