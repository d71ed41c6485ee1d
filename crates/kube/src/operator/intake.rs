//! From a custom resource to a manifest: references resolved, ACK's clusters adopted, roles checked.

use std::any::Any;
use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{Kind, Problems, Source, references_in};
use brokerkeeper_core::resource::{Home, Resource, ResourceId, is_kubernetes_name, parse_role};
use brokerkeeper_kinds::mqtt::kubernetes::{KubernetesBroker, secret_text};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};

use super::Settings;
use crate::client::Kube;

pub const ACK_FINALIZER_PREFIX: &str = "finalizers.kafka.services.k8s.aws/";

/// A grant lets the resources of one namespace, or of all, name a role.
#[derive(Clone)]
pub struct RoleGrant {
    namespace: Option<String>,
    arn: String,
}

impl RoleGrant {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (namespace, arn) = text
            .split_once("=arn:")
            .map_or((None, text.to_owned()), |(namespace, rest)| (Some(namespace.to_owned()), format!("arn:{rest}")));
        Ok(Self { namespace, arn: parse_role(&arn)? })
    }

    fn applies_in(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    pub(super) fn for_account(&self, account: &str, namespace: &str) -> Option<&str> {
        (self.applies_in(namespace) && self.arn.split(':').nth(4) == Some(account)).then_some(&self.arn)
    }
}

#[derive(Clone, PartialEq)]
pub enum Fault {
    /// The manifest has to change.
    Invalid(String),
    /// Something that the manifest refers to is not ready.
    Pending(String),
}

/// Each row has a reference field, the field that it fills, and the ACK service, plural and status path to read.
#[rustfmt::skip]
const REFERENCES: [(&str, &str, &str, &str, &str); 4] = [
    ("clientSubnetRefs", "clientSubnets", "ec2", "subnets", "/status/subnetID"),
    ("securityGroupRefs", "securityGroups", "ec2", "securitygroups", "/status/id"),
    ("vpcRef", "vpcID", "ec2", "vpcs", "/status/vpcID"),
    ("associatedSCRAMSecretRefs", "associatedSCRAMSecrets", "secretsmanager", "secrets", "/status/ackResourceMetadata/arn"),
];
const REFERRERS: [&str; 3] = ["/spec", "/spec/brokerNodeGroupInfo", "/spec/provisioned/brokerNodeGroupInfo"];

pub fn has_references(manifest: &Value) -> bool {
    REFERRERS
        .iter()
        .filter_map(|path| manifest.pointer(path))
        .any(|parent| REFERENCES.iter().any(|(field, ..)| !parent[field].is_null()))
}

/// Returns the parts of the object that make up its manifest.
pub fn manifest_of(kind: &Kind, id: &ResourceId, object: &DynamicObject) -> Value {
    let mut annotations = object.annotations().clone();
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    let was_acks = object.finalizers().iter().any(|name| name.starts_with(ACK_FINALIZER_PREFIX));
    let arn = object.data["status"]["ackResourceMetadata"]["arn"].as_str();
    if let Some(arn) = arn.filter(|_| was_acks) {
        annotations.entry(Annotation::ADOPTION_POLICY.key.into()).or_insert("adopt-or-create".into());
        annotations.insert(Annotation::ADOPTION_FIELDS.key.into(), json!({"arn": arn}).to_string());
    }
    json!({
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": id.name, "namespace": id.namespace, "uid": object.uid(), "annotations": annotations},
        "spec": object.data["spec"],
        "status": {"ackResourceMetadata": {"arn": arn}},
    })
}

