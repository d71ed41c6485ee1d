//! EC2, over its query protocol. Reads lag writes by the configured time.

mod addresses;
mod groups;
mod instances;
mod interfaces;
mod machines;
mod network;
mod tags;
mod volumes;

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use serde_json::{Value, json};

pub use instances::{LATEST_IMAGE_PREFIX, latest_image};
pub use machines::Machines;
pub use network::{Network, Subnet};

use crate::Item;
use crate::wire::{Answer, Protocol, Refusal, Request};
use crate::world::{Call, Region, Route, after};

#[derive(Clone, Default)]
pub struct Ec2 {
    groups: BTreeMap<String, groups::Group>,
    instances: BTreeMap<String, instances::Instance>,
    addresses: BTreeMap<String, addresses::Address>,
    volumes: BTreeMap<String, volumes::Volume>,
    tags: BTreeMap<String, BTreeMap<String, String>>,
    /// Each client token's request, and the id of what it made.
    tokens: BTreeMap<String, (Vec<(String, String)>, String)>,
}

#[derive(Default)]
pub struct LaggingEc2 {
    current: Ec2,
    /// The state before each recent write, and until when reads show it.
    earlier: VecDeque<(Timestamp, Ec2)>,
}

impl LaggingEc2 {
    pub fn settle(&mut self, now: Timestamp) {
        self.earlier.retain(|(until, _)| *until > now);
        self.current.settle_instances(now);
        self.current.settle_volumes(now);
    }

    /// False if it has no such instance.
    pub fn power_off(&mut self, id: &str, last_words: &str) -> bool {
        let Some(instance) = self.current.instances.get_mut(id) else { return false };
        (instance.phase, instance.last_words) =
            (Phase { name: "stopped", next: None }, format!("\r\n{last_words}\r\n"));
        true
    }

    pub fn inventory(&self) -> Vec<Item> {
        let Ec2 { groups, instances, addresses, volumes, tags, tokens: _ } = &self.current;
        (groups.iter().map(|(id, group)| group.item(id)))
            .chain(instances.iter().map(|(id, instance)| instance.item(id)))
            .chain(addresses.iter().map(|(id, address)| address.item(id)))
            .chain(volumes.iter().map(|(id, volume)| volume.item(id)))
            .map(|item| Item { tags: tags.get(&item.id).cloned().unwrap_or_default(), ..item })
            .collect()
    }
}

/// A state, and the one that follows it by itself.
#[derive(Clone)]
struct Phase {
    name: &'static str,
    next: Option<(Timestamp, &'static str)>,
}

impl Phase {
    fn passing(name: &'static str, next: &'static str, call: &Call) -> Self {
        Self { name, next: Some((call.operation_end(), next)) }
    }

    /// True when it has just moved on.
    fn settle(&mut self, now: Timestamp) -> bool {
        self.next.take_if(|(at, _)| *at <= now).map(|(_, next)| self.name = next).is_some()
    }
}

enum Handler {
    Read(fn(&Ec2, &mut Call) -> Answer),
    Write(fn(&mut Ec2, &mut Call) -> Answer),
    /// What an instance prints depends on the secrets that it reads.
    Console,
    /// The interfaces belong to MSK's brokers.
    OfBrokers(fn(&mut Region, &mut Call) -> Answer),
}

fn handler(action: &str) -> Option<Handler> {
    use Handler::{Read, Write};
    Some(match action {
        "DescribeSubnets" => Read(network::describe_subnets),
        "DescribeRouteTables" => Read(network::describe_route_tables),
        "DescribeSecurityGroups" => Read(groups::describe),
        "CreateSecurityGroup" => Write(groups::create),
        "AuthorizeSecurityGroupIngress" => Write(groups::authorize),
        "RevokeSecurityGroupIngress" => Write(groups::revoke),
        "DeleteSecurityGroup" => Write(groups::delete),
        "DescribeInstanceTypes" => Read(instances::describe_types),
        "DescribeImages" => Read(instances::describe_images),
        "DescribeInstances" => Read(instances::describe),
        "DescribeInstanceAttribute" => Read(instances::describe_user_data),
        "GetConsoleOutput" => Handler::Console,
        "DescribeNetworkInterfaces" => Handler::OfBrokers(interfaces::describe),
        "ModifyNetworkInterfaceAttribute" => Handler::OfBrokers(interfaces::modify),
        "RunInstances" => Write(instances::run),
        "StartInstances" => Write(instances::start),
        "StopInstances" => Write(instances::stop),
        "TerminateInstances" => Write(instances::terminate),
        "DescribeAddresses" => Read(addresses::describe),
        "AllocateAddress" => Write(addresses::allocate),
        "AssociateAddress" => Write(addresses::associate),
        "DisassociateAddress" => Write(addresses::disassociate),
        "ReleaseAddress" => Write(addresses::release),
        "AssignPrivateIpAddresses" => Write(addresses::assign_private),
        "DescribeVolumes" => Read(volumes::describe),
        "CreateVolume" => Write(volumes::create),
        "ModifyVolume" => Write(volumes::modify),
        "AttachVolume" => Write(volumes::attach),
        "DetachVolume" => Write(volumes::detach),
        "DeleteVolume" => Write(volumes::delete),
        "CreateTags" => Write(tags::create),
        "DeleteTags" => Write(tags::delete),
        _ => return None,
    })
}

pub fn route(request: &Request) -> Option<Route> {
    let action = request.parameter("Action").filter(|action| handler(action).is_some())?;
    let names =
        ["VolumeId", "InstanceId", "InstanceId.1", "ResourceId.1", "GroupId", "AllocationId", "NetworkInterfaceId"];
    let resource = names.iter().find_map(|name| request.parameter(name)).unwrap_or_default().to_owned();
    Some(Route { action: action.to_owned(), resource, protocol: Protocol::Ec2, handler: dispatch })
}

fn dispatch(region: &mut Region, call: &mut Call) -> Answer {
    let LaggingEc2 { current, earlier } = &mut region.ec2;
    match handler(required(call.request, "Action")?) {
        Some(Handler::Console) => {
            instances::console(earlier.front().map_or(current, |(_, state)| state), &region.secrets, call)
        }
        Some(Handler::OfBrokers(handler)) => handler(region, call),
        Some(Handler::Read(read)) => read(earlier.front().map_or(current, |(_, state)| state), call),
        Some(Handler::Write(write)) => {
            if !call.timing.read_lag.is_zero() {
                earlier.push_back((after(call.now, call.timing.read_lag), current.clone()));
            }
            write(current, call)
        }
        None => Err(error("InvalidAction", "The action is not valid.")),
    }
}

fn error(code: &'static str, message: impl Into<String>) -> Refusal {
    Refusal::new(400, code, message)
}

fn check(holds: bool, code: &'static str, message: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(error(code, message)) }
}

fn required<'a>(request: &'a Request, name: &str) -> Result<&'a str, Refusal> {
    request
        .parameter(name)
        .ok_or_else(|| error("MissingParameter", format!("The request must contain the parameter {name}.")))
}

