//! Renders EMQX 5 and later. Settings go in `emqx.conf`, which overrides what the dashboard stores on disk.

use std::collections::BTreeSet;

use brokerkeeper_core::text::joined;

use super::file::{ACL_SETTINGS, File, files, path, quoted_list};
use crate::mqtt::acl_rule::{CLIENT_ID, Clients, Rule, USERNAME};
use crate::mqtt::broker::{Broker, DASHBOARD_FIELD, DASHBOARD_PORT, JWT_SECRET_FIELD, Jwt, JwtKey, Listener};
use crate::mqtt::bundle::{Bundle, Encoding, Metrics, Piece};
use crate::mqtt::spec::Protocol;

const DATA_DIRECTORY: &str = "/opt/emqx/data";
const PROGRAM: &str = "/opt/emqx/bin/emqx";
const MAIN_FILE: &str = "/opt/emqx/etc/emqx.conf";
/// These settings make EMQX verify a server's certificate. By default it would trust any server.
const VERIFIED: &str = "ssl {enable = true, verify = verify_peer, cacertfile = \"/etc/ssl/certs/ca-certificates.crt\"}";
/// EMQX limits a queue only by the number of messages, so each is taken to have this size.
const BYTES_IN_A_MESSAGE: u64 = 1024;

pub fn bundle(broker: &Broker) -> Bundle {
    // The agent sets the users through the API.
    let mut api_key = File::default();
    api_key.text("brokerkeeper:").piece(Piece::Random { random: "api" }).line("");
    let mut files = files([("emqx.conf", config(broker)), ("api-key", api_key)]);
    if broker.dashboard_password.is_some() {
        files.insert(
            "dashboard-password".to_owned(),
            vec![Piece::Secret { secret: DASHBOARD_FIELD.into(), encoding: Encoding::Raw }],
        );
    }
    Bundle {
        command: command(broker),
        trial_command: Some(trial_command()),
        uid: 1000,
        data_directory: DATA_DIRECTORY,
        placed_files: [("emqx.conf", MAIN_FILE)].into(),
        files,
        metrics: broker.metrics_port.map(|port| Metrics { port, source: DASHBOARD_PORT }),
        ..Bundle::default()
    }
}

/// Returns the command. Only `emqx ctl` resets a stored dashboard password, so a loop runs it when the agent asks.
fn command(broker: &Broker) -> Vec<String> {
    if broker.dashboard_password.is_none() {
        return vec![PROGRAM.into(), "foreground".into()];
    }
    let (request, password) = (path(".reset-password"), path("dashboard-password"));
    let reset = format!("{PROGRAM} ctl admins passwd admin \"`cat {password}`\" >/dev/null 2>&1; rm -f {request}");
    in_a_shell(format!("while sleep 2; do if [ -e {request} ]; then {reset}; fi; done & exec {PROGRAM} foreground"))
}

/// Returns a command that checks the whole configuration, then empties the blocks that connect out by overwriting them.
fn trial_command() -> Vec<String> {
    let dropped =
        ["connectors", "actions", "sources", "bridges", "cluster"].map(|key| format!("\\n{key}=0\\n{key}={{}}"));
    in_a_shell(format!(
        "{PROGRAM} check_config && printf '{}' >>{MAIN_FILE} && exec {PROGRAM} foreground",
        dropped.concat()
    ))
}

fn in_a_shell(script: String) -> Vec<String> {
    vec!["sh".into(), "-c".into(), script]
}

