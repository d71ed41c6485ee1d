#!/usr/bin/env python3
"""Stands in for EMQX where its clustering matters to us.

As EMQX does, a node with no data boots alone with its listener and API up, and joins the oldest node a while later,
dropping what it had. Members share users and retained messages, and remember a stopped member until it is removed.
One that was removed cannot start from its old data.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import socketserver
import sys
import threading
import time
import urllib.parse
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

NAME, BOOTED = os.environ["EMQX_NODE_NAME"], time.time()
DATA = Path("/opt/emqx/data/mnesia/state.json")
JOINS_AFTER = 7
state: dict[str, Any] = (
    json.loads(DATA.read_text()) if DATA.exists() else {"users": {}, "retained": {}, "nodes": {NAME: 1}}
)
lock = threading.Lock()


def ask(host: str, change: object = None) -> Any:
    """What that node knows, after the change. `None` if it does not answer."""
    with suppress(OSError), urllib.request.urlopen(f"http://{host}:4370", json.dumps(change).encode(), 2) as reply:
        return json.load(reply)
    return None


def store(table: str, key: str, value: object) -> None:
    with lock:
        state[table] = {name: held for name, held in {**state[table], key: value}.items() if held is not None}
        DATA.write_text(json.dumps(state))


def others() -> list[str]:
    return [node.split("@")[1] for node in state["nodes"] if node != NAME]


def write(table: str, key: str, value: object) -> None:
    store(table, key, value)
    for host in others():
        ask(host, [table, key, value])


def join(hosts: list[str]) -> None:
    """In one step, as in EMQX. Of two nodes that join at once, the second is told of the first."""
    older = [(peer["booted"], host) for host in hosts if (peer := ask(host)) and peer["booted"] < BOOTED]
    with lock:
        oldest = older and ask(min(older)[1], ["nodes", NAME, 1])
        if not oldest:
            return
        state.update(oldest["state"])
    write("nodes", NAME, 1)


def runs(node: str) -> bool:
    peer = node != NAME and ask(node.split("@")[1])
    return node == NAME or bool(peer and NAME in peer["state"]["nodes"])


class Http(BaseHTTPRequestHandler):
    def answer(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        path = urllib.parse.unquote(self.path.split("?")[0]).split("/")
        reply: object = None
        if path == ["", ""]:
            if body:
                store(*body)
            reply = {"booted": BOOTED, "state": state}
        elif path[-1] == "nodes":
            reply = [{"node": node, "node_status": "running" if runs(node) else "stopped"} for node in state["nodes"]]
        elif path[-1] == "force_leave":
            write("nodes", path[-2], None)
        elif self.command == "GET":
            reply = {"data": [{"user_id": user} for user in state["users"] if path[-1] == "users"]}
        elif path[-1] == "import_users":
            for user in body:
                write("users", user["user_id"], user["password"])
        else:
            write("users", path[-1], None)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_PUT = do_POST = do_DELETE = answer


def strings(data: bytes) -> list[str]:
    length = 2 + int.from_bytes(data[:2], "big")
    return [data[2:length].decode(), *strings(data[length:])] if data else []


class Mqtt(socketserver.StreamRequestHandler):
    """MQTT 3.1.1, with packets of under 128 bytes, and every message retained."""

    def handle(self) -> None:
        while head := self.rfile.read(2):
            kind, body = head[0] >> 4, self.rfile.read(head[1])
            if kind == 1:
                login = strings(body[10:])[1:]
                self.wfile.write(b"\x20\2\0" + (b"\0" if login and state["users"].get(login[0]) == login[1] else b"\5"))
            elif kind == 3:
                end = 2 + body[1]
                write("retained", body[2:end].decode(), body[end + 2 :].decode())
                self.wfile.write(b"\x40\2" + body[end : end + 2])
            elif kind == 8:
                message = state["retained"].get(body[4:-1].decode(), "").encode()
                self.wfile.write(
                    b"\x90\3" + body[:2] + b"\0" + bytes([0x31, len(body) - 3 + len(message)]) + body[2:-1] + message
                )


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    DATA.parent.mkdir(exist_ok=True)
    if any(peer and NAME not in peer["state"]["nodes"] for peer in map(ask, others())):
        sys.exit("its cluster has removed this node")
    join(others())
    socketserver.TCPServer.allow_reuse_address = True
    servers = [ThreadingHTTPServer(("", port), Http) for port in (4370, 18083)]
    for server in [*servers, socketserver.ThreadingTCPServer(("", 1883), Mqtt)]:
        threading.Thread(target=server.serve_forever).start()
    while True:
        time.sleep(JOINS_AFTER)
        if not others() and (name := os.environ.get("EMQX_CLUSTER__DNS__NAME")):
            with suppress(OSError):
                join(socket.gethostbyname_ex(name)[2])


if sys.argv[1] == "foreground":
    main()
