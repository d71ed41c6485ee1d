//! Renders reports as text and as JSON.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Estimate, Health, HealthReport, State, Step};
use brokerkeeper_core::resource::Location;
use brokerkeeper_core::text::{count, dollars, is_hidden, joined, printable};
use brokerkeeper_engine::prune::Outcome;
use brokerkeeper_engine::report::Report;
use serde::Serialize;
use serde_json::Value;

use super::totals::Totals;

#[derive(Clone, Copy)]
pub enum View<'a> {
    /// Shows every step in full.
    Plan(&'a Totals),
    /// Shows what a run did, and what is left.
    Outcome,
    Status,
}

pub fn text(Outcome { reports, notices }: &Outcome, view: View, skipped_documents: usize) -> String {
    let mut page = String::new();
    for report in reports {
        let details = details(report, view);
        // A resource with nothing to report is only counted in the summary.
        if details.is_empty() && report.state == State::InSync && report.done.is_empty() {
            continue;
        }
        page.push_str(&format!("{}: {}\n", printable(&report.id.to_string()), headline(report)));
        details.iter().for_each(|line| page.push_str(&format!("  {}\n", printable(line))));
        if !details.is_empty() {
            page.push('\n');
        }
    }
    notices.iter().for_each(|notice| page.push_str(&format!("notice: {}\n", printable(notice))));
    page = page + &summary(reports) + &skipped(skipped_documents) + "\n";
    if let View::Plan(totals) = view {
        totals.lines().iter().for_each(|(heading, text)| page.push_str(&format!("{heading}: {}\n", printable(text))));
    }
    page
}

/// Returns the steps that get a line in text. Bookkeeping is shown only where nothing else explains a change.
pub fn shown(steps: &[Step]) -> Vec<&Step> {
    let has_others = steps.iter().any(Step::is_worth_telling);
    steps.iter().filter(|step| !has_others || step.is_worth_telling()).collect()
}

pub fn headline(report: &Report) -> String {
    let wave = report.wave.filter(|_| !report.plan.steps.is_empty()).map(|wave| format!(", in wave {wave}"));
    let state = match (report.state, shown(&report.plan.steps).len(), shown(&report.done).len()) {
        (State::Changes, steps, _) => count(steps, "step"),
        (State::Waiting, steps @ 1.., _) => format!("waiting, with {} to come", count(steps, "step")),
        (State::Deleted, ..) if report.plan.goes_with_cluster => "goes with its cluster".to_owned(),
        (state, _, 0) => state.label().to_owned(),
        (state, _, done) => format!("{}, after {}", state.label(), count(done, "step")),
    };
    state + if report.is_degraded() { ", but degraded" } else { "" } + &wave.unwrap_or_default()
}

fn details(report: &Report, view: View) -> Vec<String> {
    let mut lines = Vec::new();
    let facts = &report.plan.facts;
    if let View::Status = view {
        let state = facts.state.clone().or_else(|| report.error.is_none().then(|| "does not exist".to_owned()));
        let size = facts.size.as_deref();
        let rows = [
            ("state", &state),
            ("ARN", &facts.arn),
            ("current version", &facts.current_version),
            ("Kafka version", &size.and_then(|size| size.kafka_version.clone())),
            ("brokers", &size.map(|size| format!("{} x {}", size.brokers, size.instance_type))),
            ("volume", &size.and_then(|size| size.volume_size).map(|size| format!("{size} GiB"))),
            ("running operation", &facts.operation),
        ];
        lines.extend(rows.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value.as_ref()?))));
        lines.extend(report.health.iter().map(|health| format!("health: {}", health_in_short(health))));
        lines.extend(health_reasons(report).iter().map(|reason| format!("  {reason}")));
        lines.extend(operations(report));
        lines.extend(report.endpoints.iter().map(|(name, hosts)| format!("{name}: {hosts}")));
    }
    lines.extend(place_of_create(report).map(|place| format!("to be created in {place}")));
    lines.extend(report.running.iter().map(|step| format!("running: {step}")));
    lines.extend(report.waiting.iter().map(|wait| format!("waiting for {wait}")));
    lines.extend(report.error.iter().map(|error| format!("error: {error}")));
    for (step, number) in shown(&report.plan.steps).into_iter().zip(1..) {
        if let View::Plan(_) = view {
            lines.push(format!("{number}. {} ({})", step.title, step.call));
            for change in &step.changes {
                let values = change.heading().map(|values| format!(" {values}")).unwrap_or_default();
                lines.push(format!("     {}:{values}", change.field));
                lines.extend(change.lines.iter().map(|line| format!("       {line}")));
            }
            lines.extend(remarks(step).map(|(name, text)| format!("     {name}: {text}")));
        } else {
            lines.push(format!("to come: {step}"));
        }
    }
    for refusal in &report.plan.refusals {
        lines.extend([format!("refused: {}: {}", refusal.field, refusal.reason), format!("         {}", refusal.help)]);
    }
    lines.extend(report.plan.notices.iter().map(|notice| format!("notice: {notice}")));
    lines
}

fn health_in_short(health: &HealthReport) -> String {
    let figures = [
        health.highest(|broker| broker.cpu_percent).map(|percent| format!("CPU up to {percent}%")),
        health.highest(|broker| broker.disk_percent).map(|percent| format!("disks up to {percent}%")),
        health.days_until_disk_full.map(|days| format!("full in {days} days")),
    ];
    joined([health.state.to_string()].into_iter().chain(figures.into_iter().flatten()))
}

