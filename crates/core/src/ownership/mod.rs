//! Who owns a resource, told by its tags, and what follows from that.

mod deletion;
pub mod identity;
mod tag_changes;
mod tags;

pub use deletion::{check_guards_are_stored, may_delete};
pub use tag_changes::{TagChanges, TagWrite};
pub use tags::{
    APPROVAL, DELETION_POLICY, GUARDS, HAND_OVER, MOST_DECLARED_TAGS, MOST_TAGS, OWNER, PREFIX, PROTECTION, RESOURCE,
    RETRIED, Tags, UNTIL_APPROVED, check_declared, free_tags, has_room_for, offer_to, stored_approval, wanted_tags,
};

use crate::annotation::Annotation;
use crate::plan::{Cause, Context, Plan, Refusal};
use crate::resource::{Adoption, Goal, Header, NewOwner};

pub fn is_ours(tags: &Tags, header: &Header, owner: &str) -> bool {
    tags.get(OWNER).is_some_and(|found| found == owner) && tags.get(RESOURCE) == Some(&header.id.path())
}

pub fn is_offered_to(tags: &Tags, header: &Header, owner: &str) -> bool {
    tags.get(HAND_OVER) == Some(&tags::offer_to(&header.id.path(), owner))
}

/// Returns whether the new owner that this manifest names has taken the resource over.
pub fn is_handed_over(tags: &Tags, header: &Header) -> bool {
    let is_theirs =
        |new_owner: &NewOwner| tags.get(OWNER) == Some(&new_owner.owner) && tags.get(RESOURCE) == Some(&new_owner.path);
    header.new_owner.as_deref().is_some_and(is_theirs)
}

/// Records in the plan that the resource [`is_handed_over`]. A hand-over to the same manifest is refused.
pub fn note_hand_over(header: &Header, context: &Context, plan: &mut Plan) -> Result<(), Refusal> {
    let Some(new_owner) = &header.new_owner else { return Ok(()) };
    if new_owner.owner == context.owner && new_owner.path == header.id.path() {
        let help = format!("Name another owner, or another manifest in {}.", Annotation::HAND_OVER_AS.key);
        return Err(Refusal::invalid(Annotation::HAND_OVER_TO.field(), "It names this very manifest.", help));
    }
    plan.notices.push(format!(
        "{} of the owner {:?} has taken it over. Remove this manifest.",
        new_owner.path, new_owner.owner
    ));
    (plan.is_handed_over, plan.busy) = (true, None);
    Ok(())
}

/// Refuses a resource that is not ours and that nobody told us to take.
pub fn check_may_change(tags: &Tags, header: &Header, context: &Context) -> Result<(), Refusal> {
    let refuse = |reason: String, help: String| Err(Refusal::new(Cause::NotOurs, "metadata.name", reason, help));
    let is_staying = context.goal == Goal::Present;
    let adopts = is_staying && (context.adopt || header.adoption != Adoption::No);
    let (claim, flag) = (&header.claim, |advice| if context.is_operator { "" } else { advice });
    let hand_over = || {
        let (path, owner) = (header.id.path(), context.owner);
        format!(
            "To hand it over, annotate its present manifest with {}={owner} and {}={path}; if that is gone, give it the tag {HAND_OVER}=\"{}\" in AWS.",
            Annotation::HAND_OVER_TO.key,
            Annotation::HAND_OVER_AS.key,
            tags::offer_to(&path, owner),
        )
    };
    match (tags.get(OWNER), tags.get(RESOURCE)) {
        _ if header.read_only || is_ours(tags, header, context.owner) => Ok(()),
        _ if is_staying && is_offered_to(tags, header, context.owner) => Ok(()),
        (Some(owner), _) if owner != context.owner => refuse(
            format!("The {claim} belongs to the owner {owner:?}, and this run's owner is {:?}.", context.owner),
            format!("{}{}", flag("Pass that --owner if it is you. "), hand_over()),
        ),
        // This takes `--adopt`: two manifests with the adoption annotation would take it from each other for ever.
        (Some(_), Some(manifest)) if !(context.adopt && adopts) => refuse(
            format!("The {claim} belongs to the manifest {manifest}."),
            format!("{}{}", flag("If this is that manifest under a new name, run sync --adopt once. "), hand_over()),
        ),
        _ if adopts => Ok(()),
        _ => refuse(format!("The {claim} exists, and has no {OWNER} tag."), how_to_adopt(context)),
    }
}

pub fn how_to_adopt(context: &Context) -> String {
    let flag = if context.is_operator { "" } else { ", or run sync with --adopt" };
    format!("To take it over, add the annotation {}: adopt-or-create{flag}.", Annotation::ADOPTION_POLICY.key)
}

/// Refuses to create what the manifest says exists already.
pub fn check_may_create(header: &Header) -> Result<(), Refusal> {
    if !header.never_creates() {
        return Ok(());
    }
    let reason = format!("The {} does not exist, and this annotation forbids creating it.", header.claim);
    Err(Refusal::invalid(
        header.annotation_against_create().field(),
        reason,
        "Check the name and the region, or remove the annotation.",
    ))
}
