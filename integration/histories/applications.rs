//! Histories of an open cluster that is locked down while its topics, its users and a replicator are edited, calls go
//! wrong and controllers are killed.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::rules::Rules;
use brokerkeeper_sim::Item;
use fastrand::Rng;
use tokio::time::{sleep, timeout};

use super::moves::account::{Account, IN_FLIGHT, Judge, Thing};
use super::process::{Process, declare};
use super::script::Outcome;
use super::stage::{Broken, OWNER, require};
use crate::applications::lockdown::{administrator, open};
use crate::harness::*;

const LONG_ENOUGH: Duration = Duration::from_hours(6);
/// Set by hand, and in no manifest.
const THEIR_RETENTION: (&str, &str) = ("retention.bytes", "999");

#[derive(Clone)]
struct Desired {
    has_iam: bool,
    partitions: usize,
    factor: usize,
    retention: u32,
    rotation: u32,
    /// The user may read `billing`, and the topic of this number.
    rule: u8,
    most_storage: u32,
    excluded: u8,
}

impl Desired {
    fn edit(&mut self, rng: &mut Rng) {
        match rng.u8(..7) {
            0 => self.partitions += rng.usize(1..9),
            1 => self.factor = 5 - self.factor,
            2 => self.retention = rng.u32(1..) / 2,
            3 => self.rotation += 1,
            4 => self.rule += 1,
            5 => self.most_storage += 100,
            _ => self.excluded += 1,
        }
    }

    fn text(&self) -> String {
        let cluster = if self.has_iam {
            with_logins()
        } else {
            orders().secured_by("scram").annotated(LOGIN, &secret_of("admin"))
        };
        let cluster = cluster.annotated(AUTOSCALING, &format!("max={},target=60", self.most_storage));
        let events = topic("events").with("partitions", self.partitions).with("replicationFactor", self.factor);
        let billing = user("billing").plus("acl", json!({"allow": ["read"], "topic": format!("t{}", self.rule)}));
        let copy =
            [cluster_with_iam("standby"), replicator("copy").with("topics.exclude", [format!("t{}", self.excluded)])];
        // A change of the factor needs more of the brokers than their ACLs do.
        let rights = json!([{"allow": ["alter", "alterConfigs", "describeConfigs"], "cluster": true}, {"allow": ["all"], "topic": "*"}]);
        let inside = [
            events.with_configs(json!({"retention.ms": self.retention})),
            billing.annotated(ROTATE, &self.rotation.to_string()),
            administrator().with("acl", rights),
            // Its first ACL would otherwise wait for approval, since the topic holds records.
            reader("everybody", "events").with_principal("User:*"),
        ];
        [&cluster.running(REQUIRES_ACLS)[..], &inside[..], if self.has_iam { &copy[..] } else { &[] }].concat().text()
    }
}

fn cluster_with_iam(name: &str) -> Manifest {
    cluster(name).secured_by("iam")
}

struct Site {
    account: Arc<Account>,
    /// How many rotations were asked for, and each version that the user's secret has had.
    passwords: Mutex<(u32, BTreeSet<String>)>,
}

impl Judge for Site {
    fn owner(&self) -> &str {
        OWNER
    }

    fn creation(&self, new: &Thing, others: &[Thing]) -> Result<(), Broken> {
        require(others.iter().all(|other| other.name != new.name), "no cluster is made twice", new)
    }

    fn write(&self, call: &LoggedCall, before: &[Item]) -> Result<(), Broken> {
        require(
            call.service == "ssm" || !(call.action.starts_with("Delete") || call.action.contains("Disassociate")),
            "nothing is taken away",
            call,
        )?;
        let closes =
            call.body["clientAuthentication"]["unauthenticated"]["enabled"] == false && call.action == "UpdateSecurity";
        if closes || call.action == "UpdateClusterConfiguration" {
            self.account.count("locks");
            let cluster = before.iter().find(|item| item.details["name"] == "orders").unwrap();
            let (secrets, acls) = (cluster.details["secrets"].as_array().unwrap().len(), self.contents().acls());
            require(
                secrets == 2 && acls.contains(&"User:billing 3 billing".to_owned()),
                "the users are ready for each lock",
                &acls,
            )?;
            let has_configuration = !cluster.details["currentBrokerSoftwareInfo"]["configurationArn"].is_null();
            require(closes == has_configuration, "ACLs are required before the door closes", call)?;
        }
        match call.action.as_str() {
            "UpdateReplicationInfo" => self.account.count("replicator updates"),
            "PutSecretValue" => self.account.count("rotations"),
            _ => {}
        }
        let (asked, versions) = &mut *lock(&self.passwords);
        let secrets =
            self.account.simulator.inventory().into_iter().filter(|item| item.details["name"] == secret_of("billing"));
        versions.extend(secrets.map(|secret| secret.details["version"].to_string()));
        require(versions.len() <= *asked as usize + 1, "a password changes only when that is asked for", &versions)
    }
}

impl Site {
    fn contents(&self) -> Contents {
        Contents(self.account.simulator.kafka("orders").unwrap())
    }

    fn control(&self, control: Control) {
        self.account.simulator.control(control).unwrap();
    }

