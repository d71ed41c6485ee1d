//! An event for each step that is sent, and for each failure.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::plan::{Creation, State, Step};
use brokerkeeper_core::text::printable;
use brokerkeeper_engine::report::Report;
use brokerkeeper_kinds::mqtt::kubernetes::MANAGER;
use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::runtime::events::{Event, EventType, Recorder};

use crate::client::{Kube, call};
use crate::error::KubeError;

/// In bytes. The API server takes 1,024.
const LONGEST_NOTE: usize = 1000;

pub struct Announcement {
    call: &'static str,
    step: String,
    type_: EventType,
}

impl Announcement {
    pub fn of(step: &Step) -> Self {
        let (type_, remark) = match step.creation {
            Creation::Again => (EventType::Warning, ": somebody else has deleted it, and the new one is empty"),
            Creation::First | Creation::No => (EventType::Normal, ""),
        };
        Self { call: step.call, step: format!("{}{remark}", printable(&step.to_string())), type_ }
    }

    pub fn of_failure(report: &Report) -> Self {
        let call = if report.state == State::Refused { "Refused" } else { "Failed" };
        Self { call, step: printable(&report.reason()).into_owned(), type_: EventType::Warning }
    }
}

pub struct Events {
    kube: Kube,
    /// A role from the first release allows events only in the core API group.
    has_old_role: AtomicBool,
}

impl Events {
    pub fn new(kube: Kube) -> Self {
        Self { kube, has_old_role: false.into() }
    }

    pub async fn publish(
        &self,
        about: ObjectReference,
        Announcement { call: reason, mut step, type_ }: Announcement,
    ) -> Result<(), KubeError> {
        step.truncate(step.floor_char_boundary(LONGEST_NOTE));
        if !self.has_old_role.load(Relaxed) {
            let event = Event {
                type_,
                reason: reason.to_owned(),
                note: Some(step.clone()),
                action: reason.to_owned(),
                secondary: None,
            };
            // A recorder that is kept would fold two steps with one call into one event, and drop the second's note.
            let recorder = Recorder::new(self.kube.0.clone(), MANAGER.into());
            match call(|| "create events".to_owned(), recorder.publish(&event, &about)).await {
                Err(error) if error.class == ErrorClass::Denied => {}
                result => return result,
            }
        }
        self.publish_in_core_group(about, reason, step, type_).await?;
        if !self.has_old_role.swap(true, Relaxed) {
            tracing::warn!(
                "events go to the core API group until the operator's role allows it to create events.events.k8s.io"
            );
        }
        Ok(())
    }

    async fn publish_in_core_group(
        &self,
        about: ObjectReference,
        reason: &str,
        message: String,
        type_: EventType,
    ) -> Result<(), KubeError> {
        let (now, events) = (
            Some(Time(k8s_openapi::jiff::Timestamp::now())),
            self.kube.typed(about.namespace.as_deref().unwrap_or_default()),
        );
        let event = core::Event {
            metadata: ObjectMeta {
                generate_name: about.name.as_ref().map(|name| format!("{name:.200}-")),
                ..ObjectMeta::default()
            },
            involved_object: about,
            type_: Some(format!("{type_:?}")),
            reason: Some(reason.to_owned()),
            message: Some(message),
            source: Some(EventSource { component: Some(MANAGER.to_owned()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..core::Event::default()
        };
        events.create(&event).await.map(drop)
    }
}
