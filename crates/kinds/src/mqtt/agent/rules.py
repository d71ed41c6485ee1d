"""Finds subscriptions that have lost their rule. EMQX and NanoMQ ask the ACL only when a client subscribes."""

from __future__ import annotations

import re
from typing import Any

from credentials import Credentials


def covers(wide: str, narrow: str) -> bool:
    ours, theirs = wide.split("/"), narrow.split("/")
    if narrow.startswith("$") and ours[0] in ("+", "#"):
        return False
    for index, level in enumerate(ours):
        if level == "#":
            return True
        if index == len(theirs) or theirs[index] == "#" or level not in ("+", theirs[index]):
            return False
    return len(ours) == len(theirs)


def allows(rules: Any, user: str | None, id: str, topic: str) -> bool:
    for rule in rules:
        if rule["access"] != "publish" and rule["user"] in (None, user):
            filters = (one.replace("${username}", user or "").replace("${clientid}", id) for one in rule["topics"])
            if any(covers(one, topic) for one in filters):
                return bool(rule["allows"])
    return not rules


def is_lost(old: Credentials, new: Credentials, user: str | None, id: str, subscription: str) -> bool:
    """A subscription that the old rules did not allow either was granted by a login server, and stays."""
    topic = re.sub(r"^(\$share/[^/]*|\$queue)/", "", subscription)
    return allows(old.acl["rules"], user, id, topic) and not allows(new.acl["rules"], user, id, topic)
