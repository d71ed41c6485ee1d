//! The reads for the health gate and for partition moves. They are made only for a step that depends on them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::{Plan, StepKind};
use brokerkeeper_core::resource::{Goal, Resource};
use brokerkeeper_core::text::some_of;
use brokerkeeper_engine::driver::Look;
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::plan::contents;
use brokerkeeper_kinds::msk::cluster::{
    Cluster, Observation, Observed, Questions, Rebalance, has_moves, needs_brokers,
};
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::partitions::calls::{Batch, Reassign};
use brokerkeeper_kinds::msk::partitions::{BrokerState, Layout, Topic, is_canary, mover};
use brokerkeeper_kinds::msk::topic::has_topic_calls;
use futures::FutureExt;
use tokio::time::Instant;

use super::fleet;
use crate::client::{Aws, AwsError};
use crate::msk::{brokers, metrics, nodes, topic_calls, traffic};

/// Describing a topic costs a call and can only add a warning, so the number is limited.
const MOST_DESCRIBED: usize = 200;
const STALE_AFTER: Duration = Duration::from_secs(5);
/// A layout is cached for this multiple of the time it took to read, so that a wait of days is a small load.
const KEPT_TIMES: u32 = 20;
const LONGEST_KEPT: Duration = Duration::from_mins(10);
const NOT_OFFERED: &str = "AWS has its topic calls only for Kafka 3.6 and up.";

/// Returns the cluster, if it is ACTIVE and ours to change.
fn changeable(cluster: &Cluster, look: &Look, seen: &Observation) -> Option<Arc<Observed>> {
    let (header, context) = (cluster.header(), look.context());
    seen.cluster.clone().filter(|found| {
        let may_change = !header.read_only && ownership::check_may_change(&found.tags, header, &context).is_ok();
        may_change && context.goal == Goal::Present && seen.active().is_some()
    })
}

async fn broker_state(
    cluster: &Cluster,
    aws: &Aws,
    look: &Look<'_>,
    found: &Observed,
    is_for_moves: bool,
) -> OptionalRead<BrokerState> {
    let access = BrokerAccess::to(found, cluster.handling.login.as_ref());
    let read = async {
        let mut state = brokers::state(aws, &access, &nodes::list(aws, found).await?).await?;
        if let Some(rebalance) = Rebalance::wanted(cluster, found) {
            traffic::add_traffic(aws, &access, look, rebalance.span, &mut state).await;
        }
        Ok::<_, CallError>(if is_for_moves { traffic::with_inflow(aws, &access, state).await } else { state })
    };
    read.await.map_or_else(|error| OptionalRead::Failed(error.text), |state| OptionalRead::Made(state.into()))
}

/// Asks the brokers of a balanced cluster, since no listing shows that its load has drifted.
pub async fn observe_drift(cluster: &Cluster, aws: &Aws, look: &Look<'_>, seen: &mut Observation) {
    let is_watched = |found: &Arc<Observed>| {
        let is_idle = Rebalance::wanted(cluster, found).is_some_and(|rebalance| !rebalance.is_asked_for())
            && !found.has_mixed_brokers();
        is_idle && !has_moves(found) && found.settings().is_some_and(|settings| !settings.is_rebalancing())
    };
    if let Some(found) = changeable(cluster, look, seen).filter(is_watched) {
        seen.broker_state = broker_state(cluster, aws, look, &found, false).await;
    }
}

