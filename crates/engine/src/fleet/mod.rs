//! Waves, canaries, failures and the limit: the holds that one resource gets from the others.
//!
//! 1. After each turn a resource posts its stance, which follows from what AWS said.
//! 2. `rules` makes holds of all the stances, and wakes those whose holds have changed.
//! 3. A stance can be minutes old, so a disruptive step first calls the roll: every member looks again.
//! 4. Another process may have given its turn away, so one that has only just come into line first lets that show.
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
    /// Only AWS's records say how long it was healthy before this process began.
    pub needs_history: bool,
    pub checks_health: bool,
    pub change_record: Option<Key>,
}

/// What a turn has found.
pub(crate) struct LookResult {
    pub version: Option<Version>,
    /// The reads behind it began after this.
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

    /// As far as that is known without judging the fleet anew, which a survey does only between its rounds.
    pub fn describe_look(&self, id: &ResourceId) -> LookRequest {
        self.state().turn(id, &self.engine).unwrap_or_default()
    }

    pub fn post(&self, id: &ResourceId, post: impl FnOnce() -> LookResult) {
        let mut state = self.state();
        if state.entry(id).is_some() && state.post(id, post()) {
            self.refreshed.notify_waiters();
        }
    }

    /// Whether holds that were given earlier are what the looks of all the members lead to.
    pub fn confirms(&self, id: &ResourceId, holds: &[FleetHold]) -> bool {
        let mut state = self.judged();
        state.is_complete() && state.entry(id).is_none_or(|entry| entry.holds == holds)
    }

    /// Wakes those whose holds the posts so far have changed.
    pub fn wake_changed(&self) {
        drop(self.judged());
    }

    /// Until it has a reason to look again.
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

    /// Joins the roll call that is under way, if there is one. Gives its time, once all have answered.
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

    /// With `Go`, the step has its place.
    pub fn clear(&self, id: &ResourceId, step: &Step, now: Timestamp, has_refreshed: bool) -> Clearance {
        if !step.follows_waves() {
            return Clearance::Go;
        }
        self.judged().clear(id, step, now, has_refreshed, &self.engine)
    }

    /// For the moment at which the request leaves.
    pub fn still_clears(&self, id: &ResourceId, step: &Step, now: Timestamp) -> bool {
        !step.follows_waves() || self.judged().entry(id).is_none_or(|entry| !entry.holds_back(step, now))
    }
}
