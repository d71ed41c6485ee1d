//! Checks subnets and security groups against EC2, since a create with a wrong one can take half an hour to fail.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::plan::{Plan, Refusal};
use brokerkeeper_core::text::joined;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    pub subnets: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Network {
    /// Maps each subnet that exists to its VPC and zone.
    pub subnets: BTreeMap<String, (String, String)>,
    pub group_vpcs: BTreeMap<String, String>,
}

/// The result of an advisory read. `Err` says why it could not be made, and does not stop the plan.
pub type Checked<T> = Result<T, String>;

pub fn unchecked(what: &str, error: &str) -> String {
    format!("{what} not checked first, and AWS will judge. {error}")
}

impl Placement {
    /// Adds a refusal for each fault, or a notice if EC2 could not be asked.
    pub fn check(&self, network: &Checked<Network>, subnets_field: &str, groups_field: &str, plan: &mut Plan) {
        let network = match network {
            Ok(network) => network,
            Err(error) => return plan.notices.push(unchecked("The subnets and security groups were", error)),
        };
        let mut refuse =
            |field: &str, reason: String, help: &str| plan.refusals.push(Refusal::invalid(field, reason, help));
        let missing = "Check the id, the region and the account.";
        let mut zones = BTreeMap::new();
        for id in &self.subnets {
            match network.subnets.get(id).map(|(_, zone)| (zone, zones.insert(zone, id))) {
                None => refuse(subnets_field, format!("The subnet {id} does not exist."), missing),
                Some((zone, Some(other))) => refuse(
                    subnets_field,
                    format!("The subnets {other} and {id} are both in {zone}."),
                    "Choose subnets in distinct zones.",
                ),
                Some(_) => {}
            }
        }
        let vpcs: BTreeSet<&String> = network.subnets.values().map(|(vpc, _)| vpc).collect();
        if vpcs.len() > 1 {
            refuse(
                subnets_field,
                format!("The subnets are in several VPCs: {}.", joined(&vpcs)),
                "Choose subnets of one VPC.",
            );
        }
        for id in &self.groups {
            match network.group_vpcs.get(id) {
                None => refuse(groups_field, format!("The security group {id} does not exist."), missing),
                Some(vpc) if !vpcs.is_empty() && !vpcs.contains(vpc) => {
                    refuse(
                        groups_field,
                        format!("The security group {id} is in {vpc}, and the subnets are in {}.", joined(&vpcs)),
                        "Choose a group of the subnets' VPC.",
                    );
                }
                Some(_) => {}
            }
        }
    }
}
