//! The reads and writes of configurations.

use std::collections::BTreeMap;
use std::sync::Arc;

use aws_sdk_kafka::primitives::Blob;
use aws_sdk_kafka::types as sdk;
use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::ownership::OWNER;
use brokerkeeper_core::plan::{Context, Facts, Plan};
use brokerkeeper_core::resource::{Goal, ResourceId};
use brokerkeeper_engine::driver::{Existing, Look, Receipt, Search};
use brokerkeeper_kinds::msk::cluster::Observed;
use brokerkeeper_kinds::msk::configuration::{
    Call, Configuration, KIND, Observation, Properties, Revision, Stored, User, plan,
};
use brokerkeeper_kinds::msk::names::{name_in, set_of};
use serde_json::json;
use tokio::time::Instant;

use super::cluster::fleet;
use crate::client::{Aws, AwsError, Listing, Memo, Writer, all_readable, timestamp};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Detail, Imported, Importer, ManagedKind, Reader, Untagged, sent_by};

impl ManagedKind for Configuration {
    type Observation<'a> = Observation;

    async fn observe<'a>(&'a self, Reader { aws, look, .. }: Reader<'a>) -> Result<Observation, CallError> {
        Ok(Observation { stored: find(aws, look.since, &self.name).await?, users: Vec::new() })
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, seen: &Observation, draft: &Plan, _: &Look) -> Detail {
        Detail::Needed.only_if(seen.stored.is_some() && !draft.steps.is_empty())
    }

    async fn read_more(&self, reader: Reader<'_>, _: &Plan, seen: &mut Self::Observation<'_>) -> Result<(), CallError> {
        let (Reader { aws, look, .. }, Some(found)) = (reader, &mut seen.stored) else { return Ok(()) };
        // Another tool may have stored a revision without the line that names the owner.
        for number in (1..found.latest.number).rev() {
            if found.owner.is_none() {
                let earlier = properties(aws, &Revision { number, ..found.latest.clone() }).await?;
                found.owner = earlier.and_then(|earlier| earlier.owner);
            }
        }
        if found.owner.is_none() || look.context().goal != Goal::Present {
            let runs_it =
                |cluster: &&Arc<Observed>| cluster.configuration().is_some_and(|its| its.arn == found.latest.arn);
            let user = |cluster: &Arc<Observed>| User {
                name: cluster.name.clone(),
                is_deleting: cluster.state == "DELETING",
                owner: cluster.tags.get(OWNER).cloned(),
            };
            seen.users.extend(fleet(aws, look.since).await?.by_name.values().filter(runs_it).map(user));
        }
        Ok(())
    }

    fn is_listed(_: &Aws) -> bool {
        false
    }

    /// A configuration has no tags, so it is never pruned.
    async fn existing(_: &Aws, _: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        Ok(Vec::new())
    }

    /// Finds the configurations whose latest revision names this owner.
    async fn untagged(aws: &Aws, owner: &str) -> Result<Untagged, CallError> {
        let described = |(name, stored): (String, Stored)| {
            let path = stored.properties.resource.as_ref().and_then(|path| path.split_once('/'));
            let (namespace, name) = path.unwrap_or(("default", &name));
            let id = ResourceId { kind: KIND.name, namespace: namespace.to_owned(), name: name.to_owned() };
            let current_version = Some(stored.latest.number.to_string());
            (id, Facts { arn: stored.latest.arn, state: Some(stored.state), current_version, ..Facts::default() })
        };
        let all = all(aws).await?;
        Ok(all.into_iter().filter(|(_, stored)| stored.owner.as_deref() == Some(owner)).map(described).collect())
    }

    async fn import(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        let imported = |(name, stored): (String, Stored)| {
            let spec = json!({
                "name": name,
                "description": stored.description,
                "kafkaVersions": stored.kafka_versions,
                "serverProperties": stored.properties.text,
            });
            let tags = stored.owner.map(|owner| (OWNER.to_owned(), owner)).into_iter().collect();
            Imported::new(&KIND, &name, &stored.latest.arn.unwrap_or_default(), &tags, Ok(spec))
        };
        let all = all(importer.aws).await?;
        Ok(all.into_iter().filter(|(_, stored)| stored.state != "DELETING").map(imported).collect())
    }
}

type ByName = BTreeMap<String, sdk::Configuration>;

async fn read_list(aws: &Aws) -> Result<ByName, AwsError> {
    let all = aws.read_pages(
        "kafka:ListConfigurations",
        |token| aws.kafka().list_configurations().max_results(100).set_next_token(token).send(),
        |page| (page.configurations.unwrap_or_default(), page.next_token),
    );
    // The SDK fills a missing required field with an empty string.
    let named = all.await?.into_iter().map(|found| Some((found.name.clone().filter(|name| !name.is_empty())?, found)));
    all_readable("kafka:ListConfigurations", named)
}

