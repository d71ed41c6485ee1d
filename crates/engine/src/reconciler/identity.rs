//! The reads that tell whether a resource is where its manifest points. `core` judges what they find.

use std::collections::BTreeSet;

use brokerkeeper_core::annotation::Annotation;
use brokerkeeper_core::error::CallError;
use brokerkeeper_core::ownership::identity::{self, Namesake};
use brokerkeeper_core::ownership::{RESOURCE, Tags};
use brokerkeeper_core::plan::{Plan, Refusal};
use brokerkeeper_core::resource::{Goal, Location, Place};

use super::Reconciler;
use crate::driver::{Kinds, Look, Search};

impl Reconciler {
    /// Refuses the plan if the resource is, or belongs, somewhere else. Returns the location that the plan is for.
    pub(super) async fn locate(&self, plan: &mut Plan, look: &Look<'_>) -> Result<Location, CallError> {
        let header = self.resource.header();
        let in_status = header.status_arn.as_deref().filter(|_| self.known.is_none()).and_then(Location::of);
        let known = self.known.as_deref().or(in_status.as_ref());
        let is_missing = match self.goal {
            Goal::Present => plan.creates_missing(),
            Goal::Absent => plan.facts.arn.is_none() && self.arns_to_delete.is_empty() && self.report.done.is_empty(),
            Goal::Pruned => false,
        };
        let account = match plan.facts.arn.as_deref().and_then(Location::of).and_then(|found| found.account) {
            Some(account) => Some(account),
            None if header.account.is_some() || known.is_some() => look.remote.account(Some(look.woken_at)).await?,
            // The account is only for display here, so a failure to read it is ignored.
            None if is_missing => look.remote.account(None).await.unwrap_or_default(),
            None => None,
        };
        let here = Location { region: look.remote.region().to_owned(), account, arn: plan.facts.arn.clone() };

        let mut refusal = identity::check_account(header, &here).err();
        if !header.allows_duplicate {
            refusal = refusal.or_else(|| identity::check_known(known?, &here).err());
            let is_undisturbed = self.goal == Goal::Present || plan.is_in_sync();
            if refusal.is_none() && is_missing && is_undisturbed && !here.region.is_empty() {
                refusal = Box::pin(self.search_for_namesakes(&here, plan, look)).await?;
            }
        }
        if let Some(refusal) = refusal {
            *plan = Plan::default().refused(refusal);
        } else if plan.creates_missing() {
            let lost = known.filter(|known| known.may_be(&here)).and_then(|known| known.arn.as_deref());
            identity::note_loss(lost.filter(|arn| header.claim.may_be(arn)), header, plan);
        }
        Ok(here)
    }

    /// Searches for namesakes in the default region, and wherever a manifest of this run points or has pointed.
    async fn search_for_namesakes(
        &self,
        here: &Location,
        plan: &mut Plan,
        look: &Look<'_>,
    ) -> Result<Option<Refusal>, CallError> {
        let (driver, header, context) = (&self.engine.driver, self.resource.header(), &look.context);
        if driver.runs_on_kubernetes(&self.resource).await? {
            return Ok(Some(identity::on_kubernetes()));
        }
        let (suffix, site) = (format!("/{}", header.id.name), self.resource.site(context.peers));
        let is_wanted = |_, tags: &Tags| tags.get(RESOURCE).is_some_and(|path| path.ends_with(&suffix));
        let search = Search {
            since: look.woken_at,
            kinds: Kinds::Family(header.family),
            owner: context.owner,
            is_wanted: &is_wanted,
        };
        let own_place = driver.resolve(&header.place);
        let named = context.peers.places.iter().filter_map(|place| driver.resolve(place));
        // A tenant can name a region that does not answer, which must not stop anybody else's create.
        let is_trusted = |place: &Place| {
            let mut naming =
                context.peers.headers().filter(|other| driver.resolve(&other.place).as_ref() == Some(place));
            let tenant = context.peers.tenant_of(&header.id);
            !context.is_operator || naming.any(|other| [None, tenant].contains(&context.peers.tenant_of(&other.id)))
        };
        for place in named.chain(driver.reached_places()).collect::<BTreeSet<_>>() {
            if site.is_none() && own_place.as_ref() == Some(&place) {
                continue;
            }
            let inventory = driver.existing(&place, &search).await?;
            let region = place.region.as_deref().unwrap_or_default();
            for (_, error) in inventory.unlisted {
                let doubt = format!("It is not known whether it exists in {region} already. {error}");
                if error.class.is_transient() && is_trusted(&place) {
                    let way_on = format!("The annotation {} creates it regardless.", Annotation::ALLOW_DUPLICATE.key);
                    return Err(CallError { text: format!("{doubt} {way_on}"), is_unreached: false, ..error });
                }
                plan.notices.push(doubt);
            }
            for found in
                inventory.found.iter().filter(|found| !found.is_being_deleted && !found.delete_target.can_stay_behind)
            {
                let Some(location) = Location::of(&found.arn) else { continue };
                let shares_site = site.as_ref().map(|site| found.site.as_ref() == Some(site));
                let namesake = Namesake { tags: &found.tags, location, shares_site };
                if let Err(refusal) = identity::check_namesake(&namesake, here, header, context) {
                    return Ok(Some(refusal));
                }
            }
        }
        Ok(None)
    }

    /// Remembers where the resource is, so that an edit which points elsewhere is not taken for a new resource.
    pub(super) fn remember(&mut self, here: Location, plan: &Plan) {
        self.report.region = Some(here.region.clone()).filter(|region| !region.is_empty());
        self.report.account.clone_from(&here.account);
        if self.goal == Goal::Present && here.arn.is_some() && plan.refusals.is_empty() {
            // A resource that we replace is not lost when it is gone.
            self.known = Some(Box::new(Location { arn: here.arn.filter(|_| !plan.replaces()), ..here }));
        }
    }

    /// Remembers the location after a create that may have arrived, and that no listing shows yet.
    pub(super) fn remember_create(&mut self) {
        let account = self.report.account.clone();
        self.known = self.report.region.clone().map(|region| Box::new(Location { region, account, arn: None }));
    }
}
