//! The cluster's tags that say that a topic's factor is being changed, and the steps that clear up after one.
//!
//! Such a tag holds the throttle's rates from before the first is set until none is left. The throttle belongs to the
//! cluster: where no `Topic` of the run sees to it, the cluster's own plan takes it off.

use brokerkeeper_core::ownership::{TagChanges, Tags};
use brokerkeeper_core::plan::{Chain, Hold, Impact, Key, Step};
use brokerkeeper_core::resource::{Peers, Place, Resource};

use super::BrokerState;
use super::driver::Driver;
use super::throttle::Marks;
use crate::msk::broker_access::BrokerAccess;
use crate::msk::cluster::Observed;
use crate::msk::optional_read::OptionalRead;
use crate::msk::tags;
use crate::msk::topic::Topic;

/// Followed by a hash of the topic's name. It is stored in users' accounts, so it cannot change.
pub const PREFIX: &str = "brokerkeeper.dev/new-replicas.";
const MOST_RATES: usize = 5;

pub fn of_topic(name: &str) -> String {
    format!("{PREFIX}{}", Key::of(name))
}

pub fn all(tags: &Tags) -> impl Iterator<Item = &String> {
    tags.keys().filter(|key| key.starts_with(PREFIX))
}

pub fn rates(tags: &Tags, tag: &str) -> Vec<u64> {
    tags.get(tag).into_iter().flat_map(|text| text.split('+')).filter_map(|rate| rate.parse().ok()).collect()
}

/// Those of topics whose manifests are gone, cannot be used, or write nothing.
pub fn abandoned<'a>(cluster: &'a Observed, peers: &Peers, place: &Place) -> Vec<&'a String> {
    let writers = || peers.inside::<Topic>(&cluster.name, place).filter(|topic| !topic.header().read_only);
    all(&cluster.tags).filter(|tag| writers().all(|topic| of_topic(&topic.name) != **tag)).collect()
}

/// With no rate, it removes the tag. `None` if the tag is as it should be.
pub fn record(cluster: &Observed, tag: &str, rate: Option<u64>) -> Option<Step> {
    let (rates, mut changes) = (rates(&cluster.tags, tag), TagChanges::default());
    match rate {
        Some(rate) if rates.contains(&rate) => {}
        Some(rate) => {
            let rates = rates.iter().skip(rates.len().saturating_sub(MOST_RATES)).chain([&rate]);
            changes.set.insert(tag.to_owned(), rates.map(ToString::to_string).collect::<Vec<_>>().join("+"));
        }
        None => changes.remove.extend(cluster.tags.contains_key(tag).then(|| tag.to_owned())),
    }
    let step = tags::steps(&cluster.arn, &cluster.tags, &changes, &mut Chain::default()).pop()?;
    let title =
        if rate.is_some() { "Record that replicas are to change" } else { "Record that no replica is left to change" };
    // Between two batches of another process the tag looks abandoned, so its coming and going is no contest.
    let step = Step { title: title.to_owned(), impact: Impact::Repair, ..step }.bookkeeping();
    Some(step.confirmed_after_lag(rate.is_some()))
}

/// Stands for a throttle that brokers which cannot be asked may still have.
pub fn unchecked(cluster: &Observed, tag: &str, reason: String) -> Step {
    let step =
        Step::new("Check that no throttle is left", "DescribeConfigs", Impact::Repair, (&cluster.arn, tag), Vec::new());
    Chain::default().link(step.bookkeeping()).held(Some(Hold::for_recovery(reason)))
}

/// The next step for a tag whose change has no more batches to come.
pub fn clearing_step(cluster: &Observed, tag: &str, driver: &Driver) -> Option<Step> {
    let is_unread = !driver.broker_state.silent_brokers.is_empty() && cluster.tags.contains_key(tag);
    (driver.unthrottle().map(|step| Chain::default().link(step)))
        .or_else(|| is_unread.then(|| unchecked(cluster, tag, "every broker to answer".to_owned())))
        .or_else(|| record(cluster, tag, None))
}

/// A batch that is running is left to end, since another process may have begun it.
pub fn clear_abandoned(
    cluster: &Observed,
    tags: &[&String],
    access: &BrokerAccess,
    broker_state: &OptionalRead<BrokerState>,
) -> Vec<Step> {
    let step = |tag: &&String| {
        let Some(broker_state) = broker_state.value() else {
            let error = broker_state.failure().map(|error| format!(" ({error})")).unwrap_or_default();
            return Some(unchecked(cluster, tag, format!("the brokers to be reached{error}")));
        };
        // A topic that was deleted has taken its marks with it, and has left the rates.
        let topic = broker_state.throttles.lists.keys().map(|(topic, _)| topic).find(|topic| of_topic(topic) == **tag);
        let rates = rates(&cluster.tags, tag);
        let wanted_rate = rates.last().copied().unwrap_or(1);
        let driver = Driver {
            access: access.clone(),
            broker_state,
            marks: Marks::Topic(topic.unwrap_or(tag)),
            rates,
            wanted_rate,
        };
        // The throttle goes on a moment before its batch begins.
        clearing_step(cluster, tag, &driver).map(|step| step.confirmed_after_lag(true))
    };
    tags.iter().filter_map(step).collect()
}
