//! The `import` command, which prints manifests or writes them into files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use brokerkeeper_aws::client::Session;
use brokerkeeper_aws::import::{self, Import};
use brokerkeeper_core::resource::Place;
use brokerkeeper_core::text::{count, printable};
use serde_json::Value;

use super::args::{ImportArgs, Options};
use super::commands::print_objects;
use super::{Exit, Failure, render, say};

pub async fn run(ImportArgs { login, out }: &ImportArgs, options: &Options) -> Result<Exit, Failure> {
    let is_taken = |path: &&Path| path.is_file() || fs::read_dir(path).is_ok_and(|mut files| files.next().is_some());
    if let Some(path) = out.as_deref().filter(is_taken) {
        return Err(Failure::Usage(format!("{} is not an empty directory. Give --out a new one.", path.display())));
    }
    let aws = Session::from_environment(options.connection()).await.at(&Place::default())?;
    let Import { manifests, notices } =
        import::manifests(&aws, options.owner.as_deref(), login.secret.as_deref()).await?;
    let found = format!("{} in {}", count(manifests.len(), "resource"), aws.region());
    let summary = match out {
        Some(directory) => {
            format!("{found}, written to {} in {}.", count(write(directory, manifests)?, "file"), directory.display())
        }
        None => print_objects(&Vec::from_iter(manifests.into_iter().map(|(_, manifest)| manifest)), options)
            .map(|()| found + ".")?,
    };
    notices.iter().for_each(|notice| say(&printable(notice)));
    say(&summary);
    Ok(Exit::Done)
}

/// Returns the number of files.
fn write(directory: &Path, manifests: Vec<(String, Value)>) -> Result<usize, Failure> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    // Two clusters' names can differ only in case, which some file systems do not tell apart.
    manifests.into_iter().for_each(|(file, manifest)| files.entry(file.to_lowercase()).or_default().push(manifest));
    for (file, manifests) in &files {
        let path = directory.join(format!("{file}.yaml"));
        let text = render::yaml(manifests).map_err(|error| Failure::Failed(error.to_string()))?;
        let written = fs::create_dir_all(path.parent().unwrap_or(directory)).and_then(|()| fs::write(&path, text));
        written.map_err(|error| Failure::Failed(format!("{} cannot be written: {error}.", path.display())))?;
    }
    Ok(files.len())
}
