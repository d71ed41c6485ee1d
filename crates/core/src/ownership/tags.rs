//! Our tags. They are stored in users' accounts, so their names and formats cannot change.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};

use crate::manifest::Document;
use crate::resource::{Approval, Header};
use crate::text::is_tag_text;

pub type Tags = BTreeMap<String, String>;

pub const PREFIX: &str = "brokerkeeper.dev/";
pub const OWNER: &str = "brokerkeeper.dev/owner";
pub const RESOURCE: &str = "brokerkeeper.dev/resource";
pub const PROTECTION: &str = "brokerkeeper.dev/deletion-protection";
/// [`PROTECTION`] has this value under `approval: always`, since a prune has no manifest to read that from.
pub const UNTIL_APPROVED: &str = "approval";
/// This tag stores the approval annotation, so that an edit which removes the annotation still needs approval.
pub const APPROVAL: &str = "brokerkeeper.dev/approval";
pub const DELETION_POLICY: &str = "brokerkeeper.dev/deletion-policy";
/// The guard tags are stored even for a refused manifest, and are removed in a step of their own.
pub const GUARDS: [&str; 3] = [PROTECTION, DELETION_POLICY, APPROVAL];
/// This tag holds `NAMESPACE/NAME OWNER` of the manifest that may take the resource over.
pub const HAND_OVER: &str = "brokerkeeper.dev/hand-over";
/// This tag holds the hash of the last `retry` used. A cluster adds a space and the hash of its newest operation then.
pub const RETRIED: &str = "brokerkeeper.dev/retried";
/// This tag records which keys came from the manifest: `1.`, then five characters of each key's hash. The keys
/// themselves would not fit in a tag's 255 characters.
pub(super) const DECLARED_KEYS: &str = "brokerkeeper.dev/tag-keys";
const KEYS_FORMAT: &str = "1.";
const MARK_LENGTH: usize = 5;
pub const MOST_TAGS: usize = 50;
pub const MOST_DECLARED_TAGS: usize = 45;
const _: () = assert!(KEYS_FORMAT.len() + MOST_DECLARED_TAGS * MARK_LENGTH <= 255);

/// Counts the tags that a resource can still take. AWS's own do not count toward its limit.
pub fn free_tags(tags: &Tags) -> usize {
    MOST_TAGS.saturating_sub(tags.keys().filter(|key| !key.starts_with("aws:")).count())
}

pub fn has_room_for(key: &str, tags: &Tags) -> bool {
    tags.contains_key(key) || free_tags(tags) > 0
}

fn mark(key: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(key))[..MARK_LENGTH].to_owned()
}

pub fn check_declared(tags: &Tags, most: usize, document: &mut Document) {
    if tags.len() > most {
        let help = format!("Keep {most} at most: AWS allows {MOST_TAGS}, and brokerkeeper needs the rest.");
        document.problem("spec.tags", format!("has {} tags", tags.len()), help);
    }
    for (key, value) in tags.iter().take(MOST_TAGS) {
        let field = format!("spec.tags.{key}");
        if key.to_lowercase().starts_with("aws:") || key.starts_with(PREFIX) {
            let help = format!("Keys that start with aws: or {PREFIX} cannot be declared.");
            document.problem(&field, "is a reserved key", help);
        } else if key.chars().count() > 128 || value.chars().count() > 255 {
            document.problem(&field, "is too long", "A key has up to 128 characters, and a value up to 255.");
        } else if !is_tag_text(key) || !is_tag_text(value) {
            let help = "Use letters, digits, spaces and _ . : / = + - @";
            document.problem(&field, "has a character that AWS does not allow in a tag", help);
        }
    }
}

/// Returns the declared tags together with brokerkeeper's own.
pub fn wanted_tags(declared: &Tags, header: &Header, owner: &str) -> Tags {
    let keys = format!("{KEYS_FORMAT}{}", declared.keys().map(|key| mark(key)).collect::<String>());
    let protection =
        header.protected.then_some("true").or((header.approval == Approval::Always).then_some(UNTIL_APPROVED));
    let ours = [
        (OWNER, Some(owner.to_owned())),
        (RESOURCE, Some(header.id.path())),
        (DECLARED_KEYS, (!declared.is_empty()).then_some(keys)),
        (PROTECTION, protection.map(str::to_owned)),
        (DELETION_POLICY, header.retain.then(|| "retain".to_owned())),
        (HAND_OVER, header.new_owner.as_ref().map(|new_owner| offer_to(&new_owner.path, &new_owner.owner))),
    ];
    let ours = ours.into_iter().filter(|_| !header.read_only).filter_map(|(key, value)| Some((key.to_owned(), value?)));
    let mut all: Tags = declared.clone().into_iter().chain(ours).collect();
    let approval = header.approval.value().filter(|_| !header.read_only && all.len() < MOST_TAGS);
    all.extend(approval.map(|value| (APPROVAL.to_owned(), value.to_owned())));
    all
}

pub fn stored_approval(tags: &Tags) -> Approval {
    match tags.get(PROTECTION) {
        Some(value) if value == UNTIL_APPROVED => Approval::Always,
        _ => Approval::from_value(tags.get(APPROVAL).map(String::as_str)),
    }
}

/// Returns whether the record in `current` says that this key came from the manifest.
pub(super) fn was_declared(key: &str, current: &Tags) -> bool {
    let marks = current.get(DECLARED_KEYS).and_then(|keys| keys.strip_prefix(KEYS_FORMAT)).unwrap_or_default();
    marks.as_bytes().chunks(MARK_LENGTH).any(|found| found == mark(key).as_bytes())
}

/// Returns the value of the tag [`HAND_OVER`].
pub fn offer_to(path: &str, owner: &str) -> String {
    format!("{path} {owner}")
}
