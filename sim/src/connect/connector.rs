//! A connector, from its create to its delete.

use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::operations::Operation;
use super::real::{Wanted, Workers};
use super::{Connect, conflict, rules};
use crate::kafka::{Certificates, Host, Listener};
use crate::msk::{Tags, Work, arn_in, check_placement, name_in, page, with_added};
use crate::wire::{Answer, Place, Refusal, merge, require, strings};
use crate::world::{Call, Region, after};
use crate::{Effect, Item};

const VERSIONS: [&str; 2] = ["2.7.1", "3.7.x"];
const FIXED: [&str; 8] = [
    "connectorName",
    "connectorDescription",
    "kafkaCluster",
    "kafkaClusterClientAuthentication",
    "kafkaClusterEncryptionInTransit",
    "kafkaConnectVersion",
    "logDelivery",
    "serviceExecutionRoleArn",
];

/// What an operation can change.
#[derive(Clone, PartialEq)]
pub struct Settings {
    pub capacity: Value,
    pub plugins: Value,
    pub worker: Value,
    pub config: Value,
    pub is_paused: bool,
    pub restarts: u32,
}

impl Settings {
    /// The least and the most.
    pub fn workers(&self) -> [u64; 2] {
        let (fixed, auto) = (&self.capacity["provisionedCapacity"]["workerCount"], &self.capacity["autoScaling"]);
        ["minWorkerCount", "maxWorkerCount"].map(|end| fixed.as_u64().or(auto[end].as_u64()).unwrap_or(0))
    }

    /// The ARNs of the plugin and of the worker configuration.
    fn parts(&self) -> [&str; 2] {
        let arns = [&self.plugins[0]["customPlugin"]["customPluginArn"], &self.worker["workerConfigurationArn"]];
        arns.map(|arn| arn.as_str().unwrap_or_default())
    }

    pub fn worker_setting(&self) -> Value {
        json!({"capacity": self.capacity, "plugins": self.plugins, "workerConfiguration": self.worker})
    }
}

pub struct Connector {
    pub arn: String,
    /// The fields of a description that never change.
    fixed: Value,
    pub(super) settings: Settings,
    pub(super) state: &'static str,
    pub(super) version: String,
    pub(super) failure: Option<String>,
    /// This is the create or the delete.
    work: Option<Work>,
    /// The newest is last.
    pub(super) operations: Vec<Operation>,
    pub(super) tags: Tags,
    listed_from: Timestamp,
    pub failed_tasks: u32,
    pub(super) real: Option<Workers>,
}

impl Connector {
    /// False when the connector is gone.
    pub(super) fn settle(&mut self, now: Timestamp) -> bool {
        let Some(outcome) = self.real.as_ref().map_or(Some(Ok(())), |real| real.outcome(self.wanted_settings())) else {
            return true;
        };
        match (self.work.take_if(|work| work.ends <= now), self.state) {
            (Some(_), "DELETING") => return false,
            (Some(work), _) => {
                self.failure = work.failure.or(outcome.err());
                self.state = if self.failure.is_some() { "FAILED" } else { "RUNNING" };
            }
            (None, _) => self.settle_operation(outcome, now),
        }
        true
    }

    /// Returns what its workers are to run, or `None` if they are to stop.
    fn wanted_settings(&self) -> Option<&Settings> {
        let target = self.operations.last().and_then(Operation::under_way);
        Some(target.unwrap_or(&self.settings)).filter(|_| !["DELETING", "FAILED"].contains(&self.state))
    }

    pub(super) fn uses(&self, arn: &str) -> bool {
        self.settings.parts().contains(&arn) || self.wanted_settings().is_some_and(|next| next.parts().contains(&arn))
    }

    /// The numbers of running and of failed tasks, once it has any.
    pub(super) fn tasks(&self) -> Option<(u32, u32)> {
        let all: u32 = self.settings.config["tasks.max"].as_str()?.parse().ok()?;
        let modelled = (all.saturating_sub(self.failed_tasks), self.failed_tasks);
        Some(self.real.as_ref().map_or(modelled, Workers::tasks))
            .filter(|_| self.work.is_none() && self.failure.is_none())
    }

    pub fn kill_workers(&self) -> Result<(), String> {
        self.real.as_ref().map(Workers::kill).ok_or_else(|| "it has no real workers".to_owned())
    }

