//! What every manifest has, whatever its kind.

use super::{Claim, Place, ResourceId, Window};
use crate::key::Key;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adoption {
    No,
    OrCreate,
    /// It must exist already.
    Only,
}

/// Each asks for more than the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approval {
    #[default]
    Automatic,
    /// For a step that disturbs clients, but not for a delete.
    Required,
    /// For every step but a repair or a tag.
    Always,
}

impl Approval {
    /// Reads the value of the annotation, or of the tag that stores it.
    pub fn from_value(value: Option<&str>) -> Self {
        match value {
            Some("required") => Self::Required,
            Some("always") => Self::Always,
            _ => Self::Automatic,
        }
    }

    /// The default is never stored, so it has no value.
    pub fn value(self) -> Option<&'static str> {
        match self {
            Self::Automatic => None,
            Self::Required => Some("required"),
            Self::Always => Some("always"),
        }
    }
}

/// Who may take a resource over.
#[derive(Clone, Debug)]
pub struct NewOwner {
    pub owner: String,
    /// `NAMESPACE/NAME` of their manifest.
    pub path: String,
}

#[derive(Clone, Debug)]
pub struct Header {
    pub id: ResourceId,
    /// Kinds of one family declare the same thing in AWS.
    pub family: &'static str,
    /// File and line.
    pub origin: String,
    /// Changes when the spec or the annotations do.
    pub digest: u64,
    /// What a saved plan knows it by. Unlike the digest, it is the same in every release. `None` with no manifest.
    pub fingerprint: Option<Key>,
    /// The thing in AWS that no other manifest may name, such as `cluster orders`.
    pub claim: Claim,
    pub place: Place,
    /// The only account that it may be in.
    pub account: Option<String>,
    /// What its status says that it is. No part of the digest, since the operator writes it.
    pub status_arn: Option<String>,
    /// Of its custom resource.
    pub uid: Option<String>,
    pub allows_duplicate: bool,
    pub new_owner: Option<Box<NewOwner>>,
    pub adoption: Adoption,
    pub adopts_arn: Option<String>,
    pub adopts_name: Option<String>,
    pub read_only: bool,
    pub retain: bool,
    pub protected: bool,
    pub window: Option<Window>,
    pub paused: bool,
    pub approval: Approval,
    pub approved_plan: String,
    /// With none, it is in wave 0.
    pub wave: Option<i32>,
    /// Of the annotation's text.
    pub retry: Option<Key>,
    pub connection_secret: Option<String>,
    pub notices: Vec<String>,
}

impl Header {
    /// Whether a delete of the manifest leaves the thing in AWS.
    pub fn outlives_its_manifest(&self) -> bool {
        self.retain || self.read_only || self.new_owner.is_some()
    }

    pub fn new(id: ResourceId) -> Self {
        Self {
            claim: Claim::new(&id.kind.to_lowercase(), &id.path()),
            family: id.kind,
            id,
            origin: String::new(),
            digest: 0,
            fingerprint: None,
            place: Place::default(),
            account: None,
            status_arn: None,
            uid: None,
            allows_duplicate: false,
            new_owner: None,
            adoption: Adoption::No,
            adopts_arn: None,
            adopts_name: None,
            read_only: false,
            retain: false,
            protected: false,
            window: None,
            paused: false,
            approval: Approval::Automatic,
            approved_plan: String::new(),
            wave: None,
            retry: None,
            connection_secret: None,
            notices: Vec::new(),
        }
    }

    /// Such a manifest needs no complete spec.
    pub fn never_creates(&self) -> bool {
        self.read_only || self.adoption == Adoption::Only || self.new_owner.is_some()
    }
}

pub fn parse_wave(text: &str) -> Result<i32, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// As the manifest declares it.
    Present,
    Absent,
    /// Absent, because no manifest names it any more.
    Pruned,
}
