//! Leader election. It saves calls and status writes; AWS's own checks keep two leaders from doing harm.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_kinds::mqtt::kubernetes::MANAGER;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout_at};

use crate::client::{Kube, Objects};
use crate::error::KubeError;

pub struct Election {
    leases: Objects<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    /// The spec is kept with the time when it was first seen. Clocks differ, so only our own measures its age.
    seen: Option<(LeaseSpec, Instant)>,
    /// Our term as leader ends at this time, well before anyone else may take the Lease.
    term_ends: Arc<Mutex<Instant>>,
}

impl Election {
    pub fn new(kube: &Kube, namespace: &str, name: &str, duration: Duration) -> Self {
        let identity =
            format!("{}-{:08x}", std::env::var("HOSTNAME").unwrap_or_else(|_| MANAGER.to_owned()), fastrand::u32(..));
        let term_ends = Arc::new(Mutex::new(Instant::now()));
        Self { leases: kube.typed(namespace), name: name.to_owned(), identity, duration, seen: None, term_ends }
    }

    /// Returns a test of leadership that uses only the clock, so it is right even in a process that was frozen.
    pub fn is_leading(&self) -> impl Fn() -> bool + Send + Sync + 'static {
        let term_ends = self.term_ends.clone();
        move || Instant::now() < *lock(&term_ends)
    }

    pub async fn win(&mut self, on_each_try: impl Fn()) {
        loop {
            on_each_try();
            match self.claim().await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!(%error, "the lease cannot be taken"),
            }
            sleep(self.duration / 5).await;
        }
    }

    /// Keeps renewing the Lease, and returns when it is lost.
    pub async fn keep(&mut self) {
        loop {
            let (pause, deadline) = (self.duration / 5, *lock(&self.term_ends));
            let renewal = async {
                loop {
                    sleep(pause).await;
                    if let Ok(is_ours) = self.claim().await {
                        return is_ours;
                    }
                }
            };
            if timeout_at(deadline, renewal).await != Ok(true) {
                return;
            }
        }
    }

    async fn claim(&mut self) -> Result<bool, KubeError> {
        let found = self.leases.get(&self.name).await?;
        if found.as_ref().is_some_and(|lease| self.is_anothers(lease)) {
            return Ok(false);
        }
        let ours = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some((self.duration.as_secs() + 1).try_into().unwrap_or(i32::MAX)),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let sent_at = Instant::now();
        self.write(found, ours).await?;
        *lock(&self.term_ends) = sent_at + self.duration * 2 / 3;
        Ok(true)
    }

    fn is_anothers(&mut self, lease: &Lease) -> bool {
        let spec = lease.spec.clone().unwrap_or_default();
        self.seen.take_if(|(seen, _)| *seen != spec);
        let age = self.seen.get_or_insert_with(|| (spec.clone(), Instant::now())).1.elapsed();
        let is_held = spec.holder_identity.is_some_and(|holder| !holder.is_empty() && holder != self.identity);
        is_held && age.as_secs() < spec.lease_duration_seconds.map_or(0, |seconds| seconds.unsigned_abs().into())
    }

    /// Writes the Lease, and fails if someone else has written it since it was `found`.
    async fn write(&self, found: Option<Lease>, spec: LeaseSpec) -> Result<Lease, KubeError> {
        let resource_version = found.and_then(|lease| lease.metadata.resource_version);
        let lease = Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), resource_version, ..ObjectMeta::default() },
            spec: Some(spec),
        };
        if lease.metadata.resource_version.is_some() {
            self.leases.merge(&self.name, lease).await
        } else {
            self.leases.create(&lease).await
        }
    }

    /// Releases the Lease, so that the next leader need not wait. If this fails, the Lease simply expires.
    pub async fn resign(&self) {
        if let Ok(Some(lease)) = self.leases.get(&self.name).await
            && lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_ref()) == Some(&self.identity)
        {
            let released = LeaseSpec { holder_identity: Some(String::new()), ..LeaseSpec::default() };
            let _ = self.write(Some(lease), released).await;
        }
    }
}
