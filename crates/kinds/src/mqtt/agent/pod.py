"""The container beside the broker in a pod. The kubelet's probes read the files that it leaves."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import cluster
from boot import prove, take_correction, unpack
from check import silence
from credentials import is_reloaded
from home import CONFIG, HOME, LAUNCH, LONGEST_SILENCE, PERIOD, eventually, load
from metrics import serve_metrics
from reloads import follow

IS_FIRST_LAYOUT = not Path("/state").is_dir()
# It is touched at each answer of the broker. A container is ready only if that was after its own start.
READY = HOME / "checked" if IS_FIRST_LAYOUT else CONFIG / ".ready"
RESTART = CONFIG / ".restart"
# The volume outlasts a reboot of the node.
STATE = HOME if IS_FIRST_LAYOUT else Path("/state")
MISSES_WHILE_READY = 3


def prepare(role: str = "member") -> None:
    unpack(role)
    (HOME / "data-directory").write_text("/data")
    if "cluster" in LAUNCH and role == "member":
        cluster.set_aside_if_removed()


def vouch(role: str = "member") -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    READY.unlink(missing_ok=True)
    if load("bundle")["metrics"]:
        threading.Thread(target=serve_metrics, daemon=True).start()
    is_member = "cluster" in LAUNCH and role == "member"
    if "cluster" in LAUNCH and role == "trial":
        eventually("its peers", cluster.check_domain)
    # Once only. A newer pod may have changed the cluster's users since, and they must not be changed back.
    if not (STATE / "proved").exists():
        take_correction()
        if is_member:
            eventually("it has not joined", cluster.check_joined)
            cluster.end_evacuation()
        prove(role)
        (STATE / "proved").touch()
    if is_reloaded():
        threading.Thread(target=follow_or_exit, daemon=True).start()
    while True:
        wait_for_answer()
        if is_member:
            eventually("it has not joined", cluster.check_joined)
        READY.touch()
        watch(is_member)
        READY.unlink()


def follow_or_exit() -> None:
    """The kubelet starts the container again. A thread that only ended would leave the broker with old credentials."""
    try:
        follow()
    finally:
        traceback.print_exc()
        os._exit(1)


def watch(is_member: bool) -> None:
    """Returns when the broker has stopped answering."""
    misses = 0
    while misses < MISSES_WHILE_READY:
        time.sleep(PERIOD)
        error = silence()
        if isinstance(error, ConnectionRefusedError):
            return
        if error:
            misses += 1
            continue
        misses = 0
        READY.touch()
        if is_member:
            with suppress(OSError):
                cluster.remove_departed()


def wait_for_answer() -> None:
    """Each restart gets twice the time of the last, in case it is the boot that takes so long."""
    allowed, since = LONGEST_SILENCE, time.monotonic()
    while error := silence():
        if time.monotonic() - since > allowed:
            print(f"the broker does not answer, and is to be restarted: {error}", flush=True)
            RESTART.touch()
            allowed, since = allowed * 2, time.monotonic()
        time.sleep(PERIOD)
    RESTART.unlink(missing_ok=True)
