//! Topics, users and replicators, and what AWS and the brokers have of them.

use super::*;

pub const APPLICATION: &str = include_str!("../../manifests/examples/application.yaml");
pub const REPLICATED: &str = include_str!("../../manifests/examples/replicated.yaml");
pub const ROTATE: &str = "brokerkeeper.dev/rotate-password";
pub const AUTOSCALING: &str = "brokerkeeper.dev/storage-autoscaling";
pub const URGENT: &str = "brokerkeeper.dev/urgent";
/// The principal whose denial keeps a thing closed.
pub const PLACEHOLDER: &str = "User:brokerkeeper.dev/closed";
pub const REQUIRES_ACLS: &str = "allow.everyone.if.no.acl.found=false";

pub(super) fn ours(kind: &str, name: &str, spec: Value) -> Manifest {
    let mut manifest = Manifest::new(kind, name, spec);
    manifest.0["apiVersion"] = "brokerkeeper.dev/v1alpha1".into();
    manifest
}

pub fn topic(name: &str) -> Manifest {
    ours("Topic", name, json!({"clusterRef": {"from": {"name": "orders"}}, "partitions": 3}))
}

/// It may read its own topic.
pub fn user(name: &str) -> Manifest {
    let spec = json!({"clusterRef": {"from": {"name": "orders"}}, "scram": {"kmsKeyID": "alias/msk"}});
    ours("KafkaUser", name, spec).with("acl", json!([{"allow": ["read"], "topic": name}]))
}

/// It has the namespace of its name, and that name and a dot as its prefix.
pub fn team(name: &str) -> Manifest {
    let spec =
        json!({"clusterRef": {"from": {"name": "orders"}}, "namespaces": [name], "prefixes": [format!("{name}.")]});
    ours("Team", name, spec)
}

/// From `orders` to `standby`.
pub fn replicator(name: &str) -> Manifest {
    let spec = json!({"serviceExecutionRoleARN": "arn:aws:iam::123456789012:role/msk-replicator", "topics": {"include": ["orders.*"]}});
    ours("Replicator", name, spec)
        .with("source.clusterRef.from.name", "orders")
        .with("target.clusterRef.from.name", "standby")
}

/// A user whose password is kept elsewhere. It may read the topic.
pub fn reader(name: &str, topic: &str) -> Manifest {
    user(name).with_principal(&format!("User:{name}")).with("acl", json!([{"allow": ["read"], "topic": topic}]))
}

pub fn with_logins() -> Manifest {
    orders().secured_by("iam").with("clientAuthentication.sasl.scram.enabled", true)
}

pub fn documents(text: &str) -> Vec<Manifest> {
    serde_saphyr::from_multiple::<Value>(text).unwrap().into_iter().map(Manifest).collect()
}

pub fn secret_of(user: &str) -> String {
    format!("AmazonMSK_brokerkeeper_orders_{user}")
}

/// Builds a request in AWS's JSON protocol, for the simulator.
pub fn request_to(service: &str, target: &str, body: &Value) -> axum::http::Request<Vec<u8>> {
    axum::http::Request::post("/")
        .header("authorization", format!("Credential=test/20300101/us-east-1/{service}/aws4_request"))
        .header("x-amz-target", target)
        .body(body.to_string().into_bytes())
        .unwrap()
}

impl Manifest {
    pub fn with_configs(self, configs: Value) -> Self {
        self.with("configs", configs)
    }

    pub fn with_principal(self, principal: &str) -> Self {
        self.with("scram", Value::Null).with("principal", principal)
    }

    pub fn with_retention(self, millis: i64) -> Self {
        self.with_configs(json!({"retention.ms": millis}))
    }

    /// In the namespace that its name starts with, and with a reference to the cluster in `default`.
    pub fn of_its_team(self) -> Self {
        let namespace = self.0["metadata"]["name"].as_str().unwrap().split('.').next().unwrap().to_owned();
        self.in_namespace(&namespace).with("clusterRef.from.namespace", "default")
    }

    pub fn shared_with(self, team: &str, allow: &[&str]) -> Self {
        self.with("sharedWith", json!([{"team": team, "allow": allow}]))
    }

    pub fn protected(self) -> Self {
        self.annotated(PROTECTION, "true")
    }

