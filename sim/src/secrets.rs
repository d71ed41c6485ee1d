//! Secrets Manager.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Item;
use crate::kms::MANAGED_BY_AWS;
use crate::wire::{Answer, Protocol, Refusal, Request, strings};
use crate::world::{Call, Region, Route};

#[derive(Default)]
pub struct Secrets {
    /// By name.
    secrets: BTreeMap<String, Secret>,
}

struct Secret {
    arn: String,
    /// Id and value. The last is current.
    versions: Vec<(String, String)>,
    /// When each version was written.
    written: Vec<jiff::Timestamp>,
    /// The version that each label is on, apart from AWS's own two.
    labels: BTreeMap<String, String>,
    key: Value,
    deleted_at: Option<i64>,
    listed_from: jiff::Timestamp,
    tags: Value,
}

impl Secrets {
    pub fn current_value(&self, arn: &str) -> Option<&str> {
        self.secrets.values().find(|secret| secret.arn == arn)?.versions.last().map(|(_, value)| value.as_str())
    }

    pub fn value_by_name(&self, name: &str) -> Option<&str> {
        self.current_value(&self.secrets.get(name).filter(|secret| secret.deleted_at.is_none())?.arn)
    }

    pub fn current_version(&self, name: &str) -> Option<&str> {
        self.secrets.get(name).filter(|secret| secret.deleted_at.is_none())?.versions.last().map(|(id, _)| id.as_str())
    }

    /// Why MSK cannot take it, if the secret is known here.
    pub fn fault_for_msk(&self, arn: &str, now: jiff::Timestamp) -> Option<&'static str> {
        let is_real = |secret: &&Secret| !secret.versions.iter().any(|(_, value)| value == "assumed");
        let secret = self.secrets.values().filter(is_real).find(|secret| secret.arn == arn)?;
        match secret.key.as_str().filter(|key| !key.contains("alias/aws/") && !key.contains(MANAGED_BY_AWS)) {
            _ if secret.deleted_at.is_some() || secret.listed_from > now => Some("The secret cannot be found."),
            None => Some("The secret is not encrypted with a customer managed key."),
            Some(key) if key.contains("alias/") => Some("The secret must name its key by id or ARN."),
            Some(_) => None,
        }
    }

    pub fn inventory(&self) -> Vec<Item> {
        let item = |(name, secret): (&String, &Secret)| {
            let text = |tag: &Value, key: &str| tag[key].as_str().unwrap_or_default().to_owned();
            let tags = secret.tags.as_array().into_iter().flatten().map(|tag| (text(tag, "Key"), text(tag, "Value")));
            let state = if secret.deleted_at.is_some() { "deleted" } else { "" };
            let details = json!({"name": name, "version": secret.versions.last().map(|(id, _)| id)});
            Item::new("secret", &secret.arn, state, details).tagged(tags.collect())
        };
        self.secrets.iter().map(item).collect()
    }
}

pub fn route(request: &Request) -> Option<Route> {
    let action = request.target.rsplit('.').next()?;
    let handler = match action {
        "CreateSecret" => create,
        "PutSecretValue" => put_value,
        "UpdateSecret" => rekey,
        "GetSecretValue" => get_value,
        "DescribeSecret" => describe,
        "ListSecrets" => list,
        "ListSecretVersionIds" => list_versions,
        "DeleteSecret" => delete,
        "RestoreSecret" => restore,
        "TagResource" | "UntagResource" => retag,
        _ => return None,
    };
    let resource = request.json["SecretId"].as_str().or(request.json["Name"].as_str()).unwrap_or_default().to_owned();
    Some(Route { action: action.to_owned(), resource, protocol: Protocol::Json, handler })
}

fn invalid(message: &str) -> Refusal {
    Refusal::new(400, "InvalidRequestException", message)
}

fn not_found() -> Refusal {
    Refusal::new(400, "ResourceNotFoundException", "Secrets Manager can't find the specified secret.")
}

/// The SDKs make up a token for a caller who gives none. Such a one is replaced, so that runs can be repeated.
fn version_id(call: &mut Call) -> String {
    let (made_up, token) = (call.ids.uuid(), call.request.json["ClientRequestToken"].as_str());
    token.filter(|token| token.len() != made_up.len()).map_or(made_up, str::to_owned)
}

