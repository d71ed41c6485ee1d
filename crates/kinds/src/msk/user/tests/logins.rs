//! A SCRAM user's secret and password, and what becomes of a user with its manifest.

use brokerkeeper_core::error::ErrorClass;

use super::*;

const COPIED: &str = "scram: {kmsKeyID: key-1, passwordFrom: {secretsManager: source}}";
const ALIAS: &str = "scram: {kmsKeyID: alias/mine}";
const ROTATED: &str = "brokerkeeper.dev/rotate-password: again";

fn secret(edit: impl FnOnce(&mut Secret)) -> Actual {
    let mut actual = scram_user_of("us");
    edit(actual.secret.as_mut().unwrap());
    actual
}

fn with_source(actual: Actual) -> Actual {
    actual.seen(|seen| {
        seen.source = Some(Secret { arn: "arn:source".into(), version: Some("7".into()), ..Secret::default() })
    })
}

fn in_state(actual: Actual, state: &'static str) -> Actual {
    actual.seen(move |seen| {
        seen.host.cluster =
            Some(crate::msk::cluster::Observed { state: state.into(), ..cluster("orders", &[]) }.into());
        seen.acls = denied();
    })
}

/// Gives the secret as it is once the plan's first step has written its password.
fn written(plan: Plan) -> Actual {
    let call = plan.steps[0].delivery.action.as_deref().unwrap() as &dyn std::any::Any;
    let Some(super::super::SecretCall::Put { password, .. }) = call.downcast_ref() else { panic!() };
    secret(|secret| {
        (secret.version, secret.labelled_version) = (Some(password.token.clone()), Some(password.token.clone()))
    })
}

#[test]
fn a_password_is_written_once_for_each_rotation_or_version_of_its_source() {
    let copied = || written(with_source(scram_user_of("us")).plan("", &[COPIED]));
    let from = |name: &str| {
        format!("scram: {{kmsKeyID: key-1, passwordFrom: {{secretsManager: AmazonMSK_brokerkeeper_orders_{name}}}}}")
    };
    let giver = |spec: &str| Run::sync().beside_changing(&user("giver", "", &[spec]));
    assert_plans! {
        "new, and urgent" => Actual::default().plan("brokerkeeper.dev/urgent: a", &[ALIAS, READS_EVENTS]),
        "new, and copied" => with_source(Actual::default()).plan("", &[COPIED]),
        "rotated" => scram_user_of("us").plan(ROTATED, &[SCRAM]),
        "rotated already" => written(scram_user_of("us").plan(ROTATED, &[SCRAM])).plan(ROTATED, &[SCRAM]),
        "copied already" => with_source(copied()).plan("", &[COPIED]),
        "copied no longer" => copied().plan("", &[SCRAM]),
        "its source is missing" => copied().plan("", &[COPIED]),
        "its source is being made" => Actual::default().in_run(giver(SCRAM)).plan("", &[&from("giver")]),
        "its source is changing" => with_source(Actual::default()).in_run(giver(SCRAM)).plan("", &[&from("giver")]),
        "its source copies it" => Actual::default().in_run(giver(&from("billing"))).plan("", &[&from("giver")]),
        "with no value" => secret(|secret| secret.version = None).plan("", &[SCRAM]),
        "deleted" => secret(|secret| secret.is_deleted = true).plan("", &[SCRAM]),
        "under an alias" => Actual { attached: Vec::new(), ..secret(|secret| secret.key = Some("alias/mine".into())) }.plan("", &[ALIAS]),
        "under an alias, and attached" => secret(|secret| secret.key = Some("alias/mine".into())).plan("", &[ALIAS]),
        "an alias beside an id" => scram_user_of("us").plan("", &[ALIAS]),
    }
}

