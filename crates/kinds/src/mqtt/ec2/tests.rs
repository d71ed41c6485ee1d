//! An account that takes the planner's calls as EC2 would, so that a test can follow a broker from plan to plan.

mod gates;
mod parts;
mod reloads;
mod rollout;

use std::any::Any;
use std::sync::Arc;

use brokerkeeper_core::plan::Plan;

use super::calls::Call;
use super::inventory::{Address, Attachment, Group, Instance, Rule, Volume};
use super::observation::{LastGood, Observation, Site, Stored};
use super::user_data::Payload;
use super::*;
use crate::mqtt::tests::report;
use crate::planning::*;

const ADDRESS: &str = "10.0.0.7";
const VOLUME: Edit = ("ec2: {", "+dataVolume: {size: 10}");
const ELASTIC_IP: Edit = ("ec2: {", "+elasticIP: true");
const NAMED_IP: Edit = ("ec2: {", "+elasticIPAllocationID: eipalloc-own");
const UPGRADE: Edit = ("2.0.20", "2.0.21");
const PASSWORD: &str = "brokerkeeper/us/default/edge/users/app";

fn edge(annotations: &str, edits: &[Edit]) -> String {
    let spec = "engine: mosquitto, version: 2.0.20, users: [{name: app}], listeners: [{port: 1883}],
        ec2: {instanceType: t3.small, subnetID: subnet-a, instanceProfile: p, ingress: [{cidr: 10.0.0.0/8}]}";
    manifest("MqttBroker", "edge", annotations, &edited(spec, edits))
}

fn address(id: &str, tags: Tags) -> Address {
    Address { id: id.into(), ip: "203.0.113.7".into(), instance: None, association: None, tags }
}

struct Account {
    seen: Observation,
    run: Run,
    /// The packed documents, by the id of their instance or the name of their secret.
    packed: std::collections::BTreeMap<String, String>,
    /// A new instance reports this at once.
    report: &'static str,
    /// An instance reports on a reload at once, that it did not take these fields. With `None` it says nothing.
    refused: Option<&'static [&'static str]>,
    /// The first step of each plan that has been followed.
    story: Vec<(String, Plan)>,
}

impl Account {
    fn empty() -> Self {
        let site = Site {
            vpc: "vpc-1".into(),
            zone: "a".into(),
            image: "ami-1".into(),
            root_device: "/dev/xvda".into(),
            root_size: 14,
        };
        let seen = Observation { site: Some(Ok(Arc::new(site))), is_detailed: true, ..Observation::default() };
        Self {
            seen,
            run: Run::sync(),
            packed: Default::default(),
            report: "healthy",
            refused: Some(&[]),
            story: Vec::new(),
        }
    }

    fn serving(annotations: &str, edits: &[Edit]) -> Self {
        let named_address = edits.contains(&NAMED_IP).then(|| address("eipalloc-own", Tags::new()));
        Self {
            story: Vec::new(),
            ..Self::empty().with(|seen| seen.named_address = named_address).synced(annotations, edits)
        }
    }

    fn with(mut self, event: impl FnOnce(&mut Observation)) -> Self {
        event(&mut self.seen);
        self
    }

    fn in_run(self, run: Run) -> Self {
        Self { run, ..self }
    }

    fn reporting(self, report: &'static str) -> Self {
        Self { report, ..self }
    }

    fn in_state(self, at: usize, state: &str) -> Self {
        self.with(|seen| seen.holdings.instances[at].state = state.into())
    }

    /// Ends the first instance, as AWS does when its host fails.
    fn lost(mut self) -> Self {
        self.take(&Call::Terminate { id: "i-1".into() });
        self
    }

