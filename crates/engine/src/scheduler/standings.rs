//! How each resource is doing, for the tasks that wait on it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::{Standing, State};
use brokerkeeper_core::resource::ResourceId;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::declared::{Declared, Version};
use crate::reconciler::Reconciler;

#[derive(Default)]
pub struct StandingsBoard(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    entries: HashMap<ResourceId, Entry>,
    /// Only a resource that another task waits on has a waker.
    wakers: HashMap<ResourceId, Arc<Notify>>,
    changes: u64,
}

struct Entry {
    version: Version,
    standing: Standing,
    state: State,
    has_ended: bool,
    /// The entry's last change had this sequence number and this time.
    changed: (u64, Instant),
}

impl StandingsBoard {
    pub fn post(&self, reconciler: &Reconciler, has_ended: bool) {
        let (id, version, standing, state) =
            (&reconciler.report.id, reconciler.version(), reconciler.standing, reconciler.report.state);
        let inner = &mut *lock(&self.0);
        match inner.entries.get_mut(id) {
            Some(entry) if (entry.version, entry.standing, entry.has_ended) == (version, standing, has_ended) => {
                entry.state = state
            }
            _ => {
                inner.changes += 1;
                let changed = (inner.changes, Instant::now());
                inner.entries.insert(id.clone(), Entry { version, standing, state, has_ended, changed });
                inner.wakers.remove(id).iter().for_each(|waker| waker.notify_waiters());
            }
        }
    }

    pub fn remove(&self, id: &ResourceId) {
        let inner = &mut *lock(&self.0);
        inner.entries.remove(id);
        inner.wakers.remove(id);
    }

    /// Returns how many changes have been posted so far.
    pub fn changes(&self) -> u64 {
        lock(&self.0).changes
    }

    fn read<T>(&self, id: &ResourceId, read: impl FnOnce(&Entry) -> Option<T>) -> Option<T> {
        read(lock(&self.0).entries.get(id)?)
    }

    /// Returns the resource's standing, or `None` until it has had a turn with its manifest as now declared.
    pub fn of(&self, id: &ResourceId, declared: &Declared) -> Option<Standing> {
        self.read(id, |entry| (declared.version(id) == Some(entry.version)).then_some(entry.standing))
    }

    pub fn is_in_sync(&self, id: &ResourceId, declared: &Declared) -> bool {
        self.read(id, |entry| Some((entry.version, entry.state))) == declared.version(id).zip(Some(State::InSync))
    }

    pub fn is_done(&self, id: &ResourceId) -> bool {
        self.read(id, |entry| Some(entry.state)).is_some_and(State::is_done)
    }

    /// Returns the resource's last state, if its task had ended by the change with this number.
    pub fn end_before(&self, id: &ResourceId, changes: u64) -> Option<State> {
        self.read(id, |entry| (entry.has_ended && entry.changed.0 <= changes).then_some(entry.state))
    }

    /// Waits for a change to the resource with a number above `after`, and returns its time.
    pub async fn changed(&self, id: &ResourceId, after: u64) -> Instant {
        loop {
            let waker = lock(&self.0).wakers.entry(id.clone()).or_default().clone();
            let woken = waker.notified();
            if let Some(at) = self.read(id, |entry| (entry.changed.0 > after).then_some(entry.changed.1)) {
                return at;
            }
            woken.await;
        }
    }
}
