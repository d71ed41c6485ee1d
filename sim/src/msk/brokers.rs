//! Where a cluster's brokers listen, and what they are told to be.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::cluster::{Cluster, Phase, Work};
use super::details::Details;
use super::{Msk, catalog};
use crate::kafka::{Entrance, Host, Listener, Membership, Real, Setting, Wanted};
use crate::wire::{Place, strings};
use crate::world::Region;

const MOST_WITH_PORTS: usize = 32;

impl Cluster {
    pub fn listens_as(&self, listener: Listener) -> bool {
        Details(&self.details).listens_as(listener.name_and_port().0)
    }

    pub fn runs_kafka_before(&self, version: &str) -> bool {
        !self.serverless && !super::catalog::at_least(Details(&self.details).kafka(), version)
    }

    pub fn is_express_broker(&self, broker: i32) -> bool {
        let is_added = self.kafka.brokers.get(&broker).is_some_and(|broker| broker.is_express);
        Details(&self.details).is_express() || is_added
    }

    pub fn subnets(&self) -> Vec<&str> {
        Details(&self.details).subnets()
    }

    pub fn interface_of(&self, broker: i32) -> String {
        let of_cluster = self.arn.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        format!("eni-{:013x}{broker:04x}", of_cluster >> 12)
    }

    pub fn groups_of(&self, broker: i32) -> Vec<String> {
        let first = strings(Details(&self.details).at("/brokerNodeGroupInfo/securityGroups"));
        let set = self.kafka.brokers.get(&broker).and_then(|broker| broker.groups.clone());
        set.unwrap_or_else(|| first.into_iter().map(str::to_owned).collect())
    }

    pub fn is_open(&self) -> bool {
        Details(&self.details).is_open()
    }

    /// Of a broker that has no port, a name that only `Simulator::connect` knows.
    pub fn address(&self, broker: i32, listener: Listener) -> (String, u16) {
        match (self.kafka.doors.get(&(broker, listener)), &self.kafka.real) {
            (Some(door), _) => ("127.0.0.1".to_owned(), door.port),
            (None, Some(real)) => {
                let address = real.address(broker, listener);
                (address.ip().to_string(), address.port())
            }
            (None, None) => (format!("b-{broker}.{}.kafka.invalid", self.name), listener.name_and_port().1),
        }
    }

    /// Returns whether a client with this bootstrap string reaches the listener.
    pub fn is_reached_by(&self, bootstrap: &str, listener: Listener) -> bool {
        let mut addresses = self.kafka.members().map(|(id, _)| self.address(id, listener));
        let is_listed = |(host, port): (String, u16)| bootstrap.split(',').any(|one| one == format!("{host}:{port}"));
        self.listens_as(listener) && (listener == Listener::Iam || self.is_open()) && addresses.any(is_listed)
    }

    fn open_doors(&mut self, place: &Place, host: &Host) {
        let is_real = self.kafka.real.is_some();
        let has_door =
            |listener: &Listener| if is_real { *listener == Listener::Iam } else { self.listens_as(*listener) };
        for listener in Listener::ALL.into_iter().filter(has_door).collect::<Vec<_>>() {
            for &broker in self.kafka.brokers.keys() {
                if !self.kafka.doors.contains_key(&(broker, listener)) {
                    let entrance = Entrance { place: place.clone(), cluster: self.name.clone(), broker, listener };
                    self.kafka.doors.extend(host.open(entrance).ok().map(|door| ((broker, listener), door)));
                }
            }
        }
    }

