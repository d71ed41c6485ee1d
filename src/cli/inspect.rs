//! The `status` and `history` commands, for what the manifests name or for all that the owner has.

use std::io::Write;
use std::sync::Arc;

use brokerkeeper_aws::untagged;
use brokerkeeper_core::manifest::Manifests;
use brokerkeeper_core::plan::{Change, HealthReport, Operation};
use brokerkeeper_core::resource::{Goal, Location, Place, Resource};
use brokerkeeper_core::text::{count, duration, joined, printable, time};
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::owned::{Owned, owned};
use brokerkeeper_engine::prune::Outcome;
use brokerkeeper_engine::report::Report;
use brokerkeeper_engine::survey::{Purpose, survey};
use serde_json::{Value, json};

use super::args::{Options, Output, Pace, Scope, Subjects};
use super::job::{Job, Setup, load};
use super::progress::Progress;
use super::render::{self, View};
use super::{Exit, Failure, print, print_json};
use crate::selection::check_selection;

const NO_HEALTH: &str =
    "Health is read only for connectors, replicators, and provisioned clusters whose brokers are up.";

struct Inspection {
    job: Job,
    resources: Vec<Arc<dyn Resource>>,
    outcome: Outcome,
}

async fn inspect(subjects: &Subjects, options: &Options, purpose: Purpose) -> Result<Inspection, Failure> {
    let (scope, rules) =
        (Scope::default(), Pace::default().rules(&[&subjects.files.only[..], &subjects.names].concat()));
    let setup = Setup::new(&scope, options, Progress::silent());
    if !subjects.files.paths.is_empty() {
        let job = Job::new(load(&subjects.files)?, Setup { rules, ..setup }).await?;
        let (resources, outcome) = (job.declared.manifests().resources.clone(), job.survey(purpose).await?);
        return Ok(Inspection { job, resources, outcome });
    }
    let job = Job::new(Manifests::default(), setup).await?;
    let aws = job.session.at(&Place::default())?;
    let Owned { mut stand_ins, mut unlisted } = owned(&job.engine).await?;
    let untagged = untagged(&aws, &job.engine.owner, &mut unlisted).await;
    // Fail if the clusters cannot be listed, since a table without them would mislead.
    if let Some((_, error)) =
        unlisted.iter().find(|(family, _)| *family == brokerkeeper_kinds::msk::cluster::KIND.family)
    {
        return Err(error.clone().into());
    }
    let ids = stand_ins.iter().map(|resource| &resource.header().id);
    check_selection(&rules, ids.chain(untagged.iter().map(|(id, _)| id)))?;
    stand_ins.retain(|resource| rules.selects(&resource.header().id));
    let mut reports = survey(&job.engine, &Declared::of(&stand_ins, Goal::Pruned), purpose).await;
    for (id, facts) in untagged.into_iter().filter(|(id, _)| rules.selects(id)) {
        let account = facts.arn.as_deref().and_then(Location::of).and_then(|place| place.account);
        let mut report = Report { account, region: Some(aws.region().to_owned()), ..Report::new(id) };
        report.plan.facts = facts;
        reports.push(report);
    }
    reports.sort_by(|one, other| one.id.cmp(&other.id));
    let notices =
        unlisted.iter().map(|(family, error)| format!("No {family} is shown, since they cannot be listed. {error}"));
    Ok(Inspection { job, resources: stand_ins, outcome: Outcome { reports, notices: notices.collect() } })
}

fn exit_of(reports: &[Report]) -> Exit {
    if reports.iter().any(|report| report.error.is_some()) { Exit::Failed } else { Exit::Done }
}

pub async fn status(subjects: &Subjects, options: &Options) -> Result<Exit, Failure> {
    let Inspection { job, mut outcome, .. } = inspect(subjects, options, Purpose::Status).await?;
    if job.output == Output::Json {
        for report in &mut outcome.reports {
            report.health.get_or_insert_with(|| HealthReport::unknown(NO_HEALTH).into());
        }
    }
    if !subjects.files.paths.is_empty() {
        job.show(&outcome, View::Status)?;
    } else if job.output == Output::Json {
        let resources = outcome.reports.iter().map(|report| {
            described(report, json!({"aws": report.plan.facts, "endpoints": report.endpoints, "health": report.health}))
        });
        print_json(&json!({"resources": resources.collect::<Vec<_>>(), "notices": outcome.notices}))?;
    } else {
        let (owner, region) = (&job.engine.owner, job.session.region_of(&Place::default()).unwrap_or_default());
        let total = format!("The owner {owner:?} has {} in {region}.\n", count(outcome.reports.len(), "resource"));
        let is_whole = subjects.names.is_empty() && subjects.files.only.is_empty();
        let text = status_table(&outcome.reports)
            + &remarks(&outcome, |report| [render::health_reasons(report), render::operations(report)].concat());
        print(&if is_whole { text + &total } else { text })?;
    }
    Ok(exit_of(&outcome.reports))
}

