//! Tracks when certificates expire. On Kubernetes, the operator can read every file itself.

use brokerkeeper_core::plan::Refusal;
use serde_json::Value;

use super::planner::Planner;
use super::revision::{Revision, texts_of};
use crate::mqtt::broker::Content;
use crate::mqtt::validity::Dates;

fn secret_file(values: &Value, name: &str) -> Option<String> {
    texts_of(values.get(format!("spec.files.{name}"))?).last()
}

impl Planner<'_> {
    pub fn check_dates(&self, revision: &Revision) -> Result<(), Refusal> {
        let text_of = |name: &str| match self.broker.broker.files.get(name)? {
            Content::Text(text) => Some(text.clone()),
            Content::Secret(_) => secret_file(&revision.values, name),
        };
        Dates::read(&self.broker.bundle.dated, self.context.now, text_of).check(self.context.now)
    }

    /// Adds the expiry dates to the plan. Returns a refusal if an expired file locks clients out.
    pub fn report_dates(&mut self) -> Option<Refusal> {
        let dated = Some(&self.broker.bundle.dated).filter(|dated| !dated.is_empty())?;
        let running = self.running_launch()?["revision"].take();
        let inline = |name: &str| running["bundle"]["files"][name][0].as_str().map(str::to_owned);
        let text_of = |name: &str| inline(name).or_else(|| secret_file(&running["secrets"], name));
        Dates::read(dated, self.context.now, text_of).report(dated, self.context.now, &mut self.plan)
    }
}
