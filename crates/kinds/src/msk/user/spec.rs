//! A user as its manifest has it.

use brokerkeeper_core::manifest::{Document, Reference};
use brokerkeeper_core::resource::{Header, is_kubernetes_name};
use brokerkeeper_core::spec_types;
use jiff::SignedDuration;

use super::rules::RuleSpec;
use super::secret::{Source, Supplied};
use crate::msk::cluster::manifest::handling;
use crate::msk::quota::QuotasSpec;

const LONGEST_OVERLAP: SignedDuration = SignedDuration::from_hours(24 * 90);

spec_types! {
    /// A principal of a cluster, with all of its ACLs and its quotas. It has one of `scram`, `principal` and `iam`.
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
        /// One that leaves this map is removed, and one that the manifest never had stays as it is.
        pub quotas: Option<QuotasSpec>,
        /// Takes the principal and the rules even where they look like mistakes. `import` writes it for such ACLs.
        pub verbatim: Option<bool>,
    }

    pub struct ScramSpec {
        /// The KMS key of the secret. Required, since MSK takes no secret under AWS's default key. Cannot change.
        #[serde(rename = "kmsKeyID")]
        pub kms_key: Option<String>,
        /// By default a password is generated.
        pub password_from: Option<PasswordSpec>,
        /// Two logins take turns, and the old one works for this long after a rotation, such as `24h`.
        pub overlap: Option<String>,
    }

    pub struct PasswordSpec {
        /// The name or ARN of a secret in Secrets Manager. Each new version of it is copied.
        pub secrets_manager: Option<String>,
        /// When its value is a JSON object: the key to take.
        pub json_key: Option<String>,
        /// In place of `secretsManager`, under the operator. Each new value is copied.
        pub secret_key_ref: Option<SecretKeyRef>,
    }

    pub struct SecretKeyRef {
        /// A Secret of the manifest's own namespace.
        pub name: Option<String>,
        /// One of its keys.
        pub key: Option<String>,
    }
}

pub struct Scram {
    pub name: String,
    pub(super) key: Option<String>,
    pub source: Option<Source>,
    /// The password is under this name and key of a Kubernetes Secret. Only the operator can supply it.
    pub(super) secret_key: Option<(String, String)>,
    pub(super) supplied: Option<Supplied>,
    pub(super) rotation: Option<String>,
    pub overlap: Option<SignedDuration>,
}

impl Scram {
    pub(super) fn named(name: String) -> Self {
        Self { name, key: None, source: None, secret_key: None, supplied: None, rotation: None, overlap: None }
    }
}

pub(super) fn is_scram_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._@-".contains(c);
    (1..=128).contains(&name.len()) && name.chars().all(is_allowed) && name != "ANONYMOUS"
}

pub(super) fn read_scram(
    document: &mut Document,
    header: &Header,
    name: Option<String>,
    ScramSpec { kms_key: key, password_from, overlap }: ScramSpec,
    rotation: Option<String>,
) -> Scram {
    let mut scram = Scram { key, rotation, ..Scram::named(name.unwrap_or(header.id.name.clone())) };
    if !is_scram_name(&scram.name) {
        let message = format!("{:?} is not the name of a user", scram.name);
        document.problem("spec.name", message, "Use up to 128 letters, digits and . _ @ -");
    }
    document.require("spec.scram.kmsKeyID", scram.key.is_some() || header.never_creates());
    if scram.key.as_ref().is_some_and(|key| key.trim().is_empty() || key.contains("alias/aws/")) {
        let help = "MSK takes no secret under a key that AWS manages.";
        document.problem("spec.scram.kmsKeyID", "is not a key of your own", help);
    }
    if let Some(text) = overlap {
        scram.overlap = text.parse().ok().filter(|span| (SignedDuration::ZERO..=LONGEST_OVERLAP).contains(span));
        if scram.overlap.is_none() {
            let help = "Write hours or minutes, such as 24h or 30m, up to 2160h.";
            document.problem("spec.scram.overlap", format!("{text:.40?} is not a length of time"), help);
        }
    }
    password_from.into_iter().for_each(|spec| read_source(document, spec, &mut scram));
    scram
}

fn read_source(document: &mut Document, spec: PasswordSpec, scram: &mut Scram) {
    let field = |name: &str| format!("spec.scram.passwordFrom.{name}");
    match spec {
        PasswordSpec { secrets_manager: None, json_key: None, secret_key_ref: Some(SecretKeyRef { name, key }) } => {
            document.require(&field("secretKeyRef.name"), name.is_some());
            document.require(&field("secretKeyRef.key"), key.is_some());
            if name.as_ref().is_some_and(|name| !is_kubernetes_name(name)) {
                document.problem(&field("secretKeyRef.name"), "is not the name of a Secret", "Correct it.");
            }
            scram.secret_key = name.zip(key);
        }
        PasswordSpec { secret_key_ref: Some(_), .. } => {
            document.problem(
                &field("secretKeyRef"),
                "cannot stand beside secretsManager or jsonKey",
                "Keep one source.",
            );
        }
        PasswordSpec { secrets_manager: None, .. } => document.require(&field("secretsManager"), false),
        PasswordSpec { secrets_manager: Some(id), json_key, .. } => match handling::parse_secret(&id) {
            Ok(id) => scram.source = Some(Source { id, json_key }),
            Err(reason) => document.problem(&field("secretsManager"), reason, "Correct it."),
        },
    }
}

/// Kafka compares a principal as exact text. In a certificate's subject, a backslash makes the next character part of a value.
pub(super) fn check_principal(document: &mut Document, header: &mut Header, principal: &str) {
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
}
