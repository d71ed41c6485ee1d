//! Posts JSON with the SDK's HTTP client, so that the same certificates and proxy settings apply as for AWS.

use std::time::Duration;

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Rejection {
    /// The end of a sentence that begins "the webhook", such as "does not answer".
    pub reason: String,
    /// The pause that the `Retry-After` header asks for.
    pub retry_after: Option<Duration>,
}

impl From<&str> for Rejection {
    fn from(reason: &str) -> Self {
        Self { reason: reason.to_owned(), retry_after: None }
    }
}

/// An endpoint that takes JSON posts. Its URL is a secret, so no error includes it.
pub struct Webhook {
    url: String,
    connector: Connector,
}

impl Webhook {
    /// Returns `None` unless `url` is a valid HTTP or HTTPS URL.
    pub fn new(url: &str) -> Option<Self> {
        let host = url.strip_prefix("https://").or(url.strip_prefix("http://"))?;
        HttpRequest::get(url).ok().filter(|_| !host.is_empty())?;
        let builder = Connector::builder().proxy_config(ProxyConfig::from_env());
        Some(Self { url: url.to_owned(), connector: builder.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build() })
    }

    pub async fn post(&self, body: &Value) -> Result<(), Rejection> {
        let mut request = HttpRequest::new(body.to_string().into());
        request.set_uri(self.url.as_str()).and_then(|()| request.set_method("POST")).map_err(|_| "has a bad URL")?;
        request.headers_mut().insert("content-type", "application/json");
        let reply =
            tokio::time::timeout(PATIENCE, self.connector.call(request)).await.map_err(|_| "does not answer")?;
        let reply = reply.map_err(|_| "cannot be reached")?;
        if reply.status().is_success() {
            return Ok(());
        }
        let retry_after = reply.headers().get("retry-after").and_then(pause_in);
        Err(Rejection { reason: format!("answers with HTTP {}", reply.status()), retry_after })
    }
}

/// Parses a `Retry-After` header, which holds either seconds or a date.
fn pause_in(header: &str) -> Option<Duration> {
    let until_date =
        || DateTimeParser::new().parse_timestamp(header).ok()?.duration_since(Timestamp::now()).try_into().ok();
    header.parse().ok().map(Duration::from_secs).or_else(until_date)
}
