//! Reloads the credentials when a profile file changes, since the SDK parses those files only once.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use aws_config::SdkConfig;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use tokio::sync::OnceCell;

use super::Connection;

const CHECKED_EVERY: Duration = Duration::from_secs(1);

pub struct ProfileFiles {
    connection: Connection,
    modified: [Option<SystemTime>; 2],
    checked_at: Instant,
}

impl ProfileFiles {
    pub fn new(connection: Connection) -> Self {
        Self { connection, modified: modified(), checked_at: Instant::now() }
    }

    /// Returns a new credentials provider, once after each change to the files.
    pub fn renewed(&mut self) -> Option<Reloaded> {
        if self.checked_at.elapsed() < CHECKED_EVERY {
            return None;
        }
        self.checked_at = Instant::now();
        let before = std::mem::replace(&mut self.modified, modified());
        (before != self.modified).then(|| Reloaded { connection: self.connection.clone(), config: OnceCell::new() })
    }
}

fn modified() -> [Option<SystemTime>; 2] {
    [("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"), ("AWS_CONFIG_FILE", ".aws/config")].map(
        |(variable, usual)| {
            let path = std::env::var_os(variable).map_or_else(|| PathBuf::from("~").join(usual), PathBuf::from);
            let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
            in_home.unwrap_or(path).metadata().ok()?.modified().ok()
        },
    )
}

/// The SDK's default chain of credentials providers, built anew on first use.
#[derive(Debug)]
pub struct Reloaded {
    connection: Connection,
    config: OnceCell<SdkConfig>,
}

impl ProvideCredentials for Reloaded {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let provider = self.config.get_or_init(|| self.connection.load()).await.credentials_provider();
            provider.ok_or_else(|| CredentialsError::not_loaded("there is no provider"))?.provide_credentials().await
        })
    }
}
