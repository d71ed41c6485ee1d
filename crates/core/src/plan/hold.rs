//! Why a step cannot start now.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::{Failure, FleetHold, FleetRule};
use crate::annotation::Annotation;
use crate::resource::ResourceId;
use crate::text::time;

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Paused,
    /// The step has failed, and is not tried again yet.
    Failed(Failure),
    /// An operation on the same resource has failed, so its brokers may not be fit for another restart.
    AfterFailure,
    Approval {
        /// The token approves every step of the plan that needs approval.
        token: Arc<str>,
    },
    Window {
        window: String,
        opens: Timestamp,
    },
    /// AWS takes no such change before this time.
    Cooldown {
        reason: String,
        until: Timestamp,
    },
    /// A manifest that this one refers to has to act first.
    Peer {
        id: ResourceId,
        /// The text follows "waiting for" and the peer's name, as in "to be accepted".
        to: &'static str,
        /// That manifest is itself held, refused or has failed.
        is_stalled: bool,
    },
    /// A manifest that uses this one is deleted first.
    User(ResourceId),
    Fleet(FleetHold),
    /// Clients would suffer if the step went now. No listing shows a recovery, so each resync reads the health again.
    Health {
        /// The reason follows "waiting for" in a message.
        reason: String,
        needs_a_person: bool,
    },
    /// A read that the step depends on has failed. If that lasts, the resource fails.
    Unread {
        /// The reason follows "waiting for" in a message, and includes the error.
        reason: String,
        retry: Retry,
    },
    /// AWS or Kubernetes is at work on something, and only a poll shows the end.
    Pending(String),
}

/// When a failed read is worth making again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    /// The read is expected to work at any moment.
    Soon,
    Later,
    /// Only a person can fix the cause, as with a denied permission.
    Never,
}

impl Hold {
    pub fn for_recovery(reason: impl Into<String>) -> Self {
        Self::Health { reason: reason.into(), needs_a_person: false }
    }

    pub fn for_a_person(reason: impl Into<String>) -> Self {
        Self::Health { reason: reason.into(), needs_a_person: true }
    }

    pub fn unread(reason: impl Into<String>, retry: Retry) -> Self {
        Self::Unread { reason: reason.into(), retry }
    }

    /// Returns whether the hold should end soon, and only a poll will show that.
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending(_) | Self::Unread { retry: Retry::Soon, .. })
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Paused => "paused",
            Self::Failed(_) | Self::AfterFailure => "failure",
            Self::Approval { .. } => "approval",
            Self::Window { .. } => "window",
            Self::Cooldown { .. } => "cooldown",
            Self::Peer { .. } | Self::User(_) => "peer",
            Self::Fleet(FleetHold { rule: FleetRule::Failure(_), .. }) => "failure",
            Self::Fleet(FleetHold { rule: FleetRule::Wave | FleetRule::Revocations, .. }) => "wave",
            Self::Fleet(FleetHold { rule: FleetRule::Canary, .. }) => "canary",
            Self::Fleet(FleetHold { rule: FleetRule::Limit, .. }) => "limit",
            Self::Pending(_) | Self::Unread { retry: Retry::Soon, .. } => "pending",
            Self::Health { .. } | Self::Unread { .. } => "health",
        }
    }

    /// Returns whether the hold may last hours, so that other steps should go first.
    pub fn is_lasting(&self) -> bool {
        !self.is_pending() && !matches!(self, Self::User(_) | Self::Peer { is_stalled: false, .. })
    }

    pub fn of_fleet(&self) -> Option<&FleetHold> {
        if let Self::Fleet(hold) = self { Some(hold) } else { None }
    }

    pub fn wait(&self) -> Wait {
        match self {
            Self::Paused => Wait::new(format!("the annotation {} to be removed", Annotation::PAUSED.key)),
            Self::Failed(failure) => Wait { until: failure.retry_at, ..Wait::new("another try, since it has failed") },
            Self::AfterFailure => Wait::new("the failed operation to be dealt with"),
            Self::Approval { token } => {
                Wait::new(format!("approval: annotate it with {}={token}", Annotation::APPROVED_PLAN.key))
            }
            Self::Window { window, opens } => Wait::new(format!("the maintenance window ({window})")).until(*opens),
            Self::Cooldown { reason, until } => Wait::new(reason).until(*until),
            Self::Peer { id, to, .. } => Wait::on(id, to),
            Self::User(id) => Wait::on(id, "to be deleted"),
            Self::Fleet(hold) => Wait { until: hold.until, ..Wait::new(&*hold.reason) },
            Self::Health { reason, .. } | Self::Unread { reason, .. } | Self::Pending(reason) => Wait::new(reason),
        }
    }
}

impl Serialize for Hold {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Coded {
            code: &'static str,
            #[serde(flatten)]
            wait: Wait,
        }
        Coded { code: self.code(), wait: self.wait() }.serialize(serializer)
    }
}

/// A hold, or any other wait, as it is reported.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Wait {
    /// The reason follows "waiting for" in a message.
    #[serde(rename = "for")]
    pub reason: String,
    /// The wait ends at this time at the earliest.
    pub until: Option<Timestamp>,
    /// The steps of this other manifest will end the wait.
    #[serde(skip)]
    pub on: Option<ResourceId>,
}

impl Wait {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), until: None, on: None }
    }

    fn until(self, until: Timestamp) -> Self {
        Self { until: Some(until), ..self }
    }

    fn on(peer: &ResourceId, to: &str) -> Self {
        Self { on: Some(peer.clone()), ..Self::new(format!("{peer} {to}")) }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.until.map_or(Ok(()), |until| write!(f, ", until {} at the earliest", time(until)))
    }
}
