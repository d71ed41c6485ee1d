//! The kind `Configuration`. It cannot be tagged, so it is found by name, names its owner in a comment and is never pruned.

mod plan;
mod properties;
mod settable;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use brokerkeeper_core::manifest::{Document, Kind, schema_of};
use brokerkeeper_core::plan::{Context, Hold, Key};
use brokerkeeper_core::resource::{Header, Home, Peers, Resource, ResourceId};
use brokerkeeper_core::spec_types;
use jiff::Timestamp;

pub use plan::{Call, Observation, User, plan};
pub use properties::Properties;
pub use settable::Brokers;

use super::{API_VERSION, names};

pub const MAY_BE_REJECTED: &str = "AWS MAY REJECT THIS.";

pub static KIND: Kind = Kind {
    api_version: API_VERSION,
    name: "Configuration",
    family: "Configuration",
    home: Home::Region,
    annotations: &[],
    spec_schema: schema_of::<ConfigurationSpec>,
    document_schema: OnceLock::new(),
    read,
};

spec_types! {
    /// Kafka broker properties, stored in MSK as numbered revisions.
    pub struct ConfigurationSpec {
        /// The configuration's name in AWS. Required.
        pub name: Option<String>,
        /// Java properties, as plain text or in base64. Required; `""` is Kafka's defaults. Only a change of meaning makes a revision.
        pub server_properties: Option<String>,
        /// Stored with a revision. A change to it alone makes one, and restarts no broker.
        pub description: Option<String>,
        /// The versions that it is meant for. Cannot change.
        pub kafka_versions: Option<Vec<String>>,
    }
}

pub struct Configuration {
    header: Header,
    pub name: String,
    pub properties: Option<Properties>,
    description: Option<String>,
    kafka_versions: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Revision {
    /// The ARN is `None` until the configuration is created.
    pub arn: Option<String>,
    pub name: String,
    pub number: i64,
}

impl Revision {
    pub fn at(arn: &str, number: i64) -> Self {
        Self { arn: Some(arn.to_owned()), name: names::name_in(arn, "configuration").unwrap_or(arn).to_owned(), number }
    }

    /// Returns a key that is the same before the revision is stored as after.
    pub fn key(&self) -> Key {
        Key::of((&self.name, self.number))
    }

    pub fn configuration(&self) -> String {
        self.arn.clone().unwrap_or_else(|| format!("(the new configuration {})", self.name))
    }
}

pub struct Stored {
    pub latest: Revision,
    pub properties: Properties,
    pub state: String,
    /// The description is the latest revision's, or else the configuration's.
    pub description: Option<String>,
    /// The owner comes from the latest revision that names one, among those that were read.
    pub owner: Option<String>,
    pub created: Option<Timestamp>,
    pub revised: Option<Timestamp>,
    pub kafka_versions: BTreeSet<String>,
}

fn read(document: &mut Document) -> Option<Arc<dyn Resource>> {
    let ConfigurationSpec { name, server_properties, description, kafka_versions } = document.spec();
    let mut header = document.header();
    let name = names::read_name(document, &mut header, name.as_deref(), "configuration");
    let field = "spec.serverProperties";
    document.require(field, server_properties.is_some() || header.never_creates());
    let properties = server_properties.and_then(|text| {
        Properties::from_manifest(&text)
            .map_err(|reason| {
                document.problem(field, reason, "Write one name=value on each line, as plain text or in base64.")
            })
            .ok()
    });
    let doubts = properties.iter().flat_map(|properties| properties.doubts(None));
    header.notices.extend(doubts.map(|doubt| format!("{field}: {MAY_BE_REJECTED} {doubt}")));
    document.keeps(header.notices.iter().map(String::len).sum());
    let description = description.filter(|description| !description.is_empty());
    Some(Arc::new(Configuration {
        header,
        name: name?,
        properties,
        description,
        kafka_versions: names::set_of(kafka_versions.as_deref()),
    }))
}

impl Resource for Configuration {
    fn header(&self) -> &Header {
        &self.header
    }
}

/// Returns the manifest with that `metadata.name`, in the namespace of `user`.
pub fn declared<'a>(peers: &'a Peers, user: &Header, name: &str) -> Option<&'a Configuration> {
    peers.get(&id_beside(user, name))
}

fn id_beside(user: &Header, name: &str) -> ResourceId {
    ResourceId { kind: KIND.name, namespace: user.id.namespace.clone(), name: name.to_owned() }
}

