//! The one scheduler of `sync`, `delete`, `run`, `operator` and pruning.
//!
//! 1. Each resource has a task, which takes turns: a look, and at most one write.
//! 2. A turn needs a place in the queue of its account and region, so one region never holds up another.
//!    A resource's write goes out within its turn, while later ones are still to be read.
//! 3. Between turns a task sleeps until a shared tick, so that one listing serves all that wake together:
//!    the next poll while AWS is at work, and the next resync otherwise.
//! 4. A task whose step is held also wakes when the hold ends, or the peer that it waits for gets further.
//! 5. An edit to the manifests is a resync, and withdraws the queued writes that it bears on.
//! 6. A member of the [`Fleet`] also wakes for a refresh, and when its holds change. In a run that ends it goes on
//!    watching after its own work is done, until that of all is.

mod clearance;
mod standings;
mod task;
mod ticks;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::resource::ResourceId;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior};

use crate::declared::Declared;
use crate::engine::{Engine, backoff};
use crate::fleet::Fleet;
use crate::permit::Permit;
use crate::reconciler::{Doubt, Reconciler};
use crate::report::{Event, Report};
use crate::rules::Rules;
use crate::survey::{Purpose, survey};
use crate::whole_delete;
use standings::StandingsBoard;
use task::MOST_SETBACKS_WITHOUT_WAITING;
use ticks::Ticks;

/// The limit applies to each account and region. It bounds memory, and the age of a plan when its write leaves.
const TURNS_AT_ONCE: usize = 64;
/// A run that ends, with no more resources than this, spends a call on each to catch an update that the listing lags.
const MOST_DOUBTED: usize = 50;

/// The policy says when a resource's task ends, unless the run is stopped first.
#[derive(Clone, Copy, PartialEq)]
pub enum StopPolicy {
    /// The task ends only when its manifest is gone.
    Never,
    /// The task ends when the resource is at its goal, is refused or has failed.
    AtRest,
    /// The task also ends when it waits for a person, a window or another long time.
    UntilHeld,
    /// The task also ends as soon as it would have to wait.
    NoWait,
}

pub(crate) struct Scheduler {
    engine: Arc<Engine>,
    policy: StopPolicy,
    dry_run: bool,
    declared: watch::Receiver<Declared>,
    permit: Permit,
    /// These ticks wake the resources that are changing.
    polls: Ticks,
    /// These ticks wake all resources.
    resyncs: Ticks,
    queues: Mutex<HashMap<String, Arc<Semaphore>>>,
    standings: StandingsBoard,
    fleet: Arc<Fleet>,
    /// This many tasks are still working, as opposed to only watching for the fleet.
    working: AtomicUsize,
    work_is_done: Ticks,
}

/// Takes every resource to the goal, concurrently. The reports are in the order of the resources.
pub async fn converge(engine: &Arc<Engine>, declared: Declared, policy: StopPolicy, permit: &Permit) -> Vec<Report> {
    let manifests = declared.manifests.clone();
    let held = permit.unless_stopped(deletes_that_cannot_finish(engine, &declared, policy)).await.unwrap_or_default();
    let declared =
        if held.is_empty() { declared } else { declared.leaving_out(&held.iter().map(|report| &report.id).collect()) };
    let scheduler = Scheduler::new(engine.clone(), policy, false, watch::channel(declared).1, permit.clone());
    let mut reports = scheduler.run(engine.default_resync_interval(), |_, _| ()).await;
    for report in held {
        engine.observer.tell(&report, report.waiting.as_ref().map_or(Event::Settled, Event::Waiting));
        reports.insert(report.id.clone(), report.into());
    }
    let report = |id: &ResourceId| reports.remove(id).map_or_else(|| Report::new(id.clone()), |report| *report);
    let ids = manifests.resources.iter().map(|resource| &resource.header().id);
    ids.filter(|id| engine.rules.selects(id)).map(report).collect()
}

/// Returns the reports of the deletes that must get no task. It makes no call if no delete depends on another.
async fn deletes_that_cannot_finish(engine: &Arc<Engine>, declared: &Declared, policy: StopPolicy) -> Vec<Report> {
    let groups = whole_delete::groups(declared, |_| true);
    if groups.is_empty() {
        return Vec::new();
    }
    let silent = Arc::new(engine.unreviewed());
    let tries = if policy == StopPolicy::NoWait { MOST_SETBACKS_WITHOUT_WAITING as usize } else { usize::MAX };
    let mut pauses = backoff(engine.poll_interval.min(Duration::from_secs(2))).take(tries);
    let mut reports = survey(&silent, declared, Purpose::Plan).await;
    // Only those that could not be read are looked at again, or a large delete would never get through a bad hour.
    while let unread =
        Vec::from_iter(reports.iter().filter(|report| report.may_pass && groups.contains_key(&report.id)))
        && !unread.is_empty()
        && let Some(pause) = pauses.next()
    {
        unread.iter().for_each(|report| engine.observer.tell(report, Event::Setback(&report.reason())));
        let only = unread.iter().map(|report| format!("{}/{}", report.id.kind, report.id.path())).collect();
        tokio::time::sleep(pause).await;
        let narrower = Engine { rules: Rules { only, ..silent.rules.clone() }, ..engine.unreviewed() };
        let again = survey(&Arc::new(narrower), declared, Purpose::Plan).await;
        let mut again: HashMap<_, _> = again.into_iter().map(|report| (report.id.clone(), report)).collect();
        reports = reports.into_iter().map(|report| again.remove(&report.id).unwrap_or(report)).collect();
    }
    let held: HashSet<_> = whole_delete::hold_back(declared, &mut reports).into_iter().collect();
    reports.into_iter().enumerate().filter(|(place, _)| held.contains(place)).map(|(_, report)| report).collect()
}

