//! Every write to AWS goes through a [`Writer`], which checks the engine's permit first.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeTransmitInterceptorContextRef;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use aws_types::request_id::RequestId;
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_engine::permit::Permit;

use super::{Aws, AwsError};

tokio::task_local! {
    /// The permit of the write that this task is making, for [`LastCheck`] to read.
    static PERMIT: Permit;
}

#[derive(derive_more::Deref)]
pub struct Writer<'a> {
    #[deref(forward)]
    pub aws: &'a Aws,
    pub permit: &'a Permit,
}

/// The reply to a write that AWS accepted.
pub struct Accepted<T> {
    pub output: T,
    pub request_id: Option<String>,
}

impl<T> From<Accepted<T>> for Receipt {
    fn from(accepted: Accepted<T>) -> Self {
        Self { request_id: accepted.request_id, operation: None }
    }
}

impl Writer<'_> {
    /// Sends a write at most once. Only the engine decides whether to send it again.
    pub async fn write<T, E>(
        &self,
        action: &'static str,
        send: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
    ) -> Result<Accepted<T>, AwsError>
    where
        T: RequestId,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        if is_delete(action) && !self.permit.may_delete() {
            let message = format!("{action} has not passed the guard of deletes. This is a bug in brokerkeeper.");
            return Err(AwsError::new(action, ErrorClass::Setup, message));
        }
        let slot = self.permit.unless_stopped(self.aws.account.limiter.wait_for_slot()).await;
        let _slot = slot
            .filter(|_| self.permit.holds())
            .ok_or_else(|| AwsError::new(action, ErrorClass::Withdrawn, Withdrawn.to_string()))?;
        let output = self.aws.record(action, PERMIT.scope(self.permit.clone(), Box::pin(send)).await)?;
        Ok(Accepted { request_id: output.request_id().map(str::to_owned), output })
    }
}

/// Recognises a delete by its name, so that a new call cannot be forgotten. Deleting tags, policies, assessments or
/// the segments of an ownership record does not count, since those hold no data.
fn is_delete(action: &str) -> bool {
    let verbs = [":Delete", ":Terminate", ":Release"];
    verbs.iter().any(|verb| action.contains(verb))
        && !["Tags", "Policy", "Parameters", "Assessment"].iter().any(|noun| action.ends_with(noun))
}

/// Checks the permit again once the request is signed, since loading credentials can take seconds.
#[derive(Debug)]
pub struct LastCheck;

impl Intercept for LastCheck {
    fn name(&self) -> &'static str {
        "LastCheck"
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if PERMIT.try_with(Permit::holds) == Ok(false) { Err(Withdrawn.into()) } else { Ok(()) }
    }
}

#[derive(Debug, derive_more::Display, derive_more::Error)]
#[display("its permit ran out before it was sent")]
pub struct Withdrawn;
