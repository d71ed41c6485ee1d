//! What a team's connector may be. It runs the team's own code, so its role and its security groups are the boundary.

use brokerkeeper_core::plan::Refusal;
use brokerkeeper_core::text::joined;

use super::observation::Observation;
use super::properties::OFFSETS_TOPIC;
use super::resource::Connector;
use super::target::Target;
use super::topics;
use crate::msk::cluster::ClientLogin;
use crate::msk::contents::record::Subject;
use crate::msk::contents::terms::Access;
use crate::msk::team::tenancy::Tenant;

pub fn check(wanted: &Connector, target: &Target, tenant: &Tenant, seen: &Observation) -> Result<(), Refusal> {
    let (terms, team) = (tenant.terms, tenant.name);
    let refuse = |field: &str, reason: String, advice: &str| Err(tenant.refusal(field, reason, advice));
    if !wanted.is_named_within(terms) {
        let reason = format!("{} is outside {}.", wanted.name, tenant.prefixes());
        return refuse("spec.name", reason, "Start it with one of them, with a hyphen for each dot or underscore");
    }
    let covers = |allowed: &String| match allowed.strip_suffix('*') {
        Some(start) => target.fixed.role.starts_with(start),
        None => target.fixed.role == *allowed,
    };
    if !terms.connector_roles.iter().any(covers) {
        let reason = format!("The team {team} does not have this role in limits.connectors.roleARNs.");
        return refuse("spec.roleARN", reason, "Write a role that it has there");
    }
    if [&target.fixed, &target.fixed_if_new].iter().any(|fixed| fixed.login != ClientLogin::Iam) {
        let reason = "Without IAM, nothing would keep the connector to its team's topics.".to_owned();
        return refuse("spec.login", reason, "Write IAM");
    }
    if let Some(cluster) = seen.host.placement() {
        let placement = &wanted.declared.placement;
        if !placement.subnets.is_subset(&cluster.subnets) {
            return refuse(
                "spec.subnetIDs",
                "A team's connector runs in its cluster's subnets.".to_owned(),
                "Remove it",
            );
        }
        let foreign = &(&placement.groups - &cluster.groups) - &terms.connector_groups;
        if !foreign.is_empty() {
            let reason = format!("The team {team} lacks {} in limits.connectors.securityGroupIDs.", joined(foreign));
            return refuse("spec.securityGroupIDs", reason, "Remove that");
        }
    }
    let (mcus, before) =
        (target.capacity.most_mcus(), seen.connector.as_ref().and_then(|found| found.workers.capacity));
    let grows = before.is_none_or(|before| mcus > before.most_mcus());
    if let Some(limit) = terms.connector_mcus.filter(|limit| mcus > *limit && grows) {
        let reason = format!("It would have up to {mcus} MCUs, and a connector of the team {team} may have {limit}.");
        return refuse("spec.capacity", reason, "Lower it");
    }
    let access = if topics::is_sink(&target.config) { Access::Read } else { Access::Write };
    let is_shared = |topic: &String| {
        let share = seen.record.get(&Subject::Topic(topic.clone())).and_then(|entry| entry.shared_with.get(team));
        share.is_some_and(|share| share.allow.contains(&access))
    };
    let offsets =
        wanted.declared_offsets_topic().map(|topic| (format!("spec.worker.{OFFSETS_TOPIC}"), topic.to_owned()));
    let carried = wanted.carried_topics().into_iter().filter(|(_, topic)| !is_shared(topic));
    match carried.chain(wanted.own_topics()).chain(offsets).find(|(_, topic)| !terms.has_name(topic)) {
        Some((field, topic)) => refuse(
            &field,
            format!("{topic} is outside {}.", tenant.prefixes()),
            "Name a topic of the team, or list the topics in spec.topics",
        ),
        None => Ok(()),
    }
}
