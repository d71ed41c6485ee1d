//! Compresses the documents that are stored for a broker.

use std::io::{Read, Write};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

const LARGEST_UNZIPPED: u64 = 64 << 20;

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    // Writing to memory cannot fail.
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default()
}

pub fn gunzip(bytes: &[u8]) -> Option<String> {
    let mut unzipped = String::new();
    GzDecoder::new(bytes).take(LARGEST_UNZIPPED).read_to_string(&mut unzipped).ok()?;
    Some(unzipped)
}
