"""Reloads NanoMQ's users and ACL. It has no call to disconnect a client, so the agent connects with the client's id."""

from __future__ import annotations

import json
from contextlib import closing
from typing import Any

import check
import container
import rules
from client import UNSUBSCRIBE, Client, prefixed
from credentials import ACL, USERS, Credentials, is_reloaded
from files import encode
from home import HOST, Failure, api_login, fetch_nearby, load


def files(credentials: Credentials) -> dict[str, str]:
    # The agent's user also keeps the list from being empty, with which NanoMQ would accept any password.
    users = {**credentials.under(USERS), **({credentials.canary: load("secrets")["api"]} if is_reloaded() else {})}
    lines = (f'"{user}": {encode(USERS + user, password, "quoted")}\n' for user, password in users.items())
    return {**credentials.files(), "passwords.conf": "".join(lines)}


def try_out(old: Credentials, new: Credentials) -> None:
    with container.trial('env NANOMQ_PID_FILE=pid "$1" start --conf .trial.conf', files(new), new.values):
        for port, at in load("bundle")["trialPorts"].items():
            check.check_listener(int(port), check.after_change(old, new, container.TRIAL), at)


def connect(credentials: Credentials, id: str = "", is_clean: bool = True) -> Client:
    client = Client(int(next(iter(load("bundle")["trialPorts"]))), "tcp")
    if not client.log_in([credentials.canary, load("secrets")["api"]], is_clean=is_clean, id=id):
        client.close()
        raise OSError("the broker has not read the new passwords")
    return client


def reload(old: Credentials, new: Credentials) -> None:
    if "reload succeed" not in container.run('"$1" reload --conf "$4"'):
        raise Failure("the broker does not reload")
    connect(new).close()


def listed(what: str) -> Any:
    url = f"http://{HOST}:{load('bundle')['agentPort']}/api/v4/{what}"
    return json.loads(fetch_nearby("GET", url, api_login()))["data"]


def evict(old: Credentials, new: Credentials) -> None:
    clients = {client["client_id"]: client for client in listed("clients")}
    for id, client in clients.items():
        user = client.get("username")
        if user in old.passwords and user not in new.passwords:
            connect(new, id).close()
        elif user in old.passwords and new.passwords[user] != old.passwords[user]:
            connect(new, id, is_clean=False).close()
    for subscription in listed("subscriptions") if ACL in old.differences(new) else []:
        id, topic = subscription["clientid"], subscription["topic"]
        if id in clients and rules.is_lost(old, new, clients[id].get("username"), id, topic):
            with closing(connect(new, id, is_clean=False)) as client:
                client.ask(UNSUBSCRIBE, b"\0\1" + prefixed(topic))
