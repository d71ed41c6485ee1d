//! The token in `approved-plan`: `plan`, then a key for each change, joined by hyphens.
//!
//! A token therefore stays valid while its steps are done one by one, and approves no other step.

use std::collections::HashSet;
use std::sync::Arc;

use crate::plan::{Hold, Step};
use crate::resource::Header;

const PREFIX: &str = "plan";

/// Returns the hold that makes the step wait for its token, or `None` if the manifest has that token.
pub fn hold(step: &Step, header: &Header) -> Option<Hold> {
    let key = step.gating.approval.to_string();
    let is_approved = header.approved_plan.split('-').any(|part| part == key);
    (!is_approved).then(|| Hold::Approval { token: format!("{PREFIX}-{key}").into() })
}

/// Gives each approval hold one token for the whole plan. It replaces the old one, so it repeats approved steps.
pub fn ask_for_all_at_once(steps: &mut [Step], needs_approval: impl Fn(&Step) -> bool) {
    let mut seen = HashSet::new();
    let keys = steps.iter().filter(|step| needs_approval(step) && seen.insert(step.gating.approval));
    let whole: Arc<str> =
        keys.fold(PREFIX.to_owned(), |token, step| format!("{token}-{}", step.gating.approval)).into();
    for hold in steps.iter_mut().flat_map(|step| &mut step.holds) {
        if let Hold::Approval { token, .. } = hold {
            *token = whole.clone();
        }
    }
}
