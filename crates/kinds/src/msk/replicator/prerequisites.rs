//! What the MSK Developer Guide asks of a replicator's two clusters.

use brokerkeeper_core::plan::{Context, Hold, Refusal, Standing};
use brokerkeeper_core::resource::{Location, Resource};
use brokerkeeper_core::text::joined;

use super::Replicator;
use super::observation::{Observation, ends};
use crate::msk::cluster::model::policy::Policy;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::link::Host;

const SERVICE: &str = "kafka.amazonaws.com";
const SOURCE_ACTIONS: [&str; 3] = ["kafka:CreateVpcConnection", "kafka:GetBootstrapBrokers", "kafka:DescribeClusterV2"];

/// Refuses clusters that are unfit even once their manifests are applied, and returns holds for until then.
pub fn check(wanted: &Replicator, seen: &Observation, context: &Context) -> Result<Vec<Hold>, Refusal> {
    let has_same_names = wanted.spec.topics.naming.as_deref() == Some("IDENTICAL");
    let mut holds = Vec::new();
    check_one_account(seen, context)?;
    for (path, host) in ends(seen) {
        let refuse = |reason: &str, help: &str| Err(Refusal::invalid(host.link.field(), reason, help));
        let (unborn, is_remote) = (host.hold(context)?, seen.is_across_regions && path == "spec.source");
        let needs_sharing = is_remote && !host.is_serverless();
        let is_shared = host.cluster.as_ref().is_some_and(|found| found.shares("SASL_IAM"));
        if !host.declared_methods().iam {
            return refuse(
                "A replicator logs in with IAM, which the cluster does not have.",
                "Write clientAuthentication.sasl.iam.enabled: true there.",
            );
        } else if needs_sharing
            && !host.manifest.and_then(|cluster| cluster.declares_sharing("SASL_IAM")).unwrap_or(is_shared)
        {
            let help = "Enable it there under brokerNodeGroupInfo.connectivityInfo.vpcConnectivity.";
            return refuse("A source in another region needs multi-VPC connectivity for IAM.", help);
        } else if let Some(lack) = host.declared_settings().and_then(|settings| shortfall(&settings, has_same_names)) {
            return refuse(&format!("A replicator needs {lack}."), "Change the cluster first, or in the same edit.");
        } else if is_remote {
            check_policy(host, seen)?;
            holds.extend(seen.source_policy.hold("the source's policy to be read"));
        }
        let settings = host.cluster.as_ref().and_then(|found| found.settings());
        let falls_short = settings.is_some_and(|settings| shortfall(settings, has_same_names).is_some());
        // A cluster's policy is set last and no listing shows it, so this waits for the cluster's whole plan.
        let is_changing =
            host.manifest.is_some_and(|cluster| context.standing(&cluster.header().id) == Some(Standing::Changing));
        let lacks_policy =
            is_remote && seen.source_policy.value().is_some_and(|policy| !withheld(policy.as_ref()).is_empty());
        let is_unready =
            !host.methods().iam || (needs_sharing && !is_shared) || falls_short || lacks_policy || is_changing;
        let busy = host.busy().map(|wait| Hold::Pending(wait.reason));
        holds.extend(unborn.or(host.wait(context, "to be ready for it").filter(|_| is_unready)).or(busy));
    }
    Ok(holds)
}

/// Returns the first requirement that the cluster misses, in words that complete "A replicator needs".
fn shortfall(cluster: &Settings, has_same_names: bool) -> Option<&'static str> {
    let has_two_zones = cluster.fixed.placement.subnets.len() == 2;
    let lacks = [
        (!cluster.kafka_version.is_at_least([2, 7, 0]), "Kafka 2.7.0 or later"),
        (
            has_same_names && !cluster.kafka_version.is_at_least([2, 8, 1]),
            "Kafka 2.8.1 or later to keep the topics' names",
        ),
        (cluster.instance_type.is_t3(), "brokers of kafka.m5.large or more"),
        (cluster.brokers < if has_two_zones { 4 } else { 3 }, "three brokers in three zones, or four in two"),
    ];
    lacks.into_iter().find(|(applies, _)| *applies).map(|(_, what)| what)
}

fn withheld(policy: Option<&Policy>) -> Vec<&'static str> {
    policy.map_or(SOURCE_ACTIONS.to_vec(), |policy| policy.withholds(SERVICE, &SOURCE_ACTIONS))
}

fn check_policy(source: &Host, seen: &Observation) -> Result<(), Refusal> {
    let declared = source.manifest.and_then(|cluster| cluster.policy.as_ref());
    let lacking = match declared.or(seen.source_policy.value()) {
        Some(policy) => withheld(policy.as_ref()),
        None if source.live().is_none() => withheld(None),
        None => Vec::new(),
    };
    if lacking.is_empty() {
        return Ok(());
    }
    let reason = format!("A source in another region needs a policy that allows {SERVICE} {}.", joined(lacking));
    Err(Refusal::invalid(source.link.field(), reason, "Add that to the cluster's policy."))
}

fn check_one_account(seen: &Observation, context: &Context) -> Result<(), Refusal> {
    let account = |host: &Host| {
        let found = host.cluster.as_ref().and_then(|found| Location::of(&found.arn)?.account);
        found.or_else(|| host.link.place(context.peers).account().map(str::to_owned))
    };
    match account(&seen.source).zip(account(&seen.target)).filter(|(source, target)| source != target) {
        Some((source, target)) => {
            let reason =
                format!("It is in the account {source}, and the target in {target}. A replicator stays within one.");
            Err(Refusal::invalid(seen.source.link.field(), reason, "Name a cluster of the target's account."))
        }
        None => Ok(()),
    }
}
