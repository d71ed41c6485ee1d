//! Reads subnets, security groups and routes from EC2, and sets the groups of network interfaces.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{NetworkInterface, RouteTable};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::msk::network::{Checked, Network, Placement};

use crate::client::ec2::filter;
use crate::client::{Aws, AwsError, Writer};

fn unless_denied<T>(result: Result<T, AwsError>) -> Result<Checked<T>, AwsError> {
    match result {
        Err(error) if error.is_transient() || error.class == ErrorClass::Setup => Err(error),
        other => Ok(other.map_err(|error| error.to_string())),
    }
}

pub async fn read(placement: &Placement, aws: &Aws) -> Result<Checked<Network>, AwsError> {
    let read = async {
        Ok(Network { subnets: read_subnets(placement, aws).await?, group_vpcs: read_groups(placement, aws).await? })
    };
    unless_denied(read.await)
}

/// Reads each subnet's VPC and zone. It uses a filter, so that an unknown id is left out instead of failing the call.
async fn read_subnets(placement: &Placement, aws: &Aws) -> Result<BTreeMap<String, (String, String)>, AwsError> {
    if placement.subnets.is_empty() {
        return Ok(BTreeMap::new());
    }
    let request = aws.ec2().describe_subnets().filters(filter("subnet-id", &placement.subnets));
    let found = aws.read_pages(
        "ec2:DescribeSubnets",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.subnets.unwrap_or_default(), page.next_token),
    );
    let subnets = found.await?.into_iter();
    Ok(subnets.filter_map(|subnet| Some((subnet.subnet_id?, (subnet.vpc_id?, subnet.availability_zone?)))).collect())
}

async fn read_groups(placement: &Placement, aws: &Aws) -> Result<BTreeMap<String, String>, AwsError> {
    if placement.groups.is_empty() {
        return Ok(BTreeMap::new());
    }
    let request = aws.ec2().describe_security_groups().filters(filter("group-id", &placement.groups));
    let found = aws.read_pages(
        "ec2:DescribeSecurityGroups",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.security_groups.unwrap_or_default(), page.next_token),
    );
    Ok(found.await?.into_iter().filter_map(|group| Some((group.group_id?, group.vpc_id?))).collect())
}

/// Returns whether every subnet has a route to an internet gateway.
pub async fn read_is_public(placement: &Placement, aws: &Aws) -> Result<Checked<bool>, AwsError> {
    let read = async {
        let vpcs: BTreeSet<String> = read_subnets(placement, aws).await?.into_values().map(|(vpc, _)| vpc).collect();
        let request = aws.ec2().describe_route_tables().filters(filter("vpc-id", &vpcs));
        let tables = aws.read_pages(
            "ec2:DescribeRouteTables",
            |token| request.clone().set_next_token(token).send(),
            |page| (page.route_tables.unwrap_or_default(), page.next_token),
        );
        let tables = tables.await?;
        Ok(placement.subnets.iter().all(|subnet| is_public(subnet, &tables)))
    };
    unless_denied(read.await)
}

/// A subnet with no route table of its own uses the VPC's main one.
fn is_public(subnet: &str, tables: &[RouteTable]) -> bool {
    let own = tables.iter().find(|table| table.associations().iter().any(|link| link.subnet_id() == Some(subnet)));
    let table =
        own.or_else(|| tables.iter().find(|table| table.associations().iter().any(|link| link.main() == Some(true))));
    table.is_none_or(|table| {
        table.routes().iter().any(|route| route.gateway_id().is_some_and(|gateway| gateway.starts_with("igw-")))
    })
}

pub async fn groups_of_interfaces(ids: Vec<String>, aws: &Aws) -> Result<BTreeMap<String, BTreeSet<String>>, AwsError> {
    let request = aws.ec2().describe_network_interfaces().filters(filter("network-interface-id", &ids));
    let found = aws.read_pages(
        "ec2:DescribeNetworkInterfaces",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.network_interfaces.unwrap_or_default(), page.next_token),
    );
    let with_groups = |one: NetworkInterface| {
        Some((one.network_interface_id?, one.groups?.into_iter().filter_map(|group| group.group_id).collect()))
    };
    Ok(found.await?.into_iter().filter_map(with_groups).collect())
}

pub async fn set_groups(interface: &str, groups: &BTreeSet<String>, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let request = aws.ec2().modify_network_interface_attribute().network_interface_id(interface);
    let request = request.set_groups(Some(groups.iter().cloned().collect()));
    Ok(aws.write("ec2:ModifyNetworkInterfaceAttribute", request.send()).await?.into())
}
