//! The kind `KafkaUser`: a principal, its ACLs, its quotas and, for SCRAM, its secret.

pub mod access;
pub mod acl;
mod closing;
mod delete;
pub mod iam;
mod login;
mod observation;
mod overlap;
mod plan;
mod quotas;
mod rights;
pub mod rules;
mod secret;
mod spec;
mod team_rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, OnceLock};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::annotations;
use brokerkeeper_core::manifest::{API_VERSION, Document, Kind, schema_of};
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::plan::Key;
use brokerkeeper_core::resource::{Claim, Header, Home, Peers, Resource, ResourceId};

pub use super::secret_names::{SECRET_PREFIX, is_secret_of, names_in, principal_of, secret_prefix};
pub use acl::Usage;
pub use closing::needs_usage;
pub use login::{Password, PasswordSource, SecretCall};
pub use observation::Observation;
pub use plan::plan;
pub use quotas::needs_quotas;
pub use rights::AclCall;
pub use secret::{LABEL, Secret, Source, is_alias, is_copied, may_be_shown};
pub use spec::Scram;

use super::cluster::Cluster;
use super::cluster::manifest::handling::{self, LOGIN};
use super::contents::record::{Entry, Subject};
use super::contents::{URGENT, Urgency};
use super::link::Link;
use super::quota::{self, Quotas};
use super::secret_names::without_suffix;
use super::team::tenancy;
use super::topic::Topic;
use acl::{Acl, Acls, TOPIC};
use secret::{ACLS_TAG, Supplied};
use spec::{KafkaUserSpec, is_scram_name};

/// A chain of `passwordFrom` that is this long is treated as a cycle.
const MOST_PASSWORD_SOURCES: usize = 8;

annotations! {
    /// Each new value generates a new password. Without `overlap`, clients with the old one cannot log in again.
    ROTATE = "brokerkeeper.dev/rotate-password";
}

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "KafkaUser",
    family: "KafkaUser",
    home: Home::InsideCluster { holds_data: false },
    annotations: &[LOGIN, ROTATE, URGENT],
    spec_schema: schema_of::<KafkaUserSpec>,
    document_schema: OnceLock::new(),
    read,
};

pub struct KafkaUser {
    header: Header,
    pub link: Link,
    pub form: Form,
    pub rules: BTreeSet<Acl>,
    pub quotas: Quotas,
    pub login: Option<String>,
    urgency: Urgency,
}

pub enum Form {
    Scram(Scram),
    Principal(String),
    Iam,
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let KafkaUserSpec { cluster_ref, cluster_arn, name, scram, principal, iam, acl, quotas, verbatim } =
        document.spec();
    let mut header = document.header();
    let rotation = document.annotation(&ROTATE).filter(|text| !text.is_empty());
    if rotation.is_some() && scram.as_ref().is_none_or(|scram| scram.password_from.is_some()) {
        document.problem(
            &ROTATE.field(),
            "needs a generated password",
            "Remove it, and change the password where it is kept.",
        );
    }
    if name.is_some() && scram.is_none() {
        document.problem("spec.name", "is the name of a SCRAM user, and there is no spec.scram", "Remove it.");
    }
    let form = match (scram, principal, iam == Some(true)) {
        (Some(scram), None, false) => Some(Form::Scram(spec::read_scram(document, &header, name, scram, rotation))),
        (None, Some(principal), false) => {
            if verbatim != Some(true) || !principal.contains(':') {
                spec::check_principal(document, &mut header, &principal);
            }
            Some(Form::Principal(principal))
        }
        (None, None, true) => Some(Form::Iam),
        _ => {
            document.problem(
                "spec.scram",
                "or spec.principal or spec.iam is required, and only one of them",
                "Write the one way in which it logs in.",
            );
            None
        }
    };
    let rules =
        rules::read(document, &acl.unwrap_or_default(), matches!(form, Some(Form::Iam)), verbatim == Some(true));
    let quotas = quota::read(document, "spec.quotas", quotas);
    match form.as_ref().filter(|_| !quotas.is_empty()) {
        Some(Form::Iam) => document.problem(
            "spec.quotas",
            "needs the name by which Kafka knows the role",
            "Give the role a fixed session name, and put the quotas on a second KafkaUser with principal: User:arn:aws:sts::ACCOUNT:assumed-role/ROLE/SESSION.",
        ),
        Some(Form::Principal(principal)) if !principal.starts_with("User:") => {
            document.problem("spec.quotas", "is only for a principal of the type User", "Remove it.");
        }
        _ => {}
    }
    if matches!(form, Some(Form::Iam)) && header.new_owner.is_some() {
        document.problem(
            &Annotation::HAND_OVER_TO.field(),
            "has nothing to hand over for an IAM user",
            "Move the manifest.",
        );
    }
    let (login, urgency) = (handling::read_login(document), Urgency::read(document, &header));
    let link = Link::read(document, &header, "spec.", cluster_ref, cluster_arn)?;
    link.settle(document, &mut header);
    let mut user = KafkaUser { header, link, form: form?, rules, quotas, login, urgency };
    if let Some(principal) = user.principal() {
        user.header.claim = Subject::Principal(principal).claim(&user.link.label());
    } else {
        let notice =
            "It logs in with IAM, so its rules take effect only in a policy, which `brokerkeeper policy` prints.";
        user.header.notices.push(notice.to_owned());
    }
    Some(Arc::new(user))
}

