//! S3, with the bucket in the path. A bucket exists from its first object on.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use crate::wire::{Answer, Protocol, Refusal, Request, http_date};
use crate::world::{Call, Region, Route};
use crate::xml;

/// Objects by key, by bucket.
pub type Buckets = BTreeMap<String, BTreeMap<String, Object>>;

/// A bucket keeps no versions.
#[derive(Clone)]
pub struct Object {
    pub content: Arc<[u8]>,
    pub md5: String,
    modified: Timestamp,
}

impl Object {
    pub fn new(content: &[u8], modified: Timestamp) -> Self {
        let md5 = Md5::digest(content).iter().map(|byte| format!("{byte:02x}")).collect();
        Self { content: content.into(), md5, modified }
    }
}

fn bucket_and_key(request: &Request) -> (&str, String) {
    request.segments.split_first().map_or(("", String::new()), |(bucket, key)| (bucket, key.join("/")))
}

pub fn route(request: &Request) -> Option<Route> {
    let (_, key) = bucket_and_key(request);
    let (action, handler): (_, fn(&mut Region, &mut Call) -> Answer) = match (request.method.as_str(), key.is_empty()) {
        ("GET", true) => ("ListObjectsV2", list),
        ("GET", false) => ("GetObject", get),
        ("HEAD", false) => ("HeadObject", head),
        ("PUT", false) => ("PutObject", put),
        ("DELETE", false) => ("DeleteObject", delete),
        _ => return None,
    };
    Some(Route { action: action.to_owned(), resource: key, protocol: Protocol::S3, handler })
}

fn objects<'a>(region: &'a mut Region, call: &Call) -> Result<&'a mut BTreeMap<String, Object>, Refusal> {
    region
        .buckets
        .get_mut(bucket_and_key(call.request).0)
        .ok_or_else(|| Refusal::new(404, "NoSuchBucket", "The specified bucket does not exist"))
}

fn list(region: &mut Region, call: &mut Call) -> Answer {
    let [prefix, token] = ["prefix", "continuation-token"].map(|name| call.request.parameter(name).unwrap_or(""));
    let mut rest = objects(region, call)?.iter().filter(|(key, _)| key.starts_with(prefix) && key.as_str() > token);
    let page: Vec<_> = rest.by_ref().take(1000).collect();
    let next = rest.next().and(page.last()).map(|(key, _)| key);
    let mut fields =
        xml::element("IsTruncated", &next.is_some().into()) + &xml::element("NextContinuationToken", &json!(next));
    for (key, Object { content, md5, .. }) in page {
        fields += &xml::element("Contents", &json!({"Key": key, "Size": content.len(), "ETag": format!("\"{md5}\"")}));
    }
    Ok(format!("<ListBucketResult>{fields}</ListBucketResult>").into())
}

fn object<'a>(region: &'a mut Region, call: &Call) -> Result<&'a Object, Refusal> {
    let found = objects(region, call)?.get(&bucket_and_key(call.request).1);
    let found = found.filter(|_| call.request.parameter("versionId").is_none_or(|id| id == "null"));
    found.ok_or_else(|| Refusal::new(404, "NoSuchKey", "The specified key does not exist."))
}

fn get(region: &mut Region, call: &mut Call) -> Answer {
    Ok(String::from_utf8_lossy(&object(region, call)?.content).into())
}

/// The fields of the answer are the headers of the reply.
fn head(region: &mut Region, call: &mut Call) -> Answer {
    let Object { md5, modified, .. } = object(region, call)?;
    Ok(json!({"etag": format!("\"{md5}\""), "last-modified": http_date(*modified)}))
}

fn put(region: &mut Region, call: &mut Call) -> Answer {
    let (bucket, key) = bucket_and_key(call.request);
    region.buckets.entry(bucket.to_owned()).or_default().insert(key, Object::new(&call.request.body, call.now));
    Ok(Value::Null)
}

fn delete(region: &mut Region, call: &mut Call) -> Answer {
    objects(region, call)?.remove(&bucket_and_key(call.request).1);
    Ok(Value::Null)
}
