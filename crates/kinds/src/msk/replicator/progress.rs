//! Whether a replicator has caught up, and who still reads from its source. A cut-over waits for both.

use brokerkeeper_core::plan::{HealthReport, HealthState, Replication};
use brokerkeeper_core::text::{count, some_of};

use super::gaps::MOST_TOPICS;

pub const LAG: &str = "MessageLag";
/// Each of these metrics counts a failure, which the text completes.
pub const FAILURES: [(&str, &str); 3] = [
    ("ReplicatorFailure", "It is failing as a whole"),
    ("ReplicationFailures", "It fails to copy some partitions"),
    ("ConsumerGroupOffsetSyncFailure", "It fails to copy some groups' offsets"),
];

#[derive(Default)]
pub struct Progress {
    /// These are the newest values of [`LAG`] and [`FAILURES`]. One that CloudWatch does not have is `None`.
    pub lag: Option<f64>,
    pub failures: [Option<f64>; 3],
    /// The source is read only when a person asks. The error says why its groups are not known.
    pub active_groups: Option<Result<Vec<String>, String>>,
    /// Holds the source's topics that the patterns match, in order, or `Some(None)` if those cannot be told.
    pub matching: Option<Option<Vec<String>>>,
    /// The manifest has other patterns than AWS.
    pub is_outdated: bool,
}

impl Progress {
    pub fn report(self, state: &str) -> HealthReport {
        let failing = FAILURES.iter().zip(self.failures).filter(|(_, value)| *value > Some(0.0));
        let mut reasons = Vec::from_iter(failing.map(|((metric, text), _)| format!("{text} ({metric}).")));
        reasons.extend((state == "FAILED").then(|| "It is FAILED, and copies nothing.".to_owned()));
        match self.matching.as_ref().and_then(Option::as_deref) {
            Some([]) => reasons.push("Its patterns match no topic of the source.".to_owned()),
            Some(all) if all.len() > MOST_TOPICS => {
                reasons.push(format!("It copies only {MOST_TOPICS} topics, and not {}.", some_of(&all[MOST_TOPICS..])))
            }
            _ => {}
        }
        let (is_degraded, lag) = (!reasons.is_empty(), self.lag.map(|lag| lag.max(0.0) as u64));
        let (has_caught_up, verdict) = match lag {
            Some(lag @ 1..) => {
                (Some(false), format!("It has not caught up: it has yet to read {}.", count(lag as usize, "record")))
            }
            _ if is_degraded => (Some(false), "It has not caught up.".to_owned()),
            _ if self.is_outdated => {
                (Some(false), "It has not caught up, since it does not have its manifest's patterns yet.".to_owned())
            }
            None => (None, "CloudWatch has no recent lag of it, so whether it has caught up is not known.".to_owned()),
            Some(0) if self.matching == Some(None) => (
                None,
                format!(
                    "It has no lag. Check that its patterns match from 1 to {MOST_TOPICS} topics, which cannot be told from here."
                ),
            ),
            Some(0) => (Some(true), "It has caught up.".to_owned()),
        };
        reasons.push(verdict);
        reasons.extend(self.active_groups.as_ref().map(|groups| match groups {
            Ok(groups) if groups.is_empty() => "No consumer group is active on the source.".to_owned(),
            Ok(groups) => format!("These consumer groups are active on the source: {}.", some_of(groups)),
            Err(error) => format!("The source's consumer groups are not known. {error}"),
        }));
        let replication = Replication {
            has_caught_up,
            message_lag: lag,
            active_source_groups: self.active_groups.and_then(Result::ok),
        };
        let state = match lag {
            _ if is_degraded => HealthState::Degraded,
            Some(_) => HealthState::Ok,
            None => HealthState::Unknown,
        };
        HealthReport { state, reasons, replication: Some(replication), ..HealthReport::default() }
    }
}
