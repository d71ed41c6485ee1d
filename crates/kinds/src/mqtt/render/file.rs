//! A builder for configuration files, with placeholders for secrets.

use brokerkeeper_core::text::joined;

use crate::mqtt::broker::{Broker, secret_config_field};
use crate::mqtt::bundle::{CONFIG_DIRECTORY, Encoding, Piece};

#[derive(Default)]
pub(super) struct File(Vec<Piece>);

impl File {
    pub fn text(&mut self, text: impl AsRef<str>) -> &mut Self {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text.as_ref()),
            _ => self.0.push(Piece::Text(text.as_ref().to_owned())),
        }
        self
    }

    pub fn line(&mut self, line: impl AsRef<str>) -> &mut Self {
        self.text(line).text("\n")
    }

    pub fn piece(&mut self, piece: Piece) -> &mut Self {
        self.0.push(piece);
        self
    }

    pub fn password(&mut self, user: &str, encoding: Encoding) -> &mut Self {
        self.secret(&format!("spec.users.{user}"), encoding)
    }

    pub fn secret(&mut self, field: &str, encoding: Encoding) -> &mut Self {
        self.piece(Piece::Secret { secret: field.to_owned(), encoding })
    }

    /// Appends `extraConfig` and `extraConfigFrom`, which end an engine's main file.
    pub fn users_own(&mut self, broker: &Broker) {
        self.line(&broker.extra_config);
        for index in 0..broker.secret_config.len() {
            self.secret(&secret_config_field(index), Encoding::Raw).line("");
        }
    }
}

pub(super) fn path(name: &str) -> String {
    format!("{CONFIG_DIRECTORY}/{name}")
}

pub(super) fn files<const N: usize>(files: [(&str, File); N]) -> std::collections::BTreeMap<String, Vec<Piece>> {
    files.into_iter().map(|(name, file)| (name.to_owned(), file.0)).collect()
}

/// Returns a list of strings that is valid JSON, HOCON and Erlang. The items must have no quote or backslash.
pub(super) fn quoted_list(topics: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("[{}]", joined(topics.into_iter().map(|topic| format!("\"{topic}\""))))
}
