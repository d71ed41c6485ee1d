//! The reads and writes of users. A password is read or made only as its call is sent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Context, DeleteTarget, Facts, Plan};
use brokerkeeper_core::resource::{Goal, Peers, Resource};
use brokerkeeper_engine::driver::{Existing, Look, Receipt, Search};
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::Observed as Cluster;
use brokerkeeper_kinds::msk::cluster::manifest::handling::LOGIN;
use brokerkeeper_kinds::msk::contents::record::Subject;
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::user::acl::PLACEHOLDER;
use brokerkeeper_kinds::msk::user::{
    KIND, KafkaUser, LABEL, Observation, Password, SECRET_PREFIX, Secret, SecretCall, iam, is_alias, is_copied,
    names_in, needs_usage, plan, rules,
};
use futures::future::OptionFuture;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{acls, cluster, configuration, record, recorded};
use crate::client::{Aws, AwsError, Listing, Listings, Memo, Writer, if_found, timestamp};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Async, Detail, Imported, Importer, ManagedKind, Reader, sent_by};
use crate::secrets::{self, version_labelled};

/// The users' secrets, by name.
type Secrets = BTreeMap<String, Secret>;

// A macro is needed because the SDK lists and describes secrets with two types that both have these fields.
macro_rules! secret {
    ($found:ident, $versions:ident) => {
        Secret {
            version: version_labelled(secrets::CURRENT, $found.$versions.as_ref()),
            labelled_version: version_labelled(LABEL, $found.$versions.as_ref()),
            arn: $found.arn.unwrap_or_default(),
            name: $found.name.unwrap_or_default(),
            key: $found.kms_key_id,
            created: timestamp($found.created_date.as_ref()),
            is_deleted: $found.deleted_date.is_some(),
            tags: secrets::from_sdk($found.tags),
        }
    };
}

pub async fn list(aws: &Aws, since: Instant) -> Result<Arc<Secrets>, AwsError> {
    let read = || async {
        let all = secrets::starting_with(aws, SECRET_PREFIX)
            .await?
            .into_iter()
            .map(|found| secret!(found, secret_versions_to_stages));
        Ok(all.map(|secret| (secret.name.clone(), secret)).collect())
    };
    aws.shared::<Listing<Secrets>>().get(since, read).await
}

async fn describe(aws: &Aws, id: &str) -> Result<Option<Secret>, AwsError> {
    Ok(secrets::describe(aws, id).await?.map(|found| secret!(found, version_ids_to_stages)))
}

impl ManagedKind for KafkaUser {
    type Observation<'a> = Observation<'a>;

