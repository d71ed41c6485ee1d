//! The reads and writes of connectors.

mod from_sdk;
mod import;
mod reads;
mod send;

use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::ownership::{OWNER, RESOURCE, Tags};
use brokerkeeper_core::plan::{Context, DeleteTarget, Facts, HealthReport, Operation, Plan};
use brokerkeeper_core::resource::{Claim, Goal, Peers, Resource};
use brokerkeeper_engine::driver::{Existing, HealthCheck, Look, Progress, Search};
use brokerkeeper_kinds::msk::cluster::ClusterClient;
use brokerkeeper_kinds::msk::connector::observation::{Observation, Outcome};
use brokerkeeper_kinds::msk::connector::properties::OFFSETS_TOPIC;
use brokerkeeper_kinds::msk::connector::settings::leads_to;
use brokerkeeper_kinds::msk::connector::{Connector, KIND, iam, plan};
use brokerkeeper_kinds::msk::optional_read::OptionalRead;
use brokerkeeper_kinds::msk::team::tenancy::Platform;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{cluster, network, record};
use crate::client::{Aws, Listing, Session};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Detail, Imported, Importer, ManagedKind, Reader};
use from_sdk::Listed;

impl ManagedKind for Connector {
    type Observation<'a> = Observation<'a>;

    async fn observe<'a>(&'a self, Reader { aws, look, .. }: Reader<'a>) -> Result<Observation<'a>, CallError> {
        let (Context { peers, goal, .. }, listed) = (look.context(), reads::list(aws, look.since).await?);
        let mut seen = Observation::on(self.link.host(peers, None));
        let (own, others): (Vec<_>, Vec<_>) = listed.iter().partition(|found| found.name == self.name);
        seen.shared_parts = others.iter().flat_map(|other| other.workers.parts()).cloned().collect();
        if let Some(own) = own.first() {
            seen.connector = reads::describe(aws, own).await?;
        }
        if seen.connector.is_none() {
            seen.others = reads::describe_all(aws, look.since).await?.to_vec();
            seen.others.retain(|other| other.name != self.name);
        }
        seen.parts = reads::parts(aws, look.since).await?;
        if let Some(found) = &seen.connector {
            seen.worker = reads::worker_properties(aws, found.workers.worker.clone()).await?;
        } else if goal == Goal::Present {
            for revision in Vec::from_iter(seen.workers_for(&self.name)) {
                let properties = reads::worker_properties(aws, Some(revision)).await?;
                seen.left_offsets.extend(properties.and_then(|all| all.get(OFFSETS_TOPIC).cloned()));
            }
        }
        if goal == Goal::Present {
            observe_referents(self, aws, look, &mut seen).await?;
        }
        if look.wants_health && seen.connector.is_some() {
            seen.tasks = cluster::optional_read(reads::tasks(aws, &self.name).await.map(Arc::new));
        }
        Ok(seen)
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, _: &Observation, draft: &Plan, look: &Look) -> Detail {
        Detail::Needed.only_if(!draft.is_in_sync() || look.wants_history)
    }

    async fn read_more(
        &self,
        reader: Reader<'_>,
        draft: &Plan,
        seen: &mut Self::Observation<'_>,
    ) -> Result<(), CallError> {
        let aws = reader.aws;
        if let Some(found) = &seen.connector {
            seen.operations = reads::operations(aws, &found.arn, false).await?;
        }
        for part in seen.parts.iter().filter(|part| part.is_for(&self.name) && part.state == "CREATE_FAILED") {
            let reason = reads::plugin_failure(aws, &part.arn).await?;
            seen.plugin_failures.extend(reason.map(|reason| (part.arn.clone(), reason)));
        }
        let placement = self.placement_on(&seen.host);
        if draft.creates() && draft.busy.is_none() && self.declared.placement != Default::default() {
            seen.network = Some(network::read(&placement, aws).await?);
        }
        Ok(())
    }

    fn is_listed(aws: &Aws) -> bool {
        aws.shared::<Listing<Vec<Listed>>>().is_used()
    }

