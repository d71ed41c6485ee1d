//! The fleet's rules, from memberships and statuses to holds.

mod clearance;
mod statuses;

use std::time::Duration;

use brokerkeeper_core::plan::{FleetRule, Key};
use brokerkeeper_core::resource::{Place, ResourceId};

use super::membership::Membership;
use super::rules::{self, Member};
use super::status::{Pending, Phase, ReadyStep, RolloutStatus, Trouble};

struct One(ResourceId, Membership, RolloutStatus);

/// It has a restart to come, and nothing of its own holds that.
fn cluster(name: &str, wave: Option<i32>) -> One {
    let id = ResourceId { kind: "Cluster", namespace: "default".into(), name: name.into() };
    let disrupts = Some((Place::default(), name.to_owned()));
    let membership =
        Membership { wave: wave.unwrap_or(0), names_a_wave: wave.is_some(), disrupts, ..Membership::default() };
    One(
        id,
        membership,
        RolloutStatus { pending: Pending::Disruptions, ready: Some(ReadyStep::default()), ..RolloutStatus::default() },
    )
}

fn inside(kind: &'static str, name: &str, One(id, membership, status): One) -> One {
    let membership =
        Membership { is_inside_a_cluster: true, names_a_wave: false, name_in_kafka: Some(name.into()), ..membership };
    One(ResourceId { kind, name: format!("{}.{name}", id.name), ..id }, membership, status)
}

impl One {
    fn broken(self) -> Self {
        let trouble = Some(Trouble { what: "is refused", is_being_repaired: false, is_secondary: false });
        Self(self.0, self.1, RolloutStatus { trouble, ..RolloutStatus::default() })
    }

    fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    fn setting(self, value: &str) -> Self {
        self.with(|one| {
            one.2.sets = vec![Key::of(value)];
            one.2.ready.as_mut().unwrap().spread.values = vec![Key::of(value)];
        })
    }
}

fn held_by<const N: usize>(fleet: [One; N], limit: Option<usize>) -> Vec<Vec<FleetRule>> {
    let members: Vec<_> = fleet
        .iter()
        .map(|One(id, membership, status)| Member { id, membership, status, well_since: None, is_idle: false })
        .collect();
    let holds = rules::holds(&members, limit, Duration::ZERO);
    holds.iter().map(|holds| holds.iter().map(|hold| hold.rule).collect()).collect()
}

#[test]
fn a_broken_resource_stops_later_waves_only_with_a_wave_or_as_their_dependency() {
    let prod = || cluster("prod", Some(2));
    assert_eq!(held_by([cluster("sandbox", None).broken(), prod()], None)[1], []);
    assert_eq!(held_by([cluster("sandbox", None), prod()], None)[1], [FleetRule::Wave]);
    assert_eq!(held_by([cluster("test", Some(0)).broken(), prod()], None)[1], [FleetRule::Wave]);
    let dependent = prod().with(|prod| prod.1.depends_on = vec![cluster("tuning", None).0]);
    assert_eq!(held_by([cluster("tuning", None).broken(), dependent], None)[1], [FleetRule::Wave]);
}

#[test]
fn a_refused_topic_stops_its_like_and_no_cluster() {
    let (test, prod) = (|| cluster("test", Some(1)), || cluster("prod", Some(2)));
    let later = || [prod(), inside("Topic", "events", prod()), inside("Topic", "other", prod())];
    let behind = |broken: One| {
        let [cluster, same, other] = later();
        held_by([broken, cluster, same, other], None)[1..].iter().map(Vec::len).collect::<Vec<_>>()
    };
    let refused = || inside("Topic", "events", test()).broken();
    assert_eq!(behind(refused()), [0, 1, 0]);
    assert_eq!(behind(refused().with(|topic| topic.1.names_a_wave = true)), [0, 1, 1]);
}

#[test]
fn a_revocation_follows_only_its_counterparts() {
    let user = |stage: &str, wave| {
        inside("KafkaUser", "billing", cluster(stage, Some(wave))).with(|user| user.2.pending = Pending::Revocation)
    };
    let follows = |lower: One| held_by([lower, user("prod", 2)], None)[1].contains(&FleetRule::Revocations);
    let elsewhere = |user: One| user.with(|user| user.0.namespace = "other".into());
    assert!(follows(user("test", 1)) && follows(elsewhere(user("test", 1))));
    assert!(!follows(cluster("test", Some(1))) && !follows(user("test", 1).broken()));
    assert!(!follows(elsewhere(inside("KafkaUser", "shipping", cluster("test", Some(1))))));
}

#[test]
fn users_go_in_the_wave_of_a_cluster_that_waits_for_them() {
    let locking = cluster("orders", Some(1)).with(|cluster| cluster.2.awaits = Some("KafkaUser"));
    let user = inside("KafkaUser", "billing", cluster("orders", Some(3)))
        .with(|user| user.1.depends_on = vec![locking.0.clone()]);
    assert_eq!(held_by([locking, cluster("other", Some(2)), user], None), [vec![], vec![FleetRule::Wave], vec![]]);
}

#[test]
fn a_failed_change_holds_its_like_and_leaves_its_place_to_another() {
    let failed = cluster("a", None).broken().with(|failed| failed.2.failed_to_set = vec![Key::of("3.9.x")]);
    let fleet = [failed, cluster("b", None).setting("3.9.x"), cluster("c", None).setting("kafka.m7g.large")];
    assert_eq!(held_by(fleet, Some(1)), [vec![], vec![FleetRule::Failure(Key::of("3.9.x"))], vec![]]);
}

#[test]
fn the_moves_of_topics_count_as_their_cluster() {
    let moving = |name| inside("Topic", name, cluster("a", None));
    let fleet = [
        cluster("b", None),
        cluster("c", None),
        moving("x").with(|topic| topic.2.phase = Phase::Restarting),
        moving("y"),
    ];
    assert_eq!(held_by(fleet, Some(2)), [vec![], vec![FleetRule::Limit], vec![], vec![]]);
}
