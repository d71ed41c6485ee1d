//! What a test can do that no AWS call can: move the clock, inject faults, play AWS's own hand.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::Instant;

use crate::Fault;
use crate::connect::Connector;
use crate::ec2::Subnet;
use crate::kafka::Kafka;
use crate::msk::Cluster;
use crate::wire::{DEFAULT_ACCOUNT, Place};
use crate::world::{World, after};

/// Over HTTP: JSON posted to `/_sim/control`, with the variant's name in kebab case under `do`.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[non_exhaustive]
pub enum Control {
    AdvanceClock {
        seconds: u64,
    },
    SetClock {
        to: Timestamp,
    },
    /// For work that starts from now on.
    SetOperationTime {
        millis: u64,
    },
    SetLatency {
        millis: u64,
    },
    SetReadLag {
        millis: u64,
    },
    /// Throttles each account and region beyond this rate. Zero is no limit.
    SetRateLimit {
        calls_per_second: u32,
    },
    Inject(Fault),
    ClearFaults,
    ClearLog,
    /// Holds a cluster in a state such as `MAINTENANCE` for a time.
    HoldState {
        cluster: String,
        state: String,
        seconds: u64,
    },
    /// Grows the volumes as storage autoscaling does.
    Autoscale {
        cluster: String,
        volume_size: u64,
    },
    /// Upgrades Kafka as AWS does at a version's end of support.
    ForceUpgrade {
        cluster: String,
        kafka_version: String,
    },
    /// Has MSK's own checks take each broker to hold this many replicas. No topic shows them.
    LoadPartitions {
        cluster: String,
        replicas_per_broker: u64,
    },
    /// As a client of the brokers would, in any state of the cluster.
    CreateTopic {
        cluster: String,
        topic: String,
        partitions: i32,
        replication_factor: i16,
        #[serde(default)]
        configs: BTreeMap<String, String>,
    },
    /// Sets the size of each partition. Not for real brokers.
    FillTopic {
        cluster: String,
        topic: String,
        bytes: u64,
    },
    /// Sets the size of one partition. Not for real brokers.
    FillPartition {
        cluster: String,
        topic: String,
        partition: usize,
        bytes: u64,
    },
    /// From now on producers write this much to one partition, or else to each. Not for real brokers.
    Produce {
        cluster: String,
        topic: String,
        partition: Option<usize>,
        bytes_per_second: u64,
    },
    /// From now on CloudWatch has this value for one broker, or else for each. With no value, it has no data.
    SetMetric {
        cluster: String,
        name: String,
        value: Option<f64>,
        broker: Option<i32>,
    },
    /// As a client that has joined a consumer group, or has begun a transaction. Not for real brokers.
    UseGroup {
        cluster: String,
        group: String,
    },
    /// As the last member that leaves a consumer group, whose offsets stay.
    LeaveGroup {
        cluster: String,
        group: String,
    },
    /// What a replicator reports to CloudWatch from now on, in place of 0. With no value, it reports nothing.
    SetReplicatorMetric {
        replicator: String,
        name: String,
        value: Option<f64>,
    },
    UseTransactionalId {
        cluster: String,
        id: String,
    },
    /// As a client of the brokers would.
    DeleteTopic {
        cluster: String,
        topic: String,
    },
    /// Starts somebody else's reassignment.
    Reassign {
        cluster: String,
        topic: String,
        partition: i32,
        replicas: Vec<i32>,
    },
    /// With no value, it removes the setting.
    ConfigureTopic {
        cluster: String,
        topic: String,
        name: String,
        value: Option<String>,
    },
    ConfigureBroker {
        cluster: String,
        broker: i32,
        name: String,
        value: Option<String>,
    },
    /// The cluster stays ACTIVE.
    StopBroker {
        cluster: String,
        broker: i32,
    },
    StartBroker {
        cluster: String,
        broker: i32,
    },
    /// The instance writes a line to its console, and shuts itself down.
    PowerOff {
        instance: String,
        last_words: String,
    },
    /// Sets `customerActionStatus`.
    AskForAction {
        cluster: String,
        status: String,
    },
    /// Describes a subnet. One that was never described exists, and is public.
    DefineSubnet {
        id: String,
        vpc: String,
        zone: String,
        public: bool,
    },
    DefineSecurityGroup {
        id: String,
        vpc: String,
    },
    /// From now on a connector whose configuration has this value is unhealthy, with this message. Not for real workers.
    BreakConnectors {
        property: String,
        value: String,
        message: String,
    },
    /// The connector stays RUNNING, until it is restarted or updated. Not for real workers.
    FailTasks {
        connector: String,
        tasks: u32,
    },
    /// Kills a connector's real workers, which are then started again.
    KillWorkers {
        connector: String,
    },
    /// Makes a subnet, security group or secret not exist.
    Remove {
        id: String,
    },
    /// Takes an ARN, an `s3://` URL, or the name of a secret or parameter, to exist. A configuration gets 50 revisions that hold these properties.
    Assume {
        arn: String,
        #[serde(default)]
        properties: String,
    },
}