/// Reads a manifest into a resource. A delete skips the references, since what they name may be gone already.
pub async fn read(
    kube: &Kube,
    kind: &Kind,
    id: &ResourceId,
    mut manifest: Value,
    is_deleting: bool,
    settings: &Settings,
) -> Result<Arc<dyn Resource>, Fault> {
    if !is_deleting {
        check_references(kind, id, &manifest)?;
        resolve(kube, id, &mut manifest).await?;
    }
    let invalid = |problems: Problems| {
        let sentences = problems.0.iter().take(10).map(|problem| {
            format!("{}: {}. {}", problem.field.as_deref().unwrap_or("spec"), problem.message, problem.help)
        });
        Fault::Invalid(sentences.collect::<Vec<_>>().join(" "))
    };
    let loaded =
        brokerkeeper_kinds::load([Source::decode(&id.path(), manifest.to_string().as_bytes())]).map_err(invalid)?;
    let mut resource =
        loaded.resources.into_iter().next().ok_or_else(|| Fault::Invalid("It is not a manifest.".to_owned()))?;
    if !is_deleting {
        check_may_launch(kind, &*resource, settings)?;
        supply_secret(kube, &mut resource).await?;
    }
    let is_granted =
        |arn: &String| settings.roles.iter().any(|grant| grant.arn == *arn && grant.applies_in(&id.namespace));
    match &resource.header().place.role {
        Some(arn) if !is_granted(arn) => Err(Fault::Invalid(format!(
            "{}: The operator does not allow {arn} in this namespace. Its --allow-role does that.",
            Annotation::ROLE.field()
        ))),
        _ => Ok(resource),
    }
}

/// Refuses a tenant's broker on EC2. One that has been launched already is still looked after.
fn check_may_launch(kind: &Kind, resource: &dyn Resource, settings: &Settings) -> Result<(), Fault> {
    let header = resource.header();
    let is_tenant = settings.platform.as_ref().is_some_and(|platform| !platform.contains(&header.id.namespace));
    let is_on_ec2 = matches!(kind.home, Home::OwnMachines { .. }) && !(resource as &dyn Any).is::<KubernetesBroker>();
    match is_tenant && is_on_ec2 && header.status_arn.is_none() {
        true => Err(Fault::Invalid(
            "spec.ec2: The operator launches no instance for this namespace. Write kubernetes in its place, or ask for the namespace to be among the operator's --platform-namespaces.".to_owned(),
        )),
        false => Ok(()),
    }
}

async fn supply_secret(kube: &Kube, resource: &mut Arc<dyn Resource>) -> Result<(), Fault> {
    let Some((name, key)) = resource.secret_key() else { return Ok(()) };
    let pending = |what: String| Fault::Pending(format!("secretKeyRef: {what}"));
    let secret = kube.typed::<Secret>(&resource.header().id.namespace).get(name).await;
    let secret = secret.map_err(|error| pending(error.to_string()))?.unwrap_or_default();
    let value = secret_text(&secret, key).map(|text| text.trim_end_matches(['\r', '\n']).to_owned());
    let value = value.filter(|text| !text.is_empty());
    let value =
        value.ok_or_else(|| pending(format!("Waiting for the Secret {name} to have text under the key {key}.")))?;
    Arc::get_mut(resource)
        .into_iter()
        .for_each(|resource| resource.supply(value.clone(), &secret.uid().unwrap_or_default()));
    Ok(())
}

/// Refuses a reference to another namespace, whose resources the author of this one may have no right to. A kind
/// that has teams may name one, since its planner asks whether a team admits it.
fn check_references(kind: &Kind, id: &ResourceId, manifest: &Value) -> Result<(), Fault> {
    let references = references_in("spec", &manifest["spec"], &kind.schema()["properties"]["spec"]);
    let mut checked = references.iter().filter(|_| !kind.home.has_teams());
    checked.try_for_each(|(field, reference)| name_in(id, field, reference).map(drop))
}

