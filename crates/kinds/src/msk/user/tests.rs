//! Plans for the user `billing`, from what its cluster has to what its manifest declares.

mod acls;
mod edits;
mod logins;
mod manifests;

use std::collections::BTreeSet;
use std::sync::Arc;

use brokerkeeper_core::admission::admit;
use brokerkeeper_core::plan::{Cause, Context, Impact, Plan};
use brokerkeeper_core::resource::Goal;

use super::acl::{Acl, Acls, Operation, Rights, TOPIC};
use super::{KafkaUser, Observation, Secret, Usage, plan};
use crate::msk::contents::record::{Entry, Subject};
use crate::msk::optional_read::OptionalRead;
use crate::planning::*;

const SCRAM: &str = "scram: {kmsKeyID: key-1}";
const PRINCIPAL: &str = "principal: 'User:billing'";
const BY_REFERENCE: &str = "clusterRef: {from: {name: orders}}";
const ADMIN_LOGIN: &str = "brokerkeeper.dev/kafka-login: AmazonMSK_brokerkeeper_orders_admin";
const READS_EVENTS: &str = "acl: [{allow: [read], topic: events}]";

fn secret_arn(user: &str) -> String {
    format!("arn:aws:secretsmanager:us-east-1:123456789012:secret:AmazonMSK_brokerkeeper_orders_{user}-abcdef")
}

fn reading(topic: &str) -> BTreeSet<Acl> {
    let (name, host, operation) = (topic.into(), "*".into(), Operation::Read as i8);
    [Acl { thing: TOPIC, name, is_prefix: false, host, is_allowed: true, operation }].into()
}

type Event = Box<dyn FnOnce(&mut Observation)>;

/// What AWS and the cluster have.
#[derive(Default)]
struct Actual {
    secret: Option<Secret>,
    entry: Option<Entry>,
    acls: Acls,
    attached: Vec<&'static str>,
    topics: Vec<&'static str>,
    cluster_edits: Vec<Edit<'static>>,
    /// Changes anything else in the observation.
    event: Option<Event>,
    run: Run,
}

fn scram_user_of(owner: &str) -> Actual {
    let secret = Secret {
        arn: secret_arn("billing"),
        name: "AmazonMSK_brokerkeeper_orders_billing".into(),
        key: Some("key-1".into()),
        version: Some("1".into()),
        tags: tags_of(owner, "billing"),
        ..Secret::default()
    };
    Actual { secret: Some(secret), attached: vec!["billing"], ..Actual::default() }
}

fn principal_reading(topic: &str) -> Actual {
    let acls = [("User:billing".to_owned(), reading(topic))].into();
    Actual { entry: Some(entry_of("us", "billing")), acls, ..Actual::default() }
}

fn user(name: &str, annotations: &str, spec: &[&str]) -> String {
    let link = format!("clusterARN: '{}'", cluster_arn("orders"));
    let link = if spec.concat().contains("clusterRef") { None } else { Some(link.as_str()) };
    manifest("KafkaUser", name, annotations, &Vec::from_iter(link.into_iter().chain(spec.iter().copied())).join(", "))
}

/// Gives the ACLs that rules mean.
fn acls(rules: &str) -> BTreeSet<Acl> {
    Run::sync().with(&user("a", "", &[PRINCIPAL, rules]), |user: &KafkaUser, _| user.rules.clone())
}

impl Actual {
    fn in_run(self, run: Run) -> Self {
        Self { run, ..self }
    }

    fn on(self, edits: &[Edit<'static>]) -> Self {
        Self { cluster_edits: edits.to_vec(), ..self }
    }

    fn seen(self, event: impl FnOnce(&mut Observation) + 'static) -> Self {
        Self { event: Some(Box::new(event)), ..self }
    }

    fn granting(mut self, principal: &str, rules: &str) -> Self {
        self.acls.insert(principal.into(), acls(rules));
        self
    }

    fn with<R>(
        self,
        annotations: &str,
        spec: &[&str],
        work: impl FnOnce(&KafkaUser, &Observation, &Context) -> R,
    ) -> R {
        self.run.with(&user("billing", annotations, spec), |user: &KafkaUser, context| {
            let host = user.link.host(context.peers, Some(cluster("orders", &self.cluster_edits).into()));
            let names = [(TOPIC, self.topics.iter().map(|name| name.to_string()).collect())].into();
            let (secret, namesake) = if user.scram().is_some() { (self.secret, None) } else { (None, self.secret) };
            let mut seen = Observation {
                record: record_of(Subject::Principal("User:billing".into()), self.entry),
                secret,
                namesake,
                attached: Arc::new(self.attached.into_iter().map(secret_arn).collect()),
                acls: OptionalRead::Made(Rights::new(self.acls, None).into()),
                usage: Some(Usage { names }.into()),
                ..Observation::of(host)
            };
            self.event.into_iter().for_each(|event| event(&mut seen));
            work(user, &seen, context)
        })
    }

    fn plan(self, annotations: &str, spec: &[&str]) -> Plan {
        self.with(annotations, spec, |user, seen, context| admit(plan(user, seen, context), &user.header, context))
    }

    fn plan_for(self, goal: Goal, annotations: &str, spec: &[&str]) -> Plan {
        self.in_run(Run { goal, ..Run::sync() }).plan(annotations, spec)
    }
}
