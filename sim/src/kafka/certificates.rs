//! An authority that lasts as long as the process, and what it signs.

use std::io;
use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

/// In PEM.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Certificates {
    /// It has signed those of the brokers.
    pub authority: String,
    /// For mutual TLS.
    pub client_certificate: String,
    pub client_key: String,
}

static AUTHORITY: LazyLock<Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error>> = LazyLock::new(|| {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, "brokerkeeper simulator");
    CertifiedIssuer::self_signed(parameters, KeyPair::generate()?)
});

fn authority() -> io::Result<&'static CertifiedIssuer<'static, KeyPair>> {
    AUTHORITY.as_ref().map_err(io::Error::other)
}

/// A certificate and its key.
pub fn issue(host: &str) -> io::Result<(String, String)> {
    let key = KeyPair::generate().map_err(io::Error::other)?;
    let mut parameters = CertificateParams::new([host.to_owned()]).map_err(io::Error::other)?;
    parameters.distinguished_name.push(DnType::CommonName, host);
    Ok((parameters.signed_by(&key, authority()?).map_err(io::Error::other)?.pem(), key.serialize_pem()))
}

impl Certificates {
    pub(crate) fn new() -> io::Result<Self> {
        let (client_certificate, client_key) = issue("client")?;
        Ok(Self { authority: authority()?.pem(), client_certificate, client_key })
    }
}

pub fn acceptor(host: &str, needs_client_certificate: bool) -> io::Result<TlsAcceptor> {
    let build = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
        let (provider, mut roots) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
        roots.add(authority()?.der().clone())?;
        let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let clients = if needs_client_certificate { clients } else { clients.allow_unauthenticated() };
        let (certificate, key) = issue(host)?;
        let (chain, key) =
            (CertificateDer::from_pem_slice(certificate.as_bytes())?, PrivateKeyDer::from_pem_slice(key.as_bytes())?);
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(config.with_client_cert_verifier(clients.build()?).with_single_cert(vec![chain], key)?)
    };
    Ok(Arc::new(build().map_err(io::Error::other)?).into())
}
