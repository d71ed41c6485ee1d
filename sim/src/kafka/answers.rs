//! The model's answers to the admin requests of the Kafka protocol. It stores no records.

use std::collections::BTreeSet;
use std::io;

use bytes::Bytes;
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::StrBytes;

use super::frames::Asked;
use super::{Configs, Kafka, acls};

pub const TOPIC: i8 = 2;
pub const BROKER: i8 = 4;

/// Each with its versions, as Kafka 3.9 has them.
const OFFERED: [(ApiKey, i16, i16); 23] = [
    (ApiKey::ApiVersions, 0, 3),
    (ApiKey::SaslHandshake, 0, 1),
    (ApiKey::SaslAuthenticate, 0, 2),
    (ApiKey::Metadata, 1, 12),
    (ApiKey::DescribeCluster, 0, 1),
    (ApiKey::CreateTopics, 2, 7),
    (ApiKey::CreatePartitions, 0, 3),
    (ApiKey::DeleteTopics, 1, 5),
    (ApiKey::DescribeAcls, 1, 3),
    (ApiKey::CreateAcls, 1, 3),
    (ApiKey::DeleteAcls, 1, 3),
    (ApiKey::AlterConfigs, 0, 2),
    (ApiKey::DescribeConfigs, 1, 4),
    (ApiKey::IncrementalAlterConfigs, 0, 1),
    (ApiKey::DescribeLogDirs, 1, 4),
    (ApiKey::ListPartitionReassignments, 0, 0),
    (ApiKey::AlterPartitionReassignments, 0, 0),
    (ApiKey::ElectLeaders, 0, 2),
    (ApiKey::DescribeClientQuotas, 0, 1),
    (ApiKey::AlterClientQuotas, 0, 1),
    (ApiKey::ListOffsets, 1, 9),
    (ApiKey::ListGroups, 0, 5),
    (ApiKey::ListTransactions, 0, 1),
];

/// The broker that a request has come to, and how.
pub struct Visit<'a> {
    pub broker: i32,
    /// Of each broker, on the same listener.
    pub address: &'a dyn Fn(i32) -> (String, u16),
    /// The login may describe everything, and alter nothing.
    pub is_denied: bool,
    /// `None` for a login that ACLs do not bind.
    pub principal: Option<&'a str>,
    pub requires_acls: bool,
    /// Kafka before 2.8 has no `DescribeCluster`, and its `Metadata` tells what a login may do.
    pub is_before_2_8: bool,
}

impl Visit<'_> {
    fn offered(&self) -> impl Iterator<Item = (ApiKey, i16, i16)> {
        OFFERED.into_iter().filter_map(|(key, min, max)| match key {
            ApiKey::DescribeCluster | ApiKey::ListTransactions if self.is_before_2_8 => None,
            ApiKey::Metadata if self.is_before_2_8 => Some((key, min, 9)),
            ApiKey::ListOffsets if self.is_before_2_8 => Some((key, min, 5)),
            _ => Some((key, min, max)),
        })
    }

    /// By bit: create 5, alter 7, describe 8, cluster action 9, describe configs 10, alter configs 11.
    fn operations(&self) -> i32 {
        if self.is_denied { 0b0101_0000_0000 } else { 0b1111_1010_0000 }
    }

    pub fn may_write(&self) -> Allowed {
        if self.is_denied { Err(ResponseError::ClusterAuthorizationFailed) } else { Ok(()) }
    }
}

pub fn code(result: Result<(), ResponseError>) -> i16 {
    result.map_or_else(|error| error.code(), |()| 0)
}

