//! The result of a read that only some steps need.

use std::sync::Arc;

use brokerkeeper_core::plan::{Hold, Retry};

#[derive(Clone, Default)]
pub enum OptionalRead<T> {
    #[default]
    NotMade,
    Made(Arc<T>),
    /// The read is denied or not offered, so a retry will not help. The text is a sentence that says why.
    Skipped(String),
    /// The read failed, and a retry may succeed.
    Failed(String),
}

impl<T> OptionalRead<T> {
    pub fn value(&self) -> Option<&T> {
        if let Self::Made(value) = self { Some(value) } else { None }
    }

    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> OptionalRead<U> {
        match self {
            Self::NotMade => OptionalRead::NotMade,
            Self::Made(value) => OptionalRead::Made(convert(value).into()),
            Self::Skipped(why) => OptionalRead::Skipped(why.clone()),
            Self::Failed(error) => OptionalRead::Failed(error.clone()),
        }
    }

    pub fn why_skipped(&self) -> Option<&str> {
        if let Self::Skipped(why) = self { Some(why) } else { None }
    }

    /// Returns the hold for a step that needs this read. `what` completes the phrase "waiting for".
    pub fn hold(&self, what: &str) -> Option<Hold> {
        let unread = |why: &str, retry| Some(Hold::unread(format!("{what}. {}", why.trim_end_matches('.')), retry));
        match self {
            Self::Skipped(why) => unread(why, Retry::Never),
            Self::Failed(error) => unread(error, Retry::Later),
            Self::NotMade | Self::Made(_) => None,
        }
    }

    pub fn failure(&self) -> Option<&str> {
        if let Self::Failed(error) = self { Some(error) } else { None }
    }
}