/// Guards against following by AWS name when a manifest is merely missing, as that name may be somebody else's.
fn check_may_follow_by_name(
    context: &Context,
    user: &Header,
    name: &str,
    running: Option<&Running>,
    stored: Option<&Stored>,
) -> Result<(), String> {
    if context.peers.declares(&id_beside(user, name)) {
        return Err(format!("The Configuration {name:?} cannot be used as it stands."));
    }
    let Some(stored) = stored.filter(|stored| running.is_none_or(|running| running.revision.arn != stored.latest.arn))
    else {
        return Ok(());
    };
    let is_from_another_manifest = |running: &Running| {
        let resource = running.properties.as_ref().and_then(|properties| properties.resource.as_ref());
        resource.is_some_and(|path| *path != id_beside(user, name).path())
    };
    let doubt = match (running, stored.owner.as_ref().filter(|owner| *owner != context.owner)) {
        (_, Some(owner)) => format!("belongs to the owner {owner:?}"),
        (Some(running), _) if stored.owner.is_none() || !is_from_another_manifest(running) => {
            format!("is not the one that the cluster runs, {}", running.revision.name)
        }
        _ => return Ok(()),
    };
    Err(format!("No manifest is called {name:?}, and the configuration of that name in AWS {doubt}."))
}

/// The revision that a cluster runs now.
pub struct Running<'a> {
    pub revision: &'a Revision,
    pub properties: Option<Properties>,
}

/// The revision that a cluster which follows a configuration is to run.
pub struct Followed {
    pub revision: Revision,
    pub properties: Properties,
    pub manifest: Option<ResourceId>,
    /// The flag is false until the `Configuration` manifest has stored this revision in AWS.
    pub is_stored: bool,
}

impl Followed {
    /// Picks the revision to follow, or says why there is none. `stored` is what AWS has under [`name_to_follow`].
    pub fn of(
        context: &Context,
        user: &Header,
        name: &str,
        running: Option<&Running>,
        stored: Option<Stored>,
    ) -> Result<Self, String> {
        let declared = declared(context.peers, user, name);
        if declared.is_none() {
            check_may_follow_by_name(context, user, name, running, stored.as_ref())?;
        }
        if let Some(manifest) = declared.filter(|manifest| manifest.header.place != user.place) {
            return Err(format!(
                "{} is not annotated with the same region and role as the cluster.",
                manifest.header.id
            ));
        }
        let manifest = declared.map(|declared| declared.header.id.clone());
        let unstored = declared
            .and_then(|declared| Some((declared, declared.properties.as_ref()?)))
            .filter(|(_, wanted)| stored.as_ref().is_none_or(|stored| stored.properties != **wanted));
        match (unstored, stored) {
            (Some((declared, properties)), stored) => {
                let first = || Revision { arn: None, name: declared.name.clone(), number: 1 };
                let revision =
                    stored.map_or_else(first, |stored| Revision { number: stored.latest.number + 1, ..stored.latest });
                Ok(Self { revision, properties: properties.clone(), manifest, is_stored: false })
            }
            (None, Some(stored)) => {
                Ok(Self { revision: stored.latest, properties: stored.properties, manifest, is_stored: true })
            }
            (None, None) => Err(format!("There is no Configuration {name:?}, among the manifests or in AWS.")),
        }
    }

    /// A revision can repeat another's properties: for a new description or owner, or when two controllers store
    /// one edit. That is no reason to restart the brokers.
    pub fn unless_running_its_like(self, running: Option<Running>) -> Self {
        let is_alike = |running: &Running| {
            running.revision.arn == self.revision.arn
                && *running.revision != self.revision
                && running.properties.as_ref() == Some(&self.properties)
        };
        match running.filter(is_alike) {
            Some(running) => Self { revision: running.revision.clone(), is_stored: true, ..self },
            None => self,
        }
    }

    /// Returns the hold for a step that applies this revision, while it is not stored or its manifest is refused.
    pub fn hold(&self, context: &Context) -> Option<Hold> {
        let manifest = self.manifest.as_ref()?;
        if self.is_stored {
            context.wait_while_refused(manifest)
        } else {
            Some(context.wait_on(manifest, "to be stored"))
        }
    }
}

/// Returns the name in AWS of the configuration that the annotation names.
pub fn name_to_follow<'a>(peers: &'a Peers, user: &Header, name: &'a str) -> &'a str {
    declared(peers, user, name).map_or(name, |manifest| &manifest.name)
}
