//! A failed call to Kubernetes.

use brokerkeeper_core::error::{CallError, ErrorClass};

#[derive(Clone, Debug, derive_more::Display, derive_more::Error)]
#[display("A call to Kubernetes failed: {call}: {}.", message.trim_end_matches('.'))]
pub struct KubeError {
    pub class: ErrorClass,
    /// The call is described by its verb and its object.
    pub call: String,
    pub message: String,
}

impl KubeError {
    pub(crate) fn new(call: String, error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else {
            return Self { class: ErrorClass::Unavailable, call, message: error.to_string() };
        };
        let class = match status.code {
            401 | 403 => ErrorClass::Denied,
            404 => ErrorClass::NotFound,
            409 => ErrorClass::TooSoon,
            429 => ErrorClass::Throttled,
            // A server-side apply answers this way when a field is unknown, or of the wrong type.
            500 if status.message.starts_with("failed to create typed patch object") => ErrorClass::Rejected,
            500.. => ErrorClass::Unavailable,
            _ => ErrorClass::Rejected,
        };
        Self { class, call, message: status.message }
    }
}

impl From<KubeError> for CallError {
    fn from(error: KubeError) -> Self {
        Self { message: error.message.clone(), ..Self::new(error.class, error.to_string()) }
    }
}
