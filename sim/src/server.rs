//! The HTTP side: AWS calls on every path, and the simulator's own routes under `/_sim`.

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{HeaderValue, Request as HttpRequest, Response, StatusCode, request::Parts};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tokio::io::DuplexStream;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::kafka::{Entrance, Host, Listener};
use crate::wire::{Protocol, Request, http_date};
use crate::{Certificates, Control, Simulator};

/// A plugin is the largest thing that is sent.
const LARGEST_UPLOAD: usize = 256 << 20;

impl Simulator {
    /// Serves until the future is dropped.
    pub async fn serve(self, listener: TcpListener) -> io::Result<()> {
        let (world, url) = (Arc::downgrade(&self.world), format!("http://{}", listener.local_addr()?));
        self.world().host = Some(Host { runtime: Handle::current(), world, url });
        let client = async |State(simulator): State<Self>| {
            let Certificates { client_certificate, client_key, .. } = simulator.certificates();
            Json(json!({"certificate": client_certificate, "privateKey": client_key}))
        };
        let kafka = async |State(simulator): State<Self>, Path(cluster): Path<String>| {
            simulator.kafka(&cluster).map(Json).map_err(|reason| (StatusCode::BAD_REQUEST, reason + "\n"))
        };
        let router = Router::new()
            .route("/_sim/authority.pem", get(async |State(simulator): State<Self>| simulator.certificates().authority))
            .route("/_sim/client-certificate", get(client))
            .route("/_sim/kafka/{cluster}", get(kafka))
            .route("/_sim/requests", get(async |State(simulator): State<Self>| Json(simulator.calls())))
            .route("/_sim/control", post(control))
            .fallback(aws_call)
            .layer(DefaultBodyLimit::max(LARGEST_UPLOAD))
            .with_state(self);
        axum::serve(listener, router).await
    }

    /// Reaches a broker of the model without a socket, by an address that the simulator has given out.
    pub fn connect(&self, address: &str) -> io::Result<DuplexStream> {
        let entrance = self.world().regions.iter().find_map(|(place, region)| {
            region.msk.clusters.iter().find_map(|(name, cluster)| {
                let mut all = cluster.kafka.members().flat_map(|(id, _)| Listener::ALL.map(|listener| (id, listener)));
                let (broker, listener) = all.find(|(id, listener)| {
                    let (host, port) = cluster.address(*id, *listener);
                    address == format!("{host}:{port}")
                })?;
                Some(Entrance { place: place.clone(), cluster: name.clone(), broker, listener })
            })
        });
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        tokio::spawn(entrance.ok_or(io::ErrorKind::ConnectionRefused)?.serve(Arc::downgrade(&self.world), ours));
        Ok(theirs)
    }

    /// Answers one AWS call without a socket. `None` is a lost reply.
    pub async fn respond(&self, request: HttpRequest<Vec<u8>>) -> Option<Response<Vec<u8>>> {
        let (parts, body) = request.into_parts();
        let request = Request::new(parts.method, &parts.uri, &parts.headers, &body);
        let reply = self.world().handle(&request);
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        if reply.lost {
            return None;
        }
        let content_type = match reply.protocol {
            Protocol::Json => "application/json",
            Protocol::Cbor => "application/cbor",
            Protocol::Ec2 | Protocol::Query | Protocol::S3 => "text/xml",
        };
        let mut response = Response::builder()
            .status(reply.status)
            .header("content-type", content_type)
            .header("x-amzn-requestid", reply.request_id)
            .header("date", http_date(reply.date));
        for (name, value) in reply.headers.as_object().into_iter().flatten() {
            response = response.header(name, value.as_str()?);
        }
        if reply.protocol == Protocol::Cbor {
            response = response.header("smithy-protocol", "rpc-v2-cbor");
        }
        if let Some(error_type) = reply.error_type {
            response = response.header("x-amzn-errortype", HeaderValue::from_static(error_type));
        }
        response.body(reply.body).ok()
    }
}

async fn aws_call(State(simulator): State<Simulator>, parts: Parts, body: Bytes) -> Response<Body> {
    match simulator.respond(HttpRequest::from_parts(parts, body.into())).await {
        Some(response) => response.map(Body::from),
        // A body that fails makes the server drop the connection.
        None => {
            Response::new(Body::from_stream(futures::stream::iter([Err::<Bytes, _>(io::Error::other("reply lost"))])))
        }
    }
}

async fn control(State(simulator): State<Simulator>, body: Bytes) -> Result<StatusCode, (StatusCode, String)> {
    serde_json::from_slice::<Control>(&body)
        .map_err(|error| error.to_string())
        .and_then(|control| simulator.control(control))
        .map(|()| StatusCode::NO_CONTENT)
        .map_err(|reason| (StatusCode::BAD_REQUEST, reason + "\n"))
}