    fn start(self: &Arc<Self>, name: &str, text: &str, runs_for_ever: bool) -> Process {
        Process::start(&self.account, self.clone(), name, declare(text), Rules::default(), runs_for_ever)
    }
}

pub async fn play(mut rng: Rng, is_traced: bool) -> Outcome {
    let account = Arc::new(Account::new(rng.fork(), is_traced));
    account.outcome(live(&Arc::new(Site { account: account.clone(), passwords: Mutex::default() }), rng).await)
}

async fn live(site: &Arc<Site>, mut rng: Rng) -> Result<(), Broken> {
    let account = &site.account;
    let fault_rate = std::mem::take(&mut lock(&account.state).fault_rate);
    (&mut site.start("sync", &[open(), topic("events")].text(), false).task).await.unwrap();
    let (cluster, topic) = ("orders".to_owned(), "events".to_owned());
    site.control(Control::FillTopic { cluster: cluster.clone(), topic: topic.clone(), bytes: rng.u64(..1 << 31) });
    site.control(Control::ConfigureTopic {
        cluster,
        topic,
        name: THEIR_RETENTION.0.into(),
        value: Some(THEIR_RETENTION.1.into()),
    });
    sleep(Duration::from_mins(1)).await;
    lock(&account.state).fault_rate = fault_rate;
    for action in ["CreateAcls", "DeleteAcls", "DescribeAcls", "AlterPartitionReassignments", "IncrementalAlterConfigs"]
    {
        let effect = if rng.bool() { Effect::LoseReply } else { Effect::ServerError };
        site.control(Control::Inject(Fault::new(action, effect).sometimes(fault_rate)));
    }

    let mut desired = Desired {
        has_iam: rng.bool(),
        partitions: 3,
        factor: 3,
        retention: 1000,
        rotation: 0,
        rule: 0,
        most_storage: 200,
        excluded: 0,
    };
    let (mut first, mut second) = (site.start("first", &desired.text(), true), None::<Process>);
    for _ in 0..rng.u8(4..16) {
        sleep(Duration::from_millis(rng.u64(..200_000))).await;
        match rng.u8(..6) {
            0 | 1 => {
                account.count("crashes");
                drop(first);
                sleep(IN_FLIGHT).await;
                first = site.start("first", &desired.text(), true);
            }
            2 => {
                second = second
                    .is_none()
                    .then(|| site.start("second", &desired.text(), true))
                    .inspect(|_| account.count("two controllers"))
            }
            _ => {
                (0..2).for_each(|_| desired.edit(&mut rng));
                lock(&site.passwords).0 = desired.rotation;
                account.note(|| {
                    format!("declared {} partitions of {}, rule {}", desired.partitions, desired.factor, desired.rule)
                });
                [&first].into_iter().chain(&second).for_each(|one| drop(one.source.send(declare(&desired.text()))));
            }
        }
    }
    drop((first, second));
    site.control(Control::ClearFaults);
    lock(&account.state).fault_rate = 0;
    sleep(Duration::from_mins(1)).await;
    settle(site, &desired).await
}

async fn settle(site: &Arc<Site>, desired: &Desired) -> Result<(), Broken> {
    let sync = async || timeout(LONG_ENOUGH, &mut site.start("sync", &desired.text(), false).task).await.is_ok();
    require(sync().await, "a sync ends", ())?;
    let (contents, items) = (site.contents(), site.account.simulator.inventory());
    let (replicas, configs) = (contents.replicas("events"), contents.configs("events"));
    let has_shape = replicas.len() == desired.partitions && replicas.iter().all(|ids| ids.len() == desired.factor);
    require(
        has_shape && configs["retention.ms"].as_str() == Some(&desired.retention.to_string()),
        "the topic ends as declared",
        (&replicas, configs),
    )?;
    require(configs[THEIR_RETENTION.0] == THEIR_RETENTION.1, "a config that is not declared stays", configs)?;
    require(contents.throttles().is_empty(), "no throttle is left", contents.throttles())?;
    let own: Vec<_> = contents.acls().into_iter().filter(|acl| acl.starts_with("User:billing")).collect();
    require(
        own == ["User:billing 3 billing".to_owned(), format!("User:billing 3 t{}", desired.rule)],
        "the ACLs end as declared",
        &own,
    )?;
    let has = |kind: &str, text: String| {
        items.iter().any(|item| item.kind == kind && item.details.to_string().contains(&text))
    };
    let is_locked = has("cluster", r#""unauthenticated":{"enabled":false}"#.to_owned())
        && has("cluster", "configurationArn".to_owned());
    require(
        is_locked && has("scalable-target", format!(r#""MaxCapacity":{}"#, desired.most_storage)),
        "the cluster ends as declared",
        &items,
    )?;
    require(
        has("replicator", format!(r#"["t{}"]"#, desired.excluded)) == desired.has_iam,
        "the replicator ends as declared",
        &items,
    )?;
    sleep(Duration::from_mins(1)).await;
    let writes = || lock(&site.account.state).tally["writes"];
    let before = writes();
    require(sync().await && writes() == before, "converged means zero writes", writes() - before)
}
