//! Implements `--notify`, which tells a webhook what a person should know. The engine never waits for it.

mod news;
mod outbox;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_aws::webhook::Webhook;
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::Key;
use brokerkeeper_core::resource::ResourceId;
use brokerkeeper_engine::report::{Event, Observer, Report};

use crate::failure::Failure;
use news::News;
use outbox::Outbox;

/// A process that has been told to stop waits only this long for the webhook.
pub const SHORT_FLUSH: Duration = Duration::from_millis(2500);
/// A run that has finished waits this long for the webhook, which is enough for five tries.
pub const LONG_FLUSH: Duration = Duration::from_secs(16);

/// Sends news to the webhook. The default value has no webhook, and does nothing.
#[derive(Clone, Default)]
pub struct Notifier(Option<Arc<Outbox>>);

impl Notifier {
    /// Starts delivery. An empty URL counts as none, since that is what a workflow passes for a secret that is not set.
    pub fn start(url: Option<&str>) -> Result<Self, Failure> {
        let Some(url) = url.map(str::trim).filter(|url| !url.is_empty()) else { return Ok(Self(None)) };
        let webhook = Webhook::new(url)
            .ok_or_else(|| Failure::Usage("--notify takes a URL that starts with https:// or http://.".to_owned()))?;
        let outbox = Arc::new(Outbox::default());
        tokio::spawn(outbox.clone().deliver(webhook));
        Ok(Self(Some(outbox)))
    }

    pub fn before(&self, next: Arc<dyn Observer>) -> Arc<dyn Observer> {
        match &self.0 {
            Some(outbox) => Arc::new(Listener { outbox: outbox.clone(), told: Mutex::default(), next }),
            None => next,
        }
    }

    /// Reports a failure that belongs to no single resource.
    pub fn tell_failure(&self, reason: &str) {
        self.0.iter().for_each(|outbox| outbox.push(News::of_the_run(reason)));
    }

    pub async fn flush(&self, patience: Duration) {
        if let Some(outbox) = &self.0 {
            outbox.flush(patience).await;
        }
    }
}

struct Listener {
    outbox: Arc<Outbox>,
    told: Mutex<Told>,
    next: Arc<dyn Observer>,
}

#[derive(Default)]
struct Told {
    /// The keys of the news that was sent since each resource was last in sync.
    progress: HashMap<ResourceId, Vec<Key>>,
    /// The keys of the expiry warnings that were sent. They are kept when a resource is in sync.
    expiries: HashMap<ResourceId, Vec<Key>>,
    unlisted: Vec<&'static str>,
}

impl Listener {
    fn tell_once(&self, told: &mut HashMap<ResourceId, Vec<Key>>, id: &ResourceId, news: News) {
        let keys = told.entry(id.clone()).or_default();
        if !keys.contains(&news.key) {
            keys.push(news.key);
            self.outbox.push(news);
        }
    }
}

impl Observer for Listener {
    fn tell(&self, report: &Report, event: Event) {
        let (mut told, id) = (lock(&self.told), &report.id);
        News::of_progress(report, &event).into_iter().for_each(|news| self.tell_once(&mut told.progress, id, news));
        News::of_expiries(report).into_iter().for_each(|news| self.tell_once(&mut told.expiries, id, news));
        // After a new attempt, the same failure is worth reporting again.
        if report.state.is_done() || matches!(event, Event::Sent(step) if step.impact.is_disruptive()) {
            told.progress.remove(id);
        }
        drop(told);
        self.next.tell(report, event);
    }

    fn tick(&self) {
        self.next.tick();
    }

    fn keep_only(&self, is_kept: &dyn Fn(&ResourceId) -> bool) {
        let mut told = lock(&self.told);
        told.progress.retain(|id, _| is_kept(id));
        told.expiries.retain(|id, _| is_kept(id));
        drop(told);
        self.next.keep_only(is_kept);
    }

    fn pruning(&self, note: Option<String>) {
        self.next.pruning(note);
    }

    fn unlisted(&self, kinds: &BTreeMap<&'static str, String>) {
        let earlier = std::mem::replace(&mut lock(&self.told).unlisted, kinds.keys().copied().collect());
        for (kind, error) in kinds.iter().filter(|(kind, _)| !earlier.contains(kind)) {
            self.outbox.push(News::of_the_run(&format!(
                "The kind {kind} cannot be listed, so its edits are not seen. {error}"
            )));
        }
        self.next.unlisted(kinds);
    }

    fn notices(&self, notices: Vec<String>) {
        self.next.notices(notices);
    }
}
