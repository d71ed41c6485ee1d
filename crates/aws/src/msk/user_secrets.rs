//! The reads and writes of SCRAM users' secrets. A password is read or made only as its call is sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::msk::user::{LABEL, Password, PasswordSource, SECRET_PREFIX, Secret, SecretCall, is_alias};
use futures::future::OptionFuture;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::cluster;
use crate::client::{Aws, AwsError, Listing, Memo, Writer, if_found, timestamp};
use crate::kind::sent_by;
use crate::secrets::{self, version_labelled};

/// The users' secrets, by name.
pub type Secrets = BTreeMap<String, Secret>;

// A macro is needed because the SDK lists and describes secrets with two types that both have these fields.
macro_rules! secret {
    ($found:ident, $versions:ident) => {
        Secret {
            version: version_labelled(secrets::CURRENT, $found.$versions.as_ref()),
            labelled_version: version_labelled(LABEL, $found.$versions.as_ref()),
            arn: $found.arn.unwrap_or_default(),
            name: $found.name.unwrap_or_default(),
            key: $found.kms_key_id,
            created: timestamp($found.created_date.as_ref()),
            written: None,
            is_deleted: $found.deleted_date.is_some(),
            tags: secrets::from_sdk($found.tags),
        }
    };
}

pub async fn list(aws: &Aws, since: Instant) -> Result<Arc<Secrets>, AwsError> {
    let read = || async {
        let all = secrets::starting_with(aws, SECRET_PREFIX)
            .await?
            .into_iter()
            .map(|found| secret!(found, secret_versions_to_stages));
        Ok(all.map(|secret| (secret.name.clone(), secret)).collect())
    };
    aws.shared::<Listing<Secrets>>().get(since, read).await
}

pub async fn describe(aws: &Aws, id: &str) -> Result<Option<Secret>, AwsError> {
    Ok(secrets::describe(aws, id).await?.map(|found| secret!(found, version_ids_to_stages)))
}

struct Written(Timestamp);

/// Returns when the secret's current version was written. `LastChangedDate` would move with every tag too.
pub async fn time_of_version(aws: &Aws, Secret { arn, version, .. }: &Secret) -> Result<Timestamp, AwsError> {
    let (action, request) =
        ("secretsmanager:ListSecretVersionIds", aws.secrets_manager().list_secret_version_ids().secret_id(arn));
    let read = || async {
        let pages = aws.read_pages(
            action,
            |token| request.clone().set_next_token(token).send(),
            |page| (page.versions.unwrap_or_default(), page.next_token),
        );
        let found = pages.await?.into_iter().find(|listed| listed.version_id == *version);
        let written = found.and_then(|listed| timestamp(listed.created_date.as_ref())).map(Written);
        written.ok_or_else(|| AwsError::new(action, ErrorClass::TooSoon, "The secret's new version is not listed yet."))
    };
    Ok(aws.shared::<Memo<(String, Option<String>), Written>>().get((arn.clone(), version.clone()), read).await?.0)
}

/// Builds the value of a SCRAM secret, in the JSON format that MSK expects.
async fn login(aws: &Aws, Password { user, source, .. }: &Password) -> Result<String, AwsError> {
    let password = match source {
        PasswordSource::Generated => secrets::password()?,
        PasswordSource::Supplied(supplied) => supplied.value.clone(),
        PasswordSource::Copied(source, version) => {
            let value = secrets::value(aws, &source.id, Some(version)).await?.unwrap_or_default();
            let fields: Value = serde_json::from_str(&value).unwrap_or_default();
            let password = match &source.json_key {
                Some(key) => fields[key].as_str(),
                None => Some(value.trim_end_matches(['\r', '\n'])).filter(|_| !fields.is_object()),
            };
            let needs = "spec.scram.passwordFrom gives no password. Its secret must hold text, or a JSON object whose text is under jsonKey.";
            password
                .filter(|text| !text.is_empty())
                .ok_or_else(|| AwsError::new("", ErrorClass::Setup, needs))?
                .to_owned()
        }
    };
    Ok(json!({"username": user, "password": password}).to_string())
}

struct KeyArn(String);

/// Resolves a KMS alias, since the MSK Developer Guide asks that a SCRAM secret name its key by id or ARN.
async fn without_alias(aws: &Aws, key: &str) -> Result<String, AwsError> {
    if !is_alias(key) {
        return Ok(key.to_owned());
    }
    let action = "kms:DescribeKey";
    let read = || async {
        let reply = if_found(aws.read(action, || aws.kms().describe_key().key_id(key).send()).await)?;
        let missing = format!("spec.scram.kmsKeyID names {key}, which this region does not have");
        let arn = reply.and_then(|reply| reply.key_metadata?.arn);
        arn.map(KeyArn).ok_or_else(|| AwsError::new(action, ErrorClass::Incomplete, missing))
    };
    Ok(aws.shared::<Memo<String, KeyArn>>().get(key.to_owned(), read).await?.0.clone())
}

/// Turns a rejection into a wait, since the cluster may have begun an update that its listing does not show yet.
fn may_be_too_soon(error: AwsError) -> AwsError {
    AwsError { class: if error.class == ErrorClass::Rejected { ErrorClass::TooSoon } else { error.class }, ..error }
}

sent_by!(SecretCall, send);

async fn send(call: &SecretCall, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let client = aws.secrets_manager();
    Ok(match call {
        SecretCall::Create { name, key, password, tags } => {
            let key = OptionFuture::from(key.as_deref().map(|key| without_alias(aws, key))).await.transpose()?;
            let request = client.create_secret().name(name).set_kms_key_id(key).set_tags(secrets::to_sdk(tags));
            let request = request.client_request_token(&password.token).secret_string(login(aws, password).await?);
            aws.write("secretsmanager:CreateSecret", request.send()).await?.into()
        }
        SecretCall::Put { arn, password } => {
            let request =
                client.put_secret_value().secret_id(arn).version_stages(secrets::CURRENT).version_stages(LABEL);
            let request = request.client_request_token(&password.token).secret_string(login(aws, password).await?);
            aws.write("secretsmanager:PutSecretValue", request.send()).await?.into()
        }
        SecretCall::Rekey { arn, alias } => {
            let request = client.update_secret().secret_id(arn).kms_key_id(without_alias(aws, alias).await?);
            aws.write("secretsmanager:UpdateSecret", request.send()).await?.into()
        }
        SecretCall::Restore { arn } => secrets::restore(aws, arn).await?,
        SecretCall::Delete { arn, .. } => secrets::delete(aws, arn).await?,
        SecretCall::Attach { cluster, arn } => {
            cluster::attach(aws, cluster, vec![arn.clone()]).await.map_err(may_be_too_soon)?
        }
        SecretCall::Detach { cluster, arn } => {
            cluster::detach(aws, cluster, vec![arn.clone()]).await.map_err(may_be_too_soon)?
        }
    })
}