#[test]
fn a_user_waits_for_its_cluster_and_keeps_its_name() {
    let orders = |annotations| cluster_manifest("orders", annotations, &[]);
    let former = |cluster: &'static str, form| {
        Actual::default()
            .seen(move |seen| seen.former_secret = Some(format!("AmazonMSK_brokerkeeper_{cluster}_old")))
            .plan("", &[form])
    };
    let serverless = |form| {
        Actual::default()
            .seen(|seen| seen.host.cluster = Some(observed("orders", &serverless_manifest("orders", "")).into()))
            .plan("", &[form])
    };
    let of_a_principal = || Actual { entry: Some(entry_of("us", "billing")), ..scram_user_of("us") };
    assert_plans! {
        "SCRAM is to come" => Actual::default().on(&[NO_SCRAM]).in_run(Run::sync().beside_changing(&orders(""))).plan("", &[SCRAM, READS_EVENTS]),
        "no IAM" => Actual::default().on(&[NO_IAM]).plan("", &["iam: true"]),
        "IAM" => Actual::default().plan("", &["iam: true"]),
        "no certificates" => Actual::default().plan("", &["principal: 'User:CN=a'"]),
        "serverless" => serverless(PRINCIPAL),
        "serverless, with IAM" => serverless("iam: true"),
        "busy" => in_state(scram_user_of("us"), "UPDATING").plan(ROTATED, &[SCRAM]),
        "failed" => in_state(scram_user_of("us"), "FAILED").plan(PROTECTED, &[SCRAM]),
        "another name" => former("orders", SCRAM),
        "another cluster" => former("other", SCRAM),
        "another form" => former("orders", PRINCIPAL),
        "it was a principal" => of_a_principal().granting("User:billing", READS_EVENTS).plan("", &[SCRAM]),
        "its principal is another's" => Actual { entry: Some(entry_of("them", "a")), ..Actual::default() }.plan("", &[SCRAM]),
        "its principal is adopted" => Actual::default().granting("User:billing", READS_EVENTS).plan(ADOPTING, &[SCRAM]),
        "it was a SCRAM user" => secret(|secret| secret.tags = tags_of("us", "gone")).plan("", &[PRINCIPAL]),
        "that one is still declared" => secret(|secret| secret.tags = tags_of("us", "z")).in_run(Run::sync().beside(&user("z", "", &[SCRAM]))).plan("", &[PRINCIPAL]),
        "a principal that is taken" => Actual { entry: Some(entry_of("them", "billing")), ..Actual::default() }.plan(HANDED_OVER, &[PRINCIPAL]),
        "a refused edit protects a principal" => principal_reading("a").on(&[NO_IAM]).plan(PROTECTED, &[PRINCIPAL, "acl: [{allow: [describe], cluster: true}]"]),
        "a refused edit protects a secret" => scram_user_of("us").plan(PROTECTED, &["scram: {kmsKeyID: key-2}"]),
    }
    let revokes = |own, clusters| {
        scram_user_of("us")
            .in_run(Run::sync().beside(&orders(clusters)))
            .plan(&format!("{ROTATED}, brokerkeeper.dev/wave: '{own}'"), &[SCRAM])
            .steps[0]
            .gating
            .revokes
    };
    assert_eq!([1, 2].map(|own| revokes(own, "brokerkeeper.dev/wave: '1'")), [true, false]);
}

