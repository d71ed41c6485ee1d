//! People apply, edit and delete custom resources and annotate namespaces, while operators die and take over.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_engine::engine::Engine;
use brokerkeeper_engine::permit::Permit;
use brokerkeeper_engine::report::Nobody;
use brokerkeeper_kube::client::Kube;
use brokerkeeper_kube::driver::KubeDriver;
use brokerkeeper_kube::operator::{self, Relay, Settings};
use fastrand::Rng;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use super::account::{Account, Judge, Thing};
use super::api_server::ApiServer;
use super::{NAMES, NAMESPACES, OWNERS, REGIONS, manifest, other};
use crate::harness::REGION;
use crate::histories::controller::{IDLE_INTERVAL, POLL_INTERVAL};
use crate::histories::stage::{Broken, require};

const DELETION_POLICY: &str = "kafka.services.k8s.aws/deletion-policy";

fn key<'a>(namespace: &'a str, name: &'a str) -> [&'a str; 3] {
    let plural =
        ["clusters", "serverlessclusters", "mqttbrokers"][NAMES.iter().position(|known| *known == name).unwrap()];
    [plural, namespace, name]
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn arn_in(object: &Value) -> &str {
    object["status"]["ackResourceMetadata"]["arn"].as_str().unwrap_or_default()
}

struct Rules {
    account: Arc<Account>,
    api: Arc<ApiServer>,
    owner: &'static str,
}

impl Judge for Rules {
    fn owner(&self) -> &str {
        self.owner
    }

    fn creation(&self, new: &Thing, others: &[Thing]) -> Result<(), Broken> {
        let object = self.api.get(key(&new.namespace, &new.name)).unwrap_or_default();
        require(object["metadata"]["finalizers"][0].is_string(), "nothing is made before the finalizer is on", new)?;
        let first = others.iter().find(|other| arn_in(&object).ends_with(&other.id));
        require(first.is_none(), "what a status names is not made a second time", (new, first))
    }

    fn deletion(&self, gone: &Thing) -> Result<(), Broken> {
        self.account.count("moves: deletes by the operator");
        let object = self.api.get(key(&gone.namespace, &gone.name)).unwrap_or_default();
        require(is_deleting(&object), "nothing is deleted that was not asked for", gone)?;
        let namespace = self.api.get(["namespaces", "", &gone.namespace]).unwrap();
        let is_retained = gone.name != "telemetry" && namespace["metadata"]["annotations"][DELETION_POLICY] == "retain";
        require(!is_retained, "what its namespace retains is not deleted", gone)
    }
}

/// Dies as on `kill -9` when it is dropped.
struct Operator {
    is_dead: Arc<AtomicBool>,
    stop: watch::Sender<bool>,
}

impl Operator {
    fn start(account: &Arc<Account>, api: &Arc<ApiServer>, owner: &'static str) -> Self {
        account.note(|| format!("an operator starts for {owner}"));
        let this = Self { is_dead: Arc::default(), stop: watch::Sender::new(false) };
        let rules = Arc::new(Rules { account: account.clone(), api: api.clone(), owner });
        let (aws, kube) =
            (account.session(owner.to_owned(), rules, this.is_dead.clone()), Kube(api.client(this.is_dead.clone())));
        let (driver, relay) =
            (Arc::new(KubeDriver { kube: kube.clone(), aws }), Arc::new(Relay::new(Arc::new(Nobody))));
        let engine = Arc::new(Engine {
            rules: Default::default(),
            driver,
            owner: owner.to_owned(),
            adopt: false,
            poll_interval: POLL_INTERVAL,
            observer: relay.clone(),
        });
        let settings = || Settings {
            namespaces: Vec::new(),
            selector: None,
            roles: Vec::new(),
            platform: None,
            lease_name: "lease".to_owned(),
            lease_namespace: None,
            lease_duration: Duration::from_secs(45),
            idle_interval: IDLE_INTERVAL,
            default_region: REGIONS[0].to_owned(),
            dry_run: false,
        };
        let permit = Permit::until(this.stop.subscribe());
        // It exits if it cannot read the CRDs, and its pod is started again.
        tokio::task::spawn_local(async move {
            while operator::run(kube.clone(), engine.clone(), relay.clone(), settings(), permit.clone(), || ())
                .await
                .is_err()
                && permit.holds()
            {}
        });
        this
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.is_dead.store(true, Relaxed);
        self.stop.send_replace(true);
    }
}

fn annotate(account: &Account, api: &ApiServer, key: [&str; 3], name: &str, value: Option<&str>) {
    account.note(|| format!("{key:?} gets {name}={value:?}"));
    api.patch(key, &json!({"metadata": {"annotations": {name: value}}}));
}

fn edit(account: &Account, api: &ApiServer, rng: &mut Rng) {
    let (namespace, name) = (NAMESPACES[usize::from(rng.u8(..4) == 0)], rng.choice(NAMES).unwrap());
    let (key, of_namespace) = (key(namespace, name), ["namespaces", "", namespace]);
    let region = rng.choice([None, Some(REGIONS[0]), Some(REGIONS[1])]).unwrap();
    match (api.get(key), rng.u8(..8)) {
        (_, 0) => annotate(account, api, of_namespace, "services.k8s.aws/default-region", region),
        (None, _) => {
            account.note(|| format!("{key:?} is applied"));
            api.patch(key, &manifest(name).0);
        }
        (_, 1..4) => annotate(account, api, key, REGION, region),
        _ => {
            let is_any_deleting = lock(&api.store).objects.values().any(is_deleting);
            if !is_any_deleting && rng.bool() {
                annotate(account, api, of_namespace, DELETION_POLICY, rng.bool().then_some("retain"));
            }
            account.note(|| format!("{key:?} is deleted"));
            api.patch(key, &json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}}));
        }
    }
}

