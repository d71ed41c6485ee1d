//! A SCRAM user's secret, its password, and its place on the cluster. No password is ever in a plan.
//!
//! A password's origin is `g` and a hash of the rotation, `c` and a hash of the version that was copied, or `k` and a
//! salted hash of a Kubernetes Secret's value. The id of each version that we write starts with it, so a second
//! controller's write is refused. These are stored formats.

use brokerkeeper_core::ownership::{self, TagChanges, Tags};
use brokerkeeper_core::plan::{
    Action, Cause, Chain, Change, Cost, DeleteTarget, Effect, Impact, Item, Key, Plan, Refusal, Step,
};
use brokerkeeper_core::text::joined;

use super::observation::Planner;
use super::secret::{
    ACLS_TAG, FIRST_ORIGIN, KEY_ALIAS, LABEL, LOGIN_TAG, NO_LOGIN, QUOTAS_TAG, Secret, Source, Supplied, URGENT_TAG,
    is_alias, is_copied,
};
use super::spec::Scram;
use crate::msk::contents::record::Subject;
use crate::msk::tags;

const KEY_FIELD: &str = "spec.scram.kmsKeyID";

pub(super) const NEW_PASSWORD: Effect =
    Effect::new("cuts-off-clients", "clients with the old password cannot log in again");

#[derive(Debug)]
pub struct Password {
    pub user: String,
    pub source: PasswordSource,
    /// The token becomes the id of the version that is written.
    pub token: String,
}

