//! What is wrong with a manifest, and where.
//!
//! A problem never quotes the line: manifests share files with Kubernetes Secrets.

use std::fmt;

use serde::Serialize;

use super::limits::MAX_PROBLEMS;
use crate::text::printable;

const MOST_SHOWN: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Problem {
    pub file: Box<str>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub field: Option<String>,
    pub message: String,
    pub help: String,
}

impl Problem {
    pub fn of_file(file: &str, message: impl Into<String>, help: &str) -> Self {
        Self { file: file.into(), message: message.into(), help: help.to_owned(), ..Self::default() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(&self.file))?;
        for number in [self.line, self.column].into_iter().flatten() {
            write!(f, ":{number}")?;
        }
        if let Some(field) = &self.field {
            write!(f, ": {}", printable(field))?;
        }
        write!(f, ": {}\n  {}", printable(&self.message), printable(&self.help))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problems(pub Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for problem in self.0.iter().take(MOST_SHOWN) {
            writeln!(f, "{problem}")?;
        }
        if self.0.len() > MOST_SHOWN {
            writeln!(f, "... and {} more.", self.0.len() - MOST_SHOWN)?;
        }
        if self.0.len() >= MAX_PROBLEMS {
            f.write_str("At least ")?;
        }
        write!(f, "{} in the manifests. Nothing was changed.", crate::text::count(self.0.len(), "problem"))
    }
}

/// Collects the problems of one file.
pub struct Report<'a> {
    pub file: &'a str,
    problems: Vec<Problem>,
    contradictions: Vec<Problem>,
}

impl<'a> Report<'a> {
    pub fn new(file: &'a str) -> Self {
        Self { file, problems: Vec::new(), contradictions: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
    }

    pub fn add(&mut self, at: Position, field: &str, message: impl Into<String>, help: impl Into<String>) {
        if !self.is_full() {
            self.problems.push(self.problem_at(at, field, &message.into(), help.into()));
        }
    }

    pub fn add_contradiction(&mut self, at: Position, field: &str, message: &str, help: &str) {
        if self.contradictions.len() < MAX_PROBLEMS {
            self.contradictions.push(self.problem_at(at, field, message, help.to_owned()));
        }
    }

    fn problem_at(&self, at: Position, field: &str, message: &str, help: String) -> Problem {
        Problem {
            file: self.file.into(),
            line: Some(at.line as usize),
            column: Some(at.column as usize),
            field: (!field.is_empty()).then(|| shortened(field)),
            message: shortened(message),
            help,
        }
    }

    /// Returns the problems, and then the contradictions.
    pub fn finish(mut self) -> (Vec<Problem>, Vec<Problem>) {
        self.problems.sort_by_key(|problem| (problem.line, problem.column));
        self.problems.dedup();
        (self.problems, self.contradictions)
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(400) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns the candidate of which `typed` is probably a misspelling.
pub fn near_miss<'a>(typed: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let squeezed =
        |name: &str| name.chars().take(100).filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase();
    let typed = squeezed(typed);
    (candidates.iter().map(|candidate| (strsim::damerau_levenshtein(&typed, &squeezed(candidate)), *candidate)))
        .min()
        .filter(|(distance, _)| *distance <= (typed.len() / 3).clamp(1, 4))
        .map(|(_, candidate)| candidate)
}

/// Returns the help text for a name that is not among `candidates`.
pub fn closest(typed: &str, candidates: &[&str]) -> String {
    near_miss(typed, candidates)
        .map_or_else(|| format!("Use one of: {}.", candidates.join(", ")), |name| format!("Did you mean {name}?"))
}
