//! The writes for an MQTT broker. Each makes one call, and decides nothing.

use aws_sdk_ec2::types as sdk;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_engine::driver::Receipt;
use brokerkeeper_kinds::mqtt::ec2::calls::{Call, NewInstance};
use brokerkeeper_kinds::mqtt::ec2::inventory::Rule;
use futures::future::BoxFuture;

use super::secrets;
use crate::client::{AwsError, Writer};
use crate::kind::sent_by;
use crate::secrets::{delete, password, restore, tag, to_sdk};

sent_by!(Call, send);

fn send<'a>(call: &'a Call, aws: &'a Writer<'a>) -> BoxFuture<'a, Result<Receipt, AwsError>> {
    macro_rules! write {
        ($action:literal, $request:expr) => {
            Box::pin(async move { Ok(aws.write($action, $request.send()).await?.into()) })
        };
    }
    let (ec2, size_of) = (aws.ec2(), |size: &u32| i32::try_from(*size).unwrap_or(i32::MAX));
    // Whether or not the write succeeds, the cached description of the secret may be out of date after it.
    match call {
        Call::GeneratePassword { name: id, .. }
        | Call::StoreBundle { name: id, .. }
        | Call::StoreCredentials { name: id, .. }
        | Call::UpdateCredentials { arn: id, .. }
        | Call::RestoreSecret { arn: id }
        | Call::TagSecret { arn: id, .. }
        | Call::PurgeSecret { arn: id }
        | Call::DeleteSecret { arn: id } => secrets::forget(aws, id),
        _ => {}
    }
    match call {
        Call::GeneratePassword { name, tags } => {
            Box::pin(async move { create_secret(aws, name, &password()?, tags).await })
        }
        Call::StoreBundle { name, packed, tags } => Box::pin(create_secret(aws, name, packed, tags)),
        Call::StoreCredentials { name, id, packed, tags } => {
            let request = aws.secrets_manager().create_secret().name(name).client_request_token(id);
            write!("secretsmanager:CreateSecret", request.secret_string(packed).set_tags(to_sdk(tags)))
        }
        Call::UpdateCredentials { arn, id, packed } => write!(
            "secretsmanager:PutSecretValue",
            aws.secrets_manager().put_secret_value().secret_id(arn).client_request_token(id).secret_string(packed)
        ),
        Call::RestoreSecret { arn } => Box::pin(restore(aws, arn)),
        Call::DeleteSecret { arn } => Box::pin(delete(aws, arn)),
        Call::TagSecret { arn, tags } => Box::pin(tag(aws, arn, tags)),
        Call::PurgeSecret { arn } => write!(
            "secretsmanager:DeleteSecret",
            aws.secrets_manager().delete_secret().secret_id(arn).force_delete_without_recovery(true)
        ),
        Call::CreateGroup { name, vpc, tags } => {
            let request = ec2
                .create_security_group()
                .group_name(name)
                .description("MQTT broker, managed by brokerkeeper")
                .vpc_id(vpc);
            write!(
                "ec2:CreateSecurityGroup",
                request.tag_specifications(tagged(sdk::ResourceType::SecurityGroup, tags))
            )
        }
        Call::Allow { group, rules } => write!(
            "ec2:AuthorizeSecurityGroupIngress",
            ec2.authorize_security_group_ingress().group_id(group).set_ip_permissions(permissions(rules))
        ),
        Call::Revoke { group, rules } => write!(
            "ec2:RevokeSecurityGroupIngress",
            ec2.revoke_security_group_ingress().group_id(group).set_ip_permissions(permissions(rules))
        ),
        Call::DeleteGroup { id } => write!("ec2:DeleteSecurityGroup", ec2.delete_security_group().group_id(id)),
        Call::AllocateAddress { tags } => write!(
            "ec2:AllocateAddress",
            ec2.allocate_address()
                .domain(sdk::DomainType::Vpc)
                .tag_specifications(tagged(sdk::ResourceType::ElasticIp, tags))
        ),
        Call::AssociateAddress { id, instance } => write!(
            "ec2:AssociateAddress",
            ec2.associate_address().allocation_id(id).instance_id(instance).allow_reassociation(true)
        ),
        Call::DisassociateAddress { association } => {
            write!("ec2:DisassociateAddress", ec2.disassociate_address().association_id(association))
        }
        Call::ReleaseAddress { id } => write!("ec2:ReleaseAddress", ec2.release_address().allocation_id(id)),
        Call::AssignAddress { interface, address, may_take } => {
            let request = ec2.assign_private_ip_addresses().network_interface_id(interface);
            let request = match address {
                Some(address) => request.private_ip_addresses(address).allow_reassignment(*may_take),
                None => request.secondary_private_ip_address_count(1),
            };
            write!("ec2:AssignPrivateIpAddresses", request)
        }
        Call::CreateVolume { zone, size, token, tags } => {
            let request = ec2
                .create_volume()
                .availability_zone(zone)
                .size(size_of(size))
                .volume_type(sdk::VolumeType::Gp3)
                .encrypted(true);
            write!(
                "ec2:CreateVolume",
                request.client_token(token).tag_specifications(tagged(sdk::ResourceType::Volume, tags))
            )
        }
        Call::GrowVolume { id, size } => {
            write!("ec2:ModifyVolume", ec2.modify_volume().volume_id(id).size(size_of(size)))
        }
        Call::Attach { volume, instance } => {
            write!("ec2:AttachVolume", ec2.attach_volume().volume_id(volume).instance_id(instance).device("/dev/sdf"))
        }
        Call::Detach { volume, instance } => {
            write!("ec2:DetachVolume", ec2.detach_volume().volume_id(volume).instance_id(instance))
        }
        Call::DeleteVolume { id } => write!("ec2:DeleteVolume", ec2.delete_volume().volume_id(id)),
        Call::Launch(instance) => write!("ec2:RunInstances", run_instances(instance, ec2)),
        Call::Start { id } => write!("ec2:StartInstances", ec2.start_instances().instance_ids(id)),
        Call::Stop { id } => write!("ec2:StopInstances", ec2.stop_instances().instance_ids(id)),
        Call::Terminate { id } => write!("ec2:TerminateInstances", ec2.terminate_instances().instance_ids(id)),
        Call::Tag { id, tags } => {
            write!("ec2:CreateTags", ec2.create_tags().resources(id).set_tags(tag_list(tags)))
        }
        Call::Untag { id, keys } => write!(
            "ec2:DeleteTags",
            ec2.delete_tags()
                .resources(id)
                .set_tags(Some(keys.iter().map(|key| sdk::Tag::builder().key(key).build()).collect()))
        ),
    }
}

