//! Plans for the connector `lines`, on the cluster `orders`.

mod manifests;
mod plans;

use std::sync::Arc;

use brokerkeeper_core::plan::{Context, Operation, Plan};

use super::observation::{Observation, Observed, Outcome, PastOperation, WorkerSetting};
use super::parts::{self, Mark, Object, Part, Sort};
use super::properties::{OFFSETS_TOPIC, Properties};
use super::target::Target;
use super::{Connector, plan};
use crate::planning::*;

const ARN: &str = "arn:aws:kafkaconnect:us-east-1:123456789012:connector/lines/id-2";
const BROKER: &str = "b-1.orders.abc123.c2.kafka.us-east-1.amazonaws.com:9098";
const BATCH: Edit = ("tasks.max: 1, ", "+batch.size: 5");
const WORKERS: Edit = ("workers: 1", "workers: 2");
const ROLE: Edit = ("role/a", "role/b");

fn lines_manifest(annotations: &str, edits: &[Edit]) -> String {
    let spec = "clusterRef: {from: {name: orders}}, connectVersion: 3.7.x, plugin: 's3://plugins/a.zip', \
        roleARN: 'arn:aws:iam::123456789012:role/a', capacity: {workers: 1}, worker: { }, \
        config: {connector.class: a.Source, tasks.max: 1, topic: events}";
    manifest("Connector", "lines", annotations, &edited(spec, edits))
}

fn part(sort: Sort, name: String) -> Part {
    let mark = Mark { connector: "lines".into(), owner: "us".into(), resource: "default/lines".into(), retry: None };
    let (arn, state) = (format!("arn:{name}"), "ACTIVE".into());
    Part { sort, arn, name, state, revision: 1, created: Some(at(0)), mark: Some(mark), file: None, md5: None }
}

fn unborn<'a>(wanted: &'a Connector, context: &Context<'a>) -> Observation<'a> {
    Observation {
        object: made(Some(Object { etag: "one".into(), version: None, modified: None })),
        endpoints: Arc::new([("bootstrapBrokerStringSASLIAM".into(), BROKER.replace("b-1", "b-2"))].into()),
        ..Observation::on(wanted.link.host(context.peers, Some(cluster("orders", &[]).into())))
    }
}

fn run() -> Run {
    Run::sync().beside(&cluster_manifest("orders", "", &[]))
}

/// What AWS has once a manifest is in sync, for a test to change.
struct InAws {
    connector: Observed,
    worker: Properties,
    parts: Vec<Part>,
    operations: Vec<PastOperation>,
    etag: Option<&'static str>,
    exists: bool,
}

fn in_aws(edits: &[Edit]) -> InAws {
    run().with(&lines_manifest("", edits), |wanted: &Connector, context| {
        let target = Target::of(wanted, &unborn(wanted, context), context).unwrap();
        let plugin = part(Sort::Plugin, parts::name_for("lines", "one"));
        let worker = part(Sort::Worker, parts::name_for("lines", target.worker.without_secrets()));
        let [of_plugin, of_worker] = [&plugin, &worker].map(|part| Some(part.revision()));
        let connector = Observed {
            arn: ARN.into(),
            name: "lines".into(),
            state: "RUNNING".into(),
            tags: tags_of("us", "lines"),
            bootstrap: BROKER.into(),
            fixed: target.fixed,
            workers: WorkerSetting { capacity: Some(target.capacity), plugin: of_plugin, worker: of_worker },
            config: target.config,
            ..Observed::default()
        };
        let parts = vec![plugin, worker];
        InAws { connector, worker: target.worker, parts, operations: Vec::new(), etag: Some("one"), exists: true }
    })
}

impl InAws {
    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn in_state(self, state: &str) -> Self {
        self.with(|aws| aws.connector.state = state.into())
    }

    /// Adds the newest operation. `config` has the edits of the configuration that it was to set.
    fn after(mut self, r#type: &str, outcome: Outcome, config: Option<&[Edit]>) -> Self {
        let (started, ended, changes, steps, state) = Default::default();
        let (arn, error) = (format!("arn:operation/{}", self.operations.len()), Some("It is bad.".into()));
        let record = Operation { arn, r#type: r#type.into(), state, started, ended, error, changes, steps };
        let config = config.map(|edits| in_aws(edits).connector.config);
        self.operations.insert(0, PastOperation { record, outcome, config, workers: None });
        self
    }

    fn plan_in(self, run: Run, manifest: &str) -> Plan {
        run.plan(manifest, |wanted: &Connector, context| {
            let seen = Observation {
                connector: self.exists.then(|| self.connector.into()),
                parts: self.parts.into(),
                left_offsets: self.worker.get(OFFSETS_TOPIC).filter(|_| !self.exists).cloned().into_iter().collect(),
                worker: self.exists.then_some(self.worker),
                operations: self.operations,
                object: made(self.etag.map(|etag| Object { etag: etag.into(), version: None, modified: None })),
                ..unborn(wanted, context)
            };
            plan(wanted, &seen, context)
        })
    }

    fn plan(self, annotations: &str, edits: &[Edit]) -> Plan {
        self.plan_in(run(), &lines_manifest(annotations, edits))
    }
}
