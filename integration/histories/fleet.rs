//! Histories in which one edit rolls over a fleet in waves, while operations fail and controllers are killed.
//!
//! Each restart is judged by what really exists as it arrives, and by the times of the restarts before it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::declared::Declared;
use brokerkeeper_engine::rules::Rules;
use brokerkeeper_sim::{Control, Effect, Fault, Item, LoggedCall};
use fastrand::Rng;
use tokio::time::{Instant, sleep, timeout};

use super::moves::account::{Account, IN_FLIGHT, Judge, Thing};
use super::process::{Process, declare};
use super::script::Outcome;
use super::stage::{Broken, OWNER, require};
use crate::harness::*;

const OPERATION: Duration = Duration::from_secs(90);
/// By which a controller's idea of AWS's clock may be off.
const CLOCK_ERROR: Duration = Duration::from_secs(7);
const LONG_ENOUGH: Duration = Duration::from_hours(6);

#[derive(Clone, Debug)]
struct Member {
    name: String,
    wave: i32,
    upgrades: bool,
    follows: bool,
    grows: bool,
    /// Every restart of it fails, until it is mended.
    is_doomed: bool,
}

struct Fleet {
    account: Arc<Account>,
    members: Vec<Member>,
    limit: Option<usize>,
    soak: Duration,
    /// Of each cluster's restarts.
    starts: Mutex<BTreeMap<String, Vec<Instant>>>,
    /// Since when, and until when, a cluster is HEALING.
    healing: Mutex<Option<(String, Instant, Instant)>>,
}

impl Member {
    fn manifest(&self, is_edited: bool) -> Manifest {
        let manifest = cluster(&self.name).in_wave(self.wave);
        let manifest = if self.follows { manifest.annotated(FOLLOWS, "tuning") } else { manifest };
        let manifest = if self.grows && is_edited { manifest.with(BROKERS, 6) } else { manifest };
        if self.upgrades && is_edited { manifest.with(VERSION, "3.9.x") } else { manifest }
    }

    fn item<'a>(&self, all: &'a [Item]) -> &'a Item {
        all.iter().find(|item| item.kind == "cluster" && item.details["name"] == self.name).unwrap()
    }

    fn runs_new_revision(&self, all: &[Item]) -> bool {
        self.item(all).details["currentBrokerSoftwareInfo"]["configurationRevision"].as_u64() > Some(1)
    }

    fn has_restarted(&self, all: &[Item]) -> bool {
        let is_upgraded = self.item(all).details["currentBrokerSoftwareInfo"]["kafkaVersion"] == "3.9.x";
        is_upgraded == self.upgrades && self.runs_new_revision(all) == self.follows
    }
}

impl Judge for Fleet {
    fn owner(&self) -> &str {
        OWNER
    }

    fn creation(&self, new: &Thing, _: &[Thing]) -> Result<(), Broken> {
        require(lock(&self.starts).is_empty(), "a rollout creates nothing", new)
    }

    fn deletion(&self, gone: &Thing) -> Result<(), Broken> {
        require(false, "a rollout deletes nothing", gone)
    }

    fn write(&self, call: &LoggedCall, before: &[Item]) -> Result<(), Broken> {
        if !call.action.starts_with("UpdateCluster") {
            return Ok(());
        }
        self.account.count("fleet: restarts");
        let (this, mut starts) =
            (self.members.iter().find(|member| member.name == call.resource).unwrap(), lock(&self.starts));
        let last_start = |member: &Member| starts.get(&member.name).and_then(|starts| starts.last().copied());
        for lower in self.members.iter().filter(|member| member.wave < this.wave) {
            require(lower.has_restarted(before), "no wave begins before the lower ones have ended", (this, lower))?;
            let has_soaked =
                last_start(lower).is_none_or(|start| start.elapsed() + CLOCK_ERROR >= OPERATION + self.soak);
            require(has_soaked, "no wave begins before the lower ones have soaked", (this, lower))?;
            // A roll call takes minutes when its reads hang.
            let is_known_sick = |(name, since, until): &(String, Instant, Instant)| {
                *name == lower.name && since.elapsed() > Duration::from_mins(3) && Instant::now() + IN_FLIGHT < *until
            };
            require(
                !lock(&self.healing).as_ref().is_some_and(is_known_sick),
                "no wave begins while a lower one is sick",
                (this, lower),
            )?;
        }
        let is_restarting = |member: &&Member| last_start(member).is_some_and(|start| start.elapsed() < OPERATION);
        let restarting: Vec<_> = self.members.iter().filter(is_restarting).collect();
        require(
            self.limit.is_none_or(|limit| restarting.len() < limit),
            "no more restart at once than the limit",
            (this, &restarting),
        )?;
        let followers = || self.members.iter().filter(|member| member.follows);
        if this.follows && !followers().any(|member| member.runs_new_revision(before)) {
            let others: Vec<_> =
                followers().filter(|member| member.name != this.name && last_start(member).is_some()).collect();
            require(others.is_empty(), "a revision goes to one cluster until that runs it", (this, others))?;
        }
        starts.entry(this.name.clone()).or_default().push(Instant::now());
        Ok(())
    }
}

