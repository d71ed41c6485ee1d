//! The reads and writes of replicators.

mod source;

use std::sync::Arc;

use aws_sdk_kafka::operation::describe_replicator::DescribeReplicatorOutput;
use aws_sdk_kafka::types as sdk;
use brokerkeeper_core::error::CallError;
use brokerkeeper_core::plan::{Context, HealthReport, Hold, Plan, Step};
use brokerkeeper_core::resource::{Claim, Goal};
use brokerkeeper_engine::driver::{Existing, HealthCheck, Look, Receipt, Search};
use brokerkeeper_kinds::msk::cluster::{ClientLogin, ClusterClient};
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::replicator::spec::{End, Groups, Logs, ReplicatorSpec, Topics};
use brokerkeeper_kinds::msk::replicator::{Call, KIND, Observation, Observed, Replicator, Source, plan};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::Instant;

use super::{cluster, tags};
use crate::client::{Aws, AwsError, Listing, Session, Writer, all_readable, if_found, timestamp};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Detail, Imported, Importer, ManagedKind, Reader, sent_by};

type Replicators = Vec<Arc<Observed>>;

impl ManagedKind for Replicator {
    type Observation<'a> = Observation<'a>;

    async fn observe<'a>(
        &'a self,
        Reader { aws, session, look, .. }: Reader<'a>,
    ) -> Result<Observation<'a>, CallError> {
        let (Context { peers, goal, .. }, replicators) = (look.context(), list(aws, look.since).await?);
        // A delete must not need the source's region, which may be the one that is down.
        let [source, target] = if goal == Goal::Present {
            let source =
                cluster::host(&self.source, peers, &*session.at(self.source.place(peers))?, look.woken_at).await?;
            [source, cluster::host(&self.target, peers, aws, look.woken_at).await?]
        } else {
            [&self.source, &self.target].map(|link| link.host(peers, None))
        };
        let is_across_regions = session.region_of(self.source.place(peers)).as_deref() != Some(aws.region());
        Ok(Observation {
            replicators,
            source,
            target,
            is_across_regions,
            source_policy: OptionalRead::default(),
            contents: Source::default(),
            lag: None,
        })
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, seen: &Observation, draft: &Plan, look: &Look) -> Detail {
        Detail::Needed.only_if(
            seen.remote_source_of_new(self, &look.context()).is_some()
                || chooses_topics(draft)
                || draft.steps.iter().any(|step| step.delete_target().is_some()),
        )
    }

    async fn read_more(
        &self,
        reader: Reader<'_>,
        draft: &Plan,
        seen: &mut Self::Observation<'_>,
    ) -> Result<(), CallError> {
        let context = reader.look.context();
        if context.goal != Goal::Present {
            if let Some(found) = seen.replicators.iter().find(|found| found.name == self.name) {
                seen.lag = source::progress(reader.aws, found).await.ok().and_then(|progress| progress.lag);
            }
            return Ok(());
        }
        let aws = reader.session.at(self.source.place(context.peers))?;
        if chooses_topics(draft) {
            seen.contents = source::contents(&aws, &seen.source).await;
        }
        let Some(arn) = seen.remote_source_of_new(self, &context) else { return Ok(()) };
        let policy = cluster::policy(&aws, arn).await;
        seen.source_policy = cluster::optional_read(policy.map(|stored| Arc::new(stored.map(|stored| stored.policy))));
        Ok(())
    }

    fn is_listed(aws: &Aws) -> bool {
        aws.shared::<Listing<Replicators>>().is_used()
    }

    async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        let existing = |found: &Arc<Observed>| {
            let kept = found.clone();
            Existing {
                claim: Some(Claim::new("replicator", &found.name)),
                version: found.version.clone(),
                age: aws.age_of(found.created),
                is_being_deleted: found.state == "DELETING",
                ..Existing::new(&KIND, &found.arn, &found.tags, move |header| Self::stand_in(header, &kept))
            }
        };
        let all = list(aws, search.since).await?;
        Ok(all.iter().filter(|found| (search.is_wanted)(KIND.family, &found.tags)).map(existing).collect())
    }

    async fn import(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        let imported = |found: &Arc<Observed>| {
            let spec = match found.state.as_str() {
                "DELETING" | "FAILED" => Err(format!("it is {}", found.state)),
                _ if found.spec.source.cluster_arn.is_none() => Err("its source is not an MSK cluster".to_owned()),
                _ => Ok(json!(ReplicatorSpec { name: Some(found.name.clone()), ..found.spec.clone() })),
            };
            Imported::new(&KIND, &found.name, &found.arn, &found.tags, spec)
        };
        let all = list(importer.aws, importer.since).await;
        let all = all.map_err(|error| importer.notices.push(format!("Replicators are left out. {error}")));
        Ok(all.unwrap_or_default().iter().map(imported).collect())
    }

    async fn health(
        &self,
        aws: &Aws,
        session: &Session,
        check: &HealthCheck<'_>,
    ) -> Result<Option<HealthReport>, CallError> {
        let all = list(aws, check.since).await?;
        let Some(found) = all.iter().find(|found| found.name == self.name) else { return Ok(None) };
        let mut progress = source::progress(aws, found).await?;
        progress.is_outdated = self.has_other_patterns_than(found);
        if check.is_thorough {
            let aws = session.at(self.source.place(check.peers))?;
            match cluster::host(&self.source, check.peers, &aws, check.since).await {
                Ok(host) => source::add_to(&mut progress, &aws, &host, found).await,
                Err(error) => (progress.active_groups, progress.matching) = (Some(Err(error.to_string())), Some(None)),
            }
        }
        Ok(Some(progress.report(&found.state)))
    }

    /// The listing also has the replicators of other regions that copy from the cluster.
    async fn clients_of(aws: &Aws, cluster: &str, since: Instant) -> Result<Vec<ClusterClient>, CallError> {
        let listed = aws.shared::<Listing<Vec<sdk::ReplicatorSummary>>>().get(since, || summaries(aws)).await?;
        let uses_it = |found: &&sdk::ReplicatorSummary| {
            let mut ends =
                found.kafka_clusters_summary().iter().filter_map(|end| end.amazon_msk_cluster()?.msk_cluster_arn());
            found.replicator_state != Some(sdk::ReplicatorState::Deleting) && ends.any(|arn| arn == cluster)
        };
        let client = |found: &sdk::ReplicatorSummary| {
            let arn = found.replicator_resource_arn().or(found.replicator_arn())?;
            let claim = Claim::new("replicator", found.replicator_name()?);
            Some(ClusterClient { claim, login: ClientLogin::Iam, arn: arn.to_owned() })
        };
        Ok(all_readable(LIST, listed.iter().filter(uses_it).map(client))?)
    }
}

