//! Tracks when certificates expire. An instance reports the dates at boot and at a reload, and its `checked` tag keeps them.

use brokerkeeper_core::plan::Refusal;
use brokerkeeper_core::text::joined;
use jiff::Timestamp;

use super::inventory::{ENFORCES, Instance};
use super::planner::Planner;
use super::tag;
use crate::mqtt::broker::{Content, ROLLOUT};
use crate::mqtt::reloading::UpdateId;
use crate::mqtt::validity::{Dates, Validity};

const DATES_PREFIX: &str = "brokerkeeper-dates: ";
const LONGEST_TAG: usize = 256;

fn parse(item: &str) -> Option<(String, Validity)> {
    let (file, span) = item.split_once('=')?;
    let (from, until) = span.split_once('-')?;
    let at = |text: &str| Timestamp::from_second(text.parse().ok()?).ok();
    Some((file.to_owned(), Validity { from: at(from)?, until: at(until)? }))
}

/// Returns `true` and the update that is enforced, followed by as many of the reported dates as fit in a tag.
pub fn checked_tag(enforced: Option<&UpdateId>, dates: &str) -> String {
    let start = enforced.map_or_else(|| "true".to_owned(), |id| format!("true {ENFORCES}{id}"));
    let items = dates.split(' ').filter(|item| parse(item).is_some());
    items.fold(
        start,
        |value, item| if value.len() + item.len() < LONGEST_TAG { format!("{value} {item}") } else { value },
    )
}

impl Planner<'_> {
    pub fn value_of_checked_tag(&self, instance: Option<&Instance>) -> String {
        let console = instance.and_then(|instance| self.seen.consoles.get(&instance.id)).map_or("", String::as_str);
        let dates = console.lines().rev().find_map(|line| line.trim().strip_prefix(DATES_PREFIX)).unwrap_or_default();
        checked_tag(instance.and_then(|instance| self.proved_by(instance)).as_ref(), dates)
    }

    pub fn inline_dates(&self) -> Dates {
        Dates::of_inline_files(&self.broker.broker, self.context.now)
    }

    /// Adds the expiry dates to the plan. Returns a refusal if an expired file locks clients out.
    pub fn report_dates(&mut self) -> Option<Refusal> {
        let serving = self.seen.serving()?;
        let mut dates = Dates(serving.tags.get(tag::CHECKED)?.split(' ').filter_map(parse).collect());
        let is_reloading =
            self.has_new_credentials() || !self.seen.reloading(self.broker, self.context.owner).is_empty();
        if serving.revision() == self.revision && !is_reloading {
            dates.0.extend(self.inline_dates().0);
        }
        let is_secret = |file: &&String| matches!(self.broker.broker.files.get(*file), Some(Content::Secret(_)));
        let unknown =
            joined(self.broker.bundle.dated.keys().filter(is_secret).filter(|file| !dates.0.contains_key(*file)));
        if !unknown.is_empty() && serving.revision() == self.revision && !is_reloading {
            self.plan.notices.push(format!(
                "Nothing warns of the expiry of {unknown}, since the instance has not reported the dates. A new instance does; a new value for the annotation {} launches one.",
                ROLLOUT.key
            ));
        }
        dates.report(&self.broker.bundle.dated, self.context.now, &mut self.plan)
    }
}
