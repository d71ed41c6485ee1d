"""Reads the sources of `usersFrom`, which have `NAME:PASSWORD` on each line. No error quotes a line."""

from __future__ import annotations

import re

from home import Failure, load

MOST_LOGINS = 100_000
# A wildcard or a slash would reach into other devices' topics, and the agent's own users start with a dollar.
NAME = re.compile(r'[^$/+#",\\][^/+#",\\]{0,127}')
BASE64 = "[A-Za-z0-9+/]"
HASH = re.compile(rf"\$(6|7\$[1-9]\d*)\${BASE64}{{16}}\${BASE64}{{86}}==")
LOOKS_HASHED = re.compile(r"\$(\d\w?|argon2\w*)\$")


def is_hashed(password: str) -> bool:
    return bool(HASH.fullmatch(password))


def fault_of(name: str, password: str) -> str | None:
    if not name or not password:
        return "is not NAME:PASSWORD"
    if not (name + password).isprintable():
        return "has a control character"
    if not NAME.fullmatch(name):
        return 'has a name of more than 128 characters, or with one of / + # " , \\ or a leading $'
    if len(password) > 1024:
        return "has a password of more than 1024 characters"
    if LOOKS_HASHED.match(password) and not (is_hashed(password) and load("bundle")["engine"] == "mosquitto"):
        return "has a hash that this engine is not given; only Mosquitto takes one, as mosquitto_passwd 2.0 writes it"
    return None


def read(sources: dict[str, str]) -> dict[str, str]:
    """Gives each user's password. A login may stand twice, as while it moves between sources, but not with two."""
    logins: dict[str, str] = {}
    for field, text in sources.items():
        for number, line in enumerate(text.split("\n"), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            name, _, password = (part.strip() for part in line.partition(":"))
            fault = fault_of(name, password)
            if not fault and logins.setdefault(name, password) != password:
                fault = "has a user that an earlier line gives another password"
            if not fault and len(logins) > MOST_LOGINS:
                fault = f"is past the limit of {MOST_LOGINS} logins in all sources"
            if fault:
                raise Failure(f"line {number} of {field} {fault}")
    return logins