impl KafkaUser {
    /// Builds a placeholder for a secret that has no manifest, so that a prune can plan its delete.
    pub fn stand_in(header: Header, cluster: &str, name: &str, tags: &Tags) -> Self {
        let link = Link::by_name(&header, cluster);
        Self::empty(header, link, Form::Scram(Scram::named(name.to_owned())), secret::login_in(tags))
    }

    /// Builds a placeholder for a recorded principal that has no manifest.
    pub fn principal_stand_in(header: Header, cluster_arn: &str, principal: &str, entry: &Entry) -> Self {
        let (link, form) =
            (Link::by_arn(&header, "spec.", cluster_arn.to_owned()), Form::Principal(principal.to_owned()));
        Self::empty(header, link, form, entry.login.clone())
    }

    fn empty(header: Header, link: Link, form: Form, login: Option<String>) -> Self {
        Self { header, link, form, rules: BTreeSet::new(), quotas: Quotas::new(), login, urgency: Urgency::default() }
    }

    /// Returns the users whose manifests name this cluster, in the order of their names. Tenants' are left out.
    pub fn of_cluster<'a>(cluster: &Cluster, peers: &'a Peers) -> impl Iterator<Item = &'a Self> + use<'a> {
        let ids = peers.users_of(&cluster.header().id).map(|user| &user.header().id);
        ids.filter(|id| peers.tenant_of(id).is_none()).filter_map(|id| peers.get(id))
    }

    pub fn claim_of(cluster: &str, name: &str) -> Claim {
        Subject::Principal(format!("User:{name}")).claim(cluster)
    }

    pub fn scram(&self) -> Option<&Scram> {
        if let Form::Scram(scram) = &self.form { Some(scram) } else { None }
    }

    /// Returns the Kafka principal, or `None` for an IAM user, to which ACLs do not apply.
    pub fn principal(&self) -> Option<String> {
        match &self.form {
            Form::Scram(scram) => Some(format!("User:{}", scram.name)),
            Form::Principal(principal) => Some(principal.clone()),
            Form::Iam => None,
        }
    }

    pub fn secret_name(&self, peers: &Peers) -> Option<String> {
        Some(secret_prefix(self.link.name(peers)?) + &self.scram()?.name)
    }

    /// Returns the name of the secret that a SCRAM user of the same principal would have.
    pub fn namesake_secret(&self, peers: &Peers) -> Option<String> {
        let Form::Principal(principal) = &self.form else { return None };
        let name = principal.strip_prefix("User:").map(without_suffix).filter(|name| is_scram_name(name))?;
        Some(secret_prefix(self.link.name(peers)?) + name)
    }

    /// Returns whether its ACLs are managed. A SCRAM user that has never had a rule needs no route to the brokers.
    pub fn has_acls(&self, secret: Option<&Secret>) -> bool {
        match self.form {
            Form::Scram(_) => !self.rules.is_empty() || secret.is_some_and(|secret| secret.tags.contains_key(ACLS_TAG)),
            Form::Principal(_) => true,
            Form::Iam => false,
        }
    }

    pub fn acls_of<'a>(users: impl Iterator<Item = &'a Self>) -> Acls {
        users
            .filter(|user| !user.rules.is_empty())
            .filter_map(|user| Some((user.principal()?, user.rules.clone())))
            .collect()
    }

    /// Returns the user whose secret the cluster's login annotation names, unless that is this user.
    fn administrator(&self, peers: &Peers) -> Option<ResourceId> {
        let administrator = peers.get::<Self>(&self.link.administrator(peers)?.id)?;
        (administrator.principal() != self.principal()).then(|| administrator.header.id.clone())
    }

    fn declared_beside<'a>(&'a self, peers: &'a Peers, principal: String) -> Option<&'a Self> {
        let identity = self.link.identity(&Subject::Principal(principal), peers);
        peers.declaring(&identity, &self.header.place).find_map(|header| peers.get(&header.id))
    }

    fn copied_user<'a>(&'a self, peers: &'a Peers) -> Option<&'a Self> {
        let id = &self.scram()?.source.as_ref()?.id;
        let names = [Some(id.as_str()), id.split_once(":secret:").and_then(|(_, name)| Some(name.rsplit_once('-')?.0))];
        let (cluster, name) = names.into_iter().flatten().find_map(names_in)?;
        let identity = Self::claim_of(cluster, name);
        peers.declaring(&identity, &self.header.place).find_map(|header| peers.get(&header.id))
    }

    /// Returns the user whose password this one copies, then the user that that one copies, and so on.
    fn password_sources<'a>(&'a self, peers: &'a Peers) -> impl Iterator<Item = &'a Self> {
        std::iter::successors(self.copied_user(peers), |user| user.copied_user(peers)).take(MOST_PASSWORD_SOURCES)
    }

    /// Returns whether `passwordFrom` leads back to this user, so that each copy would trigger another.
    fn copies_itself(&self, peers: &Peers) -> bool {
        self.password_sources(peers).any(|user| user.header.id == self.header.id)
    }

    /// Returns the user whose password this one copies, which may change in the same run. References must not
    /// form a cycle, so it returns `None` where that user could depend on this one.
    fn password_giver(&self, peers: &Peers) -> Option<ResourceId> {
        let chain: Vec<_> = self.password_sources(peers).collect();
        let is_administrator = self.link.declared(peers).is_some_and(|cluster| cluster.handling.login.is_some())
            && self.administrator(peers).is_none();
        chain
            .first()
            .filter(|_| chain.len() < MOST_PASSWORD_SOURCES && !is_administrator)
            .map(|user| user.header.id.clone())
            .filter(|id| peers.tenant_of(&self.header.id).is_none_or(|own| peers.tenant_of(id) == Some(own)))
    }

    /// Returns the topic of this name, if it is declared and shared with the team.
    fn shared_topic<'a>(&'a self, name: &str, team: &str, peers: &'a Peers) -> Option<&'a Topic> {
        let identity = self.link.identity(&Subject::Topic(name.to_owned()), peers);
        let mut topics =
            peers.declaring(&identity, &self.header.place).filter_map(|header| peers.get::<Topic>(&header.id));
        topics.find(|topic| !topic.header().read_only && topic.shared_with.contains_key(team))
    }
}

