//! Holds the SDK's configuration, and an [`Aws`] for each region and role that the manifests name.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::http::SharedHttpClient;
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::resource::Place;
use brokerkeeper_kafka::Network;

use super::account::Account;
use super::credentials::ProfileFiles;
use super::role::Role;
use super::{Aws, AwsError, CallCounts};

/// The settings that the command line adds to the SDK's own.
#[derive(Clone, Debug)]
pub struct Connection {
    pub region: Option<String>,
    pub endpoint_url: Option<String>,
    pub call_timeout: Duration,
}

impl Connection {
    pub(super) async fn load(&self) -> SdkConfig {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        if let Some(url) = &self.endpoint_url {
            loader = loader.endpoint_url(url);
        }
        loader.load().await
    }
}

pub struct Session {
    region: Option<String>,
    config: Mutex<SdkConfig>,
    profile_files: Option<Mutex<ProfileFiles>>,
    to_brokers: Arc<Network>,
    places: Mutex<HashMap<Place, Arc<Aws>>>,
    /// The key is the account and the region. The account of the session's own credentials is called `default`.
    accounts: Mutex<BTreeMap<(String, String), Arc<Account>>>,
}

impl Session {
    pub async fn from_environment(connection: Connection) -> Self {
        let profile_files = Some(Mutex::new(ProfileFiles::new(connection.clone())));
        Self { profile_files, ..Self::new(connection.load().await, connection.call_timeout) }
    }

    /// Connects to a simulator. It reads no environment variable, profile or metadata service, and ignores any proxy.
    pub fn for_simulator(endpoint_url: &str, region: &str) -> Self {
        Self::over(aws_smithy_http_client::Builder::new().build_http(), endpoint_url, region)
    }

    pub fn over(client: SharedHttpClient, endpoint_url: &str, region: &str) -> Self {
        let credentials = Credentials::new("simulated", "simulated", None, None, "simulator");
        let config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(region.to_owned()))
            .endpoint_url(endpoint_url)
            .http_client(client)
            .credentials_provider(SharedCredentialsProvider::new(credentials));
        Self::new(config.build(), Duration::from_secs(20))
    }

    pub fn new(config: SdkConfig, call_timeout: Duration) -> Self {
        let timeouts =
            TimeoutConfig::builder().connect_timeout(Duration::from_secs(5)).operation_timeout(call_timeout).build();
        // The SDK's retries are off, because it would repeat a write whose reply was lost.
        let config = config.into_builder().retry_config(RetryConfig::disabled()).timeout_config(timeouts).build();
        let region = config.region().map(Region::to_string);
        Self {
            region,
            config: config.into(),
            profile_files: None,
            to_brokers: Arc::default(),
            places: Mutex::default(),
            accounts: Mutex::default(),
        }
    }

    pub fn reaching_brokers_by(self, network: Network) -> Self {
        Self { to_brokers: network.into(), ..self }
    }

    pub fn region_of(&self, place: &Place) -> Option<String> {
        place.region.clone().or_else(|| self.region.clone()).filter(|region| !region.is_empty())
    }

    pub fn at(&self, place: &Place) -> Result<Arc<Aws>, AwsError> {
        const NO_REGION: &str =
            "No AWS region is set: pass --region, or set AWS_REGION or a region in your AWS profile.";
        let region = self.region_of(place).ok_or_else(|| AwsError::new("", ErrorClass::Setup, NO_REGION))?;
        let mut places = lock(&self.places);
        if let Some(renewed) = self.profile_files.as_ref().and_then(|files| lock(files).renewed()) {
            let config = &mut *lock(&self.config);
            *config = config.to_builder().credentials_provider(SharedCredentialsProvider::new(renewed)).build();
            places.clear();
        }
        let aws = places.entry(Place { region: Some(region.clone()), role: place.role.clone() }).or_insert_with(|| {
            let account = lock(&self.accounts)
                .entry((place.account().unwrap_or("default").to_owned(), region.clone()))
                .or_insert_with_key(|(account, region)| Arc::new(Account::new(format!("{account} {region}"))))
                .clone();
            let mut config = lock(&self.config).to_builder().region(Region::new(region)).build();
            if let Some(arn) = &place.role {
                let role = SharedCredentialsProvider::new(Role::new(arn, &config));
                config = config.to_builder().credentials_provider(role).build();
            }
            Arc::new(Aws::new(config, account, self.to_brokers.clone()))
        });
        Ok(aws.clone())
    }

    pub fn places_that_answered(&self) -> Vec<Place> {
        let places = lock(&self.places);
        places
            .iter()
            .filter(|(_, aws)| aws.has_answered.load(Ordering::Relaxed))
            .map(|(place, _)| place.clone())
            .collect()
    }

    pub fn call_counts(&self) -> Vec<CallCounts> {
        lock(&self.accounts).iter().flat_map(|((name, region), account)| account.counts(name, region)).collect()
    }
}
