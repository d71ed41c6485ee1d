//! What the rest of the fleet means for one resource's steps.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Impact, Key, Step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FleetRule {
    Wave,
    /// A user's revocation follows those of the lower waves, and nothing else in them.
    Revocations,
    /// A step that sets this value has failed on another resource.
    Failure(Key),
    /// One user of a shared configuration tries a revision before the others.
    Canary,
    /// The step waits for a place under `--max-disruptions`.
    Limit,
}

/// The outlook tells whether a hold will end by itself. The variants run from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    Passing,
    /// The hold waits for steps that this process will not send.
    Stalled,
    /// The hold waits for a sick resource that is being repaired.
    Recovering,
    /// The hold waits for a resource that has failed, is refused or stays sick.
    Stopped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FleetHold {
    pub rule: FleetRule,
    /// The reason follows "waiting for". It has no count in it, since each new text is a write to a custom resource.
    pub reason: Arc<str>,
    /// A hold for a soak ends at this time.
    pub until: Option<Timestamp>,
    pub outlook: Outlook,
}

impl FleetHold {
    pub fn applies_to(&self, step: &Step, now: Timestamp) -> bool {
        let is_covered = match self.rule {
            FleetRule::Revocations => step.gating.revokes && step.follows_waves(),
            _ if step.gating.revokes => false,
            FleetRule::Wave => step.follows_waves(),
            FleetRule::Failure(value) => step.follows_waves() && step.spread.values.contains(&value),
            FleetRule::Canary => step.spread.revision.is_some(),
            FleetRule::Limit => step.takes_brokers_down(),
        };
        is_covered && self.until.is_none_or(|end| end > now)
    }
}

impl Impact {
    pub fn needs_window(self) -> bool {
        match self {
            Self::Tag | Self::None | Self::Repair | Self::Disconnect => false,
            Self::Restart | Self::Outage | Self::DataLoss => true,
        }
    }

    pub fn is_disruptive(self) -> bool {
        self.needs_window() || self == Self::Disconnect
    }
}
