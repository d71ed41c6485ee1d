//! The simulator's own requests, which are the same to the model and to real brokers.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;
use serde_json::{Value, json};

use super::answers::{BROKER, TOPIC, Visit, text};
use super::frames::{self, Asked};
use super::{Configs, Kafka, Partition, Topic, Topics};

pub trait Brokers {
    /// To one broker, or with `None` to any.
    fn send(&mut self, broker: Option<i32>, frame: Bytes) -> io::Result<Bytes>;

    fn ask<R: Request>(&mut self, broker: Option<i32>, version: i16, request: &R) -> io::Result<R::Response> {
        frames::ask(request, version, |frame| self.send(broker, frame))
    }

    /// With the brokers that are up.
    fn metadata(&mut self) -> io::Result<(Vec<i32>, Topics)> {
        let reply = self.ask(None, 9, &MetadataRequest::default().with_topics(None))?;
        let ids = |ids: &[BrokerId]| ids.iter().map(|id| id.0).collect();
        let mut topics = Topics::new();
        for mut topic in reply.topics {
            topic.partitions.sort_by_key(|one| one.partition_index);
            let partitions = topic.partitions.iter().map(|one| Partition {
                replicas: ids(&one.replica_nodes),
                isr: ids(&one.isr_nodes),
                leader: one.leader_id.0,
                ..Partition::default()
            });
            topics.insert(
                topic.name.unwrap_or_default().to_string(),
                Topic { configs: Configs::new(), partitions: partitions.collect() },
            );
        }
        for (name, configs) in self.own_configs(None, topics.keys().cloned().collect())? {
            topics.entry(name).and_modify(|topic| topic.configs = configs);
        }
        Ok((reply.brokers.iter().map(|broker| broker.node_id.0).collect(), topics))
    }

    /// Of that broker, or else of topics. Without the defaults.
    fn own_configs(&mut self, broker: Option<i32>, names: Vec<String>) -> io::Result<BTreeMap<String, Configs>> {
        let (kind, source) = if broker.is_some() { (BROKER, 2) } else { (TOPIC, 1) };
        let resource = describe_configs_request::DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_configuration_keys(None);
        let resources = names.into_iter().map(|name| resource.clone().with_resource_name(name.into())).collect();
        let results =
            self.ask(broker, 4, &DescribeConfigsRequest::default().with_resources(resources))?.results.into_iter();
        let own = |result: describe_configs_response::DescribeConfigsResult| {
            let own = result.configs.into_iter().filter(|config| config.config_source == source);
            (
                result.resource_name.to_string(),
                own.map(|one| (one.name.to_string(), one.value.unwrap_or_default().to_string())).collect(),
            )
        };
        Ok(results.map(own).collect())
    }
}

impl Brokers for Kafka {
    fn send(&mut self, broker: Option<i32>, frame: Bytes) -> io::Result<Bytes> {
        if let Some(real) = &self.real {
            return real.addresses().send(broker, frame);
        }
        let any = || self.brokers.keys().copied().find(|id| self.is_up(*id));
        let broker = broker.or_else(any).filter(|id| self.is_up(*id)).ok_or(io::ErrorKind::ConnectionRefused)?;
        self.answer(
            Asked::read(frame)?,
            &Visit {
                is_before_2_8: false,
                broker,
                address: &|_| Default::default(),
                is_denied: false,
                principal: None,
                requires_acls: false,
            },
        )
    }
}

pub fn all_succeeded(mut codes: impl Iterator<Item = i16>) -> io::Result<()> {
    codes.find_map(ResponseError::try_from_code).map_or(Ok(()), |error| Err(io::Error::other(error)))
}

