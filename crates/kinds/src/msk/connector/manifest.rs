//! Reads a `Connector` manifest, and writes one for `import`.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{API_VERSION, Document, Kind, schema_of};
use brokerkeeper_core::ownership;
use brokerkeeper_core::plan::Key;
use brokerkeeper_core::resource::{Claim, Header, Home, Resource, ResourceId, parse_role};
use brokerkeeper_core::text::joined;
use serde_json::{Value, json};

use super::mqtt::{self, BrokerLink};
use super::observation::Observed;
use super::parts::File;
use super::properties::{CLASS, OFFSETS_TOPIC, Properties, references};
use super::resource::{Connector, Declared, Plugin};
use super::restart::RESTART;
use super::settings::{Autoscaling, Capacity, LOGINS, Logs};
use super::spec::{CapacitySpec, ConnectorSpec, MqttSpec};
use super::topics;
use crate::msk::link::Link;
use crate::msk::names::{check_ids, set_of};
use crate::msk::network::Placement;

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "Connector",
    family: "Connector",
    home: Home::BesideCluster { has_teams: true },
    annotations: &[RESTART],
    spec_schema: schema_of::<ConnectorSpec>,
    document_schema: OnceLock::new(),
    read,
};

/// The owner, the guards, a hand-over, `retry` and `restart` need the other tags.
const MOST_DECLARED_TAGS: usize = 41;
/// MSK Connect sets the worker properties that start with these itself.
const RESERVED: [&str; 19] = [
    "access.control.",
    "admin.",
    "bootstrap.servers",
    "client.",
    "config.storage.topic",
    "connect.",
    "connector.client.config.override.policy",
    "group.id",
    "inter.worker.",
    "internal.",
    "listeners",
    "metric",
    "plugin.path",
    "rest.",
    "sasl.",
    "security.",
    "ssl.",
    "status.storage.topic",
    "worker.",
];

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let ConnectorSpec {
        name,
        description,
        cluster_ref,
        cluster_arn,
        connect_version,
        plugin,
        role,
        login,
        subnets,
        security_groups,
        network_type,
        capacity,
        worker,
        config,
        topics,
        mqtt,
        logs,
        state,
        tags,
    } = document.spec();
    let mut header = document.header();
    let name = read_name(document, &mut header, name);
    let required = [
        ("spec.connectVersion", connect_version.as_ref().is_some_and(|version| !version.is_empty())),
        ("spec.plugin", plugin.is_some()),
        ("spec.roleARN", role.is_some()),
        ("spec.capacity", capacity.is_some()),
        ("spec.config", config.is_some()),
    ];
    required.into_iter().for_each(|(field, is_there)| document.require(field, is_there || header.never_creates()));
    if let Some(Err(reason)) = role.as_deref().map(parse_role) {
        document.problem("spec.roleARN", reason, "Write it like this: arn:aws:iam::123456789012:role/NAME");
    }
    check_ids(document, "spec.subnetIDs", subnets.as_deref(), "subnet-");
    check_ids(document, "spec.securityGroupIDs", security_groups.as_deref(), "sg-");
    for (index, _) in topics.iter().flatten().enumerate().filter(|(_, topic)| !topics::is_pattern(topic)) {
        document.problem(&format!("spec.topics[{index}]"), "is not a topic's name", "Write a name, or a prefix and *.");
    }
    let tags = tags.unwrap_or_default();
    ownership::check_declared(&tags, MOST_DECLARED_TAGS, document);
    let config = config.map(|config| read_config(document, config, &name, mqtt.is_some()));
    let declared = Declared {
        description,
        version: connect_version,
        role,
        login: LOGINS.iter().find(|(name, _)| Some(*name) == login.as_deref()).map(|(_, login)| *login),
        placement: Placement { subnets: set_of(subnets.as_deref()), groups: set_of(security_groups.as_deref()) },
        is_dual_stack: network_type.map(|network| network == "DUAL"),
        logs: logs.map(|logs| read_logs(document, logs)),
        plugin: plugin.and_then(|plugin| read_plugin(document, plugin)),
        capacity: capacity.map(|capacity| read_capacity(document, &capacity)),
        worker: worker.map(|worker| read_worker(document, worker)),
        config,
        topics: topics.map(|topics| topics.into_iter().collect()),
        mqtt: mqtt.and_then(|mqtt| read_mqtt(document, &header, mqtt)),
        is_paused: state.map(|state| state == "paused"),
        restart: document.annotation(&RESTART).map(Key::of),
    };
    let link = Link::read(document, &header, "spec.", cluster_ref, cluster_arn)?;
    link.settle(document, &mut header);
    Some(Arc::new(Connector { header, name, link, declared, tags }))
}