pub async fn observe(cluster: &Cluster, aws: &Aws, look: &Look<'_>, draft: &Plan, seen: &mut Observation) {
    seen.broker_state = OptionalRead::NotMade;
    let Some(found) = changeable(cluster, look, seen) else { return };
    let Some(start) = found.settings().filter(|_| !found.has_mixed_brokers()) else { return };
    let target = cluster.start_and_target(seen).map_or_else(|| start.clone(), |(_, target)| target);
    let (arn, questions) = (&found.arn, Questions::between(start, &target));
    if needs_brokers(cluster, &found, start, &target)
        || !contents::abandoned_throttles(cluster, &found, &look.context()).is_empty()
    {
        seen.broker_state = broker_state(cluster, aws, look, &found, true).await;
    }
    let moves = seen.broker_state.value().is_some() && draft.steps.iter().any(|step| step.kind == StepKind::Move);
    if cluster.handling.is_gated && (questions.restarts || moves) {
        seen.metrics = metrics::for_a_step(aws, &found, look).await;
    }
    // No broker restarts while partitions are being copied, so the topics need not be read yet.
    if !questions.restarts || seen.broker_state.value().is_some_and(|state| !state.reassignments.is_empty()) {
        return;
    }
    seen.topics = match has_topic_calls(&found) {
        true => optional_read(described_topics(aws, arn, &mut seen.unread_topic_settings).await.map(Arc::new)),
        false => OptionalRead::Skipped(NOT_OFFERED.to_owned()),
    };
    let needs_layout = questions.takes_capacity && !cluster.handling.moves(start, &target);
    if needs_layout {
        seen.layout = match &seen.topics {
            OptionalRead::Made(topics) if topics.iter().all(|topic| is_canary(&topic.name)) => OptionalRead::NotMade,
            OptionalRead::Made(topics) => {
                let key = (arn.clone(), found.version.clone());
                optional_read(
                    kept_layout(aws, look, key, topic_calls::layout(aws, arn, Some(start.brokers), topics)).await,
                )
            }
            OptionalRead::Skipped(why) => OptionalRead::Skipped(why.clone()),
            OptionalRead::Failed(error) => OptionalRead::Failed(error.clone()),
            OptionalRead::NotMade => OptionalRead::NotMade,
        };
    }
    if let Some(why) = seen.topics.why_skipped() {
        seen.unread_topic_settings = Some(why.to_owned());
    }
    if seen.broker_state.value().is_some() && seen.topics.why_skipped().is_some() {
        seen.topics = OptionalRead::NotMade;
    }
    Box::pin(ask_kafka_instead(cluster, aws, &found, seen)).await;
}

/// Reads the health of a cluster that has no restart of its own to come, because another resource's step needs it.
pub async fn observe_health(cluster: &Cluster, aws: &Aws, seen: &mut Observation) {
    let is_unread = matches!(seen.topics, OptionalRead::NotMade) && seen.broker_state.value().is_none();
    let is_due = |found: &Arc<Observed>| found.settings().is_some() && found.state == "ACTIVE" && is_unread;
    let Some(found) = seen.cluster.clone().filter(is_due).filter(|_| cluster.handling.is_gated) else { return };
    seen.topics = match has_topic_calls(&found) {
        true => optional_read(topic_calls::list(aws, &found.arn).await.map(Arc::new)),
        false => OptionalRead::Skipped(NOT_OFFERED.to_owned()),
    };
    Box::pin(ask_kafka_instead(cluster, aws, &found, seen)).await;
}

/// Asks the brokers for the topics or the layout, where AWS denies that read or does not offer it.
async fn ask_kafka_instead(cluster: &Cluster, aws: &Aws, found: &Observed, seen: &mut Observation) {
    let Some(why) = seen.topics.why_skipped().or(seen.layout.why_skipped()).map(str::to_owned) else { return };
    let access = BrokerAccess::to(found, cluster.handling.login.as_ref());
    let layout = match brokers::read(aws, &access, |admin| admin.layout().boxed()).await {
        Ok(layout) => OptionalRead::Made(Arc::new(layout)),
        Err(error) if error.class.is_transient() && !error.is_unreached => OptionalRead::Failed(error.text),
        Err(error) => OptionalRead::Skipped(format!("{why} Nor do the brokers tell: {}", error.text)),
    };
    let count = found.settings().map_or(0, |settings| settings.brokers);
    seen.missing_brokers = layout.value().map_or(0, |layout| count.saturating_sub(layout.brokers.len() as u32));
    if seen.topics.why_skipped().is_some() {
        seen.topics = layout.map(Layout::topics);
    }
    if seen.layout.why_skipped().is_some() {
        // Kafka's layout lacks the brokers that are down, so it cannot tell which brokers would be removed.
        let is_partial = seen.missing_brokers > 0;
        seen.layout = if is_partial { OptionalRead::Failed("A broker is down.".to_owned()) } else { layout };
    }
}

pub fn optional_read<T>(result: Result<Arc<T>, impl Into<CallError>>) -> OptionalRead<T> {
    match result.map_err(Into::into) {
        Ok(value) => OptionalRead::Made(value),
        Err(error) if [ErrorClass::Denied, ErrorClass::Rejected, ErrorClass::NotFound].contains(&error.class) => {
            OptionalRead::Skipped(error.text)
        }
        Err(error) => OptionalRead::Failed(error.text),
    }
}

