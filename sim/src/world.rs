//! All the state of one simulator, and the way of a call through it.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::faults::{Effect, Faults};
use crate::rate_limit::RateLimit;
use crate::wire::{Answer, Place, Protocol, Refusal, Request, drop_nulls};
use crate::{
    Timing, autoscaling, cbor, cloudwatch, connect, ec2, kafka, kms, msk, parameters, permissions, pricing, s3,
    secrets, sts, xml,
};

const LOG_CAPACITY: usize = 200_000;

/// One line of the request log.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct LoggedCall {
    /// The IAM prefix, such as `kafka`.
    pub service: String,
    pub action: String,
    /// The further IAM actions that AWS would check.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub also_needs: &'static [&'static str],
    pub access_key: String,
    pub account: String,
    pub region: String,
    /// The name or id of what the call is about; empty for a listing.
    pub resource: String,
    pub write: bool,
    pub status: u16,
    pub error: Option<String>,
    /// The request, for MSK and EC2. Other services' requests may hold secrets. CloudWatch's has the number of `metrics`.
    pub body: Value,
    pub at: Timestamp,
}

pub struct World {
    pub timing: Timing,
    pub faults: Faults,
    pub rate_limit: RateLimit,
    pub log: VecDeque<LoggedCall>,
    pub regions: BTreeMap<Place, Region>,
    pub network: ec2::Network,
    /// The clock runs on tokio's, so that a paused runtime pauses it too.
    pub clock_set: (Timestamp, Instant),
    pub ids: Ids,
    pub machines: Option<ec2::Machines>,
    pub host: Option<kafka::Host>,
    /// Where Kafka's jars are, if clusters are to have real brokers.
    pub jars: Option<PathBuf>,
}

#[derive(Default)]
pub struct Region {
    /// This comes first, so that real workers are dropped before their brokers.
    pub connect: connect::Connect,
    pub msk: msk::Msk,
    pub ec2: ec2::LaggingEc2,
    pub secrets: secrets::Secrets,
    pub parameters: parameters::Parameters,
    pub buckets: s3::Buckets,
    pub autoscaling: autoscaling::Targets,
}

/// What a handler needs beside its service's own state.
pub struct Call<'a> {
    pub request: &'a Request,
    pub now: Timestamp,
    pub timing: &'a Timing,
    pub ids: &'a mut Ids,
    pub network: &'a mut ec2::Network,
    pub machines: Option<&'a ec2::Machines>,
    /// Every region but the call's own.
    pub elsewhere: &'a BTreeMap<Place, Region>,
    /// The injected fault that this call drew.
    pub fault: Option<&'a Effect>,
}

impl Call<'_> {
    pub fn operation_end(&self) -> Timestamp {
        after(self.now, self.timing.operation)
    }

    /// The error that the work this call starts is to end with.
    pub fn injected_failure(&self) -> Option<String> {
        match self.fault {
            Some(Effect::FailOperation { message }) => Some(message.clone()),
            _ => None,
        }
    }
}

/// A call that its service has recognised.
pub struct Route {
    pub action: String,
    pub resource: String,
    pub protocol: Protocol,
    pub handler: fn(&mut Region, &mut Call) -> Answer,
}

pub struct Reply {
    pub status: u16,
    pub error_type: Option<&'static str>,
    pub protocol: Protocol,
    pub headers: Value,
    pub body: Vec<u8>,
    pub request_id: String,
    pub date: Timestamp,
    pub delay: Duration,
    pub lost: bool,
}

impl World {
    pub fn new(timing: Timing) -> Self {
        Self {
            timing,
            faults: Faults::default(),
            rate_limit: RateLimit::default(),
            log: VecDeque::new(),
            regions: BTreeMap::new(),
            network: ec2::Network::default(),
            clock_set: (Timestamp::now(), Instant::now()),
            ids: Ids::default(),
            machines: None,
            host: None,
            jars: None,
        }
    }

    pub fn now(&self) -> Timestamp {
        after(self.clock_set.0, self.clock_set.1.elapsed())
    }

