//! Reads and writes topics.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use brokerkeeper_core::error::CallError;
use brokerkeeper_kinds::msk::topic::configs::Configs;
use brokerkeeper_kinds::msk::topic::{Observed, Snapshot, Write};
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};

use crate::admin::Admin;
use crate::connection::BROKER_TIMEOUT;
use crate::error::check;
use crate::read::{self, TOPIC, topic_name};
use crate::write::{Permit, alter, withdrawn_unless};

/// From this version of DeleteTopics on, each topic is a structure instead of a plain name.
const NAMES_OR_IDS: i16 = 6;
/// Topics are described in chunks, so that no reply is larger than a few megabytes.
const DESCRIBED_AT_ONCE: usize = 1000;

impl Admin {
    /// Reads one topic, or else all. Kafka may omit a topic that the login cannot see, unless it is asked for by name.
    pub async fn topics(&mut self, only: Option<&str>) -> Result<Snapshot, CallError> {
        let connection = self.controller().await?;
        let listed = read::metadata(connection, only.map(|name| [name].into())).await?;
        let has_partitions = listed.iter().any(|topic| !topic.partitions.is_empty());
        // A serverless cluster has no reassignments, and a login may lack the right to list them.
        let running = match if has_partitions { read::reassignments(connection).await } else { Ok(Vec::new()) } {
            Err(error) if !error.class.is_transient() => Vec::new(),
            running => running?,
        };
        let adding: HashMap<_, _> = running.iter().map(|one| ((one.topic.as_str(), one.index), &one.adding)).collect();
        let (mut topics, mut inherited) = (BTreeMap::new(), Configs::new());
        for topic in &listed {
            let name = topic.name.as_ref().map_or("", |name| name.as_str());
            match ResponseError::try_from_code(topic.error_code) {
                Some(ResponseError::UnknownTopicOrPartition) => continue,
                Some(ResponseError::TopicAuthorizationFailed) => topics.insert(name.to_owned(), None),
                _ => {
                    check(&format!("to describe {name}"), topic.error_code, None)?;
                    let factors = topic.partitions.iter().map(|one| {
                        let is_new = |id: &i32| {
                            adding.get(&(name, one.partition_index)).is_some_and(|adding| adding.contains(id))
                        };
                        one.replica_nodes.iter().filter(|id| !is_new(&id.0)).count() as u32
                    });
                    let factors = [factors.clone().min(), factors.max()].map(Option::unwrap_or_default);
                    topics.insert(
                        name.to_owned(),
                        Some(Observed { partitions: topic.partitions.len() as u32, factors, ..Observed::default() }),
                    )
                }
            };
        }
        let visible: Vec<_> =
            topics.iter().filter(|(_, topic)| topic.is_some()).map(|(name, _)| name.clone()).collect();
        for names in visible.chunks(DESCRIBED_AT_ONCE) {
            for result in read::describe(connection, TOPIC, names.iter().cloned(), None).await? {
                let name = result.resource_name.as_str();
                if result.error_code == ResponseError::TopicAuthorizationFailed.code() {
                    topics.insert(name.to_owned(), None);
                    continue;
                } else if result.error_code == ResponseError::UnknownTopicOrPartition.code() {
                    topics.remove(name);
                }
                read::check_described(&result)?;
                let Some(Some(topic)) = topics.get_mut(name) else { continue };
                for (config, value) in result.configs.iter().filter_map(|one| Some((one, one.value.as_ref()?))) {
                    let into = if config.config_source == TOPIC.1 { &mut topic.configs } else { &mut inherited };
                    if !into.contains_key(config.name.as_str()) {
                        into.insert(config.name.to_string(), value.to_string());
                    }
                }
            }
        }
        Ok(Snapshot::new(topics, inherited))
    }

    /// Returns those of the topics that are known not to exist.
    pub(crate) async fn missing_topics(&mut self, names: BTreeSet<&str>) -> Result<BTreeSet<String>, CallError> {
        let listed = read::metadata(self.controller().await?, Some(names)).await?.into_iter();
        let missing = listed.filter(|topic| topic.error_code == ResponseError::UnknownTopicOrPartition.code());
        Ok(missing.filter_map(|topic| Some(topic.name?.to_string())).collect())
    }

    pub async fn write_topic(&mut self, name: &str, write: &Write, permit: Permit<'_>) -> Result<(), CallError> {
        let connection = self.controller().await?;
        withdrawn_unless(permit())?;
        match write {
            Write::Create { partitions, factor, configs } => {
                let config = |(name, value): (String, String)| {
                    CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
                };
                let topic = CreatableTopic::default()
                    .with_name(topic_name(name))
                    .with_num_partitions(partitions.cast_signed())
                    .with_replication_factor(*factor as i16)
                    .with_configs(configs.clone().into_iter().map(config).collect());
                let request = CreateTopicsRequest::default().with_timeout_ms(BROKER_TIMEOUT);
                let results = connection.call(request.with_topics(vec![topic])).await?.topics;
                results.iter().try_for_each(|one| check("the topic", one.error_code, one.error_message.as_ref()))
            }
            Write::Grow(count) => {
                let topic = CreatePartitionsTopic::default()
                    .with_name(topic_name(name))
                    .with_count(count.cast_signed())
                    .with_assignments(None);
                let request = CreatePartitionsRequest::default().with_timeout_ms(BROKER_TIMEOUT);
                let results = connection.call(request.with_topics(vec![topic])).await?.results;
                results.iter().try_for_each(|one| check("the partitions", one.error_code, one.error_message.as_ref()))
            }
            Write::Configure(configs) => {
                let settings = configs.clone().into_iter().map(|(config, value)| (name, config, value));
                alter(connection, TOPIC, settings.collect(), permit).await
            }
            Write::Delete => {
                let request = DeleteTopicsRequest::default().with_timeout_ms(BROKER_TIMEOUT);
                let request = match connection.version_of::<DeleteTopicsRequest>()? >= NAMES_OR_IDS {
                    true => request.with_topics(vec![DeleteTopicState::default().with_name(Some(topic_name(name)))]),
                    false => request.with_topic_names(vec![topic_name(name)]),
                };
                let reply = connection.call(request).await?;
                reply
                    .responses
                    .iter()
                    .try_for_each(|one| check("to delete the topic", one.error_code, one.error_message.as_ref()))
            }
        }
    }
}
