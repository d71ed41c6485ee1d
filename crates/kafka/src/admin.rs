//! A cluster that has been reached, and a connection to each of its brokers that answers.

use std::collections::BTreeMap;
use std::sync::Mutex;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::lock::lock;
use brokerkeeper_kinds::msk::partitions::BrokerId;
use futures::future::{FutureExt, join_all, select_ok};
use kafka_protocol::messages::DescribeClusterRequest;

use crate::connection::Connection;
use crate::error::{check, unavailable};
use crate::login::Login;
use crate::network::Network;

/// The bits of `ALTER` and `ALTER_CONFIGS` among a cluster's authorized operations.
const ALTERS: i32 = 1 << 7 | 1 << 11;

/// One listener of a cluster.
#[derive(Clone)]
pub struct Route {
    /// A bootstrap string.
    pub addresses: String,
    pub is_tls: bool,
    pub login: Login,
}

pub struct Admin {
    brokers: BTreeMap<BrokerId, Result<Connection, CallError>>,
    /// With ZooKeeper, only this one takes reassignments. With KRaft it is any broker, which passes them on.
    controller: BrokerId,
    pub(crate) may_alter: bool,
}

impl Admin {
    /// By the first route that works. The error says what is wrong with each.
    pub async fn connect(network: &Network, routes: Vec<Route>) -> Result<Self, CallError> {
        let mut errors = Vec::new();
        for route in routes {
            match Self::by(network, &route).await {
                Ok(admin) => return Ok(admin),
                Err(error) => errors.push(error),
            }
        }
        let class = errors.first().map_or(ErrorClass::Setup, |first| first.class);
        Err(CallError::new(class, errors.into_iter().map(|error| error.text).collect::<Vec<_>>().join(" ")))
    }

    async fn by(network: &Network, route: &Route) -> Result<Self, CallError> {
        let tls = route.is_tls.then(|| network.tls(route.login.identity())).transpose()?;
        let open = |address: String| {
            let tls = tls.as_ref();
            async move {
                let mut connection = Connection::open(network, &address, tls).await?;
                route.login.perform(&mut connection).await.map(|()| connection)
            }
        };
        // Any that answers will do, but the error must not depend on which of them failed last.
        let errors = Mutex::new(BTreeMap::new());
        let attempts = route.addresses.split(',').map(str::to_owned).map(|address| {
            let keep = {
                let (errors, address) = (&errors, address.clone());
                move |error: CallError| drop(lock(errors).insert((error.class.is_transient(), address), error))
            };
            open(address).map(|opened| opened.map_err(keep)).boxed()
        });
        let Ok((mut first, _)) = select_ok(attempts).await else {
            let first = lock(&errors).pop_first();
            return Err(first.map_or_else(|| unavailable("It has no address.".to_owned()), |(_, error)| error));
        };
        let cluster =
            first.call(DescribeClusterRequest::default().with_include_cluster_authorized_operations(true)).await?;
        check("to describe the cluster", cluster.error_code, cluster.error_message.as_ref())?;
        let connections =
            join_all(cluster.brokers.iter().map(|broker| open(format!("{}:{}", broker.host, broker.port))));
        Ok(Self {
            brokers: cluster.brokers.iter().map(|broker| broker.broker_id.0).zip(connections.await).collect(),
            controller: cluster.controller_id.0,
            may_alter: cluster.cluster_authorized_operations & ALTERS == ALTERS,
        })
    }

    pub(crate) fn broker(&mut self, id: BrokerId) -> Result<&mut Connection, CallError> {
        let known = self.brokers.get_mut(&id).ok_or_else(|| unavailable(format!("Broker {id} is down.")))?;
        known.as_mut().map_err(|error| error.clone())
    }

    pub(crate) fn controller(&mut self) -> Result<&mut Connection, CallError> {
        self.broker(self.controller)
    }

    pub(crate) fn answering(&mut self) -> impl Iterator<Item = (BrokerId, &mut Connection)> {
        self.brokers.iter_mut().filter_map(|(id, connection)| Some((*id, connection.as_mut().ok()?)))
    }
}
