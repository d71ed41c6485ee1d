//! The rate limit of one account in one region.
//!
//! AWS publishes no rate for MSK, and other programs share it. So calls are not spaced at all until
//! AWS throttles one; then the gap between them doubles, and each success narrows it again.
//! Waiting calls go in the order in which their work began, and writes go before all reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// Each call in flight holds a connection, which keeps a buffer as large as its largest reply.
const MOST_IN_FLIGHT: usize = 32;
const FIRST_GAP: Duration = Duration::from_millis(20);
const WIDEST_GAP: Duration = Duration::from_secs(2);

tokio::task_local! {
    /// The queue position of the work that this task is doing. A call without one, such as a write, goes first.
    static TURN: u64;
}

#[derive(Default)]
pub struct Limiter(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// The waiting calls, ordered by turn and then by arrival.
    waiting: BTreeMap<(u64, u64), Arc<Notify>>,
    issued: u64,
    in_flight: usize,
    last_call: Option<Instant>,
    gap: Duration,
    widened_at: Option<Instant>,
}

/// Holds a place in the queue, and then counts as a call in flight until it is dropped.
pub struct Slot<'a> {
    limiter: &'a Limiter,
    place: (u64, u64),
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let inner = &mut *lock(&self.limiter.0);
        if inner.waiting.remove(&self.place).is_none() {
            inner.in_flight -= 1;
        }
        inner.wake_first();
    }
}

impl Inner {
    fn issue(&mut self) -> u64 {
        self.issued += 1;
        self.issued
    }

    fn wake_first(&self) {
        self.waiting.values().take(1).for_each(|first| first.notify_one());
    }

    /// Starts the call if it may go now. If it is only too early, the error has the time at which to try again.
    fn try_start(&mut self, place: (u64, u64)) -> Result<(), Option<Instant>> {
        if self.waiting.keys().next() != Some(&place) || self.in_flight >= MOST_IN_FLIGHT {
            return Err(None);
        }
        if let Some(due) = self.last_call.map(|last| last + self.gap).filter(|due| *due > Instant::now()) {
            return Err(Some(due));
        }
        self.waiting.remove(&place);
        (self.in_flight, self.last_call) = (self.in_flight + 1, Some(Instant::now()));
        self.wake_first();
        Ok(())
    }
}

impl Limiter {
    pub async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        let turn = lock(&self.0).issue();
        TURN.scope(turn, work).await
    }

    pub async fn wait_for_slot(&self) -> Slot<'_> {
        let bell = Arc::new(Notify::new());
        let slot = {
            let inner = &mut *lock(&self.0);
            let place = (TURN.try_with(|turn| *turn).unwrap_or(0), inner.issue());
            inner.waiting.insert(place, bell.clone());
            Slot { limiter: self, place }
        };
        loop {
            let started = lock(&self.0).try_start(slot.place);
            match started {
                Ok(()) => return slot,
                Err(Some(due)) => sleep_until(due).await,
                Err(None) => bell.notified().await,
            }
        }
    }

    pub fn record(&self, throttled: bool) {
        let inner = &mut *lock(&self.0);
        if !throttled {
            inner.gap = inner.gap.mul_f64(0.9).saturating_sub(Duration::from_micros(100));
        } else if inner.widened_at.is_none_or(|at| at.elapsed() > inner.gap.max(Duration::from_millis(200))) {
            // Calls that were in flight together are throttled together, so they widen the gap only once.
            (inner.gap, inner.widened_at) = ((inner.gap * 2).clamp(FIRST_GAP, WIDEST_GAP), Some(Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn time_of_ten_calls(limiter: &Limiter) -> Duration {
        let start = Instant::now();
        for _ in 0..10 {
            limiter.wait_for_slot().await;
        }
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn calls_are_spaced_only_while_aws_throttles() {
        let limiter = Limiter::default();
        assert_eq!(time_of_ten_calls(&limiter).await, Duration::ZERO);
        (0..50).for_each(|_| limiter.record(true));
        assert_eq!(time_of_ten_calls(&limiter).await, FIRST_GAP * 10);
        limiter.record(true);
        tokio::time::advance(Duration::from_secs(1)).await;
        limiter.record(true);
        assert!(time_of_ten_calls(&limiter).await >= FIRST_GAP * 18);
        (0..100).for_each(|_| limiter.record(false));
        assert_eq!(time_of_ten_calls(&limiter).await, Duration::ZERO);
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_began_first_ends_first_and_a_caller_that_gives_up_blocks_nobody() {
        let (limiter, calls) = (&Limiter::default(), &Mutex::new(String::new()));
        limiter.wait_for_slot().await;
        limiter.record(true);
        let work = |name: char| {
            limiter.in_turn(async move {
                for _ in 0..3 {
                    let _slot = limiter.wait_for_slot().await;
                    lock(calls).push(name);
                }
            })
        };
        let impatient = tokio::time::timeout(FIRST_GAP / 2, limiter.wait_for_slot());
        let (gave_up, ..) = tokio::join!(biased; impatient, work('a'), work('b'), work('c'));
        assert!(gave_up.is_err());
        assert_eq!(*lock(calls), "aaabbbccc");
    }
}
