//! A SCRAM user's secret, its password, and its place on the cluster. No password is ever in a plan.
//!
//! A password's origin is `g` and a hash of the rotation, or `c` and a hash of the version that was copied. The id of
//! each version that we write starts with it, so a second controller's write is refused. These are stored formats.

use brokerkeeper_core::ownership::{self, TagChanges, Tags};
use brokerkeeper_core::plan::{
    Action, Cause, Chain, Change, Cost, DeleteTarget, Effect, Impact, Item, Key, Plan, Refusal, Step,
};

use super::Scram;
use super::observation::Planner;
use super::secret::{
    ACLS_TAG, FIRST_ORIGIN, KEY_ALIAS, LABEL, NO_LOGIN, Secret, Source, URGENT_TAG, is_alias, is_copied,
};
use crate::msk::contents::record::Subject;
use crate::msk::tags;

const KEY_FIELD: &str = "spec.scram.kmsKeyID";

const NEW_PASSWORD: Effect = Effect::new("cuts-off-clients", "clients with the old password cannot log in again");

#[derive(Debug)]
pub struct Password {
    pub user: String,
    /// The password is copied from this secret and version. With no source, one is generated.
    pub source: Option<(Source, String)>,
    /// The token becomes the id of the version that is written.
    pub token: String,
}

/// A write to a user's secret. `Rekey` replaces an alias on it with its key's ARN, as MSK requires.
#[derive(Debug)]
pub enum SecretCall {
    Create { name: String, key: Option<String>, password: Password, tags: Tags },
    Put { arn: String, password: Password },
    Rekey { arn: String, alias: String },
    Restore { arn: String },
    Delete { arn: String, name: String },
    Attach { cluster: String, arn: String },
    Detach { cluster: String, arn: String },
}

impl Action for SecretCall {
    fn deletes(&self) -> Option<DeleteTarget> {
        let Self::Delete { arn, name } = self else { return None };
        Some(DeleteTarget { names: vec![arn.clone(), name.clone()], can_stay_behind: false })
    }
}

