//! The steps for the declared tags and the ownership tags of each part.

use brokerkeeper_core::ownership::{TagChanges, TagWrite, Tags, check_guards_are_stored};
use brokerkeeper_core::plan::{Chain, Change, Impact, Refusal, Step};
use brokerkeeper_core::resource::Approval;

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
        let lasting = (self.seen.group().map(|group| (&group.id, &group.tags)).into_iter())
            .chain(self.public_address().map(|address| (&address.id, &address.tags)))
            .chain(self.seen.volume().map(|volume| (&volume.id, &volume.tags)));
        lasting.chain(instances).try_for_each(|(id, tags)| self.tag_steps(id, tags))
    }

    fn tag_steps(&mut self, id: &str, current: &Tags) -> Result<(), Refusal> {
        let mut header = self.broker.header.clone();
        if self.seen.group().is_none_or(|group| group.id != id) {
            header.approval = Approval::Automatic;
        }
        let changes = TagChanges::between(current, &self.broker.tags, &header, self.context.owner)?;
        self.plan.steps.extend(steps(id, current, &changes));
        Ok(())
    }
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
