//! Looks up a key in the `extraConfig` of EMQX or NanoMQ. It parses the text, so comments and values never match.

use super::includes::{self, Entry, Reach};
use crate::mqtt::broker::Broker;

#[derive(Default)]
pub struct Lookup {
    /// The last value given to the key, to a key inside it, or to a block around it.
    pub value: Option<String>,
    has_unread_text: bool,
}

/// Looks up `key`, which is a dotted path such as `license.key`.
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
    /// Returns whether the key is set, or could be set by a secret or a file that cannot be read here.
    pub fn may_be_set(&self) -> bool {
        self.value.is_some() || self.has_unread_text
    }
}
