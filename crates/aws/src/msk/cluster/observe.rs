//! Reads what the planner needs. A cluster that matches its manifest costs no call beyond the shared listing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::ownership::{self, OWNER};
use brokerkeeper_core::plan::{Context, Facts, HealthReport, Operation, Plan, Refusal};
use brokerkeeper_core::resource::{Approval, Claim, Goal, Resource};
use brokerkeeper_engine::driver::{Existing, HealthCheck, Look, Progress, Search};
use brokerkeeper_kinds::msk::cluster::manifest::serverless;
use brokerkeeper_kinds::msk::cluster::model::observation::StoredPolicy;
use brokerkeeper_kinds::msk::cluster::model::policy::Policy;
use brokerkeeper_kinds::msk::cluster::model::settings::Settings;
use brokerkeeper_kinds::msk::cluster::model::values::KafkaVersion;
use brokerkeeper_kinds::msk::cluster::plan::autoscaling::is_of_interest;
use brokerkeeper_kinds::msk::cluster::plan::security_groups;
use brokerkeeper_kinds::msk::cluster::{CONFIGURATION, Cluster, Form, KIND, Observation, Observed, plan};
use brokerkeeper_kinds::msk::configuration::{Followed, Running, Stored, name_to_follow};
use brokerkeeper_kinds::msk::state_tags::StateTag;
use tokio::time::Instant;

use super::fleet::{Fleet, fleet};
use super::versions::{self, Upgrades, upgrades};
use super::{contents, express, from_sdk, health, import, operations, partitions};
use crate::client::{Aws, AwsError, Listing, Session, if_found};
use crate::kind::{Async, Detail, Imported, Importer, ManagedKind, Reader};
use crate::msk::{autoscaling, configuration, network, nodes};

impl ManagedKind for Cluster {
    type Observation<'a> = Observation;

    async fn observe<'a>(&'a self, Reader { aws, look, .. }: Reader<'a>) -> Result<Observation, CallError> {
        let mut seen = observe_listing(self, aws, look).await?;
        if self.handling.is_balanced {
            Box::pin(partitions::observe_drift(self, aws, look, &mut seen)).await;
        }
        if look.wants_health {
            Box::pin(partitions::observe_health(self, aws, &mut seen)).await;
        }
        Ok(seen)
    }

    fn plan(&self, seen: &Observation, context: &Context) -> Plan {
        plan(self, seen, context)
    }

    fn detail(&self, seen: &Observation, draft: &Plan, look: &Look) -> Detail {
        match &seen.cluster {
            // A move to Express brokers may last for days, and the listing shows its end.
            Some(found) if found.has_mixed_brokers() && draft.steps.is_empty() => Detail::NotNeeded,
            // The listing may not show yet that an update away from the manifest has begun.
            found if draft.is_in_sync() => {
                let has_operations = found.as_ref().is_some_and(|found| found.settings().is_some());
                Detail::Needed.only_if(has_operations && (look.doubts_listing || look.wants_history))
            }
            _ => Detail::UnlessParked,
        }
    }

    async fn read_more(
        &self,
        reader: Reader<'_>,
        draft: &Plan,
        seen: &mut Self::Observation<'_>,
    ) -> Result<(), CallError> {
        let Some(found) = seen.cluster.clone().filter(|_| draft.is_in_sync()) else {
            return observe_for_a_write(self, reader, draft, seen).await;
        };
        if reader.look.doubts_listing && self.policy.is_none() && StateTag::HadPolicy.value(&found.tags).is_none() {
            seen.policy = policy(reader.aws, &found.arn).await.unwrap_or_default();
        }
        match operations::read(reader.aws, &found.arn, seen).await {
            Err(error) if error.class == ErrorClass::Denied => seen.unread_operations = Some(error.to_string()),
            result => result?,
        }
        Ok(())
    }

    fn is_listed(aws: &Aws) -> bool {
        aws.shared::<Listing<Fleet>>().is_used()
    }

    async fn existing(aws: &Aws, search: &Search<'_>) -> Result<Vec<Existing>, CallError> {
        let existing = |found: &Arc<Observed>| {
            let name = found.name.clone();
            Existing {
                claim: Some(Claim::new("cluster", &name)),
                version: found.version.clone(),
                age: aws.age_of(found.created),
                is_being_deleted: found.state == "DELETING",
                ..Existing::new(import::kind_of(found), &found.arn, &found.tags, |header| Self::stand_in(header, name))
            }
        };
        let fleet = fleet(aws, search.since).await?;
        Ok(fleet.by_name.values().filter(|found| (search.is_wanted)(KIND.family, &found.tags)).map(existing).collect())
    }

    fn import(importer: &mut Importer) -> impl Async<Vec<Imported>> {
        import::clusters(importer)
    }

    async fn progress(&self, aws: &Aws, operation: &str) -> Result<Progress, CallError> {
        Ok(operations::progress(aws, operation).await?)
    }

    /// A serverless cluster has no size, and no operations.
    async fn history(&self, aws: &Aws, facts: &Facts) -> Result<Vec<Operation>, CallError> {
        let Some(arn) = facts.arn.as_ref().filter(|_| facts.size.is_some()) else { return Ok(Vec::new()) };
        Ok(operations::history(aws, arn).await?)
    }

    async fn health(&self, aws: &Aws, _: &Session, check: &HealthCheck<'_>) -> Result<Option<HealthReport>, CallError> {
        health::read(self, aws, check).await
    }

    async fn endpoints(&self, aws: &Aws, facts: &Facts) -> Result<BTreeMap<String, String>, CallError> {
        Ok(endpoints(aws, facts.arn.as_deref().filter(|_| facts.state.as_deref().is_some_and(Observed::is_up))).await?)
    }
}

