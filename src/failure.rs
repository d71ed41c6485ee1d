//! The errors that end a command before it has results.

use brokerkeeper_aws::client::AwsError;
use brokerkeeper_core::error::CallError;
use brokerkeeper_core::manifest::Problems;

pub enum Failure {
    Usage(String),
    Manifests(Problems),
    Failed(String),
    /// The results could not be written to stdout or to a file.
    Unwritten(String),
}

impl From<Problems> for Failure {
    fn from(problems: Problems) -> Self {
        Self::Manifests(problems)
    }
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
