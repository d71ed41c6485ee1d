//! Client quotas, and what `import` makes of a cluster that has only SCRAM.

use crate::harness::*;

#[test]
fn a_quota_is_set_changed_and_removed_and_goes_with_its_user() {
    let all = |quotas: Value| {
        [with_logins(), user("a").with("quotas", quotas.clone()), reader("b", "b").with("quotas", quotas)]
    };
    let aws = Aws::having(&all(json!({"producerByteRate": 1024, "requestPercentage": 12.5})));
    let of_both = |quotas: &[&str]| {
        Vec::from_iter(["a", "b"].iter().flat_map(|user| quotas.iter().map(move |one| format!("{user} {one}"))))
    };
    assert_eq!(aws.contents().quotas(), of_both(&["producer_byte_rate=1024", "request_percentage=12.5"]));
    let edited = all(json!({"producerByteRate": 2048}));
    assert_eq!(aws.writes_of(&edited), ["AlterClientQuotas"]);
    assert_eq!(aws.contents().quotas(), of_both(&["producer_byte_rate=2048"]));
    aws.assert_converged(&edited);
    aws.run("sync --prune --owner default --max-deletes 2", &with_logins()).succeeds();
    assert_eq!(aws.contents().quotas(), [""; 0]);
}

#[test]
fn a_quota_that_the_manifest_never_had_stays() {
    let limited = |name: &str, quotas: Value| reader("a", "a").called(name).with("quotas", quotas);
    let aws = Aws::having(&[with_logins(), limited("first", json!({"consumerByteRate": 7}))]);
    for parameter in aws.ssm("GetParametersByPath", json!({"Path": "/brokerkeeper", "Recursive": true}))["Parameters"]
        .as_array()
        .unwrap()
    {
        aws.ssm("DeleteParameters", json!({"Names": [parameter["Name"]]}));
    }
    aws.assert_refused(&[with_logins(), limited("second", json!({"consumerByteRate": 8}))], "spec.quotas");
    for quotas in [json!({"producerByteRate": 9}), Value::Null] {
        aws.sync(&[with_logins(), limited("second", quotas)]).succeeds();
    }
    assert_eq!(aws.contents().quotas(), ["a consumer_byte_rate=7"]);
}

#[test]
fn import_finds_a_login_keeps_odd_acls_and_quotas_and_writes_a_file_for_each_prefix() {
    let odd = json!([{"allow": ["write"], "group": "pay*", "host": "gateway"}]);
    let estate = [
        topic("pay.in"),
        topic("pay.out").with_retention(5000),
        topic("ship-labels"),
        reader("a", "a").with_principal("User:CN=pay, O=Shop").with("verbatim", true).with("acl", odd),
        reader("all", "a").with_principal("User:*").with("acl", Value::Null).with("quotas.producerByteRate", 4096),
    ];
    let aws = Aws::new();
    let secrets = ["app", "Admin"]
        .map(|name| aws.store_secret(&format!("AmazonMSK_{name}"), &json!({"username": name, "password": "p"})));
    aws.sync(&[&[with_logins().with(SECRETS, secrets.clone())], &estate[..]].concat()[..]).succeeds();
    aws.sync(&with_logins().with("clientAuthentication.sasl.iam.enabled", false)).succeeds();
    let before = aws.contents();

    aws.run_alone("import --out estate")
        .succeeds()
        .says(&secrets[1])
        .says("taken verbatim")
        .says("4 files")
        .never_says("left out");
    let file = |name: &str| std::fs::read_to_string(aws.directory.path().join("estate").join(name)).unwrap();
    let counts = ["platform.yaml", "orders/pay.yaml", "orders/ship.yaml", "orders/other.yaml"]
        .map(|name| documents(&file(name)).len());
    assert_eq!(counts, [1, 3, 1, 1]);
    aws.run_alone("sync -f estate").succeeds();
    aws.run_alone("plan --exit-code -f estate").succeeds();
    assert_eq!(
        (aws.contents().acls(), aws.contents().quotas()),
        (before.acls(), vec!["* producer_byte_rate=4096".to_owned()])
    );
    aws.run_alone("import --out estate").exits(2).says("not an empty directory");
}
