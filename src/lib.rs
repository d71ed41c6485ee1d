//! brokerkeeper keeps brokers in AWS equal to what manifests declare.

mod cli;
mod conformance;
mod daemon;
mod failure;
mod notify;
mod reference;
mod selection;

/// Runs the command line. The library has no other public item.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
