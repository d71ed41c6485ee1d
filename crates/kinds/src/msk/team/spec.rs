//! A team as its manifest has it, and the terms that this means.

use std::collections::{BTreeMap, BTreeSet};

use brokerkeeper_core::manifest::{Document, Reference};
use brokerkeeper_core::resource::{Conflict, parse_role};
use brokerkeeper_core::spec_types;
use serde_json::{Value, json};

use crate::msk::contents::terms::Terms;
use crate::msk::names;
use crate::msk::quota::{self, QuotasSpec};
use crate::msk::topic::configs;

/// A team has to fit one segment of the ownership record.
const MOST_IN_A_LIST: usize = 32;
const LONGEST_NAME: usize = 63;
const MOST_FOR_CONNECTORS: usize = 8;
const LONGEST_ROLE: usize = 160;
const CONNECTOR_ROLES: &str = "spec.limits.connectors.roleARNs";
const CONNECTOR_GROUPS: &str = "spec.limits.connectors.securityGroupIDs";

spec_types! {
    /// The part of a cluster that some namespaces may use. Only the cluster's owner declares it, in the cluster's namespace.
    pub struct TeamSpec {
        /// A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
        pub cluster_ref: Option<Reference>,
        /// In place of `clusterRef`.
        #[serde(rename = "clusterARN")]
        pub cluster_arn: Option<String>,
        /// The name that `sharedWith` uses; by default `metadata.name`. Cannot change.
        pub name: Option<String>,
        /// Required. The `metadata.namespace` of the team's manifests, in files too. None can be in two teams.
        pub namespaces: Option<Vec<String>>,
        /// Required. What the names of its topics, groups, transactional ids and users start with. None can overlap another team's.
        pub prefixes: Option<Vec<String>>,
        pub limits: LimitsSpec,
    }

    /// A limit refuses new values, and changes nothing that exists.
    pub struct LimitsSpec {
        /// Of all topics under the prefixes, whoever has made them.
        pub partitions: Option<u32>,
        /// Bounds for topic configs that are numbers, such as `retention.ms`. An inherited value counts too.
        pub configs: BTreeMap<String, BoundsSpec>,
        pub quotas: QuotaLimitsSpec,
        pub connectors: ConnectorLimitsSpec,
    }

    pub struct ConnectorLimitsSpec {
        /// The roles that its connectors may run under, at most eight. A trailing `*` stands for any rest. With none, it can have no connector.
        #[serde(rename = "roleARNs")]
        pub roles: Option<Vec<String>>,
        /// The groups that they may be in beside the cluster's own, at most eight.
        #[serde(rename = "securityGroupIDs")]
        pub security_groups: Option<Vec<String>>,
        /// The most MCUs of one connector, with autoscaling at its maximum.
        pub mcus: Option<u32>,
    }

    pub struct BoundsSpec {
        #[schemars(range(min = 0, max = 9_007_199_254_740_991_i64))]
        pub min: Option<i64>,
        /// A retention of -1 is above it.
        #[schemars(range(min = 0, max = 9_007_199_254_740_991_i64))]
        pub max: Option<i64>,
    }

    pub struct QuotaLimitsSpec {
        /// What each of the team's users has, unless it declares another value.
        pub default: Option<QuotasSpec>,
        /// The most that a user may declare. It is also the default, where there is no other.
        pub max: Option<QuotasSpec>,
    }
}

fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

pub fn check_name(document: &mut Document, field: &str, name: &str) {
    if !is_name(name) {
        let help = format!("Use up to {LONGEST_NAME} letters, digits and . _ -, with no *.");
        document.problem(field, format!("{name:.80?} cannot be used here"), help);
    }
}

fn read_list(document: &mut Document, field: &str, list: Option<Vec<String>>) -> BTreeSet<String> {
    let list = list.unwrap_or_default();
    document.require(field, !list.is_empty());
    if list.len() > MOST_IN_A_LIST {
        document.problem(field, format!("has more than the limit of {MOST_IN_A_LIST}"), "Split the team.");
    }
    list.iter().enumerate().for_each(|(index, name)| check_name(document, &format!("{field}[{index}]"), name));
    list.into_iter().filter(|name| is_name(name)).collect()
}

fn read_connector_terms(document: &mut Document, limits: ConnectorLimitsSpec) -> Terms {
    let ConnectorLimitsSpec { roles, security_groups, mcus } = limits;
    names::check_ids(document, CONNECTOR_GROUPS, security_groups.as_deref(), "sg-");
    for (index, role) in roles.iter().flatten().enumerate() {
        if parse_role(role).is_err() || role.len() > LONGEST_ROLE || role.trim_end_matches('*').contains('*') {
            let help = "Write it like this: arn:aws:iam::123456789012:role/NAME, or with a * at its end.";
            document.problem(&format!("{CONNECTOR_ROLES}[{index}]"), "is not the ARN of a role", help);
        }
    }
    let lists = [(CONNECTOR_ROLES, roles), (CONNECTOR_GROUPS, security_groups)];
    let [connector_roles, connector_groups] = lists.map(|(field, list)| {
        let list = names::set_of(list.as_deref());
        if list.len() > MOST_FOR_CONNECTORS {
            document.problem(field, format!("has more than the limit of {MOST_FOR_CONNECTORS}"), "Split the team.");
        }
        list
    });
    Terms { connector_roles, connector_groups, connector_mcus: mcus, ..Terms::default() }
}

