//! The refusals and notices that come up while a cluster's fields are compared.

use brokerkeeper_core::plan::{Plan, Refusal};

/// Writes refusals and notices under the manifest's own field names.
pub struct Findings<'a> {
    pub prefix: &'a str,
    pub plan: &'a mut Plan,
}

impl Findings<'_> {
    pub fn refuse(&mut self, field: &str, reason: impl Into<String>, help: impl Into<String>) {
        self.plan.refusals.push(Refusal::invalid(format!("{}{field}", self.prefix), reason, help));
    }

    pub fn notice(&mut self, field: &str, text: impl AsRef<str>) {
        self.plan.notices.push(format!("{}{field}: {}", self.prefix, text.as_ref()));
    }

    /// Resolves a value that counts only while the `enabled` beside it is true. `current` is `None` if that is off.
    pub fn switched<T: Clone>(
        &mut self,
        field: &str,
        enabled: Option<bool>,
        declared: Option<&T>,
        current: Option<&T>,
    ) -> Option<T> {
        if enabled.unwrap_or(current.is_some()) {
            if declared.or(current).is_none() {
                self.refuse(field, "It is missing, and the enabled beside it is true.", "Add it.");
            }
            return declared.or(current).cloned();
        }
        if declared.is_some() && enabled.is_none() {
            self.refuse(
                field,
                "It would have no effect, because the feature is off.",
                "Write enabled: true beside it, or enabled: false if that is meant.",
            );
        }
        None
    }
}

pub(crate) fn or<T: Clone>(declared: &Option<T>, current: &T) -> T {
    declared.as_ref().unwrap_or(current).clone()
}
