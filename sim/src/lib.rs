//! AWS at the wire, for tests and for trying manifests without an account.
//!
//! The rules come from AWS's documents (`docs/simulator.md` lists them), never from what the
//! controller happens to send. Signatures are not checked; they only name the region and account.

mod control;
mod ec2;
mod faults;
mod inventory;
mod msk;
mod pricing;
mod rate_limit;
mod s3;
mod secrets;
mod server;
mod sts;
mod wire;
mod world;
mod xml;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use control::Control;
pub use faults::{Effect, Fault};
pub use inventory::Item;
pub use world::LoggedCall;

use world::World;

/// How long things take in the simulator.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// A create, an update or a delete.
    pub operation: Duration,
    /// Added to every call.
    pub latency: Duration,
    /// How long reads go on showing what was true before a write.
    pub read_lag: Duration,
    /// From one growth of a cluster's storage to the next. AWS takes 6 to over 24 hours.
    pub storage_cooldown: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            operation: Duration::from_secs(2),
            latency: Duration::ZERO,
            read_lag: Duration::ZERO,
            storage_cooldown: Duration::from_hours(6),
        }
    }
}

/// A handle on one simulated AWS. Clones share it.
#[derive(Clone)]
pub struct Simulator {
    world: Arc<Mutex<World>>,
}

impl Simulator {
    pub fn new(timing: Timing) -> Self {
        Self { world: Arc::new(Mutex::new(World::new(timing))) }
    }

    /// The calls received so far, oldest first.
    pub fn calls(&self) -> Vec<LoggedCall> {
        self.world().log.iter().cloned().collect()
    }

    /// The simulator's clock, which every reply also gives in its `Date` header.
    pub fn now(&self) -> jiff::Timestamp {
        self.world().now()
    }

    /// Changes the world from outside the API. Fails when it names a resource that is not there.
    pub fn control(&self, control: Control) -> Result<(), String> {
        control.apply(&mut self.world())
    }

    /// From now on, instances run their user data on this machine, and start the real broker that it asks for.
    ///
    /// Whoever can reach the simulator can then run any program as this user. `endpoint` is the
    /// simulator's own URL, and `programs` are searched before `PATH`.
    pub fn boot_instances(&self, endpoint: &str, programs: Vec<std::path::PathBuf>) -> std::io::Result<()> {
        let mut world = self.world();
        world.machines = Some(ec2::Machines::new(endpoint.to_owned(), programs)?);
        world.ids.scatter_addresses();
        Ok(())
    }

    /// Ends the processes of booted instances, and removes their files.
    pub fn halt_instances(&self) {
        self.world().machines = None;
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
