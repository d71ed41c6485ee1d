//! The file of `plan --out`. It names steps by their keys and manifests by a hash, so it has none of their values.

use std::collections::{BTreeMap, HashSet};

use brokerkeeper_core::plan::{Cause, Facts, Health, Impact, Key, Refusal, Step};
use brokerkeeper_core::resource::{Header, ResourceId};
use serde::{Deserialize, Serialize};

use crate::declared::Declared;
use crate::report::Report;

const FORMAT: &str = "brokerkeeper.dev/plan";
const VERSION: u64 = 1;
const PLAN_AGAIN: &str = "Run plan --out again, and have that reviewed.";

#[derive(Deserialize, Serialize)]
pub struct SavedPlan {
    format: String,
    version: u64,
    owner: String,
    /// The resources are keyed by `KIND/NAMESPACE/NAME`.
    resources: BTreeMap<String, SavedResource>,
}

#[derive(Deserialize, Serialize)]
struct SavedResource {
    /// The manifest's fingerprint is `None` for a resource that is pruned.
    manifest: Option<String>,
    steps: Vec<SavedStep>,
}

#[derive(Deserialize, Serialize)]
struct SavedStep {
    key: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<String>,
    call: String,
    title: String,
}

fn name_of(id: &ResourceId) -> String {
    format!("{}/{}", id.kind, id.path())
}

fn fingerprint(header: &Header) -> Option<String> {
    header.fingerprint.map(|key| key.to_string())
}

impl SavedPlan {
    pub fn of(owner: &str, declared: &Declared, reports: &[Report]) -> Self {
        let step = |step: &Step| SavedStep {
            key: step.key.to_string(),
            parts: step.delivery.parts().iter().map(Key::to_string).collect(),
            call: step.call.into(),
            title: step.title.clone(),
        };
        let resource = |report: &Report| {
            let manifest = declared.header(&report.id).and_then(fingerprint);
            (name_of(&report.id), SavedResource { manifest, steps: report.plan.steps.iter().map(step).collect() })
        };
        let resources = reports.iter().map(resource).collect();
        Self { format: FORMAT.to_owned(), version: VERSION, owner: owner.to_owned(), resources }
    }

    /// Parses a saved plan. The error is a clause, for the caller to put in a sentence.
    pub fn parse(text: &str) -> Result<Self, String> {
        // The other fields are skipped, since a tree of any JSON takes many times the memory of its text.
        #[derive(Deserialize)]
        struct Heading {
            format: String,
            version: u64,
        }
        let heading: Heading = serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => "it is not a saved plan".to_owned(),
            false => format!("it is not a saved plan ({error})"),
        })?;
        match (heading.format.as_str(), heading.version) {
            (FORMAT, VERSION) => serde_json::from_str(text).map_err(|error| format!("it is damaged ({error})")),
            (FORMAT, version) => Err(format!("it has version {version}, and this release reads {VERSION}")),
            _ => Err("it is not a saved plan".to_owned()),
        }
    }

    /// Refuses a step that was not saved. Bookkeeping and repairs after a failed rollout pass, as no plan has them.
    pub(crate) fn check_step(&self, id: &ResourceId, step: &Step, facts: &Facts) -> Result<(), Refusal> {
        let saved = self.resources.get(&name_of(id)).map_or(&[][..], |resource| &resource.steps);
        let is_clearing_up = step.is_bookkeeping() || (step.impact == Impact::Repair && facts.health != Health::Well);
        let has_part = |part: &Key| saved.iter().any(|saved| saved.parts.contains(&part.to_string()));
        let is_regrouped = !step.delivery.parts().is_empty() && step.delivery.parts().iter().all(has_part);
        if saved.iter().any(|saved| saved.key == step.key.to_string())
            || is_regrouped
            || (step.is_bookkeeping() && step.impact == Impact::Tag)
            || (is_clearing_up && !saved.is_empty())
        {
            return Ok(());
        }
        Err(Refusal::new(Cause::Unreviewed, "spec", format!("The saved plan lacks the step: {step}."), PLAN_AGAIN))
    }

    /// Compares fresh plans, made with no regard to this one, and lists in the error each way in which they exceed it.
    pub fn check(&self, owner: &str, declared: &Declared, reports: &[Report]) -> Result<(), String> {
        let mut faults = Vec::new();
        if self.owner != owner {
            faults.push(format!("It was made for the owner {:?}, not {owner:?}.", self.owner));
        }
        for Report { id, plan, error, .. } in reports {
            let (saved, now) = (self.resources.get(&name_of(id)), declared.header(id).and_then(fingerprint));
            if saved.is_some_and(|saved| saved.manifest != now) {
                faults.push(format!("{id}: Its manifest has been edited since."));
            }
            faults.extend(error.iter().map(|error| format!("{id}: It cannot be planned. {error}")));
            if let Some(wait) = plan.busy.as_ref().filter(|_| plan.is_unread) {
                faults.push(format!("{id}: It cannot be read while waiting for {wait}."));
            }
            let lacking = plan.steps.iter().filter_map(|step| self.check_step(id, step, &plan.facts).err());
            faults.extend(lacking.map(|refusal| format!("{id}: {}", refusal.reason)));
        }
        // A removed manifest is a fault too, since a later wave would no longer wait for it.
        let declared: HashSet<_> = declared.ids().map(name_of).collect();
        let gone = self.resources.iter().filter(|(name, saved)| saved.manifest.is_some() && !declared.contains(*name));
        faults.extend(gone.map(|(name, _)| format!("{name}: Its manifest has been removed since.")));
        if faults.is_empty() {
            return Ok(());
        }
        Err(format!("{}\nThe saved plan is refused, and nothing was changed. {PLAN_AGAIN}", faults.join("\n")))
    }
}
