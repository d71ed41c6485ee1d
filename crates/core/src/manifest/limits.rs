//! Limits on the input. Together they keep a run within 256 MB; the benchmark measures each at its limit.

pub const MAX_FILE_BYTES: usize = 16 << 20;
pub const MAX_DEPTH: usize = 64;
/// Memory is counted in YAML values, and this much text counts as one more value.
pub const BYTES_IN_A_VALUE: usize = 64;
/// The aliases of one file may expand to at most this many values.
pub const MAX_ALIASED_VALUES: usize = 1_000_000;
/// This limit covers all the manifests read so far, plus the document that is being read.
pub const MAX_VALUES: usize = 1_200_000;
/// Each manifest is charged this many values for its header.
pub const VALUES_IN_A_HEADER: usize = 16;
/// One manifest has a lower limit, since it is held three times while it is read: as YAML, as JSON and as its spec.
pub const MAX_VALUES_IN_A_MANIFEST: usize = 100_000;
/// The look-ahead is limited, since the parser buffers a bracketed value until it knows that no colon follows.
pub const MAX_TOKENS_AHEAD: usize = 500_000;
/// Reading stops after this many problems.
pub const MAX_PROBLEMS: usize = 1000;
