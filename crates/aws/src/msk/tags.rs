//! The writes of tags on an MSK resource, a connector or a user's secret.

use std::collections::HashMap;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::msk::tags::Call;

use crate::client::{AwsError, Writer};
use crate::kind::sent_by;
use crate::secrets;

pub fn to_sdk(tags: &Tags) -> Option<HashMap<String, String>> {
    Some(tags.clone().into_iter().collect())
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let is_secret = |arn: &str| arn.contains(":secretsmanager:");
    let is_connector = |arn: &str| arn.contains(":kafkaconnect:");
    Ok(match call {
        Call::Remove { arn, keys } if is_connector(arn) => {
            let request = aws.connect().untag_resource().resource_arn(arn).set_tag_keys(Some(keys.clone()));
            aws.write("kafkaconnect:UntagResource", request.send()).await?.into()
        }
        Call::Set { arn, tags } if is_connector(arn) => {
            let request = aws.connect().tag_resource().resource_arn(arn).set_tags(to_sdk(tags));
            aws.write("kafkaconnect:TagResource", request.send()).await?.into()
        }
        Call::Remove { arn, keys } if is_secret(arn) => {
            let request = aws.secrets_manager().untag_resource().secret_id(arn).set_tag_keys(Some(keys.clone()));
            aws.write("secretsmanager:UntagResource", request.send()).await?.into()
        }
        Call::Set { arn, tags } if is_secret(arn) => secrets::tag(aws, arn, tags).await?,
        Call::Remove { arn, keys } => {
            let request = aws.kafka().untag_resource().resource_arn(arn).set_tag_keys(Some(keys.clone()));
            aws.write("kafka:UntagResource", request.send()).await?.into()
        }
        Call::Set { arn, tags } => {
            let request = aws.kafka().tag_resource().resource_arn(arn).set_tags(to_sdk(tags));
            aws.write("kafka:TagResource", request.send()).await?.into()
        }
    })
}
