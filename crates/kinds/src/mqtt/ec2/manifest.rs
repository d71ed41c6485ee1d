//! Reads `spec.ec2`.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::ownership::{self, Tags};
use brokerkeeper_core::resource::{Header, Resource};

use super::{DataVolume, Ec2Broker, Machine, user_data};
use crate::mqtt::broker::{Broker, Content};
use crate::mqtt::bundle::Bundle;
use crate::mqtt::fields::{limited, word};
use crate::mqtt::inline_secrets;
use crate::mqtt::spec::{DataVolumeSpec, Ec2Spec, IngressSpec};

const MONITORING: &str = "spec.ec2.monitoringIngress";
/// EC2 allows 50 tags. We use up to 11, and one more if the user supplies an Elastic IP.
const MOST_TAGS: usize = 39;
/// An estimate of the bytes in the bundle for one secret's ARN and version.
const SECRET_BYTES: usize = 100;

pub fn read(
    document: &mut Document,
    mut header: Header,
    broker: Broker,
    bundle: Bundle,
    spec: Ec2Spec,
    mut tags: Tags,
) -> Arc<dyn Resource> {
    let Ec2Spec {
        instance_type,
        image_id,
        subnet_id,
        instance_profile,
        elastic_ip,
        elastic_ip_allocation_id,
        root_volume_size,
        monitoring_ingress,
        ingress,
        data_volume,
    } = spec;
    if elastic_ip == Some(false) && elastic_ip_allocation_id.is_some() {
        document.problem("spec.ec2.elasticIP", "is false, beside an elasticIPAllocationID", "Keep one of them.");
    }
    let machine = Machine {
        instance_type: word(document, "spec.ec2.instanceType", instance_type, ".-", 64),
        image: image_id.map(|image| id(document, "spec.ec2.imageID", Some(image), "ami-")),
        subnet: id(document, "spec.ec2.subnetID", subnet_id, "subnet-"),
        profile: word(document, "spec.ec2.instanceProfile", instance_profile, "+=,.@_:/-", 2048),
        elastic_ip,
        allocation: elastic_ip_allocation_id
            .map(|value| id(document, "spec.ec2.elasticIPAllocationID", Some(value), "eipalloc-")),
        root_size: root_volume_size,
        sources: sources(document, "spec.ec2.ingress", ingress),
        monitoring_sources: sources(document, MONITORING, monitoring_ingress),
        volume: data_volume.map(|DataVolumeSpec { size, retain }| {
            document.require("spec.ec2.dataVolume.size", size.is_some());
            DataVolume { size: size.unwrap_or(1), retain: retain.unwrap_or(true) }
        }),
    };
    header.notices.extend(notices(&broker, &machine));
    if broker.monitoring_ports().next().is_none() && !machine.monitoring_sources.is_empty() {
        document.problem(
            MONITORING,
            "has no use with neither metrics nor a dashboard",
            "Add spec.metrics.port, or remove it.",
        );
    }
    ownership::check_declared(&tags, MOST_TAGS - usize::from(machine.allocation.is_some()), document);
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

/// Returns the MiB of memory of the smallest instance types. Every other type has at least a GiB.
pub fn small_memory(spec: &Ec2Spec) -> Option<u32> {
    spec.instance_type.as_ref()?.ends_with(".nano").then_some(512)
}

fn notices(broker: &Broker, machine: &Machine) -> impl Iterator<Item = String> {
    let takes_ipv6 = broker.takes_ipv6();
    let ipv6 = |sources: &BTreeSet<String>| sources.iter().find(|source| source.contains(':')).cloned();
    let is_unwatched = broker.monitoring_ports().next().is_some() && machine.monitoring_sources.is_empty();
    let notices = [
        ipv6(&machine.sources)
            .filter(|_| !takes_ipv6)
            .map(|range| format!("spec.ec2.ingress: {range} lets nobody in, since no listener has ipv6: true.")),
        ipv6(&machine.monitoring_sources)
            .map(|range| format!("{MONITORING}: {range} lets nobody in, since those ports take only IPv4.")),
        takes_ipv6.then(|| {
            "spec.listeners: The IPv6 address is the instance's own, and changes with each rollout.".to_owned()
        }),
        is_unwatched.then(|| format!("{MONITORING}: It is empty, so nobody can reach the metrics or the dashboard.")),
    ];
    notices.into_iter().flatten()
}

fn sources(document: &mut Document, field: &str, specs: Option<Vec<IngressSpec>>) -> BTreeSet<String> {
    let specs = limited(document, field, specs).into_iter().enumerate();
    specs.map(|(index, rule)| source(document, &format!("{field}[{index}]"), rule)).collect()
}

fn largest_part(broker: &Broker) -> &'static str {
    let text = |content: &Content| content.text().map_or(SECRET_BYTES, str::len);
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

/// Returns a CIDR range as EC2 spells it. Host bits are refused, since dropping them would admit more than was written.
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