pub async fn history(subjects: &Subjects, options: &Options) -> Result<Exit, Failure> {
    let Inspection { job, resources, mut outcome } = inspect(subjects, options, Purpose::History).await?;
    let mut histories = Vec::new();
    for report in &mut outcome.reports {
        let resource = resources.iter().find(|resource| resource.header().id == report.id);
        let history = match resource {
            Some(resource) => job.engine.driver.clone().reach(resource)?.history(&report.plan.facts).await,
            None => Ok(Vec::new()),
        };
        histories.push(history.map_err(|error| report.error = Some(error.text)).unwrap_or_default());
    }
    let all = outcome.reports.iter().zip(&histories);
    if job.output == Output::Json {
        let resources: Vec<_> =
            all.map(|(report, history)| described(report, json!({"operations": history}))).collect();
        print_json(&json!({"resources": resources, "notices": outcome.notices}))?;
    } else {
        let operations: Vec<_> =
            all.flat_map(|(report, history)| history.iter().map(move |past| (report, past))).collect();
        let total = format!(
            "{}. AWS keeps them for provisioned clusters and connectors.\n",
            count(operations.len(), "operation")
        );
        print(&(history_table(operations) + &remarks(&outcome, |_| Vec::new()) + &total))?;
    }
    Ok(exit_of(&outcome.reports))
}

/// Returns a resource as JSON. It has no `state` and no steps, since there may be no manifest to compare it with.
fn described(report: &Report, more: Value) -> Value {
    let mut all = json!(report.id);
    (all["account"], all["region"], all["error"]) = (json!(report.account), json!(report.region), json!(report.error));
    more.as_object().into_iter().flatten().for_each(|(name, value)| all[name] = value.clone());
    all
}

fn remarks(outcome: &Outcome, of: impl Fn(&Report) -> Vec<String>) -> String {
    let mut text = String::new();
    for report in &outcome.reports {
        let lines: Vec<_> =
            of(report).into_iter().chain(report.error.iter().map(|error| format!("error: {error}"))).collect();
        text.extend(lines.first().map(|_| format!("{}\n", printable(&report.id.to_string()))));
        text.extend(lines.iter().map(|line| format!("  {}\n", printable(line))));
        text.extend(lines.first().map(|_| "\n"));
    }
    text.extend(outcome.notices.iter().map(|notice| format!("notice: {}\n", printable(notice))));
    text
}

fn status_table(reports: &[Report]) -> String {
    let row = |report: &Report| {
        let (facts, size) = (&report.plan.facts, report.plan.facts.size.as_deref());
        [
            Some(report.id.kind.to_owned()),
            Some(report.id.path()),
            facts.state.clone(),
            report.health.as_ref().map(|health| health.state.to_string()),
            size.and_then(|size| size.kafka_version.clone()),
            size.map(|size| size.instance_type.clone()),
            size.map(|size| size.brokers.to_string()),
            size.and_then(|size| size.volume_size).map(|size| format!("{size} GiB")),
            facts.activity.as_ref().map(|activity| time(activity.expected_end)),
        ]
    };
    table(
        ["KIND", "NAME", "STATE", "HEALTH", "KAFKA", "TYPE", "BROKERS", "VOLUME", "EXPECTED END"],
        reports.iter().map(row),
    )
}

fn history_table(mut operations: Vec<(&Report, &Operation)>) -> String {
    operations.sort_by_key(|(_, operation)| std::cmp::Reverse(operation.started));
    let row = |(report, operation): &(&Report, &Operation)| {
        let changes = joined(operation.changes.iter().map(Change::in_short));
        [
            operation.started.map(time),
            operation.seconds().map(|seconds| duration(seconds.into())),
            Some(report.id.path()),
            Some(operation.r#type.clone()),
            Some(operation.state.clone()),
            Some(operation.error.iter().fold(changes, |changes, error| format!("{changes}: {error}"))),
        ]
    };
    table(["STARTED", "TOOK", "CLUSTER", "OPERATION", "STATE", "CHANGES"], operations.iter().map(row))
}

/// Formats a table, or returns an empty string if there are no rows.
fn table<const N: usize>(headings: [&str; N], rows: impl ExactSizeIterator<Item = [Option<String>; N]>) -> String {
    if rows.len() == 0 {
        return String::new();
    }
    let mut table = tabwriter::TabWriter::new(Vec::new());
    let line =
        |row: [Option<String>; N]| row.map(|cell| printable(cell.as_deref().unwrap_or("-")).into_owned()).join("\t");
    for line in std::iter::once(headings.join("\t")).chain(rows.map(line)) {
        let _ = writeln!(table, "{line}");
    }
    String::from_utf8_lossy(&table.into_inner().unwrap_or_default()).into_owned() + "\n"
}
