//! The annotation `restart`. Each new value restarts the connector once, however often the process restarts.
//!
//!     a new value ─► its tag names the newest operation ─► a later restart has completed ─► the tag has only the value

use brokerkeeper_core::annotations;
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::{Change, Impact, Key, Operation, Step};

use super::observation::{Observed, Outcome, PastOperation};
use crate::msk::retry;
use crate::msk::tags::Call;

annotations! {
    /// Each new value restarts the connector and its tasks once, as after a secret has changed.
    pub RESTART = "brokerkeeper.dev/restart";
}

/// This is a stored format.
const RESTARTED: &str = "brokerkeeper.dev/restarted";
pub const OPERATION: &str = "RESTART_CONNECTOR";

pub struct Request<'a> {
    pub value: Key,
    found: &'a Observed,
    is_recorded: bool,
    /// These operations came after the request, newest first.
    pub since: &'a [PastOperation],
    newest: Option<&'a Operation>,
}

/// Returns the tag of a connector that has been restarted for this value, or was created with it.
pub fn done(value: Key) -> Tags {
    [(RESTARTED.to_owned(), value.to_string())].into()
}

impl<'a> Request<'a> {
    /// Returns the request, unless it has been met and its tag says so.
    pub fn open(value: Key, found: &'a Observed, operations: &'a [PastOperation]) -> Option<Self> {
        let record = found.tags.get(RESTARTED).filter(|record| record.starts_with(&value.to_string()));
        let records = Vec::from_iter(operations.iter().map(|past| &past.record));
        let since = &operations[..record.map_or(0, |record| retry::operations_since(record, &records))];
        let request = Self { value, found, is_recorded: record.is_some(), since, newest: records.first().copied() };
        record.is_none_or(|record| record.contains(' ')).then_some(request)
    }

    pub fn is_met(&self) -> bool {
        self.since.iter().any(|past| past.record.r#type == OPERATION && past.outcome == Outcome::Completed)
    }

    pub fn record(&self) -> Option<Step> {
        let tags = [(RESTARTED.to_owned(), retry::record(self.value, self.newest))].into();
        (!self.is_recorded).then(|| self.tag("Record the request to restart", "requested", tags))
    }

    pub fn close(&self) -> Step {
        self.tag("Record the restart", "done", done(self.value))
    }

    fn tag(&self, title: &str, phase: &str, tags: Tags) -> Step {
        let (arn, changes) = (&self.found.arn, vec![Change::setting(RESTARTED, format!("{} {phase}", self.value))]);
        let step = Step::new(title, "TagResource", Impact::Tag, arn, changes);
        step.sending(Some(Call::Set { arn: arn.clone(), tags })).bookkeeping()
    }
}
