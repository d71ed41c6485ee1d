//! The result of a read that only some steps need.

use std::sync::Arc;

use brokerkeeper_core::plan::{Hold, Retry};

/// Of a read that only some steps need.
#[derive(Clone, Default)]
pub enum OptionalRead<T> {
    #[default]
    NotMade,
    Made(Arc<T>),
    /// It is denied or not offered, which will not pass by itself. With a sentence that says why.
    Skipped(String),
    /// The error may pass.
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

    /// For a step that cannot go without it. `what` completes "waiting for".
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
