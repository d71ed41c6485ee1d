//! Decides whether a manifest may change a topic or a principal, and plans the writes to its ownership entry.

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::ownership::{self, DELETION_POLICY, Tags, UNTIL_APPROVED};
use brokerkeeper_core::plan::{Cause, Change, Context, Impact, Key, Plan, Refusal, Step, StepKind};
use brokerkeeper_core::resource::{Adoption, Claim, Goal, Header, ResourceId};
use brokerkeeper_core::text::some_of;

use super::record::{Call, Edit, Entry, RETAIN, Record, Subject};
use crate::msk::link::Host;

pub struct RecordedClaim<'a> {
    pub subject: Subject,
    pub header: &'a Header,
    pub host: &'a Host<'a>,
    pub record: &'a Record,
    pub context: &'a Context<'a>,
}

impl RecordedClaim<'_> {
    pub fn entry(&self) -> Option<&Entry> {
        self.record.get(&self.subject)
    }

    /// Returns the entry in the form of ownership tags, or `None` while it has no owner.
    pub fn tags(&self) -> Option<Tags> {
        self.entry().filter(|entry| entry.owner.is_some()).map(Entry::tags)
    }

    pub fn is_ours(&self) -> bool {
        self.tags().is_some_and(|tags| ownership::is_ours(&tags, self.header, self.context.owner))
    }

    pub fn is_handed_over(&self) -> bool {
        self.tags().is_some_and(|tags| ownership::is_handed_over(&tags, self.header))
    }

    pub fn edit(&self, to: Option<Entry>) -> Edit {
        self.record.edit(&self.subject, to)
    }

    fn name(&self) -> Claim {
        self.subject.claim(self.host.link.name(self.context.peers).unwrap_or_default())
    }

    /// Returns the other manifests of the run, usable or not, that declare the same topic or principal.
    pub fn duplicates(&self) -> impl Iterator<Item = &Header> {
        let all = self.context.peers.declaring(&self.name(), &self.header.place);
        all.filter(|other| other.id != self.header.id && !other.read_only && other.new_owner.is_none())
    }

    /// Refuses a duplicate manifest. The one in the record wins, and failing that the first by name.
    pub fn check_is_alone(&self) -> Result<(), Refusal> {
        if self.header.read_only || self.header.new_owner.is_some() || self.is_ours() {
            return Ok(());
        }
        let is_ahead = |other: &&Header| {
            let is_first = other.id < self.header.id && self.context.peers.resource(&other.id).is_some();
            is_first || self.tags().is_some_and(|tags| ownership::is_ours(&tags, other, self.context.owner))
        };
        let Some(other) = self.duplicates().find(is_ahead) else { return Ok(()) };
        let reason = format!("{} declares it too.", other.id);
        Err(Refusal::new(Cause::NotOurs, "spec.name", reason, "Remove one of them."))
    }

    fn adopts(&self) -> bool {
        self.context.goal == Goal::Present && (self.context.adopt || self.header.adoption != Adoption::No)
    }

    /// Refuses a subject that somebody else owns. Returns `Ok(false)` if nobody owns it.
    pub fn check_owner(&self) -> Result<bool, Refusal> {
        let (Self { header, context, .. }, is_staying) = (self, self.context.goal == Goal::Present);
        let Some((owner, entry)) = self.entry().and_then(|entry| Some((entry.owner.as_ref()?, entry))) else {
            return Ok(header.read_only);
        };
        if header.read_only
            || self.is_ours()
            || (is_staying && ownership::is_offered_to(&entry.tags(), header, context.owner))
        {
            return Ok(true);
        }
        let flag = |advice| if context.is_operator { "" } else { advice };
        let refuse = |reason: String, advice: &str| {
            let (to, path) = (Annotation::HAND_OVER_TO.key, Annotation::HAND_OVER_AS.key);
            let help = format!(
                "{advice}To hand it over, annotate the manifest {} with {to}={} and {path}={}, and sync that.",
                entry.manifest,
                context.owner,
                header.id.path()
            );
            Err(Refusal::new(Cause::NotOurs, "metadata.name", reason, help))
        };
        if owner != context.owner {
            let reason = format!(
                "The {} belongs to the owner {owner:?}, and this run's owner is {:?}.",
                self.name(),
                context.owner
            );
            return refuse(reason, flag("Pass that --owner if it is you. "));
        }
        let holder = ResourceId::from_path(header.id.kind, &entry.manifest);
        match context.peers.resource(&holder) {
            Some(holder) if holder.identity(context.peers) != self.name() => Ok(false),
            // The operator sees every manifest, so it knows that the one on record is gone.
            None if self.adopts() && (context.adopt || (context.is_operator && !context.peers.declares(&holder))) => {
                Ok(true)
            }
            _ => refuse(
                format!("The {} belongs to the manifest {}.", self.name(), entry.manifest),
                &match context.is_operator {
                    true => format!("If that is gone, add the annotation {}: adopt. ", Annotation::ADOPTION_POLICY.key),
                    false => "If this is that manifest under a new name, run sync --adopt once. ".to_owned(),
                },
            ),
        }
    }

    /// Refuses an unowned subject that differs from the manifest in the fields `differences`, unless it is adopted.
    pub fn check_match(&self, mut differences: Vec<String>, wanted: &Entry) -> Result<(), Refusal> {
        if self.entry().is_some_and(|left| left.is_guarded() && !wanted.is_guarded()) {
            differences.push("the guard against deletion that its last manifest left".to_owned());
        }
        if differences.is_empty() || self.adopts() {
            return Ok(());
        }
        let whose = match self.entry().filter(|entry| entry.owner.is_some()) {
            Some(entry) => format!("was last declared by the manifest {}", entry.manifest),
            None => "has no owner".to_owned(),
        };
        let reason =
            format!("The {} exists, {whose}, and differs from the manifest in {}.", self.name(), some_of(&differences));
        let help = match self.context.goal {
            Goal::Present => ownership::how_to_adopt(self.context),
            _ => "To delete it, first adopt it with a sync.".to_owned(),
        };
        Err(Refusal::new(Cause::NotOurs, "metadata.name", reason, help))
    }

    /// Checks that the record has the manifest's guards. A read-only manifest stores none, and a prune uses the record.
    pub fn check_guards_are_stored(&self, plan: &mut Plan) {
        let Some((entry, mut tags)) = self.entry().zip(self.tags()) else { return };
        if matches!(self.subject, Subject::Topic(_)) && !entry.is_deletable() {
            tags.insert(DELETION_POLICY.to_owned(), RETAIN.to_owned());
        }
        ownership::check_guards_are_stored(&tags, self.header, self.context.owner, plan);
    }

    /// Adds the guards of `wanted` that the entry lacks, and removes none. It runs even when the edit is refused.
    pub fn guarding_step(&self, wanted: &Entry) -> Option<Step> {
        let stored = self.entry().filter(|_| self.is_ours() && !self.header.read_only)?;
        let is_stricter = |policy: &Option<String>| policy.as_deref() == Some(RETAIN) || stored.is_deletable();
        let policy = if is_stricter(&wanted.deletion_policy) { wanted } else { stored }.deletion_policy.clone();
        let deletion_protection = stored.deletion_protection.clone().or(wanted.deletion_protection.clone());
        let approval = wanted.approval.clone().or(stored.approval.clone());
        self.keeping_step(&Entry { deletion_protection, deletion_policy: policy, approval, ..stored.clone() }, true)
    }

    /// Returns a step that removes a stored approval which the manifest no longer asks for.
    pub fn guard_removal_step(&self) -> Option<Step> {
        let (stored, wanted) = (self.entry().filter(|_| !self.header.read_only)?, self.header.approval);
        let outgoing = Some(stored.stored_approval()).filter(|stored| *stored > wanted)?;
        let entry = Entry {
            approval: wanted.value().map(str::to_owned),
            deletion_protection: stored.deletion_protection.clone().filter(|value| value != UNTIL_APPROVED),
            ..stored.clone()
        };
        let changes = vec![Change::new(Annotation::APPROVAL.field(), outgoing.value(), wanted.value())];
        Some(
            Step { kind: StepKind::Change, ..self.step("Take its guard off", changes, Some(entry)) }
                .removing_guards(outgoing),
        )
    }

    /// Returns a step that writes only to the record.
    pub fn step(&self, title: &str, changes: Vec<Change>, to: Option<Entry>) -> Step {
        let thing = (self.context.location(self.header, []), self.name(), title);
        let cluster = self.host.live().map(|cluster| &cluster.arn).or(self.host.recorded_in.as_ref());
        let call = cluster.map(|arn| Call { cluster: arn.clone(), edit: self.edit(to.clone()) });
        let step = Step::new(title, "PutParameter", Impact::Tag, thing, changes).sending(call);
        step.bookkeeping().instant().aiming_at(Key::of((title, &to)))
    }

    /// Stores the owner and the guards, which must precede any other step. `is_match` is false for an adoption.
    pub fn keeping_step(&self, wanted: &Entry, is_match: bool) -> Option<Step> {
        let stored = self.entry().cloned().unwrap_or_default();
        let fields = |entry: &Entry| {
            [
                ("owner".to_owned(), entry.owner.clone()),
                ("manifest".to_owned(), entry.owner.as_ref().map(|_| entry.manifest.clone())),
                (Annotation::DELETION_PROTECTION.field(), entry.deletion_protection.clone()),
                (Annotation::DELETION_POLICY.field(), entry.deletion_policy.clone()),
                (Annotation::HAND_OVER_TO.field(), entry.hand_over.clone()),
            ]
        };
        let differing = fields(&stored).into_iter().zip(fields(wanted)).filter(|(from, to)| from != to);
        let changes: Vec<_> = differing.map(|((field, from), (_, to))| Change::new(field, from, to)).collect();
        let (title, kind) = match &stored.owner {
            _ if self.header.read_only => return None,
            _ if changes.is_empty()
                && (&stored.login, &stored.urgent, &stored.approval, &stored.quotas)
                    == (&wanted.login, &wanted.urgent, &wanted.approval, &wanted.quotas) =>
            {
                return None;
            }
            _ if changes.is_empty() => ("Update the ownership record", StepKind::Bookkeeping),
            None if is_match => ("Take ownership", StepKind::Bookkeeping),
            Some(_) if self.is_ours() => ("Change its guards", StepKind::Change),
            _ => ("Adopt it", StepKind::Change),
        };
        Some(Step { kind, ..self.step(title, changes, Some(wanted.clone())) })
    }

    /// Gives up ownership of a subject that outlives its manifest. `kept` is the entry for the next manifest to find.
    pub fn release_step(&self, kept: Option<Entry>) -> Option<Step> {
        let changes = vec![Change::removing("owner", self.context.owner)];
        let kept = kept.map(|entry| Entry { owner: None, ..entry });
        (self.is_ours() && !self.header.read_only).then(|| self.step("Give up ownership", changes, kept))
    }

    /// Returns whether another manifest declares the subject of this deleted one, as after a rename, and passes it on.
    /// A successor in the same namespace gets it as it is. Any other has to match it or adopt it.
    pub fn succession(&self, plan: &mut Plan) -> bool {
        let mut duplicates: Vec<_> =
            self.duplicates().filter(|other| self.context.peers.unusable.contains(&other.id)).collect();
        duplicates.sort_by_key(|other| other.id.namespace != self.header.id.namespace);
        let Some(successor) = duplicates.first() else { return false };
        plan.notices.push(format!("The {} stays, since {} declares it too.", self.name(), successor.id));
        let Some(entry) = self.entry().filter(|_| self.is_ours()) else { return true };
        let offer = Some(ownership::offer_to(&successor.id.path(), self.context.owner));
        if successor.id.namespace != self.header.id.namespace {
            plan.steps.extend(self.release_step(Some(entry.clone())));
        } else if entry.hand_over != offer {
            let changes = vec![Change::new(Annotation::HAND_OVER_TO.field(), entry.hand_over.clone(), offer.clone())];
            plan.steps.push(self.step("Hand it over", changes, Some(Entry { hand_over: offer, ..entry.clone() })));
        }
        true
    }
}
