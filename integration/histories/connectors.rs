//! Histories of a connector that is edited, broken, paused and replaced, while calls go wrong and controllers are killed.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::Hold;
use brokerkeeper_engine::rules::Rules;
use brokerkeeper_engine::survey::{Purpose, survey};
use brokerkeeper_sim::Item;
use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::moves::account::{Account, IN_FLIGHT, Judge};
use super::process::{Process, declare, engine};
use super::script::Outcome;
use super::stage::{Broken, OWNER, require};
use crate::harness::*;

const LONG_ENOUGH: Duration = Duration::from_hours(6);
const OFFSETS: &str = "the-position";
const BAD: (&str, &str) = ("mode", "bad");

#[derive(Clone, Debug, Default)]
struct Desired {
    batch: u32,
    is_bad: bool,
    linger: u32,
    workers: u32,
    /// A change of this needs a replacement.
    description: u32,
    is_paused: bool,
    restart: u32,
    retry: u32,
    token: String,
}

impl Desired {
    fn manifest(&self) -> Manifest {
        let manifest = connector("lines").configured("batch.size", &self.batch.to_string());
        (manifest.configured(BAD.0, if self.is_bad { BAD.1 } else { "good" }))
            .with("worker", json!({"producer.linger.ms": self.linger, "offset.storage.topic": OFFSETS}))
            .with("capacity.workers", 1 + self.workers % 3)
            .with("description", format!("number {}", self.description))
            .with("state", if self.is_paused { "paused" } else { "running" })
            .annotated(RESTART_CONNECTOR, &self.restart.to_string())
            .annotated(RETRY, &self.retry.to_string())
            .annotated(APPROVED, &self.token)
    }

    fn text(&self) -> String {
        [with_logins(), self.manifest()].text()
    }
}

#[derive(Default)]
struct Witness {
    /// The connectors that were there when somebody approved a plan.
    approved: BTreeSet<String>,
    restarts_asked: u32,
    restarts: u32,
    /// Each bad update, by what the connector ran and by the edit.
    bad_tries: BTreeSet<String>,
    edits: u32,
}

struct Site {
    account: Arc<Account>,
    witness: Mutex<Witness>,
}

fn connector_in(items: &[Item]) -> Option<&Item> {
    items.iter().find(|item| item.kind == "connector")
}

impl Judge for Site {
    fn owner(&self) -> &str {
        OWNER
    }

