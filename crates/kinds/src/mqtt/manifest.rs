//! Reads an `MqttBroker` manifest. Any value that passes here is safe to write into an engine's files unescaped.

use std::collections::BTreeMap;
use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::resource::Resource;

use super::broker::{
    Broker, Content, DASHBOARD_FIELD, Listener, Plugin, Queue, ROLLOUT, SOURCES, Secret, Store, secret_config_field,
    secret_key_of,
};
use super::fields::{insert_once, limited, read_secret, word};
use super::spec::{
    AuthenticationSpec, DashboardSpec, EmqxSpec, Engine, FileSpec, MetricsSpec, MqttBrokerSpec, PluginSpec, SecretSpec,
    SessionsSpec, UserSpec,
};
use super::validity::Dates;
use super::{acl, authentication, ec2, engine_limits, extra_config, listeners, render, restarts, weaknesses};

/// An estimate of a broker's fixed memory, most of it in `BTreeMap` nodes, which have room for eleven entries each.
const BYTES_IN_A_BROKER: usize = 4096;
/// This many MiB hold five minutes of 200 messages a second, at 2 KiB each.
const LARGEST_DEFAULT_QUEUE: u32 = 128;

/// Reads the manifest. The spec is destructured without `..`, so that a new field does not build until it is read.
pub fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let MqttBrokerSpec {
        engine,
        version,
        image,
        allow_anonymous,
        listeners,
        users,
        users_from,
        authentication: AuthenticationSpec { jwt, http },
        acl,
        extra_config,
        extra_config_from,
        files,
        sessions: SessionsSpec { queue_size },
        metrics: MetricsSpec { port: metrics_port },
        emqx,
        ec2,
        kubernetes,
        tags,
    } = document.spec();
    let mut header = document.header();
    if header.new_owner.is_some() {
        document.problem(
            &Annotation::HAND_OVER_TO.field(),
            "has no use here: the names of a broker's parts hold its owner and its own name",
            "Declare a new broker that names the same passwords in passwordFrom, and move the clients.",
        );
    }
    document.require("spec.engine", engine.is_some());
    let engine = engine.unwrap_or_default();
    let files = read_files(document, files);
    let listeners = listeners::read(document, listeners, &files);
    let users = read_users(document, users);
    let rules = limited(document, "spec.acl", acl);
    let (license, plugins, dashboard_password) = read_emqx(document, emqx, engine);
    let allow_anonymous = allow_anonymous.unwrap_or(false);
    let volumes = [
        ec2.as_ref().and_then(|spec| spec.data_volume.as_ref()).map(|_| "spec.ec2.dataVolume"),
        kubernetes.as_ref().and_then(|spec| spec.storage.as_ref()).map(|_| "spec.kubernetes.storage"),
    ];
    let volume = volumes.into_iter().flatten().next();
    let secret_config = limited(document, "spec.extraConfigFrom", extra_config_from).into_iter().enumerate();
    let memory =
        ec2.as_ref().and_then(ec2::small_memory).or(kubernetes.as_ref().and_then(super::kubernetes::memory_limit));
    let default_queue =
        memory.map_or(LARGEST_DEFAULT_QUEUE, |mebibytes| (mebibytes / 8).clamp(1, LARGEST_DEFAULT_QUEUE));
    let mut broker = Broker {
        login_sources: read_login_sources(document, users_from),
        queue: Queue { mebibytes: queue_size.unwrap_or(default_queue), is_declared: queue_size.is_some() },
        reloads: false,
        secret_config: secret_config
            .map(|(index, spec)| read_secret(document, &secret_config_field(index), spec))
            .collect(),
        jwt: jwt.map(|spec| authentication::read_jwt(document, spec, &files)),
        login_url: http.map(|spec| authentication::read_http(document, spec)),
        metrics_port,
        dashboard_password,
        has_volume: volume.is_some(),
        engine,
        image: read_image(document, engine, version, image, &listeners),
        allow_anonymous,
        acl: Vec::new(),
        extra_config: extra_config.unwrap_or_default().replace("\r\n", "\n").trim_end().to_owned(),
        rollout: document.annotation(&ROLLOUT),
        listeners,
        users,
        files,
        license,
        plugins,
        weaknesses: Vec::new(),
    };
    broker.acl = acl::read(document, rules, &broker);
    listeners::fill_in_defaults(&mut broker);
    weaknesses::find(document, &mut broker);
    broker.reloads = restarts::of_engine(&broker).is_none();
    check_lists_are_reloaded(document, &broker);
    // Only `validate` acts on this check, so the local clock will do. The planners repeat it with their own clock.
    let now = jiff::Timestamp::now();
    if let Err(refusal) = Dates::of_inline_files(&broker, now).check(now) {
        let message = format!(
            "has {}: {}",
            refusal.field.trim_start_matches("spec.files."),
            refusal.reason.trim_end_matches('.')
        );
        document.contradiction("spec.files", &message, &refusal.help);
    }
    let nodes = kubernetes.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    header.notices.extend(engine_limits::check(document, &broker, nodes, volume));
    header.notices.extend(memory.filter(|memory| queue_size > Some(memory / 2)).map(|memory| {
        format!("spec.sessions.queueSize: one full queue would take most of the broker's {memory} MiB of memory.")
    }));
    let bundle = render::bundle(&broker);
    let mounts = kubernetes.iter().flat_map(|spec| spec.volume_mounts.iter().flatten());
    let mounts: Vec<_> = mounts.filter_map(|mount| mount.0["mountPath"].as_str()).collect();
    header.notices.extend(extra_config::check(document, &broker, &bundle, &mounts));
    check_stores(document, &broker, kubernetes.is_some());
    let topics_size: usize = broker.acl.iter().flat_map(|rule| &rule.topics).map(|topic| topic.len() + 32).sum();
    document.keeps(2 * (bundle.size() + topics_size) + BYTES_IN_A_BROKER);
    check_password_keys(document, &broker, kubernetes.is_some() || header.connection_secret.is_some());
    let of_engine =
        render::bundle(&Broker { engine, dashboard_password: broker.dashboard_password.clone(), ..Broker::default() });
    for name in broker.files.keys().filter(|name| of_engine.has_file(name)) {
        document.problem("spec.files", format!("has {name}, which brokerkeeper writes itself"), "Choose another name.");
    }
    match (ec2, kubernetes) {
        (Some(spec), None) => Some(ec2::read(document, header, broker, bundle, spec, tags.unwrap_or_default())),
        (None, Some(spec)) => {
            if tags.is_some_and(|tags| !tags.is_empty()) {
                document.problem("spec.tags", "has no use on Kubernetes", "Remove it.");
            }
            Some(super::kubernetes::read(document, header, broker, bundle, spec))
        }
        _ => {
            document.problem("spec.ec2", "needs exactly one of ec2 and kubernetes", "Say where the broker is to run.");
            None
        }
    }
}