    /// A converged user costs only its share of the listings, and two calls if it has `passwordFrom`.
    async fn observe<'a>(
        &'a self,
        reader @ Reader { aws, look, .. }: Reader<'a>,
    ) -> Result<Observation<'a>, CallError> {
        let (Context { peers, goal, owner, .. }, secrets) = (look.context(), list(aws, look.woken_at).await?);
        let (host, name) = (cluster::host(&self.link, peers, aws, look.since).await?, self.secret_name(peers));
        let listed = |name: &Option<String>| secrets.get(name.as_ref()?).cloned();
        let (secret, namesake) = (listed(&name), listed(&self.namesake_secret(peers)));
        let mut seen = Observation { secret, namesake, secrets: secrets.clone(), ..Observation::of(host) };
        if seen.secret.is_none() && goal != Goal::Pruned && seen.host.check_named().is_ok() {
            for former in secrets.values().filter(|secret| ownership::is_ours(&secret.tags, self.header(), owner)) {
                let is_live = describe(aws, &former.arn).await?.is_some_and(|secret| !secret.is_deleted);
                seen.former_secret = seen.former_secret.or(is_live.then(|| former.name.clone()));
            }
        }
        if let Some(source) = self.scram().and_then(|scram| scram.source.as_ref()).filter(|_| goal == Goal::Present) {
            seen.source = describe(aws, &source.id).await?;
        }
        if let Some(name) = name.filter(|_| !is_listing_enough(self, &seen, look)) {
            seen.secret = describe(aws, &name).await?;
        }
        seen.record = Box::pin(recorded::of_unlinked(reader, self.header(), &mut seen.host)).await?;
        observe_cluster(self, aws, look, &mut seen).await?;
        Ok(seen)
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, _: &Observation, draft: &Plan, _: &Look) -> Detail {
        Detail::Needed.only_if(!draft.is_in_sync())
    }

    async fn read_more(&self, reader: Reader<'_>, _: &Plan, seen: &mut Self::Observation<'_>) -> Result<(), CallError> {
        let (Reader { aws, look, .. }, peers) = (reader, reader.look.context().peers);
        if let Some(name) = self.secret_name(peers).filter(|_| is_listing_enough(self, seen, look)) {
            seen.secret = describe(aws, &name).await?;
            observe_cluster(self, aws, look, seen).await?;
        }
        if let Some(name) = self.namesake_secret(peers) {
            seen.namesake = describe(aws, &name).await?;
        }
        observe_usage(self, aws, look, seen).await
    }

    fn is_listed(aws: &Aws) -> bool {
        aws.shared::<Listing<Secrets>>().is_used()
    }

    async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        let existing = |secret: &Secret| {
            let ((cluster, name), tags) = (names_in(&secret.name)?, secret.tags.clone());
            let (cluster, name) = (cluster.to_owned(), name.to_owned());
            Some(Existing {
                claim: Some(Self::claim_of(&cluster, &name)),
                version: secret.version.clone(),
                age: aws.age_of(secret.created),
                is_being_deleted: secret.is_deleted,
                delete_target: DeleteTarget {
                    names: vec![secret.arn.clone(), secret.name.clone()],
                    can_stay_behind: false,
                },
                ..Existing::new(&KIND, &secret.arn, &secret.tags, move |header| {
                    Self::stand_in(header, &cluster, &name, &tags)
                })
            })
        };
        let all = list(aws, search.since).await?;
        Ok(all.values().filter(|secret| (search.is_wanted)(KIND.family, &secret.tags)).filter_map(existing).collect())
    }

    async fn import(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        let Importer { aws, since, .. } = *importer;
        cluster::import_inside(importer, "users", |cluster| async move { import(aws, &cluster, since).await }).await
    }

    fn endpoints(&self, aws: &Aws, facts: &Facts) -> impl Async<BTreeMap<String, String>> {
        cluster::endpoints(aws, facts.cluster.as_deref())
    }

    /// A copied password is left out, or a manifest could have any secret written into its namespace.
    async fn credentials(&self, aws: &Aws, _: &str, facts: &Facts) -> Result<BTreeMap<String, String>, CallError> {
        let Some((scram, arn)) = self.scram().zip(facts.arn.as_ref()) else { return Ok(BTreeMap::new()) };
        let mut login = BTreeMap::from([("username".to_owned(), scram.name.clone())]);
        if let Some(secret) = describe(aws, arn).await?.filter(|secret| !is_copied(secret)) {
            let fields: Value =
                serde_json::from_str(&secrets::value(aws, arn, secret.version.as_ref()).await?.unwrap_or_default())
                    .unwrap_or_default();
            login.extend(fields["password"].as_str().map(|password| ("password".to_owned(), password.to_owned())));
        }
        Ok(login)
    }
}

/// Returns whether the listing is enough to tell that the user is in sync. It is not for a copied password: the
/// listing may show an earlier version, which a source that was rolled back would match.
fn is_listing_enough(user: &KafkaUser, seen: &Observation, look: &Look) -> bool {
    let Context { peers, goal, .. } = look.context();
    let is_listed = user.secret_name(peers).is_some_and(|name| seen.secrets.contains_key(&name));
    let is_copy = user.scram().is_some_and(|scram| scram.source.is_some());
    is_listed && !is_copy && look.since <= look.woken_at && goal == Goal::Present
}

async fn observe_cluster(
    user: &KafkaUser,
    aws: &Aws,
    look: &Look<'_>,
    seen: &mut Observation<'_>,
) -> Result<(), CallError> {
    let context = look.context();
    let is_untouched = context.goal != Goal::Present && (user.header().retain || seen.host.is_leaving(&context));
    let Some(access) = seen.host.access(user.login.as_ref()).filter(|_| !seen.host.is_serverless()) else {
        return Ok(());
    };
    seen.record = record::read(aws, &access.arn, look.woken_at).await?;
    if is_untouched {
        return Ok(());
    }
    if seen.secret.is_some() {
        seen.attached = attached(aws, &access, look.since).await?;
    }
    let is_gone = context.goal != Goal::Present
        && user.scram().is_some()
        && seen.secret.as_ref().is_none_or(|secret| secret.is_deleted);
    if (seen.has_acls(user, &context) && !is_gone) || !seen.former_principals(user, &context).is_empty() {
        seen.acls = match Box::pin(acls::read(aws, &access, acls::fresh_since(aws, &access, look))).await {
            Ok(rights) => OptionalRead::Made(rights),
            Err(error) if seen.awaits_login(user, &context, error.class) => OptionalRead::Failed(error.text),
            Err(error) if seen.host.busy().is_some() => OptionalRead::Skipped(error.text),
            Err(error) => return Err(error),
        };
    }
    Ok(())
}

