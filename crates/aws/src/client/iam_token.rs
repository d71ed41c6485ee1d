//! Makes the token with which an IAM identity logs in to MSK's brokers. It is a presigned URL that is never requested.

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use brokerkeeper_core::error::{CallError, ErrorClass};
use tokio::sync::Mutex;

use super::Aws;

const VALID_FOR: Duration = Duration::from_mins(15);
/// Credentials are renewed this long before they expire, which is longer than any look or write lasts.
const RENEWED_BEFORE: Duration = Duration::from_mins(2);

type Failure = Box<dyn Error + Send + Sync>;

pub fn iam_token(
    key: &str,
    secret: &str,
    session: Option<&str>,
    region: &str,
    now: SystemTime,
) -> Result<String, Failure> {
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let identity = Credentials::new(key, secret, session.map(str::to_owned), None, "brokerkeeper").into();
    let mut settings = SigningSettings::default();
    (settings.signature_location, settings.expires_in) = (SignatureLocation::QueryParams, Some(VALID_FOR));
    let parameters = SigningParams::builder().identity(&identity).region(region).name("kafka-cluster");
    let parameters = parameters.time(now).settings(settings).build()?.into();
    let request = SignableRequest::new("GET", &url, std::iter::empty(), SignableBody::empty())?;
    let signed = sign(request, &parameters)?.into_parts().0;
    let mut url = form_urlencoded::Serializer::for_suffix(url, 0);
    url.extend_pairs(signed.params()).append_pair("User-Agent", "brokerkeeper");
    Ok(BASE64_URL_SAFE_NO_PAD.encode(url.finish()))
}

/// Caches the credentials. The SDK's own cache cannot be reached outside a call, and each load may assume a role.
#[derive(Default)]
struct Loaded(Mutex<Option<Credentials>>);

impl Aws {
    pub async fn iam_token(&self) -> Result<String, CallError> {
        let (shared, now) = (self.shared::<Loaded>(), SystemTime::UNIX_EPOCH + self.now().as_duration().unsigned_abs());
        let mut loaded = shared.0.lock().await;
        let token = async {
            let kept = loaded.take().filter(|kept| kept.expiry().is_some_and(|end| end > now + RENEWED_BEFORE));
            let keys = loaded.insert(match kept {
                Some(kept) => kept,
                None => {
                    self.config.credentials_provider().ok_or("there are no credentials")?.provide_credentials().await?
                }
            });
            iam_token(keys.access_key_id(), keys.secret_access_key(), keys.session_token(), self.region(), now)
        };
        let failed = |error| CallError::new(ErrorClass::Unavailable, format!("No IAM token could be made: {error}."));
        token.await.map_err(failed)
    }
}
