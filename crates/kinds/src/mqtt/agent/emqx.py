"""Calls to the API of the EMQX node beside us."""

from __future__ import annotations

import base64
import itertools
import json
import urllib.parse
import urllib.request
from typing import Any

from home import HOST, load

USERS = "authentication/password_based%3Abuilt_in_database/users"


def call(method: str, path: str, body: object = None) -> Any:
    token = base64.b64encode(f"brokerkeeper:{load('secrets')['api']}".encode()).decode()
    headers = {"Authorization": f"Basic {token}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://{HOST}:18083/api/v5/{path}", data, headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=10) as reply:
        return json.loads(reply.read() or "null")


def nodes() -> dict[str, bool]:
    """Whether each member of its cluster runs."""
    return {node["node"]: node["node_status"] == "running" for node in call("GET", "nodes")}


def align_users(declared: dict[str, str]) -> None:
    """A bootstrap file would not do: it removes nobody, and a node that restarts would bring removed users back."""
    nodes()
    if load("bundle")["allowAnonymous"]:
        return
    stored: set[str] = set()
    for page in itertools.count(1):
        users = call("GET", f"{USERS}?limit=100&page={page}")["data"]
        stored.update(user["user_id"] for user in users)
        if len(users) < 100:
            break
    for user in sorted(stored | set(declared)):
        path = f"{USERS}/{urllib.parse.quote(user, safe='')}"
        if user not in declared:
            call("DELETE", path)
        elif user in stored:
            call("PUT", path, {"password": declared[user], "is_superuser": False})
        else:
            call("POST", USERS, {"user_id": user, "password": declared[user], "is_superuser": False})


def check_plugins(names: list[str]) -> None:
    for name in names:
        states = call("GET", f"plugins/{name}").get("running_status", [])
        if not any(state["status"] == "running" for state in states):
            raise OSError(f"{name} does not run")
