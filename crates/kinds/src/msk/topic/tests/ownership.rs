//! Who owns a topic, what becomes of it with its manifest, and what its cluster means for its steps.

use super::*;

const MORE: &str = "partitions: 4";

fn of_manifest(name: &str) -> Actual {
    Actual { entry: Some(entry_of("us", name)), ..ours(&[]) }
}

fn twin(name: &str, annotations: &str) -> String {
    topic(name, annotations, "name: events")
}

fn protected() -> Actual {
    ours(&[]).on_record(|entry| Entry { deletion_protection: Some("true".into()), ..entry })
}

#[test]
fn a_topic_has_one_manifest_and_passes_to_another_only_on_purpose() {
    let unowned = || Actual { entry: None, ..ours(&[]) };
    let offered = || Actual {
        entry: Some(Entry { hand_over: Some("default/events us".into()), ..entry_of("them", "a") }),
        ..ours(&[])
    };
    let left = || protected().on_record(|entry| Entry { owner: None, ..entry });
    assert_plans! {
        "an earlier twin" => unowned().in_run(Run::sync().beside(&twin("a", ""))).plan("", ""),
        "a later twin" => unowned().in_run(Run::sync().beside(&twin("z", ""))).plan("", ""),
        "an earlier twin that is read-only, or invalid" => unowned().in_run(Run::sync().beside(&twin("a", READ_ONLY)).beside_unusable(&twin("b", ""))).plan("", ""),
        "a later twin on record" => of_manifest("z").in_run(Run::sync().beside(&twin("z", ""))).plan("", ""),
        "an earlier twin, and we are on record" => ours(&[]).in_run(Run::sync().beside(&twin("a", ""))).plan("", ""),
        "an earlier twin, and we only watch" => unowned().in_run(Run::sync().beside(&twin("a", ""))).plan(READ_ONLY, MORE),
        "its manifest now names another topic" => of_manifest("z").in_run(Run::sync().beside(&topic("z", "", ""))).plan("", ""),
        "that, and it differs" => of_manifest("z").in_run(Run::sync().beside(&topic("z", "", ""))).plan("", MORE),
        "renamed, with --adopt" => of_manifest("z").in_run(Run::sync().adopting()).plan("", ""),
        "renamed, under the operator" => of_manifest("z").in_run(Run::sync().by_operator()).plan(ADOPTING, ""),
        "that, with no annotation" => of_manifest("z").in_run(Run::sync().by_operator()).plan("", ""),
        "that, while the old one is invalid" => of_manifest("z").in_run(Run::sync().by_operator().beside_unusable(&topic("z", "", ""))).plan(ADOPTING, ""),
        "offered to us" => offered().plan("", ""),
        "offered to us, and deleted" => offered().in_run(Run::delete()).plan(DELETABLE, ""),
        "offered by us" => ours(&[]).plan(HANDED_OVER, ""),
        "taken" => Actual { entry: Some(entry_of("them", "events")), ..ours(&[]) }.plan(HANDED_OVER, MORE),
        "left with a guard" => left().plan("", ""),
        "left with a guard that we have too" => left().plan(RETAINED, ""),
        "another factor" => unowned().plan("", "replicationFactor: 2"),
        "the manifest names another topic" => Actual { topic: None, ..ours(&[]).deletable() }.plan(DELETABLE, "name: other"),
        "that, and a twin declares the old one" => Actual { topic: None, ..ours(&[]).deletable() }.in_run(Run::sync().beside(&twin("z", ""))).plan(DELETABLE, "name: other"),
        "an earlier topic's name collides" => missing().in_run(Run::sync().beside(&topic("a", "", "name: a.b")).beside(&topic("b", "", "name: a.c"))).plan("", "name: a_c"),
    }
    assert_eq!(
        calls(&missing().in_run(Run::sync().beside(&topic("z", "", "name: a.b"))).plan("", "name: a_b")),
        ["CreateTopic"]
    );
}

#[test]
fn guards_are_stored_at_once_and_removed_only_by_a_sync() {
    let approved =
        |entry| Entry { approval: Some("required".into()), deletion_protection: Some("approval".into()), ..entry };
    assert_plans! {
        "protection is added" => ours(&[]).plan(PROTECTED, MORE),
        "protection is removed" => protected().plan("", ""),
        "protection is removed by a refused edit" => protected().plan(DELETABLE, "partitions: 1"),
        "a refused edit retains it" => ours(&[]).deletable().plan(&format!("{RETAINED}, {ALWAYS}"), "partitions: 1"),
        "approval is added" => ours(&[]).plan(REQUIRED, ""),
        "approval is removed" => ours(&[]).on_record(approved).plan("", ""),
        "read-only, and still deletable" => ours(&[]).deletable().plan(&format!("{READ_ONLY}, {RETAINED}"), ""),
        "read-only, and not deletable" => ours(&[]).on_record(approved).plan(&format!("{READ_ONLY}, {RETAINED}"), ""),
    }
}

