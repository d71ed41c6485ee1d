//! The Parameter Store of Systems Manager, in its standard tier.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::ec2::{LATEST_IMAGE_PREFIX, latest_image};
use crate::wire::{Answer, Protocol, Refusal, Request, strings};
use crate::world::{Call, Region, Route};

const MOST_BYTES: usize = 4096;
const MOST_PARAMETERS: usize = 10_000;
/// In one page, and in one delete.
const AT_ONCE: usize = 10;

/// By name.
#[derive(Default)]
pub struct Parameters(BTreeMap<String, Parameter>);

struct Parameter {
    /// From version 1.
    values: Vec<String>,
}

pub fn route(request: &Request) -> Option<Route> {
    let action = request.target.rsplit('.').next()?;
    let handler = match action {
        "GetParameter" => get,
        "GetParametersByPath" => list,
        "PutParameter" => put,
        "DeleteParameters" => delete,
        _ => return None,
    };
    let resource = request.json["Name"].as_str().or(request.json["Path"].as_str()).unwrap_or_default().to_owned();
    Some(Route { action: action.to_owned(), resource, protocol: Protocol::Json, handler })
}

fn require(holds: bool, code: &'static str, message: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::new(400, code, message)) }
}

fn get(region: &mut Region, call: &mut Call) -> Answer {
    let asked = call.request.required_text("Name")?;
    let (name, version) =
        asked.split_once(':').map_or((asked, None), |(name, version)| (name, version.parse::<usize>().ok()));
    if let Some(secret) = name.strip_prefix("/aws/reference/secretsmanager/") {
        require(call.request.json["WithDecryption"] == true, "ValidationException", "WithDecryption must be true.")?;
        let value = region.secrets.value_by_name(secret);
        let value = value.ok_or_else(|| Refusal::new(400, "ParameterNotFound", "The secret does not exist."))?;
        return Ok(json!({"Parameter": {"Name": secret, "Type": "SecureString", "Value": value, "Version": 0}}));
    }
    let implied = name
        .strip_prefix(LATEST_IMAGE_PREFIX)
        .map(latest_image)
        .or_else(|| call.network.assumed.contains(name).then(|| "assumed".to_owned()));
    let values =
        region.parameters.0.get(name).map_or_else(|| implied.into_iter().collect(), |found| found.values.clone());
    let version = version.unwrap_or(values.len());
    let value = version
        .checked_sub(1)
        .and_then(|index| values.get(index))
        .ok_or_else(|| Refusal::new(400, "ParameterNotFound", "The parameter does not exist."))?;
    Ok(json!({"Parameter": {"Name": name, "Value": value, "Version": version}}))
}

fn list(region: &mut Region, call: &mut Call) -> Answer {
    let (asked, path) = (&call.request.json, format!("{}/", call.request.required_text("Path")?.trim_end_matches('/')));
    let most = asked["MaxResults"].as_u64().map_or(AT_ONCE, |most| most as usize);
    require(
        (1..=AT_ONCE).contains(&most) && path.starts_with('/'),
        "ValidationException",
        "MaxResults is 1 to 10, and a path starts with /.",
    )?;
    let is_listed = |(name, _): &(&String, &Parameter)| {
        let is_below = name.strip_prefix(&path).is_some_and(|rest| asked["Recursive"] == true || !rest.contains('/'));
        is_below && Some(name.as_str()) > asked["NextToken"].as_str()
    };
    let mut rest = region.parameters.0.iter().filter(is_listed);
    let shown = |(name, found): (&String, &Parameter)| json!({"Name": name, "Value": found.values.last(), "Version": found.values.len()});
    let page: Vec<Value> = rest.by_ref().take(most).map(shown).collect();
    Ok(json!({"NextToken": rest.next().and(page.last()).map(|last| &last["Name"]), "Parameters": page}))
}

/// Also takes AWS's public names, so that a test can publish a newer image.
fn put(region: &mut Region, call: &mut Call) -> Answer {
    let (all, name, value) =
        (&mut region.parameters.0, call.request.required_text("Name")?, call.request.required_text("Value")?);
    let is_name =
        name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c)) && name.matches('/').count() <= 15;
    require(is_name, "ValidationException", "A name has letters, digits and _.-/, and up to 15 levels.")?;
    require(
        value.len() <= MOST_BYTES && !value.contains("{{"),
        "ValidationException",
        "A standard parameter holds up to 4 KB, and no {{}}.",
    )?;
    require(
        !all.contains_key(name) || call.request.json["Overwrite"] == true,
        "ParameterAlreadyExists",
        "The parameter already exists.",
    )?;
    require(
        all.contains_key(name) || all.len() < MOST_PARAMETERS,
        "ParameterLimitExceeded",
        "There are too many standard parameters.",
    )?;
    let values = &mut all.entry(name.to_owned()).or_insert(Parameter { values: Vec::new() }).values;
    values.push(value.to_owned());
    Ok(json!({"Version": values.len()}))
}

fn delete(region: &mut Region, call: &mut Call) -> Answer {
    let names = strings(&call.request.json["Names"]);
    require((1..=AT_ONCE).contains(&names.len()), "ValidationException", "Names has 1 to 10 items.")?;
    let (deleted, invalid): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| region.parameters.0.remove(*name).is_some());
    Ok(json!({"DeletedParameters": deleted, "InvalidParameters": invalid}))
}
