//! Walks the `extraConfig` of EMQX or NanoMQ, and follows includes into the files that the manifest holds.

use super::checks::inline_text;
use super::hocon::{self, Item};
use crate::mqtt::broker::Broker;

pub const MOST_INCLUDES: usize = 32;

pub enum Entry<'a> {
    Setting(&'a [String], &'a str),
    /// An include is visited before the settings of its file.
    Include(&'a str, Reach),
    /// The rest of a text cannot be read, for this reason.
    Fault(&'static str),
}

pub enum Reach {
    Read,
    NotInManifest,
    PastTheLimit,
}

pub fn walk(broker: &Broker, visit: &mut dyn FnMut(Entry)) {
    Reader { broker, visit, includes: 0 }.read(&broker.extra_config, &[]);
}

struct Reader<'a> {
    broker: &'a Broker,
    visit: &'a mut dyn FnMut(Entry),
    includes: usize,
}

impl Reader<'_> {
    fn read(&mut self, text: &str, scope: &[String]) {
        let read = hocon::walk(text, scope, &mut |item| match item {
            Item::Setting(path, value) => (self.visit)(Entry::Setting(path, value)),
            Item::Include(scope, file) => self.follow(scope, file),
        });
        if let Err(fault) = read {
            (self.visit)(Entry::Fault(fault));
        }
    }

    fn follow(&mut self, scope: &[String], file: &str) {
        self.includes += 1;
        match inline_text(self.broker, file) {
            _ if self.includes > MOST_INCLUDES => (self.visit)(Entry::Include(file, Reach::PastTheLimit)),
            None => (self.visit)(Entry::Include(file, Reach::NotInManifest)),
            Some(text) => {
                (self.visit)(Entry::Include(file, Reach::Read));
                self.read(text, scope);
            }
        }
    }
}