impl Planner<'_> {
    /// Returns the password's origin, and the instructions for writing it.
    fn password(&self, scram: &Scram) -> Result<(String, Password), Refusal> {
        let source = match (&scram.source, &self.seen.source) {
            (None, _) => None,
            (Some(source), Some(Secret { arn, version: Some(version), is_deleted: false, .. })) => {
                Some((Source { id: arn.clone(), ..source.clone() }, version.clone()))
            }
            (Some(source), _) => {
                let reason = format!("The secret {} does not exist, or has no value.", source.id);
                return Err(Refusal::invalid("spec.scram.passwordFrom", reason, "Check its name and the region."));
            }
        };
        let origin = match &source {
            Some((Source { id, json_key }, version)) => format!("c{}", Key::of((id, json_key, version))),
            None => format!("g{}", Key::of(&scram.rotation)),
        };
        let token = format!("{origin}-{}-{LABEL}", Key::of(self.seen.secret.as_ref().map(|secret| &secret.version)));
        Ok((origin, Password { user: scram.name.clone(), source, token }))
    }

    pub(super) fn stored_urgency(&self) -> Option<&String> {
        match self.user.scram() {
            Some(_) => self.seen.secret.as_ref()?.tags.get(URGENT_TAG),
            None => self.seen.record.get(&Subject::Principal(self.user.principal()?))?.urgent.as_ref(),
        }
    }

    pub(super) fn declared_tags(&self) -> Tags {
        let login = self.seen.host.login(self.user.login.as_ref());
        let login = login.filter(|login| login.len() <= 255).map_or(NO_LOGIN, String::as_str);
        let acls = self.user.has_acls(self.seen.secret.as_ref()).then(|| (ACLS_TAG.to_owned(), login.to_owned()));
        let urgent = self.user.urgency.to_store(self.stored_urgency()).map(|value| (URGENT_TAG.to_owned(), value));
        acls.into_iter().chain(urgent).collect()
    }

    /// Plans the secret and its attachment, and returns the chain that the ACL steps depend on.
    pub(super) fn keep_login(&self, scram: &Scram, plan: &mut Plan) -> Result<Chain, Refusal> {
        let (host, mut chain) = (&self.seen.host, Chain::default());
        match &self.seen.secret {
            None => plan.push(&mut chain, self.create_secret(scram)?),
            Some(secret) => self.update_secret(scram, secret, &mut chain, plan)?,
        }
        if !self.seen.is_attached() {
            let call = self.both_arns().map(|(cluster, arn)| SecretCall::Attach { cluster, arn });
            let lacks_scram = host.live().is_some() && !host.methods().scram;
            let hold = host.wait(self.context, "to have SCRAM on").filter(|_| lacks_scram);
            let step = self.step("Attach the secret", "BatchAssociateScramSecret", Impact::None, self.naming_secret());
            plan.push(&mut chain, step.held(hold).sending(call));
        }
        Ok(chain)
    }

    fn secret_name(&self) -> String {
        self.user.secret_name(self.context.peers).unwrap_or_default()
    }

    fn naming_secret(&self) -> Vec<Change> {
        vec![Change::setting("secret", self.secret_name())]
    }

    fn create_secret(&self, scram: &Scram) -> Result<Step, Refusal> {
        let (origin, password) = self.password(scram)?;
        ownership::check_may_create(&self.user.header)?;
        let mut tags = ownership::wanted_tags(&self.declared_tags(), &self.user.header, self.context.owner);
        tags.insert(FIRST_ORIGIN.to_owned(), origin);
        let alias = scram.key.iter().filter(|key| is_alias(key) && key.len() <= 255);
        tags.extend(alias.map(|alias| (KEY_ALIAS.to_owned(), alias.clone())));
        let title = if scram.source.is_some() { "Copy the password" } else { "Generate a password" };
        let changes = [self.naming_secret(), vec![Change::setting(KEY_FIELD, scram.key.clone())]].concat();
        let step = self.step(title, "CreateSecret", Impact::None, changes);
        let call = SecretCall::Create { name: self.secret_name(), key: scram.key.clone(), password, tags };
        Ok(step.creating().costing(Cost::of(Item::Secret, 1)).sending(Some(call)))
    }

    fn update_secret(&self, scram: &Scram, secret: &Secret, chain: &mut Chain, plan: &mut Plan) -> Result<(), Refusal> {
        let (origin, password) = self.password(scram)?;
        check_key(scram.key.as_deref(), secret, plan);
        if secret.is_deleted {
            let step = self.step("Restore the password", "RestoreSecret", Impact::None, self.naming_secret());
            let call = SecretCall::Restore { arn: secret.arn.clone() };
            plan.push(chain, step.costing(Cost::of(Item::Secret, 1)).sending(Some(call)));
        }
        let changes = TagChanges::between(&secret.tags, &self.declared_tags(), &self.user.header, self.context.owner)?;
        plan.steps.extend(tags::steps(&secret.arn, &secret.tags, &changes, chain));
        if let Some(alias) = secret.key.clone().filter(|key| is_alias(key) && !self.seen.is_attached()) {
            if !secret.tags.contains_key(KEY_ALIAS) && alias.len() <= 255 {
                let note = TagChanges::setting([(KEY_ALIAS.to_owned(), alias.clone())].into());
                plan.steps.extend(tags::steps(&secret.arn, &secret.tags, &note, chain));
            }
            let changes = vec![Change::new(KEY_FIELD, alias.as_str(), "its key's ARN, as MSK asks")];
            let step = self.step("Name the key of the secret by its ARN", "UpdateSecret", Impact::None, changes);
            plan.push(chain, step.sending(Some(SecretCall::Rekey { arn: secret.arn.clone(), alias })));
        }
        let is_due = match (&scram.source, &secret.version) {
            (_, None) => true,
            (Some(_), Some(version)) => !version.starts_with(&origin),
            (None, _) => is_copied(secret) || (scram.rotation.is_some() && !secret.origin().starts_with(&origin)),
        };
        if is_due {
            let thing = (&secret.arn, &password.token);
            let step = Step::new("Change the password", "PutSecretValue", Impact::Disconnect, thing, Vec::new());
            let step = step.aiming_at(Key::of(&origin)).showing(self.naming_secret()).with(NEW_PASSWORD);
            plan.push(&mut chain.clone(), step.sending(Some(SecretCall::Put { arn: secret.arn.clone(), password })));
        }
        Ok(())
    }

    fn both_arns(&self) -> Option<(String, String)> {
        Some((self.seen.host.live()?.arn.clone(), self.seen.secret.as_ref()?.arn.clone()))
    }

    pub(super) fn detach(&self) -> Option<Step> {
        let (cluster, arn) = self.both_arns().filter(|_| self.seen.is_attached())?;
        let changes = vec![Change::removing("secret", arn.as_str())];
        let step =
            Step::new("Detach the secret", "BatchDisassociateScramSecret", Impact::Disconnect, &cluster, changes);
        Some(step.with(Effect::CUTS_OFF_CLIENTS).sending(Some(SecretCall::Detach { cluster, arn })))
    }

    /// Returns the step that deletes the secret. It comes last, since a prune finds the user only by its tags.
    pub(super) fn delete_secret(&self) -> Option<Step> {
        let Secret { arn, name, .. } = self.seen.secret.clone().filter(|secret| !secret.is_deleted)?;
        let changes = vec![Change::removing("secret", name.as_str())];
        let step = Step::new("Delete the secret, in seven days", "DeleteSecret", Impact::None, &arn, changes);
        Some(step.costing(Cost::of(Item::Secret, -1)).sending(Some(SecretCall::Delete { arn, name })))
    }
}

/// Refuses a change of KMS key. A key can be named by its id, by an alias, or by the ARN of either.
fn check_key(declared: Option<&str>, secret: &Secret, plan: &mut Plan) {
    let plain = |key: &str| key.rsplit(':').next().unwrap_or_default().trim_start_matches("key/").to_owned();
    let Some(declared) = declared else { return };
    let alias = secret.tags.get(KEY_ALIAS).filter(|_| is_alias(declared));
    let current = alias.or(secret.key.as_ref()).map_or("", String::as_str);
    if is_alias(declared) != is_alias(current) {
        plan.notices.push(format!(
            "{KEY_FIELD}: An alias cannot be compared with a key's id. The secret has {current}, which cannot change."
        ));
    } else if plain(declared) != plain(current) {
        let reason = format!("The secret has {current}, and MSK was given access to that key alone.");
        plan.refusals.push(Refusal::new(
            Cause::Immutable,
            KEY_FIELD,
            reason,
            format!("Write {current} again, or make a new user."),
        ));
    }
}
