//! Renders a broker into its engine's files. Names and topics need no escaping, since the manifest reader checks them.

mod emqx;
mod file;
mod mosquitto;
mod nanomq;

use std::collections::BTreeMap;

use super::acl_rule::{Clients, Rule};
use super::broker::{Broker, ClientCertificates, Content, FILES, Listener};
use super::bundle::{Bundle, Demands, Encoding, Piece, Reloading, TlsFiles};
use super::restarts;
use super::spec::Engine;

pub fn bundle(broker: &Broker) -> Bundle {
    let mut bundle = match broker.engine {
        Engine::Mosquitto => mosquitto::bundle(broker),
        Engine::Nanomq => nanomq::bundle(broker),
        Engine::Emqx => emqx::bundle(broker),
    };
    let (clients, reloaded) = (super::acl::clients_of(broker), restarts::reloaded_files(broker));
    for (name, content) in broker.files.iter().filter(|(name, _)| !reloaded.contains(name)) {
        let piece = match content {
            Content::Text(text) => Piece::Text(text.clone()),
            Content::Secret(_) => Piece::Secret { secret: format!("{FILES}{name}"), encoding: Encoding::Raw },
        };
        bundle.files.insert(name.clone(), vec![piece]);
    }
    bundle.other_files.extend(reloaded.into_iter().cloned());
    if broker.reloads {
        bundle.other_files.extend(acl(&clients, &[]).into_keys());
    } else {
        bundle.files.extend(acl(&clients, &broker.acl).into_iter().map(|(name, text)| (name, vec![Piece::Text(text)])));
        bundle.denial = super::acl::denial(&clients, &broker.acl);
    }
    Bundle {
        engine: broker.engine,
        image: broker.image.clone(),
        plugins: broker.plugins.clone(),
        listeners: broker.listeners.iter().map(|(port, listener)| (*port, listener.protocol)).collect(),
        allow_anonymous: broker.allow_anonymous,
        checks_logins_elsewhere: broker.checks_logins_elsewhere(),
        demands: broker.listeners.iter().filter_map(|(port, listener)| Some((*port, demands(listener)?))).collect(),
        dated: super::validity::dated_files(broker),
        reloading: broker.reloads.then(|| reloading(broker)),
        ..bundle
    }
}

/// Renders the files of an ACL, by name.
pub fn acl(clients: &Clients, rules: &[Rule]) -> BTreeMap<String, String> {
    let files = match clients.engine {
        Engine::Mosquitto => mosquitto::acl(clients, rules),
        Engine::Nanomq => nanomq::acl(rules),
        Engine::Emqx => emqx::acl(clients, rules),
    };
    files.into_iter().map(|(name, file)| (name.to_owned(), file.into_text())).collect()
}

fn reloading(broker: &Broker) -> Reloading {
    let tls_files = |(port, listener): (&u16, &Listener)| {
        let clients = listener.client_certificates.iter();
        let trusted = clients.flat_map(|clients| [&clients.ca].into_iter().chain(&clients.revocation_list));
        Some((*port, TlsFiles { pair: listener.tls.clone()?, trusted: trusted.cloned().collect() }))
    };
    let names = |(certificate, key): &(String, String)| vec![certificate.clone(), key.clone()];
    let of_clients = |ClientCertificates { ca: _, revocation_list, check, revoked }: &ClientCertificates| {
        revocation_list.iter().cloned().chain(check.iter().chain(revoked).flat_map(names)).collect()
    };
    let of_servers = broker.listeners.values().flat_map(|listener| &listener.tls).map(names);
    let has_findable_holders = |listener: &Listener| {
        let clients = listener.client_certificates.as_ref().filter(|_| listener.binds_client_ids.value);
        clients.is_some_and(|clients| clients.revocation_list.is_some())
    };
    Reloading {
        reloads: true,
        agent_port: file::agent_port(broker),
        trial_ports: match broker.engine {
            Engine::Mosquitto => file::trial_ports(broker, broker.listeners.keys()),
            Engine::Nanomq => nanomq::trial_ports(broker),
            Engine::Emqx => BTreeMap::new(),
        },
        tls_files: broker.listeners.iter().filter_map(tls_files).collect(),
        file_groups: broker.client_certificates().map(of_clients).chain(of_servers).collect(),
        revocation_lists: broker.client_certificates().filter_map(|clients| clients.revocation_list.clone()).collect(),
        finds_holders: broker.engine == Engine::Mosquitto && broker.listeners.values().any(has_findable_holders),
        loses_rules_of_sessions: restarts::may_be_mosquitto_2_0(broker),
    }
}

fn demands(listener: &Listener) -> Option<Demands> {
    let demands = Demands {
        needs_certificate: listener.client_certificates.is_some(),
        certificate: listener.client_certificates.as_ref().and_then(|clients| clients.check.clone()),
        revoked: listener.client_certificates.as_ref().and_then(|clients| clients.revoked.clone()),
        binds_client_ids: listener.binds_client_ids.value,
        tls_versions: listener.tls_versions.iter().map(|version| version.name()).collect(),
        ipv6: listener.takes_ipv6,
    };
    Some(demands).filter(|demands| *demands != Demands::default())
}
