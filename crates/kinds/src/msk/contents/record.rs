//! A cluster's ownership record. It does for a topic or a principal what tags do for a cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use brokerkeeper_core::ownership::{
    APPROVAL, DELETION_POLICY, HAND_OVER, OWNER, PROTECTION, RESOURCE, Tags, stored_approval, wanted_tags,
};
use brokerkeeper_core::plan::{Action, DeleteTarget};
use brokerkeeper_core::resource::{Approval, Claim, Header};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::terms::{Shares, Terms};

/// These names and the fields of an [`Entry`] are stored in users' accounts, so they cannot change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Topic(String),
    Principal(String),
    Team(String),
}

impl Subject {
    /// Returns the name that messages use. With the cluster's name in AWS, it is also a manifest's identity.
    pub fn claim(&self, cluster: &str) -> Claim {
        match self {
            Self::Topic(name) => Claim::new("topic", name).inside(cluster),
            Self::Principal(name) => Claim::new("user", name.strip_prefix("User:").unwrap_or(name)).inside(cluster),
            Self::Team(name) => Claim::new("team", name).inside(cluster),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    /// The owner is `None` once the manifest was deleted and left the subject behind. The guards still hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The manifest is named as `NAMESPACE/NAME`.
    pub manifest: String,
    /// The next three have the values of the tags of the same names. A topic's policy can be `delete` too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_protection: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hand_over: Option<String>,
    /// The approval has the value of the tag of that name. It stays until a step of its own removes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<String>,
    /// The manifest has set the topic configs with these names.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub configs: BTreeSet<String>,
    /// The login secret is stored because a prune has no manifest to read it from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub login: Option<String>,
    /// The value has the format of [`Urgency`](super::Urgency).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub urgent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_by_aws: Option<WriteByAws>,
    /// The manifest has set the quotas with these keys at some time.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub quotas: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shared_with: Shares,
    /// Only a team's entry has terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Box<Terms>>,
}

/// The last write made or announced through AWS's topic API. Reads there are stale until it has had time to show.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct WriteByAws {
    /// The aim is a hash of what the manifest declared.
    pub aim: String,
    pub at: Timestamp,
}

pub const DELETE: &str = "delete";
pub const RETAIN: &str = "retain";

impl Entry {
    /// Builds an entry with the owner and the guards that a manifest asks for.
    pub fn of(header: &Header, owner: &str, stored: Option<&Self>) -> Self {
        let mut tags = wanted_tags(&Tags::new(), header, owner);
        Self {
            owner: Some(owner.to_owned()),
            manifest: header.id.path(),
            deletion_protection: tags.remove(PROTECTION),
            deletion_policy: tags.remove(DELETION_POLICY),
            hand_over: tags.remove(HAND_OVER),
            approval: header
                .approval
                .max(stored.map(Self::stored_approval).unwrap_or_default())
                .value()
                .map(str::to_owned),
            ..Self::default()
        }
    }

    /// Returns the tags that a cluster with the same owner and guards would have.
    pub fn tags(&self) -> Tags {
        let tags = [
            (OWNER, self.owner.clone()),
            (RESOURCE, Some(self.manifest.clone())),
            (PROTECTION, self.deletion_protection.clone()),
            (DELETION_POLICY, self.deletion_policy.clone().filter(|policy| policy != DELETE)),
            (HAND_OVER, self.hand_over.clone()),
            (APPROVAL, self.approval.clone()),
        ];
        tags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }

    pub fn stored_approval(&self) -> Approval {
        stored_approval(&self.tags())
    }

    pub fn is_deletable(&self) -> bool {
        self.deletion_policy.as_deref() == Some(DELETE)
    }

    pub fn is_guarded(&self) -> bool {
        self.deletion_protection.is_some() || self.deletion_policy.as_deref() == Some(RETAIN)
    }
}

#[derive(Debug, Default)]
pub struct Record {
    /// Each entry comes with the number of the segment that holds it.
    pub(super) entries: BTreeMap<Subject, (u64, Entry)>,
    /// Indexes the subjects by owner and manifest.
    by_manifest: HashMap<(String, String), Vec<Subject>>,
    /// Holds the number of the newest segment, or 0 if there is none.
    pub last: u64,
}

impl Record {
    pub fn new(entries: BTreeMap<Subject, (u64, Entry)>, last: u64) -> Self {
        let mut by_manifest = HashMap::<_, Vec<_>>::new();
        for (subject, (_, entry)) in &entries {
            if let Some(owner) = &entry.owner {
                by_manifest.entry((owner.clone(), entry.manifest.clone())).or_default().push(subject.clone());
            }
        }
        Self { entries, by_manifest, last }
    }

    pub fn get(&self, subject: &Subject) -> Option<&Entry> {
        self.entries.get(subject).map(|(_, entry)| entry)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Subject, &Entry)> {
        self.entries.iter().map(|(subject, (_, entry))| (subject, entry))
    }

    /// Returns each team's name, its entry and its terms.
    pub fn teams(&self) -> impl Iterator<Item = (&str, &Entry, &Terms)> {
        self.entries.range(Subject::Team(String::new())..).filter_map(|(subject, (_, entry))| {
            let Subject::Team(name) = subject else { return None };
            Some((name.as_str(), entry, entry.terms.as_deref()?))
        })
    }

    /// Returns a manifest's subjects. They can be of several kinds, since manifests of two kinds may share a name.
    pub fn held_by(&self, header: &Header, owner: &str) -> &[Subject] {
        self.by_manifest.get(&(owner.to_owned(), header.id.path())).map_or(&[], Vec::as_slice)
    }

    /// Returns an edit from the current entry to `to`.
    pub fn edit(&self, subject: &Subject, to: Option<Entry>) -> Edit {
        Edit { subject: subject.clone(), from: self.get(subject).cloned(), to }
    }
}

/// A compare-and-swap of one entry. It applies only while the entry is still `from`, so one of two racers wins.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub subject: Subject,
    pub from: Option<Entry>,
    pub to: Option<Entry>,
}

impl Edit {
    pub fn then(&self, to: Option<Entry>) -> Self {
        Self { subject: self.subject.clone(), from: self.to.clone(), to }
    }

    pub fn undone(&self) -> Self {
        self.then(self.from.clone())
    }
}

/// What a write to a topic or to ACLs does to the record. A claim is stored before the write and given up after it,
/// so that a crash leaves nothing of ours without an owner.
#[derive(Clone, Debug, Default)]
pub struct Edits {
    pub before: Vec<Edit>,
    pub after: Vec<Edit>,
}

/// A write to the record alone.
#[derive(Debug)]
pub struct Call {
    pub cluster: String,
    pub edit: Edit,
}

impl Action for Call {
    fn deletes(&self) -> Option<DeleteTarget> {
        None
    }

    fn is_batched(&self) -> bool {
        true
    }
}
