//! Commits to a repository of manifests, and the runs that each starts.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::plan::{Cause, State};
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::prune::{Outcome, Pruning, converge_and_prune};
use brokerkeeper_engine::report::Nobody;
use brokerkeeper_engine::scheduler::StopPolicy;
use brokerkeeper_engine::supervise::{LoopConfig, supervise};
use fastrand::Rng;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::account::{Account, IN_FLIGHT, Judge, LONGEST_LAG, Thing};
use super::{NAMES, NAMESPACES, OWNERS, REGIONS, manifest, other};
use crate::harness::{Input, REGION, configuration};
use crate::histories::controller::{IDLE_INTERVAL, POLL_INTERVAL};
use crate::histories::stage::{Broken, require};

const PRUNING: Pruning = Pruning { most_deletes: 10, delay: Duration::from_secs(60) };
/// Of the controller's clock, and of the time that AWS gives for a creation.
const CLOCK_ERROR: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
struct Commit {
    owner: &'static str,
    /// The namespace and the region of each.
    manifests: BTreeMap<&'static str, (&'static str, &'static str)>,
}

impl Commit {
    fn draw(rng: &mut Rng) -> Self {
        let address = |name| rng.bool().then(|| (name, (NAMESPACES[0], REGIONS[usize::from(rng.u8(..4) == 0)])));
        Self { owner: OWNERS[0], manifests: NAMES.into_iter().filter_map(address).collect() }
    }

    fn edit(&mut self, rng: &mut Rng, may_change_owner: bool) {
        let name = rng.choice(NAMES).unwrap();
        match (self.manifests.get_mut(name), rng.u8(..10)) {
            (_, 0) if may_change_owner => self.owner = other(self.owner, OWNERS),
            (None, _) => drop(self.manifests.insert(name, (NAMESPACES[0], REGIONS[0]))),
            (Some((namespace, _)), 1 | 2) => *namespace = other(namespace, NAMESPACES),
            (Some((_, region)), 3 | 4) => *region = other(region, REGIONS),
            _ => drop(self.manifests.remove(name)),
        }
    }

    fn looks_in(&self, region: &str) -> bool {
        region == REGIONS[0] || self.manifests.values().any(|(_, named)| *named == region)
    }

    fn declares(&self, thing: &Thing) -> bool {
        let address = (thing.namespace.as_str(), thing.region.as_str());
        thing.owner == self.owner && self.manifests.get(thing.name.as_str()) == Some(&address)
    }

    fn read(&self) -> Declared {
        let placed = self.manifests.iter().map(|(name, (namespace, region))| {
            let manifest = manifest(name).in_namespace(namespace);
            if *region == REGIONS[0] { manifest } else { manifest.annotated(REGION, region) }
        });
        // Nothing is pruned from an empty input.
        let all: Vec<_> = placed.chain([configuration(self.owner, "num.partitions=1")]).collect();
        let mut declared =
            Declared::new(brokerkeeper_kinds::load([Source::decode("commit", all.text().as_bytes())]).unwrap());
        declared.read_at = Some(Instant::now());
        declared
    }
}

/// Each with the time from which it counts.
type Commits = Mutex<Vec<(Instant, Commit)>>;

/// One process, with the commits that it has read.
struct Run {
    account: Arc<Account>,
    owner: &'static str,
    read: Commits,
    /// For a run that reads its source again: every commit there, from when it was made.
    source: Option<Arc<Commits>>,
    is_dead: Arc<AtomicBool>,
}

/// The latest, and those that were the latest within that time.
fn lately(commits: &Commits, within: Duration) -> Vec<(Instant, Commit)> {
    let commits = lock(commits);
    commits[commits.iter().rposition(|(at, _)| at.elapsed() > within).unwrap_or(0)..].to_vec()
}

impl Judge for Run {
    fn owner(&self) -> &str {
        self.owner
    }

