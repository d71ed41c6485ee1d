//! Two logins that take turns.

use crate::harness::*;

fn turning(rotation: &str) -> [Manifest; 2] {
    let billing = user("billing").with("scram.overlap", "24h").with("quotas.producerByteRate", 1024);
    [with_logins(), billing.annotated(ROTATE, rotation)]
}

fn works(aws: &Aws, [user, password]: &[String; 2]) -> bool {
    let arn = aws.secrets_manager("DescribeSecret", json!({"SecretId": secret_of(user)}))["ARN"].take();
    let attached =
        aws.call("GET", "/v1/clusters/{}/scram-secrets", &aws.cluster("orders")["clusterArn"], Value::Null).1;
    attached["secretArnList"].as_array().unwrap().contains(&arn) && aws.password_of(user) == *password
}

#[test]
fn clients_move_only_after_ten_minutes_and_the_old_login_works_for_the_overlap() {
    let aws = Aws::having(&[with_logins(), user("billing").annotated(ROTATE, "0")]);
    let mut old = ["billing".to_owned(), aws.password_of("billing")];
    aws.run("plan --out plan.json", &turning("0")).succeeds();
    aws.run("sync --plan plan.json", &turning("0")).succeeds();
    assert_eq!(aws.contents().acls(), ["User:billing 3 billing", "User:billing+b 3 billing"]);
    assert_eq!(aws.contents().quotas(), ["billing producer_byte_rate=1024", "billing+b producer_byte_rate=1024"]);
    for (rotation, next) in [("1", "billing+b"), ("2", "billing")] {
        aws.run("sync --exit-when-held", &turning(rotation)).exits(3).says("to know the new password");
        assert_eq!(aws.current_login("billing"), old);
        aws.advance(601);
        let synced = aws.sync(&turning(rotation)).succeeds().says("works until");
        let new = aws.current_login("billing");
        synced.never_says(&new[1]).never_says(&old[1]);
        aws.advance(23 * HOUR);
        aws.assert_converged(&turning(rotation));
        assert!(new[0] == next && works(&aws, &new) && works(&aws, &old));
        aws.advance(HOUR + 1);
        assert_eq!(aws.writes_of(&turning(rotation)), ["PutSecretValue"]);
        assert!(works(&aws, &new) && !works(&aws, &old));
        old = new;
    }
    aws.assert_converged(aws.run_alone("import").succeeds().says("overlap").stdout.as_str());
    aws.run("sync --prune --owner default", &with_logins()).succeeds();
    assert!(aws.items("secret").is_empty() && aws.contents().quotas().is_empty());
    assert!(aws.contents().acls().iter().all(|acl| acl.starts_with(PLACEHOLDER)));
}

#[test]
fn a_second_rotation_waits_for_the_overlap_of_the_first() {
    let aws = Aws::having(&turning("0"));
    let first = aws.current_login("billing");
    aws.see_through(aws.start("sync", &turning("1"))).succeeds();
    aws.run("sync --exit-when-held", &turning("2")).exits(3).says("the overlap of the last rotation");
    assert!(works(&aws, &first));
    let [cluster, billing] = turning("1");
    aws.sync(&[cluster, billing.with("scram.overlap", "0s")]).succeeds();
    assert!(!works(&aws, &first) && works(&aws, &aws.current_login("billing")));
}

#[test]
fn removing_the_overlap_brings_clients_back_to_the_first_login_and_asks_before_the_second_goes() {
    let aws = Aws::having(&turning("0"));
    aws.see_through(aws.start("sync", &turning("1"))).succeeds();
    aws.advance(25 * HOUR);
    aws.sync(&turning("1")).succeeds();
    let (second, [cluster, billing]) = (aws.current_login("billing"), turning("1"));
    let plain = [billing.with("scram.overlap", Value::Null), cluster];
    for _ in 0..2 {
        aws.run("sync --exit-when-held", &plain).exits(3);
        aws.advance(601);
    }
    let first = aws.current_login("billing");
    assert!(first[0] == "billing" && works(&aws, &first) && works(&aws, &second));
    let approved = [plain[0].clone().annotated(APPROVED, &aws.token("plan", &plain)), plain[1].clone()];
    aws.sync(&approved).succeeds();
    assert!(works(&aws, &first) && aws.items("secret").len() == 1);
    assert_eq!((aws.contents().acls().len(), aws.contents().quotas().len()), (1, 1));

    // The restored secrets must not bring the second login's old password back.
    aws.sync(&turning("1")).succeeds();
    assert!(aws.current_login("billing") == first && !works(&aws, &second));
}

#[test]
fn with_no_overlap_left_the_plan_shows_the_end_of_the_old_password() {
    let aws = Aws::having(&turning("0"));
    let (first, [cluster, billing]) = (aws.current_login("billing"), turning("1"));
    let leaked = [billing.with("scram.overlap", "0s"), cluster];
    assert_eq!(aws.run("plan -o json --out plan.json", &leaked).reports()[0]["steps"][2]["impact"], "disconnect");
    aws.see_through(aws.start("sync --plan plan.json", &leaked)).succeeds();
    assert!(!works(&aws, &first));
}

#[test]
fn neither_a_lost_third_secret_nor_a_principal_loses_track_of_the_second_login() {
    let aws = Aws::having(&turning("0"));
    aws.advance(10);
    aws.see_through(aws.start("sync", &turning("1"))).succeeds();
    let (second, lost) = (aws.current_login("billing"), secret_of("billing+current"));
    aws.secrets_manager("DeleteSecret", json!({"SecretId": lost, "ForceDeleteWithoutRecovery": true}));
    aws.sync(&turning("1")).succeeds();
    assert_eq!(aws.current_login("billing"), second);
    aws.assert_refused(&[with_logins(), reader("billing", "billing").called("other")], "has a second login");
}
