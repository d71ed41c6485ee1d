//! The daemon's HTTP routes, which are all read-only.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderName, StatusCode, header};
use axum::routing::{MethodRouter, get};
use brokerkeeper_aws::client::Session;
use brokerkeeper_core::text::printable_json;
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::status_store::{Row, Status, StatusStore};
use super::{connections, metrics, page};

/// Each route that lists the resources serves this many at once, since a list can hold megabytes until it is read.
const LISTS_AT_ONCE: usize = 2;

type Shared = State<Arc<StatusStore>>;

pub async fn serve(listener: TcpListener, store: Arc<StatusStore>, session: Arc<Session>) {
    let html = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'"),
    ];
    let exposition = move |status: Status, rows: Vec<Row>| metrics::render(&status, &rows, &session.call_counts());
    let routes = Router::new()
        .route("/", list(html, |status, rows| page::render(&status, &rows)))
        .route("/status", list([(header::CONTENT_TYPE, "application/json")], json))
        .route("/metrics", list([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], exposition))
        .route("/healthz", get(async |State(store): Shared| verdict(store.what_is_stuck())))
        .route(
            "/readyz",
            get(async |State(store): Shared| verdict((!store.is_ready()).then_some("no manifests are loaded yet"))),
        );
    connections::serve(listener, routes.with_state(store)).await;
}

/// A reply body that holds its semaphore permit until the last byte has been sent, or the connection is closed.
struct HeldBody(String, #[expect(dead_code)] Option<OwnedSemaphorePermit>);

impl AsRef<[u8]> for HeldBody {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

fn list<const N: usize>(
    headers: [(HeaderName, &'static str); N],
    render: impl Fn(Status, Vec<Row>) -> String + Clone + Send + Sync + 'static,
) -> MethodRouter<Arc<StatusStore>> {
    let places = Arc::new(Semaphore::new(LISTS_AT_ONCE));
    get(move |State(store): Shared| async move {
        let place = places.acquire_owned().await.ok();
        let (status, rows) = store.snapshot();
        (headers, Bytes::from_owner(HeldBody(render(status, rows), place)))
    })
}

fn json(status: Status, resources: Vec<Row>) -> String {
    #[derive(Serialize)]
    struct Whole {
        #[serde(flatten)]
        status: Status,
        resources: Vec<Row>,
    }
    printable_json(&serde_json::to_string(&Whole { status, resources }).unwrap_or_default()).into_owned()
}

fn verdict(fault: Option<&str>) -> (StatusCode, String) {
    fault.map_or((StatusCode::OK, "ok\n".to_owned()), |fault| (StatusCode::SERVICE_UNAVAILABLE, format!("{fault}\n")))
}

/// Asks the daemon on `address` whether it is healthy. The error has its answer.
pub async fn is_healthy(mut address: SocketAddr) -> io::Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").await?;
    stream.take(4096).read_to_string(&mut reply).await?;
    if reply.split(' ').nth(1) == Some("200") {
        Ok(())
    } else {
        Err(io::Error::other(reply.lines().last().unwrap_or("no reply")))
    }
}
