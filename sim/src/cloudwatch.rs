//! CloudWatch: `GetMetricData` for the namespaces `AWS/Kafka` and `AWS/KafkaConnect`, over RPC v2 CBOR and over JSON.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::wire::{Answer, Protocol, Refusal, Request};
use crate::world::{Call, Region, Route};

const SERVICE: &str = "GraniteServiceVersion20100801";
const ACTION: &str = "GetMetricData";
const MOST_QUERIES: usize = 500;
const MOST_POINTS: u64 = 100_800;
/// Points of a minute are kept this many seconds. The coarser ones that follow are not modelled.
const KEPT_FOR: i64 = 15 * 24 * 3600;

pub fn route(request: &Request) -> Option<Route> {
    let protocol = match request.segments == ["service", SERVICE, "operation", ACTION] {
        true => Protocol::Cbor,
        false => (request.target == format!("{SERVICE}.{ACTION}")).then_some(Protocol::Json)?,
    };
    let queries = request.json["MetricDataQueries"].as_array().into_iter().flatten();
    let clusters: BTreeSet<_> = queries.filter_map(|query| dimension(query, "Cluster Name")).collect();
    let resource = clusters.first().filter(|_| clusters.len() == 1).copied().unwrap_or_default().to_owned();
    Some(Route { action: ACTION.to_owned(), resource, protocol, handler: get_metric_data })
}

fn dimensions(query: &Value) -> &[Value] {
    query["MetricStat"]["Metric"]["Dimensions"].as_array().map_or(&[], Vec::as_slice)
}

fn dimension<'a>(query: &'a Value, name: &str) -> Option<&'a str> {
    dimensions(query).iter().find(|one| one["Name"] == name)?["Value"].as_str()
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(400, "ValidationError", message)
}

fn get_metric_data(region: &mut Region, call: &mut Call) -> Answer {
    let (asked, now) = (&call.request.json, call.now.as_second());
    let queries = asked["MetricDataQueries"].as_array().filter(|queries| queries.len() <= MOST_QUERIES);
    let queries = queries.ok_or_else(|| invalid("MetricDataQueries must be a list of at most 500."))?;
    let (start, end) = (asked["StartTime"].as_f64().zip(asked["EndTime"].as_f64()).filter(|(start, end)| start < end))
        .ok_or_else(|| invalid("StartTime must be before EndTime."))?;
    let (start, end) = ((start as i64).max(now - KEPT_FOR).div_euclid(60) * 60, (end as i64).min(now + 1));
    let mut skipped: usize = asked["NextToken"].as_str().and_then(|token| token.parse().ok()).unwrap_or(0);
    let mut room = asked["MaxDatapoints"].as_u64().unwrap_or(MOST_POINTS).clamp(1, MOST_POINTS) as usize;
    let (next, mut ids, mut results) = (skipped + room, BTreeSet::new(), Vec::new());
    for query in queries {
        let id = query["Id"].as_str().filter(|id| id.starts_with(|c: char| c.is_ascii_lowercase()) && ids.insert(*id));
        let id = id.ok_or_else(|| invalid("Each Id must be unique, and begin with a lowercase letter."))?;
        let mut points = points(region, query, start..end, now)?;
        if asked["ScanBy"] != "TimestampAscending" {
            points.reverse();
        }
        let first = skipped.min(points.len());
        let last = points.len().min(first + room);
        (skipped, room) = (skipped - first, room - (last - first));
        let (times, values): (Vec<_>, Vec<_>) = points[first..last].iter().copied().unzip();
        let (label, is_partial) = (&query["MetricStat"]["Metric"]["MetricName"], last < points.len());
        let status = if is_partial { "PartialData" } else { "Complete" };
        results.push(json!({"Id": id, "Label": label, "Timestamps": times, "Values": values, "StatusCode": status}));
        if is_partial {
            return Ok(json!({"MetricDataResults": results, "NextToken": next.to_string()}));
        }
    }
    Ok(json!({"MetricDataResults": results}))
}

/// Returns each period's start and statistic. A query whose dimensions are not exactly a metric's has no points.
fn points(region: &Region, query: &Value, span: std::ops::Range<i64>, now: i64) -> Result<Vec<(i64, f64)>, Refusal> {
    let (statistic, metric) = (&query["MetricStat"], &query["MetricStat"]["Metric"]);
    let period = statistic["Period"].as_i64().filter(|period| *period > 0 && period % 60 == 0);
    let period = period.ok_or_else(|| invalid("Period must be a multiple of 60."))?;
    let summary: fn(&[f64]) -> f64 = match statistic["Stat"].as_str() {
        Some("Average") => |values| values.iter().sum::<f64>() / values.len() as f64,
        Some("Maximum") => |values| values.iter().copied().fold(f64::MIN, f64::max),
        Some("Minimum") => |values| values.iter().copied().fold(f64::MAX, f64::min),
        Some("Sum") => |values| values.iter().sum(),
        _ => return Err(invalid("The simulator has the statistics Average, Maximum, Minimum and Sum.")),
    };
    let broker = dimension(query, "Broker ID").and_then(|id| id.parse().ok());
    let is_exact = metric["Namespace"] == "AWS/Kafka" && dimensions(query).len() == 1 + broker.iter().len();
    let cluster = dimension(query, "Cluster Name").filter(|_| is_exact).and_then(|name| region.msk.clusters.get(name));
    let name = metric["MetricName"].as_str().unwrap_or_default();
    let sources = cluster.map(|cluster| cluster.sources_of(name, broker, now)).unwrap_or_default();
    let is_of_connect = metric["Namespace"] == "AWS/KafkaConnect" && dimensions(query).len() == 1;
    let connector = dimension(query, "ConnectorName").filter(|_| is_of_connect);
    let tasks = connector.and_then(|connector| region.connect.metric(connector, name));
    let replicator = dimension(query, "ReplicatorName").filter(|_| is_exact && broker.is_none());
    let unvarying = tasks.or(replicator.and_then(|replicator| region.msk.replicators.get(replicator)?.metric(name)));
    let point = |from: i64| {
        let minutes =
            (from..from.saturating_add(period).min(span.end)).step_by(60).map(|minute| (minute + 59).min(now));
        let at = |at| sources.iter().filter_map(move |source| source.at(at)).chain(unvarying);
        let values = Vec::from_iter(minutes.flat_map(at));
        (!values.is_empty()).then(|| (from, summary(&values)))
    };
    Ok(span.clone().step_by(period as usize).filter_map(point).collect())
}
