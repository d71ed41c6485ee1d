"""The files of a revision, and the secrets in them."""

from __future__ import annotations

import base64
import hashlib
import json
import re
import secrets
import sys
from typing import Any

import bridges
from home import BRIDGES_HELD, CONFIG, HOME, MOUNTED_CONFIG, Failure, load


def mosquitto_hash(password: str, rounds: int = 101) -> str:
    salt = secrets.token_bytes(12)
    hashed = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds)
    return f"$7${rounds}${base64.b64encode(salt).decode()}${base64.b64encode(hashed).decode()}"


def encode(field: str, value: str, encoding: str) -> str:
    if encoding == "json":
        return json.dumps(value, ensure_ascii=False)
    if encoding == "quoted":
        if '"' in value or "\\" in value:
            raise Failure(f"the password of {field} has a double quote or a backslash, which this engine cannot read")
        return f'"{value}"'
    return mosquitto_hash(value) if encoding == "mosquitto-hash" else value


def with_mounted_paths(texts: dict[str, str]) -> dict[str, str]:
    """A name that starts with a dot is never that of a user's file."""
    return {
        name: text.replace("/etc/brokerkeeper", MOUNTED_CONFIG) if name.startswith(".") else text
        for name, text in texts.items()
    }


def texts_of_revision() -> dict[str, str]:
    def fill(piece: Any) -> str:
        if isinstance(piece, str):
            return piece
        field = piece.get("secret") or piece["random"]
        return encode(field, load("secrets")[field], piece.get("encoding", "raw"))

    return with_mounted_paths({name: "".join(map(fill, pieces)) for name, pieces in load("bundle")["files"].items()})


def render(role: str = "member") -> None:
    """In a trial, it leaves a note if there are bridges to be started later."""
    texts = texts_of_revision()
    for directory in ("plugins", ".access"):
        (CONFIG / directory).mkdir(parents=True, exist_ok=True)
    holds_bridges = role == "trial" and bridges.hold(load("bundle")["engine"], texts)
    for name, text in texts.items():
        (CONFIG / name).write_bytes(text.encode())
    if holds_bridges:
        BRIDGES_HELD.touch()
    else:
        BRIDGES_HELD.unlink(missing_ok=True)


def hidden(text: str, more: dict[str, str]) -> str:
    """Hides the revision's secrets, and those of `more`."""
    values = {**(load("secrets") if (HOME / "secrets.json").exists() else {}), **more}
    lines = {line for value in values.values() for line in value.splitlines() if line.strip()}
    # An engine quotes one word of a setting, and that may be the password.
    config = " ".join(value for field, value in values.items() if field.startswith("spec.extraConfigFrom"))
    lines.update(re.findall(r'[^\s"=,{}\[\]]{4,}', config))
    for line in sorted(lines | {json.dumps(line)[1:-1] for line in lines}, key=len, reverse=True):
        text = text.replace(line, "(hidden)")
    return text


def redact() -> None:
    credentials = load("credentials")["values"] if (HOME / "credentials.json").exists() else {}
    sys.stdout.buffer.write(hidden(sys.stdin.buffer.read().decode(errors="replace"), credentials).encode())
