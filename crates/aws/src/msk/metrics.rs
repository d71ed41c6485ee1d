//! Reads clusters' metrics from CloudWatch, which charges for each metric that is asked for.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_sdk_cloudwatch::types::{Dimension, Metric, MetricDataQuery, MetricStat, StatusCode};
use aws_smithy_types::DateTime;
use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::driver::Look;
use brokerkeeper_kinds::msk::cluster::Observed;
use brokerkeeper_kinds::msk::load::metrics::{Metrics, RECENT};
use brokerkeeper_kinds::msk::load::series::{Query, Readings, Series};
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::partitions::BrokerId;
use jiff::{SignedDuration, Timestamp};

use super::cluster::optional_read;
use super::nodes;
use crate::client::{Aws, AwsError, Batch, Kept, Looks, PerKey, timestamp};

const ACTION: &str = "cloudwatch:GetMetricData";
const QUERIES_IN_A_CALL: usize = 500;
/// CloudWatch has a new point each minute, which is four polls by default.
const KEPT_POLLS: u32 = 4;
const KEPT_FOR: Duration = Duration::from_mins(1);
const NEWEST_WITHIN: SignedDuration = SignedDuration::from_mins(5);

/// One cluster's queries, with the place for their answers.
struct Question {
    cluster: String,
    queries: Vec<Query>,
    answers: Arc<Mutex<Readings>>,
}

/// Reads the last `span` of a cluster's metrics. Clusters that ask at one time share their calls.
pub async fn read(
    aws: &Aws,
    found: &Observed,
    queries: Vec<Query>,
    span: SignedDuration,
) -> Result<Readings, CallError> {
    let (batch, answers) = (aws.shared::<PerKey<_, Batch<Question>>>().of(span), Arc::<Mutex<Readings>>::default());
    let question = Question { cluster: found.name.clone(), queries, answers: answers.clone() };
    let send = async |questions: Vec<Question>| {
        vec![ask(aws, &questions, span).await.map_err(CallError::from); questions.len()]
    };
    batch.join(question, &Looks::default(), send).await?;
    let mut readings = std::mem::take(&mut *lock(&answers));
    // Metrics go by a cluster's name, so those from before its creation belong to another of that name.
    readings.keep_from(found.created.unwrap_or(Timestamp::MIN).min(aws.now()));
    Ok(readings)
}

async fn ask(aws: &Aws, questions: &[Question], span: SignedDuration) -> Result<(), AwsError> {
    let all = Vec::from_iter(questions.iter().flat_map(|one| one.queries.iter().map(move |query| (one, query))));
    // The end is exclusive, so it is set a minute ahead to include the newest point.
    let [start, end] = [-span.as_secs(), 60].map(|offset| DateTime::from_secs(aws.now().as_second() + offset));
    for some in all.chunks(QUERIES_IN_A_CALL) {
        let queries = some.iter().enumerate().map(|(at, (question, query))| to_sdk(at, &question.cluster, query));
        let request = aws.cloudwatch().get_metric_data().start_time(start).end_time(end);
        let request = request.set_metric_data_queries(Some(queries.collect()));
        let results = aws.read_pages(
            ACTION,
            |token| request.clone().set_next_token(token).send(),
            |page| (page.metric_data_results.unwrap_or_default(), page.next_token),
        );
        for result in results.await? {
            match result.status_code() {
                Some(StatusCode::Forbidden) => {
                    return Err(AwsError::new(ACTION, ErrorClass::Denied, "a metric is forbidden"));
                }
                Some(StatusCode::InternalError) => {
                    return Err(AwsError::new(ACTION, ErrorClass::Unavailable, "it failed on a metric"));
                }
                _ => {}
            }
            let asked = result.id().and_then(|id| some.get(id.strip_prefix('q')?.parse::<usize>().ok()?));
            let Some((question, query)) = asked else { continue };
            let points = result.timestamps().iter().zip(result.values()).filter(|(_, value)| value.is_finite());
            let points: Series = points.filter_map(|(at, value)| Some((timestamp(Some(at))?, *value))).collect();
            lock(&question.answers).0.entry((query.metric, query.broker)).or_default().extend(points);
        }
    }
    Ok(())
}

