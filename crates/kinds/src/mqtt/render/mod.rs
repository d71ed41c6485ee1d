//! Renders a broker into its engine's files. Names and topics need no escaping, since the manifest reader checks them.

mod emqx;
mod file;
mod mosquitto;
mod nanomq;

use super::broker::{Broker, Content, Listener};
use super::bundle::{Bundle, Demands, Encoding, Piece};
use super::spec::Engine;

pub fn bundle(broker: &Broker) -> Bundle {
    let mut bundle = match broker.engine {
        Engine::Mosquitto => mosquitto::bundle(broker),
        Engine::Nanomq => nanomq::bundle(broker),
        Engine::Emqx => emqx::bundle(broker),
    };
    for (name, content) in &broker.files {
        let piece = match content {
            Content::Text(text) => Piece::Text(text.clone()),
            Content::Secret(_) => Piece::Secret { secret: format!("spec.files.{name}"), encoding: Encoding::Raw },
        };
        bundle.files.insert(name.clone(), vec![piece]);
    }
    Bundle {
        engine: broker.engine,
        image: broker.image.clone(),
        plugins: broker.plugins.clone(),
        listeners: broker.listeners.iter().map(|(port, listener)| (*port, listener.protocol)).collect(),
        users: broker.users.keys().cloned().collect(),
        allow_anonymous: broker.allow_anonymous,
        denial: super::acl::denial(broker),
        demands: broker.listeners.iter().filter_map(|(port, listener)| Some((*port, demands(listener)?))).collect(),
        dated: super::validity::dated_files(broker),
        ..bundle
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