fn name_in<'a>(arn: &'a str, resource_type: &str) -> Option<&'a str> {
    let ["arn", _, "kafkaconnect", _, _, resource] = arn.splitn(6, ':').collect::<Vec<_>>()[..] else { return None };
    Some(resource.strip_prefix(resource_type)?.strip_prefix('/')?.split_once('/')?.0)
}

fn read_name(document: &mut Document, header: &mut Header, declared: Option<String>) -> String {
    let by_arn = header.adopts_arn.as_deref().map(|arn| name_in(arn, "connector"));
    let adopted = by_arn.flatten().or(header.adopts_name.as_deref());
    let name = declared.or(adopted.map(str::to_owned)).unwrap_or(header.id.name.clone());
    if by_arn == Some(None) || adopted.is_some_and(|adopted| adopted != name) {
        let message = format!("does not name the connector {name}");
        document.problem(&Annotation::ADOPTION_FIELDS.field(), message, "Make it agree with spec.name.");
    }
    // The name becomes part of its topics' names, and of its policy.
    if !(1..=128).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        let message = format!("{name:.140?} cannot be a connector's name");
        document.problem("spec.name", message, "Use up to 128 letters, digits and hyphens.");
    }
    header.claim = Claim::new("connector", &name);
    name
}

fn read_plugin(document: &mut Document, text: String) -> Option<Plugin> {
    if name_in(&text, "custom-plugin").is_some() {
        return Some(Plugin::Arn(text));
    }
    let file = File::parse(&text);
    if file.is_none() {
        let help = "Write it like this: s3://BUCKET/plugin.zip";
        document.problem("spec.plugin", "is neither a file in S3 nor the ARN of a custom plugin", help);
    }
    file.map(Plugin::InS3)
}

fn read_logs(document: &mut Document, Logs { log_group, delivery_stream, bucket, prefix }: Logs) -> Logs {
    let [log_group, delivery_stream, bucket, prefix] =
        [log_group, delivery_stream, bucket, prefix].map(|name| name.filter(|name| !name.is_empty()));
    document.require("spec.logs.bucket", bucket.is_some() || prefix.is_none());
    Logs { log_group, delivery_stream, bucket, prefix }
}

fn read_capacity(document: &mut Document, spec: &CapacitySpec) -> Capacity {
    let &CapacitySpec { mcu, workers, min_workers, max_workers, scale_in, scale_out, max_tasks } = spec;
    let mcu = mcu.unwrap_or(1);
    let scales = [min_workers, max_workers, scale_in, scale_out, max_tasks].iter().any(Option::is_some);
    let (scale_in, scale_out) =
        (scale_in.unwrap_or(Autoscaling::SCALE_IN), scale_out.unwrap_or(Autoscaling::SCALE_OUT));
    let is_given = workers.is_some() || min_workers.zip(max_workers).is_some();
    let either = "Write workers, or both minWorkers and maxWorkers.";
    let rules = [
        (![1, 2, 4, 8].contains(&mcu), "mcu", "is not a size that a worker can have", "Write 1, 2, 4 or 8."),
        (!is_given && !scales, "workers", "is required", either),
        (!is_given && scales && min_workers.is_none(), "minWorkers", "is required for autoscaling", either),
        (!is_given && scales && max_workers.is_none(), "maxWorkers", "is required for autoscaling", either),
        (workers.is_some() && scales, "workers", "cannot stand beside the fields of autoscaling", either),
        (max_workers.is_some() && min_workers > max_workers, "minWorkers", "is above maxWorkers", "Lower it."),
        (scale_in >= scale_out, "scaleInCPU", "is not below scaleOutCPU", "Lower it, or raise that."),
        (max_tasks.is_some() && max_tasks < max_workers, "maxTasks", "is below maxWorkers", "Raise it."),
    ];
    for (_, field, message, help) in rules.into_iter().filter(|(is_broken, ..)| *is_broken) {
        document.problem(&format!("spec.capacity.{field}"), message, help);
    }
    let autoscaling =
        max_workers.map(|most_workers| Autoscaling { most_workers, scale_in, scale_out, most_tasks: max_tasks });
    Capacity { mcu, workers: workers.or(min_workers).unwrap_or(1), autoscaling }
}

