//! Tests that need programs other than Rust's. `integration/run` installs those and runs these.

mod aws_cli;
mod boot_script;
pub mod boto3;
mod containers;
pub mod deployment;
mod drawn_acls;
mod drawn_configs;
mod fakecloud;
mod kafka;
pub mod kubernetes;
mod mosquitto;
mod moto;
mod shipping;
mod terraform;

use std::path::PathBuf;

/// A path under the directory that `integration/run` installed the programs in.
pub fn installed(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("INTEGRATION_TOOLS").expect("run this test through integration/run")).join(path)
}
