//! Plans the writes that take a resource from the tags that it has to those that it should have.

use super::tags::{DECLARED_KEYS, MOST_TAGS, free_tags, was_declared};
use super::{
    APPROVAL, DELETION_POLICY, GUARDS, HAND_OVER, OWNER, PROTECTION, RESOURCE, Tags, is_ours, offer_to,
    stored_approval, wanted_tags,
};
use crate::annotation::Annotation;
use crate::plan::{Chain, Change, Refusal, Step};
use crate::resource::{Approval, Header};

/// Removals are sent first: `set` rewrites the record of our keys, and a crash in between must not orphan a key.
#[derive(Debug, Default, PartialEq)]
pub struct TagChanges {
    pub remove: Vec<String>,
    pub set: Tags,
    /// These guard tags are removed in a step of their own.
    removed_guards: Vec<String>,
    /// The removed guards include this approval level, or none if it is `Automatic`.
    removed_approval: Approval,
    /// This value of the approval annotation has yet to be stored.
    approval: Option<String>,
    /// The only tag to remove is the offer of a hand-over that has been taken. No plan made before that shows it.
    is_offer_taken: bool,
}

pub enum TagWrite {
    Remove(Vec<String>),
    Set(Tags),
}

/// Returns whether the approval's tag may make room for a new guard against deletion, as it does on a new resource.
fn approval_may_give_way(current: &Tags, header: &Header) -> bool {
    let wanted = wanted_tags(&Tags::new(), header, "");
    let is_new = |key: &str| wanted.contains_key(key) && !current.contains_key(key);
    (is_new(PROTECTION) || is_new(DELETION_POLICY))
        && current.contains_key(APPROVAL)
        && header.approval >= stored_approval(current)
}

impl TagChanges {
    pub fn between(current: &Tags, declared: &Tags, header: &Header, owner: &str) -> Result<Self, Refusal> {
        let mut wanted = wanted_tags(declared, header, owner);
        let (approval, stored) = (wanted.remove(APPROVAL), stored_approval(current));
        let is_weakened = header.approval < stored && !header.read_only;
        // A hand-over offer is removed only once it is taken, or a crash in between would leave nobody able to take it.
        let was_ours = |key: &str| match key {
            DECLARED_KEYS | PROTECTION | DELETION_POLICY => true,
            APPROVAL => is_weakened,
            HAND_OVER => is_ours(current, header, owner),
            _ => was_declared(key, current),
        };
        let going = current.keys().filter(|key| !header.read_only && !wanted.contains_key(*key) && was_ours(key));
        let (removed_guards, mut remove): (Vec<_>, Vec<_>) =
            going.cloned().partition(|key| GUARDS.contains(&key.as_str()));
        let is_foreign = |key: &&String| {
            !wanted.contains_key(*key)
                && !remove.contains(key)
                && !removed_guards.contains(key)
                && !key.starts_with("aws:")
        };
        let others = current.keys().filter(is_foreign).count();
        let gives_way = others + wanted.len() > MOST_TAGS && approval_may_give_way(current, header);
        remove.extend(gives_way.then(|| APPROVAL.to_owned()));
        if others + wanted.len() > MOST_TAGS + usize::from(gives_way) {
            let reason = format!("With the undeclared tags that it has, it would have more than {MOST_TAGS}.");
            return Err(Refusal::invalid("spec.tags", reason, "Remove some, here or in AWS."));
        }
        let has_room = current.contains_key(APPROVAL) || others + wanted.len() < MOST_TAGS;
        let approval =
            approval.filter(|value| has_room && !is_weakened && !gives_way && current.get(APPROVAL) != Some(value));
        // A stale read may miss that the record of keys was removed, and an unrecorded key would stay for ever.
        let needs_record = declared.keys().any(|key| current.get(key) != wanted.get(key));
        let set = wanted
            .into_iter()
            .filter(|(key, value)| current.get(key) != Some(value) || (needs_record && key == DECLARED_KEYS))
            .collect();
        let removed_approval = if is_weakened { stored } else { Approval::Automatic };
        let is_offer_taken = remove == [HAND_OVER] && current[HAND_OVER] == offer_to(&header.id.path(), owner);
        Ok(Self { remove, set, removed_guards, removed_approval, approval, is_offer_taken })
    }

    /// Returns the declared guards that our own resource lacks, as far as they fit. The first stops any delete.
    pub fn missing_guards(current: &Tags, header: &Header, owner: &str) -> Self {
        let (mut wanted, is_ours) = (wanted_tags(&Tags::new(), header, owner), is_ours(current, header, owner));
        let gives_way = is_ours && free_tags(current) == 0 && approval_may_give_way(current, header);
        let missing = GUARDS.into_iter().filter(|key| is_ours && !current.contains_key(*key));
        let set = missing.filter_map(|key| wanted.remove_entry(key)).take(free_tags(current).max(gives_way.into()));
        Self { remove: Vec::from_iter(gives_way.then(|| APPROVAL.to_owned())), ..Self::setting(set.collect()) }
    }

    pub fn setting(set: Tags) -> Self {
        Self { set, ..Self::default() }
    }

    /// Returns whether ownership or a guard is being stored, which must happen before any other step.
    pub fn is_urgent(&self) -> bool {
        self.approval.is_some()
            || [OWNER, RESOURCE, PROTECTION, DELETION_POLICY, HAND_OVER].iter().any(|key| self.set.contains_key(*key))
    }

    /// Returns whether a guard is added or removed.
    pub fn changes_guards(&self) -> bool {
        self.is_urgent() || !self.removed_guards.is_empty() || self.remove.iter().any(|key| key == HAND_OVER)
    }

