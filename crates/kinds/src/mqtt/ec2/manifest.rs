//! Reads `spec.ec2`.

use std::net::IpAddr;
use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::ownership;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::resource::{Header, Resource};

use super::{DataVolume, Ec2Broker, Machine, user_data};
use crate::mqtt::broker::{Broker, Content};
use crate::mqtt::bundle::Bundle;
use crate::mqtt::inline_secrets;
use crate::mqtt::manifest::{limited, word};
use crate::mqtt::spec::{DataVolumeSpec, Ec2Spec, IngressSpec};

/// Of EC2's 50, up to 11 are ours.
const MOST_TAGS: usize = 39;
/// The ARN and the version that name a secret.
const SECRET_BYTES: usize = 100;

pub fn read(
    document: &mut Document,
    mut header: Header,
    broker: Broker,
    bundle: Bundle,
    spec: Ec2Spec,
    mut tags: Tags,
) -> Arc<dyn Resource> {
    let Ec2Spec { instance_type, image_id, subnet_id, instance_profile, elastic_ip, ingress, data_volume } = spec;
    let ingress = limited(document, "spec.ec2.ingress", ingress);
    let machine = Machine {
        instance_type: word(document, "spec.ec2.instanceType", instance_type, ".-", 64),
        image: image_id.map(|image| id(document, "spec.ec2.imageID", Some(image), "ami-")),
        subnet: id(document, "spec.ec2.subnetID", subnet_id, "subnet-"),
        profile: word(document, "spec.ec2.instanceProfile", instance_profile, "+=,.@_:/-", 2048),
        elastic_ip,
        sources: ingress
            .into_iter()
            .enumerate()
            .map(|(index, rule)| source(document, &format!("spec.ec2.ingress[{index}]"), rule))
            .collect(),
        volume: data_volume.map(|DataVolumeSpec { size, retain }| {
            document.require("spec.ec2.dataVolume.size", size.is_some());
            DataVolume { size: size.unwrap_or(1), retain: retain.unwrap_or(true) }
        }),
    };
    let ipv6 = machine.sources.iter().find(|source| source.contains(':'));
    header.notices.extend(
        ipv6.map(|range| format!("spec.ec2.ingress: {range} lets nobody in, since the listeners take only IPv4.")),
    );
    ownership::check_declared(&tags, MOST_TAGS, document);
    tags.entry("Name".to_owned()).or_insert_with(|| header.id.name.clone());
    if header.adopts_arn.is_some() || header.adopts_name.is_some() {
        document.problem(
            &Annotation::ADOPTION_FIELDS.field(),
            "has no use here: a broker that something else made cannot be adopted",
            "Remove it.",
        );
    }
    if let Err(reason) = user_data::check_size(&broker, &bundle) {
        let help = "Make it smaller, or keep large files in Secrets Manager and use contentFrom.";
        document.problem(largest_part(&broker), reason, help);
    }
    inline_secrets::check(document, &broker);
    Arc::new(Ec2Broker { header, broker, bundle, machine, tags })
}

fn largest_part(broker: &Broker) -> &'static str {
    let text = |content: &Content| if let Content::Text(text) = content { text.len() } else { SECRET_BYTES };
    let parts = [
        (broker.files.values().map(text).sum(), "spec.files"),
        (broker.extra_config.len(), "spec.extraConfig"),
        (broker.acl.iter().flat_map(|rule| &rule.topics).map(String::len).sum(), "spec.acl"),
        (broker.users.keys().map(|user| user.len() + SECRET_BYTES).sum(), "spec.users"),
    ];
    parts.into_iter().max().map_or("spec", |(_, field)| field)
}

fn id(document: &mut Document, field: &str, value: Option<String>, prefix: &str) -> String {
    let id = word(document, field, value, "-", 64);
    if !id.is_empty() && !id.starts_with(prefix) {
        document.problem(field, format!("{id:?} does not start with {prefix}"), "Write the id.");
    }
    id
}

fn source(document: &mut Document, field: &str, IngressSpec { cidr, security_group_id }: IngressSpec) -> String {
    match (cidr, security_group_id) {
        (None, group @ Some(_)) => id(document, &format!("{field}.securityGroupID"), group, "sg-"),
        (Some(cidr), None) => range(&cidr).unwrap_or_else(|help| {
            document.problem(&format!("{field}.cidr"), format!("{cidr:?} is not a range of addresses"), help);
            cidr
        }),
        _ => {
            document.problem(field, "needs exactly one of cidr and securityGroupID", "Write one item for each.");
            String::new()
        }
    }
}

/// In the spelling that EC2 gives back. Host bits are refused: dropping them would let in more than was written.
fn range(text: &str) -> Result<String, String> {
    let parsed = text
        .split_once('/')
        .and_then(|(address, length)| address.parse::<IpAddr>().ok().zip(length.parse::<u32>().ok()));
    let (address, length, bits, width) = match parsed {
        Some((address @ IpAddr::V4(v4), length @ ..=32)) => (address, length, v4.to_bits().into(), 32),
        Some((address @ IpAddr::V6(v6), length @ ..=128)) => (address, length, v6.to_bits(), 128),
        _ => return Err("Write an address and a prefix length, such as 203.0.113.0/24.".to_owned()),
    };
    if u128::trailing_zeros(bits) < width - length {
        return Err(format!(
            "It has bits set after the first {length}. For this one address, write {address}/{width}."
        ));
    }
    Ok(format!("{address}/{length}"))
}
