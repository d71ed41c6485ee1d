//! Finds the manifest files under the given paths, and decodes their text.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::Problem;
use super::limits::MAX_FILE_BYTES;

pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// Takes UTF-8 and UTF-16, with or without a byte order mark, and any line ending.
    pub fn decode(name: &str, bytes: &[u8]) -> Result<Self, Problem> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Problem::of_file(
                name,
                format!("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20),
                "Split it into several files.",
            ));
        }
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
        };
        // A stray byte is harmless in a comment. In a value, it is reported where the value is read.
        let mut text = match bytes {
            [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(u16::from_le_bytes).into(),
            [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(u16::from_be_bytes).into(),
            _ => String::from_utf8_lossy(bytes),
        };
        // Files joined with `cat` have a byte order mark at each seam.
        for line_end in ["\r\n", "\r", "\n\u{FEFF}"] {
            if text.contains(line_end) {
                text = text.replace(line_end, "\n").into();
            }
        }
        let text = text.trim_start_matches('\u{FEFF}').trim_end_matches('\u{1A}');
        // The parser takes a NUL for the end of the file, which would hide the rest.
        if let Some(offset) = text.find('\0') {
            let problem = Problem::of_file(
                name,
                "there is a NUL byte here, so the file is not text or was only half written",
                "Save it again as UTF-8.",
            );
            return Err(Problem { line: Some(text[..offset].matches('\n').count() + 1), ..problem });
        }
        Ok(Self { name: name.to_owned(), text: text.to_owned() })
    }

    fn read(name: &str, reader: io::Result<impl Read>) -> Result<Self, Problem> {
        let mut bytes = Vec::new();
        reader
            .and_then(|reader| reader.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(name, &error))?;
        Self::decode(name, &bytes)
    }

    pub fn has_manifest_extension(name: &Path) -> bool {
        name.extension()
            .is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)))
    }
}

fn unreadable(name: &str, error: &io::Error) -> Problem {
    Problem::of_file(name, format!("cannot be read: {error}"), "Check the path and its permissions.")
}

/// Reads files, directories and `-`, one at a time. A file that is named twice is read once.
pub fn gather(paths: &[PathBuf]) -> impl Iterator<Item = Result<Source, Problem>> {
    let mut seen = HashSet::new();
    (paths.iter().flat_map(|path| files_under(path)))
        .filter(move |file| {
            file.as_ref().map_or(true, |file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())))
        })
        .map(|file| match file? {
            file if file == Path::new("-") => Source::read("<stdin>", Ok(io::stdin())),
            file => Source::read(&file.to_string_lossy(), std::fs::File::open(&file)),
        })
}

fn files_under(path: &Path) -> Vec<Result<PathBuf, Problem>> {
    if path == Path::new("-") || !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    // Hidden entries hold editors' swap files, `.git`, and the second copy in a mounted ConfigMap.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with('.'));
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let files: Vec<_> = (entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())))
        .filter_map(|entry| match entry {
            Ok(entry) => (entry.file_type().is_file() && Source::has_manifest_extension(entry.path()))
                .then(|| Ok(entry.into_path())),
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => None,
            Err(error) => {
                let name = error.path().unwrap_or(path).to_string_lossy().into_owned();
                Some(Err(unreadable(&name, &error.into())))
            }
        })
        .collect();
    if files.is_empty() {
        return vec![Err(Problem::of_file(
            &path.to_string_lossy(),
            "the directory has no .yaml, .yml or .json file",
            "Check the path.",
        ))];
    }
    files
}

/// Returns a hash that changes when the name or the text of any source does.
pub fn digest_of(sources: impl IntoIterator<Item = impl Borrow<Result<Source, Problem>>>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for read in sources {
        read.borrow()
            .as_ref()
            .map(|source| (&source.name, &source.text))
            .map_err(ToString::to_string)
            .hash(&mut hasher);
    }
    hasher.finish()
}
