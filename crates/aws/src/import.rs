//! Generates manifests for what exists in a region. Each is parsed again, so that only valid ones are printed.

use std::collections::{BTreeMap, HashSet};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::error::CallError;
use brokerkeeper_core::manifest::Source;
use brokerkeeper_core::ownership::identity::DEFAULT_OWNER;
use brokerkeeper_core::ownership::{self, DELETION_POLICY, OWNER, PROTECTION, RESOURCE, UNTIL_APPROVED};
use brokerkeeper_core::resource::Location;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::client::Aws;
use crate::driver::KINDS;
use crate::kind::{Imported, Importer};

/// Adopting a resource adds four tags: the owner, the resource, the list of managed tag keys, and protection.
const TAGS_OF_AN_ADOPTION: usize = 4;

pub struct Import {
    /// Each manifest comes with the file that it belongs in, as a relative path with no extension.
    pub manifests: Vec<(String, Value)>,
    pub notices: Vec<String>,
}

/// Imports every kind. With an `owner`, other owners' resources are left out.
pub async fn manifests(aws: &Aws, owner: Option<&str>, login: Option<&str>) -> Result<Import, CallError> {
    let (logins, notices, mut all) = (BTreeMap::new(), Vec::new(), Vec::new());
    let mut importer = Importer { aws, owner, since: Instant::now(), login, logins, notices };
    for entry in KINDS {
        let mut found = (entry.import)(&mut importer).await?;
        // Resources that already have a manifest go first, so that they keep its name if names collide.
        found.sort_by_key(|imported| (imported.kind.name, !imported.tags.contains_key(RESOURCE)));
        all.extend(found);
    }
    let (mut import, mut taken) = (Import { manifests: Vec::new(), notices: importer.notices }, HashSet::new());
    for imported in all {
        let name = imported.tags.get(RESOURCE).and_then(|path| path.rsplit('/').next()).unwrap_or(&imported.name);
        let (title, mut remarks) = (format!("{} {name}", imported.kind.name), Vec::new());
        let file = imported.file.clone().unwrap_or("platform".to_owned());
        match manifest(imported, owner, &mut taken, &mut remarks).and_then(|whole| readable(whole, &mut remarks)) {
            Ok(manifest) => import.manifests.push((file, manifest)),
            Err(reason) => remarks = vec![format!("It is left out: {reason}.")],
        }
        import.notices.extend(remarks.into_iter().map(|remark| format!("{title}: {remark}")));
    }
    Ok(import)
}

fn manifest(
    Imported { kind, name, arn, tags, annotations, spec, namespace, .. }: Imported,
    owner: Option<&str>,
    taken: &mut HashSet<String>,
    remarks: &mut Vec<String>,
) -> Result<Value, String> {
    let mut spec = spec?;
    match tags.get(OWNER).filter(|found| *found != owner.unwrap_or(DEFAULT_OWNER)) {
        Some(found) if owner.is_some() => return Err(format!("it belongs to the owner {found:?}")),
        Some(found) => remarks.push(format!("It belongs to the owner {found:?}, so plan it with that --owner.")),
        None => {}
    }
    let own_name = name.to_lowercase();
    let (namespace, name) = tags
        .get(RESOURCE)
        .and_then(|path| path.split_once('/'))
        .unwrap_or((namespace.as_deref().unwrap_or("default"), &own_name));
    let mut names = std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}-{number}")));
    let name = names.find(|name| taken.insert(format!("{}/{namespace}/{name}", kind.name)));
    let is_declarable =
        |key: &str| !["aws:", "services.k8s.aws/", ownership::PREFIX].iter().any(|prefix| key.starts_with(prefix));
    spec["tags"] =
        tags.iter().filter(|(key, _)| is_declarable(key)).map(|(key, value)| (key.clone(), value.clone())).collect();

    // A resource with an owner keeps the guards that it has. Any other is protected from deletion from the start.
    let (is_owned, guard) = (tags.contains_key(OWNER), tags.get(PROTECTION).map(String::as_str));
    let is_protected = !is_owned || guard.is_some_and(|guard| guard != UNTIL_APPROVED);
    let is_full = !is_owned && ownership::free_tags(&tags) < TAGS_OF_AN_ADOPTION;
    remarks.extend(is_full.then(|| "It is read-only, since it has no room for the ownership tags.".to_owned()));
    let location = Location::of(&arn).ok_or("its ARN names no region")?;
    let mut manifest = json!({
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {
            "name": name,
            "namespace": Some(namespace).filter(|namespace| *namespace != "default"),
            "annotations": {
                Annotation::REGION.key: location.region,
                Annotation::ACCOUNT.key: location.account,
                Annotation::ADOPTION_POLICY.key: "adopt",
                Annotation::READ_ONLY.key: is_full.then_some("true"),
                Annotation::DELETION_PROTECTION.key: is_protected.to_string(),
                Annotation::APPROVAL.key: ownership::stored_approval(&tags).value(),
                Annotation::DELETION_POLICY.key: tags.get(DELETION_POLICY),
            },
        },
        "spec": spec,
    });
    for (key, value) in annotations {
        manifest["metadata"]["annotations"][key] = value.into();
    }
    if kind.schema()["properties"]["spec"]["properties"]["tags"].is_null() {
        manifest["spec"]["tags"] = Value::Null;
    }
    drop_empty(&mut manifest);
    Ok(manifest)
}

/// Removes the fields that the manifest reader refuses. A field that is left out stays as it is in AWS.
fn readable(mut manifest: Value, remarks: &mut Vec<String>) -> Result<Value, String> {
    while let Err(problems) = brokerkeeper_kinds::load([Source::decode("import", manifest.to_string().as_bytes())]) {
        let (field, message) =
            problems.0.into_iter().next().map(|problem| (problem.field, problem.message)).unwrap_or_default();
        let field = field.unwrap_or_default();
        // An ACL rule cannot be dropped by itself, and syncing a user without its rules would revoke them all.
        if field.starts_with("spec.acl") || field == "spec.principal" {
            if manifest["spec"]["verbatim"] == true {
                return Err(format!("{field} {message}"));
            }
            manifest["spec"]["verbatim"] = true.into();
            remarks.push(format!("It is taken verbatim, though {field} {message}."));
            continue;
        }
        let path: Vec<&str> = match field.splitn(3, '.').collect::<Vec<_>>()[..] {
            ["spec", map @ ("tags" | "configs"), key] => vec!["spec", map, key],
            _ => field.split('[').take(1).flat_map(|path| path.split('.')).collect(),
        };
        let removed = path.split_last().filter(|_| field.starts_with("spec.")).and_then(|(name, parents)| {
            manifest.pointer_mut(&format!("/{}", parents.join("/")))?.as_object_mut()?.shift_remove(*name)
        });
        removed.ok_or_else(|| format!("{field} {message}"))?;
        remarks.push(format!("{field} is left out, and stays as it is in AWS: it {message}."));
    }
    Ok(manifest)
}

/// Removes null and empty fields. An empty list of SCRAM secrets stays, since it declares that there are none.
fn drop_empty(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.values_mut().for_each(drop_empty);
        let is_empty = |name: &str, field: &Value| {
            *field == json!({}) || (*field == json!([]) && name != "associatedSCRAMSecrets")
        };
        fields.retain(|name, field| !field.is_null() && !is_empty(name, field));
    }
}
