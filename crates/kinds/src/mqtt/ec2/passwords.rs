//! The steps for the secrets that we create, which hold generated passwords and bundles.

use brokerkeeper_core::ownership::{self, Tags};
use brokerkeeper_core::plan::{Chain, Change, Context, Cost, Impact, Item, Refusal, Step};

use super::calls::Call;
use super::observation::Stored;
use super::planner::Planner;
use super::{Ec2Broker, tag};

impl Planner<'_> {
    fn password_names(&self) -> Vec<String> {
        self.broker.broker.generated_users().map(|user| self.broker.password_name(self.context.owner, user)).collect()
    }

    /// Returns the tags for a secret. It gets only the ownership tags, so that they never need an update.
    pub fn secret_tags(&self) -> Tags {
        Tags::from([
            (ownership::OWNER.to_owned(), self.context.owner.to_owned()),
            (ownership::RESOURCE.to_owned(), self.broker.header.id.path()),
        ])
    }

    /// Returns whether the serving instance was given this secret, or `None` if that is unknown.
    fn is_in_service(&self, name: &str) -> Option<bool> {
        let field = format!("spec.users.{}", name.rsplit('/').next()?);
        let pin = match self.seen.last_revision().and_then(|revision| self.seen.credentials.get(revision)) {
            Some(credentials) => credentials.secrets.get(&field),
            None => self.seen.serving_document.as_ref()?["secrets"].get(&field),
        };
        Some(pin.and_then(|pin| pin["id"].as_str()).is_some_and(|id| id.contains(name)))
    }

    /// Returns whether this user has no generated password yet, or only that of a removed user of the same name.
    pub fn needs_a_password(&self, user: &str) -> bool {
        let name = self.broker.password_name(self.context.owner, user);
        self.seen.own_secrets.get(&name).is_none_or(|stored| {
            !ownership::is_ours(&stored.tags, &self.broker.header, self.context.owner)
                || self.is_of_removed_user(&name, stored)
        })
    }

    /// A removed user's secret normally has the `removed` tag. One that is deleted and not in service counts too.
    fn is_of_removed_user(&self, name: &str, stored: &Stored) -> bool {
        let is_in_service = self.is_in_service(name);
        (stored.tags.contains_key(tag::REMOVED) && is_in_service != Some(true))
            || (stored.is_deleted && is_in_service == Some(false))
    }

    fn generate(&mut self, name: String) {
        let shown = Change::setting("secret", name.as_str());
        let step = self.location.step("Generate a password", "CreateSecret", Impact::None, &name, shown);
        let call = Call::GeneratePassword { name, tags: self.secret_tags() };
        self.prepare(step.costing(Cost::of(Item::Secret, 1)).sending(Some(call)));
    }

    pub fn passwords(&mut self) -> Result<(), Refusal> {
        for name in self.password_names() {
            let (location, shown) = (self.location, Change::setting("secret", name.as_str()));
            match self.seen.own_secrets.get(&name) {
                None => {
                    if self.is_in_service(&name) == Some(true) {
                        self.plan.notices.push(format!(
                            "WARNING: The secret {name} is gone. That user gets a new password, and clients with the old one are locked out."
                        ));
                    }
                    self.generate(name);
                }
                Some(stored) if !ownership::is_ours(&stored.tags, &self.broker.header, self.context.owner) => {
                    return Err(Refusal::invalid(
                        "spec.users",
                        format!("The secret {name} exists, and is not this broker's."),
                        "Name it in passwordFrom, or delete it.",
                    ));
                }
                // The user was removed, and whoever had its password must not get in under the same name.
                Some(stored) if self.is_of_removed_user(&name, stored) => {
                    let shown = Change::removing("secret", name.as_str());
                    let title = "Delete a removed user's password for good";
                    let purge = location.step(title, "DeleteSecret", Impact::None, &stored.arn, shown);
                    self.prepare(purge.sending(Some(Call::PurgeSecret { arn: stored.arn.clone() })));
                    self.generate(name);
                }
                Some(stored) if stored.is_deleted => {
                    let restore = location.step("Restore a password", "RestoreSecret", Impact::Repair, &name, shown);
                    self.prepare(
                        restore
                            .costing(Cost::of(Item::Secret, 1))
                            .sending(Some(Call::RestoreSecret { arn: stored.arn.clone() })),
                    );
                }
                Some(stored) if stored.pin().is_none() => {
                    let reason = format!("The secret {name} has no current version.");
                    return Err(Refusal::invalid("spec.users", reason, "Put a value in it."));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// Returns whether every revision that serves drops a removed user by a reload.
    fn drops_users_at_once(&self) -> bool {
        let names =
            self.seen.serving_revisions().into_iter().map(|one| self.broker.credentials_name(self.context.owner, one));
        names.map(|name| self.seen.own_secrets.contains_key(&name)).min() == Some(true)
    }

    /// Deletes removed users' passwords right after the reload, or a new user of that name would get one.
    pub fn delete_removed_passwords(&mut self) {
        if self.drops_users_at_once() {
            self.delete_passwords(self.reloading.clone());
        }
    }

    /// The manifest may name a generated secret in `passwordFrom`, and then it has to stay.
    fn is_referenced(&self, stored: &Stored) -> bool {
        self.seen.referenced.values().any(|pin| pin.id == stored.arn)
    }

    fn delete_passwords(&mut self, after: Chain) {
        let (prefix, passwords) = (self.broker.password_name(self.context.owner, ""), self.password_names());
        for (name, stored) in self.seen.own_secrets.iter().filter(|(name, _)| name.starts_with(&prefix)) {
            let is_needed = passwords.contains(name) || self.is_referenced(stored);
            let Some(delete) = delete_secret(name, stored, self.broker, self.context).filter(|_| !is_needed) else {
                continue;
            };
            let mut chain = after.clone();
            // A user who has moved to `passwordFrom` keeps the generated password until the other one is seen to work.
            if self.broker.broker.users.contains_key(&name[prefix.len()..]) && self.drops_users_at_once() {
                let Some(enforcing) = &self.enforcing else { continue };
                chain.join(enforcing);
            }
            if !stored.tags.contains_key(tag::REMOVED) {
                let shown = Change::setting("secret", name.as_str());
                let title = "Mark a removed user's password";
                let mark = self.location.step(title, "TagResource", Impact::Tag, &stored.arn, shown);
                let call = Call::TagSecret {
                    arn: stored.arn.clone(),
                    tags: [(tag::REMOVED.to_owned(), "true".to_owned())].into(),
                };
                self.plan.push(&mut chain, mark.sending(Some(call)).bookkeeping());
            }
            self.plan.push(&mut chain, delete);
        }
    }

    /// Deletes the secrets that are no longer needed. They go after the rollout, as the old instance boots from them.
    pub fn delete_unused_secrets(&mut self) {
        if !self.drops_users_at_once() {
            self.delete_passwords(self.rollout.clone());
        }
        let (owner, agent) = (self.context.owner, self.agent_name());
        let (prefix, copies) = (self.broker.secret_prefix(owner), self.broker.last_good_name(owner, ""));
        let is_launching = self.plan.steps.iter().any(|step| step.call == "RunInstances");
        let kept = [
            self.broker.password_name(owner, ""),
            format!("{prefix}bundles/{}-", self.revision),
            self.broker.credentials_name(owner, &self.revision),
            // An earlier release's agent stays until a launch replaces it, so that an upgrade alone writes nothing.
            if is_launching || self.seen.own_secrets.contains_key(&agent) {
                agent
            } else {
                format!("{prefix}bundles/agent-")
            },
        ];
        for (name, stored) in &self.seen.own_secrets {
            let is_copy = name.starts_with(&copies);
            if kept.iter().any(|kept| name.starts_with(kept))
                || self.is_referenced(stored)
                || (is_copy && self.is_guarded())
            {
                continue;
            }
            let Some(delete) = delete_secret(name, stored, self.broker, self.context) else { continue };
            // A saved plan cannot foresee the deletion of a last good copy, so that step counts as bookkeeping.
            let delete = if is_copy { Step { impact: Impact::Repair, ..delete }.bookkeeping() } else { delete };
            self.plan.push(&mut self.rollout.clone(), delete);
        }
    }
}

/// Returns the step that deletes a secret, with seven days to restore it, if it is this broker's and not yet deleted.
pub fn delete_secret(name: &str, stored: &Stored, broker: &Ec2Broker, context: &Context) -> Option<Step> {
    if stored.is_deleted || !ownership::is_ours(&stored.tags, &broker.header, context.owner) {
        return None;
    }
    let changes = vec![Change::removing("secret", name)];
    let step = Step::new("Delete a secret, in seven days", "DeleteSecret", Impact::None, &stored.arn, changes);
    Some(step.costing(Cost::of(Item::Secret, -1)).sending(Some(Call::DeleteSecret { arn: stored.arn.clone() })))
}
