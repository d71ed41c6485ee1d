//! Instances, their types and their images.

use std::io::Read;
use std::net::Ipv4Addr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Ec2, Phase, check, error, named, required};
use crate::Item;
use crate::secrets::Secrets;
use crate::wire::{Answer, Refusal};
use crate::world::{Call, after};

pub const NOT_FOUND: &str = "InvalidInstanceID.NotFound";
pub const LATEST_IMAGE_PREFIX: &str = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-";

#[derive(Clone)]
pub struct Instance {
    pub(super) phase: Phase,
    image: String,
    kind: String,
    subnet: String,
    pub zone: String,
    pub group: String,
    pub user_data: Vec<u8>,
    pub address: Ipv4Addr,
    pub secondary_addresses: Vec<Ipv4Addr>,
    has_ipv6: bool,
    launched: Timestamp,
    terminated: Option<Timestamp>,
    /// What an instance that does not really boot says went wrong.
    pub failure: Option<String>,
    /// What it wrote to its console as it shut itself down.
    pub last_words: String,
}

impl Instance {
    pub fn item(&self, id: &str) -> Item {
        let details = json!({"type": self.kind, "addresses": self.secondary_addresses, "failure": self.failure});
        Item::new("instance", id, self.phase.name, details)
    }
}

/// An image's id tells its architecture.
pub fn latest_image(architecture: &str) -> String {
    format!("ami-0{}00000000000001", if architecture == "arm64" { "aa" } else { "86" })
}

fn architecture_of_image(id: &str) -> &'static str {
    if id.starts_with("ami-0aa") { "arm64" } else { "x86_64" }
}

/// Graviton families have a `g` after the generation.
fn architecture_of_type(name: &str) -> Result<&'static str, Refusal> {
    const SIZES: [&str; 6] = ["nano", "micro", "small", "medium", "large", "metal"];
    let family = name
        .split_once('.')
        .filter(|(_, size)| SIZES.contains(size) || size.ends_with("xlarge"))
        .map(|(family, _)| family);
    let (_, features) = family
        .and_then(|family| family.split_once(|c: char| c.is_ascii_digit()))
        .ok_or_else(|| error("InvalidInstanceType", format!("The instance type {name} does not exist.")))?;
    Ok(if features.starts_with('g') { "arm64" } else { "x86_64" })
}

pub fn interface_of(instance: &str) -> String {
    instance.replacen("i-", "eni-", 1)
}

impl Ec2 {
    /// A terminated instance lets go of everything, and stays listed for an hour.
    pub(super) fn settle_instances(&mut self, now: Timestamp) {
        for (id, instance) in &mut self.instances {
            if instance.phase.settle(now) && instance.phase.name == "terminated" {
                (instance.terminated, instance.secondary_addresses) = (Some(now), Vec::new());
                self.addresses
                    .values_mut()
                    .for_each(|address| drop(address.association.take_if(|(_, holder)| holder == id)));
                self.volumes
                    .values_mut()
                    .for_each(|volume| drop(volume.attachment.take_if(|attachment| attachment.instance == *id)));
            }
        }
        self.instances
            .retain(|_, instance| instance.terminated.is_none_or(|at| now < after(at, Duration::from_hours(1))));
    }

    fn instance_info(&self, id: &str, instance: &Instance) -> Value {
        let secondary =
            instance.secondary_addresses.iter().map(|address| json!({"privateIpAddress": address, "primary": false}));
        let addresses: Value =
            [json!({"privateIpAddress": instance.address, "primary": true})].into_iter().chain(secondary).collect();
        let interface = json!({
            "networkInterfaceId": interface_of(id),
            "attachment": {"deviceIndex": 0},
            "privateIpAddressesSet": addresses,
            "ipv6AddressesSet": instance.has_ipv6.then(|| json!([{"ipv6Address": format!("2001:db8::{:x}", instance.address.to_bits() & 0xffff)}])),
        });
        let exists = instance.terminated.is_none();
        json!({
            "instanceId": id,
            "instanceState": {"name": instance.phase.name},
            "imageId": instance.image,
            "instanceType": instance.kind,
            "launchTime": instance.launched,
            "placement": {"availabilityZone": instance.zone},
            "subnetId": exists.then_some(&instance.subnet),
            "privateIpAddress": exists.then_some(instance.address),
            "groupSet": exists.then(|| json!([{"groupId": instance.group}])),
            "networkInterfaceSet": exists.then(|| json!([interface])),
            "tagSet": self.tag_set(id),
        })
    }
}

