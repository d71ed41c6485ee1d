//! The notices of a cluster: what its owner should know, although it causes no step and no refusal.

use brokerkeeper_core::plan::Plan;

use crate::msk::cluster::manifest::findings::Findings;
use crate::msk::cluster::model::fields;
use crate::msk::cluster::model::settings::Settings;
use crate::msk::cluster::{Cluster, Form, Observation};

/// Adds the notices that matter even when the cluster is in sync.
pub fn of_any_cluster(cluster: &Cluster, seen: &Observation, plan: &mut Plan) {
    if let Some(status) = seen.cluster.as_ref().and_then(|found| found.asked_action.as_ref()) {
        plan.notices
            .push(format!("AWS asks you to act on this cluster ({status}). Its page in the MSK console says why."));
    }
    let stored = seen.policy.as_ref().map(|stored| &stored.policy);
    if cluster.policy.is_none() && stored.is_some() {
        let notice = "spec.policy: The manifest leaves it out, so the cluster keeps its policy, and whoever that lets in. Write \"\" to remove it.";
        plan.notices.push(notice.to_owned());
    }
    if cluster.policy.as_ref().map_or(stored, Option::as_ref).is_some_and(|policy| policy.lets_everyone_in()) {
        plan.notices
            .push("spec.policy: It lets in every AWS account. Name the principals, or add a condition.".to_owned());
    }
    let Form::Provisioned { spec, prefix } = &cluster.form else { return };
    let revisions = spec.configuration_info.revision.zip(seen.latest_revision);
    if let Some((pinned, latest)) = revisions.filter(|(pinned, latest)| i64::from(*pinned) < *latest) {
        plan.notices
            .push(format!("{prefix}configurationInfo.revision: It is pinned to {pinned}, and the latest is {latest}."));
    }
}

pub fn of_target(target: &Settings, seen: &Observation, findings: &mut Findings) {
    let version = &target.kafka_version;
    if seen.versions.is_out_of_support(version) {
        let notice =
            format!("Kafka {version} is out of support. AWS may upgrade the cluster at a time of its choosing.");
        findings.notice(fields::KAFKA_VERSION, notice);
    }
}

pub fn of_new_cluster(target: &Settings, seen: &Observation, findings: &mut Findings) {
    let field = "clientAuthentication";
    if !target.authentication.any() {
        findings.notice(field, "The new cluster has none, so whoever can reach the brokers can read and write.");
    }
    if seen.knowledge.denies_without_acl(target) && target.has_clients_under_acls() {
        let notice = "With allow.everyone.if.no.acl.found=false, a client that does not use IAM is locked out until it has an ACL.";
        findings.notice(field, notice);
    }
}
