//! The steps for SCRAM secrets and for the cluster policy. Neither is an operation: both take effect at once.

use std::collections::BTreeSet;

use brokerkeeper_core::plan::{Change, Effect, Impact, Key, Plan, Refusal, Repeat, Step};

use super::effects::OPENS_TO_EVERYONE;
use crate::msk::cluster::manifest::resource::Secrets;
use crate::msk::cluster::model::calls::Call;
use crate::msk::cluster::model::policy::Policy;
use crate::msk::cluster::{Cluster, Observation};
use crate::msk::secret_names::is_secret_of;

const SECRETS: &str = "spec.associatedSCRAMSecrets";
const SECRETS_PER_CALL: usize = 10;

#[derive(Default)]
pub struct SecretSteps {
    pub attach: Vec<Step>,
    pub detach: Vec<Step>,
}

/// Plans the SCRAM secrets. An attach can follow the create, so its key uses `location` and not the ARN.
pub fn secret_steps(
    cluster: &Cluster,
    seen: &Observation,
    location: Key,
    has_scram: bool,
    plan: &mut Plan,
) -> SecretSteps {
    let (Secrets::Exactly(declared) | Secrets::AtLeast(declared)) = &cluster.secrets else {
        return SecretSteps::default();
    };
    let missing: BTreeSet<&String> = declared.difference(&seen.secrets).collect();
    let is_surplus =
        |arn: &&String| matches!(cluster.secrets, Secrets::Exactly(_)) && !is_secret_of(arn, &cluster.name);
    let surplus: Vec<String> = seen.secrets.difference(declared).filter(is_surplus).cloned().collect();
    if !missing.is_empty() && !has_scram && plan.refusals.is_empty() && plan.facts.operation.is_none() {
        plan.refusals.push(Refusal::invalid(
            SECRETS,
            "Secrets can be attached only to a provisioned cluster with SCRAM on.",
            "Write clientAuthentication.sasl.scram.enabled: true, or remove them.",
        ));
    }
    let arn = || seen.cluster.as_ref().map(|found| found.arn.clone());
    // Batches are cut from the declared list, so one that AWS has taken only in part keeps its key.
    let declared: Vec<&String> = declared.iter().collect();
    let attach = declared.chunks(SECRETS_PER_CALL).filter_map(|batch| {
        let secrets: Vec<String> = batch.iter().copied().filter(|secret| missing.contains(secret)).cloned().collect();
        let changes = secrets.iter().map(|secret| Change::setting(SECRETS, secret.as_str())).collect();
        let thing = (location, batch);
        let mut step = Step::new("Attach SCRAM secrets", "BatchAssociateScramSecret", Impact::None, thing, Vec::new());
        step.because.push("Secrets can be attached once SCRAM is on.".to_owned());
        (!secrets.is_empty())
            .then(|| step.showing(changes).sending(arn().map(|arn| Call::AttachSecrets { arn, secrets })))
    });
    let detach = surplus.chunks(SECRETS_PER_CALL).map(|batch| {
        let changes = batch.iter().map(|secret| Change::removing(SECRETS, secret.as_str())).collect();
        let step =
            Step::new("Remove SCRAM secrets", "BatchDisassociateScramSecret", Impact::Disconnect, arn(), changes)
                .with(Effect::CUTS_OFF_CLIENTS)
                .revoking();
        step.sending(arn().map(|arn| Call::DetachSecrets { arn, secrets: batch.to_vec() }))
    });
    SecretSteps { attach: attach.collect(), detach: detach.collect() }
}

pub fn policy_step(cluster: &Cluster, seen: &Observation, location: Key) -> Option<Step> {
    let (declared, current) = (cluster.policy.as_ref()?.as_ref(), seen.policy.as_ref().map(|stored| &stored.policy));
    if declared == current {
        return None;
    }
    let change = Change::new("spec.policy", current.map(Policy::compact), declared.map(Policy::compact));
    let changes = vec![change.clone()];
    let arn = seen.cluster.as_ref().map(|found| found.arn.clone());
    let version = seen.policy.as_ref().and_then(|stored| stored.version.clone());
    let step = match declared {
        Some(policy) => Step::new("Set the cluster policy", "PutClusterPolicy", Impact::None, location, changes)
            .sending(arn.map(|arn| Call::PutPolicy { arn, version: version.clone(), policy: policy.compact() })),
        None => Step::new("Remove the cluster policy", "DeleteClusterPolicy", Impact::Disconnect, &arn, changes)
            .with(Effect::CUTS_OFF_CLIENTS)
            .sending(arn.map(|arn| Call::DeletePolicy { arn })),
    };
    let repeat = if declared.is_some() && version.is_some() { Repeat::Versioned } else { Repeat::Idempotent };
    let step = step.showing(vec![change.of_document(Policy::lines_between(current, declared))]);
    let opens = declared.is_some_and(Policy::lets_everyone_in) && !current.is_some_and(Policy::lets_everyone_in);
    let step = if opens { step.with(OPENS_TO_EVERYONE) } else { step };
    Some(step.approved_with(version).repeated(repeat))
}
