//! What the added text of EMQX or NanoMQ gives one key. A word in a comment or in a value sets nothing.

use super::includes::{self, Entry, Reach};
use crate::mqtt::broker::Broker;

#[derive(Default)]
pub struct Lookup {
    /// The last one given to the key, to a key inside it, or to a block around it.
    pub value: Option<String>,
    has_unread_text: bool,
}

/// `key` is a path with dots.
pub fn look_up(broker: &Broker, key: &str) -> Lookup {
    let mut lookup = Lookup { has_unread_text: !broker.secret_config.is_empty(), ..Lookup::default() };
    includes::walk(broker, &mut |entry| match entry {
        Entry::Setting(path, value) if path.iter().zip(key.split('.')).all(|(step, wanted)| step == wanted) => {
            lookup.value = Some(value.to_owned());
        }
        Entry::Setting(..) | Entry::Include(_, Reach::Read) => {}
        Entry::Include(..) | Entry::Fault(_) => lookup.has_unread_text = true,
    });
    lookup
}

impl Lookup {
    /// It is set, or there is a secret or a mounted file that could set it.
    pub fn may_be_set(&self) -> bool {
        self.value.is_some() || self.has_unread_text
    }
}
