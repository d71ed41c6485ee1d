//! Holds a tenant's topic to its team's prefixes and limits. A limit refuses a new value, and leaves what exists.

use brokerkeeper_core::plan::{Plan, Refusal};
use brokerkeeper_core::text::some_of;

use super::config_steps::Difference;
use super::configs::{self, Configs};
use super::planner::Planner;
use super::{Topic, replicas};
use crate::msk::contents::terms::size_of;
use crate::msk::team::tenancy::Tenant;

impl<'a> Planner<'a> {
    /// Returns the topic's team, and refuses a name that is not under its prefixes.
    pub(super) fn tenant(&self) -> Result<Option<&Tenant<'a>>, Refusal> {
        let Topic { header, name, .. } = self.topic;
        match self.teams.tenant(header)? {
            Some(tenant) if !tenant.terms.has_name(name) => {
                let reason = format!("The topic {name} is not under {}.", tenant.prefixes());
                Err(tenant.refusal("spec.name", reason, "Start its name with one of them"))
            }
            tenant => Ok(tenant),
        }
    }

    pub(super) fn check_limits(&self, tenant: &Tenant, plan: &mut Plan) {
        plan.refusals.extend(self.check_partitions(tenant).err());
        let (before, after) = match &self.seen.topic {
            Some(found) => {
                let Difference { before, after, .. } = Difference::of(self, found);
                (before, after)
            }
            None => (
                Configs::new(),
                configs::laid_over(&self.declared().inherited, &configs::all_plain(&self.topic.configs)),
            ),
        };
        for (bound, limits) in [("min", &tenant.terms.least_configs), ("max", &tenant.terms.most_configs)] {
            for (name, limit) in limits {
                let is_past = |value: &&String| {
                    size_of(name, value)
                        .is_some_and(|size| if bound == "min" { size < *limit as f64 } else { size > *limit as f64 })
                };
                let Some(value) = after.get(name).filter(is_past) else { continue };
                let origin =
                    if self.topic.configs.contains_key(name) { "" } else { ", which the manifest does not declare" };
                let reason = format!(
                    "It is {value}{origin}, and limits.configs of the team {} has a {bound} of {limit}.",
                    tenant.name
                );
                let field = format!("spec.configs.{name}");
                match before.get(name) == Some(value) {
                    true => {
                        plan.notices.push(format!("{field}: {reason} It stays, and a change must be within the limit."))
                    }
                    false => plan.refusals.push(tenant.refusal(field, reason, "Write a value within the limit")),
                }
            }
        }
        let found = self.seen.topic.as_ref().filter(|_| !replicas::is_under_way(&self.seen.host, &self.topic.name));
        if let Some((found, factor)) =
            found.zip(self.topic.factor).filter(|(found, factor)| found.factors != [*factor; 2])
        {
            let count = found.factor_beside(Some(factor));
            let reason = format!("A change from {count} to {factor} throttles the brokers that all teams use.");
            plan.refusals.push(tenant.refusal("spec.replicationFactor", reason, &format!("Write {count}")));
        }
    }

    /// Counts what exists and what the topics before this one by name will add, so two cannot both take the last room.
    fn check_partitions(&self, tenant: &Tenant) -> Result<(), Refusal> {
        let (Topic { header, name, link, partitions, .. }, all, peers) =
            (self.topic, &self.seen.all, self.context.peers);
        let listed = |name: &String| all.topics.get(name).and_then(Option::as_ref).map_or(0, |topic| topic.partitions);
        let own = self.seen.topic.as_ref().map_or(0, |found| found.partitions);
        let growth = u64::from(partitions.unwrap_or(0).saturating_sub(own));
        let Some(limit) = tenant.terms.partitions.map(u64::from).filter(|_| growth > 0) else { return Ok(()) };
        let existing = all.partitions_of(tenant.terms) + u64::from(own) - u64::from(listed(name));
        let (mut used, mut ahead) = (existing, Vec::new());
        let declared = peers.inside::<Topic>(link.name(peers).unwrap_or_default(), &header.place);
        let earlier = declared.take_while(|other| other.header.id < header.id);
        for other in earlier.filter(|other| tenant.terms.has_name(&other.name) && other.name != *name) {
            let more = u64::from(other.partitions.unwrap_or(0).saturating_sub(listed(&other.name)));
            if more > 0 && used + more <= limit {
                used += more;
                ahead.push(&other.name);
            }
        }
        if used + growth <= limit {
            return Ok(());
        }
        let (coming, advice) = match existing + growth <= limit {
            true => (format!(" and {} to come in {}", used - existing, some_of(&ahead)), "Use fewer here or there"),
            false => (String::new(), "Use fewer"),
        };
        let reason = format!(
            "The team {} has {existing} partitions{coming}, this adds {growth}, and its limits.partitions is {limit}.",
            tenant.name
        );
        Err(tenant.refusal("spec.partitions", reason, advice))
    }
}
