//! What a step does to clients and data: an impact, from which its holds follow, and sentences for people.

use std::fmt;

use serde::Serialize;

use crate::text::some_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    /// Only tags change.
    Tag,
    /// Something is added or changed, and no client notices.
    None,
    /// The step fixes what is broken or half done, so holding it back would do the harm.
    Repair,
    /// Brokers restart, are replaced or go, and their clients reconnect.
    Restart,
    /// Access is taken away from some clients, which may be urgent.
    Disconnect,
    /// For a while, no client is served.
    Outage,
    DataLoss,
}

/// An effect describes a consequence of a step to people and scripts. Nothing in brokerkeeper decides by it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Effect {
    pub code: &'static str,
    pub text: &'static str,
    /// The effect is limited to these things, or applies to all if the list is empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub of: Vec<String>,
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)?;
        if self.of.is_empty() { Ok(()) } else { write!(f, " ({})", some_of(&self.of)) }
    }
}

impl Effect {
    pub const fn new(code: &'static str, text: &'static str) -> Self {
        Self { code, text, of: Vec::new() }
    }

    pub(super) const IRREVERSIBLE: Self = Self::new("irreversible", "cannot be undone");
    pub(super) const REMOVES_GUARD: Self = Self::new("lifts-guard", "later edits are no longer guarded by it");
    pub const DATA_LOSS: Self = Self::new("data-loss", "all of its data is lost");
    pub const CUTS_OFF_CLIENTS: Self =
        Self::new("cuts-off-clients", "clients that rely on what is removed can no longer connect");
}
