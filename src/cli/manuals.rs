//! Generates shell completions and man pages from the definition of the command line.

use std::path::Path;

use super::args::Cli;
use super::{Exit, Failure, print};

pub fn completions(shell: clap_complete::Shell) -> Result<Exit, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::definition(), env!("CARGO_PKG_NAME"), &mut script);
    print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}

pub fn man(directory: &Path) -> Result<Exit, Failure> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::definition(), directory))
        .map_err(|error| Failure::Failed(format!("Cannot write to {}: {error}.", directory.display())))?;
    Ok(Exit::Done)
}