fn to_sdk(place: usize, cluster: &str, query: &Query) -> MetricDataQuery {
    let dimension = |name: &str, value: String| Dimension::builder().name(name).value(value).build();
    let broker = query.broker.map(|id| dimension("Broker ID", id.to_string()));
    let dimensions = [dimension("Cluster Name", cluster.to_owned())].into_iter().chain(broker).collect();
    let metric = Metric::builder().namespace("AWS/Kafka").metric_name(query.metric.to_string());
    let statistic = MetricStat::builder()
        .metric(metric.set_dimensions(Some(dimensions)).build())
        .period(query.period.as_secs() as i32)
        .stat(if query.metric.is_averaged() { "Average" } else { "Maximum" });
    MetricDataQuery::builder().id(format!("q{place}")).metric_stat(statistic.build()).build()
}

async fn newest(aws: &Aws, found: &Observed, ids: &[BrokerId]) -> Result<Metrics, CallError> {
    let is_express = found.settings().is_some_and(|settings| settings.instance_type.is_express());
    let readings = read(aws, found, Metrics::queries(ids, is_express), RECENT).await?;
    Ok(Metrics::of(&readings, ids, is_express || found.has_mixed_brokers()))
}

/// Reads the metrics of a cluster at rest. Its brokers are numbered from 1 unless some were removed, which saves a call.
pub async fn for_health(aws: &Aws, found: &Observed) -> Result<Metrics, CallError> {
    if !nodes::are_listed(aws, found).await {
        let guess = Vec::from_iter(1..=nodes::count(found) as BrokerId);
        let metrics = newest(aws, found, &guess).await?;
        if metrics.without_data().is_empty() || nodes::ids(aws, found).await? == guess {
            return Ok(metrics);
        }
    }
    newest(aws, found, &nodes::ids(aws, found).await?).await
}

/// Reads the metrics on which a restart or a move depends. A step that waits is planned at each poll, so they are kept.
pub async fn for_a_step(aws: &Aws, found: &Observed, look: &Look<'_>) -> OptionalRead<Metrics> {
    let kept = aws.shared::<PerKey<_, Kept<Metrics>>>().of((found.arn.clone(), found.version.clone()));
    let polls = if look.is_confirming { Duration::ZERO } else { look.poll_interval * KEPT_POLLS };
    let read = async || newest(aws, found, &nodes::ids(aws, found).await?).await;
    optional_read(kept.get(aws.now(), [polls, KEPT_FOR], read).await)
}

/// Reads the newest value of each metric that has this one dimension. One with no recent point is `None`.
pub async fn newest_of<const N: usize>(
    aws: &Aws,
    namespace: &str,
    (dimension, value): (&str, &str),
    names: [&str; N],
) -> Result<[Option<f64>; N], AwsError> {
    let query = |name: &str| {
        let dimension = Dimension::builder().name(dimension).value(value).build();
        let metric = Metric::builder().namespace(namespace).metric_name(name).dimensions(dimension);
        let statistic = MetricStat::builder().metric(metric.build()).period(60).stat("Maximum");
        MetricDataQuery::builder().id(name.to_lowercase()).metric_stat(statistic.build()).build()
    };
    let [start, end] = [-NEWEST_WITHIN.as_secs(), 60].map(|offset| DateTime::from_secs(aws.now().as_second() + offset));
    let request = aws.cloudwatch().get_metric_data().start_time(start).end_time(end);
    let request = request.set_metric_data_queries(Some(names.map(query).into()));
    let reply = aws.read(ACTION, || request.clone().send()).await?;
    // The newest point comes first.
    let newest =
        |id: String| reply.metric_data_results().iter().find(|one| one.id() == Some(&id))?.values().first().copied();
    Ok(names.map(|name| newest(name.to_lowercase())))
}
