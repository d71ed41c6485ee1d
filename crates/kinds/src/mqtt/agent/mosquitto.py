"""Reloads Mosquitto. It disconnects removed users and applies the ACL to subscriptions by itself."""

from __future__ import annotations

from contextlib import closing

import check
import container
import holders
import logins
import sessions
from client import Client
from credentials import USERS, Credentials
from files import mosquitto_hash
from home import CONFIG, Failure, eventually, load, write

ALLOWED, DENIED = "$brokerkeeper/allowed", "$brokerkeeper/denied"


def needs_stand_ins(credentials: Credentials) -> set[str]:
    is_affected = load("bundle").get("losesRulesOfSessions")
    return sessions.subscribers(credentials.acl["files"]["acl"]) if is_affected else set()


def files(credentials: Credentials, more_stand_ins: frozenset[str] = frozenset()) -> dict[str, str]:
    texts, stand_ins = credentials.files(), needs_stand_ins(credentials) | more_stand_ins
    own = ["$metrics", credentials.canary, *(sessions.STAND_IN + user for user in stand_ins)]
    # A reload hashes the password of every connected client, and serves nobody meanwhile.
    hashes = {
        user: password if logins.is_hashed(password) else mosquitto_hash(password, 1)
        for user, password in credentials.listed.items()
    }
    hashes |= {user: mosquitto_hash(password) for user, password in credentials.under(USERS).items()}
    hashes |= dict.fromkeys(own, mosquitto_hash(load("secrets")["api"], 1))
    texts["passwords"] = "".join(f"{user}:{hashed}\n" for user, hashed in hashes.items())
    if "acl" in texts:
        texts["acl"] += sessions.rules_of_stand_ins(texts["acl"], stand_ins)
        texts["acl"] += f"user {credentials.canary}\ntopic write {ALLOWED}\ntopic deny {DENIED}\n"
    return texts


def try_out(old: Credentials, new: Credentials) -> None:
    with container.trial('"$1" -c .trial.conf', files(new), new.values):
        expected = check.after_change(old, new, container.TRIAL)
        for port, at in load("bundle")["trialPorts"].items():
            check.check_listener(int(port), expected, at)


def before_install(old: Credentials, new: Credentials) -> None:
    if users := needs_stand_ins(old) & needs_stand_ins(new):
        known = users & old.passwords.keys() & new.passwords.keys()
        changed = {user for user in known if new.passwords[user] != old.passwords[user]}
        for session in sessions.listed():
            # The reload would disconnect a client whose password changes, so that happens here instead.
            if session.user in users and (session.needs_stand_in or (session.is_online and session.user in changed)):
                session.resume()


def signal_and_wait(user: str, has_acl: bool) -> None:
    """The broker gives no reply. It has reloaded once it knows `user`, since it does one thing at a time."""

    def check_loaded() -> None:
        with closing(Client(load("bundle")["agentPort"], "tcp")) as client:
            if not client.log_in([user, load("secrets")["api"]], b""):
                raise OSError("it has not read the new passwords")
            if has_acl and (not client.may_publish(ALLOWED) or client.may_publish(DENIED)):
                raise Failure("the broker does not enforce the new ACL")

    container.run('kill -HUP "$broker"')
    eventually("the broker", check_loaded, container.SHORT_WAIT)


def reload(old: Credentials, new: Credentials) -> None:
    signal_and_wait(new.canary, bool(new.acl["rules"]))
    # This finds the sessions that have just gone offline, and those of users who had no rules of their own.
    if users := needs_stand_ins(new):
        for session in sessions.listed():
            if session.user in users and session.needs_stand_in:
                session.resume()


def evict(old: Credentials, new: Credentials) -> None:
    """On a listener with certificates a client's id is its name. Elsewhere a new list is also a new revision."""
    revoked = new.revoked() - old.revoked()
    if not revoked or not load("bundle")["findsHolders"] or not (names := frozenset(holders.names_of(revoked))):
        return
    # The device may have a new certificate by now, so its queue has to outlast the disconnect.
    before_install(new, new)
    for name, text in files(new, names).items():
        write(CONFIG / name, text)
    signal_and_wait(sessions.STAND_IN + min(names), False)
    known = {session.id: session for session in sessions.listed()}
    for name in names:
        session = known.get(name, sessions.Session(name, name, True, 0))
        if session.is_online and session.user == name:
            session.resume()
