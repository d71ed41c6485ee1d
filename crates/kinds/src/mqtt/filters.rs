//! Matches MQTT topic filters, and searches a set of them for those that overlap another filter.

use std::cell::Cell;

/// A set of filters, sorted level by level so that it can be searched like a trie.
pub struct Filters<'a>(Vec<Filter<'a>>);

/// A topic filter, with the index of its ACL rule.
pub type Filter<'a> = (&'a str, usize);

/// A budget of comparisons. With wildcards on both sides, a search could otherwise compare every pair of filters.
pub struct Effort(Cell<usize>);

impl Effort {
    pub fn of(looks: usize) -> Self {
        Self(Cell::new(looks))
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }

    /// Uses up one comparison, or returns false if none is left.
    pub fn spend(&self) -> bool {
        self.0.replace(self.0.get().saturating_sub(1)) > 0
    }
}

impl<'a> Filters<'a> {
    pub fn new(filters: impl IntoIterator<Item = Filter<'a>>) -> Self {
        let mut filters: Vec<_> = filters.into_iter().collect();
        filters.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
        Self(filters)
    }

    /// Returns whether `test` holds for any filter in the set that shares a topic with `other`.
    pub fn any_overlapping(&self, other: &str, effort: &Effort, test: &dyn Fn(Filter) -> bool) -> bool {
        let levels: Vec<&str> = other.split('/').collect();
        let test = |filter: Filter| !effort.spend() || (!are_kept_apart(filter.0, other) && test(filter));
        search(&self.0, 0, &levels, effort, &test) && !effort.is_spent()
    }
}

/// Searches one level of the trie. `filters` share their first `offset` bytes, and `levels` are still to be matched.
fn search(filters: &[Filter], offset: usize, levels: &[&str], effort: &Effort, test: &dyn Fn(Filter) -> bool) -> bool {
    if filters.is_empty() || !effort.spend() {
        return effort.is_spent();
    }
    let those_with = |level: Option<&str>| {
        let start = filters.partition_point(|(filter, _)| level_at(filter, offset) < level);
        &filters[start..][..filters[start..].partition_point(|(filter, _)| level_at(filter, offset) == level)]
    };
    let any_of = |filters: &[Filter]| filters.iter().copied().any(test);
    let below = |level: &str| search(those_with(Some(level)), offset + level.len() + 1, &levels[1..], effort, test);
    match levels.first().copied() {
        Some("#") => any_of(filters),
        _ if any_of(those_with(Some("#"))) => true,
        None => any_of(those_with(None)),
        Some("+") => {
            let mut next = those_with(None).len();
            while let Some(level) = filters.get(next).and_then(|(filter, _)| level_at(filter, offset)) {
                if level != "#" && below(level) {
                    return true;
                }
                next += those_with(Some(level)).len();
            }
            false
        }
        Some(level) => below(level) || below("+"),
    }
}

/// Applies MQTT's rule that a leading wildcard matches no topic that starts with `$`.
fn are_kept_apart(one: &str, other: &str) -> bool {
    [(one, other), (other, one)].iter().any(|(one, other)| one.starts_with('$') && other.starts_with(['+', '#']))
}

/// Returns sample topics that match both filters, one of each length up to `levels`. Where both have a wildcard, the
/// sample has a NUL, which no filter contains. A filter that matches a sample thus matches all such topics that long.
pub fn shared_topics(one: &str, other: &str, levels: usize) -> impl Iterator<Item = String> {
    let named = |filter: &str, at: usize| {
        filter.split('/').nth(at).filter(|level| !["+", "#"].contains(level)).map(str::to_owned)
    };
    let topics = (0..levels).scan(Vec::new(), move |topic, at| {
        topic.push(named(one, at).or_else(|| named(other, at)).unwrap_or_else(|| "\0".to_owned()));
        Some(topic.join("/"))
    });
    topics.filter(|topic| covers(one, topic) && covers(other, topic))
}

fn level_at(filter: &str, offset: usize) -> Option<&str> {
    filter.get(offset..)?.split('/').next()
}

/// Returns whether every topic that matches `narrow` also matches `wide`.
pub fn covers(wide: &str, narrow: &str) -> bool {
    if are_kept_apart(wide, narrow) {
        return false;
    }
    let (mut wide, mut narrow) = (wide.split('/'), narrow.split('/'));
    loop {
        match (wide.next(), narrow.next()) {
            (Some("#"), _) | (None, None) => return true,
            (Some(ours), Some(theirs)) if theirs != "#" && (ours == theirs || ours == "+") => {}
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_overlap_when_a_topic_matches_both() {
        let words = |last: &'static [&'static str]| {
            let prefixes = ["", "a/", "ab/", "/", "+/", "a/a/", "a/+/", "+/ab/", "+/+/"];
            prefixes.into_iter().flat_map(move |prefix| last.iter().map(move |last| format!("{prefix}{last}")))
        };
        let filters: Vec<String> = words(&["a", "ab", "", "+", "#"]).collect();
        let mut topics: Vec<String> = ["a", "ab", ""].map(str::to_owned).into();
        for index in 0..12 {
            topics.extend(["a", "ab", ""].map(|level| format!("{}/{level}", topics[index])));
        }
        let set = Filters::new(filters.iter().map(String::as_str).zip(0..));
        for (a, (b, number)) in filters.iter().flat_map(|a| filters.iter().zip(0..).map(move |b| (a, b))) {
            let is_found = set.any_overlapping(a, &Effort::of(1000), &|(_, found)| found == number);
            assert_eq!(is_found, topics.iter().any(|topic| covers(a, topic) && covers(b, topic)), "{a} {b}");
        }
    }

    #[test]
    fn a_filter_covers_another_as_in_mqtt() {
        for (wide, narrow, is_covered) in [
            ("a/#", "a", true),
            ("a/+", "a/b", true),
            ("a/+", "+/b", false),
            ("a/+", "a/#", false),
            ("a/+", "a/b/c", false),
            ("#", "$SYS/a", false),
            ("a/+", "a/$b", true),
        ] {
            assert_eq!(covers(wide, narrow), is_covered, "{wide} {narrow}");
        }
    }
}
