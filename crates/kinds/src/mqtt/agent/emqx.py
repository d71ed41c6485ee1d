"""Sets EMQX's users and ACL through its API, which reaches the whole cluster, and reloads one node's TLS files."""

from __future__ import annotations

import json
import shutil
import ssl
import urllib.error
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import check
import container
import rules
from client import take_over
from credentials import ACL, FILES, Credentials
from emqx_api import call, call_if_there, listed, nodes, own_node, quoted
from home import CONFIG, MOUNTED_CONFIG, Failure, eventually, load, write

AUTHENTICATOR = "authentication/password_based%3Abuilt_in_database"
BATCH = 1000
NAMES_IN_A_QUERY = 20


def files(credentials: Credentials) -> dict[str, str]:
    return credentials.files()


def try_out(old: Credentials, new: Credentials) -> None:
    """EMQX checks an ACL before it takes it. A second node is too large for a trial, so OpenSSL tries the TLS files."""
    if not any(name.startswith(FILES) for name in old.differences(new)):
        return
    container.stage(new.files())
    try:
        for port, names in load("bundle")["tlsFiles"].items():
            try_handshakes(port, names, check.after_change(old, new, container.TRIAL))
    finally:
        shutil.rmtree(container.TRIAL)


def try_handshakes(port: str, names: Any, expected: check.Expected) -> None:
    server, demands = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), load("bundle")["demands"].get(port, {})
    try:
        server.load_cert_chain(expected.directory / names["pair"][0], expected.directory / names["pair"][1], "")
    except ssl.SSLError:
        raise Failure(f"{' and '.join(names['pair'])} are not a certificate and its key") from None
    for name in names["trusted"]:
        server.load_verify_locations(expected.directory / name)
        server.verify_mode = ssl.CERT_REQUIRED
    server.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF if len(names["trusted"]) > 1 else 0
    reason = demands.get("certificate") and refusal(server, expected.tls(demands["certificate"]))
    if reason and "expired" not in reason:
        raise Failure(f"the checkCertificate could not connect to port {port}: {reason}")
    if demands.get("revoked") and not refusal(server, expected.tls(demands["revoked"])):
        raise Failure(f"port {port} would accept the revokedCertificate")


def refusal(server: ssl.SSLContext, client: ssl.SSLContext) -> str | None:
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    try:
        for end in [client.wrap_bio(back, there), server.wrap_bio(there, back, server_side=True)] * 3:
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLError as error:
        return str(error)
    return None


def set_users(wanted: dict[str, str], known: dict[str, str]) -> None:
    """A bootstrap file would not do: it removes nobody, and a node that restarts would bring removed users back."""
    nodes()
    if load("bundle")["allowAnonymous"]:
        return
    stored = {user["user_id"] for user in listed(f"{AUTHENTICATOR}/users")}
    for user in sorted(stored.difference(wanted)):
        call_if_there("DELETE", f"{AUTHENTICATOR}/users/{quoted(user)}")
    due = [
        {"user_id": user, "password": password, "is_superuser": False}
        for user, password in wanted.items()
        if user not in stored or known.get(user) != password
    ]
    for start in range(0, len(due), BATCH):
        call("POST", f"{AUTHENTICATOR}/import_users?type=plain", due[start : start + BATCH])


def set_acl(credentials: Credentials) -> None:
    text = credentials.acl["files"]["acl.conf"]
    call("PUT", "authorization/sources/file", {"type": "file", "enable": True, "rules": text})
    no_match = credentials.acl["files"][".access/acl.conf"].split()[-1]
    if (settings := call("GET", "authorization/settings"))["no_match"] != no_match:
        call("PUT", "authorization/settings", {**settings, "no_match": no_match})
    call("DELETE", "authorization/cache")
    if call("GET", "authorization/sources/file")["rules"] != text:
        raise OSError("the broker has another ACL")


