//! The reads and writes of topics. They use the Kafka protocol if the brokers can be reached, and else AWS's calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::plan::{Context, Impact, Plan};
use brokerkeeper_core::resource::{Goal, Resource};
use brokerkeeper_engine::driver::{Existing, Look, Receipt, Search};
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::Observed as Cluster;
use brokerkeeper_kinds::msk::cluster::manifest::handling::LOGIN;
use brokerkeeper_kinds::msk::contents::record::Subject;
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::partitions::throttle::LISTS;
use brokerkeeper_kinds::msk::topic::configs::{self, Configs};
use brokerkeeper_kinds::msk::topic::profile::Profile;
use brokerkeeper_kinds::msk::topic::{
    self, Call, KIND, Observation, Observed, Route, Snapshot, Topic, Write, has_topic_calls, needs_acls, needs_brokers,
    plan,
};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{acls, brokers, cluster, configuration, metrics, record, recorded, topic_calls, traffic, user_secrets};
use crate::client::{Aws, AwsError, Listings, Writer, all_readable, if_found};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Detail, Imported, Importer, ManagedKind, Reader, sent_by};

impl ManagedKind for Topic {
    type Observation<'a> = Observation<'a>;

    async fn observe<'a>(
        &'a self,
        reader @ Reader { aws, look, .. }: Reader<'a>,
    ) -> Result<Observation<'a>, CallError> {
        let mut seen = Observation::of(cluster::host(&self.link, look.context().peers, aws, look.since).await?);
        seen.record = Box::pin(recorded::of_unlinked(reader, self.header(), &mut seen.host)).await?;
        let Some((found, access)) = reachable(self, &seen) else { return Ok(seen) };
        seen.record = record::read(aws, &found.arn, look.woken_at).await?;
        seen.properties = configuration::running(aws, &found).await?;
        match Box::pin(snapshot(aws, &access, look.woken_at)).await {
            Ok(all) => seen.take_from(&all, &self.name, Route::Kafka),
            Err(error) => Box::pin(observe_without_kafka(self, aws, look, error, &mut seen)).await?,
        }
        if needs_acls(self, &seen) {
            let read = async {
                if seen.host.methods().scram {
                    seen.secrets = user_secrets::list(aws, look.woken_at).await?;
                }
                acls::read(aws, &access, acls::fresh_since(aws, &access, look)).await
            };
            seen.acls = Box::pin(read).await.map_or_else(|error| OptionalRead::Failed(error.text), OptionalRead::Made);
        }
        Ok(seen)
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, seen: &Observation, draft: &Plan, look: &Look) -> Detail {
        Detail::Needed.only_if(is_in_doubt(self, seen, draft, look) || needs_brokers(self, seen, &look.context()))
    }

    async fn read_more(
        &self,
        reader: Reader<'_>,
        draft: &Plan,
        seen: &mut Self::Observation<'_>,
    ) -> Result<(), CallError> {
        let (Reader { aws, look, .. }, Some((found, access))) = (reader, reachable(self, seen)) else { return Ok(()) };
        let is_in_doubt = is_in_doubt(self, seen, draft, look);
        if is_in_doubt
            && seen.route == Route::Kafka
            && let Err(error) = observe_alone(self, aws, &access, seen).await
        {
            observe_without_kafka(self, aws, look, error, seen).await?;
        }
        if is_in_doubt && matches!(seen.route, Route::Aws(_)) {
            let kept = aws
                .shared::<Listings<(String, String), Option<Observed>>>()
                .of((access.arn.clone(), self.name.clone()));
            let described = kept.get(look.since, || describe(aws, &access.arn, &self.name)).await;
            seen.topic = Option::clone(&*described.map_err(passing)?);
        }
        if let Some(settings) = found.settings().filter(|_| needs_brokers(self, seen, &look.context())) {
            // The cluster is known only from the listing here, so its brokers are listed afresh, which checks their count.
            let read = async {
                let nodes = topic_calls::nodes(aws, &access.arn, Some(settings.brokers)).await?;
                brokers::state(aws, &access, &Vec::from_iter(nodes.into_iter().map(|(broker, _)| broker))).await
            };
            seen.broker_state = match read.await {
                Ok(broker_state) => OptionalRead::Made(traffic::with_inflow(aws, &access, broker_state).await.into()),
                Err(error) if error.class.is_transient() && !error.is_unreached => return Err(error),
                Err(error) => OptionalRead::Failed(error.text),
            };
            let adds_replicas = |topic: &Observed| self.factor.is_some_and(|factor| factor > topic.factors[0]);
            let is_copying = seen
                .broker_state
                .value()
                .is_some_and(|state| state.reassignments.iter().any(|one| one.topic == self.name));
            if seen.host.is_gated() && (is_copying || seen.topic.as_ref().is_some_and(adds_replicas)) {
                seen.metrics = Box::pin(metrics::for_a_step(aws, &found, look)).await;
            }
        }
        Ok(())
    }

    fn is_listed(_: &Aws) -> bool {
        true
    }

    /// Finds principals and teams as well as topics, since one read of the ownership records has all three.
    async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        Ok(recorded::existing(aws, search).await?)
    }

    async fn import(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        let Importer { aws, since, .. } = *importer;
        cluster::import_inside(
            importer,
            "topics",
            |cluster, login| async move { import(aws, &cluster, login, since).await },
        )
        .await
    }
}

