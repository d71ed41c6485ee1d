//! The client for one cluster, which opens a connection to each broker when it is first needed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use brokerkeeper_kinds::msk::partitions::BrokerId;
use futures::future::{BoxFuture, FutureExt, join_all, select_ok};
use kafka_protocol::messages::{DescribeClusterRequest, MetadataRequest};
use tokio_rustls::TlsConnector;

use crate::connection::Connection;
use crate::error::{check, unavailable};
use crate::login::Login;
use crate::network::Network;

/// The bits of `ALTER` and `ALTER_CONFIGS` among a cluster's authorized operations.
const ALTERS: i32 = 1 << 7 | 1 << 11;

/// One listener of a cluster.
#[derive(Clone)]
pub struct Route {
    /// A bootstrap string: `HOST:PORT` pairs, separated by commas.
    pub addresses: String,
    pub is_tls: bool,
    pub login: Login,
}

/// Holds what is needed to open another connection.
struct Dialer {
    network: Arc<Network>,
    tls: Option<TlsConnector>,
    login: Login,
}

impl Dialer {
    async fn log_in(&self, mut connection: Connection) -> Result<Connection, CallError> {
        if let Login::Iam(_) = self.login {
            self.network.wait_to_log_in(connection.address()).await;
        }
        self.login.perform(&mut connection).await.map(|()| connection)
    }

    async fn open(&self, address: &str) -> Result<Connection, CallError> {
        self.log_in(Connection::open(&self.network, address, self.tls.as_ref()).await?).await
    }
}

pub struct Admin {
    dialer: Dialer,
    /// The addresses of the brokers that are up.
    addresses: BTreeMap<BrokerId, String>,
    connections: BTreeMap<BrokerId, Connection>,
    /// With ZooKeeper, only the controller takes reassignments. With KRaft this is any broker, which forwards them.
    controller: BrokerId,
    pub(crate) may_alter: bool,
}

pub(crate) type BrokerRead<T> = for<'c> fn(BrokerId, &'c mut Connection) -> BoxFuture<'c, Result<T, CallError>>;

