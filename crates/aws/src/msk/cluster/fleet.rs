//! The listing of a region's clusters, which all of them share.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::ownership::RESOURCE;
use brokerkeeper_core::resource::Peers;
use brokerkeeper_kinds::msk::cluster::Observed;
use brokerkeeper_kinds::msk::link::{Host, Link};
use tokio::time::Instant;

use super::from_sdk;
use crate::client::{Aws, AwsError, Listing, all_readable};

/// Every cluster of a region.
#[derive(Default)]
pub struct Fleet {
    pub by_name: BTreeMap<String, Arc<Observed>>,
    /// The names of the clusters, keyed by their resource tag.
    pub by_manifest: HashMap<String, Vec<String>>,
}

pub async fn fleet(aws: &Aws, since: Instant) -> Result<Arc<Fleet>, AwsError> {
    let read = || async {
        let clusters = aws.read_pages(
            "kafka:ListClustersV2",
            |token| aws.kafka().list_clusters_v2().max_results(100).set_next_token(token).send(),
            |page| {
                let clusters = page.cluster_info_list().iter().map(|found| from_sdk::cluster(found).map(Arc::new));
                (clusters.collect(), page.next_token)
            },
        );
        let mut fleet = Fleet::default();
        for cluster in all_readable::<_, Vec<_>>("kafka:ListClustersV2", clusters.await?)? {
            if let Some(manifest) = cluster.tags.get(RESOURCE) {
                fleet.by_manifest.entry(manifest.clone()).or_default().push(cluster.name.clone());
            }
            fleet.by_name.insert(cluster.name.clone(), cluster);
        }
        Ok(fleet)
    };
    aws.shared::<Listing<Fleet>>().get(since, read).await
}

pub async fn named(name: Option<&str>, aws: &Aws, since: Instant) -> Result<Option<Arc<Observed>>, AwsError> {
    let Some(name) = name else { return Ok(None) };
    Ok(fleet(aws, since).await?.by_name.get(name).cloned())
}

/// Finds the cluster that a link refers to. `aws` must be the client for that cluster's region.
pub async fn host<'a>(link: &'a Link, peers: &'a Peers, aws: &Aws, since: Instant) -> Result<Host<'a>, AwsError> {
    Ok(link.host(peers, named(link.name(peers), aws, since).await?))
}

/// Returns the cluster that a link names, which has to exist since a policy needs its ARN.
pub async fn for_policy(link: &Link, peers: &Peers, aws: &Aws) -> Result<Arc<Observed>, CallError> {
    let (host, refused) =
        (host(link, peers, aws, Instant::now()).await?, |text| CallError::new(ErrorClass::Rejected, text));
    host.check_named().map_err(|refusal| refused(refusal.to_string()))?;
    host.cluster
        .ok_or_else(|| refused("The cluster does not exist, and a policy needs its ARN. Sync it first.".to_owned()))
}
