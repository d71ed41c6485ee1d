//! Histories of two owners who keep topics and principals in one cluster, and want the same few names.
//!
//! In each round both edit their manifests and run at once, while calls go wrong and processes are killed. A quarter of
//! the histories have no route to the brokers, and topic data that is up to a minute old.

mod team;
mod witness;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::manifest::{Manifests, Source};
use brokerkeeper_core::plan::State;
use brokerkeeper_core::resource::Unusable;
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::prune::converge_and_prune;
use brokerkeeper_engine::report::Report;
use brokerkeeper_engine::rules::Rules;
use brokerkeeper_engine::scheduler::{StopPolicy, converge};
use brokerkeeper_engine::supervise::{LoopConfig, supervise};
use fastrand::Rng;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::controller::IDLE_INTERVAL;
use super::moves::account::{Account, IN_FLIGHT, Judge};
use super::process::engine;
use super::script::Outcome;
use super::stage::{Broken, OWNER, require};
use crate::harness::*;
use team::{SIGNATURE, Spec, TOPICS, Team, Wish};
use witness::{FOREIGN, Witness, holder};

const LONG_ENOUGH: Duration = Duration::from_hours(6);
const KAFKA_WRITES: [&str; 7] = [
    "CreateTopics",
    "DeleteTopics",
    "CreatePartitions",
    "IncrementalAlterConfigs",
    "AlterPartitionReassignments",
    "CreateAcls",
    "DeleteAcls",
];

