//! Plans for the topic `events`, from what its cluster has to what its manifest declares.

mod configs;
mod edits;
mod factor;
mod manifests;
mod ownership;

use brokerkeeper_core::plan::{Cause, Impact, Plan};
use brokerkeeper_core::resource::Goal;

use super::configs::Configs;
use super::{Observation, Observed, Route, Topic, plan};
use crate::msk::cluster;
use crate::msk::contents::record::{Entry, Subject, WriteByAws};
use crate::msk::optional_read::OptionalRead;
use crate::msk::partitions::BrokerState;
use crate::planning::*;

const BY_REFERENCE: &str = "clusterRef: {from: {name: orders}}";
const URGENT: &str = "brokerkeeper.dev/urgent: incident 7";

fn topic(name: &str, annotations: &str, spec: &str) -> String {
    let partitions = if spec.contains("partitions") { "" } else { "partitions: 3, " };
    let link =
        if spec.contains("cluster") { String::new() } else { format!("clusterARN: '{}', ", cluster_arn("orders")) };
    manifest("Topic", name, annotations, &format!("{link}{partitions}{spec}"))
}

fn configs_of(configs: &[(&str, &str)]) -> Configs {
    configs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

/// What the cluster has, and the run that looks at it.
struct Actual {
    topic: Option<Observed>,
    entry: Option<Entry>,
    route: Route,
    state: &'static str,
    colliding: Option<String>,
    cluster: Option<cluster::Observed>,
    inherited: Configs,
    brokers: OptionalRead<BrokerState>,
    run: Run,
}

/// The topic has three partitions and three replicas, and is ours. Its manifest has set these configs.
fn ours(configs: &[(&str, &str)]) -> Actual {
    let configs = configs_of(configs);
    Actual {
        entry: Some(Entry { configs: configs.keys().cloned().collect(), ..entry_of("us", "events") }),
        topic: Some(Observed { partitions: 3, factors: [3, 3], transition: None, configs }),
        route: Route::Kafka,
        state: "ACTIVE",
        colliding: None,
        cluster: Some(cluster("orders", &[])),
        inherited: Configs::new(),
        brokers: OptionalRead::NotMade,
        run: Run::sync(),
    }
}

fn missing() -> Actual {
    Actual { topic: None, entry: None, ..ours(&[]) }
}

impl Actual {
    fn on_record(self, edit: impl FnOnce(Entry) -> Entry) -> Self {
        Self { entry: self.entry.map(edit), ..self }
    }

    fn deletable(self) -> Self {
        self.on_record(|entry| Entry { deletion_policy: Some("delete".into()), ..entry })
    }

    fn without_route(self) -> Self {
        Self { route: Route::Aws("There is no route.".into()), ..self }
    }

    fn in_run(self, run: Run) -> Self {
        Self { run, ..self }
    }

    fn on(self, edits: &[Edit]) -> Self {
        Self { cluster: Some(cluster("orders", edits)), ..self }
    }

    fn found(mut self, edit: impl FnOnce(&mut Observed)) -> Self {
        edit(self.topic.as_mut().unwrap());
        self
    }

    fn with<R>(
        self,
        annotations: &str,
        spec: &str,
        work: impl FnOnce(&Topic, &Observation, &brokerkeeper_core::plan::Context) -> R,
    ) -> R {
        self.run.with(&topic("events", annotations, spec), |topic: &Topic, context| {
            let found = self.cluster.map(|found| cluster::Observed { state: self.state.into(), ..found }.into());
            let seen = Observation {
                record: record_of(Subject::Topic("events".into()), self.entry),
                route: self.route,
                topic: self.topic,
                colliding: self.colliding,
                inherited: self.inherited,
                broker_state: self.brokers,
                ..Observation::of(topic.link.host(context.peers, found))
            };
            work(topic, &seen, context)
        })
    }

    fn plan(self, annotations: &str, spec: &str) -> Plan {
        self.with(annotations, spec, |topic, seen, context| {
            let header = brokerkeeper_core::resource::Resource::header(topic);
            brokerkeeper_core::admission::admit(plan(topic, seen, context), header, context)
        })
    }

    fn plan_for(self, goal: Goal, annotations: &str, spec: &str) -> Plan {
        self.in_run(Run { goal, ..Run::sync() }).plan(annotations, spec)
    }
}
