//! Ports for programs that cannot be told to choose their own.

use std::net::TcpListener;
use std::sync::atomic::{AtomicU32, Ordering};

/// Below the range that Linux hands out, where another test could get the port before the program has bound it.
const FIRST: u32 = 20_000;
const COUNT: u32 = 10_000;

/// No other test of this process gets it. Another process begins elsewhere.
pub fn spare_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    (0..COUNT)
        .map(|_| (FIRST + (std::process::id() % COUNT * 997 + TRIED.fetch_add(1, Ordering::Relaxed)) % COUNT) as u16)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("no port is free")
}
