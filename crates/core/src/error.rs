//! A failed call to AWS or Kubernetes, as the engine sees it.

/// The class of an error tells the caller what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// The call had no effect, and the caller should back off.
    Throttled,
    /// After a 5xx, a timeout or a broken connection, a write may have been done, so the caller looks again.
    Unavailable,
    /// The call had no effect. MSK says this both for "not now" and for "never", so only a new look can tell.
    Rejected,
    /// The change has been made already, and the reads have not caught up.
    Conflict,
    NotFound,
    /// The call had no effect, because something is still changing state.
    TooSoon,
    /// The call was done in part, and the rest will not succeed as it stands.
    Incomplete,
    /// Someone has to change a permission.
    Denied,
    /// Someone has to change the credentials or the region.
    Setup,
    /// The request was never sent, because its permit ran out while it was queued.
    Withdrawn,
}

impl ErrorClass {
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Throttled | Self::Unavailable)
    }
}

#[derive(Clone, Debug, PartialEq, derive_more::Display, derive_more::Error)]
#[display("{text}")]
pub struct CallError {
    pub class: ErrorClass,
    /// The text describes the error in whole sentences, for people.
    pub text: String,
    /// The message is in the server's own words.
    pub message: String,
    pub request_id: Option<String>,
    /// The server has never answered this process, which tells a wrong endpoint from an outage.
    pub is_unreached: bool,
}

impl CallError {
    pub fn new(class: ErrorClass, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { class, message: text.clone(), text, request_id: None, is_unreached: false }
    }
}
