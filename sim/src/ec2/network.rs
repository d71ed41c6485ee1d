//! Subnets, security groups and routes. Whatever a caller names exists, unless a test says otherwise.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Ec2, filter};
use crate::wire::{Answer, Refusal};
use crate::world::Call;

const ASSUMED_VPC: &str = "vpc-0000000000000001";

#[derive(Clone)]
pub struct Subnet {
    pub vpc: String,
    /// The letter after the region's name.
    pub zone: String,
    pub public: bool,
}

#[derive(Default)]
pub struct Network {
    /// Each region gets a file with this bucket and key, unless it has one.
    pub assumed_files: BTreeSet<(String, String)>,
    pub subnets: BTreeMap<String, Subnet>,
    pub group_vpcs: BTreeMap<String, String>,
    pub removed: BTreeSet<String>,
    /// Secrets and parameters that are taken to exist.
    pub assumed: BTreeSet<String>,
}

impl Network {
    /// Subnets first named together come into being in distinct zones.
    pub fn look_up_subnets(&mut self, ids: &[&str]) -> Vec<Option<Subnet>> {
        for id in ids {
            if !self.subnets.contains_key(*id) && id.starts_with("subnet-") {
                let taken: Vec<&str> = ids.iter().filter_map(|id| Some(self.subnets.get(*id)?.zone.as_str())).collect();
                let zones = ('a'..='z').cycle().skip(self.subnets.len() % 26).take(26).map(String::from);
                let zone = zones.into_iter().find(|zone| !taken.contains(&zone.as_str())).unwrap_or_default();
                self.subnets.insert((*id).to_owned(), Subnet { vpc: ASSUMED_VPC.to_owned(), zone, public: true });
            }
        }
        ids.iter().map(|id| self.subnets.get(*id).filter(|_| !self.removed.contains(*id)).cloned()).collect()
    }

    pub fn vpc_of_group(&self, id: &str) -> Option<&str> {
        (id.starts_with("sg-") && !self.removed.contains(id))
            .then(|| self.group_vpcs.get(id).map_or(ASSUMED_VPC, String::as_str))
    }
}

pub fn describe_subnets(_: &Ec2, call: &mut Call) -> Answer {
    let by_id = call.request.numbered("SubnetId");
    let ids = [by_id.clone(), filter(call.request, "subnet-id")].concat();
    let mut found = Vec::new();
    for (id, subnet) in ids.iter().zip(call.network.look_up_subnets(&ids)) {
        match subnet {
            Some(subnet) => found.push(json!({
                "subnetId": id,
                "vpcId": subnet.vpc,
                "availabilityZone": format!("{}{}", call.request.place.region, subnet.zone),
                "state": "available",
            })),
            None if by_id.contains(id) => {
                return Err(Refusal::new(
                    400,
                    "InvalidSubnetID.NotFound",
                    format!("The subnet ID '{id}' does not exist"),
                ));
            }
            None => {}
        }
    }
    Ok(json!({"subnetSet": found}))
}

/// Each VPC has a main table with no way out, and a second one for its public subnets.
pub fn describe_route_tables(_: &Ec2, call: &mut Call) -> Answer {
    let tables: Vec<Value> = filter(call.request, "vpc-id")
        .into_iter()
        .flat_map(|vpc| {
            let public: Vec<Value> = (call.network.subnets.iter())
                .filter(|(_, subnet)| subnet.vpc == vpc && subnet.public)
                .map(|(id, _)| json!({"subnetId": id, "main": false}))
                .collect();
            let local = json!({"destinationCidrBlock": "10.0.0.0/16", "gatewayId": "local"});
            let internet = json!({"destinationCidrBlock": "0.0.0.0/0", "gatewayId": "igw-00000001"});
            [
                json!({"vpcId": vpc, "associationSet": [{"main": true}], "routeSet": [local]}),
                json!({"vpcId": vpc, "associationSet": public, "routeSet": [local, internet]}),
            ]
        })
        .collect();
    Ok(json!({"routeTableSet": tables}))
}
