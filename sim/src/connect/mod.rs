//! MSK Connect, over its REST protocol.

mod connector;
mod operations;
mod parts;
mod real;
mod rules;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

pub use connector::Connector;

use crate::Item;
use crate::msk::{self, Handler, Tags, arn_in, name_in};
use crate::wire::{Answer, Refusal, Request};
use crate::world::{Call, Region, Route};
use parts::Part;

#[derive(Default)]
pub struct Connect {
    /// By name.
    pub connectors: BTreeMap<String, Connector>,
    /// The plugins and the worker configurations, by ARN.
    parts: BTreeMap<String, Part>,
    /// A configuration that has this property at this value is unhealthy, with this message.
    pub bad_values: Vec<(String, String, String)>,
}

#[rustfmt::skip]
const ROUTES: &[(&str, &str, &str, Handler)] = &[
    ("POST",   "v1/connectors",              "CreateConnector",             connector::create),
    ("GET",    "v1/connectors",              "ListConnectors",              connector::list),
    ("GET",    "v1/connectors/*",            "DescribeConnector",           connector::describe),
    ("DELETE", "v1/connectors/*",            "DeleteConnector",             connector::delete),
    ("PUT",    "v1/connectors/*",            "UpdateConnector",             operations::update),
    ("PUT",    "v1/connectors/*/pause",      "PauseConnector",              operations::pause),
    ("PUT",    "v1/connectors/*/resume",     "ResumeConnector",             operations::resume),
    ("POST",   "v1/connectors/*/restart",    "RestartConnector",            operations::restart),
    ("GET",    "v1/connectors/*/operations", "ListConnectorOperations",     operations::list),
    ("GET",    "v1/connectorOperations/*",   "DescribeConnectorOperation",  operations::describe),
    ("POST",   "v1/custom-plugins",          "CreateCustomPlugin",          parts::create_plugin),
    ("GET",    "v1/custom-plugins",          "ListCustomPlugins",           parts::list_plugins),
    ("GET",    "v1/custom-plugins/*",        "DescribeCustomPlugin",        parts::describe),
    ("DELETE", "v1/custom-plugins/*",        "DeleteCustomPlugin",          parts::delete),
    ("POST",   "v1/worker-configurations",   "CreateWorkerConfiguration",   parts::create_worker),
    ("GET",    "v1/worker-configurations",   "ListWorkerConfigurations",    parts::list_workers),
    ("GET",    "v1/worker-configurations/*", "DescribeWorkerConfiguration", parts::describe),
    ("DELETE", "v1/worker-configurations/*", "DeleteWorkerConfiguration",   parts::delete),
    ("GET",    "v1/tags/*",                  "ListTagsForResource",         list_tags),
    ("POST",   "v1/tags/*",                  "TagResource",                 add_tags),
    ("DELETE", "v1/tags/*",                  "UntagResource",               remove_tags),
];

pub fn route(request: &Request) -> Option<Route> {
    msk::route_among(ROUTES, request)
}

impl Connect {
    pub fn settle(&mut self, now: Timestamp) {
        self.connectors.retain(|_, connector| connector.settle(now));
        self.parts.retain(|_, part| part.settle(now));
    }

    pub fn inventory(&self) -> Vec<Item> {
        let connectors = self.connectors.values().map(|connector| connector.item(self));
        connectors.chain(self.parts.iter().map(|(arn, part)| part.item(arn))).collect()
    }

    pub fn metric(&self, connector: &str, name: &str) -> Option<f64> {
        let (running, failed) = self.connectors.get(connector)?.tasks()?;
        [("RunningTaskCount", running), ("ErroredTaskCount", failed)]
            .into_iter()
            .find_map(|(metric, count)| (metric == name).then_some(count.into()))
    }

    pub fn halt(&mut self) {
        self.connectors.values_mut().for_each(|connector| connector.real = None);
    }

    fn connector(&mut self, arn: &str) -> Result<&mut Connector, Refusal> {
        let found = self.connectors.get_mut(name_in(arn)).filter(|connector| connector.arn == arn);
        found.ok_or_else(|| Refusal::not_found("The connector does not exist."))
    }

    fn tags(&mut self, arn: &str) -> Result<&mut Tags, Refusal> {
        if arn.contains(":connector/") { Ok(&mut self.connector(arn)?.tags) } else { Ok(&mut self.part(arn)?.tags) }
    }
}

fn conflict(message: impl Into<String>) -> Refusal {
    Refusal::new(409, "ConflictException", message)
}

fn list_tags(region: &mut Region, call: &mut Call) -> Answer {
    Ok(json!({"tags": region.connect.tags(arn_in(call.request))?}))
}

fn add_tags(region: &mut Region, call: &mut Call) -> Answer {
    let tags = region.connect.tags(arn_in(call.request))?;
    *tags = msk::with_added(tags, &call.request.json["tags"])?;
    Ok(json!({}))
}

fn remove_tags(region: &mut Region, call: &mut Call) -> Answer {
    msk::remove_from(region.connect.tags(arn_in(call.request))?, call)
}
