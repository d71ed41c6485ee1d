//! A task's dealings with the fleet: asking before a step, telling after a turn, and watching once its work is done.

use std::sync::atomic::Ordering;

use brokerkeeper_core::plan::{FailureCause, FleetHold, Outlook};
use tokio::time::Instant;

use super::ticks::Tick;
use super::{Scheduler, StopPolicy};
use crate::declared::Version;
use crate::fleet::{Clearance, LookResult};
use crate::permit::Permit;
use crate::reconciler::{Freshness, Next, Reconciler};
use crate::report::Report;

impl Scheduler {
    /// Asks the fleet for a permit to send the first step. The error says what to do instead.
    pub(super) fn clear(&self, reconciler: &mut Reconciler) -> Result<Permit, Next> {
        let (id, step) = (reconciler.report.id.clone(), reconciler.report.plan.steps.first());
        let (Some(step), Ok(remote), true) = (step, reconciler.remote(), self.fleet.has(&id)) else {
            return Ok(self.permit.clone());
        };
        match self.fleet.clear(&id, step, remote.now(), reconciler.refreshed_for == Some(step.key)) {
            Clearance::Go => {
                let (fleet, step) = (self.fleet.clone(), step.clone());
                Ok(self.permit.only_while(move || fleet.still_clears(&id, &step, remote.now())))
            }
            Clearance::RefreshAll => {
                reconciler.refreshed_for = Some(step.key);
                Err(Next::RefreshAll)
            }
            Clearance::Wait(left) => Err(Next::Yield(left)),
            Clearance::Held => Err(Next::Look),
        }
    }

    /// Posts a turn's result. `version` is the manifest's as the turn began, and `next` is `None` once the task ends.
    pub(super) fn tell_fleet(
        &self,
        reconciler: &Reconciler,
        version: Option<Version>,
        since: Instant,
        next: Option<&Next>,
    ) {
        self.fleet.post(&reconciler.report.id, || LookResult {
            version,
            since,
            status: reconciler.status(),
            now: reconciler.report.read_at,
            has_checked_health: reconciler.checks_health,
            is_idle: reconciler.is_watching || next.is_none(),
            can_answer: !matches!(next, None | Some(Next::BackOff(_) | Next::RefreshAll)),
        });
    }

    pub(super) fn ends_at_fleet_hold(&self, report: &Report) -> bool {
        let is_final = |hold: &FleetHold| matches!(hold.outlook, Outlook::Stalled | Outlook::Stopped);
        self.policy != StopPolicy::Never && report.fleet_hold().is_some_and(is_final)
    }

    /// Returns whether the task may end on these holds. Stale ones would make the exit code depend on who looked first.
    pub(super) fn may_end(&self, reconciler: &Reconciler, holds: &[FleetHold], freshness: Freshness) -> bool {
        self.tell_fleet(reconciler, Some(reconciler.version()), freshness.since, Some(&Next::Rest));
        self.fleet.confirms(&reconciler.report.id, holds)
    }

    /// Fails a resource that waits for one in trouble, as a run that ends must.
    pub(super) fn fail_if_stopped(reconciler: &mut Reconciler) {
        if let Some(hold) = reconciler.report.fleet_hold().filter(|hold| hold.outlook >= Outlook::Recovering) {
            reconciler.fail(FailureCause::Peer, format!("It is stopped by {}.", hold.reason));
        }
    }

    pub(super) fn end_work(&self) {
        if self.working.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.work_is_done.tick(Instant::now());
        }
    }

    /// Keeps looking for the fleet until all work is done. It makes no write, so it can be cancelled at any point.
    pub(super) async fn watch_until_work_is_done(&self, reconciler: &mut Reconciler, last: Option<Tick>) {
        let seen = self.work_is_done.last();
        if self.working.load(Ordering::Relaxed) > 0 {
            tokio::select! {
                biased;
                _ = self.work_is_done.after(seen) => {}
                _ = Box::pin(self.take_turns(reconciler, last)) => {}
            }
        }
    }
}
