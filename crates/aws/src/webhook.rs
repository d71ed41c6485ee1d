//! Posts JSON with the SDK's HTTP client, so that its certificates and its proxy settings hold here too.

use std::time::Duration;

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_runtime_api::client::http::HttpConnector;
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(10);

/// Its URL is a secret, and is in no error.
pub struct Webhook {
    url: String,
    connector: Connector,
}

impl Webhook {
    /// `None` if that is no URL of HTTP.
    pub fn new(url: &str) -> Option<Self> {
        let host = url.strip_prefix("https://").or(url.strip_prefix("http://"))?;
        HttpRequest::get(url).ok().filter(|_| !host.is_empty())?;
        let builder = Connector::builder().proxy_config(ProxyConfig::from_env());
        Some(Self { url: url.to_owned(), connector: builder.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).build() })
    }

    /// The error completes "the webhook".
    pub async fn post(&self, body: &Value) -> Result<(), String> {
        let mut request = HttpRequest::new(body.to_string().into());
        request.set_uri(self.url.as_str()).and_then(|()| request.set_method("POST")).map_err(|_| "has a bad URL")?;
        request.headers_mut().insert("content-type", "application/json");
        let reply =
            tokio::time::timeout(PATIENCE, self.connector.call(request)).await.map_err(|_| "does not answer")?;
        let status = reply.map_err(|_| "cannot be reached")?.status();
        if status.is_success() { Ok(()) } else { Err(format!("answers with HTTP {status}")) }
    }
}
