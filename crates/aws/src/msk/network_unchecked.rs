//! Replaces the reads of subnets, groups and routes in a build without EC2. The plan then says what went unchecked.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::msk::network::{Checked, Network, Placement};

use crate::client::{Aws, AwsError, Writer};

const REASON: &str = "This brokerkeeper was built without the feature ec2.";

pub async fn read(_: &Placement, _: &Aws) -> Result<Checked<Network>, AwsError> {
    Ok(Err(REASON.to_owned()))
}

pub async fn read_is_public(_: &Placement, _: &Aws) -> Result<Checked<bool>, AwsError> {
    Ok(Err(REASON.to_owned()))
}

pub async fn groups_of_interfaces(_: Vec<String>, _: &Aws) -> Result<BTreeMap<String, BTreeSet<String>>, AwsError> {
    Err(AwsError::new("ec2:DescribeNetworkInterfaces", ErrorClass::Setup, REASON))
}

pub async fn set_groups(_: &str, _: &BTreeSet<String>, _: &Writer<'_>) -> Result<Receipt, AwsError> {
    Err(AwsError::new("ec2:ModifyNetworkInterfaceAttribute", ErrorClass::Setup, REASON))
}
