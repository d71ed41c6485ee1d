//! An event for each step that is sent, and for each failure.

use brokerkeeper_core::plan::{State, Step, StepKind};
use brokerkeeper_core::text::printable;
use brokerkeeper_engine::report::Report;
use brokerkeeper_kinds::mqtt::kubernetes::MANAGER;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};

use crate::client::{Kube, call};
use crate::error::KubeError;

/// A note is cut to this many bytes, since the API server takes at most 1,024.
const LONGEST_NOTE: usize = 1000;

pub struct Announcement {
    call: &'static str,
    step: String,
    type_: EventType,
}

impl Announcement {
    pub fn of(step: &Step) -> Self {
        let (type_, remark) = match step.kind {
            StepKind::Recreate => (EventType::Warning, ": somebody else has deleted it, and the new one is empty"),
            _ => (EventType::Normal, ""),
        };
        Self { call: step.call, step: format!("{}{remark}", printable(&step.to_string())), type_ }
    }

    pub fn of_failure(report: &Report) -> Self {
        let call = if report.state == State::Refused { "Refused" } else { "Failed" };
        Self { call, step: printable(&report.reason()).into_owned(), type_: EventType::Warning }
    }
}

pub async fn publish(kube: &Kube, about: &ObjectReference, announcement: Announcement) -> Result<(), KubeError> {
    let Announcement { call: reason, step: mut note, type_ } = announcement;
    note.truncate(note.floor_char_boundary(LONGEST_NOTE));
    let event =
        Event { type_, reason: reason.to_owned(), note: Some(note), action: reason.to_owned(), secondary: None };
    // Each event gets a new recorder: a kept one would fold two steps with the same call into one, and lose a note.
    let recorder = Recorder::new(kube.0.clone(), MANAGER.into());
    call(|| "create events".to_owned(), recorder.publish(&event, about)).await
}
