use brokerkeeper_core::plan::Cause;

use super::super::settings::leads_to;
use super::*;

const UPDATE: &str = "UPDATE_CONNECTOR_CONFIGURATION";
const PAUSE: Edit = ("3.7.x, ", "+state: paused");
const TRANSFORM: Edit = ("tasks.max: 1, ", "+transforms.a.type: a.Transform");
const JSON: Edit = ("worker: { ", "+value.converter: a.Json");

#[test]
fn updates_go_in_an_order_that_works() {
    let new_file = |aws: InAws| aws.with(|aws| aws.etag = Some("two"));
    assert!(in_aws(&[]).plan("", &[]).is_in_sync());
    let workers_first =
        ["Copy the plugin from S3", "Change the workers", "Change the configuration", "Delete an unused plugin"];
    assert_eq!(lines(&new_file(in_aws(&[])).plan("", &[TRANSFORM, WORKERS])), workers_first);
    assert_eq!(
        lines(&new_file(in_aws(&[TRANSFORM])).plan("", &[]))[1..3],
        ["Change the configuration", "Change the workers"]
    );
    assert_eq!(calls(&in_aws(&[]).plan("", &[PAUSE, BATCH])), ["PauseConnector", "UpdateConnector [approval]"]);
    assert_eq!(
        calls(&in_aws(&[]).in_state("PAUSED").plan("", &[BATCH])),
        ["UpdateConnector [approval]", "ResumeConnector"]
    );
    assert_eq!(calls(&in_aws(&[]).plan(WINDOW, &[BATCH])), ["UpdateConnector [window]"]);
    assert!(in_aws(&[]).in_state("A_NEW_STATE").plan("", &[]).busy.is_some());
}

#[test]
fn harm_that_the_edit_does_not_spell_out_needs_a_yes() {
    let asks = |plan: Plan| {
        Vec::from_iter(
            plan.steps
                .iter()
                .filter(|step| step.gating.needs_consent)
                .flat_map(|step| step.effects.iter().map(|effect| effect.code)),
        )
    };
    let offsets = ("worker: { ", "+offset.storage.topic: other");
    assert_eq!(asks(in_aws(&[]).plan("", &[JSON])), [""; 0]);
    assert_eq!(asks(in_aws(&[JSON]).plan("", &[])), ["restarts-tasks", "changes-format"]);
    assert_eq!(asks(in_aws(&[]).plan("", &[offsets])), ["restarts-tasks", "loses-position"]);
    assert_eq!(asks(in_aws(&[offsets]).plan("", &[])), ["restarts-tasks", "loses-position"]);
    assert!(in_aws(&[offsets]).plan("services.k8s.aws/adoption-policy: adopt", &[]).is_in_sync());
    for name in ["consumer.override.group.id", "offsets.storage.topic", "topic.prefix"] {
        let line = format!("+{name}: events2");
        assert_eq!(asks(in_aws(&[]).plan("", &[("tasks.max: 1, ", &line)])), ["restarts-tasks", "loses-position"]);
    }
    assert!(asks(in_aws(&[]).plan("", &[("3.7.x", "3.7.1")])).contains(&"may-be-rejected"));
    assert_eq!(asks(in_aws(&[]).plan("", &[ROLE])), ["replaces-connector", "keeps-position"]);
    assert_eq!(asks(in_aws(&[]).plan("", &[("a.Source", "b.Source")])), ["replaces-connector", "loses-position"]);
    let elsewhere = || in_aws(&[]).with(|aws| aws.connector.bootstrap = BROKER.replace("orders.abc", "other.def"));
    assert_eq!(asks(elsewhere().plan("", &[])), ["replaces-connector", "loses-position"]);
    assert_eq!(asks(elsewhere().in_state("FAILED").plan("", &[])), ["loses-position"]);
}

#[test]
fn a_failure_counts_until_another_update_has_succeeded() {
    let failed = || in_aws(&[]).after(UPDATE, Outcome::Failed, Some(&[BATCH]));
    let is_held = |aws: InAws, annotations, edits| {
        let plan = aws.plan(annotations, edits);
        plan.steps.iter().filter_map(|step| step.earlier_failure.as_ref()).any(|failure| !failure.is_retry_requested)
    };
    assert!(is_held(failed(), "", &[BATCH]));
    assert!(is_held(failed().after("RESTART_CONNECTOR", Outcome::Completed, None), "", &[BATCH]));
    assert!(!is_held(failed().after("UPDATE_WORKER_SETTING", Outcome::Completed, None), "", &[BATCH]));
    assert!(!is_held(failed(), "", &[TRANSFORM]));
    assert!(!is_held(failed(), "brokerkeeper.dev/retry: 1", &[BATCH]));
    // The rollback has failed too, and a new connector would get the same configuration.
    assert_eq!(refusal(&failed().in_state("FAILED").plan("", &[BATCH])), (Cause::Broken, "status.state"));
    assert_eq!(calls(&failed().in_state("FAILED").plan("", &[TRANSFORM])), ["DeleteConnector", "CreateConnector"]);
}

