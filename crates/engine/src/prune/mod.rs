//! Pruning deletes an orphan, which is a resource that we own and no manifest names, only if all of this holds:
//!
//! 1. It was an orphan when the manifests were read, and existed before that.
//! 2. Every manifest is in sync.
//! 3. It is still an orphan, and nobody has changed it since.
//! 4. As the request leaves, the source still holds the same manifests.

mod orphans;
mod pruner;

use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::plan::Wait;
use brokerkeeper_core::resource::Resource;
use tokio::sync::watch;
use tokio::time::Instant;

pub use orphans::notices;
pub(crate) use pruner::Pruner;
pub use pruner::Pruning;

use crate::declared::Declared;
use crate::engine::Engine;
use crate::permit::Permit;
use crate::report::Report;
use crate::scheduler::{StopPolicy, converge};
use crate::survey::{Purpose, survey, survey_deletes};
use orphans::{Orphan, Orphans, orphans};

/// An orphan's age may be off by this much, since AWS's clock is known only to a second.
const CLOCK_ERROR: Duration = Duration::from_secs(2);

/// The reports of the orphans follow those of the manifests.
pub struct Outcome {
    pub reports: Vec<Report>,
    pub notices: Vec<String>,
}

impl From<Vec<Report>> for Outcome {
    fn from(reports: Vec<Report>) -> Self {
        Self { reports, notices: Vec::new() }
    }
}

/// Plans the manifests and the deletes of the orphans. The error is a refusal to prune.
pub async fn plan(engine: &Arc<Engine>, declared: &Declared, most_deletes: usize) -> Result<Outcome, String> {
    let Orphans { found, notices } = orphans(engine, declared, most_deletes).await?;
    let mut reports = survey(engine, declared, Purpose::Plan).await;
    reports.extend(survey_deletes(engine, &declared.pruning(&resources(&found))).await);
    Ok(Outcome { reports, notices })
}

/// Syncs, then prunes. `is_unchanged` reads the source again. The error is a refusal to prune, before any write.
pub async fn converge_and_prune(
    engine: &Arc<Engine>,
    declared: &Declared,
    most_deletes: usize,
    policy: StopPolicy,
    permit: &Permit,
    is_unchanged: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> Result<Outcome, String> {
    let read_at = declared.read_at.unwrap_or_else(Instant::now);
    let first = permit.unless_stopped(orphans(engine, declared, most_deletes)).await;
    let Orphans { mut found, mut notices } = first.transpose()?.unwrap_or_default();
    found.retain(|orphan| orphan.age.is_none_or(|age| age + CLOCK_ERROR > read_at.elapsed()));
    let mut reports = converge(engine, declared.clone(), policy, permit).await;
    if found.is_empty() {
        return Ok(Outcome { reports, notices });
    } else if !reports.iter().all(|report| report.state.is_done()) {
        notices.push("Nothing is pruned until every manifest is in sync.".to_owned());
        return Ok(Outcome { reports, notices });
    }

    let now =
        permit.unless_stopped(orphans(engine, declared, usize::MAX)).await.and_then(Result::ok).unwrap_or_default();
    let is_as_before = |orphan: &Orphan| now.found.iter().any(|later| later.evidence == orphan.evidence);
    let (due, doubtful): (Vec<_>, Vec<_>) = found.into_iter().partition(is_as_before);
    reports.extend(delete(engine, declared, &due, policy, permit, is_unchanged.clone()).await);
    for orphan in doubtful {
        let mut report = Report::new(orphan.resource.header().id.clone());
        report.set_waiting(Wait::new("another run: since the manifests were read, it has changed or cannot be listed"));
        reports.push(report);
    }
    if !reports.iter().all(|report| report.state.is_done()) && !is_unchanged() {
        notices.push("Nothing more is pruned: the manifests have changed since they were read.".to_owned());
    }
    Ok(Outcome { reports, notices })
}

fn resources(orphans: &[Orphan]) -> Vec<Arc<dyn Resource>> {
    orphans.iter().map(|orphan| orphan.resource.clone()).collect()
}

/// Deletes the orphans. It stops for good if `is_fresh` is ever false as a request is about to leave.
async fn delete(
    engine: &Arc<Engine>,
    declared: &Declared,
    orphans: &[Orphan],
    policy: StopPolicy,
    permit: &Permit,
    is_fresh: impl Fn() -> bool + Send + Sync + 'static,
) -> Vec<Report> {
    let ((stop, stopped), whole_run) = (watch::channel(false), permit.clone());
    let give_up = stop.clone();
    let narrower = Permit::until(stopped).only_while(move || {
        let holds = whole_run.holds() && is_fresh();
        give_up.send_if_modified(|stop| !holds && !std::mem::replace(stop, true));
        holds
    });
    let mut work = std::pin::pin!(converge(engine, declared.pruning(&resources(orphans)), policy, &narrower));
    match permit.unless_stopped(&mut work).await {
        Some(reports) => reports,
        None => {
            stop.send_replace(true);
            work.await
        }
    }
}
