//! How a step is sent.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::Key;

/// Only the list of kinds implements this, so a call that nothing could send does not compile.
pub trait Registered {}

/// An action is one call, with every value that it needs. The driver that sends it downcasts it to its type.
pub trait Action: Registered + Any + fmt::Debug + Send + Sync {
    /// Returns what the call deletes, or `None` if it only changes settings or adds something.
    fn deletes(&self) -> Option<DeleteTarget>;

    /// Returns whether the call waits for other resources' calls, to share one request with them.
    fn is_batched(&self) -> bool {
        false
    }
}

/// What a call deletes.
pub struct DeleteTarget {
    /// A manifest could refer to the target by any of these names.
    pub names: Vec<String>,
    /// The target is only a part, and the rest of its resource can be deleted without it.
    pub can_stay_behind: bool,
}

impl DeleteTarget {
    pub fn named(name: &str) -> Self {
        Self { names: vec![name.to_owned()], can_stay_behind: false }
    }
}

/// What AWS does with a request that is sent twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Repeat {
    /// A token or a unique name makes the second request harmless.
    #[default]
    Idempotent,
    /// The request names the version that it was planned from, and is refused once that has changed.
    Versioned,
    /// AWS does the work twice.
    NotIdempotent,
}

/// How the changes of a step are divided among calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Grouping {
    #[default]
    Whole,
    /// Holds decide whether the changes go in one call or in several, so each change has a key for saved plans.
    Parts(Vec<Key>),
    /// The step is sent again until nothing of it is left. The key is that of the next batch.
    Batch(Key),
}

#[derive(Clone, Debug, Default)]
pub struct Delivery {
    /// The call is `None` while it needs a value that an earlier step will bring.
    pub action: Option<Arc<dyn Action>>,
    pub grouping: Grouping,
    pub repeat: Repeat,
    /// The step is over with its reply, so whatever keeps the resource busy afterwards is not its work.
    pub is_instant: bool,
    /// AWS may go on rejecting the step for hours, and that counts as a wait.
    pub may_be_deferred: bool,
    /// A failure of the step's operation is the manifest's fault, so a new `sync` does not try it again.
    pub fails_for_good: bool,
    /// The step would do harm if the reads behind it had missed a recent write, so they are made twice.
    pub confirm_after_lag: bool,
    /// This replaces the usual [aim](super::Step::aim), for a step whose changes do not tell what it achieves.
    pub aim: Option<Key>,
}

impl Delivery {
    pub fn parts(&self) -> &[Key] {
        if let Grouping::Parts(parts) = &self.grouping { parts } else { &[] }
    }

    pub fn batch(&self) -> Option<Key> {
        if let Grouping::Batch(batch) = self.grouping { Some(batch) } else { None }
    }
}