async fn resolve(kube: &Kube, id: &ResourceId, manifest: &mut Value) -> Result<(), Fault> {
    for path in REFERRERS {
        let Some(parent) = manifest.pointer_mut(path).and_then(Value::as_object_mut) else { continue };
        for (field, target, service, plural, pointer) in REFERENCES {
            let Some(references) = parent.remove(field).filter(|references| *references != json!([])) else { continue };
            // The kind can stay empty, since only the plural goes into the URL path.
            let kind = GroupVersionKind::gvk(&format!("{service}.services.k8s.aws"), "v1alpha1", "");
            let objects = kube.dynamic(&id.namespace, &ApiResource::from_gvk_with_plural(&kind, plural));
            let mut values = Vec::new();
            for reference in references.as_array().map_or(std::slice::from_ref(&references), Vec::as_slice) {
                let name = name_in(id, field, reference)?;
                let object = objects.get(name).await.map_err(|error| Fault::Pending(format!("{field}: {error}")))?;
                let value = object.and_then(|object| object.data.pointer(pointer).cloned());
                values.push(value.ok_or_else(|| {
                    Fault::Pending(format!("{field}: Waiting for {plural}/{name} to exist and have its id."))
                })?);
            }
            parent.insert(target.to_owned(), if references.is_array() { values.into() } else { values.remove(0) });
        }
    }
    Ok(())
}

fn name_in<'a>(id: &ResourceId, field: &str, reference: &'a Value) -> Result<&'a str, Fault> {
    let from = &reference["from"];
    if from["namespace"].as_str().is_some_and(|namespace| !namespace.is_empty() && namespace != id.namespace) {
        return Err(Fault::Invalid(format!(
            "{field}: It names another namespace, which is not allowed. Write the id or ARN instead."
        )));
    }
    from["name"]
        .as_str()
        .filter(|name| is_kubernetes_name(name))
        .ok_or_else(|| Fault::Invalid(format!("{field}: from.name is not the name of a resource.")))
}

#[cfg(test)]
mod tests {
    use brokerkeeper_kinds::KINDS;

    use super::*;

    fn id_in(namespace: &str) -> ResourceId {
        ResourceId { kind: "Any", namespace: namespace.into(), name: "one".into() }
    }

    #[test]
    fn no_reference_that_a_team_cannot_admit_leaves_its_namespace() {
        let to = json!({"from": {"name": "orders", "namespace": "platform"}});
        let specs = [
            ("Replicator", json!({"source": {"clusterRef": to}})),
            ("VPCConnection", json!({"targetClusterRef": to})),
            ("Cluster", json!({"brokerNodeGroupInfo": {"clientSubnetRefs": [to]}})),
        ];
        for (name, spec) in specs {
            let (kind, manifest) = (KINDS.iter().find(|kind| kind.name == name).unwrap(), json!({"spec": spec}));
            assert!(check_references(kind, &id_in("platform"), &manifest).is_ok(), "{name}");
            assert!(matches!(check_references(kind, &id_in("shop"), &manifest), Err(Fault::Invalid(_))), "{name}");
        }
    }

    #[test]
    fn only_a_resource_with_acks_finalizer_adopts_the_arn_in_its_status() {
        let adoption = |finalizer: &str| {
            let object =
                json!({"metadata": {"finalizers": [finalizer]}, "status": {"ackResourceMetadata": {"arn": "arn:a"}}});
            let manifest = manifest_of(KINDS[0], &id_in("shop"), &serde_json::from_value(object).unwrap());
            manifest["metadata"]["annotations"][Annotation::ADOPTION_FIELDS.key].clone()
        };
        assert_eq!(adoption(&format!("{ACK_FINALIZER_PREFIX}Cluster")), r#"{"arn":"arn:a"}"#);
        assert_eq!(adoption("example.com/other"), Value::Null);
    }

    #[test]
    fn a_role_is_granted_in_its_namespace_and_for_its_account() {
        let grant = RoleGrant::parse("shop=arn:aws:iam::111122223333:role/a").unwrap();
        assert!(grant.for_account("111122223333", "shop").is_some());
        assert!(grant.for_account("111122223333", "other").is_none() && grant.for_account("1", "shop").is_none());
    }
}
