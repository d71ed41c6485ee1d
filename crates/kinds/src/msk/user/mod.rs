//! The kind `KafkaUser`: a principal, its ACLs and, for SCRAM, its secret.

pub mod acl;
mod closing;
mod delete;
pub mod iam;
mod login;
mod observation;
mod plan;
mod rights;
pub mod rules;
mod secret;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{API_VERSION, Document, Kind, Reference, schema_of};
use brokerkeeper_core::ownership::Tags;
use brokerkeeper_core::resource::{Claim, Header, Home, Peers, Resource, ResourceId};
use brokerkeeper_core::{annotations, spec_types};

pub use super::secret_names::{SECRET_PREFIX, is_secret_of, names_in, principal_of, secret_prefix};
pub use acl::Usage;
pub use closing::needs_usage;
pub use login::{Password, SecretCall};
pub use observation::Observation;
pub use plan::plan;
pub use rights::AclCall;
pub use secret::{LABEL, Secret, Source, is_alias, is_copied};

use super::cluster::Cluster;
use super::cluster::manifest::handling::{self, LOGIN};
use super::contents::record::{Entry, Subject};
use super::contents::{URGENT, Urgency};
use super::link::Link;
use acl::{Acl, Acls};
use rules::RuleSpec;
use secret::ACLS_TAG;

/// A chain of `passwordFrom` that is this long is treated as a cycle.
const MOST_PASSWORD_SOURCES: usize = 8;

annotations! {
    /// Each new value generates a new password. Clients with the old one cannot log in again.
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

spec_types! {
    /// A principal of a cluster, and all of its ACLs. It has one of `scram`, `principal` and `iam`.
    pub struct KafkaUserSpec {
        /// A `Cluster` or `ServerlessCluster` manifest. This or `clusterARN` is required.
        pub cluster_ref: Option<Reference>,
        /// In place of `clusterRef`.
        #[serde(rename = "clusterARN")]
        pub cluster_arn: Option<String>,
        /// The SCRAM user's name; by default `metadata.name`. Cannot change.
        pub name: Option<String>,
        pub scram: Option<ScramSpec>,
        /// Such as `User:CN=billing` for mutual TLS, or `User:legacy` for a password that is kept elsewhere.
        pub principal: Option<String>,
        /// For an application that logs in with IAM. Nothing is written, and `brokerkeeper policy` prints its policy.
        pub iam: Option<bool>,
        /// The principal's other ACLs are removed.
        pub acl: Option<Vec<RuleSpec>>,
    }

    pub struct ScramSpec {
        /// The KMS key of the secret. Required, since MSK takes no secret under AWS's default key. Cannot change.
        #[serde(rename = "kmsKeyID")]
        pub kms_key: Option<String>,
        /// By default a password is generated.
        pub password_from: Option<PasswordSpec>,
    }

    pub struct PasswordSpec {
        /// The name or ARN of a secret in Secrets Manager. Each new version of it is copied.
        pub secrets_manager: Option<String>,
        /// When its value is a JSON object: the key to take.
        pub json_key: Option<String>,
    }
}

pub struct KafkaUser {
    header: Header,
    pub link: Link,
    pub form: Form,
    pub rules: BTreeSet<Acl>,
    pub login: Option<String>,
    urgency: Urgency,
}

pub enum Form {
    Scram(Scram),
    Principal(String),
    Iam,
}

pub struct Scram {
    pub name: String,
    key: Option<String>,
    pub source: Option<Source>,
    rotation: Option<String>,
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let KafkaUserSpec { cluster_ref, cluster_arn, name, scram, principal, iam, acl } = document.spec();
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
        (Some(scram), None, false) => Some(Form::Scram(read_scram(document, &header, name, scram, rotation))),
        (None, Some(principal), false) => Some(Form::Principal(read_principal(document, &mut header, principal))),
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
    let rules = rules::read(document, &acl.unwrap_or_default(), matches!(form, Some(Form::Iam)));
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
    let mut user = KafkaUser { header, link, form: form?, rules, login, urgency };
    if let Some(principal) = user.principal() {
        user.header.claim = Subject::Principal(principal).claim(&user.link.label());
    } else {
        let notice =
            "It logs in with IAM, so its rules take effect only in a policy, which `brokerkeeper policy` prints.";
        user.header.notices.push(notice.to_owned());
    }
    Some(Arc::new(user))
}

fn is_scram_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._@-".contains(c);
    (1..=128).contains(&name.len()) && name.chars().all(is_allowed) && name != "ANONYMOUS"
}

