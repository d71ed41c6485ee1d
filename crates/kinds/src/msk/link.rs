//! How a topic, a user, a replicator or a connector names a cluster, and what it waits for there.

use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::manifest::{Document, Reference};
use brokerkeeper_core::plan::{Cause, Context, Hold, Refusal, Wait};
use brokerkeeper_core::resource::{Claim, Goal, Header, Location, Peers, Place, Resource, ResourceId};

use super::broker_access::BrokerAccess;
use super::cluster::model::settings::{Methods, Settings};
use super::cluster::{self, Cluster, Form, Observed};
use super::contents::record::Subject;
use super::names;
use super::network::Placement;
use super::secret_names::principal_of;
use super::state_tags;

pub struct Link {
    to: Name,
    /// The prefix is the path to the link's fields in the manifest.
    prefix: &'static str,
    /// The cluster is in this region and account, unless its own manifest says otherwise.
    place: Place,
}

enum Name {
    Manifest { namespace: String, name: String },
    Arn(String),
    InAws(String),
}

impl Link {
    pub fn read(
        document: &mut Document,
        header: &Header,
        prefix: &'static str,
        reference: Option<Reference>,
        arn: Option<String>,
    ) -> Option<Self> {
        let field = |name: &str| format!("{prefix}{name}");
        names::check_arn(document, &field("clusterARN"), arn.as_deref(), "cluster");
        match (reference, arn) {
            (None, Some(arn)) => return Some(Self::by_arn(header, prefix, arn)),
            (Some(Reference { from }), None) => {
                document.require(&field("clusterRef.from.name"), from.name.is_some());
                let namespace = from.namespace_or(&header.id.namespace).to_owned();
                let to = Name::Manifest { namespace, name: from.name? };
                return Some(Self { to, prefix, place: header.place.clone() });
            }
            (None, None) => document.problem(&field("clusterRef"), "is required", "Add it, or clusterARN."),
            _ => document.problem(&field("clusterRef"), "cannot stand beside clusterARN", "Keep one of them."),
        }
        None
    }

    pub fn by_arn(header: &Header, prefix: &'static str, arn: String) -> Self {
        let region = Location::of(&arn).map(|place| place.region);
        Self { to: Name::Arn(arn), prefix, place: Place { region, role: header.place.role.clone() } }
    }

    /// Returns the identity of a topic or a principal, which is the same however a manifest names the cluster.
    pub fn identity(&self, subject: &Subject, peers: &Peers) -> Claim {
        self.name(peers).map_or_else(|| subject.claim(&self.label()), |cluster| subject.claim(cluster))
    }

    pub fn by_name(header: &Header, name: &str) -> Self {
        Self { to: Name::InAws(name.to_owned()), prefix: "spec.", place: header.place.clone() }
    }

    /// Puts the resource in its cluster's region, and reports a region annotation that disagrees.
    pub fn settle(&self, document: &mut Document, header: &mut Header) {
        if !header.place.may_be(&self.place) {
            document.problem(&Annotation::REGION.field(), "is not the region of the cluster's ARN", "Remove it.");
        }
        header.place.clone_from(&self.place);
    }

    /// Returns whether the link is a reference to a manifest in another namespace than this one.
    pub fn leaves(&self, own: &str) -> bool {
        matches!(&self.to, Name::Manifest { namespace, .. } if namespace != own)
    }

    pub fn field(&self) -> String {
        format!("{}{}", self.prefix, if matches!(self.to, Name::Arn(_)) { "clusterARN" } else { "clusterRef" })
    }

    /// Returns the cluster's name as written, for claims, which are made before the other manifests are known.
    pub fn label(&self) -> String {
        match &self.to {
            Name::Manifest { namespace, name } if namespace == "default" => name.clone(),
            Name::Manifest { namespace, name } => format!("{namespace}/{name}"),
            _ => self.written_name().unwrap_or_default().to_owned(),
        }
    }

    fn written_name(&self) -> Option<&str> {
        match &self.to {
            Name::Manifest { .. } => None,
            Name::Arn(arn) => names::name_in(arn, "cluster"),
            Name::InAws(name) => Some(name),
        }
    }

    fn manifests(&self) -> Vec<ResourceId> {
        let Name::Manifest { namespace, name } = &self.to else { return Vec::new() };
        let id = |kind| ResourceId { kind, namespace: namespace.clone(), name: name.clone() };
        vec![id(cluster::KIND.name), id(cluster::SERVERLESS_KIND.name)]
    }

