"""The directory that holds what one instance or pod was launched with."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

HOME = Path(sys.argv[1])
CONFIG = HOME / "config"
LAUNCH = json.loads((HOME / "launch.json").read_text())
HOST = os.environ.get("SCRATCH_ADDRESS", "127.0.0.1")
PATIENCE = float(os.environ.get("SCRATCH_PATIENCE", "180"))
# A broker that is only busy must not be restarted.
LONGEST_SILENCE = PATIENCE * 2 / 3
PERIOD = PATIENCE / 36


class Failure(Exception):
    """Its text is shown to people, so it holds no secret."""


def load(name: str) -> Any:
    return json.loads((HOME / f"{name}.json").read_text())


def eventually(what: str, attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return attempt()
        except OSError as error:
            if time.monotonic() > deadline:
                raise Failure(f"{what}: {error}") from None
            time.sleep(0.2)
