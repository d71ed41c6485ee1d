//! How long a step takes.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::text::duration;

/// Only this many recent operations count, since older ones say less about the data that the brokers hold now.
const MOST_SAMPLES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    pub seconds: u32,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    /// The estimate comes from the resource's own past operations.
    History,
    Typical,
}

impl Estimate {
    /// A step that is over with its reply has this estimate.
    pub const ONE_CALL: Self = Self { seconds: 1, basis: Basis::Typical };

    pub const fn minutes(minutes: u32) -> Self {
        Self { seconds: minutes.saturating_mul(60), basis: Basis::Typical }
    }

    /// Returns the median of the newest few durations, in seconds, or `self` if there are none.
    pub fn unless_known_from(self, newest_first: impl Iterator<Item = u32>) -> Self {
        let mut samples: Vec<u32> = newest_first.take(MOST_SAMPLES).collect();
        samples.sort_unstable();
        samples.get(samples.len() / 2).map_or(self, |median| Self { seconds: *median.max(&1), basis: Basis::History })
    }

    pub fn after(self, start: Timestamp) -> Timestamp {
        start.checked_add(SignedDuration::from_secs(self.seconds.into())).unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let basis = if self.basis == Basis::History { ", by its past operations" } else { "" };
        write!(f, "about {}{basis}", duration(self.seconds.into()))
    }
}
