//! Rotation with no gap. Two logins with equal ACLs and quotas take turns, and a third secret says which one to use.
//!
//!     Settled ─► Writing ─► Spreading ─► Overlapping ─► Settled
//!                the idle    MSK takes    clients move;  the old login gets
//!                password    ten minutes  both work      a password nobody has
//!
//! The phase follows from the ids of the secrets' versions, which are stored formats:
//!
//! - The third secret's starts with `A` or `B` for the login that it is a copy of, and the first letter of its origin.
//! - A password that waits for its turn has its origin, and a hash of the third secret's version at that time.
//! - A password that nobody has starts with `r`.

use brokerkeeper_core::plan::{Change, Cost, Effect, Estimate, Hold, Impact, Item, Key, Plan, Refusal, Step};
use brokerkeeper_core::text::time;
use jiff::{SignedDuration, Timestamp};

use super::login::{NEW_PASSWORD, Password, PasswordSource, SecretCall, delete_secret, is_due, naming};
use super::observation::{Observation, Planner};
use super::secret::{FIRST_ORIGIN, LABEL, Secret, Source};
use super::spec::Scram;
use crate::msk::secret_names::{CURRENT, SECOND};

/// The MSK Developer Guide says that a change to a user takes up to this long to reach the brokers.
const TIME_TO_SPREAD: SignedDuration = SignedDuration::from_mins(10);
const RETIRED: &str = "r000000000000";
const ENDS_OVERLAP: Effect =
    Effect::new("cuts-off-clients", "clients that read this secret, or use the second login, cannot log in again");

#[derive(Clone, Copy, PartialEq)]
enum Side {
    First,
    Second,
}

impl Side {
    fn other(self) -> Self {
        if self == Self::First { Self::Second } else { Self::First }
    }

    fn suffix(self) -> &'static str {
        if self == Self::First { "" } else { SECOND }
    }
}

fn is_retired(secret: &Secret) -> bool {
    secret.origin().starts_with(RETIRED)
}

fn version_of(secret: Option<&Secret>) -> Key {
    Key::of(secret.map(|secret| &secret.version))
}

impl Observation<'_> {
    fn login(&self, side: Side) -> Option<&Secret> {
        if side == Side::First { self.secret.as_ref() } else { self.second.as_ref() }
    }

    /// Returns the login that clients are to use. If the third secret is lost, that is the one with the newer password.
    fn live(&self) -> Side {
        let is_second = match (&self.current, &self.secret, &self.second) {
            (Some(current), ..) => current.origin().starts_with('B'),
            (None, Some(first), Some(second)) => {
                !is_retired(second) && (is_retired(first) || second.written > first.written)
            }
            _ => false,
        };
        if is_second { Side::Second } else { Side::First }
    }

    /// Returns whether a rotation is under way, so that the plan needs the times at which the secrets were written.
    pub fn has_two_passwords(&self) -> bool {
        [&self.secret, &self.second].iter().all(|login| login.as_ref().is_some_and(|login| !is_retired(login)))
    }

    /// Returns whether the secret that the manifest has its clients read holds a login that MSK has been given.
    pub(super) fn has_working_login(&self, scram: &Scram) -> bool {
        let is_published = self.current.as_ref().is_some_and(|current| !current.is_deleted);
        let is_read = if scram.overlap.is_some() { is_published } else { self.live() == Side::First };
        is_read && self.is_attached(self.login(self.live()))
    }
}

