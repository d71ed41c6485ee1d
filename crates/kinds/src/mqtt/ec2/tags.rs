//! The steps for the declared tags and the ownership tags of each part.

use brokerkeeper_core::ownership::{TagChanges, TagWrite, Tags, check_guards_are_stored, wanted_tags};
use brokerkeeper_core::plan::{Chain, Change, Impact, Refusal, Step};
use brokerkeeper_core::resource::{Approval, Header};

use super::calls::Call;
use super::planner::Planner;

impl Planner<'_> {
    /// Updates the tags. These steps come first, since deletion protection must not wait for a rollout.
    pub fn tags(&mut self) -> Result<(), Refusal> {
        if let Some(group) = self.seen.group() {
            check_guards_are_stored(&group.tags, &self.broker.header, self.context.owner, &mut self.plan);
        }
        let instances =
            self.seen.live().filter(|instance| instance.is_checked()).map(|instance| (&instance.id, &instance.tags));
        let others = (self.public_address().map(|address| (&address.id, &address.tags)).into_iter())
            .chain(self.seen.volume().map(|volume| (&volume.id, &volume.tags)))
            .chain(instances);
        let group = self.seen.group().map(|group| (Part::Group, (&group.id, &group.tags)));
        for (part, (id, current)) in group.into_iter().chain(others.map(|other| (Part::Other, other))) {
            let changes = TagChanges::between(current, &self.broker.tags, &self.header_of(part), self.context.owner)?;
            self.plan.steps.extend(steps(id, current, &changes));
        }
        Ok(())
    }

    /// Returns the tags for a new part: the declared ones, the ownership tags and `more`.
    pub fn tags_with<const N: usize>(&self, part: Part, more: [(&str, Option<String>); N]) -> Tags {
        let more = more.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        wanted_tags(&self.broker.tags, &self.header_of(part), self.context.owner).into_iter().chain(more).collect()
    }

    fn header_of(&self, part: Part) -> Header {
        let header = self.broker.header.clone();
        if part == Part::Group { header } else { Header { approval: Approval::Automatic, ..header } }
    }
}

/// Only the security group stores the approval, so that removing it takes one write.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Group,
    Other,
}

pub fn steps(id: &str, current: &Tags, changes: &TagChanges) -> Vec<Step> {
    changes.steps(current, &mut Chain::default(), |title, changes, write| {
        let (action, call) = match write {
            TagWrite::Remove(keys) => ("DeleteTags", Call::Untag { id: id.to_owned(), keys }),
            TagWrite::Set(tags) => ("CreateTags", Call::Tag { id: id.to_owned(), tags }),
        };
        let changes = changes.into_iter().map(|change| Change { field: format!("{id}: {}", change.field), ..change });
        Step::new(title, action, Impact::Tag, id, changes.collect()).sending(Some(call))
    })
}
