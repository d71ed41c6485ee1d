//! Plugins and worker configurations. Neither can change, so each is named by its content and swapped for a new one.

use std::fmt;

use brokerkeeper_core::plan::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum Sort {
    #[display("plugin")]
    Plugin,
    #[display("worker configuration")]
    Worker,
}

pub struct Part {
    pub sort: Sort,
    pub arn: String,
    pub name: String,
    pub state: String,
    pub revision: i64,
    pub created: Option<Timestamp>,
    /// Only a part that brokerkeeper made has a mark.
    pub mark: Option<Mark>,
    /// A plugin was copied from this file.
    pub file: Option<File>,
    pub md5: Option<String>,
}

/// Says whom a part was made for. It is in the description, which unlike tags comes with the listing. This is a stored format.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Mark {
    pub connector: String,
    pub owner: String,
    /// This is `NAMESPACE/NAME` of the manifest.
    pub resource: String,
    /// This is the hash of the annotation `retry` when the part was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<String>,
}

const MARK_PREFIX: &str = "brokerkeeper.dev/part ";

impl Mark {
    pub fn in_description(description: Option<&str>) -> Option<Self> {
        serde_json::from_str(description?.strip_prefix(MARK_PREFIX)?).ok()
    }

    pub fn description(&self) -> String {
        format!("{MARK_PREFIX}{}", serde_json::json!(self))
    }
}

pub fn name_for(connector: &str, content: impl Serialize) -> String {
    format!("{connector:.100}-{}", Key::of((connector, content)))
}

/// Names the revision of a part that a connector runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub arn: String,
    pub number: i64,
}

/// A file in S3.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub bucket: String,
    pub key: String,
    pub version: Option<String>,
}

impl File {
    pub fn parse(url: &str) -> Option<Self> {
        let (bucket, rest) = url.strip_prefix("s3://")?.split_once('/')?;
        let (key, version) = rest.split_once("?versionId=").map_or((rest, None), |(key, id)| (key, Some(id)));
        let is_bucket = (3..=63).contains(&bucket.len())
            && bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c));
        let is_file = !key.is_empty() && !key.ends_with('/') && version != Some("");
        (is_bucket && is_file).then(|| Self {
            bucket: bucket.into(),
            key: key.into(),
            version: version.map(Into::into),
        })
    }

    pub fn is_jar(&self) -> bool {
        self.key.to_lowercase().ends_with(".jar")
    }
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)?;
        self.version.iter().try_for_each(|id| write!(f, "?versionId={id}"))
    }
}

/// What S3 says of a file.
pub struct Object {
    /// The ETag is the MD5 of the content, unless the file was uploaded in parts or is encrypted with KMS.
    pub etag: String,
    pub version: Option<String>,
    pub modified: Option<Timestamp>,
}

impl Part {
    pub fn is_for(&self, connector: &str) -> bool {
        self.mark.as_ref().is_some_and(|mark| mark.connector == connector)
    }

    pub fn revision(&self) -> Revision {
        Revision { arn: self.arn.clone(), number: self.revision }
    }

    pub fn is_from(&self, file: &File) -> bool {
        self.file.as_ref().is_some_and(|own| {
            (&own.bucket, &own.key) == (&file.bucket, &file.key)
                && (file.version.is_none() || own.version == file.version)
        })
    }

    /// Returns whether a plugin has the content that the file has now. One of ours tells by its name.
    pub fn has(&self, file: &File, object: &Object, connector: &str) -> bool {
        let is_untouched = match self.file.as_ref().and_then(|own| own.version.as_ref()) {
            Some(version) => object.version.as_ref() == Some(version),
            None => object.modified.zip(self.created).is_some_and(|(modified, copied)| modified < copied),
        };
        self.name == name_for(connector, &object.etag)
            || self.md5.as_ref() == Some(&object.etag)
            || (self.mark.is_none() && self.is_from(file) && is_untouched)
    }
}
