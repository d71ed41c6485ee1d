//! Topics, for clusters on which AWS has no calls for them.

use std::collections::BTreeMap;

use brokerkeeper_core::error::CallError;
use brokerkeeper_kinds::msk::topic::configs::Configs;
use brokerkeeper_kinds::msk::topic::{Observed, Write};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest};

use crate::admin::Admin;
use crate::connection::BROKER_TIMEOUT;
use crate::error::check;
use crate::read::{self, TOPIC, topic_name};
use crate::write::{Permit, alter, withdrawn_unless};

/// From this version on, a topic to delete is a structure.
const NAMES_OR_IDS: i16 = 6;

impl Admin {
    /// Without their configs. A partition that is being reassigned has more replicas than its topic's factor.
    pub async fn topics(&mut self) -> Result<BTreeMap<String, Observed>, CallError> {
        let mut topics = BTreeMap::<_, Observed>::new();
        for partition in read::partitions(self.controller()?, None).await? {
            let (topic, replicas) =
                (topics.entry(partition.topic.to_string()).or_default(), partition.replicas.len() as u32);
            topic.factor = if topic.partitions == 0 { replicas } else { topic.factor.min(replicas) };
            topic.partitions += 1;
        }
        Ok(topics)
    }

    /// With the defaults. A login may be allowed some topics and not others.
    pub async fn configs(
        &mut self,
        topics: Vec<String>,
    ) -> Result<BTreeMap<String, Result<Configs, CallError>>, CallError> {
        let results = read::describe(self.controller()?, TOPIC, topics.into_iter(), None).await?.into_iter();
        Ok(results
            .map(|result| {
                let configs = result
                    .configs
                    .iter()
                    .filter_map(|one| Some((one.name.to_string(), one.value.as_ref()?.to_string())));
                (result.resource_name.to_string(), read::check_described(&result).map(|()| configs.collect()))
            })
            .collect())
    }

    pub async fn write_topic(&mut self, name: &str, write: &Write, permit: Permit<'_>) -> Result<(), CallError> {
        let connection = self.controller()?;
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
                let reply = connection
                    .call(CreateTopicsRequest::default().with_timeout_ms(BROKER_TIMEOUT).with_topics(vec![topic]))
                    .await?;
                reply.topics.iter().try_for_each(|one| check("the topic", one.error_code, one.error_message.as_ref()))
            }
            Write::Grow(count) => {
                let topic = CreatePartitionsTopic::default()
                    .with_name(topic_name(name))
                    .with_count(count.cast_signed())
                    .with_assignments(None);
                let reply = connection
                    .call(CreatePartitionsRequest::default().with_timeout_ms(BROKER_TIMEOUT).with_topics(vec![topic]))
                    .await?;
                reply
                    .results
                    .iter()
                    .try_for_each(|one| check("the partitions", one.error_code, one.error_message.as_ref()))
            }
            Write::Configure(configs) => {
                let settings = configs.clone().into_iter().map(|(config, value)| (name, config, Some(value)));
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
