//! Fills in an MQTT broker's address and login, where a connector's properties say `${mqtt:NAME}`.

use brokerkeeper_core::plan::Refusal;
use brokerkeeper_core::resource::{Header, Peers, Resource, ResourceId};

use super::observation::BrokerLogin;
use super::properties::Properties;
use crate::mqtt::broker::{Secret, Store};
use crate::mqtt::ec2::Ec2Broker;

pub const PROVIDER: &str = "mqtt";
pub const NAMES: [&str; 5] = ["url", "host", "port", "username", "password"];
/// A new password changes this property, and with it the connector, whose tasks then read the password again.
pub const PASSWORD_VERSION: &str = "brokerkeeper.login.version";
/// Parameter Store serves a secret of Secrets Manager under this path, which is how a provider reads one that is not JSON.
const THROUGH_SSM: &str = "/aws/reference/secretsmanager/";
const FIELD: &str = "spec.mqtt.brokerRef";

pub struct BrokerLink {
    pub broker: ResourceId,
    pub(super) user: String,
    pub(super) port: Option<u16>,
}

pub struct Resolved<'a> {
    pub broker: &'a Ec2Broker,
    user: &'a str,
    password: &'a Secret,
    port: u16,
    scheme: String,
}

impl BrokerLink {
    pub fn resolve<'a>(&'a self, header: &Header, peers: &'a Peers) -> Result<Resolved<'a>, Refusal> {
        let id = &self.broker;
        let broker = peers.get::<Ec2Broker>(id).ok_or_else(|| match peers.resource(id) {
            Some(_) => Refusal::invalid(
                FIELD,
                format!("{id} runs on Kubernetes, and MSK Connect can use neither its Service nor its Secret."),
                "Remove spec.mqtt, and write its outside address and a config provider's reference in spec.config.",
            ),
            None => {
                let reason = format!("{id} is not among the manifests that can be used.");
                Refusal::invalid(FIELD, reason, "Check the name, or pass its file too.")
            }
        })?;
        if !broker.header().place.may_be(&header.place) {
            let reason = format!("{id} is in another region or account.");
            return Err(Refusal::invalid(FIELD, reason, "Name a broker beside the connector."));
        }
        let password = broker.broker.users.get(&self.user).ok_or_else(|| {
            Refusal::invalid("spec.mqtt.user", format!("{id} has no user {}.", self.user), "Add it to its spec.users.")
        })?;
        if matches!(&password.store, Store::SecretsManager(secret) if secret.contains(':')) {
            let reason = format!("{id} names this user's secret by its ARN, which a config provider cannot take.");
            return Err(Refusal::invalid("spec.mqtt.user", reason, "Write the secret's name there."));
        }
        if matches!(password, Secret { store: Store::Parameter(_), json_key: Some(_) }) {
            let reason = format!("{id} has this user's password inside a parameter's JSON, which no provider reads.");
            return Err(Refusal::invalid("spec.mqtt.user", reason, "Give the password a parameter of its own."));
        }
        let mut exposed = broker.broker.listeners.iter().filter(|(_, listener)| listener.is_exposed.value);
        let (port, listener) =
            exposed.find(|(port, _)| self.port.is_none_or(|own| own == **port)).ok_or_else(|| {
                Refusal::invalid("spec.mqtt.port", format!("{id} exposes no such listener."), "Write one of its ports.")
            })?;
        // Java's MQTT clients know a TLS listener by the scheme `ssl`.
        let scheme = listener.protocol.to_string().replace("tls", "ssl");
        Ok(Resolved { broker, user: &self.user, password, port: *port, scheme })
    }
}

impl Resolved<'_> {
    /// Returns where the password is kept.
    pub fn store(&self, owner: &str) -> Store {
        match &self.password.store {
            Store::Generated(user) => Store::SecretsManager(self.broker.password_name(owner, user)),
            other => other.clone(),
        }
    }

    /// Returns the reference with which one of AWS's config providers reads the password.
    fn password(&self, owner: &str) -> String {
        match (self.store(owner), &self.password.json_key) {
            (Store::SecretsManager(name), Some(key)) => format!("${{secretsmanager:{name}:{key}}}"),
            (Store::SecretsManager(name), None) => format!("${{ssm::{THROUGH_SSM}{name}}}"),
            (Store::Parameter(name), _) => format!("${{ssm::{name}}}"),
            _ => String::new(),
        }
    }

    /// Replaces the placeholders. Those of the address stay while the broker has none.
    pub fn fill_in(&self, config: &Properties, login: &BrokerLogin, owner: &str) -> Properties {
        let Self { user, port, scheme, .. } = self;
        let values = [
            login.address.as_ref().map(|host| format!("{scheme}://{host}:{port}")),
            login.address.clone(),
            Some(port.to_string()),
            Some((*user).to_owned()),
            Some(self.password(owner)),
        ];
        let mut config = config.clone();
        for (name, value) in NAMES.iter().zip(values).filter_map(|(name, value)| Some((name, value?))) {
            config.0.values_mut().for_each(|text| *text = text.replace(&format!("${{{PROVIDER}:{name}}}"), &value));
        }
        config.0.extend(login.password_version.clone().map(|version| (PASSWORD_VERSION.to_owned(), version)));
        config
    }
}

/// Returns the secret's name, if a parameter's name stands for one.
pub fn secret_behind(parameter: &str) -> Option<&str> {
    parameter.strip_prefix(THROUGH_SSM)
}
