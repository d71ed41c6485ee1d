//! The steps that create and grow the data volume. `handover` moves it.

use std::time::Duration;

use brokerkeeper_core::plan::{Cause, Change, Cost, Deferral, Delivery, Impact, Item, Refusal, Step};
use brokerkeeper_core::text::joined;

use super::calls::Call;
use super::inventory::{Volume, launch_number};
use super::planner::{Planner, pending};
use super::tags::Part;

const FIELD: &str = "spec.ec2.dataVolume";
const SIZE: &str = "spec.ec2.dataVolume.size";
const GROWTH_RETRY: Duration = Duration::from_mins(5);

impl Planner<'_> {
    pub fn has_volume(&self) -> bool {
        let is_wanted = self.seen.volume().is_some() || self.broker.machine.volume.is_some();
        is_wanted && self.fallback.is_none_or(|last_good| last_good.has_volume)
    }

    pub fn data_volume(&mut self) -> Result<(), Refusal> {
        let declared = self.broker.machine.volume.as_ref().map(|declared| declared.size);
        let volume = match &self.seen.holdings.volumes[..] {
            [] => {
                declared.into_iter().for_each(|size| self.create_volume(size));
                return Ok(());
            }
            [volume] => volume,
            volumes => {
                let reason = format!(
                    "Several volumes have this broker's tags: {}.",
                    joined(volumes.iter().map(|volume| &volume.id))
                );
                return Err(Refusal::invalid(FIELD, reason, "Remove the tags from all but the one with the data."));
            }
        };
        self.check_volume(volume)?;
        match declared {
            None => self
                .plan
                .notices
                .push(format!("{FIELD}: The manifest leaves it out, so the broker keeps {}.", volume.id)),
            Some(size) if size < volume.size => self.plan.notices.push(format!(
                "{SIZE}: AWS has {0} GiB, more than {size}, and a volume cannot shrink. Write {0}.",
                volume.size
            )),
            Some(size) if size > volume.size => self.grow_volume(volume, size),
            Some(_) => {}
        }
        Ok(())
    }

    fn create_volume(&mut self, size: u32) {
        let call = self.seen.group().map(|group| Call::CreateVolume {
            zone: self.site.zone.clone(),
            size,
            token: format!("{}-volume-{}", group.id, launch_number(&group.tags)),
            tags: self.tags_with(Part::Other, []),
        });
        let shown = Change::setting(SIZE, size);
        let create = self.location.step("Create an empty data volume", "CreateVolume", Impact::None, size, shown);
        // A stale read of the launch number would give another client token, and so a second volume.
        self.prepare(create.costing(Cost::of(Item::Volume, size)).sending(call).confirmed_after_lag(true));
    }

    fn grow_volume(&mut self, volume: &Volume, size: u32) {
        let put_off = |deferral: &Deferral| {
            deferral.hold("EC2 to take another change of the volume", GROWTH_RETRY, self.context.now)
        };
        let changes = vec![Change::new(SIZE, volume.size, size)];
        let grow = (Step::new("Grow the data volume", "ModifyVolume", Impact::None, &volume.id, changes)
            .costing(Cost::of(Item::Volume, size - volume.size))
            .irreversible())
        .held(self.context.deferral.and_then(put_off))
        .held(pending((volume.state == "creating").then(|| format!("the volume {} to be available", volume.id))))
        .sending(Some(Call::GrowVolume { id: volume.id.clone(), size }));
        self.plan
            .steps
            .push(Step { delivery: Delivery { may_be_deferred: true, ..grow.delivery }, ..grow }.independent());
    }

    fn check_volume(&self, volume: &Volume) -> Result<(), Refusal> {
        let id = &volume.id;
        if volume.zone != self.site.zone {
            return Err(Refusal::invalid(
                "spec.ec2.subnetID",
                format!("The broker's volume {id} is in {}, and the subnet in {}.", volume.zone, self.site.zone),
                "Choose a subnet in the volume's zone.",
            ));
        }
        if let Some(user) = volume.attachment.as_ref().filter(|attachment| {
            !self.seen.holdings.instances.iter().any(|instance| instance.id == attachment.instance)
        }) {
            return Err(Refusal::invalid(
                FIELD,
                format!("The volume {id} is attached to {}, which is not this broker's.", user.instance),
                "Detach it when that work is done.",
            ));
        }
        if volume.state == "error" {
            return Err(Refusal::new(
                Cause::Broken,
                FIELD,
                format!("AWS reports the volume {id} as broken."),
                "Restore a snapshot to a new volume, and move the tags to it.",
            ));
        }
        Ok(())
    }
}
