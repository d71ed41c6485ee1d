//! Real KRaft brokers for one cluster, each on a loopback address of its own. A thread keeps them as MSK would.

mod keeper;
mod node;
mod process;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

pub use process::Process;

use super::admin::Brokers;
use super::frames::{ask, with_length};
use super::{Listener, Topics};

/// Above MSK's own ports, on which something of this machine may listen at every address.
const PORT_OFFSET: u16 = 10_000;
const INTERNAL_PORT: u16 = 19_093;
/// Also its password.
const SUPERUSER: &str = "msk";
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Default, PartialEq)]
pub struct Wanted {
    /// The zone of each, and the port of its door for IAM.
    pub brokers: BTreeMap<i32, (usize, u16)>,
    pub stopped: BTreeSet<i32>,
    pub zones: usize,
    pub rolls: u32,
    pub needs_client_certificate: bool,
    pub listeners: Vec<Listener>,
    pub requires_acls: bool,
    /// With their passwords.
    pub users: BTreeMap<String, String>,
}

#[derive(Default)]
struct Shared {
    wanted: Wanted,
    /// What the brokers last were, or why they cannot become it.
    reached: Option<(Wanted, Result<(), String>)>,
    /// To be started although they have ended by themselves.
    revived: BTreeSet<i32>,
    up: Vec<i32>,
    topics: Topics,
    has_ended: bool,
}

type Board = crate::board::Board<Shared>;

/// The brokers end when this is dropped.
pub struct Real {
    network: u32,
    board: Board,
    thread: Option<JoinHandle<()>>,
}

impl Real {
    pub fn start(jars: &Path) -> Self {
        // Two simulators on one machine must not take the same addresses.
        let network = 0x7F80_0000 + (RandomState::new().hash_one(0) as u32 & 0x007F_FC00);
        let board = Board::default();
        let keeper = keeper::Keeper::new(jars.to_owned(), network, board.clone());
        Self { network, board, thread: Some(std::thread::spawn(|| keeper.run())) }
    }

    pub fn want(&self, wanted: Wanted) {
        self.board.get().wanted = wanted;
    }

    pub fn revive(&self, id: i32) {
        self.board.get().revived.insert(id);
    }

    /// `None` while the brokers are on their way to what is wanted.
    pub fn outcome(&self) -> Option<Result<(), String>> {
        let shared = self.board.get();
        shared.reached.as_ref().filter(|(reached, _)| *reached == shared.wanted).map(|(_, outcome)| outcome.clone())
    }

    pub fn topics(&self) -> Topics {
        self.board.get().topics.clone()
    }

    pub fn address(&self, id: i32, listener: Listener) -> SocketAddr {
        (host(self.network, id), listener.name_and_port().1 + PORT_OFFSET).into()
    }

    /// The properties of a client that no ACL binds, as none binds one that logs in with IAM.
    pub fn superuser_properties(&self) -> [(&'static str, String); 4] {
        let hosts =
            Vec::from_iter(self.board.get().up.iter().map(|id| format!("{}:{INTERNAL_PORT}", host(self.network, *id))));
        let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
        [
            ("bootstrap.servers", hosts.join(",")),
            ("security.protocol", "SASL_PLAINTEXT".to_owned()),
            ("sasl.mechanism", "PLAIN".to_owned()),
            ("sasl.jaas.config", format!("{module} required username=\"{SUPERUSER}\" password=\"{SUPERUSER}\";")),
        ]
    }

    pub(super) fn addresses(&self) -> Addresses {
        Addresses { network: self.network, candidates: self.board.get().up.clone() }
    }
}

impl Drop for Real {
    fn drop(&mut self) {
        self.board.get().has_ended = true;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// The controller's id is 0.
fn host(network: u32, id: i32) -> Ipv4Addr {
    Ipv4Addr::from_bits(network + 1 + id.unsigned_abs() % 1000)
}

pub(super) struct Addresses {
    network: u32,
    /// Where a request for any broker is tried.
    candidates: Vec<i32>,
}

impl Brokers for Addresses {
    fn send(&mut self, broker: Option<i32>, frame: Bytes) -> io::Result<Bytes> {
        let exchange = |id: &i32| exchange(&mut as_superuser((host(self.network, *id), INTERNAL_PORT).into())?, &frame);
        let candidates = if broker.is_some() { broker.as_slice() } else { &self.candidates };
        candidates.iter().find_map(|id| exchange(id).ok()).ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}

fn exchange(stream: &mut TcpStream, frame: &[u8]) -> io::Result<Bytes> {
    stream.write_all(&with_length(frame))?;
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut reply = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut reply).map(|()| reply.into())
}

/// On MSK, no ACL binds the brokers themselves, AWS's topic calls or IAM.
pub fn as_superuser(address: SocketAddr) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(ANSWER_WITHIN))?;
    stream.set_nodelay(true)?;
    ask(&SaslHandshakeRequest::default().with_mechanism("PLAIN".into()), 1, |frame| exchange(&mut stream, &frame))?;
    let login = SaslAuthenticateRequest::default().with_auth_bytes(format!("\0{SUPERUSER}\0{SUPERUSER}").into());
    ask(&login, 1, |frame| exchange(&mut stream, &frame))?;
    Ok(stream)
}