impl Planner<'_> {
    /// Returns whether a new password goes to the idle login. Without `overlap`, it leads back to the first.
    pub(super) fn takes_turns(&self, scram: &Scram) -> bool {
        scram.overlap.is_some() || self.seen.live() == Side::Second
    }

    /// Returns the principal, and with it the second login's while that is declared or can log in.
    pub(super) fn logins_of(&self, principal: &str) -> Vec<String> {
        let is_declared = self.user.scram().is_some_and(|scram| scram.overlap.is_some());
        let has_second = is_declared || self.seen.is_attached(self.seen.second.as_ref());
        let is_own = Some(principal) == self.user.principal().as_deref();
        [principal.to_owned()]
            .into_iter()
            .chain((has_second && is_own).then(|| format!("{principal}{SECOND}")))
            .collect()
    }

    /// Creates or writes one of the two further secrets. They have no owner in their tags, and go by the first one's.
    fn write_part(&self, scram: &Scram, suffix: &str, found: Option<&Secret>, password: Password) -> SecretCall {
        let Some(Secret { arn, .. }) = found else {
            let key = self.seen.secret.as_ref().and_then(|first| first.key.clone()).or(scram.key.clone());
            let tags = [(FIRST_ORIGIN.to_owned(), password.token.clone())].into();
            return SecretCall::Create { name: self.secret_name(suffix), key, password, tags };
        };
        SecretCall::Put { arn: arn.clone(), password }
    }

    fn password_of_nobody(&self, scram: &Scram, side: Side) -> Password {
        let token = format!("{RETIRED}-{}-{LABEL}", version_of(self.seen.login(side)));
        Password { user: scram.name.clone() + side.suffix(), source: PasswordSource::Generated, token }
    }

    /// Plans the second login's secret, which has to be there before its ACLs.
    pub(super) fn keep_second_login(&self, scram: &Scram) -> Vec<Step> {
        let (Observation { second, current, .. }, mut steps) = (self.seen, Vec::new());
        if !self.takes_turns(scram) {
            return steps;
        }
        steps.extend([second, current].into_iter().flatten().filter_map(|part| self.restore(part)));
        if second.is_none() {
            let step =
                self.step("Add the second login", "CreateSecret", Impact::None, naming(self.secret_name(SECOND)));
            let call = self.write_part(scram, SECOND, None, self.password_of_nobody(scram, Side::Second));
            steps.push(step.costing(Cost::of(Item::Secret, 1)).sending(Some(call)));
        }
        steps.extend(self.attach(SECOND, second.as_ref()));
        steps
    }

    /// Plans the next phases of a rotation, and the end of the second login once `overlap` is removed.
    pub(super) fn take_turns(&self, scram: &Scram, plan: &mut Plan) -> Result<Vec<Step>, Refusal> {
        let (seen, (origin, password), mut steps) = (self.seen, self.password(scram)?, Vec::new());
        let (mut live, mut has_current) = (seen.live(), seen.current.is_some());
        if self.takes_turns(scram) {
            let is_usable = seen.login(live).map_or(live == Side::First, |login| !is_retired(login));
            let is_copy =
                |current: &Secret| current.version.as_ref().is_some_and(|id| id.starts_with(&self.stamp(live)));
            if is_usable && !seen.current.as_ref().is_some_and(is_copy) {
                steps.push(self.publish(scram, live, has_current));
                has_current = true;
            }
            let is_outdated = seen.login(live).is_some_and(|login| is_due(scram, login, &origin));
            if is_outdated || !is_usable || scram.overlap.is_none() {
                live = live.other();
                steps.extend(self.rotate(scram, live, &origin, password, has_current));
                let ends_at_once = is_usable && scram.overlap.is_some_and(|overlap| overlap.is_zero());
                steps.extend(ends_at_once.then(|| self.retire(scram, live.other())));
            } else if let Some(idle) = seen.login(live.other()).filter(|idle| !is_retired(idle)) {
                match self.end_of_overlap(scram, idle) {
                    None => steps.push(self.retire(scram, live.other())),
                    Some(end) => plan.notices.push(format!(
                        "Clients must read the secret {} again. The old password works until the first sync after {}.",
                        self.secret_name(CURRENT),
                        time(end)
                    )),
                }
            }
        }
        if scram.overlap.is_none() && live == Side::First {
            steps.extend(self.end_second_login(scram)?);
        }
        Ok(steps)
    }

    /// Returns how the id of a copy of this login's current version starts.
    fn stamp(&self, side: Side) -> String {
        let (login, letter) = (self.seen.login(side), if side == Side::First { 'A' } else { 'B' });
        format!("{letter}{:.1}{}", login.map_or("", Secret::origin), version_of(login))
    }

    /// Returns whether clients may have this password, which they cannot if it was written since they last moved.
    fn may_be_in_use(&self, idle: &Secret) -> bool {
        !is_retired(idle) && !idle.origin().contains(&format!("-{}", version_of(self.seen.current.as_ref())))
    }

    /// Returns the time until which the idle login must keep its password, if that is still to come.
    fn end_of_overlap(&self, scram: &Scram, idle: &Secret) -> Option<Timestamp> {
        let moved_at = self.seen.current.as_ref().and_then(|current| current.written).unwrap_or(self.context.now);
        Some(moved_at + scram.overlap?).filter(|end| *end > self.context.now && self.may_be_in_use(idle))
    }

    fn rotate(&self, scram: &Scram, to: Side, origin: &str, password: Password, has_current: bool) -> Vec<Step> {
        let (idle, turn) = (self.seen.login(to), format!("{origin}-{}", version_of(self.seen.current.as_ref())));
        let publish = self.publish(scram, to, has_current);
        if let Some(idle) = idle.filter(|idle| idle.version.as_ref().is_some_and(|id| id.starts_with(&turn))) {
            let until = idle.written.unwrap_or(self.context.now) + TIME_TO_SPREAD;
            let reason = "every broker to know the new password".to_owned();
            return vec![publish.held((until > self.context.now).then_some(Hold::Cooldown { reason, until }))];
        }
        let name = self.secret_name(to.suffix());
        let mut write = Step::new(
            "Give the idle login a new password",
            "PutSecretValue",
            Impact::None,
            (&name, origin),
            Vec::new(),
        );
        if let Some(idle) = idle.filter(|idle| self.may_be_in_use(idle)) {
            let reason = "the overlap of the last rotation to end".to_owned();
            let hold = self.end_of_overlap(scram, idle).map(|until| Hold::Cooldown { reason, until });
            write =
                Step { impact: Impact::Disconnect, ..write }.approved_with(&idle.version).with(NEW_PASSWORD).held(hold);
            write.gating.needs_consent = scram.overlap.is_none();
        }
        let token = format!("{turn}{}-{LABEL}", version_of(idle));
        let password = Password { user: scram.name.clone() + to.suffix(), token, ..password };
        let call = idle.map(|idle| SecretCall::Put { arn: idle.arn.clone(), password });
        let because = vec!["It follows the new password by ten minutes, which MSK can take to know one.".to_owned()];
        vec![
            write.aiming_at(Key::of(turn)).showing(naming(name)).sending(call),
            Step { because, ..publish.taking(Estimate::minutes(10)) },
        ]
    }

    fn publish(&self, scram: &Scram, side: Side, has_current: bool) -> Step {
        let (user, current) = (scram.name.clone() + side.suffix(), self.seen.current.as_ref());
        let changes = [naming(self.secret_name(CURRENT)), vec![Change::setting("username", user.as_str())]].concat();
        let step = match has_current {
            true => self.step("Move clients to the login", "PutSecretValue", Impact::None, changes),
            false => {
                self.step("Publish the login", "CreateSecret", Impact::None, changes).costing(Cost::of(Item::Secret, 1))
            }
        };
        let call = self.seen.login(side).and_then(|Secret { arn, version, .. }| {
            let source = Source { id: arn.clone(), json_key: Some("password".to_owned()) };
            let token = format!("{}-{}-{LABEL}", self.stamp(side), version_of(current));
            let password = Password { user, source: PasswordSource::Copied(source, version.clone()?), token };
            Some(self.write_part(scram, CURRENT, current, password))
        });
        step.aiming_at(Key::of(self.stamp(side))).sending(call)
    }

    fn retire(&self, scram: &Scram, side: Side) -> Step {
        let (name, password) = (self.secret_name(side.suffix()), self.password_of_nobody(scram, side));
        let step = Step::new(
            "Retire the old password",
            "PutSecretValue",
            Impact::Disconnect,
            (&name, &password.token),
            Vec::new(),
        );
        let call = self.seen.login(side).map(|login| SecretCall::Put { arn: login.arn.clone(), password });
        step.aiming_at_itself().showing(naming(name)).with(NEW_PASSWORD).sending(call)
    }

    /// Removes the second login. Its password is retired first, since a deleted secret can be restored.
    fn end_second_login(&self, scram: &Scram) -> Result<Vec<Step>, Refusal> {
        let second = self.seen.second.as_ref().filter(|second| !second.is_deleted);
        let retire = second.filter(|second| !is_retired(second)).map(|_| self.retire(scram, Side::Second));
        let delete = delete_secret(self.seen.current.as_ref())
            .map(|step| Step { impact: Impact::Disconnect, ..step }.with(ENDS_OVERLAP));
        let mut steps: Vec<_> = retire.into_iter().chain(delete).map(Step::needing_consent).collect();
        if second.is_some() {
            steps.extend(self.detach(second));
            steps.extend(self.take_rights_from(&format!("User:{}{SECOND}", scram.name))?);
            steps.extend(delete_secret(second));
        }
        Ok(steps)
    }
}
