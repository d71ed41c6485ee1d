//! Writes stdout and stderr. Stderr has its own thread, so that a reader which has stopped never holds up the work.

use std::io::{self, Write};
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::Duration;

use brokerkeeper_core::lock::lock;
use brokerkeeper_core::text::{printable, printable_json};
use serde::Serialize;

use crate::failure::Failure;

/// Once this much is queued, further lines are dropped and counted.
const MOST_QUEUED_BYTES: usize = 2 << 20;
/// [`flush`] waits this long for a reader that takes nothing.
const PATIENCE: Duration = Duration::from_secs(1);
/// A pipe accepts this many bytes in one atomic write.
const CHUNK: usize = 4096;

struct Queue {
    bytes: Vec<u8>,
    dropped_lines: usize,
    /// Counts the bytes in `bytes`, and those that the thread is writing.
    unwritten: usize,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { bytes: Vec::new(), dropped_lines: 0, unwritten: 0 });
static CHANGED: Condvar = Condvar::new();

/// Prints results to stdout. They come when the work is done, so a failure here stops no change half way.
pub fn print(text: &str) -> Result<(), Failure> {
    flush();
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
    written.map_err(|error| Failure::Unwritten(format!("Cannot write the output: {error}.")))
}

pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print(&printable_json(&serde_json::to_string_pretty(value).unwrap_or_default()))?;
    print("\n")
}

/// Prints lines for people to stderr.
pub fn say(text: &str) {
    text.lines().for_each(|line| enqueue(&format!("{}\n", printable(line))));
}

/// The logger's writer. It relies on the logger to write each line in one call.
pub struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        enqueue(&printable_json(&String::from_utf8_lossy(line)));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits until everything queued for stderr is written, or its reader has stopped taking it.
pub fn flush() {
    let mut queue = lock(&QUEUE);
    while let left @ 1.. = queue.unwritten {
        let waited = CHANGED.wait_timeout_while(queue, PATIENCE, |queue| queue.unwritten >= left);
        let (later, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
        if timeout.timed_out() {
            return;
        }
        queue = later;
    }
}

fn enqueue(line: &str) {
    static WRITER: Once = Once::new();
    WRITER.call_once(|| drop(std::thread::spawn(write_for_ever)));
    let mut queue = lock(&QUEUE);
    if queue.unwritten > MOST_QUEUED_BYTES {
        queue.dropped_lines += 1;
        return;
    }
    queue.bytes.extend(line.as_bytes());
    queue.unwritten += line.len();
    CHANGED.notify_all();
}

fn write_for_ever() {
    loop {
        let waited = CHANGED.wait_while(lock(&QUEUE), |queue| queue.bytes.is_empty());
        let bytes = std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).bytes);
        for chunk in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(CHUNK)) {
            let _ = io::stderr().write_all(chunk);
            lock(&QUEUE).unwritten -= chunk.len();
            CHANGED.notify_all();
        }
        let dropped_lines = std::mem::take(&mut lock(&QUEUE).dropped_lines);
        if dropped_lines > 0 {
            tracing::warn!(dropped_lines, "stderr was not being read");
        }
    }
}
