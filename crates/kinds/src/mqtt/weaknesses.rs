//! Finds weaknesses: settings with which the engine would give a client access that the manifest does not grant.
//!
//! `validate` refuses every weakness. The planner tolerates one that is already running, so that repairs continue.

use brokerkeeper_core::annotations;
use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::plan::{Change, Plan, Refusal};

use super::acl_rule::CLIENT_ID;
use super::broker::{Broker, Listener, Weakness};
use super::engine_limits::{EMQX_5_9, MOSQUITTO_2_1, official_version};
use super::spec::{Engine, Protocol};

annotations! {
    /// `true` accepts an EMQX before 5.9, which takes any password for up to a second at each start.
    pub ALLOW_OPEN_START = "brokerkeeper.dev/allow-open-start" ["true", "false"];
}

pub fn find(document: &mut Document, broker: &mut Broker) {
    let allows_open_start = document.annotation(&ALLOW_OPEN_START).as_deref() == Some("true");
    broker.weaknesses = match broker.engine {
        Engine::Mosquitto => of_mosquitto(broker),
        Engine::Nanomq => of_nanomq(broker),
        Engine::Emqx => Vec::from_iter(open_start(broker).filter(|_| !allows_open_start)),
    };
    for weakness in &broker.weaknesses {
        document.contradiction(weakness.field, &weakness.reason, &weakness.help);
    }
}

fn of_mosquitto(broker: &Broker) -> Vec<Weakness> {
    let weakness = |(port, listener): (&u16, &Listener)| {
        let clients = listener.client_certificates.as_ref().filter(|_| listener.protocol == Protocol::Wss)?;
        let list = clients.revocation_list.as_ref()?;
        let help = match official_version(&broker.image) {
            Some(version) if version < MOSQUITTO_2_1 => "Use Mosquitto 2.1 or later, or protocol: tls.",
            None if clients.revoked.is_none() => {
                "Give it a revokedCertificate, so that the check at boot tries this image."
            }
            _ => return None,
        };
        Some(Weakness {
            field: "spec.listeners",
            reason: format!("Before 2.1, Mosquitto lets a revoked certificate in over wss, as on port {port}"),
            help: help.to_owned(),
            inputs: vec!["spec.image".to_owned(), format!("spec.listeners.{port}"), format!("spec.files.{list}")],
        })
    };
    broker.listeners.iter().filter_map(weakness).collect()
}

/// Finds NanoMQ's weaknesses. It cannot force client ids, so that default is also switched off here.
fn of_nanomq(broker: &mut Broker) -> Vec<Weakness> {
    let would_bind = broker.listeners.values().any(|listener| listener.binds_client_ids.is_by_default(true));
    broker.listeners.values_mut().for_each(|listener| listener.binds_client_ids.default_to(false));
    let weaknesses = [
        (
            broker.has_rule_with(CLIENT_ID),
            "In NanoMQ, a client whose id is a wildcard gets the topics of every ${clientid}",
            "Use ${username}, or another engine.",
        ),
        (
            would_bind,
            "In NanoMQ, any device can take another's session, and wipe its queue, by using its client id",
            "Use another engine. Where no client keeps a session, write clientIDs: any on each listener.",
        ),
    ];
    let weakness = |(applies, reason, help): (bool, &str, &str)| {
        let inputs = vec!["spec.engine".to_owned(), "spec.acl".to_owned()];
        applies.then(|| Weakness { field: "spec.acl", reason: reason.to_owned(), help: help.to_owned(), inputs })
    };
    weaknesses.into_iter().filter_map(weakness).collect()
}

fn open_start(broker: &Broker) -> Option<Weakness> {
    let checks_passwords =
        !broker.allow_anonymous && broker.listeners.values().any(|listener| listener.client_certificates.is_none());
    (checks_passwords && official_version(&broker.image)? < EMQX_5_9).then(|| Weakness {
        field: "spec.version",
        reason:
            "Before 5.9, EMQX takes any password for up to a second as it starts, and such a client stays connected"
                .to_owned(),
        help: format!("Use 5.9 or later, or accept that with the annotation {}: \"true\".", ALLOW_OPEN_START.key),
        inputs: vec!["spec.image".to_owned(), "spec.allowAnonymous".to_owned()],
    })
}

/// Refuses a weakness that is new or that `edits` touch, and warns of the others. `edits` is `None` for a new broker.
pub fn check(broker: &Broker, edits: Option<&[Change]>, plan: &mut Plan) -> Result<(), Refusal> {
    for Weakness { field, reason, help, inputs } in &broker.weaknesses {
        let bears_on_it = |edit: &Change| inputs.iter().any(|input| edit.field.starts_with(input));
        if edits.is_none_or(|edits| edits.iter().any(bears_on_it)) {
            return Err(Refusal::invalid(*field, format!("{reason}."), help));
        }
        plan.notices.push(format!("WARNING: {field}: {reason}. {help}"));
    }
    Ok(())
}
