"""Proves a broker: every user gets in on every listener, nobody else does, and the ACL is in force."""

from __future__ import annotations

import secrets
import ssl
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import logins
import x509
from client import TLS_VERSIONS, Client, probe, tls_context
from credentials import FILES, USERS, Credentials
from home import CONFIG, HOST, Failure, load

# Of the logins in `usersFrom`, and of those that a reload changes, this many are tried.
SAMPLE = 20


@dataclass
class Expected:
    """What one broker has to accept and refuse."""

    credentials: Credentials
    accepted: list[list[str]]
    refused: list[list[str]]
    # Only a broker with no sessions may be logged in to under an id that a client could have.
    has_no_sessions: bool
    # A revision that has served has to go on when only the check's own certificate has expired.
    tolerates_expiry: bool
    checks_certificates: bool = True
    directory: Path = CONFIG

    def tls(self, files: list[str] | None, version: str | None = None) -> ssl.SSLContext:
        try:
            return tls_context([self.directory / name for name in files or []], version)
        except ssl.SSLError:
            raise Failure(f"{' and '.join(files or [])} are not a certificate and its key") from None


def sample(passwords: dict[str, str]) -> list[list[str]]:
    plain = [[user, password] for user, password in passwords.items() if not logins.is_hashed(password)]
    return plain if len(plain) <= SAMPLE else plain[: SAMPLE // 2] + plain[-SAMPLE // 2 :]


def at_boot(credentials: Credentials, is_trial: bool) -> Expected:
    users = credentials.under(USERS)
    listed = sample({user: password for user, password in credentials.listed.items() if user not in users})
    return Expected(credentials, [*map(list, users.items()), *listed], [], is_trial, not is_trial)


def after_change(old: Credentials, new: Credentials, directory: Path = CONFIG) -> Expected:
    """A list that has expired in service must not keep a user from being removed, so only new files are tried."""
    added = {user: password for user, password in new.passwords.items() if old.passwords.get(user) != password}
    # A hash may stand for the password that it replaces.
    gone = {
        user: password
        for user, password in old.passwords.items()
        if new.passwords.get(user) != password and not logins.is_hashed(new.passwords.get(user, ""))
    }
    # A login server might know a removed user.
    refused = [] if load("bundle").get("checksLoginsElsewhere") else sample(gone)
    has_new_files = any(name.startswith(FILES) for name in old.differences(new))
    accepted = sample(added) or sample(new.passwords)[:1]
    return Expected(new, accepted, refused, directory != CONFIG, True, has_new_files, directory)


def is_accepted(port: int, protocol: str, login: list[str]) -> bool:
    with closing(Client(port, protocol)) as client:
        return client.log_in(login)


def check_demands(port: int, at: int, protocol: str, demands: Any, login: list[str], expected: Expected) -> None:
    def refusal(context: ssl.SSLContext, login: list[str], host: str = HOST) -> str | None:
        try:
            with closing(Client(at, protocol, context, host)) as client:
                # Where its id is its name, a clean start would wipe the session of a device with the same certificate.
                is_clean = not demands.get("bindsClientIds")
                return None if client.log_in(login, is_clean=is_clean) else "it is turned away"
        except (ssl.SSLError, ConnectionResetError, BrokenPipeError) as error:
            return str(error)

    certificate, versions = demands["certificate"], demands["tlsVersions"]
    if demands["ipv6"] and at == port:
        refusal(expected.tls(certificate), login, "::1")
    for version in TLS_VERSIONS if versions else []:
        if version not in versions and not refusal(expected.tls(certificate, version), login):
            raise Failure(f"port {port} accepts {version}")
    if not demands["needsCertificate"]:
        return
    if not refusal(tls_context(), login):
        raise Failure(f"port {port} accepts a client with no certificate")
    if demands.get("revoked") and not refusal(expected.tls(demands["revoked"]), []):
        raise Failure(f"port {port} accepts the revokedCertificate")
    reason = certificate and refusal(expected.tls(certificate), [])
    if reason and not (expected.tolerates_expiry and "EXPIRED" in reason):
        raise OSError(f"the checkCertificate cannot connect: {reason}")
    if not versions or "tlsv1.3" in versions:
        # In this version the server has proved its own certificate before it misses the client's.
        Client(at, "tls", tls_context(version="tlsv1.3")).close()


def check_served_certificate(port: int, at: int, demands: Any, expected: Expected) -> None:
    name = load("bundle").get("tlsFiles", {}).get(str(port), {"pair": [""]})["pair"][0]
    chain = x509.blocks(expected.credentials.under(FILES).get(name, ""), "CERTIFICATE")
    if not chain or (demands.get("needsCertificate") and demands["tlsVersions"] == ["tlsv1.2"]):
        return
    with closing(Client(at, "tls")) as client:
        if not isinstance(client.stream, ssl.SSLSocket) or client.stream.getpeercert(binary_form=True) != chain[0]:
            raise OSError(f"it does not serve {name}")


def check_listener(port: int, expected: Expected, at: int | None = None) -> None:
    """A trial broker has the listener of `port` at another port."""
    bundle, at = load("bundle"), at or port
    protocol, accepted = bundle["listeners"][str(port)], expected.accepted
    demands = bundle.get("demands", {}).get(str(port), {})
    may_log_in = expected.has_no_sessions or not demands.get("bindsClientIds")
    if expected.checks_certificates:
        if demands:
            check_demands(port, at, protocol, demands, accepted[0] if accepted and may_log_in else [], expected)
        check_served_certificate(port, at, demands, expected)
    if demands.get("needsCertificate"):
        return
    for login in [*accepted, []] if bundle["allowAnonymous"] else accepted:
        if may_log_in and not is_accepted(at, protocol, login):
            raise OSError(f"{'user ' + login[0] if login else 'an anonymous client'} cannot connect")
    for login in expected.refused:
        if is_accepted(at, protocol, login):
            raise OSError(f"it still accepts the old password of {login[0]}")
    if accepted and is_accepted(at, protocol, [accepted[0][0], secrets.token_hex(8)]):
        raise Failure(f"port {port} accepts a wrong password")
    if not bundle["allowAnonymous"] and is_accepted(at, protocol, []):
        raise Failure(f"port {port} accepts anonymous clients")
    if not bundle["allowAnonymous"] and is_accepted(at, protocol, ["brokerkeeper-check", secrets.token_hex(8)]):
        raise Failure(f"port {port} accepts a user that is made up")
    passwords, denial = expected.credentials.under(USERS), expected.credentials.acl["denial"]
    if may_log_in and denial and (denial["user"] is None or denial["user"] in passwords):
        user, topic = denial["user"], denial["topic"]
        with closing(Client(at, protocol)) as client:
            if not client.log_in([user, passwords[user]] if user else [], b""):
                raise OSError("a client of MQTT 5 cannot connect")
            if (client.may_publish if denial["publishes"] else client.may_subscribe)(topic):
                raise Failure(f"port {port} lets {user or 'an anonymous client'} use {topic}, which the ACL denies")


def silence() -> OSError | None:
    """Why the broker does not answer, if it does not."""
    listeners = load("bundle")["listeners"]
    try:
        # A TLS listener would log an error each time.
        probe(int(min(listeners, key=lambda port: listeners[port] != "tcp")))
    except OSError as error:
        return error
    return None
