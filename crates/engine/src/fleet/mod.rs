//! Waves, canaries, failures and the limit: the holds that one resource gets from the others.
//!
//! 1. After each turn a resource posts its status, which follows from what AWS said.
//! 2. `rules` derives holds from all the statuses, and members whose holds have changed are woken.
//! 3. A status can be minutes old, so a disruptive step first asks for a refresh: every member looks again.
//! 4. Another process may be starting a later member, so one that has just come into line waits for that to show.
//! 5. The step then claims its place under one lock, and asks once more as its request leaves.

mod membership;
mod rules;
mod state;
mod status;
#[cfg(test)]
mod tests;
mod waves;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::{FleetHold, Key, Step};
use brokerkeeper_core::resource::ResourceId;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::declared::{Declared, Version};
use crate::engine::Engine;
pub(crate) use membership::{Group, group_of};
use state::FleetState;
pub(crate) use status::RolloutStatus;

pub(crate) struct Fleet {
    engine: Arc<Engine>,
    declared: watch::Receiver<Declared>,
    is_enabled: bool,
    state: Mutex<FleetState>,
    refreshed: Notify,
}

/// What the fleet asks of a member's next turn.
#[derive(Default)]
pub(crate) struct LookRequest {
    pub holds: Vec<FleetHold>,
    /// The turn's reads must have begun after this.
    pub woken_at: Option<Instant>,
    /// The look must read past operations, since only they say how long the member was healthy before this process.
    pub needs_history: bool,
    pub checks_health: bool,
    pub change_record: Option<Key>,
}

/// What a turn has found.
pub(crate) struct LookResult {
    pub version: Option<Version>,
    /// The reads behind the result began after this time.
    pub since: Instant,
    pub status: RolloutStatus,
    pub now: Option<Timestamp>,
    pub has_checked_health: bool,
    pub is_idle: bool,
    pub can_answer: bool,
}

pub(crate) enum Clearance {
    Go,
    RefreshAll,
    Wait(Duration),
    Held,
}

impl Fleet {
    pub fn new(engine: Arc<Engine>, declared: watch::Receiver<Declared>, is_enabled: bool) -> Self {
        Self { engine, declared, is_enabled, state: Mutex::default(), refreshed: Notify::new() }
    }

    fn state(&self) -> MutexGuard<'_, FleetState> {
        let (mut state, declared) = (lock(&self.state), self.declared.borrow());
        if self.is_enabled && !state.enrolled.as_ref().is_some_and(|enrolled| enrolled.is_same_set(&declared)) {
            state.enrol(&declared, &self.engine);
            self.refreshed.notify_waiters();
        }
        state
    }

    fn judged(&self) -> MutexGuard<'_, FleetState> {
        let mut state = self.state();
        state.judge(&self.engine);
        state
    }

    pub fn has(&self, id: &ResourceId) -> bool {
        self.state().entry(id).is_some()
    }

    pub fn begin_look(&self, id: &ResourceId) -> LookRequest {
        let mut state = self.judged();
        let woken_at = state.entry(id).and_then(|entry| entry.woken_at.take());
        LookRequest { woken_at, ..state.turn(id, &self.engine).unwrap_or_default() }
    }

    /// Returns the request without recomputing the holds, which a survey does only between its rounds.
    pub fn describe_look(&self, id: &ResourceId) -> LookRequest {
        self.state().turn(id, &self.engine).unwrap_or_default()
    }

    pub fn post(&self, id: &ResourceId, post: impl FnOnce() -> LookResult) {
        let mut state = self.state();
        if state.entry(id).is_some() && state.post(id, post()) {
            self.refreshed.notify_waiters();
        }
    }

    /// Returns whether every member has been looked at, and the holds given earlier are still the right ones.
    pub fn confirms(&self, id: &ResourceId, holds: &[FleetHold]) -> bool {
        let mut state = self.judged();
        state.is_complete() && state.entry(id).is_none_or(|entry| entry.holds == holds)
    }

    /// Recomputes the holds, and wakes the members whose holds have changed.
    pub fn wake_changed(&self) {
        drop(self.judged());
    }

    /// Waits until the member has a reason to look again, and returns when that reason arose.
    pub async fn woken(&self, id: &ResourceId) -> Instant {
        loop {
            let Some(waker) = self.state().entry(id).map(|entry| entry.waker.clone()) else {
                return std::future::pending().await;
            };
            let waking = waker.notified();
            if let Some(at) = self.state().entry(id).and_then(|entry| entry.woken_at) {
                return at;
            }
            waking.await;
        }
    }

    /// Starts a refresh, or joins the one under way. Returns its start time once every member has looked again.
    pub async fn refresh_all(&self) -> Instant {
        let called_at = self.state().refresh_all();
        loop {
            let answered = self.refreshed.notified();
            if self.state().has_answers_to(called_at) {
                return called_at;
            }
            answered.await;
        }
    }

    /// Decides whether the step may be sent. With `Go`, it has claimed its place under the limit.
    pub fn clear(&self, id: &ResourceId, step: &Step, now: Timestamp, has_refreshed: bool) -> Clearance {
        if !step.follows_waves() {
            return Clearance::Go;
        }
        self.judged().clear(id, step, now, has_refreshed, &self.engine)
    }

    /// Returns whether the step is still free of the fleet's holds, at the moment when its request leaves.
    pub fn still_clears(&self, id: &ResourceId, step: &Step, now: Timestamp) -> bool {
        !step.follows_waves() || self.judged().entry(id).is_none_or(|entry| !entry.holds_back(step, now))
    }
}