fn config(broker: &Broker) -> File {
    let mut file = File::default();
    file.line("node.name = \"emqx@127.0.0.1\"").line(format!("node.data_dir = \"{DATA_DIRECTORY}\""));
    file.text("node.cookie = \"").piece(Piece::Random { random: "cookie" }).line("\"");
    dashboard(broker, &mut file);
    listeners(broker, &mut file);
    authentication(broker, &mut file);
    file.line(format!("include \"{}\"", path(ACL_SETTINGS)));
    // `extraConfig` comes later in the file, so the user can override these values.
    file.line(format!("mqtt.max_mqueue_len = {}", broker.queue.bytes() / BYTES_IN_A_MESSAGE));
    // EMQX ends a session whose process outgrows this limit, and its default is less than a full queue.
    file.line(format!("force_shutdown.max_heap_size = {}MB", (4 * broker.queue.mebibytes).max(32)));
    if broker.has_volume {
        file.line("retainer.backend.storage_type = disc");
    }
    file.line(format!("authorization.sources = [{{type = file, enable = true, path = \"{}\"}}]", path("acl.conf")));
    if broker.license.is_some() {
        file.text("license.key = ").secret("spec.emqx.license", Encoding::Json).line("");
    }
    let states = broker.plugins.iter().map(|plugin| format!("{{name_vsn = \"{}\", enable = true}}", plugin.name));
    file.line(format!("plugins.install_dir = \"{}\"", path("plugins")))
        .line(format!("plugins.states = [{}]", joined(states)));
    file.users_own(broker);
    file
}

fn dashboard(broker: &Broker, file: &mut File) {
    let address = if broker.dashboard_password.is_some() { "0.0.0.0" } else { "127.0.0.1" };
    file.line(format!("dashboard.listeners.http.bind = \"{address}:{DASHBOARD_PORT}\""))
        .text("dashboard.default_password = ");
    if broker.dashboard_password.is_some() {
        file.secret(DASHBOARD_FIELD, Encoding::Json)
            .line("\ndashboard.default_username = admin\nprometheus.enable_basic_auth = true");
    } else {
        file.text("\"").piece(Piece::Random { random: "dashboard" }).line("\"");
    }
    file.line(format!("api_key.bootstrap_file = \"{}\"", path("api-key")));
}

/// Writes the authenticators. Declared users come first, so that no token or server can impersonate one of them.
fn authentication(broker: &Broker, file: &mut File) {
    if broker.allow_anonymous {
        file.line("authentication = []");
        return;
    }
    file.text("authentication = [{\n  mechanism = password_based\n  backend = built_in_database\n  user_id_type = username\n}");
    if let Some(Jwt { key, claims }) = &broker.jwt {
        // Name an unused claim for the ACL, because a token's own `acl` claim would override the manifest's rules.
        file.line(", {\n  mechanism = jwt\n  from = password\n  acl_claim_name = brokerkeeper_unused");
        match key {
            JwtKey::Public(name) => {
                file.line(format!("  use_jwks = false\n  algorithm = public-key\n  public_key = \"{}\"", path(name)))
            }
            JwtKey::Shared(_) => file
                .text("  use_jwks = false\n  algorithm = hmac-based\n  secret = ")
                .secret(JWT_SECRET_FIELD, Encoding::Json)
                .line(""),
            JwtKey::Jwks(url) => file.line(format!("  use_jwks = true\n  endpoint = \"{url}\"\n  {VERIFIED}")),
        };
        file.line("  verify_claims.sub = \"${username}\"");
        claims.iter().for_each(|(name, value)| _ = file.line(format!("  verify_claims.{name} = \"{value}\"")));
        file.text("}");
    }
    if let Some(url) = &broker.login_url {
        file.line(format!(", {{\n  mechanism = password_based\n  backend = http\n  method = post\n  url = \"{url}\""));
        file.line("  body {username = \"${username}\", password = \"${password}\", clientid = \"${clientid}\"}");
        if url.starts_with("https:") {
            file.line(format!("  {VERIFIED}"));
        }
        file.text("}");
    }
    file.line("]");
}

/// Writes the listeners. EMQX opens one named `default` of each type, so those that are not declared are disabled.
fn listeners(broker: &Broker, file: &mut File) {
    for (protocol, kind) in
        [(Protocol::Tcp, "tcp"), (Protocol::Tls, "ssl"), (Protocol::Ws, "ws"), (Protocol::Wss, "wss")]
    {
        let declared: Vec<_> = broker.listeners.iter().filter(|(_, listener)| listener.protocol == protocol).collect();
        if declared.is_empty() {
            file.line(format!("listeners.{kind}.default.enable = false"));
        }
        for (position, (port, declared)) in declared.into_iter().enumerate() {
            let name = if position == 0 { "default".to_owned() } else { format!("port{port}") };
            for (key, value) in settings_of(*port, declared, broker) {
                file.line(format!("listeners.{kind}.{name}.{key} = {value}"));
            }
        }
    }
    for (zone, settings) in broker.listeners.values().filter_map(zone_of).collect::<BTreeSet<_>>() {
        settings.iter().for_each(|setting| _ = file.line(format!("zones.{zone}.mqtt.{setting}")));
    }
}

