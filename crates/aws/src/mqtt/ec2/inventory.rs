//! Reads the EC2 resources of all of a region's MQTT brokers, in four listings however many brokers there are.

use std::collections::HashMap;
use std::sync::Arc;

use aws_sdk_ec2::types as sdk;
use brokerkeeper_core::ownership::{OWNER, RESOURCE, Tags};
use brokerkeeper_kinds::mqtt::ec2::inventory::{Address, Attachment, Group, Holdings, Instance, Rule, Volume};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::client::ec2::filter;
use crate::client::{Aws, AwsError, Listing, all_readable, timestamp};

/// The EC2 resources of each broker, keyed by the owner tag and the resource tag.
pub type Inventory = HashMap<(String, String), Holdings>;

pub fn holder_of(tags: &Tags) -> (String, String) {
    [OWNER, RESOURCE].map(|key| tags.get(key).cloned().unwrap_or_default()).into()
}

pub async fn groups(aws: &Aws, since: Instant) -> Result<Arc<Vec<Group>>, AwsError> {
    let request = aws.ec2().describe_security_groups().filters(filter("tag-key", [OWNER])).max_results(1000);
    let read = || async {
        let groups = aws.read_pages(
            "ec2:DescribeSecurityGroups",
            |token| request.clone().set_next_token(token).send(),
            |page| (page.security_groups().iter().map(|found| group(found, aws.region())).collect(), page.next_token),
        );
        all_readable("ec2:DescribeSecurityGroups", groups.await?)
    };
    aws.shared::<Listing<Vec<Group>>>().get(since, read).await
}

pub async fn inventory(aws: &Aws, since: Instant) -> Result<Arc<Inventory>, AwsError> {
    aws.shared::<Listing<Inventory>>().get(since, || read_inventory(aws, since)).await
}

async fn read_inventory(aws: &Aws, since: Instant) -> Result<Inventory, AwsError> {
    fn holder<'a>(inventory: &'a mut Inventory, tags: &Tags) -> &'a mut Holdings {
        inventory.entry(holder_of(tags)).or_default()
    }
    let (mut inventory, ours) = (Inventory::new(), filter("tag-key", [OWNER]));
    for group in groups(aws, since).await?.iter() {
        holder(&mut inventory, &group.tags).groups.push(group.clone());
    }

    let request = aws.ec2().describe_instances().filters(ours.clone()).max_results(1000);
    let instances = aws.read_pages(
        "ec2:DescribeInstances",
        |token| request.clone().set_next_token(token).send(),
        |page| {
            (page.reservations().iter().flat_map(sdk::Reservation::instances).map(instance).collect(), page.next_token)
        },
    );
    let mut instances: Vec<Instance> = all_readable("ec2:DescribeInstances", instances.await?)?;
    instances.sort_by_key(|instance| (instance.launch(), instance.id.clone()));
    instances.into_iter().for_each(|instance| holder(&mut inventory, &instance.tags).instances.push(instance));

    let reply =
        aws.read("ec2:DescribeAddresses", || aws.ec2().describe_addresses().filters(ours.clone()).send()).await?;
    let mut addresses: Vec<Address> = all_readable("ec2:DescribeAddresses", reply.addresses().iter().map(address))?;
    addresses.sort_by_key(|address| (address.association.is_none(), address.id.clone()));
    addresses.into_iter().for_each(|address| holder(&mut inventory, &address.tags).addresses.push(address));

    let request = aws.ec2().describe_volumes().filters(ours).max_results(500);
    let volumes = aws.read_pages(
        "ec2:DescribeVolumes",
        |token| request.clone().set_next_token(token).send(),
        |page| (page.volumes().iter().map(volume).collect(), page.next_token),
    );
    let mut volumes: Vec<Volume> = all_readable("ec2:DescribeVolumes", volumes.await?)?;
    volumes.retain(|volume| volume.state != "deleting" && volume.state != "deleted");
    volumes.into_iter().for_each(|volume| holder(&mut inventory, &volume.tags).volumes.push(volume));
    Ok(inventory)
}