/// The item that the parameter names.
fn named<'a, T>(
    items: &'a mut BTreeMap<String, T>,
    request: &Request,
    parameter: &str,
    code: &'static str,
) -> Result<&'a mut T, Refusal> {
    let id = required(request, parameter)?;
    items.get_mut(id).ok_or_else(|| error(code, format!("The ID '{id}' does not exist")))
}

fn done() -> Answer {
    Ok(json!({"return": true}))
}

/// The values of the filter of that name; none when the request has no such filter.
fn filter<'a>(request: &'a Request, name: &str) -> Vec<&'a str> {
    (1..)
        .map_while(|index| Some((index, request.parameter(&format!("Filter.{index}.Name"))?)))
        .find(|(_, filter_name)| *filter_name == name)
        .map_or(Vec::new(), |(index, _)| request.numbered(&format!("Filter.{index}.Value")))
}

impl Ec2 {
    /// What an earlier request with this client token made. It is given even if that has since been terminated.
    fn repeated(&self, request: &Request) -> Result<Option<String>, Refusal> {
        let Some(token) = request.parameter("ClientToken") else { return Ok(None) };
        check(
            token.len() <= 64 && token.is_ascii(),
            "InvalidParameterValue",
            "A client token has at most 64 ASCII characters.",
        )?;
        let Some((parameters, id)) = self.tokens.get(token) else { return Ok(None) };
        check(
            *parameters == request.parameters,
            "IdempotentParameterMismatch",
            "The client token was used with other parameters.",
        )?;
        Ok(Some(id.clone()))
    }

    fn remember(&mut self, request: &Request, id: &str) {
        self.tokens.extend(
            request
                .parameter("ClientToken")
                .map(|token| (token.to_owned(), (request.parameters.clone(), id.to_owned()))),
        );
    }

    /// A page is cut before it is filtered, so it can be empty and still have a next token.
    fn page<T>(
        &self,
        request: &Request,
        field: &str,
        items: &BTreeMap<String, T>,
        render: impl Fn(&str, &T) -> Value,
    ) -> Answer {
        let size = request.parameter("MaxResults").and_then(|size| size.parse().ok()).unwrap_or(usize::MAX);
        let mut rest =
            items.iter().skip_while(|(id, _)| request.parameter("NextToken").is_some_and(|token| id.as_str() <= token));
        let page: Vec<_> = rest.by_ref().take(size).collect();
        let keys = filter(request, "tag-key");
        let allocations = filter(request, "allocation-id");
        let matching = page
            .iter()
            .filter(|(id, _)| allocations.is_empty() || allocations.contains(&id.as_str()))
            .filter(|(id, _)| keys.iter().all(|key| self.tags.get(*id).is_some_and(|tags| tags.contains_key(*key))));
        let shown: Vec<Value> = matching.map(|(id, item)| render(id, item)).collect();
        Ok(json!({field: shown, "nextToken": rest.next().and(page.last()).map(|(id, _)| id)}))
    }
}
