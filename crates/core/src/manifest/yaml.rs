//! Parses YAML text into trees, one document at a time and within the limits.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use saphyr_parser::{BufferedInput, Event, Marker, Parser, ScalarStyle, Tag};

use super::limits::{BYTES_IN_A_VALUE, MAX_ALIASED_VALUES, MAX_DEPTH, MAX_TOKENS_AHEAD, MAX_VALUES};
use super::node::{Content, Entry, Node};
use super::problem::{Position, Report};

/// A fatal error leaves the rest of the file unreadable.
struct Fatal {
    at: Position,
    message: String,
    help: &'static str,
}

/// The documents of one file, read one at a time.
pub struct Documents<'a> {
    text: &'a str,
    parser: Parser<'a, BufferedInput<Metered<'a>>>,
    tokens_ahead: Rc<Cell<usize>>,
    /// The parser is given this prefix before the text, so columns on the first line are corrected for it.
    prefix: &'static str,
    last_position: Position,
    anchors: HashMap<usize, Node>,
    aliased_values: usize,
    /// The run holds this many values, in its manifests and in the current document so far.
    values: usize,
    is_our_api: &'a dyn Fn(&str) -> bool,
}

/// Feeds characters to the parser, and ends early once the parser has read too far beyond its last event.
struct Metered<'a> {
    chars: std::iter::Chain<std::str::Chars<'static>, std::str::Chars<'a>>,
    tokens_ahead: Rc<Cell<usize>>,
    is_in_word: bool,
}

impl Iterator for Metered<'_> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        let c = self.chars.next()?;
        let (tokens, is_in_word) = match c {
            ' ' | '\n' | '\t' => (0, false),
            ':' | '?' => (3, false),
            ',' | '[' | ']' | '{' | '}' | '"' | '\'' => (1, false),
            _ => (usize::from(!self.is_in_word), true),
        };
        self.is_in_word = is_in_word;
        self.tokens_ahead.set(self.tokens_ahead.get() + tokens);
        (self.tokens_ahead.get() <= MAX_TOKENS_AHEAD).then_some(c)
    }
}

impl<'a> Documents<'a> {
    /// Prepares to read `text`. To save memory, only the names are kept of a document whose `apiVersion` is not ours.
    pub fn new(text: &'a str, is_our_api: &'a dyn Fn(&str) -> bool) -> Self {
        // After `---` on the same line a bracket cannot open a key, so the parser need not buffer a whole JSON file.
        let prefix = if text.starts_with('{') { "--- " } else { "" };
        let tokens_ahead = Rc::new(Cell::new(0));
        let chars = Metered {
            chars: prefix.chars().chain(text.chars()),
            tokens_ahead: Rc::clone(&tokens_ahead),
            is_in_word: false,
        };
        let (parser, anchors) = (Parser::new_from_iter(chars), HashMap::new());
        Self {
            text,
            parser,
            tokens_ahead,
            prefix,
            last_position: Position::default(),
            anchors,
            aliased_values: 0,
            values: 0,
            is_our_api,
        }
    }

    /// Reads the next document. `held` is the number of values in the manifests read so far.
    pub fn next(&mut self, held: usize, report: &mut Report) -> Option<Node> {
        self.values = held;
        self.next_document(report).unwrap_or_else(|fatal| {
            report.add(fatal.at, "", fatal.message, fatal.help);
            None
        })
    }

