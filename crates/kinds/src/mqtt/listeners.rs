//! Reads `spec.listeners`.

use std::collections::BTreeMap;

use brokerkeeper_core::manifest::Document;

use super::acl_rule::USERNAME;
use super::broker::{Broker, Choice, ClientCertificates, Content, Listener};
use super::fields::{check_file, insert_once, limited};
use super::spec::{ClientCertificatesSpec, ClientIds, ListenerSpec};

type Files = BTreeMap<String, Content>;

pub fn read(document: &mut Document, specs: Option<Vec<ListenerSpec>>, files: &Files) -> BTreeMap<u16, Listener> {
    let mut listeners = BTreeMap::new();
    let specs = limited(document, "spec.listeners", specs.or_else(|| Some(vec![ListenerSpec::default()])));
    document.require("spec.listeners", !specs.is_empty());
    for (index, spec) in specs.into_iter().enumerate() {
        let field = format!("spec.listeners[{index}]");
        let (port, listener) = read_one(document, &field, spec, files);
        insert_once(document, &format!("{field}.port"), &mut listeners, port, listener);
    }
    listeners
}

/// Sets the defaults that depend on the ACL. Client ids are forced only where each device has a login of its own.
pub fn fill_in_defaults(broker: &mut Broker) {
    let has_tls = broker.listeners.values().any(|listener| listener.protocol.is_encrypted());
    let has_certificates = broker.client_certificates().next().is_some();
    let devices_have_passwords = broker.has_rule_with(USERNAME)
        && !broker.allow_anonymous
        && (!has_certificates || broker.checks_logins_elsewhere() || !broker.login_sources.is_empty());
    for listener in broker.listeners.values_mut() {
        listener.is_exposed.default_to(listener.protocol.is_encrypted() || !has_tls);
        listener.binds_client_ids.default_to(listener.client_certificates.is_some() || devices_have_passwords);
    }
}

fn read_one(document: &mut Document, field: &str, spec: ListenerSpec, files: &Files) -> (u16, Listener) {
    let ListenerSpec { protocol, port, certificate, key, tls_versions, client_certificates, ipv6, client_ids, exposed } =
        spec;
    let (field, protocol) = (|name: &str| format!("{field}.{name}"), protocol.unwrap_or_default());
    if protocol.is_encrypted() {
        for (name, file) in [("certificate", &certificate), ("key", &key)] {
            document.require(&field(name), file.is_some());
            check_file(document, &field(name), file, files);
        }
        document.require(&field("tlsVersions"), tls_versions.as_ref().is_none_or(|versions| !versions.is_empty()));
    } else {
        let of_tls = [
            ("certificate", certificate.is_some()),
            ("key", key.is_some()),
            ("tlsVersions", tls_versions.is_some()),
            ("clientCertificates", client_certificates.is_some()),
        ];
        for (name, _) in of_tls.into_iter().filter(|(_, is_there)| *is_there) {
            let message = format!("has no use on a {protocol} listener");
            document.problem(&field(name), message, "Write protocol: tls or wss, or remove it.");
        }
    }
    let listener = Listener {
        protocol,
        tls: certificate.zip(key),
        tls_versions: tls_versions.into_iter().flatten().collect(),
        client_certificates: client_certificates
            .map(|spec| read_clients(document, &field("clientCertificates"), spec, files)),
        takes_ipv6: ipv6.unwrap_or(false),
        binds_client_ids: Choice::declared(client_ids.map(|ids| ids == ClientIds::User)),
        is_exposed: Choice::declared(exposed),
    };
    (port.unwrap_or(protocol.default_port()), listener)
}

fn read_clients(
    document: &mut Document,
    field: &str,
    spec: ClientCertificatesSpec,
    files: &Files,
) -> ClientCertificates {
    let ClientCertificatesSpec { ca, revocation_list, check_certificate, check_key, revoked_certificate, revoked_key } =
        spec;
    let named = [
        ("ca", &ca, true),
        ("revocationList", &revocation_list, revoked_certificate.is_some()),
        ("checkCertificate", &check_certificate, check_key.is_some()),
        ("checkKey", &check_key, check_certificate.is_some()),
        ("revokedCertificate", &revoked_certificate, revoked_key.is_some()),
        ("revokedKey", &revoked_key, revoked_certificate.is_some()),
    ];
    for (name, file, is_required) in named {
        document.require(&format!("{field}.{name}"), file.is_some() || !is_required);
        check_file(document, &format!("{field}.{name}"), file, files);
    }
    let (check, revoked) = (check_certificate.zip(check_key), revoked_certificate.zip(revoked_key));
    ClientCertificates { ca: ca.unwrap_or_default(), revocation_list, check, revoked }
}
