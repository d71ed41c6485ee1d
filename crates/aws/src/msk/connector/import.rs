//! Writes manifests for a region's connectors.

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::text::joined;
use brokerkeeper_kinds::msk::connector::observation::Observed;
use brokerkeeper_kinds::msk::connector::parts::{File, Part};
use brokerkeeper_kinds::msk::connector::{KIND, spec_of};

use super::reads;
use crate::client::Aws;
use crate::kind::{Imported, Importer};

pub async fn all(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
    let mut imported = Vec::new();
    for found in reads::describe_all(importer.aws, importer.since).await?.iter() {
        imported.push(one(found, importer).await?);
    }
    Ok(imported)
}

async fn one(found: &Observed, importer: &mut Importer<'_>) -> Result<Imported, CallError> {
    let (aws, since) = (importer.aws, importer.since);
    let imported = |spec| Ok(Imported::new(&KIND, &found.name, &found.arn, &found.tags, spec));
    if ["DELETING", "FAILED"].contains(&found.state.as_str()) {
        return imported(Err(format!("it is {}", found.state)));
    }
    let Some(cluster) = reads::cluster_behind(aws, &found.bootstrap, since).await? else {
        return imported(Err("its brokers are not those of an MSK cluster in this region".to_owned()));
    };
    let parts = reads::parts(aws, since).await?;
    let Some(plugin) = found.workers.plugin.as_ref().and_then(|own| parts.iter().find(|part| part.arn == own.arn))
    else {
        return imported(Err("its plugin is not listed".to_owned()));
    };
    let mut remark = |text: String| importer.notices.push(format!("Connector {}: {text}", found.name));
    let file = file_of(plugin, &found.name, aws).await;
    if file.is_none() {
        remark("Its plugin is named by its ARN, since the file in S3 has changed or cannot be read.".to_owned());
    }
    let worker =
        found.effective(reads::worker_properties(aws, found.workers.worker.clone()).await?.unwrap_or_default());
    let secrets = joined(found.config.secrets().chain(worker.secrets()).map(|(name, _)| name));
    if !secrets.is_empty() {
        remark(format!("Its secrets are left out, and stay as they are in AWS: {secrets}."));
    }
    imported(Ok(spec_of(found, &worker, &cluster, &file.map_or(plugin.arn.clone(), |file| file.to_string()))))
}

/// Returns the file that has the plugin's content. It names a version only if that is no longer the newest.
async fn file_of(plugin: &Part, connector: &str, aws: &Aws) -> Option<File> {
    let pinned = plugin.file.clone()?;
    for file in [File { version: None, ..pinned.clone() }, pinned] {
        let object = reads::object(aws, &file).await.ok().flatten();
        if object.is_some_and(|object| plugin.has(&file, &object, connector)) {
            return Some(file);
        }
    }
    None
}
