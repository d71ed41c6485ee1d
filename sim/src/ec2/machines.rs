//! Instances that really boot: their user data runs on a scratch root, and their addresses forward to it.
//!
//! `stand_ins.sh` plays Docker and the system's tools. The broker and the AWS CLI come from `PATH`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs};

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::LaggingEc2;
use super::instances::Instance;

const STAND_INS: [&str; 11] = [
    "docker",
    "dnf",
    "systemctl",
    "systemd-run",
    "ip",
    "blkid",
    "mkfs.ext4",
    "mount",
    "mountpoint",
    "chown",
    "mosquitto",
];

pub struct Machines {
    scratch: tempfile::TempDir,
    endpoint: String,
    programs: Vec<PathBuf>,
    /// By instance: the script of this boot, which leads a process group.
    booted: BTreeMap<String, Child>,
    forwards: BTreeMap<SocketAddrV4, Forward>,
}

struct Forward {
    target: Arc<AtomicU32>,
    task: JoinHandle<()>,
}

impl Drop for Forward {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Machines {
    /// `endpoint` is the simulator's own. `programs` are searched before `PATH`.
    pub fn new(endpoint: String, programs: Vec<PathBuf>) -> io::Result<Self> {
        let scratch = tempfile::tempdir()?;
        let (tools, script) = (scratch.path().join("bin"), scratch.path().join("stand_ins.sh"));
        fs::create_dir(&tools)?;
        fs::write(&script, include_str!("stand_ins.sh"))?;
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
        STAND_INS.iter().try_for_each(|name| symlink(&script, tools.join(name)))?;
        let programs = [tools]
            .into_iter()
            .chain(programs)
            .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
            .collect();
        Ok(Self { scratch, endpoint, programs, booted: BTreeMap::new(), forwards: BTreeMap::new() })
    }

    fn root(&self, instance: &str) -> PathBuf {
        self.scratch.path().join(instance)
    }

    pub fn console(&self, instance: &str) -> Vec<u8> {
        fs::read(self.root(instance).join("dev/console")).unwrap_or_default()
    }

    /// Makes processes, devices and forwards match what EC2 now holds.
    pub fn follow<'a>(&mut self, regions: impl Iterator<Item = &'a LaggingEc2>) {
        let (mut running, mut routes) = (BTreeSet::new(), BTreeMap::new());
        for ec2 in regions.map(|region| &region.current) {
            for (id, instance) in ec2.instances.iter().filter(|(_, instance)| instance.phase.name == "running") {
                running.insert(id.clone());
                let attached = ec2.volumes.iter().filter(|(_, volume)| {
                    volume.attachment.as_ref().is_some_and(|to| to.instance == *id && to.phase.name == "attached")
                });
                if let Err(error) = self.boot(id, instance, attached.map(|(volume, _)| volume)) {
                    let _ = fs::write(
                        self.root(id).join("dev/console"),
                        format!("The simulator cannot boot this instance: {error}\n"),
                    );
                }
                let public = ec2
                    .addresses
                    .values()
                    .filter(|address| address.association.as_ref().is_some_and(|(_, holder)| holder == id));
                for address in public
                    .map(|address| address.ip)
                    .chain(instance.secondary_addresses.iter().copied())
                    .filter(Ipv4Addr::is_loopback)
                {
                    let ports = ec2
                        .groups
                        .get(&instance.group)
                        .into_iter()
                        .flat_map(|group| &group.rules)
                        .filter_map(|rule| rule.first_port);
                    routes.extend(ports.map(|port| (SocketAddrV4::new(address, port), instance.address)));
                }
            }
        }
        let stopped: Vec<String> = self.booted.keys().filter(|id| !running.contains(*id)).cloned().collect();
        stopped.iter().for_each(|id| self.shut_down(id));
        self.forwards.retain(|from, _| routes.contains_key(from));
        for (from, to) in routes {
            if !self.forwards.contains_key(&from) {
                self.forwards.extend(forward(from).ok().map(|forward| (from, forward)));
            }
            self.forwards.get(&from).iter().for_each(|forward| forward.target.store(to.to_bits(), Ordering::Relaxed));
        }
    }

    fn command(&self, program: &str, instance: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", env::join_paths(&self.programs).unwrap_or_default())
            .env("HOME", self.root(instance))
            .env("SCRATCH_ROOT", self.root(instance));
        command.envs([
            ("AWS_ENDPOINT_URL", self.endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", "instance"),
            ("AWS_SECRET_ACCESS_KEY", "instance"),
        ]);
        command
            .envs([("AWS_EC2_METADATA_DISABLED", "true"), ("SCRATCH_PATIENCE", "10")])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }

    /// As cloud-init does it: the user data on the first boot, and the per-boot scripts on later ones.
    fn boot<'a>(&mut self, id: &str, instance: &Instance, volumes: impl Iterator<Item = &'a String>) -> io::Result<()> {
        let root = self.root(id);
        ["dev/disk/by-id", "proc/sys/net/ipv4"]
            .iter()
            .try_for_each(|directory| fs::create_dir_all(root.join(directory)))?;
        for volume in volumes {
            let (disk, device) = (
                self.scratch.path().join(volume),
                root.join(format!("dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{}", volume.replace('-', ""))),
            );
            if !device.exists() {
                fs::create_dir_all(&disk).and_then(|()| symlink(disk, device))?;
            }
        }
        if self.booted.contains_key(id) {
            return Ok(());
        }
        let user_data = root.join("user-data");
        let script = if user_data.exists() {
            r#"for script in "$SCRATCH_ROOT"/var/lib/cloud/scripts/per-boot/*; do bash "$script"; done"#
        } else {
            r#"bash "$SCRATCH_ROOT/user-data""#
        };
        fs::write(&user_data, instance.script())?;
        // The shell stays, so that its process group is still ours when it is time to end that.
        let child = self
            .command("bash", id)
            .args(["-c", &format!("{script}; read -r")])
            .env("SCRATCH_ADDRESS", instance.address.to_string())
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()?;
        self.booted.insert(id.to_owned(), child);
        Ok(())
    }

    fn shut_down(&mut self, id: &str) {
        let Some(mut child) = self.booted.remove(id) else { return };
        let _ = self
            .command("bash", id)
            .args(["-c", &format!("docker stop broker; kill -KILL -- -{}", child.id())])
            .status();
        let _ = child.wait();
        let _ = ["dev/disk", "mnt"].map(|directory| fs::remove_dir_all(self.root(id).join(directory)));
    }
}

impl Drop for Machines {
    fn drop(&mut self) {
        self.booted.keys().cloned().collect::<Vec<_>>().iter().for_each(|id| self.shut_down(id));
    }
}

/// A connection stays with the instance that it first reached.
fn forward(from: SocketAddrV4) -> io::Result<Forward> {
    let listener = std::net::TcpListener::bind(from)?;
    listener.set_nonblocking(true)?;
    let (listener, target) = (TcpListener::from_std(listener)?, Arc::new(AtomicU32::new(from.ip().to_bits())));
    let current = target.clone();
    let task = tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let to = SocketAddrV4::new(Ipv4Addr::from_bits(current.load(Ordering::Relaxed)), from.port());
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(to).await?).await
            });
        }
    });
    Ok(Forward { target, task })
}
