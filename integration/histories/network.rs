//! The way from one controller's SDK to the simulator, on which calls are delayed, refused and lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use axum::http::{Request, Response};
use brokerkeeper_sim::{Control, Effect, Fault};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::gates::{self, Departure};
use super::safety;
use super::stage::{Stage, part_of};

const INJECTED: &str = "Injected failure";
const LONGER_THAN_ANY_TIMEOUT: Duration = Duration::from_mins(1);

pub struct Link {
    pub stage: Arc<Stage>,
    pub name: String,
    pub is_dead: AtomicBool,
    pub is_interrupted: AtomicBool,
    /// How often a call leaves or returns before somebody presses Ctrl-C. Zero is never.
    pub interrupt_after: AtomicU32,
    pub stop: watch::Sender<bool>,
    /// How often a call leaves or returns before the process dies. Zero is never.
    pub crash_after: AtomicU32,
    pub rewrite: Rewrite,
}

/// Of the body of each reply that is text.
pub type Rewrite = Box<dyn Fn(String) -> String + Send + Sync>;

#[derive(Debug, PartialEq)]
enum Mishap {
    InAws(Effect),
    LostRequest,
    LostReply,
    Hang,
}

/// A call that has reached AWS takes effect whatever becomes of the caller, so nothing is awaited in between.
impl Link {
    async fn call(&self, request: HttpRequest) -> Option<Response<Vec<u8>>> {
        let (out, back, mishap) = self.draw(is_write(&request));
        let departure = is_write(&request).then(|| self.departure());
        self.survives()?;
        sleep(out).await;
        if mishap == Some(Mishap::LostRequest) {
            return None;
        }
        let response = self.deliver(&request, mishap.as_ref(), departure).await;
        self.survives()?;
        sleep(if mishap == Some(Mishap::Hang) { LONGER_THAN_ANY_TIMEOUT } else { back }).await;
        response.filter(|_| mishap != Some(Mishap::LostReply))
    }

    fn departure(&self) -> Departure {
        let state = self.stage.state();
        let knows_the_time = state.clock_jumped.is_none_or(|at| at.elapsed() > Duration::from_secs(10));
        let at = knows_the_time.then(|| self.stage.simulator.now());
        Departure { desired: state.desired.clone(), at, was_interrupted: self.is_interrupted.load(Relaxed) }
    }