    /// Returns the name of one of the topics, or of the group, that MSK Connect gives the workers.
    fn own_name(&self, sort: &str) -> String {
        let id = self.arn.rsplit('/').next().unwrap_or_default();
        format!("__amazon_msk_connect_{sort}_{}_{id}", name_in(&self.arn))
    }

    /// Its details also have `offsetsTopic`, which no call shows, and the configuration that is `pending` in an operation.
    pub(super) fn item(&self, connect: &Connect) -> Item {
        let worker = connect.parts.get(self.settings.parts()[1]);
        let named = worker.and_then(|worker| worker.properties().remove("offset.storage.topic"));
        let mut details = self.description();
        details["offsetsTopic"] = named.unwrap_or(self.own_name("offsets")).into();
        details["pending"] = json!(self.operations.last().and_then(Operation::under_way).map(|next| &next.config));
        Item::new("connector", &self.arn, self.state, details).tagged(self.tags.clone())
    }

    fn listing(&self) -> Value {
        let mut listing = json!({"connectorState": self.state, "currentVersion": self.version});
        [&self.fixed, &self.settings.worker_setting()].into_iter().for_each(|more| merge(&mut listing, more));
        listing
    }

    fn description(&self) -> Value {
        let mut description = self.listing();
        description["connectorConfiguration"] = self.settings.config.clone();
        let reason = |said| json!({"code": "InvalidInput.InvalidConnectorConfiguration", "message": said});
        description["stateDescription"] = json!(self.failure.as_ref().map(reason));
        description
    }

    fn route(&self) -> (&str, Listener) {
        let listener = match &self.fixed {
            fixed if fixed["kafkaClusterClientAuthentication"]["authenticationType"] == "IAM" => Listener::Iam,
            fixed if fixed["kafkaClusterEncryptionInTransit"]["encryptionType"] == "TLS" => Listener::Tls,
            _ => Listener::Plaintext,
        };
        (self.fixed["kafkaCluster"]["apacheKafkaCluster"]["bootstrapServers"].as_str().unwrap_or_default(), listener)
    }

    /// Refuses a call unless the connector is in one of these states, and at the version that the call names.
    pub(super) fn admit(&mut self, call: &mut Call, states: &[&str]) -> Result<(), Refusal> {
        if call.fault == Some(&Effect::ChangeVersion) {
            self.version = call.ids.version();
        }
        require(states.contains(&self.state), "connectorArn", &format!("The connector is {}.", self.state))?;
        let is_current = call.request.parameter("currentVersion").is_none_or(|version| version == self.version);
        require(is_current, "currentVersion", "The version of the connector is not the current one.")
    }
}

impl Region {
    /// Gives real workers to the connectors whose clusters have real brokers, and tells them what to run.
    pub fn tend_workers(&mut self, place: &Place, host: Option<&Host>, jars: Option<&Path>) {
        let Some((host, jars)) = host.zip(jars) else { return };
        let Connect { connectors, parts, .. } = &mut self.connect;
        for (name, connector) in connectors {
            let (bootstrap, listener) = connector.route();
            let cluster = self.msk.clusters.values().find(|cluster| cluster.is_reached_by(bootstrap, listener));
            let brokers = cluster.and_then(|cluster| cluster.kafka.real.as_ref());
            if let Some(brokers) = brokers.filter(|_| connector.real.is_none() && connector.state == "CREATING") {
                let mut login = vec![("bootstrap.servers", bootstrap.to_owned())];
                match listener {
                    Listener::Iam => login = brokers.superuser_properties().into(),
                    Listener::Tls => login.extend([
                        ("security.protocol", "SSL".to_owned()),
                        ("ssl.truststore.type", "PEM".to_owned()),
                        ("ssl.truststore.certificates", Certificates::new().unwrap_or_default().authority),
                    ]),
                    _ => {}
                }
                let names = ["cluster", "configs", "status", "offsets"].map(|sort| connector.own_name(sort));
                connector.real = Some(Workers::start(jars, name, &login, names, &host.url, &place.region));
            }
            let wanted = connector.wanted_settings().and_then(|settings| {
                let [plugin, worker] = settings.parts().map(|arn| parts.get(arn));
                let properties = worker.map(|worker| worker.properties()).unwrap_or_default();
                Some(Wanted {
                    settings: settings.clone(),
                    plugin: plugin?.content.clone(),
                    is_jar: plugin?.is_jar(),
                    properties,
                })
            });
            connector.real.iter().for_each(|real| real.want(wanted.clone()));
        }
    }
}