impl Scheduler {
    pub fn new(
        engine: Arc<Engine>,
        policy: StopPolicy,
        dry_run: bool,
        declared: watch::Receiver<Declared>,
        permit: Permit,
    ) -> Arc<Self> {
        let (polls, resyncs) = (Ticks::new(), Ticks::new());
        Arc::new(Self {
            // A dry run finishes no wave, and is to report the drift of all.
            fleet: Arc::new(Fleet::new(engine.clone(), declared.clone(), !dry_run)),
            working: AtomicUsize::new(0),
            work_is_done: Ticks::new(),
            engine,
            policy,
            dry_run,
            declared,
            permit,
            polls,
            resyncs,
            queues: Mutex::default(),
            standings: StandingsBoard::default(),
        })
    }

    pub fn is_in_sync(&self, declared: &Declared) -> bool {
        declared.ids().all(|id| self.standings.is_in_sync(id, declared))
    }

    /// Runs the tasks, and returns once every write has its answer. `on_resync` is told whether an edit caused it.
    pub async fn run(
        self: &Arc<Self>,
        resync_interval: Duration,
        mut on_resync: impl FnMut(&Declared, bool),
    ) -> HashMap<ResourceId, Box<Report>> {
        let (mut tasks, mut started, mut reports) = (JoinSet::new(), HashSet::new(), HashMap::new());
        let (mut declared, mut next_resync) = (self.declared.clone(), Instant::now());
        let mut ticks = tokio::time::interval(self.engine.poll_interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut keep = |report: Box<Report>, started: &mut HashSet<ResourceId>| match self.policy {
            // The next resync restarts the task if its manifest is still there, as after a panic.
            StopPolicy::Never => drop(started.remove(&report.id)),
            _ => drop(reports.insert(report.id.clone(), report)),
        };
        loop {
            let is_edit = tokio::select! {
                biased;
                () = self.permit.stopped() => break,
                Ok(()) = declared.changed() => true,
                Some(Ok(report)) = tasks.join_next() => {
                    keep(report, &mut started);
                    if self.policy != StopPolicy::Never && tasks.is_empty() { break } else { continue }
                }
                _ = ticks.tick() => false,
            };
            let (now, current) = (Instant::now(), declared.borrow_and_update().clone());
            if self.policy == StopPolicy::Never {
                self.engine.observer.tick();
            }
            self.polls.tick(now);
            if is_edit || now >= next_resync {
                // The interval is jittered, so that processes which started together do not go on calling together.
                next_resync = now + resync_interval.mul_f64(0.8 + fastrand::f64() * 0.2);
                self.resyncs.tick(current.surveyed_since.filter(|_| started.is_empty()).unwrap_or(now));
                self.start_tasks(&current, &mut started, &mut tasks);
                on_resync(&current, is_edit);
            }
            if self.policy != StopPolicy::Never && tasks.is_empty() {
                break;
            }
        }
        tasks.join_all().await.into_iter().for_each(|report| keep(report, &mut started));
        reports
    }

    fn start_tasks(
        self: &Arc<Self>,
        declared: &Declared,
        started: &mut HashSet<ResourceId>,
        tasks: &mut JoinSet<Box<Report>>,
    ) {
        let resources = &declared.manifests.resources;
        let is_small = self.policy != StopPolicy::Never && resources.len() <= MOST_DOUBTED;
        let bears_on_run = self.engine.rules.bearing_on_run(declared, &|id| self.fleet.has(id));
        for resource in resources {
            let id = &resource.header().id;
            if !started.contains(id) && bears_on_run(id) {
                started.insert(id.clone());
                self.working.fetch_add(self.engine.rules.selects(id).into(), Ordering::Relaxed);
                let doubt = if is_small { Doubt::Listing } else { Doubt::Absence };
                // The reconciler is boxed to save memory, since a future keeps each argument twice.
                let reconciler =
                    Box::new(Reconciler::new(self.engine.clone(), resource.clone(), declared.goal(id), doubt));
                tasks.spawn(self.clone().run_task(reconciler));
            }
        }
    }

    fn queue(&self, name: &str) -> Arc<Semaphore> {
        lock(&self.queues).entry(name.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(TURNS_AT_ONCE))).clone()
    }
}
