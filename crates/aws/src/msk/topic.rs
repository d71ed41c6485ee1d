//! The reads and writes of topics: by AWS's calls where the cluster has them, and else by the Kafka protocol.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::resource::{Goal, Resource};
use brokerkeeper_engine::driver::{Look, Receipt, Sighting};
use brokerkeeper_kinds::msk::cluster::Observed as Cluster;
use brokerkeeper_kinds::msk::cluster::observation::Reading;
use brokerkeeper_kinds::msk::link::Door;
use brokerkeeper_kinds::msk::topic::configs::{self, Configs};
use brokerkeeper_kinds::msk::topic::{
    self, Call, Observation, Observed, Topic, Write, has_topic_calls, needs_brokers, plan,
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{brokers, cluster, topic_calls};
use crate::client::{Aws, AwsError, Listings, Writer, all_readable, if_found};
use crate::found::Imported;

type Topics = BTreeMap<String, Observed>;

/// As the brokers have them.
struct Held {
    topics: Topics,
    configs: BTreeMap<String, Result<Configs, CallError>>,
}

pub async fn observe_and_plan(topic: &Topic, aws: &Aws, look: &Look<'_>) -> Result<Sighting, CallError> {
    let context = look.context();
    // Each write would have the whole cluster listed again, so after one the topic is read by itself.
    let (since, has_written) = (look.woken_at, look.since > look.woken_at);
    let host = cluster::host(&topic.link, context.peers, aws, look.since).await?;
    let mut seen = Observation { host, topic: None, inside: Reading::NotMade };
    let (Some(found), Some(door)) =
        (seen.host.cluster.clone().filter(|found| found.state == "ACTIVE"), seen.host.door(topic.login.as_ref()))
    else {
        return Ok(plan(topic, &seen, &context).into());
    };
    if !has_topic_calls(&found) {
        let held = aws
            .shared::<Listings<Door, Held, CallError>>()
            .of(door.clone())
            .get(look.since, || held(aws, &door))
            .await?;
        seen.topic = held.topics.get(&topic.name).cloned();
        if let Some((found, configs)) = seen.topic.as_mut().zip(held.configs.get(&topic.name)) {
            found.configs = configs
                .clone()
                .or_else(|error| if topic.configs.is_empty() { Ok(Configs::new()) } else { Err(error) })?;
        }
    } else {
        if !has_written {
            let listing = aws.shared::<Listings<String, Topics>>().of(found.arn.clone());
            seen.topic = listing.get(since, || list(aws, &found.arn)).await.map_err(passing)?.get(&topic.name).cloned();
        }
        let is_in_doubt = || !topic.configs.is_empty() || !plan(topic, &seen, &context).is_in_sync();
        let is_deleted = context.goal != Goal::Present && !topic.header().retain;
        if has_written || is_deleted || (seen.topic.is_some() && is_in_doubt()) {
            seen.topic = describe(aws, &found.arn, &topic.name).await.map_err(passing)?;
        }
    }
    if let Some(settings) = found.settings().filter(|_| needs_brokers(topic, &found, seen.topic.as_ref())) {
        seen.inside = match Box::pin(brokers::inside(aws, &found.arn, settings.brokers, door.login.as_deref())).await {
            Ok(mut inside) => {
                inside.throttles.topic = Some(topic.name.clone());
                Reading::Made(Arc::new(inside))
            }
            Err(error) if error.class.is_transient() && !error.is_unreached => return Err(error),
            Err(error) => Reading::Failed(error.text),
        };
    }
    Ok(plan(topic, &seen, &look.context()).into())
}

/// AWS rejects these reads from the moment that an update begins, which its listing shows later.
fn passing(error: AwsError) -> CallError {
    let error = CallError::from(error);
    let is_passing = [ErrorClass::Rejected, ErrorClass::NotFound, ErrorClass::TooSoon].contains(&error.class);
    CallError { class: if is_passing { ErrorClass::Unavailable } else { error.class }, ..error }
}

fn observed(partitions: Option<i32>, factor: Option<i32>) -> Option<Observed> {
    Some(Observed { partitions: partitions?.unsigned_abs(), factor: factor?.unsigned_abs(), ..Observed::default() })
}

async fn list(aws: &Aws, arn: &str) -> Result<Topics, AwsError> {
    let listed = topic_calls::listed(aws, arn).await?.into_iter();
    all_readable(
        "kafka:ListTopics",
        listed.map(|(name, topic)| Some((name, observed(topic.partition_count, topic.replication_factor)?))),
    )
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

async fn held(aws: &Aws, door: &Door) -> Result<Held, CallError> {
    let mut admin = brokers::to_read(aws, door).await?;
    let topics = admin.topics().await?;
    Ok(Held { configs: admin.configs(topics.keys().cloned().collect()).await?, topics })
}

pub async fn send(Call { door, is_by_aws, name, write }: &Call, aws: &Writer<'_>) -> Result<Receipt, CallError> {
    if !is_by_aws {
        let may_go = || aws.permit.holds() && (aws.permit.may_delete() || !matches!(write, Write::Delete));
        return brokers::to_write(aws, door)
            .await?
            .write_topic(name, write, &may_go)
            .await
            .map(|()| Receipt::default());
    }
    let encode = |configs: &Configs| (!configs.is_empty()).then(|| BASE64_STANDARD.encode(json!(configs).to_string()));
    let update = aws.kafka().update_topic().cluster_arn(&door.arn).topic_name(name);
    Ok(match write {
        Write::Create { partitions, factor, configs } => {
            let request =
                aws.kafka().create_topic().cluster_arn(&door.arn).topic_name(name).set_configs(encode(configs));
            let request = request.partition_count(partitions.cast_signed()).replication_factor(factor.cast_signed());
            aws.write("kafka:CreateTopic", request.send()).await?.into()
        }
        Write::Grow(count) => {
            aws.write("kafka:UpdateTopic", update.partition_count(count.cast_signed()).send()).await?.into()
        }
        Write::Configure(configs) => {
            aws.write("kafka:UpdateTopic", update.set_configs(encode(configs)).send()).await?.into()
        }
        Write::Delete => aws
            .write("kafka:DeleteTopic", aws.kafka().delete_topic().cluster_arn(&door.arn).topic_name(name).send())
            .await?
            .into(),
    })
}

async fn with_configs(aws: &Aws, cluster: &Cluster) -> Result<Topics, CallError> {
    if !has_topic_calls(cluster) {
        let Held { topics, mut configs } = held(aws, &Door { arn: cluster.arn.clone(), login: None }).await?;
        let whole = |(name, topic): (String, Observed)| {
            Ok((name.clone(), Observed { configs: configs.remove(&name).transpose()?.unwrap_or_default(), ..topic }))
        };
        return topics.into_iter().map(whole).collect();
    }
    let names = list(aws, &cluster.arn).await?.into_keys().filter(|name| !topic::is_internal(name));
    let whole = |name: String| async move {
        Ok::<_, AwsError>(describe(aws, &cluster.arn, &name).await?.map(|topic| (name, topic)))
    };
    let all: Vec<_> = stream::iter(names).map(whole).buffered(topic_calls::READ_AT_ONCE).try_collect().await?;
    Ok(all.into_iter().flatten().collect())
}

pub async fn import(aws: &Aws, cluster: &Cluster) -> Result<Vec<Imported>, CallError> {
    let is_limited = cluster.settings().is_none_or(|settings| settings.instance_type.is_express());
    let imported = |(name, found): (String, Observed)| {
        let spec = json!({
            "clusterARN": cluster.arn,
            "name": name,
            "partitions": found.partitions,
            "replicationFactor": found.factor,
            "configs": configs::unusual(&found.configs, is_limited),
        });
        Imported::inside(cluster, &name, spec)
    };
    Ok(with_configs(aws, cluster)
        .await?
        .into_iter()
        .filter(|(name, _)| !topic::is_internal(name))
        .map(imported)
        .collect())
}
