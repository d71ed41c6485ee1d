"""Serves the engine's metrics to Prometheus, without opening the engine's own API."""

from __future__ import annotations

import os
import re
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from client import SUBSCRIBE, Client, prefixed
from home import HOST, api_login, fetch_nearby, load

PATHS = {"emqx": "api/v5/prometheus/stats", "nanomq": "api/v4/prometheus"}
PINGREQ, PUBLISH = 0xC0, 3
NOBODY = 65534


def of_mosquitto(port: int) -> bytes:
    """It has them only as retained messages, which all come before the answer to a ping."""
    lines = []
    with closing(Client(port, "tcp")) as client:
        if not client.log_in(["$metrics", load("secrets")["api"]]):
            raise OSError("the login is refused")
        client.ask(SUBSCRIBE, b"\0\1" + prefixed("$SYS/broker/#") + b"\0")
        kind, body = client.ask(PINGREQ, b"")
        while kind >> 4 == PUBLISH:
            end = 2 + int.from_bytes(body[:2], "big")
            if number := re.fullmatch(rb"(-?[\d.]+)( seconds)?", body[end:]):
                lines.append(
                    (b"mosquitto_" + re.sub(rb"\W", b"_", body[2:end].removeprefix(b"$SYS/broker/")), number[1])
                )
            kind, body = client.receive()
    return b"".join(b"%s %s\n" % line for line in dict(lines).items())


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        engine, port = load("bundle")["engine"], load("bundle")["metrics"]["source"]
        if self.path.split("?")[0] != "/metrics":
            return self.send_error(404)
        try:
            page = (
                fetch_nearby("GET", f"http://{HOST}:{port}/{PATHS[engine]}", api_login())
                if engine in PATHS
                else of_mosquitto(port)
            )
        except OSError:
            return self.send_error(503)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(page)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass


def serve_metrics() -> None:
    # These read files, which later it may not.
    load("secrets")
    HOST.encode("idna")
    server = ThreadingHTTPServer((os.environ.get("SCRATCH_ADDRESS", ""), load("bundle")["metrics"]["port"]), Handler)
    if os.getuid() == 0:
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    server.serve_forever()
