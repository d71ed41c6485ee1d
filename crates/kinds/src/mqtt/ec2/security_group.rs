//! The steps for the security group and its rules.

use std::collections::BTreeSet;
use std::net::IpAddr;

use brokerkeeper_core::plan::{Chain, Change, Effect, Impact, Step};
use brokerkeeper_core::text::digest;

use super::calls::Call;
use super::inventory::Rule;
use super::planner::Planner;
use super::tag;
use super::tags::Part;

impl Planner<'_> {
    fn wanted_rules(&self) -> BTreeSet<Rule> {
        let rule = |source: &String, port: &u16| Rule {
            source: source.clone(),
            protocol: "tcp".to_owned(),
            ports: (Some((*port).into()), Some((*port).into())),
        };
        let (broker, machine) = (&self.broker.broker, &self.broker.machine);
        let clients = machine.sources.iter().flat_map(|source| {
            let open =
                broker.listeners.iter().filter(move |(_, listener)| listener.is_exposed.value || !is_public(source));
            open.map(move |(port, _)| rule(source, port))
        });
        let watchers = machine.monitoring_sources.iter();
        clients
            .chain(watchers.flat_map(|source| broker.monitoring_ports().map(move |(_, port)| rule(source, &port))))
            .collect()
    }

    /// Plans the group, adding rules before removing any. A removed listener's port stays open until after the rollout.
    pub fn security_group(&mut self) {
        let (group, wanted) = (self.seen.group(), self.wanted_rules());
        if group.is_none() {
            self.create_group();
            // Pruning finds a broker by its group, and would miss an Elastic IP that was allocated before the group.
            self.allocation.join(&self.groundwork);
        }
        if self.broker.machine.sources.is_empty() {
            self.plan.notices.push("spec.ec2.ingress: It is empty, so no client can reach the broker.".to_owned());
        }
        self.note_closed_ports();
        let missing: Vec<Rule> =
            wanted.into_iter().filter(|rule| group.is_none_or(|group| !group.rules.contains(rule))).collect();
        if !missing.is_empty() {
            let changes = missing.iter().map(|rule| Change::setting("spec.ec2.ingress", describe(rule))).collect();
            let key = self.location.key("group");
            let allow = Step::new("Allow ingress", "AuthorizeSecurityGroupIngress", Impact::None, key, changes);
            self.ingress.join(&self.groundwork);
            let call = group.map(|group| Call::Allow { group: group.id.clone(), rules: missing });
            self.plan.push(&mut self.ingress, allow.sending(call));
        }
        self.revoke(false, self.ingress.clone());
    }

    fn note_closed_ports(&mut self) {
        let Some(range) = self.broker.machine.sources.iter().find(|source| is_public(source)) else { return };
        for (port, _) in self.broker.broker.listeners.iter().filter(|(_, one)| one.is_exposed.is_by_default(false)) {
            let opens_it = |rule: &Rule| rule.source == *range && rule.ports.0 == Some((*port).into());
            self.plan.notices.push(match self.seen.group().is_some_and(|group| group.rules.iter().any(opens_it)) {
                true => format!(
                    "WARNING: spec.listeners: Port {port} has no TLS, and is open to {range}. Approve the step that closes it, or write `exposed: true`. Clients in the VPC will need a private range in ingress."
                ),
                false => format!(
                    "spec.listeners: Port {port} has no TLS, so it is not opened to public ranges such as {range}. `exposed: true` opens it."
                ),
            });
        }
    }

    pub fn close_old_ports(&mut self) {
        let mut after = self.rollout.clone();
        after.join(&self.ingress);
        self.revoke(true, after);
    }

    fn create_group(&mut self) {
        let id = &self.broker.header.id;
        let name = format!("brokerkeeper-{:.200}-{}", id.name, digest(format!("{} {}", self.context.owner, id.path())));
        let settled = Some(self.seen.settled_launch()).filter(|number| *number > 0);
        let tags = self.tags_with(
            Part::Group,
            [
                (tag::SUBNET, Some(self.broker.machine.subnet.clone())),
                (tag::CREATED, Some(self.context.now.as_second().to_string())),
                (tag::LAUNCH, settled.map(|number| number.to_string())),
            ],
        );
        let shown = Change::setting("name", name.as_str());
        let create = self.location.step("Create the security group", "CreateSecurityGroup", Impact::None, (), shown);
        self.prepare(create.creating().sending(Some(Call::CreateGroup { name, vpc: self.site.vpc.clone(), tags })));
    }

    fn revoke(&mut self, of_declared_sources: bool, mut after: Chain) {
        let (Some(group), wanted) = (self.seen.group(), self.wanted_rules()) else { return };
        let rules: Vec<Rule> = group
            .rules
            .difference(&wanted)
            .filter(|rule| self.broker.machine.sources.contains(&rule.source) == of_declared_sources)
            .cloned()
            .collect();
        if !rules.is_empty() {
            let changes = rules.iter().map(|rule| Change::removing("spec.ec2.ingress", describe(rule))).collect();
            let revoke =
                Step::new("Remove ingress", "RevokeSecurityGroupIngress", Impact::Disconnect, &group.id, changes);
            let is_closed_by_default = |rule: &Rule| {
                let listener = rule.ports.0.and_then(|port| self.broker.broker.listeners.get(&port.try_into().ok()?));
                of_declared_sources && listener.is_some_and(|listener| listener.is_exposed.is_by_default(false))
            };
            let revoke = if rules.iter().any(is_closed_by_default) { revoke.needing_consent() } else { revoke };
            let call = Call::Revoke { group: group.id.clone(), rules };
            self.plan.push(&mut after, revoke.with(Effect::CUTS_OFF_CLIENTS).sending(Some(call)));
        }
    }
}

/// A source is public unless it is a security group, or a range within those set aside for private networks.
fn is_public(source: &str) -> bool {
    let Some((address, length)) = source.split_once('/') else { return false };
    let shortest_private = match address.parse() {
        Ok(IpAddr::V4(address)) => match address.octets() {
            [10 | 127, ..] => 8,
            [100, 64..128, ..] => 10,
            [172, 16..32, ..] => 12,
            [192, 168, ..] => 16,
            _ => return true,
        },
        Ok(IpAddr::V6(address)) if address.is_unique_local() => 7,
        _ => return true,
    };
    length.parse::<u8>().is_ok_and(|length| length < shortest_private)
}

fn describe(rule: &Rule) -> String {
    match rule.ports {
        (Some(first), Some(last)) if first == last => format!("{} to {} port {first}", rule.source, rule.protocol),
        (Some(first), Some(last)) => format!("{} to {} ports {first}-{last}", rule.source, rule.protocol),
        _ => format!("{} to every port", rule.source),
    }
}
