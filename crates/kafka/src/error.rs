//! Classifies Kafka's error codes by what the caller should do next.

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::text::printable;
use kafka_protocol::error::ResponseError;
use kafka_protocol::protocol::StrBytes;

pub fn unavailable(text: String) -> CallError {
    CallError::new(ErrorClass::Unavailable, printable(&text))
}

/// Turns an error code into an error. `what` continues the sentence "Kafka refused".
pub fn check(what: &str, code: i16, message: Option<&StrBytes>) -> Result<(), CallError> {
    use ResponseError::*;
    let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
    let class = match error {
        ElectionNotNeeded | NoReassignmentInProgress => return Ok(()),
        TopicAlreadyExists => ErrorClass::Conflict,
        ReassignmentInProgress => ErrorClass::TooSoon,
        ClusterAuthorizationFailed | TopicAuthorizationFailed => ErrorClass::Denied,
        // MSK has no error code for its limit on logins, so only the message shows it.
        SaslAuthenticationFailed if message.is_some_and(|text| text.contains("Too many connects")) => {
            ErrorClass::Throttled
        }
        SaslAuthenticationFailed | UnsupportedSaslMechanism | IllegalSaslState => ErrorClass::Setup,
        _ if error.is_retriable() => ErrorClass::Unavailable,
        _ => ErrorClass::Rejected,
    };
    let words = message.map(|text| text.trim_end_matches('.')).filter(|text| !text.is_empty());
    let text = format!("Kafka refused {what}: {error}{}.", words.map(|text| format!(" ({text})")).unwrap_or_default());
    Err(CallError::new(class, printable(&text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class_of(error: ResponseError, message: &'static str) -> Option<ErrorClass> {
        check("it", error.code(), Some(&message.into())).err().map(|error| error.class)
    }

    #[test]
    fn each_code_says_what_to_do_next() {
        use ResponseError::*;
        assert_eq!(check("it", 0, None), Ok(()));
        assert_eq!(class_of(ElectionNotNeeded, ""), None);
        assert_eq!(class_of(TopicAlreadyExists, ""), Some(ErrorClass::Conflict));
        assert_eq!(class_of(ReassignmentInProgress, ""), Some(ErrorClass::TooSoon));
        assert_eq!(class_of(TopicAuthorizationFailed, ""), Some(ErrorClass::Denied));
        assert_eq!(class_of(NotController, ""), Some(ErrorClass::Unavailable));
        assert_eq!(class_of(InvalidConfig, ""), Some(ErrorClass::Rejected));
    }

    #[test]
    fn too_many_logins_are_told_from_a_wrong_password() {
        let failed = ResponseError::SaslAuthenticationFailed;
        assert_eq!(class_of(failed, "Too many connects"), Some(ErrorClass::Throttled));
        assert_eq!(class_of(failed, "Invalid credentials"), Some(ErrorClass::Setup));
    }

    #[test]
    fn a_brokers_words_cannot_reach_the_terminal() {
        let error = check("it", ResponseError::InvalidConfig.code(), Some(&"\x1b[2J".into())).unwrap_err();
        assert!(!error.text.contains('\x1b'));
    }
}