#[test]
fn a_replacement_starts_only_if_it_can_finish() {
    let with_password = in_aws(&[]).with(|aws| drop(aws.connector.config.0.insert("password".into(), "x".into())));
    assert_eq!(refusal(&with_password.plan("", &[ROLE])), (Cause::Immutable, "spec.roleARN"));
    let with_password = in_aws(&[]).with(|aws| drop(aws.connector.config.0.insert("password".into(), "x".into())));
    assert_eq!(refusal(&with_password.plan("", &[ROLE, ("tasks.max: 1, ", "+password: ''")])).0, Cause::Immutable);
    let rolled_back = in_aws(&[]).after(UPDATE, Outcome::Failed, Some(&[BATCH]));
    assert_eq!(refusal(&rolled_back.plan("", &[ROLE, BATCH])).0, Cause::Broken);
    assert_eq!(refusal(&in_aws(&[]).plan("services.k8s.aws/adoption-policy: adopt", &[ROLE])).0, Cause::Immutable);
    assert_eq!(refusal(&in_aws(&[]).with(|aws| aws.etag = None).plan("", &[ROLE])).1, "spec.plugin");
    assert_eq!(refusal(&in_aws(&[]).plan("", &[("3.7.x, ", "+login: PLAINTEXT")])).1, "spec.login");
    let protected = in_aws(&[])
        .with(|aws| drop(aws.connector.tags.insert("brokerkeeper.dev/deletion-protection".into(), "true".into())));
    assert_eq!(refusal(&protected.plan(PROTECTED, &[ROLE])).0, Cause::Guarded);
    let topic = manifest("Topic", "events", "", "clusterRef: {from: {name: orders}}, partitions: 1");
    let waiting = in_aws(&[]).plan_in(run().beside_changing(&topic), &lines_manifest("", &[ROLE]));
    assert_eq!(calls(&waiting), ["DeleteConnector [approval] [peer]", "CreateConnector [peer]"]);
}

#[test]
fn a_create_in_the_middle_of_a_replacement_asks_before_it_leaves_the_position() {
    let between = || in_aws(&[]).with(|aws| aws.exists = false);
    let create = in_aws(&[]).plan("", &[ROLE]).steps[1].key;
    assert_eq!(Vec::from_iter(between().plan("", &[ROLE]).steps.iter().map(|step| step.key)), [create]);
    let elsewhere = between().plan("", &[ROLE, ("worker: { ", "+offset.storage.topic: typo")]);
    assert_eq!(calls(&elsewhere)[0], "CreateWorkerConfiguration [approval]");
    assert_eq!(elsewhere.steps[0].changes[1].field, OFFSETS_TOPIC);
}

#[test]
fn nothing_stands_in_the_way_of_a_pause_or_a_resume() {
    assert_eq!(calls(&in_aws(&[]).with(|aws| aws.etag = None).plan("", &[PAUSE])), ["PauseConnector"]);
    let replaced = in_aws(&[]).plan("", &[PAUSE, ROLE]);
    assert_eq!(calls(&replaced), ["PauseConnector", "DeleteConnector [approval]", "CreateConnector", "PauseConnector"]);
    assert_eq!(replaced.steps[0].delivery.parts(), replaced.steps[3].delivery.parts());
    let failed = in_aws(&[]).after(UPDATE, Outcome::Failed, Some(&[BATCH])).in_state("PAUSED");
    assert_eq!(calls(&failed.plan("", &[BATCH]))[0], "ResumeConnector");
}

#[test]
fn a_mistyped_reference_is_refused() {
    let refused = |value: &str| {
        let line = format!("+url: '{value}'");
        !in_aws(&[]).plan("", &[("tasks.max: 1, ", &line)]).refusals.is_empty()
    };
    assert_eq!(["${mqt:url}", "${mqtt.password}", "${mqtt:url", "${secretsmanager:db:pw"].map(refused), [true; 4]);
    assert_eq!(["${topic}", "${source.table}"].map(refused), [false; 2]);
}

#[test]
fn a_cluster_is_known_by_any_of_its_brokers() {
    let leads = |from: &str, to: &str| leads_to(from, &[(String::new(), to.to_owned())].into());
    let serverless = |id: &str| format!("boot-{id}.c1.kafka-serverless.us-east-1.amazonaws.com:9098");
    assert!(leads(BROKER, &BROKER.replace("b-1", "b-7").replace("9098", "9094")));
    assert!(!leads(BROKER, &BROKER.replace("abc123", "def456")));
    assert!(leads(&serverless("a"), &serverless("a")) && !leads(&serverless("a"), &serverless("b")));
}

#[test]
fn a_teams_connector_stays_within_its_terms() {
    let limits = "limits: {connectors: {roleARNs: ['arn:aws:iam::123456789012:role/a*'], mcus: 2}}";
    let team = format!("clusterRef: {{from: {{name: orders}}}}, namespaces: [shop], prefixes: [li, ev], {limits}");
    let refused = |edit: Edit| {
        let own = lines_manifest("", &[("name: orders", "name: orders, namespace: default"), edit]);
        let aws = in_aws(&[]).with(|aws| aws.exists = false);
        let plan = aws.plan_in(
            run().beside(&manifest("Team", "shop", "", &team)),
            &own.replace("{name: lines", "{namespace: shop, name: lines"),
        );
        plan.refusals
            .first()
            .map(|refusal| (refusal.cause == Cause::OutsideTeam).then(|| refusal.field.clone()).unwrap())
    };
    assert_eq!([WORKERS, ("topic: events", "topics.regex: 'ev(a|b)'")].map(refused), [None, None]);
    for (edit, field) in [
        (ROLE, "spec.roleARN"),
        (("workers: 1", "minWorkers: 1, maxWorkers: 3"), "spec.capacity"),
        (("3.7.x, ", "+name: other"), "spec.name"),
        (("3.7.x, ", "+login: TLS"), "spec.login"),
        (("3.7.x, ", "+securityGroupIDs: [sg-9]"), "spec.securityGroupIDs"),
        (("topic: events", "topics.regex: 'ev.*|other'"), "spec.config.topics.regex"),
        (("topic: events", "topics.regex: 'ev?'"), "spec.config.topics.regex"),
        (
            ("worker: { ", "+offset.storage.topic: __amazon_msk_connect_offsets_lines2"),
            "spec.worker.offset.storage.topic",
        ),
    ] {
        assert_eq!(refused(edit).as_deref(), Some(field));
    }
}