struct Owner(&'static str);

impl Judge for Owner {
    fn owner(&self) -> &str {
        self.0
    }
}

struct Site {
    account: Arc<Account>,
    witness: Mutex<Witness>,
    arn: Mutex<String>,
}

/// It is dead, as after `kill -9`, once this is dropped.
struct Life(Arc<AtomicBool>);

impl Drop for Life {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn load(manifests: &[Manifest]) -> Manifests {
    let loaded = brokerkeeper_kinds::load([Source::decode("history", manifests.text().as_bytes())]);
    loaded.unwrap_or_else(|problems| panic!("{problems}"))
}

impl Site {
    fn contents(&self) -> Contents {
        Contents(self.account.simulator.kafka("orders").unwrap())
    }

    fn control(&self, control: Control) {
        self.account.note(|| format!("{control:?}"));
        self.account.simulator.control(control).unwrap();
    }

    fn manifest(&self, team: &Team, name: &str, wish: &Wish) -> Manifest {
        let by_arn =
            || wish.manifest(name).with("clusterRef", Value::Null).with("clusterARN", lock(&self.arn).as_str());
        if team.owns_cluster { wish.manifest(name) } else { by_arn() }
    }

    fn manifests(&self, team: &Team) -> Manifests {
        self.account.note(|| format!("{} declares {:?}", team.owner, team.wishes));
        let own = team.wishes.iter().map(|(name, wish)| self.manifest(team, name, wish));
        let all: Vec<_> = own.chain(team.owns_cluster.then(with_logins)).collect();
        if all.is_empty() { Manifests::default() } else { load(&all) }
    }

    fn start(&self, team: &Team, command: &str, adopt: bool) -> (Arc<Engine>, Life) {
        self.account.note(|| format!("{} starts {command}, adopting: {adopt}", team.owner));
        let life = Life(Arc::default());
        let engine = engine(&self.account, Arc::new(Owner(team.owner)), team.owner, Rules::default(), life.0.clone());
        (Arc::new(Engine { adopt, ..engine }), life)
    }

    /// `sync --prune`. An owner mostly takes back a manifest that is refused.
    async fn sync(&self, team: &mut Team, adopts: bool, rng: &mut Rng) -> Vec<Report> {
        lock(&self.witness).declared(team, true);
        let ((engine, _life), declared) = (self.start(team, "sync", adopts), Declared::new(self.manifests(team)));
        let permit = Permit::unlimited();
        let outcome = converge_and_prune(&engine, &declared, usize::MAX, StopPolicy::AtRest, &permit, || true).await;
        let (reports, contents) = (outcome.map(|outcome| outcome.reports).unwrap_or_default(), self.contents());
        for report in &reports {
            let Some(wish) = team.wishes.get(&report.id.name) else { continue };
            if report.state == State::InSync {
                self.account.count("manifests in sync");
                self.account.judge(lock(&self.witness).check_in_sync(team, wish, &contents));
            } else if report.state == State::Refused {
                self.account.count("manifests refused");
                team.wishes.retain(|name, _| *name != report.id.name || rng.u8(..3) == 0);
            }
        }
        reports
    }

    /// `run`, with an edit while it works.
    async fn run(&self, team: &mut Team, adopts: bool, rng: &mut Rng) {
        lock(&self.witness).declared(team, false);
        let ((engine, _life), (source, followed)) =
            (self.start(team, "run", adopts), watch::channel(Declared::new(self.manifests(team))));
        let config = LoopConfig { resync_interval: IDLE_INTERVAL * 4, dry_run: false, pruning: None };
        let edits = async {
            sleep(Duration::from_millis(rng.u64(..30_000))).await;
            team.edit(rng).into_iter().for_each(|done| self.account.count(done));
            lock(&self.witness).declared(team, false);
            source.send_replace(Declared::new(self.manifests(team)));
            sleep(Duration::from_millis(rng.u64(..120_000))).await;
        };
        tokio::select! { biased; () = edits => (), () = supervise(engine, config, followed, Permit::unlimited()) => () }
    }

    /// `delete --only`.
    async fn delete(&self, team: &mut Team, rng: &mut Rng) {
        let Some(name) = rng.choice(team.wishes.keys()).cloned() else { return };
        let (manifests, wish) = (self.manifests(team), team.wishes.remove(&name).unwrap());
        lock(&self.witness).deleted(team, &wish);
        self.account.count("deletes");
        let ids = manifests.resources.iter().map(|one| one.header().id.clone()).filter(|id| id.name == name).collect();
        let (engine, _life) = self.start(team, &format!("delete of {name}"), false);
        let engine =
            Engine { rules: Rules { only: vec![name], ..Rules::default() }, ..Arc::into_inner(engine).unwrap() };
        converge(&Arc::new(engine), Declared::new(manifests).deleting(ids), StopPolicy::AtRest, &Permit::unlimited())
            .await;
    }

    /// As in the operator: a typo makes a manifest unusable, while another namespace declares its subject and deletes that.
    async fn typo(&self, team: &mut Team, rng: &mut Rng) {
        let contents = self.contents();
        let is_held = |(_, wish): &(&String, &Wish)| match wish.spec {
            Spec::Topic { .. } => {
                holder(&contents, wish.subject) == Some(team.digit) && !lock(&self.witness).is_released(team, wish)
            }
            Spec::Principal(_) => true,
        };
        let Some((name, wish)) = rng.choice(Vec::from_iter(team.wishes.iter().filter(is_held))) else { return };
        self.account.count("invalid manifests");
        lock(&self.witness).declared(team, false);
        lock(&self.witness).made_invalid(team, wish);
        let configs = [(SIGNATURE, 1_000_003), ("retention.ms", 3)].into();
        let spec = match wish.spec {
            Spec::Topic { .. } => Spec::Topic { partitions: 9, factor: 3, configs, policy: Some("delete") },
            Spec::Principal(_) => Spec::Principal([].into()),
        };
        let duplicate_of = Wish { spec, is_protected: false, ..wish.clone() }.manifest("rival").in_namespace("sandbox");
        let duplicate_of =
            load(&[duplicate_of.with("clusterRef", Value::Null).with("clusterARN", lock(&self.arn).as_str())])
                .resources;
        let (engine, _life) = self.start(team, &format!("with {name} invalid"), false);
        for leaving in [None, Some(duplicate_of[0].header().id.clone())] {
            let mut manifests = self.manifests(team);
            let broken = manifests.resources.extract_if(.., |resource| resource.header().id.name == *name);
            manifests.unusable = broken
                .map(|one| Unusable {
                    is_inside_a_cluster: true,
                    id: one.header().id.clone(),
                    wave: None,
                    salvaged: Some(one),
                })
                .collect();
            manifests.resources.extend(duplicate_of.clone());
            let declared = Declared::new(manifests).deleting(leaving.into_iter().collect());
            converge(&engine, declared, StopPolicy::AtRest, &Permit::unlimited()).await;
        }
    }

    /// Gives whether it ran to its end.
    async fn take_turn(&self, team: &mut Team, mut rng: Rng) -> bool {
        (0..rng.u8(1..4)).filter_map(|_| team.edit(&mut rng)).for_each(|done| self.account.count(done));
        let (draw, adopts, is_killed) = (rng.u8(..8), rng.u8(..3) == 0, rng.u8(..3) == 0);
        let longest = if rng.bool() { 3000 } else { 100_000 };
        let life = if is_killed { Duration::from_millis(rng.u64(..longest)) } else { LONG_ENOUGH };
        sleep(Duration::from_millis(rng.u64(..300))).await;
        let work = async {
            match draw {
                0 => self.run(team, adopts, &mut rng).await,
                1 => self.delete(team, &mut rng).await,
                2 => self.typo(team, &mut rng).await,
                _ => drop(self.sync(team, adopts, &mut rng).await),
            }
        };
        let has_ended = timeout(life, work).await.is_ok();
        self.account.judge(require(has_ended || is_killed, "a run ends", team.owner));
        if !has_ended {
            self.account.count("crashes");
        }
        has_ended && draw != 0
    }

    /// Clients make topics, fill them, and set a config.
    fn meddle(&self, rng: &mut Rng) {
        let (contents, cluster) = (self.contents(), || "orders".to_owned());
        for name in TOPICS {
            let (exists, topic) = (!contents.replicas(name).is_empty(), name.to_owned());
            if !exists && rng.u8(..12) == 0 {
                self.control(new_topic(name, 2, 3));
            } else if !exists {
                continue;
            } else if rng.u8(..10) == 0 {
                let (name, value) = (FOREIGN.0.into(), Some(FOREIGN.1.into()));
                self.control(Control::ConfigureTopic { cluster: cluster(), topic: topic.clone(), name, value });
            }
            if !contents.has_records(name) {
                self.control(Control::FillTopic { cluster: cluster(), topic, bytes: rng.u64(1..1 << 30) });
            }
        }
    }

    async fn judged<T>(&self, round: impl Future<Output = T>) -> Result<T, Broken> {
        let (before, result) = (self.contents(), round.await);
        sleep(IN_FLIGHT).await;
        let after = self.contents();
        if !after.throttles().is_empty() {
            self.account.count("rounds that ended under a throttle");
        }
        let seen = lock(&self.witness).check_round(&before, &after)?;
        seen.into_iter().for_each(|what| self.account.count(what));
        Ok(result)
    }
}

pub async fn play(mut rng: Rng, is_traced: bool) -> Outcome {
    let account = Arc::new(Account::new(rng.fork(), is_traced));
    let site = Site { account: account.clone(), witness: Mutex::default(), arn: Mutex::default() };
    account.outcome(live(&site, rng).await)
}

async fn live(site: &Site, mut rng: Rng) -> Result<(), Broken> {
    let (account, has_route) = (&site.account, rng.u8(..4) > 0);
    let team =
        |owner, digit| Team { owner, digit, wishes: [].into(), former: [].into(), owns_cluster: digit == 1, has_route };
    let (mut platform, mut shop) = (team(OWNER, 1), team("shop", 2));
    let fault_rate = std::mem::take(&mut lock(&account.state).fault_rate);
    let (engine, _life) = site.start(&platform, "sync", false);
    let made =
        converge(&engine, Declared::new(site.manifests(&platform)), StopPolicy::AtRest, &Permit::unlimited()).await;
    *lock(&site.arn) = made[0].plan.facts.arn.clone().unwrap();
    sleep(Duration::from_mins(1)).await;
    let lag = Duration::from_millis(if has_route { 0 } else { rng.u64(..=60_000) });
    if !has_route {
        account.count("histories with no route");
        account.cut_route();
        site.control(Control::SetReadLag { millis: lag.as_millis() as u64 });
    }
    lock(&account.state).fault_rate = fault_rate;
    for action in KAFKA_WRITES {
        let effect = if rng.bool() { Effect::LoseReply } else { Effect::ServerError };
        site.control(Control::Inject(Fault::new(action, effect).sometimes(fault_rate)));
    }
    for _ in 0..rng.u8(3..9) {
        let turns = (site.take_turn(&mut platform, rng.fork()), site.take_turn(&mut shop, rng.fork()));
        let ended = site.judged(async { tokio::join!(biased; turns.0, turns.1) }).await?;
        site.meddle(&mut rng);
        // An update that was noted earlier goes at once, and AWS cannot show what others did in its last minute.
        sleep(if ended == (true, true) { Duration::ZERO } else { lag }).await;
    }
    site.control(Control::ClearFaults);
    lock(&account.state).fault_rate = 0;
    sleep(Duration::from_mins(2)).await;
    settle(site, [&mut platform, &mut shop], rng).await
}

async fn settle(site: &Site, mut teams: [&mut Team; 2], mut rng: Rng) -> Result<(), Broken> {
    let writes = || (lock(&site.account.state).tally["writes"], site.contents().0);
    // A prune or a manifest that is taken back can free a name for the other owner, so it may take several passes.
    for _ in 0..8 {
        let before = writes();
        for team in &mut teams {
            let reports = site.judged(timeout(LONG_ENOUGH, site.sync(team, false, &mut rng))).await?;
            require(reports.is_ok(), "a run ends", team.owner)?;
            let failed = reports.into_iter().flatten().find(|report| report.state == State::Failed);
            require(failed.is_none(), "nothing fails once the faults have stopped", failed.map(|one| one.reason()))?;
        }
        let (throttles, tags) = (site.contents().throttles(), format!("{:?}", site.account.simulator.inventory()));
        require(throttles.is_empty() && !tags.contains("new-replicas"), "no throttle stays", throttles)?;
        if writes() == before {
            return Ok(());
        }
        sleep(Duration::from_mins(2)).await;
    }
    require(false, "converged means zero writes", ())
}
