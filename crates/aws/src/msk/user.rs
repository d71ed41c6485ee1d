//! The reads of users.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::ownership::{self, RESOURCE};
use brokerkeeper_core::plan::{Context, DeleteTarget, Facts, Plan};
use brokerkeeper_core::resource::{Goal, Peers, Resource};
use brokerkeeper_engine::driver::{Existing, Look, Search};
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::secret_names::{CURRENT, SECOND};
use brokerkeeper_kinds::msk::user::{
    KIND, KafkaUser, Observation, Secret, iam, may_be_shown, names_in, needs_quotas, needs_usage, plan,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::user_import::import;
use super::user_secrets::{Secrets, describe, list, time_of_version};
use super::{acls, cluster, configuration, quotas, record, recorded};
use crate::client::{Aws, AwsError, Listing, Listings};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Async, Detail, Imported, Importer, ManagedKind, Reader};
use crate::secrets;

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
        if let Some(name) = name {
            observe_secrets(self, aws, &name, is_listing_enough(self, &seen, look), &mut seen).await?;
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
            observe_secrets(self, aws, &name, false, seen).await?;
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
        cluster::import_inside(
            importer,
            "users",
            |cluster, login| async move { import(aws, &cluster, login, since).await },
        )
        .await
    }

    fn endpoints(&self, aws: &Aws, facts: &Facts) -> impl Async<BTreeMap<String, String>> {
        async { Ok(cluster::endpoints(aws, facts.cluster.as_deref()).await?) }
    }

    /// A read-only manifest can name any user, so it gets the password only of one from its own namespace.
    async fn credentials(&self, aws: &Aws, _: &str, facts: &Facts) -> Result<BTreeMap<String, String>, CallError> {
        let Some((scram, arn)) = self.scram().zip(facts.arn.as_ref()) else { return Ok(BTreeMap::new()) };
        let mut login = BTreeMap::from([("username".to_owned(), scram.name.clone())]);
        let namespace = format!("{}/", self.header().id.namespace);
        let is_neighbours =
            |secret: &Secret| secret.tags.get(RESOURCE).is_some_and(|path| path.starts_with(&namespace));
        let secret = match describe(aws, arn).await?.filter(is_neighbours) {
            Some(first) if scram.overlap.is_some() => describe(aws, &format!("{}{CURRENT}", first.name)).await?,
            first => first,
        };
        if let Some(secret) = secret {
            let value = secrets::value(aws, &secret.arn, secret.version.as_ref()).await?.unwrap_or_default();
            let fields: Value = serde_json::from_str(&value).unwrap_or_default();
            let keys = ["username"].into_iter().chain(may_be_shown(&secret).then_some("password"));
            login.extend(keys.filter_map(|key| Some((key.to_owned(), fields[key].as_str()?.to_owned()))));
        }
        Ok(login)
    }
}

/// Returns whether the listing is enough to tell that the user is in sync. It is not for a copied password: the
/// listing may show an earlier version, which a source that was rolled back would match.
fn is_listing_enough(user: &KafkaUser, seen: &Observation, look: &Look) -> bool {
    let Context { peers, goal, .. } = look.context();
    let is_listed = user.secret_name(peers).is_some_and(|name| seen.secrets.contains_key(&name));
    let is_copy = user.scram().is_some_and(|scram| scram.source.is_some()) || user.secret_key().is_some();
    is_listed && !is_copy && look.since <= look.woken_at && goal == Goal::Present
}

/// Reads the user's secret, and the two more that `overlap` has, or takes them from the listing.
async fn observe_secrets(
    user: &KafkaUser,
    aws: &Aws,
    name: &str,
    is_listing_enough: bool,
    seen: &mut Observation<'_>,
) -> Result<(), AwsError> {
    let [second, current] = [SECOND, CURRENT].map(|suffix| format!("{name}{suffix}"));
    (seen.second, seen.current) = (seen.secrets.get(&second).cloned(), seen.secrets.get(&current).cloned());
    let has_overlap = user.scram().is_some_and(|scram| scram.overlap.is_some());
    // A listing that is minutes behind would move the connection Secret back to the old login.
    let is_rotating = seen.has_two_passwords() || (has_overlap && seen.current.is_none());
    if !is_listing_enough || is_rotating {
        seen.secret = describe(aws, name).await?;
        if has_overlap || seen.second.is_some() || seen.current.is_some() {
            (seen.second, seen.current) = (describe(aws, &second).await?, describe(aws, &current).await?);
        }
    }
    if seen.has_two_passwords() {
        for secret in [&mut seen.secret, &mut seen.second, &mut seen.current]
            .into_iter()
            .flatten()
            .filter(|secret| !secret.is_deleted)
        {
            secret.written = Some(time_of_version(aws, secret).await?);
        }
    }
    Ok(())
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
        let read = Box::pin(acls::read(aws, &access, acls::fresh_since(aws, &access, look))).await;
        seen.acls = unless_expected(read, user, seen, &context)?;
    }
    if !is_gone && needs_quotas(user, seen, &context) {
        let read = Box::pin(quotas::read(aws, &access, acls::fresh_since(aws, &access, look))).await;
        seen.quotas = unless_expected(read, user, seen, &context)?;
    }
    Ok(())
}

/// Returns the error of a read from the brokers, unless the login is yet to be made or the cluster is busy.
fn unless_expected<T>(
    read: Result<Arc<T>, CallError>,
    user: &KafkaUser,
    seen: &Observation,
    context: &Context,
) -> Result<OptionalRead<T>, CallError> {
    match read {
        Ok(value) => Ok(OptionalRead::Made(value)),
        Err(error) if seen.awaits_login(user, context, error.class) => Ok(OptionalRead::Failed(error.text)),
        Err(error) if seen.host.busy().is_some() => Ok(OptionalRead::Skipped(error.text)),
        Err(error) => Err(error),
    }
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

pub async fn policy(user: &KafkaUser, peers: &Peers, aws: &Aws) -> Result<Value, CallError> {
    Ok(iam::policy(&user.rules, &cluster::for_policy(&user.link, peers, aws).await?.arn))
}

impl Conformance for KafkaUser {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let (key, allow) = (setup.kms_key.as_ref(), stage.pick(json!(["read"]), json!(["read", "write"])));
        let spec = json!({
            "clusterRef": setup.cluster_ref(),
            "scram": key.map(|key| json!({"kmsKeyID": key})),
            "principal": key.is_none().then_some("User:conformance"),
            "quotas": setup.has_route.then(|| json!({"producerByteRate": stage.pick(1 << 20, 2 << 20)})),
            "acl": setup.has_route.then(|| json!([{"allow": allow, "topic": setup.run}])),
        });
        let annotations = json!({"brokerkeeper.dev/rotate-password": key.map(|_| stage.pick("first", "second"))});
        let user = setup.scenario(&KIND, key.map_or("a user's ACLs", |_| "a user's secret"), spec);
        Vec::from_iter((key.is_some() || setup.has_route).then_some(Scenario { annotations, ..user }))
    }
}
