//! Somebody else's calls to EC2, Secrets Manager, SSM and S3.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Aws, Value, json};

impl Aws {
    #[track_caller]
    pub fn signed(&self, service: &str, request: axum::http::request::Builder, body: String) -> String {
        self.signed_in("us-east-1", service, request, body)
    }

    #[track_caller]
    pub fn signed_in(
        &self,
        region: &str,
        service: &str,
        request: axum::http::request::Builder,
        body: String,
    ) -> String {
        let request = request
            .header("authorization", format!("Credential=other/20260101/{region}/{service}/aws4_request"))
            .body(body.into_bytes())
            .unwrap();
        let response = self
            .runtime
            .block_on(self.simulator.respond(request))
            .unwrap()
            .map(|body| String::from_utf8(body).unwrap());
        assert!(response.status().is_success(), "{}", response.body());
        response.into_body()
    }

    /// Such as `StopInstances&InstanceId.1=i-1`. Gives the XML.
    #[track_caller]
    pub fn ec2(&self, query: &str) -> String {
        self.signed("ec2", axum::http::Request::post(format!("/?Action={query}")), String::new())
    }

    #[track_caller]
    pub fn json_call(&self, service: &str, action: &str, body: Value) -> Value {
        serde_json::from_str(&self.signed(
            service,
            axum::http::Request::post("/").header("x-amz-target", action),
            body.to_string(),
        ))
        .unwrap()
    }

    /// The secret of a user of `telemetry`.
    pub fn password(&self, user: &str) -> String {
        self.json_call("secretsmanager", "GetSecretValue", json!({"SecretId": password_id(user)}))["SecretString"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub fn rotate(&self, user: &str, password: &str) {
        self.json_call(
            "secretsmanager",
            "PutSecretValue",
            json!({"SecretId": password_id(user), "SecretString": password}),
        );
    }

    /// What exists, once all that has begun has ended.
    pub fn estate(&self) -> Estate {
        self.advance(1);
        Estate::read(|action| self.ec2(action))
    }

    /// The stored credentials of the last launch, if its revision reloads them.
    pub fn credentials(&self) -> Option<Value> {
        let name = self.user_data().split_once(r#""credentialsIn":""#)?.1.split('"').next()?.to_owned();
        let stored = self.secrets_manager("GetSecretValue", json!({"SecretId": name}));
        serde_json::from_str(&unzipped(stored["SecretString"].as_str()?)).ok()
    }

    /// The script of the last launch, unzipped.
    pub fn user_data(&self) -> String {
        unzipped(self.calls("RunInstances").last().unwrap().body["UserData"].as_str().unwrap())
    }
}

pub fn unzipped(base64: &str) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(BASE64_STANDARD.decode(base64).unwrap().as_slice()).read_to_string(&mut text).unwrap();
    text
}

fn password_id(user: &str) -> String {
    format!("brokerkeeper/default/default/telemetry/users/{user}")
}

/// The text of each such element.
pub fn elements(xml: &str, name: &str) -> Vec<String> {
    xml.split(&format!("<{name}>"))
        .skip(1)
        .map(|rest| rest.split_once(&format!("</{name}>")).unwrap().0.to_owned())
        .filter(|text| !text.is_empty())
        .collect()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Estate {
    pub running: Vec<String>,
    /// Neither running nor terminated.
    pub idle: Vec<String>,
    pub addresses: Vec<String>,
    pub address_holders: Vec<String>,
    pub volumes: Vec<String>,
    pub volume_holders: Vec<String>,
}

impl Estate {
    pub fn read(ec2: impl Fn(&str) -> String) -> Self {
        let ours =
            |action: &str| ec2(&format!("{action}&Filter.1.Name=tag-key&Filter.1.Value.1=brokerkeeper.dev/owner"));
        let (instances, addresses, volumes) =
            (ours("DescribeInstances"), ours("DescribeAddresses"), ours("DescribeVolumes"));
        let states = || elements(&instances, "instanceId").into_iter().zip(elements(&instances, "instanceState"));
        Self {
            running: states().filter(|(_, state)| state.contains("running")).map(|(id, _)| id).collect(),
            idle: states()
                .filter(|(_, state)| !state.contains("running") && !state.contains("terminated"))
                .map(|(id, _)| id)
                .collect(),
            addresses: elements(&addresses, "publicIp"),
            address_holders: elements(&addresses, "instanceId"),
            // An attachment names its volume again.
            volumes: elements(&volumes, "volumeId")
                .into_iter()
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect(),
            volume_holders: elements(&volumes, "instanceId"),
        }
    }

    /// One instance, which has the same address and the same volume as the one `before` had.
    #[track_caller]
    pub fn assert_succeeds(&self, before: &Self) {
        assert_eq!(self.running.len(), 1, "{self:?}");
        let holders = |held: &[String]| held.iter().map(|_| self.running[0].clone()).collect();
        assert_eq!(
            *self,
            Self {
                running: self.running.clone(),
                address_holders: holders(&before.addresses),
                volume_holders: holders(&before.volumes),
                ..before.clone()
            }
        );
    }
}
