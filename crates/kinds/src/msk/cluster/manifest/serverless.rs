//! The serverless form of a cluster, in which nothing can change.

use brokerkeeper_core::plan::{Change, Plan, Refusal};
use serde_json::{Value, json};

use super::spec::{ServerlessAuthentication, ServerlessSasl, ServerlessSpec, Switch, VpcConfig};
use crate::msk::names::set_of;
use crate::msk::network::{Checked, Network, Placement};

pub const VPCS: &str = "spec.serverless.vpcConfigs";

pub fn placements(spec: &ServerlessSpec) -> Vec<Placement> {
    let placement = |VpcConfig { subnets, security_groups }: &VpcConfig| Placement {
        subnets: set_of(subnets.as_deref()),
        groups: set_of(security_groups.as_deref()),
    };
    spec.vpc_configs.iter().flatten().map(placement).collect()
}

pub fn value(vpcs: &[Placement]) -> Value {
    if vpcs.is_empty() {
        Value::Null
    } else {
        vpcs.iter().map(|vpc| json!({"subnetIDs": vpc.subnets, "securityGroupIDs": vpc.groups})).collect()
    }
}

pub fn change(from: &[Placement], to: &[Placement]) -> Change {
    Change::new(VPCS, value(from), value(to))
}

fn check_authentication(spec: &ServerlessSpec, plan: &mut Plan) {
    let ServerlessSpec {
        client_authentication: ServerlessAuthentication { sasl: ServerlessSasl { iam: Switch { enabled } } },
        vpc_configs: _,
    } = spec;
    if *enabled == Some(false) {
        let field = "spec.serverless.clientAuthentication.sasl.iam.enabled";
        plan.refusals.push(Refusal::invalid(field, "IAM is the only way into a serverless cluster.", "Write true."));
    }
}

pub fn check_new(spec: &ServerlessSpec, networks: &[Checked<Network>], plan: &mut Plan) -> Vec<Placement> {
    check_authentication(spec, plan);
    let vpcs = placements(spec);
    for (index, (vpc, network)) in vpcs.iter().zip(networks).enumerate() {
        vpc.check(network, &format!("{VPCS}[{index}].subnetIDs"), &format!("{VPCS}[{index}].securityGroupIDs"), plan);
    }
    vpcs
}

pub fn compare(spec: &ServerlessSpec, found: &[Placement], plan: &mut Plan) {
    check_authentication(spec, plan);
    let declared = placements(spec);
    let is_found = |vpc: &Placement| {
        found.iter().any(|other| other.subnets == vpc.subnets && (vpc.groups.is_empty() || other.groups == vpc.groups))
    };
    if !declared.is_empty() && (declared.len() != found.len() || !declared.iter().all(is_found)) {
        plan.refusals.push(Refusal::immutable(&change(found, &declared)));
    }
}
