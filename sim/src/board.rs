//! State that the simulator shares with a thread that keeps real processes running.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub struct Board<T>(Arc<Mutex<T>>);

impl<T> Board<T> {
    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

// A derived `Clone` would require the state itself to be `Clone`.
impl<T> Clone for Board<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
