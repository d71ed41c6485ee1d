//! Application Auto Scaling, for the storage of MSK's brokers. It keeps the settings, and grows nothing by itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Item;
use crate::wire::{Answer, Protocol, Refusal, Request, merge};
use crate::world::{Call, Region, Route};

const DIMENSION: &str = "kafka:broker-storage:VolumeSize";
const PAGE: usize = 50;

/// By the cluster's ARN. A target outlives its cluster.
#[derive(Default)]
pub struct Targets(BTreeMap<String, Target>);

struct Target {
    description: Value,
    policy: Option<Value>,
}

impl Targets {
    pub fn inventory(&self) -> Vec<Item> {
        let item = |(arn, target): (&String, &Target)| {
            Item::new(
                "scalable-target",
                &format!("{arn}/scaling"),
                "",
                json!({"target": target.description, "policy": target.policy}),
            )
        };
        self.0.iter().map(item).collect()
    }
}

pub fn route(request: &Request) -> Option<Route> {
    let action = request.target.rsplit('.').next()?;
    let handler = match action {
        "RegisterScalableTarget" => register,
        "DeregisterScalableTarget" => deregister,
        "PutScalingPolicy" => put_policy,
        "DescribeScalableTargets" => |region: &mut Region, call: &mut Call| {
            page(region, call, "ScalableTargets", |target| Some(&target.description))
        },
        "DescribeScalingPolicies" => |region: &mut Region, call: &mut Call| {
            page(region, call, "ScalingPolicies", |target| target.policy.as_ref())
        },
        _ => return None,
    };
    let resource =
        request.json["ResourceId"].as_str().and_then(|arn| arn.split('/').nth(1)).unwrap_or_default().to_owned();
    Some(Route { action: action.to_owned(), resource, protocol: Protocol::Json, handler })
}

fn require(holds: bool, message: &str) -> Result<(), Refusal> {
    holds.then_some(()).ok_or_else(|| Refusal::new(400, "ValidationException", message))
}

fn no_target() -> Refusal {
    Refusal::new(400, "ObjectNotFoundException", "No scalable target is registered for this resource.")
}

fn resource(request: &Request) -> Result<&str, Refusal> {
    require(
        request.json["ServiceNamespace"] == "kafka" && request.json["ScalableDimension"] == DIMENSION,
        "The dimension is not supported.",
    )?;
    request.required_text("ResourceId")
}

fn register(region: &mut Region, call: &mut Call) -> Answer {
    let arn = resource(call.request)?;
    require(region.msk.has_volumes(arn), "The resource is not a cluster with Standard brokers.")?;
    let known = region.autoscaling.0.get(arn).map(|target| target.description.clone());
    let mut description = known.unwrap_or_else(|| json!({"RoleARN": "AWSServiceRoleForApplicationAutoScaling_KafkaCluster", "CreationTime": call.now.as_second()}));
    merge(&mut description, &call.request.json);
    require(description["MinCapacity"] == 1, "The minimum capacity of a cluster's storage is 1.")?;
    require(
        description["MaxCapacity"].as_u64().is_some_and(|max| (1..=16_384).contains(&max)),
        "The maximum capacity is from 1 to 16384.",
    )?;
    let policy = region.autoscaling.0.remove(arn).and_then(|target| target.policy);
    region.autoscaling.0.insert(arn.to_owned(), Target { description, policy });
    Ok(json!({}))
}

fn deregister(region: &mut Region, call: &mut Call) -> Answer {
    region.autoscaling.0.remove(resource(call.request)?).map(|_| json!({})).ok_or_else(no_target)
}

fn put_policy(region: &mut Region, call: &mut Call) -> Answer {
    let (target, mut policy) =
        (region.autoscaling.0.get_mut(resource(call.request)?).ok_or_else(no_target)?, call.request.json.clone());
    let tracking = &policy["TargetTrackingScalingPolicyConfiguration"];
    let is_of_storage =
        tracking["PredefinedMetricSpecification"]["PredefinedMetricType"] == "KafkaBrokerStorageUtilization";
    require(
        is_of_storage && policy["PolicyType"] == "TargetTrackingScaling",
        "Only the storage's utilization can be tracked.",
    )?;
    require(
        tracking["TargetValue"].as_f64().is_some_and(|percent| (10.0..=80.0).contains(&percent)),
        "The target is from 10 to 80.",
    )?;
    require(tracking["DisableScaleIn"] == true, "Storage cannot be scaled in.")?;
    require(
        target.policy.as_ref().is_none_or(|old| old["PolicyName"] == policy["PolicyName"]),
        "A metric can have only one policy.",
    )?;
    let arn = call.request.place.arn("autoscaling", &format!("scalingPolicy:{}", call.ids.uuid()));
    merge(&mut policy, &json!({"PolicyARN": arn, "CreationTime": call.now.as_second()}));
    target.policy = Some(policy);
    Ok(json!({"PolicyARN": arn}))
}

fn page(region: &Region, call: &Call, field: &str, entry: fn(&Target) -> Option<&Value>) -> Answer {
    let token = call.request.json["NextToken"].as_str().unwrap_or_default();
    let mut rest =
        region.autoscaling.0.iter().filter(|(arn, _)| arn.as_str() > token).filter_map(|(_, target)| entry(target));
    let page: Vec<_> = rest.by_ref().take(PAGE).collect();
    Ok(json!({"NextToken": rest.next().and(page.last()).map(|last| &last["ResourceId"]), field: page}))
}
