//! The annotations that a resource gets from its status and its Namespace, in ACK's order. No I/O.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::resource::{Home, Location, ResourceId};
use serde_json::Value;

use super::Settings;
use super::intake::Fault;
use super::namespaces::Namespace;

const DEFAULT_REGION: &str = "services.k8s.aws/default-region";
const DELETION_POLICY: &str = "kafka.services.k8s.aws/deletion-policy";
const TEAM: &str = "services.k8s.aws/team-id";
const ENDPOINT: &str = "services.k8s.aws/endpoint-url";

pub fn inherit(
    manifest: &mut Value,
    id: &ResourceId,
    home: Home,
    namespace: &Namespace,
    settings: &Settings,
) -> Result<(), Fault> {
    // What is inside a cluster has to be where the cluster is.
    let is_of_msk = !matches!(home, Home::OwnMachines { .. });
    let of_namespace =
        |key: &str| namespace.annotations.get(key).filter(|value| is_of_msk && !value.is_empty()).cloned();
    let in_status = manifest["status"]["ackResourceMetadata"]["arn"].as_str().and_then(Location::of);
    let annotations = &mut manifest["metadata"]["annotations"];

    let in_status = in_status.filter(|_| annotations[Annotation::ALLOW_DUPLICATE.key] != "true");
    let region = in_status.map(|known| known.region).or_else(|| of_namespace(DEFAULT_REGION));
    let inherited = [
        // The default region stays unwritten, so that the place agrees with resources that have no status yet.
        (Annotation::REGION.key, region.filter(|region| *region != settings.default_region)),
        (Annotation::ACCOUNT.key, of_namespace(Annotation::ACCOUNT.key)),
        // A topic holds data, so only its own manifest may set its deletion policy.
        (
            Annotation::DELETION_POLICY.key,
            of_namespace(DELETION_POLICY).filter(|_| home != Home::InsideCluster { holds_data: true }),
        ),
        // The endpoint has no effect here, and is inherited so that the manifest reader gives a notice.
        (ENDPOINT, of_namespace(ENDPOINT)),
    ];
    for (key, value) in inherited {
        if let Some(value) = value.filter(|_| annotations[key].is_null()) {
            annotations[key] = value.into();
        }
    }

    // ACK looks up the account's role in a ConfigMap. We use the allowed role of that account, if there is just one.
    let account = annotations[Annotation::ACCOUNT.key].as_str();
    let roles = settings.roles.iter().filter_map(|grant| grant.for_account(account?, &id.namespace));
    if let ([role], true) = (&roles.collect::<Vec<_>>()[..], annotations[Annotation::ROLE.key].is_null()) {
        annotations[Annotation::ROLE.key] = (*role).into();
    }

    let lacks = |annotation: Annotation| annotations[annotation.key].is_null();
    if of_namespace(TEAM).is_some() && lacks(Annotation::ROLE) && lacks(Annotation::ACCOUNT) {
        return Err(Fault::Invalid(format!(
            "The Namespace has {TEAM}, which brokerkeeper cannot look up. Give it {} too, and allow that account's role.",
            Annotation::ACCOUNT.key
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Gives the region and the deletion policy that the manifest ends up with.
    fn inherited(home: Home, mut manifest: Value) -> [Value; 2] {
        let annotations = [(DEFAULT_REGION, "eu-west-1"), (DELETION_POLICY, "delete")];
        let annotations = annotations.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let settings = Settings {
            namespaces: Vec::new(),
            selector: None,
            roles: Vec::new(),
            platform: None,
            lease_name: String::new(),
            lease_namespace: None,
            lease_duration: Default::default(),
            idle_interval: Default::default(),
            default_region: "us-east-1".into(),
            dry_run: false,
        };
        let (id, namespace) =
            (ResourceId::from_path("Any", "shop/one"), Namespace { annotations, is_terminating: false });
        assert!(inherit(&mut manifest, &id, home, &namespace, &settings).is_ok());
        [Annotation::REGION, Annotation::DELETION_POLICY]
            .map(|one| manifest["metadata"]["annotations"][one.key].clone())
    }

    #[test]
    fn a_namespace_never_has_a_topic_deleted_and_never_moves_a_broker() {
        assert_eq!(inherited(Home::Region, json!({})), ["eu-west-1", "delete"]);
        assert_eq!(inherited(Home::InsideCluster { holds_data: true }, json!({})), [json!("eu-west-1"), Value::Null]);
        assert_eq!(inherited(Home::OwnMachines { replicas_path: "" }, json!({})), [Value::Null, Value::Null]);
    }

    #[test]
    fn a_resources_own_annotation_and_its_status_count_over_its_namespace() {
        let manifest = json!({
            "metadata": {"annotations": {Annotation::DELETION_POLICY.key: "retain"}},
            "status": {"ackResourceMetadata": {"arn": "arn:aws:kafka:us-west-2:123456789012:cluster/a/1"}},
        });
        assert_eq!(inherited(Home::Region, manifest), ["us-west-2", "retain"]);
    }
}
