//! Kafka's requests and replies as bytes, without the length that goes before each.

use std::io;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, decode_request_header_from_buffer};

/// A request whose header has been read.
pub struct Asked {
    pub key: ApiKey,
    header: RequestHeader,
    body: Bytes,
}

impl Asked {
    pub fn read(mut frame: Bytes) -> io::Result<Self> {
        if frame.len() < 4 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let header = decode_request_header_from_buffer(&mut frame).map_err(io::Error::other)?;
        let key = ApiKey::try_from(header.request_api_key).map_err(|()| io::ErrorKind::InvalidData)?;
        Ok(Self { key, header, body: frame })
    }

    pub fn answer<R: Request>(mut self, answer: impl FnOnce(R) -> R::Response) -> io::Result<Bytes> {
        let (version, mut frame) = (self.header.request_api_version, BytesMut::new());
        let reply = answer(R::decode(&mut self.body, version).map_err(io::Error::other)?);
        let header = ResponseHeader::default().with_correlation_id(self.header.correlation_id);
        header.encode(&mut frame, R::Response::header_version(version)).map_err(io::Error::other)?;
        reply.encode(&mut frame, version).map_err(io::Error::other)?;
        Ok(frame.freeze())
    }
}

/// `send` takes the request's frame to a broker, and gives that of the reply.
pub fn ask<R: Request>(
    request: &R,
    version: i16,
    send: impl FnOnce(Bytes) -> io::Result<Bytes>,
) -> io::Result<R::Response> {
    let mut frame = BytesMut::new();
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    header.encode(&mut frame, R::header_version(version)).map_err(io::Error::other)?;
    request.encode(&mut frame, version).map_err(io::Error::other)?;
    let mut reply = send(frame.freeze())?;
    ResponseHeader::decode(&mut reply, R::Response::header_version(version)).map_err(io::Error::other)?;
    R::Response::decode(&mut reply, version).map_err(io::Error::other)
}

pub fn with_length(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}
