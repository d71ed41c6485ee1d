//! An instance that runs the user data of the last launch with real Docker, and a loop device as its volume.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::{image_archive, script, shell};
use crate::harness::*;

pub const METADATA: &str = "127.0.0.1:8169";

pub struct Disk {
    pub device: String,
    _holder: std::fs::File,
}

impl Disk {
    pub fn blank(aws: &Aws) -> Self {
        let file = aws.directory.path().join("disk");
        let device =
            shell(&format!("truncate --size 64M {0}; losetup --find --show {0}", file.display())).trim().to_owned();
        let holder = std::fs::File::open(&device).unwrap();
        // While it is open, this only has the kernel detach it at the end, however that comes.
        shell(&format!("losetup --detach {device}"));
        Self { device, _holder: holder }
    }
}

pub struct Instance {
    root: PathBuf,
    command: Command,
    boot: Option<Child>,
}

impl Instance {
    pub fn launch(aws: &Aws, engine: &str) -> Self {
        let name = format!("instance-{}", aws.calls("RunInstances").len());
        let root = aws.write(&format!("{name}/user-data"), aws.user_data()).parent().unwrap().to_owned();
        let mut command = script(aws, "machine");
        command.env("SCRATCH_ROOT", &root).env("SCRATCH_PATIENCE", "15").env("IMAGE_ARCHIVE", image_archive(engine));
        command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{METADATA}")).stdin(Stdio::piped());
        let mut this = Self { root, command, boot: None };
        this.start();
        this
    }

    pub fn start(&mut self) {
        let _ = std::fs::remove_file(self.root.join("dev/console"));
        self.boot = Some(self.command.spawn().unwrap());
    }

    pub fn stop(&mut self) {
        // This closes its input first.
        self.boot.take().unwrap().wait().unwrap();
    }

    pub fn has_powered_off(&mut self) -> bool {
        self.boot.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    pub fn attach(&self, aws: &Aws, disk: &Disk) {
        let (by_id, volume) = (self.root.join("dev/disk/by-id"), aws.estate().volumes[0].replace('-', ""));
        std::fs::create_dir_all(&by_id).unwrap();
        std::os::unix::fs::symlink(&disk.device, by_id.join(format!("nvme-Amazon_Elastic_Block_Store_{volume}")))
            .unwrap();
    }

    /// In its root directory.
    pub fn run(&mut self, line: &str) -> String {
        let (output, input) = (self.root.join("output"), self.boot.as_mut().unwrap().stdin.as_mut().unwrap());
        writeln!(input, "cd {}; ({line}) >partial 2>&1; mv partial output", self.root.display()).unwrap();
        wait_until(line, || output.exists());
        let said = self.read("output");
        std::fs::remove_file(output).unwrap();
        said.trim().to_owned()
    }

    fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap_or_default()
    }

    pub fn console(&self) -> String {
        self.read("dev/console")
    }

    #[track_caller]
    pub fn wait_for_status(&self, status: &str) {
        let line = format!("brokerkeeper-status: {status}");
        wait_or_tell(|| {
            let is_over = self.console().contains(&line) || self.console().contains("brokerkeeper-status: failed");
            is_over.then_some(()).ok_or_else(|| self.console() + &self.read("opt/brokerkeeper/boot.log"))
        });
        assert!(self.console().contains(&line), "{}", self.console());
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.boot.is_some() {
            self.stop();
        }
    }
}
