//! Lists a cluster's brokers. They change only with its version and state, so they are listed once for each.

use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_kinds::msk::cluster::Observed;
use brokerkeeper_kinds::msk::cluster::model::observation::Interface;
use brokerkeeper_kinds::msk::partitions::{Broker, BrokerId};

use super::{network, topic_calls};
use crate::client::{Aws, AwsError, Kept, PerKey, all_readable};

/// Each broker comes with the id of its network interface.
type Nodes = Vec<(Broker, Option<String>)>;

fn kept(aws: &Aws, found: &Observed) -> Arc<Kept<Nodes>> {
    aws.shared::<PerKey<_, Kept<Nodes>>>().of((found.arn.clone(), found.version.clone(), found.state.clone()))
}

pub fn count(found: &Observed) -> u32 {
    found.settings().map_or(0, |settings| settings.brokers)
}

/// Returns whether [`list`] would cost no call.
pub async fn are_listed(aws: &Aws, found: &Observed) -> bool {
    !kept(aws, found).is_empty().await
}

async fn nodes(aws: &Aws, found: &Observed) -> Result<Arc<Nodes>, AwsError> {
    // AWS does not say whether a mixed cluster's number counts both sets of brokers.
    let list = || topic_calls::nodes(aws, &found.arn, (!found.has_mixed_brokers()).then(|| count(found)));
    kept(aws, found).get(aws.now(), [Duration::MAX; 2], list).await
}

pub async fn list(aws: &Aws, found: &Observed) -> Result<Vec<Broker>, AwsError> {
    Ok(nodes(aws, found).await?.iter().map(|(broker, _)| broker.clone()).collect())
}

pub async fn ids(aws: &Aws, found: &Observed) -> Result<Vec<BrokerId>, AwsError> {
    Ok(list(aws, found).await?.iter().map(|broker| broker.id).collect())
}

/// Reads the brokers' security groups, the oldest broker first.
pub async fn interfaces(aws: &Aws, found: &Observed) -> Result<Vec<Interface>, AwsError> {
    let nodes = nodes(aws, found).await?;
    let mut ids: Vec<_> =
        all_readable("kafka:ListNodes", nodes.iter().map(|(broker, id)| Some((broker.id, id.clone()?))))?;
    ids.sort();
    let mut groups = network::groups_of_interfaces(ids.iter().map(|(_, id)| id.clone()).collect(), aws).await?;
    let interface = |(broker, id): (BrokerId, String)| {
        let unlisted =
            || AwsError::new("ec2:DescribeNetworkInterfaces", ErrorClass::Incomplete, format!("it does not list {id}"));
        Ok(Interface { groups: groups.remove(&id).ok_or_else(unlisted)?, id, broker })
    };
    ids.into_iter().map(interface).collect()
}