impl Resource for KafkaUser {
    fn header(&self) -> &Header {
        &self.header
    }

    fn identity(&self, peers: &Peers) -> Claim {
        self.principal().map_or(self.header.claim.clone(), |name| self.link.identity(&Subject::Principal(name), peers))
    }

    fn within(&self, peers: &Peers) -> Option<String> {
        self.link.name(peers).map(str::to_owned)
    }

    fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        self.link
            .refers_to(peers)
            .into_iter()
            .chain(self.administrator(peers))
            .chain(self.password_giver(peers))
            .chain(tenancy::refers_to(&self.link, &self.header, peers))
            .collect()
    }

    /// One run can share a topic, and give a user of the other team its rule.
    fn awaits(&self, peers: &Peers) -> Vec<ResourceId> {
        let Some(team) = tenancy::declared_team(&self.link, &self.header, peers) else { return Vec::new() };
        let foreign = self.rules.iter().filter(|acl| acl.thing == TOPIC && !team.terms.has_name(&acl.name));
        let topics = foreign.filter_map(|acl| self.shared_topic(&acl.name, &team.name, peers));
        topics.map(|topic| topic.header().id.clone()).collect()
    }

    fn is_admitted(&self, peers: &Peers) -> bool {
        tenancy::is_admitted(&self.link, &self.header, peers, |terms| {
            self.principal().is_none_or(|name| terms.has_principal(&name))
        })
    }

    fn secret_key(&self) -> Option<(&str, &str)> {
        self.scram()?.secret_key.as_ref().map(|(name, key)| (name.as_str(), key.as_str()))
    }

    fn supply(&mut self, value: String, uid: &str) {
        let Form::Scram(scram) = &mut self.form else { return };
        let hash = Key::of((uid, &value));
        self.header.digest ^= BuildHasherDefault::<DefaultHasher>::new().hash_one(hash);
        scram.supplied = Some(Supplied { value, hash });
    }

    fn wave(&self, peers: &Peers) -> Option<i32> {
        self.header.wave.max(self.link.wave(peers))
    }

    fn lets_clients_in(&self) -> bool {
        true
    }

    fn name_in_kafka(&self) -> Option<String> {
        self.principal()
    }

    fn mentions(&self, _: &Peers) -> Vec<String> {
        [self.link.mentions(), self.expects(), handling::login_names(self.login.as_ref())].concat()
    }

    fn expects(&self) -> Vec<String> {
        self.scram().and_then(|scram| Some(scram.source.as_ref()?.id.clone())).into_iter().collect()
    }
}
