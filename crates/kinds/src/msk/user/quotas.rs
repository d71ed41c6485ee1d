//! The step for a user's quotas. A key that the manifest has ever set is ours, and no other is touched.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::plan::{Change, Context, Effect, Impact, Plan, Step};
use brokerkeeper_core::resource::Goal;

use super::KafkaUser;
use super::observation::{Observation, Planner};
use super::secret::QUOTAS_TAG;
use crate::msk::contents::record::Subject;
use crate::msk::quota::{self, Call, Quotas};
use crate::msk::secret_names::without_suffix;
use crate::msk::team::tenancy::Tenant;

const THROTTLES: Effect = Effect::new("throttles-clients", "its clients are slowed down where they go above it");

pub fn needs_quotas(user: &KafkaUser, seen: &Observation, context: &Context) -> bool {
    let planner = Planner::new(user, seen, context);
    let had_quotas = |principal: &&String| !planner.stored_quota_keys(principal).is_empty();
    !planner.quota_keys().is_empty() || seen.former_principals(user, context).iter().any(had_quotas)
}

impl Planner<'_> {
    /// Returns the declared quotas, with the team's defaults.
    pub(super) fn wanted_quotas(&self) -> Quotas {
        let KafkaUser { header, quotas, .. } = self.user;
        match self.teams.tenant(header) {
            _ if self.context.goal != Goal::Present || self.user.principal().is_none() => Quotas::new(),
            Ok(Some(tenant)) if !header.read_only => tenant.terms.quotas_for(quotas),
            _ => quotas.clone(),
        }
    }

    pub(super) fn stored_quota_keys(&self, principal: &str) -> BTreeSet<String> {
        let entry = self.seen.record.get(&Subject::Principal(principal.to_owned()));
        let is_own = self.user.principal().is_some_and(|own| own == without_suffix(principal));
        let tag = self.seen.secret.as_ref().filter(|_| is_own).and_then(|secret| secret.tags.get(QUOTAS_TAG));
        let in_tag = tag.into_iter().flat_map(|keys| keys.split(' ')).map(str::to_owned);
        entry.into_iter().flat_map(|entry| entry.quotas.clone()).chain(in_tag).collect()
    }

    /// Returns the keys to store, which has to happen before a quota is set.
    pub(super) fn quota_keys(&self) -> BTreeSet<String> {
        let stored = self.user.principal().map(|principal| self.stored_quota_keys(&principal));
        stored.into_iter().flatten().chain(self.wanted_quotas().into_keys()).collect()
    }

    pub(super) fn quota_of(&self, principal: &str, key: &str) -> Option<f64> {
        self.seen.quotas.value()?.users.get(principal)?.get(key).copied()
    }

    /// Refuses a new value above the team's ceiling. One that the user has already stays.
    pub(super) fn check_ceilings(&self, tenant: &Tenant, plan: &mut Plan) {
        for (key, value) in &self.user.quotas {
            let Some(most) = tenant.terms.most_quotas.get(key).filter(|most| value > most) else { continue };
            let field = format!("spec.quotas.{}", quota::field_of(key));
            let reason = format!("It is {value}, and limits.quotas.max of the team {} is {most}.", tenant.name);
            match self.quota_of(&self.user.principal().unwrap_or_default(), key) == Some(*value) {
                true => {
                    plan.notices.push(format!("{field}: {reason} It stays, and a change must be within the limit."))
                }
                false => plan.refusals.push(tenant.refusal(field, reason, "Write a value within the limit")),
            }
        }
    }

    pub(super) fn quota_step(&self, principal: &str, wanted: &Quotas) -> Option<Step> {
        let (logins, mut values, mut changes, mut is_lower) =
            (self.logins_of(principal), BTreeMap::new(), Vec::new(), false);
        let stored = if self.user.header.read_only { BTreeSet::new() } else { self.stored_quota_keys(principal) };
        for key in BTreeSet::from_iter(stored.iter().chain(wanted.keys())) {
            let to = wanted.get(key).copied();
            let differing = logins.iter().map(|login| self.quota_of(login, key)).find(|from| *from != to);
            // What could not be read may be set, so its removal has to wait for the read.
            let Some(from) = differing.or(self.seen.quotas.failure().map(|_| None)) else { continue };
            changes.push(Change::new(
                format!("spec.quotas.{}", quota::field_of(key)),
                from.map(quota::to_json),
                to.map(quota::to_json),
            ));
            is_lower |= to.is_some_and(|to| from.is_none_or(|from| to < from));
            values.insert(key.clone(), to);
        }
        if values.is_empty() {
            return None;
        }
        changes.splice(..0, self.naming_other(principal));
        let title = if values.values().all(Option::is_none) { "Remove quotas" } else { "Set quotas" };
        let access = self.seen.host.access(self.user.login.as_ref()).filter(|_| self.seen.quotas.value().is_some());
        let step =
            self.step(title, "AlterClientQuotas", Impact::None, changes).instant().held(self.while_there_is_no_login());
        let step = step.sending(access.map(|access| Call { access, principals: logins, values }));
        Some(if is_lower { step.with(THROTTLES) } else { step })
    }
}