pub fn create(region: &mut Region, call: &mut Call) -> Answer {
    let (request, asked) = (call.request, &call.request.json);
    let name = request.required_text("connectorName")?;
    rules::check_name(name, &asked["connectorDescription"])?;
    let is_known = VERSIONS.contains(&request.required_text("kafkaConnectVersion")?);
    require(is_known, "kafkaConnectVersion", "The supported versions are 2.7.1 and 3.7.x.")?;
    let role = request.required_text("serviceExecutionRoleArn")?;
    let is_role = role.contains(":role/") && !role.contains("/aws-service-role/");
    require(is_role, "serviceExecutionRoleArn", "Specify a role that is not service-linked.")?;
    let authentication = &asked["kafkaClusterClientAuthentication"]["authenticationType"];
    let is_encrypted = asked["kafkaClusterEncryptionInTransit"]["encryptionType"] == "TLS";
    let is_login = authentication == "NONE" || (authentication == "IAM" && is_encrypted);
    require(is_login, "kafkaClusterClientAuthentication", "Use NONE, or IAM with TLS.")?;
    let vpc = &asked["kafkaCluster"]["apacheKafkaCluster"]["vpc"];
    require(!strings(&vpc["subnets"]).is_empty(), "subnets", "Specify the subnets.")?;
    check_placement(&strings(&vpc["subnets"]), &strings(&vpc["securityGroups"]), call.network)?;
    let settings = Settings {
        capacity: rules::capacity(&asked["capacity"])?,
        plugins: asked["plugins"].clone(),
        worker: asked["workerConfiguration"].clone(),
        config: asked["connectorConfiguration"].clone(),
        is_paused: false,
        restarts: 0,
    };
    region.connect.check(name, &settings)?;
    if region.connect.connectors.contains_key(name) {
        return Err(conflict("A connector with this name exists."));
    }
    let arn = request.place.arn("kafkaconnect", &format!("connector/{name}/{}-2", call.ids.uuid()));
    let network = asked["networkType"].as_str().unwrap_or("IPV4");
    let mut fixed = json!({"connectorArn": arn, "creationTime": call.now, "networkType": network});
    FIXED.iter().for_each(|field| fixed[field] = asked[field].clone());
    let (mut work, fault) = (Work::started_by(call), region.connect.fault_in(&settings));
    let mut connector = Connector {
        arn,
        fixed,
        settings,
        state: "CREATING",
        version: call.ids.version(),
        failure: None,
        work: None,
        operations: Vec::new(),
        tags: with_added(&Tags::new(), &asked["tags"])?,
        listed_from: after(call.now, call.timing.read_lag),
        failed_tasks: 0,
        real: None,
    };
    let (bootstrap, listener) = connector.route();
    let is_reached = region.msk.clusters.values().any(|cluster| cluster.is_reached_by(bootstrap, listener));
    let unreached = "MSK Connect cannot connect to the Kafka brokers.";
    work.failure = work.failure.or(fault).or((!is_reached).then(|| unreached.to_owned()));
    connector.work = Some(work);
    let reply = json!({"connectorArn": connector.arn, "connectorName": name, "connectorState": connector.state});
    region.connect.connectors.insert(name.to_owned(), connector);
    Ok(reply)
}

pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    let prefix = call.request.parameter("connectorNamePrefix").unwrap_or_default();
    let all = region.connect.connectors.iter();
    let listed = all.filter(|(name, connector)| name.starts_with(prefix) && connector.listed_from <= call.now);
    page(call.request, "connectors", listed.map(|(name, connector)| (name.clone(), connector)), Connector::listing)
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    Ok(region.connect.connector(arn_in(call.request))?.description())
}

pub fn delete(region: &mut Region, call: &mut Call) -> Answer {
    let connector = region.connect.connector(arn_in(call.request))?;
    connector.admit(call, &["RUNNING", "PAUSED", "FAILED"])?;
    (connector.state, connector.work) = ("DELETING", Some(Work::started_by(call)));
    Ok(json!({"connectorArn": connector.arn, "connectorState": connector.state}))
}
