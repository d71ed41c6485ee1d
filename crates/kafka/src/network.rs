//! Opens a stream of bytes to a broker's address, with or without TLS.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

/// A security group drops packets silently, so only this timeout shows that there is no route.
const CONNECT_WITHIN: Duration = Duration::from_secs(3);
/// The smallest brokers accept four IAM logins a second, and the applications need some of those.
const BETWEEN_LOGINS: Duration = Duration::from_millis(500);

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

/// Opens a stream to `HOST:PORT` in place of TCP.
type Dial = Box<dyn Fn(&str) -> io::Result<Box<dyn Stream>> + Send + Sync>;

/// Connects to brokers. By default it uses TCP, and trusts the authorities of the system or of `SSL_CERT_FILE`.
#[derive(Default)]
pub struct Network {
    dial: Option<Dial>,
    roots: OnceLock<Arc<RootCertStore>>,
    /// The earliest time of the next IAM login to each address.
    next_logins: Mutex<HashMap<String, Instant>>,
}

fn roots_of(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots.into()
}

impl Network {
    /// Connects through `dial`, and trusts only `authority`, a certificate in PEM.
    pub fn simulated<S: Stream + 'static>(
        dial: impl Fn(&str) -> io::Result<S> + Send + Sync + 'static,
        authority: &str,
    ) -> Self {
        let dial: Dial = Box::new(move |address| Ok(Box::new(dial(address)?)));
        let roots = roots_of(CertificateDer::from_pem_slice(authority.as_bytes())).into();
        Self { dial: Some(dial), roots, ..Self::default() }
    }

    pub(crate) async fn wait_to_log_in(&self, address: &str) {
        let turn = {
            let (mut next, now) = (lock(&self.next_logins), Instant::now());
            next.retain(|_, at| *at > now);
            let next = next.entry(address.to_owned()).or_insert(now);
            std::mem::replace(next, *next + BETWEEN_LOGINS)
        };
        sleep_until(turn).await;
    }

    /// Builds a TLS connector. For mutual TLS, `identity` is the client's certificate chain and key in PEM.
    pub(crate) fn tls(&self, identity: Option<(&str, &str)>) -> Result<TlsConnector, CallError> {
        let build = || -> Result<_, Box<dyn std::error::Error>> {
            let roots = self.roots.get_or_init(|| roots_of(rustls_native_certs::load_native_certs().certs));
            let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(roots.clone());
            let Some((chain, key)) = identity else { return Ok(config.with_no_client_auth()) };
            // The parser's errors are dropped, since they can quote a line of the key.
            let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>();
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes());
            let (chain, key) =
                chain.ok().zip(key.ok()).ok_or("it needs a certificate and an unencrypted key, in PEM")?;
            Ok(config.with_client_auth_cert(chain, key)?)
        };
        let failed =
            |error| CallError::new(ErrorClass::Setup, format!("The client certificate cannot be used: {error}."));
        Ok(Arc::new(build().map_err(failed)?).into())
    }

    pub(crate) async fn open(&self, address: &str, tls: Option<&TlsConnector>) -> io::Result<Box<dyn Stream>> {
        let stream: Box<dyn Stream> = match &self.dial {
            Some(dial) => dial(address)?,
            None => Box::new(
                timeout(CONNECT_WITHIN, TcpStream::connect(address))
                    .await?
                    .and_then(|tcp| tcp.set_nodelay(true).map(|()| tcp))?,
            ),
        };
        let Some(tls) = tls else { return Ok(stream) };
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, stream).await?))
    }
}
