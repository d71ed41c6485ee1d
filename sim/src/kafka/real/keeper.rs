//! The thread that starts, stops and rolls a cluster's processes, and mirrors their topics.
//!
//! A process that ends by itself stays down until it is asked for again, so that a broker can be killed by hand.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, UnregisterBrokerRequest};

use super::node::{CONTROLLER, Node, properties};
use super::{Addresses, Board, Wanted, host};
use crate::kafka::admin::{Brokers, all_succeeded};
use crate::kafka::answers::text;
use crate::kafka::sasl;

const ROUND: Duration = Duration::from_millis(250);
const SCRAM_SHA_512: i8 = 2;

pub struct Keeper {
    jars: PathBuf,
    network: u32,
    board: Board,
    nodes: BTreeMap<i32, Node>,
    /// Those that the controller knows, whether or not they run.
    registered: Vec<i32>,
    users: BTreeMap<String, String>,
}

impl Keeper {
    pub fn new(jars: PathBuf, network: u32, board: Board) -> Self {
        Self { jars, network, board, nodes: BTreeMap::new(), registered: Vec::new(), users: BTreeMap::new() }
    }

    pub fn run(mut self) {
        let scratch = tempfile::tempdir();
        while !self.board.get().has_ended {
            let wanted = self.board.get().wanted.clone();
            let scratch = scratch.as_ref().map_err(|error| io::Error::other(error.to_string()));
            let outcome = match scratch.and_then(|scratch| self.round(&wanted, scratch.path())) {
                Ok(is_reached) => is_reached.then_some(Ok(())),
                Err(error) => Some(Err(error.to_string())),
            };
            self.board.get().reached = outcome.map(|outcome| (wanted, outcome));
            std::thread::sleep(ROUND);
        }
        self.nodes.clear();
    }

    /// Whether the brokers are as they are wanted.
    fn round(&mut self, wanted: &Wanted, scratch: &Path) -> io::Result<bool> {
        if wanted.brokers.is_empty() {
            return Ok(false);
        }
        let running: Vec<i32> = wanted.brokers.keys().copied().filter(|id| !wanted.stopped.contains(id)).collect();
        let (revived, mut is_reached) = (std::mem::take(&mut self.board.get().revived), true);
        self.nodes
            .iter_mut()
            .filter(|(id, _)| **id != CONTROLLER && !running.contains(id))
            .for_each(|(_, node)| node.process.stop());
        self.nodes.retain(|id, node| !(node.process.has_ended() && (node.process.is_stopping || revived.contains(id))));
        for id in [CONTROLLER].into_iter().chain(running.iter().copied()) {
            if !self.nodes.contains_key(&id) {
                let (directory, host) = (scratch.join(id.to_string()), host(self.network, id).to_string());
                self.nodes.insert(id, Node::start(&self.jars, directory, &host, properties(self.network, id, wanted))?);
                self.registered.extend(Some(id).filter(|id| *id != CONTROLLER && !self.registered.contains(id)));
            }
        }
        let settled = self.nodes.iter().filter(|(id, node)| **id != CONTROLLER && !node.process.is_stopping);
        let mut candidates: Vec<_> = settled.map(|(id, node)| (node.is_new, *id)).collect();
        candidates.sort_unstable();
        let mut brokers =
            Addresses { network: self.network, candidates: candidates.into_iter().map(|(_, id)| id).collect() };
        let mirrored = brokers.metadata().ok();
        let is_in_sync = |id: &i32| {
            mirrored.as_ref().is_some_and(|(up, topics)| {
                let mut partitions = topics.values().flat_map(|topic| &topic.partitions);
                *id == CONTROLLER
                    || (up.contains(id) && partitions.all(|one| one.isr.contains(id) || !one.replicas.contains(id)))
            })
        };
        for (id, node) in &mut self.nodes {
            node.is_new &= !is_in_sync(id);
            if node.is_new && !node.process.is_stopping && node.process.has_ended() {
                return Err(io::Error::other(format!(
                    "Kafka's node {id} did not start: {}",
                    node.process.last_words()
                )));
            }
            is_reached &= !node.is_new && !node.process.is_stopping;
        }
        let Some((up, topics)) = mirrored else { return Ok(running.is_empty()) };
        self.board.get().up = up;
        self.board.get().topics = topics;
        let outdated =
            self.nodes.iter_mut().find(|(id, node)| node.properties != properties(self.network, **id, wanted));
        if let Some((_, node)) = outdated.filter(|_| is_reached) {
            node.process.stop();
            return Ok(false);
        }
        Ok(is_reached && self.tidy(wanted, &mut brokers, scratch).is_ok())
    }

    /// Forgets the brokers that are gone, and stores the SCRAM users.
    fn tidy(&mut self, wanted: &Wanted, brokers: &mut Addresses, scratch: &Path) -> io::Result<()> {
        for id in self.registered.clone().into_iter().filter(|id| !wanted.brokers.contains_key(id)) {
            brokers.ask(None, 0, &UnregisterBrokerRequest::default().with_broker_id(id.into()))?;
            std::fs::remove_dir_all(scratch.join(id.to_string()))?;
            self.registered.retain(|other| *other != id);
        }
        if self.users != wanted.users {
            let gone = self.users.keys().filter(|user| !wanted.users.contains_key(*user));
            let gone =
                gone.map(|user| ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(SCRAM_SHA_512));
            let stored = wanted.users.iter().map(|(user, password)| {
                let user = ScramCredentialUpsertion::default().with_name(text(user)).with_mechanism(SCRAM_SHA_512);
                let user = user.with_iterations(sasl::ITERATIONS.get().cast_signed()).with_salt(sasl::SALT.into());
                user.with_salted_password(sasl::salted(password).into())
            });
            let request = AlterUserScramCredentialsRequest::default()
                .with_deletions(gone.collect())
                .with_upsertions(stored.collect());
            all_succeeded(brokers.ask(None, 0, &request)?.results.iter().map(|user| user.error_code))?;
            self.users.clone_from(&wanted.users);
        }
        Ok(())
    }
}