def run_script(name: str) -> None:
    """The API can neither load a revocation list nor tell a client's certificate, so this runs an Erlang script."""
    bundle = load("bundle")
    examples = [demands["certificate"][0] for demands in bundle["demands"].values() if demands["certificate"]]
    paths = [[f"{MOUNTED_CONFIG}/{name}" for name in names] for names in (bundle["revocationLists"], examples)]
    arguments = f"Task = {name}, Lists = {json.dumps(paths[0])}, Examples = {json.dumps(paths[1])},\n"
    write(CONFIG / ".script.erl", arguments + Path(__file__).with_name("certificates.erl").read_text())
    said = container.run(f"/opt/emqx/bin/emqx eval 'file:script(\"{MOUNTED_CONFIG}/.script.erl\").'")
    if "{ok,done}" not in said:
        raise OSError(f"EMQX does not {name} certificates: {' '.join(said.split()):.300}")


def after_start() -> None:
    """A node refuses every certificate until it has the revocation lists, which it keeps only in memory."""
    if load("bundle").get("revocationLists"):
        nodes()
        run_script("reload")


def reload(old: Credentials, new: Credentials) -> None:
    changed = old.differences(new)
    if old.passwords != new.passwords:
        set_users(new.passwords, old.passwords)
    if ACL in changed:
        set_acl(new)
    if any(name.startswith(FILES) for name in changed):
        run_script("reload")


def clients_of(users: list[str], **filters: object) -> list[Any]:
    groups = [users[start : start + NAMES_IN_A_QUERY] for start in range(0, len(users), NAMES_IN_A_QUERY)]
    # Each query goes through every client, so one listing is quicker than many queries.
    found = listed("clients", **filters) if len(groups) > 10 else None
    found = found or [client for group in groups for client in listed("clients", username=group, **filters)]
    wanted = set(users)
    return [client for client in found if client["username"] in wanted]


def until_none(what: str, find: Callable[[], list[Any]], remove: Callable[[Any], None]) -> None:
    """A page can miss an entry when an earlier one goes, so this looks until it finds nothing."""

    def attempt() -> None:
        found = find()
        for item in found:
            remove(item)
        if found:
            raise OSError("some are left")

    eventually(what, attempt)


def kick(client: Any) -> None:
    call_if_there("DELETE", f"clients/{quoted(client['clientid'])}")


def unsubscribe(subscription: tuple[str, str]) -> None:
    call_if_there("POST", f"clients/{quoted(subscription[0])}/unsubscribe", {"topic": subscription[1]})


def evict(old: Credentials, new: Credentials) -> None:
    removed = [user for user in old.passwords if user not in new.passwords]
    until_none("clients of removed users", lambda: clients_of(removed), kick)
    disconnect([user for user, password in old.passwords.items() if new.passwords.get(user, password) != password], new)
    if ACL in old.differences(new):
        until_none("subscriptions without a rule", lambda: lost_subscriptions(old, new), unsubscribe)
    if new.revoked() - old.revoked():
        run_script("evict")


def disconnect(users: list[str], new: Credentials) -> None:
    """A kick would destroy the queue, which the client will want once it has its new password."""
    bundle = load("bundle")
    demands = {port: bundle["demands"].get(port, {}) for port in bundle["listeners"]}
    ports = [port for port in demands if not demands[port].get("needsCertificate")]
    # Each pod disconnects its own clients, so that none is disconnected twice.
    for client in clients_of(users, node=own_node(), conn_state="connected") if users and ports else []:
        port = min(ports, key=lambda port: bool(demands[port].get("bindsClientIds")))
        login = [client["username"], new.passwords[client["username"]]]
        take_over(int(port), bundle["listeners"][port], login, client["clientid"], client["expiry_interval"])


def lost_subscriptions(old: Credentials, new: Credentials) -> list[tuple[str, str]]:
    found = [(subscription["clientid"], subscription["topic"]) for subscription in listed("subscriptions")]
    users = {client["clientid"]: client["username"] for client in listed("clients", fields="clientid,username")}
    return [(id, topic) for id, topic in found if id in users and rules.is_lost(old, new, users[id], id, topic)]


def align_dashboard_password(password: str) -> None:
    """The broker's own container resets it when it finds this file."""
    request = CONFIG / ".reset-password"
    if request.exists():
        raise OSError("it is still being reset")
    try:
        call("POST", "login", {"username": "admin", "password": password})
    except urllib.error.HTTPError as error:
        if error.code == 401:
            request.touch()
        raise


def check_plugins(names: list[str]) -> None:
    for name in names:
        states = call("GET", f"plugins/{name}").get("running_status", [])
        if not any(state["status"] == "running" for state in states):
            raise OSError(f"{name} does not run")