    fn creation(&self, new: &Thing, others: &[Thing]) -> Result<(), Broken> {
        let read = lately(&self.read, IN_FLIGHT);
        let mut declaring = read.iter().filter(|(_, commit)| commit.declares(new)).peekable();
        require(declaring.peek().is_some(), "nothing is made that is not declared", new)?;
        let is_moved = |other: &&Thing| {
            let differences = [other.owner != new.owner, other.namespace != new.namespace, other.region != new.region];
            other.name == new.name && differences.into_iter().filter(|differs| *differs).count() <= 1
        };
        let seen_by = |(read_at, commit): &(Instant, Commit)| {
            // Two runs that start together cannot see each other's work.
            let is_visible = |other: &&Thing| other.born + LONGEST_LAG < *read_at && commit.looks_in(&other.region);
            others.iter().filter(is_visible).find(is_moved)
        };
        // Any of these commits may be the one that it acted on.
        let first: Option<Vec<&Thing>> = declaring.map(seen_by).collect();
        require(first.is_none(), "an edit of its region, owner or namespace makes no second one", (new, first))
    }

    fn deletion(&self, gone: &Thing) -> Result<(), Broken> {
        self.account.count("moves: prunes");
        let is_orphan = |(_, commit): &(Instant, Commit)| {
            // A broker has no name in AWS, and one whose manifest has another namespace is another broker.
            let named = commit.manifests.get(gone.name.as_str());
            named.is_none_or(|(namespace, _)| gone.name == "telemetry" && *namespace != gone.namespace)
        };
        let read = lately(&self.read, IN_FLIGHT);
        require(read.iter().any(is_orphan), "nothing is pruned that a manifest names", gone)?;
        let Some(source) = &self.source else {
            return require(
                gone.born < read[0].0 + CLOCK_ERROR,
                "nothing is pruned that is newer than the manifests",
                gone,
            );
        };
        require(gone.born.elapsed() >= PRUNING.delay, "nothing is pruned before its delay", gone)?;
        let in_source = lately(source, POLL_INTERVAL * 2 + IN_FLIGHT * 2);
        require(in_source.iter().any(is_orphan), "nothing is pruned on the word of a source that has gone quiet", gone)
    }
}

impl Run {
    fn start(account: &Arc<Account>, commit: &Commit, source: Option<Arc<Commits>>) -> (Arc<Self>, Arc<Engine>) {
        let (read, is_dead) = (Mutex::new(vec![(Instant::now(), commit.clone())]), Arc::<AtomicBool>::default());
        let run =
            Arc::new(Self { account: account.clone(), owner: commit.owner, read, source, is_dead: is_dead.clone() });
        let name = format!("r{}", fastrand::u8(10..100));
        account.note(|| format!("{name} starts on {commit:?}"));
        let (driver, owner) = (account.session(name, run.clone(), is_dead), commit.owner.to_owned());
        (
            run,
            Arc::new(Engine {
                rules: Default::default(),
                driver,
                owner,
                adopt: false,
                poll_interval: POLL_INTERVAL,
                observer: Arc::new(Nobody),
            }),
        )
    }
}

async fn sync(account: Arc<Account>, commit: Commit) -> Result<Outcome, Broken> {
    let (engine, declared, permit) = (Run::start(&account, &commit, None).1, commit.read(), Permit::unlimited());
    let work = converge_and_prune(&engine, &declared, PRUNING.most_deletes, StopPolicy::AtRest, &permit, || true);
    let ended = timeout(Duration::from_hours(2), work).await;
    ended.map(Result::unwrap).map_err(|_| Broken { rule: "it comes to rest", evidence: format!("{commit:?}") })
}

async fn pause(rng: &mut Rng) {
    let longest = rng.choice([5_000, 60_000, 300_000]).unwrap();
    sleep(Duration::from_millis(rng.u64(..longest))).await;
}

