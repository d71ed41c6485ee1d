//! `operator`: the engine, on custom resources.
//!
//! `watch` brings the objects, `intake` makes manifests of them, `registry` hands those to the engine
//! and writes back what `status` makes of its reports. All of that runs only while `lease` is held.

mod connection;
pub mod crds;
mod events;
mod inheritance;
mod intake;
mod lease;
mod namespaces;
mod registry;
mod relay;
mod status;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::report::Observer;
use brokerkeeper_engine::supervise::{LoopConfig, supervise};
use tokio::sync::watch as channel;

pub use intake::RoleGrant;
pub use relay::Relay;

use crate::client::Kube;
use lease::Election;
use registry::Registry;

pub struct Settings {
    /// An empty list means that all namespaces are watched.
    pub namespaces: Vec<String>,
    pub selector: Option<String>,
    pub roles: Vec<RoleGrant>,
    /// If this is set, only these namespaces may launch instances, or use a cluster that has no team.
    pub platform: Option<Vec<String>>,
    pub lease_name: String,
    pub lease_namespace: Option<String>,
    pub lease_duration: Duration,
    pub idle_interval: Duration,
    pub default_region: String,
    /// A dry run writes nothing to AWS or Kubernetes. It takes no Lease, so it can run beside another controller.
    pub dry_run: bool,
}

/// Runs the operator until the permit is stopped. `relay` is the engine's observer. The error is a sentence.
pub async fn run(
    kube: Kube,
    engine: Arc<Engine>,
    relay: Arc<Relay>,
    settings: Settings,
    permit: Permit,
    on_ready: impl FnOnce(),
) -> Result<(), String> {
    let installed = crds::installed(&kube).await?;
    let namespace = settings.lease_namespace.as_deref().unwrap_or(kube.0.default_namespace());
    let mut election = Election::new(&kube, namespace, &settings.lease_name, settings.lease_duration);
    // A replica that waits for the Lease is ready too, or a rolling update could never replace the leader.
    on_ready();
    let term = Term { kube: &kube, engine: &engine, relay: &relay, settings: &settings, installed: &installed };
    if settings.dry_run {
        term.serve(&permit, || true, std::future::pending()).await;
        return Ok(());
    }
    while permit.unless_stopped(election.win(|| relay.tick())).await.is_some() {
        tracing::info!("leading");
        let is_leading = election.is_leading();
        let lost = async {
            election.keep().await;
            tracing::warn!("the lease could not be renewed; no longer leading");
        };
        term.serve(&permit, is_leading, lost).await;
        if !permit.holds() {
            election.resign().await;
        }
    }
    Ok(())
}

/// A term is one uninterrupted period as the leader.
#[derive(Clone, Copy)]
struct Term<'a> {
    kube: &'a Kube,
    engine: &'a Arc<Engine>,
    relay: &'a Relay,
    settings: &'a Settings,
    installed: &'a [crds::Installed],
}

impl Term<'_> {
    async fn serve(
        self,
        permit: &Permit,
        is_leading: impl Fn() -> bool + Send + Sync + 'static,
        lost: impl Future<Output = ()>,
    ) {
        let Self { kube, engine, relay, settings, installed } = self;
        let ((end_term, term_has_ended), whole_run) = (channel::channel(false), permit.clone());
        let term = Permit::until(term_has_ended).only_while(is_leading).only_while(move || whole_run.holds());
        let (registry, declared) = Registry::new(kube, engine, relay, settings, installed);
        let config = LoopConfig { resync_interval: settings.idle_interval, dry_run: settings.dry_run, pruning: None };
        let work = tokio::spawn(supervise(engine.clone(), config, declared, term));
        tokio::select! {
            () = lost => {}
            () = registry.run(watch::changes(kube, installed, settings)) => {}
            () = permit.stopped() => {}
        }
        end_term.send_replace(true);
        let _ = work.await;
        relay.keep_only(&|_| false);
        relay.unlisted(&BTreeMap::new());
        lock(&relay.reports).clear();
    }
}
