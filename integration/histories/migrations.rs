//! Histories of a migration to Express brokers that is reverted, approved and resumed, while moves fail and controllers
//! are killed.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::{Hold, State};
use brokerkeeper_engine::report::Report;
use brokerkeeper_engine::rules::Rules;
use brokerkeeper_engine::survey::{Purpose, survey};
use brokerkeeper_sim::Item;
use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::moves::account::{Account, IN_FLIGHT, Judge, LONGEST_LAG};
use super::process::{Process, declare, engine};
use super::script::Outcome;
use super::stage::{Broken, OWNER, require};
use crate::harness::*;

const LONG_ENOUGH: Duration = Duration::from_mins(30);
const STANDARD: &str = "kafka.m5.large";
const EXPRESS: &str = "express.m7g.large";

#[derive(Clone, Debug)]
struct Desired {
    is_express: bool,
    version: &'static str,
    groups: &'static [&'static str],
    retry: u32,
    token: String,
}

impl Desired {
    fn text(&self) -> String {
        let cluster = orders().with(VERSION, self.version).with(GROUPS, self.groups);
        let cluster = cluster.annotated(RETRY, &self.retry.to_string()).annotated(APPROVED, &self.token);
        let on_express =
            cluster.clone().on_express().with(VERSION, "4.1.x.kraft").annotated(ALLOW_MIGRATION, "kraft,express");
        if self.is_express { on_express } else { cluster }.running(CLEAN_ELECTIONS).text()
    }
}

struct Site {
    account: Arc<Account>,
    /// Somebody has approved a plan since the Express brokers were last added.
    is_approved: Mutex<bool>,
}

fn details_in(items: &[Item]) -> Value {
    items.iter().find(|item| item.kind == "cluster").map(|item| item.details.clone()).unwrap_or_default()
}

fn type_in(details: &Value) -> &str {
    details["brokerNodeGroupInfo"]["instanceType"].as_str().unwrap_or_default()
}

impl Judge for Site {
    fn owner(&self) -> &str {
        OWNER
    }

