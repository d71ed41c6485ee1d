//! Says what a broker forgets when it is replaced.

use brokerkeeper_core::plan::{Effect, Impact, Step};

use super::broker::Broker;
use super::engine_limits::{EMQX_5_9, official_version};
use super::extra_config::look_up;
use super::spec::Engine;

const EVERYTHING: Effect =
    Effect::new("fresh-state", "without a volume, sessions, their queued messages and retained messages are lost");
const OF_ANOTHER_ENGINE: Effect =
    Effect::new("fresh-state", "the new engine has none of the sessions, queued messages and retained messages");
const UNSAVED: Effect = Effect::new(
    "fresh-state",
    "as it is configured, the engine saves no sessions or retained messages, so they are lost",
);
const RETAINED: Effect = Effect::new("loses-retained", "EMQX has its retained messages in memory, so they are lost");
const SESSIONS_OF_NANOMQ: Effect =
    Effect::new("loses-sessions", "NanoMQ saves no subscriptions, so sessions are lost even with a volume");
const SESSIONS_OF_EMQX: Effect = Effect::new(
    "loses-sessions",
    "sessions and their queued messages are lost, unless EMQX has durable_sessions or can evacuate to another node",
);

/// How the running broker is replaced.
#[derive(Clone, Copy)]
pub struct Replacement {
    pub keeps_volume: bool,
    pub changes_engine: bool,
    pub peers: Peers,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Peers {
    None,
    /// Other nodes of its cluster keep running.
    Running,
    /// Each node also hands its sessions to the others before it stops.
    TakeSessions,
}

/// Returns whether this edition of EMQX can move a node's sessions to its peers.
pub fn can_evacuate(broker: &Broker) -> bool {
    let is_full_edition = broker.image.contains("enterprise") || official_version(&broker.image) >= Some(EMQX_5_9);
    broker.engine == Engine::Emqx && is_full_edition
}

impl Replacement {
    pub fn loss(self, broker: &Broker) -> Option<Effect> {
        let is = |key: &str, value: &str| look_up(broker, key).value.as_deref() == Some(value);
        let is_unsaved =
            || broker.extra_config.lines().any(|line| line.split_whitespace().eq(["persistence", "false"]));
        match broker.engine {
            _ if self.changes_engine => Some(OF_ANOTHER_ENGINE),
            _ if self.peers == Peers::TakeSessions => None,
            _ if !self.keeps_volume && self.peers == Peers::None => Some(EVERYTHING),
            Engine::Mosquitto => is_unsaved().then_some(UNSAVED),
            Engine::Nanomq if look_up(broker, "sqlite").value.is_none() => Some(UNSAVED),
            Engine::Nanomq => Some(SESSIONS_OF_NANOMQ),
            Engine::Emqx if !self.keeps_volume || !is("durable_sessions.enable", "true") => Some(SESSIONS_OF_EMQX),
            Engine::Emqx => {
                (self.peers == Peers::None && is("retainer.backend.storage_type", "ram")).then_some(RETAINED)
            }
        }
    }

    /// Raises the impact of a step that restarts the broker to a loss of data, if there is one.
    pub fn mark(self, broker: &Broker, step: &mut Step) {
        if let Some(loss) = self.loss(broker).filter(|_| matches!(step.impact, Impact::Restart | Impact::Outage)) {
            step.impact = Impact::DataLoss;
            step.effects.push(loss);
        }
    }
}