#[test]
fn a_topic_outlives_its_manifest_unless_that_says_otherwise() {
    let with_cluster = |annotations| Run::delete().also_deleting(&cluster_manifest("orders", annotations, &[]));
    let renamed = |name| ours(&[]).deletable().in_run(Run::delete().by_operator().beside_unusable(&twin(name, "")));
    assert_plans! {
        "deletable" => ours(&[]).deletable().in_run(Run::delete()).plan(DELETABLE, ""),
        "deletable, with no owner" => Actual { entry: None, ..ours(&[]) }.in_run(Run::delete().by_operator()).plan(DELETABLE, ""),
        "being deleted" => ours(&[]).deletable().found(|found| found.transition = Some("DELETING".into())).in_run(Run::delete()).plan(DELETABLE, ""),
        "gone" => Actual { topic: None, ..ours(&[]) }.in_run(Run::delete()).plan("", ""),
        "by default" => ours(&[]).in_run(Run::delete()).plan("", ""),
        "by default, and pruned" => ours(&[]).in_run(Run::prune()).plan("", ""),
        "retained" => ours(&[]).in_run(Run::delete()).plan(RETAINED, ""),
        "with a stored guard" => protected().on_record(|entry| Entry { hand_over: Some("a/b c".into()), ..entry }).in_run(Run::delete()).plan("", ""),
        "with a stored guard, under the operator" => protected().in_run(Run::delete().by_operator()).plan("", ""),
        "read-only" => ours(&[]).in_run(Run::delete()).plan(READ_ONLY, ""),
        "handed over" => ours(&[]).in_run(Run::delete()).plan(HANDED_OVER, ""),
        "renamed" => renamed("z").plan(DELETABLE, ""),
        "renamed, and offered already" => renamed("z").on_record(|entry| Entry { hand_over: Some("default/z us".into()), ..entry }).plan("", ""),
        "moved to another namespace" => renamed("z, namespace: far").plan(DELETABLE, ""),
        "with its cluster" => ours(&[]).in_run(with_cluster("")).plan("", ""),
        "with its cluster, and retained" => ours(&[]).in_run(with_cluster("")).plan(RETAINED, ""),
        "with its cluster, and protected" => ours(&[]).in_run(with_cluster("")).plan(PROTECTED, ""),
        "with a cluster that is retained" => ours(&[]).in_run(with_cluster(RETAINED)).plan("", ""),
        "with no manifest of its cluster" => ours(&[]).in_run(Run::delete()).plan("", BY_REFERENCE),
        "that, under the operator" => Actual { cluster: None, ..missing() }.in_run(Run::delete().by_operator()).plan(DELETABLE, BY_REFERENCE),
    }
}

#[test]
fn a_step_has_the_guards_of_its_cluster_and_waits_for_it() {
    const SHORTER: &str = "configs: {retention.ms: 1}";
    let orders = |annotations| cluster_manifest("orders", annotations, &[]);
    let beside = |annotations| Run::sync().beside(&orders(annotations));
    let sunday = "brokerkeeper.dev/maintenance-window: Sun 02:00-06:00 UTC";
    let spent =
        |entry| Entry { urgent: Some(format!("{} other", brokerkeeper_core::plan::Key::of("incident 7"))), ..entry };
    let in_state = |state, run| Actual { state, route: Route::None, ..missing() }.in_run(run);
    let larger = Run::sync().beside_changing(&cluster_manifest("orders", "", &[("Nodes: 3", "Nodes: 6")]));
    let admin = manifest("KafkaUser", "admin", "", &format!("{BY_REFERENCE}, scram: {{kmsKeyID: a}}"));
    assert_plans! {
        "its window" => ours(&[]).in_run(beside(WINDOW)).plan("", SHORTER),
        "two windows that never meet" => ours(&[]).in_run(beside(WINDOW)).plan(sunday, SHORTER),
        "that, for a harmless step" => ours(&[]).in_run(beside(WINDOW)).plan(sunday, MORE),
        "that, for an urgent step" => ours(&[]).in_run(beside(WINDOW)).plan(&format!("{sunday}, {URGENT}"), SHORTER),
        "a reason that is spent" => ours(&[]).on_record(spent).in_run(beside(WINDOW)).plan(URGENT, SHORTER),
        "a prune under its approval" => ours(&[]).deletable().in_run(Run::prune().beside(&orders(ALWAYS))).plan(DELETABLE, ""),
        "a prune under an approval for some steps" => ours(&[]).deletable().in_run(Run::prune().beside(&orders(REQUIRED))).plan(DELETABLE, ""),
        "its manifest is invalid" => ours(&[]).in_run(Run::sync().beside_unusable(&orders(""))).plan("", "configs: {retention.ms: 1, flush.ms: 1}"),
        "clusters cannot be listed" => ours(&[]).in_run(Run::sync().unable_to_list(&cluster::KIND)).plan("", SHORTER),
        "its manifest is refused" => ours(&[]).in_run(Run::sync().beside_refused(&orders(""))).plan("", MORE),
        "it is in another region" => ours(&[]).in_run(beside("services.k8s.aws/region: eu-west-1")).plan("", BY_REFERENCE),
        "it is to be created" => Actual { cluster: None, ..missing() }.in_run(Run::sync().beside_changing(&orders(""))).plan("", BY_REFERENCE),
        "it is being created" => in_state("CREATING", Run::sync()).plan("", ""),
        "it is being deleted" => in_state("DELETING", beside("")).plan("", ""),
        "it has failed" => in_state("FAILED", Run::sync()).plan("", ""),
        "it is busy, with no route" => in_state("UPDATING", Run::sync()).plan("", ""),
        "it is to grow first" => missing().in_run(larger).plan("", "replicationFactor: 4"),
        "our login is being made" => in_state("ACTIVE", beside("brokerkeeper.dev/kafka-login: AmazonMSK_brokerkeeper_orders_admin").beside_changing(&admin)).plan("", ""),
    }
}