impl Fleet {
    fn draw(account: Arc<Account>, rng: &mut Rng) -> Self {
        let (waves, fails) = (rng.i32(1..=3), rng.bool());
        let member = |number: usize| Member {
            name: format!("c{number}"),
            wave: rng.i32(1..=waves),
            upgrades: rng.u8(..4) > 0,
            follows: rng.bool(),
            grows: rng.u8(..5) == 0,
            is_doomed: fails && rng.u8(..4) == 0,
        };
        let members = (0..6).map(member).collect();
        let (limit, soak) =
            (rng.choice([None, Some(1), Some(2)]).unwrap(), Duration::from_mins(rng.choice([0, 0, 5]).unwrap()));
        Self { account, members, limit, soak, starts: Mutex::default(), healing: Mutex::default() }
    }

    fn declared(&self, is_edited: bool, retry: &str) -> Declared {
        let clusters = self.members.iter().map(|member| member.manifest(is_edited).annotated(RETRY, retry));
        let tuning = configuration("tuning", if is_edited { "num.partitions=2" } else { "num.partitions=1" });
        let text = clusters.chain([tuning]).collect::<Vec<_>>()[..].text();
        declare(&text)
    }

    fn start(self: &Arc<Self>, name: &str, declared: Declared, runs_for_ever: bool) -> Process {
        let rules = Rules { max_disruptions: self.limit, soak: self.soak, ..Rules::default() };
        Process::start(&self.account, self.clone(), name, declared, rules, runs_for_ever)
    }

    fn control(&self, control: Control) {
        self.account.simulator.control(control).unwrap();
    }

    async fn sync(self: &Arc<Self>, declared: Declared) -> Result<(), Broken> {
        require(
            timeout(LONG_ENOUGH, &mut self.start("sync", declared, false).task).await.is_ok(),
            "a sync ends",
            &self.members,
        )
    }
}

pub async fn play(mut rng: Rng, is_traced: bool) -> Outcome {
    let account = Arc::new(Account::new(rng.fork(), is_traced));
    let fleet = Arc::new(Fleet::draw(account.clone(), &mut rng));
    account.note(|| format!("{:#?} limit {:?} soak {:?}", fleet.members, fleet.limit, fleet.soak));
    account.outcome(roll_out(&fleet, rng).await)
}

async fn roll_out(fleet: &Arc<Fleet>, mut rng: Rng) -> Result<(), Broken> {
    let account = &fleet.account;
    let fault_rate = std::mem::take(&mut lock(&account.state).fault_rate);
    fleet.sync(fleet.declared(false, "")).await?;
    lock(&account.state).fault_rate = fault_rate;
    fleet.control(Control::SetOperationTime { millis: OPERATION.as_millis() as u64 });
    for delete_target in fleet.members.iter().filter(|member| member.is_doomed) {
        let failure = Effect::FailOperation { message: "Injected failure".into() };
        fleet.control(Control::Inject(Fault::new("UpdateCluster*", failure).on(&delete_target.name).times(u32::MAX)));
    }
    let (is_pair, runs_for_ever) = (rng.u8(..3) == 0, rng.bool());
    let start = |name| fleet.start(name, fleet.declared(true, ""), runs_for_ever);
    let (mut first, second) = (start("first"), is_pair.then(|| start("second")));
    account.count(if is_pair { "fleet: two controllers" } else { "fleet: one controller" });
    for _ in 0..rng.u8(..5) {
        sleep(Duration::from_millis(rng.u64(..200_000))).await;
        let member = rng.choice(&fleet.members).unwrap();
        let is_at_rest = member.item(&account.simulator.inventory()).state == "ACTIVE";
        if rng.u8(..4) == 0 && is_at_rest && lock(&fleet.healing).is_none() {
            account.note(|| format!("{} is HEALING", member.name));
            fleet.control(Control::HoldState { cluster: member.name.clone(), state: "HEALING".into(), seconds: 600 });
            *lock(&fleet.healing) =
                Some((member.name.clone(), Instant::now(), Instant::now() + Duration::from_mins(10)));
        } else {
            account.count("crashes");
            drop(first);
            sleep(IN_FLIGHT).await;
            first = start("first");
        }
    }
    sleep(Duration::from_mins(20)).await;
    drop((first, second));
    sleep(OPERATION).await;
    for (name, starts) in lock(&fleet.starts).iter().filter(|_| runs_for_ever) {
        require(starts.len() == 1, "a daemon repeats no failed operation", (name, starts))?;
    }
    lock(&account.state).fault_rate = 0;
    fleet.sync(fleet.declared(true, "")).await?;
    let all = account.simulator.inventory();
    for member in &fleet.members {
        let has_grown = member.item(&all).details["numberOfBrokerNodes"] == 6;
        require(has_grown == member.grows, "added capacity waits for no wave", member)?;
        if !member.has_restarted(&all) {
            account.count("fleet: clusters stopped");
        }
    }
    fleet.control(Control::ClearFaults);
    fleet.sync(fleet.declared(true, "mended")).await?;
    let all = account.simulator.inventory();
    require(fleet.members.iter().all(|member| member.has_restarted(&all)), "a mended rollout ends", &fleet.members)
}