fn reachable(topic: &Topic, seen: &Observation) -> Option<(Arc<Cluster>, BrokerAccess)> {
    seen.host.cluster.clone().zip(seen.host.access(topic.login.as_ref()))
}

/// Returns whether the topic must be read by itself. One that matches its cluster's shared listing costs no call.
fn is_in_doubt(topic: &Topic, seen: &Observation, draft: &Plan, look: &Look) -> bool {
    // After a write the topic is read by itself, or each write would cause the whole cluster to be listed again.
    let has_written = look.since != look.woken_at;
    match seen.route {
        Route::None => false,
        Route::Kafka => {
            let differs = !draft.refusals.is_empty() || draft.steps.iter().any(|step| step.impact != Impact::Tag);
            has_written || seen.topic.is_none() || differs
        }
        // AWS's listing has no configs.
        Route::Aws(_) => {
            let had_configs = seen.record.get(&topic.subject()).is_some_and(|entry| !entry.configs.is_empty());
            let may_differ = had_configs || !topic.configs.is_empty() || !draft.is_in_sync();
            has_written || look.context().goal != Goal::Present || (seen.topic.is_some() && may_differ)
        }
    }
}

/// Handles a failed read of the brokers: waits, falls back to AWS's calls, or returns the error.
async fn observe_without_kafka(
    topic: &Topic,
    aws: &Aws,
    look: &Look<'_>,
    error: CallError,
    seen: &mut Observation<'_>,
) -> Result<(), CallError> {
    (seen.route, seen.topic) = (Route::None, None);
    match seen.host.cluster.clone() {
        // AWS's calls refuse a cluster that is not ACTIVE, and its brokers may be restarting.
        _ if seen.host.busy().is_some() => {}
        Some(found) if error.is_unreached && has_topic_calls(&found) => {
            let listed = list(aws, &found.arn, look.woken_at).await.map_err(passing)?;
            seen.take_from(&listed, &topic.name, Route::Aws(error.text));
        }
        _ if topic.while_login_is_behind(&look.context()).is_some() => {}
        _ => return Err(error),
    }
    Ok(())
}

async fn snapshot(aws: &Aws, access: &BrokerAccess, since: Instant) -> Result<Arc<Snapshot>, CallError> {
    let read = || brokers::read(aws, access, |admin| admin.topics(None).boxed());
    aws.shared::<Listings<BrokerAccess, Snapshot, CallError>>().of(access.clone()).get(since, read).await
}

/// Returns the topics as the brokers or else AWS show them, or `None` if neither does.
pub async fn by_any_route(
    aws: &Aws,
    cluster: &Cluster,
    access: &BrokerAccess,
    since: Instant,
) -> Option<Arc<Snapshot>> {
    match snapshot(aws, access, since).await {
        Err(error) if error.is_unreached && has_topic_calls(cluster) => list(aws, &cluster.arn, since).await.ok(),
        read => read.ok(),
    }
}

async fn observe_alone(
    topic: &Topic,
    aws: &Aws,
    access: &BrokerAccess,
    seen: &mut Observation<'_>,
) -> Result<(), CallError> {
    let read = brokers::read(aws, access, |admin| {
        let name = topic.name.clone();
        async move { admin.topics(Some(&name)).await }.boxed()
    });
    let Snapshot { mut topics, inherited, .. } = read.await?;
    seen.inherited.extend(inherited);
    seen.topic = topics.remove(&topic.name).map(|found| found.ok_or_else(|| hidden(&topic.name))).transpose()?;
    Ok(())
}

fn hidden(name: &str) -> CallError {
    let text = format!(
        "The login may not read the topic {name}, so nothing is known of it. Allow it describe and describeConfigs there, with what it is to change, or name another login in {}.",
        LOGIN.key
    );
    CallError { is_unreached: true, ..CallError::new(ErrorClass::Denied, text) }
}

