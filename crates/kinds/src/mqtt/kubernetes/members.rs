//! Tells EMQX's pods who belongs to their cluster. The operator never connects to a broker, so it uses a Secret.
//!
//! The membership is a key of the generated Secret, so that it lasts as long as the volume claims do.

use std::collections::BTreeMap;

use brokerkeeper_core::plan::{Change, Impact, Step};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Call;
use super::objects::ObjectKind;
use super::observation::secret_text;
use super::planner::Planner;
use super::template::MEMBERS_KEY;
use crate::mqtt::spec::{Engine, MOST_REPLICAS};

#[derive(Default, Deserialize, Serialize)]
struct Members {
    /// The number of pods. Those that stay remove any others from the cluster.
    count: u32,
    /// When each ordinal was last removed. EMQX cannot start from a removed node's database, so the pod sets it aside.
    removed: BTreeMap<u32, i64>,
}

impl Planner<'_> {
    pub fn publish_members(&mut self) {
        let name = self.broker.generated_name();
        // With no pod left, there is no cluster to be removed from, and each claim may hold the newest data.
        let count = self.seen.replicas().filter(|count| *count > 0 && self.broker.broker.engine == Engine::Emqx);
        let Some((count, secret)) = count.zip(self.seen.named_secrets.get(&name)) else { return };
        let mut members: Members =
            secret_text(secret, MEMBERS_KEY).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        if members.count == count {
            return;
        }
        let changes = vec![Change::new("pods", Some(members.count).filter(|told| *told > 0), count)];
        let removed = count..members.count.min(MOST_REPLICAS);
        members.removed.extend(removed.map(|ordinal| (ordinal, self.context.now.as_millisecond())));
        let text = json!(Members { count, ..members }).to_string();
        let patch = json!({"metadata": {"resourceVersion": secret.metadata.resource_version}, "stringData": {MEMBERS_KEY: text}});
        let step = Step::new("Tell the pods their number", "Patch", Impact::Repair, self.location(), changes);
        self.plan.steps.push(step.sending(Some(Call::Patch { kind: ObjectKind::Secret, name, patch })).independent());
    }
}
