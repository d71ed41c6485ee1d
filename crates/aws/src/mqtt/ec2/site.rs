//! Reads where a new instance would run: its VPC, zone, image and root volume.

use std::sync::Arc;

use aws_sdk_ec2::types::ArchitectureType;
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::plan::Refusal;
use brokerkeeper_kinds::mqtt::ec2::Machine;
use brokerkeeper_kinds::mqtt::ec2::observation::Site;

use super::secrets;
use crate::client::ec2::filter;
use crate::client::{Aws, AwsError, Memo};

/// The root volume needs room for the system, the broker's image and its logs.
const SMALLEST_ROOT_GIB: i32 = 12;

pub async fn site(aws: &Aws, machine: &Machine) -> Result<Result<Arc<Site>, Refusal>, AwsError> {
    let key = (machine.subnet.clone(), machine.instance_type.clone(), machine.image.clone());
    match aws.shared::<Memo<(String, String, Option<String>), Site>>().get(key, || read_site(aws, machine)).await {
        Err(error) if matches!(error.class, ErrorClass::NotFound | ErrorClass::Rejected) => {
            let field = match error.action {
                "ec2:DescribeSubnets" => "spec.ec2.subnetID",
                "ec2:DescribeInstanceTypes" => "spec.ec2.instanceType",
                _ => "spec.ec2.imageID",
            };
            Ok(Err(Refusal::invalid(field, error.message, "Check it, the region and the account.")))
        }
        site => Ok(Ok(site?)),
    }
}

async fn read_site(aws: &Aws, machine: &Machine) -> Result<Site, AwsError> {
    let missing =
        |action: &'static str, what: &str| AwsError::new(action, ErrorClass::NotFound, format!("There is no {what}."));
    let action = "ec2:DescribeSubnets";
    let send = || aws.ec2().describe_subnets().filters(filter("subnet-id", [&machine.subnet])).send();
    let subnets = aws.read(action, send).await?.subnets;
    let place = subnets.into_iter().flatten().find_map(|subnet| subnet.vpc_id.zip(subnet.availability_zone));
    let (vpc, zone) = place.ok_or_else(|| missing(action, &format!("subnet {}", machine.subnet)))?;

    let action = "ec2:DescribeInstanceTypes";
    let send = || aws.ec2().describe_instance_types().instance_types(machine.instance_type.as_str().into()).send();
    let found = aws.read(action, send).await?.instance_types.into_iter().flatten().next();
    let found = found.ok_or_else(|| missing(action, &format!("instance type {}", machine.instance_type)))?;
    if found.hypervisor().is_some_and(|hypervisor| hypervisor.as_str() == "xen") {
        let reason = "It is not a Nitro type, and only those show their console as it is written.";
        return Err(AwsError::new(action, ErrorClass::Rejected, reason));
    }
    let is_arm = found
        .processor_info()
        .is_some_and(|processor| processor.supported_architectures().contains(&ArchitectureType::Arm64));
    let architecture = if is_arm { "arm64" } else { "x86_64" };

    let latest = format!("/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-{architecture}");
    let image = match &machine.image {
        Some(image) => image.clone(),
        None => secrets::parameter(aws, &latest)
            .await?
            .and_then(|found| found.value)
            .ok_or_else(|| missing("ssm:GetParameter", &format!("parameter {latest}")))?,
    };
    let action = "ec2:DescribeImages";
    let images = aws.read(action, || aws.ec2().describe_images().image_ids(&image).send()).await?.images;
    let found = images
        .into_iter()
        .flatten()
        .find(|found| found.architecture().is_none_or(|built_for| built_for.as_str() == architecture));
    let found = found.ok_or_else(|| missing(action, &format!("AMI {image} for {architecture}")))?;
    let sizes = found
        .block_device_mappings()
        .iter()
        .filter(|mapping| mapping.device_name == found.root_device_name)
        .filter_map(|mapping| mapping.ebs()?.volume_size);
    let root_size = sizes.fold(SMALLEST_ROOT_GIB, i32::max);
    let root_device = found.root_device_name.unwrap_or_else(|| "/dev/xvda".to_owned());
    Ok(Site { vpc, zone, image, root_size, root_device })
}
