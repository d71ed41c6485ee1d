//! One process of brokerkeeper: `delete` and `sync` one after the other, or the loop of `run` and `operator`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use brokerkeeper_aws::client::Session;
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::State;
use brokerkeeper_core::resource::{Goal, ResourceId};
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::prune::{Pruning, converge_and_prune};
use brokerkeeper_engine::report::{Event, Observer, Report};
use brokerkeeper_engine::rules::Rules;
use brokerkeeper_engine::scheduler::{StopPolicy, converge};
use brokerkeeper_engine::supervise::{LoopConfig, supervise};
use brokerkeeper_engine::survey::{Purpose, survey};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::desired::{Desired, Fate, Part};
use super::network::{Connector, Link, Rewrite};
use super::stage::{OWNER, Stage};

pub const POLL_INTERVAL: Duration = Duration::from_secs(15);
pub const IDLE_INTERVAL: Duration = Duration::from_secs(45);
const PRUNING: Pruning = Pruning { most_deletes: 10, delay: Duration::from_secs(10) };

pub struct Controller {
    pub link: Arc<Link>,
    pub task: JoinHandle<()>,
    watcher: Arc<Watcher>,
}

pub struct Watcher {
    link: Arc<Link>,
    reports: Mutex<BTreeMap<Part, Report>>,
}

pub fn engine(stage: &Arc<Stage>, name: &str, rules: Rules, rewrite: Rewrite) -> (Arc<Engine>, Arc<Watcher>) {
    let link = Arc::new(Link {
        stage: stage.clone(),
        name: name.to_owned(),
        is_dead: false.into(),
        is_interrupted: false.into(),
        interrupt_after: 0.into(),
        stop: watch::Sender::new(false),
        crash_after: 0.into(),
        rewrite,
    });
    let connector = SharedHttpConnector::new(Connector(link.clone()));
    let session = Session::over(http_client_fn(move |_, _| connector.clone()), "http://127.0.0.1:1", "us-east-1");
    let watcher = Arc::new(Watcher { link, reports: Mutex::default() });
    let (owner, observer) = (OWNER.to_owned(), watcher.clone());
    (
        Arc::new(Engine {
            driver: Arc::new(session),
            owner,
            adopt: false,
            rules,
            poll_interval: POLL_INTERVAL,
            observer,
        }),
        watcher,
    )
}

impl Controller {
    pub fn start(stage: &Arc<Stage>, name: &str, runs_for_ever: bool) -> Self {
        stage.state().note(|| format!("{name} starts"));
        let (engine, watcher) =
            engine(stage, name, Rules { retries_failures: !runs_for_ever, ..Rules::default() }, Box::new(|body| body));
        let (desired, permit) = (stage.state().desired.clone(), Permit::until(watcher.link.stop.subscribe()));
        let task = if runs_for_ever {
            let config = LoopConfig {
                resync_interval: IDLE_INTERVAL,
                dry_run: false,
                pruning: desired.prunes().then_some(PRUNING),
            };
            tokio::spawn(supervise(engine, config, stage.subscribe(), permit))
        } else {
            tokio::spawn(run_once(engine, desired, permit))
        };
        Self { link: watcher.link.clone(), task, watcher }
    }

    /// Crashed, or interrupted.
    pub fn is_gone(&self) -> bool {
        self.link.is_dead.load(Relaxed) || self.link.is_interrupted.load(Relaxed)
    }

    pub fn reports(&self) -> BTreeMap<Part, Report> {
        lock(&self.watcher.reports).clone()
    }
}

/// As `kill -9`: a request that has left may still arrive, and no other leaves.
impl Drop for Controller {
    fn drop(&mut self) {
        self.link.is_dead.store(true, Relaxed);
        self.link.stop.send_replace(true);
    }
}

async fn run_once(engine: Arc<Engine>, desired: Desired, permit: Permit) {
    let mut reports = converge(
        &engine,
        Declared::of(&desired.manifests(&[Fate::Deleted]).resources, Goal::Absent),
        StopPolicy::AtRest,
        &permit,
    )
    .await;
    let manifests = desired.manifests(&[Fate::Present]);
    reports.extend(if desired.prunes() {
        converge_and_prune(
            &engine,
            &Declared::new(manifests),
            PRUNING.most_deletes,
            StopPolicy::AtRest,
            &permit,
            || true,
        )
        .await
        .map(|outcome| outcome.reports)
        .unwrap_or_default()
    } else {
        converge(&engine, Declared::of(&manifests.resources, Goal::Present), StopPolicy::AtRest, &permit).await
    });
    reports.iter().for_each(|report| engine.observer.tell(report, Event::Looked));
}

/// What a person sees who runs `plan`, and `delete` without `--yes`.
pub async fn plan(stage: &Arc<Stage>, rewrite: Rewrite) -> Vec<Report> {
    let (desired, (engine, _)) = (
        stage.state().desired.clone(),
        engine(stage, "plan", Rules { retries_failures: true, ..Rules::default() }, rewrite),
    );
    let engine = Arc::new(engine.unreviewed());
    let mut reports =
        survey(&engine, &Declared::of(&desired.manifests(&[Fate::Deleted]).resources, Goal::Absent), Purpose::Plan)
            .await;
    reports.extend(
        survey(&engine, &Declared::of(&desired.manifests(&[Fate::Present]).resources, Goal::Present), Purpose::Plan)
            .await,
    );
    reports
}

impl Observer for Watcher {
    fn tell(&self, report: &Report, event: Event) {
        if self.link.is_dead.load(Relaxed) {
            return;
        }
        let told = || match event {
            Event::Sent(step) => Some(format!("sent {step}")),
            Event::Waiting(wait) => Some(format!("waits for {wait}")),
            Event::Setback(error) => Some(error.to_owned()),
            Event::Settled => Some(format!("{} {:?} {:?}", report.state.label(), report.error, report.plan.refusals)),
            _ => None,
        };
        let mut state = self.link.stage.state();
        if let Some(told) = state.trace.as_ref().and_then(|_| told()) {
            state.note(|| format!("{}    {}: {told}", self.link.name, report.id.name));
        }
        let part = Part::named(&report.id.name).unwrap();
        lock(&self.reports).insert(part, report.clone());
        let is_over = report.state == State::Deleted && state.desired.parts[&part] == Fate::Deleted;
        if is_over && state.finalized.insert(part) {
            drop(state);
            self.link.stage.publish();
        }
    }

    fn keep_only(&self, is_kept: &dyn Fn(&ResourceId) -> bool) {
        lock(&self.reports).retain(|_, report| is_kept(&report.id));
    }
}
