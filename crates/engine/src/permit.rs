//! Permission to write, which can run out while a request is queued.

use std::sync::Arc;

use tokio::sync::watch;

type Condition = Arc<dyn Fn() -> bool + Send + Sync>;

/// A run has one permit, and adds conditions to a copy of it for each write.
#[derive(Clone)]
pub struct Permit {
    /// The value turns true on a signal, on a timeout, or when the operator stops leading.
    stop: watch::Receiver<bool>,
    conditions: Vec<Condition>,
    /// Only a step that has passed admission as a delete gets this right.
    may_delete: bool,
}

impl Permit {
    pub fn until(stop: watch::Receiver<bool>) -> Self {
        Self { stop, conditions: Vec::new(), may_delete: false }
    }

    pub fn unlimited() -> Self {
        Self::until(watch::channel(false).1)
    }

    pub fn only_while(&self, condition: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        let mut narrower = self.clone();
        narrower.conditions.push(Arc::new(condition));
        narrower
    }

    pub fn to_delete(self) -> Self {
        Self { may_delete: true, ..self }
    }

    pub fn may_delete(&self) -> bool {
        self.may_delete
    }

    /// Returns whether the write may still be sent. Call it just before the request leaves.
    pub fn holds(&self) -> bool {
        !*self.stop.borrow() && self.conditions.iter().all(|condition| condition())
    }

    pub async fn stopped(&self) {
        if self.stop.clone().wait_for(|stop| *stop).await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    /// Runs `work`, or returns `None` if the run stops first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stopped() => None,
            result = work => Some(result),
        }
    }
}
