//! YAML as a tree that knows its positions. Scalars stay text, so `3.10` is never a number.

use std::rc::Rc;

use super::problem::Position;

#[derive(Clone)]
pub struct Node {
    pub at: Position,
    pub content: Rc<Content>,
    /// A custom YAML tag, such as `!Ref`, is one that only another tool could resolve.
    pub custom_tag: Option<Rc<String>>,
    /// A plain scalar has no quotes, so it may be a number or a boolean where no schema decides.
    pub is_plain: bool,
    /// The weight is the number of values in this subtree, with aliases expanded.
    pub weight: u32,
    pub depth: u8,
}

pub enum Content {
    Null,
    Scalar(Box<str>),
    List(Box<[Node]>),
    Map(Box<[Entry]>),
}

#[derive(Clone)]
pub struct Entry {
    pub key: Node,
    pub value: Node,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.key.text().unwrap_or_default()
    }
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(*self.content, Content::Null)
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Scalar(text) = &*self.content { Some(text) } else { None }
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Content::List(items) = &*self.content { Some(items) } else { None }
    }

    pub fn entries(&self) -> Option<&[Entry]> {
        if let Content::Map(entries) = &*self.content { Some(entries) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()?.iter().find(|entry| entry.name() == key).map(|entry| &entry.value)
    }

    /// Returns where a path such as `spec.users[0].name` is written, or else where its nearest ancestor is.
    pub fn position_of(&self, path: &str) -> Position {
        self.descend(path).unwrap_or(self.at)
    }

    fn descend(&self, path: &str) -> Option<Position> {
        if let Some((index, rest)) = path.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            return Some(self.items()?.get(index.parse::<usize>().ok()?)?.position_of(rest));
        }
        // Keys may hold dots, so the longest key that fits is the one meant.
        let path = path.trim_start_matches('.');
        let (entry, rest) = (self.entries()?.iter())
            .filter_map(|entry| Some((entry, path.strip_prefix(entry.name())?)))
            .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
            .min_by_key(|(_, rest)| rest.len())?;
        Some(entry.value.descend(rest).unwrap_or(entry.key.at))
    }
}