pub async fn play(account: &Arc<Account>, mut rng: Rng) -> Result<(), Broken> {
    let (api, mut owner) = (Arc::new(ApiServer::default()), OWNERS[0]);
    lock(&api.store).fault_rate = rng.u8(..10);
    for namespace in NAMESPACES {
        api.patch(["namespaces", "", namespace], &json!({}));
    }
    let mut operator = Operator::start(account, &api, owner);
    for _ in 0..rng.usize(4..12) {
        match rng.u8(..20) {
            restart @ 0..4 => {
                account.count("crashes");
                owner = if restart == 0 { other(owner, OWNERS) } else { owner };
                drop(std::mem::replace(&mut operator, Operator::start(account, &api, owner)));
            }
            _ => edit(account, &api, &mut rng),
        }
        let longest = rng.choice([2_000, 30_000, 150_000]).unwrap();
        sleep(Duration::from_millis(rng.u64(..longest))).await;
    }
    (lock(&account.state).fault_rate, lock(&api.store).fault_rate) = (0, 0);
    let mut rounds = 0..12;
    sleep(IDLE_INTERVAL * 3).await;
    while lock(&api.store).last_write.is_some_and(|at| at.elapsed() < IDLE_INTERVAL * 4) {
        require(rounds.next().is_some(), "converged means zero writes", &lock(&api.store).objects)?;
        sleep(IDLE_INTERVAL * 2).await;
    }
    let objects: Vec<Value> = lock(&api.store)
        .objects
        .values()
        .filter(|object| object["spec"].is_object() && object["kind"] != "Lease")
        .cloned()
        .collect();
    objects.iter().try_for_each(|object| judge_the_end(account, object, &objects, owner))
}

fn judge_the_end(account: &Account, object: &Value, all: &[Value], owner: &str) -> Result<(), Broken> {
    let (things, metadata, ready) = (account.things(), &object["metadata"], &object["status"]["conditions"][0]);
    let is_its_own = |thing: &Thing| {
        thing.owner == owner && metadata["namespace"] == thing.namespace && metadata["name"] == thing.name
    };
    let is_where_it_says = |region: &str| metadata["annotations"][REGION].as_str().is_none_or(|named| named == region);
    let evidence = (&metadata["name"], &metadata["namespace"], is_deleting(object), &ready["message"]);
    if ready["status"] == "True" && !is_deleting(object) {
        account.count("moves: manifests in sync");
        let is_there = things
            .iter()
            .any(|thing| is_its_own(thing) && arn_in(object).ends_with(&thing.id) && is_where_it_says(&thing.region));
        return require(is_there, "in sync means that AWS has what is declared", evidence);
    }
    account.count("moves: manifests refused");
    let has_twin = all.iter().filter(|other| other["metadata"]["name"] == metadata["name"]).count() > 1;
    let is_elsewhere =
        |thing: &Thing| metadata["name"] == thing.name && !(is_its_own(thing) && arn_in(object).ends_with(&thing.id));
    let has_moved = arn_in(object).split(':').nth(3).is_some_and(|region| !is_where_it_says(region));
    let has_cause = has_twin || has_moved || things.iter().any(is_elsewhere);
    require(ready["reason"] == "Refused" && has_cause, "it refuses or fails only with a reason", evidence)
}
