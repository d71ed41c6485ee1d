//! Applies a cluster's state, approval and maintenance window to the steps of its topics and users.

use std::sync::Arc;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::annotations;
use brokerkeeper_core::manifest::Document;
use brokerkeeper_core::ownership::stored_approval;
use brokerkeeper_core::plan::{Cause, Context, Guards, Hold, Impact, Key, Plan, Refusal};
use brokerkeeper_core::resource::{Approval, Claim, Goal, Header, Resource};

use crate::msk::cluster;
use crate::msk::link::Host;

annotations! {
    /// A reason. The edit that it comes with passes waves, windows and a busy cluster, but no approval. A later edit needs a new reason.
    pub URGENT = "brokerkeeper.dev/urgent";
}

/// AWS refuses these calls unless the cluster is ACTIVE, so even an urgent step waits.
const NEED_ACTIVE: [&str; 2] = ["BatchAssociateScramSecret", "BatchDisassociateScramSecret"];

/// Holds a hash of the reason, a space, and a hash of the manifest that it came with. This is a stored format.
#[derive(Clone, Debug, Default)]
pub struct Urgency(Option<String>);

impl Urgency {
    pub fn read(document: &mut Document, header: &Header) -> Self {
        let reason = document.annotation(&URGENT);
        if reason.as_ref().is_some_and(|reason| ["", "true", "false"].contains(&reason.as_str())) {
            document.problem(&URGENT.field(), "needs a reason", "Write why, such as the number of the incident.");
        }
        Self(reason.zip(header.fingerprint).map(|(reason, edit)| format!("{} {edit}", Key::of(reason))))
    }

    /// Returns the value to store. A reason stays tied to the first manifest that it was seen with.
    pub fn to_store(&self, stored: Option<&String>) -> Option<String> {
        let own = self.0.as_ref()?;
        let reason = |text: &str| text.split(' ').next().map(str::to_owned);
        Some(stored.filter(|stored| reason(stored) == reason(own)).unwrap_or(own).clone())
    }

    pub fn is_unspent(&self, stored: Option<&String>) -> bool {
        self.0.is_some() && self.to_store(stored) == self.0
    }

    /// Returns [`Self::is_unspent`], and adds a notice if a spent reason would have mattered.
    pub fn holds(&self, stored: Option<&String>, plan: &mut Plan) -> bool {
        if self.0.is_some() && !self.is_unspent(stored) && !plan.steps.is_empty() {
            plan.notices.push(format!(
                "The annotation {} was spent on an earlier edit. Give a new reason, or remove it.",
                URGENT.key
            ));
        }
        self.is_unspent(stored)
    }
}

pub struct Gates<'a> {
    pub header: &'a Header,
    pub host: &'a Host<'a>,
    pub context: &'a Context<'a>,
    pub is_urgent: bool,
}

impl Gates<'_> {
    /// Returns the cluster's guards from its manifest and its tags, which keep an approval until its removal is done.
    pub fn outer(&self) -> Option<Arc<Guards>> {
        let declared = self.host.manifest.or_else(|| self.host.link.declared(self.context.needs.peers()));
        let (declared, stored) = (declared.map(Resource::header), self.host.cluster.as_ref());
        let approval = declared.map(|cluster| cluster.approval).max(stored.map(|found| stored_approval(&found.tags)));
        let (approval, window) = (approval.unwrap_or_default(), declared.and_then(|cluster| cluster.window.clone()));
        (approval != Approval::Automatic || window.is_some()).then(|| Guards { approval, window }.into())
    }

    /// Returns a hold while the cluster's manifest cannot be read, since it may have an approval or a window.
    fn while_cluster_is_unusable(&self) -> Option<Hold> {
        let claim =
            Claim::new("cluster", self.host.link.name(self.context.peers).filter(|_| self.host.manifest.is_none())?);
        let mut unusable = self.context.peers.salvaged().iter().map(|resource| resource.header());
        match unusable.find(|cluster| cluster.claim == claim && cluster.place.may_be(&self.header.place)) {
            Some(cluster) => Some(Hold::for_a_person(format!("{} to be corrected", cluster.id))),
            None => self
                .context
                .wait_while_unlisted(|kind, _| [cluster::KIND.name, cluster::SERVERLESS_KIND.name].contains(&kind)),
        }
    }

    /// Gives every step its cluster's guards and holds.
    pub fn apply(&self, plan: &mut Plan) -> Result<(), Refusal> {
        if plan.steps.is_empty() {
            return Ok(());
        }
        let (outer, unusable) = (self.outer(), self.while_cluster_is_unusable());
        let busy = self.host.busy().map(|wait| Hold::Pending(wait.reason));
        for step in &mut plan.steps {
            let is_urgent = self.is_urgent && step.impact != Impact::Restart;
            let passes = is_urgent && !NEED_ACTIVE.contains(&step.call);
            (step.gating.is_urgent, step.gating.outer) = (is_urgent, outer.clone());
            step.holds.extend(busy.clone().filter(|_| !passes));
            step.holds.extend(unusable.clone().filter(|_| step.impact.is_disruptive()));
        }
        let Some(outer) = outer else { return Ok(()) };
        let has = |test: fn(Impact) -> bool| plan.steps.iter().any(|step| test(step.impact) && !step.gating.is_urgent);
        let never_meet = self
            .header
            .window
            .as_ref()
            .zip(outer.window.as_ref())
            .filter(|(own, theirs)| !own.overlaps(theirs, self.context.now));
        match (self.context.goal, never_meet) {
            (Goal::Present, Some((_, theirs))) if has(Impact::needs_window) => Err(Refusal::invalid(
                Annotation::MAINTENANCE_WINDOW.field(),
                format!("It is never open together with the cluster's window ({theirs}), and the step needs both."),
                "Remove it, or let the two overlap.",
            )),
            (Goal::Pruned, _)
                if outer.approval == Approval::Always
                    && has(|impact| !matches!(impact, Impact::Tag | Impact::Repair)) =>
            {
                Err(Refusal::new(
                    Cause::Guarded,
                    Annotation::APPROVAL.field(),
                    "Its cluster has every step approved, and a prune has no manifest to approve.",
                    "Give its manifest to delete, and approve that.",
                ))
            }
            _ => Ok(()),
        }
    }
}
