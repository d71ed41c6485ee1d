//! Where a resource stands, in one word.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    InSync,
    /// The resource is gone, as was asked.
    Deleted,
    /// The resource was left in AWS, as its annotations or tags ask.
    Retained,
    /// The resource has steps, and the first can start.
    Changes,
    #[default]
    Waiting,
    Refused,
    Failed,
}

impl State {
    pub const ALL: [Self; 7] =
        [Self::InSync, Self::Deleted, Self::Retained, Self::Changes, Self::Waiting, Self::Refused, Self::Failed];

    /// Returns the state as the JSON output spells it.
    pub fn code(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    pub fn is_done(self) -> bool {
        self <= Self::Retained
    }

    pub fn is_error(self) -> bool {
        self >= Self::Refused
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::InSync => "in sync",
            Self::Deleted => "deleted",
            Self::Retained => "retained",
            Self::Changes => "to change",
            Self::Waiting => "waiting",
            Self::Refused => "refused",
            Self::Failed => "failed",
        }
    }
}
