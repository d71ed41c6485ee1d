use super::*;
use crate::plan::{Chain, Failure, Key, Standings, State};
use crate::resource::{Peers, ResourceId, Window};

const IMPACTS: [Impact; 7] =
    [Impact::Tag, Impact::None, Impact::Repair, Impact::Restart, Impact::Disconnect, Impact::Outage, Impact::DataLoss];

fn id(name: &str) -> ResourceId {
    ResourceId { kind: "Cluster", namespace: "default".into(), name: name.into() }
}

fn step(title: &str, impact: Impact) -> Step {
    Step::new(title, "Call", impact, title, Vec::new())
}

struct Case {
    header: Header,
    goal: Goal,
    standings: Standings,
    failures: Vec<Failure>,
}

impl Case {
    fn new(adjust: impl FnOnce(&mut Header)) -> Self {
        let mut header = Header::new(id("orders"));
        adjust(&mut header);
        Self { header, goal: Goal::Present, standings: Standings::default(), failures: Vec::new() }
    }

    /// On a Thursday.
    fn admit(&self, steps: Vec<Step>) -> Vec<Step> {
        let context = Context {
            goal: self.goal,
            owner: "us",
            adopt: false,
            is_operator: false,
            describes: false,
            needs: &Default::default(),
            region: "us-east-1",
            now: Timestamp::UNIX_EPOCH,
            peers: &Peers::default(),
            standings: &self.standings,
            deferral: None,
            failures: &self.failures,
        };
        admit(Plan { steps, ..Plan::default() }, &self.header, &context).steps
    }

    fn held(&self) -> Vec<Impact> {
        IMPACTS.into_iter().filter(|impact| !self.admit(vec![step("", *impact)])[0].holds.is_empty()).collect()
    }

    fn deleting(self) -> Self {
        Self { goal: Goal::Absent, ..self }
    }
}

fn token(step: &Step) -> String {
    let Hold::Approval { token, .. } = &step.holds[0] else { panic!("{step:?}") };
    token.to_string()
}

#[test]
fn holds_follow_from_the_impact() {
    use Impact::{DataLoss, Disconnect, None, Outage, Restart};
    let window = Case::new(|header| header.window = Window::parse("Sat 02:00-06:00 UTC").ok());
    assert_eq!(window.held(), [Restart, Outage, DataLoss]);
    assert_eq!(window.deleting().held(), []);
    let required = Case::new(|header| header.approval = Approval::Required);
    assert_eq!(required.held(), [Restart, Disconnect, Outage, DataLoss]);
    assert_eq!(required.deleting().held(), []);
    let always = Case::new(|header| header.approval = Approval::Always);
    assert_eq!(always.held(), [None, Restart, Disconnect, Outage, DataLoss]);
    assert_eq!(always.deleting().held(), [None, Restart, Disconnect, Outage, DataLoss]);
    assert_eq!(Case::new(|header| header.paused = true).deleting().held(), IMPACTS);
    assert_eq!(Case::new(|_| ()).held(), []);
}

#[test]
fn a_token_approves_the_steps_that_asked_for_it_and_keeps_them_approved_when_one_is_added() {
    let mut case = Case::new(|header| header.approval = Approval::Required);
    let [first, second, third] = ["first", "second", "third"].map(|title| step(title, Impact::Restart));
    case.header.approved_plan = token(&case.admit(vec![first.clone(), second.clone()])[0]);
    let steps = case.admit(vec![second.clone(), third.clone()]);
    assert_eq!((steps[0].holds.len(), token(&steps[1])), (0, format!("plan-{}-{}", second.key, third.key)));
}

#[test]
fn a_part_of_a_token_approves_nothing() {
    let restart = step("restart", Impact::Restart);
    let mut case = Case::new(|header| header.approval = Approval::Required);
    case.header.approved_plan = format!("plan-{:.8}", restart.key.to_string());
    assert_eq!(case.admit(vec![restart])[0].holds[0].code(), "approval");
}

#[test]
fn a_held_step_blocks_only_what_needs_it() {
    let (mut held, mut pending) = (Chain::default(), Chain::default());
    let steps = vec![
        held.link(step("held", Impact::Restart)),
        held.link(step("needs the held one", Impact::None)),
        pending.link(step("pending", Impact::None).held(Some(Hold::Pending("a boot".into())))),
        step("does not say what it needs", Impact::None),
        step("independent", Impact::None).independent(),
    ];
    let steps = Case::new(|header| header.approval = Approval::Required).admit(steps);
    let titles: Vec<_> = steps.iter().map(|step| &step.title).collect();
    assert_eq!(titles, ["independent", "pending", "held", "needs the held one", "does not say what it needs"]);
}

#[test]
fn only_a_failed_operation_holds_other_restarts() {
    let mut case = Case::new(|_| ());
    case.failures.push(Failure {
        key: Key::of(1),
        cause: FailureCause::Rejected,
        error: String::new(),
        retry_at: None,
    });
    assert_eq!(case.held(), []);
    case.failures[0].cause = FailureCause::Operation;
    assert_eq!(case.held(), [Impact::Restart, Impact::Outage, Impact::DataLoss]);
}

#[test]
fn a_delete_starts_only_if_what_it_refers_to_can_follow() {
    let is_held = |goal: Goal, standing: Standing| {
        let mut case = Case::new(|_| ()).deleting();
        case.standings.referents.insert(id("used"), (goal, standing));
        !case.held().is_empty()
    };
    for standing in [Standing::Unknown, Standing::Stalled, Standing::Settled(State::Refused)] {
        assert!(is_held(Goal::Absent, standing) && !is_held(Goal::Present, standing));
    }
    assert!(!is_held(Goal::Absent, Standing::Changing) && !is_held(Goal::Absent, Standing::Settled(State::Retained)));
}