/// Reads enough to tell whether the cluster matches its manifest.
async fn observe_listing(cluster: &Cluster, aws: &Aws, look: &Look<'_>) -> Result<Observation, AwsError> {
    let (fleet, context) = (fleet(aws, look.since).await?, look.context());
    let mut seen = Observation { cluster: fleet.by_name.get(&cluster.name).cloned(), ..Observation::default() };
    if seen.cluster.is_none() && context.goal != Goal::Pruned {
        let names = fleet.by_manifest.get(&cluster.header().id.path()).into_iter().flatten();
        let mut made_by_it = names.filter_map(|name| fleet.by_name.get(name));
        let is_orphan = |other: &&Arc<Observed>| {
            other.tags.get(OWNER).is_some_and(|owner| owner == context.owner)
                && other.state != "DELETING"
                && other.settings().is_some() == cluster.provisioned().is_some()
                && context.peers.claimant(&Claim::new("cluster", &other.name), &cluster.header().place).is_none()
        };
        seen.renamed_from = made_by_it.find(is_orphan).map(|other| other.name.clone());
    }
    observe_attachments(cluster, aws, look, &mut seen).await?;
    Ok(seen)
}

/// Reads the autoscaling, configuration, secrets and policy. The results depend on `seen.cluster`, so set that first.
async fn observe_attachments(
    cluster: &Cluster,
    aws: &Aws,
    look: &Look<'_>,
    seen: &mut Observation,
) -> Result<(), AwsError> {
    let context = look.context();
    let may_scale = |found: &Observed| {
        found.settings().is_some_and(|settings| settings.volume.is_some()) && found.state != "DELETING"
    };
    let is_asked = |found: &Observed| context.goal != Goal::Present || is_of_interest(cluster, found);
    if let Some(found) = seen.cluster.clone().filter(|found| may_scale(found) && is_asked(found)) {
        seen.scaling =
            partitions::optional_read(Box::pin(autoscaling::of(aws, &found.arn, look.since)).await.map(Arc::new));
    }
    if context.goal != Goal::Present {
        return Ok(());
    }
    seen.knowledge.has_users = !cluster.awaits(context.peers).is_empty();
    if let Some(name) = &cluster.follows {
        (seen.followed, seen.configuration_refusal) = (None, None);
        let name_in_aws = name_to_follow(context.peers, cluster.header(), name);
        let mut stored = Box::pin(configuration::find(aws, look.since, name_in_aws)).await?;
        if stored.as_ref().zip(seen.cluster.as_ref()).is_some_and(|(stored, found)| found.runs_after(&stored.latest)) {
            stored = Box::pin(configuration::find(aws, Instant::now(), name_in_aws)).await?;
        }
        let running = Box::pin(running(aws, seen.cluster.as_deref(), stored.as_ref())).await?;
        match Followed::of(&context, cluster.header(), name, running.as_ref(), stored) {
            Ok(followed) => seen.followed = Some(followed.unless_running_its_like(running)),
            Err(reason) => {
                seen.configuration_refusal = Some(Refusal::invalid(
                    CONFIGURATION.field(),
                    reason,
                    "Correct the name, or declare that Configuration too; read-only, if it is somebody else's.",
                ))
            }
        }
    }
    if let Some(arn) = cluster.pinned_configuration() {
        seen.latest_revision = Box::pin(configuration::latest_revision(aws, arn)).await;
    }
    let readable = seen.cluster.clone().filter(|found| {
        Observed::is_up(&found.state) && ownership::check_may_change(&found.tags, cluster.header(), &context).is_ok()
    });
    if let Some(found) = readable {
        if found.settings().is_some() {
            seen.versions = Box::pin(versions::for_notice(aws, look.doubts_listing)).await;
        }
        let is_described = context.describes && found.settings().is_some();
        if found.state == "ACTIVE" && (security_groups::are_managed(cluster, &found) || is_described) {
            seen.interfaces = partitions::optional_read(Box::pin(nodes::interfaces(aws, &found)).await.map(Arc::new));
        }
        if cluster.declares_secrets() && found.settings().is_some() {
            seen.secrets = secrets(aws, &found.arn).await?;
        }
        if cluster.policy.is_some() {
            seen.policy = policy(aws, &found.arn).await?;
        } else if StateTag::HadPolicy.value(&found.tags).is_some()
            || !(found.tags.contains_key(OWNER) || cluster.header().read_only)
        {
            // The cluster had a policy, or is being adopted and may have one. Only a notice depends on this read.
            seen.policy = policy(aws, &found.arn).await.unwrap_or_default();
        }
    }
    Ok(())
}

