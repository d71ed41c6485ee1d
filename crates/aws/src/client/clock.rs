//! Tracks AWS's time from the `Date` header of its replies, so that a wrong local clock does not matter.

use std::sync::{Arc, Mutex};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use brokerkeeper_core::lock::lock;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

/// The `Date` header has whole seconds and takes time to arrive, so a smaller difference than this is noise.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Clock(Arc<Mutex<(Timestamp, Instant)>>);

impl Default for Clock {
    fn default() -> Self {
        Self(Arc::new(Mutex::new((Timestamp::now(), Instant::now()))))
    }
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        let (time, set_at) = *lock(&self.0);
        time.checked_add(set_at.elapsed()).unwrap_or(time)
    }
}

impl Intercept for Clock {
    fn name(&self) -> &'static str {
        "Clock"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let date =
            context.response().headers().get("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        if let Some(date) = date.filter(|date| date.duration_since(self.now()).abs() > TOLERANCE) {
            *lock(&self.0) = (date, Instant::now());
        }
        Ok(())
    }
}
