//! How an ownership record is stored: as a log of parameters, each written once.
//!
//! Parameter Store has no conditional update, but a create fails if the name is taken. So:
//!
//! 1. Segments are numbered. A writer that has read up to N creates N + 1, and one that loses that race reads again.
//! 2. A segment holds changed entries, and a later segment's entry overrides an earlier one's.
//! 3. The rest of its 4 KB is filled with the oldest entries that still count, so that old segments empty.
//! 4. It names the first segment that is still needed. Those before it are ignored, and deleted.
//!
//! A segment is `1.` and then gzipped JSON in base64. This is a stored format.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::json;

use super::record::{Edit, Entry, Record, Subject};
use crate::msk::names;

pub const ROOT: &str = "/brokerkeeper/ownership";
const FORMAT: &str = "1.";
/// A parameter in the free tier holds this many bytes.
const MOST_BYTES: usize = 4096;
/// No segment can fit this many entries, so the search for how many fit stops here.
const MOST_ENTRIES: usize = 2000;

/// Maps each segment's number to its parameter's value.
pub type Segments = BTreeMap<u64, String>;

/// Returns the record's path. It has the cluster's id, so a new cluster of the same name starts with no entry.
pub fn path_of(cluster_arn: &str) -> String {
    let id = cluster_arn.rsplit('/').next().unwrap_or_default();
    format!("{ROOT}/{}/{id}", names::name_in(cluster_arn, "cluster").unwrap_or_default())
}

#[derive(Deserialize)]
struct Segment {
    first: u64,
    /// `None` removes the entry.
    entries: Vec<(Subject, Option<Entry>)>,
}

