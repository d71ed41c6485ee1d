//! `--notify`.

use std::sync::{Arc, Mutex};

use crate::harness::*;

const TOKEN: &str = "T000-secret-path";

struct Webhook {
    flag: String,
    posts: Arc<Mutex<Vec<Value>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Webhook {
    /// With no status, it never answers.
    fn answering(status: Option<u16>) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (flag, posts) = (
            format!("--notify http://{}/{TOKEN}", listener.local_addr().unwrap()),
            Arc::<Mutex<Vec<Value>>>::default(),
        );
        let seen = posts.clone();
        let take = async move |axum::Json(body): axum::Json<Value>| {
            seen.lock().unwrap().push(body);
            match status {
                Some(status) => axum::http::StatusCode::from_u16(status).unwrap(),
                None => std::future::pending().await,
            }
        };
        runtime.spawn(
            axum::serve(listener, axum::Router::new().route(&format!("/{TOKEN}"), axum::routing::post(take)))
                .into_future(),
        );
        Self { flag, posts, _runtime: runtime }
    }

    /// Each as `NAME EVENT`, sorted.
    fn events(&self) -> Vec<String> {
        let posts = self.posts.lock().unwrap();
        let events = posts.iter().flat_map(|post| post["events"].as_array().unwrap());
        let mut events: Vec<_> = events
            .map(|news| format!("{} {}", news["name"].as_str().unwrap_or("run"), news["event"].as_str().unwrap()))
            .collect();
        events.sort();
        events
    }
}

#[test]
fn a_sync_tells_of_what_failed_and_what_finished_and_no_text_is_markup() {
    let (aws, webhook) = (Aws::having(&["a", "b", "c"].map(cluster)), Webhook::answering(Some(200)));
    aws.inject(Fault::new(UPGRADE, Effect::FailOperation { message: "<!channel> & more".into() }).on("a"));
    let edited = [upgraded(&["a", "b"].map(cluster)), vec![cluster("c")]].concat();
    aws.run(&format!("sync {}", webhook.flag), &edited[..]).exits(1);
    assert_eq!(webhook.events(), ["a failed", "b finished"]);
    let texts: String = webhook.posts.lock().unwrap().iter().map(|post| post["text"].as_str().unwrap()).collect();
    assert!(texts.contains("Cluster a: failed: ") && texts.contains("&lt;!channel&gt; &amp; more"), "{texts}");
}

#[test]
fn a_daemon_tells_once_of_what_needs_approval_and_of_what_hangs() {
    let fleet = [cluster("a").asking("required"), cluster("b")];
    let (aws, webhook) = (Aws::having(&fleet), Webhook::answering(Some(200)));
    aws.slow_down();
    let _daemon = aws.daemon(&webhook.flag, &upgraded(&fleet)[..]);
    aws.wait_for_call(UPGRADE);
    aws.wait_for_polls();
    aws.advance(3000);
    wait_until("the hang", || webhook.events().len() >= 2);
    aws.speed_up();
    wait_until("the end", || webhook.events().len() >= 3);
    assert_eq!(webhook.events(), ["a needs-approval", "b finished", "b hangs"]);
}

#[test]
fn a_webhook_that_fails_or_hangs_stops_nothing_and_its_url_is_never_shown() {
    for webhook in [Webhook::answering(Some(500)), Webhook::answering(None)] {
        let sync = Aws::new().run(&format!("sync --log-level debug {}", webhook.flag), &orders());
        sync.succeeds().says("the webhook of --notify").never_says(TOKEN);
        assert!(webhook.events().contains(&"orders finished".to_owned()));
    }
    let aws = Aws::new();
    aws.run(&format!("sync --notify hooks.invalid/{TOKEN}"), &orders()).exits(2).never_says(TOKEN);
    assert_eq!(aws.writes(), [""; 0]);
}
