"""Brings the running broker to the credentials that the controller has stored.

1. Fetch the values that have changed. One that cannot be read keeps its old value.
2. Try the new credentials apart from the broker. If they fail, go on with each part by itself, so that a bad
   certificate does not keep a user from being removed.
3. Note the switch, install the files, have the broker reload, and check it. If that fails, switch back.
4. Disconnect the clients that have lost their access.
5. Report the update's id, and the fields that failed.

An agent that dies finishes the noted switch at its next start, and evicts from where the last eviction ended.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType

import check
import container
import dates
import emqx
import mosquitto
import nanomq
import sessions
import stores
import x509
from credentials import ACL, FILES, SOURCES, USERS, Credentials, Update, installed, read_update, saved
from files import encode
from home import CONFIG, HOME, LAUNCH, PATIENCE, Failure, eventually, load, write

# Each read on EC2 is a call to AWS, and in a pod only a look at a file.
POLL = min(10.0, PATIENCE / 3) if LAUNCH.get("credentialsIn") else 0.5
FIRST_RETRY, LONGEST_RETRY = 10, 3600
UNDOING = HOME / "undoing"

Failures = dict[str, str]


def engine() -> ModuleType:
    return {"mosquitto": mosquitto, "nanomq": nanomq, "emqx": emqx}[load("bundle")["engine"]]


def fetch(pins: dict[str, object], known: Credentials | None) -> tuple[Credentials, Failures]:
    """A field that cannot be read is left as `known` has it."""
    fetched, failures = Credentials({ACL: pins[ACL]}, {}), {}
    for field, pin in pins.items():
        try:
            if known and known.pins.get(field) == pin and field != ACL:
                fetched.values[field] = known.values[field]
            elif isinstance(pin, dict) and field != ACL:
                value = stores.fetch(field, pin)
                if engine() is nanomq and field.startswith(USERS):
                    encode(field, value, "quoted")
                fetched.values[field] = value
            fetched.pins[field] = pin
        except Failure as failure:
            failures[field] = str(failure)
    return fetched.taking(set(failures), known) if known else fetched, failures


def install(credentials: Credentials) -> None:
    for name, text in engine().files(credentials).items():
        write(CONFIG / name, text)


def switch(old: Credentials, new: Credentials, is_undo: bool = False) -> None:
    if engine() is mosquitto and not is_undo and not (HOME / "replaced.json").exists():
        mosquitto.before_install(old, new)
    # With this order, the two files name the switch that is under way, or a switch that changes nothing.
    if is_undo:
        UNDOING.touch()
    old.save("replaced")
    new.save("credentials")
    try:
        install(new)
        engine().reload(old, new)
        expected = check.after_change(old, new)
        for port in map(int, load("bundle")["listeners"]):
            eventually(f"port {port}", partial(check.check_listener, port, expected), container.SHORT_WAIT)
    except (Failure, OSError):
        if not is_undo:
            with suppress(Failure, OSError):
                switch(new, old, is_undo=True)
        raise
    (HOME / "replaced.json").unlink()
    UNDOING.unlink(missing_ok=True)


def finish_switch() -> None:
    if old := saved("replaced"):
        switch(old, installed(), UNDOING.exists())


def check_files(old: Credentials, new: Credentials) -> None:
    before = old.under(FILES)
    changed = {name: text for name, text in new.under(FILES).items() if before.get(name) != text}
    dates.check(changed)
    for name in set(load("bundle")["revocationLists"]).intersection(changed):
        check_list(name, x509.lists(before[name]), x509.lists(changed[name]))


def check_list(name: str, old: list[x509.RevocationList], new: list[x509.RevocationList]) -> None:
    if not new:
        raise Failure(f"{name} is not a revocation list in PEM")
    if any((a.issuer, a.dates[0]) == (b.issuer, b.dates[0]) and a.serials != b.serials for a in new for b in new):
        raise Failure(f"{name} has two lists of one authority and time, and the broker may use either; keep one")
    # OpenSSL uses the latest list of each authority.
    before, after = ({one.issuer: one for one in sorted(lists, key=lambda one: one.dates)} for lists in (old, new))
    for issuer, was in before.items():
        if issuer not in after:
            raise Failure(f"{name} lacks the list of an authority, whose devices could then not connect")
        if after[issuer].dates[0] <= was.dates[0] and not set(was.serials).issubset(after[issuer].serials):
            raise Failure(f"{name} is older than the list in force, and would let revoked devices in; issue a new one")


def apply(fields: set[str], wanted: Credentials) -> str | None:
    """Gives the reason if the broker does not take these fields."""
    try:
        finish_switch()
        old = installed()
        new = old.taking(fields, wanted)
        if old.differences(new):
            check_files(old, new)
            _ = new.passwords
            engine().try_out(old, new)
            switch(old, new)
    except (Failure, OSError) as failure:
        return str(failure)
    return None


def apply_parts(wanted: Credentials, failures: Failures) -> None:
    """Tries the largest parts first, since a login may be moving from one field to another."""
    attempt = cache(lambda fields: apply(set(fields), wanted))
    changed = frozenset(installed().differences(wanted))
    files, sources = (frozenset(field for field in changed if field.startswith(start)) for start in (FILES, SOURCES))
    removed = sources.difference(wanted.pins)

    def take(fields: frozenset[str]) -> None:
        if fields and (reason := attempt(fields)):
            failures.update(dict.fromkeys(sorted(fields), reason))

    def held() -> frozenset[str]:
        """A source that fails may be the new place of the logins of one that goes."""
        return removed if any(field.startswith(SOURCES) for field in failures) else frozenset()

    if attempt(changed - held()):
        if attempt(changed - files - held()):
            for field in sorted(sources - removed):
                take(frozenset([field]))
            take(changed - files - sources)
            take(removed - held())
        for names in load("bundle")["fileGroups"]:
            take(files.intersection(FILES + name for name in names))
        if not failures and (reason := apply(set(), wanted)):
            failures[ACL] = reason
    failures.update({field: f"the logins of {field} stay until every other source works" for field in sorted(held())})


def catch_up(update: Update) -> bool:
    """Applies what it can of the update, and reports. True if that was all of it."""
    wanted, failures = fetch(update.pins, installed())
    apply_parts(wanted, failures)
    now = installed()
    for user in now.under(USERS).keys() & now.listed.keys():
        failures.setdefault(USERS + user, f"usersFrom has {user} too, and that line is ignored; remove one of the two")
    try:
        if (settled := saved("settled")) and settled.differences(now):
            engine().evict(settled, now)
        now.save("settled")
    except (Failure, OSError) as failure:
        failures["spec"] = f"not every client that lost its access is disconnected: {failure}"
    report(update.id, failures)
    return not failures


def report(id: str, failures: Failures) -> None:
    texts = installed().with_revision()
    reasons = "; ".join(list(dict.fromkeys(failures.values()))[:3])
    line = json.dumps({"id": id, "failed": list(failures), "reason": reasons, "dates": dates.in_words(texts)})
    if LAUNCH.get("credentialsIn"):
        with Path(os.environ.get("SCRATCH_ROOT", "") + "/dev/console").open("a") as console:
            console.write(f"\nbrokerkeeper-credentials: {line}\n")
    else:
        print(f"brokerkeeper-credentials: {line}", flush=True)


def notice_start() -> None:
    started = CONFIG / ".started"
    if started.exists():
        sessions.resumed.clear()
        if engine() is emqx:
            emqx.after_start()
        started.unlink(missing_ok=True)


def follow() -> None:
    """Runs for ever. What has failed is tried again, ever more rarely, since the cause may pass."""
    update: Update | None = None
    due, pause, read_at = 0.0, FIRST_RETRY, -POLL
    while True:
        # A broker that is down may be unable to start from half of a switch, so that is finished first.
        for task in (finish_switch, notice_start):
            with suppress(Failure, OSError):
                task()
        with suppress(Failure, OSError):
            if time.monotonic() - read_at >= POLL:
                read_at = time.monotonic()
                if newer := read_update(update.id if update else None):
                    update, due, pause = newer, 0.0, FIRST_RETRY
        if update and time.monotonic() >= due and not check.silence():
            due = float("inf") if catch_up(update) else time.monotonic() + pause
            pause = min(2 * pause, LONGEST_RETRY)
        time.sleep(0.5)
