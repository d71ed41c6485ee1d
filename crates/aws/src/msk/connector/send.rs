//! The writes to connectors and their parts.

use aws_sdk_kafkaconnect::error::BuildError;
use aws_sdk_kafkaconnect::types as sdk;
use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::ownership::{OWNER, RESOURCE};
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::msk::cluster::ClientLogin;
use brokerkeeper_kinds::msk::connector::observation::WorkerSetting;
use brokerkeeper_kinds::msk::connector::parts::{File, Mark, Revision, Sort};
use brokerkeeper_kinds::msk::connector::properties::Properties;
use brokerkeeper_kinds::msk::connector::settings::{Capacity, Fixed, Logs};
use brokerkeeper_kinds::msk::connector::{Call, New, Update};

use crate::client::{AwsError, Writer};
use crate::kind::sent_by;
use crate::msk::tags;

impl From<BuildError> for AwsError {
    fn from(error: BuildError) -> Self {
        Self::new("kafkaconnect", ErrorClass::Setup, format!("The request cannot be built: {error}."))
    }
}

// These are macros because a create and an update have separate builders with the same methods.
macro_rules! capacity {
    ($capacity:expr, $whole:ident, $fixed:ident, $auto:ident, $scale_in:ident, $scale_out:ident) => {{
        let Capacity { mcu, workers, autoscaling } = $capacity;
        let (whole, mcu, workers) = (sdk::$whole::builder(), mcu.cast_signed(), workers.cast_signed());
        match autoscaling {
            None => whole.provisioned_capacity(sdk::$fixed::builder().mcu_count(mcu).worker_count(workers).build()),
            Some(auto) => whole.auto_scaling(
                (sdk::$auto::builder().mcu_count(mcu).min_worker_count(workers))
                    .max_worker_count(auto.most_workers.cast_signed())
                    .set_max_autoscaling_task_count(auto.most_tasks.map(u32::cast_signed))
                    .scale_in_policy(
                        sdk::$scale_in::builder().cpu_utilization_percentage(auto.scale_in.cast_signed()).build(),
                    )
                    .scale_out_policy(
                        sdk::$scale_out::builder().cpu_utilization_percentage(auto.scale_out.cast_signed()).build(),
                    )
                    .build(),
            ),
        }
        .build()
    }};
}

macro_rules! with_parts {
    ($request:expr, $setting:expr, $plugin:ident, $custom:ident, $worker:ident) => {{
        let (mut request, WorkerSetting { plugin, worker, capacity: _ }) = ($request, $setting);
        if let Some(Revision { arn, number }) = plugin {
            let custom = sdk::$custom::builder().custom_plugin_arn(arn).revision(*number).build()?;
            request = request.plugins(sdk::$plugin::builder().custom_plugin(custom).build());
        }
        if let Some(Revision { arn, number }) = worker {
            let worker = sdk::$worker::builder().worker_configuration_arn(arn).revision(*number).build()?;
            request = request.worker_configuration(worker);
        }
        request
    }};
}

fn log_delivery(Logs { log_group, delivery_stream, bucket, prefix }: Logs) -> sdk::LogDelivery {
    let group = sdk::CloudWatchLogsLogDelivery::builder().enabled(log_group.is_some()).set_log_group(log_group);
    let stream = sdk::FirehoseLogDelivery::builder().enabled(delivery_stream.is_some());
    let s3 = sdk::S3LogDelivery::builder().enabled(bucket.is_some()).set_bucket(bucket).set_prefix(prefix);
    let all = sdk::WorkerLogDelivery::builder().cloud_watch_logs(group.build()).s3(s3.build());
    let all = all.firehose(stream.set_delivery_stream(delivery_stream).build());
    sdk::LogDelivery::builder().worker_log_delivery(all.build()).build()
}

async fn create(new: &New, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let New { name, bootstrap, fixed, workers, config, tags } = new;
    let Fixed { description, version, role, login, placement, is_dual_stack, logs } = fixed.clone();
    let vpc = sdk::Vpc::builder().set_subnets(Some(placement.subnets.into_iter().collect()));
    let vpc = vpc.set_security_groups(Some(placement.groups.into_iter().collect())).build()?;
    let cluster = sdk::ApacheKafkaCluster::builder().bootstrap_servers(bootstrap).vpc(vpc).build()?;
    let authentication = sdk::KafkaClusterClientAuthentication::builder()
        .authentication_type(if login == ClientLogin::Iam { "IAM" } else { "NONE" }.into());
    let encryption = sdk::KafkaClusterEncryptionInTransit::builder()
        .encryption_type(if login == ClientLogin::Plaintext { "PLAINTEXT" } else { "TLS" }.into());
    let size = |size| capacity!(size, Capacity, ProvisionedCapacity, AutoScaling, ScaleInPolicy, ScaleOutPolicy);
    let request = (aws.connect().create_connector().connector_name(name))
        .set_connector_description(description)
        .kafka_connect_version(version)
        .service_execution_role_arn(role)
        .kafka_cluster(sdk::KafkaCluster::builder().apache_kafka_cluster(cluster).build())
        .kafka_cluster_client_authentication(authentication.build()?)
        .kafka_cluster_encryption_in_transit(encryption.build()?)
        .set_network_type(is_dual_stack.then_some(sdk::NetworkType::Dual))
        .set_log_delivery((logs != Logs::default()).then(|| log_delivery(logs)))
        .set_capacity(workers.capacity.map(size))
        .set_connector_configuration(tags::to_sdk(config))
        .set_tags(tags::to_sdk(tags));
    let request = with_parts!(request, workers, Plugin, CustomPlugin, WorkerConfiguration);
    Ok(aws.write("kafkaconnect:CreateConnector", request.send()).await?.into())
}

