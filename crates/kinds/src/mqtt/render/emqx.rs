//! EMQX 5 and later. All goes into `emqx.conf`, which wins over what the dashboard stores in the data directory.

use brokerkeeper_core::text::joined;

use super::{File, files, path, topic_list};
use crate::mqtt::broker::Broker;
use crate::mqtt::bundle::{Bundle, Encoding, Piece};
use crate::mqtt::spec::Protocol;

const DATA_DIRECTORY: &str = "/opt/emqx/data";

pub fn bundle(broker: &Broker) -> Bundle {
    // The agent sets the users through the API.
    let mut api_key = File::default();
    api_key.text("brokerkeeper:").piece(Piece::Random { random: "api" }).line("");
    Bundle {
        command: vec!["/opt/emqx/bin/emqx".into(), "foreground".into()],
        uid: 1000,
        data_directory: DATA_DIRECTORY,
        placed_files: [("emqx.conf", "/opt/emqx/etc/emqx.conf")].into(),
        files: files([("emqx.conf", config(broker)), ("acl.conf", acl(broker)), ("api-key", api_key)]),
        ..Bundle::default()
    }
}

fn config(broker: &Broker) -> File {
    let mut file = File::default();
    file.line("node.name = \"emqx@127.0.0.1\"").line(format!("node.data_dir = \"{DATA_DIRECTORY}\""));
    file.text("node.cookie = \"").piece(Piece::Random { random: "cookie" }).line("\"");
    file.line("dashboard.listeners.http.bind = \"127.0.0.1:18083\"");
    file.text("dashboard.default_password = \"").piece(Piece::Random { random: "dashboard" }).line("\"");
    file.line(format!("api_key.bootstrap_file = \"{}\"", path("api-key")));
    listeners(broker, &mut file);
    if broker.allow_anonymous {
        file.line("authentication = []");
    } else {
        file.line("authentication = [{\n  mechanism = password_based\n  backend = built_in_database\n  user_id_type = username\n}]");
    }
    // `all` misses the topics that start with `$` in some versions. But rules of the user's own may rest on the denial.
    let allows_all = broker.acl.is_empty() && !broker.may_configure("authorization");
    file.line(format!("authorization.no_match = {}", if allows_all { "allow" } else { "deny" }));
    if broker.has_volume && !broker.extra_config.contains("storage_type") {
        file.line("retainer.backend.storage_type = disc");
    }
    file.line(format!("authorization.sources = [{{type = file, enable = true, path = \"{}\"}}]", path("acl.conf")));
    if broker.license.is_some() {
        file.text("license.key = ")
            .piece(Piece::Secret { secret: "spec.emqx.license".into(), encoding: Encoding::Json })
            .line("");
    }
    let states = broker.plugins.iter().map(|plugin| format!("{{name_vsn = \"{}\", enable = true}}", plugin.name));
    file.line(format!("plugins.install_dir = \"{}\"", path("plugins")))
        .line(format!("plugins.states = [{}]", joined(states)));
    file.line(&broker.extra_config);
    file
}

/// EMQX has a listener named `default` of each type, unless it is switched off.
fn listeners(broker: &Broker, file: &mut File) {
    for (protocol, kind) in
        [(Protocol::Tcp, "tcp"), (Protocol::Tls, "ssl"), (Protocol::Ws, "ws"), (Protocol::Wss, "wss")]
    {
        let declared: Vec<_> = broker.listeners.iter().filter(|(_, listener)| listener.protocol == protocol).collect();
        if declared.is_empty() {
            file.line(format!("listeners.{kind}.default.enable = false"));
        }
        for (position, (port, listener)) in declared.into_iter().enumerate() {
            let key = if position == 0 {
                format!("listeners.{kind}.default")
            } else {
                format!("listeners.{kind}.port{port}")
            };
            file.line(format!("{key}.enable = true")).line(format!("{key}.bind = \"0.0.0.0:{port}\""));
            file.line(format!("{key}.enable_authn = {}", !broker.allow_anonymous));
            if let Some((certificate, private_key)) = &listener.tls {
                file.line(format!("{key}.ssl_options.certfile = \"{}\"", path(certificate)));
                file.line(format!("{key}.ssl_options.keyfile = \"{}\"", path(private_key)));
            }
        }
    }
}

/// Erlang terms.
fn acl(broker: &Broker) -> File {
    let mut file = File::default();
    for rule in &broker.acl {
        let who = rule.user.as_ref().map_or_else(|| "all".to_owned(), |user| format!("{{username, \"{user}\"}}"));
        file.line(format!(
            "{{{}, {who}, {}, {}}}.",
            rule.verdict(),
            rule.action(["publish", "subscribe", "all"]),
            topic_list(rule)
        ));
    }
    file.line(if broker.acl.is_empty() { "{allow, all}." } else { "{deny, all}." });
    file
}
