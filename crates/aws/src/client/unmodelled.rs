//! Sends the MSK calls that `aws-sdk-kafka` lacks. Each borrows a call that the SDK has, and replaces its method, path and
//! body before it is signed. So the endpoint, credentials, signature, timeouts and errors are the SDK's own.

use std::sync::{Arc, Mutex};

use aws_sdk_kafka::operation::get_cluster_policy::{GetClusterPolicyError, GetClusterPolicyOutput};
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    AfterDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut,
};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use aws_types::request_id::RequestId;
use brokerkeeper_core::lock::lock;
use serde_json::Value;

use super::{Aws, AwsError};

/// A request below `/v1/clusters/{clusterArn}/`.
#[derive(Clone, Debug)]
pub struct Request {
    cluster: String,
    method: &'static str,
    path: String,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
}

pub struct Reply {
    pub body: Value,
    output: GetClusterPolicyOutput,
}

impl RequestId for Reply {
    fn request_id(&self) -> Option<&str> {
        self.output.request_id()
    }
}

impl Request {
    pub fn new(method: &'static str, cluster: &str, segments: &[&str]) -> Self {
        let encoded =
            segments.iter().map(|segment| form_urlencoded::byte_serialize(segment.as_bytes()).collect::<String>());
        Self {
            cluster: cluster.to_owned(),
            method,
            path: Vec::from_iter(encoded).join("/"),
            query: Vec::new(),
            body: None,
        }
    }

    pub fn with(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.extend(value.map(|value| (name, value.to_string())));
        self
    }

    pub fn with_body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub async fn send(self, aws: &Aws) -> Result<Reply, SdkError<GetClusterPolicyError, HttpResponse>> {
        let (borrowed, body) =
            (aws.kafka().get_cluster_policy().cluster_arn(&self.cluster), Arc::<Mutex<Value>>::default());
        let output = borrowed.customize().interceptor(Swap { request: self, reply: body.clone() }).send().await?;
        Ok(Reply { body: lock(&body).take(), output })
    }

    /// Reads every page, and returns the items of the list with this name.
    pub async fn list(self, aws: &Aws, action: &'static str, list: &str) -> Result<Vec<Value>, AwsError> {
        let send = |token| self.clone().with("maxResults", Some(100)).with("nextToken", token).send(aws);
        let split = |Reply { body, .. }| {
            (body[list].as_array().cloned().unwrap_or_default(), body["nextToken"].as_str().map(str::to_owned))
        };
        aws.read_pages(action, send, split).await
    }
}

#[derive(Debug)]
struct Swap {
    request: Request,
    reply: Arc<Mutex<Value>>,
}

impl Intercept for Swap {
    fn name(&self) -> &'static str {
        "Swap"
    }

    fn modify_before_signing(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let (Request { method, path, query, body, .. }, sent) = (&self.request, context.request_mut());
        let cluster = sent.uri().strip_suffix("policy").ok_or("the SDK's path for a cluster's policy has changed")?;
        // A signature takes a plus as a plus, so a space has to be written out.
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish().replace('+', "%20");
        sent.set_uri(format!("{cluster}{path}{}{query}", if query.is_empty() { "" } else { "?" }))?;
        sent.set_method(method)?;
        if let Some(body) = body.as_ref().map(Value::to_string) {
            sent.headers_mut().insert("content-type", "application/json");
            sent.headers_mut().insert("content-length", body.len().to_string());
            *sent.body_mut() = body.into();
        }
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if context.output_or_error().is_ok() {
            *lock(&self.reply) = serde_json::from_slice(context.response().body().bytes().unwrap_or_default())?;
        }
        Ok(())
    }
}
