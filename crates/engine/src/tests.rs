//! Resources that are only names and references, and reports about them, for the rules that need no I/O.

mod deletes;
mod forecast;
mod saved_plan;

use std::sync::Arc;
use std::time::Duration;

use brokerkeeper_core::error::{CallError, ErrorClass};
use brokerkeeper_core::plan::{Estimate, Hold, Impact, Key, Plan, State, Step};
use brokerkeeper_core::resource::{Goal, Header, Peers, Place, Resource, ResourceId};
use jiff::Timestamp;

use crate::declared::Declared;
use crate::driver::{Driver, Inventory, Remote, Reply, Search};
use crate::engine::Engine;
use crate::report::{Nobody, Report};
use crate::rules::Rules;

pub fn id(name: &str) -> ResourceId {
    ResourceId { kind: "Thing", namespace: "default".into(), name: name.into() }
}

pub struct Thing {
    pub header: Header,
    pub uses: Option<&'static str>,
    pub inside: Option<&'static str>,
    pub shares: Option<&'static str>,
}

pub fn thing(name: &str) -> Thing {
    Thing {
        header: Header { fingerprint: Some(Key::of(name)), ..Header::new(id(name)) },
        uses: None,
        inside: None,
        shares: None,
    }
}

pub fn in_wave(wave: i32, name: &str) -> Thing {
    let thing = thing(name);
    Thing { header: Header { wave: Some(wave), ..thing.header }, ..thing }
}

impl Resource for Thing {
    fn header(&self) -> &Header {
        &self.header
    }

    fn refers_to(&self, _: &Peers) -> Vec<ResourceId> {
        Vec::from_iter(self.uses.map(id))
    }

    fn within(&self, _: &Peers) -> Option<String> {
        self.inside.map(str::to_owned)
    }

    fn shares(&self, _: &Peers) -> Option<String> {
        self.shares.map(str::to_owned)
    }

    fn disrupts(&self, _: &Peers) -> Option<String> {
        Some(self.inside.unwrap_or(&self.header.id.name).to_owned())
    }
}

pub fn declared<const N: usize>(goal: Goal, things: [Thing; N]) -> Declared {
    Declared::of(&things.map(|thing| Arc::new(thing) as Arc<dyn Resource>), goal)
}

struct Offline;

impl Driver for Offline {
    fn reach(self: Arc<Self>, _: &Arc<dyn Resource>) -> Result<Arc<dyn Remote>, CallError> {
        Err(CallError::new(ErrorClass::Setup, "It is offline."))
    }

    fn resolve(&self, place: &Place) -> Option<Place> {
        Some(place.clone())
    }

    fn reached_places(&self) -> Vec<Place> {
        Vec::new()
    }

    fn existing<'a>(&'a self, _: &'a Place, _: &'a Search) -> Reply<'a, Inventory> {
        Box::pin(async { Ok(Inventory::default()) })
    }
}

/// It polls every five seconds.
pub fn engine(max_disruptions: Option<usize>, soak_minutes: u64) -> Engine {
    let rules = Rules { max_disruptions, soak: Duration::from_mins(soak_minutes), ..Rules::default() };
    Engine {
        driver: Arc::new(Offline),
        owner: "us".into(),
        adopt: false,
        poll_interval: Duration::from_secs(5),
        rules,
        observer: Arc::new(Nobody),
    }
}

pub fn minute(minute: i64) -> Timestamp {
    Timestamp::from_second(minute * 60).unwrap()
}

/// It takes ten minutes.
pub fn step(impact: Impact) -> Step {
    Step::new("Change it", "Update", impact, format!("{impact:?}"), Vec::new()).taking(Estimate::minutes(10))
}

pub fn approval() -> Option<Hold> {
    Some(Hold::Approval { token: "plan-1".into() })
}

pub fn report(name: &str, steps: impl IntoIterator<Item = Step>) -> Report {
    let plan = Plan { steps: Vec::from_iter(steps), ..Plan::default() };
    let state = if plan.steps.is_empty() { State::InSync } else { State::Changes };
    Report { id: id(name), state, plan, read_at: Some(minute(0)), ..Report::default() }
}

pub trait With: Sized {
    fn after(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }
}

impl With for Report {}
impl With for Step {}
