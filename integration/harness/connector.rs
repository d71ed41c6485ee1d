//! Connectors, their plugins in S3, and what AWS has of them.

use brokerkeeper_sim::Item;

use super::*;

pub const MQTT_TO_KAFKA: &str = include_str!("../../manifests/examples/mqtt-to-kafka.yaml");
pub const RESTART_CONNECTOR: &str = "brokerkeeper.dev/restart";
pub const RETRY_ONCE: &str = "brokerkeeper.dev/retry";
pub const PLUGIN: &str = "msk-plugins/file.jar";
pub const CONNECTOR_ROLE: &str = "arn:aws:iam::123456789012:role/msk-connect";

/// A file source that writes to `events` on `orders`.
pub fn connector(name: &str) -> Manifest {
    let class = "org.apache.kafka.connect.file.FileStreamSourceConnector";
    let spec = json!({
        "clusterRef": {"from": {"name": "orders"}},
        "connectVersion": "3.7.x",
        "plugin": format!("s3://{PLUGIN}"),
        "roleARN": CONNECTOR_ROLE,
        "capacity": {"workers": 1},
        "config": {"connector.class": class, "tasks.max": "1", "topic": "events"},
    });
    application::ours("Connector", name, spec)
}

pub fn signed_for(service: &str, method: &str, path: &str, body: Vec<u8>) -> axum::http::Request<Vec<u8>> {
    let credential = format!("Credential=test/20300101/us-east-1/{service}/aws4_request");
    axum::http::Request::builder().method(method).uri(path).header("authorization", credential).body(body).unwrap()
}

impl Manifest {
    pub fn configured(mut self, property: &str, value: &str) -> Self {
        self.0["spec"]["config"][property] = value.into();
        self
    }
}

impl Aws {
    /// With `orders`, the plugin's file and these connectors in sync, and an empty request log.
    pub fn running(connectors: &[Manifest]) -> Self {
        let aws = Self::new();
        aws.upload(PLUGIN, "PK one");
        aws.sync(&[&[with_logins()], connectors].concat()[..]).succeeds();
        aws.control(Control::ClearLog);
        aws
    }

    pub fn upload(&self, path: &str, content: impl Into<Vec<u8>>) {
        let request = signed_for("s3", "PUT", &format!("/{path}"), content.into());
        assert_eq!(self.runtime.block_on(self.simulator.respond(request)).unwrap().status(), 200);
    }

    /// Somebody else's call to MSK Connect. `{}` in the path stands for the only connector's ARN.
    pub fn connect(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let arn = self.items("connector").first().map(|item| item.id.replace('/', "%2F")).unwrap_or_default();
        let request = signed_for("kafkaconnect", method, &path.replace("{}", &arn), body.to_string().into_bytes());
        let response = self.runtime.block_on(self.simulator.respond(request)).unwrap();
        (response.status().as_u16(), serde_json::from_slice(response.body()).unwrap())
    }

    #[track_caller]
    pub fn connector(&self) -> Item {
        let [only] = self.items("connector").try_into().unwrap();
        only
    }

    /// Counts the plugins and the worker configurations that are not being deleted.
    pub fn parts(&self) -> [usize; 2] {
        let count = |kind| self.items(kind).iter().filter(|item| item.state != "DELETING").count();
        ["custom-plugin", "worker-configuration"].map(count)
    }

    pub fn break_connectors(&self, property: &str, value: &str, message: &str) {
        self.control(Control::BreakConnectors {
            property: property.into(),
            value: value.into(),
            message: message.into(),
        });
    }

    /// Gives the last manifest the token that it asks for.
    pub fn approve_last<const N: usize>(&self, mut manifests: [Manifest; N]) -> [Manifest; N] {
        let token = token_in(&self.plan(&manifests)[N - 1]);
        manifests[N - 1] = manifests[N - 1].clone().annotated(APPROVED, &token);
        manifests
    }
}
