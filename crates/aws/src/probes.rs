//! The probes of `conformance`, which test the simulator's assumptions on AWS. They write only to the run's resources.

use std::time::Duration;

use aws_sdk_kafka::types::{self as sdk, EnhancedMonitoring};
use aws_sdk_ssm::types::ParameterType;
use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_kinds::msk::topic::configs::Configs;
use serde_json::json;

use crate::client::{AwsError, Writer, if_found};
use crate::msk::topic_calls::decode;

const TOPIC: &str = "brokerkeeper-probe";
/// AWS's view of a topic is about a minute old.
const MOST_POLLS: u32 = 40;

fn expect<T>(result: Result<T, AwsError>, class: ErrorClass) -> Result<(), String> {
    match result {
        Err(error) if error.class == class => Ok(()),
        Err(error) => Err(format!("The error is of the class {:?}, not {class:?}. {error}", error.class)),
        Ok(_) => Err("AWS accepted it.".to_owned()),
    }
}

pub async fn update_is_rejected(aws: &Writer<'_>, arn: &str, version: &str) -> Result<(), String> {
    let request = aws.kafka().update_monitoring().cluster_arn(arn).current_version(version);
    let request = request.enhanced_monitoring(EnhancedMonitoring::PerBroker);
    expect(aws.write("kafka:UpdateMonitoring", request.send()).await, ErrorClass::Rejected)
}

/// The cluster already has the default monitoring level, so this update changes nothing.
pub async fn empty_update_is_rejected(aws: &Writer<'_>, arn: &str, version: &str) -> Result<(), String> {
    let request = aws.kafka().update_monitoring().cluster_arn(arn).current_version(version);
    let request = request.enhanced_monitoring(EnhancedMonitoring::Default);
    expect(aws.write("kafka:UpdateMonitoring", request.send()).await, ErrorClass::Rejected)
}

pub async fn unknown_type_is_rejected(aws: &Writer<'_>, arn: &str, version: &str) -> Result<(), String> {
    let request = aws.kafka().update_broker_type().cluster_arn(arn).current_version(version);
    let request = request.target_instance_type("kafka.m5.xlarg");
    expect(aws.write("kafka:UpdateBrokerType", request.send()).await, ErrorClass::Rejected)
}

