//! SCRAM secrets, the cluster policy and storage autoscaling, none of which is an operation.

use super::*;
use crate::msk::cluster::model::observation::StoredPolicy;
use crate::msk::cluster::model::policy::Policy;
use crate::msk::cluster::model::scaling::Scaling;
use crate::msk::cluster::plan::autoscaling::is_of_interest;

fn policy_for(principal: &str) -> String {
    format!(r#"{{"Statement": {{"Effect": "Allow", "Principal": {{"AWS": "{principal}"}}}}}}"#)
}

fn scaling(max: u32, target: Option<f64>) -> Scaling {
    Scaling { max, is_suspended: false, policy: target.map(|percent| ("theirs".into(), percent)) }
}

#[test]
fn secrets_are_attached_once_scram_is_on_and_removed_last() {
    let (rotated, scram) = (("AmazonMSK_old", "AmazonMSK_new"), (NO_SCRAM.1, NO_SCRAM.0));
    let of_a_user = |seen: &mut Observation| _ = seen.secrets.insert(SECRET.replace("old", "brokerkeeper_orders_a"));
    assert_plans! {
        "a rotation" => orders().seen(of_a_user).plan("", &[rotated]),
        "a rotation that only adds" => orders().plan("brokerkeeper.dev/scram-secrets: add-only", &[rotated]),
        "SCRAM comes first, and IAM goes last" => orders().having(&[IAM, NO_SCRAM]).following(NEEDS_ACLS).plan("", &[scram, rotated]),
        "a removal does not wait for larger brokers" => orders().plan("", &[LARGER, (&format!("'{SECRET}'"), "")]),
        "SCRAM goes with its secrets" => orders().having(&[IAM]).plan("", &[NO_SCRAM, (&format!("'{SECRET}'"), "")]),
        "a running operation may turn SCRAM on" => orders().having(&[IAM, NO_SCRAM]).seen(|seen| seen.running_operation = Some("a".into())).plan("", &[rotated]),
    }
}

#[test]
fn a_policy_is_compared_by_meaning_and_an_open_one_is_flagged() {
    let stored = |principal| {
        let policy = StoredPolicy { policy: Policy::stored(&policy_for(principal)), version: Some("P1".into()) };
        orders().tagged("had-policy", "true").seen(|seen| seen.policy = Some(policy))
    };
    let declaring = |actual: Actual, text: &str| actual.plan("", &[(SPEC, &format!("+policy: '{text}'"))]);
    assert_plans! {
        "the first" => declaring(orders().with_room_for(6), &policy_for("1")),
        "the first, with no room to mark it" => declaring(orders().with_room_for(5), &policy_for("1")),
        "the same" => declaring(stored("arn:aws:iam::1:root"), &policy_for("1")),
        "opened to all" => declaring(stored("1"), &policy_for("*")),
        "open to all already" => declaring(stored("*"), &policy_for("*").replace(r#""Effect"#, r#""Sid": "a", "Effect"#)),
        "removed" => declaring(stored("*"), ""),
        "left out" => stored("*").plan("", &[]),
    }
}

#[test]
fn a_service_is_allowed_what_a_statement_gives_and_no_deny_takes() {
    let withheld = |statements: &[(&str, &str, &str)]| {
        let statement = |(effect, principal, rest): &(&str, &str, &str)| {
            format!(r#"{{"Effect": "{effect}", "Principal": {principal}, {rest}}}"#)
        };
        let text = format!(r#"{{"Statement": [{}]}}"#, Vec::from_iter(statements.iter().map(statement)).join(","));
        Policy::stored(&text).withholds("kafka", &["kafka:Get", "kafka:Put"])
    };
    let (ours, all) = (r#"{"Service": ["kafka"]}"#, r#""Action": "kafka:*""#);
    assert_eq!(withheld(&[("Allow", ours, r#""Action": ["kafka:GET"]"#)]), ["kafka:Put"]);
    assert_eq!(withheld(&[("Allow", r#"{"Service": "other"}"#, all)]).len(), 2);
    assert_eq!(withheld(&[("Allow", r#""*""#, all), ("Deny", ours, r#""Action": "kafka:Get""#)]), ["kafka:Get"]);
    assert_eq!(
        withheld(&[("Allow", ours, all), ("Deny", ours, r#""Action": "*", "Condition": {"Bool": {}}"#)]),
        [""; 0]
    );
}

#[test]
fn only_the_default_sid_and_version_mean_nothing() {
    let policy = |more: &str| Policy::stored(&format!(r#"{{{more} "Statement": {{"Resource": "*"}}}}"#));
    assert_eq!(policy(r#""Version": "2008-10-17", "Sid": "","#), policy(""));
    for more in [r#""Version": "2012-10-17","#, r#""Sid": "a","#, r#""Id": "","#, r#""Id": "2008-10-17","#] {
        assert_ne!(policy(more), policy(""), "{more}");
    }
    assert_ne!(policy(r#""Principal": "1","#), policy(r#""Principal": "*","#));
}

#[test]
fn autoscaling_is_set_changed_and_removed() {
    let [on, off] =
        ["max=200,target=60", "off"].map(|value| format!("brokerkeeper.dev/storage-autoscaling: '{value}'"));
    let with =
        |scaling: Scaling| orders().tagged("had-autoscaling", "true").seen(|seen| seen.scaling = made(Some(scaling)));
    let (unread, delete) = (|read| orders().seen(|seen| seen.scaling = read), Run::delete);
    assert_plans! {
        "new" => orders().plan(&on, &[]),
        "as declared" => orders().seen(|seen| seen.scaling = made(Some(scaling(200, Some(60.0))))).plan(&on, &[]),
        "another maximum" => with(scaling(300, Some(60.0))).plan(&on, &[]),
        "another target" => with(scaling(200, Some(50.0))).plan(&on, &[]),
        "suspended" => with(Scaling { is_suspended: true, ..scaling(200, Some(60.0)) }).plan(&on, &[]),
        "off" => with(scaling(200, None)).plan(&off, &[]),
        "left out" => with(scaling(200, None)).plan("", &[]),
        "unread" => unread(denied()).plan(&on, &[]),
        "with no volume" => orders().having(&[NO_DISK]).plan(&on, &[]),
        "before a delete" => with(scaling(200, None)).in_run(delete()).plan("", &[]),
        "somebody else's, before a delete" => unread(made(Some(scaling(200, None)))).in_run(delete()).plan("", &[]),
        "unread before a delete" => unread(failed()).in_run(delete()).plan(&on, &[]),
        "unread before a delete, and never declared" => unread(failed()).in_run(delete()).plan("", &[]),
    }
    assert!(!Run::sync().with(&text_of("", &[]), |declared, _| is_of_interest(declared, &cluster("orders", &[]))));
}

#[test]
fn autoscaling_is_imported_only_if_an_annotation_can_say_it() {
    assert_eq!(scaling(200, Some(60.0)).as_annotation().unwrap(), "max=200,target=60");
    for other in
        [scaling(200, None), scaling(200, Some(90.0)), Scaling { is_suspended: true, ..scaling(200, Some(60.0)) }]
    {
        assert_eq!(other.as_annotation(), None);
    }
}
