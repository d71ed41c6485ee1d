//! `--notify`: tells a webhook of what a person should know. Nothing waits for it, and its failure is only logged.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_aws::webhook::Webhook;
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::plan::{Hold, Key, Outlook};
use brokerkeeper_core::resource::ResourceId;
use brokerkeeper_core::text::{count, printable, some_of};
use brokerkeeper_engine::report::{Event, Observer, Report};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use crate::failure::Failure;

/// Slack takes about one message a second, so what comes meanwhile goes into the next.
const BETWEEN_POSTS: Duration = Duration::from_secs(1);
const MOST_TRIES: u32 = 3;
const MOST_QUEUED: usize = 10_000;
/// Of one post. Slack cuts a text at 40,000 characters.
const MOST_LINES: usize = 30;
const LONGEST_LINE: usize = 1000;
const LONGEST_FLUSH: Duration = Duration::from_millis(2500);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Occasion {
    Failed,
    Hangs,
    NeedsApproval,
    Finished,
}

#[derive(Serialize)]
struct News {
    event: Occasion,
    #[serde(flatten)]
    about: Option<ResourceId>,
    text: String,
}

/// By default it tells nobody.
#[derive(Clone, Default)]
pub struct Notifier(Option<Arc<Outbox>>);

#[derive(Default)]
struct Outbox {
    queue: Mutex<Vec<News>>,
    has_news: Notify,
    is_busy: watch::Sender<bool>,
    /// Since each resource was last in sync.
    told: Mutex<HashMap<ResourceId, Vec<Key>>>,
}

impl Notifier {
    /// An empty URL is none, which is what a workflow gives for a secret that is not set.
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
            Some(outbox) => Arc::new(Listener { outbox: outbox.clone(), next }),
            None => next,
        }
    }

    pub fn run_has_failed(&self, reason: &str) {
        self.0.iter().for_each(|outbox| {
            outbox.push(News { event: Occasion::Failed, about: None, text: reason.replace('\n', " ") })
        });
    }

    pub async fn flush(&self) {
        let Some(mut is_busy) = self.0.as_ref().map(|outbox| outbox.is_busy.subscribe()) else { return };
        if tokio::time::timeout(LONGEST_FLUSH, is_busy.wait_for(|is_busy| !is_busy)).await.is_err() {
            tracing::warn!("the webhook of --notify has not taken the last message");
        }
    }
}

impl Outbox {
    fn push(&self, news: News) {
        let mut queue = lock(&self.queue);
        if queue.len() < MOST_QUEUED {
            queue.push(news);
        }
        self.is_busy.send_replace(true);
        self.has_news.notify_one();
    }

    async fn deliver(self: Arc<Self>, webhook: Webhook) {
        loop {
            self.has_news.notified().await;
            let news = std::mem::take(&mut *lock(&self.queue));
            if news.is_empty() {
                continue;
            }
            let message = message(news);
            for attempt in 1..=MOST_TRIES {
                let Err(fault) = webhook.post(&message).await else { break };
                tracing::warn!(attempt, "the webhook of --notify {fault}");
                tokio::time::sleep(BETWEEN_POSTS * attempt).await;
            }
            self.is_busy.send_replace(!lock(&self.queue).is_empty());
            tokio::time::sleep(BETWEEN_POSTS).await;
        }
    }
}

/// Slack reads `text`, in which three characters could make a link or a mention. `events` is for other programs.
fn message(mut news: Vec<News>) -> Value {
    news.sort_by_key(|news| news.event);
    let line = |news: &News| {
        let about = news.about.as_ref().map_or_else(|| "brokerkeeper".to_owned(), ToString::to_string);
        format!("{about}: {:.LONGEST_LINE$}", printable(&news.text))
    };
    let more = news.len().checked_sub(MOST_LINES).filter(|more| *more > 0).map(|more| format!("And {more} more."));
    let text = news.iter().take(MOST_LINES).map(line).chain(more).collect::<Vec<_>>().join("\n");
    json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false, "events": news})
}

/// With what tells it from earlier news.
fn news_of(report: &Report, event: &Event) -> Option<(Occasion, String, Key)> {
    let once = |occasion, text: String| Some((occasion, text.clone(), Key::of(text)));
    match event {
        Event::Failed(error) => once(Occasion::Failed, format!("failed: {error}")),
        Event::Settled if report.state.is_error() => {
            once(Occasion::Failed, format!("{}: {}", report.state.label(), report.reason()))
        }
        Event::Settled if !report.done.is_empty() => {
            let titles: Vec<_> = report.done.iter().map(|step| &step.title).collect();
            let steps = count(titles.len(), "step");
            once(
                Occasion::Finished,
                format!("finished, and is {} after {steps}: {}.", report.state.label(), some_of(&titles)),
            )
        }
        Event::Looked if let Some(activity) = &report.plan.facts.activity => {
            let is_overdue = report.read_at.is_some_and(|now| activity.is_overdue(now));
            is_overdue.then(|| {
                (Occasion::Hangs, format!("hangs: {}.", activity.in_words(report.read_at)), Key::of(activity.started))
            })
        }
        Event::Looked if report.plan.busy.is_none() => {
            let holds = || report.plan.steps.iter().flat_map(|step| &step.holds);
            let approval = holds().find(|hold| matches!(hold, Hold::Approval { .. }));
            match report.fleet_hold().filter(|hold| hold.outlook == Outlook::Stopped) {
                Some(hold) => once(Occasion::Failed, format!("failed: It is stopped by {}.", hold.reason)),
                None => once(Occasion::NeedsApproval, format!("is waiting for {}", approval?.wait())),
            }
        }
        _ => None,
    }
}

struct Listener {
    outbox: Arc<Outbox>,
    next: Arc<dyn Observer>,
}

impl Observer for Listener {
    fn tell(&self, report: &Report, event: Event) {
        let mut told = lock(&self.outbox.told);
        if let Some((occasion, text, key)) = news_of(report, &event) {
            let keys = told.entry(report.id.clone()).or_default();
            if !keys.contains(&key) {
                keys.push(key);
                self.outbox.push(News { event: occasion, about: Some(report.id.clone()), text });
            }
        }
        // After a new try, the same failure is news again.
        if report.state.is_done() || matches!(event, Event::Sent(step) if step.impact.is_disruptive()) {
            told.remove(&report.id);
        }
        drop(told);
        self.next.tell(report, event);
    }

    fn tick(&self) {
        self.next.tick();
    }

    fn keep_only(&self, is_kept: &dyn Fn(&ResourceId) -> bool) {
        lock(&self.outbox.told).retain(|id, _| is_kept(id));
        self.next.keep_only(is_kept);
    }

    fn pruning(&self, note: Option<String>) {
        self.next.pruning(note);
    }

    fn notices(&self, notices: Vec<String>) {
        self.next.notices(notices);
    }
}
