//! A tick that many tasks wait for. Tokio's `watch` wakes them in a random order, which no seed could replay.

use std::sync::Mutex;

use brokerkeeper_core::lock::lock;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

pub struct Ticks {
    last: Mutex<Tick>,
    ticked: Notify,
    /// Each of these waiters has the time since which it has been busy.
    in_order: Mutex<Vec<(Instant, oneshot::Sender<()>)>>,
}

#[derive(Clone, Copy)]
pub struct Tick {
    number: u64,
    pub at: Instant,
}

impl Ticks {
    pub fn new() -> Self {
        Self {
            last: Mutex::new(Tick { number: 0, at: Instant::now() }),
            ticked: Notify::new(),
            in_order: Mutex::default(),
        }
    }

    pub fn last(&self) -> Tick {
        *lock(&self.last)
    }

    pub fn tick(&self, at: Instant) {
        let number = self.last().number + 1;
        *lock(&self.last) = Tick { number, at };
        let mut in_order = std::mem::take(&mut *lock(&self.in_order));
        in_order.sort_by_key(|(busy_since, _)| *busy_since);
        for (_, waiter) in in_order {
            let _ = waiter.send(());
        }
        self.ticked.notify_waiters();
    }

    /// Waits like [`Self::after`]. The longest busy wake first, since their work is likeliest to be over.
    pub async fn after_those_before(&self, seen: Tick, busy_since: Instant) -> Instant {
        if self.last().number == seen.number {
            let (waiter, ticked) = oneshot::channel();
            lock(&self.in_order).push((busy_since, waiter));
            let _ = ticked.await;
        }
        self.last().at
    }

    /// Waits for a tick later than `seen`, and returns the time of the latest.
    pub async fn after(&self, seen: Tick) -> Instant {
        let ticked = self.ticked.notified();
        if self.last().number == seen.number {
            ticked.await;
        }
        self.last().at
    }
}