    fn write(&self, call: &LoggedCall, before: &[Item]) -> Result<(), Broken> {
        let (before, target) = (details_in(before), call.body["targetInstanceType"].as_str().unwrap_or_default());
        match (call.action.as_str(), target) {
            ("UpdateBrokerType", EXPRESS) => {
                self.account.count("last steps");
                return require(*lock(&self.is_approved), "the last step was approved", call);
            }
            ("UpdateBrokerType", STANDARD) => self.account.count("rollbacks"),
            ("UpdateBrokerType", _) => *lock(&self.is_approved) = false,
            ("StopTopicReassignment", _) => self.account.count("stopped moves"),
            ("ModifyNetworkInterfaceAttribute", _) => self.account.count("new groups"),
            ("UpdateClusterKafkaVersion", _) if call.body["targetKafkaVersion"] == "4.1.x.kraft" => {
                return require(type_in(&before) == EXPRESS, "Kafka 4 comes after the migration", &before);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Site {
    fn start(self: &Arc<Self>, name: &str, desired: &Desired, runs_for_ever: bool) -> Process {
        let rules = Rules { retries_failures: !runs_for_ever, ..Rules::default() };
        Process::start(&self.account, self.clone(), name, declare(&desired.text()), rules, runs_for_ever)
    }

    fn details(&self) -> Value {
        details_in(&self.account.simulator.inventory())
    }

    /// Plans, and checks that a cluster which has been mixed for longer than any read lags is not called in sync.
    async fn plan(self: &Arc<Self>, desired: &Desired) -> Result<Report, Broken> {
        let is_mixed = || type_in(&self.details()).contains('-');
        let was_mixed = is_mixed();
        sleep(LONGEST_LAG).await;
        let engine = engine(&self.account, self.clone(), "plan", Rules::default(), Arc::new(AtomicBool::new(false)));
        let report = survey(&Arc::new(engine), &declare(&desired.text()), Purpose::Plan).await.remove(1);
        if was_mixed && is_mixed() {
            self.account.count("plans of mixed brokers");
            require(report.state != State::InSync, "mixed brokers are not in sync", desired)?;
        }
        Ok(report)
    }

    async fn approve(self: &Arc<Self>, desired: &mut Desired) -> Result<(), Broken> {
        let report = self.plan(desired).await?;
        if let Some(Hold::Approval { token }) = report.plan.holds().find(|hold| matches!(hold, Hold::Approval { .. })) {
            (desired.token, *lock(&self.is_approved)) = (token.to_string(), true);
        }
        Ok(())
    }

    fn control(&self, control: Control) {
        // A topic cannot be created at every moment, and then it is not.
        let _ = self.account.simulator.control(control);
    }
}

pub async fn play(mut rng: Rng, is_traced: bool) -> Outcome {
    let account = Arc::new(Account::new(rng.fork(), is_traced));
    account.outcome(live(&Arc::new(Site { account: account.clone(), is_approved: false.into() }), rng).await)
}

async fn live(site: &Arc<Site>, mut rng: Rng) -> Result<(), Broken> {
    let (account, version) = (&site.account, rng.choice(["3.6.0", "3.9.x.kraft", "3.9.x.kraft"]).unwrap());
    let mut desired = Desired { is_express: false, version, groups: &["sg-a"], retry: 0, token: String::new() };
    let fault_rate = std::mem::take(&mut lock(&account.state).fault_rate);
    (&mut site.start("sync", &desired, false).task).await.unwrap();
    (0..4).for_each(|number| site.control(new_topic(&format!("first-{number}"), 3, 3)));
    (lock(&account.state).fault_rate, desired.is_express) = (fault_rate, true);

    let (mut first, mut second) = (site.start("first", &desired, true), None::<Process>);
    for turn in 0..rng.u8(10..50) {
        sleep(Duration::from_millis(rng.u64(..70_000))).await;
        let before = desired.text();
        match rng.u8(..18) {
            0..3 => {
                account.count("crashes");
                drop(first);
                sleep(IN_FLIGHT).await;
                first = site.start("first", &desired, true);
            }
            3 => {
                second = second
                    .is_none()
                    .then(|| site.start("second", &desired, true))
                    .inspect(|_| account.count("two controllers"))
            }
            4..7 => desired.is_express = !desired.is_express,
            7 | 8 => {
                account.count("failed moves");
                let effect = Effect::FailOperation { message: "It failed.".into() };
                site.control(Control::Inject(Fault::new(
                    rng.choice(["StartTopicReassignment", "StartTopicReassignment", "UpdateBrokerType"]).unwrap(),
                    effect,
                )));
            }
            9 | 10 => desired.retry += 1,
            11 => site.control(new_topic(&format!("later-{turn}"), 3, 3)),
            12 => desired.groups = rng.choice([&["sg-a"][..], &["sg-b"], &["sg-a", "sg-c"]]).unwrap(),
            13..16 => drop(site.plan(&desired).await?),
            _ => site.approve(&mut desired).await?,
        }
        if before != desired.text() {
            account.note(|| format!("declared {desired:?}"));
            [&first].into_iter().chain(&second).for_each(|one| drop(one.source.send(declare(&desired.text()))));
        }
    }
    drop((first, second));
    site.control(Control::ClearFaults);
    lock(&account.state).fault_rate = 0;
    settle(site, desired).await
}

async fn settle(site: &Arc<Site>, mut desired: Desired) -> Result<(), Broken> {
    sleep(Duration::from_hours(1)).await;
    desired.is_express |= type_in(&site.details()) == EXPRESS;
    desired.retry += 1;
    for _ in 0..2 {
        site.approve(&mut desired).await?;
        // The first may wait for the token of the last step.
        let _ = timeout(LONG_ENOUGH, &mut site.start("sync", &desired, false).task).await;
    }
    let (details, report) = (site.details(), site.plan(&desired).await?);
    let ends = json!([type_in(&details), details["groupsOfBrokers"]]);
    let declared = json!([if desired.is_express { EXPRESS } else { STANDARD }, vec![desired.groups; 3]]);
    require(
        ends == declared,
        "the cluster ends as declared",
        (&ends, &report.plan.steps.first().map(|step| (&step.title, &step.holds))),
    )?;
    require(report.state == State::InSync, "the cluster ends in sync", (&report.plan.refusals, &report.plan.steps))
}