pub(super) fn read_terms(
    document: &mut Document,
    namespaces: Option<Vec<String>>,
    prefixes: Option<Vec<String>>,
    LimitsSpec { partitions, configs, quotas, connectors }: LimitsSpec,
) -> Terms {
    let mut terms = Terms {
        namespaces: read_list(document, "spec.namespaces", namespaces),
        prefixes: read_list(document, "spec.prefixes", prefixes),
        partitions,
        default_quotas: quota::read(document, "spec.limits.quotas.default", quotas.default),
        most_quotas: quota::read(document, "spec.limits.quotas.max", quotas.max),
        ..read_connector_terms(document, connectors)
    };
    if let Some(prefix) = terms.prefixes.iter().find(|prefix| *prefix == "_" || prefix.starts_with("__")) {
        document.problem(
            "spec.prefixes",
            format!("{prefix:?} would reach the cluster's own topics"),
            "Choose another.",
        );
    }
    for (name, BoundsSpec { min, max }) in configs {
        let field = format!("spec.limits.configs.{name}");
        if !configs::is_number(&name) {
            let help = configs::nearest(&name).filter(|near| *near != name).map(|near| format!("Did you mean {near}?"));
            document.problem(&field, "is not a topic config that is a number", help.unwrap_or("Remove it.".to_owned()));
        } else if min.or(max).is_none() || min.zip(max).is_some_and(|(min, max)| min > max) {
            document.problem(&field, "needs a min, a max, or a min that is not above its max", "Correct it.");
        }
        terms.least_configs.extend(min.map(|min| (name.clone(), min)));
        terms.most_configs.extend(max.map(|max| (name, max)));
    }
    for (key, value) in &terms.default_quotas {
        if let Some(most) = terms.most_quotas.get(key).filter(|most| value > most) {
            let field = format!("spec.limits.quotas.default.{}", quota::field_of(key));
            document.problem(&field, format!("is above the max of {most}"), "Lower it, or raise the max.");
        }
    }
    terms
}

/// Returns the fields that the terms set, each with its path.
pub fn fields(terms: &Terms) -> BTreeMap<String, Value> {
    let mut fields = BTreeMap::new();
    let lists = [
        ("spec.namespaces", &terms.namespaces),
        ("spec.prefixes", &terms.prefixes),
        (CONNECTOR_ROLES, &terms.connector_roles),
        (CONNECTOR_GROUPS, &terms.connector_groups),
    ];
    fields
        .extend(lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(path, list)| (path.into(), json!(list))));
    fields.extend(terms.partitions.map(|count| ("spec.limits.partitions".to_owned(), count.into())));
    fields.extend(terms.connector_mcus.map(|count| ("spec.limits.connectors.mcus".to_owned(), count.into())));
    for (bound, configs) in [("min", &terms.least_configs), ("max", &terms.most_configs)] {
        fields
            .extend(configs.iter().map(|(name, value)| (format!("spec.limits.configs.{name}.{bound}"), json!(value))));
    }
    for (bound, quotas) in [("default", &terms.default_quotas), ("max", &terms.most_quotas)] {
        let path = |key| format!("spec.limits.quotas.{bound}.{}", quota::field_of(key));
        fields.extend(quotas.iter().map(|(key, value)| (path(key), quota::to_json(*value))));
    }
    fields
}

/// Turns terms back into a spec, for `import`.
pub fn of_terms(terms: &Terms) -> Value {
    let mut configs = json!({});
    for (bound, values) in [("min", &terms.least_configs), ("max", &terms.most_configs)] {
        values.iter().for_each(|(name, value)| configs[name][bound] = json!(value));
    }
    let quotas = json!({"default": quota::as_spec(&terms.default_quotas), "max": quota::as_spec(&terms.most_quotas)});
    let (roles, groups) = (&terms.connector_roles, &terms.connector_groups);
    let connectors = json!({"roleARNs": roles, "securityGroupIDs": groups, "mcus": terms.connector_mcus});
    let limits =
        json!({"partitions": terms.partitions, "configs": configs, "quotas": quotas, "connectors": connectors});
    json!({"namespaces": terms.namespaces, "prefixes": terms.prefixes, "limits": limits})
}

/// Finds a namespace or a prefix that two teams would share. Kafka does not tell a dot from an underscore.
pub(super) fn overlap(own: &Terms, other_name: &str, other: &Terms) -> Option<Conflict> {
    let conflict = |field: &str, reason| {
        let help = format!(
            "Choose another, or take it away from {other_name}. If this is {other_name} under a new metadata.name, write spec.name: {other_name}."
        );
        Conflict { field: field.to_owned(), reason, help }
    };
    if let Some(namespace) = own.namespaces.intersection(&other.namespaces).next() {
        return Some(conflict("spec.namespaces", format!("The namespace {namespace} is in the team {other_name}.")));
    }
    let plain = |prefix: &String| prefix.replace('.', "_");
    let mut pairs = own.prefixes.iter().flat_map(|own| other.prefixes.iter().map(move |other| (own, other)));
    let (own, other) =
        pairs.find(|(own, other)| plain(own).starts_with(&plain(other)) || plain(other).starts_with(&plain(own)))?;
    Some(conflict("spec.prefixes", format!("The prefix {own:?} overlaps {other:?} of the team {other_name}.")))
}
