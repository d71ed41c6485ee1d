//! What a planner knows beside the manifest and AWS.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{FleetHold, Hold, Key, State};
use crate::resource::{Goal, Header, Home, Needs, Peers, ResourceId};

#[derive(Clone)]
pub struct Context<'a> {
    pub goal: Goal,
    pub owner: &'a str,
    pub adopt: bool,
    /// Under the operator the manifests are custom resources, so help texts must not suggest command-line flags.
    pub is_operator: bool,
    /// Somebody will read the facts, so the planner also gathers those that only describe the resource.
    pub describes: bool,
    pub region: &'a str,
    pub now: Timestamp,
    pub peers: &'a Peers,
    pub needs: &'a Needs,
    pub standings: &'a Standings,
    pub deferral: Option<&'a Deferral>,
    pub failures: &'a [Failure],
}

/// The standings tell how a manifest's referents are doing, and its users that have to be deleted first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standings {
    pub referents: BTreeMap<ResourceId, (Goal, Standing)>,
    pub leaving_users: BTreeMap<ResourceId, Standing>,
    /// These manifests stay and use this one, and some of its steps wait for them.
    pub awaited: BTreeMap<ResourceId, Standing>,
    /// This manifest, if there is one, is covered by the resource's approval and is not in sync.
    pub covered: Option<ResourceId>,
    /// Each hold from the fleet stops only the steps that it applies to.
    pub fleet: Vec<FleetHold>,
}

/// How another manifest of the same run is doing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The resource could not be read yet.
    Unknown,
    Changing,
    /// The resource waits for a person or a time, or for a manifest that does.
    Stalled,
    Settled(State),
}

impl Standing {
    /// Returns whether the resource has reached its goal, or is making progress toward it.
    pub fn is_on_course(self) -> bool {
        match self {
            Self::Unknown | Self::Stalled => false,
            Self::Changing => true,
            Self::Settled(state) => state.is_done(),
        }
    }
}

/// A step that this process has tried, and does not try again yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub key: Key,
    pub cause: FailureCause,
    pub error: String,
    pub retry_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureCause {
    Rejected,
    Denied,
    /// AWS accepted the step, and its operation failed.
    Operation,
    /// AWS accepted the step, and nothing changed.
    NoEffect,
    /// The step has taken effect several times, and somebody has undone it each time.
    Contested,
    /// A call could not be made, or had no answer.
    Call,
    /// A manifest that this one waits for has ended short of its goal.
    Peer,
    Bug,
}

/// A write that AWS turned down for now.
#[derive(Clone, Debug)]
pub struct Deferral {
    pub at: Timestamp,
    pub message: String,
}

impl Deferral {
    /// Returns a cooldown hold, or `None` once it is time to try again.
    pub fn hold(&self, reason: &str, retry_after: Duration, now: Timestamp) -> Option<Hold> {
        let until = self.at.checked_add(retry_after).ok().filter(|retry| *retry > now)?;
        Some(Hold::Cooldown { reason: format!("{reason} (AWS said: {})", self.message), until })
    }
}

impl Context<'_> {
    /// Names a thing in a key where it has no ARN yet. `subnets` tell two accounts apart, since no id is in both.
    pub fn location<'s>(&self, header: &Header, subnets: impl IntoIterator<Item = &'s String>) -> Key {
        let subnets: Vec<_> = subnets.into_iter().collect();
        Key::of((self.region, &header.place.role, self.owner, &header.claim, subnets))
    }

    pub fn standing(&self, peer: &ResourceId) -> Option<Standing> {
        self.standings.referents.get(peer).map(|(_, standing)| *standing)
    }

    /// Returns a hold that lasts until a manifest that this one refers to has done its part.
    pub fn wait_on(&self, peer: &ResourceId, to: &'static str) -> Hold {
        let is_stalled = self.standing(peer).is_some_and(|standing| !standing.is_on_course());
        Hold::Peer { id: peer.clone(), to, is_stalled }
    }

    /// Returns a hold while any awaited manifest is not in sync. It names the one that is furthest from that.
    pub fn wait_on_awaited(&self, to: &'static str) -> Option<Hold> {
        let is_stalled = |standing: &Standing| *standing != Standing::Unknown && !standing.is_on_course();
        let behind =
            self.standings.awaited.iter().filter(|(_, standing)| **standing != Standing::Settled(State::InSync));
        let rank = |standing: &Standing| (!matches!(standing, Standing::Settled(_)), !is_stalled(standing));
        let (id, standing) = behind.min_by_key(|(_, standing)| rank(standing))?;
        Some(Hold::Peer { id: id.clone(), to, is_stalled: is_stalled(standing) })
    }

    /// Returns a hold while a kind that matters cannot be listed, since an unseen manifest could make the step harmful.
    pub fn wait_while_unlisted(&self, matters: impl Fn(&str, Home) -> bool) -> Option<Hold> {
        let (kind, _) = self.needs.peers().unlisted.iter().find(|(kind, home)| matters(kind, *home))?;
        Some(Hold::for_a_person(format!("the operator to be able to list the kind {kind}")))
    }

    /// Returns a hold while the peer is refused or unread, since what AWS has of it may not be what was meant.
    pub fn wait_while_refused(&self, peer: &ResourceId) -> Option<Hold> {
        let is_doubtful = matches!(self.standing(peer)?, Standing::Unknown | Standing::Settled(State::Refused));
        is_doubtful.then(|| self.wait_on(peer, "to be accepted"))
    }
}