async fn described_topics(aws: &Aws, arn: &str, unread: &mut Option<String>) -> Result<Vec<Topic>, AwsError> {
    let (mut listed, listed_at) = (topic_calls::list(aws, arn).await?, Instant::now());
    let mut in_doubt: Vec<_> =
        listed.iter().filter(|one| one.replication_factor > 1 && !is_canary(&one.name)).collect();
    in_doubt.sort_by_key(|topic| topic.replication_factor);
    if in_doubt.len() > MOST_DESCRIBED {
        *unread = Some(format!(
            "Only {MOST_DESCRIBED} are read for their min.insync.replicas, those with the fewest replicas."
        ));
    }
    let names = in_doubt.into_iter().take(MOST_DESCRIBED).map(|topic| topic.name.clone()).collect();
    let least =
        topic_calls::min_in_sync(aws, arn, names).await.map_err(|error| *unread = Some(CallError::from(error).text));
    let least: HashMap<_, _> = least.unwrap_or_default().into_iter().collect();
    if listed_at.elapsed() > STALE_AFTER {
        listed = topic_calls::list(aws, arn).await?;
    }
    listed.iter_mut().for_each(|topic| topic.min_in_sync = least.get(&topic.name).copied().flatten());
    Ok(listed)
}

/// A cluster's ARN and version.
type Subject = (String, Option<String>);

/// The cached layouts, each with its expiry time.
#[derive(Default)]
struct Layouts(Mutex<HashMap<Subject, (Instant, Arc<Layout>)>>);

pub async fn kept_layout(
    aws: &Aws,
    look: &Look<'_>,
    subject: Subject,
    read: impl Future<Output = Result<Layout, AwsError>>,
) -> Result<Arc<Layout>, AwsError> {
    let (kept, began) = (aws.shared::<Layouts>(), Instant::now());
    lock(&kept.0).retain(|_, (until, _)| *until > began);
    if let Some((_, layout)) = lock(&kept.0).get(&subject).filter(|_| !look.is_confirming) {
        return Ok(layout.clone());
    }
    let layout = Arc::new(read.await?);
    let until = Instant::now() + (began.elapsed() * KEPT_TIMES).min(LONGEST_KEPT);
    lock(&kept.0).insert(subject, (until, layout.clone()));
    Ok(layout)
}

/// Returns the moves that empty the brokers which the manifest would remove, or else that balance the current ones.
pub async fn reassignment(cluster: &Cluster, aws: &Aws) -> Result<Batch, CallError> {
    let refused = |text: String| CallError::new(ErrorClass::Rejected, text);
    let found = fleet(aws, Instant::now()).await?.by_name.get(&cluster.name).cloned();
    let seen = Observation { cluster: found.clone(), ..Observation::default() };
    let (Some(found), Some((start, target))) = (found, cluster.start_and_target(&seen)) else {
        return Err(refused(format!("{} is not a provisioned cluster that exists.", cluster.header().id)));
    };
    if !start.kafka_version.is_at_least([3, 6, 0]) {
        return Err(refused(NOT_OFFERED.to_owned()));
    }
    let layout =
        topic_calls::layout(aws, &found.arn, Some(start.brokers), &topic_calls::list(aws, &found.arn).await?).await?;
    // A partition that is being reassigned shows extra replicas, so moves cannot be planned from it.
    let (leaving, behind) = (layout.leaving(target.brokers), layout.topics_where(|one| !one.is_in_sync()));
    if !behind.is_empty() {
        let topics = some_of(&behind);
        return Err(refused(format!("Replicas of {topics} are out of sync, or on the move. Ask again later.")));
    }
    let too_wide = mover::too_wide(&layout, &leaving);
    if !too_wide.is_empty() {
        let topics = some_of(&too_wide);
        return Err(refused(format!("{} brokers are too few for the replicas of {topics}.", target.brokers)));
    }
    let moves = if leaving.is_empty() { mover::even_out(&layout, &[]) } else { mover::drain(&layout, &leaving) };
    Ok(moves.iter().map(|one| Reassign::of(&layout.partitions[one.partition], &one.replicas)).collect())
}