#[test]
fn a_delete_takes_what_is_ours_and_leaves_what_another_manifest_has() {
    let with_cluster = || Run::delete().also_deleting(&cluster_manifest("orders", "", &[]));
    let renamed = |name: &str, form| Run::delete().by_operator().beside_unusable(&user(name, "", form));
    let reader = |actual: Actual| actual.granting("User:billing", READS_EVENTS);
    let guarded = |entry| Actual { entry: Some(entry), ..principal_reading("events") };
    let (protected, approved) = (
        Entry { deletion_protection: Some("true".into()), ..entry_of("us", "billing") },
        Entry { approval: Some("required".into()), ..entry_of("us", "billing") },
    );
    let other = "principal: 'User:other'";
    assert_plans! {
        "a SCRAM user" => reader(scram_user_of("us")).in_run(Run::delete()).plan("", &[SCRAM, READS_EVENTS]),
        "one that never had a rule" => reader(scram_user_of("us")).in_run(Run::delete()).plan("", &[SCRAM]),
        "one whose ACLs have passed on" => Actual { entry: Some(entry_of("us", "z")), ..reader(scram_user_of("us")) }.in_run(Run::delete()).plan("", &[SCRAM, READS_EVENTS]),
        "one that is deleted" => secret(|secret| secret.is_deleted = true).in_run(Run::delete()).plan("", &[SCRAM]),
        "one that goes with its cluster" => scram_user_of("us").in_run(with_cluster()).plan("", &[SCRAM, READS_EVENTS]),
        "one that is renamed" => scram_user_of("us").in_run(renamed("z", &[SCRAM, "name: billing"])).plan("", &[SCRAM]),
        "one that moves to another namespace" => scram_user_of("us").in_run(renamed("z, namespace: far", &[SCRAM, "name: billing"])).plan("", &[SCRAM]),
        "one on a busy cluster" => in_state(scram_user_of("us"), "UPDATING").in_run(Run::delete()).plan("", &[SCRAM]),
        "a principal" => principal_reading("events").in_run(Run::delete()).plan("", &[PRINCIPAL]),
        "one with no ACL" => Actual { acls: Acls::new(), ..principal_reading("a") }.in_run(Run::delete()).plan("", &[PRINCIPAL]),
        "one with nothing" => Actual::default().in_run(Run::delete()).plan("", &[PRINCIPAL]),
        "one that cannot be read" => Actual::default().seen(|seen| seen.acls = failed()).in_run(Run::delete()).plan("", &[PRINCIPAL]),
        "one that is nobody's, and differs" => reader(Actual::default()).in_run(Run::delete()).plan("", &[PRINCIPAL]),
        "one that is nobody's, and matches" => reader(Actual::default()).in_run(Run::delete()).plan("", &[PRINCIPAL, READS_EVENTS]),
        "one with a stored guard" => guarded(protected.clone()).in_run(Run::delete()).plan("", &[PRINCIPAL]),
        "one that goes with its cluster" => principal_reading("events").in_run(with_cluster()).plan("", &[PRINCIPAL]),
        "that, and protected" => principal_reading("events").in_run(with_cluster()).plan(PROTECTED, &[PRINCIPAL]),
        "one that is renamed" => principal_reading("events").in_run(renamed("z", &[PRINCIPAL])).plan("", &[PRINCIPAL]),
        "with no manifest of its cluster" => Actual::default().in_run(Run::delete()).plan("", &[BY_REFERENCE, PRINCIPAL]),
        "that, under the operator" => Actual::default().in_run(Run::delete().by_operator()).plan("", &[BY_REFERENCE, "iam: true"]),
        "a former principal" => guarded(approved).plan("", &[other]),
        "one that is protected" => guarded(protected).plan("", &[other]),
        "one that another manifest declares" => principal_reading("events").in_run(Run::sync().beside(&user("z", "", &[PRINCIPAL]))).plan("", &["iam: true"]),
        "one of a manifest that is deleted" => principal_reading("events").in_run(Run::delete()).plan("", &[other]),
    }
}

#[test]
fn a_failed_login_is_awaited_only_where_the_manifests_are_to_set_it_up() {
    let awaits = |run: Run, edits, failure| {
        Actual::default()
            .on(edits)
            .in_run(run)
            .with("", &[SCRAM], |user, seen, context| seen.awaits_login(user, context, failure))
    };
    let beside = |run: Run, annotations: &str| run.beside(&cluster_manifest("orders", annotations, &[]));
    let own = ADMIN_LOGIN.replace("admin", "billing");
    assert!(awaits(beside(Run::sync(), &own), &[], ErrorClass::Rejected));
    assert!(awaits(beside(Run::sync(), ADMIN_LOGIN).beside(&user("admin", "", &[SCRAM])), &[], ErrorClass::NotFound));
    assert!(awaits(beside(Run::sync(), ""), &[NO_IAM], ErrorClass::Rejected));
    assert!(!awaits(beside(Run::sync(), ADMIN_LOGIN), &[], ErrorClass::Rejected));
    assert!(!awaits(beside(Run::sync(), ""), &[], ErrorClass::Rejected));
    assert!(!awaits(beside(Run::delete(), &own), &[], ErrorClass::Rejected));
}
