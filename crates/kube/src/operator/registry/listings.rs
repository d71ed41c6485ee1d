//! Which watches have listed their kind, and which keep failing to.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

/// A watch counts as broken after this many failures, since fewer may be an API server that restarts.
const FAILURES_THAT_LAST: u32 = 3;
/// A recovery must last this long: with permission to `list` and not to `watch`, a failure follows each listing.
const RECOVERED_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Listings {
    listed: HashSet<usize>,
    failing: HashMap<usize, Failing>,
}

struct Failing {
    kind: &'static str,
    error: String,
    failures: u32,
    listed_at: Option<Instant>,
}

impl Failing {
    fn is_over(&self) -> bool {
        self.listed_at.is_some_and(|at| at.elapsed() > RECOVERED_AFTER)
    }

    fn lasts(&self) -> bool {
        self.failures >= FAILURES_THAT_LAST && !self.is_over()
    }
}

impl Listings {
    pub fn succeed(&mut self, watch: usize) {
        self.listed.insert(watch);
        self.failing.entry(watch).and_modify(|failing| failing.listed_at = Some(Instant::now()));
    }

    pub fn fail(&mut self, watch: usize, kind: &'static str, error: String) {
        let earlier =
            self.failing.get(&watch).filter(|failing| !failing.is_over()).map_or(0, |failing| failing.failures);
        self.failing.insert(watch, Failing { kind, error, failures: earlier.saturating_add(1), listed_at: None });
    }

    /// Returns whether each of the watches has listed its kind, or is known to be unable to.
    pub fn are_known(&self, watches: usize) -> bool {
        (0..watches).all(|watch| self.listed.contains(&watch) || self.failing.get(&watch).is_some_and(Failing::lasts))
    }

    pub fn unlisted(&self) -> BTreeMap<&'static str, String> {
        let lasting = self.failing.values().filter(|failing| failing.lasts());
        lasting.map(|failing| (failing.kind, failing.error.clone())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_counts_as_unlisted_only_after_several_failures() {
        let mut listings = Listings::default();
        listings.succeed(0);
        for is_lasting in [false, false, true] {
            listings.fail(1, "Topic", "denied".into());
            assert_eq!((listings.are_known(2), listings.unlisted().contains_key("Topic")), (is_lasting, is_lasting));
        }
    }
}