pub fn describe_types(_: &Ec2, call: &mut Call) -> Answer {
    let name = required(call.request, "InstanceType.1")?;
    let hypervisor = if name.starts_with("t2.") { "xen" } else { "nitro" };
    Ok(json!({
        "instanceTypeSet": [{
            "instanceType": name,
            "hypervisor": hypervisor,
            "processorInfo": {"supportedArchitectures": [architecture_of_type(name)?]},
        }],
    }))
}

pub fn describe_images(_: &Ec2, call: &mut Call) -> Answer {
    let id = required(call.request, "ImageId.1")?;
    check(!call.network.removed.contains(id), "InvalidAMIID.NotFound", "The image does not exist")?;
    // Any other image is taken to suit whatever it is used for.
    let architecture =
        ["ami-0aa", "ami-086"].iter().any(|prefix| id.starts_with(prefix)).then(|| architecture_of_image(id));
    Ok(json!({"imagesSet": [{"imageId": id, "architecture": architecture, "rootDeviceName": "/dev/xvda"}]}))
}

pub fn describe(ec2: &Ec2, call: &mut Call) -> Answer {
    ec2.page(
        call.request,
        "reservationSet",
        &ec2.instances,
        |id, instance| json!({"instancesSet": [ec2.instance_info(id, instance)]}),
    )
}

fn asked_for<'a>(ec2: &'a Ec2, call: &Call) -> Result<(&'a String, &'a Instance), Refusal> {
    ec2.instances
        .get_key_value(required(call.request, "InstanceId")?)
        .ok_or_else(|| error(NOT_FOUND, "The instance does not exist"))
}

pub fn describe_user_data(ec2: &Ec2, call: &mut Call) -> Answer {
    let (id, instance) = asked_for(ec2, call)?;
    Ok(json!({"instanceId": id, "userData": {"value": BASE64_STANDARD.encode(&instance.user_data)}}))
}

