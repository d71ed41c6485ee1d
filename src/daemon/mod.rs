//! The daemon behind `run`, which keeps the engine running on manifests from files or S3.

mod connections;
mod metrics;
mod page;
mod server;
mod sources;
mod status_store;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_aws::client::Session;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::supervise::{LoopConfig, supervise};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

pub use server::{is_healthy, serve};
pub use status_store::StatusStore;

use crate::failure::Failure;
use crate::notify::Notifier;
use crate::selection::check_selection;
use sources::Sources;

/// ECS kills a task 30 seconds after SIGTERM.
const LONGEST_GOODBYE: Duration = Duration::from_secs(25);

pub struct Daemon {
    pub engine: Arc<Engine>,
    pub session: Arc<Session>,
    pub store: Arc<StatusStore>,
    pub notifier: Notifier,
    pub config: LoopConfig,
    pub paths: Vec<PathBuf>,
}

impl Daemon {
    pub async fn run(self, permit: Permit) -> Result<(), Failure> {
        let Self { engine, session, store, notifier, config, paths } = self;
        let hangups = signal(SignalKind::hangup())?;

        // If the first load fails there is no good set to fall back on. Exiting lets ECS keep the old task.
        let mut sources = Sources::new(paths, session, engine.poll_interval, store.clone());
        let Some(first) = permit.unless_stopped(sources.first()).await.transpose()? else { return Ok(()) };
        check_selection(&engine.rules, first.resources.iter().map(|resource| &resource.header().id))?;
        for resource in &first.resources {
            engine.driver.clone().reach(resource)?;
        }
        let (sender, declared) = watch::channel(sources.declare(first));
        tokio::spawn(sources.watch(sender, hangups, notifier));

        let work = supervise(engine, config, declared, permit.clone());
        let grace = async {
            permit.stopped().await;
            tokio::time::sleep(LONGEST_GOODBYE).await;
        };
        tokio::select! {
            () = work => {}
            () = grace => {}
        }
        tracing::info!("stopped; AWS finishes the operations that it has begun");
        Ok(())
    }
}