/// AWS would accept multi-VPC connectivity with IAM by itself. Neither setting lets anybody in, should both pass.
pub async fn two_connectivity_settings_are_rejected(aws: &Writer<'_>, arn: &str, version: &str) -> Result<(), String> {
    let sasl = sdk::VpcConnectivitySasl::builder().iam(sdk::VpcConnectivityIam::builder().enabled(true).build());
    let methods = sdk::VpcConnectivityClientAuthentication::builder().sasl(sasl.build());
    let settings = sdk::ConnectivityInfo::builder()
        .public_access(sdk::PublicAccess::builder().r#type("DISABLED").build())
        .vpc_connectivity(sdk::VpcConnectivity::builder().client_authentication(methods.build()).build());
    let request = aws.kafka().update_connectivity().cluster_arn(arn).current_version(version);
    let request = request.connectivity_info(settings.build());
    expect(aws.write("kafka:UpdateConnectivity", request.send()).await, ErrorClass::Rejected)
}

pub async fn delete_is_rejected(aws: &Writer<'_>, arn: &str, version: &str) -> Result<(), String> {
    let request = aws.kafka().delete_cluster().cluster_arn(arn).current_version(version);
    let aws = Writer { aws, permit: &aws.permit.clone().to_delete() };
    expect(aws.write("kafka:DeleteCluster", request.send()).await, ErrorClass::Rejected)
}

/// Creates a topic with enough partitions to put a replica on every broker.
async fn create_topic(aws: &Writer<'_>, arn: &str) -> Result<(), AwsError> {
    let request =
        aws.kafka().create_topic().cluster_arn(arn).topic_name(TOPIC).partition_count(12).replication_factor(2);
    let request = request.configs(BASE64_STANDARD.encode(json!({"retention.ms": "1234567"}).to_string()));
    aws.write("kafka:CreateTopic", request.send()).await.map(drop)
}

/// Polls the topic until `is_awaited` accepts its configs, which are `None` while it does not exist.
async fn configs_once(
    aws: &Writer<'_>,
    arn: &str,
    pause: Duration,
    is_awaited: impl Fn(Option<&Configs>) -> bool,
) -> Result<Option<Configs>, String> {
    let request = aws.kafka().describe_topic().cluster_arn(arn).topic_name(TOPIC);
    for _ in 0..MOST_POLLS {
        let reply = if_found(aws.read("kafka:DescribeTopic", || request.clone().send()).await);
        let configs = reply
            .map_err(|error| error.to_string())?
            .map(|topic| topic.configs.as_deref().and_then(decode).unwrap_or_default());
        if is_awaited(configs.as_ref()) {
            return Ok(configs);
        }
        tokio::time::sleep(pause).await;
    }
    Err(format!("The write does not show after {MOST_POLLS} polls."))
}

pub async fn update_of_a_topic_replaces_its_configs(
    aws: &Writer<'_>,
    arn: &str,
    pause: Duration,
) -> Result<(), String> {
    let has = |configs: Option<&Configs>, name: &str| {
        configs.and_then(|configs| configs.get(name)).is_some_and(|value| value == "1234567")
    };
    create_topic(aws, arn).await.map_err(|error| error.to_string())?;
    configs_once(aws, arn, pause, |configs| has(configs, "retention.ms")).await?;
    let request = aws.kafka().update_topic().cluster_arn(arn).topic_name(TOPIC);
    let request = request.configs(BASE64_STANDARD.encode(json!({"max.message.bytes": "1234567"}).to_string()));
    aws.write("kafka:UpdateTopic", request.send()).await.map_err(|error| error.to_string())?;
    let after = configs_once(aws, arn, pause, |configs| has(configs, "max.message.bytes")).await?;
    if has(after.as_ref(), "retention.ms") {
        Err("It kept the config that the update left out.".to_owned())
    } else {
        Ok(())
    }
}

pub async fn second_topic_is_rejected(aws: &Writer<'_>, arn: &str) -> Result<(), String> {
    expect(create_topic(aws, arn).await, ErrorClass::Conflict)
}

pub async fn removal_of_brokers_is_rejected(
    aws: &Writer<'_>,
    arn: &str,
    version: &str,
    left: usize,
) -> Result<(), String> {
    let request = aws.kafka().update_broker_count().cluster_arn(arn).current_version(version);
    let request = request.set_target_number_of_broker_nodes(left.try_into().ok());
    expect(aws.write("kafka:UpdateBrokerCount", request.send()).await, ErrorClass::Rejected)
}

pub async fn topic_is_deleted(aws: &Writer<'_>, arn: &str, pause: Duration) -> Result<(), String> {
    let request = aws.kafka().delete_topic().cluster_arn(arn).topic_name(TOPIC);
    let aws = Writer { aws, permit: &aws.permit.clone().to_delete() };
    aws.write("kafka:DeleteTopic", request.send()).await.map_err(|error| error.to_string())?;
    configs_once(&aws, arn, pause, |configs| configs.is_none()).await.map(drop)
}

/// The ownership record relies on this: otherwise two owners who race for a name could both win.
pub async fn parameter_is_listed_at_once(aws: &Writer<'_>, run: &str) -> Result<(), String> {
    let (path, aws) =
        (format!("/brokerkeeper/ownership-probe/{run}"), Writer { aws, permit: &aws.permit.clone().to_delete() });
    let probe = async {
        let put = aws.ssm().put_parameter().name(format!("{path}/1")).value("1").r#type(ParameterType::String);
        aws.write("ssm:PutParameter", put.send()).await?;
        let listed =
            aws.read("ssm:GetParametersByPath", || aws.ssm().get_parameters_by_path().path(&path).send()).await;
        aws.write("ssm:DeleteParameters", aws.ssm().delete_parameters().names(format!("{path}/1")).send()).await?;
        listed
    };
    let listed = probe.await.map_err(|error| error.to_string())?;
    if listed.parameters().is_empty() { Err("The listing lacks it.".to_owned()) } else { Ok(()) }
}
