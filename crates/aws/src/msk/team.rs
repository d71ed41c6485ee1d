//! The reads of teams. Their only write is to the ownership record.

use brokerkeeper_core::error::CallError;
use brokerkeeper_core::plan::{Context, Plan};
use brokerkeeper_core::resource::{Goal, Peers, Resource};
use brokerkeeper_engine::driver::{Existing, Look, Search};
use brokerkeeper_kinds::msk::cluster::Observed as Cluster;
use brokerkeeper_kinds::msk::contents::record::Entry;
use brokerkeeper_kinds::msk::contents::terms::Terms;
use brokerkeeper_kinds::msk::team::{KIND, Observation, Team, iam, plan, spec};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{acls, cluster, configuration, quotas, record, recorded, topic};
use crate::client::Aws;
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Detail, Imported, Importer, ManagedKind, Reader};

impl ManagedKind for Team {
    type Observation<'a> = Observation<'a>;

    async fn observe<'a>(
        &'a self,
        reader @ Reader { aws, look, .. }: Reader<'a>,
    ) -> Result<Observation<'a>, CallError> {
        let mut seen = Observation::of(cluster::host(&self.link, look.context().peers, aws, look.since).await?);
        seen.record = Box::pin(recorded::of_unlinked(reader, self.header(), &mut seen.host)).await?;
        let Some((found, access)) = seen.host.cluster.clone().zip(seen.host.access(self.login.as_ref())) else {
            return Ok(seen);
        };
        seen.record = record::read(aws, &found.arn, look.woken_at).await?;
        if look.context().goal != Goal::Present {
            return Ok(seen);
        }
        seen.requires_acls =
            configuration::running(aws, &found).await?.is_some_and(|properties| properties.requires_acls());
        let Terms { partitions, least_configs, most_configs, most_quotas, .. } = &self.terms;
        if partitions.is_some() || !least_configs.is_empty() || !most_configs.is_empty() {
            seen.topics = Box::pin(topic::by_any_route(aws, &found, &access, look.woken_at)).await;
        }
        if found.settings().is_some_and(|settings| settings.has_clients_under_acls()) {
            seen.acls = Box::pin(acls::read(aws, &access, look.woken_at)).await.ok();
        }
        if !most_quotas.is_empty() {
            seen.quotas = Box::pin(quotas::read(aws, &access, look.woken_at)).await.ok();
        }
        Ok(seen)
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, _: &Observation, _: &Plan, _: &Look) -> Detail {
        Detail::NotNeeded
    }

    async fn read_more(&self, _: Reader<'_>, _: &Plan, _: &mut Self::Observation<'_>) -> Result<(), CallError> {
        Ok(())
    }

    fn is_listed(_: &Aws) -> bool {
        false
    }

    /// Teams are found along with the topics, since one read of the ownership records has both.
    async fn existing(_: &Aws, _: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        Ok(Vec::new())
    }

    async fn import(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        let Importer { aws, since, .. } = *importer;
        cluster::import_inside(importer, "teams", |cluster, _| async move { import(aws, &cluster, since).await }).await
    }
}

async fn import(aws: &Aws, cluster: &Cluster, since: Instant) -> Result<Vec<Imported>, CallError> {
    let imported = |(name, entry, terms): (&str, &Entry, &Terms)| {
        let mut spec = spec::of_terms(terms);
        (spec["clusterARN"], spec["name"]) = (cluster.arn.as_str().into(), name.into());
        Imported { file: None, ..Imported::inside(&KIND, cluster, name, spec).on_record(Some(entry)) }
    };
    Ok(record::read(aws, &cluster.arn, since).await?.teams().map(imported).collect())
}

pub async fn policy(team: &Team, peers: &Peers, aws: &Aws) -> Result<Value, CallError> {
    let found = cluster::for_policy(&team.link, peers, aws).await?;
    Ok(iam::policy(team, &found.arn, &*record::read(aws, &found.arn, Instant::now()).await?))
}

impl Conformance for Team {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let limits = json!({"partitions": stage.pick(10, 20)});
        let spec = json!({"clusterRef": setup.cluster_ref(), "namespaces": ["tenant"], "prefixes": ["tenant."], "limits": limits});
        vec![setup.scenario(&KIND, "a team, which is kept in SSM", spec)]
    }
}
