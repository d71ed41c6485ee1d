use super::super::iam;
use super::super::properties::is_secret;
use super::*;

#[test]
fn a_secret_is_told_by_its_name_or_by_what_is_inside_it() {
    let jaas = |password: &str| format!("a.PlainLoginModule required username=\"a\" password=\"{password}\";");
    for (name, value) in [
        ("database.password", "x"),
        ("camel.kamelet.aws-s3-sink.secretKey", "x"),
        ("aws.secret.access.key", "x"),
        ("snowflake.private.key", "x"),
        ("value.converter.basic.auth.user.info", "a:b"),
        ("splunk.hec.token", "x"),
        ("connection.url", "jdbc:oracle:thin:scott/x@db"),
        ("connection.uri", "mongodb://u:x/y@db"),
        ("headers", "Authorization: Basic x"),
        ("headers", "Accept:text/plain,X-Api-Key:x"),
        ("options", r#"{"private_key": "x"}"#),
        ("connection.uri", "mongodb://app:x@db/shop"),
        ("connection.url", "jdbc:sqlserver://db;user=a;Password=x"),
        ("http.headers", "Authorization: Bearer x"),
        ("producer.override.sasl.jaas.config", &jaas("x")),
    ] {
        assert!(is_secret(name, value), "{name}");
    }
    for (name, value) in [
        ("database.password", "${secretsmanager:db:password}"),
        ("database.password", ""),
        ("max.tokens", "100"),
        ("token.refresh.interval", "30"),
        ("headers", "Authorization: Bearer ${ssm::/token}"),
        ("url", "http://secret-store:8200/users/a@example.com"),
        ("from", "arn:aws:secretsmanager:us-east-1:123456789012:secret:db"),
        ("connection.uri", "mongodb://${ssm::/user}:${ssm::/password}@db/shop"),
        ("connection.url", "jdbc:postgresql://db:5432/shop?user=a"),
        ("config.providers.secretsmanager.param.region", "us-east-1"),
        ("s3.credentials.provider.class", "a.Provider"),
        ("oauth2.token.url", "https://example.com/token"),
        ("transforms.maskPassword.replacement", "***"),
        ("message.key.columns", "a:b"),
        ("consumer.override.sasl.jaas.config", "software.amazon.msk.auth.iam.IAMLoginModule required;"),
        ("producer.override.sasl.jaas.config", &jaas("${secretsmanager:kafka:password}")),
    ] {
        assert!(!is_secret(name, value), "{name}");
    }
}

#[test]
fn any_text_survives_the_properties_file() {
    let properties = Properties(
        [("a b=c".into(), " one\ngroup.id=two\\ \u{e9}\u{4e16} #".into()), ("empty".into(), String::new())].into(),
    );
    assert_eq!(Properties::from_file(&properties.to_file()).unwrap().0, properties.0);
}

#[test]
fn a_mistake_in_a_manifest_names_its_field() {
    for (edit, field) in [
        (("tasks.max: 1, ", "+db.password: hunter2"), "spec.config.db.password"),
        (("tasks.max: 1", "tasks.max: many"), "spec.config.tasks.max"),
        (("tasks.max: 1, ", "+url: '${mqtt:url}'"), "spec.config.url"),
        (("worker: { ", "+group.id: a"), "spec.worker.group.id"),
        (("worker: { ", "+config.providers: ssm"), "spec.worker.config.providers.ssm.class"),
        (("workers: 1", "workers: 1, mcu: 3"), "spec.capacity.mcu"),
        (("workers: 1", "minWorkers: 1"), "spec.capacity.maxWorkers"),
        (("s3://plugins/a.zip", "plugins/a.zip"), "spec.plugin"),
    ] {
        let found = findings(&lines_manifest("", &[edit]));
        assert!(found.contains(&format!("{field}:")) && !found.contains("hunter2"), "{found}");
    }
    let undeclared = ("tasks.max: 1, ", "+db.password: '${vault:db:password}'");
    assert_eq!(refusal(&in_aws(&[]).plan("", &[undeclared])).1, "spec.config.db.password");
}

#[test]
fn the_policy_has_the_topics_and_the_secrets_that_the_properties_name() {
    let policy = |edits: &[Edit]| {
        run().with(&lines_manifest("", edits), |wanted: &Connector, context| {
            let policy =
                iam::policy(wanted, &cluster_arn("orders"), "us", context.peers).map_err(|refusal| refusal.field)?;
            let statements = policy["Statement"].as_array().unwrap().iter();
            let grant = |one: &serde_json::Value| {
                format!("{} {}", one["Action"], one["Resource"]).replace("kafka-cluster:", "")
            };
            Ok::<_, String>(
                String::from_iter(statements.map(grant)).replace("arn:aws:kafka:us-east-1:123456789012:", ""),
            )
        })
    };
    let sink = [
        ("a.Source", "a.Sink"),
        ("topic: events", "topics.regex: 'shop\\.[a-z]+', password: '${secretsmanager:db:key}'"),
    ];
    assert!(policy(&[]).unwrap().contains(r#"["DescribeTopic","WriteData"] ["topic/orders/1/events"]"#));
    assert!(policy(&sink).unwrap().contains(r#"["DescribeTopic","ReadData"] ["topic/orders/1/shop.*"]"#));
    assert!(policy(&sink).unwrap().ends_with(r#":secret:db-??????"]"#));
    assert_eq!(policy(&[("topic: events", "a: b")]), Err("spec.topics".to_owned()));
}
