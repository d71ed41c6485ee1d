//! Stops a run early on Ctrl-C, SIGTERM or `--timeout`.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use brokerkeeper_engine::permit::Permit;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;

/// The extra time after the timeout for replies to writes in flight, and for printing the results.
const GRACE: Duration = Duration::from_secs(3);

/// Ends the process soon after the timeout, even if it is stuck in its input, the SDK's set-up, a reply or its output.
pub fn exit_after(timeout: Duration) {
    std::thread::spawn(move || {
        std::thread::sleep(timeout + GRACE);
        super::say(
            "Timed out. AWS may have got a write that it has not answered. Run the same command again to go on.",
        );
        super::streams::flush();
        std::process::exit(super::Exit::NotConverged as i32);
    });
}

pub struct Stop {
    receiver: watch::Receiver<bool>,
    reason: Arc<OnceLock<&'static str>>,
    watcher: JoinHandle<()>,
}

impl Stop {
    /// Starts watching. The first signal lets a write in flight finish, and a second ends the process at once.
    pub fn on_signal_or_after(timeout: Option<Duration>) -> io::Result<Self> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let ((sender, receiver), reason) = (watch::channel(false), Arc::new(OnceLock::new()));
        let shared_reason = reason.clone();
        let watcher = tokio::spawn(async move {
            let why = tokio::select! {
                _ = interrupt.recv() => "Interrupted",
                _ = terminate.recv() => "Terminated",
                () = tokio::time::sleep(timeout.unwrap_or(Duration::MAX)) => "Timed out",
            };
            shared_reason.get_or_init(|| why);
            sender.send_replace(true);
            tracing::debug!("stopping");
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            std::process::exit(super::Exit::NotConverged as i32);
        });
        Ok(Self { receiver, reason, watcher })
    }

    pub fn permit(&self) -> Permit {
        Permit::until(self.receiver.clone())
    }

    pub fn reason(&self) -> Option<&'static str> {
        self.reason.get().copied()
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        self.watcher.abort();
    }
}
