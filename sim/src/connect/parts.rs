//! Custom plugins and worker configurations. Neither can be changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Connect, conflict, rules};
use crate::Item;
use crate::msk::{Tags, Work, arn_in, page, with_added};
use crate::wire::{Answer, Refusal, merge, require};
use crate::world::{Call, Region, after};

/// The default quota of each sort.
const MOST: usize = 100;

struct Sort {
    /// As it is in an ARN.
    name: &'static str,
    /// As it starts the fields of a reply.
    field: &'static str,
}

const PLUGIN: Sort = Sort { name: "custom-plugin", field: "customPlugin" };
const WORKER: Sort = Sort { name: "worker-configuration", field: "workerConfiguration" };

pub struct Part {
    sort: Sort,
    /// The fields of a listing, apart from the state.
    summary: Value,
    pub state: &'static str,
    failure: Option<String>,
    work: Option<Work>,
    listed_from: Timestamp,
    pub tags: Tags,
    /// This is a plugin's copy of its file, or a worker configuration's properties.
    pub content: Arc<[u8]>,
}

impl Part {
    /// False when the part is gone.
    pub fn settle(&mut self, now: Timestamp) -> bool {
        match (self.work.take_if(|work| work.ends <= now), self.state) {
            (Some(_), "DELETING") => return false,
            (Some(Work { failure: None, .. }), _) => self.state = "ACTIVE",
            (Some(Work { failure, .. }), _) => (self.state, self.failure) = ("CREATE_FAILED", failure),
            (None, _) => {}
        }
        true
    }

    pub fn item(&self, arn: &str) -> Item {
        Item::new(self.sort.name, arn, self.state, self.summary.clone()).tagged(self.tags.clone())
    }

    pub fn is_jar(&self) -> bool {
        self.summary["latestRevision"]["contentType"] == "JAR"
    }

    pub fn properties(&self) -> BTreeMap<String, String> {
        java_properties::read(&*self.content).into_iter().flatten().collect()
    }

    fn listing(&self) -> Value {
        let mut listing = self.summary.clone();
        listing[format!("{}State", self.sort.field)] = self.state.into();
        listing
    }
}

impl Connect {
    pub(super) fn part(&mut self, arn: &str) -> Result<&mut Part, Refusal> {
        self.parts.get_mut(arn).ok_or_else(|| Refusal::not_found("The resource does not exist."))
    }

    fn add(
        &mut self,
        sort: Sort,
        mut revision: Value,
        content: Arc<[u8]>,
        work: Option<Work>,
        call: &mut Call,
    ) -> Answer {
        let (name, asked) = (call.request.required_text("name")?, &call.request.json);
        rules::check_name(name, &asked["description"])?;
        let others = Vec::from_iter(self.parts.values().filter(|other| other.sort.name == sort.name));
        if others.iter().any(|other| other.summary["name"] == name) {
            return Err(conflict("A resource with this name exists."));
        }
        require(others.len() < MOST, "name", "The quota of this resource is used up.")?;
        let arn = call.request.place.arn("kafkaconnect", &format!("{}/{name}/{}-2", sort.name, call.ids.uuid()));
        merge(&mut revision, &json!({"revision": 1, "creationTime": call.now, "description": asked["description"]}));
        let summary = json!({
            format!("{}Arn", sort.field): arn,
            "name": name,
            "description": asked["description"],
            "creationTime": call.now,
            "latestRevision": revision,
        });
        let part = Part {
            sort,
            summary,
            state: if work.is_some() { "CREATING" } else { "ACTIVE" },
            failure: None,
            work,
            listed_from: after(call.now, call.timing.read_lag),
            tags: with_added(&Tags::new(), &asked["tags"])?,
            content,
        };
        let mut reply = self.parts.entry(arn).or_insert(part).listing();
        reply["revision"] = 1.into();
        Ok(reply)
    }

    fn list_parts(&self, sort: Sort, call: &Call) -> Answer {
        let prefix = call.request.parameter("namePrefix").unwrap_or_default();
        let listed = self.parts.iter().filter(|(_, part)| {
            let has_prefix = part.summary["name"].as_str().is_some_and(|name| name.starts_with(prefix));
            part.sort.name == sort.name && part.listed_from <= call.now && has_prefix
        });
        page(call.request, &format!("{}s", sort.field), listed.map(|(arn, part)| (arn.clone(), part)), Part::listing)
    }
}

pub fn create_plugin(region: &mut Region, call: &mut Call) -> Answer {
    let (content_type, location) = (call.request.required_text("contentType")?, &call.request.json["location"]);
    require(["JAR", "ZIP"].contains(&content_type), "contentType", "Use JAR or ZIP.")?;
    let [bucket, key] =
        ["bucketArn", "fileKey"].map(|field| location["s3Location"][field].as_str().unwrap_or_default());
    let object = bucket.strip_prefix("arn:aws:s3:::").and_then(|bucket| region.buckets.get(bucket)?.get(key)).cloned();
    let object = object.ok_or_else(|| Refusal::invalid("location", "The S3 object does not exist."))?;
    let file = json!({"fileMd5": object.md5, "fileSize": object.content.len()});
    let revision = json!({"contentType": content_type, "location": location, "fileDescription": file});
    let mut work = Work::started_by(call);
    if !object.content.starts_with(b"PK") {
        work.failure = Some(format!("The file is not a {content_type} archive."));
    }
    region.connect.add(PLUGIN, revision, object.content, Some(work), call)
}

pub fn create_worker(region: &mut Region, call: &mut Call) -> Answer {
    let content = BASE64_STANDARD.decode(call.request.required_text("propertiesFileContent")?);
    let content = content.map_err(|_| Refusal::invalid("propertiesFileContent", "It must be encoded in base64."))?;
    rules::check_worker_properties(&java_properties::read(&*content).unwrap_or_default())?;
    region.connect.add(WORKER, json!({}), content.into(), None, call)
}

pub fn list_plugins(region: &mut Region, call: &mut Call) -> Answer {
    region.connect.list_parts(PLUGIN, call)
}

pub fn list_workers(region: &mut Region, call: &mut Call) -> Answer {
    region.connect.list_parts(WORKER, call)
}

pub fn describe(region: &mut Region, call: &mut Call) -> Answer {
    let part = region.connect.part(arn_in(call.request))?;
    let mut description = part.listing();
    if part.sort.name == WORKER.name {
        description["latestRevision"]["propertiesFileContent"] = BASE64_STANDARD.encode(&part.content).into();
    }
    description["stateDescription"] =
        json!(part.failure.as_ref().map(|said| json!({"code": "InvalidInput", "message": said})));
    Ok(description)
}

pub fn delete(region: &mut Region, call: &mut Call) -> Answer {
    let arn = arn_in(call.request);
    let is_used = region.connect.connectors.values().any(|connector| connector.uses(arn));
    let part = region.connect.part(arn)?;
    require(!is_used, "arn", "It is in use by a connector.")?;
    require(part.work.is_none(), "arn", "It is being created or deleted.")?;
    (part.state, part.work) = ("DELETING", Some(Work::started_by(call)));
    Ok(part.listing())
}