    /// Finds the connectors, and then the parts that have outlasted theirs.
    async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        let (connectors, mut all) = (reads::describe_all(aws, search.since).await?, Vec::new());
        let existing = |name: &String, arn: &String, tags: &Tags, cluster: Option<String>| {
            let (own, kept) = (name.clone(), tags.clone());
            let stand_in = move |header| Self::stand_in(header, &own, cluster, &kept);
            Existing { claim: Some(Claim::new("connector", name)), ..Existing::new(&KIND, arn, tags, stand_in) }
        };
        for found in connectors.iter().filter(|found| (search.is_wanted)(KIND.family, &found.tags)) {
            let cluster = reads::cluster_behind(aws, &found.bootstrap, search.since).await?;
            all.push(Existing {
                version: Some(found.version.clone()),
                age: aws.age_of(found.created),
                is_being_deleted: found.state == "DELETING",
                ..existing(&found.name, &found.arn, &found.tags, cluster)
            });
        }
        for part in reads::parts(aws, search.since).await?.iter() {
            let Some(mark) = &part.mark else { continue };
            let tags = [(OWNER.to_owned(), mark.owner.clone()), (RESOURCE.to_owned(), mark.resource.clone())].into();
            let is_needed = connectors
                .iter()
                .any(|found| found.name == mark.connector || found.workers.parts().any(|arn| *arn == part.arn));
            if !is_needed && (search.is_wanted)(KIND.family, &tags) {
                all.push(Existing {
                    age: aws.age_of(part.created),
                    is_being_deleted: part.state == "DELETING",
                    delete_target: DeleteTarget { can_stay_behind: true, ..DeleteTarget::named(&part.arn) },
                    ..existing(&mark.connector, &part.arn, &tags, None)
                });
            }
        }
        Ok(all)
    }

    async fn import(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        let all = import::all(importer).await;
        Ok(all.map_err(|error| importer.notices.push(format!("Connectors are left out. {error}"))).unwrap_or_default())
    }

    /// A FAILED connector moves nothing, so it holds back no edit of its cluster.
    async fn clients_of(aws: &Aws, arn: &str, since: Instant) -> Result<Vec<ClusterClient>, CallError> {
        let (listed, fleet) = (reads::list(aws, since).await?, cluster::fleet(aws, since).await?);
        let live =
            Vec::from_iter(listed.iter().filter(|found| !["DELETING", "FAILED"].contains(&found.state.as_str())));
        let Some(cluster) = fleet.by_name.values().find(|cluster| cluster.arn == arn && !live.is_empty()) else {
            return Ok(Vec::new());
        };
        let endpoints = reads::endpoints_of(aws, cluster).await?;
        let client = |Listed { name, login, arn, .. }: &Listed| ClusterClient {
            claim: Claim::new("connector", name),
            login: *login,
            arn: arn.clone(),
        };
        Ok(live.into_iter().filter(|found| leads_to(&found.bootstrap, &endpoints)).map(client).collect())
    }

    async fn progress(&self, aws: &Aws, operation: &str) -> Result<Progress, CallError> {
        let Some(reply) = reads::operation(aws, operation).await? else { return Ok(Progress::Done) };
        let outcome = reply.connector_operation_state().map(|state| from_sdk::outcome(state.as_str()));
        let unless_failed = if outcome == Some(Outcome::Completed) { Progress::Done } else { Progress::Running };
        Ok(from_sdk::error(&reply).map_or(unless_failed, Progress::Failed))
    }

    async fn history(&self, aws: &Aws, facts: &Facts) -> Result<Vec<Operation>, CallError> {
        let Some(arn) = &facts.arn else { return Ok(Vec::new()) };
        Ok(reads::operations(aws, arn, true).await?.into_iter().map(|past| past.record).collect())
    }

    async fn health(&self, aws: &Aws, _: &Session, check: &HealthCheck<'_>) -> Result<Option<HealthReport>, CallError> {
        let listed = reads::list(aws, check.since).await?;
        let Some(found) = listed.iter().find(|found| found.name == self.name) else { return Ok(None) };
        let tasks = if found.state == "RUNNING" { reads::tasks(aws, &self.name).await? } else { Default::default() };
        Ok(Some(tasks.report(&found.state)))
    }
}

/// Reads what a connector that is to exist depends on: its cluster, its team, its plugin's file and its MQTT broker.
async fn observe_referents<'a>(
    connector: &'a Connector,
    aws: &Aws,
    look: &'a Look<'a>,
    seen: &mut Observation<'a>,
) -> Result<(), CallError> {
    let (context, header) = (look.context(), connector.header());
    seen.host = cluster::host(&connector.link, context.peers, aws, look.since).await?;
    if let Some(cluster) = &seen.host.cluster {
        seen.endpoints = reads::endpoints_of(aws, cluster).await?;
        if !Platform::in_tags(&seen.host).is_some_and(|platform| platform.has(header, &context)) {
            seen.record = record::read(aws, &cluster.arn, look.since).await?;
        }
    }
    if let Some(file) = connector.plugin_file() {
        seen.object = match reads::object(aws, file).await {
            Ok(object) => OptionalRead::Made(object.into()),
            Err(error) if error.is_transient() || error.class == ErrorClass::Setup => return Err(error.into()),
            Err(error) => OptionalRead::Skipped(error.to_string()),
        };
    }
    if let Some(Ok(broker)) = connector.declared.mqtt.as_ref().map(|mqtt| mqtt.resolve(header, context.peers)) {
        seen.broker = crate::mqtt::login_of(&broker, aws, look).await?;
    }
    Ok(())
}

/// Returns the IAM policy that the connector's role needs.
pub async fn policy(connector: &Connector, owner: &str, peers: &Peers, aws: &Aws) -> Result<Value, CallError> {
    let cluster = cluster::for_policy(&connector.link, peers, aws).await?;
    iam::policy(connector, &cluster.arn, owner, peers)
        .map_err(|refusal| CallError::new(ErrorClass::Rejected, refusal.to_string()))
}

impl Conformance for Connector {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let Some(role) = setup.connector_role.as_ref().filter(|_| stage >= Stage::Connected) else { return Vec::new() };
        let class = "org.apache.kafka.connect.file.FileStreamSourceConnector";
        let spec = json!({
            "clusterRef": setup.cluster_ref(),
            "connectVersion": "3.7.x",
            "plugin": setup.connector_plugin,
            "roleARN": role,
            "securityGroupIDs": [setup.security_group],
            "capacity": {"workers": 1},
            "config": {"connector.class": class, "tasks.max": "1", "file": "/dev/null", "topic": setup.run},
        });
        vec![setup.scenario(&KIND, "a connector of one MCU, with its plugin and its worker configuration", spec)]
    }
}
