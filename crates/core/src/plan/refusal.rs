//! Why a manifest cannot be applied as it stands.

use serde::Serialize;

use super::Change;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The manifest breaks a rule, or names something that is not there.
    Invalid,
    /// No call changes the field.
    Immutable,
    /// The thing in AWS is somebody else's.
    NotOurs,
    /// The manifest's namespace has no team on the cluster, or asks for more than its team has.
    OutsideTeam,
    /// The resource exists, or is declared to be, in another region, account, namespace or placement.
    Elsewhere,
    /// An annotation, or the tag that stores it, forbids the delete.
    Guarded,
    ReadOnly,
    /// Something that stays uses what is to be deleted.
    InUse,
    /// The thing in AWS is in a state from which it does not come back.
    Broken,
    /// The revision did not pass its check.
    RevisionFailed,
    /// The saved plan does not have the step.
    Unreviewed,
}

#[derive(Clone, Debug, PartialEq, Serialize, derive_more::Display)]
#[display("{field}: {reason} {help}")]
pub struct Refusal {
    pub field: String,
    pub reason: String,
    /// The help tells the user what to do about the refusal.
    pub help: String,
    #[serde(rename = "code")]
    pub cause: Cause,
}

impl Refusal {
    pub fn new(cause: Cause, field: impl Into<String>, reason: impl Into<String>, help: impl Into<String>) -> Self {
        Self { field: field.into(), reason: reason.into(), help: help.into(), cause }
    }

    pub fn invalid(field: impl Into<String>, reason: impl Into<String>, help: impl Into<String>) -> Self {
        Self::new(Cause::Invalid, field, reason, help)
    }

    pub fn immutable(change: &Change) -> Self {
        let (has, wants) = (Change::show(&change.from), Change::show(&change.to));
        Self::new(
            Cause::Immutable,
            &change.field,
            format!("AWS has {has}, the manifest has {wants}, and no call can change it."),
            format!("Write {has} again, or create a new resource and move to it."),
        )
    }
}
