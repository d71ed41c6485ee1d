//! The driver and the settings that all resources of one run share.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use crate::driver::Driver;
use crate::report::{Nobody, Observer};
use crate::rules::Rules;

pub struct Engine {
    pub driver: Arc<dyn Driver>,
    pub owner: String,
    pub adopt: bool,
    pub poll_interval: Duration,
    pub rules: Rules,
    pub observer: Arc<dyn Observer>,
}

impl Engine {
    /// Returns an engine that ignores the saved plan and reports to no observer, for a survey of every step.
    pub fn unreviewed(&self) -> Self {
        let rules = Rules { reviewed: None, ..self.rules.clone() };
        Self { driver: self.driver.clone(), owner: self.owner.clone(), rules, observer: Arc::new(Nobody), ..*self }
    }

    /// Returns the time between looks at a resource that has nothing to do, or waits for a time or a person.
    pub fn default_resync_interval(&self) -> Duration {
        self.poll_interval * 10
    }
}

/// Returns pauses that double from `first` up to a minute, each lengthened at random so that callers spread out.
pub fn backoff(first: Duration) -> ExponentialBackoff {
    let builder = ExponentialBuilder::new().with_min_delay(first).with_max_delay(Duration::from_mins(1));
    builder.with_jitter().with_jitter_seed(fastrand::u64(..)).without_max_times().build()
}
