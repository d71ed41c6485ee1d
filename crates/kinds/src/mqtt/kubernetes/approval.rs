//! Stores the approval mode on the StatefulSet, so that an edit which removes that guard still needs approval.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::plan::{Change, Impact, Step};
use brokerkeeper_core::resource::Approval;
use serde_json::json;

use super::Call;
use super::objects::ObjectKind;
use super::planner::Planner;

impl Planner<'_> {
    pub fn store_approval(&mut self) {
        let (header, key) = (&self.broker.header, Annotation::APPROVAL.key);
        let Some(live) = self.seen.stateful_set.as_ref().filter(|_| !header.read_only) else { return };
        let (stored, wanted) = (Approval::from_value(live.annotation(key)), header.approval);
        if stored == wanted {
            return;
        }
        let changes = vec![Change::new(Annotation::APPROVAL.field(), stored.value(), wanted.value())];
        let patch = json!({"metadata": {"annotations": {key: wanted.value()}}});
        let call = Call::Patch { kind: ObjectKind::StatefulSet, name: header.id.name.clone(), patch };
        let step =
            |title| Step::new(title, "Patch", Impact::Tag, &live.object.metadata.uid, changes).sending(Some(call));
        if wanted < stored {
            self.plan.steps.push(step("Take its guard off").removing_guards(stored));
        } else {
            self.plan.steps.push(step("Store its approval").bookkeeping().independent());
        }
    }
}
