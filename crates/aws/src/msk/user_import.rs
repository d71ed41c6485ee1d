//! Describes a cluster's users for `import`, each with its ACLs and its quotas.

use std::collections::BTreeSet;

use brokerkeeper_core::error::CallError;
use brokerkeeper_kinds::msk::broker_access::BrokerAccess;
use brokerkeeper_kinds::msk::cluster::Observed as Cluster;
use brokerkeeper_kinds::msk::contents::record::Subject;
use brokerkeeper_kinds::msk::quota;
use brokerkeeper_kinds::msk::secret_names::{CURRENT, SECOND, without_suffix};
use brokerkeeper_kinds::msk::user::acl::PLACEHOLDER;
use brokerkeeper_kinds::msk::user::{KIND, is_copied, names_in, rules};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{acls, quotas, record, user_secrets};
use crate::client::Aws;
use crate::kind::Imported;

/// No secret stores a user's `overlap`, so an imported one gets this.
const OVERLAP: &str = "24h";

/// A secret that we did not make does not name its user, who is imported as a principal.
pub async fn import(
    aws: &Aws,
    cluster: &Cluster,
    login: Option<String>,
    since: Instant,
) -> Result<Vec<Imported>, CallError> {
    let Some(settings) = cluster.settings() else { return Ok(Vec::new()) };
    let (access, uses_acls) = (BrokerAccess::to(cluster, login.as_ref()), settings.authentication.uses_acls());
    let rights = match acls::read(aws, &access, since).await {
        // Where ACLs bind no login, a cluster that cannot be reached has no users worth a notice.
        Err(_) if !uses_acls => return Ok(Vec::new()),
        read => read?,
    };
    let left_out = |name: &str, reason: String| Imported {
        spec: Err(reason),
        ..Imported::inside(&KIND, cluster, name, Value::Null)
    };
    let (mut users, record) = (Vec::new(), record::read(aws, &cluster.arn, since).await?);
    let quotas = quotas::read(aws, &access, since).await.unwrap_or_else(|error| {
        users.push(left_out("quotas", format!("no quota can be read, and all stay as they are ({error})")));
        Default::default()
    });
    users.extend(quotas.others.iter().map(|entity| {
        left_out(entity, format!("only a user's quota can be declared, so that of {entity} stays as it is"))
    }));
    let imported = |name: &str, principal: &String, mut spec: Value| {
        let rules = rights.acls.get(principal).map_or(Some(Vec::new()), rules::as_rules);
        let Some(rules) = rules else { return left_out(name, "it has an ACL that no rule can say".to_owned()) };
        (spec["clusterARN"], spec["acl"]) = (cluster.arn.as_str().into(), rules.into());
        spec["quotas"] = quotas.users.get(principal).map(quota::as_spec).into();
        Imported::inside(&KIND, cluster, name, spec).logging_in(login.as_ref())
    };
    let mut principals: BTreeSet<_> =
        rights.acls.keys().chain(quotas.users.keys()).filter(|name| *name != PLACEHOLDER).cloned().collect();
    let listed = if uses_acls { user_secrets::list(aws, since).await? } else { Default::default() };
    for secret in listed.values() {
        let Some((_, name)) = names_in(&secret.name).filter(|(of, _)| *of == cluster.name) else { continue };
        let (principal, part) = (format!("User:{name}"), |suffix| listed.get(&format!("{}{suffix}", secret.name)));
        principals.remove(&principal);
        if without_suffix(name) != name {
            continue;
        }
        let scram = json!({"kmsKeyID": secret.key, "overlap": part(CURRENT).map(|_| OVERLAP)});
        let user = imported(name, &principal, json!({"name": name, "scram": scram}));
        users.push(match is_copied(secret) || part(SECOND).is_some_and(is_copied) {
            true => left_out(name, "only its manifest says where its password is from".to_owned()),
            false => Imported { tags: secret.tags.clone(), ..user },
        });
    }
    users.extend(principals.iter().map(|principal| {
        let user = imported(principal.trim_start_matches("User:"), principal, json!({"principal": principal}));
        user.on_record(record.get(&Subject::Principal(principal.clone())))
    }));
    Ok(users)
}
