//! The rate limit, clock and call counts that all calls to one account and region share, whichever role makes them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::lock::lock;

use super::AwsError;
use super::clock::Clock;
use super::limiter::Limiter;

#[derive(Default)]
pub struct Account {
    pub name: String,
    pub limiter: Limiter,
    pub clock: Clock,
    counts: Mutex<BTreeMap<&'static str, CallCounts>>,
}

#[derive(Clone, Default)]
pub struct CallCounts {
    pub account: String,
    pub region: String,
    pub action: &'static str,
    pub calls: i64,
    pub errors: i64,
    pub throttles: i64,
}

impl Account {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn record(&self, action: &'static str, error: Option<&AwsError>) {
        let class = error.map(|error| error.class);
        self.limiter.record(class == Some(ErrorClass::Throttled));
        let mut counts = lock(&self.counts);
        let counts = counts.entry(action).or_default();
        counts.calls += 1;
        match class {
            None | Some(ErrorClass::NotFound) => {}
            Some(ErrorClass::Throttled) => counts.throttles += 1,
            Some(_) => counts.errors += 1,
        }
    }

    pub fn counts(&self, account: &str, region: &str) -> Vec<CallCounts> {
        lock(&self.counts)
            .iter()
            .map(|(action, counts)| CallCounts {
                account: account.to_owned(),
                region: region.to_owned(),
                action,
                ..counts.clone()
            })
            .collect()
    }
}
