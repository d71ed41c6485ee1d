//! Serves HTTP with limits on sockets and time, since clients may be idle, slow or many.

use std::collections::VecDeque;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

/// At this limit a new connection closes the oldest, so that a health check always gets in.
const MOST_CONNECTIONS: usize = 64;
/// A connection has this long for its one request and the reply. Keep-alive is off.
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
const LARGEST_REQUEST: usize = 32 << 10;

pub async fn serve(listener: TcpListener, routes: Router) {
    let mut open: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely the process is out of file descriptors, which retrying at once would not fix.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if let Some(oldest) = (open.len() >= MOST_CONNECTIONS).then(|| open.pop_front()).flatten() {
            oldest.abort();
            // Waiting closes its socket, and lets the other connections run, before the next is accepted.
            let _ = oldest.await;
        }
        let service = TowerToHyperService::new(routes.clone());
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(LARGEST_REQUEST)
            .serve_connection(TokioIo::new(stream), service);
        open.push_back(tokio::spawn(timeout(LONGEST_CONNECTION, connection)));
    }
}
