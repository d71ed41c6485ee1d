//! Combines the writes of many resources into one request.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

const QUIET_FOR: Duration = Duration::from_millis(10);
/// A write waits at most this long for others to join it, so that the plan behind it does not go stale.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

type Outcome = Result<(), CallError>;

/// Counts the looks that are under way. A batch waits for them, since each may end in a write that could join it.
#[derive(Default)]
pub struct Looks(AtomicUsize);

pub struct Looking<'a>(&'a Looks);

impl Looks {
    pub fn enter(&self) -> Looking<'_> {
        self.0.fetch_add(1, Relaxed);
        Looking(self)
    }
}

impl Drop for Looking<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

pub struct Batch<T> {
    waiting: Mutex<Vec<(T, oneshot::Sender<Outcome>)>>,
    sending: tokio::sync::Mutex<()>,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), sending: Default::default() }
    }
}

impl<T> Batch<T> {
    /// Adds an item. The first caller waits until no more are coming, then calls `send`, which answers for each item.
    pub async fn join<F: Future<Output = Vec<Outcome>>>(
        &self,
        item: T,
        looks: &Looks,
        send: impl FnOnce(Vec<T>) -> F,
    ) -> Outcome {
        let (answer, mut answered) = oneshot::channel();
        lock(&self.waiting).push((item, answer));
        let _turn = self.sending.lock().await;
        if let Ok(outcome) = answered.try_recv() {
            return outcome;
        }
        let (began, mut count) = (Instant::now(), 0);
        while (count != lock(&self.waiting).len() || looks.0.load(Relaxed) > 0) && began.elapsed() < LONGEST_WAIT {
            count = lock(&self.waiting).len();
            sleep(QUIET_FOR).await;
        }
        let (items, answers): (Vec<_>, Vec<_>) = std::mem::take(&mut *lock(&self.waiting)).into_iter().unzip();
        for (answer, outcome) in answers.into_iter().zip(send(items).await) {
            let _ = answer.send(outcome);
        }
        answered.try_recv().unwrap_or_else(|_| {
            Err(CallError::new(ErrorClass::Unavailable, "The request that it was part of has no answer."))
        })
    }
}
