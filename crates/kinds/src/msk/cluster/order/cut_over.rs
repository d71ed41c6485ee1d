//! The way out for a change that no operation makes.

use brokerkeeper_core::plan::{Change, Refusal};

pub const CUT_OVER: &str = "For a new cluster with the same data, follow docs/guides/cut-over.md.";

/// Refuses a change that needs a new cluster.
pub fn immutable(change: &Change) -> Refusal {
    Refusal { help: format!("Write {} again. {CUT_OVER}", Change::show(&change.from)), ..Refusal::immutable(change) }
}