fn decode(value: &str) -> Option<Segment> {
    let (packed, mut json) = (BASE64_STANDARD.decode(value.strip_prefix(FORMAT)?).ok()?, Vec::new());
    GzDecoder::new(&packed[..]).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

fn encode(first: u64, entries: &[String]) -> String {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    let written = write!(packer, r#"{{"first":{first},"entries":[{}]}}"#, entries.join(","));
    let packed = written.and_then(|()| packer.finish()).expect("a write to memory does not fail");
    format!("{FORMAT}{}", BASE64_STANDARD.encode(packed))
}

pub struct Replayed {
    pub record: Record,
    /// A needed segment is missing. Older entries are left out too, since it may have overridden them.
    pub has_gap: bool,
    /// These segments are no longer needed, and can be deleted.
    pub obsolete: Vec<u64>,
}

/// Replays the segments into a record. The error is the number of a segment that cannot be decoded.
pub fn read(segments: &Segments) -> Result<Replayed, u64> {
    let last = segments.keys().next_back().copied().unwrap_or(0);
    let (mut entries, mut number, mut first) = (BTreeMap::new(), last, None);
    while let Some(value) = segments.get(&number).filter(|_| number > 0 && first.is_none_or(|first| number >= first)) {
        let segment = decode(value).ok_or(number)?;
        first.get_or_insert(segment.first);
        for (subject, entry) in segment.entries {
            entries.entry(subject).or_insert(entry.map(|entry| (number, entry)));
        }
        number -= 1;
    }
    let entries = entries.into_iter().filter_map(|(subject, entry)| Some((subject, entry?))).collect();
    Ok(Replayed {
        record: Record::new(entries, last),
        has_gap: first.is_some_and(|first| number >= first),
        obsolete: segments.keys().copied().filter(|number| Some(*number) < first).collect(),
    })
}

/// Returns the greatest count from `least` to `most` that fits, or else `least`.
fn most_that_fit(least: usize, most: usize, fits: impl Fn(usize) -> bool) -> usize {
    if fits(most) { most } else { least + Vec::from_iter(least + 1..most).partition_point(|count| fits(*count)) }
}

/// Encodes the next segment, with as many of the edits as fit. Returns `None` if even the first is too large.
pub fn next(record: &Record, edits: &[&Edit]) -> Option<String> {
    let number = record.last + 1;
    let mut lines: Vec<_> =
        edits.iter().take(MOST_ENTRIES).map(|edit| json!([edit.subject, edit.to]).to_string()).collect();
    // Half is left for old entries, or a stream of edits would never let a segment go.
    lines.truncate(most_that_fit(1, lines.len(), |count| encode(number, &lines[..count]).len() <= MOST_BYTES / 2));
    let edited = lines.len();
    let mut others: Vec<_> = record.entries.iter().collect();
    let replaced: std::collections::BTreeSet<_> = edits[..edited].iter().map(|edit| &edit.subject).collect();
    others.retain(|(subject, _)| !replaced.contains(subject));
    others.sort_by_key(|(_, (segment, _))| *segment);
    lines.extend(others.iter().take(MOST_ENTRIES).map(|(subject, (_, entry))| json!([subject, entry]).to_string()));
    let with =
        |count: usize| encode(others.get(count - edited).map_or(number, |(_, (segment, _))| *segment), &lines[..count]);
    let value = with(most_that_fit(edited, lines.len(), |count| with(count).len() <= MOST_BYTES));
    (value.len() <= MOST_BYTES).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(number: usize) -> Entry {
        let manifest = format!("team-{}/topic-{number}", number % 7);
        Entry { owner: Some("us".into()), manifest, configs: ["retention.ms".to_owned()].into(), ..Entry::default() }
    }

    fn commit(segments: &mut Segments, edits: &[Edit]) {
        loop {
            let Replayed { record, obsolete, has_gap } = read(segments).unwrap();
            assert!(!has_gap);
            segments.retain(|number, _| !obsolete.contains(number));
            let due: Vec<_> = edits.iter().filter(|edit| record.get(&edit.subject) != edit.to.as_ref()).collect();
            if due.is_empty() {
                return;
            }
            segments.insert(record.last + 1, next(&record, &due).unwrap());
        }
    }

    fn setting(number: usize, to: Option<Entry>) -> Edit {
        Edit { subject: Subject::Topic(format!("topic-{number}")), from: None, to }
    }

    #[test]
    fn any_series_of_edits_reads_back_and_takes_few_segments() {
        let (mut rng, mut segments, mut expected) = (fastrand::Rng::with_seed(22), Segments::new(), BTreeMap::new());
        for _ in 0..25 {
            let numbers: std::collections::BTreeSet<_> = (0..rng.usize(1..250)).map(|_| rng.usize(..900)).collect();
            let edits: Vec<_> = numbers
                .into_iter()
                .map(|number| setting(number, (rng.u8(..4) > 0).then(|| entry(rng.usize(..9999)))))
                .collect();
            commit(&mut segments, &edits);
            expected.extend(edits.into_iter().map(|edit| (edit.subject, edit.to)));
            let record = read(&segments).unwrap().record;
            assert!(record.iter().eq(expected.iter().filter_map(|(subject, entry)| Some((subject, entry.as_ref()?)))));
            assert!(
                segments.len() <= 6 && segments.values().all(|value| value.len() <= MOST_BYTES),
                "{}",
                segments.len()
            );
        }
    }

    #[test]
    fn a_slow_writer_that_reuses_a_deleted_number_changes_nothing() {
        let mut segments = Segments::new();
        let late = next(&Record::default(), &[&setting(9, Some(entry(9)))]).unwrap();
        (0..2).for_each(|number| commit(&mut segments, &[setting(number, Some(entry(number)))]));
        assert_eq!(segments.insert(1, late), None);
        let Replayed { record, obsolete, .. } = read(&segments).unwrap();
        assert_eq!((record.iter().count(), obsolete), (2, vec![1]));
    }

    #[test]
    fn a_lost_segment_never_brings_back_an_older_entry() {
        let line = |entry: Entry| json!([Subject::Topic("a".into()), entry]).to_string();
        let deletable = Entry { deletion_policy: Some("delete".into()), ..entry(1) };
        let segments = [(1, encode(1, &[line(deletable)])), (3, encode(1, &[]))].into();
        let optional_read = read(&segments).unwrap();
        assert!(optional_read.has_gap && optional_read.record.iter().next().is_none());
        assert_eq!(read(&[(4, "2.AAAA".to_owned())].into()).err(), Some(4));
    }

    #[test]
    fn the_stored_format_does_not_change() {
        let text = r#"[{"topic":"a"},{"owner":"us","manifest":"shop/a","deletionProtection":"true","deletionPolicy":"delete","handOver":"shop/b them","configs":["retention.ms"],"login":"admin","urgent":"1 2","writeByAws":{"aim":"3","at":"2026-01-01T00:00:00Z"}}]"#;
        let segments = [(7, encode(7, &[text.to_owned(), r#"[{"principal":"User:b"},null]"#.to_owned()]))].into();
        let record = read(&segments).unwrap().record;
        assert_eq!(record.iter().map(|entry| json!(entry).to_string()).collect::<Vec<_>>(), [text]);
        for text in [
            r#"[{"topic":"a"},{"manifest":"shop/a","sharedWith":{"b":{"allow":["read","write"],"prefixes":["b."]}}}]"#,
            r#"[{"principal":"User:a"},{"manifest":"shop/a","quotas":["producer_byte_rate"]}]"#,
            r#"[{"team":"a"},{"manifest":"shop/a","terms":{"namespaces":["a"],"prefixes":["a."],"partitions":1,"leastConfigs":{"b":2},"mostConfigs":{"b":3},"defaultQuotas":{"c":4.5},"mostQuotas":{"c":5.0}}}]"#,
        ] {
            let record = read(&[(1, encode(1, &[text.to_owned()]))].into()).unwrap().record;
            assert_eq!(record.iter().map(|entry| json!(entry).to_string()).collect::<Vec<_>>(), [text]);
        }
        assert_eq!(
            path_of("arn:aws:kafka:us-east-1:123456789012:cluster/orders/abc-1"),
            "/brokerkeeper/ownership/orders/abc-1"
        );
    }
}
