"""Runs commands in the broker's container, through the loop in `start.sh`."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from client import probe
from files import hidden, texts_of_revision
from home import CONFIG, HOME, HOST, MOUNTED_CONFIG, PATIENCE, Failure, eventually, load, open_of_broker, write

TRIAL = CONFIG / ".trial"
SHORT_WAIT = max(PATIENCE / 9, 8)


def wait_for(path: Path, seconds: float) -> None:
    eventually("the broker's container does not answer", path.lstat, seconds)


def read(path: Path) -> str:
    with open_of_broker(path) as file:
        return file.read().decode(errors="replace")


def run(command: str) -> str:
    """`command` is one line of `sh`, in which `$broker` is the broker's process and `$@` its command."""

    def send() -> None:
        with open_of_broker(CONFIG / ".requests", os.O_WRONLY) as pipe:
            (CONFIG / ".done").unlink(missing_ok=True)
            pipe.write(command.encode() + b"\n")

    eventually("the broker's container takes no request", send, SHORT_WAIT)
    wait_for(CONFIG / ".done", 3 * SHORT_WAIT)
    return read(CONFIG / ".reply")


def stage(texts: dict[str, str]) -> None:
    """Puts the revision's files, and `texts` over them, in the trial's directory."""
    staged = HOME / "staged"
    for directory in (staged, TRIAL):
        shutil.rmtree(directory, ignore_errors=True)
    for directory in (staged, staged / ".access"):
        directory.mkdir()
        if os.getuid() == 0:
            os.chown(directory, CONFIG.stat().st_uid, CONFIG.stat().st_gid)
    for name, text in {**texts_of_revision(), **texts}.items():
        if name.startswith("."):
            for path in (MOUNTED_CONFIG, "/etc/brokerkeeper"):
                text = text.replace(f"{path}/", "./")
            text = text.replace("127.0.0.1", HOST)
        write(staged / name, text)
    staged.rename(TRIAL)


@contextmanager
def trial(command: str, texts: dict[str, str], values: dict[str, str]) -> Iterator[None]:
    """Runs a second broker on spare ports, with no data, clients or bridges. It ends any that a dead agent has left."""
    end = 'kill -KILL "$trial"; wait "$trial"; trial='
    run(end)
    stage(texts)
    try:
        run(f"(cd .trial && exec {command} >log 2>&1) & trial=$!")

        def has_started() -> None:
            try:
                for port in load("bundle")["trialPorts"].values():
                    probe(port)
            except OSError:
                if "runs" not in run('jobs >/dev/null; kill -0 "$trial" && echo runs'):
                    said = hidden(read(TRIAL / "log"), values).splitlines()
                    errors = [line for line in said if "error" in line.lower()] or said[-3:]
                    raise Failure(f"a trial broker does not start with it: {' '.join(errors):.500}") from None
                raise

        eventually("the trial broker", has_started, SHORT_WAIT)
        yield
    finally:
        with suppress(OSError, Failure):
            run(end)
        shutil.rmtree(TRIAL, ignore_errors=True)
