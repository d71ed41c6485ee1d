//! A cluster as its manifest declares it.

use std::collections::BTreeSet;
use std::sync::Arc;

use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::resource::{Claim, Header, Peers, Resource, ResourceId};

use super::handling::{self, Handling};
use super::spec::{ProvisionedSpec, ServerlessSpec};
use super::{serverless, target};
use crate::msk::cluster::model::policy::Policy;
use crate::msk::cluster::model::scaling::Autoscaling;
use crate::msk::cluster::model::settings::{Methods, by_authentication};
use crate::msk::cluster::order::migration::Migrations;
use crate::msk::{configuration, names};

#[derive(Default)]
pub struct Cluster {
    pub(crate) header: Header,
    pub name: String,
    pub form: Form,
    pub(crate) tags: Tags,
    /// `None` leaves the policy alone, and `Some(None)` removes it.
    pub policy: Option<Option<Policy>>,
    pub(crate) secrets: Secrets,
    /// The brokers follow the latest revision of the `Configuration` with this name.
    pub follows: Option<String>,
    /// These fields refer to Kubernetes resources that have not been resolved to ids.
    pub unresolved: Vec<String>,
    pub migrations: Migrations,
    pub handling: Handling,
    /// `None` leaves storage autoscaling alone, and `Some(None)` removes it.
    pub autoscaling: Option<Option<Autoscaling>>,
}

#[derive(Default)]
pub enum Form {
    /// `prefix` is the path to these fields in the manifest.
    Provisioned {
        spec: Box<ProvisionedSpec>,
        prefix: &'static str,
    },
    Serverless(ServerlessSpec),
    /// The manifest adopts an existing cluster, and does not say whether it is provisioned or serverless.
    #[default]
    Either,
}

#[derive(PartialEq, Default)]
pub(crate) enum Secrets {
    #[default]
    LeftAlone,
    Exactly(BTreeSet<String>),
    AtLeast(BTreeSet<String>),
}

impl Cluster {
    /// Builds a placeholder for a cluster that has no manifest, so that a prune can plan its delete.
    pub fn stand_in(header: Header, name: String) -> Self {
        Self { header, name, ..Self::default() }
    }

    pub fn provisioned(&self) -> Option<&ProvisionedSpec> {
        if let Form::Provisioned { spec, .. } = &self.form { Some(spec) } else { None }
    }

    pub fn declares_secrets(&self) -> bool {
        self.secrets != Secrets::LeftAlone
    }

    /// Returns whether the manifest enables VPC connections for this authentication method, if it says.
    pub fn declares_sharing(&self, authentication: &str) -> Option<bool> {
        let methods =
            &self.provisioned()?.broker_node_group_info.connectivity_info.vpc_connectivity.client_authentication;
        by_authentication(authentication, [methods.sasl.iam.enabled, methods.sasl.scram.enabled, methods.tls.enabled])
    }

    /// Returns the authentication methods that result from applying the manifest to `now`.
    pub fn methods_from(&self, now: Methods) -> Methods {
        let declared = self.provisioned().map(|spec| &spec.client_authentication);
        declared.map_or(now, |declared| target::methods(&declared.sasl, declared.tls.enabled, now))
    }

    pub fn security_groups(&self) -> Option<BTreeSet<String>> {
        let declared = self.provisioned()?.broker_node_group_info.security_groups.as_deref();
        Some(crate::msk::names::set_of(declared)).filter(|groups| !groups.is_empty())
    }

    pub fn pinned_configuration(&self) -> Option<&str> {
        self.provisioned()?.configuration_info.arn.as_deref()
    }
}

impl Resource for Cluster {
    fn header(&self) -> &Header {
        &self.header
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        let followed = self
            .follows
            .as_deref()
            .and_then(|name| configuration::declared(peers, &self.header, name))
            .map(Resource::header);
        let pinned = self.pinned_configuration().and_then(|arn| names::name_in(arn, "configuration"));
        let pinned = pinned.and_then(|name| peers.claimant(&Claim::new("configuration", name), &self.header.place));
        followed.into_iter().chain(pinned).map(|header| header.id.clone()).collect()
    }

    fn awaits(&self, peers: &Peers) -> Vec<ResourceId> {
        let users = peers.users_of(&self.header.id).filter(|user| user.lets_clients_in());
        users.map(|user| user.header().id.clone()).collect()
    }

    fn mentions(&self, peers: &Peers) -> Vec<String> {
        let provisioned = self.provisioned().and_then(|spec| spec.broker_node_group_info.security_groups.clone());
        let serverless =
            if let Form::Serverless(spec) = &self.form { serverless::placements(spec) } else { Vec::new() };
        let followed = self.follows.iter().map(|name| configuration::name_to_follow(peers, &self.header, name));
        (provisioned.into_iter().flatten().chain(serverless.into_iter().flat_map(|vpc| vpc.groups)))
            .chain(followed.map(|name| Claim::new("configuration", name).to_string()))
            .chain(self.expects())
            .chain(handling::login_names(self.handling.login.as_ref()))
            .collect()
    }

    fn is_the_platforms(&self) -> bool {
        true
    }

    fn disrupts(&self, _: &Peers) -> Option<String> {
        self.provisioned().map(|_| self.header.claim.to_string())
    }

    fn covers<'a>(&self, peers: &'a Peers) -> &'a [Arc<dyn Resource>] {
        peers.all_inside(&self.name)
    }

    fn shares(&self, peers: &Peers) -> Option<String> {
        let followed = self.follows.as_deref().map(|name| configuration::name_to_follow(peers, &self.header, name));
        followed.or_else(|| names::name_in(self.pinned_configuration()?, "configuration")).map(str::to_owned)
    }

    fn expects(&self) -> Vec<String> {
        self.pinned_configuration().map(str::to_owned).into_iter().collect()
    }
}
