//! Faults that a test injects.

use std::time::Duration;

use serde::Deserialize;

use crate::wire::{Protocol, Refusal};
use crate::world::{Ids, Route};

/// Something that goes wrong with the next matching calls.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Fault {
    /// Such as `UpdateBrokerType`. A trailing `*` matches any rest.
    pub action: String,
    /// Only calls about the resource of this name.
    #[serde(default)]
    pub resource: Option<String>,
    /// How many matching calls pass unharmed first.
    #[serde(default)]
    pub skip: u32,
    #[serde(default = "once")]
    pub times: u32,
    /// The chance, out of 100, that a matching call is hit. The draws are the same in every run.
    #[serde(default = "always")]
    pub percent: u8,
    #[serde(flatten)]
    pub effect: Effect,
}

fn once() -> u32 {
    1
}

fn always() -> u8 {
    100
}

impl Fault {
    pub fn new(action: &str, effect: Effect) -> Self {
        Self { action: action.to_owned(), resource: None, skip: 0, times: once(), percent: always(), effect }
    }

    pub fn on(self, resource: &str) -> Self {
        Self { resource: Some(resource.to_owned()), ..self }
    }

    pub fn skip(self, skip: u32) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: u32) -> Self {
        Self { times, ..self }
    }

    /// Hits this share of the matching calls, for ever.
    pub fn sometimes(self, percent: u8) -> Self {
        Self { percent, times: u32::MAX, ..self }
    }

    fn matches(&self, action: &str, resource: &str) -> bool {
        let action_matches =
            self.action.strip_suffix('*').map_or(self.action == action, |prefix| action.starts_with(prefix));
        self.times > 0 && action_matches && self.resource.as_deref().is_none_or(|name| name == resource)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "effect", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Effect {
    Throttle,
    ServerError,
    /// As IAM refuses a caller without the permission.
    Deny,
    /// A 400 with this message.
    Reject {
        message: String,
    },
    /// The call takes effect, and the connection breaks.
    LoseReply,
    /// The call takes effect, and the reply comes late.
    DelayReply {
        millis: u64,
    },
    /// The call is accepted, and the work that it starts fails.
    FailOperation {
        message: String,
    },
    /// The update is accepted and completes, and nothing has changed.
    IgnoreUpdate,
    /// The cluster enters MAINTENANCE just before the call arrives.
    StartMaintenance,
    /// The cluster gets a new version just before the call arrives.
    ChangeVersion,
}

impl Effect {
    /// The error that replaces the call, if this is such a fault.
    pub(crate) fn refusal(&self, service: &str, route: &Route) -> Option<Refusal> {
        let json = route.protocol == Protocol::Json;
        let permission = match route.action.as_str() {
            "ListObjectsV2" => "ListBucket",
            "HeadObject" => "GetObject",
            action => action,
        };
        let denied = format!("The caller is not authorized to perform: {service}:{permission}");
        Some(match self {
            Self::Throttle if json => Refusal::new(429, "TooManyRequestsException", "Too Many Requests"),
            Self::Throttle if route.protocol == Protocol::Cbor => Refusal::new(400, "Throttling", "Rate exceeded"),
            Self::Throttle => Refusal::new(503, "RequestLimitExceeded", "Request limit exceeded."),
            Self::ServerError if json => Refusal::new(500, "InternalServerErrorException", "Internal error."),
            Self::ServerError => Refusal::new(500, "InternalError", "Internal error."),
            Self::Deny if json => Refusal::new(403, "AccessDeniedException", denied),
            Self::Deny if route.protocol == Protocol::Ec2 => Refusal::new(403, "UnauthorizedOperation", denied),
            Self::Deny => Refusal::new(403, "AccessDenied", denied),
            Self::Reject { message } if json => Refusal::bad_request(message),
            Self::Reject { message } => Refusal::new(400, "InvalidParameterValue", message),
            _ => return None,
        })
    }

    pub(crate) fn delay(&self) -> Duration {
        match self {
            Self::DelayReply { millis } => Duration::from_millis(*millis),
            _ => Duration::ZERO,
        }
    }
}

#[derive(Default)]
pub struct Faults(pub Vec<Fault>);

impl Faults {
    pub fn draw(&mut self, action: &str, resource: &str, ids: &mut Ids) -> Option<Effect> {
        let fault = self
            .0
            .iter_mut()
            .find(|fault| fault.matches(action, resource) && (fault.percent >= 100 || ids.roll() < fault.percent))?;
        if fault.skip > 0 {
            fault.skip -= 1;
            return None;
        }
        fault.times -= 1;
        Some(fault.effect.clone())
    }
}