    pub fn declared<'a>(&self, peers: &'a Peers) -> Option<&'a Cluster> {
        match self.written_name() {
            Some(name) => peers.get(&peers.claimant(&Claim::new("cluster", name), &self.place)?.id),
            None => self.manifests().iter().find_map(|id| peers.get(id)),
        }
    }

    /// Returns the cluster's name in AWS.
    pub fn name<'a>(&'a self, peers: &'a Peers) -> Option<&'a str> {
        self.written_name().or_else(|| Some(&self.declared(peers)?.name))
    }

    pub fn place<'a>(&'a self, peers: &'a Peers) -> &'a Place {
        self.declared(peers)
            .filter(|_| self.written_name().is_none())
            .map_or(&self.place, |cluster| &cluster.header().place)
    }

    pub fn refers_to(&self, peers: &Peers) -> Vec<ResourceId> {
        self.declared(peers).map(|cluster| cluster.header().id.clone()).into_iter().collect()
    }

    /// Returns the names that keep the cluster from being pruned, even once its manifest is gone.
    pub fn mentions(&self) -> Vec<String> {
        match &self.to {
            Name::Arn(arn) => vec![arn.clone()],
            _ => self.manifests().iter().map(ToString::to_string).collect(),
        }
    }

    pub fn wave(&self, peers: &Peers) -> Option<i32> {
        self.declared(peers)?.header().wave
    }

    /// Returns the declared user whose secret the cluster's annotation names as brokerkeeper's login.
    pub fn administrator<'a>(&self, peers: &'a Peers) -> Option<&'a Header> {
        let cluster = self.declared(peers)?;
        let principal = principal_of(Some(cluster.handling.login.as_deref()?), &cluster.name)?;
        let mut declaring =
            peers.declaring(&self.identity(&Subject::Principal(principal), peers), &cluster.header().place);
        declaring.find(|header| peers.resource(&header.id).is_some())
    }

    /// Pairs the cluster's manifest with its state. `named` is the cluster of that name in its region.
    pub fn host<'a>(&'a self, peers: &'a Peers, named: Option<Arc<Observed>>) -> Host<'a> {
        let is_meant = |found: &Arc<Observed>| !matches!(&self.to, Name::Arn(arn) if *arn != found.arn);
        let cluster = named.filter(|found| is_meant(found) && found.state != "DELETING");
        let is_gone_for_good = matches!(self.to, Name::Arn(_)) && cluster.is_none();
        Host { link: self, manifest: self.declared(peers).filter(|_| !is_gone_for_good), cluster, recorded_in: None }
    }
}

/// The cluster that a link names, both as it is declared and as AWS has it.
pub struct Host<'a> {
    pub link: &'a Link,
    pub manifest: Option<&'a Cluster>,
    pub cluster: Option<Arc<Observed>>,
    /// If the link leads nowhere, this is the ARN of the cluster whose record has the manifest. New guards go there.
    pub recorded_in: Option<String>,
}