/// Reads an Elastic IP that a manifest names. It does not have our tags, so the inventory lacks it.
pub async fn named_address(aws: &Aws, id: &str) -> Result<Option<Address>, AwsError> {
    let request = aws.ec2().describe_addresses().filters(filter("allocation-id", [id]));
    let reply = aws.read("ec2:DescribeAddresses", || request.clone().send()).await?;
    let found: Vec<Address> = all_readable("ec2:DescribeAddresses", reply.addresses().iter().map(address))?;
    Ok(found.into_iter().find(|address| address.id == id))
}

fn tags(tags: &[sdk::Tag]) -> Tags {
    tags.iter().filter_map(|tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default()))).collect()
}

fn time(time: Option<aws_smithy_types::DateTime>) -> Timestamp {
    timestamp(time.as_ref()).unwrap_or(Timestamp::MAX)
}

fn group(group: &sdk::SecurityGroup, region: &str) -> Option<Group> {
    let id = group.group_id.clone()?;
    let rules = group.ip_permissions().iter().flat_map(|rule| {
        let sources = (rule.ip_ranges().iter().filter_map(|range| range.cidr_ip.clone()))
            .chain(rule.ipv6_ranges().iter().filter_map(|range| range.cidr_ipv6.clone()))
            .chain(rule.user_id_group_pairs().iter().filter_map(|pair| pair.group_id.clone()))
            .chain(rule.prefix_list_ids().iter().filter_map(|list| list.prefix_list_id.clone()));
        sources.map(|source| Rule {
            source,
            protocol: rule.ip_protocol.clone().unwrap_or_default(),
            ports: (rule.from_port, rule.to_port),
        })
    });
    let arn = group.security_group_arn.clone().unwrap_or_else(|| {
        format!("arn:aws:ec2:{region}:{}:security-group/{id}", group.owner_id().unwrap_or_default())
    });
    Some(Group { id, arn, tags: tags(group.tags()), rules: rules.collect() })
}

fn instance(instance: &sdk::Instance) -> Option<Instance> {
    let first = instance
        .network_interfaces()
        .iter()
        .min_by_key(|interface| interface.attachment().and_then(|attachment| attachment.device_index));
    let addresses = first.into_iter().flat_map(sdk::InstanceNetworkInterface::private_ip_addresses);
    Some(Instance {
        id: instance.instance_id.clone()?,
        state: instance
            .state()
            .and_then(sdk::InstanceState::name)
            .map_or("unknown", sdk::InstanceStateName::as_str)
            .to_owned(),
        state_reason: instance.state_reason().and_then(|reason| reason.message.clone()),
        tags: tags(instance.tags()),
        instance_type: instance.instance_type()?.as_str().to_owned(),
        image: instance.image_id.clone().unwrap_or_default(),
        groups: instance
            .security_groups()
            .iter()
            .chain(first.into_iter().flat_map(sdk::InstanceNetworkInterface::groups))
            .filter_map(|group| group.group_id.clone())
            .collect(),
        launched: time(instance.launch_time),
        interface: first.and_then(|interface| interface.network_interface_id.clone()),
        ipv6_address: first.and_then(|interface| interface.ipv6_addresses().first()?.ipv6_address.clone()),
        secondary_addresses: addresses
            .filter(|address| address.primary != Some(true))
            .filter_map(|address| address.private_ip_address.clone())
            .collect(),
    })
}

fn address(address: &sdk::Address) -> Option<Address> {
    Some(Address {
        id: address.allocation_id.clone()?,
        ip: address.public_ip.clone()?,
        instance: address.instance_id.clone().filter(|id| !id.is_empty()),
        association: address.association_id.clone().filter(|id| !id.is_empty()),
        tags: tags(address.tags()),
    })
}

fn volume(volume: &sdk::Volume) -> Option<Volume> {
    let attachment = volume.attachments().iter().find_map(|attachment| {
        let state = attachment.state().map(|state| state.as_str().to_owned()).filter(|state| state != "detached")?;
        Some(Attachment { instance: attachment.instance_id.clone()?, state, since: time(attachment.attach_time) })
    });
    Some(Volume {
        id: volume.volume_id.clone()?,
        state: volume.state().map_or("unknown", sdk::VolumeState::as_str).to_owned(),
        size: volume.size?.try_into().ok()?,
        zone: volume.availability_zone.clone().unwrap_or_default(),
        attachment,
        tags: tags(volume.tags()),
    })
}
