//! Reads which version each secret is at. No password is ever read here.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_secretsmanager::types::Tag;
use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::driver::Look;
use brokerkeeper_kinds::mqtt::broker::Store;
use brokerkeeper_kinds::mqtt::bundle::Pin;
use brokerkeeper_kinds::mqtt::ec2::SECRET_PREFIX;
use brokerkeeper_kinds::mqtt::ec2::observation::Stored;
use tokio::time::Instant;

use crate::client::{Aws, AwsError, Listing, if_found};
use crate::secrets;

fn stored(
    arn: Option<String>,
    versions: Option<HashMap<String, Vec<String>>>,
    is_deleted: bool,
    tags: Option<Vec<Tag>>,
) -> Stored {
    let version = secrets::version_labelled(secrets::CURRENT, versions.as_ref());
    Stored { arn: arn.unwrap_or_default(), version, is_deleted, tags: secrets::from_sdk(tags) }
}

/// Lists the secrets that we made for brokers in a region, by name.
pub async fn list(aws: &Aws, since: Instant) -> Result<Arc<BTreeMap<String, Stored>>, AwsError> {
    let read = || async {
        let named = secrets::starting_with(aws, SECRET_PREFIX).await?.into_iter().filter_map(|found| {
            let secret = stored(found.arn, found.secret_versions_to_stages, found.deleted_date.is_some(), found.tags);
            Some((found.name?, secret))
        });
        Ok(named.collect())
    };
    aws.shared::<Listing<BTreeMap<String, Stored>>>().get(since, read).await
}

async fn describe(aws: &Aws, id: &str) -> Result<Option<Stored>, AwsError> {
    let reply = secrets::describe(aws, id).await?;
    Ok(reply.map(|found| stored(found.arn, found.version_ids_to_stages, found.deleted_date.is_some(), found.tags)))
}

/// Caches descriptions. Each new user is a step, so describing every secret before each would take quadratic calls.
#[derive(Default)]
struct Recent {
    own: Mutex<HashMap<String, Described>>,
    referenced: Mutex<HashMap<Store, (Instant, Option<Pin>)>>,
}

struct Described {
    at: Instant,
    /// The secret's entry in the listing when it was described.
    listed: Option<Stored>,
    found: Option<Stored>,
}

const TRUSTED_FOR: Duration = Duration::from_mins(10);

/// Describes a secret that we made. It is read again once its entry in the listing changes, and after each write to it.
pub async fn own(aws: &Aws, name: &str, listed: Option<&Stored>, look: &Look<'_>) -> Result<Option<Stored>, AwsError> {
    let recent = aws.shared::<Recent>();
    let is_trusted = |known: &&Described| known.listed.as_ref() == listed && known.at.elapsed() < TRUSTED_FOR;
    if let Some(known) = lock(&recent.own).get(name).filter(is_trusted).filter(|_| !look.is_confirming) {
        return Ok(known.found.clone());
    }
    let (at, found) = (Instant::now(), describe(aws, name).await?);
    let mut own = lock(&recent.own);
    own.retain(|_, known| known.at.elapsed() < TRUSTED_FOR);
    own.insert(name.to_owned(), Described { at, listed: listed.cloned(), found: found.clone() });
    Ok(found)
}

/// Drops the cached description of the secret with this name or ARN.
pub fn forget(aws: &Aws, id: &str) {
    let recent = aws.shared::<Recent>();
    lock(&recent.own).retain(|name, known| name != id && known.found.as_ref().is_none_or(|found| found.arn != id));
}

/// Reads the version of a secret that a manifest names. We never write to it, so one read serves until the next poll.
pub async fn referenced(aws: &Aws, store: &Store, look: &Look<'_>) -> Result<Option<Pin>, AwsError> {
    let recent = aws.shared::<Recent>();
    if let Some((_, pin)) = lock(&recent.referenced).get(store).filter(|(at, _)| *at > look.woken_at) {
        return Ok(pin.clone());
    }
    let at = Instant::now();
    let pin = match store {
        Store::Generated(_) | Store::Kubernetes { .. } | Store::Inline(_) => return Ok(None),
        Store::SecretsManager(id) => describe(aws, id).await?.and_then(|stored| stored.pin()),
        Store::Parameter(name) => {
            parameter(aws, name).await?.map(|found| Pin { id: name.clone(), version: found.version.to_string() })
        }
    };
    let mut referenced = lock(&recent.referenced);
    referenced.retain(|_, (at, _)| at.elapsed() < TRUSTED_FOR);
    referenced.insert(store.clone(), (at, pin.clone()));
    Ok(pin)
}

/// Reads a parameter without decrypting it. The value is useful only if it is public, as an AMI's id is.
pub async fn parameter(aws: &Aws, name: &str) -> Result<Option<aws_sdk_ssm::types::Parameter>, AwsError> {
    let send = || aws.ssm().get_parameter().name(name).with_decryption(false).send();
    Ok(if_found(aws.read("ssm:GetParameter", send).await)?.and_then(|reply| reply.parameter))
}