impl Host<'_> {
    /// Returns whether the health gate is on. Only the cluster's manifest can turn it off.
    pub fn is_gated(&self) -> bool {
        self.manifest.is_none_or(|cluster| cluster.handling.is_gated)
    }

    pub fn active(&self) -> Option<&Observed> {
        self.cluster.as_deref().filter(|found| found.state == "ACTIVE")
    }

    /// Returns the cluster, or `None` if it is not created yet or has failed.
    pub fn live(&self) -> Option<&Observed> {
        self.cluster.as_deref().filter(|found| Observed::is_up(&found.state))
    }

    pub fn busy(&self) -> Option<Wait> {
        let found = self.live().filter(|found| found.state != "ACTIVE")?;
        Some(Wait::new(format!("the cluster {} to be ACTIVE", found.name)))
    }

    /// Returns the login secret from the resource's own annotation, or else from the cluster's.
    pub fn login<'a>(&'a self, own: Option<&'a String>) -> Option<&'a String> {
        own.or_else(|| self.manifest?.handling.login.as_ref())
    }

    pub fn access(&self, login: Option<&String>) -> Option<BrokerAccess> {
        Some(BrokerAccess::to(self.live()?, self.login(login)))
    }

    pub fn is_serverless(&self) -> bool {
        match &self.cluster {
            Some(found) => found.settings().is_none(),
            None => self.manifest.is_some_and(|cluster| matches!(cluster.form, Form::Serverless(_))),
        }
    }

    /// Returns the authentication methods that the cluster has now.
    pub fn methods(&self) -> Methods {
        let of_serverless = Methods { iam: self.is_serverless(), ..Methods::default() };
        self.cluster.as_deref().and_then(Observed::settings).map_or(of_serverless, |settings| settings.authentication)
    }

    /// Returns the authentication methods that the cluster has once its manifest is applied.
    pub fn declared_methods(&self) -> Methods {
        self.manifest.map_or(self.methods(), |cluster| cluster.methods_from(self.methods()))
    }

    /// Returns the cluster's settings once its manifest is applied, or `None` for a serverless cluster.
    pub fn declared_settings(&self) -> Option<Settings> {
        let seen = cluster::Observation { cluster: self.cluster.clone(), ..cluster::Observation::default() };
        let declared = self.manifest.and_then(|cluster| cluster.start_and_target(&seen)).map(|(_, target)| target);
        declared.or_else(|| self.cluster.as_ref()?.settings().cloned())
    }

    /// Returns the cluster's subnets and groups. MSK shows only the groups of the create, so the manifest's come first, and
    /// then those that were last set.
    pub fn placement(&self) -> Option<Placement> {
        let (found, declared) = (self.live()?, self.manifest.and_then(|cluster| cluster.security_groups()));
        let (shown, last_set) = (found.placement()?, state_tags::groups_last_set(&found.tags));
        Some(Placement {
            subnets: shown.subnets.clone(),
            groups: declared.or(last_set).unwrap_or(shown.groups.clone()),
        })
    }

    pub fn check_named(&self) -> Result<(), Refusal> {
        match self.link.manifests().first().filter(|_| self.manifest.is_none()) {
            Some(missing) => {
                let reason = format!("{missing} is not among the manifests that can be used.");
                let help = "Write clusterARN, or pass its file too. With `delete`, add --only to keep the cluster.";
                Err(Refusal::invalid(self.link.field(), reason, help))
            }
            None => Ok(()),
        }
    }

    /// Refuses a resource that is not in its cluster's region and account.
    pub fn check_is_beside(&self, header: &Header, context: &Context) -> Result<(), Refusal> {
        let theirs = self.link.place(context.peers);
        let is_here = theirs.region == header.place.region || theirs.region.as_deref() == Some(context.region);
        if is_here && theirs.account() == header.place.account() {
            return Ok(());
        }
        let help = format!("Give both the same {} and {}.", Annotation::REGION.key, Annotation::ROLE.key);
        Err(Refusal::new(
            Cause::Elsewhere,
            self.link.field(),
            "The cluster is declared in another region or account.",
            help,
        ))
    }

    /// Returns the hold that the cluster puts on every step, or a refusal if it is missing or has failed.
    pub fn hold(&self, context: &Context) -> Result<Option<Hold>, Refusal> {
        self.check_named()?;
        let manifest = self.manifest.map(|cluster| &cluster.header().id);
        let refuse = |reason: &str, help: &str| Err(Refusal::invalid(self.link.field(), reason, help));
        match (self.cluster.as_ref().map(|found| found.state.as_str()), manifest) {
            (Some("FAILED"), _) => refuse("The cluster is FAILED.", "Make it anew first."),
            (None, None) => refuse("The cluster does not exist.", "Check its ARN, and the account."),
            (None | Some("CREATING"), Some(manifest)) => Ok(Some(context.wait_on(manifest, "to be created"))),
            (Some("CREATING"), None) => Ok(Some(Hold::Pending("the cluster to be created".to_owned()))),
            _ => Ok(manifest.and_then(|manifest| context.wait_while_refused(manifest))),
        }
    }

    /// Returns a hold that lasts until the cluster's manifest is applied.
    pub fn wait(&self, context: &Context, to: &'static str) -> Option<Hold> {
        Some(context.wait_on(&self.manifest?.header().id, to))
    }

    /// Returns whether the same run deletes the cluster.
    pub fn is_leaving(&self, context: &Context) -> bool {
        self.manifest.map(Resource::header).is_some_and(|header| {
            let goal = context.standings.referents.get(&header.id).map(|(goal, _)| *goal);
            goal.is_some_and(|goal| goal != Goal::Present) && !header.outlives_its_manifest()
        })
    }
}