/// Turns a rejection into a wait. AWS rejects topic reads once an update begins, before its listing shows the update.
fn passing(error: AwsError) -> CallError {
    let error = CallError::from(error);
    let is_passing = [ErrorClass::Rejected, ErrorClass::NotFound].contains(&error.class);
    CallError { class: if is_passing { ErrorClass::TooSoon } else { error.class }, ..error }
}

fn observed(partitions: Option<i32>, factor: Option<i32>) -> Option<Observed> {
    Some(Observed {
        partitions: partitions?.unsigned_abs(),
        factors: [factor?.unsigned_abs(); 2],
        ..Observed::default()
    })
}

/// Lists the topics through AWS, which leaves out their configs.
async fn list(aws: &Aws, arn: &str, since: Instant) -> Result<Arc<Snapshot>, AwsError> {
    let read = || async {
        let listed = topic_calls::listed(aws, arn).await?.into_iter();
        let topics =
            listed.map(|(name, topic)| Some((name, Some(observed(topic.partition_count, topic.replication_factor)?))));
        Ok(Snapshot::new(all_readable("kafka:ListTopics", topics)?, Configs::new()))
    };
    aws.shared::<Listings<String, Snapshot>>().of(arn.to_owned()).get(since, read).await
}

async fn describe(aws: &Aws, arn: &str, name: &str) -> Result<Option<Observed>, AwsError> {
    let (action, request) = ("kafka:DescribeTopic", aws.kafka().describe_topic().cluster_arn(arn).topic_name(name));
    let Some(reply) = if_found(aws.read(action, || request.clone().send()).await)? else { return Ok(None) };
    let transition = reply.status.map(|status| status.as_str().to_owned()).filter(|status| status != "ACTIVE");
    let configs =
        reply.configs.as_deref().filter(|text| !text.is_empty()).map_or(Some(Configs::new()), topic_calls::decode);
    let found = observed(reply.partition_count, reply.replication_factor)
        .or_else(|| transition.as_ref().map(|_| Observed::default()));
    let found: Vec<_> =
        all_readable(action, [found.zip(configs).map(|(found, configs)| Observed { transition, configs, ..found })])?;
    Ok(found.into_iter().next())
}

/// Returns the topics with their configs, and whether only AWS has shown them. That costs a call for each, up to a limit.
pub async fn with_configs(
    aws: &Aws,
    cluster: &Cluster,
    access: &BrokerAccess,
    since: Instant,
) -> Result<(Arc<Snapshot>, bool), CallError> {
    const MOST_DESCRIBED: usize = 200;
    match snapshot(aws, access, since).await {
        Err(_) if has_topic_calls(cluster) => {}
        read => return Ok((read?, false)),
    }
    let mut topics = list(aws, &cluster.arn, since).await?.topics.clone();
    for (name, topic) in topics.iter_mut().take(MOST_DESCRIBED) {
        *topic = describe(aws, &cluster.arn, name).await?;
    }
    Ok((Snapshot::new(topics, Configs::new()).into(), true))
}