    fn wanted(&self, msk: &Msk, users: BTreeMap<String, String>) -> Wanted {
        let (details, gone) = match &self.phase {
            Phase::Updating(Work { failure: None, .. }, next) => (Details(next), Membership::Leaving),
            Phase::Updating(..) => (Details(&self.details), Membership::Joining),
            _ => (Details(&self.details), Membership::Leaving),
        };
        let brokers = self.kafka.brokers.iter().filter(|(_, broker)| broker.membership != gone);
        Wanted {
            stopped: brokers.clone().filter(|(_, broker)| broker.stopped_at.is_some()).map(|(id, _)| *id).collect(),
            brokers: brokers.map(|(id, broker)| (*id, (broker.zone, self.address(*id, Listener::Iam).1))).collect(),
            zones: details.subnets().len(),
            rolls: self.kafka.rolls,
            needs_client_certificate: !details.is_open(),
            listeners: Listener::ALL.into_iter().filter(|one| details.listens_as(one.name_and_port().0)).collect(),
            requires_acls: msk.requires_acls(details),
            users,
        }
    }
}

impl Msk {
    /// Tells the model of one cluster's brokers what the cluster is now.
    pub fn brief_brokers(&mut self, name: &str) {
        let Some(cluster) = self.clusters.get(name) else { return };
        let details = Details(&cluster.details);
        let setting = Setting {
            is_express: details.is_express() || details.is_mixed(),
            is_serverless: cluster.serverless,
            is_tiered: details.text("/storageMode") == "TIERED",
            is_kafka_4: !cluster.serverless && catalog::at_least(details.kafka(), "4.0.0"),
            is_smallest: details.is_t3(),
            properties: super::rules::properties(details, self).unwrap_or_default(),
        };
        self.clusters.entry(name.to_owned()).and_modify(|cluster| cluster.kafka.setting = setting);
    }

    fn requires_acls(&self, Details(details): Details) -> bool {
        let software = &details["currentBrokerSoftwareInfo"];
        let properties = self
            .properties(software["configurationArn"].as_str().unwrap_or_default(), &software["configurationRevision"]);
        properties.is_ok_and(|all| all.get("allow.everyone.if.no.acl.found").is_some_and(|value| value == "false"))
    }
}

impl Region {
    pub fn requires_acls(&self, cluster: &str) -> bool {
        self.msk.clusters.get(cluster).is_some_and(|cluster| self.msk.requires_acls(Details(&cluster.details)))
    }

    /// Somebody asks where its brokers are. Each takes ports, so in a large fleet only the first get any.
    pub fn expect_clients(&mut self, cluster: &str, place: &Place, host: Option<&Host>) {
        let has_room = self.msk.clusters.values().filter(|other| other.kafka.is_wanted).count() < MOST_WITH_PORTS;
        if let Some(cluster) = self.msk.clusters.get_mut(cluster).filter(|_| has_room) {
            cluster.kafka.is_wanted = true;
            host.into_iter().for_each(|host| cluster.open_doors(place, host));
        }
    }

    /// With their passwords.
    pub fn scram_users(&self, cluster: &str) -> BTreeMap<String, String> {
        let secrets = self.msk.clusters.get(cluster).into_iter().flat_map(|cluster| &cluster.secrets);
        let user = |arn: &String| {
            let fields: Value = serde_json::from_str(self.secrets.current_value(arn)?).ok()?;
            Some((fields["username"].as_str()?.to_owned(), fields["password"].as_str()?.to_owned()))
        };
        secrets.filter_map(user).collect()
    }

    /// Makes ports and processes match what MSK now holds.
    pub fn tend_brokers(&mut self, place: &Place, host: Option<&Host>, jars: Option<&Path>) {
        let due = self.msk.clusters.values().filter(|one| one.kafka.is_wanted || jars.is_some());
        for name in due.map(|cluster| cluster.name.clone()).collect::<Vec<_>>() {
            let users = if jars.is_some() { self.scram_users(&name) } else { BTreeMap::new() };
            let Some(cluster) = self.msk.clusters.get_mut(&name) else { continue };
            if cluster.kafka.real.is_none() && !cluster.serverless && matches!(cluster.phase, Phase::Creating(_)) {
                cluster.kafka.real = jars.map(Real::start);
            }
            host.into_iter().for_each(|host| cluster.open_doors(place, host));
            let cluster = &self.msk.clusters[&name];
            cluster.kafka.real.iter().for_each(|real| real.want(cluster.wanted(&self.msk, users.clone())));
        }
    }
}
