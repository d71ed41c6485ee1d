//! Classifies AWS's errors by what the caller should do next.

use std::error::Error;
use std::fmt;

use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use aws_types::request_id::RequestId;
use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::text::printable;

use super::writer::Withdrawn;

#[derive(Clone, Debug, PartialEq)]
pub struct AwsError {
    /// The call that failed, as an IAM action such as `kafka:ListTopics`.
    pub action: &'static str,
    pub class: ErrorClass,
    pub message: String,
    pub request_id: Option<String>,
    /// True if AWS has never answered this identity in this region, which tells a wrong endpoint from an outage.
    pub is_unreached: bool,
}

const THROTTLED: &[&str] = &[
    "TooManyRequestsException",
    "Throttling",
    "ThrottlingException",
    "RequestLimitExceeded",
    "SlowDown",
    "TooManyUpdates",
];
/// Retrying does not fix these errors, whatever their HTTP status. The first seems to come as a 429.
const REJECTED: &[&str] =
    &["HighPartitionCountException", "BadRequestException", "KafkaRequestException", "GroupSubscribedToTopicException"];
/// The topic calls report all their errors as 409s, so only these codes show that the brokers are unavailable.
const BROKERS_UNAVAILABLE: &[&str] =
    &["ClusterConnectivityException", "KafkaTimeoutException", "ControllerMovedException", "NotControllerException"];
const DONE_ALREADY: &[&str] = &[
    "InvalidGroup.Duplicate",
    "InvalidPermission.Duplicate",
    "InvalidPermission.NotFound",
    "IdempotentParameterMismatch",
    "ParameterAlreadyExists",
    "ResourceExistsException",
];
const TOO_SOON: &[&str] = &[
    "ReassignmentInProgressException",
    "ConcurrentUpdateException",
    "IncorrectState",
    "IncorrectInstanceState",
    "IncorrectModificationState",
    "VolumeInUse",
    "DependencyViolation",
    "InvalidIPAddress.InUse",
];
const BAD_CREDENTIALS: &[&str] = &[
    "UnrecognizedClientException",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "InvalidClientTokenId",
    "InvalidAccessKeyId",
    "ExpiredToken",
    "ExpiredTokenException",
    "AuthFailure",
];

impl AwsError {
    pub fn new(action: &'static str, class: ErrorClass, message: impl Into<String>) -> Self {
        Self { action, class, message: message.into(), request_id: None, is_unreached: false }
    }

    pub fn is_transient(&self) -> bool {
        self.class.is_transient()
    }

    pub(super) fn from_sdk<E: ProvideErrorMetadata + Error + 'static>(
        action: &'static str,
        error: &SdkError<E, HttpResponse>,
    ) -> Self {
        let (class, message) = match error {
            _ if causes(error).any(<dyn Error>::is::<Withdrawn>) => (ErrorClass::Withdrawn, Withdrawn.to_string()),
            SdkError::ServiceError(reply) if !reply.raw().status().is_success() => {
                of_reply(reply.raw().status().as_u16(), reply.err())
            }
            SdkError::ConstructionFailure(_) => {
                (ErrorClass::Setup, format!("The request for {action} cannot be built: {}.", root_cause(error)))
            }
            _ => without_reply(error),
        };
        Self { action, class, message, request_id: error.request_id().map(str::to_owned), is_unreached: false }
    }
}

fn of_reply(status: u16, error: &impl ProvideErrorMetadata) -> (ErrorClass, String) {
    let code = error.code().unwrap_or_default();
    let message = error.message().map_or_else(|| format!("HTTP {status} {code}"), without_request);
    let class = class_of_code(code).unwrap_or(match status {
        401 | 403 => ErrorClass::Denied,
        404 => ErrorClass::NotFound,
        409 => ErrorClass::Conflict,
        429 => ErrorClass::Throttled,
        408 | 500.. => ErrorClass::Unavailable,
        _ => ErrorClass::Rejected,
    });
    if class != ErrorClass::Setup {
        return (class, message);
    }
    let (advice, message) = ("renew them, or choose others with AWS_PROFILE", message.trim_end_matches('.'));
    (class, format!("AWS does not accept the credentials ({code}): {advice} (AWS said: {message})."))
}

fn class_of_code(code: &str) -> Option<ErrorClass> {
    Some(match code {
        _ if THROTTLED.contains(&code) => ErrorClass::Throttled,
        _ if BAD_CREDENTIALS.contains(&code) => ErrorClass::Setup,
        _ if code.starts_with("AccessDenied") => ErrorClass::Denied,
        _ if REJECTED.contains(&code) => ErrorClass::Rejected,
        _ if DONE_ALREADY.contains(&code) => ErrorClass::Conflict,
        _ if TOO_SOON.contains(&code) => ErrorClass::TooSoon,
        _ if BROKERS_UNAVAILABLE.contains(&code) => ErrorClass::Unavailable,
        _ if code.contains("NotFound") || code == "UnknownTopicOrPartitionException" => ErrorClass::NotFound,
        _ => return None,
    })
}

