//! Provides the credentials of an assumed role. The SDK's cache asks for new ones before they expire.

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_smithy_types::error::display::DisplayErrorContext;
use tokio::sync::OnceCell;

#[derive(Debug)]
pub struct Role {
    arn: String,
    base: SdkConfig,
    provider: OnceCell<AssumeRoleProvider>,
}

impl Role {
    pub fn new(arn: &str, base: &SdkConfig) -> Self {
        Self {
            arn: arn.to_owned(),
            base: base.to_builder().retry_config(RetryConfig::standard()).build(),
            provider: OnceCell::new(),
        }
    }
}

impl ProvideCredentials for Role {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let build =
                || AssumeRoleProvider::builder(&self.arn).session_name("brokerkeeper").configure(&self.base).build();
            let provider = self.provider.get_or_init(build).await;
            provider.provide_credentials().await.map_err(|error| {
                if DisplayErrorContext(&error).to_string().contains("AccessDenied") {
                    CredentialsError::provider_error(format!(
                        "allow the IAM action sts:AssumeRole on {}, and this identity in that role's trust policy",
                        self.arn
                    ))
                } else {
                    error
                }
            })
        })
    }
}
