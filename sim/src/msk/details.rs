//! Reads the settings in a description.

use serde_json::Value;

use crate::wire::strings;

pub const MULTI_VPC: &str = "/brokerNodeGroupInfo/connectivityInfo/vpcConnectivity/clientAuthentication";
pub const METHODS: [&str; 3] = ["sasl/iam", "sasl/scram", "tls"];

/// A description's `provisioned` part.
#[derive(Clone, Copy)]
pub struct Details<'a>(pub &'a Value);

impl<'a> Details<'a> {
    pub fn at(self, pointer: &str) -> &'a Value {
        self.0.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub fn text(self, pointer: &str) -> &'a str {
        self.at(pointer).as_str().unwrap_or("")
    }

    pub fn kafka(self) -> &'a str {
        self.text("/currentBrokerSoftwareInfo/kafkaVersion")
    }

    pub fn instance_type(self) -> &'a str {
        self.text("/brokerNodeGroupInfo/instanceType")
    }

    pub fn is_express(self) -> bool {
        self.instance_type().starts_with("express.")
    }

    pub fn is_rebalancing(self) -> bool {
        self.text("/rebalancing/status") == "ACTIVE"
    }

    pub fn is_t3(self) -> bool {
        self.instance_type() == "kafka.t3.small"
    }

    pub fn brokers(self) -> u64 {
        self.at("/numberOfBrokerNodes").as_u64().unwrap_or(0)
    }

    pub fn subnets(self) -> Vec<&'a str> {
        strings(self.at("/brokerNodeGroupInfo/clientSubnets"))
    }

    pub fn client_broker(self) -> &'a str {
        self.text("/encryptionInfo/encryptionInTransit/clientBroker")
    }

    pub fn is_public(self) -> bool {
        self.text("/brokerNodeGroupInfo/connectivityInfo/publicAccess/type") == "SERVICE_PROVIDED_EIPS"
    }

    pub fn is_dual_stack(self) -> bool {
        self.text("/brokerNodeGroupInfo/connectivityInfo/networkType") == "DUAL"
    }

    pub fn accepts(self, method: &str) -> bool {
        self.at(&format!("/clientAuthentication/{method}/enabled")) == true
    }

    pub fn authenticates(self) -> bool {
        METHODS.iter().any(|method| self.accepts(method))
    }

    /// A cluster created with no `clientAuthentication` at all is open.
    pub fn is_open(self) -> bool {
        self.accepts("unauthenticated") || self.at("/clientAuthentication").is_null()
    }

    pub fn shares(self, method: &str) -> bool {
        self.at(&format!("{MULTI_VPC}/{method}/enabled")) == true
    }

    pub fn is_multi_vpc(self) -> bool {
        METHODS.iter().any(|method| self.shares(method))
    }

    pub fn is_mixed(self) -> bool {
        self.instance_type().contains('-')
    }

    pub fn has_open_monitoring(self) -> bool {
        let is_on = |exporter| self.at("/openMonitoring/prometheus")[exporter]["enabledInBroker"] == true;
        is_on("jmxExporter") || is_on("nodeExporter")
    }

    /// By the listener's name in Kafka's configuration.
    pub fn listens_as(self, listener: &str) -> bool {
        match listener {
            "CLIENT" => self.client_broker().ends_with("PLAINTEXT"),
            "CLIENT_SECURE" => self.client_broker().starts_with("TLS") && (self.is_open() || self.accepts("tls")),
            "CLIENT_SASL_SCRAM" => self.accepts("sasl/scram"),
            "CLIENT_IAM" => self.accepts("sasl/iam"),
            "CLIENT_SECURE_PUBLIC" => self.is_public() && self.accepts("tls"),
            "CLIENT_SASL_SCRAM_PUBLIC" => self.is_public() && self.accepts("sasl/scram"),
            "CLIENT_IAM_PUBLIC" => self.is_public() && self.accepts("sasl/iam"),
            _ => false,
        }
    }

    pub fn is_one_of(self, pointer: &str, allowed: &[&str]) -> bool {
        self.at(pointer).is_null() || allowed.contains(&self.text(pointer))
    }
}