/// Cuts the request off a message. After a wrong signature AWS quotes the whole request, with its session token.
fn without_request(message: &str) -> String {
    message.split("The Canonical String").next().unwrap_or_default().trim_end().to_owned()
}

/// Returns the IAM action that a denial names. It may be another service's, since one call can need several.
fn denied_action(message: &str) -> Option<&str> {
    let action = message.split_once("to perform:")?.1.split_whitespace().next()?.trim_end_matches(['.', ',']);
    action.contains(':').then_some(action)
}

fn without_reply(error: &(dyn Error + 'static)) -> (ErrorClass, String) {
    const NO_CREDENTIALS: &str = "No AWS credentials were found: set AWS_PROFILE, \
        or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or run with an IAM role.";
    match causes(error).find_map(|cause| cause.downcast_ref::<CredentialsError>()) {
        Some(CredentialsError::CredentialsNotLoaded(_)) => (ErrorClass::Setup, NO_CREDENTIALS.to_owned()),
        Some(CredentialsError::ProviderTimedOut(_)) | None => (ErrorClass::Unavailable, root_cause(error)),
        Some(_) => (
            ErrorClass::Setup,
            format!("The AWS credentials could not be loaded: {}.", root_cause(error).trim_end_matches('.')),
        ),
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

impl fmt::Display for AwsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (action, message) = (self.action, self.message.trim_end_matches('.'));
        match self.class {
            ErrorClass::Setup => f.write_str(&self.message),
            ErrorClass::Denied => {
                let action = denied_action(message).unwrap_or(action);
                write!(f, "AWS denied the call: allow the IAM action {action} for this identity (AWS said: {message}).")
            }
            ErrorClass::Throttled => write!(f, "AWS is throttling {action}: {message}."),
            ErrorClass::Unavailable => write!(f, "AWS did not answer {action}: {message}."),
            ErrorClass::Incomplete | ErrorClass::Withdrawn => write!(f, "{action} failed: {message}."),
            ErrorClass::Rejected | ErrorClass::Conflict | ErrorClass::NotFound | ErrorClass::TooSoon => {
                write!(f, "AWS rejected {action}: {message}.")
            }
        }
    }
}

impl Error for AwsError {}

impl From<AwsError> for CallError {
    fn from(error: AwsError) -> Self {
        let text = printable(&error.to_string()).into_owned();
        let AwsError { action: _, class, message, request_id, is_unreached } = error;
        Self { class, text, message, request_id, is_unreached }
    }
}

#[cfg(test)]
mod tests {
    use aws_smithy_types::error::ErrorMetadata;

    use super::*;

    fn reply(status: u16, code: &str, message: &str) -> AwsError {
        let (class, message) = of_reply(status, &ErrorMetadata::builder().code(code).message(message).build());
        AwsError::new("kafka:CreateClusterV2", class, message)
    }

    #[test]
    fn the_code_counts_before_the_status_and_the_message_is_kept() {
        for (status, code, class) in [
            (429, "HighPartitionCountException", ErrorClass::Rejected),
            (429, "TooManyRequestsException", ErrorClass::Throttled),
            (429, "", ErrorClass::Throttled),
            (503, "RequestLimitExceeded", ErrorClass::Throttled),
            (400, "AccessDeniedException", ErrorClass::Denied),
            (403, "ExpiredTokenException", ErrorClass::Setup),
            (400, "InvalidGroup.NotFound", ErrorClass::NotFound),
            (500, "", ErrorClass::Unavailable),
            (409, "TopicExistsException", ErrorClass::Conflict),
            (409, "KafkaTimeoutException", ErrorClass::Unavailable),
            (409, "KafkaRequestException", ErrorClass::Rejected),
            (409, "ReassignmentInProgressException", ErrorClass::TooSoon),
        ] {
            let error = reply(status, code, "Its own words.");
            assert!(error.class == class && error.to_string().contains("Its own words"), "{code}: {error:?}");
        }
    }

    #[test]
    fn a_denial_names_the_action_that_aws_named() {
        let text = |message| reply(403, "AccessDeniedException", message).to_string();
        assert!(
            text("User: x is not authorized to perform: kms:CreateGrant on resource: y")
                .contains("action kms:CreateGrant for")
        );
        assert!(text("Access denied").contains("action kafka:CreateClusterV2 for"));
    }

    #[test]
    fn a_quoted_request_is_left_out() {
        let message =
            "It does not match.\n\nThe Canonical String for this request should have been x-amz-security-token:SECRET";
        assert!(!reply(403, "InvalidSignatureException", message).to_string().contains("SECRET"));
    }
}