    /// Ends whatever has had its time.
    pub fn settle(&mut self) -> Timestamp {
        let now = self.now();
        for region in self.regions.values_mut() {
            region.msk.settle(now);
            region.connect.settle(now);
            region.ec2.settle(now);
        }
        now
    }

    pub fn handle(&mut self, request: &Request) -> Reply {
        let now = self.settle();
        let route = route(request);
        let fault = match self.rate_limit.lets_pass(&request.place) {
            true => self.faults.draw(&route.action, &route.resource, &mut self.ids),
            false => Some(Effect::Throttle),
        };
        let mut region = self.regions.remove(&request.place).unwrap_or_default();
        for (bucket, key) in self.network.assumed_files.iter().filter(|_| request.service == "s3") {
            let objects = region.buckets.entry(bucket.clone()).or_default();
            objects.entry(key.clone()).or_insert_with(|| s3::Object::new(format!("PK{key}").as_bytes(), now));
        }
        if route.action == "GetBootstrapBrokers" {
            region.expect_clients(&route.resource, &request.place, self.host.as_ref());
        }
        let answer = match fault.as_ref().and_then(|effect| effect.refusal(&request.service, &route)) {
            Some(refusal) => Err(refusal),
            None => (route.handler)(
                &mut region,
                &mut Call {
                    request,
                    now,
                    timing: &self.timing,
                    ids: &mut self.ids,
                    network: &mut self.network,
                    machines: self.machines.as_ref(),
                    elsewhere: &self.regions,
                    fault: fault.as_ref(),
                },
            ),
        };
        self.regions.insert(request.place.clone(), region);
        if let Some(machines) = &mut self.machines {
            machines.follow(self.regions.values().map(|region| &region.ec2));
        }
        self.tend_brokers();
        self.record(request, &route, &answer, now);
        let refusal = answer.as_ref().err();
        Reply {
            status: refusal.map_or(200, |refusal| refusal.status),
            error_type: refusal.map(|refusal| refusal.code),
            protocol: route.protocol,
            headers: answer.as_ref().ok().filter(|_| route.action == "HeadObject").cloned().unwrap_or_default(),
            body: render(&route, answer),
            request_id: self.ids.uuid(),
            date: now,
            delay: self.timing.latency + fault.as_ref().map_or(Duration::ZERO, Effect::delay),
            lost: fault == Some(Effect::LoseReply),
        }
    }

    pub fn tend_brokers(&mut self) {
        for (place, region) in &mut self.regions {
            region.tend_brokers(place, self.host.as_ref(), self.jars.as_deref());
            region.tend_workers(place, self.host.as_ref(), self.jars.as_deref());
        }
    }

    fn append(&mut self, call: LoggedCall) {
        if self.log.len() == LOG_CAPACITY {
            self.log.pop_front();
        }
        self.log.push_back(call);
    }

    pub fn record_kafka(&mut self, entrance: &kafka::Entrance, action: String) {
        self.append(LoggedCall {
            service: "kafka-cluster".to_owned(),
            write: !["Describe", "List", "Metadata", "Sasl"].iter().any(|verb| action.starts_with(verb)),
            action,
            also_needs: &[],
            access_key: String::new(),
            account: entrance.place.account.clone(),
            region: entrance.place.region.clone(),
            resource: entrance.cluster.clone(),
            status: 200,
            error: None,
            body: Value::Null,
            at: self.now(),
        });
    }

    fn record(&mut self, request: &Request, route: &Route, answer: &Answer, at: Timestamp) {
        let refusal = answer.as_ref().err();
        self.append(LoggedCall {
            service: request.service.clone(),
            action: route.action.clone(),
            also_needs: permissions::implied_by(&request.service, &route.action, &request.json),
            access_key: request.access_key.clone(),
            account: request.place.account.clone(),
            region: request.place.region.clone(),
            resource: route.resource.clone(),
            write: !["Describe", "Get", "Head", "List", "Assume"].iter().any(|verb| route.action.starts_with(verb)),
            status: refusal.map_or(200, |refusal| refusal.status),
            error: refusal.map(|refusal| refusal.message.clone()),
            body: match request.service.as_str() {
                "kafka" | "application-autoscaling" => request.json.clone(),
                "cloudwatch" => {
                    serde_json::json!({"metrics": request.json["MetricDataQueries"].as_array().map(Vec::len)})
                }
                "ec2" => request.parameters.iter().cloned().collect(),
                _ => Value::Null,
            },
            at,
        });
    }
}

