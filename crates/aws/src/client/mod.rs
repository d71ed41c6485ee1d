//! The layer over the AWS SDK: clients, error classes, the rate limit and AWS's clock.

mod account;
mod batch;
mod clock;
mod credentials;
#[cfg(feature = "ec2")]
pub mod ec2;
mod error;
mod iam_token;
mod identity;
mod limiter;
mod listing;
mod role;
mod session;
pub mod unmodelled;
mod writer;

use std::any::{Any, TypeId};
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use aws_config::SdkConfig;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::engine::backoff;
use brokerkeeper_kafka::Network;
use jiff::Timestamp;

pub use account::CallCounts;
pub use batch::{Batch, Looks};
pub use error::AwsError;
pub use iam_token::iam_token;
pub use listing::{Kept, Listing, Listings, Memo, PerKey};
pub use session::{Connection, Session};
pub use writer::Writer;

use account::Account;

const READ_RETRIES: usize = 4;

/// The clients and cached reads of one identity in one region.
pub struct Aws {
    config: SdkConfig,
    account: Arc<Account>,
    pub(crate) to_brokers: Arc<Network>,
    has_answered: AtomicBool,
    clients: Clients,
    shared: Mutex<HashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct Clients {
    autoscaling: OnceLock<aws_sdk_applicationautoscaling::Client>,
    cloudwatch: OnceLock<aws_sdk_cloudwatch::Client>,
    kafka: OnceLock<aws_sdk_kafka::Client>,
    connect: OnceLock<aws_sdk_kafkaconnect::Client>,
    kms: OnceLock<aws_sdk_kms::Client>,
    #[cfg(feature = "ec2")]
    ec2: OnceLock<aws_sdk_ec2::Client>,
    pricing: OnceLock<aws_sdk_pricing::Client>,
    secrets_manager: OnceLock<aws_sdk_secretsmanager::Client>,
    ssm: OnceLock<aws_sdk_ssm::Client>,
    s3: OnceLock<aws_sdk_s3::Client>,
    sts: OnceLock<aws_sdk_sts::Client>,
}

/// Defines the getter of an SDK client. The client is built on first use, and sets the clock from each reply.
macro_rules! client {
    ($name:ident, $sdk:ident) => {
        pub fn $name(&self) -> &$sdk::Client {
            self.clients.$name.get_or_init(|| {
                $sdk::Client::from_conf(
                    $sdk::config::Builder::from(&self.config)
                        .interceptor(self.account.clock.clone())
                        .interceptor(writer::LastCheck)
                        .build(),
                )
            })
        }
    };
}

impl Aws {
    fn new(config: SdkConfig, account: Arc<Account>, to_brokers: Arc<Network>) -> Self {
        Self {
            config,
            account,
            to_brokers,
            has_answered: false.into(),
            clients: Clients::default(),
            shared: Mutex::default(),
        }
    }

    client!(autoscaling, aws_sdk_applicationautoscaling);
    client!(cloudwatch, aws_sdk_cloudwatch);
    client!(kafka, aws_sdk_kafka);
    client!(connect, aws_sdk_kafkaconnect);
    client!(kms, aws_sdk_kms);
    #[cfg(feature = "ec2")]
    client!(ec2, aws_sdk_ec2);
    client!(pricing, aws_sdk_pricing);
    client!(secrets_manager, aws_sdk_secretsmanager);
    client!(ssm, aws_sdk_ssm);
    client!(s3, aws_sdk_s3);
    client!(sts, aws_sdk_sts);

    pub fn region(&self) -> &str {
        self.config.region().map_or("", AsRef::as_ref)
    }

    /// Returns the time by AWS's clock, since that is the one its cooldowns run on.
    pub fn now(&self) -> Timestamp {
        self.account.clock.now()
    }

    pub fn age_of(&self, created: Option<Timestamp>) -> Option<Duration> {
        Some(self.now().duration_since(created?).try_into().unwrap_or_default())
    }

    /// Names the account and the region, which share a rate limit.
    pub fn queue(&self) -> &str {
        &self.account.name
    }

    /// Runs `work`, whose calls go ahead of those of work that began later. When AWS throttles, the first
    /// resource is then written before the second is read, instead of after all have been read.
    pub async fn in_turn<T>(&self, work: impl Future<Output = T>) -> T {
        self.account.limiter.in_turn(work).await
    }

    /// Returns the single `T` of this identity and region, made on first use. Kinds keep their listings in it.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let found = lock(&self.shared).entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        found.downcast().unwrap_or_default()
    }

    /// Makes a read, and retries it a few times if the failure is transient.
    pub async fn read<T, E, F>(&self, action: &'static str, send: impl Fn() -> F) -> Result<T, AwsError>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let mut pauses = backoff(Duration::from_millis(100)).take(READ_RETRIES);
        loop {
            let result = async {
                let _slot = self.account.limiter.wait_for_slot().await;
                Box::pin(send()).await
            };
            match (self.record(action, result.await), pauses.next()) {
                (Err(error), Some(pause)) if error.is_transient() => tokio::time::sleep(pause).await,
                (Err(error), None) if error.is_transient() => {
                    tracing::info!(%error, region = self.region(), "read failed");
                    return Err(error);
                }
                (result, _) => return result,
            }
        }
    }

    /// Reads every page. `split` returns a page's items and its next token, which even an empty page may have.
    pub async fn read_pages<Item, T, E, F>(
        &self,
        action: &'static str,
        send: impl Fn(Option<String>) -> F,
        split: impl Fn(T) -> (Vec<Item>, Option<String>),
    ) -> Result<Vec<Item>, AwsError>
    where
        F: Future<Output = Result<T, SdkError<E, HttpResponse>>>,
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let (mut items, mut token, mut seen) = (Vec::new(), None, HashSet::new());
        loop {
            let (page, next) = split(self.read(action, || send(token.clone())).await?);
            items.extend(page);
            match next.filter(|next| !next.is_empty()) {
                None => return Ok(items),
                Some(next) if seen.insert(next.clone()) => token = Some(next),
                Some(_) => return Err(AwsError::new(action, ErrorClass::Unavailable, "it gave the same page twice")),
            }
        }
    }

    fn record<T, E>(&self, action: &'static str, result: Result<T, SdkError<E, HttpResponse>>) -> Result<T, AwsError>
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        if result.as_ref().err().is_none_or(|error| error.raw_response().is_some()) {
            self.has_answered.store(true, Ordering::Relaxed);
        }
        let is_unreached = !self.has_answered.load(Ordering::Relaxed);
        let result = result.map_err(|error| AwsError { is_unreached, ..AwsError::from_sdk(action, &error) });
        if !result.as_ref().is_err_and(|error| error.class == ErrorClass::Withdrawn) {
            self.account.record(action, result.as_ref().err());
        }
        result
    }
}

/// Turns "not found" into `None`.
pub fn if_found<T>(result: Result<T, AwsError>) -> Result<Option<T>, AwsError> {
    match result {
        Err(error) if error.class == ErrorClass::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Collects a listing, and fails if an entry is unreadable. Leaving it out would make it seem not to exist.
pub fn all_readable<T, All: FromIterator<T>>(
    action: &'static str,
    entries: impl IntoIterator<Item = Option<T>>,
) -> Result<All, AwsError> {
    let entries: Option<All> = entries.into_iter().collect();
    entries.ok_or_else(|| {
        AwsError::new(action, ErrorClass::Incomplete, "an entry of its reply lacks a field that names it")
    })
}

pub fn timestamp(time: Option<&aws_smithy_types::DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(time?.secs()).ok()
}
