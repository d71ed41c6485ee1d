//! Small pieces of wording, and making users' text safe to show.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Returns a number with its noun: "1 step", "2 steps".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Escapes line breaks, and whatever a terminal would obey or that would reorder or hide the text around it.
pub fn printable(text: &str) -> Cow<'_, str> {
    replace_hidden(text, |c| Some(c.escape_default().to_string()))
}

/// Escapes the same characters as [`printable`], in JSON's syntax. The line breaks of the JSON itself stay.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    let escape = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    replace_hidden(json, |c| (c != '\n').then(|| escape(c)))
}

/// Returns whether `c` is unprintable by the standard library's table. A letter before it lets combining marks pass.
pub fn is_hidden(c: char) -> bool {
    if c.is_ascii() { c.is_ascii_control() } else { format!("a{c}").escape_debug().count() > 2 }
}

fn replace_hidden(text: &str, escape: impl Fn(char) -> Option<String>) -> Cow<'_, str> {
    let mut shown = Cow::Borrowed("");
    let mut start = 0;
    for (at, c) in text.char_indices().filter(|(_, c)| is_hidden(*c)) {
        if let Some(escaped) = escape(c) {
            shown.to_mut().extend([&text[start..at], &escaped]);
            start = at + c.len_utf8();
        }
    }
    shown + &text[start..]
}

/// Returns whether AWS allows the text in a tag.
pub fn is_tag_text(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || (c.is_whitespace() && !c.is_control()) || "_.:/=+-@".contains(c))
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Lists the first few items, and says how many more there are.
pub fn some_of<T: ToString>(items: &[T]) -> String {
    const MOST: usize = 10;
    let first = joined(items.iter().take(MOST).map(T::to_string));
    if items.len() > MOST { format!("{first} and {} more", items.len() - MOST) } else { first }
}

/// Formats a time in UTC, to the second.
pub fn time(at: jiff::Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// Formats a duration, rounded to its two largest units: "40 s", "25 min", "3 h 10 min", "2 d 4 h".
pub fn duration(seconds: i64) -> String {
    let in_two = |large: i64, unit: &str, small: i64, smaller: &str| {
        if small == 0 { format!("{large} {unit}") } else { format!("{large} {unit} {small} {smaller}") }
    };
    match ((seconds + 30) / 60, (seconds + 1800) / 3600) {
        _ if seconds < 90 => format!("{} s", seconds.max(0)),
        (minutes @ ..60, _) => format!("{minutes} min"),
        (minutes, ..48) => in_two(minutes / 60, "h", minutes % 60, "min"),
        (_, hours) => in_two(hours / 24, "d", hours % 24, "h"),
    }
}

/// Formats an amount with its sign: "+$1,357.14".
pub fn dollars(cents: i64) -> String {
    let digits = (cents.unsigned_abs() / 100).to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}${}.{:02}", if cents < 0 { '-' } else { '+' }, groups.join(","), cents.unsigned_abs() % 100)
}

/// Returns the first 16 hex digits of the SHA-256 hash.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..8])
}

/// Returns the whole SHA-256 in hex, as `sha256sum` prints it.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_dollars_are_rounded_for_people() {
        let durations = [0, 89, 90, 3569, 3570, 11_400, 187_200].map(duration);
        assert_eq!(durations, ["0 s", "89 s", "2 min", "59 min", "1 h", "3 h 10 min", "2 d 4 h"]);
        assert_eq!([135_714, -5, 100_000_000].map(dollars), ["+$1,357.14", "-$0.05", "+$1,000,000.00"]);
    }

    #[test]
    fn what_would_hide_or_reorder_text_is_escaped_and_letters_are_not() {
        assert_eq!(
            printable("a\x1b[2J\u{9b}\u{202e}\u{200b}\u{e0041}\n"),
            r"a\u{1b}[2J\u{9b}\u{202e}\u{200b}\u{e0041}\n"
        );
        assert_eq!(printable("Zürich e\u{301} 東京 हिन्दी"), "Zürich e\u{301} 東京 हिन्दी");
        let value = serde_json::json!(["\u{202e}\u{7f}\u{e0041}\n"]);
        let shown = printable_json(&format!("{value:#}")).into_owned();
        assert!(shown.is_ascii() && serde_json::from_str::<serde_json::Value>(&shown).unwrap() == value);
    }
}
