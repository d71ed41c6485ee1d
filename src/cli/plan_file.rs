//! Reads and writes the file of `plan --out`.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use brokerkeeper_core::manifest::{MAX_FILE_BYTES, Source};
use brokerkeeper_engine::saved_plan::SavedPlan;

use super::Failure;

pub fn read(path: &Path) -> Result<Arc<SavedPlan>, Failure> {
    let unusable = |reason: String| {
        Failure::Usage(format!("--plan {} cannot be used: {reason}. Make one with plan --out.", path.display()))
    };
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).map(|file| file.take(MAX_FILE_BYTES as u64 + 1));
    file.and_then(|mut file| file.read_to_end(&mut bytes)).map_err(|error| unusable(error.to_string()))?;
    let source = Source::decode("", &bytes).map_err(|problem| unusable(problem.message))?;
    SavedPlan::parse(&source.text).map(Arc::new).map_err(unusable)
}

pub fn write(path: &Path, plan: &SavedPlan) -> Result<(), Failure> {
    let text = serde_json::to_string_pretty(plan).unwrap_or_default() + "\n";
    std::fs::write(path, text)
        .map_err(|error| Failure::Unwritten(format!("The plan cannot be saved to {}: {error}.", path.display())))
}