pub async fn overlapping_syncs(account: &Arc<Account>, mut rng: Rng) -> Result<(), Broken> {
    let (mut commit, mut runs) = (Commit::draw(&mut rng), Vec::<tokio::task::JoinHandle<_>>::new());
    for _ in 0..rng.usize(3..8) {
        if runs.iter().any(|run| !run.is_finished()) {
            account.count("moves: overlapping runs");
        }
        runs.push(tokio::spawn(sync(account.clone(), commit.clone())));
        pause(&mut rng).await;
        (0..rng.usize(1..3)).for_each(|_| commit.edit(&mut rng, true));
    }
    lock(&account.state).fault_rate = 0;
    for run in runs {
        run.await.unwrap()?;
    }
    judge_the_end(account, commit).await
}

pub async fn one_daemon(account: &Arc<Account>, mut rng: Rng) -> Result<(), Broken> {
    let mut commit = Commit::draw(&mut rng);
    let source = Arc::new(Mutex::new(vec![(Instant::now(), commit.clone())]));
    let ((run, engine), (declared, listener)) =
        (Run::start(account, &commit, Some(source.clone())), watch::channel(commit.read()));
    let ((stop, stopped), config) =
        (watch::channel(false), LoopConfig { resync_interval: IDLE_INTERVAL, dry_run: false, pruning: Some(PRUNING) });
    tokio::spawn(supervise(engine, config, listener, Permit::until(stopped)));
    for _ in 0..rng.usize(3..8) {
        let is_quiet = rng.u8(..3) == 0;
        account.count(if is_quiet { "moves: sources gone quiet" } else { "edits" });
        for poll in 0..rng.usize(1..16) {
            if poll == 0 || rng.u8(..8) == 0 {
                commit.edit(&mut rng, false);
                account.note(|| format!("quiet: {is_quiet}, {commit:?}"));
                lock(&source).push((Instant::now(), commit.clone()));
            }
            let is_news = lock(&run.read).last().is_some_and(|(_, known)| known.manifests != commit.manifests);
            if !is_quiet && is_news {
                lock(&run.read).push((Instant::now(), commit.clone()));
                declared.send_replace(commit.read());
            } else if !is_quiet {
                declared.send_if_modified(|declared| declared.read_at.replace(Instant::now()).is_none());
            }
            sleep(POLL_INTERVAL).await;
        }
    }
    run.is_dead.store(true, Relaxed);
    stop.send_replace(true);
    lock(&account.state).fault_rate = 0;
    judge_the_end(account, commit).await
}

/// A last `sync --prune`, alone and with no fault.
async fn judge_the_end(account: &Arc<Account>, commit: Commit) -> Result<(), Broken> {
    sleep(Duration::from_secs(90)).await;
    let Outcome { reports, notices } = sync(account.clone(), commit.clone()).await?;
    let things = account.things();
    for report in reports
        .iter()
        .filter(|report| commit.manifests.contains_key(report.id.name.as_str()))
        .take(commit.manifests.len())
    {
        let mut namesakes = things.iter().filter(|thing| thing.name == report.id.name);
        if report.state == State::InSync {
            account.count("moves: manifests in sync");
            require(
                namesakes.any(|thing| commit.declares(thing)),
                "in sync means that AWS has what is declared",
                report,
            )?;
        } else {
            account.count("moves: manifests refused");
            let is_about_identity =
                report.plan.refusals.iter().any(|refusal| matches!(refusal.cause, Cause::Elsewhere | Cause::NotOurs));
            require(
                is_about_identity && namesakes.any(|thing| !commit.declares(thing)),
                "it refuses or fails only with a reason",
                report,
            )?;
        }
    }
    let is_hidden = |thing: &&Thing| {
        let is_told = notices.iter().any(|notice| notice.contains(&thing.id));
        thing.owner == commit.owner && commit.looks_in(&thing.region) && !commit.declares(thing) && !is_told
    };
    let hidden = things.iter().find(is_hidden).filter(|_| reports.iter().all(|report| report.state.is_done()));
    require(hidden.is_none(), "what has no manifest is pruned or named", (hidden, notices))
}
