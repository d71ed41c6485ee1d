//! Requests and replies, apart from HTTP.

use axum::http::{HeaderMap, Method, Uri};
use serde_json::{Value, json};

pub const DEFAULT_ACCOUNT: &str = "123456789012";
pub const DEFAULT_REGION: &str = "us-east-1";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub account: String,
    pub region: String,
}

impl Place {
    pub fn of_arn(arn: &str) -> Option<Self> {
        let mut parts = arn.split(':').skip(3).map(str::to_owned);
        Some(Self { region: parts.next()?, account: parts.next()? })
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{}:{}:{resource}", self.region, self.account)
    }
}

pub struct Request {
    pub method: Method,
    /// Percent-decoded one by one, so that an ARN with slashes stays one segment.
    pub segments: Vec<String>,
    /// The query string, and the body when that is a form.
    pub parameters: Vec<(String, String)>,
    /// `Null` when the body is neither JSON nor CBOR.
    pub json: Value,
    pub body: Vec<u8>,
    /// The `X-Amz-Target` header.
    pub target: String,
    pub access_key: String,
    pub place: Place,
    pub service: String,
}

impl Request {
    pub fn new(method: Method, uri: &Uri, headers: &HeaderMap, body: &[u8]) -> Self {
        let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        let mut parameters: Vec<_> =
            form_urlencoded::parse(uri.query().unwrap_or("").as_bytes()).into_owned().collect();
        if header("content-type").starts_with("application/x-www-form-urlencoded") {
            parameters.extend(form_urlencoded::parse(body).into_owned());
        }
        // Credential=KEY/DATE/REGION/SERVICE/aws4_request
        let scope: Vec<&str> =
            header("authorization").split_once("Credential=").map_or(Vec::new(), |(_, rest)| rest.split('/').collect());
        let account = scope.first().and_then(|key| crate::sts::account_of(key)).unwrap_or(DEFAULT_ACCOUNT);
        Self {
            method,
            segments: uri
                .path()
                .split('/')
                .skip(1)
                .map(|segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned())
                .collect(),
            parameters,
            json: match header("smithy-protocol") {
                "rpc-v2-cbor" => crate::cbor::read(body),
                _ => serde_json::from_slice(body).unwrap_or(Value::Null),
            },
            body: body.to_vec(),
            access_key: scope.first().copied().unwrap_or_default().to_owned(),
            target: header("x-amz-target").to_owned(),
            place: Place {
                account: account.to_owned(),
                region: scope.get(2).copied().unwrap_or(DEFAULT_REGION).to_owned(),
            },
            // CloudWatch signs under another name than its prefix in IAM.
            service: scope.get(3).copied().unwrap_or("kafka").replace("monitoring", "cloudwatch"),
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The values of `prefix.1`, `prefix.2` and so on, which is how the query protocol sends a list.
    pub fn numbered(&self, prefix: &str) -> Vec<&str> {
        (1..).map_while(|index| self.parameter(&format!("{prefix}.{index}"))).collect()
    }

    pub fn required_text(&self, field: &'static str) -> Result<&str, Refusal> {
        self.json[field].as_str().ok_or_else(|| Refusal::missing(field))
    }
}

/// How a service writes its replies.
#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Json,
    Cbor,
    Ec2,
    Query,
    S3,
}

/// An AWS error reply.
#[derive(Debug)]
pub struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    pub parameter: Option<&'static str>,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), parameter: None }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, "BadRequestException", message)
    }

    pub fn invalid(parameter: &'static str, message: impl Into<String>) -> Self {
        Self { parameter: Some(parameter), ..Self::bad_request(message) }
    }

    pub fn missing(parameter: &'static str) -> Self {
        Self::invalid(parameter, format!("The parameter {parameter} is required."))
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(404, "NotFoundException", message)
    }

    pub fn body(&self, protocol: Protocol) -> Vec<u8> {
        let error = json!({"Code": self.code, "Message": self.message});
        let text = match protocol {
            Protocol::Cbor => return crate::cbor::write(&json!({"__type": self.code, "message": self.message})),
            Protocol::Json => json!({"message": self.message, "invalidParameter": self.parameter}).to_string(),
            Protocol::S3 => crate::xml::document("Error", &error),
            Protocol::Ec2 => crate::xml::document("Response", &json!({"Errors": {"Error": error}})),
            Protocol::Query => crate::xml::document("ErrorResponse", &json!({"Error": error})),
        };
        text.into()
    }
}

pub type Answer = Result<Value, Refusal>;

/// Refuses with a 400 that names `parameter`, unless the rule holds.
pub fn require(holds: bool, parameter: &'static str, message: &str) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::invalid(parameter, message)) }
}

pub fn http_date(time: jiff::Timestamp) -> String {
    time.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()
}

pub fn strings(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// Lays `patch` over `base`, object by object.
pub fn merge(base: &mut Value, patch: &Value) {
    match patch {
        Value::Null => {}
        Value::Object(fields) => {
            if !base.is_object() {
                *base = json!({});
            }
            for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                merge(&mut base[key], value);
            }
        }
        other => *base = other.clone(),
    }
}

/// AWS leaves out what has no value.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
