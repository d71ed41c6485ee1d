//! A `sync` or a `run` on an [`Account`], with one set of manifests.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use brokerkeeper_core::manifest::Source;
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::report::{Event, Observer, Report};
use brokerkeeper_engine::rules::Rules;
use brokerkeeper_engine::scheduler::{StopPolicy, converge};
use brokerkeeper_engine::supervise::{LoopConfig, supervise};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::controller::{IDLE_INTERVAL, POLL_INTERVAL};
use super::moves::account::{Account, Judge};

pub fn declare(text: &str) -> Declared {
    Declared::new(brokerkeeper_kinds::load([Source::decode("history", text.as_bytes())]).ok().unwrap())
}

pub fn engine(
    account: &Arc<Account>,
    judge: Arc<dyn Judge>,
    name: &str,
    rules: Rules,
    is_dead: Arc<AtomicBool>,
) -> Engine {
    Engine {
        owner: judge.owner().to_owned(),
        driver: account.session(name.to_owned(), judge, is_dead),
        adopt: false,
        poll_interval: POLL_INTERVAL,
        rules,
        observer: account.clone(),
    }
}

/// It is killed when it is dropped.
pub struct Process {
    is_dead: Arc<AtomicBool>,
    pub task: JoinHandle<()>,
    /// A `run` follows it.
    pub source: watch::Sender<Declared>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.is_dead.store(true, Relaxed);
        self.task.abort();
    }
}

impl Process {
    pub fn start(
        account: &Arc<Account>,
        judge: Arc<dyn Judge>,
        name: &str,
        declared: Declared,
        rules: Rules,
        runs_for_ever: bool,
    ) -> Self {
        account.note(|| format!("{name} starts, for ever: {runs_for_ever}"));
        let (is_dead, (source, followed)) = (Arc::new(AtomicBool::new(false)), watch::channel(declared.clone()));
        let rules = Rules { retries_failures: !runs_for_ever, ..rules };
        let engine = Arc::new(engine(account, judge, name, rules, is_dead.clone()));
        let task = tokio::spawn(async move {
            if runs_for_ever {
                let config = LoopConfig { resync_interval: IDLE_INTERVAL * 4, dry_run: false, pruning: None };
                supervise(engine, config, followed, Permit::unlimited()).await;
            } else {
                converge(&engine, declared, StopPolicy::AtRest, &Permit::unlimited()).await;
            }
        });
        Self { is_dead, task, source }
    }
}

impl Observer for Account {
    fn tell(&self, report: &Report, event: Event) {
        let name = &report.id.name;
        match event {
            Event::Sent(step) => self.note(|| format!("    {name}: sent {step}")),
            Event::Waiting(wait) => self.note(|| format!("    {name}: waits for {wait}")),
            Event::Setback(error) | Event::Failed(error) => self.note(|| format!("    {name}: {error}")),
            Event::Settled => self.note(|| format!("    {name}: {} {}", report.state.label(), report.reason())),
            _ => {}
        }
    }
}
