//! The annotation `retry`. A tag records each value with the operation that was newest then, so that a value
//! earns one try however often the process restarts.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::{MOST_TAGS, RETRIED};
use brokerkeeper_core::plan::{Change, Impact, Key, Operation, Refusal, Step};
use brokerkeeper_core::resource::Header;

use crate::msk::cluster::model::observation::Observation;
use crate::msk::state_tags::StateTag;
use crate::msk::tags::Call;

fn recorded(seen: &Observation) -> Option<(&str, &str)> {
    StateTag::Retried.value(&seen.cluster.as_ref()?.tags)?.split_once(' ')
}

/// Returns the annotation's value, if the tag does not have it yet.
fn unrecorded(header: &Header, seen: &Observation) -> Option<Key> {
    let is_new = |value: &Key| recorded(seen).is_none_or(|(taken, _)| taken != value.to_string());
    header.retry.filter(is_new).filter(|_| !header.read_only)
}

/// Returns whether the annotation got its value after the failed operation began.
pub fn is_asked_for(failed: &Operation, header: &Header, seen: &Observation) -> bool {
    let is_recorded = |arn: &String| recorded(seen).is_some_and(|(_, newest)| newest == Key::of(arn).to_string());
    let mut from_then_back = seen.operations.iter().map(|past| &past.record.arn).skip_while(|arn| !is_recorded(arn));
    unrecorded(header, seen).is_some() || from_then_back.any(|arn| *arn == failed.arn)
}

pub fn step(header: &Header, seen: &Observation) -> Result<Option<Step>, Refusal> {
    let Some((found, value)) = seen.cluster.as_ref().zip(unrecorded(header, seen)) else { return Ok(None) };
    if !StateTag::Retried.fits(&found.tags) {
        let reason = format!("It is recorded in a tag, and the cluster has {MOST_TAGS} already.");
        return Err(Refusal::invalid(Annotation::RETRY.field(), reason, "Remove a tag, or the annotation."));
    }
    let newest = seen.operations.first().map_or_else(|| "-".to_owned(), |past| Key::of(&past.record.arn).to_string());
    let call = Call::Set { arn: found.arn.clone(), tags: [(RETRIED.to_owned(), format!("{value} {newest}"))].into() };
    let change = Change::new(RETRIED, recorded(seen).map(|(taken, _)| taken), value.to_string());
    let step = Step::new("Record the request to retry", "TagResource", Impact::Tag, &found.arn, vec![change]);
    Ok(Some(step.sending(Some(call))))
}
