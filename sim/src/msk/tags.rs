//! Tags, on clusters, VPC connections and replicators.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::arn_in;
use crate::wire::{Answer, Refusal, require};
use crate::world::{Call, Region};

pub type Tags = BTreeMap<String, String>;

pub fn with_added(tags: &Tags, added: &Value) -> Result<Tags, Refusal> {
    let fits = |text: &str, most: usize| {
        text.chars().count() <= most
            && text.chars().all(|c| c.is_alphanumeric() || c.is_whitespace() || "_.:/=+-@".contains(c))
    };
    let mut tags = tags.clone();
    for (key, value) in added.as_object().into_iter().flatten() {
        require(!key.is_empty() && fits(key, 128) && !key.starts_with("aws:"), "tags", "A tag key is not valid.")?;
        require(value.as_str().is_some_and(|value| fits(value, 255)), "tags", "A tag value is not valid.")?;
        tags.insert(key.clone(), value.as_str().unwrap_or_default().to_owned());
    }
    require(tags.len() <= 50, "tags", "A resource can have at most 50 tags.")?;
    Ok(tags)
}

fn tags_of<'a>(region: &'a mut Region, call: &Call) -> Result<&'a mut Tags, Refusal> {
    let arn = arn_in(call.request);
    require(!arn.contains(":configuration/"), "resourceArn", "A configuration cannot be tagged.")?;
    if arn.contains(":vpc-connection/") {
        Ok(&mut region.msk.connection(arn)?.tags)
    } else if arn.contains(":replicator/") {
        Ok(&mut region.msk.replicator(arn)?.tags)
    } else {
        Ok(&mut region.msk.cluster(arn)?.tags)
    }
}

pub fn list(region: &mut Region, call: &mut Call) -> Answer {
    Ok(json!({"tags": tags_of(region, call)?}))
}

pub fn add(region: &mut Region, call: &mut Call) -> Answer {
    let tags = tags_of(region, call)?;
    *tags = with_added(tags, &call.request.json["tags"])?;
    Ok(json!({}))
}

pub fn remove(region: &mut Region, call: &mut Call) -> Answer {
    remove_from(tags_of(region, call)?, call)
}

pub fn remove_from(tags: &mut Tags, call: &Call) -> Answer {
    let keys: Vec<&String> =
        call.request.parameters.iter().filter(|(name, _)| name == "tagKeys").map(|(_, key)| key).collect();
    require(!keys.is_empty(), "tagKeys", "Specify at least one tag key.")?;
    tags.retain(|key, _| !keys.contains(&key));
    Ok(json!({}))
}