async fn attached(aws: &Aws, access: &BrokerAccess, since: Instant) -> Result<Arc<BTreeSet<String>>, AwsError> {
    aws.shared::<Listings<String, BTreeSet<String>>>()
        .of(access.arn.clone())
        .get(since, || cluster::secrets(aws, &access.arn))
        .await
}

/// Reads which topics, groups and users are in use, to tell whom a change of the ACLs would harm.
async fn observe_usage(
    user: &KafkaUser,
    aws: &Aws,
    look: &Look<'_>,
    seen: &mut Observation<'_>,
) -> Result<(), CallError> {
    let (Some(found), Some(access)) = (seen.host.cluster.clone(), seen.host.access(user.login.as_ref())) else {
        return Ok(());
    };
    let Some(settings) = found.settings().filter(|_| seen.acls.value().is_some()) else { return Ok(()) };
    seen.requires_acls =
        configuration::running(aws, &found).await?.is_some_and(|properties| properties.requires_acls());
    if needs_usage(user, seen, &look.context()) {
        seen.usage =
            match Box::pin(acls::usage(aws, &access, settings.brokers, acls::fresh_since(aws, &access, look))).await {
                Err(_) if seen.host.busy().is_some() => None,
                usage => Some(usage?),
            };
        if settings.authentication.scram {
            seen.attached = attached(aws, &access, look.since).await?;
        }
    }
    Ok(())
}

/// Builds the value of a SCRAM secret, in the JSON format that MSK expects.
async fn login(aws: &Aws, Password { user, source, .. }: &Password) -> Result<String, AwsError> {
    let password = match source {
        None => secrets::password()?,
        Some((source, version)) => {
            let value = secrets::value(aws, &source.id, Some(version)).await?.unwrap_or_default();
            let fields: Value = serde_json::from_str(&value).unwrap_or_default();
            let password = match &source.json_key {
                Some(key) => fields[key].as_str(),
                None => Some(value.trim_end_matches(['\r', '\n'])).filter(|_| !fields.is_object()),
            };
            let needs = "spec.scram.passwordFrom gives no password. Its secret must hold text, or a JSON object whose text is under jsonKey.";
            password
                .filter(|text| !text.is_empty())
                .ok_or_else(|| AwsError::new("", ErrorClass::Setup, needs))?
                .to_owned()
        }
    };
    Ok(json!({"username": user, "password": password}).to_string())
}

struct KeyArn(String);

/// Resolves a KMS alias, since the MSK Developer Guide asks that a SCRAM secret name its key by id or ARN.
async fn without_alias(aws: &Aws, key: &str) -> Result<String, AwsError> {
    if !is_alias(key) {
        return Ok(key.to_owned());
    }
    let action = "kms:DescribeKey";
    let read = || async {
        let reply = if_found(aws.read(action, || aws.kms().describe_key().key_id(key).send()).await)?;
        let missing = format!("spec.scram.kmsKeyID names {key}, which this region does not have");
        let arn = reply.and_then(|reply| reply.key_metadata?.arn);
        arn.map(KeyArn).ok_or_else(|| AwsError::new(action, ErrorClass::Incomplete, missing))
    };
    Ok(aws.shared::<Memo<String, KeyArn>>().get(key.to_owned(), read).await?.0.clone())
}

/// Turns a rejection into a wait, since the cluster may have begun an update that its listing does not show yet.
fn may_be_too_soon(error: AwsError) -> AwsError {
    AwsError { class: if error.class == ErrorClass::Rejected { ErrorClass::TooSoon } else { error.class }, ..error }
}

sent_by!(SecretCall, send);

async fn send(call: &SecretCall, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let client = aws.secrets_manager();
    Ok(match call {
        SecretCall::Create { name, key, password, tags } => {
            let key = OptionFuture::from(key.as_deref().map(|key| without_alias(aws, key))).await.transpose()?;
            let request = client.create_secret().name(name).set_kms_key_id(key).set_tags(secrets::to_sdk(tags));
            let request = request.client_request_token(&password.token).secret_string(login(aws, password).await?);
            aws.write("secretsmanager:CreateSecret", request.send()).await?.into()
        }
        SecretCall::Put { arn, password } => {
            let request =
                client.put_secret_value().secret_id(arn).version_stages(secrets::CURRENT).version_stages(LABEL);
            let request = request.client_request_token(&password.token).secret_string(login(aws, password).await?);
            aws.write("secretsmanager:PutSecretValue", request.send()).await?.into()
        }
        SecretCall::Rekey { arn, alias } => {
            let request = client.update_secret().secret_id(arn).kms_key_id(without_alias(aws, alias).await?);
            aws.write("secretsmanager:UpdateSecret", request.send()).await?.into()
        }
        SecretCall::Restore { arn } => secrets::restore(aws, arn).await?,
        SecretCall::Delete { arn, .. } => secrets::delete(aws, arn).await?,
        SecretCall::Attach { cluster, arn } => {
            cluster::attach(aws, cluster, vec![arn.clone()]).await.map_err(may_be_too_soon)?
        }
        SecretCall::Detach { cluster, arn } => {
            cluster::detach(aws, cluster, vec![arn.clone()]).await.map_err(may_be_too_soon)?
        }
    })
}

