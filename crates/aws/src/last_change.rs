//! Stores when a wave's topics or users last changed. A soak counts from that time, and Kafka does not keep it.
//!
//! The time is in an SSM parameter whose name ends in a hash of the owner, the namespace, the kind and the wave. Its
//! value is in RFC 3339. Other releases read both, so the format must not change.

use aws_sdk_ssm::types::{ParameterTier, ParameterType};
use brokerkeeper_core::plan::Key;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::client::{Aws, AwsError, Listing, PerKey, Writer, if_found};

/// The stored time is this far in the future, so that one write covers a burst of changes.
const AHEAD: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
struct Shared {
    read: Listing<Option<Timestamp>>,
    written: Mutex<Option<Timestamp>>,
}

fn name_of(key: Key) -> String {
    format!("/brokerkeeper/ownership-changes/{key}")
}

pub async fn read(aws: &Aws, key: Key, since: Instant) -> Result<Option<Timestamp>, AwsError> {
    let (shared, request) = (aws.shared::<PerKey<Key, Shared>>().of(key), aws.ssm().get_parameter().name(name_of(key)));
    let read = || async {
        let reply = if_found(aws.read("ssm:GetParameter", || request.clone().send()).await)?;
        Ok(reply.and_then(|reply| reply.parameter?.value?.parse().ok()))
    };
    let stored = *shared.read.get(since, read).await?;
    Ok(stored.max(*shared.written.lock().await))
}

pub async fn record(aws: &Writer<'_>, key: Key) -> Result<(), AwsError> {
    let shared = aws.shared::<PerKey<Key, Shared>>().of(key);
    let mut written = shared.written.lock().await;
    if written.is_none_or(|until| until <= aws.now()) {
        let until = aws.now().saturating_add(AHEAD).unwrap_or(Timestamp::MAX);
        let request = aws.ssm().put_parameter().name(name_of(key)).value(until.to_string()).overwrite(true);
        aws.write("ssm:PutParameter", request.r#type(ParameterType::String).tier(ParameterTier::Standard).send())
            .await?;
        *written = Some(until);
    }
    Ok(())
}