async fn create_plugin(name: &str, mark: &Mark, file: &File, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let partition = match aws.region() {
        region if region.starts_with("cn-") => "aws-cn",
        region if region.starts_with("us-gov-") => "aws-us-gov",
        _ => "aws",
    };
    let at = sdk::S3Location::builder().bucket_arn(format!("arn:{partition}:s3:::{}", file.bucket));
    let at = at.file_key(&file.key).set_object_version(file.version.clone()).build()?;
    let request = (aws.connect().create_custom_plugin().name(name).description(mark.description()))
        .content_type(if file.is_jar() { "JAR" } else { "ZIP" }.into())
        .location(sdk::CustomPluginLocation::builder().s3_location(at).build())
        .tags(OWNER, &mark.owner)
        .tags(RESOURCE, &mark.resource);
    Ok(aws.write("kafkaconnect:CreateCustomPlugin", request.send()).await?.into())
}

/// Hides the secrets that a rejection may quote.
fn hiding<T>(properties: &Properties, result: Result<T, AwsError>) -> Result<T, AwsError> {
    result.map_err(|error| AwsError { message: properties.hide_in(&error.message), ..error })
}

/// Sends a call that starts an operation, and hands that to the engine to follow.
macro_rules! start {
    ($aws:expr, $action:literal, $request:expr) => {
        $aws.write($action, $request.send())
            .await
            .map(|reply| Receipt { operation: reply.output.connector_operation_arn, request_id: reply.request_id })
    };
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let connect = aws.connect();
    Ok(match call {
        Call::CreatePlugin { name, mark, file } => create_plugin(name, mark, file, aws).await?,
        Call::CreateWorker { name, mark, properties } => {
            let request = (connect.create_worker_configuration().name(name).description(mark.description()))
                .properties_file_content(BASE64_STANDARD.encode(properties.to_file()))
                .tags(OWNER, &mark.owner)
                .tags(RESOURCE, &mark.resource);
            hiding(properties, aws.write("kafkaconnect:CreateWorkerConfiguration", request.send()).await)?.into()
        }
        Call::DeletePart { sort: Sort::Plugin, arn } => {
            let request = connect.delete_custom_plugin().custom_plugin_arn(arn);
            aws.write("kafkaconnect:DeleteCustomPlugin", request.send()).await?.into()
        }
        Call::DeletePart { sort: Sort::Worker, arn } => {
            let request = connect.delete_worker_configuration().worker_configuration_arn(arn);
            aws.write("kafkaconnect:DeleteWorkerConfiguration", request.send()).await?.into()
        }
        Call::Create(new) => create(new, aws).await?,
        Call::Update { arn, version, to, is_unchecked } => {
            let request = connect.update_connector().connector_arn(arn).current_version(version);
            let request = request.set_skip_health_validation(is_unchecked.then_some(true));
            match to {
                Update::Config(config) => {
                    let request = request.set_connector_configuration(tags::to_sdk(config));
                    hiding(config, start!(aws, "kafkaconnect:UpdateConnector", request))?
                }
                Update::Workers(workers) => {
                    let size = |size| {
                        capacity!(
                            size,
                            CapacityUpdate,
                            ProvisionedCapacityUpdate,
                            AutoScalingUpdate,
                            ScaleInPolicyUpdate,
                            ScaleOutPolicyUpdate
                        )
                    };
                    let request = request.set_capacity(workers.capacity.map(size));
                    let request =
                        with_parts!(request, workers, PluginUpdate, CustomPluginUpdate, WorkerConfigurationUpdate);
                    start!(aws, "kafkaconnect:UpdateConnector", request)?
                }
            }
        }
        Call::Pause { arn } => {
            start!(aws, "kafkaconnect:PauseConnector", connect.pause_connector().connector_arn(arn))?
        }
        Call::Resume { arn } => {
            start!(aws, "kafkaconnect:ResumeConnector", connect.resume_connector().connector_arn(arn))?
        }
        Call::Restart { arn } => {
            start!(aws, "kafkaconnect:RestartConnector", connect.restart_connector().connector_arn(arn))?
        }
        Call::Delete { arn, version } => {
            let request = connect.delete_connector().connector_arn(arn).current_version(version);
            aws.write("kafkaconnect:DeleteConnector", request.send()).await?.into()
        }
    })
}
