//! Checks that a manifest still means the thing that it meant before. If not, a create would make a second one, and a
//! delete would say that the first is gone.

use super::{OWNER, RESOURCE, Tags};
use crate::annotation::Annotation;
use crate::plan::{Cause, Context, Plan, Refusal, StepKind};
use crate::resource::{Header, Location, ResourceId};

/// A run that names no owner has this one.
pub const DEFAULT_OWNER: &str = "default";

/// A namesake is an existing resource of the same kind whose manifest has the same `metadata.name`.
pub struct Namesake<'a> {
    pub tags: &'a Tags,
    pub location: Location,
    /// Tells whether it is at the manifest's site. It is `None` for a kind whose name in AWS is unique in a region.
    pub shares_site: Option<bool>,
}

pub fn check_account(header: &Header, here: &Location) -> Result<(), Refusal> {
    match header.account.as_ref().zip(here.account.as_ref()) {
        Some((declared, actual)) if declared != actual => Err(Refusal::new(
            Cause::Elsewhere,
            Annotation::ACCOUNT.field(),
            format!("It belongs in the account {declared}, and the credentials are those of {actual}."),
            format!("Use that account's credentials, or name a role of it in {}.", Annotation::ROLE.key),
        )),
        _ => Ok(()),
    }
}

/// Refuses a manifest that points away from `known`, the location in its status or last seen by this process.
pub fn check_known(known: &Location, here: &Location) -> Result<(), Refusal> {
    if known.may_be(here) {
        return Ok(());
    }
    let (field, way_back) = if here.region.is_empty() {
        ("spec.kubernetes".to_owned(), "Write spec.ec2 again".to_owned())
    } else if known.region != here.region {
        (Annotation::REGION.field(), format!("Write {} here", known.region))
    } else {
        (Annotation::ROLE.field(), "Name a role of that account here, or use its credentials".to_owned())
    };
    let arn = known.arn.as_ref().map(|arn| format!(" as {arn}")).unwrap_or_default();
    Err(elsewhere(field, format!("It is in {known}{arn}, and the manifest now points at {here}."), &way_back))
}

pub fn on_kubernetes() -> Refusal {
    elsewhere("spec.ec2".to_owned(), "This broker runs on Kubernetes.".to_owned(), "Write spec.kubernetes again")
}

pub fn check_namesake(found: &Namesake, here: &Location, header: &Header, context: &Context) -> Result<(), Refusal> {
    let Some((owner, path)) = found.tags.get(OWNER).zip(found.tags.get(RESOURCE)) else { return Ok(()) };
    let (is_our_owner, is_our_path) = (owner == context.owner, *path == header.id.path());
    if !found.location.may_be(here) {
        return if is_our_owner && is_our_path { check_known(&found.location, here) } else { Ok(()) };
    }
    let (Some(shares_site), Some(arn)) = (found.shares_site, &found.location.arn) else { return Ok(()) };
    let namespace = path.split('/').next().unwrap_or_default();
    let is_declared = || context.peers.declares(&ResourceId { namespace: namespace.to_owned(), ..header.id.clone() });
    if is_our_path && !is_our_owner && (shares_site || context.owner == DEFAULT_OWNER) {
        let reason = format!("The owner {owner:?} has it as {arn}, and this run's owner is {:?}.", context.owner);
        let refusal = elsewhere("metadata.name".to_owned(), reason, "If that is you, set that owner");
        return Err(Refusal { cause: Cause::NotOurs, ..refusal });
    }
    if is_our_owner && !is_our_path && shares_site && !is_declared() {
        let reason = format!("It exists as {arn}, which the manifest {path} made.");
        let refusal = elsewhere("metadata.namespace".to_owned(), reason, &format!("Write {namespace} again"));
        return Err(Refusal { cause: Cause::NotOurs, ..refusal });
    }
    Ok(())
}

fn elsewhere(field: String, reason: String, way_back: &str) -> Refusal {
    let help = format!(
        "{way_back}. Nothing moves with its data: to get a second, empty one on purpose, annotate it with {}: \"true\", move the clients, and delete the first.",
        Annotation::ALLOW_DUPLICATE.key
    );
    Refusal::new(Cause::Elsewhere, field, reason, help)
}

/// Warns that a create may replace a lost resource. `lost` is the ARN that the resource had in this same place.
pub fn note_loss(lost: Option<&str>, header: &Header, plan: &mut Plan) {
    if let Some(arn) = lost {
        let protected = if header.protected { "is protected from deletion, and yet " } else { "" };
        plan.notices.push(format!(
            "WARNING: {arn} {protected}is gone. What is made in its place is empty, and has new addresses and passwords."
        ));
        let creates = plan.steps.iter_mut().filter(|step| step.kind.creates());
        creates.for_each(|step| step.kind = StepKind::Recreate);
    } else if header.protected {
        plan.notices.push(
            "It is protected from deletion, and does not exist. If it did, it is lost: the new one is empty."
                .to_owned(),
        );
    }
}