async fn running<'a>(
    aws: &Aws,
    cluster: Option<&'a Observed>,
    stored: Option<&Stored>,
) -> Result<Option<Running<'a>>, AwsError> {
    let Some(revision) = cluster.and_then(Observed::configuration) else { return Ok(None) };
    let properties = match stored {
        Some(stored) if stored.latest == *revision => Some(stored.properties.clone()),
        Some(_) => configuration::properties(aws, revision).await?,
        None => None,
    };
    Ok(Some(Running { revision, properties }))
}

/// Makes the further reads that a write depends on.
async fn observe_for_a_write(
    cluster: &Cluster,
    reader: Reader<'_>,
    draft: &Plan,
    seen: &mut Observation,
) -> Result<(), CallError> {
    let Reader { aws, look, .. } = reader;
    // Operations are read before the cluster, so that one which ends between the two reads shows in the second.
    // A busy cluster needs them only for its approval token, for a migration to KRaft, and to tell whether a change
    // that other clusters are to get has failed on it. During a restart, the fleet remembers the last of these.
    let spreads = draft.steps.iter().any(|step| !step.spread.values.is_empty());
    let needs_operations = |found: &Arc<Observed>| {
        let needs_history = cluster.header().approval != Approval::Automatic
            || draft.steps.iter().any(|step| step.gating.needs_consent || step.gating.removed_approval.is_some())
            || cluster.migrations.kraft
            || cluster.migrations.express
            || (spreads && !(look.is_restarting && found.state == "UPDATING"));
        found.settings().is_some() && (found.state == "ACTIVE" || (needs_history && Observed::is_up(&found.state)))
    };
    if let Some(found) = seen.cluster.clone().filter(needs_operations) {
        operations::read(aws, &found.arn, seen).await?;
    } else if let Some(found) = seen.cluster.clone().filter(|found| found.settings().is_some())
        && (look.wants_history || found.operation.as_deref().is_some_and(|arn| look.known_operation != Some(arn)))
    {
        // Only the start and expected end of the running operation depend on this read, so it may fail.
        let _ = operations::read(aws, &found.arn, seen).await;
    }
    if let Some(found) = seen.cluster.clone().filter(|found| found.state == "ACTIVE" || found.state == "FAILED") {
        let send = || aws.kafka().describe_cluster_v2().cluster_arn(&found.arn).send();
        let described = if_found(aws.read("kafka:DescribeClusterV2", send).await)?;
        seen.cluster =
            described.map(|reply| reply.cluster_info().and_then(from_sdk::cluster).map_or(found.clone(), Arc::new));
        // The write carries the described version, so AWS would accept it even if planned from a stale listing.
        if seen.cluster.as_ref().is_none_or(|now| now.has_changed_since(&found)) {
            Box::pin(observe_attachments(cluster, aws, look, seen)).await?;
        }
    }
    match &cluster.form {
        _ if look.context().goal != Goal::Present || !cluster.unresolved.is_empty() => {}
        Form::Provisioned { prefix, .. } => {
            if let Some((start, target)) = cluster.start_and_target(seen).filter(|(start, target)| start != target) {
                learn(aws, prefix, &start, &target, seen).await?;
            }
            if let Some(placement) = security_groups::to_check(cluster, seen) {
                seen.networks.push(network::read(&placement, aws).await?);
            }
        }
        Form::Serverless(spec) if seen.cluster.is_none() => {
            for vpc in serverless::placements(spec) {
                seen.networks.push(network::read(&vpc, aws).await?);
            }
        }
        Form::Serverless(_) | Form::Either => {}
    }
    // An edit's draft may have no steps when their order depends on what was just read, so edits always read on.
    if look.context().goal == Goal::Present || !draft.steps.is_empty() {
        Box::pin(contents::observe(cluster, reader, seen)).await?;
    }
    Box::pin(partitions::observe(cluster, aws, look, draft, seen)).await;
    if look.context().goal == Goal::Present {
        Box::pin(express::observe(cluster, aws, look, seen)).await?;
    }
    Ok(())
}