#[derive(Debug)]
pub enum PasswordSource {
    Generated,
    /// The password is copied from this secret and version.
    Copied(Source, String),
    Supplied(Supplied),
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

/// Returns whether the secret needs a new password, since the manifest asks for one of this origin.
pub(super) fn is_due(scram: &Scram, secret: &Secret, origin: &str) -> bool {
    match &secret.version {
        None => true,
        Some(version) if scram.source.is_some() || scram.secret_key.is_some() => !version.starts_with(origin),
        Some(_) => is_copied(secret) || (scram.rotation.is_some() && !secret.origin().starts_with(origin)),
    }
}

pub(super) fn naming(secret: String) -> Vec<Change> {
    vec![Change::setting("secret", secret)]
}

impl Planner<'_> {
    /// Returns the password's origin, and the instructions for writing it.
    pub(super) fn password(&self, scram: &Scram) -> Result<(String, Password), Refusal> {
        let refuse = |reason: String, help| Err(Refusal::invalid("spec.scram.passwordFrom", reason, help));
        let (origin, source) = match (&scram.source, &self.seen.source, &scram.supplied) {
            (Some(source), Some(Secret { arn, version: Some(version), is_deleted: false, .. }), _) => (
                format!("c{}", Key::of((arn, &source.json_key, version))),
                PasswordSource::Copied(Source { id: arn.clone(), ..source.clone() }, version.clone()),
            ),
            (Some(Source { id, .. }), ..) => {
                return refuse(
                    format!("The secret {id} does not exist, or has no value."),
                    "Check its name and the region.",
                );
            }
            (None, _, Some(supplied)) => (format!("k{}", supplied.hash), PasswordSource::Supplied(supplied.clone())),
            (None, ..) if scram.secret_key.is_some() => {
                return refuse(
                    "Only the operator reads a Kubernetes Secret.".to_owned(),
                    "Write secretsManager instead.",
                );
            }
            (None, ..) => (format!("g{}", Key::of(&scram.rotation)), PasswordSource::Generated),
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
        let login = login.filter(|login| login.len() <= 255).map_or(NO_LOGIN, String::as_str).to_owned();
        let (has_acls, keys) = (self.user.has_acls(self.seen.secret.as_ref()), self.quota_keys());
        let tags = [
            (if has_acls { ACLS_TAG } else { LOGIN_TAG }, (has_acls || !keys.is_empty()).then_some(login)),
            (QUOTAS_TAG, (!keys.is_empty()).then(|| joined(keys).replace(',', ""))),
            (URGENT_TAG, self.user.urgency.to_store(self.stored_urgency())),
        ];
        tags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    /// Plans the secret and its attachment, and returns the chain that the ACL steps depend on.
    pub(super) fn keep_login(&self, scram: &Scram, plan: &mut Plan) -> Result<Chain, Refusal> {
        let mut chain = Chain::default();
        match &self.seen.secret {
            None => plan.push(&mut chain, self.create_secret(scram)?),
            Some(secret) => self.update_secret(scram, secret, &mut chain, plan)?,
        }
        self.attach("", self.seen.secret.as_ref()).into_iter().for_each(|step| plan.push(&mut chain, step));
        Ok(chain)
    }

    pub(super) fn secret_name(&self, suffix: &str) -> String {
        self.user.secret_name(self.context.peers).unwrap_or_default() + suffix
    }

    fn create_secret(&self, scram: &Scram) -> Result<Step, Refusal> {
        let (origin, password) = self.password(scram)?;
        ownership::check_may_create(&self.user.header)?;
        let mut tags = ownership::wanted_tags(&self.declared_tags(), &self.user.header, self.context.owner);
        tags.insert(FIRST_ORIGIN.to_owned(), origin);
        let alias = scram.key.iter().filter(|key| is_alias(key) && key.len() <= 255);
        tags.extend(alias.map(|alias| (KEY_ALIAS.to_owned(), alias.clone())));
        let is_generated = matches!(password.source, PasswordSource::Generated);
        let title = if is_generated { "Generate a password" } else { "Copy the password" };
        let changes = [naming(self.secret_name("")), vec![Change::setting(KEY_FIELD, scram.key.clone())]].concat();
        let step = self.step(title, "CreateSecret", Impact::None, changes);
        let call = SecretCall::Create { name: self.secret_name(""), key: scram.key.clone(), password, tags };
        Ok(step.creating().costing(Cost::of(Item::Secret, 1)).sending(Some(call)))
    }

    fn update_secret(&self, scram: &Scram, secret: &Secret, chain: &mut Chain, plan: &mut Plan) -> Result<(), Refusal> {
        let (origin, password) = self.password(scram)?;
        check_key(scram.key.as_deref(), secret, plan);
        self.restore(secret).into_iter().for_each(|step| plan.push(chain, step));
        let changes = TagChanges::between(&secret.tags, &self.declared_tags(), &self.user.header, self.context.owner)?;
        plan.steps.extend(tags::steps(&secret.arn, &secret.tags, &changes, chain));
        if let Some(alias) = secret.key.clone().filter(|key| is_alias(key) && !self.seen.is_attached(Some(secret))) {
            if !secret.tags.contains_key(KEY_ALIAS) && alias.len() <= 255 {
                let note = TagChanges::setting([(KEY_ALIAS.to_owned(), alias.clone())].into());
                plan.steps.extend(tags::steps(&secret.arn, &secret.tags, &note, chain));
            }
            let changes = vec![Change::new(KEY_FIELD, alias.as_str(), "its key's ARN, as MSK asks")];
            let step = self.step("Name the key of the secret by its ARN", "UpdateSecret", Impact::None, changes);
            plan.push(chain, step.sending(Some(SecretCall::Rekey { arn: secret.arn.clone(), alias })));
        }
        if is_due(scram, secret, &origin) && !self.takes_turns(scram) {
            let thing = (&secret.arn, &password.token);
            let step = Step::new("Change the password", "PutSecretValue", Impact::Disconnect, thing, Vec::new());
            let step = step.aiming_at(Key::of(&origin)).showing(naming(secret.name.clone())).with(NEW_PASSWORD);
            plan.push(&mut chain.clone(), step.sending(Some(SecretCall::Put { arn: secret.arn.clone(), password })));
        }
        Ok(())
    }

    pub(super) fn restore(&self, secret: &Secret) -> Option<Step> {
        let step = self.step("Restore the password", "RestoreSecret", Impact::None, naming(secret.name.clone()));
        let call = SecretCall::Restore { arn: secret.arn.clone() };
        secret.is_deleted.then(|| step.costing(Cost::of(Item::Secret, 1)).sending(Some(call)))
    }

    fn both_arns(&self, secret: Option<&Secret>) -> Option<(String, String)> {
        Some((self.seen.host.live()?.arn.clone(), secret?.arn.clone()))
    }

    pub(super) fn attach(&self, suffix: &str, secret: Option<&Secret>) -> Option<Step> {
        let (host, call) =
            (&self.seen.host, self.both_arns(secret).map(|(cluster, arn)| SecretCall::Attach { cluster, arn }));
        let lacks_scram = host.live().is_some() && !host.methods().scram;
        let hold = host.wait(self.context, "to have SCRAM on").filter(|_| lacks_scram);
        let step =
            self.step("Attach the secret", "BatchAssociateScramSecret", Impact::None, naming(self.secret_name(suffix)));
        (!self.seen.is_attached(secret)).then(|| step.held(hold).sending(call))
    }

    pub(super) fn detach(&self, secret: Option<&Secret>) -> Option<Step> {
        let (cluster, arn) = self.both_arns(secret).filter(|_| self.seen.is_attached(secret))?;
        let changes = vec![Change::removing("secret", arn.as_str())];
        let step =
            Step::new("Detach the secret", "BatchDisassociateScramSecret", Impact::Disconnect, &cluster, changes);
        Some(step.with(Effect::CUTS_OFF_CLIENTS).sending(Some(SecretCall::Detach { cluster, arn })))
    }
}

pub(super) fn delete_secret(secret: Option<&Secret>) -> Option<Step> {
    let Secret { arn, name, .. } = secret.filter(|secret| !secret.is_deleted)?.clone();
    let changes = vec![Change::removing("secret", name.as_str())];
    let step = Step::new("Delete the secret, in seven days", "DeleteSecret", Impact::None, &arn, changes);
    Some(step.costing(Cost::of(Item::Secret, -1)).sending(Some(SecretCall::Delete { arn, name })))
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