impl Control {
    pub(crate) fn apply(self, world: &mut World) -> Result<(), String> {
        let now = world.settle();
        match self {
            Self::AdvanceClock { seconds } => {
                world.clock_set.0 = after(world.clock_set.0, Duration::from_secs(seconds))
            }
            Self::SetClock { to } => world.clock_set = (to, Instant::now()),
            Self::SetOperationTime { millis } => world.timing.operation = Duration::from_millis(millis),
            Self::SetLatency { millis } => world.timing.latency = Duration::from_millis(millis),
            Self::SetReadLag { millis } => world.timing.read_lag = Duration::from_millis(millis),
            Self::SetRateLimit { calls_per_second } => world.rate_limit.calls_per_second = calls_per_second,
            Self::Inject(fault) => world.faults.0.push(fault),
            Self::ClearFaults => world.faults.0.clear(),
            Self::ClearLog => world.log.clear(),
            Self::HoldState { cluster, state, seconds } => {
                cluster_named(world, &cluster)?.hold_state(&state, after(now, Duration::from_secs(seconds)))
            }
            Self::Autoscale { cluster, volume_size } => cluster_named(world, &cluster)?.autoscale(volume_size, now),
            Self::ForceUpgrade { cluster, kafka_version } => {
                cluster_named(world, &cluster)?.force_upgrade(&kafka_version, now)
            }
            Self::LoadPartitions { cluster, replicas_per_broker } => {
                cluster_named(world, &cluster)?.replicas_per_broker = replicas_per_broker
            }
            Self::CreateTopic { cluster, topic, partitions, replication_factor, configs } => {
                in_kafka(world, &cluster, |kafka| kafka.create_topic(&topic, partitions, replication_factor, &configs))?
            }
            Self::FillTopic { cluster, topic, bytes } => {
                in_kafka(world, &cluster, |kafka| kafka.fill(&topic, None, bytes))?
            }
            Self::FillPartition { cluster, topic, partition, bytes } => {
                in_kafka(world, &cluster, |kafka| kafka.fill(&topic, Some(partition), bytes))?
            }
            Self::Produce { cluster, topic, partition, bytes_per_second } => {
                in_kafka(world, &cluster, |kafka| kafka.produce(&topic, partition, bytes_per_second))?
            }
            Self::SetMetric { cluster, name, value, broker } => {
                cluster_named(world, &cluster)?.set_metric(name, broker, value, now)?
            }
            Self::UseGroup { cluster, group } => {
                let kafka = &mut cluster_named(world, &cluster)?.kafka;
                kafka.empty_groups.remove(&group);
                kafka.groups.insert(group);
            }
            Self::LeaveGroup { cluster, group } => cluster_named(world, &cluster)?.kafka.empty_groups.extend([group]),
            Self::SetReplicatorMetric { replicator, name, value } => {
                let found = world.regions.values_mut().find_map(|region| region.msk.replicators.get_mut(&replicator));
                found.ok_or_else(|| format!("there is no replicator {replicator}"))?.set_metric(name, value)?
            }
            Self::UseTransactionalId { cluster, id } => cluster_named(world, &cluster)?.kafka.transactions.extend([id]),
            Self::DeleteTopic { cluster, topic } => in_kafka(world, &cluster, |kafka| kafka.delete_topic(&topic))?,
            Self::Reassign { cluster, topic, partition, replicas } => {
                in_kafka(world, &cluster, |kafka| kafka.start_reassignment(&topic, partition, replicas))?
            }
            Self::ConfigureTopic { cluster, topic, name, value } => {
                in_kafka(world, &cluster, |kafka| kafka.configure(Ok(&topic), &name, value.as_deref()))?
            }
            Self::ConfigureBroker { cluster, broker, name, value } => {
                in_kafka(world, &cluster, |kafka| kafka.configure(Err(broker), &name, value.as_deref()))?
            }
            Self::StopBroker { cluster, broker } => in_kafka(world, &cluster, |kafka| kafka.set_stopped(broker, true))?,
            Self::StartBroker { cluster, broker } => {
                in_kafka(world, &cluster, |kafka| kafka.set_stopped(broker, false))?
            }
            Self::PowerOff { instance, last_words } => {
                if !world.regions.values_mut().any(|region| region.ec2.power_off(&instance, &last_words)) {
                    return Err(format!("there is no instance {instance}"));
                }
            }
            Self::AskForAction { cluster, status } => cluster_named(world, &cluster)?.ask_for_action(&status),
            Self::DefineSubnet { id, vpc, zone, public } => {
                world.network.subnets.insert(id, Subnet { vpc, zone, public });
            }
            Self::DefineSecurityGroup { id, vpc } => {
                world.network.group_vpcs.insert(id, vpc);
            }
            Self::BreakConnectors { property, value, message } => {
                let rule = (property, value, message);
                world.regions.values_mut().for_each(|region| region.connect.bad_values.push(rule.clone()));
            }
            Self::FailTasks { connector, tasks } => connector_named(world, &connector)?.failed_tasks = tasks,
            Self::KillWorkers { connector } => connector_named(world, &connector)?.kill_workers()?,
            Self::Remove { id } => {
                world.network.removed.insert(id);
            }
            Self::Assume { arn, .. } if arn.starts_with("s3://") => {
                let file = arn.trim_start_matches("s3://").split('?').next().and_then(|at| at.split_once('/'));
                world.network.assumed_files.extend(file.map(|(bucket, key)| (bucket.to_owned(), key.to_owned())));
            }
            Self::Assume { arn, .. } if !arn.contains(":kafka:") => {
                world.network.assumed.insert(arn);
            }
            Self::Assume { arn, properties } => {
                let place = Place::of_arn(&arn).ok_or_else(|| format!("{arn} is not an ARN"))?;
                // It is made in the caller's account too, which is where a manifest will look for it.
                for account in [place.account.as_str(), DEFAULT_ACCOUNT] {
                    let region = world
                        .regions
                        .entry(Place { account: account.to_owned(), region: place.region.clone() })
                        .or_default();
                    region.msk.assume(&arn, &properties, now);
                }
            }
        }
        Ok(())
    }
}

pub fn cluster_named<'a>(world: &'a mut World, name: &str) -> Result<&'a mut Cluster, String> {
    world
        .regions
        .values_mut()
        .find_map(|region| {
            region.msk.brief_brokers(name);
            region.msk.clusters.get_mut(name)
        })
        .ok_or_else(|| format!("there is no cluster named {name}"))
}

fn connector_named<'a>(world: &'a mut World, name: &str) -> Result<&'a mut Connector, String> {
    let found = world.regions.values_mut().find_map(|region| region.connect.connectors.get_mut(name));
    found.ok_or_else(|| format!("there is no connector named {name}"))
}

fn in_kafka<E: ToString>(
    world: &mut World,
    name: &str,
    act: impl FnOnce(&mut Kafka) -> Result<(), E>,
) -> Result<(), String> {
    act(&mut cluster_named(world, name)?.kafka).map_err(|error| error.to_string())
}
