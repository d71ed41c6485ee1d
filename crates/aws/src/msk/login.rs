//! Finds a login to a cluster's brokers for the commands that have no manifest to name one.

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::Observed as Cluster;
use brokerkeeper_kinds::msk::user::{Secret, names_in};
use tokio::time::Instant;

use super::{acls, cluster, record, user_secrets};
use crate::client::{Aws, AwsError};

/// Each try reads somebody's password, so only a few are made.
const MOST_TRIES: usize = 5;
const LIKELY_NAMES: [&str; 4] = ["admin", "brokerkeeper", "root", "super"];

#[derive(Clone, Default)]
pub struct Login {
    pub secret: Option<String>,
    /// The secret was found by trying those of the cluster, which its user has to be told.
    pub notice: Option<String>,
}

/// Returns the login that the cluster's topics and users were last managed with.
async fn on_record(aws: &Aws, cluster: &Cluster, since: Instant) -> Result<Option<String>, AwsError> {
    let on_record = record::read(aws, &cluster.arn, since).await?.iter().find_map(|(_, entry)| entry.login.clone());
    if on_record.is_some() || !cluster.settings().is_some_and(|settings| settings.authentication.uses_acls()) {
        return Ok(on_record);
    }
    let is_its = |secret: &&Secret| names_in(&secret.name).is_some_and(|(of, _)| of == cluster.name);
    Ok(user_secrets::list(aws, since).await?.values().filter(is_its).find_map(Secret::login_for_acls))
}

/// Takes the given secret, or else the one on record. On a cluster with only SCRAM, it then tries the attached ones.
pub async fn find(aws: &Aws, cluster: &Cluster, given: Option<&str>, since: Instant) -> Result<Login, CallError> {
    let secret = match given {
        Some(given) => Some(given.to_owned()),
        None => on_record(aws, cluster, since).await?,
    };
    let needs_scram = cluster
        .settings()
        .is_some_and(|now| now.authentication.scram && !now.authentication.iam && !now.unauthenticated);
    if secret.is_some() || !needs_scram {
        return Ok(Login { secret, notice: None });
    }
    let mut attached = Vec::from_iter(cluster::secrets(aws, &cluster.arn).await?);
    let name_in =
        |arn: &str| arn.rsplit(':').next().unwrap_or_default().to_lowercase().replace("amazonmsk_brokerkeeper_", "");
    attached.sort_by_cached_key(|arn| LIKELY_NAMES.map(|word| !name_in(arn).contains(word)));
    for arn in attached.into_iter().take(MOST_TRIES) {
        match acls::read(aws, &BrokerAccess::to(cluster, Some(&arn)), since).await {
            Ok(_) => {
                let notice =
                    format!("It has only SCRAM, so this logged in with the secret {arn}. --kafka-login names another.");
                return Ok(Login { secret: Some(arn), notice: Some(notice) });
            }
            Err(error) if error.class == ErrorClass::Unavailable => break,
            Err(_) => {}
        }
    }
    let notice = "It has only SCRAM, and no secret that was tried could list its ACLs. Name one with --kafka-login.";
    Ok(Login { secret: None, notice: Some(notice.to_owned()) })
}