impl Secret {
    fn new(name: &str, value: &str, call: &mut Call) -> Self {
        let arn = if name.starts_with("arn:") {
            name.to_owned()
        } else {
            call.request.place.arn("secretsmanager", &format!("secret:{name}-{}", &call.ids.version()[1..7]))
        };
        let listed_from = crate::world::after(call.now, call.timing.read_lag);
        Self {
            arn,
            versions: vec![(version_id(call), value.to_owned())],
            written: vec![call.now],
            labels: BTreeMap::new(),
            key: call.request.json["KmsKeyId"].clone(),
            deleted_at: None,
            listed_from,
            tags: call.request.json["Tags"].clone(),
        }
    }

    fn description(&self, name: &str, versions_field: &str) -> Value {
        let mut stages: Value = self
            .versions
            .iter()
            .rev()
            .zip(["AWSCURRENT", "AWSPREVIOUS"])
            .map(|((id, _), stage)| (id.clone(), json!([stage])))
            .collect();
        for (label, id) in &self.labels {
            stages[id] = stages[id].as_array().into_iter().flatten().cloned().chain([label.as_str().into()]).collect();
        }
        json!({
            "KmsKeyId": self.key,
            "ARN": self.arn,
            "Name": name,
            versions_field: stages,
            "CreatedDate": self.listed_from.as_second(),
            "DeletedDate": self.deleted_at,
            "Tags": self.tags,
        })
    }

    fn usable(&mut self) -> Result<&mut Self, Refusal> {
        if self.deleted_at.is_some() { Err(invalid("The secret is marked for deletion.")) } else { Ok(self) }
    }
}

fn asked_for<'a>(region: &'a mut Region, call: &mut Call) -> Result<(&'a String, &'a mut Secret), Refusal> {
    let (id, secrets) = (call.request.required_text("SecretId")?, &mut region.secrets.secrets);
    if call.network.assumed.contains(id) && !secrets.contains_key(id) {
        secrets.insert(id.to_owned(), Secret::new(id, "assumed", call));
    }
    secrets.iter_mut().find(|(name, secret)| *name == id || secret.arn == id).ok_or_else(not_found)
}

fn value_in(request: &Request) -> Result<&str, Refusal> {
    Some(request.required_text("SecretString")?)
        .filter(|value| (1..=65_536).contains(&value.len()))
        .ok_or_else(|| Refusal::new(400, "ValidationException", "A secret has 1 to 65536 bytes."))
}

fn create(region: &mut Region, call: &mut Call) -> Answer {
    let (name, value) = (call.request.required_text("Name")?, value_in(call.request)?);
    if name.len() > 512 || !name.chars().all(|c| c.is_ascii_alphanumeric() || "/_+=.@-".contains(c)) {
        return Err(Refusal::new(400, "ValidationException", "Invalid name."));
    }
    match region.secrets.secrets.get(name) {
        Some(secret) if secret.deleted_at.is_some() => {
            Err(invalid("A secret with this name is already scheduled for deletion."))
        }
        Some(_) => Err(Refusal::new(400, "ResourceExistsException", "The secret already exists.")),
        None => Ok(json!({
            "ARN": region.secrets.secrets.entry(name.to_owned()).or_insert(Secret::new(name, value, call)).arn,
            "Name": name,
        })),
    }
}

fn put_value(region: &mut Region, call: &mut Call) -> Answer {
    let (secret, version) = (asked_for(region, call)?.1.usable()?, version_id(call));
    let (value, labels) = (value_in(call.request)?, strings(&call.request.json["VersionStages"]));
    if !(32..=64).contains(&version.len()) || !(labels.is_empty() || labels.contains(&"AWSCURRENT")) {
        return Err(Refusal::new(
            400,
            "ValidationException",
            "A token has 32 to 64 characters, and only a current version is simulated.",
        ));
    }
    match secret.versions.iter().find(|(id, _)| *id == version) {
        Some((_, stored)) if stored != value => {
            return Err(Refusal::new(400, "ResourceExistsException", "This version has another value."));
        }
        Some(_) => {}
        None => {
            secret.versions.push((version.clone(), value.to_owned()));
            secret.written.push(call.now);
            secret.labels.extend(
                labels
                    .into_iter()
                    .filter(|label| *label != "AWSCURRENT")
                    .map(|label| (label.to_owned(), version.clone())),
            );
        }
    }
    Ok(json!({"ARN": secret.arn, "VersionId": version}))
}

