//! The calls to Secrets Manager that brokers' and users' secrets share.

use std::collections::HashMap;

use aws_sdk_secretsmanager::operation::describe_secret::DescribeSecretOutput;
use aws_sdk_secretsmanager::types::{Filter, FilterNameStringType, SecretListEntry, Tag};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_engine::password::new_password;

use crate::client::{Aws, AwsError, Writer, if_found};

pub const CURRENT: &str = "AWSCURRENT";

pub fn to_sdk(tags: &Tags) -> Option<Vec<Tag>> {
    Some(tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect())
}

pub fn from_sdk(tags: Option<Vec<Tag>>) -> Tags {
    tags.into_iter().flatten().filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default()))).collect()
}

pub fn version_labelled(label: &str, versions: Option<&HashMap<String, Vec<String>>>) -> Option<String> {
    versions?.iter().find(|(_, labels)| labels.iter().any(|one| one == label)).map(|(version, _)| version.clone())
}

/// Lists the secrets with this prefix. The listing can be minutes behind, so no write depends on it alone.
pub async fn starting_with(aws: &Aws, prefix: &str) -> Result<Vec<SecretListEntry>, AwsError> {
    let filter = Filter::builder().key(FilterNameStringType::Name).values(prefix).build();
    let request = aws.secrets_manager().list_secrets().filters(filter).max_results(100);
    aws.read_pages(
        "secretsmanager:ListSecrets",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.secret_list.unwrap_or_default(), page.next_token),
    )
    .await
}

pub async fn describe(aws: &Aws, id: &str) -> Result<Option<DescribeSecretOutput>, AwsError> {
    let send = || aws.secrets_manager().describe_secret().secret_id(id).send();
    if_found(aws.read("secretsmanager:DescribeSecret", send).await)
}

/// Returns a secret's value, or `None` if it is binary.
pub async fn value(aws: &Aws, id: &str, version: Option<&String>) -> Result<Option<String>, AwsError> {
    let request = aws.secrets_manager().get_secret_value().secret_id(id).set_version_id(version.cloned());
    Ok(aws.read("secretsmanager:GetSecretValue", || request.clone().send()).await?.secret_string)
}

pub fn password() -> Result<String, AwsError> {
    new_password()
        .map_err(|error| AwsError::new("", ErrorClass::Setup, format!("No password could be generated: {error}.")))
}

pub async fn tag(aws: &Writer<'_>, arn: &str, tags: &Tags) -> Result<Receipt, AwsError> {
    let request = aws.secrets_manager().tag_resource().secret_id(arn).set_tags(to_sdk(tags));
    Ok(aws.write("secretsmanager:TagResource", request.send()).await?.into())
}

pub async fn restore(aws: &Writer<'_>, arn: &str) -> Result<Receipt, AwsError> {
    let request = aws.secrets_manager().restore_secret().secret_id(arn);
    Ok(aws.write("secretsmanager:RestoreSecret", request.send()).await?.into())
}

pub async fn delete(aws: &Writer<'_>, arn: &str) -> Result<Receipt, AwsError> {
    let request = aws.secrets_manager().delete_secret().secret_id(arn).recovery_window_in_days(7);
    Ok(aws.write("secretsmanager:DeleteSecret", request.send()).await?.into())
}
