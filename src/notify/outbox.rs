//! Queues news until the webhook takes it. News that fails to be posted stays, and goes with the next post.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use brokerkeeper_aws::webhook::Webhook;
use brokerkeeper_core::lock::lock;
use brokerkeeper_core::text::printable;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};

use super::news::News;

/// Slack accepts about one message a second, so news that arrives in between goes into the next one.
const BETWEEN_POSTS: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const MOST_QUEUED: usize = 10_000;
/// A post has at most this many events, so that a webhook with a size limit can get through a backlog.
const MOST_EVENTS: usize = 200;
/// A post's text has at most this many lines, since Slack cuts it at 40,000 characters.
const MOST_LINES: usize = 30;
const LONGEST_LINE: usize = 1000;

#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Vec<News>>,
    has_news: Notify,
    is_busy: watch::Sender<bool>,
}

impl Outbox {
    pub fn push(&self, news: News) {
        let mut queue = lock(&self.queue);
        queue.push(news);
        if queue.len() > MOST_QUEUED {
            // Drop the least urgent news.
            queue.sort_by_key(|news| news.event);
            queue.pop();
        }
        self.is_busy.send_replace(true);
        self.has_news.notify_one();
    }

    pub async fn deliver(self: Arc<Self>, webhook: Webhook) {
        let mut backoff = BETWEEN_POSTS;
        loop {
            let news = self.take_most_urgent();
            if news.is_empty() {
                self.has_news.notified().await;
                continue;
            }
            let pause = match webhook.post(&message(&news)).await {
                Ok(()) => {
                    self.is_busy.send_replace(!lock(&self.queue).is_empty());
                    backoff = BETWEEN_POSTS;
                    BETWEEN_POSTS
                }
                Err(rejection) => {
                    let pause = backoff.max(rejection.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER));
                    tracing::warn!(retry_in = pause.as_secs(), "the webhook of --notify {}", rejection.reason);
                    lock(&self.queue).splice(..0, news);
                    backoff = LONGEST_BACKOFF.min(backoff * 2);
                    pause
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    fn take_most_urgent(&self) -> Vec<News> {
        let mut queue = lock(&self.queue);
        queue.sort_by_key(|news| news.event);
        let number = queue.len().min(MOST_EVENTS);
        queue.drain(..number).collect()
    }

    pub async fn flush(&self, patience: Duration) {
        let mut is_busy = self.is_busy.subscribe();
        if tokio::time::timeout(patience, is_busy.wait_for(|is_busy| !is_busy)).await.is_err() {
            tracing::warn!("the webhook of --notify has not taken the last message");
        }
    }
}

/// Builds a post. Slack reads `text`, where `&`, `<` and `>` could make a link or a mention. Programs read `events`.
fn message(news: &[News]) -> Value {
    let line = |news: &News| {
        let about = news.about.as_ref().map_or_else(|| "brokerkeeper".to_owned(), ToString::to_string);
        format!("{about}: {:.LONGEST_LINE$}", printable(&news.text))
    };
    let more = news.len().checked_sub(MOST_LINES).filter(|more| *more > 0).map(|more| format!("And {more} more."));
    let text = news.iter().take(MOST_LINES).map(line).chain(more).collect::<Vec<_>>().join("\n");
    json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false, "events": news})
}
