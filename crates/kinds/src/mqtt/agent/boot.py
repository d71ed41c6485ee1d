"""The first start of an instance or a pod: its files are written, and its broker is proved."""

from __future__ import annotations

import hashlib
import json
import os
import secrets
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import check
import dates
import emqx
import reloads
import stores
from credentials import ACL, FILES, SOURCES, USERS, Update, installed, is_reloaded, read_update, saved
from files import render
from home import CONFIG, HOME, LAUNCH, Failure, eventually, load

STARTED_FROM = HOME / "started-from"


def read_revision() -> Any:
    """A pod has it at hand. An instance has it packed, in its user data or in a secret."""
    if "revision" in LAUNCH:
        return LAUNCH["revision"]
    return stores.unpacked(LAUNCH["packed"] or stores.current_version(LAUNCH["packedIn"])["SecretString"])


def fixed_credentials(revision: Any) -> Update:
    """A revision that does not reload has its users among its secrets, and the other credentials among its files."""
    if revision["bundle"].get("reloads"):
        raise Failure("the secret with the revision's credentials is gone")
    users = {field: pin for field, pin in revision["secrets"].items() if field.startswith(USERS)}
    return Update("", {**users, ACL: {"files": {}, "denial": revision["bundle"].get("denial")}}, {})


def start_from(update: Update) -> None:
    """A TLS file that no broker has taken yet could keep this one from starting, so it comes later, by a reload."""
    old = saved("credentials")
    worked = {field: pin for field, pin in update.earlier.items() if pin}
    earlier, _ = reloads.fetch({**worked, ACL: update.pins[ACL]}, None)
    fresh = {
        field: pin for field, pin in update.pins.items() if not (field.startswith(FILES) and field in earlier.pins)
    }
    new, failures = reloads.fetch(fresh, None)
    new = new.taking({*failures, *update.pins.keys() - fresh.keys()}, earlier)
    try:
        _ = new.passwords
        is_readable = not any(field.startswith(SOURCES) for field in failures)
    except Failure:
        is_readable = False
    if not is_readable and any(field.startswith(SOURCES) for field in update.earlier):
        new = new.taking({field for field in update.earlier if field.startswith(SOURCES)}, earlier)
    for field, reason in failures.items():
        if field not in update.earlier:
            raise Failure(reason)
    _ = new.passwords
    if old:
        old.save("replaced")
    new.save("credentials")
    new.save("settled")
    reloads.install(new)
    STARTED_FROM.write_text(update.id)


def unpack(role: str = "member") -> None:
    """Writes the bundle's files, with the pinned version of each secret filled in."""
    revision = read_revision()
    values = {field: stores.fetch(field, pin) for field, pin in revision["secrets"].items()}
    values.update(LAUNCH.get("generated") or {name: secrets.token_hex(24) for name in ("api", "cookie", "dashboard")})
    (HOME / "bundle.json").write_text(json.dumps(revision["bundle"]))
    (HOME / "secrets.json").write_text(json.dumps(values))
    render(role)
    (CONFIG / ".start").write_text(Path(__file__).with_name("start.sh").read_text())
    for pipe in [".requests", *([".memory"] if is_reloaded() and revision["bundle"]["findsHolders"] else [])]:
        with suppress(FileExistsError):
            os.mkfifo(CONFIG / pipe)
    (HOME / "credentials.json").unlink(missing_ok=True)
    start_from((is_reloaded() and read_update()) or fixed_credentials(revision))
    for plugin in revision["bundle"]["plugins"]:
        with urllib.request.urlopen(plugin["url"], timeout=60) as reply:
            package = reply.read()
        if hashlib.sha256(package).hexdigest() != plugin["sha256"]:
            raise Failure(f"the plugin {plugin['name']} does not have the declared sha256")
        (CONFIG / "plugins" / f"{plugin['name']}.tar.gz").write_bytes(package)


def check_dates() -> None:
    """A repair goes on with what has expired."""
    if not LAUNCH.get("isRepair"):
        dates.check(installed().with_revision())


def print_dates() -> None:
    print(dates.in_words(installed().with_revision()))


def take_correction() -> None:
    """A pod that its credentials keep from starting or passing its check has to take better ones."""
    if LAUNCH.get("mountsCredentials") and (update := read_update(STARTED_FROM.read_text())):
        start_from(update)
    if (HOME / "replaced.json").exists() and not check.silence():
        with suppress(Failure):
            reloads.switch(saved("replaced") or installed(), installed(), is_undo=True)


def align() -> None:
    if load("bundle")["engine"] == "emqx":
        eventually("EMQX's API", lambda: emqx.set_users(installed().passwords, {}))
        eventually("EMQX's revocation lists", reloads.notice_start)
    if password := load("secrets").get("spec.emqx.dashboard.passwordFrom"):
        eventually("the dashboard's password", partial(emqx.align_dashboard_password, password))


def prove(role: str = "trial") -> None:
    bundle = load("bundle")

    def corrected(attempt: Callable[[], object]) -> None:
        take_correction()
        attempt()

    def answer() -> None:
        if error := check.silence():
            raise error

    def check_listener(port: int) -> None:
        check.check_listener(port, check.at_boot(installed(), role == "trial"))

    # EMQX's listeners open before it has booted, and its API after.
    align()
    if bundle["plugins"]:
        eventually("EMQX's plugins", partial(emqx.check_plugins, [plugin["name"] for plugin in bundle["plugins"]]))
    eventually("the broker", partial(corrected, answer))
    if is_reloaded() and (update := read_update()):
        reloads.catch_up(update)
        STARTED_FROM.write_text(update.id)
    for port in map(int, bundle["listeners"]):
        eventually(f"port {port}", partial(corrected, partial(check_listener, port)))
