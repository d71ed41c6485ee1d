//! Credentials that reach the running instance, whatever else is held.

use super::*;

const TWO_USERS: Edit = ("{name: app}", "{name: app}, {name: guest}");
const GUEST: &str = "brokerkeeper/us/default/edge/users/guest";
const MISSING: Edit = ("engine", "extraConfigFrom: [{parameter: /none}], engine");

impl Account {
    fn refusing(self, refused: Option<&'static [&'static str]>) -> Self {
        Self { refused, ..self }
    }

    fn users(&self) -> Vec<&str> {
        self.seen.credentials[self.seen.last_revision().unwrap()].secrets.keys().map(|field| &field[11..]).collect()
    }

    /// Makes the instance one that the release a52008c launched, whose revision has the credentials in it.
    fn of_format_2(mut self, edits: &[Edit]) -> Self {
        let (seen, packed) = (&mut self.seen, &mut self.packed);
        self.run.with(&edge("", edits), |broker: &Ec2Broker, _| {
            let mut inputs = user_data::inputs_in(&user_data::unpack(&packed["i-1"]).unwrap()).unwrap();
            let pins =
                [(crate::mqtt::broker::Store::Generated("app".into()), seen.own_secrets[PASSWORD].pin().unwrap())]
                    .into();
            inputs.0.retain(|field, _| field.starts_with("spec.ec2."));
            inputs.0.extend(crate::mqtt::bundle::Inputs::of(&broker.broker, &pins).0);
            let fixed = Broker { reloads: false, ..broker.broker.clone() };
            packed.insert("i-1".into(), user_data::pack(&fixed, &broker.bundle, &inputs, &pins));
            let tags = &mut seen.holdings.instances[0].tags;
            tags.extend([(tag::REVISION.to_owned(), inputs.revision()), (tag::CHECKED.to_owned(), "true".to_owned())]);
        });
        seen.own_secrets.retain(|name, _| name == PASSWORD);
        self
    }
}

#[test]
fn a_user_comes_and_goes_with_no_new_instance_and_no_window() {
    let guarded = Account { story: Vec::new(), ..Account::serving("", &[]).synced(WINDOW, &[]) };
    assert_plans!(&guarded.synced(WINDOW, &[TWO_USERS]).synced(WINDOW, &[]).story);
}

#[test]
fn the_broker_is_in_sync_only_once_its_instance_has_reported() {
    let silent = || Account::serving("", &[]).refusing(None).synced("", &[TWO_USERS]);
    let failed = || silent().refusing(Some(&["spec.users.guest"]));
    assert_plans! {
        "silent" => silent().plan("", &[TWO_USERS]),
        "silent for too long" => silent().in_run(Run::sync().at(400)).plan("", &[TWO_USERS]),
        "failed" => failed().plan("", &[TWO_USERS]),
        "a retry" => failed().plan("brokerkeeper.dev/retry: '1'", &[TWO_USERS]),
        "a revert" => failed().plan("", &[]),
    }
}

#[test]
fn a_user_goes_at_once_beside_a_held_a_failed_or_a_refused_edit() {
    for (annotations, other) in [(WINDOW, UPGRADE), ("", UPGRADE), ("", MISSING)] {
        let before =
            Account::serving("", &[TWO_USERS]).reporting("failed: no").synced(annotations, &[TWO_USERS, other]);
        let after = before.synced(annotations, &[other]);
        assert_eq!((after.users(), &after.seen.serving().unwrap().id[..]), (vec!["app"], "i-1"));
        assert!(after.seen.own_secrets[GUEST].is_deleted && after.seen.reloading_is_over());
    }
}

impl Observation {
    fn reloading_is_over(&self) -> bool {
        Run::sync().with(&edge("", &[]), |broker: &Ec2Broker, _| self.reloading(broker, "us").is_empty())
    }
}

#[test]
fn the_instance_that_replaces_a_lost_one_does_not_let_a_removed_user_back_in() {
    let held = Account::serving("", &[TWO_USERS]).synced(WINDOW, &[TWO_USERS, UPGRADE]).lost();
    let repaired = held.synced(WINDOW, &[UPGRADE]);
    assert_eq!(repaired.seen.holdings.instances[0].revision(), repaired.seen.serving().unwrap().revision());
    assert_eq!(repaired.users(), ["app"]);
}

#[test]
fn a_launch_that_failed_is_tried_again_when_the_credentials_change() {
    let mut failed = Account::serving("", &[]).reporting("failed: no").synced("", &[UPGRADE]);
    assert_eq!(refusal(&failed.plan("", &[UPGRADE])).1, "spec");
    assert!(calls(&failed.plan("", &[UPGRADE, TWO_USERS])).contains(&"RunInstances".to_owned()));
}

#[test]
fn an_instance_of_format_2_stays_until_an_edit_or_its_loss_and_is_then_replaced_by_one_that_reloads() {
    let old = || Account::serving("", &[]).of_format_2(&[]);
    assert!(old().plan("", &[]).is_in_sync());
    assert!(old().lost().synced(REQUIRED, &[]).seen.serving().unwrap().enforces().is_some());
    assert_plans! {
        "a new user" => old().plan("", &[TWO_USERS]),
        "it is lost" => old().lost().plan(REQUIRED, &[]),
    }
}

#[test]
fn credentials_that_are_deleted_are_restored_or_stored_again() {
    let of_credentials = |name: &String| name.contains("/credentials-");
    let deleted = |seen: &mut Observation| {
        seen.own_secrets.iter_mut().filter(|(name, _)| of_credentials(name)).for_each(|(_, one)| one.is_deleted = true);
    };
    let purged = |seen: &mut Observation| seen.own_secrets.retain(|name, _| !of_credentials(name));
    let mended = |event: &dyn Fn(&mut Observation), edits| Account::serving("", &[]).with(event).synced("", edits);
    assert_eq!(mended(&deleted, &[]).titles(), ["Restore the credentials"]);
    assert_eq!(mended(&deleted, &[TWO_USERS]).users(), ["app", "guest"]);
    assert_eq!(mended(&purged, &[]).users(), ["app"]);
}
