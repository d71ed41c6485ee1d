"""Calls to the API of the EMQX node beside us."""

from __future__ import annotations

import itertools
import json
import urllib.error
import urllib.parse
from typing import Any

from home import CONFIG, HOST, api_login, fetch_nearby, load

USERS = "authentication/password_based%3Abuilt_in_database/users"


def call(method: str, path: str, body: object = None) -> Any:
    headers, data = (
        {**api_login(), "Content-Type": "application/json"},
        None if body is None else json.dumps(body).encode(),
    )
    return json.loads(fetch_nearby(method, f"http://{HOST}:18083/api/v5/{path}", headers, data) or "null")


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


def align_dashboard_password(password: str) -> None:
    """The broker's own container resets it when it finds this file."""
    request = CONFIG / ".reset-password"
    if request.exists():
        raise OSError("it is still being reset")
    try:
        call("POST", "login", {"username": "admin", "password": password})
    except urllib.error.HTTPError as error:
        if error.code == 401:
            request.touch()
        raise


def check_plugins(names: list[str]) -> None:
    for name in names:
        states = call("GET", f"plugins/{name}").get("running_status", [])
        if not any(state["status"] == "running" for state in states):
            raise OSError(f"{name} does not run")