    /// Reads the documents as the driver does, and plans.
    fn plan(&mut self, annotations: &str, edits: &[Edit]) -> Plan {
        let (seen, packed) = (&mut self.seen, &self.packed);
        let document = |key: &String| user_data::unpack(packed.get(key)?);
        self.run.plan(&edge(annotations, edits), |broker, context| {
            seen.last_good = None;
            let copy = seen.last_good_secret(broker, "us").and_then(|name| Some((name.clone(), document(name)?)));
            seen.last_good = copy.as_ref().and_then(|(name, copy)| LastGood::read(name, copy));
            seen.serving_document =
                seen.serving().and_then(|instance| document(&instance.id)).or(copy.map(|(_, copy)| copy));
            seen.serving_inputs = seen.serving_document.as_ref().and_then(user_data::inputs_in);
            for revision in Vec::from_iter(seen.serving_revisions().into_iter().map(str::to_owned)) {
                let name = broker.credentials_name("us", &revision);
                let stored = seen.own_secrets.get(&name).and_then(Stored::pin).map(|_| &packed[&name]);
                seen.credentials.remove(&revision);
                seen.credentials
                    .extend(stored.map(|stored| (revision, user_data::unpack_credentials(stored).unwrap())));
            }
            let due = Vec::from_iter(seen.reloading(broker, "us").into_iter().map(|(one, id)| (one.id.clone(), id)));
            for (instance, id) in due.into_iter().filter(|_| self.refused.is_some()) {
                let report = report(&id.to_string(), self.refused.unwrap_or_default());
                seen.consoles.entry(instance).or_default().push_str(&report);
            }
            plan(broker, seen, context)
        })
    }

    fn synced(self, annotations: &str, edits: &[Edit]) -> Self {
        self.until("", annotations, edits)
    }

    /// Takes the steps that nothing holds, and stops before one whose title is `title`.
    fn until(mut self, title: &str, annotations: &str, edits: &[Edit]) -> Self {
        for number in 1..40 {
            let mut plan = self.plan(annotations, edits);
            let next = plan
                .steps
                .first()
                .filter(|step| step.holds.is_empty() && step.title != title && plan.refusals.is_empty());
            let Some(action) = next.map(|step| step.delivery.action.clone().unwrap()) else {
                assert!(title.is_empty() || plan.steps[0].title == title);
                self.story.push(("at the end".into(), plan));
                return self;
            };
            self.take((&*action as &dyn Any).downcast_ref().unwrap());
            let taken_at = self.seen.holdings.took_address_at("eipalloc-own");
            self.seen.last_address_holder = taken_at.map(|at| (at, ("us".into(), "default/edge".into())));
            plan.steps.truncate(if number == 1 { usize::MAX } else { 1 });
            self.story.push((format!("plan {number}"), plan));
        }
        panic!("It does not end.");
    }

