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
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")

HOME = Path(sys.argv[1])
CONFIG = HOME / "config"
BRIDGES_HELD = HOME / "bridges-held"
LAUNCH = json.loads((HOME / "launch.json").read_text())
HOST = os.environ.get("SCRATCH_ADDRESS", "127.0.0.1")
# The simulator runs the broker in no container, so there it sees the agent's own paths.
MOUNTED_CONFIG = str(CONFIG.absolute()) if "SCRATCH_ADDRESS" in os.environ else "/etc/brokerkeeper"
PATIENCE = float(os.environ.get("SCRATCH_PATIENCE", "180"))
# A broker that is only busy must not be restarted.
LONGEST_SILENCE = PATIENCE * 2 / 3
PERIOD = PATIENCE / 36


class Failure(Exception):
    pass  # Its text is shown to people, so it holds no secret.


@cache
def load(name: str) -> Any:
    return json.loads((HOME / f"{name}.json").read_text())


def write(path: Path, text: str) -> None:
    """A reader sees the old text or the new one. The broker owns its directory, so no link in it is followed."""
    partial = HOME / f"partial-{os.getpid()}"
    with partial.open("wb") as file:
        file.write(text.encode())
        os.fsync(file.fileno())
    directory = os.open(path.parent, os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        partial.chmod(0o640)
        if os.getuid() == 0:
            os.chown(partial, os.stat(directory).st_uid, os.stat(directory).st_gid)
        os.replace(partial, path.name, dst_dir_fd=directory)
    finally:
        os.close(directory)


def open_of_broker(path: Path, flags: int = os.O_RDONLY) -> BinaryIO:
    """Opens a file that the broker could have made a link, or a pipe that blocks."""
    return open(os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK), "wb" if flags == os.O_WRONLY else "rb")


def fetch_nearby(method: str, url: str, headers: dict[str, str], data: bytes | None = None) -> bytes:
    """Past any proxy that the environment names."""
    request = urllib.request.Request(url, data, headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
        return bytes(reply.read())


def api_login() -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"brokerkeeper:{load('secrets')['api']}".encode()).decode()}


def eventually(what: str, attempt: Callable[[], T], seconds: float = PATIENCE) -> T:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except OSError as error:
            if time.monotonic() > deadline:
                raise Failure(f"{what}: {error}") from None
            time.sleep(0.05 if seconds < PATIENCE else 0.2)
