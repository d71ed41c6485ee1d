//! What really exists, whatever lagging reads show. Checks of a controller rest on this.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Simulator;

/// One thing in the simulated AWS.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Item {
    /// `cluster`, `configuration`, `vpc-connection`, `replicator`, `connector`, `custom-plugin`, `worker-configuration`, `scalable-target`, `instance`, `security-group`, `elastic-ip`, `volume` or `secret`.
    pub kind: &'static str,
    /// Its ARN in MSK and Secrets Manager, and its id in EC2.
    pub id: String,
    /// As its service spells it; empty for a kind that has none.
    pub state: String,
    pub tags: BTreeMap<String, String>,
    pub details: Value,
}

impl Item {
    pub(crate) fn new(kind: &'static str, id: &str, state: &str, details: Value) -> Self {
        Self { kind, id: id.to_owned(), state: state.to_owned(), tags: BTreeMap::new(), details }
    }

    pub(crate) fn tagged(self, tags: BTreeMap<String, String>) -> Self {
        Self { tags, ..self }
    }
}

impl Simulator {
    /// Of every account and region.
    pub fn inventory(&self) -> Vec<Item> {
        let mut world = self.world();
        world.settle();
        let of_region = |region: &crate::world::Region| {
            [
                region.msk.inventory(),
                region.connect.inventory(),
                region.ec2.inventory(),
                region.secrets.inventory(),
                region.autoscaling.inventory(),
            ]
            .into_iter()
            .flatten()
        };
        world.regions.values().flat_map(of_region).collect()
    }
}