/// Returns the name and settings of a listener's zone. Only a zone can say where a client's user and id come from.
fn zone_of(listener: &Listener) -> Option<(&'static str, &'static [&'static str])> {
    const USER: &str = "peer_cert_as_username = cn";
    match (listener.client_certificates.is_some(), listener.binds_client_ids.value) {
        (true, false) => Some(("client_certificates", &[USER])),
        (true, true) => Some(("certificates_as_ids", &[USER, "peer_cert_as_clientid = cn"])),
        (false, true) => Some(("users_as_ids", &["use_username_as_clientid = true"])),
        (false, false) => None,
    }
}

fn settings_of(port: u16, listener: &Listener, broker: &Broker) -> Vec<(&'static str, String)> {
    let Listener {
        protocol: _,
        tls,
        tls_versions,
        client_certificates,
        takes_ipv6,
        binds_client_ids: _,
        is_exposed: _,
    } = listener;
    let file = |name: &str| format!("\"{}\"", path(name));
    let mut settings = vec![
        ("enable", true.to_string()),
        ("bind", format!("\"{}:{port}\"", if *takes_ipv6 { "[::]" } else { "0.0.0.0" })),
        ("enable_authn", (!broker.allow_anonymous && client_certificates.is_none()).to_string()),
    ];
    if let Some((certificate, key)) = tls {
        settings.extend([("ssl_options.certfile", file(certificate)), ("ssl_options.keyfile", file(key))]);
    }
    if !tls_versions.is_empty() {
        settings.push(("ssl_options.versions", quoted_list(tls_versions.iter().rev().map(|version| version.name()))));
    }
    if let Some(clients) = client_certificates {
        settings.extend([
            ("ssl_options.cacertfile", file(&clients.ca)),
            ("ssl_options.verify", "verify_peer".to_owned()),
            ("ssl_options.fail_if_no_peer_cert", true.to_string()),
        ]);
        settings.extend(clients.revocation_list.as_ref().map(|_| ("ssl_options.enable_crl_check", true.to_string())));
    }
    settings.extend(zone_of(listener).map(|(zone, _)| ("zone", zone.to_owned())));
    settings
}

/// Renders the ACL file, which consists of Erlang terms.
pub fn acl(clients: &Clients, rules: &[Rule]) -> Vec<(&'static str, File)> {
    let mut file = File::default();
    for (placeholder, field) in [(USERNAME, "username"), (CLIENT_ID, "clientid")] {
        // EMQX would treat `+` or `#` in a name as a wildcard in the filter. Mosquitto rejects such clients by itself.
        if rules.iter().any(|rule| rule.has(placeholder)) {
            file.line(format!("{{deny, {{{field}, {{re, \"[+#]\"}}}}, all, [\"#\"]}}."));
        }
    }
    for rule in rules {
        let who = rule.user.as_ref().map_or_else(|| "all".to_owned(), |user| format!("{{username, \"{user}\"}}"));
        let action = rule.action(["publish", "subscribe", "all"]);
        file.line(format!("{{{}, {who}, {action}, {}}}.", rule.verdict(), quoted_list(&rule.topics)));
    }
    file.line(if rules.is_empty() { "{allow, all}." } else { "{deny, all}." });
    // Some versions' `{allow, all}` misses `$` topics, so allow by default, unless the user's own sources need a deny.
    let (mut settings, allows_all) = (File::default(), rules.is_empty() && !clients.has_other_rules);
    settings.line(format!("authorization.no_match = {}", if allows_all { "allow" } else { "deny" }));
    vec![("acl.conf", file), (ACL_SETTINGS, settings)]
}
