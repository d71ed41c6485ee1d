//! The run that never ends.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use crate::declared::Declared;
use crate::engine::Engine;
use crate::permit::Permit;
use crate::prune::{Pruner, Pruning};
use crate::scheduler::{Scheduler, StopPolicy};

pub struct LoopConfig {
    /// This much time passes between looks at resources that have nothing to do.
    pub resync_interval: Duration,
    pub dry_run: bool,
    pub pruning: Option<Pruning>,
}

/// Returns once the permit has been stopped and every write that was on its way has its answer.
pub async fn supervise(engine: Arc<Engine>, config: LoopConfig, declared: watch::Receiver<Declared>, permit: Permit) {
    let LoopConfig { resync_interval, dry_run, pruning } = config;
    let mut pruner = Pruner::new(engine.clone(), pruning, dry_run, declared.clone(), permit.clone());
    let scheduler = Scheduler::new(engine.clone(), StopPolicy::Never, dry_run, declared, permit);
    let on_resync = |current: &Declared, is_edit: bool| {
        engine.observer.keep_only(&|id| {
            current.peers.resource(id).is_some() || current.peers.unusable.contains(id) || pruner.has(id)
        });
        if is_edit { pruner.call_off() } else { pruner.start_pass(current, || scheduler.is_in_sync(current)) }
    };
    scheduler.run(resync_interval, on_resync).await;
    pruner.finish().await;
}
