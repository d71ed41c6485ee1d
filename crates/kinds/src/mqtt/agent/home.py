"""The directory that holds what one instance or pod was launched with."""

from __future__ import annotations

import base64
import json
import os
import sys
import time
import urllib.request
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

HOME = Path(sys.argv[1])
CONFIG = HOME / "config"
BRIDGES_HELD = HOME / "bridges-held"
LAUNCH = json.loads((HOME / "launch.json").read_text())
HOST = os.environ.get("SCRATCH_ADDRESS", "127.0.0.1")
PATIENCE = float(os.environ.get("SCRATCH_PATIENCE", "180"))
# A broker that is only busy must not be restarted.
LONGEST_SILENCE = PATIENCE * 2 / 3
PERIOD = PATIENCE / 36


class Failure(Exception):
    pass  # Its text is shown to people, so it holds no secret.


@cache
def load(name: str) -> Any:
    return json.loads((HOME / f"{name}.json").read_text())


def fetch_nearby(method: str, url: str, headers: dict[str, str], data: bytes | None = None) -> bytes:
    """Past any proxy that the environment names."""
    request = urllib.request.Request(url, data, headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=10) as reply:
        return bytes(reply.read())


def api_login() -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"brokerkeeper:{load('secrets')['api']}".encode()).decode()}


def eventually(what: str, attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return attempt()
        except OSError as error:
            if time.monotonic() > deadline:
                raise Failure(f"{what}: {error}") from None
            time.sleep(0.2)
