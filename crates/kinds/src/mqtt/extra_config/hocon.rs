//! Lists the keys that a HOCON text sets. Unlike standard HOCON, EMQX needs no separator between two settings.

use std::iter::Peekable;

const DEEPEST_PATH: usize = 32;
const LINE_ENDS: [char; 4] = ['\n', '\r', '\u{2028}', '\u{2029}'];
const MARKS: &str = "{}[],:=";

#[derive(Debug, PartialEq)]
pub enum Item<'a> {
    /// A key's path and value. A list gives one setting per item, and an empty list or block gives an empty value.
    Setting(&'a [String], &'a str),
    Include(&'a [String], &'a str),
}

#[derive(Debug, PartialEq)]
enum Token {
    Mark(char),
    /// `is_plain` is false if an engine might read the text as several words.
    Word {
        text: String,
        is_plain: bool,
    },
}

/// Visits each setting and include. `scope` is the path of the enclosing block. An error says what cannot be read.
pub fn walk(text: &str, scope: &[String], visit: &mut dyn FnMut(Item)) -> Result<(), &'static str> {
    let mut tokens: Peekable<_> = Tokens(text).peekable();
    // `open` holds, for each open bracket, the length of the path that its contents start from.
    let (mut path, mut open) = (scope.to_vec(), Vec::new());
    while let Some(token) = tokens.next() {
        let depth = open.last().copied().unwrap_or(scope.len());
        match token {
            Token::Word { text, is_plain } if matches!(tokens.peek(), Some(Token::Mark('=' | ':' | '{'))) => {
                if !is_plain {
                    return Err("has a key that is joined to what stands before it");
                }
                path.truncate(depth);
                path.extend(text.split('.').take(DEEPEST_PATH + 1).map(str::to_owned));
            }
            Token::Word { text, .. } if text == "include" && matches!(tokens.peek(), Some(Token::Word { .. })) => {
                if let Some(Token::Word { text, .. }) = tokens.next() {
                    let file = text.strip_prefix("required(").and_then(|rest| rest.strip_suffix(')'));
                    visit(Item::Include(&path[..depth], file.unwrap_or(&text)));
                }
            }
            Token::Word { text, .. } => visit(Item::Setting(&path, &text)),
            Token::Mark('{' | '[') => {
                if matches!(tokens.peek(), Some(Token::Mark('}' | ']'))) {
                    visit(Item::Setting(&path, ""));
                }
                open.push(path.len());
            }
            Token::Mark('}' | ']') => {
                open.pop().ok_or("closes a bracket that is not open")?;
                path.truncate(open.last().copied().unwrap_or(scope.len()));
            }
            Token::Mark(_) => {}
        }
        if path.len().max(open.len()) > DEEPEST_PATH {
            return Err("is nested more than 32 deep");
        }
    }
    open.is_empty().then_some(()).ok_or("leaves a bracket open")
}

struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn take_bytes(&mut self, end: Option<usize>) -> &'a str {
        let taken;
        (taken, self.0) = self.0.split_at(end.unwrap_or(self.0.len()));
        taken
    }

    /// Takes the text up to the closing quotes. Escapes are left as they are, since no guarded key contains one.
    fn quoted(&mut self, quotes: &str) -> &'a str {
        self.0 = &self.0[quotes.len()..];
        let mut is_escaped = false;
        let end = self.0.char_indices().find(|(at, c)| {
            let is_end = !is_escaped && self.0[*at..].starts_with(quotes);
            is_escaped = !is_escaped && *c == '\\';
            is_end
        });
        let text = self.take_bytes(end.map(|(at, _)| at));
        self.0 = self.0.strip_prefix(quotes).unwrap_or_default();
        text
    }

    /// Takes part of a word, with whether every engine reads it as one. Returns `None` at a space, mark or comment.
    fn piece(&mut self) -> Option<(&'a str, bool)> {
        if let Some(quotes) = ["\"\"\"", "\""].into_iter().find(|quotes| self.0.starts_with(quotes)) {
            let text = self.quoted(quotes);
            return Some((text, !text.contains("\\u")));
        } else if self.0.starts_with("${") {
            return Some((self.take_bytes(self.0.find('}').map(|at| at + 1)), false));
        }
        let ends_word = |(at, c): &(usize, char)| {
            c.is_whitespace()
                || MARKS.contains(*c)
                || ["\"", "#", "//", "${"].iter().any(|start| self.0[*at..].starts_with(start))
        };
        let word = self.take_bytes(self.0.char_indices().find(ends_word).map(|(at, _)| at));
        let is_plain =
            !word.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c)) || !word.contains(char::is_alphabetic);
        (!word.is_empty()).then_some((word, is_plain))
    }
}

