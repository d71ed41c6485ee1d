//! Replaces the reads of subnets, groups and routes in a build without EC2. The plan then says what went unchecked.

use brokerkeeper_kinds::msk::network::{Checked, Network, Placement};

use crate::client::{Aws, AwsError};

const REASON: &str = "This brokerkeeper was built without the feature ec2.";

pub async fn read(_: &Placement, _: &Aws) -> Result<Checked<Network>, AwsError> {
    Ok(Err(REASON.to_owned()))
}

pub async fn read_is_public(_: &Placement, _: &Aws) -> Result<Checked<bool>, AwsError> {
    Ok(Err(REASON.to_owned()))
}