fn read_properties(document: &mut Document, field: &str, values: BTreeMap<String, String>) -> Properties {
    let properties = Properties(values);
    for (name, _) in properties.secrets() {
        document.problem(
            &format!("{field}.{name}"),
            "has a secret in clear text, which AWS shows to all who may describe the connector",
            "Keep it in Secrets Manager, and write ${secretsmanager:NAME:KEY} in its place. docs/connectors.md, under Secrets, has the config provider that this needs.",
        );
    }
    properties
}

fn read_worker(document: &mut Document, values: BTreeMap<String, String>) -> Properties {
    let worker = read_properties(document, "spec.worker", values);
    for name in worker.keys().filter(|name| RESERVED.iter().any(|start| name.starts_with(start))) {
        document.problem(&format!("spec.worker.{name}"), "is set by MSK Connect itself", "Remove it.");
    }
    if worker.get(OFFSETS_TOPIC).is_some_and(|topic| !topics::is_pattern(topic) || topic.ends_with('*')) {
        document.problem(&format!("spec.worker.{OFFSETS_TOPIC}"), "is not a topic's name", "Correct it, or remove it.");
    }
    for class in worker.providers().filter(|name| !name.is_empty()).map(|name| format!("config.providers.{name}.class"))
    {
        document.require(&format!("spec.worker.{class}"), worker.contains_key(&class));
    }
    worker
}

fn read_config(document: &mut Document, values: BTreeMap<String, String>, name: &str, has_mqtt: bool) -> Properties {
    let (config, field) = (read_properties(document, "spec.config", values), |key: &str| format!("spec.config.{key}"));
    [CLASS, "tasks.max"].iter().for_each(|key| document.require(&field(key), !config.value(key).is_empty()));
    if config.get("tasks.max").is_some_and(|tasks| !tasks.trim().parse::<u32>().is_ok_and(|tasks| tasks > 0)) {
        document.problem(&field("tasks.max"), "is not a number of tasks", "Write 1 or more.");
    }
    if config.get("name").is_some_and(|own| own != name) {
        document.problem(&field("name"), format!("is not the connector's name, {name}"), "Remove it.");
    }
    if config.contains_key(OFFSETS_TOPIC) {
        document.problem(&field(OFFSETS_TOPIC), "has no effect here", "Move it to spec.worker.");
    }
    for (key, value) in config.iter() {
        for (_, placeholder) in references(value).filter(|(provider, _)| *provider == mqtt::PROVIDER) {
            if !has_mqtt {
                document.problem(&field(key), "refers to an MQTT broker, and none is named", "Add spec.mqtt.");
            } else if !mqtt::NAMES.contains(&placeholder) {
                let help = format!("After mqtt: write one of {}.", joined(mqtt::NAMES));
                document.problem(&field(key), "has a placeholder that is not known", help);
            }
        }
    }
    config
}

fn read_mqtt(document: &mut Document, header: &Header, spec: MqttSpec) -> Option<BrokerLink> {
    let (MqttSpec { broker_ref, user, port }, namespace) = (spec, &header.id.namespace);
    let from = broker_ref.map(|reference| reference.from).unwrap_or_default();
    document.require("spec.mqtt.brokerRef.from.name", from.name.is_some());
    document.require("spec.mqtt.user", user.is_some());
    if from.namespace_or(namespace) != namespace {
        let message = "is another namespace, whose passwords this one has no right to";
        document.problem("spec.mqtt.brokerRef.from.namespace", message, "Declare the connector beside the broker.");
    }
    let broker = ResourceId { kind: crate::mqtt::KIND.name, namespace: namespace.clone(), name: from.name? };
    Some(BrokerLink { broker, user: user?, port })
}

/// Returns the spec that is in sync with a connector. It names the offsets topic, so that the position outlives AWS's
/// connector, and leaves out the secrets.
pub fn spec_of(found: &Observed, worker: &Properties, cluster_arn: &str, plugin: &str) -> Value {
    let mut whole = json!({"spec": {"name": found.name, "clusterARN": cluster_arn, "plugin": plugin}});
    let rest = [
        ("spec.worker", json!(worker.without_secrets())),
        ("spec.config", json!(found.config.without_secrets())),
        ("spec.state", json!(found.is_paused().then_some("paused"))),
    ];
    let capacity = found.workers.capacity.iter().flat_map(|capacity| capacity.fields());
    for (path, value) in found.fixed.fields().into_iter().chain(capacity).chain(rest) {
        *path.split('.').fold(&mut whole, |parent, name| &mut parent[name]) = value;
    }
    whole["spec"].take()
}