/// Reads the facts that the ordering rules need to get from `start` to `target`.
async fn learn(
    aws: &Aws,
    prefix: &str,
    start: &Settings,
    target: &Settings,
    seen: &mut Observation,
) -> Result<(), AwsError> {
    match &seen.cluster {
        None => {
            seen.versions = versions::for_create(aws).await?;
            seen.networks.push(network::read(&target.fixed.placement, aws).await?);
        }
        Some(found) if start.kafka_version != target.kafka_version => {
            seen.knowledge.upgrades.clone_from(&*upgrades(aws, None, &KafkaVersion::default()).await?);
            // The upgrades that AWS offers for this cluster override its general list.
            if Observed::is_up(&found.state) && !found.has_mixed_brokers() {
                let own = upgrades(aws, Some(&found.arn), &start.kafka_version).await?;
                seen.knowledge.upgrades.extend(Upgrades::clone(&own));
            }
        }
        Some(_) => {}
    }
    if let Some(followed) = &seen.followed {
        seen.knowledge.properties.insert(followed.revision.clone(), followed.properties.clone());
    }
    let followed = seen.followed.as_ref().map(|followed| &followed.revision);
    let revisions = [&start.configuration, &target.configuration].into_iter().flatten();
    for revision in revisions.filter(|revision| Some(*revision) != followed) {
        match configuration::properties(aws, revision).await? {
            Some(properties) => drop(seen.knowledge.properties.insert(revision.clone(), properties)),
            None if start.configuration.as_ref() == Some(revision) => {}
            None => {
                let reason = format!("There is no revision {} of {}.", revision.number, revision.configuration());
                seen.configuration_refusal = Some(Refusal::invalid(
                    format!("{prefix}configurationInfo"),
                    reason,
                    "Check configurationInfo.arn and configurationInfo.revision.",
                ));
            }
        }
    }
    if target.is_public() && !start.is_public() {
        match network::read_is_public(&target.fixed.placement, aws).await? {
            Ok(is_public) => seen.knowledge.has_private_subnet = !is_public,
            Err(error) => seen.unchecked_routes = Some(error),
        }
    }
    Ok(())
}

pub async fn secrets(aws: &Aws, arn: &str) -> Result<BTreeSet<String>, AwsError> {
    let secrets = aws.read_pages(
        "kafka:ListScramSecrets",
        |token| aws.kafka().list_scram_secrets().cluster_arn(arn).max_results(100).set_next_token(token).send(),
        |page| (page.secret_arn_list.unwrap_or_default(), page.next_token),
    );
    Ok(if_found(secrets.await)?.into_iter().flatten().collect())
}

pub async fn policy(aws: &Aws, arn: &str) -> Result<Option<StoredPolicy>, AwsError> {
    let send = || aws.kafka().get_cluster_policy().cluster_arn(arn).send();
    let reply = if_found(aws.read("kafka:GetClusterPolicy", send).await)?;
    Ok(reply.and_then(|reply| {
        Some(StoredPolicy { policy: Policy::stored(&reply.policy?), version: reply.current_version })
    }))
}

pub async fn endpoints(aws: &Aws, cluster: Option<&str>) -> Result<BTreeMap<String, String>, AwsError> {
    let Some(arn) = cluster else { return Ok(BTreeMap::new()) };
    let read = aws.read("kafka:GetBootstrapBrokers", || aws.kafka().get_bootstrap_brokers().cluster_arn(arn).send());
    Ok(from_sdk::endpoints(read.await?))
}