/// Refuses two users whose passwords would share a key in a Secret, where `@` is stored as `_at_`.
fn check_password_keys(document: &mut Document, broker: &Broker, go_into_a_secret: bool) {
    let mut keys: BTreeMap<String, &String> = BTreeMap::new();
    for user in broker.generated_users().filter(|_| go_into_a_secret) {
        if let Some(other) = keys.insert(secret_key_of(user), user) {
            let message = format!("has {other} and {user}, whose generated passwords would have one key in a Secret");
            document.problem("spec.users", message, "Rename one, or give it a passwordFrom.");
        }
    }
}

fn check_stores(document: &mut Document, broker: &Broker, is_on_kubernetes: bool) {
    for (field, secret) in broker.secrets() {
        match secret.store {
            Store::SecretsManager(_) | Store::Parameter(_) if is_on_kubernetes => {
                document.problem(&field, "names a secret in AWS, which a pod does not read", "Use secretKeyRef.")
            }
            Store::Kubernetes { .. } | Store::Inline(_) if !is_on_kubernetes => {
                document.problem(&field, "can be used only on Kubernetes", "Use secretsManager or parameter.")
            }
            _ => {}
        }
    }
}

fn read_image(
    document: &mut Document,
    engine: Engine,
    version: Option<String>,
    image: Option<String>,
    listeners: &BTreeMap<u16, Listener>,
) -> String {
    if image.is_some() {
        if version.is_some() {
            document.problem("spec.version", "cannot stand beside spec.image", "Keep one of them.");
        }
        let image = word(document, "spec.image", image, "./:@_-", 255);
        if !image.rsplit('/').next().is_some_and(|name| name.contains(':')) || image.ends_with(":latest") {
            document.problem(
                "spec.image",
                "is not pinned, so two instances of one revision could differ",
                "End it with a version tag or a digest.",
            );
        }
        return image;
    }
    let version = word(document, "spec.version", version, ".-", 64);
    if !version.is_empty() && (version.split('.').count() < 3 || !version.starts_with(|c: char| c.is_ascii_digit())) {
        document.problem(
            "spec.version",
            format!("{version:?} is not one exact version"),
            "Write all three numbers, such as 2.0.20.",
        );
    }
    // NanoMQ's plain image is built without TLS.
    let needs_full_image = listeners.values().any(|listener| listener.tls.is_some()) && !version.contains('-');
    let numbers: Option<Vec<u32>> = version.split('.').map(|number| number.parse().ok()).collect();
    match engine {
        // From 2.1 on, Mosquitto's image has no tag without a suffix.
        Engine::Mosquitto if numbers.is_some_and(|numbers| numbers >= vec![2, 1]) => {
            format!("eclipse-mosquitto:{version}-alpine")
        }
        Engine::Mosquitto => format!("eclipse-mosquitto:{version}"),
        Engine::Nanomq => format!("emqx/nanomq:{version}{}", if needs_full_image { "-full" } else { "" }),
        Engine::Emqx => format!("emqx/emqx:{version}"),
    }
}