/// Returns the configs that each topic sets itself. A topic that only AWS shows counts as having none.
pub async fn own_configs(
    aws: &Aws,
    cluster: &Cluster,
    access: &BrokerAccess,
    since: Instant,
) -> Result<BTreeMap<String, Configs>, CallError> {
    let listed = if has_topic_calls(cluster) { list(aws, &cluster.arn, since).await.ok() } else { None };
    let mut all: BTreeMap<_, _> =
        listed.iter().flat_map(|listed| listed.topics.keys()).map(|name| (name.clone(), Configs::new())).collect();
    match snapshot(aws, access, since).await {
        Ok(snapshot) => all
            .extend(snapshot.topics.clone().into_iter().map(|(name, topic)| (name, topic.unwrap_or_default().configs))),
        Err(error) if listed.is_none() => return Err(error),
        Err(_) => {}
    }
    Ok(all)
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, CallError> {
    let write = async {
        if call.is_by_aws {
            return Ok(send_to_aws(call, aws).await?);
        }
        let (name, write, permit) = (call.name.clone(), call.write.clone(), aws.permit.clone());
        let is_cleared = permit.may_delete() || !matches!(write, Write::Delete);
        let sent = brokers::write(aws, &call.access, |admin| {
            async move { admin.write_topic(&name, &write, &|| is_cleared && permit.holds()).await }.boxed()
        });
        sent.await.map(|()| Receipt::default())
    };
    record::around(aws, &call.access.arn, &call.edits, write).await
}

async fn send_to_aws(Call { access, name, write, .. }: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let encode = |configs: Value| (configs != json!({})).then(|| BASE64_STANDARD.encode(configs.to_string()));
    let update = aws.kafka().update_topic().cluster_arn(&access.arn).topic_name(name);
    Ok(match write {
        Write::Create { partitions, factor, configs } => {
            let request = aws.kafka().create_topic().cluster_arn(&access.arn).topic_name(name);
            let request = request.set_configs(encode(json!(configs)));
            let request = request.partition_count(partitions.cast_signed()).replication_factor(factor.cast_signed());
            aws.write("kafka:CreateTopic", request.send()).await?.into()
        }
        Write::Grow(count) => {
            aws.write("kafka:UpdateTopic", update.partition_count(count.cast_signed()).send()).await?.into()
        }
        Write::Configure(configs) => {
            aws.write("kafka:UpdateTopic", update.set_configs(encode(json!(configs))).send()).await?.into()
        }
        Write::Delete => {
            let request = aws.kafka().delete_topic().cluster_arn(&access.arn).topic_name(name);
            aws.write("kafka:DeleteTopic", request.send()).await?.into()
        }
    })
}

/// Returns the topics with their own configs. AWS does not mark those, so there they are what differs from `inherited`.
async fn with_own_configs(
    aws: &Aws,
    cluster: &Cluster,
    access: &BrokerAccess,
    inherited: &Configs,
    since: Instant,
) -> Result<BTreeMap<String, Observed>, CallError> {
    let mut topics = match snapshot(aws, access, since).await {
        Ok(snapshot) => snapshot.topics.clone(),
        Err(error) if error.is_unreached && has_topic_calls(cluster) => BTreeMap::new(),
        Err(error) => return Err(error),
    };
    if has_topic_calls(cluster) && cluster.state == "ACTIVE" {
        let listed = list(aws, &cluster.arn, since).await?;
        let unread = listed
            .topics
            .keys()
            .filter(|name| !topic::is_internal(name) && topics.get(*name).is_none_or(Option::is_none));
        let whole = |name: String| async move {
            let mut found = describe(aws, &cluster.arn, &name).await?;
            let is_own = |name: &String, value: &mut String| {
                inherited.get(name).is_some_and(|usual| *usual != configs::plain(name, value))
            };
            found.iter_mut().for_each(|found| found.configs.retain(is_own));
            Ok::<_, AwsError>(found.map(|found| (name, Some(found))))
        };
        let unread = stream::iter(Vec::from_iter(unread.cloned())).map(whole).buffered(topic_calls::READ_AT_ONCE);
        topics.extend(unread.try_collect::<Vec<_>>().await?.into_iter().flatten());
    }
    topics.retain(|name, _| !topic::is_internal(name));
    topics.into_iter().map(|(name, found)| found.ok_or_else(|| hidden(&name)).map(|found| (name, found))).collect()
}

async fn import(
    aws: &Aws,
    cluster: &Cluster,
    login: Option<String>,
    since: Instant,
) -> Result<Vec<Imported>, CallError> {
    let record = record::read(aws, &cluster.arn, since).await?;
    let profile = Profile::of(cluster, configuration::running(aws, cluster).await?.as_ref(), &Configs::new());
    let imported = |(name, mut found): (String, Observed)| {
        found.configs.retain(|config, _| profile.lets_set(config, true) && !LISTS.contains(&config.as_str()));
        let entry = record.get(&Subject::Topic(name.clone()));
        let shares =
            entry.into_iter().flat_map(|entry| &entry.shared_with).filter(|(_, share)| !share.allow.is_empty());
        let spec = json!({
            "clusterARN": cluster.arn,
            "name": name,
            "partitions": found.partitions,
            "replicationFactor": (found.factors[0] == found.factors[1]).then_some(found.factors[0]),
            "configs": found.configs,
            "sharedWith": Vec::from_iter(shares.map(|(team, share)| json!({"team": team, "allow": share.allow}))),
        });
        Imported::inside(&topic::KIND, cluster, &name, spec).on_record(entry).logging_in(login.as_ref())
    };
    let topics =
        with_own_configs(aws, cluster, &BrokerAccess::to(cluster, login.as_ref()), &profile.inherited, since).await?;
    Ok(topics.into_iter().map(imported).collect())
}

impl Conformance for Topic {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let (partitions, configs) = (stage.pick(2, 4), json!({"retention.ms": stage.pick(3_600_000, 7_200_000)}));
        let spec = json!({"clusterRef": setup.cluster_ref(), "partitions": partitions, "replicationFactor": if setup.express { 3 } else { 2 }, "configs": configs});
        let annotations = json!({"services.k8s.aws/deletion-policy": "delete"});
        vec![Scenario { annotations, ..setup.scenario(&KIND, "two topics, and parameters in SSM", spec) }]
    }
}
