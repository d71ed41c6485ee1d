//! Tracks when certificates expire. On Kubernetes, the operator can read every file itself.

use brokerkeeper_core::plan::Refusal;
use serde::Deserialize;

use super::planner::Planner;
use super::revision::texts_of;
use crate::mqtt::broker::FILES;
use crate::mqtt::credentials::{Proof, Secrets};
use crate::mqtt::validity::Dates;

fn secret_file(values: &Secrets, name: &str) -> Option<String> {
    texts_of(values.get(&format!("{FILES}{name}"))?).last()
}

impl Planner<'_> {
    /// Returns the dates of the manifest's files, whose secrets have these values.
    pub fn dates_of(&self, values: &Secrets) -> Dates {
        let inline = |name: &str| self.broker.broker.files.get(name)?.text().map(str::to_owned);
        Dates::read(&self.broker.bundle.dated, self.context.now, |name| {
            inline(name).or_else(|| secret_file(values, name))
        })
    }

    /// Adds the expiry dates to the plan. Returns a refusal if an expired file locks clients out.
    pub fn report_dates(&mut self) -> Option<Refusal> {
        let dated = Some(&self.broker.bundle.dated).filter(|dated| !dated.is_empty())?;
        let (revision, running) = (self.seen.revision()?, self.running_launch()?["revision"].take());
        let mut values = Secrets::deserialize(&running["secrets"]).unwrap_or_default();
        let is_proved = self.seen.stored_credentials(revision).is_some_and(|stored| stored.index.is_proved());
        let proof = if is_proved { Proof::Whole } else { Proof::Earlier };
        values.extend(self.credentials.get(revision).into_iter().flat_map(|stored| stored.working(&proof)));
        let inline = |name: &str| running["bundle"]["files"][name][0].as_str().map(str::to_owned);
        let text_of = |name: &str| inline(name).or_else(|| secret_file(&values, name));
        Dates::read(dated, self.context.now, text_of).report(dated, self.context.now, &mut self.plan)
    }
}
