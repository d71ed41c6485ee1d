//! The reads and writes of storage autoscaling. All of a region's clusters share two listings.

use std::collections::HashMap;

use aws_sdk_applicationautoscaling::types::{
    MetricType, PolicyType, PredefinedMetricSpecification, ScalableDimension, ServiceNamespace, SuspendedState,
    TargetTrackingScalingPolicyConfiguration,
};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::msk::cluster::model::scaling::Scaling;
use brokerkeeper_kinds::msk::cluster::plan::autoscaling::Call;
use tokio::time::Instant;

use crate::client::{Aws, AwsError, Listing, Writer};
use crate::kind::sent_by;

pub async fn of(aws: &Aws, arn: &str, since: Instant) -> Result<Option<Scaling>, AwsError> {
    Ok(aws.shared::<Listing<HashMap<String, Scaling>>>().get(since, || list(aws)).await?.get(arn).cloned())
}

async fn list(aws: &Aws) -> Result<HashMap<String, Scaling>, AwsError> {
    let request =
        aws.autoscaling().describe_scalable_targets().service_namespace(ServiceNamespace::Kafka).max_results(50);
    let targets = aws.read_pages(
        "application-autoscaling:DescribeScalableTargets",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.scalable_targets.unwrap_or_default(), page.next_token),
    );
    let targets = targets.await?.into_iter().map(|target| {
        let is_suspended = target.suspended_state.and_then(|state| state.dynamic_scaling_out_suspended) == Some(true);
        (target.resource_id, Scaling { max: target.max_capacity.unsigned_abs(), is_suspended, policy: None })
    });
    let mut targets: HashMap<_, _> = targets.collect();
    if targets.is_empty() {
        return Ok(targets);
    }
    let request = aws.autoscaling().describe_scaling_policies().service_namespace(ServiceNamespace::Kafka);
    let policies = aws.read_pages(
        "application-autoscaling:DescribeScalingPolicies",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.scaling_policies.unwrap_or_default(), page.next_token),
    );
    for policy in policies.await? {
        if let Some((target, tracking)) =
            targets.get_mut(&policy.resource_id).zip(policy.target_tracking_scaling_policy_configuration)
        {
            target.policy = Some((policy.policy_name, tracking.target_value));
        }
    }
    Ok(targets)
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    // A macro is needed because the SDK's builders have the same methods, but no trait in common.
    macro_rules! write {
        ($action:literal, $request:expr, $arn:expr) => {{
            let request = $request.service_namespace(ServiceNamespace::Kafka).resource_id($arn);
            aws.write($action, request.scalable_dimension(ScalableDimension::KafkaBrokerStorageVolumeSize).send())
                .await?
                .into()
        }};
    }
    let client = aws.autoscaling();
    Ok(match call {
        Call::Register { arn, max } => {
            let request = client.register_scalable_target().min_capacity(1).max_capacity(max.cast_signed());
            let request =
                request.suspended_state(SuspendedState::builder().dynamic_scaling_out_suspended(false).build());
            write!("application-autoscaling:RegisterScalableTarget", request, arn)
        }
        Call::PutPolicy { arn, name, target } => {
            let metric = PredefinedMetricSpecification::builder()
                .predefined_metric_type(MetricType::KafkaBrokerStorageUtilization);
            let tracking = TargetTrackingScalingPolicyConfiguration::builder()
                .target_value((*target).into())
                .disable_scale_in(true);
            let tracking = metric.build().and_then(|metric| tracking.predefined_metric_specification(metric).build());
            let tracking = tracking.map_err(|error| AwsError::new("", ErrorClass::Setup, error.to_string()))?;
            let request = client.put_scaling_policy().policy_name(name).policy_type(PolicyType::TargetTrackingScaling);
            write!(
                "application-autoscaling:PutScalingPolicy",
                request.target_tracking_scaling_policy_configuration(tracking),
                arn
            )
        }
        Call::Deregister { arn } => {
            write!("application-autoscaling:DeregisterScalableTarget", client.deregister_scalable_target(), arn)
        }
    })
}
