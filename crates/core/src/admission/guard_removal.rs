//! Keeps an approval requirement in force for the edit that removes it.
//!
//! The approval is stored in AWS, and the step that removes it there comes first. While that step is in the plan, the
//! stored approval holds for the other steps. The step itself needs their token, since they are free once it is sent.

use crate::plan::{Context, Hold, Key, Step};
use crate::resource::Approval;

/// Applies the approval that this edit removes. `asks` tells whether an approval level covers a step.
pub fn keep_outgoing_approval(steps: &mut [Step], context: &Context, asks: impl Fn(Approval, &Step) -> bool) {
    let Some(outgoing) = steps.iter().filter_map(|step| step.gating.removed_approval).max() else { return };
    steps.sort_by_key(|step| step.gating.removed_approval.is_none());
    let guarded: Vec<_> = steps.iter().filter(|step| asks(outgoing, step)).map(|step| step.gating.approval).collect();
    for step in steps {
        step.gating.outgoing = step.gating.outgoing.max(outgoing);
        if step.gating.removed_approval.is_none_or(|removed| removed == Approval::Automatic) {
            continue;
        }
        // `kubectl apply` may bring the rest of the edit a moment later.
        step.delivery.confirm_after_lag = true;
        (step.gating.needs_consent, step.gating.approval) = (!guarded.is_empty(), Key::of((step.key, &guarded)));
        let covered = context.standings.covered.clone();
        step.holds.extend(covered.map(|id| Hold::Peer {
            id,
            to: "to be in sync under that approval",
            is_stalled: true,
        }));
    }
}
