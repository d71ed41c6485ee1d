//! The wording that plans on EC2 and on Kubernetes share.

use brokerkeeper_core::plan::{Cause, Effect, Health, Plan, Refusal};

pub(super) const RECONNECT: Effect =
    Effect::new("reconnect", "clients are disconnected once, and reconnect to the same address");

/// Adds to each refusal that the broker is down. The refusal would otherwise hide that, and nobody would be notified.
pub(super) fn say_if_down(mut plan: Plan) -> Plan {
    let Health::Sick(what) = plan.facts.health else { return plan };
    for refusal in plan.refusals.iter_mut().filter(|refusal| refusal.cause != Cause::RevisionFailed) {
        refusal.reason = format!("{} Meanwhile the broker {what}.", refusal.reason);
    }
    plan
}

/// Returns the refusal for a revision that failed its check. `standing` says what serves meanwhile.
pub(super) fn revision_failed(revision: &str, reason: &str, standing: &str, help: String) -> Refusal {
    let reason = format!("Revision {revision} did not start: {}. {standing}", reason.trim_end_matches('.'));
    Refusal::new(Cause::RevisionFailed, "spec", reason, help)
}