impl Iterator for Tokens<'_> {
    type Item = Token;

    fn next(&mut self) -> Option<Token> {
        self.0 = self.0.trim_start();
        while self.0.starts_with('#') || self.0.starts_with("//") {
            self.take_bytes(self.0.find(LINE_ENDS));
            self.0 = self.0.trim_start();
        }
        let first = self.0.chars().next()?;
        if MARKS.contains(first) {
            self.take_bytes(Some(1));
            return Some(Token::Mark(first));
        }
        let (mut text, mut is_plain) = (String::new(), true);
        while let Some((piece, is_one_word)) = self.piece() {
            is_plain &= is_one_word && (text.is_empty() || text.ends_with('.') || piece.starts_with('.'));
            text.push_str(piece);
        }
        Some(Token::Word { text, is_plain })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(text: &str) -> Result<String, &'static str> {
        let mut found = Vec::new();
        walk(text, &[], &mut |item| {
            found.push(match item {
                Item::Setting(path, value) => format!("{}={value}", path.join(".")),
                Item::Include(path, file) => format!("{}<{file}", path.join(".")),
            })
        })?;
        Ok(found.join(" "))
    }

    #[test]
    fn every_spelling_of_a_key_is_one_path() {
        for text in [
            "a.b = c",
            " \u{a0}a.b: \"c\"",
            "a { b = c }",
            "a\n=\n{\n\"b\"\n:\nc,\n}",
            "{ \"a.b\" = \"\"\"c\"\"\" }",
            "a.\"b\" = [c] # x.y = z",
            "a = [{b = c}] // x = z",
            "# x = z\u{2028}a.b = c",
        ] {
            assert_eq!(items(text).unwrap(), "a.b=c", "{text}");
        }
    }

    #[test]
    fn a_value_hides_no_key_and_makes_none() {
        for (text, expected) in [
            ("a = 1 b = 2", "a=1 b=2"),
            (r#"a = "\" b = 2" c = "\\" d = 3"#, r#"a=\" b = 2 c=\\ d=3"#),
            ("a = \"\"\" \" } b = 2\n\"\"\" c = ${d}", "a= \" } b = 2\n c=${d}"),
            ("a = [{b = 1}, 2] c {}", "a.b=1 a=2 c="),
            ("a { b = 1 include required(\"f\") } include \"g\"", "a.b=1 a<f <g"),
        ] {
            assert_eq!(items(text).unwrap(), expected, "{text}");
        }
        for text in
            ["a = 1sb = 2", "a = \"x\"b = 2", "a = ${x}b = 2", "\"\\u0061\" = 1", "} a = 1", "a {", &"a{".repeat(99)]
        {
            assert!(items(text).is_err(), "{text}");
        }
    }

    #[test]
    fn no_text_makes_it_panic_or_loop() {
        let parts = ["{", "}", "[", "]", "\"", "\"\"\"", "\\", "${", "=", "é", "a.", "include ", "#", "/", "\n", " "];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = || (0..8).map(|_| parts[rng.usize(..parts.len())]).collect::<String>();
        let readable = (0..20_000).filter(|_| items(&draw()).is_ok()).count();
        assert!((1..20_000).contains(&readable));
    }
}
