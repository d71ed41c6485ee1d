//! The network interfaces of MSK's brokers. Each starts with the groups that its cluster was created with.

use serde_json::{Value, json};

use super::{check, done, error, filter, required};
use crate::wire::Answer;
use crate::world::{Call, Region, after};

const MOST_GROUPS: usize = 5;

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let (ids, mut found) = (filter(call.request, "network-interface-id"), Vec::new());
    for cluster in region.msk.clusters.values() {
        for (id, broker) in cluster.kafka.members().filter(|(id, _)| ids.contains(&&*cluster.interface_of(*id))) {
            let lagging = broker.earlier_groups.as_ref().filter(|(until, _)| *until > call.now);
            let groups = lagging.map_or_else(|| cluster.groups_of(id), |(_, earlier)| earlier.clone());
            let groups: Value = groups.iter().map(|group| json!({"groupId": group})).collect();
            found.push(json!({"networkInterfaceId": cluster.interface_of(id), "groupSet": groups}));
        }
    }
    Ok(json!({"networkInterfaceSet": found}))
}

/// The groups replace all that the interface had.
pub fn modify(region: &mut Region, call: &mut Call) -> Answer {
    let (interface, groups) = (required(call.request, "NetworkInterfaceId")?, call.request.numbered("SecurityGroupId"));
    check(!groups.is_empty(), "InvalidParameterCombination", "No attributes specified.")?;
    let too_many = "The maximum number of security groups per interface has been reached.";
    check(groups.len() <= MOST_GROUPS, "SecurityGroupsPerInterfaceLimitExceeded", too_many)?;
    let found = region.msk.clusters.values_mut().find_map(|cluster| {
        let (id, _) = cluster.kafka.members().find(|(id, _)| cluster.interface_of(*id) == interface)?;
        Some((cluster, id))
    });
    let (cluster, id) =
        found.ok_or_else(|| error("InvalidNetworkInterfaceID.NotFound", "The interface does not exist"))?;
    let vpc = call.network.look_up_subnets(&cluster.subnets()).into_iter().flatten().next().map(|subnet| subnet.vpc);
    let are_there = groups.iter().all(|group| call.network.vpc_of_group(group) == vpc.as_deref());
    check(are_there, "InvalidGroup.NotFound", "A security group does not exist in the interface's VPC")?;
    let earlier = (after(call.now, call.timing.read_lag), cluster.groups_of(id));
    cluster.kafka.brokers.entry(id).and_modify(|broker| {
        (broker.groups, broker.earlier_groups) =
            (Some(groups.iter().map(|&id| id.to_owned()).collect()), Some(earlier));
    });
    done()
}
