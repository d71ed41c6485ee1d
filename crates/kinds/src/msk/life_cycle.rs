//! The life cycle of a resource whose owner and guards are in its tags. A kind supplies only create, update and delete.
//!
//! 1. What does not exist is created, unless the manifest only adopts or watches.
//! 2. What is to go is deleted, unless its owner, a guard or its deletion policy forbids that.
//! 3. What a new owner has taken over is left alone.
//! 4. What is somebody else's, or nobody's and not to be adopted, is refused.
//! 5. What AWS has given up on is refused, once its guards have changed as the manifest asks.
//! 6. Anything else is updated. If that edit is refused, the guards that came with it are still stored.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::{self, TagChanges, Tags};
use brokerkeeper_core::plan::{Cause, Chain, Context, Plan, Refusal};
use brokerkeeper_core::resource::{Goal, Header};

use super::tags;

/// A resource as AWS has it.
pub trait Tagged {
    fn arn_and_tags(&self) -> (&str, &Tags);

    /// Returns the refusal for a resource in a state from which AWS does not bring it back.
    fn broken(&self) -> Option<Refusal>;
}

/// The work that the life cycle leaves to the kind's own planner.
pub enum Task<'a, T> {
    Create,
    Update(&'a T),
    Delete(&'a T),
}

pub struct LifeCycle<'a> {
    pub header: &'a Header,
    /// These are the tags that the manifest declares.
    pub tags: &'a Tags,
    pub context: &'a Context<'a>,
}

impl LifeCycle<'_> {
    pub fn plan<'f, T: Tagged>(
        &self,
        plan: Plan,
        found: Option<&'f T>,
        work: impl FnOnce(Task<'f, T>, &mut Plan) -> Result<(), Refusal>,
    ) -> Plan {
        let (Self { header, context, .. }, stored) = (self, found.map(T::arn_and_tags));
        let mut plan = plan.after(|plan| match (found.zip(stored), context.goal == Goal::Present) {
            (None, true) => ownership::check_may_create(header).and_then(|()| work(Task::Create, plan)),
            (Some((found, stored)), true) if self.may_update(stored, found.broken(), plan)? => {
                work(Task::Update(found), plan)
            }
            (Some((found, (_, tags))), false) if ownership::may_delete(plan, Some(tags), header, context)? => {
                work(Task::Delete(found), plan)
            }
            _ => Ok(()),
        });
        stored.inspect(|(arn, tags)| tags::add_guards_before_refusing(arn, tags, header, context, &mut plan));
        plan
    }

    /// Applies the rules 3 to 5 to a resource that exists and is to stay.
    pub fn may_update(
        &self,
        (arn, stored): (&str, &Tags),
        broken: Option<Refusal>,
        plan: &mut Plan,
    ) -> Result<bool, Refusal> {
        let Self { header, context, .. } = self;
        if ownership::is_handed_over(stored, header) {
            return ownership::note_hand_over(header, context, plan).map(|()| false);
        }
        ownership::check_may_change(stored, header, context)?;
        ownership::check_guards_are_stored(stored, header, context.owner, plan);
        let Some(refusal) = broken else { return Ok(true) };
        // A protected resource could never be deleted if its guards could not change.
        let changes = TagChanges::between(stored, self.tags, header, context.owner)?;
        plan.refusals.push(refusal);
        if changes.changes_guards() {
            plan.store_guards_before_refusing(context, || tags::steps(arn, stored, &changes, &mut Chain::default()));
        }
        Ok(false)
    }
}

/// Refuses to create a resource that would do the work of an existing one again, as after a rename of its manifest.
pub fn refuse_duplicate(existing: &str, reason: String) -> Refusal {
    let help = format!(
        "To rename the manifest alone, write spec.name: {existing} and sync with --adopt. For a second one on purpose, annotate it with {}: \"true\".",
        Annotation::ALLOW_DUPLICATE.key
    );
    Refusal::new(Cause::InUse, "metadata.name", reason, help)
}