fn route(request: &Request) -> Route {
    let (known, protocol) = match request.service.as_str() {
        "kafka" => (msk::route(request), Protocol::Json),
        "kafkaconnect" => (connect::route(request), Protocol::Json),
        "ec2" => (ec2::route(request), Protocol::Ec2),
        "secretsmanager" => (secrets::route(request), Protocol::Json),
        "cloudwatch" => (cloudwatch::route(request), Protocol::Json),
        "kms" => (kms::route(request), Protocol::Json),
        "ssm" => (parameters::route(request), Protocol::Json),
        "application-autoscaling" => (autoscaling::route(request), Protocol::Json),
        "pricing" => (pricing::route(request), Protocol::Json),
        "s3" => (s3::route(request), Protocol::S3),
        "sts" => (sts::route(request), Protocol::Query),
        _ => (None, Protocol::Json),
    };
    known.unwrap_or_else(|| Route {
        action: request
            .parameter("Action")
            .map_or_else(|| format!("{} /{}", request.method, request.segments.join("/")), str::to_owned),
        resource: String::new(),
        protocol,
        handler: |_, _| Err(Refusal::new(400, "UnknownOperationException", "The simulator does not model this call.")),
    })
}

fn render(route: &Route, answer: Answer) -> Vec<u8> {
    let action = &route.action;
    let text = match (answer, route.protocol) {
        (Err(refusal), protocol) => return refusal.body(protocol),
        (Ok(value), Protocol::Cbor) => return cbor::write(&value),
        (Ok(mut value), Protocol::Json) => {
            drop_nulls(&mut value);
            value.to_string()
        }
        (Ok(value), Protocol::S3) => value.as_str().unwrap_or_default().to_owned(),
        (Ok(value), Protocol::Ec2) => xml::document(&format!("{action}Response"), &value),
        (Ok(value), Protocol::Query) => {
            xml::document(&format!("{action}Response"), &serde_json::json!({format!("{action}Result"): value}))
        }
    };
    text.into()
}

pub fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

/// Opaque identifiers, the same in every run.
#[derive(Default)]
pub struct Ids {
    issued: u64,
    last_address: u32,
}

impl Ids {
    /// Multiplying by an odd number permutes the low bits, so ids differ and don't sort by age.
    fn next(&mut self) -> u64 {
        self.issued += 1;
        self.issued.wrapping_mul(0x9E37_79B9_7F4A_7C15)
    }

    /// From 0 to 99.
    pub fn roll(&mut self) -> u8 {
        let bits = self.next();
        ((bits ^ (bits >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32).rem_euclid(100) as u8
    }

    pub fn uuid(&mut self) -> String {
        let bits = self.next();
        format!("{:08x}-{:04x}-4000-8000-{:012x}", bits >> 32, bits & 0xffff, bits & 0xffff_ffff_ffff)
    }

    pub fn ec2(&mut self, prefix: &str) -> String {
        format!("{prefix}-0{:016x}", self.next())
    }

    /// On loopback, so that nothing which connects to one can leave the machine.
    pub fn address(&mut self) -> Ipv4Addr {
        self.last_address = (self.last_address + 1) % 0x00F0_0000;
        Ipv4Addr::from_bits(0x7F01_0000 + self.last_address)
    }

    /// Two simulators whose instances really listen must not hand out the same addresses.
    pub fn scatter_addresses(&mut self) {
        self.last_address = (RandomState::new().hash_one(0) % 0x00F0_0000) as u32;
    }

    pub fn version(&mut self) -> String {
        format!("K{:012X}", self.next() & 0xffff_ffff_ffff)
    }
}
