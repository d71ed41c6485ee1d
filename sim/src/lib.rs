//! AWS at the wire, for tests and for trying manifests without an account.
//!
//! The rules come from AWS's documents (`docs/simulator.md` lists them), never from what the
//! controller happens to send. Signatures are not checked; they only name the region and account.

mod autoscaling;
mod board;
mod cbor;
mod cloudwatch;
mod connect;
mod control;
mod ec2;
mod faults;
mod inventory;
mod kafka;
mod kms;
mod msk;
mod parameters;
mod permissions;
mod pricing;
mod rate_limit;
mod s3;
mod secrets;
mod server;
mod sts;
mod wire;
mod world;
mod xml;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use control::Control;
pub use faults::{Effect, Fault};
pub use inventory::Item;
pub use kafka::Certificates;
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
        let mut world = self.world();
        control.apply(&mut world).map(|()| world.tend_brokers())
    }

    /// From now on, instances run their user data on this machine, and start the real broker that it asks for.
    ///
    /// Whoever can reach the simulator can then run any program as this user. `endpoint` is the
    /// simulator's own URL, and `programs` are searched before `PATH`.
    pub fn boot_instances(&self, endpoint: &str, programs: Vec<PathBuf>) -> io::Result<()> {
        let mut world = self.world();
        world.machines = Some(ec2::Machines::new(endpoint.to_owned(), programs)?);
        world.ids.scatter_addresses();
        Ok(())
    }

    /// From now on, each new provisioned cluster is real KRaft brokers on this machine, run by `java` from `PATH`,
    /// and each connector on such a cluster is real Kafka Connect workers. Those run whatever is in their plugin.
    ///
    /// The directory holds the jars of Apache Kafka 3.9 or later, or is a distribution with them in `libs`.
    pub fn boot_kafka(&self, directory: &Path) -> io::Result<()> {
        let has_kafka = |jars: &PathBuf| {
            let mut files = jars.read_dir().into_iter().flatten().flatten();
            files.any(|file| file.file_name().to_string_lossy().starts_with("kafka_2."))
        };
        let jars = [directory.to_owned(), directory.join("libs")].into_iter().find(has_kafka);
        let jars = jars.ok_or_else(|| io::Error::other(format!("{} has no jar of kafka_2.13", directory.display())))?;
        let java = Command::new("java").arg("-version").output();
        java.map_err(|error| io::Error::other(format!("java cannot be run ({error})")))?;
        self.world().jars = Some(jars.canonicalize()?);
        Ok(())
    }

    /// Ends the processes of booted instances and of real brokers, and removes their files.
    pub fn halt_instances(&self) {
        let mut world = self.world();
        (world.machines, world.jars) = (None, None);
        world.regions.values_mut().for_each(|region| region.connect.halt());
        let clusters = world.regions.values_mut().flat_map(|region| region.msk.clusters.values_mut());
        clusters.for_each(|cluster| cluster.kafka.real = None);
    }

    /// For TLS to the brokers. They are made anew in each process.
    pub fn certificates(&self) -> Certificates {
        Certificates::new().unwrap_or_default()
    }

    /// What a cluster's brokers say: `brokers`, `topics`, `acls` and `reassigning`. `docs/simulator.md` has the fields.
    pub fn kafka(&self, cluster: &str) -> Result<serde_json::Value, String> {
        let mut world = self.world();
        world.settle();
        control::cluster_named(&mut world, cluster)?.kafka.inspect().map_err(|error| error.to_string())
    }

    fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
