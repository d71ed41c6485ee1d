//! The commands that work on manifests.

use std::path::PathBuf;

use brokerkeeper_core::manifest::{Manifests, Problems, digest_of, gather};
use brokerkeeper_core::resource::{Conflict, Goal};
use brokerkeeper_core::text::{count, printable};
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::rules::Rules;
use serde_json::json;
use tokio::time::Instant;

use super::args::{DeleteArgs, Files, Options, Output, Pace, PlanArgs, Scope, SyncArgs, Waiting};
use super::job::{Job, Setup, load};
use super::progress::Progress;
use super::{Exit, Failure, plan_file, print, print_json, render, say, signals};
use crate::notify::{LONG_FLUSH, Notifier, SHORT_FLUSH};
use crate::selection::check_selection;

pub fn validate(files: &Files, options: &Options) -> Result<Exit, Failure> {
    let declared = Declared::new(load(files)?);
    let Manifests { resources, skipped, contradictions, .. } = declared.manifests();
    let (skipped, rules) = (*skipped, Pace::default().rules(&files.only));
    check_selection(&rules, resources.iter().map(|resource| &resource.header().id))?;
    if !contradictions.is_empty() {
        return Err(Problems(contradictions.clone()).into());
    }
    let headers = || resources.iter().map(|resource| resource.header()).filter(|header| rules.selects(&header.id));
    let notices =
        headers().flat_map(|header| header.notices.iter().map(|notice| format!("{}: {notice}", header.origin)));
    // Conflicts are only notices here: offline we cannot tell if a resource exists, and then it may keep its values.
    let conflicts = declared.manifest_conflicts().filter(|(header, _)| rules.selects(&header.id));
    let notices = notices.chain(conflicts.map(|(header, Conflict { field, reason, help })| {
        format!("{}: {field}: A create, or a change to this, will be refused. {reason} {help}", header.origin)
    }));
    if options.output() == Output::Json {
        let (ids, notices): (Vec<_>, Vec<_>) = (headers().map(|header| &header.id).collect(), notices.collect());
        print_json(&json!({"resources": ids, "skipped": skipped, "problems": [], "notices": notices}))?;
    } else {
        print(&notices.map(|notice| format!("notice: {}\n", printable(&notice))).collect::<String>())?;
        print(&format!("{}, no problems.{}\n", count(headers().count(), "manifest"), render::skipped(skipped)))?;
    }
    Ok(Exit::Done)
}

pub async fn plan(args: &PlanArgs, options: &Options) -> Result<Exit, Failure> {
    let setup =
        Setup { rules: args.pace.rules(&args.files.only), ..Setup::new(&args.scope, options, Progress::silent()) };
    let manifests = load(&args.files)?;
    let exit = Job::new(manifests, setup).await?.plan(args.out.as_deref()).await?;
    Ok(if exit == Exit::NotConverged && !args.exit_code { Exit::Done } else { exit })
}

/// Starts the clock of `--timeout`. The closure returns the options with the time that is left.
fn start_clock(waiting: &Waiting) -> impl Fn() -> Waiting {
    waiting.timeout.into_iter().for_each(signals::exit_after);
    let began = Instant::now();
    move || Waiting { timeout: waiting.timeout.map(|timeout| timeout.saturating_sub(began.elapsed())), ..*waiting }
}

/// Returns a test of whether the files are unchanged. A stream cannot be read twice, and counts as unchanged.
fn watch_files(paths: &[PathBuf]) -> impl Fn() -> bool + Clone + Send + Sync + use<> {
    let can_be_read_twice = |path: &&PathBuf| !path.starts_with("/dev") && (path.is_file() || path.is_dir());
    let paths: Vec<PathBuf> = paths.iter().filter(can_be_read_twice).cloned().collect();
    let before = digest_of(gather(&paths));
    move || digest_of(gather(&paths)) == before
}

pub async fn sync(args: &SyncArgs, options: &Options) -> Result<Exit, Failure> {
    let waiting = start_clock(&args.waiting);
    let is_unchanged = watch_files(if args.scope.prune { &args.files.paths } else { &[] });
    let manifests = load(&args.files)?;
    let reviewed = args.plan.as_deref().map(plan_file::read).transpose()?;
    let rules = Rules { reviewed, retries_failures: !args.no_retry, ..args.pace.rules(&args.files.only) };
    let setup = Setup { rules, ..Setup::new(&args.scope, options, Progress::on_stderr()) };
    #[cfg(feature = "sim")]
    if args.simulate {
        return super::simulate::sync(manifests, setup, &args.waiting).await;
    }
    let notifier = Notifier::start(args.notify.url.as_deref())?;
    let job = Job::new(manifests, Setup { notifier: notifier.clone(), ..setup }).await?;
    let exit = job.converge(Goal::Present, &waiting(), is_unchanged).await;
    if let Err(Failure::Failed(reason)) = &exit {
        notifier.tell_failure(reason);
    }
    notifier.flush(if matches!(exit, Ok(Exit::NotConverged)) { SHORT_FLUSH } else { LONG_FLUSH }).await;
    exit
}

pub async fn delete(args: &DeleteArgs, options: &Options) -> Result<Exit, Failure> {
    let waiting = start_clock(&args.waiting);
    let (manifests, scope) = (load(&args.files)?, Scope::default());
    let setup =
        |progress| Setup { rules: Pace::default().rules(&args.files.only), ..Setup::new(&scope, options, progress) };
    if args.yes {
        let job = Job::new(manifests, setup(Progress::on_stderr())).await?;
        return job.converge(Goal::Absent, &waiting(), || true).await;
    }
    let mend = match Job::new(manifests, setup(Progress::silent())).await {
        Ok(job) if matches!(job.plan_delete().await?, Exit::Failed) => "Mend what is refused first. ",
        Err(usage @ Failure::Usage(_)) => return Err(usage),
        _ => "",
    };
    say(&format!("Nothing was deleted. {mend}Pass --yes to delete what the manifests name, with all of its data."));
    Ok(Exit::BadInput)
}

pub fn schema(options: &Options) -> Result<Exit, Failure> {
    match options.output() {
        Output::Markdown => print(&crate::reference::markdown())?,
        _ => print(&format!("{:#}\n", crate::reference::json_schema()))?,
    }
    Ok(Exit::Done)
}

pub fn crds(options: &Options) -> Result<Exit, Failure> {
    print_objects(&brokerkeeper_kube::operator::crds::all(), options).map(|()| Exit::Done)
}

pub fn print_objects(objects: &[serde_json::Value], options: &Options) -> Result<(), Failure> {
    if options.output() == Output::Json {
        return print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
    }
    print(&render::yaml(objects).map_err(|error| Failure::Failed(error.to_string()))?)
}