    pub fn deletable(self) -> Self {
        self.annotated(DELETION_POLICY, "delete")
    }
}

impl Aws {
    pub fn secrets_manager(&self, action: &str, body: Value) -> Value {
        self.call_target("secretsmanager", &format!("secretsmanager.{action}"), body)
    }

    pub fn ssm(&self, action: &str, body: Value) -> Value {
        self.call_target("ssm", &format!("AmazonSSM.{action}"), body)
    }

    fn call_target(&self, service: &str, target: &str, body: Value) -> Value {
        let reply = self.runtime.block_on(self.simulator.respond(request_to(service, target, &body)));
        serde_json::from_slice(reply.unwrap().body()).unwrap()
    }

    /// Gives its ARN.
    pub fn store_secret(&self, name: &str, value: &Value) -> String {
        let body = json!({"Name": name, "KmsKeyId": "12345678-0000-4000-8000-000000000001", "SecretString": value.to_string()});
        self.secrets_manager("CreateSecret", body)["ARN"].as_str().unwrap().to_owned()
    }

    pub fn password_of(&self, user: &str) -> String {
        let reply = self.secrets_manager("GetSecretValue", json!({"SecretId": secret_of(user)}));
        let login: Value = serde_json::from_str(reply["SecretString"].as_str().unwrap()).unwrap();
        assert_eq!(login["username"], user);
        login["password"].as_str().unwrap().to_owned()
    }

    /// The user name and the password that clients of a user with `overlap` are to use.
    pub fn current_login(&self, user: &str) -> [String; 2] {
        let reply = self.secrets_manager("GetSecretValue", json!({"SecretId": secret_of(user) + "+current"}));
        let login: Value = serde_json::from_str(reply["SecretString"].as_str().unwrap()).unwrap();
        ["username", "password"].map(|key| login[key].as_str().unwrap().to_owned())
    }

    /// As another team would write it, with the ARN of `orders`.
    pub fn by_arn(&self, manifest: Manifest) -> Manifest {
        manifest.with("clusterRef", Value::Null).with("clusterARN", self.cluster("orders")["clusterArn"].take())
    }

    /// The command exits with 1 in words that include `naming`, and writes nothing.
    #[track_caller]
    pub fn assert_fails(&self, arguments: &str, manifests: &(impl Input + ?Sized), naming: &str) {
        let before = self.all_writes();
        self.run(arguments, manifests).exits(1).says(naming);
        assert_eq!(self.all_writes(), before);
    }

    pub fn items(&self, kind: &str) -> Vec<brokerkeeper_sim::Item> {
        self.simulator.inventory().into_iter().filter(|item| item.kind == kind && item.state != "deleted").collect()
    }

    /// The writes of one `sync` that succeeds.
    #[track_caller]
    pub fn writes_of(&self, manifests: &(impl Input + ?Sized)) -> Vec<String> {
        self.control(Control::ClearLog);
        self.sync(manifests).succeeds();
        self.writes()
    }
}

impl Contents {
    pub fn configs(&self, topic: &str) -> &Value {
        &self.0["topics"][topic]["configs"]
    }

    pub fn has_records(&self, topic: &str) -> bool {
        self.0["topics"][topic]["bytes"].as_i64() > Some(0)
    }

    /// Each is `USER KEY=VALUE`.
    pub fn quotas(&self) -> Vec<String> {
        let lines = self.0["quotas"].as_array().unwrap().iter().flat_map(|quota| {
            let user = quota["entity"]["user"].as_str().unwrap_or("*");
            quota["values"]
                .as_object()
                .unwrap()
                .iter()
                .map(move |(key, value)| format!("{user} {key}={}", value.as_f64().unwrap()))
        });
        Vec::from_iter(std::collections::BTreeSet::from_iter(lines))
    }

    /// Each is `PRINCIPAL OPERATION NAME`, with Kafka's code for the operation, and `!` before it for a denial.
    pub fn acls(&self) -> Vec<String> {
        let line = |acl: &Value| {
            format!(
                "{} {}{} {}",
                acl[0].as_str().unwrap(),
                if acl[1] == 3 { "" } else { "!" },
                acl[2],
                acl[5].as_str().unwrap()
            )
        };
        let mut lines: Vec<_> = self.0["acls"].as_array().unwrap().iter().map(line).collect();
        lines.sort();
        lines
    }
}