    fn next_document(&mut self, report: &mut Report) -> Result<Option<Node>, Fatal> {
        self.anchors.clear();
        loop {
            match self.event()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::DocumentStart(_), _) => return self.node(0, false, report),
                _ => {}
            }
        }
    }

    fn event(&mut self) -> Result<(Event<'a>, Position), Fatal> {
        let indent = self.prefix.len();
        let position = |marker: &Marker| {
            let column = marker.col().saturating_sub(if marker.line() == 1 { indent } else { 0 }) + 1;
            Position { line: marker.line() as u32, column: column as u32 }
        };
        let event = self.parser.next_event();
        if self.tokens_ahead.replace(0) > MAX_TOKENS_AHEAD {
            return Err(Fatal {
                at: self.last_position,
                message: format!("a value after this has more than the limit of {MAX_TOKENS_AHEAD} words and marks"),
                help: "Make it smaller, or write it as indented YAML without brackets.",
            });
        }
        match event {
            Some(Ok((event, span))) => {
                self.last_position = position(&span.start);
                Ok((event, self.last_position))
            }
            Some(Err(error)) if error.info().contains("recursion limit") => Err(too_deep(position(error.marker()))),
            // The parser blames the value before the line that has the tab.
            Some(Err(error)) if error.info().contains("tab") => {
                let at = position(error.marker());
                let indented = (1..)
                    .zip(self.text.lines())
                    .skip(at.line.saturating_sub(1) as usize)
                    .find(|(_, line)| line.trim_start_matches(' ').starts_with('\t'));
                Err(Fatal {
                    at: indented.map_or(at, |(line, _)| Position { line, column: 1 }),
                    message: "YAML allows no tab here".into(),
                    help: "Indent with spaces.",
                })
            }
            Some(Err(error)) => Err(Fatal {
                at: position(error.marker()),
                message: format!("this is not valid YAML or JSON: {}", error.info()),
                help: "Check the quotes, brackets and indentation here and on the lines around.",
            }),
            None => Ok((Event::StreamEnd, Position::default())),
        }
    }

    /// Reads a node, or returns `None` at the end of the enclosing list or map. A skimmed node keeps only a `name`.
    fn node(&mut self, level: usize, is_skimmed: bool, report: &mut Report) -> Result<Option<Node>, Fatal> {
        let (event, at) = self.event()?;
        if level > MAX_DEPTH {
            return Err(too_deep(at));
        }
        let is_plain = matches!(event, Event::Scalar(_, ScalarStyle::Plain, _, None));
        let (content, anchor, tag) = match event {
            Event::Alias(anchor) => return self.alias(anchor, at, level).map(Some),
            Event::Scalar(text, style, anchor, tag) => {
                let is_null = style == ScalarStyle::Plain
                    && tag.as_deref().is_none_or(|tag| tag.suffix == "null")
                    && ["", "~", "null", "Null", "NULL"].contains(&&*text);
                (if is_null { Content::Null } else { Content::Scalar((*text).into()) }, anchor, tag)
            }
            // A node with an anchor is never skimmed, since an alias may use it in a part that is kept.
            Event::SequenceStart(anchor, tag) => {
                (self.list(level + 1, is_skimmed && anchor == 0, report)?, anchor, tag)
            }
            Event::MappingStart(anchor, tag) => (self.map(level + 1, is_skimmed && anchor == 0, report)?, anchor, tag),
            _ => return Ok(None),
        };
        let node = Node { is_plain, ..measured(at, content, tag.as_deref()) };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        if !is_skimmed || anchor != 0 {
            // Anchors and tags take memory too, so they count as extra values.
            let extras = usize::from(anchor != 0) * 2 + usize::from(node.custom_tag.is_some());
            self.hold(node.text().map_or(1, |_| node.weight as usize) + extras, at)?;
        }
        Ok(Some(node))
    }

    fn hold(&mut self, values: usize, at: Position) -> Result<(), Fatal> {
        self.values += values;
        if self.values <= MAX_VALUES {
            return Ok(());
        }
        Err(Fatal {
            at,
            message: format!("with the manifests before it, this has more than the limit of {MAX_VALUES} values"),
            help: "Write a List as separate documents, or split the fleet over several runs, each with its own owner.",
        })
    }

    fn list(&mut self, level: usize, is_skimmed: bool, report: &mut Report) -> Result<Content, Fatal> {
        let items = std::iter::from_fn(|| self.node(level, is_skimmed, report).transpose());
        items.filter(|item| !is_skimmed || item.is_err()).collect::<Result<_, _>>().map(Content::List)
    }

    fn map(&mut self, level: usize, is_skimmed: bool, report: &mut Report) -> Result<Content, Fatal> {
        let (mut pairs, mut is_foreign) = (Vec::new(), false);
        while let Some(key) = self.node(level, is_skimmed, report)? {
            let skims = is_skimmed || (is_foreign && key.text() != Some("items"));
            let Some(value) = self.node(level, skims, report)? else { break };
            if level == 1 && key.text() == Some("apiVersion") {
                is_foreign = value.text().is_some_and(|api| !(self.is_our_api)(api));
            }
            if !is_skimmed || (key.text() == Some("name") && pairs.is_empty() && value.text().is_some()) {
                pairs.push(Entry { key, value });
            }
        }
        Ok(Content::Map(resolved(pairs, report).into()))
    }

    fn alias(&mut self, anchor: usize, at: Position, level: usize) -> Result<Node, Fatal> {
        let Some(node) = self.anchors.get(&anchor) else {
            return Err(Fatal {
                at,
                message: "this alias names an anchor that encloses it or is in another document".into(),
                help: "Define the anchor earlier in the same document.",
            });
        };
        self.aliased_values += node.weight as usize;
        if self.aliased_values > MAX_ALIASED_VALUES {
            return Err(Fatal {
                at,
                message: format!("aliases expand to more than the limit of {MAX_ALIASED_VALUES} values"),
                help: "Use fewer or smaller anchors.",
            });
        }
        if level + usize::from(node.depth) > MAX_DEPTH {
            return Err(too_deep(at));
        }
        // A merge key copies the entries of an aliased map, so they count toward the limit.
        let node = node.clone();
        self.hold(1 + node.entries().map_or(0, <[Entry]>::len), at)?;
        Ok(node)
    }
}

