//! One listener of one broker: TLS, the login, and then the model. Real brokers have a door only for IAM.

use std::io;
use std::sync::{Mutex, Weak};

use bytes::Bytes;
use kafka_protocol::error::ResponseError;
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, JoinSet};

use super::answers::Visit;
use super::certificates::acceptor;
use super::frames::{Asked, with_length};
use super::real;
use super::sasl::{Scram, check_token};
use crate::msk::Cluster;
use crate::wire::Place;
use crate::world::World;
use crate::{Effect, Simulator};

const LARGEST_REQUEST: u32 = 100 << 20;
const ANONYMOUS: &str = "User:ANONYMOUS";
/// Of the only certificate that the simulator gives out.
const CLIENT: &str = "User:CN=client";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listener {
    Plaintext,
    Tls,
    Scram,
    Iam,
}

impl Listener {
    pub const ALL: [Self; 4] = [Self::Plaintext, Self::Tls, Self::Scram, Self::Iam];

    /// Its name in Kafka's configuration, and its port on MSK.
    pub fn name_and_port(self) -> (&'static str, u16) {
        match self {
            Self::Plaintext => ("CLIENT", 9092),
            Self::Tls => ("CLIENT_SECURE", 9094),
            Self::Scram => ("CLIENT_SASL_SCRAM", 9096),
            Self::Iam => ("CLIENT_IAM", 9098),
        }
    }

    fn mechanism(self) -> Option<&'static str> {
        match self {
            Self::Plaintext | Self::Tls => None,
            Self::Scram => Some("SCRAM-SHA-512"),
            Self::Iam => Some("OAUTHBEARER"),
        }
    }
}

/// What a simulator that is being served needs to open doors.
pub struct Host {
    pub runtime: Handle,
    pub world: Weak<Mutex<World>>,
    pub url: String,
}

/// Closes when it is dropped, with its connections.
pub struct Door {
    pub port: u16,
    task: JoinHandle<()>,
}

impl Drop for Door {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Host {
    pub fn open(&self, entrance: Entrance) -> io::Result<Door> {
        let (listener, world) = (std::net::TcpListener::bind("127.0.0.1:0")?, self.world.clone());
        let (port, _context) = (listener.local_addr()?.port(), self.runtime.enter());
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let task = tokio::spawn(async move {
            let mut visits = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                visits.spawn(entrance.clone().serve(world.clone(), stream));
                while visits.try_join_next().is_some() {}
            }
        });
        Ok(Door { port, task })
    }
}

#[derive(Clone)]
pub struct Entrance {
    pub place: Place,
    pub cluster: String,
    pub broker: i32,
    pub listener: Listener,
}

enum Login {
    Due,
    Begun(Scram),
    /// With the principal, unless ACLs do not bind it.
    Done(Option<String>),
}

async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Bytes> {
    let length = Some(stream.read_u32().await?).filter(|length| *length <= LARGEST_REQUEST);
    let mut frame = vec![0; length.ok_or(io::ErrorKind::InvalidData)? as usize];
    stream.read_exact(&mut frame).await.map(|_| frame.into())
}

