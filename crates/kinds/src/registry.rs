//! The list of kinds. A kind is registered here, and nowhere else.

use std::sync::Arc;

use brokerkeeper_core::manifest::{self, Kind, Manifests, Problem, Problems, Source};
use brokerkeeper_core::plan::Registered;
use brokerkeeper_core::resource::Resource;

use crate::{mqtt, msk};

/// Hands the list of kinds to another macro. Each line has a type of resource, the kinds of manifest that are read as
/// that type, and the types of call that it adds.
///
/// The list is a macro because the `aws` crate makes its own table from it. That table does not compile unless each
/// resource implements `ManagedKind` and each call can be sent.
#[macro_export]
macro_rules! with_every_kind {
    ($receiver:ident) => {
        $receiver! {
            msk::configuration::Configuration: [msk::configuration::KIND], [msk::configuration::Call];
            msk::cluster::Cluster: [msk::cluster::KIND, msk::cluster::SERVERLESS_KIND],
                [msk::cluster::model::calls::Call, msk::cluster::plan::autoscaling::Call,
                 msk::cluster::model::calls::ExpressCall, msk::partitions::calls::Call, msk::tags::Call];
            msk::vpc_connection::VpcConnection: [msk::vpc_connection::KIND], [msk::vpc_connection::Call];
            msk::team::Team: [msk::team::KIND], [];
            msk::topic::Topic: [msk::topic::KIND], [msk::topic::Call, msk::contents::record::Call];
            msk::user::KafkaUser: [msk::user::KIND], [msk::user::SecretCall, msk::user::AclCall, msk::quota::Call];
            msk::replicator::Replicator: [msk::replicator::KIND], [msk::replicator::Call];
            msk::connector::Connector: [msk::connector::KIND], [msk::connector::Call];
            mqtt::ec2::Ec2Broker: [mqtt::KIND], [mqtt::ec2::calls::Call];
            mqtt::kubernetes::KubernetesBroker: [], [mqtt::kubernetes::Call];
        }
    };
}

macro_rules! register {
    ($($resource:ty: [$($kind:path),*], [$($call:ty),*];)*) => {
        pub static KINDS: &[&Kind] = &[$($(&$kind,)*)*];
        $($(impl Registered for $call {})*)*
    };
}

with_every_kind!(register);

pub fn load(sources: impl IntoIterator<Item = Result<Source, Problem>>) -> Result<Manifests, Problems> {
    manifest::load(KINDS, sources)
}

/// Reads what it can of a manifest that has problems, as [`manifest::salvage`] does.
pub fn salvage(source: &Source) -> Option<Arc<dyn Resource>> {
    manifest::salvage(KINDS, source)
}
