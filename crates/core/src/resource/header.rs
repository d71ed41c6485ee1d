//! What every manifest has, whatever its kind.

use super::{Claim, Place, ResourceId, Window};
use crate::annotation::Annotation;
use crate::key::Key;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Adoption {
    #[default]
    No,
    OrCreate,
    /// The resource must exist already, and is never created.
    Only,
}

/// The approval level says which steps wait for a token. Each level covers more than the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Approval {
    #[default]
    Automatic,
    /// A step that disturbs clients needs approval, but deleting the resource does not.
    Required,
    /// Every step needs approval, except a repair or a change of tags.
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
    /// The path is `NAMESPACE/NAME` of the new owner's manifest.
    pub path: String,
}

#[derive(Clone, Debug, Default)]
pub struct Header {
    pub id: ResourceId,
    /// Kinds of one family declare the same thing in AWS.
    pub family: &'static str,
    /// The origin is the file and line of the manifest.
    pub origin: String,
    /// The digest changes when the spec or the annotations do.
    pub digest: u64,
    /// Saved plans store this hash, which unlike the digest is the same in every release. An orphan has none.
    pub fingerprint: Option<Key>,
    /// The claim is the thing in AWS that no other manifest may manage, such as `cluster orders`.
    pub claim: Claim,
    pub place: Place,
    /// If an account is given, the resource may be in no other.
    pub account: Option<String>,
    /// The status records this ARN. It is no part of the digest, since the operator writes it.
    pub status_arn: Option<String>,
    /// The UID is that of the custom resource.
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
    /// A manifest with no wave is in wave 0.
    pub wave: Option<i32>,
    /// The key is a hash of the text of the `retry` annotation.
    pub retry: Option<Key>,
    pub connection_secret: Option<String>,
    pub notices: Vec<String>,
}

impl Header {
    /// Returns whether deleting the manifest leaves the thing in AWS.
    pub fn outlives_its_manifest(&self) -> bool {
        self.retain || self.read_only || self.new_owner.is_some()
    }

    pub fn new(id: ResourceId) -> Self {
        Self { claim: Claim::new(&id.kind.to_lowercase(), &id.path()), family: id.kind, id, ..Self::default() }
    }

    /// Returns whether the manifest only ever uses an existing resource, and so needs no complete spec.
    pub fn never_creates(&self) -> bool {
        self.read_only || self.adoption == Adoption::Only || self.new_owner.is_some()
    }

    /// Returns the annotation for which the manifest [never creates](Self::never_creates).
    pub fn annotation_against_create(&self) -> Annotation {
        match self.new_owner {
            Some(_) => Annotation::HAND_OVER_TO,
            None if self.read_only => Annotation::READ_ONLY,
            None => Annotation::ADOPTION_POLICY,
        }
    }
}

pub fn parse_wave(text: &str) -> Result<i32, String> {
    text.parse().map_err(|_| format!("{text:?} is not a whole number"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The resource should exist as the manifest declares it.
    Present,
    Absent,
    /// The resource should be deleted, because no manifest names it any more.
    Pruned,
}
