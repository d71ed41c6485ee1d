//! The reads and writes of VPC connections.

use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::error::CallError;
use brokerkeeper_core::plan::{Context, Plan};
use brokerkeeper_core::resource::Goal;
use brokerkeeper_engine::driver::{Existing, Look, Receipt, Search};
use brokerkeeper_kinds::msk::names::{self, set_of};
use brokerkeeper_kinds::msk::network::Placement;
use brokerkeeper_kinds::msk::vpc_connection::{Call, KIND, Observation, Observed, VpcConnection, plan};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::Instant;

use super::{cluster, network, tags};
use crate::client::{Aws, AwsError, Listing, Writer, all_readable, if_found, timestamp};
use crate::conformance::{Conformance, Scenario, Setup, Stage};
use crate::kind::{Detail, Imported, Importer, ManagedKind, Reader, sent_by};

impl ManagedKind for VpcConnection {
    type Observation<'a> = Observation;

    async fn observe<'a>(&'a self, Reader { aws, look, .. }: Reader<'a>) -> Result<Observation, CallError> {
        let peers = look.context().peers;
        let target = self.target(peers, cluster::named(self.target_name(peers), aws, look.since).await?);
        Ok(Observation { connections: list(aws, look.since).await?, target, network: None })
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, _: &Observation, draft: &Plan, look: &Look) -> Detail {
        Detail::UnlessParked.only_if(look.context().goal == Goal::Present && draft.facts.arn.is_none())
    }

    async fn read_more(&self, reader: Reader<'_>, _: &Plan, seen: &mut Self::Observation<'_>) -> Result<(), CallError> {
        seen.network = Some(network::read(&self.placement, reader.aws).await?);
        Ok(())
    }

    fn is_listed(aws: &Aws) -> bool {
        aws.shared::<Listing<Vec<Observed>>>().is_used()
    }

    async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        let existing = |found: &Observed| {
            let target_arn = found.target_arn.clone();
            Existing {
                site: Some(found.site()),
                age: aws.age_of(found.created),
                is_being_deleted: found.state == "DELETING",
                ..Existing::new(&KIND, &found.arn, &found.tags, |header| Self::stand_in(header, target_arn))
            }
        };
        let all = list(aws, search.since).await?;
        Ok(all.iter().filter(|found| (search.is_wanted)(KIND.family, &found.tags)).map(existing).collect())
    }

    async fn import(importer: &mut Importer<'_>) -> Result<Vec<Imported>, CallError> {
        let all = list(importer.aws, importer.since).await?;
        let imported = |found: &Observed| {
            let spec = json!({
                "authentication": found.authentication,
                "targetClusterARN": found.target_arn,
                "vpcID": found.vpc,
                "clientSubnets": found.placement.subnets,
                "securityGroups": found.placement.groups,
            });
            let is_usable = ["AVAILABLE", "CREATING"].contains(&found.state.as_str());
            let spec = is_usable.then_some(spec).ok_or_else(|| format!("it is {}", found.state));
            let name =
                format!("{}-{}", names::name_in(&found.target_arn, "cluster").unwrap_or("connection"), found.vpc);
            // Only the ARN tells apart two connections between the same things, so the manifest must name it.
            let has_twin = all.iter().filter(|other| other.route() == found.route()).count() > 1;
            let arn = has_twin.then(|| (Annotation::ADOPTION_FIELDS.key, json!({"arn": found.arn}).to_string()));
            Imported { annotations: Vec::from_iter(arn), ..Imported::new(&KIND, &name, &found.arn, &found.tags, spec) }
        };
        Ok(all.iter().map(imported).collect())
    }
}

/// Lists the connections, oldest first. The listing has no tags, so each connection costs one more call.
async fn list(aws: &Aws, since: Instant) -> Result<Arc<Vec<Observed>>, AwsError> {
    let read = || async {
        let listed = aws.read_pages(
            "kafka:ListVpcConnections",
            |token| aws.kafka().list_vpc_connections().max_results(100).set_next_token(token).send(),
            |page| (page.vpc_connections.unwrap_or_default(), page.next_token),
        );
        let named = listed.await?.into_iter().map(|found| Some((found.creation_time, found.vpc_connection_arn?)));
        let mut listed: Vec<_> = all_readable("kafka:ListVpcConnections", named)?;
        listed.sort();
        Ok(try_join_all(listed.into_iter().map(|(_, arn)| describe(aws, arn))).await?.into_iter().flatten().collect())
    };
    aws.shared::<Listing<Vec<Observed>>>().get(since, read).await
}

async fn describe(aws: &Aws, arn: String) -> Result<Option<Observed>, AwsError> {
    let send = || aws.kafka().describe_vpc_connection().arn(&arn).send();
    let reply = if_found(aws.read("kafka:DescribeVpcConnection", send).await)?;
    Ok(reply.map(|found| Observed {
        arn,
        created: timestamp(found.creation_time()),
        state: found.state().map_or("UNKNOWN", |state| state.as_str()).to_owned(),
        placement: Placement { subnets: set_of(Some(found.subnets())), groups: set_of(Some(found.security_groups())) },
        target_arn: found.target_cluster_arn.unwrap_or_default(),
        authentication: found.authentication.unwrap_or_default(),
        vpc: found.vpc_id.unwrap_or_default(),
        tags: found.tags.into_iter().flatten().collect(),
    }))
}

sent_by!(Call, send);

async fn send(call: &Call, aws: &Writer<'_>) -> Result<Receipt, AwsError> {
    Ok(match call {
        Call::Create { target_arn, authentication, vpc, placement, tags } => {
            let request = (aws.kafka().create_vpc_connection().target_cluster_arn(target_arn))
                .set_authentication(authentication.clone())
                .set_vpc_id(vpc.clone())
                .set_client_subnets(Some(placement.subnets.iter().cloned().collect()))
                .set_security_groups(Some(placement.groups.iter().cloned().collect()))
                .set_tags(tags::to_sdk(tags));
            aws.write("kafka:CreateVpcConnection", request.send()).await?.into()
        }
        Call::Delete { arn } => {
            aws.write("kafka:DeleteVpcConnection", aws.kafka().delete_vpc_connection().arn(arn).send()).await?.into()
        }
    })
}

impl Conformance for VpcConnection {
    fn scenarios(setup: &Setup, stage: Stage) -> Vec<Scenario> {
        let Some(vpc) = setup.vpc.as_ref().filter(|_| stage >= Stage::Connected) else { return Vec::new() };
        let spec = json!({
            "targetClusterRef": setup.cluster_ref(),
            "authentication": "SASL_IAM",
            "vpcID": vpc,
            "clientSubnets": setup.subnets,
            "securityGroups": [setup.security_group],
        });
        vec![setup.scenario(&KIND, "a VPC connection", spec)]
    }
}
