//! The ownership checks and guards that can forbid a delete.

use super::{
    APPROVAL, DELETION_POLICY, HAND_OVER, PROTECTION, Tags, UNTIL_APPROVED, check_may_change, has_room_for, is_ours,
    stored_approval, wanted_tags,
};
use crate::annotation::Annotation;
use crate::plan::{Cause, Context, Plan, Refusal};
use crate::resource::{Approval, Goal, Header};

/// Decides whether a resource that exists may be deleted, and records a yes in the plan for admission to check.
///
/// It returns false, with a notice, for one that is meant to stay. `tags` is `None` for a kind that has none.
pub fn may_delete(plan: &mut Plan, tags: Option<&Tags>, header: &Header, context: &Context) -> Result<bool, Refusal> {
    // A custom resource that is being deleted cannot be synced first, so its annotations override the stored guards.
    let stored = tags.filter(|_| !context.is_operator);
    let tag = |key: &str| stored?.get(key).map(String::as_str);
    let is_pruned = context.goal == Goal::Pruned;
    let reasons_to_stay = [
        (header.read_only, "it is read-only"),
        (header.retain || (is_pruned && tag(DELETION_POLICY).is_some()), "its deletion policy is retain"),
        (header.new_owner.is_some() || (is_pruned && tag(HAND_OVER).is_some()), "it is to be handed over"),
    ];
    if let Some((_, why)) = reasons_to_stay.iter().find(|(applies, _)| *applies) {
        (plan.notices, plan.busy) = (vec![format!("The {} stays in AWS: {why}.", header.claim)], None);
        return Ok(false);
    }
    tags.map_or(Ok(()), |tags| check_may_change(tags, header, context))?;
    let unguard_first = "To delete it, first sync its manifest without the annotation.";
    let (guard, help) = match tag(PROTECTION) {
        value if header.protected || value.is_some_and(|value| value != UNTIL_APPROVED) => {
            (Annotation::DELETION_PROTECTION, unguard_first)
        }
        Some(_) if header.approval != Approval::Always => (
            Annotation::APPROVAL,
            "Give its manifest, with this annotation set to always, to delete, and approve that.",
        ),
        _ if tag(DELETION_POLICY).is_some() => (Annotation::DELETION_POLICY, unguard_first),
        _ if tag(HAND_OVER).is_some() => (Annotation::HAND_OVER_TO, unguard_first),
        _ => {
            plan.may_delete = true;
            return Ok(true);
        }
    };
    let reason =
        format!("The {} is protected from deletion by this annotation or by the tag that stores it.", header.claim);
    Err(Refusal::new(Cause::Guarded, guard.field(), reason, help))
}

/// Checks that a read-only manifest's guards are in its tags, since it writes none and a prune reads only tags.
pub fn check_guards_are_stored(tags: &Tags, header: &Header, owner: &str, plan: &mut Plan) {
    if header.approval > stored_approval(tags) && !has_room_for(APPROVAL, tags) {
        let danger = "so an edit that removes the annotation would need no approval";
        plan.notices.push(format!("WARNING: There is no room for the tag {APPROVAL}, {danger}. Remove a tag."));
    }
    if !header.read_only || !is_ours(tags, header, owner) {
        return;
    }
    let wanted = wanted_tags(&Tags::new(), &Header { read_only: false, ..header.clone() }, owner);
    let guards = [PROTECTION, DELETION_POLICY, HAND_OVER];
    let danger = "so --prune deletes it once this manifest is gone";
    if let Some(key) = guards.iter().find(|key| wanted.get(**key).is_some_and(|value| tags.get(**key) != Some(value))) {
        plan.refusals.push(Refusal::new(
            Cause::ReadOnly,
            Annotation::READ_ONLY.field(),
            format!("It keeps the tag {key} from being stored, {danger}."),
            "Sync once without read-only, and then add it again.",
        ));
    } else if !guards.iter().any(|key| tags.contains_key(*key)) {
        plan.notices.push(format!(
            "It is read-only and still has this owner's tags, {danger}. To keep it, sync once with {}: retain in place of read-only.",
            Annotation::DELETION_POLICY.key
        ));
    }
}
