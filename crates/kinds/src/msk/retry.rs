//! The annotation `retry`. A tag records each value with the operation that was newest then, so that a value
//! earns one try however often the process restarts.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::{MOST_TAGS, RETRIED, Tags, has_room_for};
use brokerkeeper_core::plan::{Change, EarlierFailure, Impact, Key, Operation, Refusal, Step};
use brokerkeeper_core::resource::Header;

use super::tags::Call;

/// Returns the tag's value for a request that comes after this operation. This is a stored format.
pub fn record(value: Key, newest: Option<&Operation>) -> String {
    format!("{value} {}", newest.map_or_else(|| "-".to_owned(), |operation| Key::of(&operation.arn).to_string()))
}

/// Counts the operations, which come newest first, that began after the one that a record names.
pub fn operations_since(record: &str, operations: &[&Operation]) -> usize {
    operations.iter().take_while(|operation| !record.ends_with(&Key::of(&operation.arn).to_string())).count()
}

/// Pairs a failed operation with whether the annotation asks for another try.
pub fn earlier_failure(failed: &Operation, retry: Option<Retry>) -> Box<EarlierFailure> {
    let is_retry_requested = retry.is_some_and(|retry| retry.is_asked_for(failed));
    Box::new(EarlierFailure { operation: failed.clone(), is_retry_requested })
}

pub struct Retry<'a> {
    pub header: &'a Header,
    pub arn: &'a str,
    pub tags: &'a Tags,
    /// The newest comes first.
    pub operations: Vec<&'a Operation>,
}

impl Retry<'_> {
    fn recorded(&self) -> Option<&str> {
        Some(self.tags.get(RETRIED)?.split_once(' ')?.0)
    }

    /// Returns the annotation's value, if the tag does not have it yet.
    pub fn unrecorded(&self) -> Option<Key> {
        self.header.retry.filter(|value| self.recorded() != Some(&value.to_string()) && !self.header.read_only)
    }

    /// Returns whether the annotation got its value after the failed operation began.
    pub fn is_asked_for(&self, failed: &Operation) -> bool {
        let later = self.tags.get(RETRIED).map_or(usize::MAX, |record| operations_since(record, &self.operations));
        self.unrecorded().is_some() || self.operations.iter().skip(later).any(|operation| operation.arn == failed.arn)
    }

    pub fn step(&self) -> Result<Option<Step>, Refusal> {
        let Some(value) = self.unrecorded() else { return Ok(None) };
        if !has_room_for(RETRIED, self.tags) {
            let reason = format!("It is recorded in a tag, and the {} has {MOST_TAGS} already.", self.header.claim);
            return Err(Refusal::invalid(Annotation::RETRY.field(), reason, "Remove a tag, or the annotation."));
        }
        let tags = [(RETRIED.to_owned(), record(value, self.operations.first().copied()))].into();
        let change = Change::new(RETRIED, self.recorded(), value.to_string());
        let step = Step::new("Record the request to retry", "TagResource", Impact::Tag, self.arn, vec![change]);
        Ok(Some(step.sending(Some(Call::Set { arn: self.arn.to_owned(), tags }))))
    }
}