fn run_instances(
    new: &NewInstance,
    ec2: &aws_sdk_ec2::Client,
) -> aws_sdk_ec2::operation::run_instances::builders::RunInstancesFluentBuilder {
    let profile = sdk::IamInstanceProfileSpecification::builder();
    let profile = if new.profile.starts_with("arn:") { profile.arn(&new.profile) } else { profile.name(&new.profile) };
    let interface =
        sdk::InstanceNetworkInterfaceSpecification::builder().device_index(0).subnet_id(&new.subnet).groups(&new.group);
    let root = sdk::EbsBlockDevice::builder()
        .volume_size(new.root_size)
        .encrypted(true)
        .volume_type(sdk::VolumeType::Gp3)
        .delete_on_termination(true);
    (ec2.run_instances().min_count(1).max_count(1).client_token(&new.token))
        .image_id(&new.image)
        .instance_type(new.instance_type.as_str().into())
        .iam_instance_profile(profile.build())
        .network_interfaces(
            interface
                .set_associate_public_ip_address(new.is_public)
                .set_ipv6_address_count(new.has_ipv6.then_some(1))
                .build(),
        )
        .block_device_mappings(
            sdk::BlockDeviceMapping::builder().device_name(&new.root_device).ebs(root.build()).build(),
        )
        .metadata_options(
            sdk::InstanceMetadataOptionsRequest::builder()
                .http_tokens(sdk::HttpTokensState::Required)
                .http_put_response_hop_limit(1)
                // An account may turn metadata tags on by default, and they forbid the slash that our tag keys have.
                .instance_metadata_tags(sdk::InstanceMetadataTagsState::Disabled)
                .build(),
        )
        .user_data(&new.user_data)
        .tag_specifications(tagged(sdk::ResourceType::Instance, &new.tags))
}

async fn create_secret(aws: &Writer<'_>, name: &str, value: &str, tags: &Tags) -> Result<Receipt, AwsError> {
    let request = aws.secrets_manager().create_secret().name(name).secret_string(value).set_tags(to_sdk(tags));
    Ok(aws.write("secretsmanager:CreateSecret", request.send()).await?.into())
}

fn tag_list(tags: &Tags) -> Option<Vec<sdk::Tag>> {
    Some(tags.iter().map(|(key, value)| sdk::Tag::builder().key(key).value(value).build()).collect())
}

fn tagged(kind: sdk::ResourceType, tags: &Tags) -> sdk::TagSpecification {
    sdk::TagSpecification::builder().resource_type(kind).set_tags(tag_list(tags)).build()
}

fn permissions(rules: &[Rule]) -> Option<Vec<sdk::IpPermission>> {
    let permission = |Rule { source, protocol, ports }: &Rule| {
        let rule = sdk::IpPermission::builder().ip_protocol(protocol).set_from_port(ports.0).set_to_port(ports.1);
        match source {
            group if group.starts_with("sg-") => {
                rule.user_id_group_pairs(sdk::UserIdGroupPair::builder().group_id(group).build())
            }
            list if list.starts_with("pl-") => {
                rule.prefix_list_ids(sdk::PrefixListId::builder().prefix_list_id(list).build())
            }
            range if range.contains(':') => rule.ipv6_ranges(sdk::Ipv6Range::builder().cidr_ipv6(range).build()),
            range => rule.ip_ranges(sdk::IpRange::builder().cidr_ip(range).build()),
        }
        .build()
    };
    Some(rules.iter().map(permission).collect())
}