/// Returns whether a step chooses the topics to copy. While it waits for a cluster, the source is not read at each poll.
fn chooses_topics(draft: &Plan) -> bool {
    let is_of_topics = |step: &Step| step.changes.iter().any(|change| change.field.starts_with("spec.topics."));
    draft.busy.is_none() && !draft.holds().any(Hold::is_pending) && draft.steps.iter().any(is_of_topics)
}

const LIST: &str = "kafka:ListReplicators";

async fn summaries(aws: &Aws) -> Result<Vec<sdk::ReplicatorSummary>, AwsError> {
    let request = aws.kafka().list_replicators().max_results(100);
    aws.read_pages(
        LIST,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.replicators.unwrap_or_default(), page.next_token),
    )
    .await
}

/// Reads the replicators. The listing has no tags or settings, so each costs one more call. References to the
/// replicators of other regions that read from this one are left out.
async fn list(aws: &Aws, since: Instant) -> Result<Arc<Replicators>, AwsError> {
    let read = || async {
        let own = summaries(aws).await?.into_iter().filter(|found| found.is_replicator_reference != Some(true));
        let arns: Vec<_> = all_readable(LIST, own.map(|found| found.replicator_arn))?;
        let replies = try_join_all(arns.iter().map(|arn| async move {
            let send = || aws.kafka().describe_replicator().replicator_arn(arn).send();
            if_found(aws.read("kafka:DescribeReplicator", send).await)
        }));
        let described = replies.await?.into_iter().flatten().map(|reply| from_sdk(reply).map(Arc::new));
        all_readable("kafka:DescribeReplicator", described)
    };
    aws.shared::<Listing<Replicators>>().get(since, read).await
}