fn read_scram(
    document: &mut Document,
    header: &Header,
    name: Option<String>,
    spec: ScramSpec,
    rotation: Option<String>,
) -> Scram {
    let (ScramSpec { kms_key: key, password_from }, name) = (spec, name.unwrap_or(header.id.name.clone()));
    if !is_scram_name(&name) {
        document.problem(
            "spec.name",
            format!("{name:?} is not the name of a user"),
            "Use up to 128 letters, digits and . _ @ -",
        );
    }
    document.require("spec.scram.kmsKeyID", key.is_some() || header.never_creates());
    if key.as_ref().is_some_and(|key| key.trim().is_empty() || key.contains("alias/aws/")) {
        document.problem(
            "spec.scram.kmsKeyID",
            "is not a key of your own",
            "MSK takes no secret under a key that AWS manages.",
        );
    }
    let source = password_from.and_then(|PasswordSpec { secrets_manager, json_key }| {
        let field = "spec.scram.passwordFrom.secretsManager";
        document.require(field, secrets_manager.is_some());
        let id =
            handling::parse_secret(&secrets_manager?).map_err(|reason| document.problem(field, reason, "Correct it."));
        Some(Source { id: id.ok()?, json_key })
    });
    Scram { name, key, source, rotation }
}

/// Kafka compares a principal as exact text. In a certificate's subject, a backslash makes the next character part of a value.
fn read_principal(document: &mut Document, header: &mut Header, principal: String) -> String {
    let (kind, name) = principal.split_once(':').unwrap_or_default();
    let unescaped = name.replace("\\\\", "_").replace("\\,", "_").replace("\\ ", "_");
    let is_kind = !kind.is_empty()
        && kind.chars().all(|c| c.is_ascii_alphanumeric())
        && (kind == "User" || !kind.eq_ignore_ascii_case("User"));
    if !is_kind
        || name.is_empty()
        || unescaped.trim() != unescaped
        || principal.len() > 1024
        || principal.contains(char::is_control)
    {
        document.problem(
            "spec.principal",
            format!("{principal:.80?} is not a principal"),
            "Write it as Kafka does, such as User:CN=billing,O=Shop.",
        );
    } else if unescaped.contains(", ") && name.contains('=') {
        document.problem(
            "spec.principal",
            "has a space after a comma",
            "Kafka writes a certificate's subject without, as in User:CN=billing,O=Shop. A comma within a value has a backslash before it.",
        );
    } else if kind != "User" {
        header
            .notices
            .push(format!("spec.principal: Every login to MSK is of the type User, so no client is a {kind}."));
    }
    principal
}

impl KafkaUser {
    /// Builds a placeholder for a secret that has no manifest, so that a prune can plan its delete.
    pub fn stand_in(header: Header, cluster: &str, name: &str, tags: &Tags) -> Self {
        let form = Form::Scram(Scram { name: name.to_owned(), key: None, source: None, rotation: None });
        let link = Link::by_name(&header, cluster);
        Self { header, link, form, rules: BTreeSet::new(), login: secret::login_in(tags), urgency: Urgency::default() }
    }

    /// Builds a placeholder for a recorded principal that has no manifest.
    pub fn principal_stand_in(header: Header, cluster_arn: &str, principal: &str, entry: &Entry) -> Self {
        let (link, form) =
            (Link::by_arn(&header, "spec.", cluster_arn.to_owned()), Form::Principal(principal.to_owned()));
        Self { header, link, form, rules: BTreeSet::new(), login: entry.login.clone(), urgency: Urgency::default() }
    }

    /// Returns the users whose manifests name this cluster, in the order of their names.
    pub fn of_cluster<'a>(cluster: &Cluster, peers: &'a Peers) -> impl Iterator<Item = &'a Self> + use<'a> {
        peers.users_of(&cluster.header().id).filter_map(|user| peers.get(&user.header().id))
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
        let name = principal.strip_prefix("User:").filter(|name| is_scram_name(name))?;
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
            .collect()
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
