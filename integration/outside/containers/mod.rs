//! Brokers in real pods and under real Docker. Each test has network, mount and process namespaces of its own.

pub mod authority;
mod client;
mod devices;
mod docker;
mod emqx;
mod fleet;
mod instance;
mod node_with_operator;
mod pods;
mod reloads;

use std::process::Command;

use super::installed;
use crate::harness::*;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/integration/outside/containers");
const INSIDE: &str = "INSIDE_NAMESPACES";

/// Runs the calling test again, in namespaces that end with it. There it can reach nothing but what it starts.
fn contained(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let name = std::any::type_name_of_val(&test).trim_start_matches("integration::").trim_end_matches("::{{closure}}");
    let set_up =
        r#"ulimit -n "$(ulimit -Hn)" && hostname node && ip link set lo up && mount -t tmpfs tmpfs /run && "$@"; exit"#;
    let inside = Command::new("unshare")
        .args([
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "bash",
            "-c",
            set_up,
            "-",
        ])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "--exact", name])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let said = [inside.stdout, inside.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat();
    println!("{said}");
    assert!(inside.status.success() && said.contains(" 1 passed"));
}

/// One of the scripts beside this file, with the container tools on its path.
fn script(aws: &Aws, name: &str) -> Command {
    let tools = ["debian/usr/bin", "debian/usr/sbin", "bin"].map(installed);
    let path = std::env::var_os("PATH").unwrap();
    let mut command = aws.program(format!("{HERE}/{name}"));
    command.env("INTEGRATION_TOOLS", installed(""));
    command.env("PATH", std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path))).unwrap());
    command
}

#[track_caller]
fn shell(line: &str) -> String {
    run(Command::new("bash").args(["-ec", line])).succeeds().stdout
}

/// `EMQX_IMAGE` names an archive of the real `emqx/emqx:5.8.9`, in place of the stand-in.
fn image_archive(engine: &str) -> std::path::PathBuf {
    let own = std::env::var_os(format!("{}_IMAGE", engine.to_uppercase()));
    own.map_or_else(|| installed(&format!("images/{engine}.tar")), Into::into)
}