fn read_users(document: &mut Document, specs: Option<Vec<UserSpec>>) -> BTreeMap<String, Secret> {
    let mut users = BTreeMap::new();
    for (index, UserSpec { name, password_from }) in limited(document, "spec.users", specs).into_iter().enumerate() {
        let field = |name: &str| format!("spec.users[{index}].{name}");
        let name = word(document, &field("name"), name, "._@-", 64);
        let generated = || Secret { store: Store::Generated(name.clone()), json_key: None };
        let password =
            password_from.map_or_else(generated, |source| read_secret(document, &field("passwordFrom"), source));
        insert_once(document, &field("name"), &mut users, name, password);
    }
    users
}

fn read_login_sources(document: &mut Document, specs: Option<Vec<SecretSpec>>) -> BTreeMap<String, Secret> {
    let mut sources = BTreeMap::new();
    for (index, spec) in limited(document, SOURCES, specs).into_iter().enumerate() {
        let field = format!("{SOURCES}[{index}]");
        let source = read_secret(document, &field, spec);
        let place = match &source.store {
            Store::Kubernetes { name, key } => format!("{name}/{key}"),
            Store::SecretsManager(name) | Store::Parameter(name) | Store::Generated(name) | Store::Inline(name) => {
                name.clone()
            }
        };
        let key = source.json_key.as_ref().map(|key| format!("{key} in ")).unwrap_or_default();
        insert_once(document, &field, &mut sources, format!("{SOURCES}[{key}{place}]"), source);
    }
    sources
}

/// EMQX gets its revocation lists from the agent, which gives it only those that are reloaded.
fn check_lists_are_reloaded(document: &mut Document, broker: &Broker) {
    let lists = broker.client_certificates().flat_map(|clients| &clients.revocation_list);
    let reloaded = restarts::reloaded_files(broker);
    for list in lists.filter(|list| broker.engine == Engine::Emqx && !reloaded.contains(list)) {
        let message = format!("has {list} as a revocation list and for something else, which emqx cannot do");
        document.problem("spec.listeners", message, "Give the list a file of its own.");
    }
}

fn read_files(document: &mut Document, specs: Option<Vec<FileSpec>>) -> BTreeMap<String, Content> {
    let mut files = BTreeMap::new();
    for (index, FileSpec { name, content, content_from }) in
        limited(document, "spec.files", specs).into_iter().enumerate()
    {
        let field = |name: &str| format!("spec.files[{index}].{name}");
        let name = word(document, &field("name"), name, "._-", 128);
        if content.is_some() == content_from.is_some() {
            document.problem(
                &field("content"),
                "needs exactly one of content and contentFrom",
                "Give the text, or name the place where it is kept.",
            );
        } else if content.as_ref().is_some_and(|text| text.contains("PRIVATE KEY-----")) {
            document.problem(
                &field("content"),
                "holds a private key, which would be readable in the instance's user data",
                "Keep it in Secrets Manager, and use contentFrom.",
            );
        }
        let content = content_from.map_or(Content::Text(content.unwrap_or_default()), |source| {
            Content::Secret(read_secret(document, &field("contentFrom"), source))
        });
        insert_once(document, &field("name"), &mut files, name, content);
    }
    files
}

fn read_emqx(
    document: &mut Document,
    EmqxSpec { license, license_key, plugins, dashboard: DashboardSpec { password_from } }: EmqxSpec,
    engine: Engine,
) -> (Option<Secret>, Vec<Plugin>, Option<Secret>) {
    if engine != Engine::Emqx
        && (license.is_some() || license_key.is_some() || plugins.is_some() || password_from.is_some())
    {
        document.problem("spec.emqx", format!("has no use with {engine}"), "Remove it.");
    }
    let mut read = Vec::new();
    for (index, PluginSpec { name, url, sha256 }) in
        limited(document, "spec.emqx.plugins", plugins).into_iter().enumerate()
    {
        let field = |name: &str| format!("spec.emqx.plugins[{index}].{name}");
        let (url, sha256) = (url.unwrap_or_default(), sha256.unwrap_or_default().to_lowercase());
        if !url.starts_with("https://") || url.contains(|c: char| !c.is_ascii_graphic() || "@?".contains(c)) {
            document.problem(
                &field("url"),
                "must be an https:// address with no credentials or query",
                "It is readable in the instance's user data.",
            );
        }
        if sha256.len() != 64 || !sha256.chars().all(|c| c.is_ascii_hexdigit()) {
            document.problem(&field("sha256"), "must be 64 hex digits", "Take it from sha256sum.");
        }
        read.push(Plugin { name: word(document, &field("name"), name, "._-", 128), url, sha256 });
    }
    if license.is_some() && license_key.is_some() {
        document.problem("spec.emqx.licenseKey", "cannot stand beside spec.emqx.license", "Keep one of them.");
    }
    let inline = license_key.map(|key| Secret { store: Store::Inline(key), json_key: None });
    let license = license.map(|source| read_secret(document, "spec.emqx.license", source)).or(inline);
    (license, read, password_from.map(|source| read_secret(document, DASHBOARD_FIELD, source)))
}
