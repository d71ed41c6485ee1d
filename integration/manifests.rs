//! Files as people save them, and files that are wrong.

use crate::harness::*;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("    {line}\n")).collect()
}

/// Each way to save the last document of `sample`, which is a cluster.
fn variants(sample: &str) -> Vec<(&'static str, Vec<u8>)> {
    let documents: Vec<&str> = sample.split("---\n").collect();
    let list: String = documents.iter().map(|document| format!("  -\n{}", indented(document))).collect();
    let as_json: Vec<Value> = documents.iter().map(|document| serde_saphyr::from_str(document).unwrap()).collect();
    let with_bom = format!("\u{FEFF}{sample}");
    let from_kubectl = "kind: Cluster\nstatus: {state: ACTIVE, conditions: [{type: Ready}]}\nmetadata:\n  uid: 1b2c\n  generation: 4\n  namespace: default\n  creationTimestamp: 2026-01-02T03:04:05Z\n  finalizers: [finalizers.kafka.services.k8s.aws/Cluster]\n  managedFields: [{fieldsV1: {f:spec: {}}}]\n";
    let merged = sample
        .replace("kind: Cluster\n", "kind: Cluster\nstatus: &shared {clientBroker: PLAINTEXT, inCluster: &on true}\n");
    let texts = [
        ("BOM", with_bom.clone()),
        ("CRLF", sample.replace('\n', "\r\n")),
        ("CR", sample.replace('\n', "\r")),
        ("no last newline", sample.trim_end().to_owned()),
        ("empty documents", format!("---\n# nothing\n---\n{sample}---\n...\n---\n")),
        ("comments", sample.replace("spec:\n", "spec: # größer\n# note\n\n")),
        (
            "merge keys",
            merged.replace("      inCluster: true\n", "      <<: *shared\n").replace("enabled: true", "enabled: *on"),
        ),
        ("JSON", as_json.iter().map(|document| format!("{document}\n")).collect::<Vec<_>>().join("---\n")),
        (
            "JSON list with tabs",
            format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": as_json})).replace("\n  ", "\n\t"),
        ),
        ("List", format!("apiVersion: v1\nkind: List\nmetadata: {{resourceVersion: \"\"}}\nitems:\n{list}")),
        ("kubectl get", sample.replace("kind: Cluster\nmetadata:\n", from_kubectl)),
        (
            "quoted numbers",
            sample
                .replace("Nodes: 3", "Nodes: \"3\"")
                .replace("Nodes: 6", "Nodes: '6'")
                .replace("Cluster: true", "Cluster: \"True\""),
        ),
    ];
    let bytes = [
        ("UTF-16LE", utf16(&with_bom.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&with_bom, u16::to_be_bytes)),
        ("UTF-16 with no BOM", utf16(sample, u16::to_le_bytes)),
        ("Windows-1252 comment", [b"# gr\xF6\xDFer\n", sample.as_bytes()].concat()),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(bytes).collect()
}

#[test]
fn each_way_of_saving_a_sample_gives_the_same_plan() {
    let aws = Aws::new();
    for sample in [ORDERS, ORDERS_SCALED, ORDERS_OVERHAUL] {
        aws.set_clock(NOON);
        let clean = aws.run("plan -o json", sample).succeeds().stdout;
        for (name, bytes) in variants(sample) {
            assert_ne!(bytes, sample.as_bytes(), "{name}");
            aws.write("variant.yaml", bytes);
            aws.set_clock(NOON);
            let variant = aws.run_alone("plan -o json -f variant.yaml");
            assert_eq!(variant.all(), clean, "{name}");
        }
    }
}

#[test]
fn numbers_and_booleans_in_text_fields_keep_their_spelling() {
    let aws = Aws::new();
    aws.sync(
        format!("{ORDERS}    build: 1.10\n    code: 007\n    live: yes\n    audited: true\n    2026: year\n").as_str(),
    )
    .succeeds();
    let tags = &aws.cluster("orders")["tags"];
    assert_eq!(
        ["build", "code", "live", "audited", "2026"].map(|key| tags[key].as_str().unwrap()),
        ["1.10", "007", "yes", "true", "year"]
    );
    aws.assert_refused(ORDERS.replace("3.8.x", "3.10").replace("orders", "next").as_str(), "AWS has no Kafka 3.10.");
}

#[test]
fn every_problem_is_told_in_one_pass_with_its_place() {
    let aws = Aws::new();
    let wrong = (ORDERS
        .replace("numberOfBrokerNodes", "numberOfBrokerNode")
        .replace("volumeSize: 100", "volumeSize: 100Gi")
        .replace("TLS_PLAINTEXT", "tls_plaintext"))
    .replace("kafka.m5.large", "m5.large")
    .replace("  clientAuthentication:\n", "  volumeSize: 5\n  clientAuthentication:\n")
    .replace("metadata:\n", "metadata:\n  annotations: {services.k8s.aws/deletion-polcy: retain}\n");
    aws.write("manifests/a.yaml", format!("{wrong}    team: twice\n"));
    aws.write("manifests/deeper/b.yml", ORDERS.replace("kind: Cluster", "kind: Clutser"));
    aws.write("manifests/deeper/c.json", orders().called("second").text());
    aws.write("manifests/notes.txt", "not a manifest: [");
    aws.write("manifests/.hidden.yaml", "[");
    insta::assert_snapshot!(aws.run_alone("sync -f manifests").exits(2).stderr);
    assert!(aws.simulator.calls().is_empty());
    let problem = &aws.run_alone("validate -o json -f manifests/deeper/b.yml").exits(2).json()["problems"][0];
    assert_eq!((&problem["line"], &problem["field"]), (&json!(2), &json!("kind")));
}

#[test]
fn each_kind_of_mistake_is_refused() {
    let aws = Aws::new();
    let cases = [
        (format!("{ORDERS}{ORDERS}"), "Put a line with --- between two documents"),
        (format!("{ORDERS}---\n{ORDERS}"), "second manifest for Cluster orders; the first is at <stdin>:1"),
        (ORDERS.replace("v1alpha1", "v1"), "Write kafka.services.k8s.aws/v1alpha1"),
        (ORDERS.replace("kafka.services.k8s.aws/", ""), "is not the API version of Cluster"),
        (ORDERS.replace("  kafkaVersion: 3.8.x\n", ""), "spec.kafkaVersion: is required"),
        (ORDERS.replace("Nodes: 3", "Nodes: 4"), "<stdin>:8:3: spec.numberOfBrokerNodes: AWS would refuse this"),
        (ORDERS.replace("volumeSize: 100", "volumeSize: 0100"), "octal"),
        (ORDERS.replace("volumeSize: 100", "volumeSize: 99999"), "from 1 to 16384"),
        (ORDERS.replace("team: checkout", "team:"), "has no value"),
        (ORDERS.replace("team: checkout", "team: !Ref Team"), "cannot resolve"),
        (ORDERS.replace("team: checkout", "team: a,b"), "does not allow in a tag"),
        (ORDERS.replace("team: checkout", "brokerkeeper.dev/owner: me"), "reserved"),
        (
            ORDERS.replace("subnet-0b22222222222222b", "subnet-0a11111111111111a"),
            "<stdin>:13:9: spec.brokerNodeGroupInfo.clientSubnets[1]",
        ),
        (ORDERS.replace("  tags:", "\0  tags:"), "<stdin>:27: there is a NUL byte"),
        (ORDERS.replace("  tags:", "\ttags:"), "<stdin>:27:"),
        (orders().annotated("brokerkeeper.dev/maintenance-window", "Sat 02:00-06:00").text(), "time zone"),
        (orders().annotated("services.k8s.aws/region", "evil.example/").text(), "not the name of a region"),
        (orders().annotated("services.k8s.aws/deletion-policy", "Retain").text(), "Did you mean retain?"),
        ("just text".to_owned(), "apiVersion: is missing"),
        (String::new(), "there is no manifest here"),
    ];
    for (text, message) in cases {
        aws.run("validate", text.as_str()).exits(2).says(message);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let aws = Aws::new();
    let laughs: String = (1..12)
        .map(|level| format!("l{level}: &l{level} [{}]\n", vec![format!("*l{}", level - 1); 9].join(",")))
        .collect();
    let chain: String = (1..100).map(|level| format!("l{level}: &l{level} [*l{}]\n", level - 1)).collect();
    aws.run("validate", format!("l0: &l0 x\n{laughs}").as_str()).exits(2).says("aliases expand to more than the limit");
    aws.run("validate", format!("l0: &l0 x\n{chain}").as_str()).exits(2).says("deeper than the limit of 64");
    aws.run("validate", "[".repeat(1_000_000).as_str()).exits(2).says("deeper than the limit of 64");
    aws.run("validate", "- ".repeat(100_000).as_str()).exits(2).says("deeper than the limit of 64");
    aws.run("validate", "a: &a [*a]").exits(2).says("alias");
    aws.run_alone("validate -f /dev/zero").exits(2).says("larger than the limit of 16 MiB");
}

#[test]
fn other_api_groups_are_counted_and_never_quoted() {
    let aws = Aws::new();
    let others = "apiVersion: eks.services.k8s.aws/v1alpha1\nkind: Cluster\n---\napiVersion: v1\nkind: Secret\nstringData: {password: hunter2}\n";
    aws.run("validate", format!("{ORDERS}---\n{others}").as_str())
        .succeeds()
        .says("1 manifest, no problems. Skipped 2 documents");
    aws.run("validate", others.replace("hunter2}", "hunter2}}").as_str()).exits(2).never_says("hunter2");
}

#[test]
fn a_file_that_is_named_twice_is_read_once() {
    let aws = Aws::new();
    aws.write("manifests/orders.yaml", ORDERS);
    aws.run_alone("validate -f manifests -f ./manifests/orders.yaml").succeeds().says("1 manifest");
}