    fn write(&self, call: &LoggedCall, before: &[Item]) -> Result<(), Broken> {
        let (after, witness) = (self.account.simulator.inventory(), &mut *lock(&self.witness));
        let Some(now) = connector_in(&after) else { return Ok(()) };
        require(now.details["offsetsTopic"] == OFFSETS, "the position is never lost", &now.details)?;
        match call.action.as_str() {
            "DeleteConnector" => {
                self.account.count("replacements");
                let is_failed = connector_in(before).is_some_and(|old| old.state == "FAILED");
                require(is_failed || witness.approved.contains(&now.id), "a replacement was approved", call)
            }
            "UpdateConnector"
                if now.details["pending"][BAD.0] == BAD.1 && now.details["connectorConfiguration"][BAD.0] != BAD.1 =>
            {
                self.account.count("bad updates");
                let ran = ["connectorArn", "capacity", "plugins", "workerConfiguration", "connectorConfiguration"];
                let what = format!(
                    "{:?} {} {}",
                    ran.map(|field| now.details[field].to_string()),
                    now.details["pending"],
                    witness.edits
                );
                require(witness.bad_tries.insert(what), "a rollback is not sent again", call)
            }
            "RestartConnector" => {
                self.account.count("restarts");
                witness.restarts += 1;
                require(witness.restarts <= witness.restarts_asked, "each value restarts it once", call)
            }
            "PauseConnector" => {
                self.account.count("pauses");
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Site {
    fn start(self: &Arc<Self>, name: &str, text: &str, runs_for_ever: bool) -> Process {
        Process::start(&self.account, self.clone(), name, declare(text), Rules::default(), runs_for_ever)
    }

    async fn upload(&self, content: String) {
        self.account.count("new plugins");
        self.account.simulator.respond(signed_for("s3", "PUT", &format!("/{PLUGIN}"), content.into())).await;
    }

    /// Gives the manifest the token that `plan` asks for, if any.
    async fn approve(self: &Arc<Self>, desired: &mut Desired) {
        let engine = engine(&self.account, self.clone(), "plan", Rules::default(), Arc::new(AtomicBool::new(false)));
        let reports = survey(&Arc::new(engine), &declare(&desired.text()), Purpose::Plan).await;
        let token = reports[1].plan.holds().find_map(|hold| match hold {
            Hold::Approval { token } => Some(token.to_string()),
            _ => None,
        });
        let Some(token) = token else { return };
        lock(&self.witness).approved.extend(reports[1].plan.facts.arn.clone());
        desired.token = token;
    }
}

pub async fn play(mut rng: Rng, is_traced: bool) -> Outcome {
    let account = Arc::new(Account::new(rng.fork(), is_traced));
    account.outcome(live(&Arc::new(Site { account: account.clone(), witness: Mutex::default() }), rng).await)
}

async fn live(site: &Arc<Site>, mut rng: Rng) -> Result<(), Broken> {
    let (account, mut desired) = (&site.account, Desired::default());
    let fault_rate = std::mem::take(&mut lock(&account.state).fault_rate);
    site.upload("PK".to_owned()).await;
    (&mut site.start("sync", &desired.text(), false).task).await.unwrap();
    let (property, value) = (BAD.0.to_owned(), BAD.1.to_owned());
    account.simulator.control(Control::BreakConnectors { property, value, message: "Bad.".into() }).unwrap();
    lock(&account.state).fault_rate = fault_rate;

    let (mut first, mut second) = (site.start("first", &desired.text(), true), None::<Process>);
    for _ in 0..rng.u8(10..40) {
        sleep(Duration::from_millis(rng.u64(..150_000))).await;
        let before = format!("{desired:?}");
        match rng.u8(..16) {
            0..3 => {
                account.count("crashes");
                drop(first);
                sleep(IN_FLIGHT).await;
                first = site.start("first", &desired.text(), true);
            }
            3 => {
                let started = second.is_none().then(|| site.start("second", &desired.text(), true));
                second = started.inspect(|_| account.count("two controllers"));
            }
            4 => site.upload(format!("PK {}", rng.u8(..3))).await,
            5 => desired.batch += 1,
            6 | 7 => desired.is_bad = !desired.is_bad,
            8 => desired.linger = rng.u32(..3),
            9 => desired.workers += 1,
            10 => desired.description = rng.u32(..3),
            11 => desired.is_paused = !desired.is_paused,
            // A restart takes no version, so two controllers that send one at the same time could both succeed.
            12 if second.is_none() => desired.restart += 1,
            _ => site.approve(&mut desired).await,
        }
        if before != format!("{desired:?}") {
            let witness = &mut *lock(&site.witness);
            (witness.restarts_asked, witness.edits) = (desired.restart, witness.edits + 1);
            account.note(|| format!("declared {desired:?}"));
            [&first].into_iter().chain(&second).for_each(|one| drop(one.source.send(declare(&desired.text()))));
        }
    }
    drop((first, second));
    account.simulator.control(Control::ClearFaults).unwrap();
    lock(&account.state).fault_rate = 0;
    settle(site, Desired { is_bad: false, ..desired }).await
}

async fn settle(site: &Arc<Site>, mut desired: Desired) -> Result<(), Broken> {
    sleep(Duration::from_mins(5)).await;
    let sync = async |text: String| timeout(LONG_ENOUGH, &mut site.start("sync", &text, false).task).await.is_ok();
    // New workers can fail on a bad configuration that is still running, and that takes a retry.
    for retry in 0..2 {
        desired.retry = retry;
        site.approve(&mut desired).await;
        require(sync(desired.text()).await, "a sync ends", ())?;
        sleep(Duration::from_mins(5)).await;
    }
    let items = site.account.simulator.inventory();
    let ends = connector_in(&items).map(|Item { details, state, .. }| {
        let workers = &details["capacity"]["provisionedCapacity"]["workerCount"];
        json!([state, details["connectorDescription"], details["connectorConfiguration"], workers])
    });
    let (spec, state) = (desired.manifest().0["spec"].take(), if desired.is_paused { "PAUSED" } else { "RUNNING" });
    let declared = json!([state, spec["description"], spec["config"], spec["capacity"]["workers"]]);
    require(ends == Some(declared), "the connector ends as declared", &ends)?;
    let parts = items.iter().filter(|item| ["custom-plugin", "worker-configuration"].contains(&item.kind));
    require(parts.clone().count() == 2, "no unused part is left", Vec::from_iter(parts.map(|part| &part.id)))?;
    let writes = || lock(&site.account.state).tally["writes"];
    let before = writes();
    require(sync(desired.text()).await && writes() == before, "converged means zero writes", writes() - before)
}