impl Entrance {
    /// Fails unless the broker is up, and has this listener.
    fn cluster<'a>(&self, world: &'a mut World) -> io::Result<&'a mut Cluster> {
        let found = world.regions.get_mut(&self.place).and_then(|region| {
            region.msk.brief_brokers(&self.cluster);
            region.msk.clusters.get_mut(&self.cluster)
        });
        let is_open = |cluster: &&mut Cluster| cluster.listens_as(self.listener) && cluster.kafka.is_up(self.broker);
        found.filter(is_open).ok_or_else(|| io::ErrorKind::ConnectionRefused.into())
    }

    fn in_world<T>(&self, world: &Weak<Mutex<World>>, act: impl FnOnce(&mut World) -> io::Result<T>) -> io::Result<T> {
        let simulator = Simulator { world: world.upgrade().ok_or(io::ErrorKind::ConnectionReset)? };
        let world = &mut *simulator.world();
        world.settle();
        act(world)
    }

    pub async fn serve(self, world: Weak<Mutex<World>>, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let (host, is_open, real) = self.in_world(&world, |world| {
            let cluster = self.cluster(world)?;
            let real = cluster.kafka.real.as_ref().map(|real| real.address(self.broker, self.listener));
            Ok((cluster.address(self.broker, self.listener).0, cluster.is_open(), real))
        })?;
        let real = match real {
            Some(address) => {
                let stream = tokio::task::spawn_blocking(move || real::as_superuser(address)).await??;
                stream.set_nonblocking(true)?;
                Some(TcpStream::from_std(stream)?)
            }
            None => None,
        };
        if self.listener == Listener::Plaintext {
            return self.converse(&world, stream, real, ANONYMOUS.to_owned()).await;
        }
        let tls = acceptor(&host, self.listener == Listener::Tls && !is_open)?;
        let stream = tls.accept(stream).await?;
        let principal = if stream.get_ref().1.peer_certificates().is_some() { CLIENT } else { ANONYMOUS };
        self.converse(&world, stream, real, principal.to_owned()).await
    }

    async fn converse(
        &self,
        world: &Weak<Mutex<World>>,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
        mut real: Option<TcpStream>,
        principal: String,
    ) -> io::Result<()> {
        let mut login = if self.listener.mechanism().is_some() { Login::Due } else { Login::Done(Some(principal)) };
        loop {
            if let (Login::Done(_), Some(real)) = (&login, &mut real) {
                return tokio::io::copy_bidirectional(&mut stream, real).await.map(drop);
            }
            let frame = read_frame(&mut stream).await?;
            let asked = Asked::read(frame.clone())?;
            let reply = match (asked.key, &login, &mut real) {
                (ApiKey::SaslHandshake, ..) => asked.answer(|request: SaslHandshakeRequest| {
                    let is_offered = Some(request.mechanism.as_str()) == self.listener.mechanism();
                    let reply = SaslHandshakeResponse::default()
                        .with_mechanisms(self.listener.mechanism().into_iter().map(Into::into).collect());
                    reply.with_error_code(if is_offered { 0 } else { ResponseError::UnsupportedSaslMechanism.code() })
                })?,
                (ApiKey::SaslAuthenticate, ..) => {
                    self.in_world(world, |world| asked.answer(|request| self.log_in(world, &mut login, &request)))?
                }
                (ApiKey::ApiVersions, _, Some(real)) => {
                    real.write_all(&with_length(&frame)).await?;
                    read_frame(real).await?
                }
                (ApiKey::ApiVersions, ..) | (_, Login::Done(_), _) => {
                    let principal = if let Login::Done(principal) = &login { principal.as_deref() } else { None };
                    self.in_world(world, |world| self.answer(world, asked, principal))?
                }
                _ => return Err(io::ErrorKind::PermissionDenied.into()),
            };
            stream.write_all(&with_length(&reply)).await?;
            stream.flush().await?;
        }
    }

    fn log_in(
        &self,
        world: &mut World,
        login: &mut Login,
        request: &SaslAuthenticateRequest,
    ) -> SaslAuthenticateResponse {
        let (now, reply) = (world.now(), SaslAuthenticateResponse::default());
        let refusal = |words: &'static str| {
            reply
                .clone()
                .with_error_code(ResponseError::SaslAuthenticationFailed.code())
                .with_error_message(Some(words.into()))
        };
        if let Login::Due = login {
            world.record_kafka(self, "SaslAuthenticate".to_owned());
        }
        if self.listener == Listener::Iam {
            let is_throttled = world.faults.draw("IamLogin", &self.cluster, &mut world.ids) == Some(Effect::Throttle);
            if is_throttled || !self.cluster(world).is_ok_and(|cluster| cluster.kafka.admits_login(self.broker, now)) {
                return refusal("Too many connects");
            }
        }
        let message = String::from_utf8_lossy(&request.auth_bytes);
        let users =
            || world.regions.get(&self.place).map(|region| region.scram_users(&self.cluster)).unwrap_or_default();
        let next = match (self.listener, std::mem::replace(login, Login::Due)) {
            (Listener::Iam, _) => {
                check_token(&message, &self.place.region, world.now()).map(|()| (Login::Done(None), String::new()))
            }
            (_, Login::Begun(scram)) => {
                let done = Login::Done(Some(format!("User:{}", scram.user)));
                scram.end(&message).map(|verifier| (done, verifier))
            }
            _ => Scram::begin(&message, &users()).map(|(scram, challenge)| (Login::Begun(scram), challenge)),
        };
        let Some((next, text)) = next else { return refusal("Access denied") };
        *login = next;
        reply.with_auth_bytes(text.into())
    }

    /// A fault breaks the connection before the request or after it, or takes away the right to alter.
    fn answer(&self, world: &mut World, asked: Asked, principal: Option<&str>) -> io::Result<Bytes> {
        self.cluster(world)?;
        let requires_acls = world.regions.get(&self.place).is_some_and(|region| region.requires_acls(&self.cluster));
        let action = format!("{:?}", asked.key);
        let fault = world.faults.draw(&action, &self.cluster, &mut world.ids);
        if matches!(fault, Some(Effect::ServerError | Effect::Throttle)) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        if asked.key != ApiKey::ApiVersions {
            world.record_kafka(self, action);
        }
        let cluster = self.cluster(world)?;
        let is_before_2_8 = cluster.runs_kafka_before("2.8.0");
        let addresses: Vec<_> =
            cluster.kafka.members().map(|(id, _)| (id, cluster.address(id, self.listener))).collect();
        let address =
            |broker| addresses.iter().find(|(id, _)| *id == broker).map(|(_, at)| at.clone()).unwrap_or_default();
        let reply = cluster.kafka.answer(
            asked,
            &Visit {
                broker: self.broker,
                address: &address,
                is_denied: fault == Some(Effect::Deny),
                principal,
                requires_acls,
                is_before_2_8,
            },
        );
        if fault == Some(Effect::LoseReply) { Err(io::ErrorKind::ConnectionReset.into()) } else { reply }
    }
}
