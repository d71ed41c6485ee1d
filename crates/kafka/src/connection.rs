//! One connection to one broker, with one request on it at a time.

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use brokerkeeper_core::error::{CallError, ErrorClass};
use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, VersionRange};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::error::{check, unavailable};
use crate::network::{Network, Stream};

const GREET_WITHIN: Duration = Duration::from_secs(10);
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// The broker's timeout in milliseconds. It is shorter than our own, so that the broker's error arrives first.
pub const BROKER_TIMEOUT: i32 = 20_000;
/// A server that is not a Kafka broker gives an arbitrary length, which must not be allocated.
const LARGEST_REPLY: u32 = 256 << 20;

pub struct Connection {
    address: String,
    stream: Box<dyn Stream>,
    versions: HashMap<i16, VersionRange>,
    requests: i32,
    /// True once a request has failed or was dropped half way, since the next reply could then be that request's.
    is_broken: bool,
}

fn name_of<R: Request>() -> String {
    ApiKey::try_from(R::KEY).map_or_else(|()| R::KEY.to_string(), |key| format!("{key:?}"))
}

impl Connection {
    pub async fn open(network: &Network, address: &str, tls: Option<&TlsConnector>) -> Result<Self, CallError> {
        let greeted = timeout(GREET_WITHIN, Self::greet(network, address, tls)).await;
        greeted.unwrap_or_else(|_| Err(unavailable(format!("{address} takes connections, and does not answer."))))
    }

    async fn greet(network: &Network, address: &str, tls: Option<&TlsConnector>) -> Result<Self, CallError> {
        let stream = network.open(address, tls).await;
        let stream = stream.map_err(|error| unavailable(format!("No connection to {address}: {error}.")))?;
        let versions = [(ApiVersionsRequest::KEY, VersionRange { min: 0, max: 0 })].into();
        let mut connection = Self { address: address.to_owned(), stream, versions, requests: 0, is_broken: false };
        let reply = connection.call(ApiVersionsRequest::default()).await?;
        check("to name its versions", reply.error_code, None)?;
        connection.versions = reply
            .api_keys
            .iter()
            .map(|api| (api.api_key, VersionRange { min: api.min_version, max: api.max_version }))
            .collect();
        Ok(connection)
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn is_usable(&self) -> bool {
        !self.is_broken
    }

    /// Returns the newest version of a request that both sides support.
    pub fn version_of<R: Request>(&self) -> Result<i16, CallError> {
        let shared = self.versions.get(&R::KEY).map(|theirs| theirs.intersect(&R::VERSIONS));
        let missing =
            || CallError::new(ErrorClass::Rejected, format!("{} does not offer {}.", self.address, name_of::<R>()));
        shared.filter(|shared| !shared.is_empty()).map(|shared| shared.max).ok_or_else(missing)
    }

    pub async fn call<R: Request>(&mut self, request: R) -> Result<R::Response, CallError> {
        let version = self.version_of::<R>()?;
        if std::mem::replace(&mut self.is_broken, true) {
            return Err(unavailable(format!("The connection to {} has broken.", self.address)));
        }
        let reply = timeout(ANSWER_WITHIN, self.exchange(request, version)).await;
        let reply = reply.unwrap_or_else(|elapsed| Err(elapsed.into()));
        self.is_broken = reply.is_err();
        reply.map_err(|error| unavailable(format!("{} did not answer {}: {error}.", self.address, name_of::<R>())))
    }

    async fn exchange<R: Request>(
        &mut self,
        request: R,
        version: i16,
    ) -> Result<R::Response, Box<dyn Error + Send + Sync>> {
        self.requests += 1;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.requests)
            .with_client_id(Some("brokerkeeper".into()));
        let mut frame = BytesMut::zeroed(4);
        header.encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let length = u32::try_from(frame.len() - 4)?;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        self.stream.write_all(&frame).await?;
        self.stream.flush().await?;

        let length = Some(self.stream.read_u32().await?).filter(|length| *length <= LARGEST_REPLY);
        let mut reply = vec![0; length.ok_or("its reply is not Kafka's")? as usize];
        self.stream.read_exact(&mut reply).await?;
        let reply = &mut Bytes::from(reply);
        if ResponseHeader::decode(reply, R::Response::header_version(version))?.correlation_id != self.requests {
            return Err("its reply is to another request".into());
        }
        Ok(R::Response::decode(reply, version)?)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::{ApiVersionsResponse, MetadataRequest};

    use super::*;

    /// Makes a connection whose broker has sent these bytes, and offers only version 0 of `ApiVersions`.
    async fn hearing(bytes: &[u8]) -> (Connection, impl Sized + use<>) {
        let (ours, mut theirs) = tokio::io::duplex(4096);
        theirs.write_all(bytes).await.unwrap();
        theirs.shutdown().await.unwrap();
        let versions = [(ApiVersionsRequest::KEY, VersionRange { min: 0, max: 0 })].into();
        (Connection { address: "b-1".into(), stream: Box::new(ours), versions, requests: 0, is_broken: false }, theirs)
    }

    fn reply_to(request: i32) -> Vec<u8> {
        let mut body = request.to_be_bytes().to_vec();
        ApiVersionsResponse::default().encode(&mut body, 0).unwrap();
        [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
    }

    #[tokio::test]
    async fn a_reply_that_may_be_to_another_request_ends_the_connection() {
        for bad in [reply_to(7), b"HTTP/1.1 400".to_vec()] {
            let (mut connection, _broker) = hearing(&[reply_to(1), bad, reply_to(3)].concat()).await;
            let mut call = async || connection.call(ApiVersionsRequest::default()).await.err().map(|error| error.class);
            assert_eq!(
                [call().await, call().await, call().await],
                [None, Some(ErrorClass::Unavailable), Some(ErrorClass::Unavailable)]
            );
            assert!(!connection.is_usable());
        }
    }

    #[tokio::test]
    async fn a_request_that_the_broker_does_not_offer_is_not_sent() {
        let (mut connection, _broker) = hearing(&[]).await;
        assert_eq!(connection.call(MetadataRequest::default()).await.unwrap_err().class, ErrorClass::Rejected);
        assert_eq!((connection.requests, connection.is_usable()), (0, true));
    }
}