pub async fn policy(user: &KafkaUser, peers: &Peers, aws: &Aws) -> Result<Value, CallError> {
    let host = cluster::host(&user.link, peers, aws, Instant::now()).await?;
    let refused = |text: String| CallError::new(ErrorClass::Rejected, text);
    host.check_named().map_err(|refusal| refused(refusal.to_string()))?;
    let found = host
        .cluster
        .ok_or_else(|| refused("The cluster does not exist, and a policy needs its ARN. Sync it first.".to_owned()))?;
    Ok(iam::policy(&user.rules, &found.arn))
}

/// Returns the login that the cluster's topics and users were last managed with.
pub async fn login_on_record(aws: &Aws, cluster: &Cluster, since: Instant) -> Result<Option<String>, AwsError> {
    let on_record = record::read(aws, &cluster.arn, since).await?.iter().find_map(|(_, entry)| entry.login.clone());
    if on_record.is_some() || !cluster.settings().is_some_and(|settings| settings.authentication.uses_acls()) {
        return Ok(on_record);
    }
    let is_its = |secret: &&Secret| names_in(&secret.name).is_some_and(|(of, _)| of == cluster.name);
    Ok(list(aws, since).await?.values().filter(is_its).find_map(Secret::login_for_acls))
}

/// Imports a cluster's users. A secret that we did not make does not name its user, who is imported as a principal.
async fn import(aws: &Aws, cluster: &Cluster, since: Instant) -> Result<Vec<Imported>, CallError> {
    if !cluster.settings().is_some_and(|settings| settings.authentication.uses_acls()) {
        return Ok(Vec::new());
    }
    let listed = list(aws, since).await?;
    let (record, login) = (record::read(aws, &cluster.arn, since).await?, login_on_record(aws, cluster, since).await?);
    let mut all = acls::read(aws, &BrokerAccess::to(cluster, login.as_ref()), since).await?.acls.clone();
    all.remove(PLACEHOLDER);
    let imported = |name: &str, acls: &BTreeSet<_>, mut spec: Value| {
        (spec["clusterARN"], spec["acl"]) = (cluster.arn.as_str().into(), json!(rules::as_rules(acls)));
        let is_whole = !spec["acl"].is_null();
        let mut imported = Imported::inside(&KIND, cluster, name, spec);
        imported.annotations.extend(login.clone().map(|login| (LOGIN.key, login)));
        if !is_whole {
            imported.spec = Err("it has an ACL that no rule can say".to_owned());
        }
        imported
    };
    let mut users = Vec::new();
    for secret in listed.values() {
        let Some((_, name)) = names_in(&secret.name).filter(|(of, _)| *of == cluster.name) else { continue };
        let acls = all.remove(&format!("User:{name}")).unwrap_or_default();
        let mut user = imported(name, &acls, json!({"name": name, "scram": {"kmsKeyID": secret.key}}));
        user.tags = secret.tags.clone();
        if is_copied(secret) {
            user.spec = Err("only its manifest says where its password is from".to_owned());
        }
        users.push(user);
    }
    users.extend(all.iter().map(|(principal, acls)| {
        let user = imported(principal.trim_start_matches("User:"), acls, json!({"principal": principal}));
        user.on_record(record.get(&Subject::Principal(principal.clone())))
    }));
    Ok(users)
}

impl Conformance for KafkaUser {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let (key, allow) = (setup.kms_key.as_ref(), stage.pick(json!(["read"]), json!(["read", "write"])));
        let spec = json!({
            "clusterRef": setup.cluster_ref(),
            "scram": key.map(|key| json!({"kmsKeyID": key})),
            "principal": key.is_none().then_some("User:conformance"),
            "acl": setup.has_route.then(|| json!([{"allow": allow, "topic": setup.run}])),
        });
        let annotations = json!({"brokerkeeper.dev/rotate-password": key.map(|_| stage.pick("first", "second"))});
        let user = setup.scenario(&KIND, key.map_or("a user's ACLs", |_| "a user's secret"), spec);
        Vec::from_iter((key.is_some() || setup.has_route).then_some(Scenario { annotations, ..user }))
    }
}