    fn take(&mut self, call: &Call) {
        let Observation { holdings, own_secrets, named_address, consoles, .. } = &mut self.seen;
        let inventory::Holdings { groups, instances, addresses, volumes } = holdings;
        let stored = |name: &str, tags: &Tags| Stored {
            arn: format!("arn:secret:{name}-a"),
            version: Some("v1".into()),
            is_deleted: false,
            tags: tags.clone(),
        };
        let mut set_state = |id: &str, state: &str| {
            instances.iter_mut().filter(|one| one.id == id).for_each(|one| one.state = state.into())
        };
        match call {
            Call::GeneratePassword { name, tags } => _ = own_secrets.insert(name.clone(), stored(name, tags)),
            Call::StoreBundle { name, packed, tags } => {
                own_secrets.insert(name.clone(), stored(name, tags));
                self.packed.insert(name.clone(), packed.clone());
            }
            Call::StoreCredentials { name, id, packed, tags } => {
                own_secrets.insert(name.clone(), Stored { version: Some(id.clone()), ..stored(name, tags) });
                self.packed.insert(name.clone(), packed.clone());
            }
            Call::UpdateCredentials { arn, id, packed } => {
                let (name, secret) = own_secrets.iter_mut().find(|(_, one)| one.arn == *arn).unwrap();
                secret.version = Some(id.clone());
                self.packed.insert(name.clone(), packed.clone());
            }
            Call::RestoreSecret { arn } | Call::DeleteSecret { arn } | Call::TagSecret { arn, .. } => {
                let secret = own_secrets.values_mut().find(|one| one.arn == *arn).unwrap();
                secret.is_deleted = matches!(call, Call::DeleteSecret { .. });
                secret.tags.extend(if let Call::TagSecret { tags, .. } = call { tags.clone() } else { Tags::new() });
            }
            Call::PurgeSecret { arn } => own_secrets.retain(|_, one| one.arn != *arn),
            Call::CreateGroup { tags, .. } => groups.push(Group {
                id: "sg-1".into(),
                arn: "arn:sg-1".into(),
                tags: tags.clone(),
                rules: BTreeSet::new(),
            }),
            Call::Allow { rules, .. } => groups[0].rules.extend(rules.clone()),
            Call::Revoke { rules, .. } => groups[0].rules.retain(|rule| !rules.contains(rule)),
            Call::DeleteGroup { .. } => groups.clear(),
            Call::AllocateAddress { tags } => addresses.push(address("eipalloc-1", tags.clone())),
            Call::AssociateAddress { id, instance } => {
                let address = addresses.iter_mut().chain(named_address).find(|one| one.id == *id).unwrap();
                (address.instance, address.association) =
                    (Some(instance.clone()), Some(format!("eipassoc-{instance}")));
            }
            Call::DisassociateAddress { .. } => (addresses[0].instance, addresses[0].association) = (None, None),
            Call::ReleaseAddress { id } => addresses.retain(|one| one.id != *id),
            Call::AssignAddress { interface, .. } => {
                let holds = |one: &Instance| (one.interface.as_ref() == Some(interface)).then(|| ADDRESS.to_owned());
                instances.iter_mut().for_each(|one| one.secondary_addresses = Vec::from_iter(holds(one)));
            }
            Call::CreateVolume { zone, size, tags, .. } => {
                volumes.push(Volume {
                    id: "vol-1".into(),
                    state: "available".into(),
                    size: *size,
                    zone: zone.clone(),
                    attachment: None,
                    tags: tags.clone(),
                });
            }
            Call::GrowVolume { size, .. } => volumes[0].size = *size,
            Call::Attach { instance, .. } => {
                let attachment = Attachment { instance: instance.clone(), state: "attached".into(), since: at(1) };
                (volumes[0].state, volumes[0].attachment) = ("in-use".into(), Some(attachment));
            }
            Call::Detach { .. } => (volumes[0].state, volumes[0].attachment) = ("available".into(), None),
            Call::DeleteVolume { .. } => volumes.clear(),
            Call::Launch(new) => {
                let number = instances.len() + 1;
                let packed = match user_data::payload_of(&new.user_data).unwrap() {
                    Payload::Inline(packed) => packed,
                    Payload::Secret(name) => self.packed[&name].clone(),
                };
                self.packed.insert(format!("i-{number}"), packed);
                consoles.insert(format!("i-{number}"), format!("Booting.\nbrokerkeeper-status: {}\n", self.report));
                instances.push(Instance {
                    id: format!("i-{number}"),
                    state: "running".into(),
                    state_reason: None,
                    tags: new.tags.clone(),
                    instance_type: new.instance_type.clone(),
                    image: new.image.clone(),
                    groups: vec![new.group.clone()],
                    launched: at(self.run.now),
                    interface: Some(format!("eni-{number}")),
                    secondary_addresses: Vec::new(),
                    ipv6_address: new.has_ipv6.then(|| "fd00::1".into()),
                });
            }
            Call::Start { id } => set_state(id, "running"),
            Call::Stop { id } => set_state(id, "stopped"),
            Call::Terminate { id } => {
                set_state(id, "terminated");
                for address in addresses.iter_mut().chain(named_address).filter(|one| one.instance.as_ref() == Some(id))
                {
                    (address.instance, address.association) = (None, None);
                }
                for volume in
                    volumes.iter_mut().filter(|one| one.attachment.as_ref().is_some_and(|to| to.instance == *id))
                {
                    (volume.state, volume.attachment) = ("available".into(), None);
                }
            }
            Call::Tag { id, .. } | Call::Untag { id, .. } => {
                let mut all = (groups.iter_mut().map(|one| (&one.id, &mut one.tags)))
                    .chain(instances.iter_mut().map(|one| (&one.id, &mut one.tags)))
                    .chain(addresses.iter_mut().map(|one| (&one.id, &mut one.tags)))
                    .chain(volumes.iter_mut().map(|one| (&one.id, &mut one.tags)));
                match (call, all.find(|one| one.0 == id).unwrap().1) {
                    (Call::Tag { tags, .. }, has) => has.extend(tags.clone()),
                    (Call::Untag { keys, .. }, has) => has.retain(|key, _| !keys.contains(key)),
                    _ => unreachable!(),
                }
            }
        }
    }

    fn titles(&self) -> Vec<&str> {
        self.story.iter().filter_map(|(_, plan)| Some(plan.steps.first()?.title.as_str())).collect()
    }
}
