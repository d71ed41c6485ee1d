//! Decides when a transient error has lasted too long. The resource then fails, which ends a `sync` and is notified.

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::plan::{FailureCause, Hold, Plan, Retry};
use jiff::{SignedDuration, Timestamp};

const LONGEST_OUTAGE: SignedDuration = SignedDuration::from_mins(30);
/// An outage takes at least this many tries, since one failure on either side of a long sleep is none.
const FEWEST_TRIES: u32 = 5;
/// A rejected read is retried, since AWS also rejects one while its listing has yet to show that the cluster is busy.
const MOST_REJECTED_READS: u32 = 8;
const MOST_DENIED_LOOKS: u32 = 3;

/// A streak holds the time of the first of consecutive failures, and their number.
#[derive(Default)]
pub struct Streak(Option<(Timestamp, u32)>);

pub enum Verdict {
    Wait,
    LookAgain,
    Fail(FailureCause, String),
}

impl Streak {
    pub fn end(&mut self) {
        self.0 = None;
    }

    /// Counts a failure. Returns the number of tries, and whether they make an outage.
    fn add(&mut self, now: Timestamp) -> (u32, bool) {
        let (since, tries) = self.0.get_or_insert((now, 0));
        *tries = tries.saturating_add(1);
        (*tries, *tries >= FEWEST_TRIES && now.duration_since(*since) >= LONGEST_OUTAGE)
    }

    /// Counts a failed call, and returns whether it is worth another try.
    pub fn may_pass(&mut self, error: &CallError, is_read: bool, now: Timestamp) -> bool {
        let (tries, is_outage) = self.add(now);
        match error.class {
            ErrorClass::TooSoon if is_read => tries < MOST_REJECTED_READS,
            class if is_read => class.is_transient() && !is_outage,
            class => class != ErrorClass::Setup && !is_outage,
        }
    }

    /// Decides whether a plan that is held by a failed read should wait, be made again or fail.
    pub fn judge(&mut self, plan: &Plan, now: Timestamp) -> Verdict {
        let holds = plan.next_holds();
        let unread = holds.iter().filter(|_| !holds.contains(&Hold::Paused)).find_map(|hold| match hold {
            Hold::Unread { reason, retry } => Some((reason, *retry)),
            _ => None,
        });
        let Some((reason, retry)) = unread else {
            self.end();
            return Verdict::Wait;
        };
        match (retry, self.add(now)) {
            (Retry::Never, (MOST_DENIED_LOOKS.., _)) => {
                Verdict::Fail(FailureCause::Denied, format!("It needs {reason}."))
            }
            (Retry::Never, _) => Verdict::LookAgain,
            (_, (_, true)) => Verdict::Fail(FailureCause::Call, format!("It has waited half an hour for {reason}.")),
            (_, (_, false)) => Verdict::Wait,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the try that gives up, when the tries are so many minutes apart.
    fn gives_up_at(class: ErrorClass, is_read: bool, minutes: i64) -> Option<i64> {
        let (mut streak, error) = (Streak::default(), CallError::new(class, ""));
        let at = |number: i64| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(number * minutes);
        (1..1000).find(|number| !streak.may_pass(&error, is_read, at(*number)))
    }

    #[test]
    fn an_outage_needs_both_time_and_tries() {
        assert_eq!(gives_up_at(ErrorClass::Unavailable, true, 1), Some(31));
        assert_eq!(gives_up_at(ErrorClass::Throttled, false, 600), Some(5));
        assert_eq!(gives_up_at(ErrorClass::Unavailable, true, 0), None);
    }

    #[test]
    fn a_rejected_read_gets_a_few_tries_and_a_denied_one_none() {
        assert_eq!(gives_up_at(ErrorClass::TooSoon, true, 0), Some(8));
        assert_eq!(gives_up_at(ErrorClass::Denied, true, 0), Some(1));
    }
}