/// An instance that is not really booted takes every version of the secret that its user data names as its credentials.
fn report_on_credentials(instance: &Instance, secrets: &Secrets) -> Option<String> {
    let script = String::from_utf8(instance.script()).ok()?;
    let name = script.split_once(r#""credentialsIn":""#)?.1.split('"').next()?;
    let report = json!({"id": secrets.current_version(name)?, "failed": [], "reason": "", "dates": ""});
    Some(format!("brokerkeeper-credentials: {report}\r\n"))
}

impl Instance {
    /// Its user data, unzipped as cloud-init does it.
    pub fn script(&self) -> Vec<u8> {
        let mut unzipped = Vec::new();
        let is_zipped = flate2::read::GzDecoder::new(self.user_data.as_slice()).read_to_end(&mut unzipped).is_ok();
        if is_zipped { unzipped } else { self.user_data.clone() }
    }
}

pub fn console(ec2: &Ec2, secrets: &Secrets, call: &mut Call) -> Answer {
    let (id, instance) = asked_for(ec2, call)?;
    let output = match (call.machines, &instance.failure) {
        _ if instance.phase.name == "pending" => Vec::new(),
        (Some(machines), _) => machines.console(id),
        (None, Some(failure)) => {
            format!("Booting.\r\n| {failure}\r\nbrokerkeeper-status: failed while checking the broker: {failure}\r\n")
                .into_bytes()
        }
        (None, None) => {
            let report = report_on_credentials(instance, secrets).unwrap_or_default();
            format!("Booting.\r\n{report}brokerkeeper-status: healthy\r\nlogin: ").into_bytes()
        }
    };
    let last_words = if instance.phase.name == "stopped" { instance.last_words.as_str() } else { "" };
    Ok(json!({"instanceId": id, "output": BASE64_STANDARD.encode([output, last_words.into()].concat())}))
}

pub fn run(ec2: &mut Ec2, call: &mut Call) -> Answer {
    let id = match ec2.repeated(call.request)? {
        Some(id) => id,
        None => launch(ec2, call)?,
    };
    let gone = || json!({"instanceId": id, "instanceState": {"name": "terminated"}});
    Ok(json!({"instancesSet": [ec2.instances.get(&id).map_or_else(gone, |instance| ec2.instance_info(&id, instance))]}))
}

fn launch(ec2: &mut Ec2, call: &mut Call) -> Result<String, Refusal> {
    let request = call.request;
    let (image, kind) = (required(request, "ImageId")?, required(request, "InstanceType")?);
    let (subnet_id, group) =
        (required(request, "NetworkInterface.1.SubnetId")?, required(request, "NetworkInterface.1.SecurityGroupId.1")?);
    let is_known_image = image.starts_with("ami-0aa") || image.starts_with("ami-086");
    check(
        architecture_of_type(kind)? == architecture_of_image(image) || !is_known_image,
        "InvalidParameterValue",
        "The architectures of the image and the instance type differ.",
    )?;
    let subnet = call
        .network
        .look_up_subnets(&[subnet_id])
        .pop()
        .flatten()
        .ok_or_else(|| error("InvalidSubnetID.NotFound", "The subnet does not exist"))?;
    check(
        ec2.groups.get(group).is_some_and(|group| group.vpc == subnet.vpc),
        "InvalidGroup.NotFound",
        "The security group does not exist in the subnet's VPC",
    )?;
    let user_data = BASE64_STANDARD
        .decode(request.parameter("UserData").unwrap_or(""))
        .map_err(|_| error("InvalidUserData.Malformed", "User data is not base64."))?;
    check(user_data.len() <= 16_384, "InvalidParameterValue", "User data is limited to 16384 bytes")?;
    let id = ec2.new_id("i", call)?;
    ec2.remember(request, &id);
    let instance = Instance {
        phase: Phase::passing("pending", "running", call),
        image: image.to_owned(),
        kind: kind.to_owned(),
        subnet: subnet_id.to_owned(),
        zone: format!("{}{}", request.place.region, subnet.zone),
        group: group.to_owned(),
        user_data,
        address: call.ids.address(),
        secondary_addresses: Vec::new(),
        has_ipv6: request.parameter("NetworkInterface.1.Ipv6AddressCount") == Some("1"),
        launched: call.now,
        terminated: None,
        failure: call.injected_failure(),
        last_words: String::new(),
    };
    ec2.instances.insert(id.clone(), instance);
    Ok(id)
}

/// Asking for the state that it is in, or on its way to, is no error.
fn change_state(ec2: &mut Ec2, call: &Call, from: &[&str], passing: &'static str, to: &'static str) -> Answer {
    let instance = named(&mut ec2.instances, call.request, "InstanceId.1", NOT_FOUND)?;
    if ![passing, to].contains(&instance.phase.name) {
        check(
            from.contains(&instance.phase.name),
            "IncorrectInstanceState",
            "The instance is not in a state that allows this call.",
        )?;
        instance.phase = Phase::passing(passing, to, call);
    }
    Ok(json!({"instancesSet": [{"currentState": {"name": instance.phase.name}}]}))
}

pub fn start(ec2: &mut Ec2, call: &mut Call) -> Answer {
    change_state(ec2, call, &["stopped"], "pending", "running")
}

pub fn stop(ec2: &mut Ec2, call: &mut Call) -> Answer {
    change_state(ec2, call, &["running"], "stopping", "stopped")
}

pub fn terminate(ec2: &mut Ec2, call: &mut Call) -> Answer {
    change_state(ec2, call, &["pending", "running", "stopping", "stopped"], "shutting-down", "terminated")
}
