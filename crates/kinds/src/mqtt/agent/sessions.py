"""Keeps the offline sessions of Mosquitto 2.0 queueing through a reload.

A reload logs each session in again with its password, and one that fails loses its user's own rules. That is so for a
certificate's session, one restored from disk, and one whose password has changed. So before a reload the agent resumes
these as a stand-in user, who has the same rules and a password that stays. The client's next login takes it back.
"""

from __future__ import annotations

import re
import struct
import time
from pathlib import Path
from typing import NamedTuple

import container
from client import take_over
from files import texts_of_revision
from home import CONFIG, HOME, eventually, load, open_of_broker

STAND_IN = "$away "
CLIENT_CHUNK, FOR_EVER = 6, 0xFFFFFFFF
# These are the ids that have been resumed since the broker started, so it has their stand-in's password.
resumed: set[str] = set()


class Session(NamedTuple):
    id: str
    user: str
    is_online: bool
    expiry: int
    has_stand_in: bool = False

    @property
    def needs_stand_in(self) -> bool:
        """Resuming drops the queued messages that the ACL now denies, which would make a mistyped rule final."""
        is_safe = self.has_stand_in and self.id in resumed and not (CONFIG / ".started").exists()
        return not self.is_online and not is_safe

    def resume(self) -> None:
        login = [STAND_IN + self.user, load("secrets")["api"]]
        take_over(load("bundle")["agentPort"], "tcp", login, self.id, self.expiry)
        resumed.add(self.id)


def rules_by_user(acl: str) -> dict[str, list[str]]:
    blocks = re.findall(r"(?m)^user (.*)\n((?:topic .*\n)*)", acl)
    return {user: lines.splitlines() for user, lines in blocks}


def subscribers(acl: str) -> set[str]:
    """Gives the users who have a rule of their own to subscribe."""
    by_user = rules_by_user(acl).items()
    return {user for user, lines in by_user if user[0] != "$" and any(line.startswith("topic read") for line in lines)}


def rules_of_stand_ins(acl: str, users: set[str]) -> str:
    own, patterns = rules_by_user(acl), re.findall(r"(?m)^pattern read(?:write)? (.*%u.*)", acl)
    lines = []
    for user in users:
        lines += [f"user {STAND_IN}{user}", *own.get(user, [])]
        # Mosquitto denies everything to such a name, and it would make the file invalid.
        if not re.search("[+#]", user):
            lines += [f"topic read {pattern.replace('%u', user)}" for pattern in patterns]
    return "".join(f"{line}\n" for line in lines)


def database() -> Path | None:
    settings = dict(re.findall(r"(?m)^ *(persistence\w*)[ \t]+(.*?) *$", texts_of_revision()["mosquitto.conf"]))
    data = Path((HOME / "data-directory").read_text())
    return (
        data / Path(settings.get("persistence_file", "mosquitto.db")).name
        if settings["persistence"] == "true"
        else None
    )


def listed() -> list[Session]:
    """Has the broker save its database, which is the only list of its persistent sessions."""
    path = database()
    if not path:
        return []
    before = path.exists() and path.stat().st_mtime_ns

    def check_saved() -> None:
        if path.stat().st_mtime_ns == before:
            raise OSError("it is not written")

    container.run('kill -USR1 "$broker"')
    eventually("the broker's database", check_saved, 3 * container.SHORT_WAIT)
    sessions = []
    with open_of_broker(path) as file:
        file.seek(23)
        while header := file.read(8):
            kind, length = struct.unpack(">II", header)
            if kind == CLIENT_CHUNK:
                sessions.append(session_in(file.read(length)))
            else:
                file.seek(length, 1)
    return sessions


def session_in(chunk: bytes) -> Session:
    (ends,) = struct.unpack_from("=q", chunk)
    expiry, _, id_length, port, _ = struct.unpack_from(">IHHHH", chunk, 8)
    if ends and expiry != FOR_EVER:
        expiry = max(ends - int(time.time()), 1)
    id, user = chunk[24 : 24 + id_length].decode(), chunk[24 + id_length :].decode()
    return Session(id, user.removeprefix(STAND_IN), port != 0, expiry, user.startswith(STAND_IN))