pub fn health_reasons(report: &Report) -> Vec<String> {
    report.health.iter().flat_map(|health| health.reasons.clone()).collect()
}

/// Returns lines on what is running in AWS, and what last failed there.
pub fn operations(report: &Report) -> Vec<String> {
    let facts = &report.plan.facts;
    let mut lines = Vec::new();
    if let Some(activity) = &facts.activity {
        lines.push(format!("under way: {}", activity.in_words(report.read_at)));
        lines.extend(activity.steps.iter().map(|step| format!("  {}: {}", step.name, step.status)));
    }
    lines.extend(facts.failure.iter().map(|reason| format!("AWS says: {reason}")));
    lines.extend(facts.last_failure.iter().map(|operation| format!("last failed operation: {operation}")));
    lines
}

pub fn place_of_create(report: &Report) -> Option<Location> {
    let region = report.region.clone().filter(|_| report.plan.creates_missing())?;
    Some(Location { region, account: report.account.clone(), arn: None })
}

/// Returns a step's labelled remarks: its effects, time, cost, earlier failure, order and holds.
pub fn remarks(step: &Step) -> impl Iterator<Item = (&'static str, String)> {
    let effects = (!step.effects.is_empty())
        .then(|| ("effect", step.effects.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")));
    let reasons = step.because.iter().map(|reason| ("order", reason.clone()));
    let takes = (step.estimate != Estimate::ONE_CALL).then(|| ("takes", step.estimate.to_string()));
    let costs =
        step.cost.cents().filter(|cents| *cents != 0).map(|cents| ("costs", format!("{} a month", dollars(cents))));
    let failed = step.earlier_failure.iter().map(|failure| ("has failed before", failure.operation.to_string()));
    (effects.into_iter().chain(takes).chain(costs).chain(failed).chain(reasons))
        .chain(step.holds.iter().map(|hold| ("waits for", hold.wait().to_string())))
}

fn tally(reports: &[Report]) -> BTreeMap<State, usize> {
    let mut tally = BTreeMap::new();
    reports.iter().for_each(|report| *tally.entry(report.state).or_default() += 1);
    tally
}

pub fn summary(reports: &[Report]) -> String {
    if reports.is_empty() {
        return "No resources.".to_owned();
    }
    let states = joined(tally(reports).iter().map(|(state, number)| format!("{number} {}", state.label())));
    let degraded = Some(reports.iter().filter(|report| report.is_degraded()).count()).filter(|number| *number > 0);
    let degraded = degraded.map(|number| format!(" Degraded: {}.", count(number, "resource"))).unwrap_or_default();
    format!("{}: {states}.{degraded}", count(reports.len(), "resource"))
}

pub fn skipped(documents: usize) -> String {
    if documents == 0 {
        String::new()
    } else {
        format!(" Skipped {} of other API groups.", count(documents, "document"))
    }
}

pub fn json<'a>(Outcome { reports, notices }: &'a Outcome, view: View<'a>, skipped: usize) -> impl Serialize {
    #[derive(Serialize)]
    struct Results<'a> {
        resources: &'a [Report],
        summary: BTreeMap<State, usize>,
        #[serde(skip_serializing_if = "Option::is_none")]
        totals: Option<&'a Totals>,
        skipped: usize,
        notices: &'a [String],
    }
    let totals = if let View::Plan(totals) = view { Some(totals) } else { None };
    Results { resources: reports, summary: tally(reports), totals, skipped, notices }
}

/// Renders YAML. A document with a character that must not reach a terminal is written in JSON style, with escapes.
pub fn yaml(documents: &[Value]) -> Result<String, impl std::error::Error + use<>> {
    let must_escape = |c: char| c != '\n' && is_hidden(c);
    let escaped = |c: char| if must_escape(c) { format!("\\U{:08x}", u32::from(c)) } else { c.to_string() };
    let write = |document: &Value| {
        serde_saphyr::to_string(document).map(|yaml| match yaml.contains(must_escape) {
            true => format!("{document:#}\n").chars().map(escaped).collect(),
            false => yaml,
        })
    };
    documents.iter().map(write).collect::<Result<Vec<String>, _>>().map(|documents| documents.join("---\n"))
}

/// Describes what keeps running in AWS after this process has stopped.
pub fn interruption(reason: &str, reports: &[Report]) -> String {
    let still_running = |report: &Report| {
        let facts = &report.plan.facts;
        let what = report
            .running
            .as_ref()
            .map(ToString::to_string)
            .or_else(|| {
                // A partition move continues in Kafka, although the cluster is ACTIVE and has no operation.
                let is_moving = facts.health == Health::Disrupted && facts.operation.is_none();
                facts.activity.as_ref().filter(|_| is_moving).map(|work| work.what.clone())
            })
            .or_else(|| report.plan.busy.as_ref().and(facts.state.clone()))?;
        let operation = facts.operation.as_ref().map(|arn| format!(", operation {arn}"));
        Some(format!("\n  {}: {}{}", report.id, printable(&what), operation.unwrap_or_default()))
    };
    let running: String =
        reports.iter().filter(|report| report.state == State::Waiting).filter_map(still_running).collect();
    let what = if running.is_empty() {
        "Nothing that this run saw is running in AWS.".to_owned()
    } else {
        format!("Still running in AWS:{running}")
    };
    format!("{reason}. {what}\nRun the same command again to go on.")
}
