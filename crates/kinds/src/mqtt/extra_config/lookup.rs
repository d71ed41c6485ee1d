//! What the added text of EMQX or NanoMQ gives one key. A word in a comment or in a value sets nothing.

use super::hocon::{self, Item};
use super::{MOST_INCLUDES, inline_text};
use crate::mqtt::broker::Broker;

#[derive(Default)]
pub struct Lookup {
    /// The last one given to the key, to a key inside it, or to a block around it.
    pub value: Option<String>,
    has_unread_text: bool,
    includes: usize,
    /// Those being read. One that includes itself is refused elsewhere, and need not be read again for each key.
    open_files: Vec<String>,
}

/// `key` is a path with dots.
pub fn look_up(broker: &Broker, key: &str) -> Lookup {
    let mut lookup = Lookup { has_unread_text: !broker.secret_config.is_empty(), ..Lookup::default() };
    lookup.read(broker, key, &broker.extra_config, &[]);
    lookup
}

impl Lookup {
    /// It is set, or there is a secret or a mounted file that could set it.
    pub fn may_be_set(&self) -> bool {
        self.value.is_some() || self.has_unread_text
    }

    fn read(&mut self, broker: &Broker, key: &str, text: &str, scope: &[String]) {
        let read = hocon::walk(text, scope, &mut |item| match item {
            Item::Setting(path, value) => {
                if path.iter().zip(key.split('.')).all(|(step, wanted)| step == wanted) {
                    self.value = Some(value.to_owned());
                }
            }
            Item::Include(scope, file) => {
                self.includes += 1;
                let is_followed = self.includes <= MOST_INCLUDES && !self.open_files.iter().any(|open| open == file);
                match inline_text(broker, file).filter(|_| is_followed) {
                    Some(text) => {
                        self.open_files.push(file.to_owned());
                        self.read(broker, key, text, scope);
                        self.open_files.pop();
                    }
                    None => self.has_unread_text = true,
                }
            }
        });
        self.has_unread_text |= read.is_err();
    }
}
