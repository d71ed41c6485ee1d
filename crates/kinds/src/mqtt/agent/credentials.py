"""The users, the ACL and the TLS files that a broker can take while it runs."""

from __future__ import annotations

import gzip
import json
import secrets
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import logins
import stores
import x509
from files import texts_of_revision, with_mounted_paths
from home import HOME, LAUNCH, load, write

USERS, SOURCES, FILES, ACL = "spec.users.", "spec.usersFrom", "spec.files.", "spec.acl"
MOUNTED = Path("/credentials")


@dataclass(frozen=True)
class Credentials:
    """`pins` says where each field's value is kept, and `values` has what was read there. The ACL is its own pin."""

    pins: dict[str, Any]
    values: dict[str, str]
    # The broker shows which credentials it has loaded by accepting a user with this name.
    canary: str = field(default_factory=lambda: f"$check-{secrets.token_hex(4)}")

    def under(self, prefix: str) -> dict[str, str]:
        return {name.removeprefix(prefix): value for name, value in self.values.items() if name.startswith(prefix)}

    @cached_property
    def listed(self) -> dict[str, str]:
        return logins.read({SOURCES + name: text for name, text in self.under(SOURCES).items()})

    @cached_property
    def passwords(self) -> dict[str, str]:
        return {**self.listed, **self.under(USERS)}

    @property
    def acl(self) -> Any:
        return self.pins[ACL]

    def files(self) -> dict[str, str]:
        """Gives all but the password file."""
        return with_mounted_paths({**self.acl["files"], **self.under(FILES)})

    def with_revision(self) -> dict[str, str]:
        return {**texts_of_revision(), **self.files()}

    def revoked(self) -> set[x509.Identity]:
        texts = self.under(FILES)
        return {one for name in load("bundle").get("revocationLists", []) for one in x509.revoked(texts.get(name, ""))}

    def differences(self, other: Credentials) -> set[str]:
        return {name for name in {*self.pins, *other.pins} if self.pins.get(name) != other.pins.get(name)}

    def taking(self, fields: set[str], other: Credentials) -> Credentials:
        def mixed(own: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in own.items() if name not in fields} | {
                name: value for name, value in theirs.items() if name in fields
            }

        return Credentials(mixed(self.pins, other.pins), mixed(self.values, other.values))

    def save(self, name: str) -> None:
        write(HOME / f"{name}.json", json.dumps(asdict(self)))


def saved(name: str) -> Credentials | None:
    path = HOME / f"{name}.json"
    return Credentials(**json.loads(path.read_text())) if path.exists() else None


def installed() -> Credentials:
    """Gives the credentials whose files are in place, or are about to be."""
    return Credentials(**json.loads((HOME / "credentials.json").read_text()))


@dataclass(frozen=True)
class Update:
    """One version of what the controller has stored."""

    id: str
    pins: dict[str, Any]
    # These are the last pins that worked, of the fields whose new ones no broker has been seen to take yet.
    earlier: dict[str, Any]

    @staticmethod
    def of(id: str, document: Any, proved: str | None) -> Update:
        return Update(id, {**document["secrets"], ACL: document["acl"]}, {} if id == proved else document["earlier"])


def read_update(known: str | None = None) -> Update | None:
    """Gives the current update, unless its id is `known` or older. An id starts with its time."""
    if secret := LAUNCH.get("credentialsIn"):
        version = stores.current_version(secret)
        if known and version["VersionId"] <= known:
            return None
        return Update.of(version["VersionId"], stores.unpacked(version["SecretString"]), LAUNCH["proved"])
    # The kubelet swaps this link when the Secrets change, so all files under it belong together.
    directory = (MOUNTED / "..data").resolve()
    index = json.loads((directory / "index.json").read_text())
    if index["id"] == known:
        return None
    packed = b"".join((directory / part).read_bytes() for part in index["parts"])
    return Update.of(index["id"], json.loads(gzip.decompress(packed)), index["proved"])


def is_reloaded() -> bool:
    return bool(LAUNCH.get("credentialsIn") or LAUNCH.get("mountsCredentials"))
