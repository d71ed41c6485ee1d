"""Calls to the API of the EMQX node beside us."""

from __future__ import annotations

import itertools
import json
import socket
import urllib.error
import urllib.parse
from typing import Any

from home import HOST, api_login, fetch_nearby

PAGE = 10_000


def call(method: str, path: str, body: object = None) -> Any:
    headers, data = (
        {**api_login(), "Content-Type": "application/json"},
        None if body is None else json.dumps(body).encode(),
    )
    return json.loads(fetch_nearby(method, f"http://{HOST}:18083/api/v5/{path}", headers, data) or "null")


def call_if_there(method: str, path: str, body: object = None) -> Any:
    """Another pod, or the client itself, may have removed the thing first."""
    try:
        return call(method, path, body)
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise
    return None


def listed(path: str, **filters: object) -> list[Any]:
    found = []
    for page in itertools.count(1):
        query = urllib.parse.urlencode({**filters, "limit": PAGE, "page": page}, doseq=True)
        found += call("GET", f"{path}?{query}")["data"]
        if len(found) < page * PAGE:
            break
    return found


def quoted(name: str) -> str:
    return urllib.parse.quote(name, safe="")


def nodes() -> dict[str, bool]:
    """Whether each member of its cluster runs."""
    return {node["node"]: node["node_status"] == "running" for node in call("GET", "nodes")}


def own_node() -> str:
    return max(nodes(), key=lambda node: f"@{socket.gethostname().split('.')[0]}." in node)
