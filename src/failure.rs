//! The errors that end a command before it has results.

use brokerkeeper_aws::client::AwsError;
use brokerkeeper_core::error::CallError;
use brokerkeeper_core::manifest::Problems;

#[derive(derive_more::From)]
pub enum Failure {
    Usage(String),
    #[from]
    Manifests(Problems),
    Failed(String),
    /// The results could not be written to stdout or to a file.
    Unwritten(String),
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self::Failed(error.text)
    }
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        CallError::from(error).into()
    }
}