fn rekey(region: &mut Region, call: &mut Call) -> Answer {
    let secret = asked_for(region, call)?.1.usable()?;
    secret.key = call.request.required_text("KmsKeyId")?.into();
    Ok(json!({"ARN": secret.arn}))
}

fn retag(region: &mut Region, call: &mut Call) -> Answer {
    let (secret, asked) = (asked_for(region, call)?.1.usable()?, &call.request.json);
    let (added, removed) = (asked["Tags"].as_array().cloned().unwrap_or_default(), strings(&asked["TagKeys"]));
    let stays = |tag: &&Value| {
        !removed.iter().any(|key| tag["Key"] == *key) && !added.iter().any(|new| new["Key"] == tag["Key"])
    };
    secret.tags = secret.tags.as_array().into_iter().flatten().filter(stays).chain(&added).cloned().collect();
    Ok(json!({}))
}

fn get_value(region: &mut Region, call: &mut Call) -> Answer {
    let secret = asked_for(region, call)?.1.usable()?;
    let (version, value) = secret
        .versions
        .iter()
        .rfind(|(id, _)| call.request.json["VersionId"].as_str().is_none_or(|asked| asked == id))
        .ok_or_else(not_found)?;
    Ok(json!({"ARN": secret.arn, "VersionId": version, "SecretString": value}))
}

fn describe(region: &mut Region, call: &mut Call) -> Answer {
    asked_for(region, call).map(|(name, secret)| secret.description(name, "VersionIdsToStages"))
}

/// A version with no label is deprecated, and is left out.
fn list_versions(region: &mut Region, call: &mut Call) -> Answer {
    let (name, secret) = asked_for(region, call)?;
    let stages = &secret.description(name, "Stages")["Stages"];
    let versions = secret.versions.iter().zip(&secret.written).filter(|((id, _), _)| !stages[id].is_null());
    let versions = versions
        .map(|((id, _), at)| json!({"VersionId": id, "VersionStages": stages[id], "CreatedDate": at.as_second()}));
    Ok(json!({"ARN": secret.arn, "Name": name, "Versions": versions.collect::<Vec<_>>()}))
}

fn list(region: &mut Region, call: &mut Call) -> Answer {
    let asked = &call.request.json;
    let (prefix, token) =
        (asked["Filters"][0]["Values"][0].as_str().unwrap_or(""), asked["NextToken"].as_str().unwrap_or(""));
    let is_listed = |secret: &Secret| {
        secret.listed_from <= call.now && (secret.deleted_at.is_none() || asked["IncludePlannedDeletion"] == true)
    };
    let mut rest = region
        .secrets
        .secrets
        .iter()
        .filter(|(name, secret)| name.starts_with(prefix) && name.as_str() > token && is_listed(secret));
    let page: Vec<Value> = rest
        .by_ref()
        .take(asked["MaxResults"].as_u64().unwrap_or(100).min(100) as usize)
        .map(|(name, secret)| secret.description(name, "SecretVersionsToStages"))
        .collect();
    Ok(json!({"NextToken": rest.next().and(page.last()).map(|last| &last["Name"]), "SecretList": page}))
}

fn delete(region: &mut Region, call: &mut Call) -> Answer {
    let (secret, is_forced) = (asked_for(region, call)?.1, call.request.json["ForceDeleteWithoutRecovery"] == true);
    let secret = if is_forced { secret } else { secret.usable()? };
    secret.deleted_at = Some(call.now.as_second());
    let arn = secret.arn.clone();
    if is_forced {
        region.secrets.secrets.retain(|_, secret| secret.arn != arn);
    }
    Ok(json!({"ARN": arn}))
}

fn restore(region: &mut Region, call: &mut Call) -> Answer {
    let secret = asked_for(region, call)?.1;
    secret.deleted_at = None;
    Ok(json!({"ARN": secret.arn}))
}