fn too_deep(at: Position) -> Fatal {
    Fatal {
        at,
        message: format!("the nesting is deeper than the limit of {MAX_DEPTH} levels"),
        help: "No manifest needs this many; look for a bracket that is not closed.",
    }
}

fn measured(at: Position, content: Content, tag: Option<&Tag>) -> Node {
    let add = |(weight, depth): (u32, u8), child: &Node| (weight + child.weight, depth.max(child.depth + 1));
    let (weight, depth) = match &content {
        Content::Null => (1, 0),
        Content::Scalar(text) => (1 + (text.len() / BYTES_IN_A_VALUE) as u32, 0),
        Content::List(items) => items.iter().fold((1, 0), add),
        Content::Map(entries) => entries.iter().flat_map(|entry| [&entry.key, &entry.value]).fold((1, 0), add),
    };
    let custom_tag = tag
        .filter(|tag| !tag.is_yaml_core_schema())
        .map(|tag| Rc::new(tag.to_string().chars().take(BYTES_IN_A_VALUE).collect()));
    Node { at, content: Rc::new(content), custom_tag, is_plain: false, weight, depth }
}

/// Reports duplicate keys, and resolves merge keys.
fn resolved(mut pairs: Vec<Entry>, report: &mut Report) -> Vec<Entry> {
    let (mut merged, mut is_kept) = (Vec::new(), Vec::with_capacity(pairs.len()));
    let mut lines: HashMap<&str, u32> = HashMap::with_capacity(pairs.len());
    for Entry { key, value } in &pairs {
        let name = key.text().unwrap_or_default();
        let earlier = key.text().filter(|name| *name != "<<").and_then(|name| lines.insert(name, key.at.line));
        is_kept.push(name != "<<" && earlier.is_none());
        if let Some(first) = earlier {
            let help =
                if name == "apiVersion" { "Put a line with --- between two documents." } else { "Keep one of them." };
            report.add(key.at, name, format!("is a duplicate key; the first is on line {first}"), help);
        } else if name == "<<" {
            for source in value.items().unwrap_or(std::slice::from_ref(value)) {
                match source.entries() {
                    Some(source) => merged.extend(source),
                    None => report.add(
                        key.at,
                        name,
                        "can only merge maps",
                        "Give it an alias of a map, or a list of such aliases.",
                    ),
                }
            }
        }
    }
    let mut seen = HashSet::new();
    let merged: Vec<Entry> = merged
        .into_iter()
        .filter(|entry| !lines.contains_key(entry.name()) && seen.insert(entry.name()))
        .cloned()
        .collect();
    let mut is_kept = is_kept.into_iter();
    pairs.retain(|_| is_kept.next() == Some(true));
    pairs.extend(merged);
    pairs
}