    fn survives(&self) -> Option<()> {
        if self.interrupt_after.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) == Ok(1) {
            let mut state = self.stage.state();
            state.count("interrupts");
            state.note(|| format!("{} gets Ctrl-C", self.name));
            self.is_interrupted.store(true, Relaxed);
            self.stop.send_replace(true);
        }
        if self.crash_after.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) == Ok(1) {
            let mut state = self.stage.state();
            state.count("crashes");
            state.note(|| format!("{} crashes", self.name));
            self.is_dead.store(true, Relaxed);
        }
        (!self.is_dead.load(Relaxed)).then_some(())
    }

    /// Writes are few, and go wrong more often so that their faults are not rare.
    fn draw(&self, is_write: bool) -> (Duration, Duration, Option<Mishap>) {
        let mut state = self.stage.state();
        let rate = state.fault_rate * if is_write { 3 } else { 1 };
        let rng = &mut state.rng;
        let mut latency = || Duration::from_millis(if rng.u8(..20) == 0 { rng.u64(100..1500) } else { rng.u64(1..60) });
        let (out, back) = (latency(), latency());
        let mishap = (rng.u8(..100) < rate).then(|| match rng.u8(..if is_write { 9 } else { 5 }) {
            0 => Mishap::InAws(Effect::Throttle),
            1 => Mishap::InAws(Effect::ServerError),
            2 => Mishap::LostRequest,
            3 => Mishap::Hang,
            4 | 5 => Mishap::LostReply,
            6 => Mishap::InAws(Effect::FailOperation { message: INJECTED.to_owned() }),
            7 => Mishap::InAws(Effect::StartMaintenance),
            _ => Mishap::InAws(Effect::ChangeVersion),
        });
        (out, back, mishap)
    }

    async fn deliver(
        &self,
        request: &HttpRequest,
        mishap: Option<&Mishap>,
        departure: Option<Departure>,
    ) -> Option<Response<Vec<u8>>> {
        let simulator = &self.stage.simulator;
        if let Some(Mishap::InAws(effect)) = mishap {
            self.stage.control(Control::Inject(Fault::new("*", effect.clone())));
        }
        let before = is_write(request).then(|| {
            self.stage.control(Control::ClearLog);
            simulator.inventory()
        });
        let response = simulator.respond(for_simulator(request)).await;
        let mut state = self.stage.state();
        state.count("calls");
        mishap.iter().for_each(|_| state.count("faults"));
        let Some((before, departure)) = before.zip(departure) else { return response };
        let (call, after) = (simulator.calls().remove(0), simulator.inventory());
        state.count("writes");
        state.last_write = Instant::now();
        state.note(|| {
            let made: Vec<_> =
                after.iter().map(|item| &item.id).filter(|id| before.iter().all(|old| old.id != **id)).collect();
            let (action, about, status) = (&call.action, &call.resource, call.status);
            format!("{} >> {action} {about} {status} {made:?} {:?} {mishap:?}", self.name, call.error)
        });
        if matches!(mishap, Some(Mishap::InAws(Effect::FailOperation { .. }))) {
            state.damaged.extend(after.iter().filter(|item| !before.contains(item)).filter_map(part_of));
        }
        let verdict = safety::judge(&call, &before, &after, &mut state);
        state.judge(verdict);
        // A fault injected into a connection's call also changes its cluster, which comes earlier among the parts.
        let changed = after
            .iter()
            .filter(|item| !before.contains(item))
            .chain(before.iter().filter(|item| !after.contains(item)));
        if let Some(part) = changed.filter_map(part_of).max().filter(|_| call.status == 200) {
            let verdict = gates::judge(&call, part, &before, &departure, &mut state);
            state.judge(verdict);
        }
        response
    }
}

pub fn for_simulator(request: &HttpRequest) -> Request<Vec<u8>> {
    let sent = Request::builder().method(request.method()).uri(request.uri());
    let sent = request.headers().iter().fold(sent, |sent, (name, value)| sent.header(name, value));
    sent.body(request.body().bytes().unwrap().to_vec()).unwrap()
}

/// `None` is a connection that broke.
pub fn for_sdk(response: Option<Response<Vec<u8>>>) -> Result<HttpResponse, ConnectorError> {
    let (head, body) = response.ok_or_else(|| ConnectorError::io("the connection broke".into()))?.into_parts();
    let mut response = HttpResponse::new(head.status.as_u16().try_into().unwrap(), body.into());
    for (name, value) in &head.headers {
        response.headers_mut().insert(name.to_string(), value.to_str().unwrap().to_owned());
    }
    Ok(response)
}

pub fn is_write(request: &HttpRequest) -> bool {
    let in_form = || str::from_utf8(request.body().bytes()?).ok()?.strip_prefix("Action=");
    match request.headers().get("x-amz-target").and_then(|target| target.rsplit('.').next()).or_else(in_form) {
        Some(action) => !["Describe", "Get", "List"].iter().any(|verb| action.starts_with(verb)),
        None => !["GET", "HEAD"].contains(&request.method()) && !request.uri().ends_with("/GetMetricData"),
    }
}

pub struct Connector(pub Arc<Link>);

impl std::fmt::Debug for Connector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let link = self.0.clone();
        HttpConnectorFuture::new(async move {
            let rewrite = |body| {
                String::from_utf8(body).map_or_else(|binary| binary.into_bytes(), |text| (link.rewrite)(text).into())
            };
            for_sdk(link.call(request).await.map(|response| response.map(rewrite)))
        })
    }
}
