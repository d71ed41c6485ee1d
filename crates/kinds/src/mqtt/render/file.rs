//! A builder for configuration files, with placeholders for secrets.

use std::collections::BTreeMap;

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

    pub fn secret(&mut self, field: &str, encoding: Encoding) -> &mut Self {
        self.piece(Piece::Secret { secret: field.to_owned(), encoding })
    }

    /// Returns the text of a file that has no secret.
    pub fn into_text(self) -> String {
        self.0.into_iter().filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None }).collect()
    }

    /// Appends `extraConfig` and `extraConfigFrom`, which end an engine's main file.
    pub fn users_own(&mut self, broker: &Broker) {
        self.line(&broker.extra_config);
        for index in 0..broker.secret_config.len() {
            self.secret(&secret_config_field(index), Encoding::Raw).line("");
        }
    }
}

/// The engine's main file includes this one, which has the settings that depend on whether there is any rule.
pub(super) const ACL_SETTINGS: &str = ".access/acl.conf";
/// A trial broker starts from this file.
pub(super) const TRIAL: &str = ".trial.conf";
const FIRST_AGENT_PORT: u16 = 18084;
const FIRST_TRIAL_PORT: u16 = 18100;

/// Returns the loopback port on which the agent reaches Mosquitto or NanoMQ.
pub(super) fn agent_port(broker: &Broker) -> u16 {
    broker.spare_port(FIRST_AGENT_PORT)
}

/// Gives each of `ports` a free one for a trial broker.
pub(super) fn trial_ports<'a>(broker: &Broker, ports: impl Iterator<Item = &'a u16>) -> BTreeMap<u16, u16> {
    let first = broker.spare_port(FIRST_TRIAL_PORT.max(agent_port(broker).saturating_add(1)));
    ports
        .copied()
        .zip(std::iter::successors(Some(first), |last| Some(broker.spare_port(last.checked_add(1)?))))
        .collect()
}

pub(super) fn path(name: &str) -> String {
    format!("{CONFIG_DIRECTORY}/{name}")
}

pub(super) fn files<const N: usize>(files: [(&str, File); N]) -> BTreeMap<String, Vec<Piece>> {
    files.into_iter().map(|(name, file)| (name.to_owned(), file.0)).collect()
}

/// Returns a list of strings that is valid JSON, HOCON and Erlang. The items must have no quote or backslash.
pub(super) fn quoted_list(topics: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    format!("[{}]", joined(topics.into_iter().map(|topic| format!("\"{topic}\""))))
}