impl Kafka {
    pub fn create_topic(&mut self, name: &str, partitions: i32, factor: i16, configs: &Configs) -> io::Result<()> {
        use create_topics_request::*;
        let configs = configs
            .iter()
            .map(|(name, value)| CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value))));
        let topic = CreatableTopic::default().with_name(TopicName(text(name))).with_configs(configs.collect());
        let topics = vec![topic.with_num_partitions(partitions).with_replication_factor(factor)];
        self.is_wanted = true;
        let reply = self.ask(None, 5, &CreateTopicsRequest::default().with_timeout_ms(10_000).with_topics(topics))?;
        all_succeeded(reply.topics.iter().map(|topic| topic.error_code))
    }

    pub fn create_partitions(&mut self, name: &str, count: i32) -> io::Result<()> {
        let topic = create_partitions_request::CreatePartitionsTopic::default()
            .with_name(TopicName(text(name)))
            .with_assignments(None);
        let request =
            CreatePartitionsRequest::default().with_timeout_ms(10_000).with_topics(vec![topic.with_count(count)]);
        all_succeeded(self.ask(None, 2, &request)?.results.iter().map(|topic| topic.error_code))
    }

    pub fn delete_topic(&mut self, name: &str) -> io::Result<()> {
        let request =
            DeleteTopicsRequest::default().with_timeout_ms(10_000).with_topic_names(vec![TopicName(text(name))]);
        all_succeeded(self.ask(None, 4, &request)?.responses.iter().map(|topic| topic.error_code))
    }

    pub fn replace_configs(&mut self, topic: &str, configs: &Configs) -> io::Result<()> {
        use alter_configs_request::*;
        let configs = configs
            .iter()
            .map(|(name, value)| AlterableConfig::default().with_name(text(name)).with_value(Some(text(value))));
        let resource = AlterConfigsResource::default().with_resource_type(TOPIC).with_resource_name(text(topic));
        let request = AlterConfigsRequest::default().with_resources(vec![resource.with_configs(configs.collect())]);
        all_succeeded(self.ask(None, 1, &request)?.responses.iter().map(|one| one.error_code))
    }

    /// Each is its principal, permission, operation, resource type, pattern type, name and host, with Kafka's codes.
    fn list_acls(&mut self) -> io::Result<Vec<Value>> {
        let every = DescribeAclsRequest::default()
            .with_resource_name_filter(None)
            .with_principal_filter(None)
            .with_host_filter(None);
        let every =
            every.with_resource_type_filter(1).with_pattern_type_filter(1).with_operation(1).with_permission_type(1);
        let resources = self.ask(None, 2, &every)?.resources;
        let all = resources.iter().flat_map(|resource| resource.acls.iter().map(move |acl| (resource, acl)));
        Ok(all
            .map(|(of, acl)| {
                json!([
                    &*acl.principal,
                    acl.permission_type,
                    acl.operation,
                    of.resource_type,
                    of.pattern_type,
                    &*of.resource_name,
                    &*acl.host
                ])
            })
            .collect())
    }

    /// Each has its `entity`, in which a default has no name, and its `values`.
    fn list_quotas(&mut self) -> io::Result<Vec<Value>> {
        let entries = self.ask(None, 0, &DescribeClientQuotasRequest::default())?.entries.into_iter().flatten();
        let quota = |entry: describe_client_quotas_response::EntryData| {
            let entity: Value =
                entry.entity.iter().map(|part| (&*part.entity_type, part.entity_name.as_deref())).collect();
            json!({"entity": entity, "values": entry.values.iter().map(|one| (&*one.key, one.value)).collect::<Value>()})
        };
        Ok(entries.map(quota).collect())
    }

    pub fn start_reassignment(&mut self, topic: &str, index: i32, replicas: Vec<i32>) -> io::Result<()> {
        use alter_partition_reassignments_request::*;
        let partition = ReassignablePartition::default().with_partition_index(index);
        let partitions = vec![partition.with_replicas(Some(replicas.into_iter().map(BrokerId).collect()))];
        let topics = vec![ReassignableTopic::default().with_name(TopicName(text(topic))).with_partitions(partitions)];
        let reply = self.ask(None, 0, &AlterPartitionReassignmentsRequest::default().with_topics(topics))?;
        all_succeeded(
            reply
                .responses
                .iter()
                .flat_map(|topic| &topic.partitions)
                .map(|one| one.error_code)
                .chain([reply.error_code]),
        )
    }

    /// Of a topic, or else of a broker. No value removes it.
    pub fn configure(&mut self, of: Result<&str, i32>, name: &str, value: Option<&str>) -> io::Result<()> {
        use incremental_alter_configs_request::*;
        let config = AlterableConfig::default().with_name(text(name)).with_value(value.map(text));
        let resource = AlterConfigsResource::default()
            .with_resource_type(if of.is_ok() { TOPIC } else { BROKER })
            .with_resource_name(of.map_or_else(|id| id.to_string().into(), text))
            .with_configs(vec![config.with_config_operation(value.is_none().into())]);
        let reply = self.ask(of.err(), 1, &IncrementalAlterConfigsRequest::default().with_resources(vec![resource]))?;
        all_succeeded(reply.responses.iter().map(|one| one.error_code))
    }

    /// All that the brokers which are up say.
    pub fn inspect(&mut self) -> io::Result<Value> {
        let ((up, topics), mut brokers) = (Brokers::metadata(self)?, serde_json::Map::new());
        let mut sizes = std::collections::HashMap::<String, i64>::new();
        for id in up {
            let disks = self.ask(Some(id), 2, &DescribeLogDirsRequest::default().with_topics(None))?.results;
            for topic in disks.iter().flat_map(|disk| &disk.topics) {
                *sizes.entry(topic.name.to_string()).or_default() +=
                    topic.partitions.iter().map(|one| one.partition_size).sum::<i64>();
            }
            let held = disks.iter().flat_map(|disk| &disk.topics).flat_map(|topic| &topic.partitions);
            let configs = self.own_configs(Some(id), vec![id.to_string()])?.pop_first().unwrap_or_default().1;
            let (zone, bytes) =
                (self.brokers.get(&id).map(|broker| broker.zone), held.map(|one| one.partition_size).sum::<i64>());
            brokers.insert(id.to_string(), json!({"zone": zone, "bytes": bytes, "configs": configs}));
        }
        let running = self.ask(None, 0, &ListPartitionReassignmentsRequest::default().with_topics(None))?.topics;
        let topic = |(name, topic): (String, Topic)| {
            let partitions = topic
                .partitions
                .iter()
                .map(|one| json!({"replicas": one.replicas, "isr": one.isr, "leader": one.leader}));
            let bytes = sizes.get(&name).copied().unwrap_or_default();
            (name, json!({"bytes": bytes, "configs": topic.configs, "partitions": partitions.collect::<Vec<_>>()}))
        };
        Ok(json!({
            "brokers": brokers,
            "acls": self.list_acls()?,
            "quotas": self.list_quotas()?,
            "topics": topics.into_iter().map(topic).collect::<serde_json::Map<_, _>>(),
            "reassigning": running.iter().map(|topic| topic.partitions.len()).sum::<usize>(),
        }))
    }
}
