//! Detects that somebody else undoes our writes, as a second controller with another manifest does.

use std::time::Duration;

use brokerkeeper_core::plan::{Failure, FailureCause, Key, Step};
use jiff::Timestamp;

/// The same drift is corrected at most this many times within `SPAN`.
const MOST_REPEATS: usize = 3;
/// The span is long, since a rolling restart takes an hour or more and each round of undo and redo has two.
const SPAN: Duration = Duration::from_hours(24);

/// Records the aim and the time of each write that AWS has accepted for the manifest as it stands.
#[derive(Default)]
pub struct Contest(Vec<(Key, Timestamp)>);

impl Contest {
    pub fn record(&mut self, step: &Step, now: Timestamp) {
        self.0.retain(|(_, at)| now.duration_since(*at).unsigned_abs() < SPAN);
        self.0.extend(step.aim().map(|aim| (aim, now)));
    }

    /// Forgets the writes with this step's aim, since a write that has failed was not undone by anybody.
    pub fn forget(&mut self, step: &Step) {
        let failed = step.aim();
        self.0.retain(|(aim, _)| Some(*aim) != failed);
    }

    pub fn judge(&self, step: &Step, now: Timestamp) -> Option<Failure> {
        let aim = (self.0.len() >= MOST_REPEATS).then(|| step.aim())??;
        let (_, oldest) = self.0.iter().rev().filter(|(earlier, _)| *earlier == aim).nth(MOST_REPEATS - 1)?;
        let retry_at = oldest.checked_add(SPAN).ok().filter(|retry| *retry > now)?;
        let error = format!(
            "Somebody else has undone this {MOST_REPEATS} times within a day: {step}. Look for a second controller or \
             tool that manages it. It is not done again until the manifest is edited, or the day is over."
        );
        Some(Failure { key: step.key, cause: FailureCause::Contested, error, retry_at: Some(retry_at) })
    }
}
