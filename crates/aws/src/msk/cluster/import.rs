//! Describes the existing clusters for `import`.

use std::collections::BTreeSet;
use std::sync::Arc;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::manifest::Kind;
use brokerkeeper_core::ownership::OWNER;
use brokerkeeper_kinds::msk::cluster::manifest::serverless;
use brokerkeeper_kinds::msk::cluster::model::fields;
use brokerkeeper_kinds::msk::cluster::model::observed::{Observed, Shape};
use brokerkeeper_kinds::msk::cluster::model::scaling::AUTOSCALING;
use brokerkeeper_kinds::msk::cluster::{KIND, SERVERLESS_KIND};
use brokerkeeper_kinds::msk::{names, user};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::{fleet, observe};
use crate::kind::{Async, Imported, Importer};
use crate::msk::{autoscaling, login, nodes};

/// Clusters are read concurrently, since connecting to one with no route takes seconds to fail.
const CLUSTERS_AT_ONCE: usize = 16;

pub fn kind_of(found: &Observed) -> &'static Kind {
    if matches!(found.shape, Shape::Serverless(_)) { &SERVERLESS_KIND } else { &KIND }
}

pub async fn clusters(Importer { aws, since, notices, .. }: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
    let mut manifests = Vec::new();
    for found in fleet(aws, *since).await?.by_name.values() {
        let mut spec = spec_of(found);
        if let Some(spec) = spec.as_mut().ok().filter(|_| Observed::is_up(&found.state)) {
            if found.settings().is_some_and(|settings| settings.authentication.scram) {
                let mut secrets = observe::secrets(aws, &found.arn).await?;
                secrets.retain(|arn| !user::is_secret_of(arn, &found.name));
                spec["associatedSCRAMSecrets"] = names::list_value(&secrets);
            }
            if found.settings().is_some() {
                match nodes::interfaces(aws, found).await {
                    // All groups of any broker are kept, so that a sync cuts off no client.
                    Ok(all) => {
                        let groups = BTreeSet::from_iter(all.into_iter().flat_map(|one| one.groups));
                        if found.placement().is_some_and(|shown| shown.groups != groups) {
                            spec["brokerNodeGroupInfo"]["securityGroups"] = names::list_value(&groups);
                        }
                    }
                    Err(error) => {
                        notices.push(format!("{} has the security groups of its create. {error}", found.name))
                    }
                }
            }
            spec["policy"] =
                observe::policy(aws, &found.arn).await?.map(|stored| stored.policy.pretty()).unwrap_or_default().into();
        }
        manifests.push(Imported::new(kind_of(found), &found.name, &found.arn, &found.tags, spec));
    }
    for cluster in manifests.iter_mut().filter(|cluster| cluster.kind.name == KIND.name) {
        match autoscaling::of(aws, &cluster.arn, *since).await {
            Ok(scaling) => {
                cluster.annotations.extend(scaling.and_then(|one| Some((AUTOSCALING.key, one.as_annotation()?))))
            }
            Err(error) => {
                notices.push(format!("Storage autoscaling is left out. {error}"));
                break;
            }
        }
    }
    Ok(manifests)
}

/// Imports each cluster's topics or users. A cluster that cannot be read, as with no route, gets a notice instead.
pub async fn inside<F: Async<Vec<Imported>>>(
    Importer { aws, owner, since, notices, login, logins }: &mut Importer<'_>,
    what: &str,
    import: impl Fn(Arc<Observed>, Option<String>) -> F,
) -> Result<Vec<Imported>, CallError> {
    let is_theirs = |found: &Observed| found.tags.get(OWNER).zip(*owner).is_some_and(|(found, owner)| found != owner);
    let mut clusters = Vec::from_iter(fleet(aws, *since).await?.by_name.values().cloned());
    clusters.retain(|found| Observed::is_up(&found.state) && !is_theirs(found));
    let (aws, given, since) = (*aws, *login, *since);
    let find = |cluster: Arc<Observed>| async move {
        (login::find(aws, &cluster, given, since).await.unwrap_or_default(), cluster)
    };
    let searches = Vec::from_iter(clusters.iter().filter(|found| !logins.contains_key(&found.arn)).cloned().map(find));
    for (login, cluster) in stream::iter(searches).buffered(CLUSTERS_AT_ONCE).collect::<Vec<_>>().await {
        notices.extend(login.notice.map(|notice| format!("Cluster {}: {notice}", cluster.name)));
        logins.insert(cluster.arn.clone(), login.secret);
    }
    let reads = Vec::from_iter(clusters.iter().map(|found| import(found.clone(), logins[&found.arn].clone())));
    let results: Vec<_> = stream::iter(reads).buffered(CLUSTERS_AT_ONCE).collect().await;
    let found = clusters.iter().zip(results).filter_map(|(cluster, found)| {
        found.map_err(|error| notices.push(format!("Cluster {}: Its {what} are left out. {error}", cluster.name))).ok()
    });
    Ok(found.flatten().collect())
}

fn spec_of(found: &Observed) -> Result<Value, String> {
    let mut spec = json!({"name": found.name});
    match &found.shape {
        _ if found.state == "DELETING" || found.state == "FAILED" => return Err(format!("it is {}", found.state)),
        _ if found.has_mixed_brokers() => return Err("it has both Standard and Express brokers".to_owned()),
        Shape::Provisioned(settings) => {
            for field in fields::to_import(settings) {
                *field.path.split('.').fold(&mut spec, |value, name| &mut value[name]) = field.value;
            }
        }
        Shape::Serverless(vpcs) => {
            let iam = json!({"sasl": {"iam": {"enabled": true}}});
            spec["serverless"] = json!({"clientAuthentication": iam, "vpcConfigs": serverless::value(vpcs)});
        }
        Shape::Unknown => return Err(format!("it is {}", found.shape)),
    }
    Ok(spec)
}
