//! Pruning in a run that never ends, where nobody reads a plan first. Without `--prune`, it only names the orphans.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::Key;
use brokerkeeper_core::resource::ResourceId;
use brokerkeeper_core::text::joined;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::{Orphan, Orphans, delete, notices, orphans, resources};
use crate::declared::Declared;
use crate::engine::Engine;
use crate::permit::Permit;
use crate::scheduler::StopPolicy;
use crate::survey::{Purpose, survey};

/// The last read of the source may be older than two poll intervals by this much, which allows for the read itself.
const LONGEST_READ: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Pruning {
    pub most_deletes: usize,
    /// A resource must have been without a manifest for this long. During a deployment the old task
    /// may not know a manifest that the new one has, and must be gone before this has passed.
    pub delay: Duration,
}

/// Maps each orphan to its evidence, and to when that evidence was first seen.
type FirstSeen = Arc<Mutex<HashMap<ResourceId, (Key, Instant)>>>;

pub struct Pruner {
    engine: Arc<Engine>,
    pruning: Option<Pruning>,
    dry_run: bool,
    declared: watch::Receiver<Declared>,
    permit: Permit,
    first_seen: FirstSeen,
    pass: Option<(JoinHandle<()>, watch::Sender<bool>)>,
    last_resync: Instant,
}

struct Pass {
    engine: Arc<Engine>,
    read: Declared,
    latest: watch::Receiver<Declared>,
    permit: Permit,
    first_seen: FirstSeen,
    /// An obstacle is a reason to delete nothing in this pass, whatever is found.
    obstacle: Option<&'static str>,
}

impl Pruner {
    pub fn new(
        engine: Arc<Engine>,
        pruning: Option<Pruning>,
        dry_run: bool,
        declared: watch::Receiver<Declared>,
        permit: Permit,
    ) -> Self {
        let (first_seen, last_resync) = (Arc::default(), Instant::now());
        Self { engine, pruning, dry_run, declared, permit, first_seen, pass: None, last_resync }
    }

    pub fn has(&self, id: &ResourceId) -> bool {
        lock(&self.first_seen).contains_key(id)
    }

    /// Cancels the pass and restarts the delays, since after any edit, even a broken one, an orphan may not be one.
    pub fn call_off(&mut self) {
        if let Some((_, stop)) = &self.pass {
            stop.send_replace(true);
        }
        lock(&self.first_seen).clear();
    }

    pub async fn finish(mut self) {
        self.call_off();
        if let Some((task, _)) = self.pass {
            let _ = task.await;
        }
    }

    pub fn start_pass(&mut self, declared: &Declared, is_in_sync: impl FnOnce() -> bool) {
        let since = std::mem::replace(&mut self.last_resync, Instant::now());
        if !declared.is_current || self.pass.as_ref().is_some_and(|(task, _)| !task.is_finished()) {
            return;
        }
        let ((sender, stop), whole_run, pruning) = (watch::channel(false), self.permit.clone(), self.pruning);
        let obstacle = match pruning {
            Some(_) if self.dry_run => Some("this is a dry run"),
            Some(_) if !is_in_sync() => Some("not every manifest is in sync"),
            _ => None,
        };
        let pass = Pass {
            engine: self.engine.clone(),
            read: declared.clone(),
            latest: self.declared.clone(),
            permit: Permit::until(stop).only_while(move || whole_run.holds()),
            first_seen: self.first_seen.clone(),
            obstacle,
        };
        let task = tokio::spawn(async move {
            match pruning {
                Some(pruning) => pass.prune(pruning).await,
                None => pass.take_note(since).await,
            };
        });
        self.pass = Some((task, sender));
    }
}

impl Pass {
    /// Reports the orphans without deleting any, from the listings made since the previous resync.
    async fn take_note(&self, since: Instant) -> Option<()> {
        self.engine.observer.notices(self.permit.unless_stopped(notices(&self.engine, &self.read, since)).await?);
        Some(())
    }

    async fn prune(&self, Pruning { most_deletes, delay }: Pruning) -> Option<()> {
        let (engine, permit) = (&self.engine, &self.permit);
        let listed = permit.unless_stopped(orphans(engine, &self.read, most_deletes)).await?;
        let Orphans { found, notices } = listed.map_err(|refusal| engine.observer.pruning(Some(refusal))).ok()?;
        engine.observer.notices(notices);

        // The loop cancels a pass a moment after the edit, and a queued delete could leave in that moment.
        let (latest, read, patience) =
            (self.latest.clone(), self.read.clone(), engine.poll_interval * 2 + LONGEST_READ);
        let is_fresh = move || {
            let latest = latest.borrow();
            latest.is_current && latest.is_same_set(&read) && latest.read_at.is_none_or(|at| at.elapsed() < patience)
        };
        let obstacle = self.obstacle.or((!is_fresh()).then_some("the source of the manifests has not answered lately"));
        let past_delay = self.past_delay(&found, delay);
        let (due, waiting): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|orphan| obstacle.is_none() && past_delay.contains(&orphan.evidence));

        let waiting = self.read.pruning(&resources(&waiting));
        let reports = permit.unless_stopped(survey(engine, &waiting, Purpose::Plan)).await?;
        let held: Vec<_> = reports.iter().filter(|report| !report.state.is_done()).map(|report| &report.id).collect();
        let why = obstacle.unwrap_or("--prune-delay has not passed");
        engine.observer.pruning((!held.is_empty()).then(|| format!("No manifest names {}, and {why}.", joined(held))));
        delete(engine, &self.read, &due, StopPolicy::AtRest, permit, is_fresh).await;
        Some(())
    }

    /// Returns the evidence of the orphans whose delay had ended by the last read of the source. A change restarts it.
    fn past_delay(&self, found: &[Orphan], delay: Duration) -> Vec<Key> {
        let (mut first_seen, read_at) = (lock(&self.first_seen), self.latest.borrow().read_at);
        first_seen.retain(|_, (evidence, _)| found.iter().any(|orphan| orphan.evidence == *evidence));
        for orphan in found {
            first_seen.entry(orphan.resource.header().id.clone()).or_insert_with(|| (orphan.evidence, Instant::now()));
        }
        let is_past = |since: Instant| read_at.unwrap_or_else(Instant::now) >= since + delay;
        first_seen.values().filter(|(_, since)| is_past(*since)).map(|(evidence, _)| *evidence).collect()
    }
}