fn from_sdk(reply: DescribeReplicatorOutput) -> Option<Observed> {
    let flow = reply.replication_info_list().first().cloned();
    let flow = flow.unwrap_or_else(|| sdk::ReplicationInfoDescription::builder().build());
    let end = |alias: &Option<String>| {
        let cluster = reply.kafka_clusters().iter().find(|cluster| cluster.kafka_cluster_alias == *alias).cloned();
        let (cluster_arn, vpc) = cluster
            .map(|found| (found.amazon_msk_cluster.and_then(|msk| msk.msk_cluster_arn), found.vpc_config))
            .unwrap_or_default();
        let (subnets, security_groups) = vpc.map(|vpc| (vpc.subnet_ids, vpc.security_group_ids)).unwrap_or_default();
        End { cluster_ref: None, cluster_arn, subnets, security_groups }
    };
    let (source, target) = (end(&flow.source_kafka_cluster_alias), end(&flow.target_kafka_cluster_alias));
    let topics = flow.topic_replication.map(|topics| Topics {
        include: topics.topics_to_replicate,
        exclude: topics.topics_to_exclude,
        copy_configs: topics.copy_topic_configurations,
        copy_acls: topics.copy_access_control_lists_for_topics,
        detect_new: topics.detect_and_copy_new_topics,
        starting_position: topics.starting_position.and_then(|position| Some(position.r#type?.as_str().to_owned())),
        naming: topics.topic_name_configuration.and_then(|naming| Some(naming.r#type?.as_str().to_owned())),
    });
    let groups = flow.consumer_group_replication.map(|groups| Groups {
        include: groups.consumer_groups_to_replicate.or(Some(Vec::new())),
        exclude: groups.consumer_groups_to_exclude,
        detect_new: groups.detect_and_copy_new_consumer_groups,
        sync_offsets: groups.synchronise_consumer_group_offsets,
        offset_sync_mode: groups.consumer_group_offset_sync_mode.map(|mode| mode.as_str().to_owned()),
    });
    let logs = reply.log_delivery.and_then(|delivery| delivery.replicator_log_delivery).map(|logs| {
        let (bucket, prefix) =
            logs.s3.filter(|s3| s3.enabled == Some(true)).map(|s3| (s3.bucket, s3.prefix)).unwrap_or_default();
        Logs {
            log_group: logs.cloud_watch_logs.filter(|to| to.enabled == Some(true)).and_then(|to| to.log_group),
            delivery_stream: logs.firehose.filter(|to| to.enabled == Some(true)).and_then(|to| to.delivery_stream),
            bucket,
            prefix,
        }
    });
    Some(Observed {
        arn: reply.replicator_arn?,
        name: reply.replicator_name?,
        state: reply.replicator_state.as_ref().map_or("UNKNOWN", |state| state.as_str()).to_owned(),
        version: reply.current_version,
        reason: reply.state_info.and_then(|info| info.message),
        tags: reply.tags.into_iter().flatten().collect(),
        created: timestamp(reply.creation_time.as_ref()),
        spec: ReplicatorSpec {
            name: None,
            description: reply.replicator_description,
            role: reply.service_execution_role_arn,
            source,
            target,
            compression: flow.target_compression_type.map(|compression| compression.as_str().to_owned()),
            topics: topics.unwrap_or_default(),
            consumer_groups: groups.unwrap_or_default(),
            logs: logs.unwrap_or_default(),
            tags: None,
        },
    })
}

fn log_delivery(Logs { log_group, delivery_stream, bucket, prefix }: &Logs) -> sdk::LogDelivery {
    let [group, stream, bucket, prefix] =
        [log_group, delivery_stream, bucket, prefix].map(|text| text.clone().filter(|text| !text.is_empty()));
    let logs = sdk::ReplicatorLogDelivery::builder()
        .cloud_watch_logs(
            sdk::ReplicatorCloudWatchLogs::builder().enabled(group.is_some()).set_log_group(group).build(),
        )
        .firehose(sdk::ReplicatorFirehose::builder().enabled(stream.is_some()).set_delivery_stream(stream).build())
        .s3(sdk::ReplicatorS3::builder()
            .enabled(bucket.is_some())
            .set_prefix(bucket.as_ref().and(prefix))
            .set_bucket(bucket)
            .build());
    sdk::LogDelivery::builder().replicator_log_delivery(logs.build()).build()
}

fn kafka_cluster(end: &End) -> sdk::KafkaCluster {
    let groups = end.security_groups.clone().filter(|groups| !groups.is_empty());
    let cluster = sdk::AmazonMskCluster::builder().set_msk_cluster_arn(end.cluster_arn.clone());
    let vpc =
        sdk::KafkaClusterClientVpcConfig::builder().set_subnet_ids(end.subnets.clone()).set_security_group_ids(groups);
    sdk::KafkaCluster::builder().amazon_msk_cluster(cluster.build()).vpc_config(vpc.build()).build()
}

// These are macros because a create and an update have separate builders with the same methods.
macro_rules! topics {
    ($type:ident, $topics:expr) => {
        sdk::$type::builder()
            .set_topics_to_replicate($topics.include.clone())
            .set_topics_to_exclude($topics.exclude.clone())
            .set_copy_topic_configurations($topics.copy_configs)
            .set_copy_access_control_lists_for_topics($topics.copy_acls)
            .set_detect_and_copy_new_topics($topics.detect_new)
    };
}

macro_rules! groups {
    ($type:ident, $groups:expr) => {
        sdk::$type::builder()
            .set_consumer_groups_to_replicate($groups.include.clone())
            .set_consumer_groups_to_exclude($groups.exclude.clone())
            .set_detect_and_copy_new_consumer_groups($groups.detect_new)
            .set_synchronise_consumer_group_offsets($groups.sync_offsets)
    };
}

fn flow(spec: &ReplicatorSpec) -> sdk::ReplicationInfo {
    let (topics, groups) = (&spec.topics, &spec.consumer_groups);
    let position =
        sdk::ReplicationStartingPosition::builder().set_type(topics.starting_position.as_deref().map(Into::into));
    let naming = sdk::ReplicationTopicNameConfiguration::builder().set_type(topics.naming.as_deref().map(Into::into));
    sdk::ReplicationInfo::builder()
        .set_source_kafka_cluster_arn(spec.source.cluster_arn.clone())
        .set_target_kafka_cluster_arn(spec.target.cluster_arn.clone())
        .set_target_compression_type(spec.compression.as_deref().map(Into::into))
        .topic_replication(
            topics!(TopicReplication, topics)
                .starting_position(position.build())
                .topic_name_configuration(naming.build())
                .build(),
        )
        .consumer_group_replication(
            groups!(ConsumerGroupReplication, groups)
                .set_consumer_group_offset_sync_mode(groups.offset_sync_mode.as_deref().map(Into::into))
                .build(),
        )
        .build()
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    Ok(match call {
        Call::Create { name, spec, tags } => {
            let request = (aws.kafka().create_replicator().replicator_name(name))
                .set_description(spec.description.clone().filter(|text| !text.is_empty()))
                .set_service_execution_role_arn(spec.role.clone())
                .kafka_clusters(kafka_cluster(&spec.source))
                .kafka_clusters(kafka_cluster(&spec.target))
                .replication_info_list(flow(spec))
                .set_log_delivery(Some(log_delivery(&spec.logs)).filter(|logs| *logs != log_delivery(&Logs::default())))
                .set_tags(tags::to_sdk(tags));
            aws.write("kafka:CreateReplicator", request.send()).await?.into()
        }
        Call::Update { arn, version, spec, is_of_logs } => {
            let request =
                (aws.kafka().update_replication_info().replicator_arn(arn).set_current_version(version.clone()))
                    .set_source_kafka_cluster_arn(spec.source.cluster_arn.clone())
                    .set_target_kafka_cluster_arn(spec.target.cluster_arn.clone());
            let request = match is_of_logs {
                true => request.log_delivery(log_delivery(&spec.logs)),
                false => request
                    .topic_replication(topics!(TopicReplicationUpdate, spec.topics).build())
                    .consumer_group_replication(groups!(ConsumerGroupReplicationUpdate, spec.consumer_groups).build()),
            };
            aws.write("kafka:UpdateReplicationInfo", request.send()).await?.into()
        }
        Call::Delete { arn, version } => {
            let request = aws.kafka().delete_replicator().replicator_arn(arn).set_current_version(version.clone());
            aws.write("kafka:DeleteReplicator", request.send()).await?.into()
        }
    })
}

impl Conformance for Replicator {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let Some(role) = setup.replicator_role.as_ref().filter(|_| stage >= Stage::Connected) else {
            return Vec::new();
        };
        let end =
            |name: &str| json!({"clusterRef": {"from": {"name": name}}, "securityGroupIDs": [setup.security_group]});
        let (source, target) = (end(&setup.run), end(&format!("{}-serverless", setup.run)));
        let topics = json!({"include": [setup.run]});
        let spec = json!({"serviceExecutionRoleARN": role, "source": source, "target": target, "topics": topics});
        vec![setup.scenario(&KIND, "a replicator between the two clusters", spec)]
    }
}
