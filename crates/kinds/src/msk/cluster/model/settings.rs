//! A provisioned cluster's settings, normalised so that equal meanings compare equal.

use std::collections::BTreeSet;

use super::values::{
    AzDistribution, ClientBroker, InstanceType, KafkaVersion, MonitoringLevel, NetworkType, PublicAccess, Rebalancing,
    StorageMode,
};
use crate::msk::configuration::Revision;
use crate::msk::network::Placement;

/// The default is a cluster with nothing switched on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    pub kafka_version: KafkaVersion,
    pub configuration: Option<Revision>,
    pub instance_type: InstanceType,
    pub brokers: u32,
    /// The size is in GiB. It is `None` for Express brokers, and for a new cluster that leaves it to AWS.
    pub volume: Option<u32>,
    /// The throughput is in MiB/s, and `None` unless it is provisioned.
    pub throughput: Option<u32>,
    pub storage_mode: StorageMode,
    pub authentication: Methods,
    /// The set of certificate authorities is empty while mutual TLS is off.
    pub authorities: BTreeSet<String>,
    pub unauthenticated: bool,
    pub client_broker: ClientBroker,
    pub public_access: PublicAccess,
    pub multi_vpc: Methods,
    pub network_type: NetworkType,
    /// ZooKeeper access is closed before a move to KRaft. No manifest sets this, and only past operations show it.
    pub is_zookeeper_closed: bool,
    pub monitoring: Monitoring,
    pub rebalancing: Option<Rebalancing>,
    pub fixed: Fixed,
}

/// The settings that cannot change after the create.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fixed {
    pub placement: Placement,
    pub az_distribution: AzDistribution,
    pub kms_key: Option<String>,
    pub plaintext_in_cluster: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Methods {
    pub iam: bool,
    pub scram: bool,
    pub tls: bool,
}

impl Methods {
    pub fn any(self) -> bool {
        self.iam || self.scram || self.tls
    }

    pub fn is_within(self, other: Self) -> bool {
        self.iam <= other.iam && self.scram <= other.scram && self.tls <= other.tls
    }

    /// Returns whether SCRAM or mutual TLS is on. ACLs authorise those clients, and policies authorise IAM clients.
    pub fn uses_acls(self) -> bool {
        self.scram || self.tls
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Monitoring {
    pub level: MonitoringLevel,
    pub jmx_exporter: bool,
    pub node_exporter: bool,
    pub broker_logs: Logs,
    /// No manifest sets these. They are kept so that an update of the broker logs sends them back unchanged.
    pub authorizer_logs: Logs,
}

/// Log destinations. Each is `None` while it is off.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Logs {
    pub log_group: Option<String>,
    pub delivery_stream: Option<String>,
    pub bucket: Option<String>,
    pub prefix: Option<String>,
}

impl Settings {
    pub fn zones(&self) -> u32 {
        u32::try_from(self.fixed.placement.subnets.len()).unwrap_or(u32::MAX)
    }

    pub fn is_public(&self) -> bool {
        self.public_access != PublicAccess::Disabled
    }

    pub fn is_rebalancing(&self) -> bool {
        self.rebalancing == Some(Rebalancing::Active)
    }

    /// Returns whether any client can connect without IAM, since Kafka's ACLs do not apply to IAM clients.
    pub fn has_clients_under_acls(&self) -> bool {
        self.unauthenticated || self.authentication.uses_acls()
    }

    /// Returns whether the listener of this name is on. An unknown name passes, and AWS judges it.
    pub fn has_listener(&self, name: &str) -> bool {
        let Methods { iam, scram, tls } = self.authentication;
        match name {
            "CLIENT" => self.client_broker != ClientBroker::Tls,
            "CLIENT_SECURE" => self.client_broker != ClientBroker::Plaintext && (tls || self.unauthenticated),
            "CLIENT_SASL_SCRAM" => scram,
            "CLIENT_IAM" => iam,
            "CLIENT_SECURE_PUBLIC" => tls && self.is_public(),
            "CLIENT_SASL_SCRAM_PUBLIC" => scram && self.is_public(),
            "CLIENT_IAM_PUBLIC" => iam && self.is_public(),
            _ => true,
        }
    }
}

/// Declares the parts of [`Settings`] that a step can change independently of each other.
macro_rules! parts {
    ($($part:ident: $($($field:ident).+),+;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Part {
            $($part,)*
        }

        impl Part {
            pub const ALL: &[Self] = &[$(Self::$part,)*];

            pub fn differs(self, a: &Settings, b: &Settings) -> bool {
                match self {
                    $(Self::$part => $(a.$($field).+ != b.$($field).+)||+,)*
                }
            }

            pub fn copy(self, into: &mut Settings, from: &Settings) {
                match self {
                    $(Self::$part => { $(into.$($field).+.clone_from(&from.$($field).+);)+ })*
                }
            }
        }
    };
}

parts! {
    Volume: volume;
    Throughput: throughput;
    StorageMode: storage_mode;
    KafkaVersion: kafka_version;
    Configuration: configuration;
    InstanceType: instance_type;
    Brokers: brokers;
    Iam: authentication.iam;
    Scram: authentication.scram;
    MutualTls: authentication.tls, authorities;
    Unauthenticated: unauthenticated;
    ClientBroker: client_broker;
    PublicAccess: public_access;
    MultiVpcIam: multi_vpc.iam;
    MultiVpcScram: multi_vpc.scram;
    MultiVpcTls: multi_vpc.tls;
    NetworkType: network_type;
    ZookeeperAccess: is_zookeeper_closed;
    Monitoring: monitoring;
    Rebalancing: rebalancing;
}

impl Part {
    pub const SECURITY: &[Self] = &[Self::Iam, Self::Scram, Self::MutualTls, Self::Unauthenticated, Self::ClientBroker];
    /// No operation can undo a change to these parts.
    pub const ONE_WAY: &[Self] = &[Self::Volume, Self::KafkaVersion, Self::StorageMode, Self::NetworkType];
}

/// Picks one of three values by the name that a VPC connection gives its authentication method.
pub(crate) fn by_authentication<T>(authentication: &str, [iam, scram, tls]: [T; 3]) -> T {
    match authentication {
        "SASL_IAM" => iam,
        "SASL_SCRAM" => scram,
        _ => tls,
    }
}