fn ids(brokers: impl IntoIterator<Item = i32>) -> Vec<BrokerId> {
    brokers.into_iter().map(BrokerId).collect()
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

impl Kafka {
    pub fn answer(&mut self, asked: Asked, visit: &Visit) -> io::Result<Bytes> {
        let (allowed, by_acl) = (visit.may_write(), |operation| self.authorizes(visit, operation, None));
        let (may_describe, may_alter, is_reassignment) = (
            by_acl(acls::DESCRIBE),
            allowed.and(by_acl(acls::ALTER)),
            asked.key == ApiKey::AlterPartitionReassignments,
        );
        let reply = match asked.key {
            key if !visit.offered().any(|(offered, ..)| offered == key) => Err(io::ErrorKind::Unsupported.into()),
            ApiKey::DescribeAcls => {
                asked.answer(|request: DescribeAclsRequest| self.describe_acls(&request, may_describe))
            }
            ApiKey::CreateAcls => asked.answer(|request: CreateAclsRequest| self.create_acls(&request, may_alter)),
            ApiKey::DeleteAcls => asked.answer(|request: DeleteAclsRequest| self.delete_acls(&request, may_alter)),
            ApiKey::DescribeClientQuotas => asked
                .answer(|request| self.describe_quotas(&request, self.authorizes(visit, acls::DESCRIBE_CONFIGS, None))),
            ApiKey::AlterClientQuotas => {
                let allowed = allowed.and(self.authorizes(visit, acls::ALTER_CONFIGS, None));
                asked.answer(|request| self.alter_quotas(request, allowed))
            }
            ApiKey::CreatePartitions => asked.answer(|request| self.grow_topics(request, visit)),
            ApiKey::DeleteTopics => asked.answer(|request| self.delete_topics(request, visit)),
            ApiKey::AlterConfigs => asked.answer(|request| self.replace_all_configs(request, allowed)),
            ApiKey::ApiVersions => asked.answer(|_: ApiVersionsRequest| {
                let api = |(key, min, max): (ApiKey, i16, i16)| {
                    api_versions_response::ApiVersion::default()
                        .with_api_key(key as i16)
                        .with_min_version(min)
                        .with_max_version(max)
                };
                ApiVersionsResponse::default().with_api_keys(visit.offered().map(api).collect())
            }),
            ApiKey::Metadata => asked.answer(|request| self.metadata(request, visit)),
            ApiKey::DescribeCluster => asked.answer(|_: DescribeClusterRequest| self.cluster(visit)),
            ApiKey::DescribeLogDirs => asked.answer(|_: DescribeLogDirsRequest| self.log_dirs(visit.broker)),
            ApiKey::DescribeConfigs => asked.answer(|request| self.describe_configs(request, visit)),
            ApiKey::ListPartitionReassignments => {
                asked.answer(|_: ListPartitionReassignmentsRequest| self.reassignments())
            }
            ApiKey::CreateTopics => asked.answer(|request| self.create_topics(request, visit)),
            ApiKey::IncrementalAlterConfigs => asked.answer(|request| self.alter_configs(request, visit)),
            ApiKey::AlterPartitionReassignments => asked.answer(|request| self.alter_reassignments(request, allowed)),
            ApiKey::ElectLeaders => asked.answer(|request| self.elect_leaders(request, allowed)),
            ApiKey::ListOffsets => asked.answer(|request| self.list_offsets(request, visit)),
            ApiKey::ListGroups => asked.answer(|_: ListGroupsRequest| {
                let group = |id: &String| {
                    let state = if self.empty_groups.contains(id) { "Empty" } else { "Stable" };
                    list_groups_response::ListedGroup::default()
                        .with_group_id(GroupId(text(id)))
                        .with_group_state(text(state))
                };
                ListGroupsResponse::default().with_groups(self.coordinated(&self.groups, visit).map(group).collect())
            }),
            ApiKey::ListTransactions => asked.answer(|_: ListTransactionsRequest| {
                let state = |id: &String| {
                    list_transactions_response::TransactionState::default()
                        .with_transactional_id(TransactionalId(text(id)))
                };
                ListTransactionsResponse::default()
                    .with_transaction_states(self.coordinated(&self.transactions, visit).map(state).collect())
            }),
            _ => Err(io::ErrorKind::Unsupported.into()),
        };
        if is_reassignment {
            self.settle_partitions();
        }
        reply
    }

    /// Each id is known to one broker alone.
    fn coordinated<'a>(&self, ids: &'a BTreeSet<String>, visit: &Visit) -> impl Iterator<Item = &'a String> {
        let (brokers, asked) = (Vec::from_iter(self.members().map(|(id, _)| id)), visit.broker);
        ids.iter().filter(move |id| brokers[id.len() % brokers.len()] == asked)
    }

    /// A broker that is down is not listed.
    fn listed<T>(&self, visit: &Visit, entry: impl Fn(BrokerId, StrBytes, i32, Option<StrBytes>) -> T) -> Vec<T> {
        let entry = |(id, broker): (i32, &super::Broker)| {
            let (host, port) = (visit.address)(id);
            entry(BrokerId(id), host.into(), port.into(), Some(format!("az{}", broker.zone + 1).into()))
        };
        self.members().filter(|(id, _)| self.is_up(*id)).map(entry).collect()
    }

    fn cluster(&self, visit: &Visit) -> DescribeClusterResponse {
        let brokers = self.listed(visit, |id, host, port, rack| {
            describe_cluster_response::DescribeClusterBroker::default()
                .with_broker_id(id)
                .with_host(host)
                .with_port(port)
                .with_rack(rack)
        });
        DescribeClusterResponse::default()
            .with_controller_id(visit.broker.into())
            .with_brokers(brokers)
            .with_cluster_authorized_operations(visit.operations())
    }

    fn metadata(&self, request: MetadataRequest, visit: &Visit) -> MetadataResponse {
        use metadata_response::*;
        let named =
            request.topics.map(|topics| topics.into_iter().filter_map(|topic| Some(topic.name?.to_string())).collect());
        let topic = |name: String| {
            let reply = MetadataResponseTopic::default().with_name(Some(TopicName(text(&name))));
            if let Err(denial) = self.authorizes(visit, acls::DESCRIBE, Some(&name)) {
                return reply.with_error_code(denial.code());
            }
            let Some(topic) = self.topics.get(&name) else {
                return reply.with_error_code(ResponseError::UnknownTopicOrPartition.code());
            };
            let partitions = topic.partitions.iter().zip(0..).map(|(one, index)| {
                let reply =
                    MetadataResponsePartition::default().with_partition_index(index).with_leader_id(one.leader.into());
                reply.with_replica_nodes(ids(one.replicas.clone())).with_isr_nodes(ids(one.isr.clone()))
            });
            reply.with_partitions(partitions.collect())
        };
        let names: Vec<String> = named.unwrap_or_else(|| {
            self.topics
                .keys()
                .filter(|name| self.authorizes(visit, acls::DESCRIBE, Some(name)).is_ok())
                .cloned()
                .collect()
        });
        let brokers = self.listed(visit, |id, host, port, rack| {
            MetadataResponseBroker::default().with_node_id(id).with_host(host).with_port(port).with_rack(rack)
        });
        let operations = if request.include_cluster_authorized_operations { visit.operations() } else { i32::MIN };
        MetadataResponse::default()
            .with_cluster_authorized_operations(operations)
            .with_controller_id(visit.broker.into())
            .with_brokers(brokers)
            .with_topics(names.into_iter().map(topic).collect())
    }

    fn log_dirs(&self, broker: i32) -> DescribeLogDirsResponse {
        use describe_log_dirs_response::*;
        let topics = self.topics.iter().map(|(name, topic)| {
            let held = topic.partitions.iter().zip(0..).filter(|(one, _)| one.replicas.contains(&broker));
            let held = held.map(|(one, index)| {
                DescribeLogDirsPartition::default()
                    .with_partition_index(index)
                    .with_partition_size(one.size_on(broker) as i64)
            });
            DescribeLogDirsTopic::default().with_name(TopicName(text(name))).with_partitions(held.collect())
        });
        DescribeLogDirsResponse::default()
            .with_results(vec![DescribeLogDirsResult::default().with_topics(topics.collect())])
    }

    fn reassignments(&self) -> ListPartitionReassignmentsResponse {
        use list_partition_reassignments_response::*;
        let topics = self.topics.iter().map(|(name, topic)| {
            let running = topic.partitions.iter().zip(0..).filter_map(|(one, index)| {
                let running = one.reassignment.as_ref()?;
                let reply = OngoingPartitionReassignment::default()
                    .with_partition_index(index)
                    .with_replicas(ids(one.replicas.clone()));
                let removing = one.replicas.iter().copied().filter(|id| !running.target.contains(id));
                Some(
                    reply
                        .with_adding_replicas(ids(running.copied.keys().copied()))
                        .with_removing_replicas(ids(removing)),
                )
            });
            OngoingTopicReassignment::default().with_name(TopicName(text(name))).with_partitions(running.collect())
        });
        ListPartitionReassignmentsResponse::default()
            .with_topics(topics.filter(|topic| !topic.partitions.is_empty()).collect())
    }

    /// A broker's own settings are asked of that broker.
    fn configs(&mut self, kind: i8, name: &str, broker: i32) -> Result<&mut Configs, ResponseError> {
        match kind {
            TOPIC => {
                self.topics.get_mut(name).map(|topic| &mut topic.configs).ok_or(ResponseError::UnknownTopicOrPartition)
            }
            _ => (self.brokers.get_mut(&broker).filter(|_| kind == BROKER && name == broker.to_string()))
                .map(|broker| &mut broker.configs)
                .ok_or(ResponseError::InvalidRequest),
        }
    }

    fn describe_configs(&mut self, request: DescribeConfigsRequest, visit: &Visit) -> DescribeConfigsResponse {
        use describe_configs_response::*;
        let defaults = self.default_configs();
        let results = request.resources.into_iter().map(|one| {
            let reply = DescribeConfigsResult::default()
                .with_resource_type(one.resource_type)
                .with_resource_name(one.resource_name.clone());
            let is_asked = |name: &str| one.configuration_keys.as_ref().is_none_or(|keys| keys.contains(&text(name)));
            let config = |(name, value): (&String, &String)| {
                let config =
                    DescribeConfigsResourceResult::default().with_name(text(name)).with_value(Some(text(value)));
                config.with_config_source(if one.resource_type == TOPIC { 1 } else { 2 })
            };
            let allowed = if one.resource_type == TOPIC {
                self.authorizes(visit, acls::DESCRIBE_CONFIGS, Some(&one.resource_name))
            } else {
                Ok(())
            };
            match allowed.and_then(|()| self.configs(one.resource_type, &one.resource_name, visit.broker)) {
                Ok(configs) => {
                    let unset =
                        defaults.iter().filter(|(name, _)| one.resource_type == TOPIC && !configs.contains_key(*name));
                    let all =
                        configs.iter().map(config).chain(unset.map(|default| config(default).with_config_source(5)));
                    reply.with_configs(all.filter(|config| is_asked(&config.name)).collect())
                }
                Err(error) => reply.with_error_code(error.code()),
            }
        });
        DescribeConfigsResponse::default().with_results(results.collect())
    }

    /// All of them or none.
    fn set_configs(&mut self, kind: i8, name: &str, broker: i32, new: Configs) -> Allowed {
        let before = self.configs(kind, name, broker)?.clone();
        if kind == TOPIC {
            self.check_configs(&before, &new)?;
        }
        self.configs(kind, name, broker).map(|configs| *configs = new)
    }

    fn alter_configs(
        &mut self,
        request: IncrementalAlterConfigsRequest,
        visit: &Visit,
    ) -> IncrementalAlterConfigsResponse {
        let replies = request.resources.into_iter().map(|one| {
            let (kind, name) = (one.resource_type, one.resource_name.as_str());
            let allowed =
                if kind == TOPIC { self.lets_change(visit, acls::ALTER_CONFIGS, name) } else { visit.may_write() };
            let result = allowed.and_then(|()| {
                let mut configs = self.configs(kind, name, visit.broker)?.clone();
                for config in &one.configs {
                    match (config.config_operation, &config.value) {
                        (0, Some(value)) => configs.insert(config.name.to_string(), value.to_string()),
                        (1, _) => configs.remove(config.name.as_str()),
                        _ => return Err(ResponseError::InvalidRequest),
                    };
                }
                self.set_configs(kind, name, visit.broker, configs)
            });
            let reply = incremental_alter_configs_response::AlterConfigsResourceResponse::default()
                .with_error_code(code(result));
            reply.with_resource_type(one.resource_type).with_resource_name(one.resource_name)
        });
        IncrementalAlterConfigsResponse::default().with_responses(replies.collect())
    }

    fn create_topics(&mut self, request: CreateTopicsRequest, visit: &Visit) -> CreateTopicsResponse {
        let replies = request.topics.into_iter().map(|one| {
            let configs = one
                .configs
                .iter()
                .filter_map(|config| Some((config.name.to_string(), config.value.as_ref()?.to_string())));
            let result = self.lets_change(visit, acls::CREATE, &one.name).and_then(|()| {
                self.add_topic(&one.name, one.num_partitions, one.replication_factor, configs.collect())
            });
            create_topics_response::CreatableTopicResult::default().with_error_code(code(result)).with_name(one.name)
        });
        CreateTopicsResponse::default().with_topics(replies.collect())
    }

    fn grow_topics(&mut self, request: CreatePartitionsRequest, visit: &Visit) -> CreatePartitionsResponse {
        let replies = request.topics.into_iter().map(|one| {
            let result =
                self.lets_change(visit, acls::ALTER, &one.name).and_then(|()| self.grow_topic(&one.name, one.count));
            create_partitions_response::CreatePartitionsTopicResult::default()
                .with_error_code(code(result))
                .with_name(one.name)
        });
        CreatePartitionsResponse::default().with_results(replies.collect())
    }

    fn delete_topics(&mut self, request: DeleteTopicsRequest, visit: &Visit) -> DeleteTopicsResponse {
        let replies = request.topic_names.into_iter().map(|name| {
            let result = self.lets_change(visit, acls::DELETE, &name).and_then(|()| self.remove_topic(&name));
            delete_topics_response::DeletableTopicResult::default().with_error_code(code(result)).with_name(Some(name))
        });
        DeleteTopicsResponse::default().with_responses(replies.collect())
    }

    fn replace_all_configs(&mut self, request: AlterConfigsRequest, allowed: Allowed) -> AlterConfigsResponse {
        let replies = request.resources.into_iter().map(|one| {
            let new: Configs = one
                .configs
                .iter()
                .filter_map(|config| Some((config.name.to_string(), config.value.as_ref()?.to_string())))
                .collect();
            let result = allowed.and_then(|()| self.set_configs(TOPIC, &one.resource_name, 0, new));
            alter_configs_response::AlterConfigsResourceResponse::default()
                .with_error_code(code(result))
                .with_resource_name(one.resource_name)
        });
        AlterConfigsResponse::default().with_responses(replies.collect())
    }

    fn alter_reassignments(
        &mut self,
        request: AlterPartitionReassignmentsRequest,
        allowed: Allowed,
    ) -> AlterPartitionReassignmentsResponse {
        use alter_partition_reassignments_response::*;
        let replies = request.topics.into_iter().map(|topic| {
            let replies = topic.partitions.into_iter().map(|one| {
                let target = one.replicas.map(|replicas| replicas.iter().map(|id| id.0).collect());
                let result = allowed.and_then(|()| self.reassign(&topic.name, one.partition_index, target));
                ReassignablePartitionResponse::default()
                    .with_partition_index(one.partition_index)
                    .with_error_code(code(result))
            });
            ReassignableTopicResponse::default().with_partitions(replies.collect()).with_name(topic.name)
        });
        AlterPartitionReassignmentsResponse::default().with_responses(replies.collect())
    }

    fn elect_leaders(&mut self, request: ElectLeadersRequest, allowed: Allowed) -> ElectLeadersResponse {
        use elect_leaders_response::*;
        let replies = request.topic_partitions.into_iter().flatten().map(|topic| {
            let replies = topic.partitions.iter().map(|index| {
                let result = allowed.and_then(|()| self.elect(&topic.topic, *index));
                PartitionResult::default().with_partition_id(*index).with_error_code(code(result))
            });
            ReplicaElectionResult::default().with_partition_result(replies.collect()).with_topic(topic.topic)
        });
        ElectLeadersResponse::default().with_replica_election_results(replies.collect())
    }
}

pub type Allowed = Result<(), ResponseError>;