impl Admin {
    /// Connects by the first route that works. The error says what is wrong with each route.
    pub async fn connect(network: &Arc<Network>, routes: &[Route]) -> Result<Self, CallError> {
        let mut errors = Vec::new();
        for route in routes {
            match Self::by(network, route).await {
                Ok(admin) => return Ok(admin),
                // A throttled route does work, so a weaker login must not take its place.
                Err(error) if error.class == ErrorClass::Throttled => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        let class = errors.first().map_or(ErrorClass::Setup, |first| first.class);
        Err(CallError::new(class, errors.into_iter().map(|error| error.text).collect::<Vec<_>>().join(" ")))
    }

    async fn by(network: &Arc<Network>, route: &Route) -> Result<Self, CallError> {
        let tls = route.is_tls.then(|| network.tls(route.login.identity())).transpose()?;
        // Any broker that answers will do. Errors are sorted, so that the one reported does not depend on timing.
        let errors = Mutex::new(BTreeMap::new());
        let attempts = route.addresses.split(',').map(|address| {
            let keep =
                |error: CallError| drop(lock(&errors).insert((error.class.is_transient(), address.to_owned()), error));
            Connection::open(network, address, tls.as_ref()).map(move |opened| opened.map_err(keep)).boxed()
        });
        let Ok(first) = select_ok(attempts.collect::<Vec<_>>()).await.map(|(first, _)| first) else {
            let first = lock(&errors).pop_first();
            return Err(first.map_or_else(|| unavailable("It has no address.".to_owned()), |(_, error)| error));
        };
        let dialer = Dialer { network: network.clone(), tls, login: route.login.clone() };
        let mut first = dialer.log_in(first).await?;
        let (addresses, controller, may_alter) = describe(&mut first).await?;
        let id = addresses.iter().find(|(_, address)| *address == first.address()).map(|(id, _)| *id);
        let connections = id.map(|id| (id, first)).into_iter().collect();
        Ok(Self { dialer, addresses, connections, controller, may_alter })
    }

    /// Returns the login's principal. IAM is not bound by ACLs and certificates are not parsed, so those have none.
    pub fn principal(&self) -> Option<String> {
        match &self.dialer.login {
            Login::None => Some(brokerkeeper_kinds::msk::user::acl::ANONYMOUS.to_owned()),
            Login::Scram { user, .. } => Some(format!("User:{user}")),
            Login::Iam(_) | Login::Certificate { .. } => None,
        }
    }

    pub(crate) async fn broker(&mut self, id: BrokerId) -> Result<&mut Connection, CallError> {
        let address = self.addresses.get(&id).ok_or_else(|| unavailable(format!("Broker {id} is down.")))?;
        let connection = match self.connections.remove(&id).filter(Connection::is_usable) {
            Some(kept) => kept,
            None => self.dialer.open(address).await?,
        };
        Ok(self.connections.entry(id).or_insert(connection))
    }

    pub(crate) async fn controller(&mut self) -> Result<&mut Connection, CallError> {
        self.broker(self.controller).await
    }

    /// Runs `read` on every broker that is up. A broker that cannot be reached gives a transient error.
    pub(crate) async fn ask_each<T>(
        &mut self,
        read: BrokerRead<T>,
    ) -> Result<Vec<(BrokerId, Result<T, CallError>)>, CallError> {
        (self.addresses, _, self.may_alter) = describe(self.controller().await?).await?;
        let (dialer, kept) = (&self.dialer, &mut self.connections);
        let reads = self.addresses.iter().map(|(id, address)| {
            let kept = kept.remove(id).filter(Connection::is_usable);
            async move {
                if let Some(mut kept) = kept {
                    let result = read(*id, &mut kept).await;
                    // A restart closes the old connection although the broker may be healthy, so it gets a new one.
                    if kept.is_usable() {
                        return (*id, Some(kept), result);
                    }
                }
                match dialer.open(address).await {
                    Ok(mut connection) => {
                        let result = read(*id, &mut connection).await;
                        (*id, Some(connection), result)
                    }
                    Err(error) => (*id, None, Err(CallError { class: ErrorClass::Unavailable, ..error })),
                }
            }
        });
        let mut results = Vec::new();
        for (id, connection, result) in join_all(reads.collect::<Vec<_>>()).await {
            self.connections.extend(connection.map(|connection| (id, connection)));
            results.push((id, result));
        }
        Ok(results)
    }
}

/// Returns the brokers that are up, the controller, and whether the login may alter the cluster.
async fn describe(connection: &mut Connection) -> Result<(BTreeMap<BrokerId, String>, BrokerId, bool), CallError> {
    // Kafka before 2.8 has no DescribeCluster, so the same facts come from the metadata.
    if connection.version_of::<DescribeClusterRequest>().is_err() {
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        let tells_rights = (8..=10).contains(&connection.version_of::<MetadataRequest>()?);
        let cluster = connection.call(request.with_include_cluster_authorized_operations(tells_rights)).await?;
        let addresses =
            cluster.brokers.iter().map(|broker| (broker.node_id.0, format!("{}:{}", broker.host, broker.port)));
        let may_alter = !tells_rights || cluster.cluster_authorized_operations & ALTERS == ALTERS;
        return Ok((addresses.collect(), cluster.controller_id.0, may_alter));
    }
    let cluster =
        connection.call(DescribeClusterRequest::default().with_include_cluster_authorized_operations(true)).await?;
    check("to describe the cluster", cluster.error_code, cluster.error_message.as_ref())?;
    let addresses =
        cluster.brokers.iter().map(|broker| (broker.broker_id.0, format!("{}:{}", broker.host, broker.port)));
    Ok((addresses.collect(), cluster.controller_id.0, cluster.cluster_authorized_operations & ALTERS == ALTERS))
}