async fn list(aws: &Aws, since: Instant) -> Result<Arc<ByName>, AwsError> {
    aws.shared::<Listing<ByName>>().get(since, || read_list(aws)).await
}

/// Returns the latest revision's number. Only a notice depends on it, so the listing may be minutes old, or fail.
pub async fn latest_revision(aws: &Aws, arn: &str) -> Option<i64> {
    let all = aws.shared::<Listing<ByName>>().recent(|| read_list(aws)).await.ok()?;
    all.get(name_in(arn, "configuration")?).filter(|found| found.arn() == Some(arn))?.latest_revision()?.revision()
}

pub async fn find(aws: &Aws, since: Instant, name: &str) -> Result<Option<Stored>, AwsError> {
    let all = list(aws, since).await?;
    let Some(found) = all.get(name) else { return Ok(None) };
    let unreadable = || {
        AwsError::new(
            "kafka:DescribeConfigurationRevision",
            ErrorClass::Unavailable,
            format!("the configuration {name} is listed, and its latest revision is not there"),
        )
    };
    let (arn, revision) = found.arn().zip(found.latest_revision()).ok_or_else(unreadable)?;
    let latest = Revision::at(arn, revision.revision().ok_or_else(unreadable)?);
    let properties = properties(aws, &latest).await?.ok_or_else(unreadable)?;
    Ok(Some(Stored {
        owner: properties.owner.clone(),
        properties,
        created: timestamp(found.creation_time()),
        revised: timestamp(revision.creation_time()),
        latest,
        state: found.state().map_or("ACTIVE", sdk::ConfigurationState::as_str).to_owned(),
        description: [revision.description(), found.description()]
            .into_iter()
            .flatten()
            .find(|text| !text.is_empty())
            .map(str::to_owned),
        kafka_versions: set_of(Some(found.kafka_versions())),
    }))
}

/// Returns the properties of a revision. They are cached, since a revision never changes.
pub async fn properties(aws: &Aws, revision: &Revision) -> Result<Option<Properties>, AwsError> {
    let read = || async {
        let request =
            aws.kafka().describe_configuration_revision().set_arn(revision.arn.clone()).revision(revision.number);
        let reply = aws.read("kafka:DescribeConfigurationRevision", || request.clone().send()).await?;
        Ok(Properties::parse(&String::from_utf8_lossy(reply.server_properties().map(Blob::as_ref).unwrap_or_default())))
    };
    match aws.shared::<Memo<Revision, Properties>>().get(revision.clone(), read).await {
        // AWS reports a missing revision as a 400, not a 404.
        Err(error) if matches!(error.class, ErrorClass::Rejected | ErrorClass::NotFound) => Ok(None),
        found => Ok(Some(Properties::clone(&*found?))),
    }
}

/// Returns the properties of the revision that the cluster runs.
pub async fn running(aws: &Aws, cluster: &Observed) -> Result<Option<Properties>, AwsError> {
    match cluster.configuration() {
        Some(revision) => properties(aws, revision).await,
        None => Ok(None),
    }
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    let kafka = aws.kafka();
    Ok(match call {
        Call::Create { name, text, description, kafka_versions } => {
            let versions = (!kafka_versions.is_empty()).then(|| kafka_versions.iter().cloned().collect());
            let request = kafka
                .create_configuration()
                .name(name)
                .server_properties(Blob::new(text.as_bytes()))
                .set_description(description.clone());
            aws.write("kafka:CreateConfiguration", request.set_kafka_versions(versions).send()).await?.into()
        }
        Call::Revise { arn, text, description } => {
            let request = kafka
                .update_configuration()
                .arn(arn)
                .server_properties(Blob::new(text.as_bytes()))
                .set_description(description.clone());
            aws.write("kafka:UpdateConfiguration", request.send()).await?.into()
        }
        Call::Delete { arn } => {
            aws.write("kafka:DeleteConfiguration", kafka.delete_configuration().arn(arn).send()).await?.into()
        }
    })
}

async fn all(aws: &Aws) -> Result<Vec<(String, Stored)>, AwsError> {
    let (since, mut all) = (Instant::now(), Vec::new());
    for name in list(aws, since).await?.keys() {
        all.extend(find(aws, since, name).await?.map(|stored| (name.clone(), stored)));
    }
    Ok(all)
}

impl Conformance for Configuration {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let for_express = if setup.express { "unclean.leader.election.enable=false\n" } else { "" };
        let spec =
            json!({"name": setup.run, "serverProperties": format!("{for_express}num.partitions={}", stage.pick(2, 3))});
        vec![setup.scenario(&KIND, "an MSK configuration", spec)]
    }
}