    /// Returns the steps for these changes. `step` builds the step for one write, from its title and its changes.
    pub fn steps(
        &self,
        current: &Tags,
        chain: &mut Chain,
        step: impl Fn(&str, Vec<Change>, TagWrite) -> Step,
    ) -> Vec<Step> {
        let change =
            |key: &String, to: Option<&str>| Change::new(format!("spec.tags.{key}"), current.get(key).cloned(), to);
        let mut steps = Vec::new();
        if !self.remove.is_empty() {
            let changes = self.remove.iter().map(|key| change(key, None)).collect();
            let removal = step("Remove tags", changes, TagWrite::Remove(self.remove.clone()));
            steps.push(chain.link(if self.is_offer_taken { removal.bookkeeping() } else { removal }));
        }
        if !self.set.is_empty() {
            let title = if self.set.contains_key(OWNER) { "Adopt it" } else { "Set tags" };
            let differing = self.set.iter().filter(|(key, value)| current.get(*key) != Some(value));
            let changes = differing.map(|(key, value)| change(key, Some(value))).collect();
            steps.push(chain.link(step(title, changes, TagWrite::Set(self.set.clone()))));
        }
        if let Some(value) = &self.approval {
            let changes =
                vec![Change::new(Annotation::APPROVAL.field(), current.get(APPROVAL).cloned(), value.as_str())];
            let store =
                step("Store its approval", changes, TagWrite::Set([(APPROVAL.to_owned(), value.clone())].into()));
            steps.push(chain.link(store.bookkeeping()));
        }
        if !self.removed_guards.is_empty() {
            let changes = self.removed_guards.iter().map(|key| change(key, None)).collect();
            let removal = step("Take its guard off", changes, TagWrite::Remove(self.removed_guards.clone()));
            // The changes that it shows are alike for all parts of one resource, so the aim is fixed first.
            let removal = removal.keeping_aim();
            steps.insert(0, removal.showing(self.guard_changes(current)).removing_guards(self.removed_approval));
        }
        steps
    }

    /// Describes the removed guards by their annotations, which is how users know them.
    fn guard_changes(&self, current: &Tags) -> Vec<Change> {
        let guard = |key: &str, annotation: Annotation| {
            let value = current
                .get(key)
                .filter(|value| *value != super::UNTIL_APPROVED && self.removed_guards.contains(&key.to_owned()));
            Some(Change::removing(annotation.field(), value?.as_str()))
        };
        let approval = self.removed_approval.value().map(|value| Change::removing(Annotation::APPROVAL.field(), value));
        let others =
            [guard(PROTECTION, Annotation::DELETION_PROTECTION), guard(DELETION_POLICY, Annotation::DELETION_POLICY)];
        approval.into_iter().chain(others.into_iter().flatten()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource::ResourceId;

    #[test]
    fn a_declared_key_is_never_written_without_the_record_of_our_keys() {
        let header = Header::new(ResourceId { kind: "Cluster", namespace: "shop".into(), name: "orders".into() });
        let team = |name: &str| Tags::from([("team".into(), name.into())]);
        let current = wanted_tags(&team("billing"), &header, "us");
        let changes = TagChanges::between(&current, &team("checkout"), &header, "us").unwrap();
        assert_eq!(changes.set.keys().collect::<Vec<_>>(), [DECLARED_KEYS, "team"]);
        let steps = changes.steps(&current, &mut Chain::default(), |title, changes, _| {
            Step::new(title, "TagResource", crate::plan::Impact::Tag, "arn", changes)
        });
        assert_eq!(steps[0].changes, [Change::new("spec.tags.team", "billing", "checkout")]);
    }

    #[test]
    fn a_guard_against_deletion_finds_room_where_the_tags_are_full() {
        let id = ResourceId { kind: "Cluster", namespace: "shop".into(), name: "orders".into() };
        let approved = Header { approval: Approval::Required, ..Header::new(id) };
        let guarded = Header { protected: true, retain: true, ..approved.clone() };
        let declared: Tags = (0..45).map(|key| (key.to_string(), String::new())).collect();
        let mut current = wanted_tags(&declared, &approved, "us");
        let writes =
            |changes: TagChanges| [changes.remove, Vec::from_iter(changes.set.into_keys())].map(|keys| keys.join(" "));
        let both = format!("{DELETION_POLICY} {PROTECTION}");
        assert_eq!(writes(TagChanges::between(&current, &declared, &guarded, "us").unwrap()), [APPROVAL, &both]);
        assert_eq!(writes(TagChanges::missing_guards(&current, &guarded, "us")), ["", PROTECTION]);

        current.insert("theirs".into(), String::new());
        assert!(TagChanges::between(&current, &declared, &guarded, "us").is_err());
        assert_eq!(writes(TagChanges::missing_guards(&current, &guarded, "us")), [APPROVAL, PROTECTION]);
        let unapproved = Header { approval: Approval::Automatic, ..guarded };
        assert_eq!(writes(TagChanges::missing_guards(&current, &unapproved, "us")), ["", ""]);
    }

    #[test]
    fn the_stored_format_does_not_change() {
        let header = Header::new(ResourceId { kind: "Cluster", namespace: "shop".into(), name: "orders".into() });
        let tags = wanted_tags(
            &Tags::from([("team".into(), "checkout".into())]),
            &Header { protected: true, retain: true, ..header },
            "platform",
        );
        assert_eq!(
            serde_json::json!(tags),
            serde_json::json!({
                "brokerkeeper.dev/deletion-policy": "retain",
                "brokerkeeper.dev/deletion-protection": "true",
                "brokerkeeper.dev/owner": "platform",
                "brokerkeeper.dev/resource": "shop/orders",
                "brokerkeeper.dev/tag-keys": "1.yosi0",
                "team": "checkout",
            })
        );
    }
}
